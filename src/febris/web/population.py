"""A screened population that follows its source and its review file, and its patients' records."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.immune import Network, assess, record_review
from febris.immune.child.record import open_children
from febris.immune.population.engines import Engine
from febris.immune.population.profiles import CodedPopulation
from febris.immune.population.reviews import STATUSES, Label, Shown, read_reviews, undo_review
from febris.immune.population.worklist import Worklist
from febris.immune.screening import Screening, summary
from febris.immune.simulation import write_hospital
from febris.io.database import define, rolled_back, spooled
from febris.io.scratch import scratch_folder
from febris.io.stamps import file_stamp
from febris.web.records import in_page_words

PAGE_ROWS = 25
_GENES_SHOWN = 3

Subset = Literal["all", "listed", "urgent", "waiting", "dropped", "settled"]
_SUBSETS = {
    "all": pc.scalar(True),
    "listed": pc.field("on_list"),
    "urgent": pc.field("urgent"),
    "waiting": pc.field("standing").isin(["overdue", "hand_over"]),
    "dropped": pc.field("change") == "dropped",
    "settled": pc.field("standing").isin(STATUSES),
}


class ShownList(NamedTuple):
    table: pa.Table
    summary: Screening
    reviews: dict[str, Label]
    screened_at: datetime
    records_end: datetime | None
    warnings: list[str]
    problems: tuple[str, ...] = ()  # why it is not up to date


class Population:
    """With no source, a simulated hospital, whose marks last until the server stops."""

    def __init__(
        self,
        source: Path | None,
        network: Network,
        options: ReadOptions,
        reviews: Path | None = None,
    ) -> None:
        kept = ExitStack()
        weakref.finalize(self, kept.close)
        self._folder = folder = kept.enter_context(scratch_folder())
        if source is None:
            source, reviews = folder / "simulated-hospital.parquet", folder / "reviews.csv"
            options = ReadOptions(site=options.site)
            write_hospital(source, prevalence=network.prior, comorbidity=0.25)
        self._source, self._network, self._options = source, network, options
        self.reviews, self._lock = reviews, threading.RLock()
        self._stamps = file_stamp(source), file_stamp(reviews)
        self._problems: dict[str, str] = {}
        self._screen(None)
        self._shown = self._listed()

    def page(
        self, search: str, only: Subset, start: int
    ) -> tuple[ShownList, list[dict[str, Any]], int]:
        """The list, some of the patients whose id holds the text, and their number."""
        with self._lock:
            self._follow_files()
            shown = self._shown._replace(problems=tuple(self._problems.values()))
            named = pc.match_substring(pc.field("subject_id"), search, ignore_case=True)
            table = shown.table.filter(named & _SUBSETS[only])
            rows, genes = table.slice(start, PAGE_ROWS).to_pylist(), self._genes
            unranked = {row["subject_id"] for row in rows if row["evidence"]} - genes.keys()
            for record in self._worklist.population.records(unranked):
                best = assess(record, network=self._network).genes[:_GENES_SHOWN]
                genes[record.subject_id] = [candidate.gene for candidate in best]
        for row in rows:
            subject, cell = row["subject_id"], row["evidence"]
            seen = (
                Shown.read(cell) if cell else Shown(row["last_seen"], row["risk"] or 0, frozenset())
            )
            row |= {"genes": genes.get(subject), "mark": shown.reviews.get(subject), "shown": seen}
        return shown, rows, len(table)

    def record(self, subject: str) -> Record:
        with self._lock:
            if found := list(self._worklist.population.records([subject])):
                return found[0]
        raise InputError("The records hold no rows for that patient.")

    def review(self, subject: str, status: str, **details: Any) -> str:
        """Write the mark, and give its row, by which it can be undone."""
        if pc.index(self._shown.table["subject_id"], subject).as_py() < 0:
            raise InputError("The list has no such patient.")
        with self._writing() as path:
            return record_review(path, subject, status, **details)

    def undo(self, row: str) -> None:
        with self._writing() as path:
            undo_review(path, row)

    @contextmanager
    def _writing(self) -> Iterator[Path]:
        if self.reviews is None:
            raise InputError("This server was started without a review file.")
        try:
            yield self.reviews
        except OSError as error:
            cause = error.strerror or "the file is in use"
            raise InputError(f"Nothing was saved: {cause}.") from error

    def _screen(self, previous: Path | None) -> None:
        """Read the source into a copy, so that what is opened is what was screened."""
        started = datetime.now()
        with ExitStack() as stack:
            source = stack.enter_context(open_children(self._source, self._options, bool(previous)))
            connection = source.connection
            copy = spooled(connection, "FROM events")
            connection.execute(f"CREATE OR REPLACE TEMP VIEW events AS FROM {copy}")
            population = CodedPopulation(source, self._network, Engine(connection))
            worklist = Worklist(population, None, previous)
            worklist.answers = spooled(connection, f"FROM {worklist.answers}")
            weakref.finalize(worklist, stack.pop_all().close)
        self._worklist, self._screened_at, self._genes = worklist, started, dict[str, list[str]]()

    def _follow_files(self) -> None:
        # Stamped before they are read, so that a change during the reading is not missed.
        before = self._stamps
        self._stamps = file_stamp(self._source), file_stamp(self.reviews)
        if self._stamps[0] != before[0]:
            with self._noting_failure("The source", self._source):
                self._screen(self._as_previous())
        if self._stamps != before:
            with self._noting_failure("The review file", self.reviews):
                try:
                    self._shown = self._listed()
                except (InputError, OSError):
                    self._shown = self._listed({})  # Marks that cannot be read hide nobody.
                    raise

    @contextmanager
    def _noting_failure(self, name: str, path: Path | None) -> Iterator[None]:
        self._problems.pop(name, None)
        try:
            yield
        except (InputError, OSError, duckdb.Error) as error:
            cause = in_page_words(str(error).replace(str(path), name))
            effect = "this list is not up to date" if path == self._source else "no mark is applied"
            self._problems[name] = f"{name} has changed and cannot be read, so {effect}. {cause}"

    def _as_previous(self) -> Path:
        """A child who was dropped counts as listed, and so stays in sight while the server runs."""
        table, path = self._shown.table, self._folder / "previous.parquet"
        is_dropped = pc.fill_null(pc.equal(table["change"], "dropped"), False)
        listed = pc.or_(table["on_list"], is_dropped)
        pq.write_table(table.drop_columns("on_list").append_column("on_list", listed), path)
        return path

    def _listed(self, reviews: dict[str, Label] | None = None) -> ShownList:
        worklist, path = self._worklist, self.reviews
        end = datetime(1970, 1, 1) + timedelta(seconds=worklist.today) if worklist.today else None
        with rolled_back(worklist.connection) as connection:
            if reviews is None and path and path.exists() and path.stat().st_size:
                reviews = read_reviews(connection, path, self._network.shares, self._options)
            listed = define(connection, worklist.query(reviews or {}), "TABLE")
            table = connection.table(listed).to_arrow_table()
            totals = summary(worklist.population, listed)
        return ShownList(table, totals, reviews or {}, self._screened_at, end, worklist.warnings)
