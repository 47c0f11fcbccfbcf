"""Checked events as a MEDS folder."""

import json
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from febris.events.schema import Kind
from febris.events.vocabulary.drugs import antibiotics
from febris.events.vocabulary.variables import variables
from febris.io.database import Connection, load_sql
from febris.io.outputs import FolderFormat
from febris.site import Site
from febris.sources import Reading

FOLDER = FolderFormat("meds", "febris.json")

_MEDS_VERSION = "0.4.1"
_OF_A_DRUG = ("frequency", "indication")
_ROWS_PER_BATCH = 500_000
_CODES = pa.schema(
    [("code", pa.string()), ("description", pa.string()), ("parent_codes", pa.list_(pa.string()))]
)


def write_meds(connection: Connection, folder: Path, site: Site, reading: Reading) -> None:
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
