"""The pieces of advice that can be answered, and how a response to one stands."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from febris.display.prose import day_and_time
from febris.sepsis.advice import Action, Advice, Alert, Urgency

DECLINE_REASONS = {
    "other_indication": "The drug is for something that febris does not see",
    "too_ill": "The patient is too ill for this change",
    "awaiting_results": "Results are awaited",
    "specialist_advice": "A specialist advised otherwise",
    "benefit_outweighs_risk": "The benefit outweighs the risk",
    "already_done": "It is already done",
    "record_wrong": "The record is wrong or incomplete",
    "disagree": "I disagree with the advice",
    "other": "Another reason",
}


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    DECLINED = "declined"
    DEFERRED = "deferred"


class Response(NamedTuple):
    outcome: Outcome
    who: str
    at: datetime  # on the records' clock
    reason: str  # a key of `DECLINE_REASONS`, or empty
    comment: str
    until: datetime | None  # when advice that was put off comes back


@dataclass(frozen=True)
class Item:
    """A piece of advice that can be answered: the recommendation, or one alert."""

    kind: str  # the action, or the alert's kind
    rule: str  # tells it from others of its kind
    alert: Alert | None  # None for the recommendation
    id: str = field(default_factory=lambda: str(uuid.uuid4()))  # for `AdviceLog.respond`
    is_new: bool = True  # raised, or brought back, since the last round
    response: Response | None = None  # the latest
    back_because: str | None = None  # why that response no longer holds

    @property
    def urgency(self) -> str | None:
        return self.alert.urgency.value if self.alert else None

    @property
    def is_open(self) -> bool:
        """Whether it awaits a response."""
        return self.response is None or self.back_because is not None

    @property
    def is_quiet(self) -> bool:
        """Whether it was declined or put off, and nothing has brought it back."""
        is_refused = self.response is not None and self.response.outcome is not Outcome.ACCEPTED
        return is_refused and not self.is_open

    @property
    def is_answerable(self) -> bool:
        """Advice to continue, and an alert for information, ask nothing of anyone."""
        if self.alert:
            return self.alert.urgency is not Urgency.INFO
        return self.kind in (Action.START, Action.CHANGE, Action.REVIEW)

    @property
    def standing(self) -> str | None:
        """Its latest response in words, and why that no longer holds."""
        if self.response is None:
            return None
        outcome, who, at, reason, comment, until = self.response
        done = "Put off" if outcome is Outcome.DEFERRED else outcome.capitalize()
        done += f" until {day_and_time(until)}" if until else ""
        sentences = [f"{done} by {who}, {day_and_time(at)}", DECLINE_REASONS.get(reason)]
        told = ". ".join(filter(None, [*sentences, comment and f"“{comment}”"]))
        return f"{told}. {self.back_because or ''}".strip()

    def to_json(self) -> dict[str, Any]:
        names = ("id", "kind", "rule", "urgency", "is_new", "is_quiet", "back_because")
        response = self.response and msgspec.to_builtins(self.response._asdict())
        return {name: getattr(self, name) for name in names} | {"response": response}


def items_of(advice: Advice) -> Iterator[Item]:
    """Advice to continue is an item too, so that the log shows when other advice ended."""
    added = {*(advice.recommended or ()), *advice.also_give}.difference(advice.running)
    edits = sorted([*(f"+{drug}" for drug in added), *(f"-{drug}" for drug in advice.stop)])
    kind = advice.action.value if advice.action else "none"
    yield Item(kind, " ".join(edits or sorted(advice.running)), None)
    taken: set[tuple[str, str]] = set()
    for alert in advice.alerts:
        rule = alert.rule or alert.kind
        while (alert.kind, rule) in taken:
            rule += "'"
        taken.add((alert.kind, rule))
        yield Item(alert.kind, rule, alert)
