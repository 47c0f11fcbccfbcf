"""What resources need from each other: the targets of references, and the names of codes."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar, cast

from febris.events.unread import COULD_REVERSE, UNREAD
from febris.site import Site
from febris.sources.fhir import resources as fhir
from febris.sources.fhir.moments import end_of
from febris.sources.fhir.resources import Coding, Concept, Identifier, Reference, Resource
from febris.sources.relational.patterns import matched

Row = dict[str, Any]
Target = TypeVar("Target", bound=Resource)

NOT_USED = "observations of what febris does not use"

_SYSTEMS = {
    "LOINC": r"loinc\.org|113883\.6\.1$",
    "SNOMED": r"snomed\.info|113883\.6\.96$",
    "RXNORM": r"rxnorm|113883\.6\.88$",
    "ATC": r"/atc\b|113883\.6\.73$",
    "ICD10PCS": r"icd-?10-?pcs|cms\.gov/medicare/coding/icd10|113883\.6\.4$",
    "ICD10CM": r"icd-?10-?cm|113883\.6\.90$",
    "ICD10": r"icd-?10|cim-?10|113883\.6\.3(\.\d+)?$",
    "ICD9CM": r"icd-?9|113883\.6\.103$",
    "HP": r"/hp\.owl|/obo/hp|human-phenotype-ontology|hpo\.jax",
    "CPT": r"ama-assn\.org/go/cpt|113883\.6\.12$",
    "NCI": r"ncimeta|ncicb|113883\.3\.26\.1\.1$",
    "MIMIC": r"mimic-(d-items|d-labitems|chartevents-d-items)$",
    "NONE": r"nullflavor|data-absent-reason",
}
# SNOMED CT's full names end in one of these.
_SEMANTIC_TAG = re.compile(
    r" \((qualifier value|organism|substance|(medicinal )?product( form)?|clinical drug|finding"
    r"|disorder|situation|procedure|specimen|environment|observable entity|body structure)\)$"
)


class NotYetSeen(Exception):
    """A resource refers to one that may still come."""


@dataclass(frozen=True)
class Display:
    coding: str
    display: str


def doubt_row(sentence: str, time: str | None, *, could_reverse: bool = False) -> Row:
    """Names in the patient's answer what was not used, starting with its code if it has one."""
    text = COULD_REVERSE + sentence if could_reverse else sentence
    return {"code": UNREAD, "time": time, "text_value": text}


def ongoing(period: fhir.Period, status: str) -> Row:
    """A course's times. One with no stated end goes on only if its status says so."""
    goes_on = status in ("in-progress", "active", "unknown", "")
    end = period.end or (None if goes_on else period.start)
    return {"time": period.start, "end_time": end and end_of(end)}


def prefixed(coding: Coding) -> str:
    """A coding as febris writes it, such as `LOINC:2160-0`; of any other system, `:code`."""
    is_bare_loinc = not coding.system and re.fullmatch(r"\d{3,6}-\d", coding.code)
    prefix = "LOINC" if is_bare_loinc else _prefix(coding.system)
    return f"{prefix}:{coding.code.strip().removeprefix(f'{prefix}:')}"


@lru_cache(maxsize=1024)
def _prefix(system: str) -> str:
    if system.endswith("mimic-diagnosis-icd10"):
        return "ICD10CM"
    return next((name for name, form in _SYSTEMS.items() if re.search(form, system.lower())), "")


class Links:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.is_complete = False  # Once every resource has been seen, nothing more is waited for.
        self.passed_over: Counter[str] = Counter()
        self.unused_tests: Counter[Concept] = Counter()  # results that are numbers, by their code
        self.missing: set[str] = set()  # references to resources that would have told more
        self._kept: dict[tuple[type, str | Identifier], Resource] = {}
        self._displays = {row.coding: row.display for row in site.table("fhir_displays", Display)}

    def keep(self, resource: Resource) -> None:
        self._kept[type(resource), resource.id] = resource
        for identifier in resource.identifier if isinstance(resource, fhir.Identified) else ():
            self._kept[type(resource), identifier] = resource
            self._kept[type(resource), Identifier(value=identifier.value)] = resource

    def seen(self, kind: type[Target], reference: Reference) -> Target | None:
        name = reference.logical or reference.id
        return cast(Target | None, self._kept.get((kind, name))) if name else None

    def find(self, kind: type[Target], reference: Reference) -> Target | None:
        """Raises `NotYetSeen` while the target may still come."""
        found = self.seen(kind, reference)
        if found is None and (reference.reference or reference.identifier):
            self.wait()
        return found

    def wait(self) -> None:
        if not self.is_complete:
            raise NotYetSeen

    def miss(self, reference: Reference) -> None:
        if "/" in reference.reference and not reference.logical:
            self.missing.add(reference.reference)

    def meaning(self, use: str, text: str) -> str | None:
        """By the table of patterns that all sources share."""
        return matched(use, text, self.site)

    def known_name(self, concept: Concept) -> str:
        """What its code means by febris's own table, whatever its display says."""
        return next(filter(None, (self._displays.get(prefixed(c)) for c in concept.coding)), "")

    def names(self, concept: Concept) -> list[str]:
        """Everything that the concept is called in words, its own text first."""
        written = [c.display for c in concept.coding if _prefix(c.system) != "NONE"]
        names = (concept.text, *written, self.known_name(concept))
        return list(dict.fromkeys(_SEMANTIC_TAG.sub("", n.strip()) for n in names if n.strip()))

    def name(self, concept: Concept) -> str:
        """Its first name or, failing that, its code, so that it shows up as not understood."""
        codes = (prefixed(c).strip(":") for c in concept.coding if _prefix(c.system) != "NONE")
        return next(iter(self.names(concept)), "") or next(codes, "")

    def words(self, concept: Concept) -> str:
        """All its names, less those that another holds: "Throat closed; Anaphylaxis"."""
        names = {name.lower(): name for name in reversed(self.names(concept))}
        kept = [name for low, name in names.items() if sum(low in other for other in names) == 1]
        return "; ".join(reversed(kept)) or self.name(concept)
