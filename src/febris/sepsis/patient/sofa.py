"""SOFA (Vincent et al., Intensive Care Med 1996): each organ's worst score of 24 hours, summed."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from febris.errors import InputError
from febris.events.record import Times
from febris.sepsis.patient.chart import (
    DAY,
    HOUR,
    NEVER,
    Chart,
    Indices,
    Numbers,
    Rows,
    Ticks,
    Versions,
    first_of_each_time,
    hour_end,
    merged,
    moment_of,
    span_of,
    times_of,
    until_next_rate,
    versions,
)
from febris.sepsis.patient.kidney import Urine

ORGANS = ("respiration", "coagulation", "liver", "cardiovascular", "cns", "renal")
_GCS_PARTS = {"gcs_eye": 4.0, "gcs_verbal": 5.0, "gcs_motor": 6.0}
_NORMAL_GCS = 15.0
# `observed` counts a row from when it was true of the patient, `available` from when it was seen.
Clock = Literal["observed", "available"]
LONGEST_STAY_YEARS = 10
_LEVELS = 5


class _Scale:
    """`points[i]` for a value from `edges[i - 1]` up to, but not including, `edges[i]`."""

    def __init__(self, organ: str, edges: list[float], points: list[int]) -> None:
        self.organ, self._edges, self._points = (
            ORGANS.index(organ),
            np.array(edges),
            np.array(points),
        )

    def score(self, values: Numbers) -> Indices:
        return self._points[self._edges.searchsorted(values, "right")]


def _above(limit: float) -> float:
    return float(np.nextafter(limit, np.inf))


_MEASURED = {
    "platelets": _Scale("coagulation", [20, 50, 100, 150], [4, 3, 2, 1, 0]),
    "bilirubin_total": _Scale("liver", [1.2, 2, 6, 12], [0, 1, 2, 3, 4]),
    "creatinine": _Scale("renal", [1.2, 2, 3.5, 5], [0, 1, 2, 3, 4]),
    "map": _Scale("cardiovascular", [70], [1, 0]),
    "gcs": _Scale("cns", [6, 10, 13, 15], [4, 3, 2, 1, 0]),
}
_INFUSED = {
    "dobutamine": _Scale("cardiovascular", [], [2]),
    "dopamine": _Scale("cardiovascular", [_above(5), _above(15)], [2, 3, 4]),
    "epinephrine": _Scale("cardiovascular", [_above(0.1)], [3, 4]),
    "norepinephrine": _Scale("cardiovascular", [_above(0.1)], [3, 4]),
}
_OXYGENATION = _Scale("respiration", [100, 200, 300, 400], [4, 3, 2, 1, 0])
_URINE_PER_DAY = _Scale("renal", [200, 500], [4, 3, 0])

ORGAN_CODES = {
    "respiration": ("pao2", "fio2", "ventilation"),
    "coagulation": ("platelets",),
    "liver": ("bilirubin_total",),
    "cardiovascular": ("map", *_INFUSED),
    "cns": ("gcs", *_GCS_PARTS),
    "renal": ("creatinine", "urine_output"),
}


class OrganPoints(NamedTuple):
    """Points that count from `time` until `expires`, known from `seen` until `replaced`."""

    organ: Indices
    points: Indices
    time: Ticks
    expires: Ticks
    seen: Ticks
    replaced: Ticks


def organ_findings(chart: Chart) -> OrganPoints:
    parts = [_measured(chart.graded(code), scale) for code, scale in _MEASURED.items()]
    for source in (_oxygenation, _vasopressors, _consciousness, _urine):
        parts += source(chart)
    return OrganPoints(*map(np.concatenate, zip(*parts, strict=True)))


def _measured(rows: Rows, scale: _Scale) -> OrganPoints:
    organ, never = np.full(rows.size, scale.organ), np.full(rows.size, NEVER)
    points = scale.score(rows.value)
    return OrganPoints(organ, points, rows.time, rows.time + DAY, rows.available, never)


def _derived(states: Versions, values: Numbers, scale: _Scale) -> OrganPoints:
    """A NaN among the values expires at once."""
    time = states.time
    organ = np.full(len(time), scale.organ)
    expires = np.where(np.isnan(values), time, time + DAY)
    return OrganPoints(organ, scale.score(values), time, expires, states.seen, states.replaced)


def _vasopressors(chart: Chart) -> Iterator[OrganPoints]:
    """A rate counts while it runs, and for a day if it ran at the end of a clock hour."""
    for code, scale in _INFUSED.items():
        rows, end = chart.support(code)
        if not rows.size:
            continue
        rows, end, replaced = _rate_versions(rows, end)
        # An unknown rate earns the drug's lowest score; a rate of zero is a paused pump.
        findings = _measured(rows._replace(value=np.nan_to_num(rows.value)), scale)
        last_hour = end - end % HOUR
        expires = np.where(last_hour > rows.time, last_hour + DAY, end + 1)
        expires = np.where(rows.value == 0, 0, expires)
        yield findings._replace(time=rows.time + 1, expires=expires, replaced=replaced)


def _rate_versions(rows: Rows, stated_end: Ticks) -> tuple[Rows, Ticks, Ticks]:
    """Each row with its end, and when that end was replaced: a change of rate that is charted late
    leaves the earlier rate running until it is seen."""
    end = until_next_rate(rows, stated_end)
    rates = rows.take(~np.isnan(rows.value))
    late = rates.time[rates.available > rates.time + 1]
    seen, earlier = rows.available.copy(), []
    for row in np.flatnonzero((end < stated_end) & np.isin(end, late)):
        first, stop = rates.time.searchsorted([rows.time[row] + 1, stated_end[row]])
        believed = stated_end[row]
        for change in first + rates.available[first:stop].argsort():
            if rates.time[change] < believed:
                learned = max(rates.available[change], seen[row])
                earlier.append((row, seen[row], believed, learned))
                seen[row], believed = learned, rates.time[change]
    latest = np.stack([np.arange(rows.size), seen, end, np.full(rows.size, NEVER)], 1)
    place, seen, end, replaced = np.vstack([latest, *earlier]).T
    return rows.take(place)._replace(available=seen), end, replaced


def _oxygenation(chart: Chart) -> Iterator[OrganPoints]:
    gases = chart.graded("pao2")
    if not gases.size:
        return
    fio2, flow = chart.numbers("fio2"), chart.numbers("oxygen_flow")
    support, end = chart.support("ventilation")
    if chart.rules.ventilated_by == "invasive":
        counts = chart.cells(support, "text_value") != "non_invasive"
        support, end = support.take(counts), end[counts]
    states = versions(gases, merged(fio2, flow, support), NEVER)
    time, seen = states.time, states.seen
    since = time - span_of(chart.rules.fio2_carry_hours)
    percent = fio2.values_at(fio2.latest(time, seen, since))
    # No FiO2 is never taken for room air.
    if chart.rules.missing_fio2 == "from_flow":
        litres = flow.values_at(flow.latest(time, seen, since))
        percent = np.where(np.isnan(percent) & (litres <= 6), 21 + 3.5 * litres, percent)
    ratio = (100 * gases.value[states.anchor] / percent).round(7)
    findings = _derived(states, ratio, _OXYGENATION)
    during = (support.time <= time[:, None]) & (time[:, None] <= end)
    is_ventilated = (during & (support.available <= seen[:, None])).any(axis=1)
    yield findings._replace(points=np.minimum(findings.points, np.where(is_ventilated, 4, 2)))


def _consciousness(chart: Chart) -> Iterator[OrganPoints]:
    """The GCS from its parts. One that is missing is carried forward, or else taken as normal."""
    parts = {code: chart.numbers(code) for code in _GCS_PARTS}
    verbal = chart.rows("gcs_verbal")
    if verbal.size:
        # Infinity lifts the total to its ceiling.
        assumed = np.inf if chart.rules.intubated_gcs == "normal" else 1.0
        value = np.where(chart.cells(verbal, "text_value") == "intubated", assumed, verbal.value)
        parts["gcs_verbal"] = verbal._replace(value=value).take(~np.isnan(value))
    if not any(rows.size for rows in parts.values()):
        return
    every, carry = merged(*parts.values()), span_of(chart.rules.gcs_carry_hours)
    states = versions(first_of_each_time(every), every, carry)
    total = np.zeros(len(states.time))
    for code, rows in parts.items():
        found = rows.latest(states.time, states.seen, states.time - carry)
        total += rows.values_at(found, otherwise=_GCS_PARTS[code])
    yield _derived(states, np.minimum(total, _NORMAL_GCS), _MEASURED["gcs"])


def _urine(chart: Chart) -> Iterator[OrganPoints]:
    if chart.numbers("urine_output").size:
        urine = chart.built(Urine)
        per_day = urine.output(23 * HOUR + 1, 22 * HOUR)[1] * 24
        yield _derived(urine.versions, per_day.round(7), _URINE_PER_DAY)


class SofaHours(NamedTuple):
    """An organ that was not measured is NaN and adds nothing. With none measured, so is `total`."""

    time: Times
    total: Numbers
    organs: Numbers  # [time, organ], in the order of ORGANS; all NaN for a site's own scores


class Sofa:
    """A patient's own `sofa` rows if there are any, and otherwise the score from its inputs."""

    def __init__(self, chart: Chart) -> None:
        self._chart, self._own = chart, chart.numbers("sofa")
        self.is_derived = chart.rules.derive_sofa and not self._own.size

    @cached_property
    def _findings(self) -> OrganPoints:
        return organ_findings(self._chart)

    def at(self, moments: Ticks, clock: Clock) -> SofaHours:
        """The score at moments given in order."""
        if self.is_derived:
            organs = self._organs(moments, clock)
            is_measured = ~np.isnan(organs)
            total = np.where(is_measured.any(axis=1), organs.sum(axis=1, where=is_measured), np.nan)
        else:
            organs = np.full((len(moments), len(ORGANS)), np.nan)
            seen = moments if clock == "available" else np.full_like(moments, NEVER)
            total = self._own.values_at(self._own.latest(moments, seen, moments - DAY + 1))
        return SofaHours(times_of(moments), total, organs)

    def first_seen(self, since: int) -> int:
        """When the first score of a stay that began at `since` was known, or else NEVER."""
        if not self.is_derived:
            return int(self._own.available[self._own.time >= since].min(initial=NEVER))
        start, stop = self._periods("available")
        first_hour = hour_end(np.maximum(start, since))
        return int(first_hour[first_hour < stop].min(initial=NEVER))

    def _periods(self, clock: Clock) -> tuple[Ticks, Ticks]:
        found = self._findings
        if clock == "available":
            return found.seen, np.minimum(found.expires, found.replaced)
        return found.time, np.where(found.replaced == NEVER, found.expires, found.time)

    def _organs(self, moments: Ticks, clock: Clock) -> Numbers:
        """Counts the findings in force at each moment, for each organ and number of points."""
        start, stop = self._periods(clock)
        slots = len(moments) + 1
        offset = (self._findings.organ * _LEVELS + self._findings.points) * slots
        size = len(ORGANS) * _LEVELS * slots
        changes = np.bincount(offset + moments.searchsorted(start), minlength=size)
        changes -= np.bincount(
            offset + moments.searchsorted(np.maximum(start, stop)), minlength=size
        )
        in_force = changes.cumsum().reshape(len(ORGANS), _LEVELS, slots)[..., :-1] > 0
        worst = np.where(in_force, np.arange(_LEVELS, dtype=np.int8)[:, None], -1).max(axis=1).T
        return np.where(worst < 0, np.nan, worst)


def clock_hours(chart: Chart, start: int, end: int) -> Ticks:
    """The end of each clock hour that overlaps a period."""
    if end - start > LONGEST_STAY_YEARS * 366 * DAY:
        raise InputError(
            f"Patient {chart.record.subject_id[:40]!r} has a stay from {moment_of(start):%Y-%m-%d} "
            f"to {moment_of(end):%Y-%m-%d}, and the limit is {LONGEST_STAY_YEARS} years.\n"
            "Check the dates, or mark each stay with icu_admission and icu_discharge rows."
        )
    return np.arange(hour_end(start), hour_end(end) + 1, HOUR)
