"""The points that each observation earns in SOFA (Vincent et al., Intensive Care Med 1996)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    merged,
    span_of,
    until_next_rate,
    versions,
)
from febris.sepsis.patient.urine import Urine

ORGANS = ("respiration", "coagulation", "liver", "cardiovascular", "cns", "renal")
_GCS_PARTS = {"gcs_eye": 4.0, "gcs_verbal": 5.0, "gcs_motor": 6.0}
_NORMAL_GCS = 15.0


class _Scale(NamedTuple):
    """`points[i]` for a value from `edges[i - 1]` up to, but not including, `edges[i]`."""

    organ: str
    edges: NDArray[np.float64]
    points: Indices

    def score(self, values: Numbers) -> Indices:
        return self.points[self.edges.searchsorted(values, "right")]


def _scale(organ: str, edges: list[float], points: list[int]) -> _Scale:
    return _Scale(organ, np.array(edges), np.array(points))


def _above(limit: float) -> float:
    return float(np.nextafter(limit, np.inf))


_MEASURED = {
    "platelets": _scale("coagulation", [20, 50, 100, 150], [4, 3, 2, 1, 0]),
    "bilirubin_total": _scale("liver", [1.2, 2, 6, 12], [0, 1, 2, 3, 4]),
    "creatinine": _scale("renal", [1.2, 2, 3.5, 5], [0, 1, 2, 3, 4]),
    "map": _scale("cardiovascular", [70], [1, 0]),
    "gcs": _scale("cns", [6, 10, 13, 15], [4, 3, 2, 1, 0]),
}
_INFUSED = {
    "dobutamine": _scale("cardiovascular", [], [2]),
    "dopamine": _scale("cardiovascular", [_above(5), _above(15)], [2, 3, 4]),
    "epinephrine": _scale("cardiovascular", [_above(0.1)], [3, 4]),
    "norepinephrine": _scale("cardiovascular", [_above(0.1)], [3, 4]),
}
_OXYGENATION = _scale("respiration", [100, 200, 300, 400], [4, 3, 2, 1, 0])
_URINE_PER_DAY = _scale("renal", [200, 500], [4, 3, 0])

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
    organ, never = np.full(rows.size, ORGANS.index(scale.organ)), np.full(rows.size, NEVER)
    points = scale.score(rows.value)
    return OrganPoints(organ, points, rows.time, rows.time + DAY, rows.available, never)


def _derived(states: Versions, values: Numbers, scale: _Scale) -> OrganPoints:
    """A NaN among the values expires at once."""
    time = states.time
    organ = np.full(len(time), ORGANS.index(scale.organ))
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
        per_day = urine.output(23 * HOUR + 1, 22 * HOUR).per_hour * 24
        yield _derived(urine.versions, per_day.round(7), _URINE_PER_DAY)
