"""Checking a table of any size in DuckDB. `in_memory.py` is its twin for rows in memory.

Python reads each distinct spelling of a time and each distinct content once, and SQL joins the
answers to the rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, groupby

from febris.errors import InputError
from febris.events.checking.columns import LABELS
from febris.events.checking.content import Content, Flaw, Habits, Meaning
from febris.events.checking.meaning import interpret, with_number
from febris.events.checking.neighbours import FACTS, codes_that_may_change, lowest_ceiling, settled
from febris.events.checking.staging import (
    Place,
    is_widespread,
    read_times,
    staged_cells,
    with_flaws,
)
from febris.events.checking.tally import Group, Tally, tally
from febris.events.checking.times import EARLIEST, LATEST, Clock
from febris.events.options import ReadOptions
from febris.events.schema import TIME_COLUMNS, Event, Kind
from febris.events.unread import OUT_OF_RANGE, TWO_VALUES
from febris.events.vocabulary.variables import Usual, usual_values
from febris.io.database import (
    Connection,
    define,
    literal,
    load_sql,
    occurs,
    one_of,
    sql_types,
    store,
)
from febris.site import Site

MAX_CONTENTS = 1_000_000  # Each distinct one is held in Python.
_ROWS_PER_FETCH = 50_000
# How many rows share a content, and the least and the most of their plain numbers.
Counts = tuple[int, float | None, float | None]


@dataclass(frozen=True)
class Checked:
    relation: str  # with the columns of `Event`
    tally: Tally
    clock: Clock
    empty: set[str]  # columns that are known to hold nothing


def check_table(
    connection: Connection,
    relation: str,
    options: ReadOptions,
    place: Place | None,
    lazy: bool,
    has_our_units: bool = False,
    is_strict: bool = True,
) -> Checked:
    cells, filled = staged_cells(connection, relation, options, lazy)
    clock, cells = read_times(connection, cells, filled, options, place)
    contents, filled = with_flaws(connection, cells, filled)
    rows = _distinct_contents(connection, contents, filled)
    habits = Habits.of([content for content, _ in rows], clock, options, has_our_units)
    groups = [
        Group(content, meaning, *counts)
        for content, counts in rows
        for meaning in interpret(content, habits)
    ]
    meanings, same_content = _meaning_table(connection, groups)
    if place and is_strict and any(group.meaning.problem for group in groups):
        faulty = f"{contents} AS contents JOIN {meanings} ON {same_content}"
        _refuse_if_widespread(connection, contents, faulty, groups, place, options)
    if options.recent:
        contents = _of_recent_patients(connection, contents, *options.recent)
    is_timed_well = all(group.content.flaw != Flaw.BAD_TIME for group in groups)
    times = {
        name: name
        if is_timed_well and name != "end_time"
        else f"CASE WHEN {name} >= '{EARLIEST}' AND {name} < '{LATEST}' THEN {name} END"
        for name in TIME_COLUMNS
    }
    select = load_sql(
        "events/checking/checked_rows",
        contents=contents,
        meanings=f"(FROM {meanings} WHERE code IS NOT NULL)",
        same_content=same_content,
        has_numbers=any(group.meaning.given(0.0) is not None for group in groups),
        out_of_range=literal(OUT_OF_RANGE),
        two_values=literal(TWO_VALUES),
        **times,
    )
    checked = define(connection, select)
    changed = _settled(connection, checked, groups, options.site)
    checked = changed or f"(SELECT * EXCLUDE (needs) FROM {checked})"
    if any(group.meaning.named_specimen for group in groups):
        filled.add("specimen")
    empty = {*LABELS, "available_time"} - filled
    return Checked(checked, tally(connection, checked, bool(changed), groups), clock, empty)


def _of_recent_patients(
    connection: Connection, contents: str, days: float, until: datetime | None
) -> str:
    """All of their rows. The table's habits and faults are still judged on the whole of it."""
    last = f"(SELECT max(time) FROM {contents} WHERE time < '{LATEST}')"
    end = f"TIMESTAMP '{until}'" if until else last
    is_recent = f"time BETWEEN {end} - to_seconds({days * 86_400}) AND {end}"
    patients = f"SELECT subject_id FROM {contents} WHERE {is_recent}"
    return define(connection, f"FROM {contents} WHERE subject_id IN ({patients})", "TABLE")


def _distinct_contents(
    connection: Connection, contents: str, filled: set[str]
) -> list[tuple[Content, Counts]]:
    # Even a column of NULLs slows grouping down.
    keys = ", ".join(name if name in ("code", *filled) else "NULL" for name in Content._fields)
    extremes = "min(number), max(number)" if "numeric_value" in filled else "NULL, NULL"
    rows = connection.sql(
        f"SELECT count(*), {extremes}, {keys} FROM {contents} GROUP BY ALL LIMIT {MAX_CONTENTS + 1}"
    ).fetchall()
    if len(rows) > MAX_CONTENTS:
        raise InputError(
            f"The records hold over {MAX_CONTENTS:,} different codes and texts, the limit. "
            "Leave out free text, and put plain numbers in numeric_value."
        )
    return [(Content._make(row[3:]), row[:3]) for row in rows]


