"""The cells of a table: what is plain is typed in SQL, and the rest is read by Python.

Asking Parquet whether any row needs a repair is far quicker than trying it on every row at each
scan, so a repair that no row needs is left out of the views.
"""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import compress

from febris.errors import InputError
from febris.events.checking.cells import (
    BLANKS,
    FORMULA_GUARD,
    MAX_CELL_BYTES,
    PADDING,
    ROUNDED_ID,
    trimmed,
)
from febris.events.checking.columns import LABELS
from febris.events.checking.content import Flaw
from febris.events.checking.numbers import DECIMAL, PLAIN_SHAPES, THREE_DECIMALS, WHOLE
from febris.events.checking.times import (
    DAY_AND_MONTH,
    EARLIEST,
    LATEST,
    NO_END_DAYS,
    REST_OF_DAY,
    Clock,
    has_bare_time,
    mixed_zones,
)
from febris.events.options import ReadOptions, zone_named
from febris.events.schema import TIME_COLUMNS
from febris.events.summer_time import SECOND_PASS
from febris.events.vocabulary.dictionary import CELL_KINDS, IGNORE, corrections
from febris.io.database import (
    Connection,
    column_types,
    define,
    distinct,
    literal,
    occurs,
    one_of,
    select,
    spooled,
    store,
)

_NO_TEXT, _NO_TIME = "NULL::VARCHAR", "NULL::TIMESTAMP"
_OF_A_DRUG = ("route", "frequency", "indication")
_AS_WRITTEN = ("code", "unit", "text_value", "comparator", "remark", *_OF_A_DRUG)
_PLAIN_TIMES = ("____-__-_____:__:__", "____-__-__", "____-__-_____:__")
_FRACTIONAL_TYPES = ("DOUBLE", "FLOAT", "DECIMAL")

# The twin of `_label_flaw` and `_flaw` in in_memory.py.
_FLAWS = {
    Flaw.NO_SUBJECT: "subject_id IS NULL",
    Flaw.ROUNDED_ID: "has_rounded_id",
    Flaw.HUGE_CELL: "has_huge_label",
    Flaw.BAD_TIME: f"least(time, end_time, available_time) < '{EARLIEST}' "
    f"OR greatest(time, available_time) >= '{LATEST}'",
    Flaw.UNTIMED: "time IS NULL",
    Flaw.WITHDRAWN: "end_time < time AND end_time > time - INTERVAL 1 DAY",
    Flaw.REVERSED: "end_time < time",
}

# The twin of `_meant_end` there.
_MEANT_END = f"""CASE
    WHEN time IS NULL OR end_time = time OR end_time = '{datetime.min}' THEN end_time
    WHEN end_time < time
        AND (end_time::DATE <= '{NO_END_DAYS[0]}' OR end_time::DATE = '{NO_END_DAYS[1]}') THEN NULL
    WHEN ends_on_a_date AND end_time::TIME = '00:00' THEN end_time + INTERVAL '{REST_OF_DAY}'
    ELSE end_time
END"""
# Names the row at a position, for a source that is refused when a row cannot be read.
Place = Callable[[int], str]

# Spellings are read by the hour and their minutes added after, so that there are few of them.
_MINUTES = r"([ T]\d\d?):([0-5]\d(?::[0-5]\d(?:\.\d+)?)?)"
_HOUR_TYPES = {"by_hour": "VARCHAR", "hour": "TIMESTAMP", "is_zoned": "BOOLEAN"}
_IS_UNREAD = f"hour = '{datetime.min}'"


