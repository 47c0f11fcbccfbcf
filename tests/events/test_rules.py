"""The rules of the events table. Each is tested on rows in memory and on a file."""

import re
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from event_files import events_in, write_events
from hypothesis import given, settings
from hypothesis import strategies as st

from febris import InputError
from febris.events import checked_events
from febris.events.checking.in_database import check_table
from febris.events.checking.times import moment
from febris.events.options import ReadOptions
from febris.events.record import EVENT_SCHEMA, Record, _columns
from febris.events.schema import Event
from febris.events.unread import doubts
from febris.io.database import connect
from febris.site import SHIPPED
from febris.sources import open_source, read_records
from febris.sources.small_files import small_file_records

ROW = {"subject_id": "007", "time": "2031-03-16 06:00", "code": "creatinine"}
SIX = datetime(2031, 3, 16, 6)


@pytest.fixture(params=["memory", "file"])
def check(request, tmp_path):
    def run(*rows, **options):
        rows = [ROW | row for row in rows]
        if request.param == "memory":
            return checked_events(rows, ReadOptions(**options))
        return events_in(write_events(tmp_path / "events.csv", rows), **options)

    return run


def unread(record):
    return [doubt.message for doubt in doubts(record)]


def test_values_land_on_thresholds_exactly_after_conversion(check):
    cases = [
        ("creatinine", "176.8", "µmol/L", 2.0),
        ("creatinine", "176.84", "umol/l", 2.0),
        ("creatinine", "178", "μmol/L", 2.01),
        ("creatinine", "0.1061", "mmol/L", 1.2),
        ("creatinine", "12", "mg/L", 1.2),
        ("igg", "7.1", "g/L", 710),
        ("creatinine", "2.0001", "MG/DL", 2.0001),
        ("bilirubin_total", "41.04", "micromol/L", 2.4),
        ("bilirubin_total", "37.62", "mcmol/L", 2.2),
        ("alt", "4.6667", "ukat/L", 280),
        ("alt", "15000", "[IU]/L", 15000),
        ("bun", "10", "mmol/L", 28),
        ("platelets", "150000", "/mm³", 150),
        ("platelets", "150", "10*3/uL", 150),
        ("platelets", "150", "×10⁹/L", 150),
        ("neutrophils", "500", "cells/µL", 0.5),
        ("neutrophils", "0", "x10E9/L", 0),
        ("hemoglobin", "70", "g/L", 7),
        ("temperature", "100.4", "[degF]", 38),
        ("pao2", "8", "kPa", 60),
        ("sbp", "90", "mm[Hg]", 90),
        ("weight", "154", "[lb_av]", 69.85),
        ("age", "18", "mo", 1.5),
        ("fio2", "0.21", "", 21),
        ("gcs", "15", "{score}", 15),
        ("creatinine", "25", "", 25),
    ]
    rows = (
        {"subject_id": f"{n:02}", "code": code, "numeric_value": value, "unit": unit}
        for n, (code, value, unit, _) in enumerate(cases)
    )
    assert [event.numeric_value for event in check(*rows)] == [case[3] for case in cases]


@pytest.mark.parametrize(
    ("cells", "comparator", "value"),
    [
        ({"numeric_value": "<0.1"}, "<", 0.1),
        ({"text_value": "≥ 20"}, ">=", 20),
        ({"numeric_value": "0.1", "text_value": "<0.1"}, "<", 0.1),
        ({"numeric_value": "0.1", "comparator": "<="}, "<=", 0.1),
        ({"numeric_value": "NA", "text_value": "1.2"}, None, 1.2),
        ({"numeric_value": " >884 umol/L "}, ">", 10),
        ({"numeric_value": "1,2"}, None, 1.2),
        ({"numeric_value": "1.2E+00"}, None, 1.2),
        ({"numeric_value": "#N/A"}, None, None),
    ],
)
def test_numbers(check, cells, comparator, value):
    [event] = check(cells)
    assert (event.comparator, event.numeric_value) == (comparator, value)


