"""Lifelong signs, the tests of a work-up, and the ESID criteria."""

import pytest
from immune_records import NOW, findings, kinds, record

from febris.events.vocabulary.variables import variables
from febris.immune import Network, assess
from febris.immune.child.workup import Workup

TABLES = Network.load().catalogue
AGED_SIX = (0, "age", 6)
LUNGS = [AGED_SIX, (500, "J18.9"), (300, "J18.9"), (90, "J47.9")]


def child(*rows, **typed):
    return assess(record(*rows), at=NOW, **typed)


def criteria(answer, diagnosis):
    [row] = [row for row in answer.to_json()["criteria"] if row["diagnosis"] == diagnosis]
    return row["status"], row["next_tests"]


@pytest.mark.parametrize(
    ("gene", "history"),
    [
        ("TBX1", {"Q21.0": [2180], "P71.1": [2185], "R49.21": [1000]}),
        ("ATM", {"R27.0": [1500, 1100], "I78.1": [900]}),
        (
            "STAT3",
            {"L20.9": [2000], "L02.91": [1900, 1500, 1200, 800], "J86.9": [990], "K00.6": [9]},
        ),
        ("STAT1", {"B37.0": [1600, 1300, 1000, 800]}),
        ("SERPING1", {"T78.3XXA": [1700, 900, 300], "J38.4": [300]}),
        ("CYBB", {"K61.0": [2000], "L04.0": [1500], "M86.10": [900]}),
    ],
)
def test_lifelong_signs_add_up_and_point_to_their_gene(gene, history):
    rows = [(day, code) for code, days in history.items() for day in days]
    answer = child(AGED_SIX, *rows)
    assert answer.flagged
    assert gene in [one.gene for one in answer.genes[:5]]
    assert not child(AGED_SIX, *rows[1:2]).flagged


@pytest.mark.parametrize(
    ("organism", "gene"),
    [
        ("Serratia marcescens", "CYBB"),
        ("N. meningitidis", "C6"),
        ("Mycobacterium avium", "IL12RB1"),
    ],
)
def test_a_sentinel_organism_points_to_genes(organism, gene):
    culture = (30, "culture", {"specimen": "lymph node", "organism": organism})
    answer = child(AGED_SIX, culture, (30, "L04.0"), (200, "R62.51"), (90, "R19.7"))
    assert gene in [one.gene for one in answer.genes[:10]]


def test_globulin_is_calculated_from_one_sample():
    protein, albumin = (
        (9, "total_protein", 5.6),
        (9, "albumin", {"numeric_value": 44, "unit": "g/L"}),
    )
    assert findings(child(AGED_SIX, protein, albumin)) == ["very_low_globulin"]
    assert findings(child(AGED_SIX, protein, (99, "albumin", 4.4))) == []
    assert findings(child(AGED_SIX, protein, albumin, (9, "igg", 800))) == []
    assert findings(assess(age=6, results={"total_protein": 6, "albumin": 4.4})) == ["low_globulin"]


def test_leukocytosis_is_read_from_neutrophils_alone():
    answer = child(
        (0, "age", 0.3), (90, "P38.9"), (9, "neutrophils", {"numeric_value": 62, "unit": "10^9/L"})
    )
    assert (answer.flagged, answer.genes[0].gene) == (True, "ITGB2")


def test_a_temperature_shows_fever_and_never_its_absence():
    answer = child(AGED_SIX, (9, "temperature", 38.4), (8, "temperature", 36.8))
    assert (findings(answer), answer.to_json()["absent"]) == (["fever"], [])


