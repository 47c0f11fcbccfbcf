"""Advice replayed through a stay, beside what was really given."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import numpy as np

from febris.events.record import Record
from febris.sepsis.advice.answer import Advice
from febris.sepsis.advice.decision import Brief, Decision, Drugs, advise_batch, site_for
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.forecaster import Forecaster, Regimen
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.formulary.thresholds import Threshold, thresholds
from febris.sepsis.microbiology.cultures import microbiology_rows, reported, says_something
from febris.sepsis.patient.chart import moment_of
from febris.sepsis.patient.history import History, Snapshot
from febris.sepsis.situation import Situation
from febris.sepsis.situation.allergies import allergy_reasons
from febris.sepsis.situation.limits import hazards
from febris.sepsis.timeline import Ending
from febris.sepsis.unit.patients import Case
from febris.site import SHIPPED, Site

GAIN_CAVEAT = "A gain is the model's own estimate, in SOFA points. It is not an observed benefit."
_HOUR = timedelta(hours=1)
_WEEK = np.timedelta64(7, "D")
_MINUTE = timedelta(minutes=1)
# A result is news if it changes what one of these gives.
_Probe = Callable[[Snapshot, Formulary], object]


class Trigger(StrEnum):
    START = "start"
    SCHEDULED = "scheduled"
    NEW_RESULT = "new_result"


@dataclass(frozen=True)
class Review:
    advice: Advice
    trigger: Trigger
    given: Regimen  # the drugs that were running an hour later, of those that could be advised
    other_given: tuple[str, ...]

    @property
    def gain(self) -> float | None:
        """By the model's own estimate, how much lower the advice scores than what was given."""
        given, advised = map(
            self.advice.appraisals.get, (self.given, self.advice.recommended or ())
        )
        if self.other_given or not given or not advised:
            return None
        return None if given.score is None or advised.score is None else given.score - advised.score

    def to_json(self) -> dict[str, Any]:
        return self.advice.to_json() | self.circumstances()

    def circumstances(self) -> dict[str, Any]:
        gain = self.gain
        return {
            "trigger": self.trigger.value,
            "given": list(self.given),
            "other_given": list(self.other_given),
            "model_estimated_gain": gain and round(gain, 3),
        }


def replay(
    record: Record,
    model: Forecaster | None = None,
    site: Site = SHIPPED,
    stay_id: str | None = None,
    *,
    antibiogram: Antibiogram | None = None,
    drugs: Drugs | None = None,
    regimens: Sequence[Drugs] = (),
) -> list[Review]:
    """The reviews of one stay or, by default, of each stay with sepsis.

    Each review sees the record as it really went, not as it would have gone on earlier advice.
    """
    return reviews_of(record, Brief(model, antibiogram, drugs, regimens), stay_id, site)


def reviews_of_case(case: Case, brief: Brief) -> list[Review]:
    return [one for stay in case.stays or [None] for one in reviews_of(case.record, brief, stay)]


def reviews_of(
    record: Record, brief: Brief, stay_id: str | None, site: Site = SHIPPED
) -> list[Review]:
    model, drugs = brief.model, brief.drugs
    history = History(record, site_for(record, model, site))
    formulary, asked = brief.formulary(history.site), brief.asked(history.site)
    cases, circumstances = [], []
    for start, last in _stays(history, stay_id):
        for snapshot, trigger in _schedule(history, formulary, start, last):
            running = _running(history, formulary, min(snapshot.moment + _HOUR, last))
            given = tuple(drug for drug in running if drugs is None or drug in formulary.offered)
            others = tuple(drug for drug in running if drug not in given)
            to_list = [*asked, given] if given and drugs is None else asked
            cases.append(Decision(snapshot, replace(brief, regimens=to_list)))
            circumstances.append((trigger, given, others))
    answers = zip(advise_batch(cases, model), circumstances, strict=True)
    return [Review(advice, *circumstance) for advice, circumstance in answers]


