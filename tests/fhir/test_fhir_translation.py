import gzip
import json
import random
from datetime import datetime
from itertools import count, pairwise

import msgspec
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

from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.events.unread import doubts
from febris.sepsis.microbiology.cultures import samples_of
from febris.sepsis.microbiology.reports import read_report
from febris.site import SHIPPED
from febris.sources import read_records
from febris.sources.fhir import documents
from febris.sources.fhir.resources import Page
from febris.sources.fhir.translator import Translator
from febris.web.records import fhir_events

NOON, EVENING, NEXT_DAY = (f"2031-03-{t}:00:00+01:00" for t in ("14T12", "14T18", "15T12"))
READING = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"


def unread(record):
    return [doubt.message for doubt in doubts(record)]


def events(*resources):
    return fhir_events(Translator(SHIPPED), bundle(*resources), ReadOptions())


def cells(resources, *names):
    return {tuple(getattr(event, name) for name in names) for event in events(*resources)}


def test_a_result_keeps_its_bound_unit_and_both_clocks():
    quantity = {"value": 176.8, "comparator": ">", "code": "umol/L"}
    [row] = events(
        lab("14682-9", 0, "", NOON, valueQuantity=quantity, issued="2031-03-14T13:30:00Z")
    )
    assert (row.code, row.numeric_value, row.comparator) == ("creatinine", 2.0, ">")
    assert (row.available_time - row.time).total_seconds() == 2.5 * 3600


def test_blood_pressure_comes_from_components():
    parts = [lab(code, value, "mm[Hg]") for code, value in (("8480-6", 88), ("8462-4", 41))]
    panel = observation(coded(LOINC, "85354-9"), component=parts)
    assert cells([panel], "code", "numeric_value") == {("sbp", 88), ("dbp", 41)}


def test_a_name_counts_only_where_no_loinc_code_says_otherwise():
    in_urine = lab("2161-8", 120, "mg/dL", code=coded(LOINC, "2161-8", "Creatinine"))
    local = lab("", 1.4, "mg/dL", code=coded("urn:lab", "K12", "Creatinine"))
    assert cells([in_urine, local], "code", "numeric_value") == {("creatinine", 1.4)}


@pytest.mark.parametrize(
    "void",
    [
        lab("2160-0", 9, "mg/dL", status="entered-in-error"),
        lab("2160-0", 9, "mg/dL", status="cancelled"),
        lab("2160-0", 9, "mg/dL", subject=to("Device/pump")),
        blood_culture("MRSA", status="entered-in-error"),
        condition("J47.9", verificationStatus=status("entered-in-error")),
        allergy("penicillin", verificationStatus=status("refuted")),
        allergy("penicillin", clinicalStatus=status("resolved")),
        dose("Vancomycin", status="not-done"),
        order("Vancomycin", status="draft"),
        order("Vancomycin", status="cancelled"),
        order("Vancomycin", intent="proposal"),
        order("Vancomycin", doNotPerform=True),
        observation(
            {"text": "Cultural background"}, valueCodeableConcept=coded(SNOMED, "1", "Any")
        ),
        order("Epinephrine auto-injector"),
        resource("Procedure", code={"text": "Dialysis catheter"}, performedDateTime=NOON),
    ],
)
def test_what_did_not_happen_leaves_no_row(void):
    assert events(void) == []


def unread_texts(*resources):
    return unread(Record.from_events(events(*resources)))


def test_an_order_in_another_script_is_named_and_a_laxative_is_not():
    [message] = unread_texts(order("메로펜주 1g"), order("Senna", id="other", route="Oral"))
    assert "메로펜주" in message


def test_an_ingredient_may_be_a_substance_and_one_that_is_missing_is_named():
    bag = {"resourceType": "Medication", "id": "1", "code": {"text": "Saline 100 mL"}}
    bag["ingredient"] = [{"itemReference": to("Substance/1")}]
    drug = {"resourceType": "Substance", "id": "1", "code": {"text": "Meropenem"}}
    request = order(None, medicationReference=to("Medication/1"))
    assert [one.code for one in events(request, bag, drug)] == ["meropenem"]
    assert "may be an antibiotic" in unread_texts(request, bag)[0]


def test_an_adverse_event_with_an_antibiotic_is_an_allergy():
    drug = {"resourceType": "Medication", "id": "m", "code": {"text": "ceftriaxone"}}
    suspect = [{"instance": to("Medication/m")}]
    event = resource("AdverseEvent", event={"text": "Anaphylaxis"}, suspectEntity=suspect)
    assert [one.text_value for one in events(event, drug)] == ["ceftriaxone (Anaphylaxis)"]
    assert events(event | {"actuality": "potential"}, drug) == []


