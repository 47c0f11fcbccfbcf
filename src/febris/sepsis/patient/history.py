"""One patient's record, whole or as it stood at a moment, with each concept worked out once."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from febris.events.record import Record
from febris.events.schema import Kind
from febris.events.vocabulary.drugs import is_antibacterial
from febris.sepsis.microbiology.cultures import microbiology_rows, samples_of
from febris.sepsis.microbiology.isolates import Sample
from febris.sepsis.microbiology.policy import Policy
from febris.sepsis.patient import code_lists, kidney
from febris.sepsis.patient.chart import (
    DAY,
    HOUR,
    NEVER,
    Chart,
    Ticks,
    moment_of,
    running_at,
    span_of,
    ticks,
)
from febris.sepsis.patient.code_lists import CodedDiagnosis
from febris.sepsis.patient.courses import Course, DrugRow, courses_of, drug_rows, unbroken_run
from febris.sepsis.patient.definitions import definitions
from febris.sepsis.patient.sofa import Clock, Sofa, SofaHours
from febris.sepsis.patient.stays import Diagnosis, Period, diagnose, periods, provisional_onset
from febris.sepsis.patient.values import Statics, Value, newest_result, running_supports, statics
from febris.sepsis.timeline import Ending
from febris.site import SHIPPED, Site

_HOUR = timedelta(hours=1)
_RECENT = 9 * DAY  # The furthest that SOFA, urine output or a timeline looks back, and a day more.
_LONGEST_COURSE = timedelta(weeks=8)
_READ_FURTHER_BACK = ("creatinine", "weight")


@dataclass(frozen=True)
class Stay:
    """`end` is None unless the stay ended in death or discharge; `onset` is None without sepsis."""

    stay_id: str
    admission: datetime
    end: datetime | None
    ending: Ending
    onset: datetime | None
    time_zero: datetime


class History:
    """A record under its source's definitions and the site's."""

    def __init__(self, record: Record, site: Site = SHIPPED, now: int | None = None) -> None:
        self.record, self.site = record, record.site.overlaid(site)
        self.rules, self.policy = definitions(self.site), Policy.of(self.site)
        self.chart = Chart(record, self.rules, now)

    def at(self, moment: datetime) -> "Snapshot":
        """As `Snapshot.of`. Late in a long stay, it leaves out old results that no rule reads."""
        now, record = ticks(moment), self.record
        if self.periods and now - self.periods[0].admission >= 2 * _RECENT:
            is_recent = (self.chart.time <= now) & (self._next_result >= now - _RECENT)
            record = record.where(self._is_always_read | is_recent)
        return Snapshot.of(record, moment, self.site)

    def without_results(self, but: Collection[str]) -> Record:
        """A much shorter record, for questions that need no other measurements than these."""
        return self.record.where(self._other_than_results(but))

    def _other_than_results(self, but: Collection[str]) -> NDArray[np.bool_]:
        chart, is_kept = self.chart, np.ones(len(self.record), bool)
        for code in set(self.record.codes_of(Kind.MEASUREMENT)).difference(but, _READ_FURTHER_BACK):
            is_kept[chart.rows(code).place] = False
        # The first and last row of each day show that care went on, and when it stopped.
        [care] = chart.is_care.nonzero()
        care = care[chart.time[care].argsort(kind="stable")]
        [ends] = np.diff(chart.time[care] // DAY).nonzero()
        is_kept[np.concatenate([care[:1], care[ends], care[ends + 1], care[-1:]])] = True
        return is_kept

    @cached_property
    def _is_always_read(self) -> NDArray[np.bool_]:
        """Each stay keeps the days that settle its onset, which without one is all of them."""
        before = span_of(self.rules.sofa_before_suspicion_hours) + 2 * DAY
        after = span_of(self.rules.sofa_after_suspicion_hours) + DAY
        is_kept, time = self._other_than_results(()), self.chart.time
        for place, stay in enumerate(self.periods):
            first_score = min(self.sofa.first_seen(stay.admission), stay.end)
            settled = max(self.diagnosis(place).onset or stay.end, first_score)
            is_kept |= (stay.admission - before <= time) & (time <= settled + after)
        return is_kept

    @cached_property
    def _next_result(self) -> Ticks:
        """For each measurement, when the next of its code was taken."""
        times = np.full(len(self.record), NEVER)
        for rows in map(self.chart.rows, self.record.codes_of(Kind.MEASUREMENT)):
            times[rows.place[:-1]] = rows.time[1:]
        return times

    @property
    def sofa(self) -> Sofa:
        return self.chart.built(Sofa)

    @cached_property
    def periods(self) -> list[Period]:
        return periods(self.chart)

    def diagnosis(self, place: int) -> Diagnosis:
        """Whether `periods[place]` was a stay with sepsis."""
        return diagnose(self.chart, self.periods, place)

    def given(self, route: str = "systemic") -> dict[str, list[DrugRow]]:
        """The rows of each antibiotic that was given by this route."""
        found = self.chart.built(drug_rows)
        return {drug: rows for (drug, own), rows in found.items() if own == route}

    @cached_property
    def courses(self) -> list[Course]:
        return courses_of(self.given(), "systemic")

    @cached_property
    def enteral_courses(self) -> list[Course]:
        return courses_of(self.given("enteral"), "enteral")

    def running(self, code: str, moments: Ticks) -> NDArray[np.bool_]:
        """Whether a systemic antibiotic or a support was seen to run just before each moment."""
        if rows := self.given().get(code):
            seen, until = np.array([(row.seen, row.until) for row in rows]).T
            return running_at(seen, until, moments)
        support, end = self.chart.support(code)
        return running_at(support.available[support.value != 0], end[support.value != 0], moments)

    def drugs_between(self, start: int, end: int) -> dict[str, int]:
        """Each systemic antibacterial of a period, and when it began, which may be before it."""
        firsts = {
            drug: next((row.start for row in rows if row.until > start), NEVER)
            for drug, rows in self.given().items()
            if is_antibacterial(drug, self.site)
        }
        return {drug: first for drug, first in firsts.items() if first < end}


class Snapshot(History):
    """A history that holds only what was known at `moment`."""

    def __init__(self, known: Record, moment: datetime, site: Site = SHIPPED) -> None:
        self.moment, self.now = moment, ticks(moment)
        super().__init__(known, site, self.now)
        self.codes = frozenset(known.codes)
        self._newest: dict[str, Value | datetime | None] = {}

    @staticmethod
    def of(record: Record, moment: datetime, site: Site = SHIPPED) -> "Snapshot":
        return Snapshot(record.known_at(moment), moment, site)

    def keep_stay_of(self, earlier: "Snapshot") -> None:
        """Take over the stay and onset that an earlier moment found, to spare deriving SOFA."""
        self.periods, self._latest_stay = earlier.periods, earlier._latest_stay

    def hours_since(self, time: datetime) -> float:
        return (self.moment - time) / _HOUR

    @cached_property
    def _latest_stay(self) -> tuple[Period, int | None]:
        """With its onset. If it has not ended, it runs until now."""
        stays = self.periods or [
            Period(self.record.subject_id, self.now, self.now, Ending.CENSORED)
        ]
        if stays[-1].ending == Ending.CENSORED:
            stays = [*stays[:-1], stays[-1]._replace(end=self.now)]
        return stays[-1], diagnose(self.chart, stays, len(stays) - 1).onset

    @cached_property
    def admission(self) -> datetime:
        return moment_of(self._latest_stay[0].admission)

    @cached_property
    def onset(self) -> datetime | None:
        return None if (onset := self._latest_stay[1]) is None else moment_of(onset)

    @cached_property
    def stay_start(self) -> datetime:
        """The admission, or the onset if sepsis began before it."""
        return min(self.admission, self.onset or self.admission)

    @cached_property
    def suspected_at(self) -> int:
        """The onset, or until Sepsis-3 is met the first sign that infection was suspected."""
        stay, onset = self._latest_stay
        return provisional_onset(self.chart, stay, self.now) if onset is None else onset

    @property
    def stay_ticks(self) -> tuple[Period, int | None, int]:
        """The latest stay, its onset and its time zero."""
        stay, onset = self._latest_stay
        scored = self.sofa.first_seen(stay.admission)
        return stay, onset, min(max(self.suspected_at, scored), self.now)

    @cached_property
    def stay(self) -> Stay:
        """The latest stay. It may have ended."""
        stay, _, time_zero = self.stay_ticks
        end = None if stay.ending == Ending.CENSORED else moment_of(stay.end)
        return Stay(
            stay.stay_id, self.admission, end, stay.ending, self.onset, moment_of(time_zero)
        )

    @cached_property
    def statics(self) -> Statics:
        return statics(self.record, self.moment)

    @property
    def is_child(self) -> bool:
        return self.statics.age is not None and self.statics.age < self.rules.adult_age

    @cached_property
    def kidney_findings(self) -> list[kidney.KidneyFinding]:
        findings = kidney.kidney_findings(self.chart, self.now, self.statics.weight)
        # One rise often meets both creatinine rules, and is told once.
        rises = {(one.since, one.time) for one in findings if one.rule == "kdigo_rise"}
        return [f for f in findings if f.rule != "kdigo_ratio" or (f.since, f.time) not in rises]

    @cached_property
    def is_dialysed(self) -> bool:
        return any(kidney.recent_dialysis(self.chart, self.now))

    @cached_property
    def running_courses(self) -> list[Course]:
        return [course for course in self.courses if course.is_running(self.moment)]

    @cached_property
    def medications(self) -> dict[str, datetime]:
        """When each drug that is no antibiotic last ran, the most recent last."""
        rows = self.record.rows(*self.record.codes_of(Kind.MEDICATION))
        given = [(row.end_time or self.moment, row.code) for row in rows if row.route != "local"]
        return {code: last for last, code in sorted(given, key=lambda one: one[0])}

    @cached_property
    def since(self) -> datetime:
        """Cultures, results and diagnoses from before this moment are history."""
        usual = min(self.stay_start, self.moment - self.policy.lookback)
        return min(usual, self.treated_since)

    @cached_property
    def treated_since(self) -> datetime:
        """The stay's start, or when an infection that has been treated ever since was found.

        Endocarditis or candidaemia is often treated for weeks on a ward before intensive care.
        """
        start, gap = self.stay_start, self.rules.therapy_gap_hours
        courses = (course for course in self.courses if course.indication != "prophylaxis")
        run = unbroken_run(courses, self.moment, gap)
        if run is None or run[0] >= start or self.hours_since(run[1]) > gap:
            return start
        found = run[0] - self.rules.antibiotic_after_culture_hours * _HOUR
        return max(found, start - _LONGEST_COURSE)

    @cached_property
    def samples(self) -> list[Sample]:
        """The cultures from `since` on."""
        rows = microbiology_rows(self.record)
        return samples_of([row for row in rows if row.time and row.time >= self.since], self.site)

    @cached_property
    def earlier_samples(self) -> list[Sample]:
        rows = microbiology_rows(self.record)
        return samples_of([row for row in rows if row.time and row.time < self.since], self.site)

    def _newest_result(self, code: str) -> Value | datetime | None:
        if code not in self._newest:
            self._newest[code] = newest_result(self.record, code)
        return self._newest[code]

    def latest(self, code: str) -> Value | None:
        """The newest result, however old. One that cannot be used leaves the value unknown."""
        result = self._newest_result(code)
        return result if isinstance(result, Value) else None

    def current(self, code: str) -> Value | None:
        value = self.latest(code)
        return value if value and value.time >= self.since else None

    def unusable(self, code: str) -> datetime | None:
        """When the newest result was sampled, if it is current and cannot be used."""
        result = self._newest_result(code)
        return result if isinstance(result, datetime) and result >= self.since else None

    @cached_property
    def supports(self) -> dict[str, datetime]:
        return running_supports(self.chart, self.now)

    @cached_property
    def allergy_entries(self) -> list[str]:
        """What each allergy row says, in whichever of its columns."""
        rows = self.record.rows("allergy")
        cells = ((row.antibiotic, row.organism, row.specimen, row.text_value) for row in rows)
        return list(dict.fromkeys(" ".join(dict.fromkeys(filter(None, row))) for row in cells))

    @cached_property
    def standing_diagnoses(self) -> list[CodedDiagnosis]:
        return code_lists.standing_diagnoses(self.record)

    def diagnoses(self, prefixes: tuple[str, ...]) -> list[CodedDiagnosis]:
        """Those under some codes that have not resolved: undated first, then by time."""
        return [one for one in self.standing_diagnoses if code_lists.is_under(one.code, prefixes)]

    @cached_property
    def states(self) -> dict[str, str]:
        """Those of the `states` table that hold, such as pregnancy, each with its evidence."""
        record, diagnoses = self.record, self.standing_diagnoses
        return code_lists.states_of(record, diagnoses, self.moment, self.site, self.is_dialysed)

    @property
    def has_end_stage_kidneys(self) -> bool:
        return code_lists.END_STAGE in self.states


def current_stay(record: Record, at: datetime, site: Site = SHIPPED) -> Stay:
    """The latest stay in a record that was cut at `at`. It may have ended."""
    return Snapshot(record, at, site).stay


def kidney_injury(record: Record, at: datetime, site: Site = SHIPPED) -> list[kidney.KidneyFinding]:
    """The KDIGO criteria that hold at `at`, at most one finding each, in a record cut there."""
    patient = Snapshot(record, at, site)
    return kidney.kidney_findings(patient.chart, patient.now, patient.statics.weight)


def antibiotic_courses(record: Record, site: Site = SHIPPED) -> list[Course]:
    """Every systemic antibiotic's courses by start, with doses and overlapping rows merged."""
    patient = History(record, site)
    return [course for course in patient.courses if is_antibacterial(course.drug, patient.site)]


def sofa_hours(
    record: Record,
    since: datetime,
    until: datetime,
    site: Site = SHIPPED,
    clock: Clock = "observed",
) -> SofaHours:
    """SOFA at `until` and at each whole number of hours before it, back to `since`."""
    moments = np.arange(ticks(until), ticks(since) - 1, -HOUR)[::-1].copy()
    return History(record, site).sofa.at(moments, clock)
