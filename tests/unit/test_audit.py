"""The audit, against patients worked out by hand and against plain SQL on real stays."""

import json
import random
import sqlite3
import statistics
from collections import Counter
from contextlib import closing
from datetime import datetime

import duckdb
import pyarrow as pa
import pytest
from bedside import admitted, culture, flat, labs, record_of, row, when

from febris import read_records
from febris.sepsis.advice import advise
from febris.sepsis.evaluation.audit import audit
from febris.sepsis.unit.items import DECLINE_REASONS
from febris.sepsis.unit.log import AdviceLog
from febris.sepsis.unit.reviews import replay

MRSA = culture("Staphylococcus aureus", hour=1, seen=30, oxacillin="R", vancomycin="S")
E_COLI = culture("Escherichia coli", hour=1, seen=30, cefepime="S", ceftriaxone="S")
PATIENTS = {
    "quick": [row(0, "cefepime", until=41), *MRSA, row(41, "vancomycin")],
    "slow": [row(0, "cefepime", until=70), *MRSA, row(70, "vancomycin")],
    "left": [row(0, "cefepime"), *MRSA, row(40, "icu_discharge")],
    "covered": [row(0, "ceftriaxone"), *E_COLI],
    "untreated": [*culture("Escherichia coli", hour=1, seen=2, ceftriaxone="S")],
}


