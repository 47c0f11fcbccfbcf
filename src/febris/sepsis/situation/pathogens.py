"""What has grown, now and before: whether it explains the illness, and how far it is treated."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from febris.display.prose import duration, listing
from febris.events.vocabulary.drugs import is_antibacterial
from febris.io.typed import Amount
from febris.sepsis.formulary.spectrum import covering_sets
from febris.sepsis.formulary.treatments import (
    TreatmentRow,
    drugs_of_choice,
    facts_that_matter,
    treatment_row,
)
from febris.sepsis.microbiology.isolates import Isolate, Sample, grown
from febris.sepsis.microbiology.organisms import Role, Specimen, SpecimenRole
from febris.sepsis.microbiology.resistance import resistance_markers
from febris.sepsis.patient.fact_names import SOURCES, Conditional, Evidence, NamedFacts, holding
from febris.sepsis.patient.infection import is_colonisation
from febris.sepsis.situation import Situation
from febris.site import Site

DAY = timedelta(days=1)
LAST_DOSE = 0.5  # days; a course ends with its last dose, some hours before its last day does
_WEEK = 7 * DAY
_PERSISTS_AFTER = timedelta(hours=46)  # two days, less the wait for the first dose
# What resists these can be told only from susceptibility results.
_UNPREDICTABLE = ("enterobacterales", "non_fermenter")
_BACTERAEMIA_LASTS = 5 * DAY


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
    def is_only_in_urine(self) -> bool:
        alike = (one for one in self.situation.isolates if one.organism == self.isolate.organism)
        return all(one.sample.specimen.source == "urine" for one in alike)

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


def found_facts(situation: Situation) -> NamedFacts:
    """`found:` goes before anything that any test has found, whether or not it needs cover."""
    named = NamedFacts()
    for isolate in reversed(situation.isolates):
        if isolate.organism and not is_colonisation(isolate, situation.record):
            evidence = Evidence(grown(isolate), isolate.sample.time, isolate)
            is_spinal = isolate.sample.specimen.source == "cns"
            for prefix in ("found", "csf") if is_spinal else ("found",):
                named |= {f"{prefix}:{group}": evidence for group in isolate.organism.lineage}
            if isolate.needs_cover:
                named["sterile_site" if isolate.sample.specimen.is_sterile else "growth"] = evidence
    for sample in situation.snapshot.samples:
        is_screen = sample.specimen.role is SpecimenRole.SCREEN
        if _is_awaited(situation, sample) and (is_blood(sample) or is_screen):
            name = "blood_pending" if is_blood(sample) else "screen_pending"
            named[name] = Evidence("a pending culture", sample.time)
    return named


def pathogen_facts(situation: Situation, pathogens: Sequence[Pathogen]) -> NamedFacts:
    named = NamedFacts()
    for pathogen in reversed(pathogens):
        isolate, state = pathogen.isolate, () if pathogen.is_worked_up else ("untested",)
        evidence = Evidence(grown(isolate), pathogen.sampled[-1], isolate)
        named |= dict.fromkeys(growth_facts(isolate, situation.site, *state), evidence)
    in_blood = named.get("blood")
    if in_blood and in_blood.time and situation.at - in_blood.time <= _BACTERAEMIA_LASTS:
        named["bacteraemia"] = in_blood
    groups = {
        "pathogen": pathogens,
        "uncovered": [one for one in pathogens if not one.is_covered],
        "specialist_pathogen": [one for one in pathogens if one.specialist_row],
    }
    for name, group in groups.items():
        if group:
            named[name] = Evidence(listing(grown(one.isolate) for one in group))
    if persisting := [one for one in pathogens if one.persists_days]:
        days = max(one.persists_days or 0 for one in persisting)
        names = listing(grown(one.isolate) for one in persisting)
        description = f"{names} still grew after {days:.0f} days of an active drug"
        named["persistent"] = Evidence(description)
    return named


def earlier_facts(situation: Situation, pathogens: Sequence[Pathogen]) -> NamedFacts:
    """`had:` for what grew before or is only carried, `clear:` for a negative screen."""
    policy, current = situation.policy, {one.isolate.organism for one in pathogens}
    oldest, samples = situation.at - policy.history, situation.snapshot.earlier_samples
    isolates = [one for sample in samples if sample.time >= oldest for one in sample.isolates]
    isolates += [one for one in situation.isolates if one.organism not in current]
    isolates += [one for one in situation.isolates if not one.needs_cover]
    named = NamedFacts()
    # Of several isolates that show one fact, the newest with susceptibility results stands.
    for isolate in sorted(isolates, key=lambda one: (bool(one.results), one.sample.time)):
        time = isolate.sample.time
        evidence = Evidence(f"{grown(isolate)} {duration(situation.at - time)} ago", time, isolate)
        named |= {f"had:{name}": evidence for name in _groups_and_markers(isolate, situation)}
    for sample in situation.snapshot.samples:
        for marker in sample.ruled_out if situation.at - sample.time <= policy.lookback else ():
            # A screen does not undo what grew in the same week.
            had = named.get(f"had:{marker}")
            if had is None or (had.time and sample.time - had.time > policy.lookback):
                named[f"clear:{marker}"] = Evidence("a negative screen", sample.time)
    if situation.has_local_rates and situation.cover.risk_of("mrsa") < policy.rare_resistance:
        named["rare:mrsa"] = Evidence("the local antibiogram")
    return named


def _groups_and_markers(isolate: Isolate, situation: Situation) -> tuple[str, ...]:
    organism = isolate.organism
    if organism is None or not (isolate.role is Role.PATHOGEN or organism.is_a("mould")):
        return ()
    if organism.is_a("non_fermenter"):
        return organism.lineage  # Its own results say what it needs, and no marker does.
    return (*organism.lineage, *sorted(resistance_markers(isolate.traits, situation.site)))


def _is_awaited(situation: Situation, sample: Sample) -> bool:
    return sample.is_pending and situation.hours_since(sample.time) < situation.policy.culture_hours


class Cultures:
    """The samples that were taken for this infection."""

    def __init__(self, situation: Situation, pathogens: list[Pathogen], is_stable: bool) -> None:
        self._situation, self._pathogens = situation, pathogens
        start = min(situation.infection.began, situation.at) - 2 * DAY
        self._samples = [
            one for one in situation.snapshot.samples if one.time >= start and one.specimen.counts
        ]
        # Later cultures, taken to see the blood clear or for a fever, hold nothing up.
        first = [one for one in self._samples if one.time - self._samples[0].time <= DAY]
        self._is_pending = any(_is_awaited(situation, one) for one in first)
        self._causes = [one for one in pathogens if self._is_proof(one, is_stable)]
        if any(one.role is None and one.sample.specimen.counts for one in situation.isolates):
            self._causes = []

    def _is_proof(self, pathogen: Pathogen, is_stable: bool) -> bool:
        """Whether it can stand for the whole infection."""
        situation, sample = self._situation, pathogen.isolate.sample
        if not pathogen.is_bacterium:
            # A fungus may have come with bacteria, so it ends no antibacterial in the first days.
            is_early = situation.hours_on(situation.treatment) < situation.policy.first_review_hours
            if is_early and any(is_antibacterial(d, situation.site) for d in situation.treating):
                return False
            offered = situation.formulary.offered
            if not covering_sets(pathogen.isolate.traits, offered, situation.site):
                return False
        blood = [
            one
            for one in situation.snapshot.samples
            if (is_blood(one) or not one.specimen.key) and not one.isolates
            if one.time <= pathogen.sampled[0] + DAY
        ]
        if not is_blood(sample) and any(_is_awaited(situation, one) for one in blood):
            return False
        # In an unstable patient, sputum or urine alone proves too little.
        return is_stable or sample.specimen.is_sterile or bool(blood)

    def cause_of(self, source: str) -> list[Pathogen]:
        return [one for one in self._causes if one.explains(source)]

    def is_negative(self, source: str) -> bool:
        """From blood or from the source. Blood says too little of the lung and the spinal fluid."""
        return not self._is_pending and any(
            sample.specimen.source == source or (is_blood(sample) and source not in ("lung", "cns"))
            for sample in self._samples
            if not sample.is_pending and not any(one.needs_cover for one in sample.isolates)
            if all(one.role is not None for one in sample.isolates)
        )

    def flags(self) -> dict[str, object]:
        situation, source = self._situation, self._situation.infection.source
        causes, ended = self.cause_of(source), situation.treatment.ended or datetime.max - DAY
        in_blood = [one for one in self._pathogens if is_blood(one.isolate.sample)]
        return {
            "cultures_taken": self._samples,
            "cultures_pending": self._is_pending,
            "cultures_negative": self.is_negative(source),
            "blood_negative": self.is_negative("unknown"),
            "unclear_culture": any(one.leftover or one.role is None for one in situation.isolates),
            "cause_known": causes,
            "cause_proven": any(one.isolate.sample.specimen.is_sterile for one in causes),
            "explained": causes and all(one.is_worked_up for one in self._pathogens),
            "cleared": in_blood and all(one.clearance for one in in_blood),
            "new_signs": situation.infection.began > ended
            or any(
                is_blood(one) and one.time > ended + DAY / 2 and _is_awaited(situation, one)
                for one in self._samples
            ),
        }