def staged_cells(
    connection: Connection, relation: str, options: ReadOptions, lazy: bool
) -> tuple[str, set[str]]:
    """A view of the relation's cells that is cheap to scan, and its columns that hold anything.

    It adds each row's `position`. Unless `lazy`, the relation is scanned once, into a Parquet file.
    """
    absent = _cells({}, options)
    cells = _cells(column_types(connection, relation), options)
    present = {name: cell for name, cell in cells.items() if cell != absent.get(name)}
    if lazy:
        counts = [occurs(connection, relation, f"{cell} IS NOT NULL") for cell in present.values()]
    else:
        relation = spooled(connection, select(present, relation))
        present = {name: name for name in present}
        counting = ", ".join(f"count({name})" for name in present)
        counts = list(connection.sql(f"SELECT {counting} FROM {relation}").fetchall()[0])
    present = dict(compress(present.items(), counts))
    cells = absent | present
    huge, cells["has_rounded_id"] = [], "false"
    for name in (name for name in ("subject_id", *LABELS) if name in present):
        cell, blanks = cells[name], BLANKS if name in LABELS else ("",)
        is_huge = f"strlen({cell}) > {MAX_CELL_BYTES}"
        is_odd = f"{is_huge} OR contains({cell}, '+') OR {_may_be_untidy(cell, blanks)}"
        if occurs(connection, relation, is_odd):
            huge.append(is_huge)
            cells[name] = _tidied(cell, blanks)
            if name == "subject_id":
                cells["has_rounded_id"] = f"regexp_full_match({cells[name]}, {literal(ROUNDED_ID)})"
    cells["has_huge_label"] = " OR ".join(huge) or "false"
    filled = {name for name, cell in cells.items() if cell not in ("false", absent.get(name))}
    filled |= {name for name in TIME_COLUMNS if f"{name}_text" in filled}
    return define(connection, select({"position": "file_row_number"} | cells, relation)), filled


def read_times(
    connection: Connection, cells: str, filled: set[str], options: ReadOptions, place: Place | None
) -> tuple[Clock, str]:
    """The table's clock, and its cells with every time read, or else `datetime.min`.

    Each spelling that is not plain ISO is read once, and joined back.
    """
    if not (names := [name for name in TIME_COLUMNS if f"{name}_text" in filled]):
        return Clock.reading([], options)[0], cells
    texts = " UNION ".join(f"SELECT DISTINCT {name}_text AS text FROM {cells}" for name in names)
    by_hour = rf"regexp_replace(left(text, 200), '{_MINUTES}', '\1:00')"
    texts = define(connection, f"SELECT text, {by_hour} AS by_hour FROM ({texts})", "TABLE")
    words = f"(SELECT DISTINCT text_value FROM {cells})"
    births = distinct(connection, f"regexp_extract(text_value, '^{DAY_AND_MONTH}')", words)
    clock, written = Clock.reading(distinct(connection, "by_hour", texts), options, births)
    if not written:
        return clock, cells
    rows = (
        {"by_hour": text, "hour": str(clock.on_wall(hour)), "is_zoned": bool(hour.tzinfo)}
        for text, hour in written.items()
    )
    minutes = f"('0:' || nullif(regexp_extract(text, '{_MINUTES}', 2), ''))::INTERVAL"
    moment = f"if({_IS_UNREAD}, hour, coalesce(hour + {minutes}, hour)) AS moment"
    hours = store(connection, _HOUR_TYPES, rows)
    times = define(connection, f"SELECT *, {moment} FROM {texts} NATURAL JOIN {hours}", "TABLE")

    def written_as(condition: str) -> str:
        """The relation of the cells whose spelling meets the condition."""
        each = (
            f"SELECT subject_id, position, '{name}' AS name, {name}_text AS text FROM {cells} "
            f"WHERE {name}_text IN (SELECT text FROM {times} WHERE {condition})"
            for name in names
        )
        return f"({' UNION ALL '.join(each)})"

    def refusal(condition: str, complaint: Callable[[str], str]) -> InputError:
        first = (
            f"SELECT position, name, text FROM {written_as(condition)} ORDER BY 1, 2 DESC LIMIT 1"
        )
        [(position, name, text)] = connection.sql(first).fetchall()
        where = place(position) if place else "In the records"
        return InputError(f"{where}: {name} {complaint(trimmed(text))}")

    has_unread = datetime.min in written.values()
    if place and has_unread and is_widespread(connection, written_as(_IS_UNREAD), cells, options):
        raise refusal(_IS_UNREAD, clock.complaint)
    is_bare = " OR ".join(f"{name}::TIME <> '00:00'" for name in TIME_COLUMNS)
    has_offsets = clock.zone and not options.timezone
    if has_offsets and (has_bare_time(written.values()) or occurs(connection, cells, is_bare)):
        raise refusal("is_zoned", mixed_zones)
    read = ", ".join(f"coalesce({name}, of_{name}.moment) AS {name}" for name in names)
    joins = " ".join(
        f"LEFT JOIN {times} of_{name} ON of_{name}.text = {name}_text" for name in names
    )
    columns = f"cells.* EXCLUDE ({', '.join(f'{name}_text' for name in names)}) REPLACE ({read})"
    # They are stored, so that later scans need not join them again.
    return clock, spooled(connection, f"SELECT {columns} FROM {cells} AS cells {joins}")


