"""What is known of children from outside the records: a list of labels, or a clinic's reviews."""

import csv
import io
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, time
from pathlib import Path
from typing import NamedTuple, Self

from febris.display.prose import counted, listing, quoted
from febris.errors import InputError
from febris.events.checking.cells import FORMULA_GUARD, cleaned, trimmed
from febris.events.checking.times import Clock
from febris.events.options import ReadOptions
from febris.events.vocabulary.variables import folded
from febris.io.database import Connection, literal
from febris.io.outputs import replacing_file
from febris.io.text_files import open_text
from febris.sources import Records, path_of
from febris.sources.events_file.sheets import open_sheet

DIAGNOSED, DISMISSED, REFERRED, OPEN = STATUSES = ("diagnosed", "dismissed", "referred", "open")
# Format 1 had the first five columns. Each row gives its own format, so one file can hold both.
REVIEW_COLUMNS = ("subject_id", "status", "date", "category", "note", "reviewer", "shown", "format")
REVIEW_FORMAT = 2
# The headers that each cell may have, folded. The first that the file has is the one that counts.
ID_HEADERS = ("subjectid", "patientid", "id", "subject", "patient", "mrn")
_HEADERS = {
    "id": ID_HEADERS,
    "status": ("case", "iscase", "status", "review", "decision", "label", "outcome", "group"),
    "cluster": ("cluster", "pmid"),
    "date": ("date", "reviewdate", "reviewed", "reviewedon", "time"),
    **{name: (name,) for name in ("category", "note", "reviewer", "shown", "format")},
}
_WORDS = {status: status for status in STATUSES}
_WORDS |= dict.fromkeys(["case", "1", "true", "yes", "y", "confirmed"], DIAGNOSED)
_WORDS |= dict.fromkeys(["control", "0", "false", "no", "n", "dismiss"], DISMISSED)
_WORDS |= {"refer": REFERRED, "reopened": OPEN, "": OPEN}
# A spreadsheet would run a cell that starts like a formula; an apostrophe makes it text.
FORMULA = r"^([=+@\t\r-])"
_UNDATED = "a review needs a date, so that febris can tell what has happened since."
_LONGEST_WAIT = 30  # seconds, for another program that is writing the review file


class Shown(NamedTuple):
    """A child's row of a list, as the reviewer saw it. A review covers this and nothing else."""

    last_seen: date | None
    risk: float
    names: frozenset[str]  # of findings and alerts

    @classmethod
    def read(cls, cell: str) -> Self:
        try:
            day, risk, *names = cell.split(";")
            if not 0 <= float(risk) <= 1:
                raise ValueError(risk)
            return cls(date.fromisoformat(day) if day else None, float(risk), frozenset(names))
        except ValueError:
            raise InputError(f"{quoted(cell)} is not a list's 'evidence' cell.") from None

    def __str__(self) -> str:
        return ";".join([str(self.last_seen or ""), f"{self.risk:.6g}", *sorted(self.names)])


class Label(NamedTuple):
    status: str  # a case is diagnosed, and a control dismissed
    category: str | None = None
    cluster: str | None = None  # patients who are not independent, as those of one paper or family
    written: datetime | None = None  # when the review was made; a date alone is the day's end
    note: str | None = None
    reviewer: str | None = None
    shown: Shown | None = None
    format: int = 1
    fault: str | None = None  # why the row cannot be read. It then counts as open.

    @property
    def time(self) -> datetime | None:
        """On the clock of the records, whose dates may have been shifted past today."""
        seen = self.shown and self.shown.last_seen
        if seen and self.written and seen > self.written.date():
            return datetime.combine(seen, time.max)
        return self.written

    def __str__(self) -> str:
        if self.fault or not self.written:
            return "unreadable" if self.fault else self.status
        has_time = self.written.time() != time.max
        words = f"{self.status} {self.written:{'%Y-%m-%d %H:%M' if has_time else '%Y-%m-%d'}}"
        words += f" by {self.reviewer}" if self.reviewer else ""
        return f"{words}: {self.note}" if self.note else words


