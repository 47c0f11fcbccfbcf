"""The whole course: narrowing, failure, and when it may be over."""

import pytest
from bedside import C, T, V, admitted, advice_on, course_of, culture, labs, row, told, urgency

MEM = "meropenem"
NEGATIVE = culture("no growth")
E_COLI = culture("E. coli", CRO="S", CIP="S", TZP="S")
STEADY = [6] * 4


def falling(days):
    return [max(6 - day, 0) for day in range(days + 1)]


@pytest.mark.parametrize(
    ("rows", "sofa", "regimen"),
    [
        (NEGATIVE, STEADY, (T,)),
        (NEGATIVE, [8, 7, 5, 4], (T,)),  # The source may be one that needs it.
        ([*NEGATIVE, row(0, "infection_source", "urine")], [8, 7, 5, 4], (C,)),
        (culture("pending"), [6, 6, 6], (V, T)),
        ([*NEGATIVE, row(-1, "norepinephrine", 0.2)], [8, 7, 5, 4], (V, T)),
        ([*NEGATIVE, row(0, "neutrophils", 0.1)], [8, 7, 5, 4], (T,)),
        ([*NEGATIVE, row(0, "J95.851")], [8, 7, 5, 4], (V, T)),
        ([*E_COLI, row(-1, "norepinephrine", 0.2)], STEADY, (C,)),
        ([*culture("E. coli"), row(-1, "norepinephrine", 0.2)], STEADY, (V, T)),
        (E_COLI, [4, 5, 7, 9], (T,)),
    ],
)
def test_treatment_narrows_only_as_the_patient_and_the_cultures_allow(rows, sofa, regimen):
    assert course_of(rows, row(0, V), row(0, T), sofa=sofa).recommended == regimen


@pytest.mark.parametrize(
    ("rows", "regimen"),
    [
        ([row(0, "cefepime"), row(20, MEM)], {MEM}),
        ([row(0, "cefepime"), row(None, "allergy", "cefepime rash")], {T}),
    ],
)
def test_an_early_change_gives_up_no_broad_cover_and_leaves_no_drug_idle(rows, regimen):
    [advised] = advice_on(admitted(), labs(0), rows).recommended
    assert advised in regimen


def test_a_second_drug_in_shock_is_kept_and_its_harm_is_told():
    rows = row(-1, "norepinephrine", 0.3), row(0, V), row(0, T), row(0, "gentamicin")
    advice = course_of(*rows, sofa=STEADY)
    assert (advice.action, urgency(advice, "side_effect")) == ("continue", "warning")


def test_a_patient_who_worsens_is_never_narrowed():
    advice = course_of(NEGATIVE, row(0, T), row(40, "norepinephrine", 0.5), sofa=[4, 7, 11])
    assert set(advice.recommended) & {T, MEM}
    assert not advice.regimen((C,)).is_allowed
    assert urgency(advice, "treatment_failure") == "critical"
    assert "from 4 to 11" in told(advice, "treatment_failure")
    assert "shock is new" in told(advice, "treatment_failure")


@pytest.mark.parametrize(
    ("sofa", "is_failing"),
    [
        ([4, 8], False),
        ([4, 5, 7], True),
        ([4, 5, 6], False),
        ([4, 4, 5], False),
        ([4, 12, 8], False),
        ([9, 4, 7], False),
    ],
)
def test_failure_is_a_rise_that_treatment_had_time_to_stop(sofa, is_failing):
    assert bool(told(course_of(row(0, T), sofa=sofa), "treatment_failure")) == is_failing


def test_staphylococci_that_stay_in_the_blood_are_a_failure_until_it_clears():
    grown = [culture("MRSA", hour=hour, vancomycin="S") for hour in (0, 48, 96)]
    advice = course_of(*grown, row(0, V), sofa=[6] * 6)
    assert "still grew after 4 days" in told(advice, "treatment_failure")
    assert "echocardiogram" in told(advice, "bloodstream_steps")
    cleared = course_of(*grown, culture("no growth", hour=120), row(0, V), sofa=[6] * 8)
    assert not told(cleared, "treatment_failure")


def test_a_stain_of_the_known_pathogen_reopens_nothing():
    rows = culture("S. aureus", oxacillin="S"), culture("Gram positive cocci in clusters", hour=30)
    assert course_of(*rows, row(0, "cefazolin"), sofa=STEADY).action == "continue"


