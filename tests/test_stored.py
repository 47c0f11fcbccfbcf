"""What a release wrote still opens and gives the answers that it gave then.

Everything in `stored` is of simulated patients. Release 0.2.0 wrote the antibiogram and what is
numbered 2, the release after it what is numbered 3, and commit 732759b the rest.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from febris import InputError, Record, immune, sepsis
from febris.events import checked_events
from febris.immune.validation import FOLDER as VALIDATION_FOLDER
from febris.immune.validation import validation_page
from febris.io.outputs import FolderFormat
from febris.sepsis.antibiogram.background import setting_of
from febris.sepsis.evaluation import EVALUATION_FOLDER
from febris.sepsis.evaluation.report_page import report
from febris.sepsis.simulation import REGIMENS

STORED = Path(__file__).parent / "stored"
ANSWERS = json.loads((STORED / "answers.json").read_text())
ANSWERS |= json.loads((STORED / "answers-1.json").read_text())
for later in ("answers-2.json", "answers-model-3.json"):
    for kind, answers in json.loads((STORED / later).read_text()).items():
        ANSWERS[kind] = ANSWERS[kind] | answers if kind in ANSWERS else answers


def assert_as_stored(timelines, expected):
    assert [(t.stay_id, t.start.isoformat(), t.ending, len(t)) for t in timelines] == [
        (then["stay"], then["start"], then["ending"], then["rows"]) for then in expected
    ]
    for timeline, then in zip(timelines, expected, strict=True):
        np.testing.assert_allclose(np.nan_to_num(timeline.static), then["static"], rtol=1e-5)
        # Later rows weigh more, so a value that moved in time changes the sum.
        weights = np.arange(1, len(timeline) + 1)[:, None] / len(timeline)
        for name in then.keys() - {"stay", "start", "ending", "rows", "static"}:
            sums = np.nansum(getattr(timeline, name) * weights, axis=0)
            np.testing.assert_allclose(sums, then[name], rtol=1e-5, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("name", ANSWERS["timelines"])
def test_a_cohort_holds_its_timelines_and_rebuilds_them_from_its_events(name):
    cohort = sepsis.Cohort.open(STORED / name)
    assert_as_stored(cohort.timelines(), ANSWERS["timelines"][name])
    assert_as_stored(list(cohort.rebuilt_timelines(cohort.layout)), ANSWERS["timelines"][name])


def test_a_cohort_remembers_its_site_file():
    site = sepsis.Cohort.open(STORED / "cohort-1-site").site
    assert site.as_tables()["thresholds"][0]["above"] == "3.0"
    assert len(sepsis.recommend(STORED / "cohort-1-site")) == 12


@pytest.mark.parametrize("name", ANSWERS["forecasts"])
def test_a_model_gives_the_same_forecasts_margins_and_propensities(name):
    model = sepsis.Model.load(STORED / name)
    cohort = "cohort-2" if name == "model-2" else "cohort-1-site"
    timelines = sepsis.Cohort.open(STORED / cohort).timelines(model.layout)
    for then in ANSWERS["forecasts"][name]:
        forecast = model.forecast(timelines[then["timeline"]].until(then["row"]), REGIMENS)
        bands = ("mean", "low", "high", "death", "score")
        now = {field: getattr(forecast, field)[:, -1] for field in bands}
        pairs = range(len(REGIMENS))
        now["margin"] = [[forecast.margin[a, b, -1] for b in pairs] for a in pairs]
        now["propensity"] = forecast.propensity
        now |= {"risks": forecast.risks} if "risks" in then else {}
        for field, values in now.items():
            np.testing.assert_allclose(values, then[field], rtol=1e-3, atol=1e-4, err_msg=field)


def test_a_cohort_and_a_model_of_format_1_give_advice():
    cohort, model = sepsis.Cohort.open(STORED / "cohort-1"), sepsis.Model.load(STORED / "model-1")
    timelines = cohort.timelines()
    assert [len(timeline) for timeline in timelines] == ANSWERS["timeline_lengths"]
    forecast = model.forecast(timelines[0], REGIMENS)
    for name in ("mean", "high"):
        np.testing.assert_allclose(getattr(forecast, name)[:, -1], ANSWERS[name], rtol=1e-3)
    np.testing.assert_allclose(forecast.score[:, -1], ANSWERS["score"], rtol=1e-3)
    assert len(sepsis.recommend(STORED / "cohort-1", STORED / "model-1")) == len(cohort.stays())


@pytest.mark.parametrize("name", ANSWERS["assessments"])
def test_a_fitted_network_gives_the_same_answers(name):
    network = immune.Network.load(STORED / name)
    for then in ANSWERS["assessments"][name]:
        answer = immune.assess(**then["given"], network=network)
        assert answer.risk == pytest.approx(then["risk"])
        assert (list(answer.top), answer.to_json()["flagged"]) == (then["top"], then["flagged"])
    child = {"codes": ["J47.9", "L04.0"], "age": 5}
    assert immune.assess(**child, network=network).risk == pytest.approx(ANSWERS["risk"])
    assert immune.assess(**child).risk != pytest.approx(ANSWERS["risk"])


def test_a_network_of_format_2_keeps_its_calibration_and_threshold():
    then, network = ANSWERS["screened"], immune.Network.load(STORED / "network-2.json")
    answer = immune.assess(Record.from_events(checked_events(then["rows"])), network=network)
    assert answer.risk == pytest.approx(then["risk"])
    assert answer.to_json()["threshold"] == pytest.approx(then["threshold"])
    assert list(answer.top) == then["top"]


def test_an_antibiogram_gives_the_same_cover():
    rates = sepsis.Antibiogram.load(STORED / "antibiogram-1.json")
    cover = rates.for_background(setting_of("lung", True, 9))
    np.testing.assert_allclose(list(map(cover.of, REGIMENS)), ANSWERS["cover"], atol=1e-4)


def assert_holds(now, then, place="metrics"):
    """Every stored figure is still there, whatever has been added beside it."""
    if isinstance(then, dict):
        for name in then.keys() - {"version"}:
            assert_holds(now[name], then[name], f"{place}.{name}")
    else:
        assert now == then, place


def test_stored_metrics_open_whole_and_still_make_their_reports():
    evaluation = EVALUATION_FOLDER.read(STORED / "evaluation-1")
    validation = VALIDATION_FOLDER.read(STORED / "validation-1")
    for name, metrics in {"evaluation-1": evaluation, "validation-1": validation}.items():
        assert_holds(metrics, json.loads((STORED / name / "metrics.json").read_text()))
    assert "SIMULATED" in report(evaluation)
    assert "simulated" in validation_page(validation, immune.Network.load()).lower()
    with_programme = VALIDATION_FOLDER.read(STORED / "validation-2")
    assert "272 of 354" in validation_page(with_programme, immune.Network.load())


@pytest.mark.parametrize("name", ["evaluation-2", "evaluation-3"])
def test_later_evaluations_open_whole_too(name):
    evaluation = EVALUATION_FOLDER.read(STORED / name)
    stored = json.loads((STORED / name / "metrics.json").read_text())
    for strategy in evaluation["cover"]["strategies"] if name == "evaluation-2" else ():
        assert strategy["unanswered"] is None
    page = report(evaluation)
    for now, then in zip(
        *(each["cover"].pop("strategies") for each in (evaluation, stored)), strict=True
    ):
        assert_holds(now, then)
    assert_holds(evaluation, stored)
    assert "SIMULATED" in page


def test_upgrades_run_in_order_from_the_stored_version(tmp_path):
    steps = [lambda old: old | {"seen": [*old["seen"], 1]}, lambda old: old | {"last": old["seen"]}]
    for version, last in ((1, [1]), (2, [])):
        FolderFormat("note", "note.json", steps[: version - 1]).write_manifest(
            tmp_path, {"seen": []}
        )
        content = FolderFormat("note", "note.json", steps).read(tmp_path)
        assert (content["version"], content["last"]) == (3, last)


def test_a_format_from_a_later_release_is_refused(tmp_path):
    manifest = shutil.copytree(STORED / "model-1", tmp_path / "model") / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade febris"):
        sepsis.Model.load(tmp_path / "model")
