import csv
import random
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest
from immune_records import read_screened, write_patients

from febris import InputError
from febris.immune import Network, record_review, screen
from febris.immune.population.reviews import undo_review
from febris.site import SHIPPED

STORED = Path(__file__).parents[1] / "stored"
DECEMBER = date(2029, 12, 2)
CLINIC = """subject_id,time,code,numeric_value
dead,2029-12-01,age,0.3
dead,2029-12-01,B59,
dead,2029-12-02,death,
gone,2012-04-01,age,0.3
gone,2012-04-01,B59,
adult,2029-12-01,age,30
adult,2029-12-01,B59,
infant,2029-12-01,age,0.3
infant,2029-12-01,lymphocytes,1.8
known,2029-10-01,D83.9,
known,2029-11-01,D83.9,
known,2029-11-01,A39.0,
=lungs,2029-06-01,J47.9,
liver,2029-07-01,K75.0,
liver,2029-03-01,J18.9,
well,2029-12-01,Z00.129,
"""


@pytest.fixture
def run(tmp_path):
    def run(name, *later_rows, without="nobody", **options):
        rows = [row for row in CLINIC.splitlines() if not row.startswith(without)]
        (tmp_path / "events.csv").write_text("\n".join([*rows, *later_rows]))
        result = screen(tmp_path / "events.csv", tmp_path / name, **options)
        with (tmp_path / name).open(errors="replace") as file:
            return result, name.endswith(".csv") and {
                r["subject_id"]: r for r in csv.DictReader(file)
            }

    return run


def column(rows, name):
    return {subject: row[name] for subject, row in rows.items() if row[name] not in ("", "false")}


def test_urgent_living_children_come_first_and_the_unreachable_last(run):
    result, rows = run("list.csv")
    assert list(rows) == ["infant", "liver", "'=lungs", "known", "well", "adult", "dead", "gone"]
    standings = {"known": "diagnosed", "adult": "adult", "dead": "dead", "gone": "long_gone"}
    assert column(rows, "standing") == standings
    assert list(column(rows, "on_list")) == ["infant", "liver", "'=lungs"]
    assert (result.on_list, result.urgent, result.possible_scid) == (3, 1, 1)
    assert rows["liver"]["last_seen"] == "2029-07-01"
    assert rows["liver"]["reasons"].startswith("Abscess of the liver")


@pytest.mark.parametrize("earlier", ["june.csv", "june.parquet"])
def test_the_previous_list_shows_who_is_new_or_has_risen(run, tmp_path, earlier):
    run(earlier)
    later = ["well,2030-01-05,B00.4,", "=lungs,2030-01-05,D69.3,", "liver,2030-01-05,H66.90,"]
    result, rows = run("july.csv", *later, "fresh,2030-01-05,J47.9,", previous=tmp_path / earlier)
    assert column(rows, "change") == {"'=lungs": "risen", "fresh": "new", "well": "new"}
    assert list(rows)[:4] == ["infant", "'=lungs", "fresh", "well"]
    assert result.changes == {"new": 2, "risen": 1}


@pytest.fixture
def reviews(tmp_path):
    return tmp_path / "reviews.csv"


def test_a_settled_child_stays_off_the_list_until_something_new_happens(run, reviews):
    _, rows = run("list.csv")
    for subject, status in [
        ("=lungs", "dismissed"),
        ("liver", "referred"),
        ("infant", "dismissed"),
    ]:
        shown = rows[subject.replace("=", "'=")]["evidence"]
        details = {"note": "seen, by\nDr =X", "reviewer": "=AB", "shown": shown}
        record_review(reviews, subject, status, on=DECEMBER, **details)
    assert stat.S_IMODE(reviews.stat().st_mode) == 0o600
    routine = ["=lungs,2030-02-01,J47.9,", "=lungs,2030-02-01,H66.90,"]
    _, rows = run("list.csv", *routine, reviews=reviews)
    assert not column(rows, "on_list")
    assert rows["liver"]["review"] == "referred 2029-12-02 by =AB: seen, by Dr =X"
    news = ["=lungs,2030-03-01,R16.1,", "liver,2030-03-01,K75.0,"]
    _, rows = run("list.csv", *routine, *news, reviews=reviews)
    assert column(rows, "change") == {"'=lungs": "reopened", "liver": "reopened"}
    assert rows["'=lungs"]["since_review"] == "Enlarged spleen"
    record_review(reviews, "infant", "open", on=date(2029, 11, 1))  # by a clock that is behind
    assert list(column(run("list.csv", reviews=reviews)[1], "urgent")) == ["infant"]


