"""The REST API, and its OpenAPI document as a page on which each example can be sent.

An answer is what the command line prints with `--json`.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request
from starlette.responses import HTMLResponse

from febris.display.pages import render
from febris.errors import InputError
from febris.events import checked_events
from febris.events.checking.times import moment
from febris.events.record import Record
from febris.immune import assess
from febris.sepsis.advice.answer import SepsisAdvice
from febris.sources.fhir.translator import Translator
from febris.web import schemas
from febris.web.examples import sample_requests
from febris.web.pool import Pooled, PooledRoute
from febris.web.records import fhir_events, one_record
from febris.web.tools import Loaded, Tools

_REFUSALS: dict[int | str, Any] = {"4XX": {"model": schemas.Refusal}}
router = APIRouter(responses=_REFUSALS)
pooled = APIRouter(responses=_REFUSALS, route_class=PooledRoute)


@pooled.post("/api/sepsis/advice", response_model=SepsisAdvice, tags=["Sepsis"])
def sepsis_advice(
    body: Annotated[schemas.SepsisQuestion, Body(openapi_examples=sample_requests("sepsis"))],
    context: Pooled,
) -> dict[str, Any]:
    """Antibiotic advice for one patient, from what was known at the time of the decision."""
    record, at = _record(body, context.tools)
    if record is None:
        raise InputError("Send the patient's record as events or fhir.")
    return context.tools.advise(record, at, drugs=body.drugs, regimens=body.regimens).fields()


@pooled.post("/api/immune/assessment", response_model=schemas.ImmuneAssessment, tags=["Immune"])
def immune_assessment(
    body: Annotated[schemas.ImmuneQuestion, Body(openapi_examples=sample_requests("immune"))],
    context: Pooled,
) -> dict[str, Any]:
    """One child's risk of primary immunodeficiency. What is typed in adds to any record."""
    record, at = _record(body, context.tools)
    typed = body.model_dump(include=set(schemas.Findings.model_fields))
    return assess(record, **typed, at=at, network=context.tools.network).to_json()


def _record(body: schemas.RecordQuestion, tools: Tools) -> tuple[Record | None, datetime | None]:
    at, options = moment(body.at, tools.options)
    if body.fhir is not None:
        events = fhir_events(Translator(tools.site), body.fhir, options)
    elif body.events is not None:
        events = checked_events(body.events, options)
    else:
        return None, at
    return one_record(events, body.subject_id), at


@router.get("/api/immune/network", response_model=schemas.ImmuneNetwork, tags=["Immune"])
def immune_network(tools: Loaded) -> dict[str, Any]:
    """The `prior`, `threshold`, `tests`, and `findings` with codes, probabilities and sources."""
    return tools.network.to_json()


@router.get("/api/status", response_model=schemas.Status, tags=["Server"])
def status(request: Request, tools: Loaded) -> dict[str, Any]:
    """The `version`, and what the sepsis `model` and the immune `network` were made from."""
    model = asdict(tools.model.provenance) if tools.model else None
    return {"version": request.app.version, "model": model, "network": tools.network.origin}


@router.get("/docs", response_class=HTMLResponse, include_in_schema=False)
def reference(request: Request) -> str:
    document = request.app.openapi()
    operations = [
        {"method": method.upper(), "path": path, "description": ""} | operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]
    return render(
        "web_reference.html",
        operations=operations,
        shapes=document["components"]["schemas"],
        parts=_parts,
        pretty=lambda value: json.dumps(value, indent=1, ensure_ascii=False),
    )


def _parts(schema: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """A type in words, with a mark on each word that names another shape."""
    if "$ref" in schema:
        yield schema["$ref"].rpartition("/")[2], True
    elif "anyOf" in schema:
        for place, choice in enumerate(schema["anyOf"]):
            if place:
                yield " or ", False
            yield from _parts(choice)
    elif isinstance(inner := schema.get("items", schema.get("additionalProperties")), Mapping):
        yield "list of " if "items" in schema else "map of ", False
        yield from _parts(inner)
    else:
        yield " | ".join(schema.get("enum", [])) or schema.get("type", "any"), False
