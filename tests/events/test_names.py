"""Names matched whole and against their own kind, silence, and the dictionary to sign off."""

import csv
import json

import pytest
from event_files import events_in, write_events
from fhir_resources import LOINC, bundle, coded, lab, observation

from febris import InputError, ReadOptions, Record, read_records
from febris.events import checked_events
from febris.events.unread import doubts

WHEN = {"subject_id": "1", "time": "2031-03-16 06:00"}


def read(*rows, **options):
    return Record.from_events(checked_events([WHEN | row for row in rows], ReadOptions(**options)))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("Doxycycline Hyclate", "doxycycline"),
        ("*NF* Ertapenem Sodium", "ertapenem"),
        ("Cefpodoxime Proxetil", "cefpodoxime"),
        ("MethylPREDNISolone Sodium Succ", "methylprednisolone"),
        ("1 EACH VIAL : CEFEPIME HCL 1 GM IJ SOLR", "cefepime"),
        ("PIPERACILLIN-TAZOBACTAM 3.375 G MINI-BAG PLUS", "piperacillin_tazobactam"),
        ("Alanine Aminotransferase (ALT)", "alt"),
        ("Creatinine, Whole Blood", "creatinine"),
        ("AMP", "left_out"),
        *((name, "unread") for name in ("Heparin Sodium", "1/2 NS", "Ventilation Rate")),
        ("drug: Vancomycin", "vancomycin"),
        ("test: Vancomycin", "vancomycin_level"),
        ("test: Gentamicin", "left_out"),
        ("drug: Vancomycin trough", "left_out"),
        *((f"drug: {name}", "unread") for name in ("Albumin", "Potassium", "B12", "486")),
        *((f"test: {name}", "unread") for name in ("Norepinephrine", "B12", "486")),
        ("diagnosis: 5720", "ICD9CM:5720"),
        ("diagnosis: Cr", "unread"),
    ],
)
def test_a_name_is_matched_whole_and_in_its_own_kind(name, code):
    assert read({"code": name}).codes == [code]


@pytest.mark.parametrize(("unit", "rate"), [("mcg/kg/min", 2), ("mcg/min", 0.025), ("ml/hr", None)])
def test_a_pumps_name_may_give_the_unit_of_its_rate(unit, rate):
    pump = {"code": f"Norepinephrine ({unit})", "numeric_value": 2}
    [row] = read({"code": "weight", "numeric_value": 80}, pump).rows("norepinephrine")
    assert row.numeric_value == rate


@pytest.mark.parametrize("dose", [{"numeric_value": 8, "unit": "mg"}, {"numeric_value": "16 MG"}])
def test_a_bag_of_a_vasopressor_that_was_started_runs_at_no_known_rate(dose):
    record = read({"code": "drug: Norepinephrine", "status": "New Bag"} | dose)
    assert [row.numeric_value for row in record.rows("norepinephrine")] == [None]
    assert doubts(record) == []


@pytest.mark.parametrize(
    "order",
    [
        {"code": "drug: Norepinephrine", "numeric_value": 8, "unit": "mg", "status": "Active"},
        {"code": "medication", "text_value": "Norepinephrine 8 mg in 250 mL"},
    ],
)
def test_an_order_for_a_vasopressor_is_named_and_is_not_running(order):
    record = read(order)
    [doubt] = doubts(record)
    assert (record.codes, doubt.code, doubt.could_reverse) == (["unread"], "norepinephrine", True)


@pytest.mark.parametrize("route", ["PO", None])
def test_an_oral_brand_that_gives_no_hint_is_named(route):
    [doubt] = doubts(read({"code": "medication", "text_value": "Zyxorbin 500 mg", "route": route}))
    assert "Zyxorbin" in doubt.message and "may be an antimicrobial" in doubt.message


def test_a_word_in_place_of_a_dose_leaves_the_drug_given():
    record = read({"code": "drug: Cefepime", "numeric_value": "PYXIS"})
    assert record.codes == ["cefepime"] and "PYXIS" in doubts(record)[0].message


@pytest.mark.parametrize(
    ("end", "code"), [("2031-03-16 05:00", "left_out"), ("2030-03-17", "unread")]
)
def test_an_order_that_stops_just_before_it_starts_never_ran(tmp_path, end, code):
    rows = [WHEN | {"code": "drug: Cefepime", "end_time": end}]
    rows += [{"subject_id": n, "code": "sex", "text_value": "f"} for n in range(2, 12)]
    in_file = events_in(write_events(tmp_path / "events.csv", rows))
    assert in_file[0].code == checked_events(rows)[0].code == code