def is_widespread(connection: Connection, faulty: str, rows: str, options: ReadOptions) -> bool:
    """Whether more of a table's patients have a fault than a file may."""
    [(touched,)], [(patients,)] = (
        connection.sql(f"SELECT count(DISTINCT subject_id) FROM {relation}").fetchall()
        for relation in (faulty, rows)
    )
    return bool(touched > options.tolerated_share * patients)


def with_flaws(connection: Connection, cells: str, filled: set[str]) -> tuple[str, set[str]]:
    """The same with the rest of `Content`, for cells whose times have been read."""
    if "end_time" in filled:
        cells = f"(SELECT * REPLACE ({_MEANT_END} AS end_time) FROM {cells})"
    flaw = (
        f"CASE {' '.join(f'WHEN {test} THEN {literal(one)}' for one, test in _FLAWS.items())} END"
    )
    has_flaws = occurs(connection, cells, " OR ".join(_FLAWS.values()))
    # A laboratory's many specimens and drugs would multiply the contents to no purpose.
    fluid, drug = (
        f"if({name} IS NOT NULL AND code IN ('culture', 'susceptibility'), 'named', {name})"
        for name in ("specimen", "antibiotic")
    )
    added = f"{flaw if has_flaws else _NO_TEXT} AS flaw, {fluid} AS fluid, {drug} AS drug"
    more = {"flaw": has_flaws, "fluid": "specimen" in filled, "drug": "antibiotic" in filled}
    return f"(SELECT *, {added} FROM {cells})", filled | set(compress(more, more.values()))


def _cells(types: Mapping[str, str], options: ReadOptions) -> dict[str, str]:
    cells = {name: _text(name, types.get(name)) for name in ("subject_id", *LABELS, *_AS_WRITTEN)}
    for name in CELL_KINDS.keys() & types.keys():
        if readings := corrections(CELL_KINDS[name], options.site):
            cells[name] = f"coalesce({looked_up(cells[name], readings)}, {cells[name]})"
            cells["code"] = f"if({cells[name]} = '{IGNORE}', '{IGNORE}', {cells['code']})"
    cells["number"], cells["numeric_value"] = _number(types.get("numeric_value"))
    for name in TIME_COLUMNS:
        cells[name], cells[f"{name}_text"] = _time(name, types.get(name), options)
    cells["ends_on_a_date"] = "NULL::BOOLEAN"
    if not types.get("end_time", "TIMESTAMP").startswith("TIMESTAMP"):
        cells["ends_on_a_date"] = "nullif(NOT contains(end_time::VARCHAR, ':'), false)"
    return cells | ({"position": "position"} if "position" in types else {})


def lowered(cell: str) -> str:
    return f"lower({_unpadded(f'{cell}::VARCHAR')})"


def _unpadded(cell: str) -> str:
    """DuckDB's `trim` takes twice as long once it is given the characters."""
    return f"regexp_replace({cell}, '^[{PADDING}]+|[{PADDING}]+$', '', 'g')"


def is_filled(cell: str, blanks: tuple[str, ...] = BLANKS) -> str:
    blank = f"(?i)[{PADDING}]*({'|'.join(map(re.escape, blanks))})[{PADDING}]*"
    return f"NOT regexp_full_match({cell}::VARCHAR, {literal(blank)})"


