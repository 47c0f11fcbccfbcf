import numpy as np
import pytest
from cohort_patients import hour, record, row

from febris.errors import InputError
from febris.sepsis.cohort import sofa_hours
from febris.sepsis.patient.definitions import definitions
from febris.sepsis.patient.sofa import ORGANS
from febris.site import SHIPPED


def scores(rows, at=3, site=SHIPPED, clock="observed"):
    organs = sofa_hours(record(*rows), hour(at), hour(at), site, clock).organs[0]
    return {name: score for name, score in zip(ORGANS, organs, strict=True) if score == score}


def setting(name, value):
    return SHIPPED.changed({"definitions": [{"name": name, "value": value}]})


@pytest.mark.parametrize(
    ("code", "organ", "points"),
    [
        ("platelets", "coagulation", {150: 0, 149: 1, 100: 1, 99: 2, 50: 2, 20: 3, "<20": 4}),
        ("bilirubin_total", "liver", {1.1: 0, "<1.2": 0, 1.2: 1, 2: 2, 5.9: 2, 6: 3, 12: 4}),
        ("creatinine", "renal", {1.19: 0, 1.2: 1, 2: 2, 3.4: 2, 3.5: 3, 5: 4}),
        ("map", "cardiovascular", {70: 0, 69: 1}),
        ("gcs", "cns", {15: 0, 14: 1, 13: 1, 12: 2, 10: 2, 9: 3, 6: 3, 5: 4}),
        ("dopamine", "cardiovascular", {5: 2, 5.1: 3, 15: 3, 15.1: 4, None: 2}),
        ("dobutamine", "cardiovascular", {20: 2}),
        ("norepinephrine", "cardiovascular", {0.1: 3, float(np.float32(0.1)): 3, 0.11: 4, None: 3}),
    ],
)
def test_each_boundary_of_the_score(code, organ, points):
    assert {value: scores([row(code, 1, value)])[organ] for value in points} == points


def test_the_worst_value_counts_for_a_day_and_an_unmeasured_organ_is_unknown():
    patient = record(row("creatinine", 0, 3.6), row("creatinine", 10, 1.3), row("map", 10, 60))
    hours = sofa_hours(patient, hour(-1), hour(34))
    expected = [np.nan] + [3] * 10 + [4] * 14 + [2] * 10 + [np.nan]
    np.testing.assert_array_equal(hours.total, expected)
    assert np.isnan(hours.organs[:, ORGANS.index("liver")]).all()


def test_a_late_result_is_observed_before_it_is_available():
    rows = [row("platelets", 1, 40, seen=5)]
    assert scores(rows, 3) == scores(rows, 5, clock="available") == {"coagulation": 3}
    assert scores(rows, 3, clock="available") == {}


def test_only_a_ventilated_patient_scores_above_two_for_oxygenation():
    gas = [row("fio2", 0, 80), row("pao2", 2, 70)]
    mask = row("ventilation", 0, text="non_invasive")
    assert scores(gas) == scores([*gas, mask]) == {"respiration": 2}
    assert scores([*gas, row("ventilation", 0, end=1)]) == {"respiration": 2}
    assert scores([*gas, row("ventilation", 0)]) == {"respiration": 4}
    assert scores([*gas, mask], site=setting("ventilated_by", "any")) == {"respiration": 4}


def test_a_gas_with_no_recent_fio2_is_not_scored_as_room_air():
    rows = [row("fio2", -3, 50), row("oxygen_flow", 1, 4), row("pao2", 2, 100)]
    assert scores(rows) == {}
    assert scores(rows, site=setting("missing_fio2", "from_flow")) == {"respiration": 2}


def test_gcs_parts_are_carried_for_six_hours():
    first = [row("gcs_eye", 0, 2), row("gcs_verbal", 0, 3), row("gcs_motor", 0, 6)]
    assert scores([*first, row("gcs_motor", 5, 3)], 8) == {"cns": 3}
    assert scores([*first, row("gcs_motor", 7, 3)], 8) == {"cns": 2}


def test_the_gcs_of_an_intubated_patient_follows_the_stated_policy():
    rows = [row("gcs_eye", 0, 1), row("gcs_verbal", 0, text="intubated"), row("gcs_motor", 0, 1)]
    assert scores(rows) == {"cns": 0}
    assert scores(rows, site=setting("intubated_gcs", "charted")) == {"cns": 4}


def test_a_vasopressor_counts_for_a_day_unless_it_was_only_a_brief_bolus():
    assert scores([row("norepinephrine", 0, 0.2, end=2)], 25) == {"cardiovascular": 4}
    assert scores([row("norepinephrine", 0, 0.2, end=2)], 26) == {}
    assert scores([row("norepinephrine", 0.2, 0.2, end=0.4)], 1) == {}
    assert scores([row("norepinephrine", 0, 0)]) == {}


def test_urine_is_scored_once_most_of_a_day_is_covered():
    rows = [row("urine_output", time, 15) for time in range(30)]
    assert scores(rows, 21) == {}
    assert scores(rows, 22) == {"renal": 3}
    rows[10] = row("urine_output", 10, ">0")
    assert scores(rows, 29) == {}


def test_urine_is_not_averaged_over_time_spent_on_the_ward():
    rows = [row("urine_output", 0, 80), row("icu_admission", 22), row("urine_output", 23, 80)]
    assert scores(rows, 23) == {}
    assert scores(rows[::2], 23) == {"renal": 4}


def test_a_patients_own_scores_are_kept():
    patient = record(row("sofa", 0, 9), row("sofa", 2, 4), row("creatinine", 1, 6))
    assert sofa_hours(patient, hour(0), hour(3)).total.tolist() == [9, 9, 4, 4]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("kdigo_rise", "high", "a number"), ("intubated_gcs", 3, "'normal'"), ("rise", 1, "Names")],
)
def test_a_wrong_definition_is_refused(name, value, message):
    with pytest.raises(InputError, match=message):
        definitions(setting(name, value))


def test_a_site_can_leave_sofa_unknown_without_its_own_rows():
    site = SHIPPED.changed({"definitions": [{"name": "derive_sofa", "value": False}]})
    scores = sofa_hours(record(row("creatinine", 0, 1.0)), hour(1), hour(1), site)
    assert np.isnan(scores.total).all()
