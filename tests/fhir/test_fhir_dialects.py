"""FHIR as record systems write it: whatever could change an answer is used or named."""

import base64
import json
import zipfile
from datetime import datetime

import pytest
from fhir_resources import (
    LOINC,
    RXNORM,
    SNOMED,
    allergy,
    blood_culture,
    bundle,
    coded,
    condition,
    dose,
    lab,
    observation,
    order,
    patient,
    resource,
    status,
    to,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from source_tables import Read

from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.events.unread import doubts
from febris.site import SHIPPED
from febris.sources.fhir.translator import Translator
from febris.web.records import fhir_events

NOON, EVENING, NEXT_DAY = (f"2031-03-{t}:00:00Z" for t in ("14T12", "14T18", "15T12"))
READING = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"
EPIC = "urn:oid:1.2.840.114350.1.13.0.1.7.5.737384"


def events(*resources):
    translator = Translator(SHIPPED, strict=False)
    return fhir_events(translator, bundle(*resources), ReadOptions())


def cells(resources, code, *names):
    rows = (event for event in events(*resources) if event.code == code)
    return {tuple(getattr(row, name) for name in names) for row in rows}


def named(*resources):
    found = doubts(Record.from_events(events(patient(), *resources)))
    return " ".join(doubt.message for doubt in found if doubt.could_reverse)


def hour(day, hour=0):
    return datetime(2031, 3, day, hour)


def said(name, value=None, /, **fields):
    given = {"id": name, "category": [coded("", "laboratory")]}
    given |= {"valueString": value} if value else {}
    return observation(coded(EPIC, "1", name), NOON, **given | fields)


def graded(drug, grade, **fields):
    return said(drug, "<=1", interpretation=[coded(READING, grade)], **fields)


def report(*members, **fields):
    given = {"id": "r", "status": "final", "code": {"text": "Blood culture"}, "issued": NEXT_DAY}
    given |= {"effectiveDateTime": NOON, "result": [to(f"Observation/{m['id']}") for m in members]}
    return [*members, resource("DiagnosticReport", **given | fields)]


COLI, KLEBSIELLA = "Escherichia coli", "Klebsiella pneumoniae"
FORM = {"contentType": "text/plain", "data": base64.b64encode(COLI.encode()).decode()}
INSIDE = {"resourceType": "Observation", "id": "o", "code": {"text": "Isolate"}}
PROBE = f"{COLI} DNA [Presence] by NAA with non-probe detection in Positive blood culture"
DETECTED = {"valueCodeableConcept": coded(SNOMED, "260373001", "Detected (qualifier value)")}


@pytest.mark.parametrize(
    "resources",
    [
        report(said("ORG1", COLI), said("Report status", "Final"), said("Gram stain", "Many WBCs")),
        report(said("Culture", "Positive"), said("Identification", COLI)),
        report(conclusion=COLI, conclusionCode=[coded(SNOMED, "112283007")]),
        report(presentedForm=[FORM]),
        report(said("Isolate", COLI), conclusion="Clinical correlation is advised"),
        report(said("Isolate", COLI), conclusion=f"Positive for {COLI} at 11 hours"),
        report(result=[to("#o")], contained=[INSIDE | {"valueString": COLI}]),
        [blood_culture("", NOON, component=[INSIDE | {"valueCodeableConcept": {"text": COLI}}])],
        [blood_culture("See note", NOON, note=[{"text": COLI}])],
        [observation(coded(LOINC, "1-8", PROBE), NOON, **DETECTED)],
        [said("Unheard-of", COLI, specimen={"display": "Blood"})],
    ],
)
def test_every_way_of_reporting_an_organism(resources):
    found = cells(resources, "culture", "organism", "time", "specimen")
    [(organism, time, specimen)] = [row for row in found if row[0]]
    assert (organism, time, specimen.split()[0]) == (COLI, hour(14, 12), "blood")
    assert not named(*resources)


@pytest.mark.parametrize(
    "fields",
    [
        {"valueCodeableConcept": coded(SNOMED, "30714006", "Resistant (qualifier value)")},
        {"valueCodeableConcept": coded(SNOMED, "30714006", "Resistente")},
        {"valueString": ">=64 Resistant"},
        {"valueQuantity": {"value": 64}, "interpretation": [coded(READING, "R")]},
        {"interpretation": [coded(READING, "HH"), {"text": "Resistant"}]},
    ],
)
@pytest.mark.parametrize("link", [{"derivedFrom": [to("Observation/c")]}, {}])
def test_every_way_of_saying_resistant(fields, link):
    test = observation(coded(LOINC, "141-2", "CRO Islt MIC"), NOON, **fields | link)
    resources = [blood_culture(COLI, NOON, id="c"), test]
    assert cells(resources, "susceptibility", "organism", "antibiotic", "text_value") == {
        (COLI, "Ceftriaxone", "R")
    }


def test_a_flat_report_gives_each_organism_the_results_that_follow_it():
    first, second = said("Isolate 1", COLI), said("Isolate 2", KLEBSIELLA)
    results = graded("Ceftriaxone", "S"), graded("Cefepime", "R")
    in_turn = report(first, results[0], second, results[1])
    assert cells(in_turn, "susceptibility", "organism", "text_value") == {
        (COLI, "S"),
        (KLEBSIELLA, "R"),
    }
    assert cells(report(first, second, *results), "susceptibility", "organism") == {(None,)}


def test_a_conclusion_adds_what_the_results_lack():
    both = report(said("Isolate", COLI), conclusion=f"{COLI} and {KLEBSIELLA}")
    assert any(KLEBSIELLA in str(name) for (name,) in cells(both, "culture", "organism"))
    remark = report(said("Isolate", COLI), conclusion="An ESBL producer")
    assert (f"{COLI}; An ESBL producer",) in cells(remark, "culture", "organism")


def test_genes_and_comments_stay_with_their_organism():
    gene = said("Carbapenem resistance blaKPC gene [Presence] by Molecular method", **DETECTED)
    resources = report(said("Isolate", COLI), gene, said("Comment", "ESBL confirmed"))
    assert cells(resources, "susceptibility", "organism", "antibiotic", "text_value") == {
        (f"{COLI}; ESBL confirmed", "Carbapenem resistance blaKPC gene", "R")
    }


def test_a_negative_probe_does_not_make_a_bottle_sterile_and_a_negative_screen_says_of_what():
    probe = observation(coded(LOINC, "1-8", PROBE), NOON, valueString="Not detected")
    assert cells([probe], "culture", "text_value") <= {("pending",)}
    screen = said("MRSA PCR", "Negative", specimen={"display": "Nares"})
    assert cells([screen], "culture", "text_value", "organism") == {("MRSA not detected", None)}


@pytest.mark.parametrize(
    ("resources", "words"),
    [
        (report(presentedForm=[{"contentType": "application/pdf"}]), "no result that can be read"),
        (report(result=[to("Observation/gone")]), "results that the record lacks"),
        (
            report(said("Isolate", COLI), said("Organism", KLEBSIELLA), said("Note", "ESBL")),
            "not tied to one organism",
        ),
        ([blood_culture(COLI, hasMember=[to("Observation/gone")])], "the record lacks"),
        ([lab("", 300, "umol/L", code=coded(LOINC, "1-8", "Creatinine"))], "creatinine may be"),
        ([lab("", 3, "mg/dL", code={"text": "Creatinine, method B"})], "creatinine may be"),
        ([observation(coded(LOINC, "2160-0"), dataAbsentReason=coded("", "error"))], "creatinine"),
        ([lab("", 25, "ug/mL", code={"text": "Vancomycin"})], "vancomycin_level may be"),
        ([lab("2160-0", None, "mg/dL", resourceType="observation")], "creatinine"),
        ([lab("2160-0", "high", "mg/dL")], "not valid FHIR R4 at valueQuantity.value"),
        ([order("Vancomycin", "2031-02-30")], "cannot be right"),
        ([order(None, medicationCodeableConcept=coded(RXNORM, "1"))], "may be an antibiotic"),
        ([resource("Flag", status="active", code={"text": "MRSA"})], "a flag on the chart"),
        (
            [{"resourceType": "OperationOutcome", "issue": [{"code": "suppressed"}]}],
            "held back part",
        ),
    ],
)
def test_what_cannot_be_used_is_named(resources, words):
    assert words in named(*resources)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        (coded(LOINC, "77140-2"), 2),
        (coded(LOINC, "1-8", "Creatinine [Moles/volume] in Venous blood --pre dialysis"), 2),
        (coded("urn:cerner", "7", "Creatinine Lvl"), 2),
        ({"text": "CREATININE, SERUM"}, 2),
        (coded(LOINC, "1-8", "Creatinine [Moles/volume] in Urine"), None),
        (coded(LOINC, "14683-7", "Creatinine"), None),
        ({"text": "Creatinine, pleural fluid"}, None),
        ({"text": "Creatinine clearance"}, None),
    ],
)
def test_a_result_is_known_by_its_code_or_name_and_other_fluids_are_not_blood(code, value):
    result = lab("", 176.8, "umol/L", code=code)
    assert cells([result], "creatinine", "numeric_value") == ({(value,)} if value else set())
    assert not named(result)


