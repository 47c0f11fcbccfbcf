"""Dates and times in their many spellings, brought onto one wall clock."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Self

from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.checking.cells import Unreadable, cleaned
from febris.events.options import ReadOptions
from febris.events.options import zone_named as zone_named
from febris.events.summer_time import SECOND_PASS, with_fold

# Outside these a time is a slip or a placeholder. A later end, such as 9999-12-31, means no end.
EARLIEST, LATEST = datetime(1800, 1, 1), datetime(3000, 1, 1)
# Systems that must write some end write one of these days, or an earlier one, for none.
NO_END_DAYS = (date(1900, 1, 1), date(1970, 1, 1))
REST_OF_DAY = timedelta(hours=23, minutes=59, seconds=59)
# A date that starts with its day or its month. The pattern serves SQL too.
DAY_AND_MONTH = r"(\d{1,2}) ?[./-] ?(\d{1,2}) ?[./-] ?(\d{4}|\d\d)\b"

_TIME_OF_DAY = re.compile(
    r"(?P<date>.+?)(?:,? +(?:at )?|[t:_])(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt)? ?(?P<offset>[-+]\d\d(?::?\d\d)?)?"
)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DATE_FIRST = re.compile(rf"(?:[A-Za-z]+\.?,? )?{DAY_AND_MONTH}")
_NOT_YET = ("ongoing", "current", "present", "active", "running", "open")  # said of an end
_FIX = "Write it as 2031-03-16 or 2031-03-16 06:00."


@dataclass(frozen=True)
class Clock:
    """How one table's times are read."""

    order: str | None = None
    zone: tzinfo | None = None  # that times with an offset are brought into

    @classmethod
    def reading(
        cls, cells: Iterable[str], options: ReadOptions, dates: Iterable[str] = ()
    ) -> tuple[Self, dict[str, datetime]]:
        """The clock that a table's times and other `dates` show, and each time as it is written.

        A blank cell is left out, and an unreadable one is `datetime.min`.
        """
        texts = {cell: text for cell in cells if (text := cleaned(cell))}
        texts = {cell: text for cell, text in texts.items() if text.lower() not in _NOT_YET}
        order = options.date_order or order_shown(texts.values()) or order_shown(dates)
        clock = cls(order, zone_named(options.timezone))
        written = {}
        for cell, text in texts.items():
            try:
                written[cell] = clock.as_written(text)
            except Unreadable:
                written[cell] = datetime.min
        zoned = [moment for moment in written.values() if moment.tzinfo]
        if zoned and not clock.zone:
            # One fixed offset keeps durations right. The latest is the one that `--at` is near.
            latest = max(zoned, key=lambda moment: (moment.timestamp(), moment.utcoffset()))
            clock = replace(clock, zone=latest.tzinfo)
        return clock, written

    def complaint(self, text: str) -> str:
        """Why a time that `reading` gave as `datetime.min` cannot be used."""
        try:
            self.as_written(text)
        except Unreadable as error:
            return str(error)
        return f"{quoted(text)} has a year that cannot be right. {_FIX}"

    def on_wall(self, written: datetime) -> datetime:
        if written.tzinfo and EARLIEST.year <= written.year < LATEST.year:
            written = written.astimezone(self.zone or written.tzinfo)
        naive = datetime.combine(written.date(), written.time())  # quicker than `replace`
        return naive + SECOND_PASS if written.fold else naive

    def as_written(self, text: str) -> datetime:
        if text[:12].isdigit():
            text = re.sub(r"^(\d{8})(\d{4}(?:\d\d)?)\b", r"\1T\2", text)  # as HL7 writes it
        # Python would also take `2031-03-16 06.30` for a fraction of a second past six.
        if text[13:14] not in (".", ","):
            try:  # `suppress` would take longer than the reading.
                return datetime.fromisoformat(text)
            except ValueError:
                pass
        try:
            return self._spelt_out(re.sub(_WEEKDAY, "", " ".join(text.lower().split())))
        except Unreadable as error:
            raise Unreadable(f"{quoted(text)} {error}") from None
        except (ValueError, OverflowError):
            raise Unreadable(f"{quoted(text)} is not a date. {_FIX}") from None

    def _spelt_out(self, text: str) -> datetime:
        match = _TIME_OF_DAY.fullmatch(text)
        if not match:
            return datetime.combine(self._date(text), time())
        hour, minute = int(match["hour"]), int(match["minute"])
        second = float((match["second"] or "0").replace(",", "."))
        if hour > (12 if match["half"] else 24) or minute > 59 or second >= 60:
            raise ValueError
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"] == "p")
        zone = zone_named(match["offset"] or (match["zone"] and "+00:00"))
        midnight = datetime.combine(self._date(match["date"]), time(), zone)
        return midnight + timedelta(hours=hour, minutes=minute, seconds=second)

    def _date(self, text: str) -> date:
        if match := re.fullmatch(r"(\d{4})[./-](\d\d?)[./-](\d\d?)", text):
            return date(*map(int, match.groups()))
        if match := re.fullmatch(DAY_AND_MONTH, text):
            first, second = int(match[1]), int(match[2])
            if not self.order and first != second:
                raise Unreadable(
                    "may start with the day or the month, and the other dates do not settle it. "
                    "Say which with --date-order dmy or --date-order mdy."
                )
            day, month = (first, second) if self.order == "dmy" else (second, first)
            return date(_year(match[3]), month, day)
        parts = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
        [name] = [part for part in parts if part.isalpha()]
        [month] = [n for n, full in enumerate(_MONTHS.split(), 1) if full.startswith(name)]
        early, late = (part for part in parts if part.isdigit())
        year, day_text = (early, late) if len(early) == 4 else (late, early)
        return date(_year(year), month, int(day_text))


def _year(digits: str) -> int:
    return datetime.strptime(digits, "%y" if len(digits) == 2 else "%Y").year


def order_shown(texts: Iterable[str]) -> str | None:
    orders = set()
    for match in filter(None, map(_DATE_FIRST.match, texts)):
        first, second = int(match[1]), int(match[2])
        # 31-03-16 could as well start with its year.
        may_start_with_year = len(match[3]) == 2 and "-" in match[0]
        if not may_start_with_year and min(first, second) <= 12 < max(first, second):
            orders.add("dmy" if first > 12 else "mdy")
    return orders.pop() if len(orders) == 1 else None


def moment(at: str | datetime | None, options: ReadOptions) -> tuple[datetime | None, ReadOptions]:
    """A decision time on the wall clock, and the options that read the records onto that clock."""
    text = cleaned(str(at or ""))
    if text is None:
        return None, options
    clock, times = Clock.reading([text], options)
    written = times[text]
    if not EARLIEST.year <= written.year < LATEST.year:
        raise InputError(f"The decision time {clock.complaint(text)}")
    if written.tzinfo and not options.timezone:
        options = replace(options, timezone=f"{written:%z}")
    return with_fold(clock.on_wall(written)), options


def has_bare_time(written: Iterable[datetime]) -> bool:
    """Whether any time of day has no zone. A date alone needs none."""
    return any(not moment.tzinfo and moment.time() != time() for moment in written)


def mixed_zones(example: str) -> str:
    return (
        f"{quoted(example)} has a time zone and other times have none. "
        "Name theirs with --timezone, as in --timezone Europe/Berlin."
    )
