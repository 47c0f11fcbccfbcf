"""Which new facts bring back advice that was declined or put off."""

from dataclasses import dataclass
from datetime import datetime

from febris.sepsis.advice import Advice, Urgency
from febris.site import Site

# By the `fact` of the `reminders` table: a measurement's latest value, or a list of findings.
Facts = dict[str, float | list[str]]
_SAMPLED, _NO_GROWTH = "%Y-%m-%d %H:%M", "no growth"


@dataclass(frozen=True)
class Reminder:
    fact: str
    label: str
    bears_on: frozenset[str]  # kinds of advice
    times: float | None = None  # A measurement counts once it reaches `times` × before + `plus`.
    plus: float | None = None

    def is_new(self, before: Facts, now: Facts) -> bool:
        old, new = before.get(self.fact), now.get(self.fact)
        if isinstance(new, list):
            return not set(new) <= set(old if isinstance(old, list) else ())
        if new is None or old is None or isinstance(old, list):
            return False
        limit = round(old * (self.times or 1) + (self.plus or 0), 6)
        is_fall = (self.times or 1) < 1 or (self.plus or 0) < 0
        return new != old and (new <= limit if is_fall else new >= limit)


def facts_of(advice: Advice) -> Facts:
    """What the advice rests on, without anything that changes as time passes."""
    patient = advice.situation.snapshot
    running = advice.regimen(advice.running)
    findings = {
        "cultures": [
            f"{sample.time:{_SAMPLED}} {sample.specimen.key}: {result}"
            for sample in patient.samples
            if sample.specimen.counts or sample.isolates
            for result in (
                *([_NO_GROWTH] if sample.is_negative else []),
                *(isolate.name for isolate in sample.isolates),
                *(
                    f"{isolate.name} {drug} {category}"
                    for isolate in sample.isolates
                    for drug, category in isolate.results.items()
                ),
            )
        ],
        "source": [
            advice.situation.infection.source,
            *(f"controlled {row.time}" for row in patient.record.rows("source_control")),
        ],
        "needs": [f"{need.cover} ({need.strength})" for need in advice.needs],
        "objections": [
            f"{reason.rule} {reason.drug or ''}".strip()
            for reason in ((*running.reasons, *running.cautions) if running else ())
        ],
        "allergies": patient.allergy_entries,
        "drugs": list(advice.running),
        "critical_alerts": [
            f"{alert.kind} {alert.rule or ''}".strip()
            for alert in advice.alerts
            if alert.urgency is Urgency.CRITICAL
        ],
    }
    facts: Facts = {name: sorted(set(found)) for name, found in findings.items()}
    for reminder in patient.site.table("reminders", Reminder):
        if reminder.fact not in findings and (result := patient.latest(reminder.fact)):
            facts[reminder.fact] = float(result.number)
    return facts


def knows_growth(facts: Facts, sampled: datetime) -> bool:
    """Whether anything had been reported to grow in a sample of that time."""
    cultures = facts["cultures"]
    return isinstance(cultures, list) and any(
        line.startswith(f"{sampled:{_SAMPLED}}") and not line.endswith(_NO_GROWTH)
        for line in cultures
    )


def have_changed(before: Facts, now: Facts, site: Site) -> bool:
    """Whether a finding has come or gone, or a measurement has moved far, for better or worse."""
    rows = site.table("reminders", Reminder)
    has_moved = any(row.is_new(before, now) or row.is_new(now, before) for row in rows)
    return has_moved or before.keys() != now.keys()


def new_facts(kind: str, is_critical: bool, before: Facts, now: Facts, site: Site) -> list[str]:
    """In words, what has come since and bears on this kind of advice.

    Every fact bears on a critical alert, and on a kind that the table does not name.
    """
    rows = site.table("reminders", Reminder)
    takes_all = is_critical or not any(kind in row.bears_on for row in rows)
    bearing = (row for row in rows if takes_all or kind in row.bears_on)
    return [row.label for row in bearing if row.is_new(before, now)]
