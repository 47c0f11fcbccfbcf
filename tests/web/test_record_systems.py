"""CDS Hooks against a record system that supports what US Core demands, and no more."""

import json
import time
from uuid import uuid4

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from fhir_resources import (
    LOINC,
    SNOMED,
    allergy,
    blood_culture,
    bundle,
    coded,
    condition,
    lab,
    observation,
    order,
    patient,
    resource,
    to,
    when,
)
from jwt.algorithms import ECAlgorithm
from starlette.testclient import TestClient

from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.site import SHIPPED
from febris.web import Access, Tools, create_app

VIEW, SIGN, IMMUNE = "sepsis-patient-view", "sepsis-order-sign", "immune-patient-view"
ISSUER, KEY = "https://ehr.example", ec.generate_private_key(ec.SECP384R1())
LABORATORY = {"category": [coded("", "laboratory")]}
WELL = [
    patient(),
    *(lab(code, 1, "mg/dL", id=code, **LABORATORY) for code in ("2160-0", "1975-2")),
    lab("1742-6", 30, "U/L", id="alt", **LABORATORY),
]
# Its organism has no category, so no search finds it. Its drug is a Medication of its own.
INFECTED = [
    *WELL,
    order(None, medicationReference=to("Medication/m")),
    {"resourceType": "Medication", "id": "m", "code": {"text": "cefTRIAXone 2 g IVPB"}},
    resource(
        "DiagnosticReport",
        id="r",
        status="final",
        code={"text": "Culture"},
        category=[coded("", "LAB")],
        effectiveDateTime=when(-30),
        issued=when(-2),
        specimen=[to("Specimen/s")],
        result=[to("Observation/grown")],
    ),
    resource("Specimen", id="s", type=coded(SNOMED, "119297000")),
    blood_culture("Pseudomonas aeruginosa", id="grown", code=coded(LOINC, "11475-1")),
]
NEEDED = {"Observation": {"category", "code"}, "DiagnosticReport": {"category", "code"}}
NEEDED |= {"MedicationRequest": {"intent"}}


def outcome(severity, code, text=""):
    issue = {"severity": severity, "code": code, "details": {"text": text}}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


class StrictServer:
    def __init__(self):
        self.app, self.record, self.warnings = FastAPI(), [], {}
        self.app.get("/fhir/{kind}")(self.search)
        self.app.get("/fhir/{kind}/{name}")(self.read)

    def refusal(self, request):
        if request.headers.get("authorization") != "Bearer fresh":
            return JSONResponse(outcome("error", "expired"), 401)
        return None

    def read(self, kind: str, name: str, request: Request):
        found = [one for one in self.record if (one["resourceType"], one.get("id")) == (kind, name)]
        missing = JSONResponse(outcome("error", "not-found"), 404)
        return self.refusal(request) or next(iter(found), missing)

    def search(self, kind: str, request: Request):
        asked = request.query_params
        if refusal := self.refusal(request):
            return refusal
        if kind in ("Specimen", "MedicationAdministration"):
            return JSONResponse(outcome("error", "not-supported"), 403 if kind < "N" else 404)
        if "_include" in asked or NEEDED.get(kind, {"patient"}).isdisjoint(asked):
            return JSONResponse(outcome("fatal", "required"), 400)
        found = [
            one
            for one in self.record
            if one["resourceType"] == kind
            and asked.get("category", "") in json.dumps(one.get("category", ""))
        ]
        page = int(asked.get("page", 0))
        further = {"relation": "next", "url": str(request.url.include_query_params(page=page + 1))}
        remarks = self.warnings.get(kind, [] if found else [outcome("warning", "processing")])
        links = [further] if len(found) > 2 * page + 2 else []
        return bundle(*found[2 * page : 2 * page + 2], *remarks, total=len(found), link=links)


