import json
from collections import defaultdict
from datetime import datetime, timedelta

import pytest
from amsterdam_patients import HOUR, OMOP_ORIGIN, Legacy, as_omop
from source_tables import Read, columns_by_table, prepared, read_csv, write_tables

from febris.errors import InputError
from febris.events.vocabulary.drugs import antibiotic_code, antibiotics
from febris.events.vocabulary.units import conversion
from febris.events.vocabulary.variables import variables
from febris.site import SHIPPED
from febris.sources.translation import format_of

ORIGINS = {"legacy": datetime(2100, 1, 1), "omop": OMOP_ORIGIN}


@pytest.fixture(scope="module")
def published(open_data):
    return open_data / "icu" / "amsterdamumcdb"


@pytest.fixture(scope="module")
def patients(published):
    db = Legacy(published)
    db.admit(1, 10)
    db.healthy(-2)
    db.healthy(1)
    db.culture(9, 9189)
    db.drug(9.5, 9.52, 9133, 15)
    db.septic(10.5)
    db.number(30, 9943, 10, registeredat=db.at(31))
    db.number(30, 9945, 3, tag="<")
    for minute in range(120):
        db.number(40 + minute / 60, 6642, 60 if minute == 90 else 80 + minute % 7)
    # As ill, but no more so than on arrival: Sepsis-3, though not by ricu's rise.
    db.admit(1, 11, start=1000, destination="Overleden", dateofdeath=1050 * HOUR)
    db.number(0, 9964, 45)
    db.culture(1, 9189)
    db.drug(2, 3, 7064, 15)
    # Only surveillance cultures, and vancomycin by mouth.
    db.admit(2, 20, gender="Vrouw", agegroup="80+")
    db.healthy(1)
    db.culture(9, 9204)
    db.drug(9, 9.1, 7064, 21)
    db.drug(9, 9.1, 9128, 15)
    db.number(10, 9964, 45)
    db.coma_scale(12, 1, 8, 1)
    return db


def write(layout, patients, folder):
    schema = columns_by_table(patients.folder / f"schema-{layout}.csv")
    if layout == "legacy":
        return write_tables(folder, patients.tables, schema, encoding="cp1252")
    return write_tables(folder, dict.fromkeys(schema, ()) | as_omop(patients), schema)


@pytest.fixture(scope="module", params=ORIGINS)
def database(request, patients, tmp_path_factory):
    folder = write(request.param, patients, tmp_path_factory.mktemp(request.param))
    return folder, lambda hours: ORIGINS[request.param] + timedelta(hours=hours)


@pytest.fixture(scope="module")
def read(database):
    return Read(database[0])


def test_sofa_and_onset_are_as_worked_out_by_hand(database, tmp_path):
    folder, at = database
    sofa, onsets = prepared(folder, tmp_path / "cohort")
    assert [sofa["10", at(hour)] for hour in (5, 11, 42)] == [0, 17, 4]
    assert onsets == {"10": at(9)}


def test_layout_and_units(read):
    assert (read.reading.format, read.reading.sepsis_definition) == ("amsterdam", "sofa_rise")
    assert not read.reading.tally.unreadable and not read.reading.unrecognised
    assert read.numbers("bun") == [28]
    assert read.numbers("pao2") == [90]
    assert read.numbers("norepinephrine") == [pytest.approx(0.6 * 1000 / 60 / 75, abs=1e-5)]
    assert [(e.comparator, e.numeric_value) for e in read.of("bilirubin_total", "1")][-1] == (
        "<",
        0.18,
    )
    assert [e.text_value for e in read.of("gcs_verbal", "2")] == [None, "intubated"]


def test_drugs_and_cultures(read):
    assert [e.route for e in read.of("vancomycin")] == ["systemic", "enteral"]
    assert len(read.of("piperacillin")) == 1 and not read.of("piperacillin_tazobactam")
    assert [(e.subject_id, e.specimen, e.text_value) for e in read.of("culture")] == [
        ("1", "blood", "pending")
    ] * 2


def test_monitors_are_thinned_without_losing_hypotension(read, database):
    at = database[1]
    kept = [(e.time, e.numeric_value) for e in read.of("map") if e.time >= at(40)]
    assert kept == [(at(40), 80), (at(41), 84), (at(41.5), 60)]


def test_death_is_not_before_the_last_discharge(read, database):
    assert [e.time for e in read.of("death")] == [database[1](1060)]


def test_bands_and_late_results(patients, tmp_path):
    read = Read(write("legacy", patients, tmp_path))
    assert (read.numbers("age"), read.numbers("height")[0]) == ([65, 65, 90], 200)
    assert [e.text_value for e in read.of("sex")] == ["male", "female"]
    [urea] = read.of("bun")
    assert urea.available_time - urea.time == timedelta(hours=1)


def test_admission_to_hospital_is_known_only_for_those_who_came_straight_in(published, tmp_path):
    patients = Legacy(published)
    patients.admit(1, 1, origin="Eerste Hulp afdeling zelfde ziekenhuis")
    patients.number(3, 9835, 24)
    patients.admit(2, 2, origin="Verpleegafdeling zelfde ziekenhuis")
    read = Read(write("legacy", patients, tmp_path))
    assert [e.subject_id for e in read.of("hospital_admission")] == ["1"]
    assert read.numbers("vancomycin_level") == [24]


def test_a_row_in_another_unit_is_converted_or_counted(published, tmp_path):
    db = Legacy(published)
    db.admit(1, 1)
    db.number(1, 9996, 10, unitid=152)
    db.number(2, 9996, 10, unitid=6)
    read = Read(write("legacy", db, tmp_path))
    assert read.numbers("pao2") == [75, None]
    assert read.reading.tally.unreadable.total() == 1
    assert "no drugitems table" in read.notes and "norepinephrine" in read.reading.absent


