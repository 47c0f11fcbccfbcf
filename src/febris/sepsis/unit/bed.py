"""One patient of the ward list."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from febris.display.prose import excerpt, listing
from febris.events.record import Record
from febris.events.unread import doubts
from febris.events.vocabulary.drugs import antibiotics
from febris.sepsis.advice import Action, Advice, Alert, Urgency
from febris.sepsis.microbiology.isolates import Isolate, Sample
from febris.sepsis.microbiology.resistance import marker_label, resistance_markers
from febris.sepsis.patient.chart import moment_of
from febris.sepsis.situation import Situation
from febris.sepsis.unit.items import Item
from febris.sepsis.unit.statements import Statement
from febris.site import Site

_QUIET = timedelta(hours=24)
_MOST_CULTURES = 3
_SIGNS: list[str | None] = [None, "culture", "susceptibility", "infection_source", "sepsis_onset"]
_SIGNS += ["icu_admission", "icu_discharge", "death"]


class Priority(StrEnum):
    """How soon a round should come to a patient, the soonest first."""

    URGENT = "urgent"  # a critical alert, or no answer could be given
    ACT = "act"  # start or change
    REVIEW = "review"  # the course may be complete, or there is a warning
    ROUTINE = "routine"
    NO_INFECTION = "no_infection"


def soonest(*priorities: Priority) -> Priority:
    return min(priorities, key=list(Priority).index)


class CultureLine(NamedTuple):
    """What one kind of specimen showed when it last showed it."""

    time: datetime
    specimen: str
    result: str  # the organisms, or "pending", "no growth" or "no result"
    has_pathogen: bool


class Notice(NamedTuple):
    """A fault in a patient's rows, and the least priority that it gives them."""

    message: str
    priority: Priority = Priority.REVIEW


