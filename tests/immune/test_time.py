"""Evidence in time: illnesses, episodes, later results, causes and emergencies."""

from itertools import combinations, pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from immune_records import NOW, findings, kinds, record

from febris.immune import Network, assess
from febris.immune.codes import typed_code, written
from febris.immune.overlap import Fact

NETWORK = Network.load()
SCHOOL_AGE, INFANT = (0, "age", 7), (0, "age", 0.4)
ADMISSION = ["A41.9", "J18.9", "D69.6", "D70.9", "D72.810", "D64.9"]
TABLES = NETWORK.catalogue
OVERLAPPING = sorted(name for name, others in TABLES.overlaps.items() if len(others) > 3)
# A code that is also a cause, such as lupus, is meant to lower the weight of other findings.
CODES = [
    written(code)
    for name in OVERLAPPING
    for code in TABLES.findings[name].icd10cm[:1]
    if not TABLES.cause(code)
]


def child(*rows, **typed):
    return assess(record(*rows), at=NOW, **typed)


def twice(days, code):
    return (days, code), (days + 1, code)


def odds(answer):
    return answer.risk / (1 - answer.risk)


def test_a_record_with_no_finding_is_evidence_of_health():
    assert odds(child((0, "Z00.129"))) == pytest.approx(0.16 / 99)


def test_one_illness_counts_about_once_and_separate_ones_in_full():
    together = child(SCHOOL_AGE, *((100 - n, code) for n, code in enumerate(ADMISSION)))
    assert odds(together) == pytest.approx(0.16 / 99 * 5 * (5 * 4.5 * 4 * 2 * 1.2) ** 0.1)
    assert not together.flagged
    discounts = [row["discount"] for row in together.to_json()["findings"]]
    assert discounts[0] is None
    assert all("one illness with" in discount for discount in discounts[1:])
    apart = child(SCHOOL_AGE, *((100 * n, code) for n, code in enumerate(ADMISSION)))
    assert odds(apart) == pytest.approx(0.16 * odds(assess(codes=ADMISSION)))


def test_the_plain_product_discounts_nothing():
    rows = [(0, code) for code in [*ADMISSION, "C91.00"]]
    answer = child(*rows, network=Network.load(plain=True))
    assert (answer.risk, answer.threshold) == (pytest.approx(assess(codes=ADMISSION).risk), 0.055)


@given(
    st.lists(st.tuples(st.integers(0, 729), st.sampled_from(CODES)), min_size=1, max_size=8),
    st.lists(st.tuples(st.integers(0, 729), st.sampled_from(CODES)), max_size=8),
)
@example([(0, "D70.9"), (200, "D69.6")], [(400, "D61.818")])
@example([(0, "B37.0"), (55, "A41.9")], [(30, "B37.0")])
def test_one_more_episode_never_lowers_the_risk(rows, further):
    before = child(SCHOOL_AGE, *rows)
    for day, code in further:
        name = TABLES.meaning(typed_code(code))[0]
        own = [other for other, same in rows if TABLES.meaning(typed_code(same))[0] == name]
        is_repeat = own and all(abs(day - other) > TABLES.illness_days[name] for other in own)
        if is_repeat or (not own and all(abs(day - other) > 30 for other, _ in rows)):
            rows = [*rows, (day, code)]
            after = child(SCHOOL_AGE, *rows)
            assert after.risk >= before.risk * (1 - 1e-12)
            before = after


@given(st.sets(st.sampled_from(OVERLAPPING), max_size=9))
@example({"pancytopenia", "neutropenia", "thrombocytopenia"})
def test_the_findings_that_count_are_the_heaviest_that_do_not_overlap(names):
    def weight(chosen):
        return sum(NETWORK.weights[Fact(name)] for name in chosen)

    choices = [
        chosen
        for size in range(len(names) + 1)
        for chosen in combinations(sorted(names), size)
        if all(one not in TABLES.overlaps[other] for one, other in combinations(chosen, 2))
    ]
    counted = sorted(fact.finding for fact in NETWORK.counted(Fact(n, True) for n in names))
    assert tuple(counted) in choices
    assert weight(counted) == pytest.approx(max(map(weight, choices)))