@pytest.mark.parametrize(
    ("rows", "drug", "last_day", "first_review_day"),
    [
        (NEGATIVE, C, 6, 7),
        (E_COLI, C, 6, 7),
        ([row(0, "J18.9"), *NEGATIVE], C, 4, 5),
        ([*culture("MSSA"), *culture("no growth", hour=48)], "cefazolin", 15, 16),
        ([*culture("C. albicans"), *culture("no growth", hour=24)], "micafungin", 14, 15),
        (
            [*culture("MSSA"), *culture("MSSA", hour=72), *culture("no growth", hour=120)],
            "cefazolin",
            32,
            33,
        ),
        (culture("L. monocytogenes", "CSF"), "ampicillin", 20, 21),
        ([*culture("MSSA"), row(0, "I33.0")], "cefazolin", 41, 42),
    ],
)
def test_a_course_is_put_up_for_review_when_it_is_long_enough(
    rows, drug, last_day, first_review_day
):
    assert course_of(rows, row(0, drug), sofa=falling(last_day)).action == "continue"
    advice = course_of(rows, row(0, drug), sofa=falling(first_review_day))
    assert (advice.action, advice.recommended) == ("review", (drug,))
    assert f"Day {first_review_day + 1} " in told(advice, "duration")


def test_days_on_a_drug_that_does_not_work_do_not_count():
    rows = culture("E. coli", CRO="R", MEM="S"), row(0, C, until=96), row(96, MEM)
    assert course_of(*rows, sofa=falling(8)).action == "continue"


def test_no_course_is_complete_in_shock():
    advice = course_of(NEGATIVE, row(0, T), row(-1, "norepinephrine", 0.3), sofa=[9] * 10)
    assert advice.action != "review"


@pytest.mark.parametrize(
    ("rows", "hours", "action"),
    [
        (E_COLI, 168, "review"),
        (E_COLI, 48, "start"),
        (NEGATIVE, 72, "review"),
        (culture("MSSA"), 168, "start"),
        ([*NEGATIVE, row(230, "norepinephrine", 0.3)], 168, "start"),
        ([*NEGATIVE, *culture("pending", hour=236)], 168, "start"),
    ],
)
def test_treatment_that_has_stopped_starts_again_only_for_a_reason(rows, hours, action):
    advice = course_of(rows, row(0, C, until=hours), sofa=falling(10))
    assert (advice.action, advice.recommended is None) == (action, action == "review")


def test_a_step_down_that_works_is_continued_with_a_stop_date():
    rows = E_COLI, row(0, C, until=72), row(72, "ciprofloxacin", route="PO")
    advice = course_of(*rows, sofa=falling(5))
    assert (advice.action, advice.running) == ("continue", ("ciprofloxacin",))
    assert "2031-03-21" in told(advice, "duration")


def test_a_step_down_with_nothing_grown_is_continued_in_a_patient_who_got_better():
    rows = row(0, "L03.116"), NEGATIVE, row(0, V, until=72), row(72, "cefalexin", route="PO")
    assert course_of(*rows, sofa=falling(6)[:6]).action == "continue"
    assert course_of(*rows, sofa=[6] * 6).action == "continue"
    assert course_of(*rows, sofa=[4, 4, 4, 4, 6, 8]).action == "change"


def test_no_course_is_complete_in_neutropenia():
    rows = NEGATIVE, row(0, "cefepime"), row(190, "neutrophils", 0.1)
    assert course_of(*rows, sofa=falling(8)).action == "continue"


def test_colitis_alone_gets_nothing_by_vein_unless_it_is_fulminant():
    rows = culture("C. difficile", "stool"), NEGATIVE, row(0, V, route="PO")
    advice = course_of(*rows, sofa=STEADY)
    assert (advice.action, advice.recommended, advice.running) == ("review", None, ())
    fulminant = course_of(*rows, row(60, "norepinephrine", 0.3), sofa=STEADY)
    assert "metronidazole" in fulminant.recommended


@pytest.mark.parametrize("drug", ["fluconazole", "rifampicin", "other_antibiotic"])
def test_a_drug_with_a_purpose_of_its_own_is_not_stopped(drug):
    assert course_of(E_COLI, row(0, C), row(0, drug), sofa=STEADY).action == "continue"


@pytest.mark.parametrize(
    ("scores", "is_advised"),
    [((9, 7, 5), True), ((9, 9, 9), False), ((5, 7, 9), False), ((12, 4, 9), False)],
)
def test_de_escalation_follows_a_lasting_fall_in_sofa(scores, is_advised):
    assert bool(told(course_of(row(0, T), sofa=scores), "de_escalate")) == is_advised


