"""Microbiology, which laboratories spread over a tree of reports, Observations and components.

A culture has organisms, and each organism has susceptibilities, perhaps by way of a panel. A parent
lists its children, or a child names its parent. Some trees are flat, and some have no links at all.
"""

import base64
import re
from array import array
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from febris.events.vocabulary.drugs import antibiotic_code
from febris.site import Site
from febris.sources.fhir.documents import LOCAL
from febris.sources.fhir.links import NOT_USED, Links
from febris.sources.fhir.resources import Concept, DiagnosticReport, Observation, Reference
from febris.sources.fhir.statements import Detail, Statement, is_filed_as_microbiology, is_test
from febris.text.results import Result, names_organism

_DEEPEST = 8


@dataclass(eq=False)
class ResultNode:
    observation: Observation
    parent: "ResultNode | None" = None
    children: list["ResultNode"] = field(default_factory=list)
    lost: list[Reference] = field(default_factory=list)  # members that the record lacks
    statement: Statement = Statement()  # noqa: RUF009

    @property
    def is_report(self) -> bool:
        return isinstance(self.observation, DiagnosticReport)

    @property
    def is_conclusion(self) -> bool:
        return bool(self.parent and self.parent.is_report and not self.observation.id)

    def adopt(self, child: "ResultNode") -> None:
        """Unless it has a parent, is another patient's, or would close a loop."""
        line = self.line()
        is_own = child.observation.patient_id == self.observation.patient_id
        if is_own and not child.parent and child not in line and len(line) < _DEEPEST:
            child.parent = self
            self.children.append(child)

    def line(self) -> list["ResultNode"]:
        """Itself and its ancestors, nearest first."""
        return [self, *self.parent.line()] if self.parent else [self]

    def tree(self) -> list["ResultNode"]:
        """Itself and all below it, in the order in which they were listed."""
        return [self, *(node for child in self.children for node in child.tree())]

    def saying(self, *kinds: Result | Detail) -> list["ResultNode"]:
        return [node for node in self.tree() if node.statement.says in kinds]


class Forest:
    """Holds what may be microbiology until all of it has been seen."""

    def __init__(self, links: Links) -> None:
        self._links = links
        self._held: dict[str, ResultNode] = {}
        self._listed: set[str] = set()  # the members of what is held
        self._others = array("q")  # the hashed ids of all other observations, which may be millions
        self._void: set[str] = set()

    def see(self, observation: Observation, is_read: bool) -> None:
        """Keep one that was not read, if it may be microbiology: only its parent may show that."""
        if not is_read and self._may_be_microbiology(observation):
            self._keep(observation)
            return
        self._others.append(hash(observation.id))
        if not is_read:
            self._links.passed_over[NOT_USED] += 1
            if observation.value_quantity.value is not None:
                self._links.unused_tests[observation.code] += 1

    def hold_report(self, report: DiagnosticReport) -> None:
        links, conclusions = self._links, _conclusions(report)
        if names_organism(links.name(report.code), links.site) or is_test(report, links):
            kept = replace(report, category=(Concept(text="Microbiology"),), component=conclusions)
            kept.id = f"{LOCAL}report.{report.id or len(self._held)}"
            kept.effective_date_time = report.effective_period.start or report.effective
            kept.specimen = next(iter(report.specimens), Reference())
            self._keep(kept)
        else:
            links.passed_over["reports other than microbiology, but for their results"] += 1

    def _keep(self, observation: Observation) -> None:
        self._held[observation.id or f"{LOCAL}{len(self._held)}"] = ResultNode(observation)
        self._listed.update(member.id for member in observation.has_member)

    def _may_be_microbiology(self, observation: Observation) -> bool:
        links = self._links
        if observation.has_member or observation.derived_from or observation.id in self._listed:
            return True
        if is_filed_as_microbiology(observation, links):
            return True
        categories = [links.name(kind).lower() for kind in observation.category]
        if categories and not any("lab" in category for category in categories):
            return False
        is_number = observation.value_quantity.value is not None
        name = " ".join(links.names(observation.code))
        return not is_number or _is_counted_or_tested(name, links.site)

    def withdraw(self, resource: object) -> None:
        """What hangs on a result that was cancelled or entered in error goes with it."""
        if type(resource) is Observation:
            self._void |= {resource.id, *(member.id for member in resource.has_member)} - {""}
        elif isinstance(resource, DiagnosticReport) and resource.status == "entered-in-error":
            self._void |= {member.id for member in resource.has_member} - {""}

    def trees(self) -> list[ResultNode]:
        nodes = list(self._held.values())
        # A report may list every level of its tree, so the Observations' own links come first.
        for node in nodes:
            if not node.is_report:
                self._adopt_members(node)
        for node in nodes:
            for reference in (*node.observation.derived_from, *node.observation.focus):
                if parent := self._held.get(reference.id):
                    parent.adopt(node)
        for node in nodes:
            if node.is_report:
                self._adopt_members(node)
        lost = {hash(member.id) for node in nodes for member in node.lost}
        lost.difference_update(self._others if lost else ())
        for node in nodes:
            node.lost = [member for member in node.lost if hash(member.id) in lost]
            parts = (replace(p, status=node.observation.status) for p in node.observation.component)
            node.children += [ResultNode(part, node) for part in parts]
            node.children = [child for child in node.children if not self._is_void(child)]
        return [node for node in nodes if not node.parent and not self._is_void(node)]

    def _adopt_members(self, node: ResultNode) -> None:
        for member in node.observation.has_member:
            if member.id in self._held:
                node.adopt(self._held[member.id])
            elif member.id not in self._void:
                node.lost.append(member)

    def _is_void(self, node: ResultNode) -> bool:
        names = (node.observation.id, *(parent.id for parent in node.observation.derived_from))
        return not self._void.isdisjoint(names)


def _conclusions(report: DiagnosticReport) -> tuple[Observation, ...]:
    """As components. Its printed form counts if there is nothing else."""
    texts = [report.conclusion]
    if not (report.has_member or report.conclusion or report.conclusion_code):
        forms = (form for form in report.presented_form if "text/plain" in form.content_type)
        texts = [base64.b64decode(form.data).decode(errors="replace") for form in forms]
    conclusions = [*report.conclusion_code, *(Concept(text=text) for text in texts if text)]
    return tuple(Observation(code=report.code, value_codeable_concept=one) for one in conclusions)


@lru_cache(maxsize=4096)
def _is_counted_or_tested(name: str, site: Site) -> bool:
    return bool(antibiotic_code(name, site) or re.search(r"(?i)cultur|suscept|\bmic\b", name))
