"""The three services, and what each makes of a call."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from febris.display.console import warn
from febris.display.prose import counted
from febris.errors import InputError
from febris.events import checked_events
from febris.events.options import zone_named
from febris.events.record import Record
from febris.events.schema import Kind
from febris.events.unread import UNKNOWN_CODE, UNREAD, doubts
from febris.events.vocabulary.drugs import antibiotics
from febris.immune import assess
from febris.sepsis.advice import Advice
from febris.sepsis.advice.orders import may_have_infection
from febris.sources.fhir.documents import parsed
from febris.sources.fhir.resources import ORDER, Patient, Resource
from febris.sources.fhir.translator import Translator
from febris.web.hooks import cards
from febris.web.hooks.messages import Call, Json
from febris.web.hooks.record_system import Gap, Incomplete, RecordSystem
from febris.web.pool import Context, Pooled

_ROUNDS_OF_LOOKING_UP = 3  # a report, its organisms, their panels and their results
_RECENT = timedelta(days=7)  # an estimate of how long a result that was not read still matters


class Consultation:
    """One call's patient: the record, the time, the drafted antibiotics and what was not seen."""

    def __init__(self, call: Call, tool: str, context: Context) -> None:
        self.call, self.tools = call, context.tools
        patient, orders, site = call.context.patient_id, call.context.draft_orders, self.tools.site
        with closing(RecordSystem(call, context)) as system:
            resources, self.gaps = system.search(tool, site)
            resources.append(Patient("Patient", patient, place="context"))
            drafted, asked = parsed(orders, "draftOrders") if orders else [], set[str]()
            for rounds_left in range(_ROUNDS_OF_LOOKING_UP, -1, -1):
                translator = Translator(site, patient, strict=False)
                resources = _distinct(resources)
                rows = list(translator.rows([resources]))
                self.drafts = list(translator.drafted_antibiotics(drafted))
                if not (rounds_left and (found := system.look_up(translator.missing - asked))):
                    break
                asked |= translator.missing
                resources += found
        if any(draft.drug is None for draft in self.drafts):
            raise Incomplete("A drafted order's drug has no name, and its Medication cannot be had")
        timezone = self.tools.options.timezone or f"{datetime.now().astimezone():%z}"
        options = replace(self.tools.options, timezone=timezone)
        self.record = Record.from_events(checked_events(rows, options, strict=False))
        self.zone, self.sent = zone_named(timezone), Counter(one.resource_type for one in resources)
        now = datetime.now(self.zone).replace(tzinfo=None, microsecond=0)
        self.at = _decision_time(self.record, now)

    def advise(self) -> Advice:
        record, count = self.record, self.sent["Observation"]
        if count and not (record.codes_of(Kind.MEASUREMENT) or record.codes_of(Kind.MICROBIOLOGY)):
            sentence = f"None of {counted(count, 'Observation')} has a code that is known."
            self.gaps.append(Gap(sentence, is_grave=True))
        if log := self.tools.log:
            with suppress(OSError, InputError):  # A log that fails must not cost the advice.
                record = log.with_statements(record, self.at)
        return self.tools.advise(record, self.at)

    def name_doubts(self) -> None:
        """Among the gaps: what was not used of the last week, and could reverse the answer."""
        for doubt in doubts(self.record.known_at(self.at), self.tools.site):
            if doubt.could_reverse and (doubt.time is None or self.at - doubt.time < _RECENT):
                self.gaps.append(Gap(doubt.message, is_grave=True))


def _distinct(resources: list[Resource]) -> list[Resource]:
    """In the order in which they are read. Two searches or pages may find the same resource."""
    first: dict[object, Resource] = {}
    for place, one in enumerate(resources):
        first.setdefault((one.resource_type, one.id) if one.id else place, one)
    return sorted(first.values(), key=lambda one: ORDER[one.resource_type])


def _decision_time(record: Record, now: datetime) -> datetime:
    """Now, unless results lie later: clocks differ, and test systems shift their dates by years.

    An order that starts next week must not move the decision there.
    """
    kinds = (Kind.MEASUREMENT, Kind.MICROBIOLOGY, Kind.DIAGNOSIS)
    spans = (record.span(code) for kind in kinds for code in record.codes_of(kind))
    times = np.concatenate([[np.datetime64(now, "us")], *(record.available[s] for s in spans)])
    latest: datetime = np.nanmax(times).item()
    return (record.last_time or latest) if latest - now > timedelta(days=1) else latest


