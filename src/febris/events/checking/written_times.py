"""The times of a table that are not plain ISO: each spelling is read once and joined back."""

from collections.abc import Callable
from datetime import datetime

from febris.errors import InputError
from febris.events.checking.cells import trimmed
from febris.events.checking.times import DAY_AND_MONTH, Clock, has_bare_time, mixed_zones
from febris.events.options import ReadOptions
from febris.events.schema import TIME_COLUMNS
from febris.io.database import Connection, define, distinct, occurs, spooled, store

# Names the row at a position, for a source that is refused when a row cannot be read.
Place = Callable[[int], str]

# Spellings are read by the hour and their minutes added after, so that there are few of them.
_MINUTES = r"([ T]\d\d?):([0-5]\d(?::[0-5]\d(?:\.\d+)?)?)"
_HOUR_TYPES = {"by_hour": "VARCHAR", "hour": "TIMESTAMP", "is_zoned": "BOOLEAN"}
_IS_UNREAD = f"hour = '{datetime.min}'"


def read_times(
    connection: Connection, cells: str, filled: set[str], options: ReadOptions, place: Place | None
) -> tuple[Clock, str]:
    """The table's clock, and its cells with every time read, or else `datetime.min`."""
    if not (names := [name for name in TIME_COLUMNS if f"{name}_text" in filled]):
        return Clock.reading([], options)[0], cells
    texts = " UNION ".join(f"SELECT DISTINCT {name}_text AS text FROM {cells}" for name in names)
    by_hour = rf"regexp_replace(left(text, 200), '{_MINUTES}', '\1:00')"
    texts = define(connection, f"SELECT text, {by_hour} AS by_hour FROM ({texts})", "TABLE")
    births = distinct(connection, f"regexp_extract(text_value, '^{DAY_AND_MONTH}')", cells)
    clock, written = Clock.reading(distinct(connection, "by_hour", texts), options, births)
    if not written:
        return clock, cells
    rows = (
        {"by_hour": text, "hour": str(clock.on_wall(hour)), "is_zoned": bool(hour.tzinfo)}
        for text, hour in written.items()
    )
    minutes = f"('0:' || nullif(regexp_extract(text, '{_MINUTES}', 2), ''))::INTERVAL"
    moment = f"if({_IS_UNREAD}, hour, coalesce(hour + {minutes}, hour)) AS moment"
    hours = store(connection, _HOUR_TYPES, rows)
    times = define(connection, f"SELECT *, {moment} FROM {texts} NATURAL JOIN {hours}", "TABLE")

    def written_as(condition: str) -> str:
        """The relation of the cells whose spelling meets the condition."""
        each = (
            f"SELECT subject_id, position, '{name}' AS name, {name}_text AS text FROM {cells} "
            f"WHERE {name}_text IN (SELECT text FROM {times} WHERE {condition})"
            for name in names
        )
        return f"({' UNION ALL '.join(each)})"

    def refusal(condition: str, complaint: Callable[[str], str]) -> InputError:
        first = (
            f"SELECT position, name, text FROM {written_as(condition)} ORDER BY 1, 2 DESC LIMIT 1"
        )
        [(position, name, text)] = connection.sql(first).fetchall()
        where = place(position) if place else "In the records"
        return InputError(f"{where}: {name} {complaint(trimmed(text))}")

    has_unread = datetime.min in written.values()
    if place and has_unread and is_widespread(connection, written_as(_IS_UNREAD), cells, options):
        raise refusal(_IS_UNREAD, clock.complaint)
    is_bare = " OR ".join(f"{name}::TIME <> '00:00'" for name in TIME_COLUMNS)
    has_offsets = clock.zone and not options.timezone
    if has_offsets and (has_bare_time(written.values()) or occurs(connection, cells, is_bare)):
        raise refusal("is_zoned", mixed_zones)
    read = ", ".join(f"coalesce({name}, of_{name}.moment) AS {name}" for name in names)
    joins = " ".join(
        f"LEFT JOIN {times} of_{name} ON of_{name}.text = {name}_text" for name in names
    )
    columns = f"cells.* EXCLUDE ({', '.join(f'{name}_text' for name in names)}) REPLACE ({read})"
    # They are stored, so that later scans need not join them again.
    return clock, spooled(connection, f"SELECT {columns} FROM {cells} AS cells {joins}")


def is_widespread(connection: Connection, faulty: str, rows: str, options: ReadOptions) -> bool:
    """Whether more of a table's patients have a fault than a file may."""
    [(touched,)], [(patients,)] = (
        connection.sql(f"SELECT count(DISTINCT subject_id) FROM {relation}").fetchall()
        for relation in (faulty, rows)
    )
    return bool(touched > options.tolerated_share * patients)
