"""The advice against what grew, on stays whose answers can be counted by hand."""

import csv
import json
from datetime import datetime, timedelta

import numpy as np
import pytest
from pytest import approx
from scipy.stats import binomtest

from febris import InputError
from febris.sepsis import evaluate, prepare
from febris.sepsis.evaluation import advising
from febris.sepsis.evaluation.bootstrap import Bootstrap

COLUMNS = "subject_id time code numeric_value text_value specimen organism antibiotic"
COLUMNS += " available_time end_time"
RESISTANT, GREW, STAYS = 12, 40, 45


def rows_of(number):
    """Urinary sepsis on ceftriaxone, ten days after the last. The first twelve resist it."""
    onset = datetime(2030, 1, 1) + timedelta(days=10 * number)
    end, reported = onset + timedelta(hours=60), onset + timedelta(hours=50)
    yield {"code": "age", "numeric_value": 15 if number == STAYS - 1 else 70}
    yield {"time": onset, "code": "infection_source", "text_value": "urine"}
    yield from ({"time": onset, "code": code} for code in ("icu_admission", "sepsis_onset"))
    yield from ({"time": time, "code": "sofa", "numeric_value": 4} for time in (onset, end))
    yield {"time": onset + timedelta(hours=1), "code": "ceftriaxone", "end_time": end}
    sample = {"time": onset, "specimen": "blood", "available_time": reported}
    if number >= GREW:
        yield sample | {"code": "culture", "text_value": "no growth"}
        return
    sample["organism"] = "E. coli"
    yield sample | {"code": "culture"}
    result = "R" if number < RESISTANT else "S"
    yield sample | {"code": "susceptibility", "antibiotic": "ceftriaxone", "text_value": result}
    yield sample | {"code": "susceptibility", "antibiotic": "meropenem", "text_value": "S"}
    if number < 3:
        yield {"time": onset + timedelta(hours=20), "code": "meropenem", "end_time": end}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seen")
    with (folder / "ward.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS.split())
        writer.writeheader()
        for number in range(STAYS):
            writer.writerows({"subject_id": f"secret-{number}"} | row for row in rows_of(number))
    return prepare(folder / "ward.csv", folder / "cohort", quiet=True).path


@pytest.fixture
def lessons(monkeypatch):
    """The patients that each antibiogram learned from, and those that it was asked about."""
    learn, ask, taught, asked = advising.antibiogram_from, advising.UnseenRates.of, {}, []

    def learning(episodes, **origin):
        taught[rates := learn(episodes, **origin)] = {one.subject_id for one in episodes}
        return rates

    def asking(self, subject):
        asked.append((subject, taught[rates := ask(self, subject)]))
        return rates

    monkeypatch.setenv("FEBRIS_WORKERS", "1")  # so that every question is seen here
    monkeypatch.setattr(advising, "antibiogram_from", learning)
    monkeypatch.setattr(advising.UnseenRates, "of", asking)
    return asked


def test_with_no_model_cover_is_counted_and_no_patient_teaches_their_own_rates(
    febris, cohort, lessons, tmp_path
):
    status, printed, _ = febris("sepsis", "evaluate", cohort, "--out", tmp_path, "--replayed", 0)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert status == 0 and printed.startswith("40 of 45 sepsis stays")
    assert [(s["stays"], s["removed"]) for s in metrics["participants"]["cover_steps"]] == [
        (44, 1),
        (40, 4),
        (40, 0),
    ]
    found = {one["strategy"]: one for one in metrics["cover"]["strategies"]}
    covered = {name: one["covered"]["value"] for name, one in found.items()}
    assert (covered["given"], covered["given_in_a_day"]) == (28 / 40, 31 / 40)
    assert (covered["ceftriaxone"], covered["vancomycin"]) == (28 / 40, 0)
    against = found["given_in_a_day"]["against_given"]
    assert (against["only_this_covered"], against["only_given_covered"]) == (3, 0)
    # The local rates know that ceftriaxone fails three times in ten, and the published do not.
    calibration = metrics["cover"]["calibration"]["all"]
    assert calibration["brier"]["value"] < calibration["brier_published"]["value"]
    assert len(lessons) == GREW
    assert all(subject not in taught and len(taught) > 25 for subject, taught in lessons)
    page = (tmp_path / "report.html").read_text()
    assert "secret" not in page + json.dumps(metrics) and "TRIPOD+AI" in page


def test_a_split_by_date_learns_from_the_earlier_stays_and_tests_the_later(
    cohort, lessons, tmp_path
):
    metrics = evaluate(cohort, None, tmp_path, split_date="2030-07-15", replayed=0, quiet=True)
    earlier = {f"secret-{number}" for number in range(20)}
    assert [taught for _, taught in lessons] == [earlier] * 20
    given = next(one for one in metrics["cover"]["strategies"] if one["strategy"] == "given")
    assert (given["stays"], given["covered"]["value"]) == (20, 1)


def test_a_policy_is_judged_on_its_answers_and_each_stay_can_be_reviewed(cohort, tmp_path):
    def for_the_even(record, at):
        assert "susceptibility" not in record.codes
        return None if int(record.subject_id.removeprefix("secret-")) % 2 else ["meropenem"]

    stays, policies = tmp_path / "stays.csv", {"ours": for_the_even}
    metrics = evaluate(cohort, None, tmp_path / "out", replayed=0, policies=policies, stays=stays)
    ours = next(one for one in metrics["cover"]["strategies"] if one["strategy"] == "ours")
    assert (ours["stays"], ours["unanswered"], ours["covered"]["value"]) == (40, 20, 1)
    assert ours["against_given"]["only_this_covered"] == RESISTANT / 2
    rows = {row["subject_id"]: row for row in csv.DictReader(stays.read_text().splitlines())}
    assert len(rows) == GREW and stays.stat().st_mode & 0o077 == 0
    verdicts = [
        rows[f"secret-{n}"][f"{name}_verdict"] for n in (0, 13) for name in ("given", "ours")
    ]
    assert verdicts == ["not covered", "covered", "covered", "no answer"]
    assert "ceftriaxone R" in rows["secret-0"]["isolates"]
    assert 0.5 < float(rows["secret-0"]["given_chance"]) < 0.9
    with pytest.raises(InputError, match="patient data"):
        evaluate(cohort, None, tmp_path / "out", stays=tmp_path / "out" / "stays.csv")


def test_a_split_after_the_last_stay_is_refused(febris, cohort, tmp_path):
    arguments = "sepsis", "evaluate", cohort, "--out", tmp_path, "--split-date", "2040-01-01"
    status, _, message = febris(*arguments)
    assert status == 2 and "no stay with sepsis after --split-date" in message


@pytest.mark.parametrize("covered", [0, 19, 20])
def test_a_share_of_few_patients_has_at_least_wilsons_interval(covered):
    found = Bootstrap(np.arange(20), {"yes": np.arange(20) < covered}, seed=0).share("yes")
    low, high = binomtest(covered, 20).proportion_ci(method="wilson")
    assert found["low"] == approx(low, abs=1e-4)
    assert high - 1e-4 <= found["high"] <= 1
