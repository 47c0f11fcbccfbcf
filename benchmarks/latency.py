"""How quickly `febris serve` answers on loopback: alone, and to 20 clients at once.

    git worktree add ../earlier COMMIT
    python -m benchmarks.latency ../earlier

compares with another commit, on one model that it trains. Run nothing else meanwhile.

Every patient has an id and a last ALT of their own, and an answer must show both and no other's.
The patients and the model are simulated; the model has the default size and a short training.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np

from benchmarks.against import HERE, checkout_at, environment_of
from benchmarks.tables import table

CLIENTS = 20
STAYS = (24, 7 * 24, 90 * 24)
HOURLY = {"sofa": 6, "sbp": 110, "dbp": 60}
DAILY = {"creatinine": 1.0, "bilirubin_total": 0.8, "alt": 40, "platelets": 200, "bun": 20}
FIRST_ALT = 7000  # above the limit, so that every answer quotes it
LOINC = {"sofa": "96790-1", "sbp": "8480-6", "dbp": "8462-4", "creatinine": "2160-0"}
LOINC |= {"bilirubin_total": "1975-2", "alt": "1742-6", "platelets": "777-3", "bun": "3094-0"}


class Question(NamedTuple):
    path: str
    body: bytes
    alt: int


class Figures(NamedTuple):
    way: str
    stay: str
    rows: int
    alone_ms: float
    median_ms: float
    slow_ms: float
    per_second: float
    requests: int
    errors: int
    mixed_up: int


def run(quick: bool) -> str:
    with tempfile.TemporaryDirectory() as folder:
        model = model_in(Path(folder), HERE)
        with serving(model, HERE) as client:
            rows = list(measure(client, STAYS[:1] if quick else STAYS, 1 if quick else 5))
    header = ["way in", "stay", "rows", "alone, median ms", f"{CLIENTS} clients, median ms"]
    header += ["95th centile ms", "answers/s", "requests", "errors", "mixed up"]
    return table(header, [[row.way, row.stay, *map(round, row[2:])] for row in rows])


def compare(other: Path, model: Path, rounds: int) -> str:
    """Both servers run, and take turns at each row."""
    with serving(model, HERE) as ours, serving(model, other) as theirs:
        time.sleep(3)  # Helper processes that are still starting would slow the first row.
        pairs = zip(measure(theirs, STAYS, rounds), measure(ours, STAYS, rounds), strict=True)
        rows = [
            [
                now.way,
                now.stay,
                *(f"{ms:.1f}" for ms in (then.alone_ms, now.alone_ms)),
                *(f"{rate:.1f}" for rate in (then.per_second, now.per_second)),
                f"{now.per_second / then.per_second:.2f}",
                sum(one.errors + one.mixed_up for one in (then, now)),
            ]
            for then, now in pairs
        ]
    header = ["way in", "stay", "other alone, ms", "here alone, ms", "other, answers/s"]
    return table([*header, "here, answers/s", "times as many", "wrong answers"], rows)


def measure(client: httpx.Client, stays: tuple[int, ...], rounds: int) -> Iterator[Figures]:
    for way, question_of in (("page", for_page), ("REST", for_rest), ("CDS Hooks", for_hooks)):
        for hours in stays:
            records = [record(number, hours) for number in range(CLIENTS)]
            questions = [question_of(client, events) for events in records]
            alone = [ask(client, question) for question in questions]
            with ThreadPoolExecutor(CLIENTS) as pool:
                started = time.perf_counter()
                together = list(pool.map(lambda q: ask(client, q), questions * rounds))
                rate = len(together) / (time.perf_counter() - started)
            times = [np.array([taken for taken, _ in run]) * 1000 for run in (alone, together)]
            figures = [np.median(times[0]), *np.percentile(times[1], [50, 95]), rate]
            faults = [fault for _, fault in alone + together]
            counts = [len(faults), faults.count("error"), faults.count("mixed up")]
            yield Figures(way, f"{hours // 24} d", len(records[0]), *figures, *counts)


def ask(client: httpx.Client, question: Question) -> tuple[float, str | None]:
    started = time.perf_counter()
    reply = client.post(question.path, content=question.body)
    taken = time.perf_counter() - started
    if reply.status_code != 200:
        return taken, "error"
    values = set(re.findall(r"ALT (?:is|was) (\d+) U/L", reply.text.replace(",", "")))
    ids = set(re.findall(r"patient-(\d+)", reply.text))
    return taken, None if values == values | ids == {str(question.alt)} else "mixed up"


def record(number: int, hours: int) -> list[dict[str, Any]]:
    """A stay that runs up to now, with its own ALT last."""
    now, random = datetime.now().astimezone().replace(microsecond=0), np.random.default_rng(number)
    rows = []
    for hour in range(hours + 1):
        for code, usual in (HOURLY | (DAILY if hour % 24 == 0 else {})).items():
            value = round(usual * random.uniform(0.9, 1.1), 0 if code == "sofa" else 2)
            rows.append((now - timedelta(hours=hours - hour, minutes=5), code, value))
    rows.append((now, "alt", alt := FIRST_ALT + number))
    return [
        {
            "subject_id": f"patient-{alt}",
            "time": at.isoformat(),
            "code": code,
            "numeric_value": value,
        }
        for at, code, value in rows
    ]


def _question(path: str, body: dict[str, Any], events: list[dict[str, Any]]) -> Question:
    return Question(path, json.dumps(body).encode(), events[-1]["numeric_value"])


def for_rest(_: httpx.Client, events: list[dict[str, Any]]) -> Question:
    return _question("/api/sepsis/advice", {"events": events}, events)


def for_page(client: httpx.Client, events: list[dict[str, Any]]) -> Question:
    """The file is opened once; what is timed is each answer after that."""
    lines = [events[0], *(row.values() for row in events)]
    file = "\n".join(",".join(map(str, line)) for line in lines)
    opened = client.post("/sepsis/upload", content=file, headers={"X-Suffix": "csv"}).json()
    return _question("/sepsis/advice", {"record": opened["record"], "at": opened["at"]}, events)


def for_hooks(client: httpx.Client, events: list[dict[str, Any]]) -> Question:
    service, subject = client.get("/cds-services").json()["services"][0], events[0]["subject_id"]
    entries = [
        {
            "resource": {
                "resourceType": "Observation",
                "status": "final",
                "subject": {"reference": f"Patient/{subject}"},
                "code": {"coding": [{"system": "http://loinc.org", "code": LOINC[row["code"]]}]},
                "effectiveDateTime": row["time"],
                "valueQuantity": {"value": row["numeric_value"]},
            }
        }
        for row in events
    ]
    observations = {"observations": {"resourceType": "Bundle", "entry": entries}}
    call = {"hook": service["hook"], "hookInstance": subject, "context": {"patientId": subject}}
    prefetch = dict.fromkeys(service["prefetch"]) | observations
    return _question(f"/cds-services/{service['id']}", call | {"prefetch": prefetch}, events)


def model_in(folder: Path, checkout: Path) -> Path:
    for words in (
        "simulate --patients 100 --out events.parquet",
        "prepare events.parquet --out cohort",
        "train cohort --out model --epochs 1",
    ):
        command = [sys.executable, "-m", "febris", "sepsis", *words.split()]
        subprocess.run(
            command, cwd=folder, env=environment_of(checkout), check=True, capture_output=True
        )
    return folder / "model"


@contextmanager
def serving(model: Path, checkout: Path) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "febris", "serve", "--port", "0", "--model", str(model)]
    environment = environment_of(checkout)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            ready = next(line for line in server.stderr or () if "is ready at" in line)
            [address] = re.findall(r"http://\S+", ready)
            headers = {"Content-Type": "application/json"}
            limits = httpx.Limits(keepalive_expiry=2)  # The server drops an idle one after 5 s.
            with httpx.Client(
                base_url=address, headers=headers, timeout=120, limits=limits
            ) as client:
                yield client
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.latency", description=__doc__)
    parser.add_argument(
        "checkout", type=checkout_at, help="a folder with another commit's src/febris"
    )
    parser.add_argument("--model", type=Path, help="one that both can open, to save the training")
    parser.add_argument("--rounds", type=int, default=20, help="requests a client (%(default)s)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        other = options.checkout
        print(compare(other, options.model or model_in(Path(folder), other), options.rounds))


if __name__ == "__main__":
    main()