@pytest.mark.parametrize(
    ("written", "beside", "value"),
    [("1,250", "1.5", 1250), ("1,250", "1,5", 1.25), ("1.250", "1,5", 1250), ("1.250", "2", 1.25)],
)
def test_the_other_numbers_settle_a_mark_before_three_digits(check, written, beside, value):
    events = check({"code": "alt", "numeric_value": written}, {"numeric_value": beside})
    assert events[0].numeric_value == value


@pytest.mark.parametrize(
    "written",
    [
        "2031-03-16T18:30:00.000",
        "16.03.2031 18:30",
        "3/16/2031 6:30 PM",
        "3/16/31 18:30",
        "2031/3/16 18.30",
        "16-Mar-2031 18:30:00",
        "16MAR2031:18:30:00",
        "Sunday, March 16th, 2031 at 6:30 p.m.",
        "20310316T183000",
        "2031-03-16 18:30:00 UTC",
        "2031-03-16T18:30+05:30",
    ],
)
def test_time_spellings(check, written):
    assert check({"time": written})[0].time == datetime(2031, 3, 16, 18, 30)


def test_midnight_and_noon(check):
    times = ("3/16/2031 12:05 AM", "3/16/2031 12:05 PM", "3/16/2031 24:00")
    found = [f"{event.time:%d %H:%M}" for event in check(*({"time": time} for time in times))]
    assert found == ["16 00:05", "16 12:05", "17 00:00"]


def test_other_dates_or_the_option_settle_the_order(check):
    unclear = {"time": "03/04/2030"}
    assert check(unclear, date_order="mdy")[0].time == datetime(2030, 3, 4)
    assert check(unclear | {"available_time": "13/04/2030"})[0].time == datetime(2030, 4, 3)
    born = {"code": "birth_date", "time": "", "text_value": "25/12/1960"}
    assert [event.time for event in check(born, unclear)] == [None, datetime(2030, 4, 3)]


def test_a_change_to_summer_time_keeps_durations(check):
    early, late = check({"time": "2031-03-30T01:30+01:00"}, {"time": "2031-03-30T03:30+02:00"})
    assert (early.time, late.time) == (datetime(2031, 3, 30, 2, 30), datetime(2031, 3, 30, 3, 30))


def test_a_named_zone_joins_times_with_and_without_an_offset(check):
    events = check({"time": "2031-03-16T05:00Z"}, {"code": "alt"}, timezone="Europe/Berlin")
    assert [event.time for event in events] == [SIX, SIX]


def test_a_decision_time_with_an_offset_sets_the_clock(check):
    at, options = moment("2031-03-16T06:00+02:00", ReadOptions())
    assert check({"time": "2031-03-16T04:00Z"}, timezone=options.timezone)[0].time == at == SIX


def test_words_and_names(check):
    events = check(
        {"code": "DOB", "time": "", "text_value": "17 May 1960"},
        {"code": "Culture", "text_value": "No Growth", "specimen": " Blood ", "organism": "NA"},
        {"code": "Zosyn 4.5 g IV", "end_time": "9999-12-31"},
        {"code": "Gender", "text_value": "F"},
        {"code": "susceptibility", "text_value": "resistant", "antibiotic": "ESBL"},
        {"code": "vancomycin_oral"},
    )
    found = [(e.code, e.text_value, e.specimen, e.organism, e.route, e.end_time) for e in events]
    assert sorted(found) == [
        ("birth_date", "1960-05-17", None, None, None, None),
        ("culture", "no growth", "blood", None, None, None),
        ("piperacillin_tazobactam", None, None, None, "systemic", None),
        ("sex", "female", None, None, None, None),
        ("susceptibility", "R", None, None, None, None),
        ("vancomycin", None, None, None, "enteral", None),
    ]