def test_a_verdict_among_the_tests_is_not_lost_as_a_level():
    [doubt] = doubts(read({"code": "test: Meropenem", "text_value": "R"}))
    assert doubt.could_reverse


@pytest.mark.parametrize(
    "row",
    [
        {"code": "Docusate Sodium", "route": "PO"},
        {"code": "drug: Senna 8.6 mg", "route": "PO"},
        {"code": "drug: Atorvastatin"},
        {"code": "drug: PO Intake"},
        {"code": "drug: Jevity 1.5 (Full)", "route": "NG"},
        {"code": "Oral intake", "numeric_value": 200},
        {"code": "medication", "text_value": "Pantoprazole", "route": "IV"},
        {"code": "Miconazole Powder 2%", "route": "TP"},
        {"code": "drug: Potassium Chl 20 mEq / 1000 mL D5 1/2 NS", "route": "IV"},
        {"code": "drug: D5W", "route": "IV"},
        {"code": "Haptoglobin", "numeric_value": 120},
        {"code": "test: Bilirubin, Direct", "numeric_value": 2},
        {"code": "Creatinine (Roche)", "numeric_value": 80, "specimen": "Urine"},
    ],
    ids=lambda row: row["code"],
)
def test_what_cannot_bear_on_advice_is_silent(row):
    assert doubts(read(row)) == []


@pytest.mark.parametrize(
    "name",
    [
        "Cefozopran",
        "Lefamulin",
        "Gepotidacin",
        "Ibrexafungerp",
        "Merotrol",
        "Tazpen",
        "Monocef",
        "Meropenum",
        "Zyxorbin",
        "Foscarnet",
        "Меропенем",
        "225798",
        "GEN",
    ],
)
def test_an_unknown_name_that_might_be_an_antimicrobial_is_named(name):
    [doubt] = doubts(read({"code": "medication", "text_value": name, "route": "IV"}))
    assert name in doubt.message


def test_every_systemic_antimicrobial_of_another_list_is_read_or_named(open_data):
    path = open_data / "microbiology/clif-vocab"
    with next(path.glob("*antibiotics_category.csv")).open(encoding="utf-8") as file:
        names = {row["antimicrobial_category"] for row in csv.DictReader(file)}
    records = {name: read({"code": f"drug: {name}"}) for name in names}
    silent = {n for n, record in records.items() if "unread" in record.codes and not doubts(record)}
    assert not silent


@pytest.mark.parametrize(
    ("rows", "told"),
    [
        ([{"code": "lymphocytes", "numeric_value": 300, "unit": "K/uL"}], "may be cells/µL"),
        ([{"code": "birth_date", "text_value": "2033-01-01"}, {"code": "J06.9"}], "after the"),
    ],
)
def test_what_cannot_be_is_doubted(rows, told):
    [doubt] = doubts(read(*rows))
    assert told in doubt.message


def test_a_leukaemic_count_beside_its_white_cells_is_not_doubted():
    counts = {"lymphocytes": 300, "wbc": 320}
    rows = ({"code": code, "numeric_value": n, "unit": "K/uL"} for code, n in counts.items())
    assert doubts(read(*rows)) == []


@pytest.mark.parametrize(("wbc", "neutrophils"), [(9, 4.05), (1.1, 0.45)])
def test_a_differential_in_fractions(tmp_path, wbc, neutrophils):
    counts = {"wbc": wbc, "neutrophils": 0.45, "lymphocytes": 0.48}
    rows = [WHEN | {"code": code, "numeric_value": n} for code, n in counts.items()]
    for record in (read(*rows), *read_records(write_events(tmp_path / "events.csv", rows))):
        assert record.series("neutrophils").value.tolist() == [neutrophils]


