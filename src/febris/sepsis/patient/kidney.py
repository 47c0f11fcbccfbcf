"""Urine output, and acute kidney injury by KDIGO: what holds now, and the stage at each result."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import inf, isnan
from typing import Literal, NamedTuple

import numpy as np

from febris.display.prose import duration
from febris.sepsis.patient.chart import (
    DAY,
    HOUR,
    NEVER,
    UNTIMED,
    Chart,
    Numbers,
    Ticks,
    Versions,
    first_of_each_time,
    merged,
    moment_of,
    overtaken,
    span_of,
    ticks,
    versions,
)
from febris.sepsis.patient.definitions import Definitions
from febris.sepsis.patient.values import statics

_LONGEST_WINDOW = 30 * HOUR
Rule = Literal["kdigo_rise", "kdigo_ratio", "kdigo_urine", "dialysis"]
_RISES: tuple[Rule, ...] = ("kdigo_rise", "kdigo_ratio")
# Creatinine has one decimal, so values land on thresholds, and in binary 1.2 - 0.9 < 0.3. This
# much slack also lets KDIGO's own 26.5 µmol/L, which is 0.2997 mg/dL, count as 0.3.
_SLACK = 5e-4
_OLDEST_FINDING = 7 * DAY
_DEEP_OLIGURIA = 0.3  # mL/kg/h
# Estimates: a ratio to its neighbours that makes a value an outlier, the fastest rise that kidneys
# which have stopped can give (mg/dL an hour), and the least fall that shows recovery.
_OUTLIER, _FASTEST, _FALL, _FALL_SHARE = 1.4, 0.15, 0.2, 0.1


class Urine:
    """The output in the hours up to each urine row, for each of `versions`."""

    def __init__(self, chart: Chart) -> None:
        rows, admissions = chart.numbers("urine_output"), chart.rows("icu_admission")
        self._rows = rows
        # `>0`, as a source writes during bladder irrigation, can never show a low output.
        self._is_open = np.array([sign in (">", ">=") for sign in chart.cells(rows, "comparator")])
        inputs = merged(rows, admissions)
        self.versions: Versions = versions(first_of_each_time(rows), inputs, _LONGEST_WINDOW)
        time, seen = self.versions.time, self.versions.seen
        # What was passed before an admission was not charted.
        admission = admissions.latest(time, seen, time - _LONGEST_WINDOW)
        admitted = np.append(admissions.time, UNTIMED)[admission]
        self._earliest = np.maximum(time - _LONGEST_WINDOW, admitted)
        self._unseen = overtaken(rows, time, seen, _LONGEST_WINDOW)

    def output(self, *shortest: int) -> tuple[Ticks, Numbers]:
        """The start of the shortest window that starts at a row and has one of these lengths or
        more, and the mL an hour in it, which is NaN where the rows do not tell.

        The first length that fits is used. A first row only starts a window, since nothing says
        how long its volume took.
        """
        rows, time, seen = self._rows, self.versions.time, self.versions.seen
        start = np.full(len(time), -1)
        for length in shortest:
            start = np.where(start < 0, rows.latest(time - length, seen, self._earliest), start)
        since = rows.time[start]
        is_known = start >= 0
        if self._is_open.any():
            is_known &= self._total(self._is_open.astype(float), since) == 0
        hours = np.where(is_known, (time - since) / HOUR, np.nan)
        return since, self._total(rows.value, since).round(3) / hours

    def _total(self, amounts: Numbers, since: Ticks) -> Numbers:
        row_times, time = self._rows.time, self.versions.time
        running = np.append(0.0, amounts.cumsum())
        total = running[row_times.searchsorted(time, "right")]
        total -= running[row_times.searchsorted(since, "right")]
        row, version = self._unseen
        unseen = amounts[row] * (row_times[row] > since[version])
        known: Numbers = total - np.bincount(version, unseen, len(time))
        return known


@dataclass(frozen=True)
class KidneyFinding:
    """A criterion that is met, over the period from `since` to `time`."""

    rule: Rule
    since: datetime
    time: datetime
    baseline: float | None  # creatinine at `since`, mg/dL
    value: float | None  # creatinine at `time` in mg/dL, or urine in mL/kg/h
    message: str


class KidneyStages(NamedTuple):
    """KDIGO stages by observed time. NaN where that criterion was not measured then."""

    time: Ticks
    creatinine: Numbers
    by_creatinine: Numbers
    by_urine: Numbers
    by_dialysis: Numbers


class _Creatinine(NamedTuple):
    """KDIGO's two creatinine rules over a series."""

    time: list[int]
    as_baseline: list[float]  # `>10` is no baseline,
    as_peak: list[float]  # and `<0.2` is no proof of a rise.
    rules: Definitions

    @staticmethod
    def of(chart: Chart) -> "_Creatinine":
        series = _Creatinine([], [], [], chart.rules)
        for time, _, value, sign in zip(*chart.lists("creatinine", "comparator"), strict=True):
            if not isnan(value):
                series.time.append(time)
                series.as_baseline.append(inf if sign in (">", ">=") else value)
                series.as_peak.append(-inf if sign in ("<", "<=") else value)
        return series

    def without_outliers(self) -> "_Creatinine":
        """Less any value far from both its neighbours, and a newest one that rose too fast."""
        time, value, last = self.time, self.as_peak, len(self.time) - 1

        def is_outlier(row: int) -> bool:
            low, high = sorted((value[row - 1], value[row + 1]))
            is_far = value[row] * _OUTLIER < low or value[row] > high * _OUTLIER
            return is_far and time[row + 1] - time[row - 1] <= 3 * DAY

        kept = [0, *(row for row in range(1, last) if not is_outlier(row))]
        hours = (time[last] - time[kept[-1]]) / HOUR
        if not (hours and value[last] > _OUTLIER * value[kept[-1]] + _FASTEST * hours):
            kept.append(last)
        baselines, peaks = ([one[row] for row in kept] for one in (self.as_baseline, value))
        return _Creatinine([time[row] for row in kept], baselines, peaks, self.rules)

    def _window(self, rule: Rule, row: int) -> slice:
        """The rows that are earlier than this one, within the rule's window."""
        rules, time = self.rules, self.time
        hours = rules.kdigo_rise_hours if rule == "kdigo_rise" else rules.kdigo_ratio_hours
        return slice(bisect_left(time, time[row] - span_of(hours)), bisect_left(time, time[row]))

    def _baseline(self, rule: Rule, row: int) -> float:
        return min(self.as_baseline[self._window(rule, row)], default=inf)

    def _limit(self, rule: Rule, baseline: float) -> float:
        if rule == "kdigo_rise":
            return baseline + self.rules.kdigo_rise - _SLACK
        return baseline * self.rules.kdigo_ratio - _SLACK

    def findings(self, now: int) -> Iterator[KidneyFinding]:
        """By each rule, the latest rise that is recent or that the newest value still shows."""
        recent = now - span_of(self.rules.creatinine_injury_stands_hours)
        first = bisect_left(self.time, min(recent, now - _OLDEST_FINDING))
        for rule in _RISES:
            least = self._limit(rule, min(self.as_baseline, default=inf))
            for row in reversed(range(first, len(self.time))):
                if self.as_peak[row] < least:  # Most are, and need no baseline of their own.
                    continue
                limit = self._limit(rule, self._baseline(rule, row))
                if self.as_peak[row] >= limit and (
                    self.time[row] >= recent or self.as_peak[-1] >= limit
                ):
                    yield self._finding(rule, row)
                    break

    def _finding(self, rule: Rule, row: int) -> KidneyFinding:
        window, baseline, value = (
            self._window(rule, row),
            self._baseline(rule, row),
            self.as_peak[row],
        )
        since = self.time[window.stop - 1 - self.as_baseline[window][::-1].index(baseline)]
        message = f"Creatinine rose from {round(baseline, 2)} to {round(value, 2)} mg/dL"
        message += f" in {_duration(self.time[row] - since)}"
        if rule == "kdigo_ratio" and baseline > 0:
            message += f", {value / baseline:.1f} times its baseline"
        period = moment_of(since), moment_of(self.time[row])
        return KidneyFinding(rule, *period, baseline, value, message + ".")

    def stage(self, row: int) -> int:
        value, baseline = self.as_peak[row], self._baseline("kdigo_ratio", row)
        is_injured = any(value >= self._limit(rule, self._baseline(rule, row)) for rule in _RISES)
        if value >= 3 * baseline - _SLACK or (is_injured and value >= 4):
            return 3
        return 2 if value >= 2 * baseline - _SLACK else int(is_injured)


