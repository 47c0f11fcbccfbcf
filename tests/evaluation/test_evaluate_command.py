import json
import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from febris.sepsis.cohort import Cohort, prepare
from febris.sepsis.cohort.split import split_patients
from febris.sepsis.evaluation import evaluate
from febris.sepsis.evaluation.baselines import BoostedTrees
from febris.sepsis.evaluation.report_page import report
from febris.sepsis.forecast import Model
from febris.sepsis.simulation import events_table, simulate
from febris.sepsis.timeline import last_known


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def as_before(timeline, regimen):
    return np.tile(last_known(timeline.outcomes)[-1], (48, 1))


def read(folder):
    metrics = json.loads((folder / "metrics.json").read_bytes(), parse_constant=refuse)
    return metrics, (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module", autouse=True)
def trees_saw():
    """The patients that each fit learned from. The trees have one horizon here, to be quick."""
    fit, seen = BoostedTrees.fit, []

    def recording(timelines, layout, seed):
        split = split_patients(timelines, seed)
        seen.append({each.subject_id for each in split.train + split.validation})
        return fit(timelines, layout, seed, horizons=[48])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BoostedTrees, "fit", recording)
        yield seen


@pytest.fixture(scope="module")
def own(tiny_model, tmp_path_factory, trees_saw):
    folder = tmp_path_factory.mktemp("evaluation")
    rivals = {"as before": as_before}
    evaluate(*tiny_model, folder, replayed=10, quiet=True, forecasters=rivals)
    return *read(folder), trees_saw[-1]


def test_only_test_patients_are_evaluated_and_the_trees_never_saw_them(own, tiny_model):
    metrics, _, trees_saw = own
    test = split_patients(Cohort.open(tiny_model[0]).timelines(), seed=0).test
    assert (metrics["format"], metrics["version"]) == ("febris-evaluation", 3)
    assert metrics["cohort"]["is_training_cohort"]
    assert metrics["cohort"]["patients"] == len(test) == 15
    assert trees_saw.isdisjoint(each.subject_id for each in test)
    assert metrics["outcomes"]["sofa"]["methods"] == ["model", "carry_forward", "boosted_trees"]
    assert metrics["replay"]["first"]["reviews"] == 10


def test_a_rival_that_repeats_the_last_value_scores_as_carrying_it_forward(own):
    for outcome in own[0]["outcomes"].values():
        rival = outcome["rivals"]["as before"]["errors"]["as before"]
        assert rival == outcome["pooled"]["errors"]["carry_forward"]
    assert "as before: Creatinine" in own[1]


def test_the_report_is_self_contained_and_every_figure_says_simulated(own):
    page = own[1]
    figures = re.findall(r"<svg.*?</svg>", page, re.DOTALL)
    assert len(figures) >= 5
    assert all("SIMULATED" in figure for figure in figures)
    assert not re.search(r"""(src|href)=["'](?!#|data:)|<script""", page)
    assert not re.search(r">\s*(nan|None)\b", page)


def test_a_sites_text_stays_text_and_real_data_is_not_called_simulated(own):
    metrics = json.loads(json.dumps(own[0]).replace("Ceftriaxone", "<b>$x^{$"))
    metrics["model"] |= {"source": "<b>", "simulated": False}
    metrics["cohort"]["simulated"] = False
    metrics["outcomes"] = {"sofa": metrics["outcomes"]["sofa"]}
    metrics["side_effects"]["contrasts"] = []
    page = report(metrics | {"simulated": False})
    assert "<b>" not in page and "&lt;b&gt;$x^{$" in page
    assert "simulated" not in page.partition("</style>")[2].lower()


@pytest.fixture(scope="module")
def other_hospital(tmp_path_factory):
    """A few patients with telling names, and no ALT, urea or piperacillin-tazobactam."""
    events = events_table(simulate(14, seed=5, hours=60))
    events = events.filter(~pc.field("code").isin(["alt", "bun", "piperacillin_tazobactam"]))
    names = pc.binary_join_element_wise("secret", events["subject_id"].cast("string"), "-")
    events = events.drop_columns("subject_id").append_column("subject_id", names)
    folder = tmp_path_factory.mktemp("other")
    pq.write_table(events, folder / "elsewhere.parquet")
    prepare(folder / "elsewhere.parquet", folder / "cohort", quiet=True)
    return folder / "cohort"


def test_a_small_cohort_from_elsewhere_that_lacks_things(
    febris, tiny_model, other_hospital, tmp_path
):
    status, printed, _ = febris(
        *("sepsis", "evaluate", other_hospital, "--model", tiny_model[1], "--out", tmp_path),
        *("--patients", 4, "--replayed", 1),
    )
    metrics, page = read(tmp_path)
    assert status == 0 and printed.startswith("SIMULATED: ")
    assert "4 patients of another cohort (4 of those 14 stays)" in printed
    assert metrics["cohort"]["variables_lacking"] == ["alt", "bun"]
    assert metrics["cohort"]["drugs_lacking"] == ["piperacillin_tazobactam"]
    assert metrics["outcomes"]["alt"]["pooled"] is None
    assert metrics["outcomes"]["sofa"]["pooled"]["errors"]["boosted_trees"]["rmse"]["value"] > 0
    assert "cross-fitted" in page and "A random sample of 4" in page
    assert "secret" not in page + json.dumps(metrics) + printed


def test_a_cohort_with_no_window_at_all(tiny_model, other_hospital, monkeypatch, tmp_path):
    untreated = [
        replace(each, treatment=each.treatment & False)
        for each in Cohort.open(other_hospital).timelines(Model.load(tiny_model[1]).layout)
    ]
    monkeypatch.setattr(Cohort, "timelines", lambda *_: untreated)
    metrics = evaluate(other_hospital, tiny_model[1], tmp_path / "out", patients=99, replayed=0)
    assert metrics["windows"]["count"] == 0
    assert "No value was both charted and forecast" in report(metrics)
    json.dumps(metrics, allow_nan=False)


def test_refusals_leave_the_users_files_alone(febris, tiny_model, tmp_path):
    cohort, model = tiny_model
    (tmp_path / "metrics.json").write_text("{}")
    for arguments, cause in [
        ((cohort, "--model", model, "--out", tmp_path), "not a febris evaluation folder"),
        ((model, "--model", model, "--out", tmp_path / "new"), "not a febris cohort folder"),
        ((cohort, "--model", model, "--out", tmp_path / "new", "--patients", 0), "--patients"),
    ]:
        status, _, message = febris("sepsis", "evaluate", *arguments)
        assert status == 2 and cause in message
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]