def _view_patient(patient: Consultation) -> list[cards.Card]:
    advice = patient.advise()
    shown = _advice_cards(advice, patient) if may_have_infection(advice) else []
    if not shown:  # Otherwise its alerts name what is in doubt.
        patient.name_doubts()
    return shown


def _advice_cards(advice: Advice, patient: Consultation) -> list[cards.Card]:
    tools, viewer = patient.tools, patient.call.context.user_id or "a user of the record system"
    if log := tools.log:
        try:
            [items] = log.remember([advice], tools.model, tools.antibiogram, "hooks")
            ids = [] if log.silent else log.cards((item.id for item in items), viewer)
            return cards.logged_cards(advice, patient.zone, dict(zip(ids, items, strict=False)))
        except (OSError, InputError) as error:
            warn(f"Advice was not logged. {error}")
            sentence = "Earlier responses and stated facts, since the log cannot be used."
            patient.gaps.append(Gap(sentence, is_grave=False))
    return cards.patient_cards(advice, patient.zone)


def _check_orders(patient: Consultation) -> list[cards.Card]:
    if not patient.drafts:
        patient.gaps.clear()  # No antibiotic is being signed, so they do not matter.
        return []
    advice = patient.advise()
    known = [draft for draft in patient.drafts if draft.drug in antibiotics(patient.tools.site)]
    for unknown in dict.fromkeys(draft.drug for draft in patient.drafts if draft not in known):
        sentence = f"A drafted {unknown}, which is not known and was not checked."
        patient.gaps.append(Gap(sentence, is_grave=True))
    patient.name_doubts()
    return cards.order_cards(advice, known)


def _view_child(child: Consultation) -> list[cards.Card]:
    texts = child.record.columns["text_value"][child.record.span(UNREAD)].tolist()
    if uncoded := sum(text.startswith(UNKNOWN_CODE) for text in texts):
        sentence = f"Diagnoses (Condition): {uncoded} with no SNOMED CT, ICD or HPO code."
        child.gaps.append(Gap(sentence, is_grave=2 * uncoded >= child.sent["Condition"]))
    child.name_doubts()
    return cards.immune_cards(assess(child.record, at=child.at, network=child.tools.network))


class Service(NamedTuple):
    tool: str
    hook: str
    make_cards: Callable[[Consultation], list[cards.Card]]
    question: str  # what it checks, in the middle of a sentence
    title: str
    description: str
    usage: str


SERVICES = (
    Service(
        "sepsis",
        "patient-view",
        _view_patient,
        "antibiotics",
        "Antibiotics in sepsis",
        "Whether the running antibiotics are adequate, and what to give if they are not.",
        "For adults in intensive care.",
    ),
    Service(
        "sepsis",
        "order-sign",
        _check_orders,
        "this antibiotic order",
        "Check of antibiotic orders",
        "Warns when a drafted antibiotic is excluded, or its dose is clearly off.",
        "For adults. Doses are checked for some IV drugs only.",
    ),
    Service(
        "immune",
        "patient-view",
        _view_child,
        "the risk of immunodeficiency",
        "Risk of primary immunodeficiency",
        "A card for a child who is above the threshold or may have SCID.",
        "Conditions need SNOMED CT, ICD or HPO codes.",
    ),
)


def answer(service: Service, body: Call, context: Pooled) -> dict[str, list[Json]]:
    if body.hook != service.hook:
        raise InputError(f"hook must be {service.hook} for this service.")
    if service.hook == "order-sign" and body.context.draft_orders is None:
        raise InputError("context.draftOrders is required for order-sign.")
    if context.tools.log and context.tools.log.silent and service.tool == "sepsis":
        with suppress(Incomplete):  # A record system may show its user even a refusal.
            service.make_cards(Consultation(body, service.tool, context))
        return {"cards": []}
    patient = Consultation(body, service.tool, context)
    shown = service.make_cards(patient)
    if not shown and any(gap.is_grave for gap in patient.gaps):
        shown = [cards.unchecked_card(service.question)]
        patient.gaps.sort(key=lambda gap: not gap.is_grave)
    return {"cards": [card.to_json(f"febris {service.tool}", patient.gaps) for card in shown]}