def test_admissions_are_required(patients, tmp_path):
    (write("legacy", patients, tmp_path) / "admissions.csv").unlink()
    with pytest.raises(InputError, match="has no admissions table"):
        Read(tmp_path)


def test_the_release_is_told_by_its_name_before_its_visits(patients, tmp_path):
    write("omop", patients, tmp_path)
    for name, expected in (("St Elsewhere", "omop"), ("AmsterdamUMCdb", "amsterdam")):
        write_tables(tmp_path, {"cdm_source": [{"cdm_source_name": name}]})
        assert format_of(tmp_path) == expected


def whole(cell):
    return str(int(float(cell))) if cell else ""


def test_every_legacy_item_and_unit_is_in_the_real_dictionary(published):
    real = {}
    for row in read_csv(published / "dictionary-legacy.csv"):
        real[f"{row['table']}:{row['itemid']}"] = row["item"], row
        real[f"listitems:{row['itemid']}:{whole(row['valueid'])}"] = row["value"], row
        if row["table"] == "drugitems":
            real[f"category:{whole(row['ordercategoryid'])}"] = row["ordercategory"], row
    for row in read_csv(published / "dictionary-omop.csv"):
        if row["source_vocabulary_id"] == "AUMC Unit":
            real[f"unit:{row['source_code']}"] = row["source_code_description"], row
    for ours in SHIPPED.rows("amsterdam_items"):
        label, theirs = real[ours["item"]]
        assert ours["label"] == label
        if ours["item"].startswith("numericitems"):
            variable = variables()[ours["code"]]
            assert ours["unit_id"] == whole(theirs["unitid"])
            # Two old items say µmol for µmol/l.
            unit = {"Geen": None, "None": None, "µmol": "µmol/l", "kE/l": "kU/l"}.get(
                theirs["unit"], theirs["unit"]
            )
            expected = conversion(variable, unit, SHIPPED)
            assert expected and conversion(variable, ours["unit"] or None, SHIPPED) == expected
        elif ours["code"] in antibiotics():
            assert antibiotic_code(label) in (ours["code"], None), label


def test_no_injected_antibiotic_is_missing(published):
    listed = {row["item"] for row in SHIPPED.rows("amsterdam_items")}
    injected = {
        f"drugitems:{row['itemid']}"
        for row in read_csv(published / "dictionary-legacy.csv")
        if row["ordercategory"].startswith("Injecties") and antibiotic_code(row["item"])
        if "placebo" not in row["item"]
    }
    assert len(injected) > 25 and injected <= listed


def test_the_two_dictionaries_agree_through_the_real_mapping(published):
    """Each legacy item, by the release's own mapping, is a concept that means the same."""
    ours = {row["concept_id"]: row for row in SHIPPED.rows("omop_concepts")}
    mapped = defaultdict(list)
    tables = {"Numeric": "numericitems", "Laboratory": "numericitems", "Meas Value": "listitems"}
    tables |= {"Drug": "drugitems", "Process": "processitems"}
    names = {}
    for row in read_csv(published / "dictionary-omop.csv"):
        names[row["concept_id"]] = row["concept_name"]
        table = tables.get(row["source_vocabulary_id"].removeprefix("AUMC "))
        code = row["source_code"]
        code = code.split("-")[0] if table == "drugitems" else code.replace("-", ":")
        if row["concept_id"] not in ("", "0"):
            mapped[f"{table}:{code}"].append(row["concept_id"])
    compared = 0
    for item in SHIPPED.rows("amsterdam_items"):
        for concept in mapped[item["item"]] if item["code"] != "blood_source" else ():
            compared += 1
            assert ours[concept]["code"] == item["code"], item
            assert not item["item"].startswith("list") or ours[concept]["value"] == item["value"]
    assert compared > 130
    for concept, row in ours.items():
        assert row["source"] != "AmsterdamUMCdb dictionary" or names[concept] == row["name"]


def test_a_model_trained_elsewhere_evaluates(published, tiny_model, febris, tmp_path):
    db = Legacy(published)
    for patient in range(12):
        db.admit(patient, patient, hours=90)
        db.healthy(1)
        db.culture(9, 9189)
        db.septic(10.5)
        for hours in range(10, 90, 12):
            db.drug(hours, hours + 0.5, 9133 if patient % 4 else 7064, 15)
            db.healthy(hours + 11)
            db.number(hours + 11.5, 9964, 40 + hours + 5 * patient)
    prepared(write("legacy", db, tmp_path / "tables"), tmp_path / "cohort")
    arguments = (tmp_path / "cohort", "--model", tiny_model[1], "--out", tmp_path / "report")
    status, _, errors = febris("sepsis", "evaluate", *arguments)
    assert status == 0, errors
    metrics = json.loads((tmp_path / "report" / "metrics.json").read_text())
    cohort, errors = metrics["cohort"], metrics["outcomes"]["sofa"]["pooled"]["errors"]
    assert (cohort["patients"], cohort["drugs_lacking"]) == (12, ["piperacillin_tazobactam"])
    assert "rdw" in cohort["variables_lacking"] and 0 < errors["model"]["rmse"]["value"] < 24


def test_other_laboratory_items_are_kept_for_variable_selection(published, tmp_path):
    db = Legacy(published)
    db.admit(1, 1)
    db.number(1, 9950, 300, islabresult=1)
    write("legacy", db, tmp_path)
    assert not Read(tmp_path).of("other:item 9950")
    assert Read(tmp_path, all_measurements=True).numbers("other:item 9950") == [300]
