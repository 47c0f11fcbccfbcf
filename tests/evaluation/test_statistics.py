"""Each statistic against a closed form, another implementation or a plain loop."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from febris.sepsis.evaluation.accuracy import Errors, accuracy, subgroups_of
from febris.sepsis.evaluation.bootstrap import Bootstrap
from febris.sepsis.evaluation.risk_figures import death_calibration
from febris.sepsis.timeline import Ending


def test_the_interval_agrees_with_scipys():
    values = np.random.default_rng(0).exponential(size=200)
    ours = Bootstrap(np.arange(200), {"x": values}, seed=0).mean("x")
    theirs = stats.bootstrap([values], np.mean, method="percentile", rng=1).confidence_interval
    assert ours["value"] == approx(values.mean(), rel=1e-4)
    assert (ours["low"], ours["high"]) == approx(theirs, abs=0.02)


def test_more_hours_of_the_same_patients_do_not_narrow_an_interval():
    values = np.random.default_rng(0).normal(size=50)
    once = Bootstrap(np.arange(50), {"x": values}, seed=0).mean("x")
    repeated = Bootstrap(np.arange(50).repeat(30), {"x": values.repeat(30)}, seed=0).mean("x")
    assert repeated == approx(once, rel=1e-4)


@pytest.mark.parametrize(("patients", "value"), [(0, None), (9, 1.0)])
def test_few_patients_give_no_interval(patients, value):
    estimate = Bootstrap(np.arange(patients), {"x": np.ones(patients)}, seed=0).mean("x")
    assert estimate == {"value": value, "low": None, "high": None}


@pytest.fixture(scope="module")
def noise(stay, windows_of):
    """Standard normal values, half of them charted; 40 stays of 60 hours and 5 of 120."""
    rng = np.random.default_rng(0)
    stays = []
    for subject in range(45):
        hours = 60 if subject < 40 else 120
        values = np.where(rng.random((hours + 1, 4)) < 0.5, rng.normal(size=(hours + 1, 4)), np.nan)
        male, age = [(0, 49.9), (1, 50), (np.nan, np.nan)][subject % 3]
        stays.append(stay(subject, ["a"] * hours, values=values, male=male, age=age))
    return stays, windows_of(stays)


def measured(noise, regimens, **others):
    stays, windows = noise
    zero = np.zeros_like(windows.charted)
    means = {"model": zero} | {name: zero + value for name, value in others.items()}
    errors = Errors.of(windows, 0, means, zero - 1.6449, zero + 1.6449)
    return accuracy(errors, subgroups_of(stays, windows, regimens), seed=0)


def test_errors_and_coverage_of_normal_noise_match_their_closed_forms(noise, regimens):
    pooled = measured(noise, regimens, off_by_one=1)["pooled"]
    for estimate, truth in [
        (pooled["errors"]["model"]["rmse"], 1),
        (pooled["errors"]["model"]["mae"], np.sqrt(2 / np.pi)),
        (pooled["errors"]["off_by_one"]["bias"], 1),
        (pooled["errors"]["off_by_one"]["model_rmse_change"], 1 / np.sqrt(2) - 1),
        (pooled["interval"]["coverage"], 0.9),
        (pooled["interval"]["above"], 0.05),
    ]:
        assert estimate["value"] == approx(truth, abs=0.05)
        assert estimate["low"] < estimate["value"] < estimate["high"] < estimate["low"] + 0.15


def test_a_heat_map_cell_pools_its_six_hours_and_is_blank_with_few_patients(noise, regimens):
    heat_map = measured(noise, regimens)["heat_map"]
    after_12_hours_7_to_12_ahead = [each.outcomes[19:25, 0] for each in noise[0]]
    expected = np.sqrt(np.nanmean(np.square(after_12_hours_7_to_12_ahead)))
    assert heat_map["rmse"]["model"][2][1] == approx(expected, rel=1e-4)
    assert heat_map["patients"][12][0] == 5
    assert heat_map["rmse"]["model"][12][0] is None


def test_a_value_that_one_method_cannot_forecast_is_left_out_for_all(noise, regimens):
    charted = noise[1].charted
    patchy = measured(noise, regimens, patchy=np.where(charted > 0, np.nan, 0))
    assert patchy["left_out"] == np.sum(charted[..., 0] > 0)
    assert patchy["pooled"]["errors"]["patchy"]["model_rmse_change"]["value"] == 0

    silent = measured(noise, regimens, silent=np.nan)
    assert (silent["methods"], silent["left_out"]) == (["model"], 0)


def test_unknown_sex_and_age_are_groups_of_their_own(noise, regimens):
    groups = measured(noise, regimens)["subgroups"]
    assert {(group["by"], group["group"]): group["patients"] for group in groups} == {
        **{("sex", name): 15 for name in ("female", "male", "unknown")},
        **{("age", name): 15 for name in ("under 50", "50 to 64", "unknown")},
        ("regimen", "a"): 45,
    }


def test_observed_risk_of_death_survives_censoring_and_discharge(stay, windows_of):
    rng = np.random.default_rng(0)
    dying, leaving, switching = 0.01, 0.02, 0.04
    endings = rng.choice(
        [Ending.DEATH, Ending.DISCHARGE, Ending.CENSORED, ""],
        p=[dying, leaving, switching, 1 - dying - leaving - switching],
        size=(4000, 48),
    )
    stays = []
    for subject, hourly in enumerate(endings):
        hours = int(np.append(hourly[:-1] != "", True).argmax()) + 1
        stays.append(stay(subject, ["a"] * hours, Ending(hourly[hours - 1] or "censored")))
    truth = dying / (dying + leaving) * (1 - (1 - dying - leaving) ** 48)

    windows = windows_of(stays, first_only=True)
    result = death_calibration(windows, np.full(4000, truth / 2), seed=0)["all"]
    assert result["deaths"] / result["patients"] < result["observed"]["low"] - 0.05
    assert result["observed"]["low"] < truth < result["observed"]["high"]
    assert result["observed_over_forecast"]["value"] == approx(2, abs=0.2)


def test_a_group_without_deaths_claims_no_certainty(stay, windows_of):
    windows = windows_of([stay(subject, ["a"] * 3) for subject in range(20)])
    result = death_calibration(windows, np.full(20, 0.1), seed=0)
    assert result["all"]["observed"] == {"value": 0, "low": None, "high": None}
    assert result["groups"] == []
