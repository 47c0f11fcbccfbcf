import json
import re
import signal
import subprocess
import sys
import time
from uuid import uuid4

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm
from starlette.responses import JSONResponse

from febris.errors import InputError
from febris.web import Access, api, create_app

TOKEN = "a-long-token-for-these-tests"
ASSESSMENT = "/api/immune/assessment"
ISSUER = "https://ehr.example"
KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
PUBLIC_KEY = ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "one"}
RSA_KEY = rsa.generate_private_key(public_exponent=65537, key_size=2048)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("127.0.0.1", 200),
        ("[::1]:8000", 200),
        ("other.example", 400),
        ("localhost.other.example", 400),
        ("other.example@localhost", 400),
        ("[", 400),
        ("", 400),
    ],
)
def test_only_its_own_host_names_are_answered(client, host, status):
    assert client.get("/api/status", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("path", [ASSESSMENT, "/sepsis/upload", "/cds-services/sepsis-order-sign"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_posts_from_other_sites_are_refused(client, path, headers):
    reply = client.post(path, json={}, headers=headers)
    assert reply.status_code == 403
    assert "access-control-allow-origin" not in reply.headers


def test_a_listed_origin_may_call_cds_hooks_and_nothing_else(client_for):
    client, origin = client_for(cds_origins=[ISSUER]), {"Origin": ISSUER}
    feedback = client.post(
        "/cds-services/sepsis-order-sign/feedback", json={"feedback": []}, headers=origin
    )
    assert (feedback.status_code, feedback.headers["access-control-allow-origin"]) == (200, ISSUER)
    assert client.post(ASSESSMENT, json={}, headers=origin).status_code == 403


def test_a_large_body_gets_413_whether_or_not_it_states_its_length(client_for):
    client, body = client_for(max_body_mb=0.001), json.dumps({"codes": ["J18.9"] * 200}).encode()
    for path in (ASSESSMENT, "/sign-in"):
        assert client.post(path, content=body).status_code == 413
        assert client.post(path, content=iter([body[:900], body[900:]])).status_code == 413


@pytest.mark.parametrize("path", ["/sepsis", "/immune", "/docs", "/static/sepsis.js", "/missing"])
def test_nothing_is_cached_or_loaded_from_outside(client, path):
    reply = client.get(path)
    assert reply.headers["cache-control"] == "no-store"
    assert "default-src 'none'; script-src 'self';" in reply.headers["content-security-policy"]
    assert not re.search(r"""(src|href)=["']?(https?:)?//""", reply.text)


@pytest.mark.parametrize(
    "settings",
    [{"host": "0.0.0.0"}, {"host": "::"}, {"url": "https://febris.example"}, {"token": "short"}],
)
def test_it_cannot_be_opened_to_others_without_a_sound_token(settings):
    with pytest.raises(InputError, match="token"):
        create_app(access=Access(**settings))


def test_a_mistake_in_the_access_file_is_named(febris, tmp_path):
    (path := tmp_path / "access.toml").write_text('fhir_servers = ["http://ehr.example/fhir"]')
    status, _, error = febris("serve", "--access", path)
    assert status == 2
    assert "fhir_servers.0" in error and "https://" in error


def test_with_a_token_every_route_is_closed_until_it_is_given(client_for):
    client = client_for(token=TOKEN)
    paths = [*client.app.openapi()["paths"], "/", "/sepsis/open", "/immune/view", "/openapi.json"]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "febris_signed_in=x"}):
        for method in ("GET", "POST"):
            assert {client.request(method, p, headers=headers).status_code for p in paths} == {401}
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    assert client.post(ASSESSMENT, json={}, headers=bearer).status_code == 200
    assert client.get("/cds-services", headers=bearer).status_code == 401


@pytest.fixture(scope="module")
def trusting(client_for, tmp_path_factory):
    keys = tmp_path_factory.mktemp("issuer") / "keys.json"
    public = RSAAlgorithm.to_jwk(RSA_KEY.public_key(), as_dict=True)
    rsa_keys = [public | {"kid": "any-rsa"}, public | {"kid": "rs384", "alg": "RS384"}]
    keys.write_text(json.dumps({"keys": [PUBLIC_KEY, *rsa_keys]}))
    return client_for(issuers=[{"iss": ISSUER, "keys": str(keys)}])


def signed(key=KEY, algorithm="ES384", kid="one", seconds=300, **changes):
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": "http://localhost/cds-services", "jti": str(uuid4())}
    claims |= {"iat": now - 600, "exp": now + seconds} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    token = jwt.encode(claims, key and jwt.Key.load(key, algorithm), algorithm, {"kid": kid})
    return {"Authorization": f"Bearer {token}"}


def test_an_issuers_keys_may_be_at_an_address(client_for, listening):
    with listening(JSONResponse({"keys": [PUBLIC_KEY]})) as address:
        client = client_for(issuers=[{"iss": ISSUER, "keys": address}])
        replies = [client.get("/cds-services", headers=signed(key)) for key in (KEY, OTHER_KEY)]
    assert [reply.status_code for reply in replies] == [200, 401]


@pytest.mark.parametrize("kid", ["any-rsa", "rs384"])
def test_the_standards_rs384_is_accepted_whether_or_not_the_key_names_it(trusting, kid):
    assert trusting.get("/cds-services", headers=signed(RSA_KEY, "RS384", kid)).status_code == 200


def test_a_signed_call_is_accepted_once(trusting):
    headers = signed()
    assert trusting.get("/cds-services", headers=headers).status_code == 200
    assert "used before" in trusting.get("/cds-services", headers=headers).text


@pytest.mark.parametrize(
    "flaw",
    [
        {"key": OTHER_KEY},
        {"kid": "two"},
        {"iss": "https://other.example"},
        {"aud": "http://localhost/cds-services/sepsis-order-sign"},
        {"seconds": -120},
        {"seconds": 10**7},
        {"jti": None},
        {"iat": None},
        {"key": None, "algorithm": "none"},
        {"key": TOKEN * 2, "algorithm": "HS384"},
        {"key": RSA_KEY, "algorithm": "RS384"},
        {"key": RSA_KEY, "algorithm": "RS256", "kid": "rs384"},
        {"exp": [1]},
    ],
    ids=lambda flaw: "-".join(flaw),
)
def test_a_flawed_jwt_is_refused(trusting, flaw):
    assert trusting.get("/cds-services", headers=signed(**flaw)).status_code == 401


def test_a_failure_is_logged_without_its_message(client, monkeypatch, caplog):
    def fail(*_, codes, **__):
        raise KeyError(codes)

    monkeypatch.setattr(api, "assess", fail)
    reply = client.post(ASSESSMENT, json={"codes": ["Q90.9"]})
    assert reply.status_code == 500
    assert "KeyError" in caplog.text
    assert "Q90.9" not in caplog.text + reply.text


def test_the_command_listens_on_loopback_logs_nothing_and_stops_cleanly():
    command = [sys.executable, "-m", "febris", "serve", "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        try:
            [address] = re.findall(r"http://127\.0\.0\.1:\d+", run.stdout.readline())
            for codes, status in ((["J47.9"], 200), (["Ann Smith"], 422)):
                reply = httpx.post(f"{address}{ASSESSMENT}?id=7", json={"codes": codes}, timeout=60)
                assert reply.status_code == status
        finally:
            run.send_signal(signal.SIGINT)
        assert (run.stdout.read(), run.wait()) == ("", 0)