def test_in_the_plain_product_the_strongest_of_overlapping_findings_counts_alone():
    codes = ["D70.9", "D69.6", "D61.818"]
    assert findings(assess(codes=codes)) == ["neutropenia", "thrombocytopenia"]
    assert findings(assess(codes=codes, network=Network.load(plain=True))) == ["pancytopenia"]


@given(st.sets(st.integers(0, 400), min_size=1, max_size=9))
def test_episodes_are_the_most_that_lie_far_enough_apart(days):
    most = max(
        size
        for size in range(1, len(days) + 1)
        for chosen in combinations(sorted(days), size)
        if all(later - day > 56 for day, later in pairwise(chosen))
    )
    answer = child(*((day, "J18.9") for day in days))
    assert len(answer.evidence.episodes["recurrent_pneumonia"]) == most


@pytest.mark.parametrize(("code", "gap"), [("J18.9", 49), ("B37.0", 28), ("L02.91", 28)])
def test_a_child_who_is_ill_all_the_time_is_flagged(code, gap):
    few = child(SCHOOL_AGE, *((70 * n, code) for n in range(3)))
    many = child(SCHOOL_AGE, *((gap * n, code) for n in range(12)))
    assert many.flagged
    assert many.risk > few.risk


def test_a_later_normal_result_or_the_clinician_overrules_a_code():
    coded = [SCHOOL_AGE, (100, "D70.9"), (100, "D69.3")]
    assert findings(child(*coded, (150, "neutrophils", 3))) != ["immune_thrombocytopenia"]
    recovered = child(*coded, (50, "neutrophils", 3), (50, "platelets", 250))
    assert findings(recovered) == []
    assert {row["by"] for row in recovered.to_json()["overruled"]} == {
        "neutrophils 3 10^9/L",
        "platelets 250 10^9/L",
    }
    assert findings(child(*coded, absent=["thrombocytopenia"], results={"anc": 3})) == []
    assert "neutropenia" in findings(child(*coded, (50, "neutrophils", 3), (10, "D70.9")))


def test_ruling_out_a_recurrence_leaves_its_episodes():
    rows = [(100 * n, "J18.9") for n in range(5)]
    assert findings(child(*rows, absent=["recurrent_pneumonia"])) == ["pneumonia"]
    assert findings(child(*rows, absent=["pneumonia"])) == []


def test_repeated_low_counts_count_and_a_lone_one_asks_for_a_repeat():
    cycles = [(21 * n + 10, "neutrophils", 0.1) for n in range(3)]
    cyclic = child(SCHOOL_AGE, *cycles, *((21 * n, "neutrophils", 2.1) for n in range(3)))
    assert (cyclic.flagged, cyclic.top[0]) == (True, "PD")
    dip = child(SCHOOL_AGE, (600, "neutrophils", 0.4), (598, "neutrophils", 0.45))
    assert (dip.flagged, kinds(dip)) == (False, ["repeat_test"])
    confirmed = child(SCHOOL_AGE, (60, "neutrophils", 0.4), (20, "neutrophils", 0.4))
    assert (confirmed.flagged, kinds(confirmed)) == (True, [])


def test_sentinel_infections_count_for_life():
    assert child((2000, "B59")).flagged
    assert findings(child((2500, "A39.0"), (1500, "A39.0"))) == ["recurrent_meningococcal_disease"]


@pytest.mark.parametrize(
    ("cause", "codes", "age"),
    [
        ("C74.90", "D70.9 D61.818 B44.0", 3),
        ("E84.0", "J47.9 R62.51 A31.0", 9),
        ("P07.24", "A41.9 B37.7 D69.6 R62.51", 0.3),
        ("J69.0", "J47.9 J18.9", 6),
        ("N04.9", "HP:0004315 A40.3", 5),
    ],
)
def test_what_another_cause_explains_is_discounted_and_the_answer_says_so(cause, codes, age):
    rows = [(0, "age", age), *((40 * n % 70, code) for n, code in enumerate(codes.split()))]
    assert child(*rows).flagged
    answer = child(*rows, (20, cause), (10, cause))
    assert (findings(answer), kinds(answer)) == ([], ["secondary_cause"])
    assert cause in answer.alerts[0].message
    assert len(answer.to_json()["explained"]) == len(codes.split())


