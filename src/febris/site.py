"""The shipped data tables, and a site's changes to them, from one TOML file or one workbook.

A table is a CSV file in `sepsis/rules` or in a `data` folder, and its first column is its key. In
the site's file, `[[thresholds]]` adds a row to `thresholds.csv`, or changes the row with that key.
"""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self, TypeVar, cast
from weakref import WeakValueDictionary

from febris.errors import InputError
from febris.io.table_workbook import REMOVE, WORKBOOK_SUFFIXES, read_edits
from febris.io.text_files import read_toml
from febris.io.typed import needed_columns, parsed

Row = dict[str, str]
T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

# In a pattern whose escapes and classes are blanked out. Python's search backtracks over these.
_REPEAT = re.compile(r"[*+]|\{\d*,\}|\{\d*,?\d{3,}\}")
_REPEATED_GROUP = re.compile(r"([*+|)}]|(?<!\()\?)[^()]*\)([*+]|\{\d*(,|,?[4-9]|,?\d\d+)\})")
_MOST_REPEATS = 3


@cache
def _table_paths() -> dict[str, Path]:
    package = Path(__file__).parent
    paths = [*package.glob("**/data/*.csv"), *package.glob("sepsis/rules/*.csv")]
    return {path.stem: path for path in paths}


@cache
def _shipped(table: str) -> tuple[Row, ...]:
    with _table_paths()[table].open(encoding="utf-8", newline="") as file:
        return tuple(csv.DictReader(file))


def _cached(method: Method) -> Method:
    """Equal sites share one result, so a caller must not change it."""
    return cast(Method, lru_cache(maxsize=1024)(method))


_Changes = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]
_sites = WeakValueDictionary[tuple[_Changes, str], Any]()