def test_an_organ_that_is_no_longer_measured_has_not_recovered():
    rows = admitted(), row(0, T), row(0, "platelets", 30), row(0, "map", 80), row(48, "map", 80)
    assert not told(advice_on(*rows, at=48), "de_escalate")
    assert told(advice_on(*rows, row(48, "platelets", 200), at=48), "de_escalate")


def test_with_no_time_given_the_last_row_counts():
    advice = advice_on(admitted(), labs(0), row(None, "allergy", "Rocephin"), row(5, C), at=None)
    assert (advice.running, urgency(advice, "allergy")) == ((C,), "critical")


DAY = 24
MSSA = {"oxacillin": "S"}


@pytest.mark.parametrize(
    ("found", "drug", "course"),
    [
        ([row(-20 * DAY, "I33.0")], C, 42),
        ([row(-20 * DAY, "infection_source", "bone")], "cefazolin", 42),
        (culture("S. aureus", hour=-10 * DAY, **MSSA), "cefazolin", 14),
        (culture("Candida albicans", hour=-10 * DAY), "micafungin", 14),
    ],
)
def test_a_long_course_that_began_on_a_ward_is_not_forgotten_in_the_unit(found, drug, course):
    start = found[0]["time"]
    advice = course_of(found, row(0, drug) | {"time": start}, sofa=falling(3))
    assert advice.situation.usual_course.days == course
    assert advice.action != "review"
    assert not told(advice, "duration")


@pytest.mark.parametrize(
    "treatment",
    [row(-20 * DAY, C, until=-10 * DAY), row(-20 * DAY, C, indication="prophylaxis")],
)
def test_a_ward_infection_is_history_unless_it_has_been_treated_ever_since(treatment):
    ward = row(-20 * DAY, "I33.0"), culture("E. coli", hour=-20 * DAY, CRO="S"), treatment
    facts = course_of(*ward, row(0, T), sofa=STEADY).situation
    assert (facts.infection.source, facts.isolates) == ("unknown", [])


def test_a_short_infection_on_a_ward_is_not_the_source_of_a_later_sepsis():
    advice = course_of(row(-20 * DAY, "infection_source", "lung"), row(-20 * DAY, C), sofa=STEADY)
    assert advice.situation.infection.source == "unknown"


@pytest.mark.parametrize(
    ("rows", "sofa", "action"),
    [
        ([], falling(3), "continue"),
        ([], STEADY, "change"),
        ([row(0, "N10")], falling(3), "change"),
        ([row(0, "pregnancy")], falling(3), "change"),
        (culture("Enterococcus faecalis"), falling(3), "change"),
    ],
)
def test_bacteriuria_is_left_when_an_infection_elsewhere_improves(rows, sofa, action):
    pneumonia = row(0, "infection_source", "lung"), row(0, C), row(0, "azithromycin")
    urine = culture("Enterococcus faecalis", "urine", ampicillin="S")
    advice = course_of(*pneumonia, urine, rows, sofa=sofa)
    assert (advice.action, bool(told(advice, "uncovered_pathogen"))) == (action, action == "change")


@pytest.mark.parametrize(
    ("drug", "days", "action"), [(MEM, 1, "continue"), (MEM, 3, "review"), (C, 3, "continue")]
)
def test_prophylaxis_with_a_broad_drug_is_questioned_after_two_days(drug, days, action):
    stay = [row(None, "age", 60), row(0, "icu_admission"), *labs(DAY * days, sofa=1)]
    advice = advice_on(stay, row(0, drug, indication="prophylaxis"), at=DAY * days)
    assert (advice.action, bool(told(advice, "duration"))) == (action, action == "review")


@pytest.mark.parametrize(("code", "has_anaerobes"), [("G06.0", True), ("G06.1", False)])
def test_only_an_abscess_of_the_brain_keeps_cover_of_anaerobes(code, has_anaerobes):
    rows = row(0, code), culture("S. aureus", **MSSA), row(0, V), row(0, MEM)
    advised = course_of(*rows, sofa=falling(3)).recommended
    assert bool({MEM, "metronidazole"} & set(advised)) == has_anaerobes


def test_cryptococcus_gets_one_call_for_a_specialist_and_not_the_steps_for_candida():
    grown = [*culture("Cryptococcus neoformans"), *culture("Cryptococcus neoformans", "csf")]
    kinds = [alert.kind for alert in course_of(grown, sofa=STEADY).alerts]
    assert (kinds.count("specialist"), kinds.count("bloodstream_steps")) == (1, 0)
