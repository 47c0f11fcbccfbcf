import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from immune_records import NOW, findings, kinds, record

from febris.immune import Network, assess

NETWORK = Network.load()


def test_bayes_rule_by_hand():
    answer = assess(codes=["J47.9", "J18.9"], absent=["family history"])
    odds = 1 / 99 * 20 * 2 * 0.66 / 0.96
    assert answer.risk == pytest.approx(odds / (1 + odds))


def test_no_finding_gives_the_prior_and_no_guidance():
    answer = assess(codes=["Z00.129"])
    assert (answer.risk, answer.flagged, answer.top) == (pytest.approx(0.01), False, [])
    assert assess(present=["family_history"]).top == []


def test_the_prior_and_threshold_can_be_set():
    answer = assess(codes=["J18.9"], network=Network.load(prior=0.2, threshold=0.4))
    assert (answer.risk, answer.flagged) == (pytest.approx(1 / 3), False)


def test_the_papers_rule_sums_probabilities_and_a_tie_gives_no_guidance():
    summed = Network.load(rule="summed")
    answer = assess(present=["eczema", "conotruncal_defect"], network=summed)
    assert answer.top == ["T/CID", "PIRD"]
    assert answer.to_json()["categories"][0]["score"] == pytest.approx(0.24 / 0.42)
    assert assess(present=["pneumonia"], network=summed).top == []


def test_codes_expire_unless_chronic_and_the_future_is_unseen():
    patient = record((800, "A41.9"), (3000, "J47.9"), (700, "L02.91"), (-5, "B59"))
    answer = assess(patient, at=NOW)
    assert findings(answer) == ["bronchiectasis", "skin_abscess"]
    assert answer.to_json()["expired_codes"] == ["A41.9"]
    assert "pneumocystis" in findings(assess(patient))


@pytest.mark.parametrize(
    ("days", "finding", "is_sign"),
    [
        ([0, 0, 3, 10, 45], "pneumonia", False),
        ([0, 40, 80], "recurrent_pneumonia", True),
        ([0, 100], "recurrent_pneumonia", True),
        ([0, 500], "recurrent_pneumonia", False),
        ([0, 800], "pneumonia", False),
    ],
)
def test_recurrent_needs_separate_episodes(days, finding, is_sign):
    answer = assess(record(*((day, "J18.9") for day in days)))
    assert findings(answer) == [finding]
    met = {sign["sign"]: sign["met"] for sign in answer.to_json()["warning_signs"]}
    assert met["Two or more pneumonias in a year"] == is_sign


def test_an_undated_code_is_never_a_second_episode():
    assert findings(assess(record((300, "J18.9")), codes=["J18.1"], at=NOW)) == ["pneumonia"]


def test_parents_of_a_term_add_nothing():
    specific = ["HP:0006532", "HP:0000403"]  # recurrent pneumonia and otitis
    parents = ["HP:0002090", "HP:0002205", "HP:0002719", "HP:0000388"]
    assert assess(codes=specific + parents).risk == assess(codes=specific).risk


def test_an_obsolete_term_is_followed():
    assert findings(assess(codes=["HP:0002095"])) == ["recurrent_pneumonia"]


@given(st.lists(st.sampled_from(list(NETWORK.findings)), max_size=12), st.randoms())
def test_what_counts_never_overlaps_and_order_is_irrelevant(names, random):
    answer = assess(present=names)
    counted = findings(answer)
    assert all(NETWORK.catalogue.overlaps[name] & set(counted) == {name} for name in counted)
    assert bool(counted) == bool(names)
    assert assess(present=random.sample(names, len(names)) * 2).risk == answer.risk


@pytest.mark.parametrize(
    ("age", "results", "expected"),
    [
        (0.5, {"lymphocytes": 2.5}, ["lymphopenia"]),
        (8, {"lymphocytes": 2.5}, []),
        (None, {"lymphocytes": 2.5}, []),
        (None, {"lymphocytes": 0.5}, ["severe_lymphopenia"]),
        (8, {"neutrophils": 1.2}, []),
        (8, {"ANC": "<0.5"}, ["severe_neutropenia"]),
        (8, {"neutrophils": "<5"}, []),
        (0.2, {"iga": 5}, []),
        (8, {"igg": 150, "iga": "<7", "igm": 5}, ["very_low_igg"]),
    ],
)
def test_results_are_judged_by_age(age, results, expected):
    assert findings(assess(age=age, results=results)) == expected


