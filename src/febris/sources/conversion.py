"""Writing any source as an events file or a MEDS folder."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from febris.display.console import warn
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.record import EVENT_SCHEMA
from febris.events.schema import Kind
from febris.events.vocabulary.drugs import antibiotics
from febris.events.vocabulary.variables import variables
from febris.io.database import Connection, literal, load_sql
from febris.io.outputs import FileFormat, has_columns
from febris.site import Site
from febris.sources import Reading, Records, open_source, path_of
from febris.sources.meds import FOLDER
from febris.sources.outcome import explaining_errors

_COLUMNS = [name for name in EVENT_SCHEMA.names if name != "kind"]
# Files that were written before doses were read lack the last two.
_FILE = FileFormat("a file of events", (".csv", ".parquet"), has_columns(*_COLUMNS[:-2]))
_MEDS_VERSION = "0.4.1"
_OF_A_DRUG = ("frequency", "indication")
_ROWS_PER_BATCH = 500_000
_CODES = pa.schema(
    [("code", pa.string()), ("description", pa.string()), ("parent_codes", pa.list_(pa.string()))]
)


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
                _write_meds(connection, draft, options.site, reading)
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


def _write_meds(connection: Connection, folder: Path, site: Site, reading: Reading) -> None:
    """Write the relation `events` into an empty folder."""
    (folder / "data").mkdir()
    (folder / "metadata").mkdir()
    rows = connection.sql(load_sql("sources/meds/meds_writing"))
    batches = rows.to_arrow_reader(_ROWS_PER_BATCH)
    text = batches.schema.get_field_index("text_value")
    schema = batches.schema.set(text, pa.field("text_value", pa.large_string()))
    used: set[str] = set()
    with pq.ParquetWriter(folder / "data" / "0.parquet", schema, compression="zstd") as shard:
        for batch in batches:
            shard.write_batch(batch.cast(schema))
            used.update(batch["code"].unique().to_pylist())
    codes = pa.Table.from_pylist([_described(code, site) for code in sorted(used)], _CODES)
    pq.write_table(codes, folder / "metadata" / "codes.parquet")
    dataset = {
        "etl_name": "febris",
        "etl_version": version("febris"),
        "meds_version": _MEDS_VERSION,
        "raw_source_id_columns": ["source_subject_id", "stay_id", "specimen_id", "isolate_id"],
        "code_modifier_columns": ["comparator", "route", "specimen", "organism", "antibiotic"],
        "other_extension_columns": ["exact_value", "end_time", "available_time", *_OF_A_DRUG],
    }
    (folder / "metadata" / "dataset.json").write_text(json.dumps(dataset, indent=1), "utf-8")
    kept = {"absent": sorted(reading.absent), "sepsis_definition": reading.sepsis_definition}
    FOLDER.write_manifest(folder, kept)


def _described(code: str, site: Site) -> dict[str, object]:
    if variable := variables(site).get(code):
        label = f"{variable.label} ({variable.unit})" if variable.unit else variable.label
        loincs = variable.loinc[:1] if variable.kind == Kind.MEASUREMENT else ()
        return {"code": code, "description": label, "parent_codes": [f"LOINC/{c}" for c in loincs]}
    if drug := antibiotics(site).get(code):
        parents = [f"ATC/{atc}" for atc in drug.atc[:1]]
        return {"code": code, "description": drug.label, "parent_codes": parents}
    return {"code": code, "parent_codes": []}
