"""Stage 7. The alerts and notes of an answer: the rows of `alerts.csv`, and what is not known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from febris.display.prose import capital, duration, excerpt, in_sentence, listing
from febris.events.unread import Doubt, doubts
from febris.events.vocabulary.drugs import antibiotics
from febris.events.vocabulary.variables import variables
from febris.io.typed import among
from febris.sepsis.advice.findings import Finding, elsewhere, findings
from febris.sepsis.advice.needs import Indication, Strength
from febris.sepsis.advice.outcome import Action, Outcome
from febris.sepsis.advice.stages import Stages
from febris.sepsis.formulary.thresholds import thresholds
from febris.sepsis.microbiology.isolates import grown
from febris.sepsis.patient.fact_names import Conditional, filled
from febris.sepsis.situation.allergies import allergies, unread_allergies
from febris.sepsis.situation.conditions import Sign, conditions, shock_began
from febris.sepsis.situation.facts import Facts
from febris.sepsis.situation.limits import missing_results
from febris.sepsis.situation.warnings import URGENCIES, Alert, Urgency
from febris.site import SHIPPED

_NO_DELAY = "This is no reason to withhold or delay antibiotics."
_MOST_TOLD = 6
_FRESH_HOURS = 48
# What an answer rests on, beside the drugs and the variables that the rule tables name.
_ALWAYS_READ = frozenset(
    {"culture", "susceptibility", "allergy", "creatinine", "sex", "birth_date", "pregnancy"}
    | {"infection_source", "dialysis", "sofa"}
)
_FINDINGS = frozenset(row["finding"] for row in SHIPPED.rows("alerts"))
_Finding = Annotated[
    str, among(lambda _: _FINDINGS, "a finding that the shipped rows use, or empty")
]


@dataclass(frozen=True)
class AlertRow(Conditional):
    rule: str
    kind: str
    urgency: Literal["critical", "warning", "info", "note", "none"] = "warning"
    finding: _Finding = ""  # It is raised for each of these; with none, once.
    message: str = "{finding}"
    source: str = ""


class Warnings:
    """All that an answer has to tell beside its advice."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome, self._facts = outcome, outcome.facts
        self._alerts = list(_out_of_scope(outcome))
        self.why_no_advice = self._alerts[0].message if self._alerts else None
        self.notes: list[str] = []
        self.checks: list[str] = []  # what could reverse the advice, for the headline
        if outcome.outlook:
            self._alerts += outcome.outlook.gaps()
        if not outcome.has_died:
            if outcome.outlook:
                self._alerts += outcome.outlook.low_support(outcome.choice)
            last_notes = self._add_unknowns(outcome.recommended or self._facts.running)
            self._add_rows()
            self._alerts += self._of_conditions()
            self.notes += last_notes[-_MOST_TOLD:]
        if outcome.is_in_scope and outcome.action is None:
            self.why_no_advice = _why_none_is_adequate(outcome.stages)
            self._alerts.append(Alert("no_adequate_regimen", Urgency.CRITICAL, self.why_no_advice))

    def in_order(self) -> tuple[Alert, ...]:
        return tuple(sorted(dict.fromkeys(self._alerts), key=lambda alert: alert.rank))

    def _add_rows(self) -> None:
        outcome, facts = self._outcome, self._facts
        found = {"": [Finding("", "")]} if outcome.is_in_scope else {}
        for finding in findings(outcome):
            found.setdefault(finding.name, []).append(finding)
        names, values = facts.names, {}
        if outcome.action is Action.CONTINUE:
            names, values = names | {"unchanged"}, {"unchanged": "no change is advised"}
        for row in facts.site.table("alerts", AlertRow):
            if row.finding not in found or not row.holds(names) or row.urgency == "none":
                continue
            for one in found[row.finding]:
                message = capital(filled(row.message, facts.evidence, finding=one.text, **values))
                if row.urgency == "note" or one.is_old:
                    self.notes.append(message)
                    continue
                rule = f"{row.rule}:{one.subject}" if one.subject else row.rule
                source = one.source or row.source or None
                self._alerts.append(Alert(row.kind, Urgency(row.urgency), message, source, rule))

    def _of_conditions(self) -> Iterator[Alert]:
        """One for each kind of condition that the record meets."""
        by_kind: dict[str, list[Sign]] = {}
        for sign in self._facts.signs:
            if sign.condition.urgency != "none":
                by_kind.setdefault(sign.condition.kind, []).append(sign)
        for kind, signs in by_kind.items():
            own = min((Urgency(rule.urgency) for rule, _ in signs), key=URGENCIES.index)
            urgency = max(own, self._highest_urgency(kind), key=URGENCIES.index)
            is_covered = urgency is Urgency.INFO and own is not Urgency.INFO
            by_note: dict[str, list[str]] = {}
            for rule, evidence in signs:
                note = "Current antibiotics cover this." if is_covered else rule.note
                by_note.setdefault(note, []).append(evidence.description)
            message = " ".join(f"{capital(listing(seen))}. {n}" for n, seen in by_note.items())
            yield Alert(kind, urgency, message.strip(), signs[0].condition.source, kind)

    def _highest_urgency(self, kind: str) -> Urgency:
        """A condition that bears on the choice is urgent only until treatment covers it."""
        facts, needs = self._facts, self._outcome.stages.needs
        required = (need for need in needs if need.strength is Strength.REQUIRED)
        if facts.treating and all(need.met_by(facts.treating) for need in required):
            rows = facts.site.table("indications", Indication)
            bears_on_choice = kind == "meningitis" or any(kind in row.when for row in rows)
            return Urgency.INFO if bears_on_choice else Urgency.CRITICAL
        # Downgrade the shock alert after 24 h.
        began = shock_began(facts.signs) if kind == "shock" and facts.treatment.began else None
        is_old = began and facts.hours_since(began) > facts.policy.later_review_hours
        return Urgency.WARNING if is_old else Urgency.CRITICAL

    def _add_unknowns(self, drugs: Sequence[str]) -> list[str]:
        """What was not read or is not known, given the drugs in use. Returns the mere notes."""
        facts, grave, minor, notes = self._facts, list[str](), list[str](), list[str]()
        for doubt in doubts(facts.record, facts.site):
            is_current = doubt.time is None or doubt.time >= facts.snapshot.since
            is_lasting = doubt.code in ("allergy", "culture", "susceptibility")
            if doubt.could_reverse and (is_current or is_lasting) and _is_read(facts, doubt, drugs):
                grave.append(doubt.message)
                self.checks.append(_subject(facts, doubt))
            elif is_current:
                matters = _is_fresh(facts, doubt) and _is_read(facts, doubt, drugs)
                (minor if matters else notes).append(doubt.message)
        for sentence, subject in _unread_in_cultures(facts):
            grave.append(sentence)
            self.checks.append(subject)
        if any(one.role is None and one.sample.specimen.counts for one in facts.isolates):
            self.checks.append("the culture report")
        if any(one.is_unnamed for one in allergies(facts)):
            self.checks.append("the allergy")
        grave += filter(None, _missing_results(facts, drugs))

        if sentences := list(dict.fromkeys(grave + minor)):
            if len(sentences) > _MOST_TOLD + 1:
                sentences[_MOST_TOLD:] = [f"And {len(sentences) - _MOST_TOLD} more."]
            urgency = Urgency.WARNING if grave else Urgency.INFO
            self._alerts.append(Alert("missing_data", urgency, " ".join(sentences)))
        for alert in unread_allergies(facts):
            if alert.urgency is Urgency.INFO:
                notes.append(alert.message)
            else:
                self._alerts.append(alert)
        if facts.statics.age is None:
            notes.append("No age is recorded. This advice is for adults.")
        return notes


