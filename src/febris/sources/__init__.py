"""Records in any supported format, translated into the events table and checked."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from febris.display.console import warn
from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.checking.in_database import Checked, check_table
from febris.events.options import ReadOptions
from febris.events.record import SHARD_PATIENTS, Record, RecordShard, record_shards
from febris.events.schema import Event, Kind
from febris.events.unread import UNKNOWN_UNIT, UNUSABLE
from febris.io.database import Connection, connect, define, literal, load_sql, one_of
from febris.site import SHIPPED, Site
from febris.sources.outcome import Reading as Reading
from febris.sources.outcome import explaining_errors
from febris.sources.small_files import small_file_records
from febris.sources.table_files import Records as Records
from febris.sources.table_files import name_of as name_of
from febris.sources.table_files import path_of as path_of
from febris.sources.translation import Translation, translated

# What one patient may have in an events file. Hours are those in which anything happened, and not
# the span: a birth or an old result decades back is normal.
_MAX_ROWS, _MAX_HOURS = 2_000_000, 3 * 365 * 24
# A repeat of these changes no result, and there may be a hundred million of them.
_REPEATS_HARMLESS = {Kind.DIAGNOSIS, Kind.STATIC}


def load_events(
    connection: Connection, records: Records, options: ReadOptions | None = None
) -> Reading:
    """Make the view `events`, of checked events, on a connection from `database.connect`."""
    options, path = options or ReadOptions(), Path(name_of(records))
    with explaining_errors(path):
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
            select, assumed = _with_usual_delay(connection, select, options.site)
            source = replace(source, notes=(*source.notes, *assumed))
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
    events, rows = f"FROM {checked.relation}", f"(FROM {checked.relation} WHERE {matters})"
    # Most files have none, which their rows' hashes show far sooner.
    counts = f"count(*) AS n, count(DISTINCT hash({filled})) AS unlike"
    [(has_repeats, is_long)] = connection.sql(
        f"SELECT bool_or(unlike < n), max(n) > {_MAX_HOURS} "
        f"FROM (SELECT {counts} FROM {rows} GROUP BY subject_id)"
    ).fetchall()
    if has_repeats:
        rows = define(connection, f"SELECT DISTINCT {filled} FROM {rows}", "TABLE")
        events += f" WHERE NOT {matters} UNION ALL BY NAME FROM {rows}"
    if is_long:
        _refuse_overlong_records(connection, rows, path)
    return events


def _refuse_overlong_records(connection: Connection, events: str, path: Path) -> None:
    large = f"SELECT subject_id FROM {events} GROUP BY ALL HAVING count(*) > {_MAX_HOURS}"
    for subject, rows, hours in connection.sql(
        f"SELECT subject_id, count(*), count(DISTINCT date_trunc('hour', time)) FROM {events} "
        f"WHERE subject_id IN ({large}) GROUP BY ALL ORDER BY ALL"
    ).fetchall():
        if rows > _MAX_ROWS or hours > _MAX_HOURS:
            raise InputError(
                f"{path}: patient {quoted(subject)} has {rows:,} rows in {hours:,} different "
                f"hours, and the limit is {_MAX_ROWS:,} rows in {_MAX_HOURS:,} hours.\n"
                "Check that subject_id tells patients apart, or export a shorter period."
            )


def _with_usual_delay(connection: Connection, events: str, site: Site) -> tuple[str, list[str]]:
    """A study must not know a culture's result at the moment that it was drawn. Gives a note."""
    from febris.sources.relational import SourceSettings

    hours = site.settings("source_settings", SourceSettings).culture_delay_hours
    query = load_sql("sources/usual_delay", events=events, minutes=round(60 * hours))
    delayed = define(connection, query, "TABLE")
    [(count,)] = connection.sql(f"SELECT count(*) FROM {delayed} WHERE is_undated").fetchall()
    if not count:
        return events, []
    others = f"FROM ({events}) WHERE kind <> 'microbiology'"
    return f"{others} UNION ALL BY NAME SELECT * EXCLUDE (is_undated) FROM {delayed}", [
        f"Results of cultures with no available_time ({count:,}) are assumed to be reported "
        f"{hours:g} hours after sampling, the usual delay."
    ]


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


def read_shards(
    records: Records,
    options: ReadOptions,
    subject: str | None = None,
    size: int = SHARD_PATIENTS,
    *,
    quiet: bool = False,
) -> Iterator[Iterable[Record]]:
    """As `Source.shards`, for a caller that needs no database. A small file then starts none."""
    if few := small_file_records(records, options, subject):
        yield from (few[start : start + size] for start in range(0, len(few), size))
        return
    with open_source(records, options, quiet=quiet) as source:
        yield from source.shards(subject, size)


def read_records(path: Records, options: ReadOptions | None = None) -> Iterator[Record]:
    """Each patient's record, in order of `subject_id`. What was passed over goes to stderr."""
    for shard in read_shards(path, options or ReadOptions()):
        yield from shard