def test_every_test_that_is_recommended_is_read_and_then_not_recommended():
    for name, category in TABLES.categories.items():
        for code in (*category.first_tests, *category.next_tests):
            test = variables()[code]
            value = "normal" if test.in_words else f"5 {test.unit}"
            before, after = (
                next(
                    row
                    for row in assess(age=6, results=results).to_json()["categories"]
                    if row["category"] == name
                )
                for results in ({}, {code: value})
            )
            assert test.label in before["first_tests"] + before["next_tests"]
            assert test.label not in after["first_tests"] + after["next_tests"]


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ({"DHR": "absent"}, ["abnormal_oxidative_burst"]),
        ({"DHR": "3%"}, ["abnormal_oxidative_burst"]),
        ({"DHR": "Normal"}, []),
        ({"tetanus titre": "non-protective"}, ["poor_vaccine_response"]),
        ({"tetanus titre": "<0.1"}, ["poor_vaccine_response"]),
        ({"tetanus titre": "positive"}, []),
        ({"trec": "presumptive positive"}, ["abnormal_trec"]),
        ({"trec": "Abnormal - repeat requested"}, ["abnormal_trec"]),
        ({"trec": "TRECs absent"}, ["abnormal_trec"]),
        ({"isohaemagglutinins": "<1:2"}, ["low_pneumococcal_antibody"]),
        ({"cd19": "0.5%"}, ["absent_b_cells"]),
    ],
)
def test_results_in_numbers_or_words(results, expected):
    answer = assess(age=6, results=results)
    assert findings(answer) == expected
    assert expected or answer.to_json()["absent"]


def test_a_word_that_could_mean_either_is_not_judged_and_is_named():
    answer = assess(age=0.1, results={"trec": "negative"})
    assert (answer.evidence.facts, answer.to_json()["undecided_results"]) == ({}, ["trec negative"])


def test_an_old_count_is_asked_for_again_and_an_old_burst_is_not():
    answer = child(AGED_SIX, (1500, "neutrophils", 3), (1500, "oxidative_burst", 98))
    assert Workup(answer.evidence).due(["neutrophils", "oxidative_burst"]) == ["Neutrophils"]


def test_no_question_asks_for_what_a_test_has_answered():
    answer = child(*LUNGS, (9, "igg", 900), (9, "cd3", 2), (9, "cd19", 0.5))
    asked = " ".join(question["finding"] for question in answer.to_json()["questions"])
    assert asked and not any(word in asked for word in ("low_igg ", "globulin", "t_cell_share"))


def test_the_criteria_of_cvid_follow_the_work_up():
    rows = [*LUNGS]
    assert criteria(child(*rows), "cvid")[1][:2] == ["IgG", "IgA"]
    assert criteria(child(*rows, (60, "igg", 900)), "cvid") == ("unmet", [])
    rows += [(60, "igg", 300), (60, "iga", 9), (60, "cd3", 2), (60, "tetanus_igg", 0.02)]
    assert criteria(child(*rows), "cvid") == ("not_tested", ["IgG, again", "IgA, again"])
    rows += [(20, "igg", 280), (20, "iga", 8)]
    assert criteria(child(*rows), "cvid") == ("met", [])
    assert criteria(child(*rows, age=3), "cvid")[0] == "unmet"


def test_the_criteria_of_scid_need_two_t_cell_tests_and_no_hiv():
    given = {"age": 0.3, "codes": ["B59"]}
    results = {"cd3": 0.05, "naive_cd4": 2}
    assert criteria(assess(**given, results=results), "scid") == ("not_tested", ["HIV test"])
    assert criteria(assess(**given, results=results | {"hiv_test": "neg"}), "scid")[0] == "met"
    assert criteria(assess(**given, results={"hiv_test": "reactive"}), "scid")[0] == "unmet"
    assert "secondary_cause" in kinds(assess(**given, results={"hiv_test": "reactive"}))
    normal = {"cd3": 3, "cd4": 2, "cd8": 1, "naive_cd4": 80, "mitogen_response": "normal"}
    assert criteria(assess(**given, results=normal), "scid")[0] == "unmet"


def test_an_emergency_asks_only_for_what_is_not_done():
    answer = child(AGED_SIX, (2, "D76.1"), (2, "ferritin", 900), (200, "fibrinogen", 300))
    assert kinds(answer)[0] == "possible_hlh"
    assert "Ferritin" not in answer.alerts[0].message
    assert "Fibrinogen" in answer.alerts[0].message


def test_the_terminal_shows_the_criteria(febris):
    _, out, _ = febris("immune", "assess", "--age", 4, "--code", "K75.0", "--result", "dhr=absent")
    assert "Chronic granulomatous disease (not yet known)" in out
    assert "again" in out
