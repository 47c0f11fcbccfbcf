import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.immune import discharges, nhanes, published_cases
from febris import InputError, ReadOptions
from febris.immune import Network, validate
from febris.immune.network import Profile
from febris.immune.overlap import Fact
from febris.immune.population.accuracy import KnownTruth
from febris.immune.population.cohort import LabelledChild
from febris.immune.population.reviews import read_labels
from febris.immune.validation import measure
from febris.io.database import connect


def member(is_case, cluster, *findings, category=None):
    facts = frozenset(Fact(name, True) for name in findings)
    return LabelledChild(is_case, category, str(cluster), None, Profile(facts))


def test_auroc_agrees_with_scikit_learn_and_clusters_widen_its_interval():
    random = np.random.default_rng(0)
    labels = np.repeat(random.random(40) < 0.5, 10)
    scores = np.repeat(random.integers(4, size=40), 10) + labels
    widths = []
    for size in (1, 10):
        truth = KnownTruth([member(label, n // size) for n, label in enumerate(labels)], 0.01)
        result = truth.discrimination(scores, 1.5)
        assert result["auroc"] == pytest.approx(roc_auc_score(labels, scores))
        widths.append(np.ptp(result["auroc_interval"]))
    assert widths[1] > 2 * widths[0]


def test_predictive_values_calibration_and_the_best_threshold_by_hand():
    truth = KnownTruth([member(n < 10, n) for n in range(20)], 0.1)
    risks = [0.6] * 8 + [0.01] * 2 + [0.6] + [0.01] * 9
    result = truth.discrimination(risks, 0.055)
    expected = {"sensitivity": 0.8, "specificity": 0.9, "ppv": 8 / 17, "npv": 81 / 83}
    expected["workload"] = 0.17
    assert result["at_threshold"] == pytest.approx(expected | {"threshold": 0.055})
    assert result["at_best_threshold"] == pytest.approx(expected | {"threshold": 0.305})
    assert [band["observed"] for band in truth.calibration(risks)] == pytest.approx(
        [2 / 83, 8 / 17]
    )


def test_the_refit_never_sees_the_cluster_that_it_scores():
    """Each cluster has a finding of its own, which tells its label only to a fit that saw it."""
    network = Network.load()
    names = [name for name, f in network.findings.items() if f.likelihood_ratio() == 4][:10]
    members = [member(n % 2 == 0, n, name) for n, name in enumerate(names) for _ in range(30)]
    assert len(names) == 10
    assert measure(network, members, 0.01)["cross_validated"]["auroc"] == 0.5


def test_the_command_reads_labels_and_writes_the_report(febris, tmp_path):
    events, labels, out = tmp_path / "events.csv", tmp_path / "labels.csv", tmp_path / "report"
    events.write_text("subject_id,time,code\n01,,J47.9\n02,,K75.0\n03,,J06.9\n04,,J18.9\n")
    labels.write_text("Subject ID;Category\n01;pad\n02;CD\n03;\n04;\n05;PD\n")
    status, _, error = febris("immune", "validate", events, "--labels", labels, "--out", out)
    assert (status, "1 patient whom the records do not hold" in error) == (0, True)
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["network"]["auroc"] == 1
    assert metrics["network"]["top_two"]["posterior"]["by_category"] == {"PAD": 1, "CD": 0}
    assert metrics["steps"]["Left out: no record"] == 1
    assert "Always PAD and CD" in (out / "report.html").read_text()
    labels.write_text("subject_id,case\n01,perhaps\n")
    assert "'perhaps'" in febris("immune", "validate", events, "--labels", labels, "--out", out)[2]


@pytest.fixture
def small_programme(tmp_path):
    """Bronchiectasis flags a child at 3%, and with a liver abscess at far more."""
    children = {  # sex, payer, and codes by date
        "early": ("female", "Public", {"2029-01-10": "J47.9", "2029-03-10": "K75.0"}),
        "late": ("male", "public ", {"2029-11-10": "J47.9"}),
        "missed": ("male", "Private", {"2029-05-01": "J06.9"}),
        "false1": ("male", "Private", {"2029-10-31": "J47.9"}),
        "false2": ("female", "", {"2029-11-30": "J47.9"}),
        **{f"well{n}": ("female", "Private", {"2029-12-31": "J06.9"}) for n in range(10)},
    }
    rows = ["subject_id,time,code,text_value,Payer"]
    for name, (sex, payer, codes) in children.items():
        if name in ("early", "late", "missed"):
            codes |= {"2029-12-10": "D83.9", "2029-12-31": "D83.9"}
        rows += [f"{name},,sex,{sex},", f"{name},,birth_date,2024-06-01,"]
        rows += [f"{name},{day},{code},,{payer}" for day, code in codes.items()]
    (tmp_path / "events.csv").write_text("\n".join(rows))
    return tmp_path / "events.csv"


def test_a_programmes_figures_by_hand(small_programme, tmp_path, monkeypatch):
    monkeypatch.setattr("febris.immune.population.programme.TOP", (1, 2, 4, 100))
    figures = validate(small_programme, tmp_path / "out", months=3, by=["sex", "payer"])[
        "programme"
    ]
    everyone, by_sex, by_payer = figures["all"], *figures["by"].values()
    lead = everyone["lead_time"]
    assert (lead["dated_cases"], lead["flagged_before"]) == (3, 2)
    assert lead["median_months"] == pytest.approx((334 + 30) / 2 / 30.4375)
    assert figures["months"] == ["2029-10", "2029-11", "2029-12"]
    assert everyone["new_names"]["by_month"] == [1, 2, 0]
    # One case leads. The other ties with two controls.
    assert [top["precision"] for top in everyone["top"]] == pytest.approx([1, 2 / 3, 1 / 2])
    assert (everyone["sensitivity"], everyone["specificity"]) == pytest.approx((2 / 3, 10 / 12))
    assert by_sex["male"]["lead_time"]["median_months"] == pytest.approx(30 / 30.4375)
    assert by_sex["male"]["new_names"]["by_month"] == [1, 1, 0]
    assert {name: group["patients"] for name, group in by_payer.items()} == {
        "Public": 2,
        "Private": 12,
        "unknown": 1,
    }
    assert by_payer["Public"]["top"][2] == {"k": 4, "patients": 2, "cases": 2, "precision": 1}
    assert "payer: Private" in (tmp_path / "out" / "report.html").read_text()


def test_groups_come_from_a_table_of_their_own_or_are_refused(small_programme, tmp_path, febris):
    (groups := tmp_path / "groups.csv").write_text("Children\n\nMRN;Language\nearly;Urdu\n")
    given = ["--out", tmp_path / "out", "--months", "0", "--by", "language", "--by", "age"]
    status, output, _ = febris("immune", "validate", small_programme, *given, "--groups", groups)
    assert (status, "language: Urdu" in output, "age: 5 to 11" in output) == (0, True, True)
    with pytest.raises(InputError, match="no column or code 'language'"):
        validate(small_programme, tmp_path / "out", by="language")


def test_the_published_cases(open_data, tmp_path):
    metrics = published_cases(open_data, tmp_path)
    assert (metrics["steps"]["Cases"], metrics["steps"]["Controls"]) == (344, 391)
    for result in (metrics["network"], metrics["cross_validated"]):
        assert result["auroc"] >= 0.88 > metrics["warning_signs"]["auroc"]
        assert result["top_two"]["posterior"]["mean"] >= 0.8


def test_blood_counts_alone_flag_few_children_of_any_group(open_data, tmp_path):
    groups = nhanes(open_data, tmp_path)
    assert groups[-1][:2] == ("all", 27_777)
    assert groups[-1][2] > 0
    assert all(flagged < 0.002 and weighted < 0.002 for _, _, flagged, weighted, _ in groups)


def test_few_of_a_hospitals_ordinary_children_are_flagged(open_data, tmp_path):
    flagged, scid, *_ = (count / of for count, of in discharges(open_data, tmp_path).values())
    assert 0 < flagged <= 0.01
    assert scid <= 0.002


@pytest.mark.parametrize(
    "text",
    [
        "subject_id,case,group\n01,1,control\n02,0,case\n",
        "subject_id,group,case\n01,ward A,yes\n02,ward B,no\n",
        "subject_id,is_case,category\n01,True,\n02,False,PAD\n",
        "subject_id,case\n01,1.0\n02,0.0\n03,\n",
        "id;label\n01;1,0\n02;0,0\n",
        "subject_id,status,date\n01,referred,2030-01-01\n01,diagnosed,2030-02-01\n02,dismissed,\n",
    ],
)
def test_labels_as_people_write_them(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    with connect() as connection:
        labels = read_labels(connection, tmp_path / "labels.csv", ["PAD"], ReadOptions())
    assert (labels["01"].status, labels["02"].status) == ("diagnosed", "dismissed")
