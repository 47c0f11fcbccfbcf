import csv
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.trials import timelines_of
from febris.sepsis.simulation import (
    LETHAL_REGIMEN,
    REGIMENS,
    WORLDS,
    events_table,
    simulate,
    staff,
    true_outcomes,
)
from febris.sepsis.simulation.case_mix import PATHOGENS
from febris.sepsis.simulation.staff import GIVEN
from febris.sepsis.timeline import OUTCOMES, Ending

BROAD = REGIMENS.index(("vancomycin", "piperacillin_tazobactam"))
NARROW = REGIMENS.index(("ceftriaxone",))


def at_hour(simulation, hour):
    present = np.flatnonzero(simulation.last_hour >= hour)
    return np.column_stack([present, np.full_like(present, hour)])


def averages_to_zero(values):
    return abs(values.mean()) < 3.5 * values.std() / np.sqrt(len(values))


@pytest.fixture
def nobody_is_switched(monkeypatch):
    monkeypatch.setattr(staff, "review_chance", lambda hours, *_: np.zeros(len(hours)))


@pytest.mark.parametrize("world", ["load", "host", "lethal"])
@pytest.mark.parametrize("start", [0, 6])
def test_the_truth_under_the_regimen_given_is_what_happens(world, start, nobody_is_switched):
    simulation = simulate(4000, 1, world, hours=24)  # Nobody is discharged on the first day.
    decisions = at_hour(simulation, start)
    patient, ahead = decisions[:, 0], 24 - start - 1
    truth = true_outcomes(simulation, decisions, draws=4)
    given = (np.arange(len(patient)), simulation.regimen[0, patient], ahead)
    died = simulation.died[patient]
    sofa = simulation.charted["sofa"][24, patient]
    assert died.sum() > 50
    assert averages_to_zero(died - truth.death[given])
    assert averages_to_zero(np.where(died, 24, sofa) - truth.score[given])
    assert averages_to_zero(died * 1.0 - np.isnan(truth.charted[given][:, 0]))
    for column, code in enumerate(OUTCOMES):
        errors = simulation.charted[code][24, patient] - truth.mean[given][:, column]
        assert averages_to_zero(errors[~np.isnan(errors)]), code
    # A drawn future strays as far from the expected one as the real future does.
    drawn = true_outcomes(replace(simulation, seed=2), decisions, draws=1).charted[given][:, 0]
    expected = truth.mean[given][:, 0]
    assert np.nanstd(drawn - expected) == pytest.approx(np.nanstd(sofa - expected), rel=0.06)


def test_the_truth_matches_a_closed_form():
    """With no infection to drive it, log creatinine is a Gaussian autoregression."""
    simulation = simulate(60, 0, "null", hours=1)
    who = simulation.patients
    simulation = replace(simulation, patients=who._replace(kidney_frailty=0 * who.kidney_frailty))
    truth = true_outcomes(simulation, at_hour(simulation, 0), REGIMENS[:1], draws=1000)
    decay = 1 - 1 / 30
    variance = 0.02**2 * (1 - decay**96) / (1 - decay**2)
    expected = who.creatinine * np.exp(simulation.states.kidney[0] * decay**48 + variance / 2)
    np.testing.assert_allclose(truth.mean[:, 0, -1, 1], expected, rtol=0.015)


@pytest.mark.parametrize(("confounding", "least", "most"), [(0, -0.25, 0.25), (1, 0.6, 5)])
def test_confounding_makes_the_broad_regimen_look_worse(confounding, least, most):
    simulation = simulate(4000, 0, "null", confounding, hours=48)
    sofa, first = simulation.charted["sofa"][48], simulation.regimen[0]
    assert least < np.nanmean(sofa[first == BROAD]) - np.nanmean(sofa[first == NARROW]) < most


def test_every_regimen_has_support_among_the_sickest_and_the_mildest():
    simulation = simulate(8000, 0, confounding=10, hours=1)
    sofa = simulation.charted["sofa"][0]
    for group in (sofa >= 9, sofa <= 3):
        assert np.bincount(simulation.regimen[0, group], minlength=6).min() > 0.005 * group.sum()


def test_the_null_world_has_no_effect_at_all():
    simulation = simulate(50, 0, "null", hours=48)
    truth = true_outcomes(simulation, at_hour(simulation, 48), draws=8)
    for values in (truth.score, truth.death, truth.mean):
        assert np.ptp(values, axis=1).max() < 1e-4