def test_a_vital_sign_that_was_not_taken_is_no_failed_test():
    assert not events(observation(coded(LOINC, "8310-5"), dataAbsentReason=coded("", "unknown")))


def test_a_percentage_is_a_share_of_the_white_count():
    count = [lab("804-5", 4, "10*3/uL", NOON), lab("736-9", 10, "", NOON)]
    assert cells(count, "lymphocytes", "numeric_value") == {(0.4,)}


def instructed(*dosages, **fields):
    return order("Vancomycin", NOON, dosageInstruction=list(dosages), **fields)


def repeat(**fields):
    return {"timing": {"repeat": fields}}


WEEK = repeat(boundsDuration={"value": 7, "code": "d"})


@pytest.mark.parametrize(
    ("request_", "end"),
    [
        (instructed(WEEK), hour(21, 12)),
        (instructed(WEEK, repeat(boundsDuration={"value": 2, "unit": "days"})), hour(23, 12)),
        (instructed(repeat(count=1)), hour(14, 12)),
        (instructed(repeat(count=5, frequency=2, period=1, periodUnit="d")), hour(16, 12)),
        (instructed({"timing": {"code": {"text": "Once"}}}), hour(14, 12)),
        (instructed({"text": "1 g once daily"}), None),
        (instructed({"text": "1 g q12h for 10 days"}), hour(24, 12)),
        (
            instructed(dispenseRequest={"expectedSupplyDuration": {"value": 3, "code": "d"}}),
            hour(17, 12),
        ),
        (instructed(WEEK, status="stopped", meta={"lastUpdated": NEXT_DAY}), hour(15, 12)),
        (instructed(WEEK, status="on-hold"), hour(14, 12)),
    ],
)
def test_an_order_ends_when_it_says(request_, end):
    resources = [request_, lab("2160-0", 1, "mg/dL", EVENING)]
    assert cells(resources, "vancomycin", "time", "end_time") == {(hour(14, 12), end)}


