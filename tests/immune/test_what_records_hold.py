import json
import os
import subprocess
import sys
from datetime import timedelta

import pytest
from immune_records import NOW, findings, kinds, record

from febris.immune import assess

SCHOOL_AGE = (0, "age", 7)


def test_snomed_gives_the_answer_of_the_same_conditions_in_icd_10():
    concepts = ["SNOMED:12295008", "SNOMED:385093006", "SNOMED:27916005", "SNOMED:36760000"]
    assert assess(codes=concepts).risk == assess(codes=["J47.9", "J18.9", "K75.0", "R16.2"]).risk
    assert kinds(assess(codes=["SNOMED:387759001"])) == ["already_diagnosed"]
    # The HPO lists any lower airway infection under the recurrent ones.
    assert findings(assess(codes=["SNOMED:50417007"])) == []


@pytest.mark.parametrize("system", ["", "ICD10:"])
def test_who_codes_are_read_with_or_without_their_system(system):
    def answer(code):
        return assess(codes=[system + code], age=5)

    codes = ("B48.5", "D70", "R57.2", "R62.8", "J47")
    expected = ["pneumocystis", "neutropenia", "sepsis", "failure_to_thrive", "bronchiectasis"]
    assert [name for code in codes for name in findings(answer(code))] == expected
    assert all(kinds(answer(code)) == ["secondary_cause"] for code in ("B24", "B22.0", "Z51.1"))


def test_courses_of_antibiotics_count_and_doses_do_not():
    courses = [(24 * n, "amoxicillin") for n in range(15)]
    assert findings(assess(record(*courses))) == ["very_frequent_antibiotics"]
    assert findings(assess(record(*((n, "amoxicillin") for n in range(10))))) == [
        "antibiotic_course"
    ]
    drops = [(24 * n, "gentamicin", {"route": "eye"}) for n in range(15)]
    assert findings(assess(record(*drops, (0, "fluconazole")))) == []
    long = (100, "azithromycin", {"end_time": NOW + timedelta(30)})
    assert "prolonged_antibiotics" in findings(assess(record(long), at=NOW))
    assert "prolonged_antibiotics" not in findings(assess(record(long), at=NOW - timedelta(50)))


def test_rituximab_explains_what_follows_it_and_not_what_came_before():
    after = assess(record(SCHOOL_AGE, (150, "rituximab"), (0, "igg", 150), (0, "cd19", 0)))
    assert (after.flagged, kinds(after)) == (False, ["secondary_cause"])
    assert assess(record(SCHOOL_AGE, (0, "rituximab"), (30, "igg", 150))).flagged


@pytest.mark.parametrize(
    ("specimen", "organism", "expected"),
    [
        ("bone", "Serratia marcescens", ["unusual_bacteria"]),
        ("urine", "Serratia marcescens", []),
        ("sputum", "Nocardia farcinica", ["unusual_bacteria"]),
        ("CSF", "N. meningitidis", ["meningococcal_disease"]),
        ("throat swab", "Neisseria meningitidis", []),
        ("blood", "Salmonella enteritidis", ["invasive_salmonella"]),
        ("blood", "Salmonella enterica serovar Typhi", []),
        ("BAL", "Pneumocystis jirovecii", ["pneumocystis"]),
        ("BAL", "Pneumocystis not detected", []),
        ("blood", "Klebsiella pneumoniae", []),
    ],
)
def test_sentinel_organisms_count_where_they_mean_disease(specimen, organism, expected):
    culture = (0, "culture", {"specimen": specimen, "organism": organism})
    assert findings(assess(record(SCHOOL_AGE, culture))) == expected


@pytest.mark.parametrize(
    ("results", "category"),
    [
        ({"ch50": "<10"}, "CD"),
        ({"c4": 3}, "CD"),
        ({"trec": 0}, "T/CID"),
        ({"mpv": 4.5}, "T/CID"),
        ({"nk_cells": 0.01}, "T/CID"),
    ],
)
def test_the_further_tests(results, category):
    answer = assess(age=3, results=results)
    assert (answer.flagged, answer.top[0]) == (True, category)


def test_a_doubtful_count_is_never_normal_and_the_headline_says_to_check_it():
    rows = [(0, "age", 0.3), (30, "D72.810"), (0, "lymphocytes", 30_000_000)]
    answer = assess(record(*rows))
    assert (answer.evidence.present, answer.to_json()["absent"]) == (["lymphopenia"], [])
    assert answer.headline.endswith("Check first: lymphocytes")
    assert assess(record((30, "lymphocytes", 5), *rows[::2])).to_json()["absent"] == []
    assert not assess(record(SCHOOL_AGE, (0, "creatinine", 30_000))).alerts


def test_a_file_with_no_readable_diagnosis_is_refused(febris, tmp_path):
    events, out = tmp_path / "events.csv", tmp_path / "risks.csv"
    events.write_text("subject_id,time,code,numeric_value\n1,,age,4\n1,2030-01-01,READ:H34..,\n")
    for arguments in (["assess", events], ["screen", events, "--out", out]):
        status, _, error = febris("immune", *arguments)
        assert (status, "no diagnosis" in error, "READ:H34" in error) == (2, True, True)
    events.write_text("subject_id,time,code,numeric_value\n1,,age,4\n1,2030-01-01,igg,900\n")
    assert febris("immune", "screen", events, "--out", out)[0] == 0


def test_genes_come_from_codes_as_well_as_terms(febris):
    codes = ("--code", "L04.0,K75.0,B44.0", "--age", 4)
    genes = json.loads(febris("immune", "assess", *codes, "--json")[1])["genes"]
    assert (len(genes), "CYBB" in [gene["gene"] for gene in genes[:5]]) == (20, True)
    assert "CYBB" in febris("immune", "assess", *codes)[1]
    rows = [(100 * n, code) for n in range(3) for code in ("J18.9", "J01.90")]
    boy = assess(record(*rows, (0, "igg", 60), (0, "cd19", 0), (0, "age", 3)))
    assert "BTK" in [gene.gene for gene in boy.genes[:5]]
    assert assess(codes=["Z00.129"]).genes == []


def test_an_ascii_terminal_gets_the_answer():
    settings = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "febris", "immune", "assess", "--code", "J47.9"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
    assert b"Bronchiectasis" in done.stdout
