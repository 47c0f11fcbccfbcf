"""The parts that ask a model, with a model whose answers are known."""

from dataclasses import dataclass

import numpy as np
import pytest

from febris.sepsis.evaluation import forecast_figures
from febris.sepsis.evaluation.replayed import Replayed, summarise
from febris.sepsis.evaluation.side_effects import side_effects
from febris.sepsis.forecaster import ForecastBatch, Provenance
from febris.sepsis.timeline import Layout


@dataclass
class Known:
    """Forecasts age + the decision's row, and 100 more with drug b."""

    layout: Layout
    provenance: Provenance

    def forecast_many(self, timelines, decisions, regimens):
        age = np.array([timelines[stay].static[1] for stay in decisions[:, 0]])[:, None]
        value = age + decisions[:, 1:] + [100 * ("b" in regimen) for regimen in regimens]
        mean = np.broadcast_to(value[..., None, None], (*value.shape, 48, 4))
        return ForecastBatch(
            mean, mean, mean, mean[..., 0], mean[..., 0], None, None, mean[:, :, 0, :2]
        )


@pytest.fixture
def model(layout):
    return Known(layout, Provenance("test", True, "default", 100, {"a": 50, "b": 50, "c": 2}))


def test_each_window_gets_the_forecast_of_its_own_stay_hour_and_regimen(
    stay, windows_of, regimens, model, monkeypatch
):
    monkeypatch.setattr(forecast_figures, "_DECISIONS_AT_ONCE", 2)
    stays = [stay(1, ["b"] * 6 + ["a"] * 7, age=20), stay(2, [""]), stay(3, ["a"] * 7, age=50)]
    forecasts = forecast_figures.factual(model, stays, windows_of(stays), regimens)
    assert forecasts.mean[:, 0, 0].tolist() == [120, 26, 32, 50, 56]


def test_cross_fitted_trees_never_forecast_a_patient_that_they_saw(
    stay, windows_of, layout, regimens, model, monkeypatch
):
    asked = []

    class Spy:
        def __init__(self, timelines, *_):
            self.seen = {timeline.subject_id for timeline in timelines}

        def forecast_many(self, timelines, *arguments):
            asked.extend((each.subject_id, self.seen) for each in timelines)
            return model.forecast_many(timelines, *arguments)

    monkeypatch.setattr(forecast_figures.BoostedTrees, "fit", Spy)
    cohort = [stay(subject % 20, ["a"] * 8, age=subject) for subject in range(40)]
    evaluated = [each for each in cohort if int(each.subject_id) < 9]
    windows = windows_of(evaluated)
    mean = forecast_figures.cross_fitted_trees(cohort, layout, evaluated, windows, regimens, seed=0)
    assert len(asked) == len(evaluated)
    assert all(subject not in seen and len(seen) == 17 for subject, seen in asked)
    assert np.array_equal(mean, forecast_figures.factual(model, evaluated, windows, regimens).mean)


def test_side_effects_are_compared_in_equal_groups_of_patients_begun_on_one_drug(stay, model):
    given = [["a"], ["a", "b"]] * 15 + [["", "b"]] * 12 + [["c"]] * 3 + [["ab", "a"]] * 5
    no_alt = np.array([[1, 1, 1, np.nan]])
    stays = [
        stay(subject, hourly, values=no_alt.repeat(len(hourly) + 1, axis=0))
        for subject, hourly in enumerate(given)
    ]
    result = side_effects(model, stays + stays[:5], seed=0)
    assert [tuple(group.values()) for group in result["groups"]] == [
        ("a", 30, 12),
        ("b", 12, 12),
        ("c", 3, 0),
    ]
    assert [
        (each["drug"], each["against"], each["outcome"], each["mean_at_horizon"]["value"])
        for each in result["contrasts"]
    ] == [("a", "b", "creatinine", -100), ("a", "b", "bilirubin_total", -100)]


def test_no_advice_beside_no_drug_is_not_agreement_and_an_unknown_gain_is_not_zero():
    def review(patient, given, advised, gain, rules=()):
        return Replayed(patient, True, "start", given, advised, frozenset(rules), frozenset(), gain)

    reviews = [review(patient, "a", "a", 0) for patient in range(10)]
    reviews += [review(patient, "a", "b", 3, ["kidney"]) for patient in range(10, 15)]
    reviews += [review(patient, "none", "none", np.nan) for patient in range(15, 20)]
    result = summarise(reviews, seed=0)
    first = result["first"]
    assert first["given_then_advised"] == {"a": {"a": 10, "b": 5}, "none": {"none": 5}}
    assert first["advised_what_was_given"]["value"] == 0.5
    assert first["given_was_excluded"]["value"] == first["no_recommendation"]["value"] == 0.25
    assert first["gain_by_the_models_own_estimate"]["value"] == 1
    assert result["later"] is None
