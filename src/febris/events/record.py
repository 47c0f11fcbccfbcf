"""One patient's events, held as columns, and what was known of them at a given time."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property
from itertools import chain, compress, groupby
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from febris.errors import InputError
from febris.events.options import zone_named
from febris.events.schema import TIME_COLUMNS, CheckedEvents, Event, Kind
from febris.events.summer_time import changes_near, on_clock_of, with_fold
from febris.io.database import Connection
from febris.site import SHIPPED, Site

Times = NDArray[np.datetime64]
Columns = dict[str, NDArray[Any]]

HOUR = np.timedelta64(1, "h")
# Every column takes part, so that the order of the source's rows can change nothing.
_ORDER = ["subject_id", "code", "time", "available_time"]
_ORDER += [name for name in Event._fields if name not in _ORDER]
_TYPES = dict.fromkeys(TIME_COLUMNS, pa.timestamp("us")) | {"numeric_value": pa.float64()}
EVENT_SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Event._fields])
_DTYPES = dict.fromkeys(TIME_COLUMNS, "datetime64[us]") | {"numeric_value": "float64"}
_ROWS_PER_BATCH = 100_000
_MANY_TEXTS = 5000
_NO_ROWS, _NO_TIME = slice(0, 0), np.datetime64("NaT", "us")
SHARD_PATIENTS = 32
# What is known of a culture between its sampling and its report.
_PENDING = {"text_value": "pending", "numeric_value": np.nan} | dict.fromkeys(
    ("available_time", "organism", "antibiotic", "isolate_id", "comparator")
)


class Series(NamedTuple):
    """The timed numbers of one code, by observed time. `available` is never before `time`."""

    time: Times
    available: Times
    value: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Record:
    """One patient's events, sorted by code and time. Unknown times are NaT, numbers NaN."""

    subject_id: str
    columns: Columns
    site: Site = SHIPPED  # the definitions that its source calls for, under the site's own
    timezone: str | None = None  # whose wall clock the times are on, where that is known

    @classmethod
    def from_events(cls, events: Iterable[Event], site: Site = SHIPPED) -> Self:
        """The record of one patient's checked events, given in any order."""
        timezone = None
        if isinstance(events, CheckedEvents):
            site, timezone = events.site.overlaid(site), events.timezone
        if not (cells := list(zip(*events, strict=True))):
            raise InputError("There is no row that febris can use for this patient.")
        return cls._of(_sorted_columns(cells), site, timezone)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        metadata = table.schema.metadata or {}
        changes, timezone = json.loads(metadata.get(b"site", "{}")), metadata.get(b"timezone", b"")
        columns = _columns(table.sort_by([(name, "ascending") for name in _ORDER]))
        return cls._of(columns, SHIPPED.changed(changes), timezone.decode() or None)

    @classmethod
    def _of(cls, columns: Columns, site: Site, timezone: str | None) -> Self:
        if (patients := len(set(columns["subject_id"]))) != 1:
            raise InputError(f"A record is one patient's, and these rows are of {patients}.")
        return cls(columns["subject_id"][0], columns, site, timezone)

    def to_table(self) -> pa.Table:
        arrays = [pa.array(self.columns[f.name], f.type, from_pandas=True) for f in EVENT_SCHEMA]
        schema = EVENT_SCHEMA.with_metadata(
            {"site": json.dumps(self.site.as_tables()), "timezone": self.timezone or ""}
        )
        return pa.table(arrays, schema=schema)

    def __len__(self) -> int:
        return len(self.columns["code"])

    @cached_property
    def _spans(self) -> dict[str, slice]:
        return dict(_runs(self.columns["code"]))

    @cached_property
    def available(self) -> Times:
        """When each row could first be seen; NaT for an untimed fact, which always could."""
        times: Times = np.fmax(self.columns["time"], self.columns["available_time"])
        return times

    @property
    def codes(self) -> list[str]:
        return list(self._spans)

    @cached_property
    def last_time(self) -> datetime | None:
        """The last time at which anything was observed or reported."""
        timed = self.available[~np.isnat(self.available)]
        if not len(timed):
            return None
        last = with_fold(timed.max().item())
        if zone := self._changing_zone(last):
            return with_fold(timed[on_clock_of(last, timed, zone).argmax()].item())
        return last

    def codes_of(self, kind: Kind) -> list[str]:
        return self._codes_by_kind.get(kind, [])

    @cached_property
    def _codes_by_kind(self) -> dict[str, list[str]]:
        codes: dict[str, list[str]] = {}
        for code, span in self._spans.items():
            codes.setdefault(self.columns["kind"][span.start], []).append(code)
        return codes

    def span(self, code: str) -> slice:
        """Where a code's rows lie in `columns`."""
        return self._spans.get(code, _NO_ROWS)

    def series(self, code: str) -> Series:
        span = self.span(code)
        time, value = self.columns["time"][span], self.columns["numeric_value"][span]
        usable = ~np.isnat(time) & ~np.isnan(value)
        return Series(time[usable], self.available[span][usable], value[usable])

    def rows(self, *codes: str) -> list[Event]:
        """The rows of these codes, by time, untimed ones first."""
        if self._spans.keys().isdisjoint(codes):
            return []
        events = chain.from_iterable(self._events(code) for code in codes if code in self._spans)
        return sorted(events, key=lambda event: event.time or datetime.min)

    @cached_property
    def _made_events(self) -> dict[str, list[Event]]:
        return {}

    def _events(self, code: str) -> list[Event]:
        if code not in self._made_events:
            span = self._spans[code]
            cells = {name: self.columns[name][span].tolist() for name in Event._fields}
            cells["numeric_value"] = [n if n == n else None for n in cells["numeric_value"]]
            self._made_events[code] = list(map(Event._make, zip(*cells.values(), strict=True)))
        return self._made_events[code]

    def where(self, is_kept: NDArray[np.bool_]) -> Self:
        """Some of the rows. What was already worked out of them is not worked out again."""
        columns = {name: column[is_kept] for name, column in self.columns.items()}
        kept = type(self)(self.subject_id, columns, self.site, self.timezone)
        stops = is_kept.nonzero()[0].searchsorted([s.stop for s in self._spans.values()]).tolist()
        spans = zip(self._spans, map(slice, [0, *stops], stops), strict=True)
        vars(kept)["_spans"] = {code: span for code, span in spans if span.start < span.stop}
        for code, events in self._made_events.items():
            kept._made_events[code] = list(compress(events, is_kept[self.span(code)].tolist()))
        return kept

    def known_at(self, at: datetime | None) -> "Record":
        """What staff could see at `at`, less any treatment that starts or stops then or later.

        A culture that has been drawn and not yet reported is pending.

        With no time it is the whole record, as of `last_time`: treatment that starts or stops at
        that very moment is put a microsecond earlier, so that it counts as having happened.

        After a change to or from summer time, earlier rows are moved onto the clock of `at`, so
        that the time between them is the time that passed.
        """
        is_whole, at = at is None, at or self.last_time
        if at is None:
            return self
        record, now = self._on_clock_of(at), np.datetime64(at, "us")
        seen_from = record.available.view(np.int64) if is_whole else record._seen_from
        known = record.where(seen_from <= now.view(np.int64))
        vars(known)["timezone"] = None  # All its rows are on one clock now.
        columns = known.columns
        for name in ("time", "end_time") if is_whole else ():
            known._change(known._is_course & (columns[name] == now), {name: now - 1})
        known._change(columns["end_time"] >= now, {"end_time": _NO_TIME})
        is_awaited, cultures = np.zeros(len(known), bool), known.span("culture")
        is_awaited[cultures] = columns["available_time"][cultures] > now
        known._change(is_awaited, _PENDING)
        return known

    def _change(self, is_changed: NDArray[np.bool_], cells: Mapping[str, object]) -> None:
        """Only for a record that is still being made."""
        if len(rows := is_changed.nonzero()[0]):
            for name, cell in cells.items():
                self.columns[name][rows] = cell
            for code in self.columns["code"][rows].tolist():
                self._made_events.pop(code, None)

    @cached_property
    def _is_course(self) -> NDArray[np.bool_]:
        is_course = np.zeros(len(self), bool)
        for code in self.codes_of(Kind.ANTIBIOTIC) + self.codes_of(Kind.SUPPORT):
            is_course[self._spans[code]] = True
        return is_course

    @cached_property
    def _seen_from(self) -> NDArray[np.int64]:
        """In microseconds: a treatment just after its start, and a culture from its sampling."""
        time, cultures = self.columns["time"], self.span("culture")
        seen: Times = np.fmax(time + self._is_course, self.columns["available_time"])
        seen[cultures] = np.fmin(time[cultures], seen[cultures])
        return seen.view(np.int64)

    def _changing_zone(self, at: datetime) -> tzinfo | None:
        zone = zone_named(self.timezone)
        return zone if zone and changes_near(at, zone) else None

    def _on_clock_of(self, at: datetime) -> "Record":
        if not (zone := self._changing_zone(at)):
            return self
        columns = dict(self.columns)
        # These are mostly dates, which an hour less would put on the day before.
        is_dated = np.isin(columns["kind"], [Kind.DIAGNOSIS.value, Kind.STATIC.value])
        for name in TIME_COLUMNS:
            columns[name] = np.where(is_dated, columns[name], on_clock_of(at, columns[name], zone))
        order = np.lexsort((columns["time"], np.unique(columns["code"], return_inverse=True)[1]))
        return Record(self.subject_id, {name: column[order] for name, column in columns.items()})


