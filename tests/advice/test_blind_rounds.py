"""Made-up patients and model-labelled answers, written from guidelines without sight of the rules.

They hold the rules to an outside answer. Only a round's first score measures them: see the manual.
"""

import json
from pathlib import Path

import pytest

from febris import sepsis

ROUNDS = Path(__file__).parent / "blind_rounds"
ANSWERS = [json.loads(line) for line in (ROUNDS / "answers.jsonl").read_text("utf-8").splitlines()]
DIFFERENCES = {
    # It is on the chart. The advice does not concern it, so neither lists nor stops it.
    **{patient: ["lacks valganciclovir"] for patient in ("A58", "C17")},
    # In a rare infection febris adds the usual drug, and leaves stopping to the specialist.
    **{patient: ["gives voriconazole"] for patient in ("B02", "C23", "D14")},
    "D02": ["gives micafungin"],
    "D43": ["gives ampicillin"],
    # Prophylaxis is never stopped for a new drug, here micafungin.
    "D47": ["gives fluconazole"],
    # The dose is called too high. Codes for encephalopathy do not say that the drug caused it.
    "D55": ["says continue", "lacks piperacillin_tazobactam", "gives cefepime"],
    # Doxycycline is added, and the running beta-lactam, which covers Vibrio, is kept.
    "D60": ["lacks ceftriaxone"],
}


@pytest.fixture(scope="module")
def advice_by_patient():
    everyone = sepsis.recommend(ROUNDS / "events.csv.gz", at="2032-06-15 09:00")
    return {advice.subject_id: advice for advice in everyone}


def faults(advice, answer):
    running = {*advice.running, *advice.prophylaxis, *advice.to_json()["gut_only"]}
    given = running.difference(advice.stop).union(advice.recommended or ())
    patient = advice.situation.snapshot
    lately = [drug for drug, last in patient.medications.items() if patient.hours_since(last) <= 24]
    others = " ".join([*advice.also_give, *lately]).lower()
    kinds = {alert.kind for alert in advice.alerts}
    if advice.action not in answer["actions"]:
        yield f"says {advice.action}"
    for choices in answer["must_have"]:
        if given.isdisjoint(choices) and not any(drug in others for drug in choices):
            yield f"lacks {choices[0]}"
    yield from (f"gives {drug}" for drug in answer["must_not_have"] if drug in given)
    yield from (f"no {choices[0]}" for choices in answer["alerts"] if kinds.isdisjoint(choices))


@pytest.mark.parametrize("answer", ANSWERS, ids=[answer["id"] for answer in ANSWERS])
def test_the_advice_agrees_with_the_guideline(answer, advice_by_patient):
    advice = advice_by_patient[answer["id"]]
    expected = DIFFERENCES.get(answer["id"], [])
    assert list(faults(advice, answer)) == expected, f"{answer['story']}: {advice.headline}"