def test_an_order_whose_dose_was_withheld_or_is_only_as_needed_does_not_run():
    ended = instructed(WEEK, status="completed")
    assert not events(ended, dose("Vancomycin", EVENING, status="not-done"))
    assert not events(instructed({"asNeededBoolean": True}))


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        (coded(SNOMED, "127490009"), "enteral"),
        (coded("http://terminology.hl7.org/CodeSystem/v3-RouteOfAdministration", "PO"), "enteral"),
        (coded(SNOMED, "447694001", "Respiratory tract route (qualifier value)"), "local"),
        ({"text": "IV Piggyback"}, "systemic"),
    ],
)
def test_routes(route, expected):
    assert cells([instructed({"route": route})], "vancomycin", "route") == {(expected,)}


@pytest.mark.parametrize(
    ("name", "dosage", "expected"),
    [
        ("Vancomycin antibiotic lock", {"route": {"text": "Intravenous"}}, "local"),
        ("Vancomycin (as hydrochloride) 1 g", {"text": "1 g OD as directed"}, "systemic"),
        ("Vancomycin", {"text": "125 mg orally, for an ear infection"}, "enteral"),
    ],
)
def test_a_route_in_free_text(name, dosage, expected):
    assert cells([order(name, dosageInstruction=[dosage])], "vancomycin", "route") == {(expected,)}