class Site:
    """A site's changes. `Site()` has none.

    Equal sites are one object, so that the many caches of parsed tables find it at once.
    """

    changes: _Changes
    origin: str

    def __new__(cls, changes: _Changes = (), origin: str = "the site's settings") -> Self:
        site = super().__new__(cls)
        site.changes, site.origin = changes, origin
        return cast(Self, _sites.setdefault((changes, origin), site))

    def __reduce__(self) -> tuple[Any, ...]:
        return Site, (self.changes, self.origin)

    @classmethod
    def load(cls, path: str | Path | None) -> Self:
        if path is None:
            return cls()
        if Path(path).suffix.lower() in WORKBOOK_SUFFIXES:
            tables = read_edits(Path(path), {name: _shipped(name) for name in _table_paths()})
        else:
            tables = read_toml(Path(path))
        site = cls(origin=str(path)).changed(tables)
        for table, cells in site.changes:
            site._check_patterns(table, dict(cells))
        return site

    def _check_patterns(self, table: str, row: Row) -> None:
        """Refuse one that finds every text, or whose search could take without end."""
        for column in row.keys() & {"pattern", "reaction"}:
            pattern = row[column]
            if not pattern or any(pattern == other.get(column) for other in _shipped(table)):
                continue
            place = f"{self.origin}: [[{table}]] {row[next(iter(_shipped(table)[0]))]}: {column}"
            with suppress(re.error):  # Whoever reads the table says what is wrong with it.
                if re.fullmatch(pattern, ""):
                    raise InputError(f"{place} matches empty text. Is there a stray |, ? or *?")
            bare = re.sub(r"\\.|\[\^?\]?(?:\\.|[^]])*\]", "x", pattern)
            repeats = (len(_REPEAT.findall(part)) for part in re.split(r"\|(?![^(]*\))", bare))
            if _REPEATED_GROUP.search(bare) or max(repeats) > _MOST_REPEATS:
                raise InputError(
                    f"{place} could take without end to search. Repeat no group that holds a "
                    f"repeat or a |, and use + or * at most {_MOST_REPEATS} times in a name."
                )

    def changed(self, tables: Mapping[str, Sequence[Mapping[str, Any]]]) -> Self:
        """This site with further rows, given as the TOML file would give them."""
        changes = list(self.changes)
        for table, rows in tables.items():
            if table not in _table_paths():
                known = ", ".join(sorted(_table_paths()))
                raise InputError(f"{self.origin}: there is no table '{table}'. Tables: {known}.")
            if not isinstance(rows, list | tuple) or not all(isinstance(r, Mapping) for r in rows):
                raise InputError(f"{self.origin}: write each row under its own [[{table}]] line.")
            columns = list(_shipped(table)[0])
            for row in rows:
                if REMOVE in row:
                    self._check_removal(table, row)
                elif columns[0] not in row or not set(row) <= set(columns):
                    raise InputError(
                        f"{self.origin}: a [[{table}]] row has {', '.join(row) or 'no fields'}. "
                        f"It needs {columns[0]} and may have {', '.join(columns[1:])}."
                    )
                changes.append((table, tuple((name, _cell(row[name])) for name in row)))
        return type(self)(tuple(changes), self.origin)

    def _check_removal(self, table: str, row: Mapping[str, Any]) -> None:
        """Other tables' rows are names that the rules or the readers rely on."""
        key = next(iter(_shipped(table)[0]))
        if key != "rule":
            raise InputError(
                f"{self.origin}: the row {row.get(key)!r} of {table} cannot be removed. Put it "
                "back, and change its cells instead."
            )
        if row.keys() != {key, REMOVE} or _cell(row[REMOVE]) != "true":
            raise InputError(f"{self.origin}: to remove a row, give only rule and remove = true.")
        if row[key] not in (one[key] for one in _shipped(table)):
            raise InputError(f"{self.origin}: [[{table}]] has no row {row[key]!r} to remove.")

    @_cached
    def overlaid(self, other: "Site") -> Self:
        """This site with another's changes laid over its own."""
        if not other.changes:
            return self
        theirs = set(other.changes)
        own = [change for change in self.changes if change not in theirs]
        return type(self)((*own, *other.changes), other.origin)

    def as_tables(self) -> dict[str, list[Row]]:
        """The changes in the form that `changed` takes, for storing beside a result."""
        tables: dict[str, list[Row]] = {}
        for table, cells in self.changes:
            tables.setdefault(table, []).append(dict(cells))
        return tables

    def rows(self, table: str) -> list[Row]:
        """A table's rows, with the site's changes. Every cell is text; lists are joined by `;`."""
        shipped = _shipped(table)
        key = next(iter(shipped[0]))
        rows = [dict(row) for row in shipped]
        for change in self.as_tables().get(table, []):
            if REMOVE in change:
                rows = [row for row in rows if row[key] != change[key]]
                continue
            if "source" in shipped[0]:
                # The shipped citation does not vouch for a value that the site has changed.
                change.setdefault("source", "site setting")
            matching = [row for row in rows if row[key] == change[key]]
            for row in matching:
                row.update(change)
            if not matching:
                rows.append(dict.fromkeys(shipped[0], "") | change)
        return rows

    @_cached
    def table(self, table: str, kind: type[T]) -> list[T]:
        """A table's rows as dataclasses. A wrong cell is refused, naming its row."""
        rows, shipped = self.rows(table), _shipped(table)
        table_rows = [
            parsed(kind, row, f"{self.origin}: [[{table}]] {next(iter(row.values()))}", self)
            for row in rows
        ]
        key = next(iter(shipped[0]))
        known = {row[key] for row in shipped}
        for row in (row for row in rows if row[key] not in known):
            needed = [c for c in needed_columns(kind) if all(other.get(c) for other in shipped)]
            if missing := [column for column in needed if not row[column]]:
                raise InputError(
                    f"{self.origin}: [[{table}]] has no row '{row[key]}' to "
                    f"change, and a new row needs {', '.join(missing)}."
                )
        return table_rows

    @_cached
    def settings(self, table: str, kind: type[T]) -> T:
        """A table of `name` and `value` as one dataclass, with a field for each name."""
        values = {row["name"]: row["value"] for row in self.rows(table)}
        known = [row["name"] for row in _shipped(table)]
        if unknown := [name for name in values if name not in known]:
            raise InputError(
                f"{self.origin}: [[{table}]] has no name '{unknown[0]}'. Names: {', '.join(known)}."
            )
        if empty := [name for name, value in values.items() if not value]:
            raise InputError(f"{self.origin}: [[{table}]] {empty[0]} needs a value.")
        return parsed(kind, values, f"{self.origin}: [[{table}]]", self)


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ";".join(map(_cell, value))
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


SHIPPED = Site()