@pytest.mark.parametrize(
    ("loinc", "value", "read"),
    [
        ("2160-0", {"valueQuantity": {"value": 0.9, "comparator": "="}}, (0.9, None)),
        ("2160-0", {"valueCodeableConcept": {"text": "GT 4.5"}}, (4.5, ">")),
        ("2160-0", {"valueString": "LE 0.2"}, (0.2, "<=")),
        ("14631-6", {"valueQuantity": {"value": 17.1}}, (1, None)),
    ],
)
def test_a_bound_in_words_or_a_molar_code_with_no_unit(loinc, value, read):
    [result] = events(observation(coded(LOINC, loinc), **value))
    assert (result.numeric_value, result.comparator) == read


def test_a_member_that_is_coded_as_an_organism_is_what_grew():
    value = "Susceptibilities were not done"
    member = observation({"text": "PSEUDOMONAS AERUGINOSA"}, id="o", valueString=value)
    culture = observation(coded(LOINC, "600-7"), hasMember=[to("Observation/o")])
    assert {one.organism for one in events(culture, member)} == {None, "PSEUDOMONAS AERUGINOSA"}


def test_a_probe_for_s_aureus_in_blood_is_no_screen_and_takes_its_gene():
    name = "Staphylococcus aureus DNA [Presence] by NAA in Positive blood culture"
    probe = observation({"text": name}, valueString="Detected")
    gene = observation({"text": "mecA+mecC genes and MREJ"}, valueString="Not detected")
    [sample] = samples_of(events(probe, gene), SHIPPED)
    assert [(one.needs_cover, one.named) for one in sample.isolates] == [(True, {"mec_absent"})]


def test_a_denial_that_is_split_over_notes_finds_nothing():
    lines = ["Test for S. aureus, E. faecium,", "mecA and vanA was done and", "was negative."]
    found = events(blood_culture("POSITIVE", note=[{"text": line} for line in lines]))
    assert [read_report(one.organism, SHIPPED).organisms for one in found if one.organism] == [()]


ZOSYN = {"resourceType": "Medication", "id": "m", "code": {"text": "Zosyn 4.5 g"}}
PARTS = [{"itemCodeableConcept": {"text": name}} for name in ("tazobactam", "piperacillin")]


@pytest.mark.parametrize(
    "resources",
    [
        [dose("PIPERACILLIN-TAZOBACTAM IVPB")],
        [dose(None, medicationCodeableConcept=coded(RXNORM, "74169"))],
        [dose(None, medicationReference=to("Medication/m")), ZOSYN],
        [dose(None, medicationReference=to("https://ehr.example/Medication/m/_history/3")), ZOSYN],
        [dose(None, medicationReference=to("#m"), contained=[ZOSYN])],
        [dose(None, medicationReference={"reference": "Medication/gone", "display": "Tazocin"})],
        [
            dose(None, medicationReference=to("Medication/m")),
            ZOSYN | {"code": {}, "ingredient": PARTS},
        ],
        [dose(None, request=to("MedicationRequest/order")), order("Zosyn", status="completed")],
    ],
)
def test_every_way_of_naming_a_drug(resources):
    assert cells(resources, "code", "route") == {("piperacillin_tazobactam", "systemic")}


def test_a_drug_with_no_name_is_reported_and_not_dropped():
    record = Record.from_events(events(dose(None, medicationReference=to("Medication/gone"))))
    assert "Medication/gone" in unread(record)[0]


def test_the_route_comes_from_the_dose_its_order_or_its_name():
    by_mouth = {"route": coded(SNOMED, "26643006")}
    ordered = order("Vancomycin", route="PO", status="completed")
    for resources in (
        [dose("Vancomycin", dosage=by_mouth)],
        [dose("Vancomycin", request=to("MedicationRequest/order")), ordered],
        [dose("Vancomycin Oral Liquid")],
    ):
        assert cells(resources, "route") == {("enteral",)}


def test_doses_stand_in_for_a_finished_order_and_an_active_one_runs_on():
    given = dose("Ceftriaxone", EVENING)
    start, dosed = datetime(2031, 3, 14, 12), datetime(2031, 3, 14, 18)
    finished = order("Ceftriaxone", NOON, status="stopped")
    assert cells([finished, given], "time", "end_time") == {(dosed, dosed)}
    assert cells([finished], "time", "end_time") == {(start, start)}
    assert (start, None) in cells([order("Ceftriaxone", NOON), given], "time", "end_time")


@pytest.mark.parametrize(("unit", "rate"), [("ug/kg/min", 0.2), ("mL/h", None)])
def test_a_vasopressor_runs_even_if_its_rate_cannot_be_used(unit, rate):
    drip = dose("Norepinephrine 4 mg/250 mL", status="in-progress")
    drip["dosage"] = {"rateQuantity": {"value": 0.2, "code": unit}}
    assert cells([drip], "code", "numeric_value", "end_time") == {("norepinephrine", rate, None)}


