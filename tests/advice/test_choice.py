import pytest
from bedside import (
    PAPER,
    C,
    Lines,
    T,
    V,
    admitted,
    advice_on,
    advice_with,
    culture,
    favouring,
    labs,
    letters,
    record_of,
    row,
    told,
    when,
)

from febris import InputError
from febris.sepsis.antibiogram import antibiogram_from, episodes_of
from febris.site import SHIPPED

URINARY = row(0, "infection_source", "urine")


def chosen(*rows, **options):
    advice = advice_with(*rows, drugs=PAPER, **options)
    return letters(advice.recommended), advice.basis


def test_the_lowest_allowed_forecast_wins():
    model = Lines({"V": {"sofa": -5}, "TC": {"sofa": -4}, "VT": {"sofa": -3}, "C": {"sofa": -2}})
    assert chosen(model=model) == ("VT", "lowest_forecast")


def test_a_regimen_does_not_win_by_killing_the_sickest():
    model = Lines({"VT": {"sofa": -2}, "T": {"sofa": -1}}, death={"VT": 0.2})
    assert chosen(model=model)[0] == "T"
    survivors = SHIPPED.changed({"policy": [{"name": "count_deaths", "value": False}]})
    assert chosen(model=model, site=survivors)[0] == "VT"


@pytest.mark.parametrize(
    ("lead", "margin", "winner", "basis"),
    [
        (0.3, 0.1, "VT", "lowest_forecast"),
        (0.3, 0.4, "VT", "lowest_forecast"),
        (0.3, 3.0, "C", "tie_break"),
        (0.02, 0.1, "C", "tie_break"),
    ],
)
def test_a_lead_counts_as_far_as_it_can_be_believed(lead, margin, winner, basis):
    advice = advice_with(URINARY, model=favouring("VT", by=lead, margin=margin), drugs=PAPER)
    assert (letters(advice.recommended), advice.basis) == (winner, basis)
    assert bool(advice.tied) == (lead < margin)
    assert ("may be chance" in advice.summary or "cannot tell" in advice.summary) == (lead < margin)


@pytest.mark.parametrize(
    ("chance", "discriminating", "winner", "is_told"),
    [
        (0.6, ["liver_injury"], "T", True),
        (0.35, ["liver_injury"], "C", True),
        (0.2, ["liver_injury"], "C", False),
        (0.9, ["kidney_injury"], "C", False),
    ],
)
def test_only_a_risk_that_discriminates_warns_or_excludes(chance, discriminating, winner, is_told):
    model = Lines(risks={"C": (0.9, chance)}, discriminating=discriminating)
    advice = advice_with(row(0, C), model=model, drugs=PAPER)
    assert letters(advice.recommended) == winner
    assert (f"is forecast at {chance:.0%}" in told(advice, "side_effect")) == is_told
    listed = next(one for one in advice.to_json()["regimens"] if one["drugs"] == [C])
    assert listed["risks"] == {"kidney_injury": 0.9, "liver_injury": chance}


def test_a_typical_value_that_is_forecast_to_rise_excludes_nothing():
    advice = advice_with(row(0, C), model=Lines({"C": {"bilirubin_total": 3}}), drugs=PAPER)
    assert letters(advice.recommended) == "C" and not told(advice, "side_effect")


def test_a_forecast_limit_never_removes_the_only_cover():
    model = Lines(risks=dict.fromkeys(("V", "VT", "VC"), (0.9, 0)))
    assert chosen(culture("MRSA"), model=model)[0] == "V"


def test_a_forecast_cannot_overrule_the_drug_of_choice():
    advice = advice_with(culture("MSSA"), model=favouring("T", by=5))
    assert (advice.recommended, advice.basis) == (("cefazolin",), "drug_of_choice")
    forecasts = {tuple(one["drugs"]): one["forecast"] for one in advice.to_json()["regimens"]}
    assert forecasts[T,]
    assert forecasts["cefazolin",] is None


