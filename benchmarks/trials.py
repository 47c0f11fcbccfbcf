"""Scores for a forecaster on fresh simulated patients, whose truth under every regimen is known."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from febris.events.options import ReadOptions
from febris.sepsis.antibiogram import episodes_of
from febris.sepsis.cohort import stay_timelines
from febris.sepsis.cohort.infection_inputs import with_chance
from febris.sepsis.cohort.layouts import (
    regimens_given,
    source_layout,
    with_antibiogram,
    with_combinations,
    with_variables,
)
from febris.sepsis.evaluation.baselines.features import Array
from febris.sepsis.forecaster import ForecastBatch, Regimen, ScoreDoubt
from febris.sepsis.simulation import (
    LETHAL_REGIMEN,
    Simulation,
    Truth,
    simulate,
    true_outcomes,
    write_events,
)
from febris.sepsis.timeline import OUTCOMES, Layout, Timeline
from febris.sources import open_source

DECISION_HOURS = (0, 48)
_TEST_SEEDS = 2**32  # Added to the seed, so that no test patient is any trial's training patient.


class BatchForecaster(Protocol):
    def forecast_many(
        self, timelines: Sequence[Timeline], decisions: Array, regimens: Sequence[Regimen]
    ) -> ForecastBatch: ...


class Exam(NamedTuple):
    """Decisions about patients still in the unit, with the truth under each of the regimens."""

    simulation: Simulation
    timelines: list[Timeline]
    decisions: Array  # [decision]: (timeline, row)
    truth: Truth

    @property
    def patient_hours(self) -> Array:
        """The decisions as the simulator counts them."""
        patient = np.array([int(timeline.subject_id) - 1 for timeline in self.timelines])
        return np.column_stack([patient[self.decisions[:, 0]], self.decisions[:, 1]])


@dataclass(frozen=True, eq=False)
class Trial:
    ward: dict[str, Any]  # the simulator's world, confounding and drugs
    layout: Layout
    training: list[Timeline]
    exam: Exam


def make_trial(
    seed: int = 0, patients: int = 3000, test_patients: int = 2000, **ward: Any
) -> Trial:
    training = timelines_of(simulate(patients, seed, **ward))
    layout = training[0].layout
    return Trial(ward, layout, training, make_exam(ward, layout, _TEST_SEEDS + seed, test_patients))


def make_exam(
    ward: dict[str, Any], layout: Layout, seed: int, patients: int, draws: int = 128
) -> Exam:
    simulation = simulate(patients, seed, hours=max(DECISION_HOURS) + 1, **ward)
    timelines = timelines_of(simulation, layout)
    patient = np.array([int(timeline.subject_id) - 1 for timeline in timelines])
    hours = np.array(DECISION_HOURS)
    hour, stay = np.nonzero(hours[:, None] <= simulation.last_hour[patient])
    truth = true_outcomes(simulation, np.column_stack([patient[stay], hours[hour]]), draws=draws)
    return Exam(simulation, timelines, np.column_stack([stay, hours[hour]]), truth)


@contextmanager
def events_file(simulation: Simulation) -> Iterator[Path]:
    """By the road that a hospital's file takes, so that nothing hidden can come along."""
    with tempfile.TemporaryDirectory(prefix="febris-") as folder:
        write_events(simulation, path := Path(folder) / "events.parquet")
        yield path


def timelines_of(simulation: Simulation, layout: Layout | None = None) -> list[Timeline]:
    with events_file(simulation) as path:
        return read_timelines(path, layout, seed=simulation.seed)


def read_timelines(
    path: Path,
    layout: Layout | None = None,
    options: ReadOptions | None = None,
    variables: Sequence[str] = (),
    seed: int = 0,
) -> list[Timeline]:
    """By default with the columns that `prepare` gives a source in which no drug is rare."""
    timelines, episodes = [], {}
    with open_source(path, options, quiet=True) as source:
        kinds, site = source.reading.tally.kinds, source.site
        drafted = layout or with_variables(source_layout(kinds, site), variables)
        for record in source.records():
            timelines += stay_timelines(record, drafted, keep_untreated=True)
            episodes[record.subject_id] = [] if layout else episodes_of(record)
    if layout:
        return timelines
    given = Counter(regimen for each in timelines for regimen in regimens_given(each, drafted))
    layout = with_combinations(with_antibiogram(drafted, episodes, seed, site), given)
    return [with_chance(timeline, layout, site) for timeline in timelines]