def antibiogram(link):
    """A culture, its organism, a panel and one result, linked downwards or upwards."""
    tree = [
        observation(coded(LOINC, "600-7"), NOON, id="0"),
        observation(coded(LOINC, "11475-1"), NOON, id="1", issued=EVENING),
        observation(coded(LOINC, "29576-6", "Bacterial susceptibility panel"), NOON, id="2"),
        lab("141-2", 64, "ug/mL", NOON, id="3", issued=NEXT_DAY),
    ]
    tree[1]["valueCodeableConcept"] = coded(SNOMED, "112283007")
    tree[3]["interpretation"] = [coded(READING, "R")]
    for parent, child in pairwise(tree):
        holder, target = (parent, child) if link == "hasMember" else (child, parent)
        holder[link] = [to(f"Observation/{target['id']}")]
    return tree


@pytest.mark.parametrize("link", ["hasMember", "derivedFrom"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_culture_tree(link, step):
    names = ("code", "specimen", "organism", "antibiotic", "text_value", "available_time")
    assert cells(antibiogram(link)[::step], *names) == {
        ("culture", "blood", None, None, "pending", None),
        ("culture", "blood", "Escherichia coli", None, None, datetime(2031, 3, 14, 18)),
        (
            "susceptibility",
            "blood",
            "Escherichia coli",
            "Ceftriaxone",
            "R",
            datetime(2031, 3, 15, 12),
        ),
    }


@pytest.mark.parametrize("link", ["hasMember", "derivedFrom"])
def test_an_organism_entered_in_error_takes_its_antibiogram_with_it(link):
    tree = antibiogram(link)
    tree[1]["status"] = "entered-in-error"
    tree[0]["status"] = "preliminary"
    assert cells(tree, "code", "text_value") == {("culture", "pending")}


def test_no_growth_is_negative_only_once_it_is_final():
    assert cells([blood_culture("No growth", status="preliminary")], "text_value") == {("pending",)}
    assert cells([blood_culture("No growth")], "text_value") == {("pending",), ("no growth",)}


def test_any_test_filed_under_microbiology_can_name_an_organism():
    test = observation({"text": "MRSA by PCR"}, valueString="Detected", category=[coded("", "MB")])
    assert ("MRSA",) in cells([test], "organism")


def test_a_drug_level_is_no_susceptibility():
    assert events(observation({"text": "Gentamicin trough"}, valueString="negative")) == []


def test_partial_dates_start_early_and_end_late():
    rows = events(
        patient(birthDate="2019-05", deceasedDateTime="2031-02"),
        condition("J18.9", "2030", onsetDateTime="2029-11"),
    )
    assert {(row.code, row.time, row.text_value) for row in rows} == {
        ("sex", None, "female"),
        ("birth_date", None, "2019-05-01"),
        ("death", datetime(2031, 3, 1), None),
        ("ICD10CM:J189", datetime(2029, 11, 1), None),
    }


def test_a_stay_in_intensive_care_is_found_among_an_encounters_locations():
    visits = [
        {"location": {"display": "Ward 4"}, "period": {"start": NOON, "end": EVENING}},
        {"location": {"display": "Medical ICU"}, "period": {"start": EVENING}},
    ]
    stay = resource("Encounter", id="e", period={"start": NOON}, location=visits)
    assert cells([stay], "code", "time") == {
        ("hospital_admission", datetime(2031, 3, 14, 12)),
        ("icu_admission", datetime(2031, 3, 14, 18)),
    }


def test_an_allergy_keeps_its_reaction_and_a_bare_code_is_understood():
    reaction = [{"manifestation": [coded(SNOMED, "39579001")]}]
    bare = allergy("", code=coded(RXNORM, "2193"), reaction=reaction)
    assert cells([bare], "text_value") == {("ceftriaxone (Anaphylaxis)",)}


def test_addresses_inside_a_bundle_lead_to_the_right_patient():
    entries = [
        {"fullUrl": "urn:uuid:1", "resource": patient(id="ann")},
        {"fullUrl": "urn:uuid:2", "resource": {"resourceType": "Patient", "gender": "male"}},
        {"resource": condition("J47.9", subject=to("urn:uuid:1"))},
        {"resource": condition("L04.0", subject=to("urn:uuid:2"))},
    ]
    rows = Translator(SHIPPED).rows([documents.parsed(bundle(entry=entries), "it")])
    found = {(row["subject_id"], row["code"]) for row in rows if row["code"].startswith("ICD")}
    assert found == {("ann", "ICD10CM:J47.9"), ("2", "ICD10CM:L04.0")}


RECORD = [
    patient(),
    lab("2160-0", 1.1, "mg/dL", NOON),
    dose(None, NOON, medicationReference=to("Medication/m")),
    ZOSYN,
    condition("J18.9", NOON),
    *antibiogram("hasMember"),
]


def write_lines(path, resources):
    text = "".join(json.dumps(one) + "\r\n\r\n" for one in resources).encode("utf-8-sig")
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


@pytest.mark.parametrize("layout", ["indented", "one line", "lines", "bulk"])
def test_every_layout_gives_what_the_server_reads(tmp_path, layout):
    path = tmp_path / "record.json"
    if layout == "lines":
        write_lines(
            path := tmp_path / "all.NDJSON.gz", random.Random(0).sample(RECORD, len(RECORD))
        )
    elif layout == "bulk":
        path = tmp_path
        for kind in {one["resourceType"] for one in RECORD}:
            write_lines(path / f"{kind}.ndjson", [r for r in RECORD if r["resourceType"] == kind])
    else:
        path.write_text(json.dumps(bundle(*RECORD), indent=2 if layout == "indented" else None))
    [record] = read_records(path)
    assert set(record.rows(*record.codes)) == set(events(*RECORD))
    assert len(record) == 8


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"resourceType": "Observation", "sta', "line 2 is not JSON"),
        ("1", "line 2 is not a FHIR resource"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(tmp_path, line, cause):
    path = tmp_path / "bad.ndjson"
    path.write_text(f"{json.dumps(patient())}\n{line}\n")
    with pytest.raises(InputError, match=cause):
        list(read_records(path))


def test_the_command_line_advises_from_a_bundle(tmp_path, febris):
    rise = [lab("2160-0", 0.9, "mg/dL", NOON), lab("2160-0", 1.2, "mg/dL", NEXT_DAY)]
    path = tmp_path / "patient.json"
    path.write_text(json.dumps(bundle(patient(), order("Vancomycin", NOON), *rise)))
    code, out, _ = febris("sepsis", "recommend", path, "--json")
    assert code == 0
    assert "side_effect" in {alert["kind"] for alert in json.loads(out)["alerts"]}


def has_right_check_digit(system, code):
    digits = [int(digit) for digit in reversed(code.replace("-", ""))]
    if system == "LOINC":
        return sum(sum(divmod(d * (1 + place % 2), 10)) for place, d in enumerate(digits)) % 10 == 0
    check = 0  # Verhoeff's scheme, over the symmetries of a pentagon
    for place, digit in enumerate(digits):
        for _ in range(place % 8):
            digit = int("1576283094"[digit])
        turn = (check + digit if check < 5 else check - digit) % 5
        check = turn + 5 * ((check < 5) != (digit < 5))
    return check == 0


def test_every_code_in_the_table_of_names_has_a_right_check_digit():
    codes = [row["coding"].split(":") for row in SHIPPED.rows("fhir_displays")]
    codes = [code for code in codes if code[0] in ("LOINC", "SNOMED")]
    assert [code for code in codes if not has_right_check_digit(*code)] == []
    assert not has_right_check_digit("SNOMED", "3092009")
    assert not has_right_check_digit("LOINC", "600-8")


@pytest.mark.parametrize(
    "entry",
    [
        {"resource": allergy("penicillin"), "fullUrl": None},
        {"resource": lab("2160-0", "1.4", "mg/dL", id="a"), "fullUrl": "https://ehr/Observation/a"},
        {"resource": patient(id="ann"), "fullUrl": "Patient/p"},
        {"resource": {"resourceType": "Patient"}, "fullUrl": "urn:uuid:7"},
        {"resource": lab("2160-0", [], "mg/dL")},
        {"resource": lab("2160-0", 1, "mg/dL", issued=None)},
        {"resource": lab("2160-0", 1, "mg/dL", resourceType="observation")},
        {"resource": lab("2160-0", 1, "mg/dL", contained=[{"resourceType": "Specimen"}])},
        {"resource": bundle(allergy("penicillin"))},
        {"resource": {"resourceType": "Practitioner"}},
        {"search": {}},
    ],
)
def test_a_page_read_from_its_text_gives_the_same_resources(entry, monkeypatch):
    page = bundle(entry=[*bundle(*RECORD)["entry"], entry])
    text = json.dumps(page).encode()
    readings = []
    for read in (
        lambda: documents.parsed(json.loads(text), "it"),
        lambda: documents.parsed_page(msgspec.json.decode(text, type=Page), text, "it"),
    ):
        monkeypatch.setattr(documents, "_numbers", count(1))
        readings.append(read())
    assert readings[0] == readings[1] and len(readings[0]) >= len(RECORD)
