"""Which antibiotics were running when, from orders and from single doses."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from math import isnan
from typing import NamedTuple

from febris.events.schema import Kind
from febris.events.vocabulary.orders import AFTER_DIALYSIS, PROPHYLAXIS, TREATMENT, interval_hours
from febris.sepsis.patient.chart import DAY, HOUR, NEVER, UNTIMED, Chart, moment_of, span_of

_CLOSEST_DOSES = 3 * HOUR
_LONGEST_INFUSION = 4 * HOUR  # of a row that gives an amount
_BETWEEN_SESSIONS = 72  # hours, as over a weekend of haemodialysis


class Course(NamedTuple):
    """`end` is None while a course is open. After a dose it may lie ahead: when the dose lapses."""

    drug: str
    start: datetime
    end: datetime | None
    route: str = "systemic"
    indication: str | None = None  # `treatment` or `prophylaxis`, as its latest rows state

    def is_running(self, at: datetime) -> bool:
        """Whether it was running just before `at`."""
        return self.start < at and (self.end is None or at <= self.end)


@dataclass(slots=True)
class DrugRow:
    """An order for an antibiotic, or one dose of it. An end that is not known is NEVER."""

    start: int
    seen: int  # A row that starts at a moment is not seen at it.
    stated_end: int
    end: int  # as stated, or as the rest of the record implies
    mg: float | None
    frequency: str | None
    indication: str | None
    is_dose: bool = False
    until: int = NEVER  # the last moment that it covers


def drug_rows(chart: Chart) -> dict[tuple[str, str], list[DrugRow]]:
    """By drug and route, in order of time. A row that names no route is systemic."""
    found: dict[tuple[str, str], list[DrugRow]] = {}
    for drug in chart.record.codes_of(Kind.ANTIBIOTIC):
        cells = chart.lists(drug, "end_time", "route", "frequency", "indication")
        for start, seen, mg, stated, route, frequency, indication in zip(*cells, strict=True):
            end = stated = NEVER if stated == UNTIMED else stated
            # Oral prophylaxis goes on at home, through any silence in the record.
            if end == NEVER and (route, indication) != ("enteral", PROPHYLAXIS):
                end = chart.drug_breaks[bisect_left(chart.drug_breaks, start)]
            mg = None if isnan(mg) else mg
            row = DrugRow(start, max(seen, start + 1), stated, end, mg, frequency, indication)
            found.setdefault((drug, route or "systemic"), []).append(row)
    _, seen, _, stopped = chart.lists("drug_stopped", "text_value")
    for (drug, route), rows in found.items():
        _mark_doses(rows, span_of(chart.rules.longest_dose_hours))
        # Once its order is seen to be stopped, a last dose no longer counts.
        stops = sorted(
            t for t, what in zip(seen, stopped, strict=True) if what == f"{drug} {route}"
        )
        for row, until in zip(rows, _covered_until(rows, chart), strict=True):
            row.until = min([until, *stops[bisect_right(stops, row.start) :]])
    return found


def _mark_doses(rows: list[DrugRow], longest: int) -> None:
    """Which of one drug's rows each stand for a dose that was given, and not for an order."""
    series_end = _series_end(
        sorted({row.start for row in rows if row.stated_end == NEVER}), longest
    )
    for row in rows:
        length = row.end - row.start
        is_short = length < HOUR or (length <= _LONGEST_INFUSION and row.mg is not None)
        row.is_dose = is_short or (row.stated_end == NEVER and row.start <= series_end)


def _series_end(times: list[int], longest: int) -> int:
    """Three rows with no end that follow each other at a dosing interval are doses given.

    So are all that came before, and any that follow as closely. This is the time of the last.
    """
    end, earlier_gap = UNTIMED, 0
    for before, time in pairwise(times):
        shorter, longer = sorted((earlier_gap, gap := time - before))
        is_third = shorter >= _CLOSEST_DOSES and longer <= min(longest, 1.5 * shorter)
        if is_third or (before == end and gap <= longest):
            end = time
        earlier_gap = gap
    return end


def _covered_until(rows: list[DrugRow], chart: Chart) -> Iterator[int]:
    """An order covers until its end, and a dose for two intervals, judged by earlier rows alone."""
    shortest = span_of(chart.rules.shortest_dose_hours)
    longest = span_of(chart.rules.longest_dose_hours)
    gaps: list[int] = []
    for place, row in enumerate(rows):
        previous = place - 1
        while previous >= 0 and (
            rows[previous].start == row.start or rows[previous].seen > row.seen
        ):
            previous -= 1
        gap = row.start - rows[previous].start if previous >= 0 else 0
        gaps.append(gap := gap if gap <= _BETWEEN_SESSIONS * HOUR + longest else 0)
        if not row.is_dose:
            yield row.end
            continue
        # Two long gaps of like length are a schedule, as in kidney failure. One may be a pause.
        is_regular = gap and (gap <= longest or abs(gap - gaps[previous]) <= gap // 4)
        hours = (
            _BETWEEN_SESSIONS if row.frequency == AFTER_DIALYSIS else interval_hours(row.frequency)
        )
        interval = span_of(hours) if hours else gap if is_regular else DAY
        limit = interval + longest - DAY if interval > longest else longest
        yield row.start + min(max(2 * interval, shortest), limit)


def courses_of(by_drug: dict[str, list[DrugRow]], route: str) -> list[Course]:
    """By start, with doses and overlapping rows merged."""
    courses = [
        Course(drug, moment_of(run[0].start), ending, route, _indication(run))
        for drug, rows in by_drug.items()
        for run, end in _overlapping(rows)
        for ending in [None if end == NEVER else moment_of(end)]
    ]
    return sorted(courses, key=lambda course: (course.start, course.drug))


def _overlapping(rows: list[DrugRow]) -> Iterator[tuple[list[DrugRow], int]]:
    """Each run of rows that leaves no gap, and its end."""
    first, end = 0, rows[0].until
    for place, row in enumerate(rows[1:], 1):
        if row.start > end:
            yield rows[first:place], end
            first, end = place, row.until
        end = max(end, row.until)
    yield rows[first:], end


def _indication(rows: Sequence[DrugRow]) -> str | None:
    """That of a course's last row or else of an order that stood then. Treatment comes first."""
    last, stating = rows[-1].start, [row for row in rows if row.indication]
    standing = [row for row in stating if row.start == last]
    stated = {row.indication for row in standing or stating if standing or row.stated_end >= last}
    return TREATMENT if TREATMENT in stated else PROPHYLAXIS if PROPHYLAXIS in stated else None


def unbroken_run(
    courses: Iterable[Course], at: datetime, gap_hours: float
) -> tuple[datetime, datetime] | None:
    """The start and end, up to `at`, of the latest run of courses, which are given by start."""
    run, longest_gap = None, timedelta(hours=gap_hours)
    for course in courses:
        end = min(course.end or at, at)
        if run is None or course.start - run[1] > longest_gap:
            run = course.start, end
        run = run[0], max(run[1], end)
    return run