def test_the_forecast_ranks_whichever_candidates_the_model_knows():
    model = favouring("VM", drugs=(*PAPER, "meropenem"))
    assert letters(advice_with(model=model).recommended) == "VM"


@pytest.mark.parametrize(
    ("courses", "at", "horizon", "review", "regimen"),
    [
        ([], 0, 48, 48, "T"),
        ([row(0, C)], 0, 48, 48, "T"),
        ([row(0, C)], 10, 48, 48, "C"),
        ([row(0, C)], 47.9, 48, 48, "C"),
        ([row(0, C)], 48, 24, 72, "T"),
        ([row(0, C)], 100, 24, 124, "T"),
        ([row(0, T, until=70), row(71, C)], 80, 24, 104, "C"),
        ([row(0, C), row(0, V, until=70)], 80, 24, 104, "T"),
        ([row(hour, C, until=hour) for hour in (0, 24, 48)], 60, 24, 84, "T"),
    ],
)
def test_a_regimen_is_kept_for_48_hours_and_then_reviewed_daily(
    courses, at, horizon, review, regimen
):
    advice = advice_with(courses, at=at, model=favouring("T"), drugs=PAPER)
    assert (advice.horizon_hours, advice.next_review) == (horizon, when(review))
    assert letters(advice.recommended) == regimen


@pytest.mark.parametrize(
    "news", [culture("P. aeruginosa"), culture("GPC in clusters"), row(24, "alt", 500)]
)
def test_a_rule_or_a_culture_ends_the_first_48_hours(news):
    advice = advice_with(row(0, C), news, model=favouring("VT"), drugs=PAPER)
    assert (letters(advice.recommended), advice.next_review) == ("VT", when(72))


def test_a_culture_that_is_covered_does_not():
    assert chosen(row(0, C), culture("E. coli", CRO="S"), model=favouring("T")) == ("C", "kept")


@pytest.mark.parametrize(("resistant", "regimen"), [(0, (C,)), (2, ("meropenem",))])
def test_a_hospitals_own_rates_move_the_first_regimen(resistant, regimen):
    """A hospital where no E. coli, or every second one, is an ESBL producer."""
    episodes = []
    for patient in range(120):
        result = "R" if resistant and patient % resistant else "S"
        grown = culture("E. coli", "urine", CRO=result, FEP=result, TZP=result, MEM="S")
        rows = [cells | {"subject_id": str(patient)} for cells in [*grown, URINARY]]
        episodes += episodes_of(record_of(rows), SHIPPED)
    advice = advice_with(URINARY, antibiogram=antibiogram_from(episodes, SHIPPED, "ours", False))
    assert advice.recommended == regimen
    assert "reaches the target of 80%" in advice.summary
    assert advice.cover_basis.startswith("Local")


def test_without_a_model_or_a_sofa_there_is_still_a_recommendation():
    answer = advice_with().to_json()
    assert (answer["action"], answer["basis"], answer["alerts"]) == ("start", "guideline", [])
    assert not any(regimen["forecast"] or regimen["score"] for regimen in answer["regimens"])
    unscored = advice_on(admitted(), model=Lines())
    assert unscored.recommended
    assert "no SOFA" in told(unscored, "missing_data")


def test_the_regimens_come_in_the_order_that_scripts_rely_on():
    rows = row(0, "cefazolin"), culture("ESBL E. coli", MEM="S")
    advice = advice_with(*rows, regimens=["Gentamicin + ampicillin"])
    listed = [regimen.drugs for regimen in advice.regimens]
    assert [letters(drugs) for drugs in listed[:6]] == ["V", "T", "C", "VT", "VC", "TC"]
    assert listed[6:9] == [advice.recommended, ("cefazolin",), ("ampicillin", "gentamicin")]
    assert listed[9:] == list(advice.alternatives)
    assert len(advice_with(*rows, drugs=PAPER).regimens) == 6