def _out_of_scope(outcome: Outcome) -> Iterator[Alert]:
    facts = outcome.facts
    if outcome.has_died:
        time = facts.record.rows("death")[0].time
        when = f" on {time:%Y-%m-%d at %H:%M}" if time else ""
        yield Alert("stay_ended", Urgency.CRITICAL, f"The patient died{when}.")
    elif outcome.has_left:
        message = (
            f"The patient left intensive care on {facts.stay.end:%Y-%m-%d at %H:%M}, "
            f"and this advice is for intensive care. {_NO_DELAY}"
        )
        yield Alert("stay_ended", Urgency.WARNING, message)
    if facts.is_child:
        message = (
            f"The patient is a child, aged {int(facts.statics.age or 0)}. The model and the "
            f"limits are for adults: follow a paediatric protocol. {_NO_DELAY}"
        )
        yield Alert("child", Urgency.CRITICAL, message)


def _why_none_is_adequate(stages: Stages) -> str:
    facts, safety, sentences = stages.facts, stages.safety, []
    for need in (need for need in stages.needs if need.is_binding and not safety.usable(need)):
        option = need.met_by(facts.pool)
        barred = sorted(option.drugs & safety.barred) if option else []
        if not barred:
            sentences.append(f"None of these drugs covers {need.description}.")
        for drug in barred:
            name, bar = facts.formulary.label(drug), safety.bars(drug)[0]
            sentences.append(f"{name} is the only cover left for {need.description}. {bar.message}")
            if drug in facts.treating and not bar.is_allergy:
                sentences.append("It must not be stopped until a replacement is running.")
        sentences.append(elsewhere(need, stages))
    sentences = sentences or ["No combination of these drugs meets every need."]
    return " ".join([*dict.fromkeys(sentences), "Treat now, and ask for advice."])