def rows_of(name):
    results = [labs(hour) for hour in range(0, 41 if name == "left" else 97, 12)]
    return [one | {"subject_id": name} for one in flat([admitted(), *results, PATIENTS[name]])]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A ward that is read at these hours. It misses its third calendar day."""
    folder = tmp_path_factory.mktemp("audit")
    log, records = AdviceLog(folder / "log.db"), [record_of(rows_of(name)) for name in PATIENTS]
    for hour in (3, 9, 15, 21, 27, 33, 39, 75):
        present = [one for one in records if hour < 40 or one.subject_id != "left"]
        log.note_feed(when(hour), [one.subject_id for one in present])
        quick, slow, *_ = log.remember([advise(one, at=when(hour)) for one in present])
        if hour == 33:
            alerts = [
                next(i for i in own if i.kind == "uncovered_pathogen") for own in (quick, slow)
            ]
            log.respond(alerts[0].id, "deferred", "Lee", when(hour))
            log.respond(alerts[0].id, "accepted", "Lee", when(hour))
            log.respond(alerts[1].id, "declined", "Lee", when(hour), reason="record_wrong")
    rows = [one for name in PATIENTS for one in rows_of(name)]
    columns = {name for one in rows for name in one}
    source = pa.table({name: [one.get(name) for one in rows] for name in columns})
    return audit(log.file.path, source, folder / "audit"), folder


def test_cover_is_of_advice_that_did_not_know_the_result(audited):
    cover = audited[0]["cover"]
    assert (cover["infections"], cover["judged"]) == (5, 4)
    assert cover["left_out"] == {"result_known": 1}
    assert (cover["advice"]["count"], cover["given"]["count"]) == (1, 1)


def test_a_mismatch_is_timed_to_the_next_new_drug(audited):
    mismatches = audited[0]["mismatches"]
    assert mismatches["treatment_changed"] == 2
    assert mismatches["hours"]["median"] == (8 + 37) / 2


def test_advice_is_followed_only_in_time_and_unknown_if_the_patient_left(audited):
    change = next(one for one in audited[0]["followed"]["by_kind"] if one["kind"] == "change")
    assert (change["followed"], change["not_followed"], change["unknown"]) == (1, 1, 1)


def test_the_last_response_counts(audited):
    alert = next(one for one in audited[0]["acceptance"] if one["kind"] == "uncovered_pathogen")
    assert (alert["accepted"], alert["declined"], alert["deferred"]) == (1, 1, 0)
    assert (alert["share"]["value"], alert["reasons"]) == (0.5, {"record_wrong": 1})


def test_a_gap_is_found_and_its_days_are_no_bed_days(audited):
    feed, alerts = audited[0]["feed"], audited[0]["alerts"]
    assert feed["longest"] == [
        {"from": "2031-03-15T21:00:00", "to": "2031-03-17T09:00:00", "hours": 36}
    ]
    assert alerts["bed_days"] == 4 * 3 + 2


def test_the_report_names_no_patient_and_no_clinician(audited):
    for path in (audited[1] / "audit").iterdir():
        assert not any(name in path.read_text() for name in ("quick", "untreated", "Lee"))
    assert "The record is wrong or incomplete: 1" in (audited[1] / "audit/report.html").read_text()


def test_a_missing_empty_or_unrelated_log_is_refused(audited, febris, tmp_path):
    (source := tmp_path / "other.csv").write_text(
        "subject_id,time,code\n9,2031-01-01,icu_admission"
    )
    AdviceLog(tmp_path / "empty.db")
    for log, told in (
        (tmp_path / "absent.db", "no such log"),
        (tmp_path / "empty.db", "no advice yet"),
        (source, "not a febris advice log"),
        (audited[1] / "log.db", "none of the patients"),
    ):
        status, _, errors = febris("sepsis", "audit", log, source, "--out", tmp_path / "out")
        assert (status, told in errors) == (2, True), errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty.db", "other.csv"]


_RAISED = """
WITH numbered AS (
    SELECT *, row_number() OVER (PARTITION BY subject_id, answer ->> 'stay_id' ORDER BY at) AS n
    FROM advice
), alerts AS (
    SELECT subject_id, answer ->> 'stay_id' AS stay, n, at,
        kind, rule, urgency, instr('info warning critical', urgency) AS level
    FROM numbered JOIN items ON advice_id = numbered.id WHERE urgency IS NOT NULL
)
SELECT subject_id, stay, at, kind, urgency FROM alerts AS now WHERE NOT EXISTS (
    SELECT 1 FROM alerts AS was
    WHERE (was.subject_id, was.stay, was.n + 1, was.kind, was.rule)
        = (now.subject_id, now.stay, now.n, now.kind, now.rule) AND was.level >= now.level
)"""
_DRUGS_TO_START = """
SELECT advice.id, answer ->> 'stay_id', at, drug.value
FROM items JOIN advice ON advice.id = advice_id, json_each(answer, '$.recommended') AS drug
WHERE kind = 'start' AND items.id = first_id
    AND drug.type = 'text'
    AND drug.value NOT IN (SELECT value FROM json_each(answer, '$.running'))"""
_LAST_RESPONSES = """
SELECT kind, outcome, count(*) FROM responses JOIN items ON items.id = item_id
WHERE responses.id IN (
    SELECT max(responses.id) FROM responses JOIN items ON items.id = item_id GROUP BY first_id
) GROUP BY kind, outcome"""


def test_a_replay_of_the_mimic_demo_agrees_with_plain_sql(open_data, febris, tmp_path):
    demo, chance = open_data / "icu" / "mimic-iv-demo", random.Random(0)
    events = tmp_path / "events.parquet"
    assert febris("convert", demo, "--out", events)[0] == 0
    log = AdviceLog(tmp_path / "log.db")
    for review in (one for record in read_records(events) for one in replay(record)):
        for item in log.remember([review.advice], channel="replay")[0]:
            if item.is_open and item.kind not in ("continue", "none") and chance.random() < 0.3:
                outcome = chance.choice(["accepted", "declined", "deferred"])
                reason = chance.choice(list(DECLINE_REASONS))
                log.respond(item.id, outcome, "Made up", review.advice.at, reason=reason)
    assert febris("sepsis", "audit", log.file.path, events, "--out", tmp_path / "audit")[0] == 0
    metrics = json.loads((tmp_path / "audit" / "metrics.json").read_text())
    with closing(sqlite3.connect(log.file.path)) as database:
        raised, responses, [totals], firsts, starts = (
            database.execute(query).fetchall()
            for query in (
                _RAISED,
                _LAST_RESPONSES,
                "SELECT count(*), count(DISTINCT subject_id) FROM advice",
                "SELECT answer ->> 'stay_id', min(at) FROM advice GROUP BY 1",
                _DRUGS_TO_START,
            )
        )
    assert totals == (metrics["log"]["advice"], metrics["log"]["patients"])
    alerts = metrics["alerts"]
    assert {kind: one["raised"] for kind, one in alerts["by_kind"].items()} == Counter(
        one[3] for one in raised
    )
    assert {(kind, outcome): count for kind, outcome, count in responses} == {
        (one["kind"], outcome): one[outcome]
        for one in metrics["acceptance"]
        for outcome in ("accepted", "declined", "deferred")
        if one[outcome]
    }

    records = duckdb.connect()
    records.execute(f"""CREATE TABLE stays AS
        SELECT stay_id::TEXT AS stay, subject_id, least(outtime, deathtime) AS outtime
        FROM '{demo}/icu/icustays.csv.gz'
        JOIN '{demo}/hosp/admissions.csv.gz' USING (subject_id, hadm_id)""")
    records.register("firsts", pa.table(list(zip(*firsts, strict=True)), names=["stay", "first"]))
    [(bed_days,)] = records.sql("""SELECT count(DISTINCT (subject_id, day))
        FROM stays JOIN firsts USING (stay),
        unnest(generate_series(first::DATE, outtime::DATE, INTERVAL 1 DAY)) AS _(day)""").fetchall()
    assert alerts["bed_days"] == bed_days
    records.register(
        "starts", pa.table(list(zip(*starts, strict=True)), names=["id", "stay", "time", "drug"])
    )
    [(advised, followed)] = records.sql(f"""SELECT count(*), count(*) FILTER (is_followed) FROM (
        SELECT bool_and(EXISTS (
            FROM '{events}' AS given WHERE given.subject_id = stays.subject_id::TEXT AND code = drug
                AND given.time - starts.time::TIMESTAMP BETWEEN INTERVAL 0 HOUR AND INTERVAL 1 DAY
        )) AS is_followed FROM starts JOIN stays USING (stay) GROUP BY id)""").fetchall()
    start = next(one for one in metrics["followed"]["by_kind"] if one["kind"] == "start")
    assert (start["advised"], start["followed"]) == (advised, followed)
    next_drug = f"""SELECT epoch(min(time) - $at) / 3600 FROM '{events}' AS events, stays
        WHERE stay = $stay AND events.subject_id = stays.subject_id::TEXT
            AND route IN ('systemic', 'enteral') AND time BETWEEN $at AND outtime
            AND code NOT IN (
                SELECT code FROM '{events}' WHERE subject_id = events.subject_id
                    AND time < $at AND end_time > $at - INTERVAL 2 DAY)"""
    hours = [
        records.execute(next_drug, {"stay": stay, "at": datetime.fromisoformat(at)}).fetchone()[0]
        for stay, at in {one[1:3] for one in raised if one[3] == "uncovered_pathogen"}
    ]
    changed, mismatches = [one for one in hours if one is not None], metrics["mismatches"]
    assert (len(hours), len(changed)) == (mismatches["flagged"], mismatches["treatment_changed"])
    assert mismatches["hours"]["median"] == pytest.approx(statistics.median(changed), abs=0.01)
