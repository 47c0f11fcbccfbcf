import gzip
import json
import tempfile

import pytest
from fhir_resources import bundle, lab, patient

from febris.web.schemas import ImmuneAssessment

ROWS = [
    {"subject_id": "007", "time": "2031-03-14T23:00", "code": "creatinine", "numeric_value": 0.9},
    {"subject_id": "007", "time": "2031-03-14T23:00", "code": "vancomycin", "numeric_value": ""},
    {"subject_id": "007", "time": "2031-03-16T06:00", "code": "creatinine", "numeric_value": 1.2},
]
CSV = "\n".join([",".join(ROWS[0]), *(",".join(map(str, row.values())) for row in ROWS)])
ADVICE, ASSESSMENT = "/api/sepsis/advice", "/api/immune/assessment"


def test_every_operation_in_the_openapi_document_works_as_shown(client):
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            assert operation["responses"]["200"]["content"]["application/json"]["schema"]
            bodies = [None]
            if method == "post":
                examples = operation["requestBody"]["content"]["application/json"]["examples"]
                bodies = [example["value"] for example in examples.values()]
            for body in bodies:
                reply = client.request(method, path, json=body)
                assert reply.status_code == 200, (path, reply.text)
                assert not isinstance(answer := reply.json(), dict) or answer.get("cards") != []


def test_the_answers_are_those_of_the_command_line(client, febris, tmp_path):
    (path := tmp_path / "events.csv").write_text(CSV)
    for at in ("2031-03-15T12:00", "2031-03-16T06:00"):
        printed = json.loads(febris("sepsis", "recommend", path, "--at", at, "--json")[1])
        assert client.post(ADVICE, json={"events": ROWS, "at": at}).json() == printed
    printed = json.loads(febris("immune", "assess", "--code", "J47.9", "--age", 6, "--json")[1])
    assert client.post(ASSESSMENT, json={"codes": ["J47.9"], "age": 6}).json() == printed


def test_one_of_several_patients_must_be_named(client):
    events = [*ROWS, ROWS[0] | {"subject_id": "7"}]
    assert "2 patients" in client.post(ADVICE, json={"events": events}).json()["detail"]
    answer = client.post(ADVICE, json={"events": events, "subject_id": "7"}).json()
    assert (answer["subject_id"], answer["running"]) == ("7", [])


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (ADVICE, {}, "events or fhir"),
        (ADVICE, {"events": []}, "no row"),
        (ADVICE, {"events": [ROWS[0] | {"unit": "furlong"}]}, "Row 1: creatinine has the unit"),
        (ADVICE, {"events": [ROWS[0] | {"availble_time": ""}]}, "events.0.availble_time"),
        (ADVICE, {"events": ROWS, "at": "soon"}, "is not a date"),
        (ADVICE, {"events": [ROWS[0] | {"subject_id": "\ud800"}]}, "subject_id"),
        (ADVICE, {"fhir": {"entry": []}}, "no resourceType"),
        (ADVICE, {"fhir": bundle(entry="none")}, "at entry"),
        (ADVICE, {"fhir": bundle(lab("2160-0", [], "mg/dL"))}, "entry 1: the Observation"),
        (ADVICE, {"fhir": bundle(patient(id="\ud800"))}, "entry 1: the Patient"),
        (ASSESSMENT, {"present": ["bronchiectasys"]}, "bronchiectasis"),
        (ASSESSMENT, {"age": -1}, "age -1"),
        (ASSESSMENT, {"age": float("nan")}, "age nan"),
        (ASSESSMENT, {"code": ["J47.9"]}, "body.code"),
        ("/sepsis/advice", {"record": "forged", "at": "2031-03-16T06:00"}, "Open them again"),
        ("/immune/open", {"subject": "' OR true --"}, "no rows for that patient"),
    ],
)
def test_bad_input_is_refused_with_its_cause(client, path, body, cause):
    reply = client.post(
        path, content=json.dumps(body), headers={"Content-Type": "application/json"}
    )
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize("content", [b"{", b"\xff\xfe\x00", b"[" * 100_000], ids=len)
def test_a_body_that_is_not_json_is_refused(client, content):
    reply = client.post(ADVICE, content=content, headers={"Content-Type": "application/json"})
    assert reply.status_code in (400, 422)


def test_a_form_is_told_to_send_json(client):
    assert client.post(ADVICE, data={"events": "[]"}).status_code == 415


@pytest.mark.parametrize(
    ("content", "suffix", "status"),
    [
        (CSV.encode(), "csv", 200),
        (gzip.compress(CSV.encode()), "csv", 200),
        (json.dumps(bundle(patient())).encode(), "json", 200),
        (CSV.replace("2031", "someday").encode(), "csv", 422),
        (b"", "csv", 422),
        (b"PAR1", "parquet", 422),
        (gzip.compress(CSV.encode())[:20], "csv", 422),
        (CSV.encode(), "../csv", 422),
    ],
    ids=range(8),
)
def test_an_upload_leaves_nothing_on_disk(client, monkeypatch, tmp_path, content, suffix, status):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    reply = client.post("/sepsis/upload", content=content, headers={"X-Suffix": suffix})
    assert reply.status_code == status
    assert str(tmp_path) not in reply.text
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_unzips_past_the_limit_gets_413(client):
    content = gzip.compress(bytes(1_000_000)) * 201
    reply = client.post("/sepsis/upload", content=content, headers={"X-Suffix": "csv"})
    assert reply.status_code == 413


def test_an_assessment_has_the_shape_that_the_openapi_document_gives(client):
    answer = client.post("/api/immune/assessment", json={"codes": ["J47.9", "D80.1"], "age": 4})
    shaped = ImmuneAssessment.model_validate(answer.json())
    assert shaped.findings and shaped.categories and shaped.genes
    assert "ImmuneAssessment" in client.get("/openapi.json").json()["components"]["schemas"]