def _missing_results(facts: Facts, drugs: Sequence[str]) -> Iterator[str]:
    """A short list of drugs is checked whole, and the kidneys bear on any regimen."""
    more, patient = facts.formulary.paper if facts.is_held else (), facts.snapshot
    yield (for_limits := missing_results(facts, dict.fromkeys([*drugs, *more])))
    creatinine = patient.latest("creatinine")
    is_told = patient.unusable("creatinine") or "creatinine" in for_limits
    if is_told or (creatinine and facts.hours_since(creatinine.time) <= _FRESH_HOURS):
        return
    gap = "There is no creatinine result."
    if creatinine:
        age = duration(facts.at - creatinine.time)
        gap = f"The last creatinine ({creatinine.written('mg/dL')}) is {age} old."
    yield f"{gap} Test now: doses and the choice of drug depend on it."


def _is_fresh(facts: Facts, doubt: Doubt) -> bool:
    """Whether it is recent, and no newer result has made up for it."""
    if doubt.time is None:
        return True
    newer = doubt.code and doubt.code not in _ALWAYS_READ and facts.snapshot.latest(doubt.code)
    return facts.hours_since(doubt.time) <= _FRESH_HOURS and not (newer and newer.time > doubt.time)


def _is_read(facts: Facts, doubt: Doubt, drugs: Sequence[str]) -> bool:
    site, code = facts.site, doubt.code
    limited = {*drugs, *facts.treating, *facts.formulary.paper}
    return (
        code is None
        or code in _ALWAYS_READ
        or code in antibiotics(site)
        or any(code == one.variable and one.drugs & limited for one in thresholds(site))
        or (":" not in code and any(code in rule.codes for rule in conditions(site)))
    )


def _subject(facts: Facts, doubt: Doubt) -> str:
    code = doubt.code or ""
    if code in facts.formulary.labels:
        return f"whether {in_sentence(facts.formulary.label(code))} is given"
    variable = variables(facts.site).get(code)
    return f"the {in_sentence(variable.label)}" if variable else "the rows that were not read"


def _unread_in_cultures(facts: Facts) -> Iterator[tuple[str, str]]:
    """Each as a sentence, and as a thing to check."""
    for isolate in (one.isolate for one in facts.pathogens if one.isolate.leftover):
        sentence = (
            f"Not understood in the report of {grown(isolate)}: “{excerpt(isolate.leftover)}”."
        )
        yield f"{sentence} Check it for resistance.", "the culture report"
    samples = facts.snapshot.samples
    if names := [f"“{excerpt(name)}”" for sample in samples for name in sample.unread_drugs]:
        unread = listing(list(dict.fromkeys(names))[:_MOST_TOLD])
        sentence = f"Not used: results for {unread}, which is no known antibiotic."
        yield sentence, "the susceptibility results"
