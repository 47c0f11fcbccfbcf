"""How well anyone could choose from the charts alone, since the pathogen is often never found."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.trials import DECISION_HOURS, Exam, Trial, make_exam
from febris.sepsis.evaluation.baselines.features import Array, history_features
from febris.sepsis.simulation import DRUGS, true_cover
from febris.sepsis.timeline import Layout

_SEED = 2**33  # Neither a training nor a test seed.
_NETWORKS = 3


def knowable_scores(trial: Trial, patients: int = 20_000) -> Array:
    """Each regimen's score at 48 hours less their mean, by [decision, regimen].

    It is learned from the truth about many other patients, which no real estimator is shown.
    Being learned, its regret is a little above the real floor.
    """
    exam, layout = trial.exam, trial.layout
    if _knows_cover(exam):  # Then the trial's antibiogram adds nothing, and trials share a floor.
        layout = replace(layout, antibiogram="", combinations=())
    knowable = np.zeros((len(exam.decisions), len(exam.simulation.regimens)))
    for hour, networks in _networks(tuple(trial.ward.items()), layout, patients).items():
        asked = _features(exam, hour)
        knowable[exam.decisions[:, 1] == hour] = np.mean([n.predict(asked) for n in networks], 0)
    return knowable


@cache
def _networks(
    ward: tuple[tuple[str, Any], ...], layout: Layout, patients: int
) -> dict[int, list[Pipeline]]:
    lesson = make_exam(dict(ward), layout, _SEED, patients, draws=16)
    score = lesson.truth.score[..., -1]
    effects = score - score.mean(axis=1, keepdims=True)
    networks = {}
    for hour in DECISION_HOURS:
        features, wanted = _features(lesson, hour), effects[lesson.decisions[:, 1] == hour]
        networks[hour] = [_network(seed).fit(features, wanted) for seed in range(_NETWORKS)]
    return networks


def _network(seed: int) -> Pipeline:
    network = MLPRegressor(
        hidden_layer_sizes=(64, 64), alpha=0.3, early_stopping=True, random_state=seed
    )
    return make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), network)


def _knows_cover(exam: Exam) -> bool:
    return len(exam.simulation.drugs) > len(DRUGS)


def _features(exam: Exam, hour: int) -> Array:
    """Where the simulator knows each regimen's exact chance of cover, it replaces the estimate."""
    at = exam.decisions[:, 1] == hour
    stays = [exam.timelines[stay].until(hour) for stay in exam.decisions[at, 0]]
    if not _knows_cover(exam):
        return np.stack([history_features(one)[hour] for one in stays])
    charted = [history_features(replace(one, chance=0 * one.chance))[hour] for one in stays]
    return np.hstack([charted, true_cover(exam.simulation, exam.patient_hours[at]).chance])
