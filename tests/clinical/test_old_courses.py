"""What has no end on record, and when it is taken to have ended."""

import numpy as np
import pytest
from cohort_patients import hour, record, row
from pharmacy import C, T, V, snapshot

from febris.sepsis.patient.chart import HOUR
from febris.sepsis.patient.history import History, Snapshot

YEAR = 8760


def sofa_of(patient, hours_ago):
    moments = patient.now - np.array([hours_ago, 0]) * HOUR
    return patient.sofa.at(moments, "observed").total.tolist()


def running(*rows, at):
    patient = snapshot(*rows, at=at)
    return {course.drug for course in patient.running_courses} | set(patient.supports)


def test_a_later_rate_replaces_the_earlier_and_zero_stops_it():
    rates = [(0, 0.3), (2, 0.05), (4, 0)]
    rows = [row("norepinephrine", time, rate) for time, rate in rates]
    rows += [row("map", time, 85) for time in range(0, 60, 12)]
    assert snapshot(*rows, at=3).supports["norepinephrine"] == hour(0)
    assert not snapshot(*rows, at=5).supports
    assert sofa_of(snapshot(*rows, at=50), 47) == [4, 0]


@pytest.mark.parametrize("is_marked", [True, False])
def test_last_years_treatment_and_cultures_are_history(is_marked):
    old = [row(V, -YEAR), row("norepinephrine", -YEAR, 0.2), row("sepsis_onset", -YEAR)]
    old.append(row("culture", -YEAR, specimen="blood", organism="MRSA"))
    marks = [row("icu_admission", -YEAR), row("icu_discharge", 200 - YEAR), row("icu_admission", 0)]
    rows = [*old, *(marks if is_marked else []), row("sofa", 0, 7), row(C, 1)]
    patient = snapshot(*rows, at=5)
    assert running(*rows, at=5) == {C}
    assert (patient.stay.admission, patient.stay.onset, patient.samples) == (hour(0), None, [])


def test_an_old_course_ends_though_results_kept_coming():
    monthly = [row("creatinine", time, 1) for time in range(-YEAR, 0, 600)]
    assert not running(row(V, -YEAR), *monthly, row("icu_admission", 0), at=5)


def test_a_drug_runs_on_after_a_short_absence_and_a_pressor_does_not():
    rows = [row("icu_admission", 0), row(V, 1), row("norepinephrine", 1, 0.2)]
    rows += [row("icu_discharge", 50), row("icu_admission", 100)]
    assert running(*rows, at=105) == {V}


def test_a_drug_runs_on_through_days_on_a_ward_and_not_through_days_at_home():
    rows = [row("icu_admission", 0), row(V, 1), row("icu_discharge", 50), row("icu_admission", 300)]
    ward = [row("creatinine", time, 1) for time in range(60, 300, 48)]
    assert running(*rows, *ward, at=305) == {V}
    assert not running(*rows, at=305)
    assert not running(*rows, *ward, row("hospital_admission", 298), at=305)


def test_a_sparse_record_of_one_course_is_one_stay():
    rows = [row(C, 0), row("sofa", 0, 5), row("sofa", 330, 2)]
    assert running(*rows, at=331) == {C}
    assert snapshot(*rows, at=331).stay.admission == hour(0)


def test_rows_with_no_end_at_a_dosing_interval_are_doses():
    doses = [row(T, time) for time in (0, 6, 12, 18)]
    assert running(*doses, at=25) == {T}
    assert not running(*doses, at=40)
    assert running(row(V, 0), row(V, 12), at=100) == {V}  # a loading dose, then an order


def test_earlier_results_are_no_stay_of_their_own():
    rows = [row("creatinine", -2000, 0.9), row("sofa", 0, 5), row(C, 1), row("sofa", 9, 5)]
    [stay] = History(record(*rows)).periods
    assert (stay.stay_id, (stay.end - stay.admission) / 3.6e9) == ("1", 9)


def test_an_antifungal_is_no_suspicion_of_sepsis():
    rows = [row("culture", 0, text="pending", specimen="blood"), row("creatinine", 0, 2.5)]
    assert snapshot(*rows, row("micafungin", 1)).stay.onset is None
    assert snapshot(*rows, row(C, 1)).stay.onset == hour(0)


def test_a_long_stay_gives_the_same_from_its_thinned_record():
    random = np.random.default_rng(0)
    rows = [
        row("icu_admission", 0),
        row(C, 30),
        row("culture", 29, text="pending"),
        row("alt", 99, 9),
    ]
    for time in range(0, 1000, 2):
        rows += [row("map", time, random.uniform(60, 90), seen=time + 3 * random.random())]
        rows += [row("urine_output", time, random.uniform(10, 90))]
    rows += [row("platelets", time, random.uniform(30, 200)) for time in range(0, 1000, 24)]
    whole = record(*rows)
    history = History(whole)
    for at in map(hour, range(440, 1000, 70)):
        thin, full = history.at(at), Snapshot.of(whole, at)
        assert len(thin.record) < len(full.record)
        assert (thin.stay, thin.kidney_findings) == (full.stay, full.kidney_findings)
        assert (sofa_of(thin, 120), thin.latest("alt")) == (
            sofa_of(full, 120),
            full.latest("alt"),
        )
