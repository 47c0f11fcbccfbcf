"""What the chart and the diagnoses show, such as shock, by the rows of `conditions.csv`."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from febris.display.prose import excerpt, in_sentence
from febris.events.schema import Kind
from febris.events.vocabulary.drugs import medications
from febris.events.vocabulary.variables import Variable, variables
from febris.io.typed import Amount, Share, Unwanted, listed
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses
from febris.sepsis.patient.code_lists import headings
from febris.sepsis.patient.fact_names import Conditional, Evidence, NamedFacts
from febris.sepsis.patient.history import Snapshot
from febris.sepsis.patient.values import Value
from febris.site import Site

_SPECIMEN, _MEDICATION, _FACT = "specimen:", "medication:", "is:"
_SAME_EPISODE = timedelta(hours=2)  # An older reading need not agree with the newest.


def _known_codes(cell: str, site: Site) -> tuple[str, ...]:
    codes = listed(cell)
    if not all(":" in code or code in variables(site) for code in codes):
        raise Unwanted(f"variables, diagnoses such as ICD10CM:D70, or {_SPECIMEN}csf")
    return codes


@dataclass(frozen=True)
class ConditionRule(Conditional):
    rule: str
    codes: Annotated[tuple[str, ...], _known_codes] = ()
    kind: str = ""  # the fact that it establishes, and the kind of its alert
    urgency: Literal["critical", "warning", "info", "none"] = "warning"
    below: Amount | None = None
    above: Amount | None = None
    fall: Share | None = None  # by this share of its peak
    hours: Amount | None = None  # None is this stay and the last week
    readings: Annotated[int, Meta(ge=1)] = 1  # so many of the newest must agree, if there are
    avoid: DrugsOrClasses = frozenset()
    note: str = ""
    source: str = ""

    @property
    def names_diagnoses(self) -> bool:
        others = (_SPECIMEN, _MEDICATION, _FACT)
        return any(":" in code and not code.startswith(others) for code in self.codes)

    def is_recent(self, patient: Snapshot, time: datetime | None) -> bool:
        if time is None:
            return True
        if self.hours is None:
            return time >= patient.since
        return patient.hours_since(time) <= self.hours

    def is_met_by(self, value: Value) -> bool:
        is_low = self.below is not None and value.is_below(self.below)
        return bool(is_low or (self.above is not None and value.is_above(self.above)))


class Sign(NamedTuple):
    """A condition that the record meets, and what meets it."""

    condition: ConditionRule
    evidence: Evidence


@lru_cache(maxsize=16)
def conditions(site: Site) -> list[ConditionRule]:
    rules = site.table("conditions", ConditionRule)
    return [replace(rule, kind=rule.kind or rule.rule) for rule in rules]


@lru_cache(maxsize=16)
def _rules_of_facts(site: Site) -> list[tuple[str, ConditionRule]]:
    codes = ((code, rule) for rule in conditions(site) for code in rule.codes)
    return [(code.removeprefix(_FACT), rule) for code, rule in codes if code.startswith(_FACT)]


def signs_in_facts(patient: Snapshot, facts: NamedFacts) -> list[Sign]:
    return [
        Sign(rule, facts[name])
        for name, rule in _rules_of_facts(patient.site)
        if name in facts and rule.is_recent(patient, facts[name].time) and rule.holds(facts.keys())
    ]


@lru_cache(maxsize=16)
def _codes_named(site: Site) -> frozenset[str]:
    return frozenset(code for rule in conditions(site) for code in rule.codes)


@lru_cache(maxsize=1024)
def _rules_naming(codes: frozenset[str], site: Site) -> list[tuple[ConditionRule, list[Variable]]]:
    """Each with those of its variables that are among these codes."""
    return [
        (rule, [variables(site)[code] for code in rule.codes if code in codes and ":" not in code])
        for rule in conditions(site)
        if not codes.isdisjoint(rule.codes)
    ]


def signs_in_record(patient: Snapshot) -> list[Sign]:
    """A rule is tried only if one of its codes is on record, as few are."""
    drugs, signs = medications(patient.site), []
    coded = {name for one in patient.standing_diagnoses for name in headings(one.code)}
    sampled = {_SPECIMEN + sample.specimen.key for sample in patient.samples}
    given = {
        _MEDICATION + n for code in patient.medications for n in (code, drugs[code].drug_class)
    }
    on_record = patient.codes.union(["age"], coded, sampled, given)
    for rule, measured in _rules_naming(on_record & _codes_named(patient.site), patient.site):
        found = [_in_chart(patient, rule, variable) for variable in measured]
        if not coded.isdisjoint(rule.codes):
            found.append(_in_diagnoses(patient, rule))
        if not sampled.isdisjoint(rule.codes):
            found.append(_in_cultures(patient, rule))
        if not given.isdisjoint(rule.codes):
            found += _in_medications(patient, rule)
        signs += [Sign(rule, evidence) for evidence in found if evidence]
    return signs


def _in_chart(patient: Snapshot, rule: ConditionRule, variable: Variable) -> Evidence | None:
    if variable.kind is Kind.SUPPORT:
        since = patient.supports.get(variable.code)
        return Evidence(f"{in_sentence(variable.label)} running", since) if since else None
    if variable.code == "age":
        age = patient.statics.age
        is_met = age is not None and rule.is_met_by(Value(age, "", patient.moment))
        return Evidence(f"age {int(age or 0)}") if is_met else None
    value = patient.latest(variable.code)
    if value is None or not rule.is_recent(patient, value.time):
        return None
    label = in_sentence(variable.label)
    if rule.fall is not None:
        times, _, numbers = patient.record.series(variable.code)
        peak = numbers[times >= np.datetime64(patient.since)].max(initial=0)
        if value.number <= (1 - rule.fall) * peak > 0:
            shown = value.written(variable.unit)
            return Evidence(f"{label} has fallen from {peak:g} to {shown}", value.time)
    if not rule.is_met_by(value):
        return None
    if rule.readings > 1:
        series, before = patient.record.series(variable.code), slice(-rule.readings, -1)
        for number, time in zip(series.value[before], series.time[before].tolist(), strict=True):
            if value.time - time <= _SAME_EPISODE and not rule.is_met_by(Value(number, "", time)):
                return None
    return Evidence(f"{label} {value.written(variable.unit)}")


def _in_diagnoses(patient: Snapshot, rule: ConditionRule) -> Evidence | None:
    for one in reversed(patient.diagnoses(rule.codes)):
        if rule.is_recent(patient, one.time):
            return Evidence(f"diagnosis {one.written}", one.time)
    return None


def _in_cultures(patient: Snapshot, rule: ConditionRule) -> Evidence | None:
    for sample in reversed(patient.samples):
        is_named = f"{_SPECIMEN}{sample.specimen.key}" in rule.codes
        if (
            is_named
            and (sample.isolates or sample.is_pending)
            and rule.is_recent(patient, sample.time)
        ):
            state = "growth in" if sample.isolates else "a pending culture of"
            return Evidence(f"{state} {excerpt(sample.written)}", sample.time)
    return None


def _in_medications(patient: Snapshot, rule: ConditionRule) -> list[Evidence]:
    known = medications(patient.site)
    return [
        Evidence(in_sentence(known[code].label), last)
        for code, last in patient.medications.items()
        if _MEDICATION + code in rule.codes or _MEDICATION + known[code].drug_class in rule.codes
        if rule.is_recent(patient, last)
    ]


def shock_began(signs: list[Sign]) -> datetime | None:
    """When the vasopressors that are running were started."""
    times = (one.time for rule, one in signs if rule.kind == "shock" and not rule.names_diagnoses)
    return min(filter(None, times), default=None)
