"""What a clinician states that the record does not show, and the record with it added."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, get_args

import numpy as np

from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.record import Record
from febris.events.schema import Event, Kind
from febris.events.vocabulary.drugs import antibiotic_code
from febris.sepsis.patient.history import Snapshot
from febris.sepsis.patient.infection import BodySite
from febris.site import Site

StatementKind = Literal["infection_source", "prophylaxis", "colonisation", "source_control"]
SOURCES: tuple[str, ...] = (*get_args(BodySite), "unknown")


@dataclass(frozen=True)
class Statement:
    id: int
    subject_id: str
    kind: StatementKind
    value: str  # the source, the drug's code, the organism as reported, or an ISO time
    at: datetime  # when it was stated, on the records' clock
    who: str


def checked_value(kind: str, value: str, at: datetime, site: Site) -> str:
    """The value as it is stored."""
    value = value.strip()
    if kind == "infection_source":
        if value.lower() not in SOURCES:
            raise InputError(f"{quoted(value)} is not a source. Choose {', '.join(SOURCES)}.")
        return value.lower()
    if kind == "prophylaxis":
        if not (code := antibiotic_code(value, site)):
            raise InputError(f"{quoted(value)} is not an antimicrobial that febris knows.")
        return code
    if kind == "colonisation":
        if not value:  # With no name it would set aside every isolate.
            raise InputError("Name the organism that is colonisation.")
        return value
    if kind == "source_control":
        return _past_time(value, at).isoformat()
    raise InputError(f"{quoted(kind)} cannot be stated. Use {', '.join(get_args(StatementKind))}.")


def _past_time(text: str, at: datetime) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{quoted(text)} is not a time such as 2031-03-14 09:30.") from None
    if time.tzinfo:
        raise InputError("Give the time of source control without a time zone.")
    if time > at:
        raise InputError(f"Source control cannot be later than now, {at:%Y-%m-%d %H:%M}.")
    return time


def with_statements(record: Record, statements: Iterable[Statement]) -> Record:
    """Each counts from when it was stated. Pass only those made by the time of the decision."""
    markers = []
    for one in statements:
        if one.kind == "prophylaxis":
            record = _with_prophylaxis(record, one.value, one.at)
            continue
        row = Event(record.subject_id, one.at, one.kind, Kind.MARKER.value, text_value=one.value)
        if one.kind == "source_control":
            time = datetime.fromisoformat(one.value)
            row = row._replace(time=time, available_time=one.at, text_value=None)
        markers.append(row)
    if not markers:
        return record
    rows = [*record.rows(*record.codes), *markers]
    return replace(record, columns=Record.from_events(rows).columns)


def _with_prophylaxis(record: Record, drug: str, at: datetime) -> Record:
    """It holds for the course that was running, until a higher dose or an order for treatment."""
    whole = Snapshot(record, max(record.last_time or at, at))
    courses = [
        course
        for course in (*whole.courses, *whole.enteral_courses)
        if course.drug == drug and course.start <= at <= (course.end or at)
    ]
    columns, now = record.columns, np.datetime64(at)
    time, dose, indication = columns["time"], columns["numeric_value"], columns["indication"]
    in_course = np.zeros(len(record), bool)
    for course in courses:
        start, end = np.datetime64(course.start), np.datetime64(course.end or datetime.max)
        in_course |= (columns["code"] == drug) & (time >= start) & (time <= end)
    usual_dose = np.fmax.reduce(dose[in_course & (time <= now)], initial=np.nan)
    is_treatment = in_course & (time > now) & ((dose > usual_dose) | (indication == "treatment"))
    if is_treatment.any():
        in_course &= time < time[is_treatment].min()
    marked = np.where(in_course, np.array("prophylaxis", object), indication)
    return replace(record, columns=columns | {"indication": marked})