@dataclass(frozen=True, eq=False)
class RecordShard:
    """A few patients' rows, in order. It is cheap to send to a worker, which makes the records."""

    table: pa.RecordBatch
    site: Site = SHIPPED
    timezone: str | None = None

    def __iter__(self) -> Iterator[Record]:
        columns = _columns(self.table)
        for subject, span in _runs(columns["subject_id"]):
            own = {name: column[span] for name, column in columns.items()}
            yield Record(subject, own, self.site, self.timezone)

    @property
    def subjects(self) -> list[str]:
        return list(self.table["subject_id"].unique().to_pylist())


def records(
    connection: Connection, relation: str = "events", site: Site = SHIPPED
) -> Iterator[Record]:
    """Stream a table of checked events one patient at a time, in order of `subject_id`.

    Run no other query on the connection until the stream has ended.
    """
    return chain.from_iterable(record_shards(connection, relation, site))


def record_shards(
    connection: Connection, relation: str, site: Site, size: int = SHARD_PATIENTS
) -> Iterator[RecordShard]:
    """As `records`, `size` patients at a time, or fewer if their records are long."""
    query = f"SELECT {', '.join(Event._fields)} FROM {relation} ORDER BY {', '.join(_ORDER)}"
    pieces: list[pa.RecordBatch] = []
    subject, patients, rows = None, 0, 0
    for batch in connection.sql(query).to_arrow_reader(_ROWS_PER_BATCH):
        start = 0
        for owner, span in _runs(_array(batch["subject_id"], "subject_id")):
            if owner != subject:
                if patients == size or rows >= _ROWS_PER_BATCH:
                    # A copy, since a slice would be pickled with all that it was cut from.
                    yield RecordShard(pa.concat_batches([*pieces, batch[start : span.start]]), site)
                    pieces, start, patients, rows = [], span.start, 0, 0
                subject, patients = owner, patients + 1
            rows += span.stop - span.start
        pieces.append(batch[start:])
    if rows:
        yield RecordShard(pa.concat_batches(pieces), site)


