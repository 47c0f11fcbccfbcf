"""The sepsis page. The browser holds the open patient, and asks for the advice as HTML."""

import json
import zlib
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Header, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response

from febris.display.pages import render
from febris.errors import InputError
from febris.events.record import Record
from febris.events.vocabulary.variables import variables
from febris.sepsis.advice import Advice
from febris.sepsis.advice.page import advice_html
from febris.sepsis.patient.history import current_stay
from febris.sepsis.unit.bed import Bed, culture_line
from febris.sepsis.unit.statements import with_statements
from febris.sepsis.unit.ward import VANISHED
from febris.site import Site
from febris.web import records
from febris.web.by_hand import choices
from febris.web.by_hand.amending import Entry, amended, slots_of, typed_patient
from febris.web.by_hand.culture_entry import samples_on_record
from febris.web.by_hand.entries import JUST_BEFORE, FieldFault, Time, ValueEntry
from febris.web.pool import Pooled, PooledRoute
from febris.web.schemas import Question
from febris.web.tools import Loaded
from febris.web.ward_page import Visit, stops, with_forms

router = APIRouter(prefix="/sepsis", include_in_schema=False)
pooled = APIRouter(prefix="/sepsis", include_in_schema=False, route_class=PooledRoute)

_NO_INFECTION = "No infection is on record. The advice holds only if you suspect sepsis."
Json = dict[str, Any]
Entries = Annotated[list[Entry], Field(max_length=200)]


class TypedPatient(Question):
    name: str = ""
    at: Time
    entries: Entries = Field([])


class PatientChoice(Question):
    example: int | None = Field(None, ge=0)
    stay: str | None = None
    typed: TypedPatient | None = None


class BedChoice(Question):
    bed: str


class Decision(Question):
    record: str
    at: Time
    typed: Entries = Field([])  # already in the record, and only to be listed
    added: Entries = Field([])
    limits: dict[str, str] = Field({}, max_length=100)


class BedDecision(BedChoice):
    version: int


class EntryCheck(Question):
    entries: Entries


class Locked(Question):
    locked: str


@router.get("", response_class=HTMLResponse)
def page(tools: Loaded) -> str:
    context = {"variables": variables(tools.site), "limits": choices.limit_fields(tools.site)}
    return render("web_sepsis.html", tools=tools, site=tools.site, choices=choices, **context)


@router.post("/open")
def open_patient(choice: PatientChoice, tools: Loaded) -> Json:
    if choice.example is not None and choice.example < len(tools.examples):
        _, record, at = tools.examples[choice.example]
        return _opened(record, tools.site, at)
    if typed := choice.typed:
        record = typed_patient(typed.name or "Typed in", typed.entries, typed.at, tools.site)
        return _opened(record, tools.site, typed.at)
    if tools.cohort and (stay := tools.stays.get(choice.stay or "")):
        [record] = tools.cohort.records(stay.subject_id)
        return _opened(record, tools.site, stay.time_zero)
    raise InputError("There is no such stay.")


@router.post("/open-bed")
def open_bed(choice: BedChoice, visit: Visit, tools: Loaded) -> Json:
    bed, shown = visit.bed(choice.bed), visit.shown
    remarks = [notice.message for notice in bed.notices]
    if bed.situation and bed.record:
        record = with_statements(bed.record, bed.statements)
        opened = _opened(record, tools.site, bed.situation.at)
        if bed.advice is None:
            remarks.append(_NO_INFECTION)
    else:
        opened = {"record": None, "subject": bed.subject_id, "subjects": []}
        opened |= dict.fromkeys(("at", "start", "end"), shown.listed.at)
        remarks.append(bed.headline)
    stale = shown.stale_notice or (VANISHED if bed.is_missing else None)
    return opened | {
        "remark": " ".join(filter(None, [*remarks, shown.listed.log_problem])),
        "bed": {"version": _version_of(bed), "stops": stops(visit), "stale_notice": stale},
    }


def _version_of(bed: Bed) -> int:
    """It changes with the patient's rows, advice or responses, and not with the time alone."""
    alerts = [(alert.kind, alert.urgency) for alert in bed.advice.alerts] if bed.advice else []
    answers = [(item.response, item.back_because) for item in bed.items]
    told = repr((bed.headline, alerts, answers, bed.notices, bed.statements))
    return zlib.crc32(told.encode() + (records.packed(bed.record) if bed.record else b""))


