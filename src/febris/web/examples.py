"""Made-up patients: a few that each show one thing, a unit of them, and the API's examples."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from febris.events import checked_events
from febris.events.record import Record
from febris.events.schema import TIME_COLUMNS
from febris.sepsis.advice import Advice, advise
from febris.sepsis.simulation import events_table, simulate
from febris.site import Site

_SEED, _PATIENTS = 2031, 60
_BEDS, _ROUND, _HOURS_APART = 20, datetime(2031, 3, 17, 8), 6
_GRAVE = {"uncovered_pathogen", "side_effect", "no_adequate_regimen", "non_bacterial"}
# The title, the hours after onset, and what makes a patient fit, given the kinds of their alerts.
_STORIES: tuple[tuple[str, int, Callable[[Advice, set[str]], object]], ...] = (
    ("A culture has grown", 48, lambda now, kinds: _has_pathogen(now) and not kinds & _GRAVE),
    ("Sepsis has just begun", 0, lambda _, kinds: not kinds & _GRAVE),
    ("A side effect appears", 48, lambda _, kinds: kinds & _GRAVE == {"side_effect"}),
    ("Getting better", 72, lambda _, kinds: "de_escalate" in kinds and not kinds & _GRAVE),
    ("The drug does not work", 48, lambda _, kinds: kinds & _GRAVE == {"uncovered_pathogen"}),
)


def _has_pathogen(advice: Advice) -> bool:
    return any(need.rule == "pathogen" for need in advice.needs)


class SepsisExample(NamedTuple):
    title: str
    record: Record
    at: datetime


@lru_cache(maxsize=2)
def sepsis_examples(site: Site) -> list[SepsisExample]:
    rows = events_table(simulate(_PATIENTS, _SEED)).to_pylist()
    examples: dict[str, SepsisExample] = {}
    for _, own in groupby(rows, lambda row: row["subject_id"]):
        record = Record.from_events(checked_events(own))
        [onset] = [row.time for row in record.rows("sepsis_onset") if row.time]
        for title, hours, fits in (story for story in _STORIES if story[0] not in examples):
            advice = advise(record, None, onset + timedelta(hours=hours), site)
            is_in_unit = advice.situation.stay.end is None
            if is_in_unit and fits(advice, {alert.kind for alert in advice.alerts}):
                examples[title] = SepsisExample(title, record, advice.at)
                break
        if len(examples) == len(_STORIES):
            break
    return [examples[title] for title, *_ in _STORIES if title in examples]


def write_simulated_ward(path: Path) -> datetime:
    """Gives the time of a round, at which each patient is at another hour of their sepsis."""
    table = events_table(simulate(_BEDS, _SEED))
    rows = table.to_pylist()
    onsets = {row["subject_id"]: row["time"] for row in rows if row["code"] == "sepsis_onset"}
    shifts = {
        subject: _ROUND - onset - timedelta(hours=1 + place * _HOURS_APART)
        for place, (subject, onset) in enumerate(onsets.items())
    }
    for row in rows:
        row |= {name: row[name] + shifts[row["subject_id"]] for name in TIME_COLUMNS if row[name]}
    pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
    return _ROUND


def sample(name: str) -> Any:
    return json.loads((Path(__file__).parent / "samples" / f"{name}.json").read_bytes())


def sample_requests(tool: str) -> Any:
    bundle = {"summary": "A FHIR R4 Bundle", "value": {"fhir": sample(f"{tool}_bundle")}}
    return sample(f"{tool}_requests") | {"fhir": bundle}
