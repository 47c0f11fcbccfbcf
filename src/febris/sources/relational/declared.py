"""The tables that a source declares in its `<name>_tables.toml`, as views of their files.

What a spreadsheet does to a table when it saves it is undone here, as its first rows show it.
Later rows that differ are refused, not misread.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import msgspec
import msgspec.toml

from febris.errors import InputError
from febris.events.checking.staging import is_filled
from febris.events.checking.times import DAY_AND_MONTH, order_shown
from febris.events.schema import Kind
from febris.io.database import (
    Connection,
    column_types,
    distinct,
    identifier,
    literal,
    load_sql,
    select,
)
from febris.sources.table_files import file_list, find_table, first_lines, parts

# A buffer is filled each time that a query names the file, and DuckDB's own takes 32 MB.
_BUFFER_BYTES = "4_000_000"
_ROUNDED_ID = re.compile(r"-?\d[.,]?\d*E\+\d\d")
_DECIMAL_COMMA = r"^([<>]?-?\d+),(\d+)$"
_SERIAL = r"\d{5,6}(\.\d+)?$"  # days from 30 December 1899
_LOCAL_DATE = re.compile(rf"{DAY_AND_MONTH}|{_SERIAL}|(\d\d?[ -])?[A-Z][A-Za-z]{{2}}[ -]\d")
_WITH_NAMED_MONTHS = ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_TIMES_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


class DeclaredTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    columns: dict[str, str]  # each with its SQL type
    optional: dict[str, str] = {}
    one_of: tuple[str, ...] = ()  # optional columns of which one must be there
    kinds: frozenset[Kind] = frozenset()  # It is read if one is wanted. With none, it is required.
    cost: str = ""  # what is lost without it
    supplies: tuple[str, ...] = ()  # the codes that may be absent without it
    csv_options: dict[str, str] = {}
    tabs_are_unquoted: bool = False

    @property
    def all_columns(self) -> dict[str, str]:
        return self.columns | self.optional

    def is_needed(self, wanted: frozenset[Kind]) -> bool:
        return not self.kinds or not self.kinds.isdisjoint(wanted)


def declared_tables(source: str) -> dict[str, DeclaredTable]:
    declaration = files("febris.sources").joinpath(source, f"{source}_tables.toml").read_bytes()
    return msgspec.toml.decode(declaration, type=dict[str, DeclaredTable])


class _Scan(NamedTuple):
    path: Path
    sql: str
    types: dict[str, str]  # of its columns, by their names in lower case
    has_local_dates: bool = False
    has_decimal_commas: bool = False


def expose(
    connection: Connection,
    folder: Path,
    tables: Mapping[str, DeclaredTable],
    date_order: str | None = None,
    **csv_options: str,
) -> set[str]:
    """Make the view `raw_<name>` of each of these tables that is there, and give their names.

    An optional column that a table lacks is NULL. `csv_options` are `read_csv`'s, as SQL.
    """
    scans = {
        name: _scan(connection, path, table, csv_options | table.csv_options)
        for name, table in tables.items()
        if (path := find_table(folder, name))
    }
    views, dates = {}, set[str]()
    for name, scan in scans.items():
        table, found = tables[name], scan.types
        missing = [column for column in table.columns if column not in found]
        if table.one_of and found.keys().isdisjoint(table.one_of):
            missing.append(" or ".join(table.one_of))
        if missing:
            raise InputError(
                f"{scan.path} has no column {', '.join(missing)}. Export the table whole."
            )
        wanted = table.all_columns
        if scan.has_local_dates:
            dates |= _dates_in(connection, scan, [c for c in found if wanted.get(c) == "TIMESTAMP"])
        cells = {identifier(c): _cast(c, found.get(c), wanted[c], scan) for c in wanted}
        views[name] = select(cells, scan.sql)
    if any(scan.has_local_dates for scan in scans.values()):
        _define_local_time(connection, date_order or order_shown(dates), dates, folder)
    for name, view in views.items():
        connection.execute(f"CREATE OR REPLACE TEMP VIEW raw_{name} AS {view}")
    return set(views)


def _scan(
    connection: Connection, path: Path, table: DeclaredTable, options: dict[str, str]
) -> _Scan:
    """Detection stays on, as without it DuckDB takes any file for small when it orders joins."""
    all_files, types = parts(path), table.all_columns
    first = all_files[0]
    if first.name.lower().endswith(".parquet"):
        sql = f"read_parquet({file_list(all_files)}, union_by_name = true)"
        return _Scan(path, sql, column_types(connection, sql))
    above, lines = first_lines(first, types)
    # DuckDB would guess the quotation mark from the first rows, which often have none.
    quote = "''" if table.tabs_are_unquoted and "\t" in "".join(lines[:1]) else "'\"'"
    dialect = {"header": "true", "quote": quote, "escape": quote, "buffer_size": _BUFFER_BYTES}
    dialect |= options | ({"skip": str(above)} if above else {})
    sniffing = dialect | dict.fromkeys(("auto_detect", "all_varchar", "ignore_errors"), "true")
    [(separator, found)] = connection.sql(
        f"SELECT Delimiter, Columns FROM sniff_csv({file_list([first])[1:-1]}, {_named(sniffing)})"
    ).fetchall()
    cells = _cells_by_type(lines, separator, types)
    if any(map(_ROUNDED_ID.fullmatch, cells["BIGINT"])):
        raise InputError(
            f"{first} has ids that a spreadsheet has rounded, as in 1.23E+18, so patients "
            "cannot be told apart. Use the table as the database exported it."
        )
    has_local_dates = any(map(_LOCAL_DATE.match, cells["TIMESTAMP"]))
    numbers = cells["DOUBLE"] | cells["VARCHAR"]
    has_commas = separator != "," and any(re.match(_DECIMAL_COMMA, cell) for cell in numbers)
    as_text = (None, "DOUBLE", "TIMESTAMP") if has_local_dates else (None, "DOUBLE")
    wanted = {column["name"]: types.get(column["name"].lower()) for column in found}
    stored = {name: "VARCHAR" if kind in as_text else str(kind) for name, kind in wanted.items()}
    stated = ", ".join(f"{literal(name)}: '{kind}'" for name, kind in stored.items())
    settings = {"delim": literal(separator), "columns": f"{{{stated}}}"} | dialect
    sql = f"read_csv({file_list(all_files)}, {_named(settings)})"
    found_types = {name.lower(): kind for name, kind in stored.items()}
    return _Scan(path, sql, found_types, has_local_dates, has_commas)


def _named(arguments: Mapping[str, str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in arguments.items())


def _cells_by_type(
    lines: list[str], separator: str, types: Mapping[str, str]
) -> Mapping[str, set[str]]:
    cells = defaultdict(set)
    with suppress(csv.Error):
        for row in csv.DictReader(lines, delimiter=separator[0]):
            for name, cell in row.items():
                if name and cell and name.lower() in types:
                    cells[types[name.lower()]].add(cell)
    return cells


def _cast(column: str, stored: str | None, wanted: str, scan: _Scan) -> str:
    cell = identifier(column)
    if stored is None:
        return f"NULL::{wanted}"
    if stored == "FLOAT":
        # By way of text, a 32-bit 2.4 stays 2.4 and does not pass a threshold as 2.4000001.
        return f"{cell}::VARCHAR::{wanted}"
    if wanted == "TIMESTAMP" and scan.has_local_dates:
        return f"local_time({cell})"
    if wanted in ("DOUBLE", "VARCHAR") and scan.has_decimal_commas:
        cell = rf"regexp_replace({cell}, {literal(_DECIMAL_COMMA)}, '\1.\2')"
    if (stored, wanted) != ("VARCHAR", "DOUBLE"):
        return f"{cell}::{wanted}"
    # A cell that is no number is past every plausible range, so that its patient's answer names it.
    no_number = f"CASE WHEN {cell} NOT NULL AND {is_filled(cell)} THEN 'inf'::DOUBLE END"
    return f"coalesce(TRY_CAST({cell} AS DOUBLE), {no_number})"


def _dates_in(connection: Connection, scan: _Scan, columns: list[str]) -> set[str]:
    """The dates in these columns that start with a day or a month."""
    cells = f"SELECT unnest([{', '.join(map(identifier, columns))}]) AS cell FROM {scan.sql}"
    dates = set(distinct(connection, f"regexp_extract(cell, '^{DAY_AND_MONTH}')", f"({cells})")) - {
        ""
    }
    if any(not date[-4:].isdigit() for date in dates):
        raise InputError(
            f"{scan.path} has years of two digits, so their century is lost. "
            "Use the table as the database exported it, or save it with all four digits."
        )
    return dates


def _define_local_time(
    connection: Connection, order: str | None, dates: set[str], folder: Path
) -> None:
    """The macro `local_time(text)`, in the order of day and month that all tables together show."""
    if dates and not order:
        raise InputError(
            f"The dates in {folder} may start with the day or the month. "
            "Say which with --date-order dmy or --date-order mdy."
        )
    days = ("%d/%m/%Y" if order == "dmy" else "%m/%d/%Y", *_WITH_NAMED_MONTHS)
    forms = ", ".join(literal(day + time) for day in days for time in _TIMES_OF_DAY)
    patterns = {"day_and_month": DAY_AND_MONTH, "serial": _SERIAL}
    connection.execute(load_sql("sources/relational/local_time", forms=forms, **patterns))