@pytest.fixture(scope="module")
def hospital(listening, tmp_path_factory):
    """A function that calls febris as the server would. The keys lie beside the settings."""
    server, folder = StrictServer(), tmp_path_factory.mktemp("settings")
    key = ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "1"}
    (folder / "keys.json").write_text(json.dumps({"keys": [key]}))
    with listening(server.app) as address:
        settings = f'fhir_servers = ["{address}/fhir"]\n[[issuers]]\niss = "{ISSUER}"\n'
        (folder / "access.toml").write_text(settings + 'keys = "keys.json"')
        access = Access.load(folder / "access.toml")

        def call(service, record, *, draft="Ceftriaxone", token="fresh", site=SHIPPED, **changes):
            server.record, server.warnings = record, changes.pop("warnings", {})
            url, now = f"http://localhost/cds-services/{service}", time.time()
            claims = {"iss": ISSUER, "aud": url, "iat": now - 900, "jti": str(uuid4())}
            claims["exp"] = now + changes.pop("seconds_left", 60)
            body = {
                "hook": "order-sign" if service == SIGN else "patient-view",
                "hookInstance": str(uuid4()),
                "context": {"patientId": "p", "draftOrders": bundle(order(draft, id="new"))},
                "fhirServer": f"{address}/fhir",
                "fhirAuthorization": {"access_token": token},
            }
            signed = jwt.encode(claims, jwt.Key.load(KEY, "ES384"), headers={"kid": "1"})
            client = TestClient(create_app(Tools(options=ReadOptions(site=site)), access))
            headers = {"Authorization": f"Bearer {signed}"}
            return client.post(url, json=body | changes, headers=headers)

        yield call


def cards(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["cards"]


def test_a_culture_in_a_report_is_found_and_the_card_says_what_could_not_be_seen(hospital):
    found = cards(hospital(VIEW, INFECTED))
    assert found[0]["indicator"] == "critical"
    assert "Pseudomonas aeruginosa (blood)" in found[0]["detail"]
    assert "eftriaxone" in found[0]["detail"]
    for card in found:
        unseen = card["detail"].partition("Could not be seen")[2]
        assert "(MedicationAdministration)" in unseen and "(Specimen)" in unseen
        assert unseen.count("\n- ") == 2 and "Partial" not in card["summary"]


@pytest.mark.parametrize("service", [VIEW, SIGN, IMMUNE])
def test_a_well_patient_gets_no_card(hospital, service):
    assert cards(hospital(service, WELL, draft="Paracetamol")) == []


def test_an_expired_sign_in_is_named(hospital):
    reply = hospital(VIEW, INFECTED, token="stale")
    assert reply.status_code == 412 and "sign-in may have expired" in reply.text
    assert hospital(VIEW, INFECTED, seconds_left=-600).status_code == 401


@pytest.mark.parametrize(
    "warning",
    [
        outcome("warning", "suppressed"),
        outcome("warning", "processing", "It may not contain the entire record."),
    ],
)
def test_suppressed_results_make_a_partial_record(hospital, warning):
    [card] = cards(hospital(SIGN, WELL, warnings={"AllergyIntolerance": [warning]}))
    assert card["summary"].startswith("Partial record")
    assert "Allergies (AllergyIntolerance): the record system" in card["detail"]
    found = cards(hospital(SIGN, [*WELL, allergy("Rocephin")], warnings={"Observation": [warning]}))
    assert found[0]["summary"].startswith("Partial record. Ceftriaxone is excluded")


def test_a_site_changes_its_queries(hospital):
    warnings = {"AllergyIntolerance": [outcome("warning", "suppressed", "Outside Record")]}
    rows = [{"key": "allergies", "accepted_warning": "outside record"}]
    rows += [{"key": key, "sepsis": ""} for key in ("specimens", "medicationAdministrations")]
    site = SHIPPED.changed({"fhir_queries": rows})
    found = cards(hospital(VIEW, INFECTED, site=site, warnings=warnings))
    assert found and "Could not be seen" not in json.dumps(found)
    bare = {"key": "observations", "query": "Observation?patient={{context.patientId}}"}
    reply = hospital(VIEW, INFECTED, site=SHIPPED.changed({"fhir_queries": [bare]}))
    assert reply.status_code == 412 and "refused the search (400)" in reply.text
    with pytest.raises(InputError, match="a search for one patient"):
        everyone = {"key": "observations", "query": "Observation?category=laboratory"}
        hospital(VIEW, WELL, site=SHIPPED.changed({"fhir_queries": [everyone]}))


def test_a_record_that_cannot_be_read_is_not_passed_in_silence(hospital):
    local = condition("", id="c", code=coded("urn:local", "17", "Lungenleiden"))
    [card] = cards(hospital(IMMUNE, [patient(4), local]))
    assert "1 with no SNOMED CT, ICD or HPO code" in card["detail"]
    result = observation(coded("urn:local", "K1"), valueQuantity={"value": 3}, **LABORATORY)
    [card] = cards(hospital(VIEW, [patient(), result]))
    assert "None of 1 Observation" in card["detail"]
