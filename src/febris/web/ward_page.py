"""The unit at a glance, the responses to its advice, and its antibiogram."""

import hashlib
import hmac
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse

from febris.display.pages import render, template_macros
from febris.display.prose import day_and_time, in_sentence
from febris.errors import InputError
from febris.sepsis.advice import Advice, Urgency
from febris.sepsis.advice.page import advice_html
from febris.sepsis.antibiogram import Antibiogram, antibiogram_body
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.unit.bed import Bed, Priority
from febris.sepsis.unit.items import DECLINE_REASONS, Outcome
from febris.sepsis.unit.statements import Statement, StatementKind
from febris.web.access import Access
from febris.web.by_hand.choices import BODY_SITES
from febris.web.live_ward import LiveWard, ShownWard
from febris.web.schemas import Question
from febris.web.tools import Loaded

router = APIRouter()
# The API page offers no example of what writes to the log, since it would be taken for real.
_unlisted = APIRouter(include_in_schema=False)

_SILENT = "Silent mode: advice is logged, and shown to nobody."
_UNNAMED = "A response is signed, so it needs a named user. The shared token names nobody."
_HEADINGS = {
    Priority.URGENT: "Urgent",
    Priority.ACT: "Start or change",
    Priority.REVIEW: "Review",
    Priority.ROUTINE: "Continue",
    Priority.NO_INFECTION: "No sign of infection",
}


@dataclass
class WardVisit:
    """The ward as one request sees it: who asks, and the aliases of beds in their browser."""

    live: LiveWard
    user: str | None
    alias_key: bytes

    @cached_property
    def shown(self) -> ShownWard:
        if self.live.is_silent:
            raise HTTPException(403, _SILENT)
        return self.live.current()

    @property
    def signer(self) -> str:
        if self.user is None:
            raise HTTPException(403, _UNNAMED)
        return self.user

    def alias(self, text: str) -> str:
        """It may stand in an address or a browser's storage: it means nothing away from here."""
        return hmac.digest(self.alias_key, text.encode(), "sha256")[:8].hex()

    def bed(self, alias: str) -> Bed:
        for bed in self.shown.listed.beds:
            if self.alias(bed.subject_id) == alias:
                return bed
        raise InputError("This patient is no longer on the ward list.")


def _visit(request: Request, tools: Loaded) -> WardVisit:
    return WardVisit(tools.ward, request.state.user, request.app.state.alias_key)


Visit = Annotated[WardVisit, Depends(_visit)]


def alias_key(access: Access, source: Path | None) -> bytes:
    """The same after a restart, so that open pages go on working, and with no file to keep."""
    place = source and (source.resolve(), source.resolve().parent.stat().st_ino)
    return hashlib.sha256(repr((access.secrets, place)).encode()).digest()


@_unlisted.get("/ward", response_class=HTMLResponse)
def ward(visit: Visit) -> str:
    if visit.live.is_silent:
        return render("web_ward_silent.html", shown=visit.live.current(), notice=_SILENT)
    groups = [
        (priority, heading, beds)
        for priority, heading in _HEADINGS.items()
        if (beds := [bed for bed in visit.shown.listed.beds if bed.priority is priority])
    ]
    return render("web_ward.html", visit=visit, groups=groups)


@_unlisted.post("/ward/stops")
def stops(visit: Visit) -> list[dict[str, Any]]:
    """Each bed of a round, and what makes it urgent, under aliases."""
    return [
        {"bed": visit.alias(bed.subject_id), "alarms": list(map(visit.alias, _alarms(bed)))}
        for bed in visit.shown.listed.beds
    ]


def _alarms(bed: Bed) -> list[str]:
    """Each critical alert by its kind and its place among those of that kind."""
    kinds = [alert.kind for alert in bed.alerts if alert.urgency is Urgency.CRITICAL]
    alarms = [f"{kind} {kinds[:place].count(kind)}" for place, kind in enumerate(kinds)]
    return [f"{bed.subject_id}\n{alarm}" for alarm in (["no advice"] if bed.problem else alarms)]


