"""A sample, what grew in it, and what a patient's other samples add to that."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any

from febris.display.prose import excerpt
from febris.sepsis.microbiology.organisms import Organism, Role, Specimen, SpecimenRole
from febris.sepsis.microbiology.policy import Policy
from febris.sepsis.microbiology.resistance import QualifiedResult, Traits, results_for
from febris.sepsis.microbiology.stated_results import Breakpoint


@dataclass(eq=False)
class Sample:
    time: datetime
    reports: list[datetime]  # when each came
    written: str  # the specimen as the laboratory named it
    specimen: Specimen
    is_pending: bool = False
    is_negative: bool = False  # final, and nothing grew
    is_rejected: bool = False  # or cancelled, so that no result will come
    ruled_out: frozenset[str] = frozenset()  # the resistance markers that it sought and lacks
    isolates: list["Isolate"] = field(default_factory=list)
    unread_drugs: list[str] = field(default_factory=list)  # tested under a name we do not know

    def dated(self, time: datetime, reports: list[datetime]) -> "Sample":
        """A copy, whose isolates can be compared with the patient's other samples."""
        sample = Sample(**_fields(self, time=time, reports=reports))
        sample.isolates = [Isolate(**_fields(one, sample=sample)) for one in self.isolates]
        return sample


@dataclass(eq=False)
class Isolate:
    sample: Sample
    name: str  # as written
    organism: Organism | None  # None when the name is not recognised
    report: int  # which of the sample's reports first named it
    named: set[str] = field(default_factory=set)  # the inference rules that its report names
    stated: set[tuple[str, str]] = field(default_factory=set)  # results in its report's own words
    leftover: str = ""  # the words of its report that were not understood
    in_doubt: set[str] = field(default_factory=set)  # drugs of which it says something unclear
    ungraded: set[str] = field(default_factory=set)  # drugs with an MIC or a zone, and no S, I or R
    tested: dict[tuple[str, Breakpoint | None], str] = field(default_factory=dict)
    # These two come from the patient's other samples.
    lender: "Isolate | None" = None
    is_repeated: bool = False

    @property
    def reported(self) -> datetime:
        return self.sample.reports[self.report]

    @property
    def results(self) -> dict[str, str]:
        """S, SDD, I or R by antibiotic, from its own results or those that it borrows."""
        tested = (self.lender or self).tested
        rows = ((drug, qualifier, result) for (drug, qualifier), result in tested.items())
        return results_for(rows, self.sample.specimen.source)

    @property
    def role(self) -> Role | None:
        if self.organism is None:
            return None
        is_on_implant = self.sample.specimen.key == "device"
        is_believed = self.organism.role is Role.SKIN and (self.is_repeated or is_on_implant)
        return Role.PATHOGEN if is_believed else self.organism.role

    @property
    def needs_cover(self) -> bool:
        """An unrecognised name constrains only through its own susceptibility results."""
        specimen, organism = self.sample.specimen, self.organism
        if not specimen.counts:
            return False
        if organism is None:
            return bool(self.tested or self.stated)
        is_pathogen = self.role in (Role.PATHOGEN, Role.STAIN) or organism.is_treated
        return is_pathogen and specimen.key not in organism.colonises

    @cached_property
    def traits(self) -> Traits:
        lender, specimen = self.lender or self, self.sample.specimen
        stated = frozenset(self.stated | lender.stated)
        results, sited = _settled(tuple(lender.tested.items()), stated, specimen.source)
        in_doubt = frozenset(self.in_doubt | lender.in_doubt)
        return Traits(
            lender.organism,
            frozenset(self.named | lender.named),
            results,
            sited,
            specimen.source,
            specimen.role is SpecimenRole.BLOOD,
            in_doubt and in_doubt - {drug for drug, _ in lender.tested},
        )


def _fields(original: Sample | Isolate, **changes: object) -> dict[str, Any]:
    """For a copy, which `dataclasses.replace` takes twice as long to make."""
    return vars(original) | changes


@lru_cache(maxsize=16384)
def _settled(
    tested: tuple[tuple[tuple[str, Breakpoint | None], str], ...],
    stated: frozenset[tuple[str, str]],
    source: str | None,
) -> tuple[frozenset[tuple[str, str]], frozenset[QualifiedResult]]:
    """One result for each drug, and every result of the drugs that have breakpoints by site."""
    qualified = {drug for (drug, qualifier), _ in tested if qualifier}
    if not (qualified or stated):
        return frozenset((drug, result) for (drug, _), result in tested), frozenset()
    rows = [(drug, qualifier, result) for (drug, qualifier), result in tested]
    rows += [(drug, None, result) for drug, result in stated]
    sited = frozenset(row for row in rows if row[0] in qualified)
    return frozenset(results_for(rows, source).items()), sited


def grown(isolate: Isolate) -> str:
    """Such as "E. coli (blood)"."""
    return f"{excerpt(isolate.name)} ({excerpt(isolate.sample.written) or 'specimen not stated'})"


def compare_across_samples(samples: list[Sample], policy: Policy) -> None:
    """A skin organism that grows twice is believed, and one set of results serves one infection."""
    alike: dict[Organism, list[Isolate]] = defaultdict(list)
    for sample in samples:
        for isolate in sample.isolates:
            if isolate.organism and (sample.specimen.counts or _is_line(sample)):
                alike[isolate.organism].append(isolate)
    for organism, isolates in alike.items():
        if organism.role is not Role.SKIN and all(one.tested for one in isolates):
            continue
        near = policy.same_infection
        kin = [one for fuller in alike if _may_be(organism, fuller) for one in alike[fuller]]
        kin.sort(key=_sampled)
        # Laboratories do not test a persistent organism anew every day.
        earlier = near if organism.role is Role.STAIN else max(policy.lookback, near)
        for isolate in isolates:
            if organism.role is Role.SKIN and isolate.sample.specimen.is_sterile:
                others = (other.sample for other in _around(isolate, kin, near, near))
                isolate.is_repeated = any(
                    other is not isolate.sample and (other.specimen.is_sterile or _is_line(other))
                    for other in others
                )
            if not isolate.tested:
                isolate.lender = _lender(isolate, _around(isolate, kin, earlier, near))


def _may_be(organism: Organism, fuller: Organism) -> bool:
    if fuller.role in (Role.STAIN, Role.SKIN):
        return fuller == organism and fuller.role is Role.SKIN
    return fuller == organism or (organism.role is Role.STAIN and fuller.explains(organism))


def _is_line(sample: Sample) -> bool:
    return sample.specimen.source == "line"


def _sampled(isolate: Isolate) -> datetime:
    return isolate.sample.time


def _around(
    isolate: Isolate, ordered: list[Isolate], before: timedelta, after: timedelta
) -> list[Isolate]:
    def since(other: Isolate) -> timedelta:
        return other.sample.time - isolate.sample.time

    first, last = bisect_left(ordered, -before, key=since), bisect_right(ordered, after, key=since)
    return ordered[first:last]


def _lender(isolate: Isolate, kin: list[Isolate]) -> Isolate | None:
    """The latest isolate that tells more of this one, from its kind of specimen or from blood."""
    kind = isolate.sample.specimen.key
    same_kind = [one for one in reversed(kin) if one.sample.specimen.key == kind]
    tested = [one for one in same_kind if one.tested]
    if isolate.role is Role.STAIN:
        return next(iter(tested or same_kind), None)
    from_blood = (
        one
        for one in reversed(kin)
        if one.tested and one.sample.specimen.role is SpecimenRole.BLOOD
    )
    return tested[0] if tested else next(from_blood, None)