def test_a_route_that_is_not_known_is_named_and_the_drug_still_runs():
    record = Record.from_events(events(instructed({"route": {"text": "ZX"}})))
    assert record.rows("vancomycin")[0].route == "systemic"
    assert "'ZX'" in doubts(record)[0].message


def test_a_rate_holds_until_the_next_and_a_single_injection_is_no_infusion():
    def pump(name, time, rate):
        return dose(name, time, dosage={"rateQuantity": {"value": rate, "unit": "mcg/kg/min"}})

    entries = [
        pump("4 ML norepinephrine 1 MG/ML Injection", NOON, 0.1),
        pump("LEVOPHED 8 mg in D5W", "2031-03-14T14:00:00Z", 0.3),
        pump("noradrenaline", "2031-03-14T15:00:00Z", 0),
        pump("Norepinephrine", NEXT_DAY, 0.2),
        dose("Phenylephrine 100 mcg", NOON),
        order("NDA020800 0.3 ML Epinephrine 1 MG/ML Auto-Injector"),
    ]
    assert {(e.code, e.time, e.end_time, e.numeric_value) for e in events(*entries)} == {
        ("norepinephrine", hour(14, 12), hour(14, 14), 0.1),
        ("norepinephrine", hour(14, 14), hour(14, 15), 0.3),
        ("norepinephrine", hour(15, 12), hour(15, 16), 0.2),
    }


def test_a_vasopressors_order_counts_only_where_doses_cannot_be_seen():
    drip = order("Norepinephrine 4 mg/250 mL", NOON)
    assert cells([drip], "norepinephrine", "end_time") == {(None,)}
    assert not cells([drip, dose("Paracetamol")], "norepinephrine")


def test_a_dispensed_supply_is_a_course_unless_its_order_is_there():
    supply = resource("MedicationDispense", whenHandedOver=NOON, daysSupply={"value": 5})
    supply["medicationCodeableConcept"] = {"text": "Vancomycin 125 MG Oral Capsule"}
    assert cells([supply], "vancomycin", "end_time", "route") == {(hour(19, 12), "enteral")}
    assert cells([supply, instructed(WEEK)], "vancomycin", "end_time") == {(hour(21, 12),)}


@pytest.mark.parametrize(
    "entry",
    [
        allergy("", code=coded(RXNORM, "7982"), reaction=[{"description": "Anaphylaxis"}]),
        allergy(
            "Penicillin",
            reaction=[{"manifestation": [coded(SNOMED, "39579001") | {"text": "Throat closed"}]}],
        ),
        allergy("Penicillins", category=["food"], note=[{"text": "Anaphylaxis in 2019"}]),
        allergy(
            "PCN VK", code=coded(SNOMED, "91936005"), reaction=[{"description": "Anaphylaxis"}]
        ),
        allergy("Penicillin", recordedDate="1/2/03", reaction=[{"description": "Anaphylaxis"}]),
        condition("", code={"text": "Anaphylaxis due to penicillin"}),
    ],
)
def test_the_drug_and_its_worst_reaction_are_kept(entry):
    [(text,)] = cells([entry], "allergy", "text_value")
    assert "penicillin" in text.lower() and "Anaphylaxis" in text


def test_not_asked_is_unknown_and_a_food_is_no_drug():
    unasked = allergy("", code=coded(SNOMED, "1631000175102") | {"text": "Not on File"})
    [row] = events(unasked, allergy("Peanut", category=["food"]))
    assert row.code == "unread" and "allergies are unknown" in row.text_value