def kidney_findings(chart: Chart, now: int, weight: float | None) -> list[KidneyFinding]:
    """The KDIGO criteria that hold now, at most one finding each."""
    findings = list(chart.built(_Creatinine.of).findings(now))
    if chart.numbers("urine_output").size:
        findings += _oliguria(chart.built(Urine), weight, now, chart.rules)
    return [*findings, *recent_dialysis(chart, now)]


def active_injury(chart: Chart, now: int) -> KidneyFinding | None:
    """A rise in creatinine that the newest value still shows, with lone outliers set aside."""
    if len((series := chart.built(_Creatinine.of)).time) < 2:
        return None
    series = series.without_outliers()
    time, newest = series.time[-1], series.as_peak[-1]
    peak = max(series.as_peak[bisect_left(series.time, time - 2 * DAY) :])
    is_recovering = peak - newest >= min(_FALL, _FALL_SHARE * peak) - _SLACK
    if is_recovering or time < now - span_of(chart.rules.kdigo_rise_hours):
        return None
    return next((one for one in series.findings(now) if ticks(one.time) == time), None)


def _oliguria(
    urine: Urine, weight: float | None, now: int, rules: Definitions
) -> Iterator[KidneyFinding]:
    time, shortest = urine.versions.time, span_of(rules.kdigo_urine_hours)
    stands = time >= now - span_of(rules.urine_injury_stands_hours)
    stands |= (time == time[-1]) & (time >= now - _OLDEST_FINDING)
    stands &= urine.versions.replaced == NEVER
    for length in (shortest, 2 * shortest):
        since, per_hour = urine.output(length)
        rate = (per_hour / (weight or rules.kdigo_unknown_weight)).round(7)
        for row in (stands & (rate < rules.kdigo_urine)).nonzero()[0][-1:]:
            value = round(float(per_hour[row]) / weight, 7) if weight else None
            shown = f"{per_hour[row]:.0f} mL/h (weight unknown)"
            if weight:  # Rounded down, so that 0.499 does not read as the limit itself.
                shown = f"{np.floor(rate[row] * 100 + 1e-6) / 100:g} mL/kg/h"
            message = f"Urine output was {shown} over {_duration(time[row] - since[row])}."
            period = moment_of(since[row]), moment_of(time[row])
            yield KidneyFinding("kdigo_urine", *period, None, value, message)
            return


