"""Urine output over a window, from rows that each hold the volume since the row before."""

from typing import NamedTuple

import numpy as np

from febris.sepsis.patient.chart import (
    HOUR,
    UNTIMED,
    Chart,
    Numbers,
    Ticks,
    Versions,
    first_of_each_time,
    merged,
    overtaken,
    versions,
)

_LONGEST_WINDOW = 30 * HOUR


class Output(NamedTuple):
    since: Ticks
    per_hour: Numbers  # mL; NaN where the rows do not tell


class Urine:
    """The output in the hours up to each urine row, for each of `versions`."""

    def __init__(self, chart: Chart) -> None:
        rows, admissions = chart.numbers("urine_output"), chart.rows("icu_admission")
        self._rows = rows
        # `>0`, as a source writes during bladder irrigation, can never show a low output.
        self._is_open = chart.beyond(rows) > 0
        inputs = merged(rows, admissions)
        self.versions: Versions = versions(first_of_each_time(rows), inputs, _LONGEST_WINDOW)
        time, seen = self.versions.time, self.versions.seen
        # What was passed before an admission was not charted.
        admission = admissions.latest(time, seen, time - _LONGEST_WINDOW)
        admitted = np.append(admissions.time, UNTIMED)[admission]
        self._earliest = np.maximum(time - _LONGEST_WINDOW, admitted)
        self._unseen = overtaken(rows, time, seen, _LONGEST_WINDOW)

    def output(self, *shortest: int) -> Output:
        """Over the shortest window that starts at a row and has one of these lengths or more.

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
        return Output(since, self._total(rows.value, since).round(3) / hours)

    def _total(self, amounts: Numbers, since: Ticks) -> Numbers:
        row_times, time = self._rows.time, self.versions.time
        running = np.append(0.0, amounts.cumsum())
        total = running[row_times.searchsorted(time, "right")]
        total -= running[row_times.searchsorted(since, "right")]
        row, version = self._unseen
        unseen = amounts[row] * (row_times[row] > since[version])
        known: Numbers = total - np.bincount(version, unseen, len(time))
        return known
