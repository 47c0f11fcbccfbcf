"""From a source's records to a cohort folder, in one pass over the patients."""

import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event as Signal
from threading import Thread
from typing import IO, Literal

import numpy as np

from febris.display.console import progress, sparing_the_others
from febris.display.prose import listing
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.record import RecordShard, record_shards
from febris.events.schema import Event
from febris.io.database import Connection, literal, load_sql, text_list
from febris.io.workers import Workers
from febris.sepsis.antibiogram import Episode, episodes_of
from febris.sepsis.cohort import layouts
from febris.sepsis.cohort.folder import COHORT_FORMAT, Cohort
from febris.sepsis.cohort.hourly_grid import Criteria, Screened, screen
from febris.sepsis.cohort.infection_inputs import with_chance
from febris.sepsis.cohort.parquet_files import TABLES, StayRows, TableWriter, write_timelines
from febris.sepsis.cohort.selection import choose_variables
from febris.sepsis.cohort.summary import CohortCounts
from febris.sepsis.patient.chart import moment_of, times_of
from febris.sepsis.patient.definitions import definitions
from febris.sepsis.patient.history import History
from febris.sepsis.patient.kidney import kidney_stages
from febris.sepsis.patient.sofa import ORGAN_CODES, clock_hours
from febris.sepsis.timeline import Layout, Timeline
from febris.site import Site
from febris.sources import Records, Source, name_of, open_source, path_of
from febris.sources.table_files import file_list


def prepare(
    source: Records,
    out: str | Path,
    options: ReadOptions | None = None,
    *,
    preset: Literal["default", "paper"] = "default",
    variables: Sequence[str] = (),
    keep_untreated: bool = False,
    select_variables: bool = False,
    seed: int = 0,
    quiet: bool = False,
) -> Cohort:
    """Write the cohort folder `out`, which replaces an earlier one only once it is complete.

    `variables` names further inputs. `seed` is the one that training will use: variables are
    judged, and the antibiogram learned, on its training patients.
    """
    path, out, options = path_of(source), Path(out), options or ReadOptions()
    if preset not in ("default", "paper"):
        raise InputError(f"preset is {preset!r}, and must be 'default' or 'paper'.")
    # A wrong setting is refused before the long read.
    definitions(options.site), layouts.paper_layout(options.site)
    named = layouts.variable_codes(variables, options.site)
    is_wide = select_variables or any(code.startswith("other:") for code in named)
    options = replace(options, all_measurements=is_wide, is_study=True)
    criteria = Criteria(preset == "paper", keep_untreated)
    watch = partial(_stage, description="Reading records", quiet=quiet)
    with (
        COHORT_FORMAT.replacing(out, path) as draft,
        open_source(source, options, quiet=True, watch=watch) as opened,
        TemporaryFile(dir=draft) as waiting,  # It has no name, so not even a kill leaves it.
        ThreadPoolExecutor(1) as thread,
        Workers() as workers,
    ):
        connection, reading, site = opened.connection, opened.reading, opened.site
        if absent := [code for code in named if code not in reading.codes]:
            raise InputError(
                f"--variables: {name_of(source)} has no value of {listing(absent, 'or')}."
            )
        layout = layouts.paper_layout(site)
        if preset != "paper":
            layout = layouts.source_layout(reading.tally.kinds, site)
        layout = layouts.with_variables(layout, named)
        counts, episodes, sizes = _screen_all(
            opened, workers, draft, waiting, layout, criteria, quiet
        )
        if not counts.totals["stays"]:
            raise InputError(
                f"{name_of(source)} has no ICU stay: no admission, measurement or treatment "
                "with a time. 'febris check' shows what was read."
            )
        # The database writes the events while Python, on one core, learns the antibiogram.
        writing = thread.submit(_write_events, connection, draft, layout)
        if preset != "paper":
            layout = layouts.pooled_layout(layout, counts.trained_on, counts.endings.total(), site)
            layout = layouts.with_antibiogram(layout, episodes, seed, site)
            layout = layouts.with_combinations(layout, counts.regimens)
        writing.result()
        timelines = draft / "timelines.parquet"
        with _stage(connection, "Writing the cohort", quiet):
            waiting.seek(0)
            finished = workers.map(partial(_finished, layout, site), map(waiting.read, sizes))
            write_timelines(chain.from_iterable(finished), timelines, layout)
            selection = choose_variables(connection, timelines, site, seed, select_variables)
        if select_variables:
            layout = layouts.with_variables(replace(layout, variables=selection.variables), named)
        summary = counts.summary(reading, criteria, selection, layout, site)
        name = f"{reading.format} ({path.resolve().name if path else 'a table'})"
        cohort = Cohort(draft, name, reading.simulated, site, layout, criteria, summary, seed)
        if select_variables:
            _write_events(connection, draft, layout)
            write_timelines(cohort.rebuilt_timelines(layout), timelines, layout)
        cohort.write_manifest()
    return replace(cohort, path=out)