@_unlisted.post("/ward/end-round")
def end_round(visit: Visit) -> None:
    if visit.live.log and visit.user:
        with visit.live.logging() as (log, at):
            log.end_round(visit.user, at)


@_unlisted.get("/antibiogram", response_class=HTMLResponse)
def antibiogram(tools: Loaded) -> str:
    rates = tools.antibiogram or Antibiogram.published(tools.site)
    body = antibiogram_body(rates, tools.site)
    return render("web_antibiogram.html", body=body, origin=rates.learned_from)


@router.get("/api/ward", tags=["Sepsis"])
def ward_list(visit: Visit) -> dict[str, Any]:
    """The unit's patients as `sepsis ward --json` prints them, each with `items` to respond to."""
    shown, listed = visit.shown, visit.shown.listed
    warnings = list(filter(None, [shown.problem, *listed.warnings]))
    return {"at": listed.at, "warnings": warnings, "beds": [bed.to_json() for bed in listed.beds]}


class AdviceResponse(Question):
    item: str
    outcome: Outcome
    reason: str = ""
    comment: str = ""
    hours: float = 24


@_unlisted.post("/api/ward/responses", status_code=204)
def respond(response: AdviceResponse, visit: Visit) -> None:
    """Accept a piece of advice, decline it with a reason, or put it off."""
    details = response.model_dump(include={"reason", "comment", "hours"})
    with visit.live.logging() as (log, at):
        log.respond(response.item, response.outcome, visit.signer, at, **details)


class StatedFact(Question):
    subject_id: str
    kind: StatementKind
    value: str


@_unlisted.post("/api/ward/statements", status_code=204)
def state(fact: StatedFact, visit: Visit, tools: Loaded) -> None:
    """State what the record does not show. It counts as a fact from then on."""
    if fact.subject_id not in visit.shown.listed.present:
        raise InputError("This patient is not on the ward list.")
    with visit.live.logging() as (log, at):
        log.state(fact.subject_id, fact.kind, fact.value, visit.signer, at, tools.site)


class Withdrawal(Question):
    subject_id: str
    statement: int


@_unlisted.post("/api/ward/withdrawals", status_code=204)
def withdraw(withdrawal: Withdrawal, visit: Visit) -> None:
    """Take back a statement."""
    with visit.live.logging() as (log, at):
        log.withdraw(withdrawal.subject_id, withdrawal.statement, visit.signer, at)


router.include_router(_unlisted)


def with_forms(advice: Advice, bed: Bed, visit: WardVisit) -> Markup:
    """A bed's advice with the forms by which it is answered, and by which facts are stated."""
    situation = advice.situation
    courses = [*situation.therapy.running, *situation.therapy.gut_only]
    forms = template_macros(
        "web_responses.html",
        visit=visit,
        bed=bed,
        reasons=DECLINE_REASONS,
        unnamed=_UNNAMED,
        sources=BODY_SITES,
        drugs={course.drug: situation.formulary.label(course.drug) for course in courses},
        organisms={isolate.name: isolate.name for isolate in situation.isolates},
        stated=[(one, _in_words(one, situation.formulary)) for one in bed.statements],
    )
    responses = {item.alert: forms.response(item) for item in bed.items if item.is_answerable}
    return advice_html(advice, responses, forms.statements(advice.at))


def _in_words(statement: Statement, formulary: Formulary) -> str:
    value = statement.value
    if statement.kind == "infection_source":
        return f"Source: {in_sentence(BODY_SITES.get(value, value))}"
    if statement.kind == "source_control":
        return f"Source controlled on {day_and_time(datetime.fromisoformat(value))}"
    name = formulary.label(value) if statement.kind == "prophylaxis" else value
    return f"{name} is {statement.kind}"
