"""Each pathogen that has grown: where it is, and how far its treatment has come."""

from collections.abc import Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from febris.io.typed import Amount
from febris.sepsis.formulary.spectrum import covering_sets
from febris.sepsis.formulary.treatments import (
    TreatmentRow,
    drugs_of_choice,
    facts_that_matter,
    treatment_row,
)
from febris.sepsis.microbiology.isolates import Isolate, Sample
from febris.sepsis.microbiology.organisms import Role, Specimen, SpecimenRole
from febris.sepsis.microbiology.resistance import resistance_markers
from febris.sepsis.patient.fact_names import SOURCES, Conditional, holding
from febris.sepsis.patient.infection import is_colonisation
from febris.sepsis.situation import Situation
from febris.site import Site

DAY = timedelta(days=1)
LAST_DOSE = 0.5  # days; a course ends with its last dose, some hours before its last day does
_WEEK = 7 * DAY
_PERSISTS_AFTER = timedelta(hours=46)  # two days, less the wait for the first dose
# What resists these can be told only from susceptibility results.
_UNPREDICTABLE = ("enterobacterales", "non_fermenter")


@dataclass(frozen=True)
class UsualCourse(Conditional):
    """A row of `durations.csv`."""

    rule: str
    days: Amount
    label: str = "this infection"
    from_clearance: bool = False  # counted from the first negative blood culture
    from_source_control: bool = False
    source: str = ""

    def counted_from(self, situation: Situation) -> datetime:
        """No day before this counts toward it."""
        return (self.from_source_control and situation.source_control) or datetime.min


def usual_course(situation: Situation, facts: Set[str]) -> UsualCourse:
    """The longest that fits."""
    if rows := holding(situation.site.table("durations", UsualCourse), facts):
        return min(rows, key=lambda row: (-row.days, row.rule))
    return UsualCourse("course_days", situation.policy.course_days, "sepsis", source="estimate")


@dataclass(eq=False)
class Pathogen:
    situation: Situation
    setting: frozenset[str]  # the facts that do not rest on what grew
    isolate: Isolate  # the newest that has susceptibility results, or else the newest
    sampled: list[datetime]  # each time that it grew from this kind of specimen, in order

    def is_a(self, group: str) -> bool:
        return bool(self.isolate.organism and self.isolate.organism.is_a(group))

    @property
    def is_bacterium(self) -> bool:
        return self.isolate.role is not Role.NON_BACTERIAL

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """Where it is. One from blood is taken to be at each known source too."""
        infection = self.situation.infection
        if own := self.isolate.sample.specimen.source:
            return (own,)
        if not infection.is_from_specimen:
            return infection.sources
        # Another organism in the urine says nothing of where this one came from.
        alike = (one for one in self.situation.isolates if one.organism == self.isolate.organism)
        grew_in = {"cns", *(one.sample.specimen.source for one in alike)}
        return tuple(source for source in infection.sources if source in grew_in)

    @property
    def source(self) -> str | None:
        return self.sources[0] if self.sources else None

    @property
    def sites(self) -> tuple[str, ...]:
        """What a drug must reach."""
        return ("blood", *self.sources) if is_blood(self.isolate.sample) else self.sources

    @cached_property
    def is_named(self) -> bool:
        return self.isolate.role not in (Role.STAIN, None)

    @cached_property
    def specialist_row(self) -> TreatmentRow | None:
        """Its row of the drugs of choice, if it is so rare or grave that this calls for help."""
        site = self.situation.site
        facts = facts_that_matter(self.setting, site)
        row = treatment_row(self.isolate.traits.at(self.source), site, facts)
        return row if row and row.specialist else None

    @cached_property
    def is_worked_up(self) -> bool:
        """Whether enough is known of it to aim at it alone."""
        isolate = self.isolate
        if not self.is_named or isolate.leftover:
            return False
        if isolate.results or self.specialist_row:
            return True
        has_choice = drugs_of_choice(isolate.traits, self.source, self.situation.site)
        return bool(has_choice) and not any(map(self.is_a, _UNPREDICTABLE))

    def explains(self, source: str) -> bool:
        """Whether it can be taken for the cause of an infection there."""
        specimen, organism = self.isolate.sample.specimen, self.isolate.organism
        if not self.is_named or organism is None:
            return False
        if specimen.source:
            return source in (specimen.source, "unknown")
        if is_blood(self.isolate.sample):
            return organism.role is Role.PATHOGEN or source in ("unknown", "line", "heart")
        return source not in ("lung", "cns", "urine")

    @cached_property
    def _covered(self) -> list[tuple[datetime, datetime]]:
        """The spells, since it first grew, in which a drug that covers it ran."""
        situation, first = self.situation, self.sampled[0]
        courses = [c for c in situation.treatment.courses if (c.end or situation.at) >= first]
        drugs = (c.drug for c in courses)
        ways = covering_sets(self.isolate.traits, drugs, situation.site, self.source)
        active = {
            drug
            for way in ways
            for drug in way
            if all(situation.formulary.reaches(drug, site) for site in self.sites)
        }
        spells: list[tuple[datetime, datetime]] = []
        for course in (c for c in courses if c.drug in active):
            start, end = max(course.start, first), min(course.end or situation.at, situation.at)
            if spells and start <= spells[-1][1] + DAY:
                spells[-1] = spells[-1][0], max(end, spells[-1][1])
            else:
                spells.append((start, end))
        return spells

    @property
    def is_covered(self) -> bool:
        return bool(self._covered) and self._covered[-1][1] == self.situation.at

    @cached_property
    def clearance(self) -> Sample | None:
        """The first negative blood culture after the last positive one."""
        later = (s for s in self.situation.snapshot.samples if s.time > self.sampled[-1] + DAY / 2)
        return next((s for s in later if s.is_negative and is_blood(s)), None)

    @cached_property
    def usual(self) -> UsualCourse:
        facts = {*self.sources, *growth_facts(self.isolate, self.situation.site)}
        if self._days_despite_cover:
            facts.add("persistent")
        if self.explains(self.situation.infection.source):
            facts |= self.setting - SOURCES
        return usual_course(self.situation, facts)

    @cached_property
    def treated_days(self) -> float:
        """Of cover, and where the guidelines count so, since the blood cleared."""
        start = self.sampled[0]
        if is_blood(self.isolate.sample):
            is_cleared = self.usual.from_clearance and self.clearance
            start = self.clearance.time if self.clearance and is_cleared else self.sampled[-1]
        start = max(start, self.usual.counted_from(self.situation))
        spans = (end - max(begin, start) for begin, end in self._covered if end > start)
        return sum(spans, timedelta()) / DAY

    @property
    def is_treated(self) -> bool:
        return self.treated_days >= self.usual.days - LAST_DOSE

    @property
    def is_past(self) -> bool:
        """Whether it had its course, or grew so long ago that the course would be over."""
        age = (self.situation.at - self.sampled[-1]) / DAY
        return age > self.usual.days + _WEEK / DAY or self.is_treated

    @cached_property
    def _days_despite_cover(self) -> float | None:
        """For how long it was still in the blood on a drug that covers it, if that was long."""
        last = self.sampled[-1]
        if not is_blood(self.isolate.sample) or len(self.sampled) < 2:
            return None
        despite = max((last - start for start, end in self._covered if last <= end), default=None)
        return despite / DAY if despite and despite >= _PERSISTS_AFTER else None

    @property
    def persists_days(self) -> float | None:
        """The same, unless the blood has cleared since."""
        is_recent = self.situation.at - self.sampled[-1] <= _WEEK
        return self._days_despite_cover if is_recent and not self.clearance else None


