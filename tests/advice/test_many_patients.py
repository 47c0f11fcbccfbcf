"""`recommend` and `replay` over many patients: shards, one patient's failure, and comparisons."""

import json
import pickle
import sqlite3
from contextlib import closing
from functools import partial

import pyarrow.parquet as pq
import pytest

from febris import InputError, sepsis
from febris.cli import answers
from febris.io import workers
from febris.sepsis.simulation import simulate, write_events
from febris.sepsis.unit import patients

HEADER = "subject_id,time,code,numeric_value,text_value\n"


def patient(name, *rows):
    usual = [",age,60,", ",sex,,male", "01 06:00,icu_admission,,", "01 06:00,sepsis_onset,,"]
    usual += ["01 06:00,sofa,6,", "01 06:00,infection_source,,urine", "04 08:00,sofa,6,"]
    return "".join(f"{name},{'' if r[0] == ',' else '2031-03-'}{r}\n" for r in (*usual, *rows))


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    write_events(simulate(10, hours=60), path := tmp_path_factory.mktemp("many") / "all.parquet")
    return path


def in_a_helper(job, shards):
    """As `map_shards`, but this process waits, so that a helper does every shard."""
    with workers.helper_process() as ask:
        yield from ask(pickle.dumps(job), list(shards))


@pytest.mark.parametrize(
    "words", ["recommend", "recommend --json --explain", "replay --json", "replay --compare"]
)
def test_a_helper_prints_what_this_process_does(febris, hospital, tmp_path, monkeypatch, words):
    (site := tmp_path / "site.toml").write_text('[[formulary]]\ndrug="vancomycin"\noffered=false')
    command, *options = words.split()
    run = partial(febris, "sepsis", command, hospital, "--site", site, *options)
    monkeypatch.setenv("FEBRIS_WORKERS", "1")
    status, alone, _ = run()
    monkeypatch.setattr(answers, "map_shards", in_a_helper)
    assert run()[:2] == (0, alone)
    assert (status, len(alone) > 1000) == (0, True)


def test_a_helper_forecasts_as_this_process_does(febris, tiny_model, monkeypatch):
    cohort, model = tiny_model
    run = partial(febris, "sepsis", "recommend", cohort, "--model", model, "--json")
    alone = run()[1]
    monkeypatch.setattr(answers, "map_shards", in_a_helper)
    assert run()[1] == alone
    assert '"mean":[' in alone


def test_one_patients_failure_is_theirs_alone(febris, hospital, monkeypatch, caplog):
    first, second, *others = [one.subject_id for one in sepsis.recommend(hospital)]
    errors = {first: InputError("Check the dates."), second: KeyError("a patient's words")}

    def snapshot_of(record, *given, real=patients.snapshot_of):
        if record.subject_id in errors:
            raise errors[record.subject_id]
        return real(record, *given)

    monkeypatch.setattr(patients, "snapshot_of", snapshot_of)
    status, out, warnings = febris("sepsis", "recommend", hospital, "--json")
    lines = list(map(json.loads, out.splitlines()))
    assert (status, [one["subject_id"] for one in lines]) == (0, [first, second, *others])
    assert (lines[0]["action"], lines[0]["problem"]) == (None, "Check the dates.")
    assert f"Patient '{second}' has no advice. febris failed (KeyError)" in warnings
    assert "patient's words" not in out + warnings + caplog.text
    alone = febris("sepsis", "recommend", hospital, "--subject", first)
    assert alone == (2, "", "febris: Check the dates.\n")
    assert [one.subject_id for one in sepsis.recommend(pq.read_table(hospital))] == others


def test_a_comparison_names_only_those_whose_advice_an_edit_changes(febris, tmp_path):
    rows = patient("treated", "01 06:00,ceftriaxone,,") + patient("waiting")
    (source := tmp_path / "unit.csv").write_text(HEADER + rows)
    (site := tmp_path / "site.toml").write_text('[[formulary]]\ndrug="ceftriaxone"\noffered=false')
    (alike := tmp_path / "alike.toml").write_text('[[formulary]]\ndrug="linezolid"\noffered=false')
    compare = partial(febris, "sepsis", "replay", source, "--site")
    changes = list(map(json.loads, compare(site, "--compare", "--json")[1].splitlines()))
    waiting = [one for one in changes if one["subject_id"] == "waiting"]
    assert len(waiting) == 3  # at onset, and after 48 and 72 hours
    assert all("ceftriaxone" in one["before"]["recommended"] for one in waiting)
    assert not any("ceftriaxone" in one["after"]["recommended"] for one in waiting)
    nothing = "The edits change 0 of 6 reviews, for 0 of 2 patients.\n"
    assert compare(alike, "--compare")[1] == compare(site, "--compare", site)[1] == nothing
    assert febris("sepsis", "replay", source, "--compare")[0] == 2


def test_a_replay_fills_a_silent_log_once(febris, tmp_path):
    (source := tmp_path / "unit.csv").write_text(HEADER + patient("1", "02 06:00,ceftriaxone,,"))
    log, written = tmp_path / "log.db", []
    for _ in range(2):
        assert febris("sepsis", "replay", source, "--log", log)[0] == 0
        written.append(log.read_bytes())
    with closing(sqlite3.connect(log)) as database:
        entries = database.execute(
            "SELECT channel, shown, answer ->> 'action' FROM advice"
        ).fetchall()
    assert (entries[0], len(entries) > 1, written[0]) == (("replay", 0, "start"), True, written[1])
