"""Discovery, calls and feedback."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Body
from starlette.concurrency import run_in_threadpool

from febris.errors import InputError
from febris.sepsis.unit.clock import wall_clock
from febris.sepsis.unit.items import DECLINE_REASONS, Outcome
from febris.sepsis.unit.log import LONGEST_TEXT, AdviceLog
from febris.sepsis.unit.statements import StatementKind
from febris.site import Site
from febris.web.examples import sample
from febris.web.guard import HOOKS_PATH
from febris.web.hooks.cards import DEFERRALS, OVERRIDE_REASONS
from febris.web.hooks.messages import Feedback, FeedbackCall, Json
from febris.web.hooks.record_system import queries
from febris.web.hooks.services import SERVICES, Service, answer
from febris.web.pool import PooledRoute
from febris.web.tools import Tools

_WHOLE = "Prefetch whole answers, or put the FHIR server on febris's allowed list."
_REPLIES: dict[int | str, Any] = {
    200: {"description": "`cards`, as CDS Hooks 2.0.1 defines them"},
    412: {"description": "A required part of the record is missing"},
    "4XX": {"description": "Refused"},
}
_Feedbacks = Annotated[FeedbackCall, Body(openapi_examples=sample("feedback_requests"))]


def hooks_router(tools: Tools) -> APIRouter:
    router = APIRouter(tags=["CDS Hooks"])
    offered, counts = list[Json](), Counter[tuple[str, str, str | None]]()

    @router.get(HOOKS_PATH)
    def discovery() -> dict[str, list[Json]]:
        """The services, and what each wants prefetched."""
        return {"services": offered}

    def add(service: Service) -> None:
        name = f"{service.tool}-{service.hook}"
        prefetch = {row.key: row.query for row, _ in queries(service.tool, tools.site)}
        words = {"title": service.title, "description": service.description}
        words["usageRequirements"] = f"{service.usage} {_WHOLE}"
        offered.append({"hook": service.hook, "id": name, **words, "prefetch": prefetch})
        example = {"summary": "With everything prefetched", "value": _sample_call(offered[-1])}
        examples = {"application/json": {"examples": {"prefetched": example}}}
        router.add_api_route(
            f"{HOOKS_PATH}/{name}",
            partial(answer, service),
            methods=["POST"],
            name="call",
            summary=service.title,
            description=service.description,
            responses=_REPLIES,
            openapi_extra={"requestBody": {"content": examples}},
            route_class_override=PooledRoute,
        )

        @router.post(f"{HOOKS_PATH}/{name}/feedback", summary=f"Feedback: {service.title}")
        async def feedback(body: _Feedbacks) -> dict[str, int]:
            """It is counted. With a log, feedback on a patient's advice is a response to it."""
            for item in body.feedback:
                is_ours = item.reason in OVERRIDE_REASONS | DECLINE_REASONS
                counts[name, item.outcome, item.reason if is_ours else None] += 1
            if tools.log:
                now = wall_clock(tools.options.timezone).replace(microsecond=0)
                await run_in_threadpool(_log_feedback, body.feedback, tools.log, now, tools.site)
            return {"received": len(body.feedback)}

    for service in SERVICES:
        add(service)

    @router.get("/api/feedback")
    async def feedback_counts() -> list[Json]:
        """The `count` of each `service`, `outcome` and `reason` since the server started."""
        return [
            {"service": service, "outcome": outcome, "reason": reason, "count": count}
            for (service, outcome, reason), count in counts.items()
        ]

    return router


def _log_feedback(batch: Iterable[Feedback], log: AdviceLog, now: datetime, site: Site) -> None:
    """All that can be kept is kept, before the first fault is told."""
    faults = []
    for feedback in batch:
        try:
            _log_one(feedback, log, now, site)
        except InputError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]


def _log_one(feedback: Feedback, log: AdviceLog, now: datetime, site: Site) -> None:
    """It is signed by the user to whom the card was shown. Other cards' feedback is passed over."""
    if (card := log.card(feedback.card)) is None:
        return
    item, who, shown_at = card
    at = max(now, shown_at)  # A test system's dates may lie years ahead.
    code, override = feedback.reason, feedback.override_reason
    comment = ((override and override.user_comment) or "")[:LONGEST_TEXT]
    kind, _, value = code.partition(":")
    is_fact = kind in get_args(StatementKind)
    if feedback.outcome == "accepted":
        log.respond(item, Outcome.ACCEPTED, who, at)
    elif hours := DEFERRALS.get(code):
        log.respond(item, Outcome.DEFERRED, who, at, comment=comment, hours=hours)
    else:
        reason = code if code in DECLINE_REASONS else "record_wrong" if is_fact else "other"
        subject = log.respond(item, Outcome.DECLINED, who, at, reason=reason, comment=comment)
        if is_fact:
            log.state(subject, kind, value, who, at, site)


def _sample_call(service: Json) -> Json:
    """The sample Bundle, dealt out as a record system would prefetch it."""
    entries = sample(f"{service['id'].partition('-')[0]}_bundle")["entry"]
    resources: list[Json] = [entry["resource"] for entry in entries]
    prefetch = {
        key: _bundle("searchset", [r for r in resources if query.startswith(r["resourceType"])])
        for key, query in service["prefetch"].items()
    }
    context: Json = {"userId": "Practitioner/example", "patientId": "example"}
    if service["hook"] == "order-sign":
        draft = resources[-1] | {"id": "draft-1", "status": "draft"}
        context["draftOrders"] = _bundle("collection", [draft])
    call = {"hook": service["hook"], "hookInstance": "0b6f2c1e-5d0a-4c57-9a3e-7f1d2b8c4e90"}
    return call | {"context": context, "prefetch": prefetch | {"patient": resources[0]}}


def _bundle(kind: str, resources: list[Json]) -> Json:
    entries = {"entry": [{"resource": one} for one in resources]} if resources else {}
    return {"resourceType": "Bundle", "type": kind, **entries}
