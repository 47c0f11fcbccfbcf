"""A table as its mapping makes it: looked up, filtered, and with our columns under our names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import duckdb

from febris.display.prose import quoted, some_of
from febris.errors import InputError
from febris.events.checking.cells import STATUS
from febris.events.checking.columns import column_named, remark_columns
from febris.events.checking.staging import is_filled, lowered
from febris.events.vocabulary.variables import folded
from febris.io.database import Connection, define, identifier, literal, select
from febris.sources.events_file.mapping import OURS, Recipe, SiteMapping, shipped_mappings
from febris.sources.events_file.sheets import (
    SUFFIXES,
    SURELY_THE_HEADER,
    HeaderScore,
    Sheet,
    open_sheets,
)
from febris.sources.table_files import parts

_ROW = "febris_row"
Known = dict[str, tuple[str, str]]  # each header with its SQL, by the folded header


def header_score(*mappings: SiteMapping) -> HeaderScore:
    @cache
    def wanted() -> set[str]:
        return set().union(*(one.headers() for one in (*mappings, *shipped_mappings()))) - {""}

    def score(row: Sequence[str]) -> int:
        cells = [*filter(None, map(folded, row))]
        if {"subjectid", "time", "code"} <= set(cells):
            return SURELY_THE_HEADER
        known = sum(cell in wanted() or bool(column_named(cell)) for cell in cells)
        # A title is one cell, and a header is seldom a number.
        return 2 * known + (len(cells) > 1) - 2 * any(map(str.isdigit, cells))

    return score


def files_in(folder: Path) -> dict[str, Path]:
    """The tables here and one folder down, by their names in lower case."""
    paths = sorted([*folder.glob("*/*"), *folder.glob("*")], key=lambda path: -len(path.parts))
    return {
        path.name.lower().removesuffix(".gz").rsplit(".", 1)[0]: path
        for path in paths
        if not path.name.startswith((".", "~", "_"))
        if path.name.lower().removesuffix(".gz").endswith(SUFFIXES)
        or (path.is_dir() and any(part.suffix == ".parquet" for part in parts(path)))
    }


@dataclass
class Tables:
    """Those that a mapping may name: a folder's files, or a workbook's sheets and neighbours."""

    connection: Connection
    path: Path
    score: HeaderScore
    opened: dict[str, Sheet] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.folder = self.path if self.path.is_dir() else self.path.parent

    def define_macros(self) -> None:
        """`hours_after(time, hours)` keeps an ISO time's offset, or its lack of one."""
        offset = r"regexp_extract(t::VARCHAR, ':\d\d.*?(Z|[+-]\d\d(:?\d\d)?)$', 1)"
        later = "t::VARCHAR::TIMESTAMP + to_minutes((60 * h)::BIGINT)"
        self.connection.execute(
            f"CREATE OR REPLACE TEMP MACRO hours_after(t, h) AS ({later}) || {offset}"
        )

    def find(self, names: str) -> Sheet | None:
        for name in names.split("|"):
            if (key := name.lower()) not in self.opened:
                is_path = (file := self.folder / name).is_file()
                if found := file if is_path else files_in(self.folder).get(Path(key).name):
                    self.opened[key] = open_sheets(self.connection, found, self.score)[0]
            if key in self.opened:
                return self.opened[key]
        return None

    def needed(self, name: str, mapping: SiteMapping) -> Sheet:
        if sheet := self.find(name):
            return sheet
        names = some_of([*self.opened, *files_in(self.folder)])
        raise InputError(f"{mapping.name}: {self.path} has no table {quoted(name)}, only {names}.")

    def expose(self, mapping: SiteMapping) -> None:
        """Make a view of each table that the mapping's SQL names."""
        own = [texts[0] for how, texts in mapping.columns.values() if how == "sql"]
        queries = [sql.lower() for sql in (mapping.sql, mapping.where, *own)]
        words = {word for sql in queries if "from" in sql for word in re.findall(r"\w+", sql)}
        for name in words and words & {*self.opened, *files_in(self.folder)}:
            rows = _by_header(self.needed(name, mapping), {})[0]
            self.connection.execute(f"CREATE OR REPLACE TEMP VIEW {identifier(name)} AS {rows}")

    def queried(self, mapping: SiteMapping) -> Sheet:
        self.expose(mapping)
        view = _view(self.connection, mapping.sql.strip().rstrip(";"), mapping)
        columns = [(name, identifier(name)) for name in self.connection.sql(f"FROM {view}").columns]
        return Sheet(mapping.name, view, columns, lambda row: f"{mapping.name}, row {row + 1}")


