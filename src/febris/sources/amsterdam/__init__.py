"""AmsterdamUMCdb, as its legacy tables (1.0.2) or as its OMOP release (1.5.0)."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from febris.events.options import ReadOptions
from febris.events.schema import Kind
from febris.io.database import Connection, connect
from febris.sources import omop
from febris.sources.relational import Workbench
from febris.sources.relational.declared import DeclaredTable, expose
from febris.sources.table_files import find_table
from febris.sources.translation import Translation

_LEGACY_TABLES = ("numericitems", "drugitems", "listitems")
# The columns in which the OMOP release shows whose it is.
_SIGNATURES = {
    "cdm_source": ("cdm_source_name", "(?i)Amsterdam ?(UMCdb|University Medical Centers Database)"),
    "visit_occurrence": ("visit_source_value", "^(IC|MC|IC&MC|MC&IC)$"),
}
_ABSENT = frozenset({"susceptibility", "allergy"})
_NOTE = (
    "AmsterdamUMCdb has no culture results or allergies, and gives age and size in bands. "
    "Its surveillance cultures are left out."
)


@dataclass(frozen=True)
class AmsterdamItem:
    item: str  # the table, the item's id and any answer's, as in `listitems:6732:1`
    code: str | None = None
    unit_id: int | None = None
    unit: str | None = None
    value: str | None = None


@dataclass(frozen=True)
class AmsterdamBand:
    band: str
    value: float


def matches(path: Path) -> bool:
    return _is_legacy(path) or _is_omop_release(path)


def translate(connection: Connection, path: Path, options: ReadOptions) -> Translation:
    if _is_legacy(path) or not omop.matches(path):
        bench = Workbench(connection, options, "amsterdam")
        # DuckDB has no Windows-1252. If it sniffs nothing, it decodes only the columns in use.
        bench.expose_tables(path, auto_detect="false")
        bench.dictionary("amsterdam_items", AmsterdamItem)
        bench.dictionary("amsterdam_bands", AmsterdamBand)
        bench.run("events")
        source = bench.translation()
    else:
        # Its conditions are SNOMED concepts with Dutch names, and have no ICD code.
        options = replace(options, kinds=options.kinds - {Kind.DIAGNOSIS, Kind.ALLERGY})
        source = omop.translate(connection, path, options, is_monitored=True)
    definition = "antibiotics_only" if source.sepsis_definition != "sepsis3" else "sofa_rise"
    notes, absent = (_NOTE, *source.notes), source.absent | _ABSENT
    return replace(source, notes=notes, absent=absent, sepsis_definition=definition)


def _is_legacy(path: Path) -> bool:
    return any(find_table(path, name) for name in _LEGACY_TABLES)


def _is_omop_release(path: Path) -> bool:
    """By the name in `cdm_source`, or where that is not given by the units that visits are in."""
    if not omop.matches(path):
        return False
    # If a table is damaged, reading it as plain OMOP will say so.
    with connect() as connection, suppress(duckdb.Error):
        for table, (column, pattern) in _SIGNATURES.items():
            if expose(connection, path, {table: DeclaredTable({}, optional={column: "VARCHAR"})}):
                texts = connection.sql(f"FROM raw_{table} LIMIT 1000").fetchall()
                if fits := [bool(re.search(pattern, text)) for (text,) in texts if text]:
                    return all(fits)
    return False
