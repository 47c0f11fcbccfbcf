"""A small, faultless events file is checked in memory, which saves a third of a command's time."""

import csv
from collections import defaultdict
from dataclasses import replace

from febris.errors import InputError
from febris.events.checking.columns import COLUMNS, REQUIRED
from febris.events.checking.in_memory import checked_events
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.events.schema import Event, Kind
from febris.events.unread import LEFT_OUT, PREFIXES, UNREAD
from febris.sources.table_files import Records, path_of

_SMALL_BYTES = 300_000


def small_file_records(
    records: Records, options: ReadOptions, subject: str | None = None
) -> list[Record]:
    """Empty for any other input. The database reads that, and words every warning and refusal."""
    is_plain = not (options.mapping or options.recent or options.is_study)
    path = path_of(records)
    if not (is_plain and options.format in (None, "events") and path and path.suffix == ".csv"):
        return []
    try:
        if path.stat().st_size > _SMALL_BYTES:
            return []
        with path.open(encoding="utf-8-sig", newline="") as file:
            headers, *rows = csv.reader(file, skipinitialspace=True, strict=True)
        if not {*REQUIRED} <= {*headers} <= {*COLUMNS} or len({*headers}) < len(headers):
            return []
        cells = (dict(zip(headers, row, strict=True)) for row in rows if row)
        events = checked_events(cells, replace(options, tolerated_share=0))
    except (OSError, ValueError, csv.Error, InputError):
        return []
    if events.has_offsets or any(map(_needs_a_warning, events)):
        return []
    by_subject = defaultdict(list)
    for event in events:
        by_subject[event.subject_id].append(event)
    chosen = (name for name in sorted(by_subject) if subject in (None, name))
    found = (Record.from_events(by_subject[name]) for name in chosen)
    return [replace(record, site=options.site, timezone=options.timezone) for record in found]


def _needs_a_warning(event: Event) -> bool:
    text = event.text_value or ""
    is_empty = event.kind == Kind.MEASUREMENT and event.numeric_value is None and not text
    return is_empty or event.code in (UNREAD, LEFT_OUT) or text.startswith(PREFIXES)
