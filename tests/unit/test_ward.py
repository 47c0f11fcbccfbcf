import json
import os
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta

import pytest
from cohort_patients import hour, row, write_events

from febris.errors import InputError
from febris.sepsis import recommend, ward
from febris.sepsis.unit import ward as ward_module
from febris.sepsis.unit.log import AdviceLog
from febris.sepsis.unit.losses import Losses


def patient(subject, *rows, admitted=0, last=100):
    marks = [] if admitted is None else [row("icu_admission", admitted)]
    labs = [row(code, last, 1) for code in ("creatinine", "bilirubin_total", "alt")]
    return [one | {"subject_id": subject} for one in (row("age", None, 60), *marks, *labs, *rows)]


def culture(organism=None, time=60, specimen="blood", **cells):
    return row("culture", time, specimen=specimen, organism=organism, **cells)


UNIT = [
    *patient("covered", row("piperacillin_tazobactam", 70), culture(text="pending")),
    *patient("uncovered", row("ceftriaxone", 61), culture("Pseudomonas aeruginosa")),
    *patient("untreated", row("J18.9", 99)),
    *patient("well", culture(text="no growth", specimen="MRSA screen")),
    *patient("unmarked", row("ciprofloxacin", 30, route="PO"), admitted=None, last=50),
    *patient("transferred", row("icu_discharge", 40), row("icu_admission", 40)),
    *patient("home", row("ceftriaxone", 1), row("icu_discharge", 90)),
    *patient("dead", row("ceftriaxone", 1), row("death", 95), last=90),
    *patient("last year", row("ceftriaxone", -9000), admitted=-9000, last=-8900),
    *patient("last month", row("ceftriaxone", -300), admitted=None, last=-250),
]


@pytest.fixture
def unit(tmp_path):
    return write_events(tmp_path / "unit.csv", UNIT)


def test_current_patients_are_listed_with_the_urgent_first(unit):
    at, beds = ward(unit)
    by_id = {bed.subject_id: bed for bed in beds}
    assert at == hour(100)
    assert set(by_id) == {"covered", "uncovered", "untreated", "well", "unmarked", "transferred"}
    first = beds[0]
    assert (first.subject_id, first.priority, first.drugs) == (
        "uncovered",
        "urgent",
        ["ceftriaxone"],
    )
    assert (first.day_of_therapy, first.cultures[0].result) == (2, "Pseudomonas aeruginosa")
    assert by_id["untreated"].advice.action == "start"
    assert by_id["unmarked"].drugs == ["oral ciprofloxacin"]
    assert [bed.subject_id for bed in beds if bed.silent_since] == ["unmarked"]
    assert [(bed.priority, bed.advice) for bed in beds[-2:]] == [("no_infection", None)] * 2


def test_prophylaxis_is_not_broadened_but_an_allergy_is_urgent(tmp_path):
    allergic = patient("b", row("cefazolin", 95), row("allergy", text="cefazolin hives"))
    rows = [*patient("a", row("cefazolin", 95)), *allergic]
    beds = ward(write_events(tmp_path / "unit.csv", rows)).beds
    assert [(bed.priority, bed.action) for bed in beds] == [
        ("urgent", "change"),
        ("routine", "continue"),
    ]


def test_an_earlier_time_shows_the_unit_as_it_was(unit):
    beds = {bed.subject_id: bed for bed in ward(unit, at=hour(30)).beds}
    assert {"home", "dead"} <= set(beds)
    assert not beds["uncovered"].cultures
    assert not ward(unit, at=hour(-20_000)).beds


def test_the_last_row_counts_and_a_planned_order_does_not_move_the_time(tmp_path):
    rows = [*patient("a", row("meropenem", 102)), *patient("b", row("meropenem", 300))]
    at, beds = ward(write_events(tmp_path / "unit.csv", rows))
    assert at == hour(102)
    assert {bed.subject_id: bed.drugs for bed in beds} == {"a": ["meropenem"], "b": []}


def test_a_date_far_ahead_hides_nobody(tmp_path):
    rows = [*patient("a"), *patient("b", row("death", 9000), admitted=-9000, last=-8900)]
    assert [bed.subject_id for bed in ward(write_events(tmp_path / "unit.csv", rows)).beds] == ["a"]


def test_the_command_gives_each_patients_own_answer(febris, unit):
    status, output, _ = febris("sepsis", "ward", unit, "--json")
    first = json.loads(output.splitlines()[0])
    [alone] = recommend(unit, at=hour(100), subject="uncovered")
    assert (status, first["advice"]) == (0, json.loads(json.dumps(alone.to_json())))
    assert "1 urgent" in febris("sepsis", "ward", unit)[1]


