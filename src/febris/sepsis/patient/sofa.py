"""SOFA at any moment, by either clock: each organ's worst score of the last 24 hours, summed."""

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
    Numbers,
    Ticks,
    hour_end,
    moment_of,
    times_of,
)
from febris.sepsis.patient.organs import ORGANS, OrganPoints, organ_findings

# `observed` counts a row from when it was true of the patient, `available` from when it was seen.
Clock = Literal["observed", "available"]
LONGEST_STAY_YEARS = 10
_LEVELS = 5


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
