import json
from datetime import datetime, timedelta

import duckdb
import pytest
from source_tables import Read, prepared, write_tables

from febris.errors import InputError
from febris.events.schema import Kind
from febris.sepsis.microbiology.cultures import samples_of
from febris.site import SHIPPED
from febris.sources import read_records

START = datetime(2031, 3, 1, 8)
PEOPLE = [
    {"person_id": 1, "gender_concept_id": 8507, "year_of_birth": 1960},
    {"person_id": 2, "gender_concept_id": 0, "year_of_birth": 2027, "month_of_birth": 2},
    {"person_id": 3, "gender_concept_id": 8532, "birth_datetime": "2025-05-06 00:00:00"},
]
# Ids under 1000 are made up, so that only the site's own vocabulary can explain them.
CONCEPTS = [
    (101, "Bilirubin.total [Mass/volume] in Blood", "Measurement", "LOINC", "42719-5", "Lab Test"),
    (102, "micromole per liter", "Unit", "UCUM", "umol/L", "Unit"),
    (103, "Bacteria identified in Urine by Culture", "Measurement", "LOINC", "630-4", "Lab Test"),
    (104, "Escherichia coli", "Observation", "SNOMED", "112283007", "Organism"),
    (105, "cefTRIAXone [Susceptibility]", "Measurement", "LOINC", "18895-3", "Lab Test"),
    (106, "Resistant", "Meas Value", "LOINC", "LA6676-6", "Answer"),
    (107, "Surgical intensive care unit", "Visit", "SNOMED", "418433008", "Location"),
    (108, "Allergy to penicillin", "Observation", "SNOMED", "91936005", "Finding"),
    (110, "Brandex 4.5 g", "Drug", "RxNorm Extension", "OMOP1", "Marketed Product"),
    (111, "piperacillin", "Drug", "RxNorm", "8339", "Ingredient"),
    (112, "tazobactam", "Drug", "RxNorm", "37617", "Ingredient"),
    (113, "Rarex Injection", "Drug", "RxNorm", "1", "Clinical Drug"),
    (114, "ANTIBACTERIALS FOR SYSTEMIC USE", "Drug", "ATC", "J01", "ATC 2nd"),
    (115, "vancomycin 125 MG Oral Capsule", "Drug", "RxNorm", "313570", "Clinical Drug"),
    (120, '"Bronchiectasis", uncomplicated', "Condition", "ICD10CM", "J47.9", "Code"),
    (121, "Family history", "Observation", "ICD10CM", "Z83.2", "Code"),
    (122, "A Read term", "Condition", "Read", "H2600", "Read"),
]


def at(hours):
    return START + timedelta(hours=hours)


def measured(hours, concept, value=None, **cells):
    row = {"person_id": 1, "measurement_concept_id": concept, "value_as_number": value}
    return row | {"measurement_datetime": at(hours)} | cells


def given(start, stop, concept, **cells):
    row = {"person_id": 1, "drug_concept_id": concept, "drug_exposure_start_datetime": at(start)}
    return row | {"drug_exposure_end_datetime": stop and at(stop)} | cells


def detail(number, concept, start, stop):
    row = {"person_id": 1, "visit_detail_id": number, "visit_occurrence_id": 5}
    times = {"visit_detail_start_datetime": at(start), "visit_detail_end_datetime": at(stop)}
    return row | {"visit_detail_concept_id": concept} | times


def condition(person, day, value, source_concept=0):
    row = {"person_id": person, "condition_concept_id": 9, "condition_start_date": day}
    return row | {"condition_source_value": value, "condition_source_concept_id": source_concept}


