"""From a source's records to a cohort folder."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event as Signal
from threading import Thread
from typing import IO, Literal

from febris.display.console import progress
from febris.display.prose import listing
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.record import SHARD_PATIENTS, record_shards
from febris.events.schema import Event
from febris.io.database import Connection, literal, load_sql, text_list
from febris.sepsis.cohort.eligibility import Criteria
from febris.sepsis.cohort.folder import COHORT_FORMAT, Cohort
from febris.sepsis.cohort.layouts import (
    paper_layout,
    pooled_layout,
    source_layout,
    variable_codes,
    with_antibiogram,
    with_combinations,
    with_variables,
)
from febris.sepsis.cohort.parquet_files import timeline_table, write_timelines
from febris.sepsis.cohort.patient_pass import FirstPass, screen_patients
from febris.sepsis.cohort.selection import choose_variables
from febris.sepsis.patient.definitions import definitions
from febris.sepsis.patient.organs import ORGAN_CODES
from febris.sepsis.timeline import Layout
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
    definitions(options.site), paper_layout(options.site)
    named = variable_codes(variables, options.site)
    is_wide = select_variables or any(code.startswith("other:") for code in named)
    options = replace(options, all_measurements=is_wide, is_study=True)
    criteria = Criteria(preset == "paper", keep_untreated)
    watch = partial(_stage, description="Reading records", quiet=quiet)
    with (
        COHORT_FORMAT.replacing(out, path) as draft,
        open_source(source, options, quiet=True, watch=watch) as opened,
        TemporaryFile(dir=draft) as drafts,  # It has no name, so not even a kill leaves it.
        ThreadPoolExecutor(1) as thread,
    ):
        connection, reading, site = opened.connection, opened.reading, opened.site
        if absent := [code for code in named if code not in reading.codes]:
            raise InputError(
                f"--variables: {name_of(source)} has no value of {listing(absent, 'or')}."
            )
        drafted = (
            paper_layout(site) if preset == "paper" else source_layout(reading.tally.kinds, site)
        )
        layout = with_variables(drafted, named)
        first_pass = _screen(opened, draft, drafts, layout, criteria, quiet)
        counts = first_pass.counts
        if not counts.stays:
            raise InputError(
                f"{name_of(source)} has no ICU stay: no admission, measurement or treatment "
                "with a time. 'febris check' shows what was read."
            )
        # The database writes these while Python, on one core, learns the antibiogram.
        events = (
            None if select_variables else thread.submit(_write_events, connection, draft, layout)
        )
        if preset != "paper":
            layout = pooled_layout(layout, counts.trained_on, counts.training_stays, site)
            layout = with_antibiogram(layout, first_pass.episodes, seed, site)
            layout = with_combinations(layout, counts.regimens)
        if events:
            events.result()
        with _stage(connection, "Writing the cohort", quiet):
            timelines = draft / "timelines.parquet"
            write_timelines(first_pass.timeline_tables(layout, site), timelines, layout)
            selection = choose_variables(connection, timelines, site, seed, select_variables)
            if select_variables:
                layout = with_variables(replace(layout, variables=selection.variables), named)
                _write_events(connection, draft, layout)
        summary = counts.summary(reading, criteria, selection, layout, site)
        name = f"{reading.format} ({path.resolve().name if path else 'a table'})"
        cohort = Cohort(draft, name, reading.simulated, site, layout, criteria, summary, seed)
        if select_variables:
            rebuilt = cohort.rebuilt_timelines(layout)
            batches = iter(lambda: list(islice(rebuilt, SHARD_PATIENTS)), [])
            write_timelines((timeline_table(some, layout) for some in batches), timelines, layout)
        cohort.write_manifest()
    return replace(cohort, path=out)


def _screen(
    source: Source, folder: Path, drafts: IO[bytes], layout: Layout, criteria: Criteria, quiet: bool
) -> FirstPass:
    connection, site, is_icu_only = source.connection, source.site, source.reading.has_other_wards
    inputs = {"sofa", "oxygen_flow", *layout.variables}.union(*ORGAN_CODES.values())
    connection.execute(
        load_sql("sepsis/cohort/sql/screened", icu_only=is_icu_only, codes=text_list(inputs))
    )
    [(total,)] = connection.sql("SELECT count(*) FROM screened_subjects").fetchall()
    with progress(quiet) as bar:
        advance = partial(bar.advance, bar.add_task("Patients", total=total))
        shards = record_shards(connection, "screened", site)
        return screen_patients(shards, folder, drafts, layout, criteria, site, advance)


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
