"""Days of therapy per 1,000 days present, counted in calendar days as NHSN counts them."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from febris.display.console import sparing_the_others
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.record import RecordShard
from febris.events.vocabulary.orders import ONCE, interval_hours
from febris.io.outputs import FileFormat, opens_with
from febris.io.workers import map_shards
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.patient.chart import DAY, HOUR, moment_of
from febris.sepsis.patient.history import History
from febris.sepsis.patient.stays import Period
from febris.sources import Records, name_of, open_source

Grouping = Literal["drug", "aware", "route"]
USAGE_FILE = FileFormat(
    "a table of days of therapy",
    (".csv",),
    opens_with("month,", ",days_of_therapy,days_present,per_1000"),
    is_private=False,
)
_SHARD_PATIENTS = 250
_ROUTES = {"systemic": "parenteral", "enteral": "enteral"}


class UsageRow(NamedTuple):
    month: str  # such as "2031-03"
    group: str  # a drug's code, an AWaRe group or a route
    days_of_therapy: int
    days_present: int

    @property
    def per_1000(self) -> float:
        return 1000 * self.days_of_therapy / self.days_present


@dataclass
class Usage:
    by: Grouping
    labels: dict[str, str]  # of the drugs
    is_simulated: bool
    days_present: Counter[str] = field(default_factory=Counter)  # by month
    days_of_therapy: Counter[tuple[str, str]] = field(default_factory=Counter)  # month and group

    @property
    def rows(self) -> list[UsageRow]:
        return [
            UsageRow(month, group, days, self.days_present[month])
            for (month, group), days in sorted(self.days_of_therapy.items())
        ]

    @property
    def totals(self) -> list[UsageRow]:
        """Over all months, the most used first."""
        days = Counter[str]()
        for row in self.rows:
            days[row.group] += row.days_of_therapy
        return [UsageRow("all", *one, self.days_present.total()) for one in days.most_common()]

    @property
    def summary(self) -> str:
        months, present = sorted(self.days_present), self.days_present.total()
        therapy = self.days_of_therapy.total()
        return (
            f"{therapy:,} days of therapy in {present:,} days present, from {months[0]} to "
            f"{months[-1]}: {1000 * therapy / present:,.0f} per 1,000."
        )

    def label(self, group: str) -> str:
        return self.labels.get(group) or group.capitalize()

    def save(self, path: str | Path) -> None:
        with (
            USAGE_FILE.replacing(Path(path)) as draft,
            draft.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["month", self.by, "days_of_therapy", "days_present", "per_1000"])
            writer.writerows([*row, round(row.per_1000, 2)] for row in self.rows)


def usage(source: Records, options: ReadOptions | None = None, by: Grouping = "drug") -> Usage:
    """Of the stays in intensive care. A drug counts once a day, or once a day by each route."""
    if by not in ("drug", "aware", "route"):
        raise InputError(f"by is {by!r}, and must be 'drug', 'aware' or 'route'.")
    with open_source(source, options) as opened:
        formulary, reading = Formulary.of(opened.site), opened.reading
        counted = Usage(by, dict(formulary.labels), reading.simulated)
        job = partial(_count, by, reading.has_other_wards)
        for present, therapy in map_shards(job, opened.shards(size=_SHARD_PATIENTS)):
            counted.days_present += present
            counted.days_of_therapy += therapy
    if not counted.days_present:
        raise InputError(f"{name_of(source)} has no ICU stay. 'febris check' shows what was read.")
    return counted


def calendar_days(spans: Iterable[tuple[int, int]]) -> set[date]:
    """Every day that any of these spans touches."""
    return {
        moment_of(day * DAY).date()
        for start, end in spans
        for day in range(start // DAY, end // DAY + 1)
    }


def _count(
    by: Grouping, is_icu_only: bool, shard: RecordShard
) -> tuple[Counter[str], Counter[tuple[str, str]]]:
    present, therapy = Counter[str](), Counter[tuple[str, str]]()
    details = Formulary.of(shard.site).details
    for record in (one for one in shard if "icu_admission" in one.codes or not is_icu_only):
        with sparing_the_others(record.subject_id):
            history, treated = History(record), set()
            for drug, route, start, end in administrations(history):
                aware = details[drug].aware or "not classified"
                group = {"drug": drug, "aware": aware, "route": route}[by]
                days = calendar_days(_within(history.periods, start, end))
                treated |= {(day, drug, group) for day in days}
            days = calendar_days((stay.admission, stay.end) for stay in history.periods)
            present.update(day.isoformat()[:7] for day in days)
            therapy.update((day.isoformat()[:7], name) for day, _, name in treated)
    return present, therapy


def _within(stays: Iterable[Period], start: int, end: int) -> Iterator[tuple[int, int]]:
    for stay in stays:
        if start <= stay.end and end >= stay.admission:
            yield max(start, stay.admission), min(end, stay.end)


def administrations(history: History) -> Iterator[tuple[str, str, int, int]]:
    """The drug, route, start and end of each dose, or of each order that gives a dose every day.

    A dose counts on its own day alone, however long it goes on acting.
    """
    last = max((stay.end for stay in history.periods), default=0)
    for route, route_name in _ROUTES.items():
        for drug, rows in history.given(route).items():
            for row in rows:
                # Nothing is given at the moment of a stop.
                start, end = row.start, row.start if row.is_dose else min(row.end - 1, last)
                if (interval := (interval_hours(row.frequency) or 0) * HOUR) > DAY:
                    yield from ((drug, route_name, t, t) for t in range(start, end + 1, interval))
                else:
                    yield (
                        drug,
                        route_name,
                        start,
                        start if row.frequency == ONCE else max(start, end),
                    )