def record_review(
    path: str | Path,
    subject_id: str,
    status: str,
    *,
    on: date | None = None,
    category: str = "",
    note: str = "",
    reviewer: str = "",
    shown: str = "",
) -> str:
    """Add a row to a review file, making it if need be, and give the row.

    `shown` is the child's `evidence` cell in the list that was reviewed. `on` is by default now.
    """
    if status not in STATUSES:
        raise InputError(f"A review is {listing(STATUSES, 'or')}, not {quoted(status)}.")
    when = on or datetime.now().replace(microsecond=0)
    note, reviewer = (" ".join(text.split()) for text in (note, reviewer))
    values = [subject_id, status, when, category, note, reviewer, shown and Shown.read(shown)]
    cells = dict(zip(REVIEW_COLUMNS, map(str, [*values, REVIEW_FORMAT]), strict=True))
    with _rewriting(Path(path)) as lines:
        lines[:1] = lines[:1] or [",".join(REVIEW_COLUMNS)]
        separator = next((mark for mark in ";\t" if mark in lines[0]), ",")
        headers = list(map(folded, next(csv.reader(lines[:1], delimiter=separator))))
        if not {"subjectid", "status", "date"}.issubset(headers):
            raise InputError(
                f"{path} is not a review file that febris can add to: it must be CSV, with "
                "subject_id, status and date in its first row."
            )
        added = [name for name in cells if folded(name) not in headers]
        lines[0] = separator.join([lines[0], *added])
        safe = {folded(name): re.sub(FORMULA, r"'\1", cell) for name, cell in cells.items()}
        row = io.StringIO()
        csv.writer(row, delimiter=separator).writerow(safe.get(h, "") for h in headers + added)
        lines.append(row.getvalue().removesuffix("\r\n"))
    return lines[-1]


def undo_review(path: Path, row: str) -> None:
    """Take out a row that `record_review` gave, so that the mark before it is in force again."""
    with _rewriting(path) as lines:
        if row not in lines[1:]:
            raise InputError("That mark is no longer in the review file. Review the child again.")
        lines.pop(len(lines) - 1 - lines[::-1].index(row))


@contextmanager
def _rewriting(path: Path) -> Iterator[list[str]]:
    """Its lines, to change. The file is replaced whole, so a full disk leaves no half of a row."""
    from filelock import FileLock

    path = path.resolve()
    with FileLock(path.with_name(f".{path.name}.lock"), timeout=_LONGEST_WAIT):
        text = ""
        if path.exists() and path.stat().st_size:
            try:
                with open_text(path) as file:
                    text = file.read().strip("\n")
            except UnicodeError:
                raise InputError(f"{path} is not a review file in CSV.") from None
        lines = text.split("\n") if text else []
        yield lines
        # A new file is its owner's alone. One that a clinic has shared stays shared.
        with replacing_file(path) as draft:
            draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
            before = path.stat() if path.exists() else None
        if before:
            with suppress(PermissionError):
                os.chown(path, -1, before.st_gid)
                path.chmod(before.st_mode)


def find_columns(
    connection: Connection, table: Records, headers: Mapping[str, Sequence[str]]
) -> tuple[str, dict[str, str]]:
    """A table's scan, and as text each cell that it has under one of that cell's folded headers."""
    if (path := path_of(table)) and not path.exists():
        raise InputError(f"{path}: there is no such file.")
    known = {header for own in headers.values() for header in own}
    sheet = open_sheet(connection, table, lambda row: len(known.intersection(map(folded, row))))
    columns = {folded(header): f"({cell})::VARCHAR" for header, cell in reversed(sheet.columns)}
    found = {name: [columns[h] for h in own if h in columns] for name, own in headers.items()}
    return sheet.scan, {name: cells[0] for name, cells in found.items() if cells}


def id_in(cell: str) -> str:
    """SQL for an id, less the apostrophe that keeps a spreadsheet from running it."""
    return rf"regexp_replace(trim({cell}), {literal(FORMULA_GUARD)}, '\1')"


def read_labels(
    connection: Connection, path: Path, categories: Collection[str], options: ReadOptions
) -> dict[str, Label]:
    """Each child's label. A row that cannot be read is refused, unless a later one replaces it."""
    labels = _in_force(path, _rows(connection, path, categories, options, needs_date=False))
    for subject, label in labels.items():
        if label.fault:
            raise InputError(f"{path}, patient {quoted(subject)}: {label.fault}")
    return labels


