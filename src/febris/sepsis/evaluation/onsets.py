"""Every adult sepsis stay at its time zero: who it was, what was given, and what then grew."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

import numpy as np

from febris.events.record import RecordShard
from febris.events.vocabulary.drugs import is_antibacterial
from febris.io.workers import Workers
from febris.sepsis.antibiogram import Episode, episodes_of
from febris.sepsis.cohort.folder import Cohort, SepsisStay
from febris.sepsis.evaluation.bootstrap import FEWEST_PATIENTS, Json, plain
from febris.sepsis.forecaster import Regimen
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.patient.courses import Course
from febris.sepsis.patient.history import History
from febris.sepsis.patient.infection import infection_of
from febris.sepsis.timeline import Ending

# Sepsis-3 pairs an antibiotic with a culture of up to 72 hours before.
CULTURED_BEFORE, CULTURED_AFTER = timedelta(hours=72), timedelta(hours=48)
STARTED_WITHIN, DAY = timedelta(hours=72), timedelta(hours=24)
TOGETHER = timedelta(hours=6)  # The drugs of one order are hung one after another.
_SHARD_PATIENTS = 100
Kept = tuple[str, int, str]  # a step's label, the stays left after it, and why the others went


@dataclass(frozen=True, eq=False)
class Onset:
    stay: SepsisStay
    given: Regimen  # the first regimen, for every comparison
    given_at: datetime  # when its first drug began, or time zero if that is later
    given_in_a_day: Regimen  # all that ran in the day after time zero, or after a later culture
    grew: Episode | None
    age: float | None
    sex: str | None
    source: str
    is_hospital_onset: bool | None

    @property
    def died(self) -> bool:
        return self.stay.ending == Ending.DEATH


def onsets_of(
    cohort: Cohort, stays: Sequence[SepsisStay], workers: Workers
) -> tuple[list[Onset], list[Episode]]:
    """The adults' stays, and every infection that the cohort's patients ever had cultured."""
    by_patient = defaultdict(list)
    for stay in stays:
        by_patient[stay.subject_id].append(stay)
    shards = cohort.shards(size=_SHARD_PATIENTS)
    asked = ((shard, {one: by_patient[one] for one in shard.subjects}) for shard in shards)
    parts = list(workers.map(_onsets_in, asked))
    return [one for part in parts for one in part[0]], [one for part in parts for one in part[1]]


def _onsets_in(
    asked: tuple[RecordShard, dict[str, list[SepsisStay]]],
) -> tuple[list[Onset], list[Episode]]:
    (shard, by_patient), onsets, episodes = asked, [], []
    for record in shard:
        episodes += (own := episodes_of(record))
        history = History(record)
        for stay in by_patient[record.subject_id]:
            patient = history.at(stay.time_zero)
            sex, age, *_ = patient.statics
            if age is None or age >= patient.rules.adult_age:
                infection, grew = infection_of(patient), _grew(own, stay.time_zero)
                sampled = max(stay.time_zero, grew.time) if grew else stay.time_zero
                given = (
                    *first_regimen(history, stay.time_zero),
                    _ran(history, sampled, sampled + DAY),
                )
                setting = infection.source, infection.is_hospital_onset
                onsets.append(Onset(stay, *given, grew, age, sex, *setting))
    return onsets, episodes


def _courses_after(history: History, time: datetime) -> list[Course]:
    details = Formulary.of(history.site).details
    absorbed = [one for one in history.enteral_courses if details[one.drug].absorbed]
    return [
        one
        for one in (*history.courses, *absorbed)
        if is_antibacterial(one.drug, history.site) and (one.end is None or one.end > time)
    ]


def _ran(history: History, start: datetime, end: datetime) -> Regimen:
    drugs = (one.drug for one in _courses_after(history, start) if one.start <= end)
    return Formulary.of(history.site).in_order(drugs)


def first_regimen(history: History, time_zero: datetime) -> tuple[Regimen, datetime]:
    """What ran at time zero or was started next, with what was added to it; and when."""
    starts = (one.start for one in _courses_after(history, time_zero))
    first = max(min(starts, default=datetime.max), time_zero)
    if first - time_zero > STARTED_WITHIN:
        return (), time_zero
    return _ran(history, time_zero, first + TOGETHER), first


def _grew(episodes: Iterable[Episode], time_zero: datetime) -> Episode | None:
    near = [one for one in episodes if -CULTURED_BEFORE <= one.time - time_zero <= CULTURED_AFTER]
    return min(near, key=lambda one: abs(one.time - time_zero), default=None)


def flow(stays: int, steps: Sequence[Kept]) -> list[Json]:
    """The steps in the shape of the cohort's own, going on from this many stays."""
    before = [stays, *(kept for _, kept, _ in steps)]
    return [
        {"label": label, "stays": kept, "removed": earlier - kept, "reason": reason}
        for earlier, (label, kept, reason) in zip(before, steps, strict=False)
    ]


def participants(cohort: Cohort, sepsis_stays: int, onsets: Sequence[Onset]) -> Json:
    steps = [asdict(step) for step in cohort.summary.steps]
    years = [onset.stay.time_zero.year for onset in onsets]
    cultured = [onset for onset in onsets if onset.grew]
    return {
        "sepsis_definition": cohort.summary.sepsis_definition,
        "sepsis_stays": sepsis_stays,
        "steps": steps,
        # Only these, since another note may quote the source's cells.
        "notes": [note for note in cohort.summary.notes if "assumed to be reported" in note],
        "years": [min(years), max(years)] if len(years) >= FEWEST_PATIENTS else None,
        "all": _described(onsets),
        "cultured": _described(cultured),
    }


def _described(onsets: Sequence[Onset]) -> Json | None:
    patients = len({onset.stay.subject_id for onset in onsets})
    if patients < FEWEST_PATIENTS:
        return None
    ages = [onset.age for onset in onsets if onset.age is not None]
    shares = {
        "Female": [onset.sex == "female" for onset in onsets],
        "Sex unknown": [onset.sex is None for onset in onsets],
        "Age unknown": [onset.age is None for onset in onsets],
        "Hospital onset": [onset.is_hospital_onset is True for onset in onsets],
        "Onset unknown": [onset.is_hospital_onset is None for onset in onsets],
        "No antibacterial within 72 hours": [not onset.given for onset in onsets],
        "Died in the unit": [onset.died for onset in onsets],
    }
    quartiles = np.quantile(ages, [0.25, 0.5, 0.75]) if len(ages) >= FEWEST_PATIENTS else None
    return {
        "stays": len(onsets),
        "patients": patients,
        "age_quartiles": None if quartiles is None else plain(quartiles.round()),
        "counts": {name: sum(flags) for name, flags in shares.items()},
        "sources": dict(Counter(sorted(onset.source for onset in onsets)).most_common()),
    }