@pytest.mark.parametrize("memory", ["mark", "list", "list of 0.2.0"])
def test_a_review_never_covers_what_arrives_later_under_an_earlier_date(
    run, reviews, tmp_path, memory
):
    _, rows = run("0.csv")
    if memory == "list of 0.2.0":
        lines = (tmp_path / "0.csv").read_text().splitlines()
        (tmp_path / "0.csv").write_text("\n".join(line.rpartition(",")[0] for line in lines))
    for subject in ("liver", "infant"):
        shown = rows[subject]["evidence"] if memory == "mark" else ""
        record_review(reviews, subject, "dismissed", on=DECEMBER, shown=shown)
    for month in range(3):
        previous = None if memory == "mark" else tmp_path / f"{month}.csv"
        late = ["liver,2029-05-01,B59,"] * (month > 0)
        _, rows = run(f"{month + 1}.csv", *late, reviews=reviews, previous=previous)
        expected = {"liver": "Pneumocystis pneumonia"} if late else {}
        assert column(rows, "since_review") == expected
        assert rows["infant"]["standing"] == "dismissed"
    shown = rows["liver"]["evidence"] if memory == "mark" else ""
    record_review(reviews, "liver", "dismissed", on=date(2029, 12, 9), shown=shown)
    _, rows = run("4.csv", *late, reviews=reviews, previous=tmp_path / "3.csv")
    assert (rows["liver"]["change"], rows["liver"]["why_dropped"]) == ("dropped", "dismissed")


def test_a_mark_that_does_not_say_what_was_shown_hides_no_alert(run, reviews):
    reviews.write_text(
        "subject_id,status,date\ninfant,dismissed,2030-01-01\nliver,dismissed,2029-12-01 09:00\n"
    )
    _, rows = run("list.csv", "liver,2029-12-01 22:00,B59,", reviews=reviews)
    expected = {"infant": "possible_scid", "liver": "Pneumocystis pneumonia"}
    assert column(rows, "since_review") == expected
    assert list(column(rows, "urgent")) == ["infant"]


def test_a_second_emergency_of_one_kind_is_news_even_after_a_diagnosis(run, reviews):
    first = "well,2029-12-01,D76.1,"
    shown = run("list.csv", first)[1]["well"]["evidence"]
    record_review(reviews, "well", "diagnosed", on=DECEMBER, shown=shown)
    for day, urgent in [("2029-12-10", "false"), ("2030-06-01", "true")]:
        _, rows = run("list.csv", first, f"well,{day},D76.1,", reviews=reviews)
        assert rows["well"]["urgent"] == urgent


def test_reviewing_every_listed_child_as_shown_empties_the_list(tmp_path, reviews):
    """The list's evidence comes from SQL, and what is new from Python."""
    write_patients(events := tmp_path / "events.csv", random.Random(3), 400)
    assert screen(events, tmp_path / "first.parquet").on_list > 100
    rows = read_screened(tmp_path / "first.parquet")
    lines = (
        f"{s},dismissed,2030-01-02,{row['evidence']}" for s, row in rows.items() if row["on_list"]
    )
    reviews.write_text("\n".join(["subject_id,status,date,shown", *lines]))
    assert screen(events, tmp_path / "second.parquet", reviews=reviews).on_list == 0


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_everyone_who_was_listed_is_accounted_for(run, tmp_path, suffix):
    old = [f"old,2028-0{month}-01,J18.9," for month in (1, 3, 5)] + ["old,2028-02-01,R16.1,"]
    before, _ = run(f"june.{suffix}", *old)
    later = [*old, "old,2030-06-01,Z00.129,", "infant,2030-01-05,death,"]
    result, rows = run("july.csv", *later, without="liver", previous=tmp_path / f"june.{suffix}")
    why = column(rows, "why_dropped")
    assert "no longer counted: " in why["old"]
    assert "too long ago: " in why.pop("old")
    assert why == {"infant": "dead", "liver": "not in the records"}
    assert before.on_list == result.on_list + result.dropped.total() == 4
    assert result.patients == len(rows) - 1
    _, rows = run("august.csv", *later, previous=tmp_path / "july.csv")
    assert column(rows, "change") == {"liver": "new"}


@pytest.mark.parametrize(
    ("at", "overdue"),
    [("2029-12-10", set()), ("2030-01-01", {"infant"}), ("2030-04-01", {"infant", "liver"})],
)
def test_a_referral_with_no_outcome_comes_back(run, reviews, at, overdue):
    _, rows = run("list.csv")
    for subject in ("infant", "liver", "known"):
        record_review(reviews, subject, "referred", on=DECEMBER, shown=rows[subject]["evidence"])
    record_review(reviews, "liver", "diagnosed", on=date(2030, 5, 1))
    _, rows = run("list.csv", reviews=reviews, at=at)
    assert {s for s, row in rows.items() if row["standing"] == "overdue"} == overdue
    assert column(rows, "on_list").keys() == {"'=lungs", *overdue}


def test_a_sites_own_urgent_alert_is_treated_like_the_shipped_ones(run, reviews):
    alert = {"alert": "lung_damage", "urgent": True, "message": "Refer today: {reasons}."}
    rule = {"rule": "lungs", "alert": "lung_damage", "signs": "bronchiectasis"}
    site = SHIPPED.changed({"immune_alerts": [alert], "immune_emergencies": [rule]})
    network = Network.load(site=site)
    shown = run("list.csv", network=network)[1]["'=lungs"]["evidence"]
    record_review(reviews, "=lungs", "referred", on=DECEMBER, shown=shown)
    _, rows = run("list.csv", reviews=reviews, network=network, at="2030-01-01")
    assert rows["'=lungs"]["standing"] == "overdue"