VISIT = {"person_id": 1, "visit_occurrence_id": 5, "visit_concept_id": 9201}
VISIT |= {"visit_start_date": "2031-02-28", "visit_end_date": "2031-03-09"}
TABLES = {
    "person": PEOPLE,
    "visit_occurrence": [VISIT],
    "visit_detail": [detail(51, 32037, 0, 20), detail(52, 107, 20, 60), detail(53, 107, 150, 190)],
    "death": [{"person_id": 1, "death_date": "2031-03-09"}],
    "measurement": [
        measured(0, 3025315, 220.462, unit_concept_id=8739),  # 100 kg
        measured(2, 3016723, 1.2, unit_concept_id=8840),  # kidneys 1
        measured(2, 101, 102.6, unit_concept_id=102),  # liver 3
        measured(2, 3024929, 20, unit_source_value="K/uL", operator_concept_id=4171756),
        measured(2, 3032652, 12, unit_source_value="{score}"),  # brain 2
        measured(2, 3020716, 0.4),
        measured(2.5, 3027801, 70),  # ventilated, 175: lungs 3
        measured(30, 3020564, 88.4),
        measured(30, 3019897, 44, unit_concept_id=8583),
        measured(30, 3006923, value_source_value="<7"),
        measured(50, 103, value_as_concept_id=104, measurement_id=71, measurement_event_id=61),
        measured(52, 105, value_as_concept_id=106, measurement_event_id=71),
        measured(1, 3023368, value_source_value="No growth"),
        measured(70, 103, value_source_value="Negative", measurement_source_value="ESBL screen"),
        measured(71, 103, value_as_concept_id=104, measurement_source_value="ESBL screen"),
    ],
    "specimen": [
        {"person_id": 1, "specimen_id": 61, "specimen_concept_id": 0, "specimen_datetime": at(3)}
    ],
    "drug_exposure": [
        given(4, 5, 110, route_concept_id=4171047),
        given(10, None, 1746114),
        given(10, None, 1741122),
        given(6, 30, 113),
        given(6, 30, 115),
        given(7, None, 0, drug_source_value="ROCEPHIN 2 G", route_source_value="IVPB"),
        given(1, 11, 1321341, quantity=3, dose_unit_source_value="mg"),  # 0.05: circulation 3
        given(40, 41, 1343916, drug_source_value="lidocaine-EPINEPHrine 1%"),
        given(40, 41, 1507835, sig="2.4 units/hr"),
        given(40, 41, 1337720),
    ],
    "procedure_occurrence": [
        {"person_id": 1, "procedure_concept_id": 4230167, "procedure_datetime": at(1)}
    ],
    "observation": [
        {"person_id": 1, "observation_concept_id": 108, "observation_date": "2020-01-01"},
        {"person_id": 2, "observation_concept_id": 0, "observation_date": "2030-01-01"}
        | {"observation_source_concept_id": 121},
    ],
    "condition_occurrence": [
        condition(2, "2030-01-05", "local 17", 120),
        condition(2, "2030-02-05", "j18.9"),
        condition(2, "2030-03-05", "486"),
        condition(2, "2030-04-05", "H2600", 122),
        condition(2, "2030-04-05", "death"),
    ],
    "concept_ancestor": [
        {"ancestor_concept_id": ancestor, "descendant_concept_id": descendant}
        for ancestor, descendant in ((111, 110), (112, 110), (114, 110), (114, 113))
    ],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_tables(tmp_path_factory.mktemp("omop"), TABLES)
    # As Athena gives it: in capitals, with tabs, and with quotation marks that quote nothing.
    header = ("concept_id", "concept_name", "domain_id", "vocabulary_id", "concept_code")
    rows = [(*header, "concept_class_id"), *CONCEPTS]
    (folder / "CONCEPT.csv").write_text("".join("\t".join(map(str, r)) + "\n" for r in rows))
    return folder


@pytest.fixture(scope="module")
def read(folder):
    return Read(folder)


def test_sofa_and_onset_are_as_worked_out_by_hand(folder, tmp_path):
    sofa, onsets = prepared(folder, tmp_path / "cohort")
    assert sofa["51", at(3)] == 3 + 4 + 3 + 3 + 2 + 1
    assert onsets == {"51": at(1)}


def test_stays_and_people(read):
    assert read.reading.format == "omop"
    assert [(e.stay_id, e.time) for e in read.of("icu_discharge")] == [
        ("51", at(60)),
        ("53", at(190)),
    ]
    assert [e.time for e in read.of("death")] == [at(190)]
    assert [e.text_value for e in read.of("sex")] == ["male", None, "female"]
    assert [e.text_value for e in read.of("birth_date")] == [
        "1960-07-01",
        "2027-02-01",
        "2025-05-06",
    ]
    assert "penicillin" in read.of("allergy")[0].text_value


def test_values(read):
    assert read.numbers("creatinine") == [1.2, 1]
    assert [(e.comparator, e.numeric_value) for e in read.of("alt")] == [("<", 7)]
    assert read.numbers("rdw") == [None] and "unreadable" in read.notes


def test_drugs(read):
    assert [e.time for e in read.of("piperacillin_tazobactam")] == [at(4), at(10)]
    assert not read.of("piperacillin") and not read.of("epinephrine")
    assert [e.route for e in read.of("vancomycin")] == ["enteral"]
    assert [(e.time, e.end_time) for e in read.of("ceftriaxone")] == [(at(7), at(7))]
    assert len(read.of("other_antibiotic")) == 1
    rates = [read.numbers(drug) for drug in ("norepinephrine", "vasopressin", "dobutamine")]
    assert rates == [[0.05], [0.04], [None]]


def test_culture_results_are_not_known_at_sampling(read):
    found = {
        (e.time, e.available_time, e.specimen, e.organism or e.text_value)
        for e in read.of("culture")
    }
    assert found == {
        (at(1), None, "blood", "pending"),
        (at(1), at(81), "blood", "no growth"),
        (at(3), None, "urine", "pending"),
        (at(3), at(50), "urine", "Escherichia coli"),
        (at(71), None, "urine (screen)", "pending"),
        (at(71), at(151), "urine (screen)", "Escherichia coli"),
    }
    [test] = read.of("susceptibility")
    assert (test.time, test.available_time, test.specimen) == (at(3), at(52), "urine")
    assert (test.organism, test.antibiotic, test.text_value) == (
        "Escherichia coli",
        "cefTRIAXone",
        "R",
    )


def test_diagnoses(read):
    found = {e.code for e in read.events if e.kind == Kind.DIAGNOSIS}
    assert found == {"ICD10CM:J479", "ICD10CM:J189", "ICD9CM:486", "ICD10CM:Z832"}
    assert read.reading.unrecognised == {"OMOP:9": 2}


def test_both_tools_answer(folder, febris, tmp_path):
    status, out, _ = febris("sepsis", "recommend", folder, "--subject", 1, "--at", at(55), "--json")
    regimens = {tuple(r["drugs"]): r["status"] for r in json.loads(out)["regimens"]}
    assert (status, regimens["ceftriaxone",]) == (0, "excluded")
    assert febris("immune", "screen", folder, "--out", tmp_path / "risks.csv")[0] == 0
    risks = dict(duckdb.sql(f"SELECT subject_id, risk FROM '{tmp_path}/risks.csv'").fetchall())
    assert risks.keys() == {1, 2, 3} and risks[2] > risks[3]


def test_dates_alone_and_no_vocabulary(tmp_path):
    result = {"person_id": 1, "measurement_concept_id": 3016723, "value_as_number": 2}
    drug = {"person_id": 1, "drug_concept_id": 1707687, "drug_exposure_start_date": "2031-03-01"}
    tables = {
        "person": PEOPLE,
        "visit_occurrence": [VISIT],
        "measurement": [result | {"measurement_date": "2031-03-01"}],
        "drug_exposure": [drug | {"drug_exposure_end_date": "2031-03-02"}],
    }
    read = Read(write_tables(tmp_path, tables))
    assert read.of("creatinine")[0].available_time == datetime(2031, 3, 1, 23, 59, 59)
    assert read.of("vancomycin")[0].end_time == datetime(2031, 3, 2, 23, 59, 59)
    assert [e.stay_id for e in read.of("icu_admission")] == ["5"]
    assert "inpatient visits stand in" in read.notes and "no concept table" in read.notes
    assert read.reading.sepsis_definition == "antibiotics_only"


def test_parquet_gives_the_same_events(folder, read, tmp_path):
    for file in folder.iterdir():
        quote = "" if file.stem == "CONCEPT" else '"'
        duckdb.read_csv(file, quotechar=quote).to_parquet(f"{tmp_path}/{file.stem}.parquet")
    assert Read(tmp_path).events == read.events


def test_tables_of_other_kinds_are_not_opened(tmp_path):
    write_tables(tmp_path, {name: TABLES[name] for name in ("person", "condition_occurrence")})
    (tmp_path / "drug_exposure.csv").write_text("not,this\n1,2\n")
    assert Read(tmp_path, kinds=frozenset({Kind.DIAGNOSIS})).of("ICD10CM:J189")
    with pytest.raises(InputError, match=r"drug_exposure\.csv has no column person_id"):
        Read(tmp_path)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"measurement": TABLES["measurement"]}, "has no person table"),
        (
            {"person": PEOPLE, "condition_occurrence": [{"person_id": 1, "stop_reason": ""}]},
            "has no column condition_start_date",
        ),
    ],
)
def test_what_is_required_is_named(tables, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Read(write_tables(tmp_path, tables))


def test_a_site_adds_a_local_concept(tmp_path):
    write_tables(tmp_path, {"person": PEOPLE, "measurement": [measured(0, 2000000017, 176.8)]})
    row = {"concept_id": 2000000017, "role": "measurement", "code": "creatinine", "value": "µmol/L"}
    assert not Read(tmp_path).of("creatinine")
    site = SHIPPED.changed({"omop_concepts": [row]})
    assert Read(tmp_path, site=site).numbers("creatinine") == [2]


def table(columns, *rows):
    return [dict(zip(columns.split(), row, strict=True)) for row in rows]


def vocabulary(*rows):
    return table("concept_id concept_name domain_id vocabulary_id concept_code", *rows)


# Pneumonia is known to febris, and so is its parent here. The two below it are made up.
FAMILY = vocabulary(
    (1, "Bronchiectasis", "Condition", "SNOMED", "12295008"),
    (2, "Pneumonia", "Condition", "SNOMED", "233604007"),
    (3, "A kind of pneumonia", "Condition", "SNOMED", "100003"),
    (4, "A rare kind of that", "Condition", "SNOMED", "100004"),
    (5, "Pneumocystosis", "Condition", "ICD10", "B59"),
)
LINEAGES = {
    "concept_ancestor": table(
        "ancestor_concept_id descendant_concept_id",
        *((above, below) for above in range(1, 5) for below in range(above, 5)),
    ),
    "concept_relationship": table(
        "concept_id_1 concept_id_2 relationship_id", *((n + 1, n, "Is a") for n in (1, 2, 3))
    ),
}


@pytest.mark.parametrize("lineage", LINEAGES)
def test_a_snomed_condition_counts_as_its_nearest_known_ancestor(tmp_path, lineage):
    conditions = [condition(2, "2030-01-05", "") | {"condition_concept_id": 4}]
    conditions.append(condition(3, "2030-01-05", "B59", 5))
    tables = {"person": PEOPLE, "concept": FAMILY, "condition_occurrence": conditions}
    read = Read(write_tables(tmp_path, tables | {lineage: LINEAGES[lineage]}))
    assert {(e.subject_id, e.code) for e in read.events if e.kind == Kind.DIAGNOSIS} == {
        ("2", "SNOMED:100004"),
        ("2", "SNOMED:233604007"),
        ("3", "ICD10:B59"),
    }


def test_mimic_as_ohdsi_converts_it(tmp_path):
    def culture(number, organism):
        source = {
            "measurement_source_value": "FUNGAL CULTURE|BLOOD",
            "value_source_value": organism,
        }
        return measured(0, 4165398, measurement_id=number, **source)

    billed = {"condition_type_concept_id": 32821, "visit_occurrence_id": 5}
    tables = {
        "person": PEOPLE,
        "visit_occurrence": [VISIT, VISIT | {"visit_occurrence_id": 6, "visit_concept_id": 32037}],
        "measurement": [
            *(culture(1, "PROTEUS"), culture(2, "SERRATIA")),
            measured(0, 3022747, 64, measurement_id=3, value_as_concept_id=45878594),
            measured(1, 3009094, 1, value_source_value="No Response-ETT"),
            measured(1, 3004921, value_source_value="CMV/ASSIST"),
            measured(
                2, 0, 176.8, measurement_source_value="Creatinine", unit_source_value="umol/L"
            ),
        ],
        "fact_relationship": table(
            "domain_concept_id_1 fact_id_1 domain_concept_id_2 fact_id_2", (21, 2, 21, 3)
        ),
        "condition_occurrence": [condition(1, "2031-02-28", "J18.9") | billed],
        "drug_exposure": [given(0, 9, 0, drug_source_value="PROGRAF 1 MG"), given(3, 9, 77)],
    }
    read = Read(write_tables(tmp_path, tables))
    [test] = read.of("susceptibility")
    assert (test.specimen, test.organism, test.antibiotic) == ("blood", "SERRATIA", "Ceftriaxone")
    assert test.text_value == "R"
    assert read.of("gcs_verbal")[0].text_value == "intubated"
    assert [(e.text_value, e.end_time) for e in read.of("ventilation")] == [("invasive", at(15))]
    assert read.numbers("creatinine") == [2] and read.of("tacrolimus")
    assert [e.time for e in read.of("hospital_admission")] == [datetime(2031, 2, 28)]
    assert read.of("ICD10CM:J189")[0].available_time == datetime(2031, 3, 9, 23, 59, 59)
    assert [e.time for e in read.of("unread")] == [at(3)]


def test_unmapped_rows_are_known_by_their_source_values_and_an_odd_cell_is_named(tmp_path):
    def unmapped(name, value=None, **cells):
        return measured(0, 0, value, measurement_source_value=name, **cells)

    allergy = {"person_id": 1, "observation_concept_id": 0, "observation_datetime": at(0)}
    tables = {
        "person": PEOPLE,
        "visit_occurrence": [VISIT],
        "measurement": [
            unmapped("Creatinine Lvl", 3.1),
            unmapped("Platelets", "CLUMPED"),
            unmapped("Blood Culture", value_source_value="E. coli"),
            unmapped("Ceftriaxone", value_source_value="R"),
            unmapped("Gentamicin", 2),
        ],
        "observation": [allergy | {"observation_source_value": "Penicillin allergy"}],
        "drug_exposure": [given(0, 9, 0, drug_source_value="Zosyn", stop_reason="Not Given")],
    }
    read = Read(write_tables(tmp_path, tables))
    assert read.numbers("creatinine") == [3.1]
    assert "no number" in read.of("platelets")[0].text_value
    [test] = read.of("susceptibility")
    assert (test.organism, test.antibiotic, test.text_value) == ("E. coli", "Ceftriaxone", "R")
    assert "Penicillin" in read.of("allergy")[0].text_value
    assert not read.of("piperacillin_tazobactam")


def test_an_organism_under_observation_belongs_to_its_culture(tmp_path):
    grown = {"person_id": 1, "observation_concept_id": 0, "observation_datetime": at(3)}
    link = {"domain_concept_id_1": 27, "fact_id_1": 8, "domain_concept_id_2": 21, "fact_id_2": 7}
    tables = {
        "person": PEOPLE,
        "measurement": [measured(0, 3023368, measurement_id=7)],
        "observation": [
            grown | {"observation_id": 8, "observation_source_value": "Pseudomonas"},
            grown | {"observation_id": 9, "observation_source_value": "Klebsiella leaflet given"},
        ],
        "fact_relationship": [link],
    }
    found = Read(write_tables(tmp_path, tables)).of("culture")
    assert [(e.organism, e.time) for e in found if e.organism] == [("Pseudomonas", at(0))]


@pytest.mark.parametrize("answer", ["Negative", "Not detected", "No MRSA isolated"])
def test_a_negative_mrsa_screen_is_kept_and_is_no_culture_for_sepsis(tmp_path, answer):
    screen = measured(0, 4296650, value_source_value=answer)
    folder = write_tables(tmp_path, {"person": PEOPLE, "measurement": [screen]})
    assert Read(folder).reading.sepsis_definition == "antibiotics_only"
    [record] = (one for one in read_records(folder) if "culture" in one.codes)
    [sample] = samples_of(record.rows("culture"), record.site)
    assert "mrsa" in sample.ruled_out
