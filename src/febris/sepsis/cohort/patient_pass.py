"""One pass over the patients, which fills the cohort's tables and its counts."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from febris.display.console import sparing_the_others
from febris.events.record import RecordShard
from febris.io.workers import map_shards
from febris.sepsis.antibiogram.episodes import Episode, episodes_of
from febris.sepsis.cohort.eligibility import Criteria, Screened, screen
from febris.sepsis.cohort.infection_inputs import with_chance
from febris.sepsis.cohort.parquet_files import (
    KDIGO,
    SOFA,
    STAYS,
    TableBuilder,
    TableWriter,
    timeline_table,
)
from febris.sepsis.cohort.summary import CohortCounts
from febris.sepsis.patient.chart import moment_of, times_of
from febris.sepsis.patient.definitions import definitions
from febris.sepsis.patient.history import History
from febris.sepsis.patient.kidney import kidney_stages
from febris.sepsis.patient.sofa import SofaHours, clock_hours
from febris.sepsis.timeline import Layout, Timeline
from febris.site import Site

_TABLES = {"sofa": SOFA, "kdigo": KDIGO, "stays": STAYS}


class FirstPass(NamedTuple):
    """Timelines wait in `drafts`, since their last columns rest on all patients' cultures."""

    counts: CohortCounts
    episodes: dict[str, list[Episode]]  # what the antibiogram is learned from, by patient
    drafts: IO[bytes]
    draft_sizes: list[int]  # in bytes, a shard each

    def timeline_tables(self, layout: Layout, site: Site) -> Iterator[pa.Table]:
        self.drafts.seek(0)
        return map_shards(partial(_finished, layout, site), map(self.drafts.read, self.draft_sizes))


class _ScreenedShard(NamedTuple):
    patients: int
    counts: CohortCounts
    episodes: dict[str, list[Episode]]
    tables: list[pa.Table]  # as `_TABLES`
    timelines: bytes  # pickled


def screen_patients(
    shards: Iterable[RecordShard],
    folder: Path,
    drafts: IO[bytes],
    layout: Layout,
    criteria: Criteria,
    site: Site,
    advance: Callable[[int], object],
) -> FirstPass:
    """`advance` is told how many more patients are done."""
    found = FirstPass(CohortCounts(layout, definitions(site).sepsis_definition), {}, drafts, [])
    with ExitStack() as stack:
        writers = [
            stack.enter_context(TableWriter(folder / f"{name}.parquet", schema))
            for name, schema in _TABLES.items()
        ]
        for shard in map_shards(partial(_screened, layout, criteria), shards):
            for writer, table in zip(writers, shard.tables, strict=True):
                writer.add(table)
            found.counts.add_counts(shard.counts)
            found.episodes.update(shard.episodes)
            found.draft_sizes.append(drafts.write(shard.timelines))
            advance(shard.patients)
    return found


def _screened(layout: Layout, criteria: Criteria, shard: RecordShard) -> _ScreenedShard:
    tally = CohortCounts(layout, definitions(shard.site).sepsis_definition)
    sofa, kdigo, sepsis = builders = [TableBuilder(schema) for schema in _TABLES.values()]
    records, episodes, timelines = list(shard), {}, []
    for record in records:
        stays = None
        with sparing_the_others(record.subject_id):
            patient = History(record)
            stays = screen(patient, layout, criteria)
        if stays is None:
            continue
        tally.add_patient(patient, stays)
        _write_sofa(sofa, patient, tally)
        _write_kdigo(kdigo, patient)
        for stay in stays:
            _write_sepsis(sepsis, patient, stay)
        timelines += (own := [stay.result for stay in stays if isinstance(stay.result, Timeline)])
        if own and layout.facts:
            episodes[record.subject_id] = episodes_of(record)
    tables = [builder.table() for builder in builders]
    return _ScreenedShard(len(records), tally, episodes, tables, pickle.dumps(timelines))


def _finished(layout: Layout, site: Site, drafts: bytes) -> pa.Table:
    return timeline_table((with_chance(one, layout, site) for one in pickle.loads(drafts)), layout)


def _write_sofa(writer: TableBuilder, patient: History, tally: CohortCounts) -> None:
    """An hour in which no organ had been measured for a day has no score, and so no row."""
    for stay in patient.periods:
        hours = patient.sofa.at(clock_hours(patient.chart, stay.admission, stay.end), "observed")
        is_scored = ~np.isnan(hours.total)
        hours = SofaHours(hours.time[is_scored], hours.total[is_scored], hours.organs[is_scored])
        writer.add([patient.record.subject_id, stay.stay_id], *hours)
        if patient.sofa.is_derived:
            tally.add_derived_sofa(hours)


def _write_kdigo(writer: TableBuilder, patient: History) -> None:
    time, creatinine, *by_criterion = kidney_stages(patient.chart, patient.rules)
    values = np.array([creatinine, *by_criterion, np.fmax.reduce(by_criterion)]).T
    for stay in patient.periods:
        rows = slice(time.searchsorted(stay.admission), time.searchsorted(stay.end, "right"))
        writer.add([patient.record.subject_id, stay.stay_id], times_of(time[rows]), values[rows])


def _write_sepsis(writer: TableBuilder, patient: History, stay: Screened) -> None:
    if stay.onset is None or stay.time_zero is None:
        return
    stay_id, admission, end, ending = stay.period
    times = map(moment_of, (stay.onset, stay.time_zero, admission, end))
    exclusion = None if isinstance(stay.result, Timeline) else stay.result.value
    is_derived = not patient.chart.rows("sepsis_onset").size
    writer.add([patient.record.subject_id, stay_id, *times, ending.value, exclusion, is_derived])