@dataclass(frozen=True, eq=False)
class Bed:
    """One current patient. With no `advice`, nothing points to infection, or `problem` says why."""

    subject_id: str
    record: Record | None = None  # as the source has it, without the statements
    at: datetime | None = None  # of the advice; None is the record's last row, which then counts
    situation: Situation | None = None
    advice: Advice | None = None
    problem: str | None = None
    feed_notices: tuple[Notice, ...] = ()
    is_missing: bool = False  # from the source, with no discharge
    statements: tuple[Statement, ...] = ()
    items: tuple[Item, ...] = ()  # from the log: the recommendation, and then each alert

    @cached_property
    def notices(self) -> list[Notice]:
        unread = _unread_signs(self.situation) if self.situation else []
        return [*self.feed_notices, *map(Notice, unread)]

    @cached_property
    def alerts(self) -> list[Alert]:
        """Less those that were declined or put off."""
        quiet = {item.alert for item in self.items if item.is_quiet}
        return [alert for alert in self.advice.alerts if alert not in quiet] if self.advice else []

    @property
    def is_quiet(self) -> bool:
        """Whether the recommendation was declined or put off."""
        return bool(self.items) and self.items[0].is_quiet

    @property
    def is_new(self) -> bool:
        """Whether something that awaits a response has come since the last round."""
        return any(item.is_new and item.is_open for item in self.items if item.is_answerable)

    @property
    def action(self) -> Action | None:
        return self.advice.action if self.advice else None

    @cached_property
    def priority(self) -> Priority:
        return soonest(self._own_priority(), *(notice.priority for notice in self.notices))

    def _own_priority(self) -> Priority:
        if self.advice is None:
            return Priority.URGENT if self.problem else Priority.NO_INFECTION
        urgencies = {alert.urgency for alert in self.alerts}
        action = Action.CONTINUE if self.is_quiet else self.action
        if Urgency.CRITICAL in urgencies:
            return Priority.URGENT
        if action in (Action.START, Action.CHANGE):
            return Priority.ACT
        is_routine = action is Action.CONTINUE and Urgency.WARNING not in urgencies
        return Priority.ROUTINE if is_routine else Priority.REVIEW

    @property
    def headline(self) -> str:
        if self.advice:
            return self.advice.headline
        if self.problem:
            return f"No advice. {self.problem}"
        return "Check this patient's rows" if self.notices else "No sign of infection on record"

    @cached_property
    def drugs(self) -> list[str]:
        """What is running, in words."""
        if (situation := self.situation) is None:
            return []
        courses = [*situation.therapy.running, *situation.therapy.gut_only]
        names = {one: situation.formulary.name([one.drug], capital=False) for one in courses}
        return [f"oral {name}" if one.route == "enteral" else name for one, name in names.items()]

    @property
    def day_of_therapy(self) -> int | None:
        """None unless treatment is running."""
        return self.situation.therapy.day if self.situation and self.situation.running else None

    @cached_property
    def cultures(self) -> list[CultureLine]:
        """Pathogens first, then the newest. A screen is listed only if it found something."""
        if (situation := self.situation) is None:
            return []
        lines = {
            (line.specimen.casefold(), line.result.casefold()): line
            for sample in situation.snapshot.samples
            if sample.specimen.counts or sample.isolates
            for line in [culture_line(sample, situation.site)]
        }
        return sorted(lines.values(), key=lambda one: (one.has_pathogen, one.time), reverse=True)

    @property
    def cultures_shown(self) -> int:
        """A pathogen is never left out for want of room."""
        return max(_MOST_CULTURES, sum(line.has_pathogen for line in self.cultures))

    @cached_property
    def silent_since(self) -> datetime | None:
        """When the last row was charted, if that is over a day ago: a discharge may be missing."""
        if self.situation is None:
            return None
        last = moment_of(self.situation.snapshot.chart.care_times[-2])  # The very last is now.
        return last if self.situation.at - last > _QUIET else None

    def to_json(self) -> dict[str, Any]:
        return {
            "subject_id": self.subject_id,
            "priority": self.priority.value,
            "action": self.action and self.action.value,
            "headline": self.headline,
            "running": list(self.situation.running) if self.situation else [],
            "day_of_therapy": self.day_of_therapy,
            "cultures": [c._asdict() | {"time": c.time.isoformat()} for c in self.cultures],
            "silent_since": self.silent_since and self.silent_since.isoformat(),
            "notices": [notice.message for notice in self.notices],
            "is_new": self.is_new,
            "items": [item.to_json() for item in self.items],
            "statements": [vars(one) | {"at": one.at.isoformat()} for one in self.statements],
            "advice": self.advice and self.advice.to_json(),
        }


def has_sign_of_infection(situation: Situation) -> bool:
    infection = situation.infection
    return bool(
        situation.stay.onset
        or infection.sources
        or infection.syndromes
        or any(
            sample.specimen.counts and (sample.is_pending or sample.isolates)
            for sample in situation.snapshot.samples
        )
    )


def _unread_signs(situation: Situation) -> list[str]:
    """Rows of this stay that were not read, and may tell of an infection or of the stay itself."""
    return [
        doubt.message
        for doubt in doubts(situation.record, situation.site)
        if doubt.could_reverse and (doubt.time is None or doubt.time >= situation.snapshot.since)
        if doubt.code in _SIGNS or doubt.code in antibiotics(situation.site)
    ]


def culture_line(sample: Sample, site: Site) -> CultureLine:
    if sample.isolates:
        result = listing(_with_resistance(isolate, site) for isolate in sample.isolates)
    elif sample.is_pending:
        result = "pending"
    else:
        result = "no growth" if sample.is_negative else "no result"
    has_pathogen = any(isolate.needs_cover for isolate in sample.isolates)
    return CultureLine(sample.time, excerpt(sample.written) or "culture", result, has_pathogen)


def _with_resistance(isolate: Isolate, site: Site) -> str:
    name = excerpt(isolate.name)
    labels = (marker_label(one, site) for one in sorted(resistance_markers(isolate.traits, site)))
    unsaid = [label for label in labels if label.casefold() not in name.casefold()]
    return f"{name} ({', '.join(unsaid)})" if unsaid else name
