"""What was last known of a patient: sex, age and size, each test's result, and organ support."""

from datetime import datetime
from math import isinf, isnan
from typing import Any, NamedTuple

import numpy as np

from febris.display.prose import number
from febris.events.age import known_age, stated_facts
from febris.events.record import Record
from febris.events.schema import Kind
from febris.sepsis.patient.chart import HOUR, UNTIMED, Chart, moment_of, until_next_rate

# Wide enough for the single precision of some sources, and far below any laboratory's resolution.
_TOLERANCE = 1e-6
_MIRROR = str.maketrans("<>", "><")
_PAUSE = 12 * HOUR  # A support that is taken up again sooner is not a new one.


class Statics(NamedTuple):
    sex: str | None  # male or female
    age: float | None
    height: float | None
    weight: float | None


def statics(record: Record, at: datetime) -> Statics:
    """The latest value of each that was available at `at`. A birth date outranks a stated age."""

    def latest(code: str, column: str = "numeric_value") -> Any:
        facts = stated_facts(record, code, column, at)
        # Any timed row is newer than an untimed one.
        return ([fact for fact in facts if fact[0]] or facts)[-1][1] if facts else None

    age = known_age(record, at)
    years = age.at(at) if age else None
    return Statics(latest("sex", "text_value"), years, latest("height"), latest("weight"))


class Value(NamedTuple):
    """One result. With a comparator, the number is only a bound."""

    number: float
    comparator: str
    time: datetime

    def is_above(self, limit: float) -> bool | None:
        """None when the result is a bound that leaves it open."""
        if isinf(limit):
            return limit < 0
        is_on = abs(self.number - limit) <= _TOLERANCE * abs(limit)
        is_over = self.number > limit and not is_on
        if self.comparator.startswith("<"):
            return None if is_over else False
        if self.comparator.startswith(">"):
            return True if is_over or (is_on and self.comparator == ">") else None
        return is_over

    def is_below(self, limit: float) -> bool | None:
        return Value(-self.number, self.comparator.translate(_MIRROR), self.time).is_above(-limit)

    def written(self, unit: str) -> str:
        unit = f"× {unit}" if unit[:1].isdigit() else unit
        return f"{self.comparator}{number(self.number)} {unit}".strip()


def newest_result(record: Record, code: str) -> Value | datetime | None:
    """The result that was sampled last, or only its time if it has no number that can be used."""
    span, columns = record.span(code), record.columns
    times, last = columns["time"].view(np.int64), None
    for row in reversed(range(span.start, span.stop)):
        if times.item(row) == UNTIMED:  # These come last.
            continue
        if last is not None and times.item(row) != last:
            break
        value = columns["numeric_value"].item(row)
        if isnan(value) and not columns["text_value"][row]:  # It is empty, or still awaited.
            continue
        last = times.item(row)
        if not isnan(value):
            return Value(value, columns["comparator"][row] or "", moment_of(last))
    return None if last is None else moment_of(last)


def running_supports(chart: Chart, now: int) -> dict[str, datetime]:
    """Each pressor, ventilation or dialysis that runs at `now`, and since when."""
    found = {}
    for code in chart.record.codes_of(Kind.SUPPORT):
        rows, end = chart.support(code)
        is_given = rows.value != 0
        start, end = rows.time[is_given], until_next_rate(rows, end)[is_given]
        if (end >= now).any():
            is_new = np.append(True, start[1:] > np.maximum.accumulate(end)[:-1] + _PAUSE)
            found[code] = moment_of(start[is_new][-1])
    return found