def test_what_is_left_out_reaches_the_patients_alerts(check):
    events = check(
        {"numeric_value": "88"},
        {"code": "norepinephrine", "numeric_value": "400"},
        {"code": "ceftriaxome"},
        {"code": "bed"},
    )
    record = Record.from_events(events)
    assert not len(record.series("creatinine").value)
    assert record.rows("norepinephrine")
    assert unread(record) == [
        "Not used: creatinine 88 mg/dL is not plausible. Check the value and its unit.",
        "Not used: the code 'ceftriaxome' is unknown. Is it ceftriaxone?",
        "Not used: norepinephrine 400 µg/kg/min is not plausible. Check the value and its unit.",
    ]
    assert unread(record.known_at(datetime(2031, 3, 15))) == []
    assert set(check(*(event._asdict() for event in events))) == set(events)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"numeric_value": "1,250"}, "--decimal-mark"),
        ({"numeric_value": "1.2", "unit": "mg"}, "unit 'mg', which febris cannot convert. Give"),
        ({"time": "03/04/2030"}, "--date-order dmy"),
        ({"time": "31-03-16"}, "--date-order dmy"),
        ({"time": "2031-02-30 06:15"}, "time '2031-02-30 06:15' is not a date"),
        ({"available_time": "06:00"}, "available_time '06:00' is not a date"),
        ({"time": "0031-03-16"}, "no date from 1800"),
        ({"time": "2031-03-16T06:00Z"}, "--timezone"),
        ({"time": ""}, "has no time"),
        ({"subject_id": " "}, "has no subject_id"),
        ({"code": ""}, "has no code"),
        ({"code": "vancomycin", "end_time": "2031-03-15"}, "end_time before"),
        ({"code": "sex", "numeric_value": "1"}, "given as a number"),
        ({"code": "birth_date", "text_value": "5/17/60"}, "four digits"),
        ({"code": "susceptibility", "text_value": "R"}, "names no drug"),
        ({"code": "allergy", "text_value": "x" * 10_001}, "over 10,000 bytes"),
    ],
)
def test_refusals_name_the_row_and_the_cause(check, cells, message):
    with pytest.raises(InputError, match=rf"(Row 2|events.csv, row 3): .*{re.escape(message)}"):
        check({}, cells)


def test_a_site_adds_a_variable_a_unit_and_a_drug(check):
    site = SHIPPED.changed(
        {
            "variables": [{"code": "troponin", "unit": "ng/mL"}],
            "units": [{"conversion": "x", "unit": "ng/mL", "spellings": "ng/dL", "factor": 0.01}],
            "antibiotics": [{"code": "cefepime_zidebactam", "class": "cephalosporin"}],
        }
    )
    drug, troponin = check(
        {"code": "Cefepime/zidebactam 2 g"},
        {"code": "troponin", "numeric_value": "500", "unit": "ng/dL"},
        site=site,
    )
    assert (drug.code, troponin.numeric_value) == ("cefepime_zidebactam", 5)


TIMES = st.sampled_from(
    ["", "NA", "2031-03-16", "2031-03-17 06:10:05", "15/03/2031 7:59 pm", "9999-12-31", "soon"]
)
NUMBERS = st.one_of(
    st.sampled_from(["", "0", "0.4", "<0,5", "1.250", "1,250", "high", " 7 ", "1e2"]),
    st.decimals(-5, 2000, places=3).map(str),
)
CODES = ("creatinine", "fio2", "temperature", "sex", "birth_date", "death", "Zosyn", "odd", "NA")
CODES += ("norepinephrine", "J18.9")
ROWS = st.fixed_dictionaries(
    {
        "subject_id": st.sampled_from(["007", "7", " a\u00a0", "'=1", ""]),
        "code": st.sampled_from(CODES),
        "numeric_value": NUMBERS,
        "text_value": st.sampled_from(["", "", "M", ">3", "1960-05-17"]),
        "unit": st.sampled_from(["", "", "umol/L", "°F", "furlong"]),
        "route": st.sampled_from(["", "PO", "?"]),
        "specimen": st.sampled_from(["", "n/a", " Blood"]),
    }
    | dict.fromkeys(("time", "end_time", "available_time"), TIMES)
)