def mapped(sheet: Sheet, mapping: SiteMapping, tables: Tables, *, is_lenient: bool) -> Sheet:
    """If `is_lenient`, a column or a look-up that the sheet lacks is passed over."""
    if not (mapping.columns or mapping.lookup or mapping.where or mapping.tested):
        return sheet
    tables.expose(mapping)
    known: Known = {}
    rows, own = _by_header(sheet, known, position=sheet.position or "row_number() OVER () - 1")
    source, keys = _looked_up(f"({rows})", known, mapping, tables, is_lenient)
    counts, made, used = Counter(folded(header) for header, _ in own), {}, set[str]()
    for name, recipe in mapping.columns.items():
        if mapping.told_by and not mapping.file and folded(name) in counts:
            continue
        if cell := _column_sql(name, recipe, known, used, sheet.title, is_lenient):
            # An id that its dictionary lacks stays as it is, to be named as unknown.
            made[name] = (
                f"coalesce({cell}, {keys[cell]})" if name == "code" and cell in keys else cell
            )
    if doubled := [header for header, cell in own if cell in used and counts[folded(header)] > 1]:
        raise InputError(f"{sheet.title}: two columns are called {quoted(doubled[0])}. Rename one.")
    ours = set(map(folded, OURS))
    rest = [
        (header, cell)
        for header, cell in _one_for_each_drug(own, mapping)
        if mapping.target(header) or cell not in used
        if folded(header) not in map(folded, made)
        if "status" not in made or remark_columns([header]).get(header) != STATUS
        # A table that is declared has no column guessed from another name.
        if not (mapping.file or mapping.sql) or not column_named(header) or folded(header) in ours
    ]
    columns = [*made.items(), *rest]
    cells = {f"m{n}": cell for n, (_, cell) in enumerate(columns)} | {_ROW: _ROW}
    query = select(cells, f"{source} WHERE ({mapping.where or 'true'}\n)")
    renamed = [(header, f"m{n}") for n, (header, _) in enumerate(columns)]
    view = _view(tables.connection, query, mapping)
    return replace(sheet, scan=view, columns=renamed, position=_ROW)


def _by_header(
    sheet: Sheet, known: Known, table: str = "", position: str = ""
) -> tuple[str, list[tuple[str, str]]]:
    """A query whose columns go by the sheet's headers, and each header with its SQL.

    They are added to `known`. One that is there already goes by its table's name, as "items.unit".
    """
    cells, columns = {_ROW: position} if position else {}, []
    for index, (header, cell) in enumerate(sheet.columns):
        names = (header, f"{table}.{header}", f"{table} column {index + 1}")
        name = next(name for name in names if folded(name) not in (*known, ""))
        known[folded(name)], cells[identifier(name)] = (name, identifier(name)), cell
        columns.append((header, identifier(name)))
    return select(cells, sheet.scan), columns


def _looked_up(
    source: str, known: Known, mapping: SiteMapping, tables: Tables, is_lenient: bool
) -> tuple[str, dict[str, str]]:
    """The join, and the key by which each added column was found."""
    keys: dict[str, str] = {}
    for name, on in mapping.lookup.items():
        if is_lenient and not (tables.find(name) and known.keys() >= set(map(folded, on))):
            continue
        other = tables.needed(name, mapping)
        mine = [_cell(header, known, mapping.name, "a look-up") for header in on]
        rows, columns = _by_header(other, known, Path(name).name.split(".")[0])
        by_header = {folded(column[0]): column for column in columns}
        theirs = [_cell(header, by_header, other.title, "a look-up") for header in on.values()]
        pairs = zip(map(_as_a_key, mine), map(_as_a_key, theirs), strict=True)
        source += f" LEFT JOIN ({rows}) ON {' AND '.join(map(' = '.join, pairs))}"
        keys |= {cell: f"{mine[0]}::VARCHAR" for _, cell in columns}
    return source, keys


def _as_a_key(cell: str) -> str:
    return rf"regexp_replace({lowered(cell)}, '\.0$', '')"  # pandas writes 7 as 7.0 beside a gap


def _cell(header: str, known: Known, title: str, purpose: str) -> str:
    for name in (header, *header.split("|")):
        if folded(name) in known:
            return known[folded(name)][1]
    raise InputError(
        f"{title} has no column {quoted(header)}, which the mapping gives for {purpose}. "
        f"Its columns are {some_of([*dict.fromkeys(h for h, _ in known.values())], 30)}."
    )


def _column_sql(
    name: str, recipe: Recipe, known: Known, used: set[str], title: str, is_lenient: bool
) -> str | None:
    """SQL for one of our columns. The columns that it takes are added to `used`."""
    how, texts = recipe
    if how in ("constant", "sql"):
        return f"({texts[0]}\n)" if how == "sql" else f"nullif({literal(texts[0])}, '')"
    if is_lenient:
        texts = [text for text in texts if known.keys() & map(folded, text.split("|"))]
    used.update(cells := [_cell(text, known, title, name) for text in texts])
    if len(cells) < 2:
        return next(iter(cells), None)
    return _first_of(cells) if how == "first" else f"concat_ws(' ', {', '.join(cells)})"


def _first_of(cells: list[str]) -> str:
    return f"CASE {' '.join(f'WHEN {is_filled(c)} THEN {c}::VARCHAR' for c in cells)} END"


def _one_for_each_drug(own: list[tuple[str, str]], mapping: SiteMapping) -> list[tuple[str, str]]:
    drugs: dict[str, dict[str, str]] = {}
    for pattern in mapping.tested:
        for header, cell in own:
            if match := pattern.fullmatch(header):
                drugs.setdefault(match[min(1, pattern.groups)], {}).setdefault(header, cell)
    taken = {header for columns in drugs.values() for header in columns}
    merged = [([*columns][-1], _first_of([*columns.values()])) for columns in drugs.values()]
    return [column for column in own if column[0] not in taken] + merged


def _view(connection: Connection, query: str, mapping: SiteMapping) -> str:
    try:
        if [one.type for one in connection.extract_statements(query)] != [
            duckdb.StatementType.SELECT
        ]:
            raise InputError(f"{mapping.name}: its SQL must be one SELECT, or a part of one.")
        return define(connection, query)
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
        cause = " ".join(str(error).partition("\n\n")[0].split("Error: ", 1)[-1].split())[:300]
        raise InputError(
            f"{mapping.name}: its SQL is wrong: {cause}\n"
            "A CSV file's cells are text: write value::DOUBLE or time::TIMESTAMP."
        ) from None
