"""What the sources that are a folder of tables share.

The source `eicu` declares its tables in `eicu/eicu_tables.toml` and translates them with the SQL in
`eicu/eicu_<step>.sql`. A table that is missing, or not needed, becomes an empty view, so that the
SQL is the same whatever is there.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.schema import Kind
from febris.events.unread import COULD_REVERSE
from febris.events.vocabulary.drugs import antibiotic_code, medication_code, medications
from febris.events.vocabulary.text_values import route_in_name, route_of
from febris.events.vocabulary.variables import variables
from febris.io.database import SQL_TYPES, Connection, distinct, identifier, literal, load_sql, store
from febris.io.typed import Amount
from febris.site import Site
from febris.sources.relational.declared import DeclaredTable, declared_tables, expose
from febris.sources.relational.patterns import SourcePattern
from febris.sources.table_files import find_table
from febris.sources.translation import Translation


@dataclass(frozen=True)
class SourceSettings:
    culture_delay_hours: Amount
    infusion_entry_hours: Amount
    unknown_weight: Amount
    procedure_hours: Amount


@dataclass(frozen=True)
class Monitor:
    code: str
    minutes: int
    split_at: float | None = None


@dataclass(frozen=True)
class VentilationState:
    state: Literal["invasive", "non_invasive", "none"]
    pattern: str  # Of the words charted at one time, those of the earliest row decide.


@dataclass
class Workbench:
    """One translation under way."""

    connection: Connection
    options: ReadOptions
    source: str  # the name of its folder
    notes: list[str] = field(default_factory=list)
    absent: set[str] = field(default_factory=set)
    missing_tables: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        settings = asdict(self.site.settings("source_settings", SourceSettings))
        self.table("source_settings", ["name", "value"], settings.items())
        self.dictionary("monitors", Monitor)
        limits = ((v.code, v.unit, v.low, v.high) for v in variables(self.site).values())
        self.table("source_variables", ["code", "unit", "low", "high"], limits)
        self.table("source_medications", ["code"], zip(medications(self.site)))
        self._define_matchers()
        self.connection.execute(f"SET VARIABLE all_measurements = {self.options.all_measurements}")
        self.connection.execute(
            load_sql("sources/relational/source_macros", could_reverse=literal(COULD_REVERSE))
        )

    @property
    def site(self) -> Site:
        return self.options.site

    @property
    def wants_medications(self) -> bool:
        return Kind.MEDICATION in self.options.kinds

    def drug_code(self, name: str) -> str | None:
        """The antimicrobial that a text names, or else its immunosuppressant if one is wanted."""
        code = antibiotic_code(name, self.site)
        return code or (medication_code(name, self.site) if self.wants_medications else None)

    def define_ventilation_spells(self) -> None:
        self.dictionary("mimic_ventilation", VentilationState)
        self.connection.execute(load_sql("sources/relational/ventilation_spells"))

    def expose_tables(self, folder: Path, **csv_options: str) -> None:
        """Make the view `raw_<name>` of each declared table, and note what the missing cost."""
        needed = self._empty_views()
        for name, table in needed.items():
            if not (table.kinds or find_table(folder, name)):
                raise InputError(f"{folder} has no {name} table, which is needed. Add its file.")
        found = expose(self.connection, folder, needed, self.options.date_order, **csv_options)
        for name, table in needed.items():
            if name not in found and table.cost:
                self.missing_tables.add(name)
                self.notes.append(f"There is no {name} table: {table.cost}.")
                self.absent.update(table.supplies)
        self.absent -= {code for name in found for code in needed[name].supplies}

    def expose_relations(self, relations: Mapping[str, str]) -> None:
        """As `expose_tables`, from relations that have some of the columns of some of them."""
        for name, table in self._empty_views().items():
            if name in relations:
                self.view(
                    f"raw_{name}", f"{_no_rows(table)} UNION ALL BY NAME FROM {relations[name]}"
                )

    def _empty_views(self) -> dict[str, DeclaredTable]:
        """Make an empty view of every declared table, and give those that are to be read."""
        tables = declared_tables(self.source)
        for name, table in tables.items():
            self.view(f"raw_{name}", _no_rows(table))
        return {name: one for name, one in tables.items() if one.is_needed(self.options.kinds)}

    def view(self, name: str, query: str) -> None:
        self.connection.execute(f"CREATE OR REPLACE TEMP VIEW {name} AS {query}")

    def sql(self, step: str, **values: object) -> str:
        return load_sql(f"sources/{self.source}/{self.source}_{step}", **values)

    def run(self, *steps: str, **values: object) -> None:
        for step in steps:
            self.connection.execute(self.sql(step, **values))

    def value(self, query: str) -> Any:
        [(answer,)] = self.connection.sql(query).fetchall()
        return answer

    def table(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """A temporary table. A column is text unless it holds numbers."""
        cells = [dict(zip(columns, row, strict=True)) for row in rows]
        types = {c: type(cell) for row in cells for c, cell in row.items() if cell is not None}
        stated = {identifier(c): SQL_TYPES.get(types.get(c, str), "VARCHAR") for c in columns}
        stored = store(self.connection, stated, cells)
        self.connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS FROM {stored}")

    def dictionary(self, name: str, kind: type[Any]) -> None:
        """One of the package's data tables, with the site's changes, under its own name."""
        rows = [vars(row) for row in self.site.table(name, kind)]
        self.table(name, list(rows[0]), (list(row.values()) for row in rows))

    def lookup(self, name: str, texts: str, meaning: Callable[[str], str | None]) -> None:
        """A table of `written` and `meaning` for each distinct text that a query gives."""
        written = distinct(self.connection, "written", f"({texts}) AS texts(written)")
        rows = [(text, meaning(text)) for text in written]
        self.table(name, ["written", "meaning"], rows)

    def routes(self, ways: str, names: str) -> None:
        """Look-ups of the routes that one query gives, and of those that another's names imply."""
        site = self.site
        self.lookup(f"{self.source}_routes", ways, lambda way: route_of(way, site))
        self.lookup(f"{self.source}_implied_routes", names, lambda name: route_in_name(name, site))

    def translation(
        self, sepsis_definition: str = "sepsis3", *, has_our_units: bool = True
    ) -> Translation:
        """Finish with the view `<source>_events`, and the notes that the step `notes` finds."""
        remarks = self.connection.sql(self.sql("notes")).fetchall()
        notes = (*self.notes, *(note for (note,) in remarks))
        relation, absent = f"{self.source}_events", frozenset(self.absent)
        return Translation(relation, notes, absent, sepsis_definition, has_our_units=has_our_units)

    def _define_matchers(self) -> None:
        """A macro `match_<use>(text)` for each use in the table of patterns.

        The patterns are written into it, since DuckDB compiles only a constant pattern once.
        """
        cases: dict[str, str] = defaultdict(str)
        for row in self.site.table("source_patterns", SourcePattern):
            is_found = f"regexp_matches(lower(written), {literal(row.pattern.pattern)})"
            cases[identifier(f"match_{row.use}")] += f"WHEN {is_found} THEN {literal(row.meaning)} "
        for name, whens in cases.items():
            self.connection.execute(
                f"CREATE OR REPLACE TEMP MACRO {name}(written) AS CASE {whens} END"
            )


def _no_rows(table: DeclaredTable) -> str:
    nulls = (f"NULL::{kind} AS {identifier(name)}" for name, kind in table.all_columns.items())
    return f"(SELECT {', '.join(nulls)} LIMIT 0)"