def _stays(history: History, stay_id: str | None) -> Iterator[tuple[datetime, datetime]]:
    """Each stay's time zero, and the last moment at which the patient was in it."""
    for period in history.periods:
        last = moment_of(period.end if period.ending is Ending.CENSORED else period.end - 1)
        if stay_id in (None, period.stay_id) and period.end > period.admission:
            patient = history.at(last)
            if stay_id or patient.onset:
                yield patient.stay.time_zero, last


def _schedule(
    history: History, formulary: Formulary, start: datetime, last: datetime
) -> Iterator[tuple[Snapshot, Trigger]]:
    policy, is_held = history.policy, formulary is not Formulary.of(history.site)
    # Only the paper's method bars a drug for a low urine output.
    codes = [row.variable for row in thresholds(history.site)] + ["urine_output"] * is_held
    results, short_record = _result_times(history, is_held), history.without_results(but=codes)
    times = sorted(time for time in results if time <= last)
    at, trigger, first_due = start, Trigger.START, start + policy.first_review
    while at <= last:
        yield (snapshot := history.at(at)), trigger
        due = first_due if at < first_due else at + policy.later_review
        before: dict[_Probe, object] = {}
        at, trigger = due, Trigger.SCHEDULED
        for time in times[bisect_right(times, snapshot.moment) : bisect_left(times, due)]:
            then = Snapshot.of(short_record, time, history.site)
            then.keep_stay_of(snapshot)
            before |= {probe: probe(snapshot, formulary) for probe in results[time] - before.keys()}
            if any(probe(then, formulary) != before[probe] for probe in results[time]):
                at, trigger = time, Trigger.NEW_RESULT
                break


def _result_times(history: History, is_held: bool) -> dict[datetime, set[_Probe]]:
    """When a result came in that a rule reads, and what it could change."""
    record = history.record

    def available(*codes: str) -> list[datetime]:
        times = np.concatenate([record.available[record.span(code)] for code in codes])
        return list(np.unique(times[~np.isnat(times)]).tolist())

    limits = (row for row in thresholds(history.site) if row.effect == "limit")
    tests = [time for row in limits for time in _times_near_a_limit(record, row)]
    # Urine is charted hourly, and is read six-hourly.
    urine = {(time.date(), time.hour // 6): time for time in available("urine_output") if is_held}
    dialysis = [time + _MINUTE for time in available("dialysis")]  # seen only once it has begun
    probes: dict[datetime, set[_Probe]] = defaultdict(set)
    for time in (*available("allergy", "creatinine"), *tests, *urine.values(), *dialysis):
        probes[time].add(_barred)
    for report in microbiology_rows(record):
        if says_something(report, history.site):
            probes[reported(report)].add(_grown)
    return probes


def _times_near_a_limit(record: Record, row: Threshold) -> list[datetime]:
    """When each result came that may be past the limit, or that follows such a one in a week.

    No other result can bar or free a drug, and most are of that kind.
    """
    span = record.span(row.variable)
    value, available = record.columns["numeric_value"][span], record.available[span]
    is_within = (value < min(row.limit("male"), row.limit("female"))) & (value > row.below)
    is_within &= ~record.columns["comparator"][span].astype(bool)
    past = np.sort(available[~is_within & ~np.isnat(available)])
    recent = past.searchsorted(available, "right") - past.searchsorted(available - _WEEK)
    return list(available[recent > 0].tolist())


def _grown(patient: Snapshot, _: Formulary) -> object:
    return {one.traits for sample in patient.samples for one in sample.isolates if one.needs_cover}


def _barred(patient: Snapshot, formulary: Formulary) -> object:
    """Of the drugs that are running, and the paper's."""
    situation = Situation(patient, formulary)
    limited = {drug for one in hazards(situation) if one.effect == "limit" for drug in one.drugs}
    barred = limited.union(allergy_reasons(situation, excluding=True))
    return barred and barred.intersection((*situation.running, *formulary.paper))


def _running(history: History, formulary: Formulary, at: datetime) -> Regimen:
    absorbed = [c for c in history.enteral_courses if formulary.details[c.drug].absorbed]
    return formulary.in_order(c.drug for c in (*history.courses, *absorbed) if c.is_running(at))
