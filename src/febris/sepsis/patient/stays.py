"""A patient's stays in intensive care: how each ended, and its onset of sepsis (Sepsis-3)."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from febris.events.schema import Kind
from febris.events.vocabulary.drugs import is_antibacterial
from febris.sepsis.patient.chart import DAY, NEVER, Chart, span_of
from febris.sepsis.patient.courses import drug_rows
from febris.sepsis.patient.sofa import Sofa, clock_hours
from febris.sepsis.timeline import Ending

_TREATMENTS = (Kind.ANTIBIOTIC, Kind.SUPPORT)
# A death this long after the last row did not end the stay: the record lost sight of the patient.
_LOST_AFTER = 30 * DAY
SEPSIS_DEFINITIONS = {
    "sepsis3": "a culture and an antibiotic, with a SOFA of 2 or more (Sepsis-3)",
    "sofa_rise": "a culture and an antibiotic, with a rise in SOFA of 2 or more (as in ricu)",
    "antibiotics_only": "an antibiotic with a SOFA of 2 or more (no culture needed)",
}


class Period(NamedTuple):
    """One stay. `end` is the death or discharge, or for a censored stay its last observation."""

    stay_id: str
    admission: int
    end: int
    ending: Ending


def periods(chart: Chart) -> list[Period]:
    """The stays in order. With no admission and no `stay_id`, only long gaps part them."""
    starts = sorted(_admissions(chart))
    if not starts:
        return []
    starts = sorted([*starts, *_after_gaps(chart, starts)])
    observed = chart.care_times if chart.now is None else chart.care_times[:-1]
    death = min(chart.times("death"), default=NEVER)
    limits = [start for start, _ in starts[1:]] + [NEVER]
    found: list[Period] = []
    for (admission, stay_id), limit in zip(starts, limits, strict=True):
        discharge = _discharge(chart, stay_id, admission, is_readmission=bool(found))
        last = max([admission, *observed[: observed.searchsorted(limit)][-1:].tolist()])
        if discharge is not None and discharge <= limit:
            # Those who leave the unit to die elsewhere must not count as recoveries.
            died = death <= discharge + span_of(chart.rules.death_after_discharge_hours)
            end, ending = min(discharge, death), Ending.DEATH if died else Ending.DISCHARGE
        elif death < limit and death <= last + _LOST_AFTER:
            end, ending = death, Ending.DEATH
        else:
            end, ending = last, Ending.CENSORED
        found.append(Period(stay_id, admission, max(end, admission), ending))
    return found if len(found) == 1 else _without_stray_results(chart, found)


def _discharge(chart: Chart, stay_id: str, admission: int, *, is_readmission: bool) -> int | None:
    """The first after an admission. If one names this stay, those of other stays do not count."""
    times, _, _, names = chart.lists("icu_discharge", "stay_id")
    for time, name in zip(times, names, strict=True):
        if name and stay_id in names:
            if name == stay_id and time >= admission:
                return int(time)
        # A discharge at the very moment of a readmission ends the stay before it.
        elif time > admission or (time == admission and not is_readmission):
            return int(time)
    return None


def _has_marked_stays(chart: Chart) -> bool:
    return bool(chart.times("icu_admission") or chart.record.columns["stay_id"].any())


def _without_stray_results(chart: Chart, stays: list[Period]) -> list[Period]:
    """In a record that marks no stay, results from before the first treatment are history."""
    if _has_marked_stays(chart):
        return stays
    record = chart.record
    codes = ["sofa", "sepsis_onset", *(c for kind in _TREATMENTS for c in record.codes_of(kind))]
    first = min((time for code in codes for time in chart.times(code)[:1]), default=NEVER)
    kept = [stay for stay in stays if stay.end >= first] or stays[-1:]
    # The ids go by place, so the first stay is still named after its patient.
    return [stay._replace(stay_id=named.stay_id) for stay, named in zip(kept, stays, strict=False)]


def _after_gaps(chart: Chart, starts: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The stays that begin after a long silence, where no discharge says how the last one ended."""
    discharges, marked = chart.times("icu_discharge"), [start for start, _ in starts]
    number, rules = len(starts), chart.rules
    for before, after in chart.silences:
        place = bisect_right(marked, before)
        limit = marked[place] if place < len(marked) else NEVER
        if not place or limit <= after or any(marked[place - 1] <= t <= limit for t in discharges):
            continue
        is_long = after - before > span_of(rules.longest_gap_hours)
        if after - before > span_of(rules.stay_gap_hours) and (
            is_long or not _is_bridged(chart, before, after)
        ):
            number += 1
            yield after, f"{chart.record.subject_id}#{number}"


def _is_bridged(chart: Chart, before: int, after: int) -> bool:
    """Whether an admission or a treatment shows that care went on through a silence."""
    if _has_marked_stays(chart):
        return True
    systemic = (rows for (_, route), rows in chart.built(drug_rows).items() if route == "systemic")
    spans = [(row.start, row.until) for rows in systemic for row in rows]
    for rows, ends in map(chart.support, chart.record.codes_of(Kind.SUPPORT)):
        spans += zip(rows.time.tolist(), ends.tolist(), strict=True)
    soon_before = after - span_of(chart.rules.stay_gap_hours)
    return any(start <= before and end >= soon_before for start, end in spans)


def _admissions(chart: Chart) -> Iterator[tuple[int, str]]:
    """Each stay's start and id. A stay with no id is named after its patient."""
    subject_id = chart.record.subject_id
    times, _, _, names = chart.lists("icu_admission", "stay_id")
    if not times:  # The first row of care that names a stay stands in, or else the very first.
        seen, stated = chart.time[chart.is_care], chart.record.columns["stay_id"][chart.is_care]
        is_named = stated.astype(bool)
        order = seen.argsort(kind="stable")
        chosen = order[is_named[order]] if is_named.any() else order[:1]
        times, names = seen[chosen].tolist(), stated[chosen].tolist()
    starts: dict[str, int] = {}
    for time, name in zip(times, names, strict=True):
        if name:
            starts.setdefault(name, time)
        elif time not in starts.values():
            starts[f"{subject_id}#{len(starts) + 1}" if starts else subject_id] = time
    yield from ((time, name) for name, time in starts.items())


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
