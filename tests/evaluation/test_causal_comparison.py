"""Propensities, balance and the doubly robust value, on stays whose true effects are known."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from pytest import approx

from febris.sepsis.evaluation.first_choices import (
    FirstRegimen,
    advice_value,
    balance,
    e_value,
    first_choices,
    overlap,
)
from febris.sepsis.timeline import Ending, Pool

BENEFIT = 1.5  # SOFA points, of drug b over drug a


def choices_of(timelines, layout, seed):
    firsts = []
    for one in timelines:
        hour = int(one.treatment[1:].any(axis=1).argmax())
        drugs = layout.regimen(one.treatment[hour + 1])
        firsts.append(FirstRegimen(one, drugs, one.start + timedelta(hours=hour)))
    return first_choices(firsts, layout, seed)


@pytest.fixture(scope="module")
def confounded(stay, layout):
    """The old do worse, and get the better drug more often, so that it looks the worse."""
    random, stays = np.random.default_rng(0), []
    ages = random.uniform(30, 90, 2000)
    chances = 1 / (1 + np.exp(-(ages - 60) / 14))
    for subject, (age, chance) in enumerate(zip(ages, chances, strict=True)):
        has_b = random.random() < chance
        values = np.ones((3, 4))
        values[2, 0] = age / 5 - (BENEFIT if has_b else 0) + random.normal()
        stays.append(stay(subject, ["b" if has_b else "a"] * 2, values=values, age=age))
    choices = choices_of(stays, layout, seed=0)
    return choices, chances, choices.regimens.index(("b",))


def test_the_propensities_are_the_doctors_and_weighting_by_them_balances_age(confounded):
    choices, chances, b = confounded
    assert np.abs(choices.propensity[:, b] - chances).mean() < 0.03
    [age] = balance(choices)["covariates"]
    assert age["covariate"] == "age" and age["before"] > 0.4 and age["after"] < 0.05


@pytest.mark.parametrize("spoiled", [None, "expected", "propensity"])
def test_the_value_is_right_if_either_regression_is(confounded, spoiled):
    choices, _, b = confounded
    on_b = choices.given == b
    assert choices.outcome[on_b].mean() > choices.outcome[~on_b].mean() + 1
    if spoiled:
        wrong = {"expected": choices.outcome.mean(), "propensity": 0.5}[spoiled]
        choices = replace(choices, **{spoiled: np.full_like(choices.expected, wrong)})
    value = advice_value(choices, dict.fromkeys(range(len(on_b)), ("b",)), seed=0)
    truth = -BENEFIT * (~on_b).mean()
    assert value["difference"]["low"] < truth < value["difference"]["high"] < 0
    assert value["e_value"] > value["e_value_of_interval"] > 1


def test_advice_that_nobody_was_given_has_no_value(confounded):
    value = advice_value(confounded[0], dict.fromkeys(range(100), ("c",)) | {0: ()}, seed=0)
    assert value == {"stays": 100, "unanswered": 1, "supported": 0, "agreed": 0, "difference": None}


def test_advice_of_a_pooled_drug_is_compared_with_its_pool(confounded, layout):
    choices = replace(confounded[0], layout=replace(layout, pools=(Pool("b", ("rare",)),)))
    values = [advice_value(choices, dict.fromkeys(range(500), (d,)), 0) for d in ("rare", "b")]
    assert values[0] == values[1] and values[0]["agreed"] > 100


def test_the_e_value_of_a_risk_ratio_of_two_is_the_textbook_one():
    assert e_value(-np.log(2) / 0.91) == approx(2 + 2**0.5)
    assert e_value(0) == 1


def test_overlap_counts_rare_propensities_and_effective_stays(stay, layout):
    stays = [stay(subject, ["a" if subject < 20 else "b"]) for subject in range(30)]
    chances = np.repeat([0.5, 0.25, 0.02], 10)
    choices = replace(choices_of(stays, layout, 0), propensity=np.c_[chances, 1 - chances])
    first, _ = overlap(choices)["regimens"]
    assert first["effective_stays"] == approx((10 * 2 + 10 * 4) ** 2 / (10 * 4 + 10 * 16))
    assert first["share_rare"] == approx(1 / 3, abs=1e-4)
    assert first["histogram_given"][5] == first["histogram_given"][10] == 0.5
    assert first["histogram_others"][0] == 1


def test_a_death_is_the_worst_outcome_only_within_48_hours_of_the_first_dose(stay, layout):
    stays = [stay(subject, ["a" if subject < 10 else "b"]) for subject in range(20)]
    stays += [stay(20, [""] * 5 + ["a"] * 48, Ending.DEATH), stay(21, ["a"] * 49, Ending.DEATH)]
    assert choices_of(stays, layout, 0).outcome[-2:].tolist() == [24, 1]
    assert choices_of(stays[:19], layout, 0) is None
