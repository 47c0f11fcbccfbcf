"""Records in any supported format, translated into the events table and checked."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import ModuleType

import duckdb

from febris.display.console import warn
from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.checking.in_database import Checked, check_table
from febris.events.checking.size_limits import MAX_HOURS, refuse_overlong_records
from febris.events.options import ReadOptions
from febris.events.record import SHARD_PATIENTS, Record, RecordShard, record_shards
from febris.events.schema import Event, Kind
from febris.events.unread import UNKNOWN_UNIT, UNUSABLE
from febris.io.database import Connection, connect, define, literal, one_of
from febris.site import SHIPPED, Site
from febris.sources.outcome import Reading, cannot_read
from febris.sources.table_files import Records, find_table, first_lines, name_of, path_of, unzipped
from febris.sources.translation import Translation
from febris.sources.usual_delay import with_usual_delay

__all__ = [
    "FORMATS",
    "Reading",
    "Records",
    "Source",
    "format_of",
    "load_events",
    "name_of",
    "open_source",
    "path_of",
    "read_records",
    "translated",
]

# Each format's module, in the order in which layouts are tried.
FORMATS = {
    "events": "events_file",
    "mimic-iv": "mimic_iv",
    "meds": "meds",
    "eicu": "eicu",
    "amsterdam": "amsterdam",
    "omop": "omop",
    "phenopackets": "phenopackets",
    "fhir": "fhir",
}
# A repeat of these changes no result, and there may be a hundred million of them.
_REPEATS_HARMLESS = {Kind.DIAGNOSIS, Kind.STATIC}


def _module(name: str) -> ModuleType:
    return import_module(f"febris.sources.{FORMATS[name]}")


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


def load_events(
    connection: Connection, records: Records, options: ReadOptions | None = None
) -> Reading:
    """Make the view `events`, of checked events, on a connection from `database.connect`."""
    options, path = options or ReadOptions(), Path(name_of(records))
    try:
        name, source = translated(connection, records, options)
        checked = check_table(
            connection,
            source.relation,
            options,
            source.place,
            source.lazy,
            source.has_our_units,
            source.is_strict,
        )
        select = f"FROM {checked.relation}"
        if name == "events":
            if not checked.tally.codes:
                raise InputError(f"{path} has a header but no rows.")
            select = _without_repeats(connection, checked, options, path)
        if options.is_study and Kind.MICROBIOLOGY in checked.tally.kinds.values():
            select, assumed = with_usual_delay(connection, select, options.site)
            source = replace(source, notes=(*source.notes, *assumed))
    except duckdb.Error as error:
        raise cannot_read(path, error) from error
    connection.execute(f"CREATE OR REPLACE TEMP VIEW events AS {select}")
    return Reading.of(name, source, checked, options)


def _without_repeats(
    connection: Connection, checked: Checked, options: ReadOptions, path: Path
) -> str:
    """A file's repeated rows are slips. A database's are not: two drains may each give 50 mL."""
    kinds = (options.kinds - _REPEATS_HARMLESS).intersection(checked.tally.kinds.values())
    if not kinds:
        return f"FROM {checked.relation}"
    matters = one_of("kind", kinds)
    # Even a column of NULLs slows this down.
    filled = ", ".join(name for name in Event._fields if name not in checked.empty)
    distinct = f"SELECT DISTINCT {filled} FROM {checked.relation} WHERE {matters}"
    distinct = define(connection, distinct, "TABLE")
    if checked.tally.rows_of(*kinds) > MAX_HOURS:
        refuse_overlong_records(connection, distinct, path)
    return f"FROM {checked.relation} WHERE NOT {matters} UNION ALL BY NAME FROM {distinct}"


@dataclass(frozen=True)
class Source:
    """An open source. Its checked events are the view `events` of `connection`."""

    path: Path  # or for a table in memory, its name in messages
    connection: Connection
    reading: Reading
    site: Site
    timezone: str | None = None

    def subjects(self, most: int) -> list[str]:
        listing = f"SELECT DISTINCT subject_id FROM events ORDER BY 1 LIMIT {most}"
        return [subject for (subject,) in self.connection.sql(listing).fetchall()]

    def records(self, subject: str | None = None) -> Iterator[Record]:
        """Each patient's record in order of `subject_id`, or one patient's."""
        return chain.from_iterable(self.shards(subject))

    def shards(
        self, subject: str | None = None, size: int = SHARD_PATIENTS
    ) -> Iterator[RecordShard]:
        """The same records, a few patients at a time."""
        chosen = "true" if subject is None else f"subject_id = {literal(subject)}"
        stream = record_shards(self.connection, f"(FROM events WHERE {chosen})", self.site, size)
        if (first := next(stream, None)) is None:
            whom = "patient" if subject is None else f"patient {quoted(subject)}"
            raise InputError(f"{self.path} has no {whom}.")
        if subject is not None and self.reading.format == "events":
            self._refuse_unknown_unit(*first)
        for shard in chain([first], stream):
            yield replace(shard, timezone=self.timezone)

    def _refuse_unknown_unit(self, record: Record) -> None:
        """The one patient who is asked about is refused as a file of their own would be."""
        for text, time in zip(record.columns["text_value"], record.columns["time"], strict=True):
            if text and UNKNOWN_UNIT in text:
                when = f" at {time.item():%Y-%m-%d %H:%M}" if time.item() else ""
                place = f"{self.path}, patient {quoted(record.subject_id)}{when}"
                raise InputError(f"{place}: {text.removeprefix(UNUSABLE)}")


@contextmanager
def open_source(
    records: Records,
    options: ReadOptions | None = None,
    *,
    quiet: bool = False,
    watch: Callable[[Connection], AbstractContextManager[object]] = nullcontext,
) -> Iterator[Source]:
    """The one way in. Unless `quiet`, what was passed over goes to standard error.

    `watch` is entered for as long as the reading takes, to show its progress.
    """
    options = options or ReadOptions()
    with connect() as connection:
        with watch(connection):
            reading = load_events(connection, records, options)
        for note in () if quiet else reading.notes:
            warn(note)
        site = site_for_source(options.site, reading.sepsis_definition)
        yield Source(Path(name_of(records)), connection, reading, site, options.timezone)


def site_for_source(site: Site, sepsis_definition: str) -> Site:
    """The site, laid over the definition of sepsis that a source calls for."""
    if sepsis_definition == Translation.sepsis_definition:
        return site
    row = {"name": "sepsis_definition", "value": sepsis_definition}
    return SHIPPED.changed({"definitions": [row]}).overlaid(site)


def read_records(path: Records, options: ReadOptions | None = None) -> Iterator[Record]:
    """Each patient's record, in order of `subject_id`. What was passed over goes to stderr."""
    with open_source(path, options) as source:
        yield from source.records()