def regret(score: Array, true_score: Array) -> float:
    """Mean SOFA points lost by taking the lowest `score[decision, regimen]`; ties share."""
    lost = true_score - true_score.min(axis=1, keepdims=True)
    return float((_choices(score) * lost).sum(axis=1).mean())


def score_forecaster(
    forecaster: BatchForecaster, exam: Exam, knowable: Array | None = None
) -> dict[int, dict[str, float]]:
    """Figures by the hour of decision, as docs/simulation.md defines them. NaN is no answer.

    `knowable[decision, regimen]` is the score that the charts imply, from `floor.knowable_scores`.
    """
    regimens = exam.simulation.regimens
    forecast = forecaster.forecast_many(exam.timelines, exam.decisions, regimens)
    figures = {}
    for hour in DECISION_HOURS:
        at = exam.decisions[:, 1] == hour
        score, (shared, own) = forecast.score[at, :, -1], forecast.doubt
        margin = ScoreDoubt(shared[at, :, -1:], own[at, :, -1:]).margins()[..., 0]
        true_score = exam.truth.score[at, :, -1]
        figures[hour] = (
            _choice_figures(score, true_score)
            | _margin_figures(score, margin, true_score)
            | _coverage(forecast.low[at], forecast.high[at], exam.truth.charted[at])
        )
        survivors = forecast.mean[at, :, -1, 0]
        figures[hour]["regret_by_survivors"] = regret(survivors, true_score)
        lethal = regimens.index(LETHAL_REGIMEN)
        for name, ranked in (("lethal_chosen", score), ("lethal_chosen_by_survivors", survivors)):
            figures[hour][name] = float(_choices(ranked)[:, lethal].mean())
        if knowable is not None:
            error = np.abs(_differences(score - knowable[at]))
            figures[hour]["floor_regret"] = regret(knowable[at], true_score)
            figures[hour]["margin_covers_knowable"] = _share_within(error, _pairs(margin))
    return figures


def _choice_figures(score: Array, true_score: Array) -> dict[str, float]:
    best_fixed = np.broadcast_to(true_score.mean(axis=0), score.shape)
    return {
        "regret": regret(score, true_score),
        "best_fixed_regret": regret(best_fixed, true_score),
        "effect_error": _root_mean_square(_differences(score - true_score)),
        "effect_bias": _root_mean_square(_differences(score - true_score).mean(axis=0)),
        "score_error": _root_mean_square(score - true_score),
    }


def _margin_figures(score: Array, margin: Array, true_score: Array) -> dict[str, float]:
    if np.isnan(margin).any():
        return {}
    is_better = score[:, None, :] - score[:, :, None] > margin  # [decision, this, than that]
    error = np.abs(_differences(score - true_score))
    return {
        "winner_claimed": float((is_better.sum(axis=2) == score.shape[1] - 1).any(axis=1).mean()),
        "pairs_told_apart": float(is_better.sum(axis=(1, 2)).mean() / error.shape[1]),
        "margin_covers_own": _share_within(error, _pairs(margin)),
    }


def _coverage(low: Array, high: Array, charted: Array) -> dict[str, float]:
    """Over every regimen and hour ahead at which the patient would be alive."""
    outside = np.maximum(low - charted, charted - high)
    return {
        f"coverage_{name}": _share_within(outside[..., column][~np.isnan(charted[..., column])], 0)
        for column, name in enumerate(OUTCOMES)
    }


def _share_within(distance: Array, limit: Array | float) -> float:
    has_answer = not np.isnan(distance + limit).any()
    return float(np.mean(distance <= limit)) if has_answer else np.nan


def _choices(score: Array) -> Array:
    is_lowest = score == score.min(axis=1, keepdims=True)
    shares: Array = is_lowest / is_lowest.sum(axis=1, keepdims=True)
    return shares


def _pairs(by_two_regimens: Array) -> Array:
    return by_two_regimens[:, *np.triu_indices(by_two_regimens.shape[1], k=1)]


def _differences(score: Array) -> Array:
    return _pairs(score[:, :, None] - score[:, None])


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
