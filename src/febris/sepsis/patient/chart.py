"""A record's rows on an integer clock, and the look-ups that respect when each could be seen."""

from bisect import bisect_left
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from febris.events.record import Record, Times
from febris.events.schema import Kind
from febris.sepsis.patient.definitions import Definitions

Ticks = NDArray[np.int64]  # Microseconds since 1970, which NumPy handles faster than dates.
Indices = NDArray[np.intp]
Numbers = NDArray[np.float64]
_Concept = TypeVar("_Concept")
_Time = TypeVar("_Time", int, Ticks)

_EPOCH, _TICK = datetime(1970, 1, 1), timedelta(microseconds=1)
HOUR = 3_600_000_000
DAY = 24 * HOUR
UNTIMED = int(np.iinfo(np.int64).min)  # What NaT is as an integer.
NEVER = 2**62  # Later than any date, with room to add a window.
# Sources that store 32-bit floats turn 1.2 into 1.2000000477, which must land on a threshold.
_DECIMALS = 5
_SIDES = {"<": -1.0, ">": 1.0}
CARE_KINDS = (Kind.MEASUREMENT, Kind.SUPPORT, Kind.ANTIBIOTIC)
CARE_CODES = ("icu_admission", "icu_discharge", "sepsis_onset", "culture")
_TRANSFER = DAY  # Back in a unit sooner than this, a patient may still have the same support.


def ticks(moment: datetime) -> int:
    return (moment - _EPOCH) // _TICK


def moment_of(tick: int | np.int64) -> datetime:
    return _EPOCH + timedelta(0, 0, int(tick))


def times_of(values: Ticks) -> Times:
    return values.view("datetime64[us]")


def span_of(hours: float) -> int:
    return round(hours * HOUR)


def hour_end(time: _Time) -> _Time:
    """The end of the clock hour in which a moment lies."""
    return time + (-time) % HOUR


class Rows(NamedTuple):
    """Timed rows by observed time. `place` is each row's place in the record's columns."""

    time: Ticks
    available: Ticks
    value: Numbers
    place: Indices

    @property
    def size(self) -> int:
        return len(self.time)

    def take(self, chosen: NDArray[np.bool_] | Indices) -> "Rows":
        return Rows(*(column[chosen] for column in self))  # type: ignore[arg-type]

    def latest(self, times: Ticks, seen: Ticks, since: Ticks) -> Indices:
        """The last row observed from `since` to `times` and available by `seen`, or else -1."""
        found = self.time.searchsorted(times, "right") - 1
        if not self.size:
            return found
        first = self.time.searchsorted(since)
        while (unseen := (found >= first) & (self.available[found] > seen)).any():
            found -= unseen
        return np.where(found >= first, found, -1)

    def values_at(self, found: Indices, otherwise: float = np.nan) -> Numbers:
        return np.concatenate([self.value, [otherwise]])[found]


NO_ROWS = Rows(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0, np.intp))