def _sorted_columns(cells: list[tuple[Any, ...]]) -> Columns:
    """In the database's order, with empty cells last. Arrow would import pandas for this."""
    values, ranks, count = {}, {}, len(cells[0])
    same = np.zeros(count, int)  # the ranks of a column whose cells are all alike, as most are
    for name, column in zip(Event._fields, cells, strict=True):
        distinct = [*sorted((kinds := set(column)) - {None}), None]
        rank = {cell: place for place, cell in enumerate(distinct)}
        values[name] = np.array(distinct, _DTYPES.get(name, object))
        if len(kinds) > 1:
            ranks[name] = np.fromiter(map(rank.get, column), int, count)
    order = np.lexsort([same, *(ranks[name] for name in reversed(_ORDER) if name in ranks)])
    return {name: values[name][ranks.get(name, same)[order]] for name in values}


def _columns(table: pa.Table | pa.RecordBatch) -> Columns:
    return {name: _array(table[name], name) for name in Event._fields}


def _array(column: pa.Array | pa.ChunkedArray, name: str) -> NDArray[Any]:
    """As `to_numpy`, which takes a fifth of a second to import pandas wherever it is installed."""
    dtype = _DTYPES.get(name)
    if column.null_count == len(column):
        return np.full(len(column), None, dtype) if dtype else np.empty(len(column), object)
    if not dtype and len(column) < _MANY_TEXTS:
        return np.array(column.to_pylist(), object)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if not dtype:  # Each distinct text is made once.
        encoded = column.dictionary_encode(null_encoding="encode")
        places = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))
        return np.array(encoded.dictionary.to_pylist(), object).take(places)
    (validity, data), span = column.buffers(), slice(column.offset, column.offset + len(column))
    values = np.frombuffer(data, dtype, span.stop)[span].copy()
    if column.null_count:
        is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[span]
        values[is_valid == 0] = None
    return values


def _runs(texts: NDArray[Any]) -> Iterator[tuple[str, slice]]:
    """Each stretch of equal neighbours: their text, and where they lie."""
    stop = 0
    for text, run in groupby(texts.tolist()):
        start, stop = stop, stop + len(list(run))
        yield text, slice(start, stop)
