"""The same words give the same answer, whichever source or page they come from."""

import json

import pytest
from fhir_resources import ICD10, LOINC, bundle, coded, observation, resource, to
from source_tables import write_tables

from febris import read_records
from febris.immune import Network, assess
from febris.immune.child.typed import problem_list
from febris.sepsis.formulary.spectrum import resistance_markers
from febris.sepsis.microbiology.cultures import microbiology_rows, samples_of
from febris.site import SHIPPED

DAY, MOMENT = "2031-03-14", "2031-03-14T06:00:00"
NETWORK = Network.load()
# Each with the findings that it gives.
PROBLEMS = {
    "Bronchiectasis": {"bronchiectasis"},
    "Bronchiectasis (CMS/HCC) 03/04/2030": {"bronchiectasis"},
    "possible bronchiectasis": {"bronchiectasis"},
    "FTT, no bronchiectasis": {"failure_to_thrive"},
    "Denies pneumonia, sepsis, meningitis": set(),
    "Bronchiectasis - ruled out": set(),
    "r/o bronchiectasis": set(),
    "Bronchiectasis (mother)": set(),
    "Brother died of SCID": {"family_history", "family_scid"},
    "HIV negative (B20)": set(),
}
# What is said beside the code for bronchiectasis, and whether it then counts.
REMARKS = {"ruled out": False, "family history": False, "rule out": False, "suspected": True}
# Each blood culture's rows, as a target or None and its answer, with what they come to.
CULTURES = [
    ([(None, "E. coli, ESBL not detected")], {"escherichia"}),
    ([(None, "Klebsiella; sensitivities not performed")], {"klebsiella"}),
    ([(None, "S. aureus, mecA not detected")], {"staphylococcus_aureus", "mec_absent"}),
    ([(None, "E. coli. Not detected: KPC, NDM, Pseudomonas aeruginosa")], {"escherichia"}),
    ([(None, "No growth after 5 days")], {"negative"}),
    ([(None, "No growth to date")], {"pending"}),
    ([(None, "No MRSA detected")], {"pending"}),
    ([(None, "Specimen rejected")], {"rejected"}),
    ([(None, "E. coli"), ("CTX-M", "Detected"), ("vanA/B", "N/A")], {"escherichia", "esbl"}),
    ([(None, "P. aeruginosa"), ("VIM", "Detected")], {"pseudomonas", "mbl"}),
    (
        [(None, "S. aureus"), ("mecA/C and MREJ", "Not Detected")],
        {"staphylococcus_aureus", "mec_absent"},
    ),
]


def read_three_ways(folder, events, resources, tables):
    """For each source, the records by their number. Every patient is a boy of four."""
    subjects = sorted({row["subject_id"] for row in events})
    born = [{"subject_id": n, "code": "birth_date", "text_value": "2027-07-01"} for n in subjects]
    write_tables(folder, {"events": [{"time": None} | row for row in born + events]})
    people = [
        {"resourceType": "Patient", "id": str(n), "birthDate": "2027-07-01"} for n in subjects
    ]
    (folder / "bundle.json").write_text(json.dumps(bundle(*people, *resources)))
    person = [{"person_id": n, "gender_concept_id": 8507, "year_of_birth": 2027} for n in subjects]
    write_tables(folder / "omop", tables | {"person": person})
    return {
        name: {int(record.subject_id): record for record in read_records(folder / name)}
        for name in ("events.csv", "bundle.json", "omop")
    }


def findings(record=None, **typed):
    return set(assess(record, network=NETWORK, **typed).evidence.present)


def test_a_problem_in_words_or_beside_its_code(tmp_path):
    rows = [*((None, text) for text in PROBLEMS), *(("J47.9", text) for text in REMARKS)]
    events, resources, conditions = [], [], []
    for n, (code, text) in enumerate(rows):
        events.append(
            {"subject_id": n, "time": DAY, "code": code or "diagnosis", "text_value": text}
        )
        concept = (coded(ICD10, code) if code else {}) | {"text": text}
        whose = to(f"Patient/{n}")
        resources.append(resource("Condition", subject=whose, code=concept, recordedDate=DAY))
        conditions.append(
            {"person_id": n, "condition_start_date": DAY, "condition_source_value": code or text}
            | {"condition_status_source_value": code and text}
        )
    sources = read_three_ways(tmp_path, events, resources, {"condition_occurrence": conditions})
    counted = ({"bronchiectasis"} if counts else set() for counts in REMARKS.values())
    for n, ((code, text), wanted) in enumerate(
        zip(rows, [*PROBLEMS.values(), *counted], strict=True)
    ):
        found = {name: findings(records[n]) for name, records in sources.items()}
        pasted = problem_list(f"{code} ({text})" if code else text, NETWORK.catalogue)
        found["pasted"] = findings(codes=pasted.codes, present=pasted.findings, age=4)
        assert found == dict.fromkeys(found, wanted), text


def outcome(record):
    [sample] = samples_of(microbiology_rows(record), SHIPPED)
    found = {word for word in ("pending", "negative", "rejected") if getattr(sample, f"is_{word}")}
    for isolate in sample.isolates:
        found |= {isolate.organism.lineage[0], *isolate.named}
        assert resistance_markers(isolate.traits, SHIPPED) >= isolate.named - {"mec_absent"}
    return found


@pytest.mark.parametrize("is_target_a_code", [True, False])
def test_a_culture_report_or_a_rapid_panel(tmp_path, is_target_a_code):
    events, resources, measurements = [], [], []
    for n, (rows, _) in enumerate(CULTURES):
        parts = []
        for target, answer in rows:
            row = {"subject_id": n, "time": MOMENT, "specimen": "blood", "text_value": answer}
            named = {"code": target} if target and is_target_a_code else {"organism": target}
            events.append({"code": "culture"} | row | named)
            parts.append({"code": {"text": target}, "valueString": answer})
            measurements.append(
                {"measurement_id": len(measurements), "person_id": n}
                | {"measurement_concept_id": 0 if target else 3023368}
                | {"measurement_datetime": MOMENT, "measurement_date": DAY}
                | {"measurement_source_value": target or "Blood culture"}
                | {"value_source_value": answer, "value_as_number": None}
            )
        result = {"valueString": rows[0][1], "component": parts[1:], "subject": to(f"Patient/{n}")}
        resources.append(observation(coded(LOINC, "600-7"), MOMENT, **result))
    sources = read_three_ways(tmp_path, events, resources, {"measurement": measurements})
    for n, (rows, wanted) in enumerate(CULTURES):
        found = {name: outcome(records[n]) for name, records in sources.items()}
        assert found == dict.fromkeys(found, wanted), rows