def test_the_lethal_regimen_has_the_healthiest_survivors_and_the_worst_score():
    simulation = simulate(600, 0, "lethal", hours=1)
    truth = true_outcomes(simulation, at_hour(simulation, 0), draws=16)
    survivors = np.average(truth.mean[:, :, -1, 0], axis=0, weights=1 - truth.death[..., -1])
    lethal = REGIMENS.index(LETHAL_REGIMEN)
    assert survivors[lethal] < np.delete(survivors, lethal).min() - 0.15
    score = truth.score[..., -1].mean(axis=0)
    assert score[lethal] > np.delete(score, lethal).max() + 1


@pytest.mark.parametrize("world", ["load", "host"])
def test_cover_helps_and_no_regimen_is_best_for_most(world):
    simulation = simulate(400, 0, world, hours=1)
    score = true_outcomes(simulation, at_hour(simulation, 0), draws=16).score[..., -1]
    covers = (simulation.patients.potency > 0.4) @ GIVEN.T
    above_own_mean = score - score.mean(axis=1, keepdims=True)
    assert above_own_mean[covers].mean() < above_own_mean[~covers].mean() - 1
    assert np.bincount(score.argmin(axis=1)).max() < 0.6 * len(score)


def test_the_well_are_discharged_and_the_sick_die():
    simulation = simulate(600, 0)
    last_sofa = simulation.charted["sofa"][simulation.last_hour, np.arange(600)]
    stayed = ~(simulation.died | simulation.discharged)
    means = [last_sofa[group].mean() for group in (simulation.discharged, stayed, simulation.died)]
    assert np.diff(means).min() > 1


def test_a_timeline_holds_everything_that_the_doctors_acted_on():
    simulation = simulate(250, 3, hours=96)
    timelines = timelines_of(simulation)
    assert len(timelines) == 250
    found = simulation.cultures.grows & (simulation.cultures.reported < simulation.last_hour)
    assert len(set(simulation.patients.pathogen[found])) == len(PATHOGENS)
    cover = np.stack([simulation.cultures.cover(simulation.patients, hour) for hour in range(97)])
    for timeline in timelines:
        patient = int(timeline.subject_id) - 1
        rows = simulation.last_hour[patient] + 1
        has_left = timeline.ending != Ending.CENSORED
        assert len(timeline) == rows + has_left
        assert (timeline.ending == Ending.DEATH) == simulation.died[patient]
        assert (timeline.ending == Ending.DISCHARGE) == simulation.discharged[patient]
        charted = np.column_stack([simulation.charted[code][:rows, patient] for code in OUTCOMES])
        np.testing.assert_allclose(timeline.outcomes[:rows], charted, rtol=1e-6)
        np.testing.assert_allclose(timeline.inputs[0, :4], charted[0], rtol=1e-6)
        np.testing.assert_allclose(timeline.inputs[3:rows, 1], charted[1:-2, 1], rtol=1e-6)
        given = GIVEN[simulation.regimen[: len(timeline) - 1, patient]]
        assert not timeline.treatment[0].any()
        np.testing.assert_array_equal(timeline.treatment[1:], given)
        np.testing.assert_array_equal(timeline.cover[:rows], cover[:rows, patient])


def test_a_seed_fixes_the_table():
    first, again, other = (events_table(simulate(5, seed, hours=30)) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("world", WORLDS)
def test_the_command_marks_every_patient_as_simulated(febris, tmp_path, world):
    out = tmp_path / "new" / "events.csv"
    status, said, _ = febris("sepsis", "simulate", "--out", out, "--patients", 3, "--world", world)
    assert status == 0
    assert "3 simulated patients" in said
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert [row["subject_id"] for row in rows if row["code"] == "simulated"] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--patients", 0, "Ask for 1 to"),
        ("--patients", 10**9, "Ask for 1 to"),
        ("--seed", -1, "from 0 up"),
        ("--world", "mars", "Choose from load"),
        ("--confounding", "nan", "from 0 to"),
        ("--out", "events.txt", ".csv or .parquet"),
    ],
)
def test_the_command_refuses_bad_options(febris, tmp_path, option, value, cause):
    out = tmp_path / "events.csv"
    out.write_text(earlier := "subject_id,time,code\n1,,simulated\n")
    status, _, errors = febris("sepsis", "simulate", "--out", out, option, value)
    assert (status, out.read_text()) == (2, earlier)
    assert cause in errors


@pytest.mark.parametrize("rows", ["notes", "subject_id,time,code\n1,,simulated\n2,,sex\n"])
def test_only_simulated_patients_are_overwritten(febris, tmp_path, rows):
    out = tmp_path / "events.csv"
    for _ in range(2):
        assert febris("sepsis", "simulate", "--out", out, "--patients", 2)[0] == 0
    out.write_text(rows)
    status, _, errors = febris("sepsis", "simulate", "--out", out, "--patients", 2)
    assert (status, out.read_text()) == (2, rows)
    assert "not a file of simulated patients" in errors
