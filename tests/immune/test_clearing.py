"""It takes more to clear a child than to list one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from immune_records import NOW, findings, kinds, record

from febris.immune import Network, assess
from febris.immune.codes import written

TABLES = Network.load().catalogue
INFANT, SCHOOL_AGE = (0, "age", 0.4), (0, "age", 8)
LUNGS = [SCHOOL_AGE, (400, "J18.9"), (250, "J18.9"), (90, "J18.9"), (20, "J47.9")]
CYTOPENIAS = [(2, "platelets", 30), (2, "neutrophils", 0.4), (2, "hemoglobin", 7)]
# Each with its alert, and the tests that can settle that.
URGENT = [
    ("possible_scid", {"cd3"}, [INFANT, (20, "lymphocytes", 0.6)]),
    ("possible_scid", {"cd3"}, [INFANT, (60, "lymphocytes", 2.6), (20, "lymphocytes", 2.5)]),
    ("possible_scid", {"cd3", "lymphocytes"}, [INFANT, (20, "lymphocytes", 1.8)]),
    ("possible_scid", {"cd3", "trec"}, [INFANT, (130, "trec", {"text_value": "ABNORMAL"})]),
    ("possible_scid", {"cd3"}, [INFANT, (9, "cd3", {"numeric_value": 2, "unit": "%"})]),
    ("possible_scid", set(), [INFANT, (9, "cd8", 0.005), (9, "cd3", 2.6)]),
    ("possible_scid", set(), [INFANT, (20, "B59")]),
    ("possible_scid", {"cd3", "cd4"}, [INFANT, (60, "R62.51"), (40, "B37.0"), (9, "J18.9")]),
    ("possible_scid", {"cd3", "cd4"}, [INFANT, (9, "D81.1", {"text_value": "family history"})]),
    ("possible_lad", {"cd18"}, [INFANT, (120, "P38.9"), (9, "wbc", 58)]),
    ("possible_lad", {"cd18", "neutrophils"}, [INFANT, (99, "P96.82"), (9, "neutrophils", 26)]),
    ("possible_lad", {"cd18"}, [INFANT, (30, "K61.0"), (9, "wbc", 58)]),
    ("possible_lad", set(), [INFANT, (9, "cd18", 1)]),
    ("possible_hlh", set(), [SCHOOL_AGE, (2, "R50.9"), (2, "R16.1"), (2, "D61.818")]),
    ("possible_hlh", set(), [INFANT, (2, "A41.9"), (2, "ferritin", 4000), *CYTOPENIAS]),
    ("possible_hlh", set(), [INFANT, (2, "temperature", 39.8), (2, "ferritin", 4000), *CYTOPENIAS]),
    (
        "febrile_neutropenia",
        {"neutrophils"},
        [SCHOOL_AGE, (2, "temperature", 38), (3, "neutrophils", 0.3)],
    ),
    ("febrile_neutropenia", {"neutrophils"}, [INFANT, (2, "P38.9"), (3, "neutrophils", 0.3)]),
    ("febrile_neutropenia", {"neutrophils"}, [SCHOOL_AGE, (2, "K61.0"), (3, "neutrophils", 0.3)]),
]
MARKS = [written(row.included[0]) for row in TABLES.marks.values() if row.included]
CODES = [written(code) for row in TABLES.findings.values() for code in row.included[:1]]
NORMAL = {"lymphocytes": 5, "neutrophils": 3, "wbc": 9, "platelets": 300, "hemoglobin": 13}
NORMAL |= {"ferritin": 50, "temperature": 37, "igg": 800, "trec": 200, "cd19": 1}
NORMAL |= {"cd3": 3.5, "cd4": 2.5, "cd8": 1, "fibrinogen": 300, "naive_cd4": 80, "cd18": 99}


def child(*rows, **typed):
    return assess(record(*rows), at=NOW, **typed)


def urgent(answer):
    return [alert.kind for alert in answer.alerts if alert.urgent]


@pytest.mark.parametrize(("kind", "settling", "rows"), URGENT)
@settings(max_examples=3)
@given(day=st.sampled_from([0, 1, 2, 9, 20]) | st.integers(0, 140), data=st.data())
def test_no_single_code_or_normal_result_ends_an_emergency(kind, settling, rows, day, data):
    assert kind in urgent(child(*rows))
    for code in [*MARKS, *data.draw(st.lists(st.sampled_from(CODES), max_size=10))]:
        assert kind in urgent(child(*rows, (day, code))), code
    for test in NORMAL.keys() - settling:
        assert kind in urgent(child(*rows, (day, test, NORMAL[test]))), test


@pytest.mark.parametrize(
    "rows",
    [
        [INFANT, (120, "P38.9"), (99, "P96.82"), (9, "wbc", 14)],
        [INFANT, (9, "wbc", 58)],
        [INFANT, (9, "K61.0"), (9, "wbc", 27)],
        [(0, "age", 0.02), (1, "P38.9"), (1, "wbc", 30)],  # usual in a newborn
        [SCHOOL_AGE, (2800, "P96.82"), (9, "wbc", 27)],
    ],
)
def test_an_adhesion_defect_is_urgent_only_with_the_whole_picture_in_an_infant(rows):
    assert urgent(child(*rows)) == []


@pytest.mark.parametrize(("kind", "settling", "rows"), URGENT)
def test_the_right_test_settles_an_emergency_and_a_typed_cause_does_not(kind, settling, rows):
    for test in settling:
        assert kind not in urgent(child(*rows, (0, test, NORMAL[test]))), test
    assert kind in urgent(child(*rows, codes=["B20"]))


@pytest.mark.parametrize("code", ["E84.9", "C95.90", "B20", "Q34.8", "D83.9"])
def test_a_cause_or_a_diagnosis_takes_two_dates(code):
    assert child(*LUNGS, (20, code), (20, code)).calls_for_action
    assert child(*LUNGS, (30, code), (20, code, {"text_value": "suspected"})).calls_for_action
    assert not child(*LUNGS, (350, code), (20, code)).calls_for_action


@pytest.mark.parametrize(
    ("code", "treatment"), [("E84.9", "ivacaftor"), ("D83.9", "IVIG"), ("B20", "dolutegravir")]
)
def test_or_its_treatment(code, treatment):
    assert child(*LUNGS, (10, treatment)).calls_for_action
    assert not child(*LUNGS, (20, code), (10, treatment)).calls_for_action


def test_one_code_discounts_only_the_passing_codes_of_its_own_visit():
    admission = [SCHOOL_AGE, (10, "D61.818"), (10, "R62.51")]
    assert child(*admission, (11, "C91.00")).flagged
    answer = child(*admission, (10, "C91.00"))
    assert not answer.flagged
    assert "coded once" in answer.to_json()["findings"][0]["discount"]
    assert child(SCHOOL_AGE, (10, "igg", 90), (10, "C91.00")).flagged


@pytest.mark.parametrize(
    ("low", "normals"), [([(90, 0.4)], 1), ([(90, 0.1)], 2), ([(90, 0.4), (76, 0.4)], 2)]
)
def test_a_repeated_or_extreme_result_takes_two_normal_ones(low, normals):
    rows = [SCHOOL_AGE, *((day, "neutrophils", count) for day, count in low)]
    for count in range(3):
        later = [(10 * n, "neutrophils", 3) for n in range(count)] * 2
        assert ("severe_neutropenia" in child(*rows, *later).evidence.present) == (count < normals)


def test_igg_on_replacement_is_not_the_childs_own():
    rows = [SCHOOL_AGE, (200, "igg", 400), (100, "igg", 900), (10, "tetanus_igg", 2)]
    assert findings(child(*rows)) == findings(child(*rows, (100, "IVIG"))) == []
    treated = child(*rows, (190, "IVIG"))
    assert (findings(treated), treated.to_json()["absent"]) == (["low_igg"], [])
    assert "igg 900 mg/dL (during" in treated.to_json()["undecided_results"][0]
    assert child(SCHOOL_AGE, (1500, "igg", 90), (100, "igg", 900), (10, "igg", 900)).flagged


def test_a_low_count_in_a_viral_illness_asks_for_a_repeat():
    illness = [INFANT, (20, "J21.0"), (17, "J21.0")]
    assert kinds(child(*illness, (20, "lymphocytes", 1.9))) == ["repeat_test"]
    assert urgent(child(*illness, (20, "lymphocytes", 1.9), (0, "lymphocytes", 2.8)))
    assert urgent(child(*illness, (20, "lymphocytes", 1.2)))


def test_the_follow_up_of_an_empyema_is_no_second_pneumonia():
    visits = [(day, code) for day in (200, 160, 110) for code in ("J86.9", "J18.9")]
    assert not child(SCHOOL_AGE, *visits).flagged
    assert "recurrent_pneumonia" in findings(child(SCHOOL_AGE, *visits, (600, "J18.9")))
