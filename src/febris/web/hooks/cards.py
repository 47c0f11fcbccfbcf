"""The cards of all three services. A record's text stays text in them."""

import html
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from uuid import uuid4

from febris.immune import Assessment
from febris.sepsis.advice import Advice, Alert, Appraisal, Reason, Urgency
from febris.sepsis.advice.answer import SCOPE
from febris.sepsis.advice.orders import dose_objections, objections
from febris.sepsis.dosing import regimen_of
from febris.sepsis.unit.items import DECLINE_REASONS, Item
from febris.sepsis.unit.statements import SOURCES
from febris.sources.fhir.medications import DraftedOrder
from febris.web.hooks.messages import Json
from febris.web.hooks.record_system import Gap

OVERRIDE_REASONS = {
    "benefit": "The benefit outweighs the risk",
    "handled": "Already acted on",
    "wrong-data": "The record is wrong or incomplete",
    "not-relevant": "Not relevant to this patient",
}
DEFERRALS = {f"put-off:{hours}": hours for hours in (2, 24)}
_PARTIAL = "Partial record"
_LONGEST_SUMMARY = 139
_FOOTER = "Research software. It has not been clinically validated."
# An invisible joiner stops a viewer from turning an address into a link.
_ADDRESS = re.compile(r"(?i)(?<=:)(?=//)|(?<=www)(?=\.)|(?<=\w)(?=@)")


@dataclass
class Card:
    summary: str
    indicator: str
    blocks: list[str]  # of Markdown
    suggestion: Json | None = None
    override_reasons: Mapping[str, str] | None = None  # their words by code, if not the usual
    uuid: str = field(default_factory=lambda: str(uuid4()))

    def to_json(self, source: str, gaps: Sequence[Gap]) -> Json:
        summary = _plain(self.summary)
        if any(gap.is_grave for gap in gaps) and not summary.startswith(_PARTIAL):
            summary = f"{_PARTIAL}. {summary}"
        unseen = _section("Could not be seen", (gap.sentence for gap in gaps))
        card: Json = {
            "uuid": self.uuid,
            "summary": textwrap.shorten(summary, _LONGEST_SUMMARY, placeholder="…"),
            "detail": "\n\n".join(filter(None, [*self.blocks, unseen, _FOOTER])),
            "indicator": self.indicator,
            "source": {"label": source},
        }
        if self.suggestion:
            card["suggestions"] = [{"uuid": str(uuid4()), **self.suggestion}]
            card["selectionBehavior"] = "at-most-one"
        if self.override_reasons or self.indicator != "info":
            card["overrideReasons"] = [
                {"code": code, "system": "urn:febris:override-reason", "display": _plain(words)}
                for code, words in (self.override_reasons or OVERRIDE_REASONS).items()
            ]
        return card


def _one_line(text: str) -> str:
    return _ADDRESS.sub("\u2060", " ".join(text.split()))


def _plain(text: str) -> str:
    """For a field that is not Markdown, since some viewers treat it as if it were."""
    return re.sub(r"<(?=[A-Za-z/!?])|(?<=\])(?=\()", r"\g<0> ", _one_line(text))