def looked_up(cell: str, table: Mapping[str, str]) -> str:
    """SQL for what a table, whose keys are in lower case, gives for a cell."""
    entries = ", ".join(f"{literal(key)}: {literal(value)}" for key, value in table.items())
    return f"(MAP {{{entries}}})[{lowered(cell)}]" if table else _NO_TEXT


def _text(name: str, sql_type: str | None) -> str:
    if sql_type is None:
        return _NO_TEXT
    if sql_type.startswith(_FRACTIONAL_TYPES):
        # pandas turns a column of whole numbers into floats once it has a gap.
        return rf"nullif(regexp_replace({name}::VARCHAR, '\.0+$', ''), 'nan')"
    return f"{name}::VARCHAR"


def _may_be_untidy(cell: str, blanks: tuple[str, ...]) -> str:
    tests = [f"{cell} < '0'", f"strlen({cell}) <> length({cell})"]  # the second: not ASCII
    tests += [f"suffix({cell}, {literal(pad)})" for pad in PADDING if pad.isascii()]
    return " OR ".join([*tests, one_of(f"lower({cell})", blanks)] if any(blanks) else tests)


def _tidied(cell: str, blanks: tuple[str, ...]) -> str:
    trimmed = rf"regexp_replace({_unpadded(cell)}, {literal(FORMULA_GUARD)}, '\1')"
    tidy = f"if({one_of(f'lower({trimmed})', blanks)}, NULL, {trimmed})"
    return f"if({_may_be_untidy(cell, blanks)}, {tidy}, {cell})"


def _number(sql_type: str | None) -> tuple[str, str]:
    """The plain number, and its shape or else the cell's text."""
    if sql_type is None:
        return "NULL::DOUBLE", _NO_TEXT
    text = "numeric_value::VARCHAR"
    if sql_type.startswith(_FRACTIONAL_TYPES) or sql_type.endswith(("INT", "INTEGER")):
        # By way of text, a 32-bit 1.2 stays 1.2 and does not become 1.2000000477.
        number = f"{text if sql_type == 'FLOAT' else 'numeric_value'}::DOUBLE"
        shape = f"if(isfinite(numeric_value::DOUBLE), {literal(WHOLE)}, {text})"
        return number, f"if(numeric_value = 0, '0', {shape})"
    # LIKE spares most numbers a pattern or two, which take far longer.
    hints = {WHOLE: "NOT LIKE '%.%'", THREE_DECIMALS: "LIKE '%.___'", DECIMAL: "LIKE '%.%'"}
    shapes = " ".join(
        f"WHEN {text} {hints[shape]} AND regexp_full_match({text}, {literal(pattern)}) "
        f"THEN {literal(shape)}"
        for shape, pattern in PLAIN_SHAPES.items()
    )
    return f"TRY_CAST({text} AS DOUBLE)", f"CASE {shapes} ELSE {text} END"


def _time(name: str, sql_type: str | None, options: ReadOptions) -> tuple[str, str]:
    """The plain time, or else the cell's text."""
    if sql_type is None:
        return _NO_TIME, _NO_TEXT
    if sql_type == "TIMESTAMP WITH TIME ZONE":
        zone = zone_named(options.timezone or "+00:00")
        if zone and (offset := zone.utcoffset(None)) is not None:
            return f"{name}::TIMESTAMP + to_seconds({offset.total_seconds()})", _NO_TEXT
        wall = f"timezone({literal(str(zone))}, {name})"
        is_repeated = f"{wall} = timezone({literal(str(zone))}, {name} - INTERVAL 1 HOUR)"
        return (
            f"{wall} + to_microseconds(if({is_repeated}, {SECOND_PASS.microseconds}, 0))",
            _NO_TEXT,
        )
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        return f"{name}::TIMESTAMP", _NO_TEXT
    # DuckDB's own cast is too willing: it drops offsets, and takes 03/04/05 for the year 3.
    text = f"{name}::VARCHAR"
    is_plain = " OR ".join(f"{text} LIKE '{form}'" for form in _PLAIN_TIMES)
    plain = f"CASE WHEN {is_plain} THEN TRY_CAST({text} AS TIMESTAMP) END"
    return plain, f"CASE WHEN {plain} IS NULL THEN {text} END"
