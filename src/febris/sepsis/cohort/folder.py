"""A cohort folder, as `prepare` writes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from febris.errors import InputError
from febris.events.record import EVENT_SCHEMA, SHARD_PATIENTS, Record, RecordShard, record_shards
from febris.io.database import connect, literal
from febris.io.outputs import FolderFormat
from febris.io.workers import map_shards
from febris.sepsis.antibiogram.episodes import episodes_of
from febris.sepsis.cohort.hourly_grid import Criteria, screen
from febris.sepsis.cohort.layouts import with_antibiogram
from febris.sepsis.cohort.parquet_files import (
    TABLES,
    DamagedColumn,
    check_columns,
    read_timelines,
    timeline_schema,
)
from febris.sepsis.cohort.summary import Summary
from febris.sepsis.patient.history import History
from febris.sepsis.timeline import Layout, Timeline
from febris.site import Site
from febris.sources.table_files import file_list


def _with_the_sources_definition(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept the site's changes alone, and the source's definition only in words."""
    words = manifest["summary"]["sepsis_definition"]
    for name, sign in (("sofa_rise", "rise in SOFA"), ("antibiotics_only", "no culture needed")):
        if sign in words:
            row = {"name": "sepsis_definition", "value": name}
            manifest["site"].setdefault("definitions", []).insert(0, row)
    return manifest | {"seed": 0}


COHORT_FORMAT = FolderFormat("cohort", "cohort.json", [_with_the_sources_definition])
# Cohorts that were prepared before doses were read have no such columns.
_OPTIONAL_COLUMNS = ("frequency", "indication")

_FAULTS = (AttributeError, LookupError, OSError, TypeError, ValueError)


@dataclass(frozen=True)
class SepsisStay:
    """A row of `stays.parquet`."""

    stay_id: str
    subject_id: str
    onset: datetime
    time_zero: datetime
    admission: datetime
    end: datetime
    ending: str
    exclusion: str | None  # why it has no timeline
    is_derived: bool  # False where the onset came from the patient's own `sepsis_onset` row


@dataclass(frozen=True)
class Cohort:
    path: Path
    source: str
    simulated: bool
    site: Site
    layout: Layout
    criteria: Criteria
    summary: Summary
    seed: int  # whose training patients the layout was learned from

    @staticmethod
    def matches(path: str | Path) -> bool:
        return COHORT_FORMAT.matches(Path(path))

    @classmethod
    def open(cls, path: str | Path) -> Self:
        path = Path(path)
        manifest = COHORT_FORMAT.read(path)
        with _undamaged(path / COHORT_FORMAT.manifest):
            return cls(
                path=path,
                source=msgspec.convert(manifest["source"], str),
                simulated=msgspec.convert(manifest["simulated"], bool),
                site=Site(origin=f"the settings in {path}").changed(manifest["site"]),
                layout=msgspec.convert(manifest, Layout),
                criteria=msgspec.convert(manifest["criteria"], Criteria),
                summary=msgspec.convert(manifest["summary"], Summary),
                seed=msgspec.convert(manifest["seed"], int),
            )

    def write_manifest(self) -> None:
        content = {
            "source": self.source,
            "simulated": self.simulated,
            "site": self.site.as_tables(),
            "seed": self.seed,
            "criteria": asdict(self.criteria),
            "summary": asdict(self.summary),
            **asdict(self.layout),
        }
        COHORT_FORMAT.write_manifest(self.path, content)

    def stays(self) -> list[SepsisStay]:
        """Every stay with sepsis, trained on or not, by patient and admission."""
        with self._file("stays", TABLES["stays"]) as path:
            return msgspec.convert(pq.read_table(path).to_pylist(), list[SepsisStay])

    def timelines(self, layout: Layout | None = None) -> list[Timeline]:
        """The training stays. For another model's layout they are built anew from the events."""
        if layout in (None, self.layout):
            with self._file("timelines", timeline_schema(self.layout)) as path:
                return list(read_timelines(path, self.layout))
        return list(self.rebuilt_timelines(layout))

    def layout_for_seed(self, seed: int) -> Layout:
        """Another seed has other test patients, whose cultures the antibiogram must not hold."""
        if seed == self.seed or not self.layout.antibiogram:
            return self.layout
        trained_on = {stay.subject_id for stay in self.stays() if not stay.exclusion}
        chosen = (record for record in self.records() if record.subject_id in trained_on)
        episodes = {record.subject_id: episodes_of(record) for record in chosen}
        return with_antibiogram(self.layout, episodes, seed, self.site)

    def rebuilt_timelines(self, layout: Layout) -> Iterator[Timeline]:
        job = partial(_timelines_of, layout, self.criteria)
        return chain.from_iterable(map_shards(job, self.shards()))

    def records(self, subject: str | None = None) -> Iterator[Record]:
        """The whole record of each patient with sepsis, or of one of them."""
        return chain.from_iterable(self.shards(subject))

    def shards(
        self, subject: str | None = None, size: int = SHARD_PATIENTS
    ) -> Iterator[RecordShard]:
        """The same records, a few patients at a time."""
        chosen = "true" if subject is None else f"subject_id = {literal(subject)}"
        with connect() as connection, self._file("events", EVENT_SCHEMA) as path:
            stored = pq.read_schema(path).names
            absent = (f", NULL::VARCHAR AS {n}" for n in _OPTIONAL_COLUMNS if n not in stored)
            scan = f"read_parquet({file_list([path])})"
            rows = f"(SELECT *{''.join(absent)} FROM {scan} WHERE {chosen})"
            yield from record_shards(connection, rows, self.site, size)

    @contextmanager
    def _file(self, name: str, schema: pa.Schema) -> Iterator[Path]:
        with _undamaged(path := self.path / f"{name}.parquet"):
            check_columns(path, schema, _OPTIONAL_COLUMNS)
            yield path


def _timelines_of(layout: Layout, criteria: Criteria, shard: RecordShard) -> list[Timeline]:
    stays = (stay for record in shard for stay in screen(History(record), layout, criteria))
    return [one.result for one in stays if isinstance(one.result, Timeline)]


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, duckdb.OutOfMemoryException):
        raise
    except (*_FAULTS, pa.ArrowException, duckdb.Error) as error:
        # A library's own message could quote a patient's row.
        cause = f" ({error})" if isinstance(error, DamagedColumn) else ""
        raise InputError(
            f"{path} is missing or damaged{cause}. Run 'febris sepsis prepare' again."
        ) from error