class Chart:
    """One record, as the cohort's concepts read it."""

    def __init__(self, record: Record, rules: Definitions, now: int | None = None) -> None:
        """`now` is the moment at which the record was cut, if it was."""
        self.record, self.rules, self.now = record, rules, now
        self.time: Ticks = record.columns["time"].view(np.int64)
        self.available: Ticks = record.available.view(np.int64)
        self._value: Numbers = record.columns["numeric_value"].round(_DECIMALS)
        self._built: dict[object, Any] = {}
        self._numbers: dict[str, Rows] = {}

    def built(self, concept: Callable[["Chart"], _Concept]) -> _Concept:
        """Something that is worked out from this chart alone, and only once."""
        if concept not in self._built:
            self._built[concept] = concept(self)
        return cast(_Concept, self._built[concept])

    def _timed(self, code: str) -> slice:
        """Where a code's timed rows are. Any untimed ones come after them."""
        span = self.record.span(code)
        if span.stop and self.time.item(span.stop - 1) == UNTIMED:
            return slice(span.start, span.start + int((self.time[span] != UNTIMED).sum()))
        return span

    def times(self, code: str) -> list[int]:
        return self.time[self._timed(code)].tolist()  # type: ignore[no-any-return]

    def lists(self, code: str, *columns: str) -> list[list[Any]]:
        """The time, availability, number and these other cells of a code's timed rows.

        For a few rows, plain lists are several times quicker than arrays.
        """
        span = self._timed(code)
        if span.start == span.stop:
            return [[]] * (3 + len(columns))
        cells = [self.time, self.available, self._value, *map(self._column, columns)]
        return [column[span].tolist() for column in cells]

    def _column(self, name: str) -> NDArray[Any]:
        column = self.record.columns[name]
        return column.view(np.int64) if name == "end_time" else column

    def rows(self, code: str) -> Rows:
        """A code's timed rows, with or without a number."""
        span = self._timed(code)
        if span.start == span.stop:
            return NO_ROWS
        places = np.arange(span.start, span.stop)
        return Rows(self.time[span], self.available[span], self._value[span], places)

    def numbers(self, code: str) -> Rows:
        """A code's timed numbers. A bound such as `<20` counts as the bound."""
        if code not in self._numbers:
            rows = self.rows(code)
            has_gaps = rows.size and np.isnan(rows.value.sum())
            self._numbers[code] = rows.take(~np.isnan(rows.value)) if has_gaps else rows
        return self._numbers[code]

    def cells(self, rows: Rows, column: str) -> NDArray[Any]:
        return self._column(column)[rows.place]

    def graded(self, code: str) -> Rows:
        """As `numbers`, with `<20` just under 20, for comparing with a threshold."""
        rows = self.numbers(code)
        if not any(signs := self.cells(rows, "comparator").tolist()):
            return rows
        return rows._replace(value=rows.value + [1e-6 * _SIDES.get(sign, 0) for sign in signs])

    def support(self, code: str) -> tuple[Rows, Ticks]:
        """The rows of a pressor, ventilation or dialysis, and their stated or implied ends.

        One that starts at a moment is not seen at it.
        """
        if not (rows := self.rows(code)).size:
            return rows, rows.time
        end = self.cells(rows, "end_time")
        if (is_open := end == UNTIMED).any():
            breaks = np.array(self._breaks(is_support=True))
            end = np.where(is_open, breaks[breaks.searchsorted(rows.time)], end)
        return rows._replace(available=np.maximum(rows.available, rows.time + 1)), end

    @cached_property
    def drug_breaks(self) -> list[int]:
        return self._breaks(is_support=False)

    def _breaks(self, *, is_support: bool) -> list[int]:
        """When a treatment with no end is taken to end: at a long silence, long before an
        admission, and on leaving the unit or, for a drug that a ward can give, the hospital."""
        longest, admissions = span_of(self.rules.longest_gap_hours), self.times("icu_admission")
        breaks = [start for start, end in self.silences if end - start > longest]
        breaks += (admission - longest for admission in admissions)
        for left in self.times("icu_discharge"):
            back = [*admissions, self.care_times.item(-1)][bisect_left(admissions, left)]
            if back - left > _TRANSFER and (is_support or self._went_home(left, back)):
                breaks.append(left)
        return [*sorted(breaks), NEVER]

    def _went_home(self, left: int, back: int) -> bool:
        away = span_of(self.rules.stay_gap_hours)
        return any(left + away < time <= back for time in self.times("hospital_admission")) or any(
            left <= start and end <= back and end - start > away for start, end in self.silences
        )

    @cached_property
    def is_care(self) -> NDArray[np.bool_]:
        """The timed rows that show a patient under care, as a late report or a diagnosis do not."""
        record = self.record
        is_care: NDArray[np.bool_] = self.time != UNTIMED
        for code in set(record.codes).difference(CARE_CODES, *map(record.codes_of, CARE_KINDS)):
            is_care[record.span(code)] = False
        return is_care

    @cached_property
    def care_times(self) -> Ticks:
        """Their times in order, and last the moment at which the record was cut."""
        times = self.time[self.is_care]
        times.sort()
        return times if self.now is None else np.concatenate([times, [self.now]])

    @cached_property
    def silences(self) -> list[tuple[int, int]]:
        """Each time with no sign of care that is long enough to end a stay or a treatment."""
        times, hours = self.care_times, min(self.rules.stay_gap_hours, self.rules.longest_gap_hours)
        [places] = (times[1:] - times[:-1] > span_of(hours)).nonzero()
        return [(times.item(place), times.item(place + 1)) for place in places.tolist()]


def running_at(seen: Ticks, until: Ticks, moments: Ticks) -> NDArray[np.bool_]:
    """Whether the rows that were seen by each moment showed a treatment running just before it."""
    order = seen.argsort()
    covered = np.maximum.accumulate(np.concatenate([[UNTIMED], until[order]]))
    return covered[seen[order].searchsorted(moments, "right")] >= moments


def until_next_rate(rows: Rows, end: Ticks) -> Ticks:
    """The ends of an infusion's rows, given that a later rate replaces the earlier."""
    rates = rows.time[~np.isnan(rows.value)]
    following: Ticks = np.append(rates, NEVER)[rates.searchsorted(rows.time, "right")]
    return end.clip(max=following)


def merged(*parts: Rows) -> Rows:
    rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
    return rows.take(np.lexsort((rows.available, rows.time)))


class Versions(NamedTuple):
    """Something derived at `time`, as it stood from `seen` until a late row changed it."""

    time: Ticks
    seen: Ticks
    replaced: Ticks  # NEVER for the version that the whole record gives
    anchor: Indices


def versions(anchors: Rows, inputs: Rows, window: int) -> Versions:
    """One version for each anchor, and another whenever one of its inputs arrives after it.

    A value derived from several rows, such as PaO2/FiO2, is worked out again for each version. So
    one pass over a whole record gives what a record cut at any moment would have given.
    """
    source, anchor = overtaken(inputs, anchors.time, anchors.available, window)
    if not len(anchor):
        return Versions(
            anchors.time, anchors.available, np.full(anchors.size, NEVER), np.arange(anchors.size)
        )
    anchor = np.concatenate([np.arange(anchors.size), anchor])
    seen = np.concatenate([anchors.available, inputs.available[source]])
    order = np.lexsort((seen, anchor))
    anchor, seen = anchor[order], seen[order]
    replaced = np.append(np.where(anchor[1:] == anchor[:-1], seen[1:], NEVER), NEVER)
    return Versions(anchors.time[anchor], seen, replaced, anchor)


def overtaken(rows: Rows, times: Ticks, seen: Ticks, window: int) -> tuple[Indices, Indices]:
    """Pairs (row, i) of a row in the window up to `times[i]` that came after `seen[i]`."""
    first = times.searchsorted(rows.time)
    counts = times.searchsorted(np.minimum(rows.available, rows.time + window + 1)) - first
    row = np.arange(rows.size).repeat(counts)
    target = np.arange(len(row)) - (counts.cumsum() - counts - first)[row]
    is_late = rows.available[row] > seen[target]
    return row[is_late], target[is_late]


def first_of_each_time(rows: Rows) -> Rows:
    """Of rows observed together, the one that was available first."""
    return rows.take(rows.time != np.concatenate([[UNTIMED], rows.time[:-1]]))