def read_reviews(
    connection: Connection,
    path: Path,
    categories: Collection[str],
    options: ReadOptions,
    at: datetime | None = None,
) -> dict[str, Label]:
    """Each child's review as it stood on the day of `at`. A bad row harms only that child."""
    rows = [
        (subject, label if label.time or label.status == OPEN else Label(OPEN, fault=_UNDATED))
        for subject, label in _rows(connection, path, categories, options, needs_date=True)
        if not (at and label.time and label.time.date() > at.date())
    ]
    return _in_force(path, rows)


def _in_force(path: Path, rows: Iterable[tuple[str, Label]]) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    for subject, label in rows:
        above = labels.setdefault(subject, label)
        # Clocks differ, so a reopening, or a row that febris added since, never loses on its date.
        is_reopened = label.status == OPEN and label.time
        if above.fault or label.fault or is_reopened or label.format > above.format:
            labels[subject] = label
        elif above.written and label.written:
            labels[subject] = label if label.written >= above.written else above
        elif OPEN in (above.status, label.status) and (above.written or label.written):
            labels[subject] = label
        elif above[:3] != label[:3]:
            advice = "Keep one, or give each a date."
            raise InputError(f"{path}, patient {quoted(subject)}: two rows disagree. {advice}")
    return labels


def _rows(
    connection: Connection,
    path: Path,
    categories: Collection[str],
    options: ReadOptions,
    needs_date: bool,
) -> Iterator[tuple[str, Label]]:
    scan, cells = find_columns(connection, path, _HEADERS)
    if "id" not in cells or not cells.keys() & {"status", "category"}:
        raise InputError(f"{path} needs the column subject_id, and case, status or category.")
    if needs_date and "date" not in cells:
        raise InputError(f"{path} has no column date: {_UNDATED}")
    select = ", ".join(cells.get(name, "NULL") for name in _HEADERS)
    rows = connection.sql(f"SELECT {select} FROM {scan}").fetchall()
    clock, times = Clock.reading([day for _, _, _, day, *_ in rows if day], options)
    for written_id, status, cluster, day, category, note, reviewer, shown, version in rows:
        if not (subject := trimmed(written_id or "")) or folded(subject) in ID_HEADERS[:2]:
            continue
        number = int(match[1]) if (match := re.fullmatch(r"(\d{1,4})(\.0)?", version or "")) else 1
        if shown and number > REVIEW_FORMAT:
            raise InputError(f"{path} has reviews in format {number}. Upgrade febris.")
        if "status" not in cells:
            status = DIAGNOSED if cleaned(category) else DISMISSED
        try:
            if (written := times.get(day)) == datetime.min:
                raise InputError(f"the date {clock.complaint(day)}")
            if written and (written := clock.on_wall(written)).time() == time.min:
                written = datetime.combine(written, time.max)
            verdict = _status(cleaned(status) or ""), _category(cleaned(category), categories)
            seen = Shown.read(shown.strip()) if cleaned(shown) else None
            remarks = cleaned(note), cleaned(reviewer)
            yield subject, Label(*verdict, cleaned(cluster), written, *remarks, seen, number)
        except InputError as error:
            yield subject, Label(OPEN, fault=str(error))


def strangers_named(count: int, of: int) -> str:
    return (
        f"{counted(count, 'patient')} whom the records do not hold, of {of:,}. Ids must match "
        "exactly: a spreadsheet turns 007 into 7."
    )


def _status(cell: str) -> str:
    word = folded(re.sub(r"^([01])[.,]0+$", r"\1", cell))
    if word not in _WORDS or (word.isdigit() and not cell[0].isdigit()):
        wanted = listing(["case", "control", *STATUSES], "or")
        raise InputError(f"write {wanted}, not {quoted(cell)}.")
    return _WORDS[word]


def _category(cell: str | None, categories: Collection[str]) -> str | None:
    name = cell and next((name for name in categories if folded(name) == folded(cell)), None)
    if cell and not name:
        raise InputError(f"{quoted(cell)} is not {listing(categories, 'or')}.")
    return name or None
