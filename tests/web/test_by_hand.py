"""What is typed on the sepsis page, as the rows that the advice then sees."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from pydantic import TypeAdapter

from febris.events import checked_events
from febris.events.record import Record
from febris.events.unread import doubts
from febris.sepsis.advice import advise
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.formulary.thresholds import thresholds
from febris.sepsis.patient.history import sofa_hours
from febris.sepsis.situation.conditions import signs_in_record
from febris.site import SHIPPED
from febris.web.by_hand.amending import Entry, amended, typed_patient
from febris.web.by_hand.choices import CONDITION, HISTORY, SOURCE, ticks_offered, with_limits
from febris.web.by_hand.entries import FieldFault

NOW = datetime(2031, 3, 16, 6)
HOUR = timedelta(hours=1)


def entry(kind, **fields):
    return TypeAdapter(Entry).validate_python({"kind": kind, "at": NOW, **fields})


def typed(*entries):
    return advise(typed_patient("Ada", entries, NOW, SHIPPED), None, NOW)


def record(*rows):
    cells = ({"subject_id": "7", "time": NOW - ago * HOUR, **row} for ago, row in rows)
    return Record.from_events(checked_events(cells))


def growth(name, **tests):
    results = [{"drug": drug, "result": result} for drug, result in tests.items()]
    return {"result": "growth", "organisms": [{"name": name, "tests": results}]}


@pytest.mark.parametrize(
    ("code", "text", "unit", "expected"),
    [
        ("creatinine", "212", "µmol/L", 2.4),
        ("creatinine", "212 umol/l", "mg/dL", 2.4),
        ("creatinine", "0,25", "mg/dL", 0.25),
        ("neutrophils", "300", "/µL", 0.3),
        ("platelets", "<10", "10^9/L", 10),
        ("sofa", "0", "", 0),
    ],
)
def test_a_value_is_read_in_its_unit(code, text, unit, expected):
    advice = typed(entry("value", code=code, value=text, unit=unit))
    assert advice.situation.snapshot.latest(code).number == expected
    assert doubts(advice.situation.record) == []


@pytest.mark.parametrize(
    ("kind", "fields", "field", "is_query"),
    [
        ("value", {"code": "creatinine", "value": "212", "confirmed": True}, "value", False),
        ("value", {"code": "creatinine", "value": "2.1", "unit": "µmol/L"}, "value", True),
        ("value", {"code": "neutrophils", "value": "85"}, "value", True),
        ("value", {"code": "alt", "value": "1,200"}, "value", False),
        ("value", {"code": "alt", "value": "-3"}, "value", False),
        ("value", {"code": "alt", "value": "30 or 300"}, "value", False),
        ("value", {"code": "age", "value": "3 decades"}, "value", False),
        ("value", {"code": "sofa", "value": "7.5"}, "value", False),
        ("value", {"code": "sofa", "value": "7", "ago": ""}, "ago", False),
        ("running", {"code": "dialysis", "ago": "0"}, "ago", False),
        ("running", {"code": "cefepime", "ago": "3 days"}, "ago", False),
        ("running", {"code": "cefepime", "ago": "9" * 400}, "ago", False),
        ("running", {"code": "", "ago": "12"}, "code", False),
        ("allergy", {"drug": "", "reaction": "anaphylaxis"}, "drug", False),
        ("culture", {"specimen": "blood", "ago": "2"}, "result", False),
        ("culture", {"specimen": "blood", "ago": "2", **growth("no growth")}, "name", False),
        (
            "culture",
            {"specimen": "CSF", "ago": "2", **growth("MRSA", linezolid="")},
            "result",
            False,
        ),
        (
            "culture",
            {"specimen": "blood", "ago": "2", **growth("MRSA, E. coli", gentamicin="S")},
            "name",
            False,
        ),
    ],
)
def test_what_is_doubtful_or_half_filled_is_told_at_its_field(kind, fields, field, is_query):
    with pytest.raises(FieldFault) as caught:
        entry(kind, **fields).written(SHIPPED)
    assert (caught.value.path[-1], caught.value.is_query) == (field, is_query)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("MRSA and Klebsiella oxytoca", {"MRSA", "Klebsiella oxytoca"}),
        ("E. coli, ESBL", {"E. coli, ESBL"}),
        ("Gram-positive cocci in pairs and chains", {"Gram-positive cocci in pairs and chains"}),
    ],
)
def test_only_a_list_of_organisms_is_parted(text, names):
    advice = typed(entry("culture", specimen="blood", ago="20", **growth(text)))
    assert {isolate.name for isolate in advice.situation.isolates} == names


def test_every_offered_drug_can_be_running_however_long():
    drugs = Formulary.of().offered
    advice = typed(*(entry("running", code=d, ago="41", ago_unit="days") for d in drugs))
    assert advice.running == drugs
    assert advice.situation.therapy.day == 42


def test_every_choice_reaches_the_advice():
    def seen(*entries):
        advice = typed(entry("value", code="sofa", value="6"), *entries)
        assert doubts(advice.situation.record) == []
        return advice.situation

    for key, tick in ticks_offered(SHIPPED).items():
        situation = seen(entry("tick", code=key))
        if tick.group == SOURCE:
            infection, stated = situation.infection, dict(tick.rows)
            assert infection.source == stated.pop("infection_source", "unknown"), key
            assert bool(infection.syndromes) == bool(stated), key
        elif tick.group in (CONDITION, HISTORY):
            patient = situation.snapshot
            assert signs_in_record(patient) or patient.states or patient.supports, key


def test_a_blank_sofa_is_unknown_and_allows_no_narrowing():
    entries = [
        entry("value", code="creatinine", value="0.8"),
        entry("tick", code="Source: Urinary tract"),
        entry("running", code="meropenem", ago="60"),
        entry("culture", specimen="blood", ago="61", result="no growth"),
    ]
    advice = typed(*entries)
    assert np.isnan(sofa_hours(advice.situation.record, NOW, NOW).total).all()
    assert advice.recommended == ("meropenem",)
    assert typed(*entries, entry("value", code="sofa", value="0")).recommended != ("meropenem",)


@pytest.mark.parametrize("values", [["1.1"], ["4", "1.1"], ["0.5", "1.1"]])
def test_the_last_result_entered_for_a_time_stands(values):
    charted = record((0, {"code": "creatinine", "numeric_value": 3}))
    added = [entry("value", code="creatinine", value=value) for value in values]
    assert amended(charted, added, SHIPPED)[0].series("creatinine").value.tolist() == [1.1]


def test_an_added_sofa_keeps_the_derived_history():
    counts = {40: 200, 30: 90, 10: 40, 0: 45}
    charted = record(
        *((ago, {"code": "platelets", "numeric_value": n}) for ago, n in counts.items())
    )
    changed = amended(charted, [entry("value", code="sofa", value="9")], SHIPPED)[0]
    before, after = (sofa_hours(one, NOW - 40 * HOUR, NOW).total for one in (charted, changed))
    assert set(before) == {0, 2, 3}
    assert after.tolist() == [*before[:-1], 9]


def test_a_susceptibility_goes_to_the_isolate_on_record_and_replaces_its_result():
    cells = {"specimen": "blood", "specimen_id": "s1", "organism": "E. coli", "isolate_id": "1"}
    cells["available_time"] = NOW
    result = {"code": "susceptibility", "antibiotic": "ceftriaxone", "text_value": "R"}
    charted = record((30, {"code": "culture", **cells}), (30, result | cells))
    sample = '["2031-03-15T00:00", "blood", "s1"]'
    news = entry("culture", sample=sample, **growth("E. coli", ceftriaxone="S", gentamicin="R"))
    [isolate] = advise(amended(charted, [news], SHIPPED)[0], None, NOW).situation.isolates
    assert isolate.results == {"ceftriaxone": "S", "gentamicin": "R"}
    with pytest.raises(FieldFault, match="already grown"):
        amended(charted, [entry("culture", sample=sample, result="no growth")], SHIPPED)


def test_a_drug_given_as_doses_can_be_stopped():
    charted = record(*((ago, {"code": "cefepime"}) for ago in (25, 17, 9, 1)))
    stopped = amended(charted, [entry("stop", code="cefepime")], SHIPPED)[0]
    assert advise(charted, None, NOW).running == ("cefepime",)
    assert advise(stopped, None, NOW).running == ()
    assert advise(stopped, None, NOW - 5 * HOUR).running == ("cefepime",)


def test_a_drug_that_is_stopped_by_hand_runs_again_in_its_next_course():
    first = {"code": "cefepime", "end_time": NOW + 10 * HOUR}
    charted = record((30, first), (-72, {"code": "cefepime"}))
    stopped = amended(charted, [entry("stop", code="cefepime")], SHIPPED)[0]
    running = [advise(stopped, None, NOW + hours * HOUR).running for hours in (-1, 0, 5, 73)]
    assert running == [("cefepime",), (), (), ("cefepime",)]


def test_a_limit_for_one_sex_leaves_the_other_alone():
    for changes, expected in (
        ({"bilirubin_high above": "3"}, (3, 2.4)),
        ({"bilirubin_high above_male": "4", "bilirubin_high above": "3"}, (3, 4)),
    ):
        site, _ = with_limits(SHIPPED, changes)
        [row] = [one for one in thresholds(site) if one.rule == "bilirubin_high"]
        assert (row.limit("female"), row.limit("male")) == expected


@pytest.mark.parametrize(
    "rows",
    [
        "name,when,what\n7,2031-03-14,alt",
        "subject_id,time,code,numeric_value\n7,03/04/2031,alt,30",
        'subject_id,time,code,numeric_value\n7,2031-03-14,alt,"1,200"',
        "subject_id,time,code\n7,2031-03-14 06:00Z,cefepime\n7,2031-03-14 07:00,linezolid",
    ],
)
def test_a_refused_upload_names_no_option_of_the_command_line(client, rows):
    reply = client.post("/sepsis/upload", content=rows, headers={"X-Suffix": "csv"})
    assert reply.status_code == 422
    assert "--" not in reply.json()["detail"]


def test_a_drug_on_the_last_row_of_an_upload_is_running(client):
    rows = "subject_id,time,code\n7,2031-03-14 06:00,cefepime\n"
    opened = client.post("/sepsis/upload", content=rows, headers={"X-Suffix": "csv"}).json()
    reply = client.post("/sepsis/advice", json={"record": opened["record"], "at": opened["at"]})
    assert "Cefepime (under an hour)" in reply.text


def test_the_simulator_gives_a_patient_for_each_example(rules_only):
    assert len({example.title for example in rules_only.examples}) == 5
