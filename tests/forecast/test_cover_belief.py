"""What the forecast is told of cover, and how its classes of infection follow that."""

import numpy as np
from bedside import C, T, V, admitted, culture, record_of, row, when
from cultured_patients import isolate, learned
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from febris.sepsis.cohort import stay_timelines, timeline_at
from febris.sepsis.cohort.infection_inputs import FACTS
from febris.sepsis.forecast.training.starting import shares_with_cover
from febris.sepsis.timeline import Layout


def test_the_chance_sharpens_with_each_report_as_advice_would_have_seen_it():
    rates = learned(
        (70, isolate("E. coli", ceftriaxone="S")),
        (30, isolate("E. coli", ceftriaxone="R")),
        (100, isolate("MRSA")),
    )
    layout = Layout((V, T, C), facts=FACTS, antibiogram=rates.to_json())
    named, tested = culture("E. coli", ceftriaxone="S")
    reports = [named | {"available_time": when(10)}, tested | {"available_time": when(20)}]
    course = [row(0, C), *(row(hour, "sofa", 5) for hour in range(31))]
    record = record_of(admitted(), course, reports)
    [timeline] = stay_timelines(record, layout)
    vancomycin, _, ceftriaxone = expit(timeline.chance[[5, 15, 25]]).T
    assert vancomycin[0] > 0.15 and vancomycin[1] < 0.05
    assert 0.6 < ceftriaxone[1] < 0.85 and ceftriaxone[2] > 0.95
    for hour in (5, 15, 25):
        seen = timeline_at(record, when(hour), layout)
        np.testing.assert_allclose(seen.chance[-1], timeline.chance[hour])


@given(st.floats(0.05, 0.95), st.floats(0.05, 0.95))
def test_classes_of_independent_drugs_get_the_product_of_their_chances(first, second):
    works = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
    counts, usual, reached = np.array([1, 3, 2, 6]), np.array([2 / 3, 3 / 4]), [first, second]
    # The ridge holds each drug back by a hundredth of its change in log odds.
    asked = reached + 0.01 * (logit(reached) - logit(usual))
    [shares] = shares_with_cover(counts, works, asked[None])
    expected = np.outer([1 - first, first], [1 - second, second]).ravel()
    np.testing.assert_allclose(shares, expected, atol=1e-6)
