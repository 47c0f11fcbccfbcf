"""Scoring every patient of a source, with the answers and alerts that `assess` would give."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from febris.display.console import warn
from febris.events.checking.times import moment
from febris.events.options import ReadOptions
from febris.immune.child.alerts import SCID
from febris.immune.network import Network
from febris.immune.population.profiles import CodedPopulation, open_population
from febris.immune.population.reviews import read_reviews
from febris.immune.population.worklist import Worklist
from febris.io.database import literal
from febris.io.outputs import FileFormat, has_columns
from febris.sources import Records, path_of

LIST_FILE = FileFormat(
    "a list of risks", (".csv", ".parquet"), has_columns("subject_id", "risk", "flagged")
)


@dataclass
class Screening:
    patients: int
    flagged: int
    on_list: int  # flagged or urgent, and neither settled nor out of reach; or overdue
    urgent: int
    possible_scid: int  # of the urgent
    changes: Counter[str]  # by the column `change`
    dropped: Counter[str]  # why children left the previous list
    waiting: Counter[str]  # listed as overdue, or for hand-over
    standings: Counter[str]  # why the flagged are off the list
    unreadable_codes: int  # rows
    unknown_concepts: int  # distinct SNOMED CT ids that match no row
    simulated: bool


def screen(
    source: Records,
    out: str | Path,
    *,
    network: Network | None = None,
    at: str | datetime | None = None,
    previous: str | Path | None = None,
    reviews: str | Path | None = None,
    options: ReadOptions | None = None,
    spark: str | None = None,
) -> Screening:
    """Write one row a patient to a `.csv` or `.parquet` file, in the order of a worklist.

    `previous` is an earlier output, and `reviews` a table of what the clinic has settled.
    """
    out, network = Path(out), network or Network.load()
    time, options = moment(at, options or ReadOptions())
    is_csv = out.suffix.lower() == ".csv"
    with (
        LIST_FILE.replacing(out, path_of(source), previous, reviews) as draft,
        open_population(source, options, network, spark, out) as population,
    ):
        connection, marks = population.connection, None
        if reviews:
            marks = read_reviews(connection, Path(reviews), network.shares, options, time)
        worklist = Worklist(population, time, Path(previous) if previous else None)
        query = worklist.query(marks, is_csv=is_csv)
        connection.execute(f"COPY ({query}) TO {literal(draft)} (FORMAT {out.suffix[1:]})")
        scan = f"read_parquet({literal(draft)})"
        if is_csv:
            layout = "header = true, sep = ',', quote = '\"', all_varchar = true"
            scan = f"read_csv({literal(draft)}, {layout})"
        result = summary(population, scan)
    for warning in worklist.warnings:
        warn(warning)
    if result.unknown_concepts and not population.slots.meanings:
        warn(
            "No diagnosis in these records matches a finding, so everyone looks healthy. Check "
            "that they are SNOMED CT's own ids, and not OMOP's concept ids or local codes."
        )
    return result


def summary(population: CodedPopulation, scan: str) -> Screening:
    """Of a finished list."""
    connection, reading = population.connection, population.reading
    change = "change" if "change" in connection.sql(f"FROM {scan}").columns else "NULL::VARCHAR"
    totals = connection.sql(
        f"""SELECT count(*) FILTER (standing IS DISTINCT FROM 'not_in_records') AS patients,
            count(*) FILTER (flagged::BOOLEAN) AS flagged,
            count(*) FILTER (on_list::BOOLEAN) AS on_list,
            count(*) FILTER (urgent::BOOLEAN) AS urgent,
            count(*) FILTER (urgent::BOOLEAN AND contains(alerts, '{SCID}')) AS possible_scid,
            histogram({change}) AS changes,
            histogram(coalesce(standing, 'lower_risk')) FILTER ({change} = 'dropped') AS dropped,
            histogram(standing) FILTER (standing IN ('overdue', 'hand_over')) AS waiting,
            histogram(standing) FILTER (flagged::BOOLEAN AND NOT on_list::BOOLEAN) AS standings
        FROM {scan}"""
    )
    cells: list[Any] = [n if isinstance(n, int) else Counter(n) for n in totals.fetchall()[0]]
    concepts = [code for code in reading.codes if code.startswith("SNOMED:")]
    return Screening(
        **dict(zip(totals.columns, cells, strict=True)),
        unreadable_codes=reading.unrecognised.total(),
        unknown_concepts=sum(not any(population.tables.meaning(code)) for code in concepts),
        simulated=reading.simulated,
    )
