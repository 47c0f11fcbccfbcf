"""Suspicion of infection and the onset of sepsis (Sepsis-3)."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from febris.events.vocabulary.drugs import is_antibacterial
from febris.sepsis.patient.chart import NEVER, Chart, span_of
from febris.sepsis.patient.courses import drug_rows
from febris.sepsis.patient.sofa import Sofa, clock_hours
from febris.sepsis.patient.stays import Period

SEPSIS_DEFINITIONS = {
    "sepsis3": "a culture and an antibiotic, with a SOFA of 2 or more (Sepsis-3)",
    "sofa_rise": "a culture and an antibiotic, with a rise in SOFA of 2 or more (as in ricu)",
    "antibiotics_only": "an antibiotic with a SOFA of 2 or more (no culture needed)",
}


class Diagnosis(NamedTuple):
    is_suspected: bool
    onset: int | None


def diagnose(chart: Chart, stays: list[Period], place: int) -> Diagnosis:
    """Of `stays[place]`. A patient who has `sepsis_onset` rows has those onsets and no others."""
    stay, rules = stays[place], chart.rules
    if chart.times("sepsis_onset"):
        onset = _own_onset(chart, stays, place)
        return Diagnosis(onset is not None, onset)
    if not (suspicions := _suspicions(chart, stay)):
        return Diagnosis(False, None)
    before = span_of(rules.sofa_before_suspicion_hours)
    after = span_of(rules.sofa_after_suspicion_hours)
    first, last = max(stay.admission, suspicions[0] - before), min(stay.end, suspicions[-1] + after)
    hours = clock_hours(chart, first, last)
    total = chart.built(Sofa).at(hours, "observed").total
    for time in suspicions:
        scores = total[
            hours.searchsorted(time - before) : hours.searchsorted(time + after, "right")
        ]
        if rules.sepsis_definition == "sofa_rise":
            scores = scores - np.fmin.accumulate(scores)
        if (scores >= rules.sepsis_sofa).any():
            return Diagnosis(True, time)
    return Diagnosis(True, None)


def _antibiotic_starts(chart: Chart, stay: Period) -> list[int]:
    """When an antibiotic was ordered in the stay, or with no orders given IV or orally."""
    if orders := chart.times("antibiotic_order"):
        return [time for time in orders if stay.admission <= time <= stay.end]
    return [
        row.start
        for (drug, route), rows in chart.built(drug_rows).items()
        if route != "local" and is_antibacterial(drug, chart.record.site)
        for row in rows
        # A course that began on the ward and was carried on counts from its own start.
        if row.start <= stay.end and row.end >= stay.admission
    ]


def _suspicions(chart: Chart, stay: Period) -> list[int]:
    """The earlier of each antibiotic and the first culture near enough to it, in order."""
    starts, rules = _antibiotic_starts(chart, stay), chart.rules
    if rules.sepsis_definition == "antibiotics_only":
        return sorted(set(starts))
    cultures, found = [*chart.times("culture"), NEVER], set()
    before = span_of(rules.antibiotic_after_culture_hours)
    after = span_of(rules.culture_after_antibiotic_hours)
    for start in starts:
        if (culture := cultures[bisect_left(cultures, start - before)]) <= start + after:
            found.add(min(start, culture))
    return sorted(found)


def _own_onset(chart: Chart, stays: list[Period], place: int) -> int | None:
    """An onset belongs to the stay that it names, or else to the first that had not yet ended."""
    stay, (times, _, _, names) = stays[place], chart.lists("sepsis_onset", "stay_id")
    stay_ids = {other.stay_id for other in stays}
    after = stays[place - 1].end if place else -NEVER
    for time, name in zip(times, names, strict=True):
        if name == stay.stay_id or (name not in stay_ids and after < time <= stay.end):
            return int(time)
    return None


def provisional_onset(chart: Chart, stay: Period, now: int) -> int:
    """Before Sepsis-3 is met: the first antibiotic or recent culture, or else the present."""
    first = min([*_antibiotic_starts(chart, stay), now])
    earliest = first - span_of(chart.rules.antibiotic_after_culture_hours)
    return min([first, *(time for time in chart.times("culture") if time >= earliest)])
