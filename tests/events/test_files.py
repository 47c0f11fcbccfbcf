"""Files as people save them give the events of the clean file, or a refusal that says why."""

import csv
import gzip
import re
from datetime import datetime

import duckdb
import openpyxl
import pytest
from event_files import HEADER, events_in, write_lines, write_rows

from febris import InputError
from febris.events.record import EVENT_SCHEMA
from febris.io import text_files
from febris.io.database import connect, literal
from febris.sources import load_events
from febris.sources.relational.declared import DeclaredTable, expose

CLEAN = f"""{HEADER}
007,,sex,,male,,,
007,2031-03-14 07:30:00,creatinine,176.8,,µmol/L,,2031-03-14 08:15:00
007,2031-03-02 08:00:00,urine_output,50,,,,
7,2031-03-15 07:30:00,bilirubin_total,1.234,,,,
7,2031-03-14 09:00:00,vancomycin,,,,2031-03-16 09:00:00,
7,,allergy,,penicillin – rash,,,
"""
ROWS = list(csv.reader(CLEAN.splitlines()))
EUROPEAN = re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3.\2.\1", CLEAN.replace(",", ";").replace(".", ","))
SAVED = {
    "european.csv": EUROPEAN.encode("cp1252"),
    "unicode.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "marked.CSV": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "mixed_line_ends.csv": CLEAN.replace("\n", "\r\n", 2).encode(),
    "titled.csv": f'Export; "ward 4", time 06:00\n\n{CLEAN},,,\n \n'.encode(),
    "plain_title.csv": f"Export\n\nward 4, all beds\n\n{CLEAN}".encode(),
    "padded.csv": CLEAN.replace(",", " , ").encode(),
    "short_rows.csv": re.sub(r",+\n", "\n", CLEAN).encode(),
    "headers.csv": CLEAN.replace(HEADER, HEADER.replace("_", " ").upper()).encode(),
    "blanks.csv": re.sub(r",(?=[,\n])", ",NULL", CLEAN).encode(),
    "zoned.csv": re.sub(r" (\d\d:\d\d:00)", r"T\1+01:00", CLEAN).encode(),
    "twice.csv": (CLEAN + CLEAN).encode(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "it's [1].csv": CLEAN.encode(),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    events = events_in(write_rows(tmp_path_factory.mktemp("clean") / "clean.csv", ROWS))
    assert [event.subject_id for event in events] == ["007"] * 3 + ["7"] * 3
    return set(events)


@pytest.mark.parametrize("name", SAVED)
def test_text_files(tmp_path, clean, name):
    (tmp_path / name).write_bytes(SAVED[name])
    events = events_in(tmp_path / name)
    assert set(events) == clean
    assert sum(event.code == "urine_output" for event in events) == 1


@pytest.mark.parametrize("name", ["european.csv", "unicode.txt", "marked.CSV", "packed.csv.gz"])
@pytest.mark.parametrize("sampled", [200, 201])
def test_a_file_longer_than_the_sample_of_its_encoding(tmp_path, clean, monkeypatch, name, sampled):
    monkeypatch.setattr(text_files, "_SAMPLE_BYTES", sampled)
    (tmp_path / name).write_bytes(SAVED[name])
    assert set(events_in(tmp_path / name)) == clean


def typed(cell):
    if cell.startswith("2031"):
        return datetime.fromisoformat(cell)
    return float(cell) if re.fullmatch(r"[1-9][\d.]*", cell) else cell or None


def test_a_workbook_with_typed_cells_a_title_and_a_cover_sheet(tmp_path, clean):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Events")
    for row in [["Ward 4"], [], *ROWS]:
        sheet.append([None, *map(typed, row)])
    book.save(tmp_path / "events.xlsx")
    assert set(events_in(tmp_path / "events.xlsx")) == clean
    sheet["C7"] = "#DIV/0!"
    book.save(tmp_path / "events.xlsx")
    with pytest.raises(InputError, match=r"xlsx, sheet 'Events', row 7: time '#DIV/0!'"):
        events_in(tmp_path / "events.xlsx")


def test_parquet_with_single_precision_and_time_zones(tmp_path, clean):
    types = "{'subject_id': 'VARCHAR', 'numeric_value': 'FLOAT', 'time': 'TIMESTAMPTZ'}"
    source = literal(write_rows(tmp_path / "clean.csv", ROWS))
    path = tmp_path / "part-0.parquet"
    with connect() as connection:
        connection.sql(f"FROM read_csv({source}, types = {types})").to_parquet(str(path))
    assert set(events_in(path)) == set(events_in(tmp_path)) == clean
    for zone in ("Europe/Berlin", "+01:00"):
        assert datetime(2031, 3, 2, 9) in {event.time for event in events_in(path, timezone=zone)}


def test_parquet_ids_that_became_floats_and_the_row_of_a_fault(tmp_path):
    rows = (
        "SELECT 7.0::DOUBLE subject_id, DATE '2031-03-16' AS time, 'alt' code, unnest({}) AS value"
    )
    path = tmp_path / "events.parquet"
    duckdb.sql(rows.format("[40.0, 'nan'::DOUBLE]")).to_parquet(str(path))
    assert {(e.subject_id, e.numeric_value) for e in events_in(path)} == {("7", 40), ("7", None)}
    duckdb.sql(rows.format("[40.0, 'inf'::DOUBLE]")).to_parquet(str(path))
    assert "alt has a value that is no number" in events_in(path)[1].text_value
    duckdb.sql(rows.replace("7.0", "unnest([7, NULL])").format("[40, 41]")).to_parquet(str(path))
    with pytest.raises(InputError, match="row 2: 'alt' has no subject_id"):
        events_in(path)


def test_rows_are_counted_as_a_spreadsheet_shows_them(tmp_path):
    lines = ['1,,allergy,,"two\nlines",,,', "", ",,,,,,,", "1,2031-03-16,alt,9,,mg,,"]
    with pytest.raises(InputError, match=r"events.csv, row 7: alt has the unit 'mg'"):
        events_in(write_lines(tmp_path, *lines, header=f"Title\n\n{HEADER}"))


def test_an_open_quotation_mark_swallows_no_rows(tmp_path):
    path = write_lines(tmp_path, '1,,allergy,,"rash,,,', "1,2031-03-16,alt,400,,,,")
    with pytest.raises(InputError, match=r"(row|Line:) 2.*quot"):
        events_in(path)


def test_a_decimal_comma_between_commas_is_not_taken_for_two_cells(tmp_path):
    path = write_lines(tmp_path, "1,,sex,,male,,,", "1,2031-03-16,creatinine,1,9,,,,")
    with pytest.raises(InputError, match="row 3: 9 cells under 8 headers"):
        events_in(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", HEADER.encode(), "no rows"),
        ("a.csv", b"id,time,code\n1,,sex", "no column subject_id. Its columns are 'id'"),
        ("a.csv", b"subject_id,time,code,availble_time\n", "meant to be available_time"),
        ("a.csv", b"subject_id,time,code,Time\n", "two columns are called time"),
        ("a.csv", b"subject_id,time,code\n1,," + b"x" * 500_000, "row 2: a cell of over 10,000"),
        ("a.csv", bytes(range(256)), "cannot be read"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
        ("a.xlsx", CLEAN.encode(), "cannot be read as a workbook"),
        ("a.parquet", CLEAN.encode(), "cannot be read"),
    ],
    ids=range(10),
)
def test_refusals_take_two_lines_at_most(tmp_path, febris, name, content, message):
    (tmp_path / name).write_bytes(content)
    status, output, errors = febris("check", tmp_path / name)
    assert (status, output) == (2, "")
    assert name in errors and message in errors and errors.count("\n") <= 2


def test_years_of_hourly_rows_are_refused_but_an_old_result_is_not(tmp_path):
    hours = "range(TIMESTAMP '2027-01-01', TIMESTAMP '2031-01-01', INTERVAL 1 HOUR)"
    path = tmp_path / "long.parquet"
    duckdb.sql(f"SELECT 1 subject_id, range AS time, 'sbp' code FROM {hours}").to_parquet(str(path))
    with pytest.raises(InputError, match="patient '1' has 35,064 rows"):
        events_in(path)
    assert len(events_in(write_lines(tmp_path, "1,1950-01-01,alt,20", "1,2031-01-01,alt,20"))) == 2


def test_malformed_diagnoses_are_counted_and_their_patients_stay(tmp_path):
    path = write_lines(tmp_path, "1,2031-03-16,J18.9", "2,2031-03-16,J1", "2,2031-03-17,J1")
    with connect() as connection:
        reading = load_events(connection, path)
        events = connection.sql("FROM events").to_arrow_table()
    assert reading.unrecognised == {"J1": 2}
    assert set(events["subject_id"].to_pylist()) == {"1", "2"}
    assert events.schema.equals(EVENT_SCHEMA)


def test_check_says_what_became_of_each_row(tmp_path, febris):
    lines = ["1,2031-03-16,Creat,88,,umol/L"] * 2 + ["1,2031-03-17,creatinine,88"]
    status, output, _ = febris("check", write_lines(tmp_path, *lines, "2,,\x1b[31mplatelts"))
    assert status == 0
    assert "\x1b" not in output
    assert {
        "Read as events: 3 rows of 2 patients, 2031-03-16 to 2031-03-17.",
        "creatinine 3 1 mg/dL 1 'Creat'",
        "creatinine 2 'umol/L' mg/dL",
        "creatinine 1 out of range (0.01 to 40 mg/dL); check the unit",
        "Left out as exact repeats: 1 row.",
    } <= {" ".join(line.split()) for line in output.splitlines()}
    assert "meropenem" in febris("check", "--codes")[1]


@pytest.mark.parametrize("name", ["Labs.csv", "hosp/LABS.csv.gz", "labs.parquet", "labs/0.parquet"])
def test_a_databases_table_is_found_in_any_form(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    duckdb.execute(f"COPY (SELECT '007' AS \"ID\", 2.4::FLOAT AS value) TO {literal(path)}")
    columns, flag = {"id": "VARCHAR", "value": "DOUBLE"}, {"flag": "INTEGER"}
    with connect() as connection:
        tables = {"drugs": DeclaredTable(columns), "labs": DeclaredTable(columns, optional=flag)}
        assert expose(connection, tmp_path, tables) == {"labs"}
        assert connection.sql("FROM raw_labs").fetchall() == [("007", 2.4, None)]
        with pytest.raises(InputError, match="has no column flag"):
            expose(connection, tmp_path, {"labs": DeclaredTable(columns | flag)})


def test_a_lone_greek_letter_leaves_a_file_in_utf_8(tmp_path):
    lines = [f"{n},2031-03-16,culture,,E. coli,,," for n in range(3)]
    path = write_lines(tmp_path, *lines, "x,2031-03-16,culture,,E. coli ESβL,,,")
    assert events_in(path)[-1].text_value == "E. coli ESβL"


def test_a_ward_may_have_a_few_rows_with_no_subject(tmp_path, capsys):
    path = write_lines(tmp_path, "1,2031-03-16,alt,20", ",2031-03-16,alt,30")
    assert [event.numeric_value for event in events_in(path, tolerated_without_id=1)] == [20]
    assert "1 had no subject_id" in capsys.readouterr().err
    path = write_lines(tmp_path, "1,2031-03-16,alt,20", ",2031-03-16,alt,30", ",2031-03-17,alt,9")
    with pytest.raises(InputError, match="row 3: 'alt' has no subject_id"):
        events_in(path, tolerated_without_id=1)
