"""How much of a drug is being given and how often, from its orders or from its single doses."""

from itertools import pairwise
from math import inf
from statistics import median
from typing import NamedTuple

import numpy as np

from febris.events.vocabulary.orders import CONTINUOUS, ONCE, interval_hours
from febris.sepsis.patient.chart import DAY, HOUR, NEVER
from febris.sepsis.patient.history import Snapshot

_INTERVALS = (4, 6, 8, 12, 18, 24, 36, 48, 72)
_SAME_DOSE = 3  # hours within which two records are of one dose
_LOOKBACK = 14 * DAY


class DoseRegimen(NamedTuple):
    mg: float
    hours: float
    is_continuous: bool = False

    @property
    def daily(self) -> float:
        return 24 * self.mg / self.hours

    def as_json(self) -> dict[str, float]:
        return {"mg": self.mg, "hours": self.hours}

    def __str__(self) -> str:
        if self.is_continuous:
            return f"{amount(self.daily)} a day by infusion"
        return f"{amount(self.mg)} q{self.hours:g}h"


class DoseProblem(NamedTuple):
    drug: str
    rule: str  # dose_high, dose_low or dose_unknown
    message: str
    source: str


def amount(mg: float) -> str:
    return f"{mg / 1000:.4g} g" if mg >= 1000 else f"{mg:.4g} mg"


class Entry(NamedTuple):
    """A dose or an order. Its times are hours from now, so they are negative."""

    start: float
    end: float  # infinite while an order stands
    mg: float | None
    frequency: str | None
    is_dose: bool


class Dose(NamedTuple):
    start: float
    mg: float | None
    length: float = 0.0  # the hours that it took, where the record says
    is_scheduled: bool = False  # no row says that it was given


def recent_entries(patient: Snapshot, drug: str) -> list[Entry]:
    """Its systemic rows of the last two weeks."""
    return [
        Entry(
            (row.start - patient.now) / HOUR,
            inf if row.end == NEVER else (row.end - patient.now) / HOUR,
            row.mg,
            row.frequency,
            # An amount with no frequency and no end is one dose, whatever may follow it.
            row.is_dose or (row.end == NEVER and not row.frequency and row.mg is not None),
        )
        for row in patient.given().get(drug, ())
        if (row.start if row.is_dose else row.end) > patient.now - _LOOKBACK
    ]


def present_regimen(rows: list[Entry]) -> DoseRegimen | None:
    """The order that stands, or else what the last doses show. None if it is not known."""
    doses = _distinct([row for row in rows if row.is_dose])
    orders = [row for row in rows if not row.is_dose and row.end >= 0]
    if orders and (regimen := regimen_of(orders[-1].mg, orders[-1].frequency)):
        return regimen
    if not doses or (last := doses[-1]).mg is None or last.frequency == ONCE:
        return None
    hours = interval_hours(last.frequency or (orders[-1].frequency if orders else None))
    if hours is None and not last.frequency:
        hours = _usual_interval([dose.start for dose in doses[-4:]])
    # A dose that is long overdue has been held, or the interval has changed.
    return DoseRegimen(last.mg, hours) if hours and -last.start <= 1.5 * hours + 1 else None


def regimen_of(mg: float | None, frequency: str | None) -> DoseRegimen | None:
    """An order's. The amount of a continuous infusion is that of a day."""
    hours = 24 if frequency == CONTINUOUS else interval_hours(frequency)
    return DoseRegimen(mg, hours, frequency == CONTINUOUS) if mg and hours else None


def _usual_interval(times: list[float]) -> int | None:
    """The interval that the last gap keeps, if the one before it does not tell otherwise."""
    if not (gaps := [later - earlier for earlier, later in pairwise(times)]):
        return None
    gap = median(gaps) if len(gaps) > 2 else gaps[-1]
    hours = min(_INTERVALS, key=lambda one: abs(one - gap))
    slack = 0.25 if len(gaps) > 1 else 0.1
    agreeing = sum(abs(one - hours) <= slack * hours for one in gaps)
    is_kept = agreeing >= min(2, len(gaps)) and abs(gaps[-1] - hours) <= 0.4 * hours
    return hours if is_kept else None


def doses_given(rows: list[Entry]) -> list[Dose]:
    """Those on record, and those that an order schedules where none of its doses is recorded."""
    singles = _distinct([row for row in rows if row.is_dose])
    orders = [row for row in rows if not row.is_dose]
    doses = []
    for row in singles:
        ordered = (order.mg for order in reversed(orders) if order.start <= row.start <= order.end)
        length = row.end - row.start if 0.25 <= row.end - row.start <= 4 else 0.0
        doses.append(Dose(row.start, row.mg or next(ordered, None), length))
    for order, following in zip(orders, [*orders[1:], None], strict=False):
        end = min(order.end, 0.0, following.start if following else 0.0)
        own = [row for row in singles if order.start - 1 <= row.start <= end]
        if not any(row.frequency != ONCE for row in own):
            doses += _scheduled(order, end, [row.start for row in own])
    return sorted(doses, key=lambda dose: dose.start)


def _scheduled(order: Entry, end: float, extra_doses: list[float]) -> list[Dose]:
    if (regimen := regimen_of(order.mg, order.frequency)) is None:
        return [Dose(end, None, is_scheduled=True)]
    start = max(order.start, order.start % regimen.hours - _LOOKBACK / HOUR - regimen.hours)
    if regimen.is_continuous:
        return [Dose(start, regimen.mg * (end - start) / 24, end - start, True)] * (end > start)
    start += (order.start - start) % regimen.hours
    return [
        Dose(time, regimen.mg, is_scheduled=True)
        for time in np.arange(start, end - 1e-6, regimen.hours).tolist()
        if all(abs(time - extra) >= _SAME_DOSE for extra in extra_doses)  # a load replaces it
    ]


def _distinct(doses: list[Entry]) -> list[Entry]:
    """Two charts may each hold a dose, and only one of them its amount."""
    kept: list[Entry] = []
    for dose in doses:
        last = kept[-1] if kept else None
        if last and dose.start - last.start < _SAME_DOSE and last.mg in (None, dose.mg or last.mg):
            kept[-1] = last._replace(mg=last.mg or dose.mg)
        else:
            kept.append(dose)
    return kept