def test_a_cause_explains_only_its_own_findings_and_its_own_time():
    assert findings(child(*twice(10, "E84.0"), (10, "A39.0"))) == ["meningococcal_disease"]
    assert "bronchiectasis" in findings(child((900, "J47.9"), *twice(10, "C83.30")))
    assert findings(child(*twice(2000, "C91.00"), (1900, "B44.0"))) == []
    assert findings(child(*twice(2000, "C91.00"), (30, "B44.0"))) == ["invasive_fungal_infection"]
    assert child((0, "age", 3), *twice(1000, "P07.32"), (30, "B37.7")).flagged


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(90, "R62.51"), (60, "B37.0")], ["needs_blood_count"]),
        ([(90, "R62.51"), (60, "B37.0"), (0, "lymphocytes", 5)], []),
        ([(0, "J21.0"), (0, "lymphocytes", 2.7)], ["repeat_test"]),
        ([(30, "lymphocytes", 2.7), (0, "lymphocytes", 2.6)], ["possible_scid"]),
        ([(0, "lymphocytes", 1.8)], ["possible_scid"]),
        ([(90, "R62.51"), (60, "B37.0"), (0, "J18.9")], ["possible_scid"]),
        ([(130, "trec", 0)], ["possible_scid"]),
        ([(130, "trec", 0), (120, "trec", 150)], []),
    ],
)
def test_weak_signs_ask_for_a_count_and_real_ones_are_urgent(rows, expected):
    answer = child(INFANT, *rows)
    assert kinds(answer) == expected
    assert any(alert.urgent for alert in answer.alerts) == (expected == ["possible_scid"])


def test_nothing_is_urgent_for_a_child_who_has_died():
    answer = child(INFANT, (1, "lymphocytes", 0.4), (0, "death"))
    assert kinds(answer) == ["possible_scid", "deceased"]
    assert not any(alert.urgent for alert in answer.alerts)


@pytest.mark.parametrize(
    ("days", "codes", "is_raised"),
    [
        (3, "D76.1", True),
        (3, "D76.2 B27.00", True),
        (3, "R50.9 R16.2 D61.818", True),
        (3, "R50.9 R16.1 D69.6 D70.9", True),
        (3, "R50.9 R16.1 B27.00", False),
        (3, "R50.9 D61.818 D69.6 D70.9 D64.9", False),
        (3, "R50.9 R16.2 D61.818 C91.00 Z51.11", False),
        (200, "D76.1", False),
    ],
)
def test_the_hlh_alert_needs_the_picture_now(days, codes, is_raised):
    answer = child(SCHOOL_AGE, *((days, code) for code in codes.split()))
    assert ("possible_hlh" in kinds(answer)) == ("HLH" in answer.headline) == is_raised


@pytest.mark.parametrize(
    ("age", "codes"),
    [
        (4, "J13 J86.9 A40.3 J85.0 D64.9"),
        (9, "L50.1 T78.3XXA"),
        (0.4, "P35.1 R16.2 D70.9"),
        (15, "F50.01 E43 D72.810 D70.9"),
    ],
)
def test_an_ordinary_illness_is_not_flagged_for_its_usual_features(age, codes):
    days = (10, 30, 50) if age == 4 else (10, 50, 90)
    assert not child((0, "age", age), *((d, code) for d in days for code in codes.split())).flagged


def test_lymphocytes_that_are_lost_in_chyle_raise_no_alarm():
    counts = [INFANT, *((day, "lymphocytes", 0.8) for day in (10, 40))]
    assert kinds(child(*counts)) == ["possible_scid"]
    assert kinds(child(*counts, *twice(45, "J94.0"))) == ["secondary_cause"]