@router.post("/upload")
async def upload(
    request: Request,
    tools: Loaded,
    x_suffix: Annotated[str, Header(pattern=r"^[a-z]{1,8}$")],
    x_subject: Annotated[str, Header()] = "",
    x_date_order: Annotated[Literal["dmy", "mdy"] | None, Header()] = None,
    x_decimal_mark: Annotated[Literal[".", ","] | None, Header()] = None,
    x_timezone: Annotated[str, Header()] = "",
) -> Json:
    """The body is the file. Its name may identify a patient, so only the suffix is sent."""
    content, options = await request.body(), tools.brief.reading(tools.options)
    options = replace(
        options,
        date_order=x_date_order or options.date_order,
        decimal_mark=x_decimal_mark or options.decimal_mark,
        timezone=unquote(x_timezone) or options.timezone,
    )

    def read() -> Json:
        subject = unquote(x_subject) or None
        record, subjects = records.uploaded_record(content, x_suffix, subject, options)
        opened = _opened(record, tools.site) | {"subjects": subjects}
        if len(subjects) > 1:
            count = f"{len(subjects):,}{' or more' if len(subjects) == records.MOST_LISTED else ''}"
            shown = record.subject_id
            opened["remark"] = f"This file holds {count} patients. Only {shown} is shown."
        return opened

    return await run_in_threadpool(read)


@router.post("/check")
def check(question: EntryCheck, tools: Loaded) -> list[Json]:
    """Each entry in words, or what is wrong with it and at which field."""
    first: dict[object, Entry] = {}

    def checked(entry: Entry) -> Json:
        try:
            words, rows = entry.written(tools.site)
            if isinstance(entry, ValueEntry):
                result = (entry.code, rows[0]["time"])
                if first.setdefault(result, entry) is not entry:
                    raise FieldFault("This is given above for the same time.", "value")
            return {"words": words, "replaces": slots_of(rows)}
        except FieldFault as fault:
            return {"problem": str(fault), "path": fault.path, "isQuery": fault.is_query}

    return [checked(entry) for entry in question.entries]


@pooled.post("/advice")
def advice(body: Decision, context: Pooled) -> str:
    tools = context.tools
    site, limits = choices.with_limits(tools.site, body.limits)
    record, unplaced = amended(records.unsealed(body.record, tools.key), body.added, tools.site)
    # At a record's end, treatment on its very last row counts, as on the command line.
    answer = tools.advise(record, None if body.at == record.last_time else body.at, site)
    unused = [(one, "its culture is no longer there") for one in unplaced]
    later = (one for one in body.added if _is_later(one, answer))
    unused += [(one, "it is later than the decision time") for one in later]
    return _answer_html(
        answer,
        body=advice_html(answer),
        typed=[entry.written(tools.site).words for entry in body.typed],
        added=[entry.written(tools.site).words for entry in body.added],
        unused=[(entry.written(tools.site).words, why) for entry, why in unused],
        limits=limits,
    )


@router.post("/bed-advice", response_class=HTMLResponse)
def bed_advice(decision: BedDecision, visit: Visit, tools: Loaded) -> str:
    """The very advice that the list shows and the log holds, with the means to respond to it."""
    bed = visit.bed(decision.bed)
    if _version_of(bed) != decision.version or not (bed.record and bed.situation):
        raise HTTPException(409, "The ward's records of this patient have changed.")
    answer = bed.advice or tools.advise(with_statements(bed.record, bed.statements), bed.at)
    body = with_forms(answer, bed, visit) if visit.live.log else advice_html(answer)
    return _answer_html(answer, body=body)


def _answer_html(answer: Advice, **parts: object) -> str:
    situation = answer.situation
    found = samples_on_record(situation.record, situation.snapshot.since, situation.site)
    samples = [
        (
            json.dumps(key, default=str),
            culture_line(sample, situation.site),
            [*dict.fromkeys(isolate.name for isolate in sample.isolates)],
        )
        for key, sample in found.items()
    ]
    parts = dict.fromkeys(["typed", "added", "unused", "limits"], ()) | parts
    return render("web_sepsis_answer.html", advice=answer, samples=samples, **parts)


@router.post("/lock")
async def lock(request: Request) -> Locked:
    """A browser writes even a tab's own storage to disk, so nothing is kept there in clear."""
    return Locked(locked=records.locked(b"page:" + await request.body()))


@router.post("/unlock")
def unlock(kept: Locked) -> Response:
    content = records.unlocked(kept.locked)
    return Response(content.removeprefix(b"page:"), media_type="application/json")


def _is_later(entry: Entry, answer: Advice) -> bool:
    rows = entry.written(answer.situation.site).rows or [{"time": entry.time}]
    return (rows[0].get("available_time") or rows[0].get("time") or answer.at) > answer.at


def _opened(record: Record, site: Site, at: datetime | None = None) -> Json:
    at = at or record.last_time or datetime.now().replace(microsecond=0)
    stay = current_stay(record.known_at(at), at, site)
    endings = (row.time for row in record.rows("icu_discharge", "death") if row.time)
    last = next((time - JUST_BEFORE for time in endings if time > at), record.last_time)
    return {
        "record": records.sealed(record),
        "subject": record.subject_id,
        "subjects": [],  # of the file that it came from
        "at": at,
        "start": min(stay.admission, stay.onset or at, at),
        "end": max(at, last or at),
    }
