"""Writing any source as an events file or a MEDS folder."""

from dataclasses import dataclass
from pathlib import Path

from febris.display.console import warn
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.schema import EVENT_SCHEMA
from febris.events.vocabulary.variables import variables
from febris.io.database import Connection, literal
from febris.io.outputs import FileFormat, has_columns
from febris.site import Site
from febris.sources import Records, open_source, path_of
from febris.sources.meds.writing import FOLDER, write_meds
from febris.sources.outcome import explaining_errors

_COLUMNS = [name for name in EVENT_SCHEMA.names if name != "kind"]
# Files that were written before doses were read lack the last two.
_FILE = FileFormat("a file of events", (".csv", ".parquet"), has_columns(*_COLUMNS[:-2]))


@dataclass(frozen=True)
class Converted:
    patients: int
    events: int


def convert(
    source: Records, out: str | Path, options: ReadOptions | None = None, *, meds: bool = False
) -> Converted:
    """Write a source's checked events, in febris's own codes and units, as a file or as MEDS."""
    out, options = Path(out), options or ReadOptions()
    _check_target(path_of(source), out, options, meds)
    with open_source(source, options) as opened, explaining_errors(opened.path):
        connection, reading = opened.connection, opened.reading
        counting = "SELECT count(DISTINCT subject_id), count(*) FROM events"
        [(patients, events)] = connection.sql(counting).fetchall()
        if meds:
            with FOLDER.replacing(out) as draft:
                write_meds(connection, draft, options.site, reading)
        else:
            _write_file(connection, out, options.site)
    if not meds and reading.sepsis_definition != "sepsis3":
        warn(
            "An events file does not keep this source's definition of sepsis, so 'prepare' will "
            "find other stays in it. With --to meds the definition is kept."
        )
    return Converted(patients, events)


def _check_target(source: Path | None, out: Path, options: ReadOptions, meds: bool) -> None:
    if source and out.exists() and out.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{out} is the source or a part of it. Name another place to write.")
    if not meds and out.suffix.lower() not in _FILE.suffixes:
        raise InputError(f"{out}: name a file that ends in .csv or .parquet, or give --to meds.")
    (FOLDER if meds else _FILE).check_replaceable(out, source, options.mapping)


def _write_file(connection: Connection, out: Path, site: Site) -> None:
    file_format = out.suffix.lower().removeprefix(".")
    # A spreadsheet would run a cell that starts like a formula; an apostrophe makes it text.
    cells = ", ".join(
        f"regexp_replace({name}, '^([-=+@])', '''\\1') AS {name}"
        if file_format == "csv" and EVENT_SCHEMA.field(name).type == "string"
        else name
        for name in _COLUMNS
    )
    units = ", ".join(
        f"{literal(v.code)}: {literal(v.unit)}" for v in variables(site).values() if v.unit
    )
    unit = f"if(kind = 'antibiotic', 'mg', (MAP {{{units}}})[code])"
    unit = f"CASE WHEN numeric_value IS NOT NULL THEN {unit} END"
    with _FILE.replacing(out) as draft:
        connection.execute(
            f"COPY (SELECT {cells}, {unit} AS unit FROM events ORDER BY ALL NULLS FIRST) "
            f"TO {literal(draft)} (FORMAT {file_format})"
        )
