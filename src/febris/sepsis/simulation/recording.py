"""A simulation as an events table: all that a hospital would have recorded, and no more."""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from febris.io.database import connect
from febris.io.outputs import FileFormat
from febris.sepsis.simulation.case_mix import PATHOGENS, Array, drugs_in
from febris.sepsis.simulation.charting import PANELS
from febris.sepsis.simulation.event_rows import ADMISSION, CULTURE, FIRST_TESTS, RowMaker
from febris.sepsis.simulation.hospital.doctors import HOSPITAL_ASSAYS
from febris.sepsis.simulation.hospital_rows import hospital_rows
from febris.sepsis.simulation.simulator import Simulation
from febris.sepsis.simulation.staff import REPORTING_HOURS, Cultures

_PRESSOR_RATE = 0.15


def _is_simulated(path: Path) -> bool:
    """Whether every patient of an events file is marked as made up."""
    read = "read_csv" if path.suffix.lower() == ".csv" else "read_parquet"
    marked = "count(DISTINCT subject_id) FILTER (code = 'simulated') = count(DISTINCT subject_id)"
    with connect() as connection:
        try:
            answer = connection.execute(f"SELECT {marked} FROM {read}(?)", [str(path)]).fetchone()
        except duckdb.Error:
            return False
    return answer == (True,)


SIMULATED_EVENTS = FileFormat(
    "a file of simulated patients", (".csv", ".parquet"), _is_simulated, is_private=False
)


def write_events(simulation: Simulation, path: Path) -> int:
    """Write the events as CSV or Parquet, by the file's name. Gives the number of rows."""
    with SIMULATED_EVENTS.replacing(path) as draft, connect() as connection:
        table = events_table(simulation)
        rows = connection.from_arrow(table)
        (rows.to_csv if path.suffix.lower() == ".csv" else rows.to_parquet)(str(draft))
    return len(table)


def events_table(simulation: Simulation) -> pa.Table:
    """The rows by patient and time."""
    maker, cultures = RowMaker(simulation), simulation.cultures
    parts = [*_stays(maker), *_measurements(maker), *_treatment(maker)]
    parts += (
        _blood_cultures(maker, cultures)
        if isinstance(cultures, Cultures)
        else hospital_rows(maker, cultures)
    )
    table = pa.concat_tables(parts).sort_by([("subject_id", "ascending"), ("time", "ascending")])
    return table.set_column(0, "subject_id", table["subject_id"].cast(pa.string()))


def _stays(maker: RowMaker) -> Iterator[pa.Table]:
    simulation, everyone, who = maker.simulation, maker.everyone, maker.simulation.patients
    for code in ("simulated", "icu_admission"):
        yield maker.rows(code, everyone, time=ADMISSION)
    sex = np.where(who.male, "male", "female")
    yield maker.rows("sex", everyone, time=ADMISSION, text_value=sex)
    for code, values in (("age", who.age), ("height", who.height), ("weight", who.weight)):
        yield maker.rows(code, everyone, time=ADMISSION, numeric_value=values)
    yield maker.rows("sepsis_onset", everyone, time=0)
    for code, ended in (("death", simulation.died), ("icu_discharge", simulation.discharged)):
        yield maker.where(code, ended, time=maker.end)


def _measurements(maker: RowMaker) -> Iterator[pa.Table]:
    charted = maker.simulation.charted
    shape = charted["sofa"].shape
    hours = np.broadcast_to(np.arange(shape[0])[:, None], shape)
    for name, panel in PANELS.items():
        taken, reported = hours, np.full(shape, np.nan)
        if panel.laboratory:
            sampled = np.where(hours > 0, hours, FIRST_TESTS)
            taken = sampled - maker.part_of_hour(shape)
            reported = sampled + REPORTING_HOURS - maker.part_of_hour(shape)
        for code in (code for code in charted if HOSPITAL_ASSAYS[code].panel == name):
            at = np.nonzero(~np.isnan(charted[code]))
            rounded = charted[code][at].astype(float).round(HOSPITAL_ASSAYS[code].decimals)
            yield maker.rows(
                code, at[1], time=taken[at], available_time=reported[at], numeric_value=rounded
            )


def _treatment(maker: RowMaker) -> Iterator[pa.Table]:
    simulation = maker.simulation
    given = drugs_in([*simulation.regimens, ()], simulation.drugs)
    for column, drug in enumerate(simulation.drugs):
        yield _courses(maker, drug, given[simulation.regimen, column])
    for code, is_running in simulation.support.items():
        rate = {} if code == "ventilation" else {"numeric_value": _PRESSOR_RATE}
        # Support starts before the antibiotics of its hour are chosen.
        yield _courses(maker, code, is_running[:-1], lead=0.25, **rate)


def _courses(
    maker: RowMaker, code: str, is_running: Array, lead: float = 0, **cells: float
) -> pa.Table:
    """From flags by [hour, patient]. Each change is written `lead` hours early."""
    hours, last_hour = len(is_running), maker.simulation.last_hour
    in_unit = np.arange(hours)[:, None] <= last_hour
    edges = np.diff((is_running & in_unit).T.astype(np.int8), prepend=0, append=0)
    (patient, start), (_, stop) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    end = np.where(stop > last_hour[patient], maker.end[patient], stop - lead)
    is_open = (stop == hours) & (last_hour[patient] == hours)
    end = np.where(is_open, np.nan, end)
    return maker.rows(code, patient, time=start - lead, end_time=end, **cells)


def _blood_cultures(maker: RowMaker, cultures: Cultures) -> Iterator[pa.Table]:
    def report(code: str, where: Array, hours: Array, **cells: str) -> pa.Table:
        cells["specimen"] = "blood"
        return maker.where(code, where, time=CULTURE, available_time=hours, **cells)

    grows, reported, tested = cultures
    yield maker.rows(
        "culture", maker.everyone, time=CULTURE, specimen="blood", text_value="pending"
    )
    yield report("culture", ~grows, reported, text_value="no growth")
    for index, pathogen in enumerate(PATHOGENS):
        found, name = grows & (maker.simulation.patients.pathogen == index), pathogen.organism
        yield report("culture", found, reported, organism=name)
        for drug, result in pathogen.antibiogram.items():
            cells = {"organism": name, "antibiotic": drug, "text_value": result}
            yield report("susceptibility", found, tested, **cells)
