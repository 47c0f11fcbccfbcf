"""Telling a source's format, and what the module of each format hands back.

A source module has `matches(path) -> bool` and `translate(connection, path, options) ->
Translation`. It only renames, joins and converts; the checks that all sources share come after it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import get_args

from febris.errors import InputError
from febris.events.options import Format, ReadOptions
from febris.io.database import Connection
from febris.sources.table_files import Records, find_table, first_lines, path_of, unzipped

FORMATS: tuple[str, ...] = get_args(Format)  # in the order in which layouts are tried


@dataclass(frozen=True)
class Translation:
    # A view or table with the columns of the events table, typed or as text. Only `subject_id`,
    # `time` and `code` must be there, and a known unit may be left unconverted in `unit`.
    relation: str
    # What was missing or passed over and what that costs, in counts, with no patient's data.
    notes: tuple[str, ...] = ()
    # Codes that this source cannot supply, such as `gcs` when its table is missing.
    absent: frozenset[str] = frozenset()
    # "sepsis3", or where the source calls for it "sofa_rise" (ricu's) or "antibiotics_only".
    sepsis_definition: str = "sepsis3"
    # Names the row at a position. With it, a row that cannot be read is refused; without, counted.
    place: Callable[[int], str] | None = None
    # Without this, only times refuse it. Other faults are counted, and named in the answers.
    is_strict: bool = True
    # The relation scans as quickly as Parquet, so it is not copied. It needs a column `position`.
    lazy: bool = False
    # A number with no unit is known to be in ours, so it is not judged by age and neighbours.
    has_our_units: bool = False
    # Results that the relation leaves out, counted by name, for the site's dictionary to list.
    unused_tests: Mapping[str, int] = field(default_factory=dict)


def _module(name: str) -> ModuleType:
    module = "events_file" if name == "events" else name.replace("-", "_")
    return import_module(f"febris.sources.{module}")


def format_of(path: Path) -> str:
    """The format that a file or folder is laid out in."""
    if _is_mimic_iii(path):
        raise InputError(
            f"{path} is laid out as MIMIC-III, whose tables and items differ from MIMIC-IV's. "
            "Read it through a --mapping, which 'febris check' drafts."
        )
    for name in FORMATS:
        if _module(name).matches(path):
            return name
    if path.is_dir() and not any(path.glob("*.parquet")):
        raise InputError(
            f"{path} is not laid out as any of {', '.join(FORMATS)}. "
            "For tables of your own, 'febris check' drafts a --mapping. Or give --format."
        )
    return "events"


def _is_mimic_iii(folder: Path) -> bool:
    patients = find_table(folder, "patients")
    lines = first_lines(patients, ["subject_id"])[1] if patients else []
    return bool(lines and re.search(r"(?i)\brow_id\b.*\bdob\b", lines[0]))


def translated(
    connection: Connection, records: Records, options: ReadOptions
) -> tuple[str, Translation]:
    """The format of the records, and their rows before they are checked."""
    name = "events"
    if path := path_of(records):
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder.")
        records = unzipped(connection, path)
        name = options.format or ("events" if options.mapping else format_of(records))
    if options.mapping and name != "events":
        raise InputError(f"--mapping is for tables of your own, and {path} is read as {name}.")
    return name, _module(name).translate(connection, records, options)