def listed(tmp_path, *rows, **options):
    return ward(write_events(tmp_path / "unit.csv", [*UNIT, *rows]), **options)


def of(subject, *rows):
    return [one | {"subject_id": subject} for one in rows]


def lines(listed):
    return {bed.subject_id: (bed.headline, bed.drugs, bed.day_of_therapy) for bed in listed.beds}


@pytest.mark.parametrize(
    "strays",
    [
        of("covered", row("creatinine", 100 + 24 * 366, 1.1)),
        of("covered", row("creatinine", 100 + 26, 1.1)),
        of("covered", row("icu_discharge", 100 + 48)),
        of("covered", row("death", 100 + 24 * 30)),
        of("covered", row("meropenem", 100 + 24 * 366)),
        of("covered", *(row("sbp", 9000 + hours, 110) for hours in range(0, 100, 4))),
        of("covered", row("alt", 9000, 30), row("alt", 18_000, 30)),
        [*of("covered", row("alt", 9000, 30)), *of("untreated", row("alt", 9000, 30))],
    ],
)
def test_a_mistyped_or_planned_date_is_named_and_moves_nothing(tmp_path, strays):
    before, after = listed(tmp_path), listed(tmp_path, *strays)
    assert (after.at, lines(after)) == (before.at, lines(before))
    noticed = {bed.subject_id: bed.notices for bed in after.beds if bed.notices}
    assert set(noticed) == {one["subject_id"] for one in strays}
    assert strays[0]["code"].replace("_", " ") in noticed["covered"][0].message


def test_the_only_patients_mistyped_year_is_named(tmp_path):
    rows = patient("a", row("cefepime", 90), row("alt", 9000, 30))
    at, [bed] = ward(write_events(tmp_path / "unit.csv", rows))
    assert (at, bed.drugs, len(bed.notices)) == (hour(100), ["cefepime"], 1)


def test_a_patient_who_was_marked_as_uncharted_for_days_lapses_quietly(tmp_path):
    losses, log = Losses(), tmp_path / "log.sqlite"
    for last in (210, 220):
        rows = [one for name in "abcde" for one in patient(name, last=last)]
        after = losses.marked(listed(tmp_path, *rows, log=log))
        assert ("unmarked" in lines(after), after.warnings) == (last < 50 + 7 * 24, [])


def test_a_patient_whose_only_rows_are_mistyped_is_named(tmp_path):
    after = listed(tmp_path, *patient("new", admitted=9000, last=9001))
    assert after.at == hour(100)
    assert any("new (icu admission of" in warning for warning in after.warnings)


def test_in_a_unit_that_is_charted_hourly_a_jump_of_half_a_day_is_mistyped(tmp_path):
    pulse = [row("sbp", hours, 110) for hours in range(40, 101)]
    rows = [one for name in "abc" for one in patient(name, *pulse)] + of("a", row("alt", 113, 30))
    assert ward(write_events(tmp_path / "unit.csv", rows)).at == hour(100)


@pytest.mark.parametrize(
    ("rows", "hours"),
    [
        (of("well", row("creatinine", 123, 1)), 123),
        (of("well", row("allergy", 102, text="penicillin")), 102),
        (of("well", row("icu_discharge", 103)), 103),
        (
            [
                one
                for name in ("covered", "uncovered", "well")
                for one in of(name, row("alt", 170, 9))
            ],
            170,
        ),
    ],
)
def test_what_is_really_charted_moves_the_time(tmp_path, rows, hours):
    assert listed(tmp_path, *rows).at == hour(hours)


def test_a_culture_under_a_mistyped_code_is_marked(tmp_path):
    mistyped = row("cultre", 99, specimen="blood", organism="Escherichia coli")
    [bed] = [b for b in listed(tmp_path, *of("well", mistyped)).beds if b.subject_id == "well"]
    assert bed.priority == "review"
    assert "No sign" not in bed.headline
    assert "Escherichia coli" in bed.notices[0].message


@pytest.mark.parametrize(
    "line", ["{},2031-13-45,culture", "{},0031-01-01,icu_discharge", "{},31/31/31,meropenem"]
)
def test_an_unreadable_row_marks_its_bed_and_refuses_no_small_unit(tmp_path, line):
    sound = "subject_id,time,code\n" + "".join(f"{n},2031-03-16,icu_admission\n" for n in "abc")
    (path := tmp_path / "unit.csv").write_text(sound + line.format("b"))
    assert [bed.subject_id for bed in ward(path).beds if bed.notices] == ["b"]
    path.write_text(sound + line.format("b")[:6])
    assert "cut short" in ward(path).warnings[0]
    path.write_text(sound + "\n".join(map(line.format, "ab")))
    with pytest.raises(InputError, match="row 5"):
        ward(path)


