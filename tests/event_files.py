"""Small events files for tests, and what reading them gives."""

import csv

from febris.events.options import ReadOptions
from febris.sources import open_source

HEADER = "subject_id,time,code,numeric_value,text_value,unit,end_time,available_time"


def write_rows(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_events(path, rows):
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return write_rows(path, [columns, *([row.get(name) for name in columns] for row in rows)])


def write_lines(folder, *lines, header=HEADER):
    path = folder / "events.csv"
    path.write_text("\n".join([header, *lines]) + "\n", encoding="utf-8")
    return path


def events_in(path, **options):
    """As the database reads them, however small the file."""
    with open_source(path, ReadOptions(**options)) as source:
        return [event for record in source.records() for event in record.rows(*record.codes)]
