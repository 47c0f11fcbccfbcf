import numpy as np
import pytest

from febris.errors import InputError
from febris.sepsis.simulation import events_table, simulate, staff, true_cover, true_outcomes
from febris.sepsis.simulation.hospital.microbes import SPECIES_OF, carries


def everyone_at(simulation, hour):
    patients = np.arange(len(simulation.died))
    return np.column_stack([patients, np.full_like(patients, hour)])


@pytest.fixture(scope="module")
def hospital():
    return simulate(8000, 0, "hospital", hours=1)


def test_the_true_chance_of_cover_is_calibrated_and_sharpens(hospital):
    errors = []
    for hour in (0, 24, 48, 96):
        covered, chance = true_cover(hospital, everyone_at(hospital, hour), hospital.regimens[:6])
        fifth = np.minimum(chance * 5, 4).astype(int)
        for band in range(5):
            assert abs((covered - chance)[fifth == band].mean()) < 0.025
        errors.append(((covered - chance) ** 2).mean())
    assert errors == sorted(errors, reverse=True)


def test_resistance_goes_together_and_comes_back(hospital):
    strain, history = hospital.cultures.strains[:, 0], hospital.cultures.history
    is_esbl, is_coli = carries("esbl")[strain], SPECIES_OF[strain] == 0
    resists_quinolones = carries("gyrase")[strain]
    assert resists_quinolones[is_coli & is_esbl].mean() > 2 * resists_quinolones[is_coli].mean()
    had_esbl = carries("esbl")[history.earlier_strain] & (history.earlier_days_ago < 90)
    assert is_esbl[had_esbl].mean() > 3 * is_esbl.mean()


def test_the_truth_under_the_regimen_given_is_what_happens(monkeypatch):
    monkeypatch.setattr(staff, "review_chance", lambda hours, *_: np.zeros(len(hours)))
    simulation = simulate(1500, 1, "hospital", hours=24)
    score = true_outcomes(simulation, everyone_at(simulation, 0), draws=2).score[..., 23]
    happened = np.where(simulation.died, 24, simulation.charted["sofa"][24])
    errors = happened - score[np.arange(1500), simulation.regimen[0]]
    assert abs(errors.mean()) < 3.5 * errors.std() / np.sqrt(1500)


@pytest.mark.parametrize(("world", "least", "most"), [("hospital", -0.1, 0.1), ("hidden", 0.2, 2)])
def test_only_in_the_hidden_world_do_doctors_see_what_is_not_charted(world, least, most):
    simulation = simulate(3000, 0, world, hours=1)
    drugs = np.array([len(regimen) for regimen in simulation.regimens])[simulation.regimen[0]]
    is_undrained = simulation.patients.undrained > 0
    assert least < drugs[is_undrained].mean() - drugs[~is_undrained].mean() < most


def test_any_regimen_of_its_drugs_has_a_truth():
    simulation = simulate(5, 0, "hospital", hours=1, drugs=16)
    regimens = [(), ("aztreonam", "linezolid", "metronidazole")]
    assert true_outcomes(simulation, everyone_at(simulation, 0), regimens, 2).score.shape[1] == 2
    assert not true_cover(simulation, everyone_at(simulation, 0), regimens).chance[:, 0].any()
    with pytest.raises(InputError, match="no colistin"):
        true_cover(simulation, everyone_at(simulation, 0), [("colistin",)])


def test_broad_drugs_are_mostly_reported_for_the_resistant():
    rows = events_table(simulate(600, 0, "hospital", hours=80)).to_pylist()
    results = {}
    for row in rows:
        if row["code"] == "susceptibility" and row["organism"] == "Escherichia coli":
            results.setdefault((row["subject_id"], row["time"]), {})[row["antibiotic"]] = row
    tested = {"S": [], "R": []}
    for panel in results.values():
        tested[panel["ceftriaxone"]["text_value"]].append("meropenem" in panel)
    assert all(tested["R"])
    assert np.mean(tested["S"]) < 0.25


@pytest.mark.parametrize(("world", "drugs"), [("load", 7), ("hospital", 6), ("hospital", 17)])
def test_a_wrong_number_of_drugs_is_refused(world, drugs):
    with pytest.raises(InputError, match="drugs"):
        simulate(5, world=world, drugs=drugs)