def test_a_referral_made_today_is_not_overdue_in_records_that_lie_ahead(tmp_path, reviews):
    (events := tmp_path / "events.csv").write_text(CLINIC.replace("2029-", "2229-"))
    screen(events, out := tmp_path / "list.parquet")
    record_review(reviews, "liver", "referred", shown=read_screened(out)["liver"]["evidence"])
    assert screen(events, out, reviews=reviews).standings["referred"] == 1


def test_a_patient_who_turns_18_is_listed_until_handed_over(run, reviews, tmp_path):
    teen = ["teen,2029-12-01,age,18.1", "teen,2029-10-01,J47.9,", "teen,2029-10-01,igg,90"]
    assert run("0.csv", *teen)[1]["teen"]["standing"] == "hand_over"
    teen.append("teen,2031-01-01,Z00.00,")
    assert run("1.csv", *teen)[1]["teen"]["standing"] == "adult"
    row = run("1.csv", *teen, previous=tmp_path / "0.csv")[1]["teen"]
    assert (row["on_list"], row["change"]) == ("true", "hand_over")
    record_review(reviews, "teen", "dismissed", on=date(2031, 1, 2))
    row = run("2.csv", *teen, previous=tmp_path / "1.csv", reviews=reviews)[1]["teen"]
    assert (row["on_list"], row["why_dropped"]) == ("false", "dismissed")


@pytest.mark.parametrize("cut", ["liver,dis", "liver,dismissed,2029-1", "liver,dismissed"])
def test_half_a_mark_harms_only_its_own_child(run, reviews, capsys, cut):
    reviews.write_text(f"subject_id,status,date,category,note\nliver,dismissed,2029-12-01,,\n{cut}")
    record_review(reviews, "=lungs", "dismissed", on=DECEMBER)
    _, rows = run("list.csv", reviews=reviews)
    assert list(column(rows, "on_list")) == ["infant", "liver"]
    assert "cannot be read" in capsys.readouterr().err


def test_marks_are_written_whole_or_not_at_all(reviews, monkeypatch):
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda n: record_review(reviews, f"c{n}", "referred"), range(20)))
    assert set(reviews.read_text().splitlines()[1:]) == set(rows)
    reviews.chmod(0o660)
    undo_review(reviews, rows[0])
    before = reviews.read_text()
    assert (len(before.splitlines()), stat.S_IMODE(reviews.stat().st_mode)) == (20, 0o660)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        record_review(reviews, "one more", "dismissed")
    assert reviews.read_text() == before


@pytest.mark.parametrize("stored", ["reviews-1.csv", "reviews-2.csv"])
def test_a_stored_review_file_opens_and_takes_more_marks(run, reviews, stored):
    shutil.copy(STORED / stored, reviews)
    _, rows = run("list.csv", reviews=reviews)
    assert (rows["'=lungs"]["standing"], rows["liver"]["standing"]) == ("dismissed", "referred")
    assert rows["liver"]["review"].endswith(": clinic on 9 January, Dr Ö")
    assert rows["infant"]["urgent"] == "true"
    record_review(reviews, "liver", "diagnosed", on=date(2029, 12, 3), category="PD")
    assert run("list.csv", reviews=reviews)[1]["liver"]["standing"] == "diagnosed"
    assert set((STORED / stored).read_text().splitlines()[1:]) < set(
        reviews.read_text().split("\n")
    )


def test_a_file_that_a_spreadsheet_saved_takes_more_marks(run, reviews):
    reviews.write_bytes(
        "Status;Subject ID;Date;Ärztin\r\nreferred;liver;30.11.2029;Ö\r\n".encode("cp1252")
    )
    record_review(reviews, "=lungs", "dismissed", on=DECEMBER, note="a; b")
    reviewed = column(run("list.csv", reviews=reviews)[1], "review")
    assert reviewed == {"liver": "referred 2029-11-30", "'=lungs": "dismissed 2029-12-02: a; b"}


def test_wrong_memories_are_refused_and_nothing_is_lost(run, tmp_path):
    other = tmp_path / "other.csv"
    other.write_text(text := "subject_id,status\nliver,dismissed\n")
    with pytest.raises(InputError, match="needs a date"):
        run("list.csv", reviews=other)
    with pytest.raises(InputError, match="not a list from"):
        run("list.csv", previous=other)
    with pytest.raises(InputError, match="not a review file"):
        record_review(other, "liver", "referred")
    with pytest.raises(InputError, match="not a list of risks"):
        run("other.csv")
    assert other.read_text() == text
    other.write_text("subject_id,status,date,shown,format\nliver,dismissed,2030-01-01,?,3\n")
    with pytest.raises(InputError, match="Upgrade febris"):
        run("list.csv", reviews=other)