@dataclass
class _ScreenedShard:
    patients: int = 0
    counts: CohortCounts = field(default_factory=CohortCounts)
    episodes: dict[str, list[Episode]] = field(default_factory=dict)  # by patient
    rows: list[tuple[str, StayRows]] = field(default_factory=list)  # each with its table's name
    timelines: bytes = b""  # pickled


def _screen_all(
    source: Source,
    workers: Workers,
    folder: Path,
    waiting: IO[bytes],
    layout: Layout,
    criteria: Criteria,
    quiet: bool,
) -> tuple[CohortCounts, dict[str, list[Episode]], list[int]]:
    """Write `TABLES`. Gives the counts, the infections, and the size of each shard in `waiting`.

    The timelines wait there, since their last columns rest on all patients' drugs and cultures.
    """
    connection, is_icu_only = source.connection, source.reading.has_other_wards
    inputs = {"sofa", "oxygen_flow", *layout.variables}.union(*ORGAN_CODES.values())
    connection.execute(
        load_sql("sepsis/cohort/sql/screened", icu_only=is_icu_only, codes=text_list(inputs))
    )
    [(total,)] = connection.sql("SELECT count(*) FROM screened_subjects").fetchall()
    counts, episodes, sizes = CohortCounts(), {}, []
    with progress(quiet) as bar, ExitStack() as stack:
        task = bar.add_task("Patients", total=total)
        writers = {
            name: stack.enter_context(TableWriter(folder / f"{name}.parquet", schema))
            for name, schema in TABLES.items()
        }
        shards = record_shards(connection, "screened", source.site)
        for found in workers.map(partial(_screened, layout, criteria), shards):
            for name, rows in found.rows:
                writers[name].add(rows)
            counts.add(found.counts)
            episodes.update(found.episodes)
            sizes.append(waiting.write(found.timelines))
            bar.advance(task, found.patients)
    return counts, episodes, sizes


def _screened(layout: Layout, criteria: Criteria, shard: RecordShard) -> _ScreenedShard:
    found, timelines = _ScreenedShard(), []
    for record in shard:
        found.patients += 1
        with sparing_the_others(record.subject_id):
            stays = screen(patient := History(record), layout, criteria)
            own = [stay.result for stay in stays if isinstance(stay.result, Timeline)]
            if own and layout.facts:
                found.episodes[record.subject_id] = episodes_of(record)
            found.rows += list(_table_rows(patient, stays, found.counts))  # all of them, or none
            found.counts.add_patient(patient, stays, layout)
            timelines += own
    found.timelines = pickle.dumps(timelines)
    return found


def _table_rows(
    patient: History, stays: list[Screened], counts: CohortCounts
) -> Iterator[tuple[str, StayRows]]:
    time, creatinine, *by_criterion = kidney_stages(patient.chart)
    kidneys = np.array([creatinine, *by_criterion, np.fmax.reduce(by_criterion)]).T
    for (stay_id, admission, end, ending), onset, time_zero, result in stays:
        ids = patient.record.subject_id, stay_id
        # An hour in which no organ had been measured for a day has no score, and so no row.
        sofa = patient.sofa.at(clock_hours(patient.chart, admission, end), "observed")
        is_scored = ~np.isnan(sofa.total)
        yield "sofa", (ids, [column[is_scored] for column in sofa])
        if patient.sofa.is_derived:
            counts.add_organ_scores(sofa.organs[is_scored])
        rows = slice(time.searchsorted(admission), time.searchsorted(end, "right"))
        yield "kdigo", (ids, [times_of(time[rows]), kidneys[rows]])
        if onset is not None and time_zero is not None:
            times = map(moment_of, (onset, time_zero, admission, end))
            exclusion = None if isinstance(result, Timeline) else result.value
            is_derived = np.array([not patient.chart.rows("sepsis_onset").size])
            yield "stays", ((*ids, *times, ending.value, exclusion), [is_derived])


def _finished(layout: Layout, site: Site, pickled: bytes) -> list[Timeline]:
    return [with_chance(timeline, layout, site) for timeline in pickle.loads(pickled)]


def _write_events(connection: Connection, folder: Path, layout: Layout) -> None:
    copy = load_sql(
        "sepsis/cohort/sql/cohort_events",
        stays=file_list([folder / "stays.parquet"]),
        columns=", ".join(Event._fields),
        variables=text_list(layout.variables),
        target=literal(folder / "events.parquet"),
    )
    connection.execute(copy)


@contextmanager
def _stage(connection: Connection, description: str, quiet: bool) -> Iterator[None]:
    """A bar that shows, in percent, how far the database is through its current table."""
    connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    finished = Signal()
    with progress(quiet) as bar:
        task = bar.add_task(description, total=100)

        def follow() -> None:
            while not finished.wait(0.5):
                bar.update(task, completed=min(max(connection.query_progress(), 0), 99))

        follower = Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()
        bar.update(task, completed=100)
