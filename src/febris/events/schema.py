"""The events table once it is checked: typed, in febris's own units, on one wall clock."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from febris.site import SHIPPED, Site


class Kind(StrEnum):
    """What a code stands for, which decides the columns that its rows use."""

    STATIC = "static"  # sex, age, height, weight, birth_date
    MEASUREMENT = "measurement"  # labs, vitals, urine_output, sofa, and settings such as fio2
    MARKER = "marker"  # icu_admission, icu_discharge, death, sepsis_onset
    ANTIBIOTIC = "antibiotic"  # a course or a dose, from `time` to `end_time`
    MEDICATION = "medication"  # an immunosuppressant or chemotherapy, likewise
    SUPPORT = "support"  # dialysis, ventilation and vasopressors, from `time` to `end_time`
    MICROBIOLOGY = "microbiology"  # culture, susceptibility
    ALLERGY = "allergy"
    DIAGNOSIS = "diagnosis"  # ICD10CM:J189, ICD10:B485 (WHO), ICD9CM:486, SNOMED:…, HP:0002090


COURSES = (Kind.ANTIBIOTIC, Kind.MEDICATION, Kind.SUPPORT)  # the kinds that have an end


class Event(NamedTuple):
    """One row. `comparator` is `<`, `<=`, `>` or `>=` where `numeric_value` is only a bound."""

    subject_id: str
    time: datetime | None
    code: str
    kind: str
    numeric_value: float | None = None
    comparator: str | None = None
    text_value: str | None = None
    end_time: datetime | None = None
    available_time: datetime | None = None
    specimen: str | None = None
    organism: str | None = None
    antibiotic: str | None = None
    stay_id: str | None = None
    specimen_id: str | None = None
    isolate_id: str | None = None
    route: str | None = None
    # Of a drug. An antimicrobial's `numeric_value` is one dose in mg.
    frequency: str | None = None  # `q8h` and the like, `once`, `continuous` or `after dialysis`
    indication: str | None = None  # `treatment` or `prophylaxis`


class CheckedEvents(list[Event]):
    """Events that remember the site and the time zone under which they were checked."""

    site: Site = SHIPPED
    timezone: str | None = None
    has_offsets: bool = False  # With no zone named, the times are at the offset of the latest.


TIME_COLUMNS = ("time", "end_time", "available_time")