EXPORT = [
    {"code": "Zyxorbin oral", "route": "ZZ"},
    {"code": "=Tazpen", "route": "IV"},
    {"code": "Zosyn", "route": "IV"},
    {"code": "GPT", "numeric_value": 30, "unit": "Einh./l"},
    {"code": "Urine Volume", "numeric_value": 1500},
    {"code": "culture", "specimen": "BK", "organism": "PSAE9"},
    {
        "code": "susceptibility",
        "specimen": "BK",
        "organism": "PSAE9",
        "antibiotic": "XQ",
        "text_value": "R",
    },
]
CORRECTIONS = {
    "Zyxorbin oral": "linezolid",
    "ZZ": "enteral",
    "'=Tazpen": "piperacillin_tazobactam",
    "Einh./l": "U/L",
    "Urine Volume": "Ignore",
    "BK": "blood",
    "PSAE9": "Pseudomonas aeruginosa",
    "XQ": "meropenem",
}


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def test_a_dictionary_is_written_corrected_and_given_back(tmp_path, febris):
    export = write_events(tmp_path / "export.csv", [WHEN | row for row in EXPORT])
    path = tmp_path / "dictionary.csv"
    status, out, errors = febris("check", export, "--dictionary", path)
    assert (status, "Einh./l" in errors, "Wrote" in out) == (2, True, True)
    rows = rows_of(path)
    assert [rows["Zosyn"][n] for n in ("kind", "reading")] == ["drug", "piperacillin_tazobactam"]
    assert (rows["IV"]["rows"], rows["IV"]["reading"]) == ("2", "systemic")
    assert {rows[name]["reading"] for name in ("'=Tazpen", "Einh./l", "PSAE9", "XQ")} == {"unknown"}

    # As a spreadsheet saves it in Germany, with a title and a column of the pharmacist's own.
    with path.open("w", encoding="cp1252", newline="") as file:
        file.write("Geprüft\r\n")
        writer = csv.DictWriter(file, ["signed", *reversed(rows["IV"])], delimiter=";")
        writer.writeheader()
        for name, row in rows.items():
            writer.writerow(row | {"reading": CORRECTIONS.get(name, row["reading"]), "signed": "K"})
    events = {event.code: event for event in events_in(export, dictionary=path)}
    assert events["linezolid"].route == "enteral"
    assert events["alt"].numeric_value == 30
    tested = events["susceptibility"]
    assert (tested.specimen, tested.antibiotic) == ("blood", "meropenem")
    assert tested.organism == events["culture"].organism == "Pseudomonas aeruginosa"
    assert not {"unread", "urine_output"} & events.keys()
    in_memory = read(*EXPORT, dictionary=path)
    assert set(in_memory.rows(*in_memory.codes)) == set(events_in(export, dictionary=path))

    assert febris("check", export, "--dictionary", path)[0] == 0
    again = rows_of(path)
    assert {name: again[name]["reading"] for name in CORRECTIONS} == CORRECTIONS
    assert {row["signed"] for row in again.values()} == {"K"}


def test_a_dictionary_corrects_the_local_tests_of_a_fhir_record(tmp_path, febris):
    def result(code, value, unit, hours):
        return observation(code, hours, valueQuantity={"value": value, "unit": unit})

    of_blood, of_urine = (coded(LOINC, code, "Creatinine") for code in ("99999-9", "2161-8"))
    results = [
        lab("777-3", 90, "10*3/uL"),
        result(coded("urn:lab", "K7", "Nierenwert"), 176.8, "µmol/L", -9),
        result(of_blood, 2.5, "mg/dL", -5),
        result(of_urine, 12, "mg/dL", -2),
    ]
    (export := tmp_path / "bundle.json").write_text(json.dumps(bundle(*results)))
    path = tmp_path / "names.csv"
    assert febris("check", export, "--dictionary", path)[0] == 0
    rows = rows_of(path)
    assert rows["Nierenwert"]["reading"] == "not used"
    assert rows["Creatinine (LOINC:99999-9)"]["note"] == "Is it creatinine?"

    rows["Nierenwert"]["reading"] = rows["Creatinine (LOINC:99999-9)"]["reading"] = "creatinine"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows["Nierenwert"])
        writer.writeheader()
        writer.writerows(rows.values())
    [record] = read_records(export, ReadOptions(dictionary=path))
    assert record.series("creatinine").value.tolist() == [2.0, 2.5]
    assert not doubts(record)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["drug,Tazpen,meropenum"], "row 2, 'Tazpen': 'meropenum' is no code. Is it meropenem?"),
        (["pill,Tazpen,meropenem"], "its kind is 'pill'"),
        (["route,ZZ,somehow"], "none of systemic"),
        (["drug,A,meropenem", "drug,a,ignore"], "row 3, 'a': an earlier row"),
    ],
)
def test_a_wrong_correction_is_refused(tmp_path, lines, message):
    path = tmp_path / "dictionary.csv"
    path.write_text("\n".join(["kind,name,reading", *lines]))
    with pytest.raises(InputError) as refusal:
        ReadOptions(dictionary=path)
    assert message in str(refusal.value)


def test_check_never_writes_a_dictionary_over_another_file(tmp_path, febris):
    export = write_events(tmp_path / "export.csv", [WHEN | EXPORT[2]])
    before = export.read_bytes()
    assert febris("check", export, "--dictionary", export)[0] == 2
    assert export.read_bytes() == before