def _paragraph(text: str | None) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~]|^[#+-]|(?<=\])\(", r"\\\g<0>", _one_line(text or ""))
    return html.escape(escaped, quote=False)


def _section(title: str, items: Iterable[str]) -> str:
    lines = [f"- {_paragraph(item)}" for item in dict.fromkeys(items)]
    return "\n".join([f"**{_paragraph(title)}**\n", *lines]) if lines else ""


def unchecked_card(question: str) -> Card:
    """In place of no card, which would read as "nothing is wrong"."""
    words = "Nothing was found in what could be read. That is not the whole record."
    return Card(f"{_PARTIAL}: {question} could not be checked in full", "warning", [words])


def immune_cards(assessment: Assessment) -> list[Card]:
    is_urgent = any(alert.urgent for alert in assessment.alerts)
    if not (assessment.flagged or is_urgent or assessment.to_check):
        return []
    answer = assessment.to_json()
    likely = [one for one in answer["categories"] if one["category"] in answer["top"]]
    findings = (f"{one['label']} ({', '.join(one['from'])})" for one in answer["findings"])
    tests = {f"First tests for {c['label']} ({c['category']})": c["first_tests"] for c in likely}
    blocks = [
        *(_paragraph(alert.message) for alert in assessment.alerts),
        _paragraph(f"The risk of primary immunodeficiency is {assessment.standing}."),
        _section("Findings", findings),
        *(_section(title, names) for title, names in tests.items()),
        _paragraph(f"{answer['caveat']} Probabilities: {answer['network']}."),
    ]
    indicator = "critical" if is_urgent else "warning" if assessment.calls_for_action else "info"
    return [Card(assessment.headline, indicator, blocks)]


def patient_cards(advice: Advice, zone: tzinfo | None) -> list[Card]:
    urgent = [alert for alert in advice.alerts if alert.urgency is Urgency.CRITICAL]
    others = [alert for alert in advice.alerts if alert not in urgent]
    return [*(_alert_card(advice, alert) for alert in urgent), _main_card(advice, others, zone)]


def logged_cards(advice: Advice, zone: tzinfo | None, items: Mapping[str, Item]) -> list[Card]:
    """A card for each thing that can be answered, but none for what was declined or put off.

    The items are by the id of their card, the recommendation first.
    """
    others = [one.alert for one in items.values() if one.alert and not one.is_answerable]
    deferrals = {code: f"Put it off for {hours} hours" for code, hours in DEFERRALS.items()}
    cards = []
    for card_id, item in sorted(items.items(), key=lambda pair: pair[1].alert is None):
        if item.is_quiet or item.alert in others:
            continue
        if item.alert:
            card, facts = _alert_card(advice, item.alert, item.standing), {}
        else:
            card, facts = _main_card(advice, others, zone, item.standing), _facts_offered(advice)
        card.uuid = card_id
        if item.is_answerable:
            # CDS Hooks accepts only a suggestion, so one with no action stands for the advice.
            card.suggestion = {"label": "Accept"}
            card.override_reasons = DECLINE_REASONS | deferrals | facts
        cards.append(card)
    return cards


def _facts_offered(advice: Advice) -> dict[str, str]:
    situation, label = advice.situation, advice.situation.formulary.label
    facts = {f"prophylaxis:{drug}": f"{label(drug)} is prophylaxis" for drug in advice.running}
    names = (isolate.name for isolate in situation.isolates if isolate.needs_cover)
    facts |= {f"colonisation:{name}": f"{name} is colonisation" for name in names}
    if situation.infection.source == "unknown":
        known = (source for source in SOURCES if source != "unknown")
        facts |= {f"infection_source:{source}": f"The source is: {source}" for source in known}
    return facts


def _alert_card(advice: Advice, alert: Alert, response: str | None = None) -> Card:
    blocks = [_paragraph(alert.message), _paragraph(response)]
    return _sepsis_card(advice, f"{alert.title}: {alert.message}", alert.urgency.value, blocks)


def _main_card(
    advice: Advice, others: Sequence[Alert], zone: tzinfo | None, response: str | None = None
) -> Card:
    warnings = [alert for alert in others if alert.urgency is Urgency.WARNING]
    titles = ", ".join(dict.fromkeys(alert.title.lower() for alert in warnings))
    review, label = advice.next_review.replace(tzinfo=zone), advice.situation.formulary.label
    doses = (f"{label(dose.drug)}: {dose.text}" for dose in advice.doses)
    blocks = [
        _paragraph(f"{advice.summary} Review by {review:%Y-%m-%d %H:%M %Z}."),
        _paragraph(response),
        _section("Alerts", (f"{alert.title}: {alert.message}" for alert in others)),
        _section("Doses", [*doses, *advice.dose_notes]),
        _section("Regimens", (_regimen_line(advice, regimen) for regimen in advice.shortlist)),
        _section("Avoid", advice.to_avoid),
        _paragraph(advice.cover_basis),
        _section("Notes", advice.notes),
    ]
    summary = f"Sepsis antibiotics: {advice.headline}" + (f" (see {titles})" if titles else "")
    return _sepsis_card(advice, summary, "warning" if warnings else "info", blocks)


def _regimen_line(advice: Advice, regimen: Appraisal) -> str:
    name = f"{regimen.name} (running)" if regimen.drugs == advice.running else regimen.name
    if regimen.reasons:
        return f"{name}: excluded. {' '.join(reason.message for reason in regimen.reasons[:2])}"
    status = "recommended" if regimen.drugs == advice.recommended else "allowed"
    return f"{name}: {status}, cover {advice.cover_in_words(regimen)}."


def order_cards(advice: Advice, drafts: Sequence[DraftedOrder]) -> list[Card]:
    cards, found = [], list(objections(advice, {draft.drug for draft in drafts if draft.drug}))
    for drug, _, mg, frequency in drafts:
        if drug and (regimen := regimen_of(mg, frequency)):
            found += dose_objections(advice, drug, regimen)
    for summary, urgency, reasons, remarks, removable in dict.fromkeys(found):
        blocks = _against(advice, reasons) if reasons else [_paragraph(summary)]
        card = _sepsis_card(advice, summary, urgency.value, [*blocks, *map(_paragraph, remarks)])
        if orders := [f"MedicationRequest/{one.id}" for one in drafts if one.drug == removable]:
            actions = [{"type": "delete", "description": "Remove", "resourceId": o} for o in orders]
            card.suggestion = {"label": "Remove it and order another", "actions": actions}
        cards.append(card)
    return cards


def _against(advice: Advice, reasons: Sequence[Reason]) -> list[str]:
    urgent = (alert.message for alert in advice.alerts if alert.urgency is Urgency.CRITICAL)
    allowed = [_regimen_line(advice, one) for one in advice.shortlist if one.is_allowed]
    return [
        _section("Why", (f"{reason.message} Source: {reason.source}." for reason in reasons)),
        _section("Instead", allowed) or _paragraph(advice.summary),
        _section("Urgent", urgent),
    ]


def _sepsis_card(advice: Advice, summary: str, indicator: str, blocks: list[str]) -> Card:
    first, last = _paragraph(advice.simulation_notice), _paragraph(f"{advice.trained_on} {SCOPE}")
    summary = f"SIMULATED. {summary}" if advice.simulated else summary
    return Card(summary, indicator, [first, *blocks, last])
