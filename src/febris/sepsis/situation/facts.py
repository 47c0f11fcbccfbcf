"""Stage 1 of a decision. What is true of the patient, as named facts.

This module reads the simple facts from the record. Those that follow from them, such as whether
treatment is failing or may stop, are rows of `facts.csv`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache

from febris.display.prose import listing
from febris.io.typed import Amount
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses
from febris.sepsis.patient.courses import Course
from febris.sepsis.patient.fact_names import Conditional, Evidence, NamedFacts, filled
from febris.sepsis.patient.history import Snapshot
from febris.sepsis.patient.infection import is_colonisation, syndromes
from febris.sepsis.situation import Situation
from febris.sepsis.situation.conditions import Sign, shock_began, signs_in_facts, signs_in_record
from febris.sepsis.situation.limits import hazards
from febris.sepsis.situation.pathogens import (
    DAY,
    LAST_DOSE,
    Cultures,
    UsualCourse,
    earlier_facts,
    found_facts,
    pathogen_facts,
    pathogens_of,
    usual_course,
)
from febris.sepsis.situation.therapy import Therapy, trend_of
from febris.site import Site

UNNAMED = "other_antibiotic"  # the code of a drug whose name the record does not give
_SHORTEST_COURSE = 3  # days


@dataclass(frozen=True)
class FactRow(Conditional):
    """A row of `facts.csv`. One with no conditions only describes a fact read from the record."""

    rule: str
    fact: str = ""
    after_days: Amount = 0  # of treatment
    meaning: str = ""
    source: str = ""

    @cached_property
    def _as_written(self) -> Evidence:
        return Evidence(self.meaning, row=f"facts: {self.rule}")

    def evidence(self, named: NamedFacts) -> Evidence:
        """A meaning that quotes other facts adds to what an earlier row has shown."""
        if "{" not in self.meaning:
            return self._as_written
        earlier = [named[self.fact].description] if self.fact in named else []
        description = listing([*earlier, filled(self.meaning, named)])
        return self._as_written._replace(description=description)


@dataclass(frozen=True)
class ProphylaxisRow(Conditional):
    """A row of `prophylaxis.csv`: drugs that are evidently given to prevent an infection."""

    rule: str
    drugs: DrugsOrClasses = frozenset()
    by_mouth_only: bool = False
    only_if_stated: bool = False  # by the drug's `indication`
    hours: Amount | None = None  # It should stop after so long, as it should after surgery.
    source: str = ""


@lru_cache(maxsize=16)
def _fact_table(site: Site) -> tuple[list[FactRow], NamedFacts]:
    """The rows that derive a fact, and what each fact means."""
    rows = [replace(row, fact=row.fact or row.rule) for row in site.table("facts", FactRow)]
    meanings = {row.fact: Evidence(row.meaning) for row in reversed(rows)}
    return [row for row in rows if row.when or row.unless], meanings


class Facts(Situation):
    """A situation with all its facts worked out. `"shock" in facts` asks whether one holds."""

    def __init__(
        self, snapshot: Snapshot, formulary: Formulary, antibiogram: Antibiogram | None
    ) -> None:
        super().__init__(snapshot, formulary, antibiogram)
        self._deriving_rows, self._meanings = _fact_table(self.site)
        colitis_drugs = self.policy.colitis_drugs  # They treat C. difficile when given orally.
        self.for_colitis = [one for one in self.therapy.gut_only if one.drug in colitis_drugs]
        signs = signs_in_record(snapshot)
        read = self._of_setting() | found_facts(self) | _of_signs(signs)

        prophylaxis = [one for one in self.therapy.running if self._is_prophylaxis(one, read)]
        self.prophylaxis = formulary.in_order(course.drug for course in prophylaxis)
        if prophylaxis:
            self.treatment = Therapy(snapshot, formulary, without=self.prophylaxis)
            read |= self._of_prophylaxis(prophylaxis)
        self.treated_hours = self.hours_on(self.treatment)
        # The drugs that can be advised, and those whose cover is worth knowing.
        self.pool = frozenset(formulary.offered).union(() if self.is_held else self.treating)
        self.drugs_to_judge = self.pool.union(self.stocked.offered, self.treating)
        read |= self._of_treatment(shock_began(signs))

        self.hazards = hazards(self)
        read |= self._of_pathogens(self._derived(read))
        self.days_treated, self.usual_course = self._progress(read)
        read |= self._of_course()

        self.evidence = self._derived(read, self.days_treated)
        self.names = frozenset(self.evidence)
        self.signs = [sign for sign in signs if sign.condition.holds(self.names)]
        self.signs += signs_in_facts(snapshot, self.evidence)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    @property
    def course_ends(self) -> datetime | None:
        """When the usual course is reached, if treatment is running and its start is known."""
        is_open = self.usual_course.from_clearance and "blood" in self
        if "running" not in self or "uncovered" in self or (is_open and "cleared" not in self):
            return None
        return self.at + (self.usual_course.days - self.days_treated) * DAY

    @cached_property
    def withdrawn(self) -> frozenset[str]:
        """The drugs that were given for this infection, and stopped while others went on."""
        began = max(self.infection.began, self.treatment.began or self.at)
        given = (c.drug for c in self.treatment.courses if c.end and began < c.end < self.at)
        return frozenset(given if self.treating else ()).difference(self.treating)

    @property
    def on_trial_until(self) -> datetime | None:
        """When the running regimen has had its first 48 hours, if that is still to come."""
        starts = [course.start for course in self.treatment.running]
        until = max(starts) + self.policy.first_review if starts else self.at
        return until if until > self.at else None

    def _derived(self, read: NamedFacts, days: float = 0) -> NamedFacts:
        """With what follows from them. A row may use the facts of the rows above it."""
        named = _of_signs(signs_in_facts(self.snapshot, read)) | read
        names = set(named)
        for row in self._deriving_rows:
            # As `row.holds`, whose call would take longer than the test.
            if row.when <= names and names.isdisjoint(row.unless) and days >= row.after_days:
                named[row.fact] = row.evidence(named)
                names.add(row.fact)
        return named

    def _flags(self, **flags: object) -> NamedFacts:
        return {name: self._meanings[name] for name, holds in flags.items() if holds}

    def _of_setting(self) -> NamedFacts:
        """Where the infection is, where it was caught, and who the patient is."""
        infection, onset, states = self.infection, self.snapshot.onset, self.snapshot.states
        named = {name: Evidence(shown, row=f"states: {name}") for name, shown in states.items()}
        for source in infection.sources or ["unknown"]:
            named[source] = Evidence(infection.evidence or "no source on record", infection.began)
        for row in syndromes(self.site) if infection.syndromes else ():
            if (name := row.syndrome) in infection.syndromes:
                named[name] = Evidence(row.label, infection.began, row=f"infections: {name}")
        if time := self.source_control:
            named["source_controlled"] = Evidence(f"source control on {time:%Y-%m-%d}", time)
        return named | self._flags(
            hospital_onset=infection.is_hospital_onset,
            ventilator_associated=infection.is_ventilator_associated,
            unknown_age=self.statics.age is None,
            stated_source=infection.sources and not infection.is_from_specimen,
            named_urine="urine" in infection.named_sources,
            sepsis=onset is not None and infection.began <= onset,
            stated_sepsis="sepsis_onset" in self.snapshot.codes,
            oral_vancomycin=self.for_colitis,
            colonised=any(is_colonisation(one, self.record) for one in self.isolates),
            paper_method=self.is_held,
        )

    def _prophylaxis_rows(self, course: Course) -> list[ProphylaxisRow]:
        rows = self.site.table("prophylaxis", ProphylaxisRow)
        return [row for row in rows if course.drug in row.drugs]

    def _is_prophylaxis(self, course: Course, read: NamedFacts) -> bool:
        if course.indication:
            return course.indication == "prophylaxis"
        return any(
            row.holds(self._derived(read).keys())
            for row in self._prophylaxis_rows(course)
            if not row.only_if_stated and (course.route == "enteral" or not row.by_mouth_only)
        )

    def _of_prophylaxis(self, courses: list[Course]) -> NamedFacts:
        timed = [
            (course, row, self.hours_since(course.start) > row.hours)
            for course in courses
            for row in self._prophylaxis_rows(course)
            if row.hours is not None
        ]
        groups = {
            "prophylaxis": courses,
            "surgical_prophylaxis": [course for course, row, _ in timed if not row.only_if_stated],
            "prophylaxis_overdue": [course for course, _, is_overdue in timed if is_overdue],
        }
        return {
            name: Evidence(self.each_named(course.drug for course in group))
            for name, group in groups.items()
            if group
        }

    def _of_treatment(self, shock_since: datetime | None) -> NamedFacts:
        """How long treatment has run, and how the patient has done on it."""
        policy, began, ended = self.policy, self.treatment.began, self.treatment.ended
        if began is None:
            return {}
        trend, named = trend_of(self.snapshot, began), NamedFacts()
        for name, verb, change in (("rise", "risen", trend.rise), ("fall", "fallen", trend.fall)):
            if change:
                scores = f"from {change.before:g} to {change.now:g} in {change.hours} h"
                named[f"sofa_{name}"] = Evidence(f"SOFA has {verb} {scores}")
        hours, systemic = self.hours_since(began), set(self.treating) - policy.left_alone
        return named | self._flags(
            running=self.treating,
            unnamed_drug=UNNAMED in self.treating,
            by_mouth=systemic and self.treatment.oral >= systemic,
            stopped=ended,
            stopped_a_day=ended and self.at - ended >= DAY,
            begun_two_days_ago=hours >= policy.first_review_hours - 2,
            time_to_respond=self.treating and hours >= policy.failure_hours,
            first_review_due=self.treated_hours >= policy.first_review_hours,
            cultures_due=self.treated_hours >= policy.culture_hours,
            improved=trend.has_improved,
            unknown_trend=hours >= 24 and not trend.is_known,
            large_sofa_rise=trend.rise and trend.rise.points >= policy.failure_alone_points,
            # Pressors were started in the last two days, after a day or more of treatment.
            new_shock=shock_since
            and self.hours_since(shock_since) <= policy.de_escalation_hours
            and shock_since - max(began, self.stay.admission) >= DAY,
        )

    def _of_pathogens(self, setting: NamedFacts) -> NamedFacts:
        """Sets `pathogens`, which still need treatment, `past_pathogens` and `cultures`."""
        grown = pathogens_of(self, frozenset(setting))
        if "bacteriuria_likely" in setting:
            grown = [one for one in grown if one.is_covered or not one.is_only_in_urine]
        # A harmful drug is replaced, even where the course may be over: the bedside must say that.
        limits = (one for one in self.hazards if one.effect == "limit" and not one.is_slight)
        harm = any(one.drugs.intersection(self.treating) for one in limits)
        self.past_pathogens = [p for p in grown if p.is_past and not (harm and p.is_covered)]
        self.pathogens = [one for one in grown if one not in self.past_pathogens]
        self.cultures = Cultures(self, self.pathogens, is_stable="stable" in setting)
        earlier = earlier_facts(self, self.pathogens)
        return self._flags(harm=harm) | earlier | pathogen_facts(self, self.pathogens)

    def _progress(self, read: NamedFacts) -> tuple[float, UsualCourse]:
        """The days of treatment that count, and the usual course, where most is left to do."""
        began, until = self.treatment.began or self.at, self.treatment.ended or self.at
        treated = self.pathogens or [
            one
            for one in self.past_pathogens
            if one.sampled[-1] >= began - 3 * DAY and one.is_treated
        ]
        courses = [(one.treated_days, one.usual) for one in treated]
        if not any(one.explains(self.infection.source) for one in treated):
            usual = usual_course(self, self._derived(read).keys())
            start = max(began, self.infection.began, usual.counted_from(self))
            courses.append((max((until - start) / DAY, 0.0), usual))
        return max(courses, key=lambda course: course[1].days - course[0])

    def _of_course(self) -> NamedFacts:
        usual_days = self.usual_course.days
        return self._flags(
            **self.cultures.flags(),
            course_done=self.treatment.began and self.days_treated >= usual_days - LAST_DOSE,
            long_course=usual_days > self.policy.course_days,
            treatment_owed=any(
                one.isolate.sample.specimen.is_sterile or one.treated_days < _SHORTEST_COURSE
                for one in self.pathogens
            ),
        )


def _of_signs(signs: Iterable[Sign]) -> NamedFacts:
    named = NamedFacts()
    for rule, (description, time, isolate, _) in signs:
        if rule.kind not in named:
            named[rule.kind] = Evidence(description, time, isolate, f"conditions: {rule.rule}")
    return named