def test_a_count_is_judged_at_the_age_when_it_was_taken_and_the_latest_stands():
    assert findings(assess(record((0, "age", 2.3), (600, "lymphocytes", 2.5)))) == ["lymphopenia"]
    assert findings(assess(record((30, "neutrophils", 0.3), (0, "neutrophils", 3)))) == []


def test_normal_immunology_lowers_the_risk():
    story = {"present": ["recurrent_pneumonia"], "age": 6}
    assert assess(**story).flagged
    assert not assess(**story, results={"igg": 900, "cd3": 2, "cd19": 0.5}).flagged


def test_the_scid_alert_does_not_wait_for_the_score():
    answer = assess(age=0.3, results={"lymphocytes": 2.0})
    assert not answer.flagged
    [alert] = answer.alerts
    assert alert.urgent
    assert all(words in alert.message for words in ("today", "live vaccines", "irradiated"))
    assert kinds(assess(age=0.3, codes=["B37.0"])) == []
    assert kinds(assess(age=1.5, codes=["B59"])) == ["possible_scid"]
    assert kinds(assess(age=9, codes=["B59"])) == []
    assert kinds(assess(codes=["B59"])) == ["age_unknown"]
    assert kinds(assess(age=40)) == ["adult"]


def test_questions_are_unasked_and_their_risks_come_true():
    story = ["pneumonia", "organ_abscess", "suppurative_lymphadenitis"]
    questions = assess(present=story).to_json()["questions"]
    assert questions[0]["finding"] == "abnormal_oxidative_burst"
    for name, _, if_present, if_absent in map(dict.values, questions):
        assert name not in story
        assert assess(present=[*story, name]).risk == pytest.approx(if_present)
        assert assess(present=story, absent=[name]).risk == pytest.approx(if_absent)


def test_search_by_word_and_code():
    assert [finding.name for finding in NETWORK.search("j18.9")] == ["pneumonia"]
    assert "organ_abscess" in [finding.name for finding in NETWORK.search("Liver abscess")]


def test_the_command_prints_the_contracts_object(febris):
    status, out, _ = febris("immune", "assess", "--code", "j479", "--age", 6, "--json")
    answer = json.loads(out)
    assert (status, answer["flagged"], answer["top"]) == (0, True, ["PAD", "T/CID"])
    assert answer["findings"][0].items() >= {"finding": "bronchiectasis", "from": ["J47.9"]}.items()
    assert sum(row["score"] for row in answer["categories"]) == pytest.approx(1)


def test_the_command_shows_every_part(febris):
    _, out, _ = febris("immune", "assess", "--finding", "Chronic diarrhea", "--code", "B59")
    parts = ("FLAGGED", "×100", "TREC", "baseline", "warning signs", "does not rule out", "PI Prob")
    assert all(part in out for part in parts)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--finding", "bronchiectsis"], "nearest is bronchiectasis"),
        (["--code", "J47..9"], "nearest is J47"),
        (["--code", "HP:002090"], "nearest is HP:0002090"),
        (["--code", "eczema"], "as the finding eczema"),
        (["--neutrophils", "1500"], "10^9/L"),
        (["--result", "igg=low"], "not a number"),
        (["--age", "-1"], "between 0 and"),
        (["--age", "nan"], "between 0 and"),
        (["--finding", "eczema", "--absent", "eczema"], "both present and absent"),
        (["--threshold", "5.5"], "between 0 and 1"),
    ],
)
def test_bad_input_is_refused_with_the_fix(febris, arguments, hint):
    status, out, error = febris("immune", "assess", *arguments)
    assert (status, out) == (2, "")
    assert hint in error


def test_typed_details_need_one_patient(febris, tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("subject_id,time,code\n007,2030-01-01,J47.9\n7,2030-01-01,J06.9\n")
    assert len(febris("immune", "assess", path, "--json")[1].splitlines()) == 2
    assert "--subject" in febris("immune", "assess", path, "--age", 3)[2]
    _, out, _ = febris("immune", "assess", path, "--subject", "007", "--age", 30, "--json")
    assert [alert["kind"] for alert in json.loads(out)["alerts"]] == ["adult"]


def test_assess_loads_no_heavy_library():
    script = (
        "import sys; from febris.cli import main; main(['immune', 'assess', '--code', 'J18.9']);"
        "assert not {'jax', 'matplotlib', 'sklearn', 'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
