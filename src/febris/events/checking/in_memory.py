"""Checking rows in memory, with no database. `in_database.py` is its twin for tables."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, time
from functools import cache
from itertools import chain
from math import isfinite
from typing import Any

from febris.errors import InputError
from febris.events.checking.cells import ASIDE, ROUNDED_ID, Unreadable, cleaned, is_huge, trimmed
from febris.events.checking.columns import (
    COLUMNS,
    LABELS,
    aside_columns,
    match_columns,
    remark_columns,
)
from febris.events.checking.content import Content, Flaw, Habits, Meaning
from febris.events.checking.meaning import interpret, with_number
from febris.events.checking.neighbours import FACTS, Unsettled, codes_that_may_change, settled
from febris.events.checking.numbers import PLAIN_SHAPES, WHOLE
from febris.events.checking.times import (
    EARLIEST,
    LATEST,
    NO_END_DAYS,
    REST_OF_DAY,
    Clock,
    has_bare_time,
    mixed_zones,
)
from febris.events.options import ReadOptions
from febris.events.schema import TIME_COLUMNS, CheckedEvents, Event
from febris.events.unread import OUT_OF_RANGE, TWO_VALUES
from febris.events.vocabulary.dictionary import CELL_KINDS, IGNORE, corrections
from febris.events.vocabulary.orders import ONCE
from febris.events.vocabulary.variables import usual_values

Columns = dict[str, list[str]]
Time = datetime | None

_PLAIN = re.compile("|".join(f"({pattern})" for pattern in PLAIN_SHAPES.values()))
_SHAPES = ("", *PLAIN_SHAPES)  # by the group of `_PLAIN` that matches


def checked_events(
    rows: Iterable[Mapping[str, Any]], options: ReadOptions | None = None, *, strict: bool = True
) -> CheckedEvents:
    """Check rows with the columns of the events table, and drop repeats.

    If `strict`, they are refused as a file would be. Otherwise a row that cannot be read is always
    kept as unread, as a database's is.
    """
    options = options or ReadOptions()
    cells, numbers = _columns(list(rows))
    for name, kind in CELL_KINDS.items():
        if readings := corrections(kind, options.site):
            cells[name] = [readings.get(trimmed(cell).lower(), cell) for cell in cells[name]]
            pairs = zip(cells["code"], cells[name], strict=True)
            cells["code"] = [IGNORE if cell == IGNORE else code for code, cell in pairs]
    who = list(zip(cells["subject_id"], *(cells[name] for name in LABELS), strict=True))
    labels = list(map(cache(_labels), who))
    subjects = [label[0] for label in labels]
    clock, times = _times(cells, options, subjects if strict else None)
    flaws = list(map(_flaw, map(cache(_label_flaw), who), *times))
    cells |= {"fluid": cells["specimen"], "drug": cells["antibiotic"]}
    written = list(zip(*(cells[name] for name in Content._fields[:-1]), flaws, strict=True))
    habits = Habits.of(list(map(Content._make, set(written))), clock, options)
    meanings = list(map(cache(lambda content: interpret(Content._make(content), habits)), written))
    if strict:
        _refuse_if_widespread([several[0] for several in meanings], numbers, subjects, options)
    usable = ([t if t and EARLIEST <= t < LATEST else None for t in column] for column in times)
    events = [
        (_event(meaning, number, label, start, end, available), meaning.needs)
        for several, number, label, start, end, available in zip(
            meanings, numbers, labels, *usable, strict=True
        )
        for meaning in several
        if meaning.code
    ]
    checked = CheckedEvents(dict.fromkeys(_settled(events, options)))
    checked.site, checked.timezone = options.site, options.timezone
    checked.has_offsets = bool(clock.zone) and not options.timezone
    return checked


def _is_widespread(
    faulty: Iterable[int], subjects: Sequence[str | None], options: ReadOptions
) -> bool:
    return len({subjects[index] for index in faulty}) > options.tolerated_share * len(set(subjects))


def _refuse_if_widespread(
    meanings: list[Meaning],
    numbers: list[float | None],
    subjects: Sequence[str | None],
    options: ReadOptions,
) -> None:
    faulty = [index for index, meaning in enumerate(meanings) if meaning.problem]
    fatal = [index for index in faulty if not meanings[index].code]
    if fatal or _is_widespread(faulty, subjects, options):
        index = (fatal or faulty)[0]
        problem = with_number(str(meanings[index].problem), numbers[index])
        raise InputError(f"Row {index + 1}: {problem}")


def _settled(events: list[Unsettled], options: ReadOptions) -> Iterator[Event]:
    """In the order given, but for the rows that their neighbours changed, which come last."""
    values = {(event.code, needs, event.numeric_value) for event, needs in events}
    if not (codes := codes_that_may_change(values, options.site)):
        return (event for event, _ in events)
    codes |= {*FACTS, *usual_values(options.site)}
    by_subject = defaultdict(list)
    for row in events:
        if row[0].code in codes:
            by_subject[row[0].subject_id].append(row)
    after = dict.fromkeys(e for rows in by_subject.values() for e in settled(rows, options.site))
    return chain((e for e, _ in events if e.code not in codes or e in after), after)


def _columns(rows: list[Mapping[str, Any]]) -> tuple[Columns, list[float | None]]:
    """The cells as text, with each plain number set apart and its shape left behind."""
    headers = dict.fromkeys(chain.from_iterable(rows))
    try:
        keys = match_columns(headers)
    except Unreadable as error:
        raise InputError(f"In the rows, {error}") from None
    cells = {name: [""] * len(rows) for name in COLUMNS}
    value_key = keys.get("numeric_value", "")
    for name, key in keys.items() - {("numeric_value", value_key)}:
        cells[name] = ["" if (cell := row.get(key)) is None else str(cell) for row in rows]
    remarks = remark_columns(header for header in headers if header not in keys.values())
    unknown = (header for header in headers if header not in (*keys.values(), *remarks))
    remarks |= dict.fromkeys(aside_columns(unknown), ASIDE)
    cells["remark"] = [_remark(row, remarks) for row in rows] if remarks else [""] * len(rows)
    values = [_shape_and_number(row.get(value_key)) for row in rows]
    cells["numeric_value"] = [shape for shape, _ in values]
    return cells, [number for _, number in values]


def _remark(row: Mapping[str, Any], remarks: Mapping[str, str]) -> str:
    cells = ((word, row.get(key)) for key, word in remarks.items())
    return "; ".join(
        word + (str(cell).replace(";", ",") if word == ASIDE else str(cell))
        for word, cell in cells
        if cell not in (None, "") and (word != ASIDE or isinstance(cell, str))
    )


def _shape_and_number(cell: object) -> tuple[str, float | None]:
    if isinstance(cell, float) and cell and isfinite(cell):
        return WHOLE, float(cell)  # A typed number says nothing of how the table writes decimals.
    text = "" if cell is None else str(cell)
    match = _PLAIN.fullmatch(text)
    return (_SHAPES[match.lastindex or 0], float(text)) if match else (text, None)


def _times(
    cells: Columns, options: ReadOptions, subjects: Sequence[str | None] | None
) -> tuple[Clock, list[list[Time]]]:
    """The table's clock, and its columns of times. An unreadable time is `datetime.min`.

    Given each row's patient, it refuses unreadable times that are widespread.
    """
    columns = [cells[name] for name in TIME_COLUMNS]
    clock, written = Clock.reading(set(chain(*columns)), options, set(cells["text_value"]))

    def first(test: Callable[[datetime], object]) -> tuple[str, str]:
        return next(
            (f"Row {position}: {name}", trimmed(cell))
            for position, row in enumerate(zip(*columns, strict=True), 1)
            for name, cell in zip(TIME_COLUMNS, row, strict=True)
            if cell in written and test(written[cell])
        )

    unread = {cell for cell, moment in written.items() if moment == datetime.min}
    faulty = (index for index, row in enumerate(zip(*columns, strict=True)) if unread & set(row))
    if subjects and unread and _is_widespread(faulty, subjects, options):
        place, text = first(lambda moment: moment == datetime.min)
        raise InputError(f"{place} {clock.complaint(text)}")
    if clock.zone and not options.timezone and has_bare_time(written.values()):
        place, text = first(lambda moment: moment.tzinfo)
        raise InputError(f"{place} {mixed_zones(text)}")
    on_wall = {cell: clock.on_wall(moment) for cell, moment in written.items()}
    starts, ends, available = (list(map(on_wall.get, column)) for column in columns)
    return clock, [starts, list(map(_meant_end, starts, ends, cells["end_time"])), available]


def _meant_end(start: Time, end: Time, written: str) -> Time:
    """A placeholder is no end, and a date alone includes its day."""
    if not start or not end or end in (start, datetime.min):
        return end
    if end < start and (end.date() < NO_END_DAYS[0] or end.date() in NO_END_DAYS):
        return None
    return end + REST_OF_DAY if ":" not in written and end.time() == time.min else end


def _label_flaw(who: tuple[str, ...]) -> Flaw | None:
    if not trimmed(who[0]):
        return Flaw.NO_SUBJECT
    if re.fullmatch(ROUNDED_ID, trimmed(who[0])):
        return Flaw.ROUNDED_ID
    return Flaw.HUGE_CELL if any(map(is_huge, who)) else None


def _flaw(of_labels: Flaw | None, start: Time, end: Time, available: Time) -> Flaw | None:
    if of_labels:
        return of_labels
    if (
        (start and not EARLIEST <= start < LATEST)
        or (available and not EARLIEST <= available < LATEST)
        or (end and end < EARLIEST)
    ):
        return Flaw.BAD_TIME
    if start is None:
        return Flaw.UNTIMED
    if end and end < start:
        return Flaw.REVERSED if (start - end).days else Flaw.WITHDRAWN
    return None


def _labels(who: tuple[str, ...]) -> tuple[str | None, ...]:
    specimen, *rest = map(cleaned, who[1:])
    return trimmed(who[0]), specimen and specimen.lower(), *rest


def _event(
    how: Meaning, plain: float | None, who: Sequence[Any], start: Time, end: Time, available: Time
) -> Event:
    given = how.given(plain)
    value, text = None if given is None else how.converted(given), how.text_value
    if value is not None and not how.low <= value <= how.high:
        value, text = None, OUT_OF_RANGE % (how.code, given, how.unit)
    elif (
        value is not None
        and how.echo is not None
        and abs(value - how.echo) > 0.05 * abs(how.echo) + 0.051
    ):
        text = TWO_VALUES % (how.code, value, how.echo)
    if not text and how.code == "allergy":
        text = who[1 + LABELS.index("organism")]
    if start and not text and how.code == "birth_date":
        text = start.date().isoformat()
    comparator = None if value is None else how.comparator
    end = end or (start if how.frequency == ONCE else None)
    subject, specimen, organism, drug, stay_id, specimen_id, isolate_id = who
    what = (subject, start, how.code, how.kind, value, comparator, text, end, available)
    labels = (specimen or how.named_specimen, organism, drug, stay_id, specimen_id, isolate_id)
    # A long stay has thousands of rows, and this is the quickest way to make each.
    return tuple.__new__(Event, what + labels + (how.route, how.frequency, how.indication))
