"""What is known of one isolate's resistance, and what follows from it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from itertools import product
from typing import Literal, NamedTuple

from febris.errors import InputError
from febris.io.typed import Words
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses, TestedDrugs
from febris.sepsis.microbiology.organisms import Focus, Organism, OrganismKey, OrganismKeys
from febris.sepsis.microbiology.stated_results import Breakpoint, worst
from febris.site import Site

QualifiedResult = tuple[str, Breakpoint | None, str]  # drug, breakpoint, result


class Cover(StrEnum):
    YES = "yes"
    DOUBTFUL = "doubtful"  # It counts, but loses to a surer drug.
    IF_SUSCEPTIBLE = "if_susceptible"
    NO = "no"


class Traits(NamedTuple):
    """All that cover depends on."""

    organism: Organism | None
    named: frozenset[str] = frozenset()  # the inference rules that its report calls for
    results: frozenset[tuple[str, str]] = frozenset()
    sited: frozenset[QualifiedResult] = frozenset()  # for drugs with breakpoints by site
    source: str | None = None
    is_in_blood: bool = False
    in_doubt: frozenset[str] = frozenset()  # drugs of which its report says something unclear

    def at(self, source: str | None) -> "Traits":
        """As the cause of an infection with this source. Its specimen's own source comes first."""
        if source in (None, "unknown") or self.source:
            return self
        others = {pair for pair in self.results if all(pair[0] != one[0] for one in self.sited)}
        results = others.union(results_for(self.sited, source).items())
        return self._replace(source=source, results=frozenset(results))

    def is_at(self, places: Iterable[str]) -> bool:
        return any(p == self.source or (p == "blood" and self.is_in_blood) for p in places)


@dataclass(frozen=True)
class CoverRule:
    """A row of the spectrum or the inferences table."""

    rule: str
    cover: Cover
    organisms: OrganismKeys = ()
    drugs: DrugsOrClasses = frozenset()
    sources: tuple[Literal[Focus, "blood"], ...] = ()
    precaution: bool = False
    note: str = ""
    source: str = ""
    # The rest is for inferences.
    named: Words | None = None
    denied: Words | None = None
    implies: OrganismKey | None = None
    tested: TestedDrugs = frozenset()
    result: tuple[Literal["S", "I", "R"], ...] = ()
    given: frozenset[str] = frozenset()
    unless: frozenset[str] = frozenset()
    with_: DrugsOrClasses = frozenset()

    @cached_property
    def is_conditional(self) -> bool:
        return bool(self.named or self.denied or self.tested or self.given)

    @cached_property
    def triggers(self) -> frozenset[tuple[str, str]]:
        """Each drug and result that calls for it. SDD predicts what S does."""
        results = (*self.result, "SDD") if "S" in self.result else self.result
        return frozenset(product(self.tested, results))


class Inference(NamedTuple):
    rule: CoverRule
    evidence: tuple[str, str] | None  # the drug and result that it follows from


@dataclass(frozen=True)
class _MarkerRow:
    marker: str
    label: str
    organisms: OrganismKeys
    given: frozenset[str]


def results_for(rows: Iterable[QualifiedResult], source: str | None) -> dict[str, str]:
    """One result for each drug: the worst of those whose breakpoints hold for this source."""
    holding, others = defaultdict(list), defaultdict(list)
    for drug, qualifier, result in rows:
        if qualifier is None or (source or "unknown") in qualifier.sources:
            holding[drug].append(result)
        elif qualifier.kind == "screen":
            if result == "R":
                holding[drug].append(result)
        elif qualifier.kind == "stricter" or result in ("I", "R"):
            others[drug].append(result)
    return {drug: worst(results) for drug, results in (others | holding).items()}


@lru_cache(maxsize=32)
def cover_rules(site: Site, table: str) -> list[CoverRule]:
    rules, earlier = site.table(table, CoverRule), set[str]()
    for rule in rules:
        place = f"{site.origin}: [[{table}]] {rule.rule}"
        if rule.tested and not rule.result:
            raise InputError(f"{place}: tested needs a result.")
        if unknown := (rule.given | rule.unless) - earlier:
            raise InputError(f"{place}: '{min(unknown)}' must be the key of an earlier rule.")
        earlier.add(rule.rule)
    return rules


@lru_cache(maxsize=512)
def _rules_about(organism: Organism, site: Site) -> list[CoverRule]:
    rules = cover_rules(site, "inferences")
    return [rule for rule in rules if any(map(organism.is_a, rule.organisms))]


@lru_cache(maxsize=4096)
def inferences(traits: Traits, site: Site) -> Mapping[str, Inference]:
    """The rules that hold for an isolate, by key, in the table's order."""
    held: dict[str, Inference] = {}
    for rule in _rules_about(traits.organism, site) if traits.organism else ():
        if not rule.triggers.isdisjoint(traits.results):
            drug, result = min(rule.triggers & traits.results)
            evidence = drug, "S" if result == "SDD" else result
        elif (
            rule.rule in traits.named or not rule.is_conditional or not rule.given.isdisjoint(held)
        ):
            evidence = None
        else:
            continue
        if (not rule.sources or traits.is_at(rule.sources)) and rule.unless.isdisjoint(held):
            held[rule.rule] = Inference(rule, evidence)
    return held


@lru_cache(maxsize=4096)
def resistance_markers(traits: Traits, site: Site) -> frozenset[str]:
    """The kinds of resistance that an isolate has, such as `mrsa`, `vre` or `esbl`."""
    held, organism = inferences(traits, site), traits.organism
    return frozenset(
        row.marker
        for row in site.table("resistance_markers", _MarkerRow)
        if organism and any(map(organism.is_a, row.organisms)) and not row.given.isdisjoint(held)
    )


def marker_label(marker: str, site: Site) -> str:
    return next(r.label for r in site.table("resistance_markers", _MarkerRow) if r.marker == marker)
