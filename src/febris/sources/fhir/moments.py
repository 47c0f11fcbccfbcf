"""FHIR's dateTime, which may be as coarse as a year."""

from calendar import monthrange
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from msgspec import Meta

from febris.events.checking.times import LATEST

# FHIR wants seconds and an offset with every time of day; systems that omit them are understood.
_FORM = r"^\d{4}(-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?)?)?$"
_DAY = len("2031-03-16")
# A span of time in each of UCUM's units, and in words.
_HOURS = {"s": 1 / 3600, "min": 1 / 60, "h": 1, "d": 24, "wk": 168, "mo": 730.5, "a": 8766}
_HOURS |= {"minute": 1 / 60, "hr": 1, "hour": 1, "day": 24, "week": 168, "month": 730.5}
FIRST, LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)

DateTime = Annotated[str, Meta(pattern=_FORM)]


def start_of(moment: str) -> str:
    """A year or a month as the day on which it starts."""
    return moment if len(moment) > _DAY else moment + "-01-01"[len(moment) - 4 :]


def end_of(moment: str) -> str:
    """A year, a month or a day as the midnight at which it ends."""
    if len(moment) > _DAY or moment.startswith("9999"):
        return start_of(moment)
    year, month, *day = map(int, f"{moment}-12".split("-"))
    last = day[0] if len(moment) == _DAY else monthrange(year, month)[1]
    return str(date(year, month, last) + timedelta(days=1))


def instant(moment: str) -> datetime:
    """For comparing times. One with no offset is taken to be in UTC, which is near enough."""
    written = datetime.fromisoformat(start_of(moment))
    return written if written.tzinfo else written.replace(tzinfo=UTC)


def is_real(moment: str) -> bool:
    """Whether it is a day of the calendar, and no placeholder such as 9999-12-31."""
    try:
        return datetime.fromisoformat(moment).year < LATEST.year
    except ValueError:
        return False


def span_of(amount: float | None, unit: str) -> timedelta | None:
    hours = _HOURS.get(unit.lower()) or _HOURS.get(unit.lower().removesuffix("s"))
    return None if amount is None or hours is None else timedelta(hours=amount * hours)


def later_by(moment: str, span: timedelta) -> str:
    """A date stays a date, since it has no offset: the last day of the span."""
    after = datetime.fromisoformat(start_of(moment)) + span
    if len(moment) > _DAY:
        return after.isoformat()
    return max(str((after - timedelta(seconds=1)).date()), start_of(moment))
