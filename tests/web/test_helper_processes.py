"""The server's helper processes give its own answers, share its log, and end with it."""

import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from fhir_resources import bundle, order, when
from hook_calls import INJURED, VIEW, call_for
from starlette.testclient import TestClient

from febris.sepsis.forecast import Model
from febris.sepsis.unit.log import AdviceLog
from febris.web import Tools, create_app

MODEL = Path(__file__).parents[1] / "stored" / "model-3"
RECORD = [*INJURED, order("Vancomycin")]


def wait_until(is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return {int(child) for one in lists for child in one.read_text().split()}


def answers(client):
    opened = client.post("/sepsis/open", json={"example": 0}).json()
    calls = [
        ("/sepsis/advice", {"record": opened["record"], "at": opened["at"]}),
        ("/api/sepsis/advice", {"fhir": bundle(*RECORD)}),
        ("/api/sepsis/advice", {"events": [{"subject_id": "1"}]}),
        ("/api/immune/assessment", {"codes": ["J47.9"], "age": 6}),
    ]
    replies = (client.post(path, json=body) for path, body in calls)
    return [(reply.status_code, reply.headers["cache-control"], reply.text) for reply in replies]


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the helpers in /proc.")
def test_helpers_answer_as_the_server_does_and_those_that_die_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("FEBRIS_WORKERS", "2")
    app = create_app(Tools(Model.load(MODEL), log=(log := AdviceLog(tmp_path / "log.db"))))
    client, pool = TestClient(app, base_url="http://localhost"), app.state.pool
    alone, others = answers(client), children_of(os.getpid())
    assert [status for status, *_ in alone] == [200, 200, 422, 200]
    with pool.with_helpers():
        wait_until(lambda: pool._idle.qsize() == 2)
        with monkeypatch.context() as patch, ThreadPoolExecutor(6) as callers:
            patch.delattr(Tools, "advise")  # So only a helper can give advice.
            assert answers(client) == alone
            path, call = f"/cds-services/{VIEW}", call_for(client, VIEW, RECORD)
            replies = list(callers.map(lambda _: client.post(path, json=call).json(), range(6)))
        [card] = {reply["cards"][-1]["uuid"] for reply in replies}
        assert len(log.file.rows("SELECT * FROM advice")) == 1
        declined = {"card": card, "outcome": "overridden", "outcomeTimestamp": when(0)}
        client.post(f"{path}/feedback", json={"feedback": [declined]})
        assert card not in client.post(path, json=call).text
        for helper in children_of(os.getpid()) - others:
            os.kill(helper, signal.SIGKILL)
        assert answers(client) == alone
        wait_until(lambda: pool._idle.qsize() == 2)
        monkeypatch.delattr(Tools, "advise")
        assert answers(client) == alone
    assert children_of(os.getpid()) <= others


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the helpers in /proc.")
def test_a_signal_ends_the_helpers_too():
    command = [sys.executable, "-m", "febris", "serve", "--port", "0"]
    environment = os.environ | {"FEBRIS_WORKERS": "2"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            [address] = re.findall(r"http://\S+", server.stderr.readline())
            assert httpx.get(f"{address}/api/status", timeout=60).status_code == 200
            helpers = children_of(server.pid)
        finally:
            server.terminate()
        assert (server.stderr.read(), server.wait()) == ("", 0)
    assert len(helpers) == 2
    assert not any(Path(f"/proc/{pid}").exists() for pid in helpers)