def recent_dialysis(chart: Chart, now: int) -> Iterator[KidneyFinding]:
    rows, end = chart.support("dialysis")
    if rows.size and end.max() >= now - span_of(chart.rules.dialysis_stands_hours):
        row = end.argmax()
        until = min(int(end[row]), now)
        message = f"Dialysis ended {_duration(now - until)} ago." if until < now else "On dialysis."
        period = moment_of(rows.time[row]), moment_of(until)
        yield KidneyFinding("dialysis", *period, None, None, message)


def kidney_stages(chart: Chart) -> KidneyStages:
    """The stage at each creatinine, each urine row and each start of dialysis."""
    creatinine, urine = chart.numbers("creatinine"), chart.numbers("urine_output")
    dialysis, end = chart.support("dialysis")
    time = np.unique(np.concatenate([creatinine.time, urine.time, dialysis.time]))
    stages = KidneyStages(time, *np.full((4, len(time)), np.nan))
    if creatinine.size:
        places = time.searchsorted(creatinine.time)
        np.fmax.at(stages.creatinine, places, creatinine.value)
        by_row = list(map(chart.built(_Creatinine.of).stage, range(creatinine.size)))
        np.fmax.at(stages.by_creatinine, places, by_row)
    if urine.size:
        urine_times, by_urine = _urine_stages(chart)
        stages.by_urine[time.searchsorted(urine_times)] = by_urine
    if dialysis.size:
        during = (dialysis.time <= time[:, None]) & (time[:, None] <= end)
        stages.by_dialysis[during.any(axis=1)] = 3
    return stages


def _urine_stages(chart: Chart) -> tuple[Ticks, Numbers]:
    urine, weights, rules = chart.built(Urine), chart.numbers("weight"), chart.rules
    if weights.size:
        latest = weights.time.searchsorted(urine.versions.time, "right") - 1
        weight = weights.value[latest.clip(0)]
    else:
        untimed = statics(chart.record, datetime.min).weight
        weight = np.array(untimed or rules.kdigo_unknown_weight)
    first, second, third = (
        (urine.output(length)[1] / weight).round(7)
        for length in (span_of(rules.kdigo_urine_hours), 12 * HOUR, DAY)
    )
    limit = rules.kdigo_urine
    is_severe = (third < _DEEP_OLIGURIA) | (second == 0)
    criteria = [is_severe, second < limit, first < limit, first >= limit]
    is_final = urine.versions.replaced == NEVER
    stages = np.select(criteria, [3.0, 2.0, 1.0, 0.0], np.nan)
    return urine.versions.time[is_final], stages[is_final]


def _duration(length: int | np.int64) -> str:
    return duration(timedelta(microseconds=int(length)))