# Rows that are settled by one another.
NEIGHBOURS = st.builds(
    lambda hour, cells, value: (
        dict.fromkeys(("end_time", "available_time", "route", "specimen"), "")
        | {"subject_id": "7", "time": f"2031-03-16 0{hour}:00", "numeric_value": value}
        | dict(zip(("code", "unit", "text_value"), cells, strict=True))
    ),
    st.sampled_from([6, 7]),
    st.sampled_from(
        [(code, "", "") for code in ("wbc", "lymphocytes", "eosinophils", "cd3", "igg", "iga")]
        + [("lymphocytes", "%", ""), ("weight", "", ""), ("dopamine", "mcg/min", "")]
        + [("Zosyn", "", ""), ("Zosyn", "", "held"), ("Zosyn", "", "stopped")]
    ),
    st.sampled_from(["0.4", "1.5", "3", "4.2", "12", "70", "300"]),
)


@given(
    st.lists(ROWS, min_size=10, max_size=40)
    | st.lists(NEIGHBOURS, min_size=2, max_size=6, unique_by=lambda row: (row["time"], row["code"]))
)
def test_sql_and_python_agree_even_on_rows_that_a_file_would_be_refused_for(rows):
    with connect() as connection:
        connection.execute("CREATE TABLE source AS SELECT unnest(?, recursive := true)", [rows])
        checked = check_table(connection, "source", ReadOptions(), place=None, lazy=False)
        in_sql = {Event(*row) for row in connection.sql(f"FROM {checked.relation}").fetchall()}
    assert in_sql == set(checked_events(rows, strict=False))


CLEAN_ROWS = st.builds(
    lambda subject, time, cells: {"subject_id": subject, "time": time} | cells,
    st.sampled_from(["007", "7", " é", "Z"]),
    st.sampled_from(["2031-03-16", "2031-03-16 06:10", "17/03/2031 7:59 pm"]),
    st.sampled_from(
        [{"code": "creatinine", "numeric_value": n, "unit": "umol/L"} for n in ("88", "<20", "1,5")]
        + [{"code": "Zosyn", "route": route, "end_time": "2031-03-20"} for route in ("IV", "")]
        + [{"code": "culture", "specimen": "Blood", "organism": name} for name in ("E. coli", "")]
    ),
)


@settings(max_examples=12)
@given(st.lists(CLEAN_ROWS, min_size=1, max_size=20))
def test_a_small_file_gives_the_records_that_the_database_would(tmp_path_factory, rows):
    path = write_events(tmp_path_factory.mktemp("small") / "events.csv", rows)
    with open_source(path) as source:
        expected = [record.to_table() for record in source.records()]
    assert [record.to_table() for record in small_file_records(path, ReadOptions())] == expected


@pytest.mark.parametrize(
    "cells",
    [
        {"numeric_value": "212"},
        {"numeric_value": ""},
        {"code": "platelts"},
        {"code": "Zosyn", "text_value": "held"},
        {"time": "2031-03-16T06:00+01:00"},
        {"ward": "A"},
    ],
)
def test_a_small_file_keeps_its_warnings(tmp_path, capsys, cells):
    list(read_records(write_events(tmp_path / "events.csv", [ROW | {"numeric_value": 1} | cells])))
    assert "warning" in capsys.readouterr().err


def test_options_work_or_are_refused(check):
    assert check({"time": "03/04/2030"}, date_order="DMY")[0].time == datetime(2030, 4, 3)
    wrong = {"date_order": "ymd", "timezone": "Berlin", "format": "xml", "site": "site.toml"}
    for name, value in (wrong | {"decimal_mark": ";"}).items():
        with pytest.raises(InputError, match=value):
            ReadOptions(**{name: value})


def test_a_record_from_rows_carries_their_site():
    site = SHIPPED.changed({"variables": [{"code": "troponin"}]})
    assert Record.from_events(checked_events([ROW], ReadOptions(site=site))).site == site


@given(st.lists(st.tuples(st.none() | st.datetimes(), st.none() | st.floats(0, 9)), min_size=3))
def test_columns_are_what_arrow_would_give(cells):
    events = [Event("1", time, "alt", "measurement", value) for time, value in cells]
    table = pa.table(list(zip(*events, strict=True)), schema=EVENT_SCHEMA).slice(1)
    for name, column in _columns(table).items():
        expected = table[name].to_numpy()
        assert column.dtype == expected.dtype
        np.testing.assert_array_equal(column, expected)