def is_blood(sample: Sample) -> bool:
    return sample.specimen.role is SpecimenRole.BLOOD


def growth_facts(isolate: Isolate, site: Site, *prefixes: str) -> list[str]:
    """`grew:` and, from blood, `blood:` before each group that it is in and each resistance."""
    sample, names = isolate.sample, []
    prefixes += ("grew", "blood") if is_blood(sample) else ("grew",)
    if isolate.organism:
        groups = (*isolate.organism.lineage, *sorted(resistance_markers(isolate.traits, site)))
        names += [f"{prefix}:{group}" for group in groups for prefix in prefixes]
    if is_blood(sample):
        names.append("blood")
    if "abscess" in (sample.specimen.key, *sample.written.casefold().split()):
        names.append("abscess")
    return names


def pathogens_of(situation: Situation, setting: frozenset[str]) -> list[Pathogen]:
    """The newest first. Growing again, as a stain or with no results, makes no new one."""
    by_specimen: dict[Specimen, list[Pathogen]] = {}
    isolates = [
        one
        for sample in situation.snapshot.samples
        if sample.specimen.is_sterile or "colonisation_likely" not in setting
        for one in sample.isolates
        if one.needs_cover and not is_colonisation(one, situation.record)
    ]
    found = []
    for isolate in sorted(isolates, key=lambda one: (one.role is Role.STAIN, not one.results)):
        others = by_specimen.setdefault(isolate.sample.specimen, [])
        if same := next((one for one in others if _is_repeat(isolate, one)), None):
            same.sampled = sorted([*same.sampled, isolate.sample.time])
        else:
            others.append(Pathogen(situation, setting, isolate, [isolate.sample.time]))
            found.append(others[-1])
    for pathogen in found:
        # Panels differ from day to day, and strains of one species share their clock.
        others = by_specimen[pathogen.isolate.sample.specimen]
        strains = (one.sampled for one in others if _is_alike(pathogen.isolate, one))
        pathogen.sampled = sorted({time for times in strains for time in times})
    return sorted(found, key=lambda one: one.sampled[-1], reverse=True)


def _is_alike(isolate: Isolate, pathogen: Pathogen) -> bool:
    """Of two from one kind of specimen."""
    known, time = pathogen.isolate, isolate.sample.time
    if isolate.organism is None or known.organism is None:
        return isolate is known
    if not pathogen.sampled[0] - _WEEK <= time <= pathogen.sampled[-1] + _WEEK:
        return False
    is_stain_of = isolate.role is Role.STAIN and known.organism.explains(isolate.organism)
    return is_stain_of or isolate.organism == known.organism


def _is_repeat(isolate: Isolate, pathogen: Pathogen) -> bool:
    if isolate.leftover or not _is_alike(isolate, pathogen):
        return False
    traits, known = isolate.traits, pathogen.isolate.traits
    return traits.named <= known.named and traits.results <= known.results