def test_diagnoses_keep_their_system_and_their_end():
    who = coded("http://hl7.org/fhir/sid/icd-10", "B59")
    problems = [
        condition("", code=coded(SNOMED, "12295008")),
        condition("", code=who),
        condition("N18.6", NOON, clinicalStatus=status("resolved"), abatementDateTime=NEXT_DAY),
    ]
    assert {(row.code, row.end_time) for row in events(*problems)} == {
        ("SNOMED:12295008", None),
        ("ICD10:B59", None),
        ("ICD10CM:N186", hour(15, 12)),
    }


def test_a_bed_in_the_unit_is_a_stay_and_a_move_between_beds_is_not_another():
    unit = {"resourceType": "Location", "id": "u", "name": "4 West", "type": [coded("", "ICU")]}
    beds = [
        {"resourceType": "Location", "id": n, "identifier": [{"system": "beds", "value": n}]}
        | {"partOf": to("Location/u")}
        for n in "ab"
    ]
    visits = [
        {"location": to("Location/a"), "period": {"start": NOON, "end": EVENING}},
        {"location": to("Location?identifier=beds|b"), "period": {"start": EVENING}},
    ]
    stay = resource("Encounter", id="e", period={"start": NOON, "end": NEXT_DAY}, location=visits)
    assert {(row.code, row.time) for row in events(stay, unit, *beds)} == {
        ("hospital_admission", hour(14, 12)),
        ("icu_admission", hour(14, 12)),
        ("icu_discharge", hour(15, 12)),
    }


def test_a_death_with_no_date_follows_the_last_row():
    resources = [patient(deceasedBoolean=True), lab("2160-0", 1, "mg/dL", EVENING)]
    assert cells(resources, "death", "time") == {(hour(14, 18),)}


def paths(value, path=()):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    return [one for key, item in items for one in ((*path, key), *paths(item, (*path, key)))]


RECORD = [
    *report(said("Isolate", COLI), graded("Ceftriaxone", "R"), presentedForm=[FORM]),
    instructed(WEEK),
    dose("Norepinephrine", NOON, dosage={"rateQuantity": {"value": 0.1, "code": "ug/kg/min"}}),
    lab("2160-0", 3, "mg/dL", NOON),
    allergy("Penicillin", reaction=[{"manifestation": [{"text": "Hives"}]}]),
    condition("N18.6", NOON, abatementDateTime=NEXT_DAY),
    resource("Encounter", period={"start": NOON}, location=[{"location": {"display": "ICU"}}]),
]
ODD = st.sampled_from([None, "", "?", 0, -1, 1e308, True, [], [1], {}, "9999", "0000", "2031-13"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(paths(RECORD)), ODD)
def test_any_damaged_field_is_read_named_or_refused(path, value):
    damaged = holder = json.loads(json.dumps(RECORD))
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    try:
        found = events(patient(), *damaged)
    except InputError:
        return
    # What was damaged aside, the rest of the record is still there.
    assert len({"vancomycin", "creatinine", "allergy", "culture"} - {e.code for e in found}) <= 1


def test_records_that_others_wrote(open_data):
    folder = open_data / "records"
    examples = Read(folder / "fhir-r4-examples", timezone="UTC")
    assert examples.numbers("creatinine") == [1.02]
    tested = {(row.organism, row.antibiotic) for row in examples.of("susceptibility")}
    assert {("Staphylococcus aureus", "Oxacillin"), (KLEBSIELLA, "Ciprofloxacin")} <= tested
    bulk = Read(folder / "smart-bulk")
    assert not bulk.reading.unrecognised and "log.ndjson" in bulk.notes
    assert bulk.of("tacrolimus") and bulk.of("dialysis") and bulk.of("SNOMED:444814009")
    with zipfile.ZipFile(folder / "Synthea27Nj_5.4.zip") as archive:
        conditions = archive.read("CONDITION_OCCURRENCE.csv").decode().splitlines()[1:]
    omop = Read(folder / "Synthea27Nj_5.4.zip")
    written = {f"SNOMED:{row.split(',')[13]}" for row in conditions}
    assert written <= {event.code for event in omop.events}