def _meaning_table(connection: Connection, groups: Sequence[Group]) -> tuple[str, str]:
    """A table of the meanings, and the condition that joins rows to it.

    The join leaves out each cell on which no meaning in this table depends.
    """
    by_content: dict[Content, list[Meaning]] = {}
    for content, meaning, *_ in groups:
        by_content.setdefault(content, []).append(meaning)
    cells = enumerate(zip(*by_content, strict=True))
    keys = [0, *(key for key, values in cells if key and len(set(values)) > 1)]
    for spare in reversed(keys[1:]):
        if _by_key(by_content, fewer := [key for key in keys if key != spare]) is not None:
            keys = fewer
    names = [Content._fields[key] for key in keys]
    rows = (
        _cells_of(meaning) | {"written": dict(zip(names, written, strict=True))}
        for written, meanings in (_by_key(by_content, keys) or {}).items()
        for meaning in meanings
    )
    written = f"STRUCT({', '.join(f'{name} VARCHAR' for name in names)})"
    table = store(connection, sql_types(Meaning) | {"written": written}, rows)
    return table, " AND ".join(f"contents.{n} IS NOT DISTINCT FROM written.{n}" for n in names)


def _cells_of(meaning: Meaning) -> dict[str, object]:
    """Without the cells of arithmetic where there is none, as in a hundred thousand diagnoses."""
    cells, has_number = meaning._asdict(), meaning.given(0.0) is not None
    return cells if has_number else {n: cell for n, cell in cells.items() if isinstance(cell, str)}


def _by_key(
    by_content: Mapping[Content, list[Meaning]], keys: list[int]
) -> Mapping[tuple[object, ...], list[Meaning]] | None:
    """The meanings by these cells of the content, unless they are too few to tell them apart."""
    by_key: dict[tuple[object, ...], list[Meaning]] = {}
    for content, meanings in by_content.items():
        if by_key.setdefault(tuple([content[key] for key in keys]), meanings) != meanings:
            return None
    return by_key


def _refuse_if_widespread(
    connection: Connection,
    contents: str,
    joined: str,
    groups: Sequence[Group],
    place: Place,
    options: ReadOptions,
) -> None:
    """Also if a faulty row belongs to no patient, since no answer could name it."""
    ownerless = [one for one in groups if one.meaning.problem and not one.meaning.code]
    if sum(one.rows for one in ownerless) <= options.tolerated_without_id:
        ownerless = [one for one in ownerless if one.content.flaw != Flaw.NO_SUBJECT]
    fatal = [str(one.meaning.problem) for one in ownerless]
    faulty = f"{joined} WHERE {one_of('problem', fatal) if fatal else 'problem IS NOT NULL'}"
    faulty += " AND position IS NOT NULL"
    if not (fatal or is_widespread(connection, faulty, contents, options)):
        return
    [(position, problem, plain)] = connection.sql(
        f"SELECT position, problem, contents.number FROM {faulty} ORDER BY position LIMIT 1"
    ).fetchall()
    others = sum(group.rows for group in groups if group.meaning.problem) - 1
    more = f"\n{others:,} more of its rows cannot be read either." if others else ""
    raise InputError(f"{place(position)}: {with_number(problem, plain)}{more}")


def _settled(
    connection: Connection, checked: str, groups: Sequence[Group], site: Site
) -> str | None:
    """The events, once `neighbours.py` has had the few patients who need it. None if none does."""
    present = {str(group.meaning.code) for group in groups}
    extremes = (
        (str(meaning.code), meaning.needs, None if given is None else meaning.converted(given))
        for _, meaning, _, least, most in groups
        if meaning.kind != Kind.DIAGNOSIS
        for given in map(meaning.given, (least, most))
    )
    codes = codes_that_may_change(extremes, site)
    if not codes:
        return None
    usual = usual_values(site)
    drawn_on = () if codes.isdisjoint(usual) else usual
    is_judged = one_of("code", present & {*codes, *drawn_on, *FACTS})
    limits = (vars(row) | {"high": lowest_ceiling(row, site)} for row in usual.values())
    query = load_sql(
        "events/checking/unsettled_patients",
        checked=checked,
        is_judged=is_judged,
        usual=store(connection, sql_types(Usual), limits),
    )
    patients = define(connection, query, "TABLE")
    if not occurs(connection, patients, "true"):
        return None
    is_chosen = f"{is_judged} AND subject_id IN (FROM {patients})"
    rows = _settled_rows(connection, f"FROM {checked} WHERE {is_chosen} ORDER BY subject_id", site)
    others = f"SELECT * EXCLUDE (needs) FROM {checked} WHERE NOT ({is_chosen})"
    return f"({others} UNION ALL FROM {store(connection, sql_types(Event), rows)})"


def _settled_rows(connection: Connection, query: str, site: Site) -> Iterator[dict[str, object]]:
    result = connection.execute(query)
    rows = chain.from_iterable(iter(lambda: result.fetchmany(_ROWS_PER_FETCH), []))
    for _, own in groupby(rows, key=lambda row: row[0]):
        for event in settled(((Event._make(row[:-1]), row[-1]) for row in own), site):
            yield event._asdict()