def test_a_planned_discharge_in_a_live_feed_waits_for_its_time(tmp_path):
    times = [f"{datetime.now() + timedelta(hours=hours):%Y-%m-%d %H:%M}" for hours in (-2, 5)]
    rows = f"subject_id,time,code\na,{times[0]},icu_admission\na,{times[1]},icu_discharge\n"
    (path := tmp_path / "unit.csv").write_text(rows)
    assert "icu discharge" in ward(path).beds[0].notices[0].message


def test_resistance_is_listed_with_the_organism(tmp_path):
    cells = {"specimen": "blood", "organism": "Staphylococcus aureus"}
    rows = [
        culture(cells["organism"]),
        row("susceptibility", 60, text="R", antibiotic="oxacillin", **cells),
    ]
    [bed] = ward(write_events(tmp_path / "unit.csv", patient("a", *rows))).beds
    assert bed.cultures[0].result == "Staphylococcus aureus (MRSA)"


@pytest.mark.parametrize("step", ["snapshot_of", "has_sign_of_infection"])
def test_an_exception_for_one_patient_costs_only_that_bed(tmp_path, monkeypatch, caplog, step):
    sound, real = lines(listed(tmp_path)), getattr(ward_module, step)

    def failing(first, *others):
        if (subject := getattr(first, "record", first).subject_id) == "untreated":
            raise KeyError(subject)
        return real(first, *others)

    monkeypatch.setattr(ward_module, step, failing)
    after = listed(tmp_path)
    [failed] = [bed for bed in after.beds if bed.problem]
    assert (failed.subject_id, failed.priority) == ("untreated", "urgent")
    assert lines(after) == sound | {"untreated": (failed.headline, [], None)}
    assert "KeyError" in caplog.text and "untreated" not in caplog.text


def test_a_feed_is_as_old_as_its_files_or_its_newest_row(tmp_path):
    def written(ago):
        path = tmp_path / "feed.csv"
        path.write_text(f"subject_id,time,code\na,{datetime.now() - ago:%Y-%m-%d %H:%M},cefepime\n")
        return path

    assert ward(written(timedelta(hours=1))).warnings == []
    assert "nothing new for 51 h" in ward(written(timedelta(hours=51))).warnings[0]
    assert ward(written(timedelta(hours=51)), at=datetime.now()).warnings == []
    os.utime(path := written(-timedelta(days=900)), (time.time() - 2 * 86_400,) * 2)
    assert "nothing new for 48 h" in ward(path).warnings[0]


def test_a_silent_run_logs_shows_nothing_and_knows_who_has_vanished(febris, tmp_path, unit):
    log = tmp_path / "log.sqlite"
    assert febris("sepsis", "ward", unit, "--silent")[0] == 2
    for _ in range(2):
        assert febris("sepsis", "ward", unit, "--log", log, "--silent", "--json")[:2] == (0, "")
    with closing(sqlite3.connect(log)) as database:
        logged = database.execute("SELECT subject_id, shown FROM advice ORDER BY 1").fetchall()
    assert logged == [(name, 0) for name in ("covered", "uncovered", "unmarked", "untreated")]

    kept = [one for one in UNIT if one["subject_id"] != "uncovered"]
    after = ward(write_events(unit, kept + of("well", row("icu_discharge", 101))), log=log)
    assert [bed.subject_id for bed in after.beds if bed.is_missing] == ["uncovered"]
    assert "well" not in lines(after)


def test_lost_rows_are_named_for_a_day_but_not_old_results_or_corrections(tmp_path):
    def read(*rows, last=200):
        path = write_events(
            tmp_path / "unit.csv", patient("a", *rows, last=200) + of("a", row("sbp", last, 99))
        )
        return [notice.message for notice in losses.marked(ward(path)).beds[0].notices]

    losses, drug = Losses(), row("cefepime", 10)
    assert read(drug, row("alt", 20, 30), row("alt", 190, 30)) == []
    assert read(drug, row("alt", 191, 35)) == []
    for last in (200, 220):
        assert "lost 1 row: cefepime" in read(row("alt", 191, 35), last=last)[0]
    assert read(row("alt", 191, 35), last=225) == []


def test_a_log_that_cannot_be_written_does_not_cost_the_list(tmp_path):
    log = AdviceLog(tmp_path / "log.sqlite")
    log.file.path.unlink()
    after = listed(tmp_path, log=log)
    assert lines(after) == lines(listed(tmp_path))
    assert "not in the log" in after.log_problem