@pytest.mark.parametrize("asked", [{"drugs": "wondermycin"}, {"drugs": " ,"}, {"regimens": ["+"]}])
def test_an_unknown_drug_is_refused(asked):
    with pytest.raises(InputError, match=r"not one antimicrobial|at least one drug"):
        advice_with(**asked)


@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        ([*admitted(age=17.9), *labs(24)], "child"),
        ([*admitted(age=None), row(None, "birth_date", "2013-03-16"), *labs(24)], "child"),
        ([*admitted(), *labs(0), row(20, "death")], "stay_ended"),
        ([*admitted(), *labs(0), row(20, "icu_discharge")], "stay_ended"),
    ],
)
def test_some_patients_get_no_recommendation_and_an_alert_that_says_why(rows, kind):
    advice = advice_on(rows, model=Lines())
    assert advice.recommended is None
    assert told(advice, kind)


@pytest.mark.parametrize("age", [18, None])
def test_an_adult_or_unknown_age_gets_one(age):
    advice = advice_on(admitted(age=age), labs(24), model=Lines())
    assert advice.recommended
    assert any("No age" in note for note in advice.notes) == (age is None)


def test_a_forecast_that_is_not_a_number_is_no_forecast():
    advice = advice_with(model=favouring("T", by=float("nan")))
    assert (advice.basis, advice.forecast) == ("guideline", None)
    assert told(advice, "low_support")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, None),
        ({"patients": 40}, "only 40 patients"),
        ({"seen": {"T": 3}}, "3 of the model's patients had piperacillin"),
        ({"seen": {"TC": 0}}, None),
        ({"propensity": 0.001}, "0.1%"),
        ({"unfamiliar": ("alt", "age")}, "ALT and age"),
    ],
)
def test_low_support(options, words):
    message = told(advice_with(model=favouring("T", **options)), "low_support")
    assert words in message if words else not message


@pytest.mark.parametrize(
    ("rows", "kind", "is_raised"),
    [
        (row(20, "norepinephrine", 0.2), "shock", True),
        (row(20, "vasopressin"), "shock", True),
        (row(2, "norepinephrine", 0.2, until=10), "shock", False),
        (row(24, "map", 55), "shock", True),
        ([row(22, "map", 55), row(24, "map", 65)], "shock", False),
        (row(20, "R65.21"), "shock", True),
        (row(20, "neutrophils", "<0.1"), "neutropenia", True),
        (row(20, "neutrophils", 4), "neutropenia", False),
        (row(20, "D70.1"), "neutropenia", True),
        (row(20, "G00.1"), "meningitis", True),
        (row(-9000, "G00.1"), "meningitis", False),
        (culture("S. pneumoniae", "CSF"), "meningitis", True),
        (culture("no growth", "CSF"), "meningitis", False),
        ([row(23.5, "map", 80), row(24, "map", 55)], "shock", False),
        (row(23, "creatinin", 4.0), "missing_data", True),
        (row(23, "creatinine", 350), "missing_data", True),
    ],
)
def test_what_the_model_cannot_judge_is_an_alert(rows, kind, is_raised):
    assert bool(told(advice_with(rows), kind)) == is_raised


@pytest.mark.parametrize(
    ("courses", "headline"),
    [
        ([], "Start ceftriaxone"),
        ([C], "Continue ceftriaxone"),
        ([T], "Change to ceftriaxone"),
        ([V, C], "Stop vancomycin; continue ceftriaxone"),
    ],
)
def test_the_headline_says_what_to_do(courses, headline):
    running = [row(0, drug) for drug in courses]
    assert advice_with(running, culture("E. coli", CRO="S"), at=60).headline == headline


def test_a_score_is_that_of_the_horizon_that_the_answer_gives():
    prophylaxis = row(0, "cefazolin", indication="prophylaxis")
    advice = advice_with(prophylaxis, culture("E. coli", hour=50), at=72, model=favouring("T"))
    regimen = advice.regimen((T,))
    assert regimen.score == advice.forecast.score[regimen.row, advice.horizon_hours - 1]
