"""Each drug's limits and interactions, applied to what was observed and to what is forecast.

A limit asks for another drug that meets the same need. It never says that the need has gone.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from febris.display.prose import duration, in_sentence, listing, percent
from febris.events.vocabulary.drugs import medications
from febris.sepsis.forecaster import Regimen
from febris.sepsis.formulary.thresholds import (
    Threshold,
    interactions,
    precautions,
    thresholds,
    thresholds_of,
)
from febris.sepsis.injuries import INJURY_RISES, KIDNEY_INJURY, LIVER_INJURY
from febris.sepsis.patient.kidney import KidneyFinding, active_injury
from febris.sepsis.situation import Situation
from febris.sepsis.situation.warnings import FORECAST, INTERACTION, POSSIBLE, Reason
from febris.sepsis.timeline import HORIZON
from febris.site import Site

_CREATININE = "creatinine"
_HOUR = timedelta(hours=1)
_SAME_RESULT = 0.1  # Results within this share of each other show no trend; an estimate.
UNCONFIRMED = "unconfirmed_"  # Starts the rule of a limit whose newest result cannot be used.
_FORESEEN = {  # each injury's rule, and its words
    KIDNEY_INJURY: ("kdigo_rise", "kidney injury (creatinine up 0.3 mg/dL)"),
    LIVER_INJURY: ("liver_injury", "liver injury (a steep rise in bilirubin or ALT)"),
}


class Hazard(NamedTuple):
    """Something on record that speaks against some drugs."""

    drugs: frozenset[str]
    # A limit asks for another drug. The others ask for care, and the last two raise an alert.
    effect: Literal["limit", "caution", "watch", "level"]
    why: Reason
    is_slight: bool = False  # seldom a ground for a Reserve drug

    def reason(self, drug: str) -> Reason:
        return Reason(self.why.rule, self.why.message, self.why.source, self.why.value, drug)


def thresholds_in_use(situation: Situation, drugs: Iterable[str]) -> list[Threshold]:
    chosen = set(drugs)
    return [t for t in thresholds(situation.site) if t.effect == "limit" and t.drugs & chosen]


def hazards(situation: Situation) -> list[Hazard]:
    """Every limit that is passed and every caution that holds, for any drug."""
    found = list(_of_kidneys(situation))
    injured = frozenset(drug for one in found if one.effect == "limit" for drug in one.drugs)
    for row in thresholds(situation.site):
        if row.variable in situation.snapshot.codes and (
            row.effect != "limit" or _is_on(situation, row)
        ):
            found += _of_threshold(situation, row, injured)
    return [one for one in (*found, *_of_states(situation), *_of_chart(situation)) if one.drugs]


def _of_kidneys(situation: Situation) -> Iterator[Hazard]:
    """Only a creatinine that is rising is injury that a change of drug could help."""
    patient, toxic = situation.snapshot, situation.formulary.nephrotoxic

    def reason(finding: KidneyFinding) -> Reason:
        value = finding.time.isoformat() if finding.value is None else finding.value
        source = _kdigo_source(patient.site, finding.rule)
        return Reason(finding.rule, finding.message, source, value)

    if patient.has_end_stage_kidneys:
        return
    findings = patient.kidney_findings
    if situation.is_held:  # The paper's limits are strict.
        yield from (Hazard(toxic, "limit", reason(finding)) for finding in findings)
        return
    if not patient.is_dialysed and (injury := active_injury(patient.chart, patient.now)):
        # Whoever started a drug after the rise knew of it.
        excused = _not_worse_on(situation, _CREATININE, toxic, is_high=True)
        value, baseline = injury.value or 0, injury.baseline or 0
        if value < situation.policy.least_harmful_creatinine:
            excused = toxic
        is_slight = value < baseline * patient.rules.kdigo_ratio
        yield Hazard(toxic - excused, "limit", reason(injury), is_slight)
        yield Hazard(excused, "watch", reason(injury))
    for finding in findings:
        if finding.rule == "dialysis":
            yield Hazard(toxic, "caution", reason(finding))
        elif finding.rule == "kdigo_urine" and not patient.is_dialysed:
            is_mild = (finding.value or 0) >= situation.policy.mild_oliguria
            yield Hazard(toxic, "watch", reason(finding), is_mild)


def _of_threshold(
    situation: Situation, row: Threshold, injured: frozenset[str]
) -> Iterator[Hazard]:
    patient, sex = situation.snapshot, situation.statics.sex
    if row.effect == "limit" and row.unusable_passes and patient.unusable(row.variable):
        message = f"The newest {in_sentence(row.label)} cannot be used: check it."
        yield Hazard(row.drugs, "limit", Reason(UNCONFIRMED + row.rule, message, row.source))
    result = patient.current(row.variable)
    if result is None or not row.is_passed(result, sex):
        return
    age, shown = situation.at - result.time, result.written(row.unit)
    if age / _HOUR > row.stale_hours and (row.effect == "level" or not row.required):
        return
    is_vancomycin = row.variable == "vancomycin_level"
    if is_vancomycin and situation.dosing.vancomycin.is_peak(-age / _HOUR, result.number):
        return
    now, then = ("are", "were") if row.label.endswith("s") else ("is", "was")
    state = f"{now} {shown}" if age < _HOUR else f"{then} {shown} {duration(age)} ago"
    message = f"{row.label} {state}, {row.in_words(result.number, sex)}. {row.note}"
    reason = Reason(row.rule, message.strip(), row.source, result.number)
    excused: frozenset[str] = frozenset()
    if row.trend == "kidney_injury" and not situation.is_held:
        excused = row.drugs.intersection(situation.treating) - injured
    elif row.trend == "not_improving" and not situation.is_held:
        excused = _not_worse_on(situation, row.variable, row.drugs, result.number > row.below)
    # A limit that rests on kidney injury leaves it to the injury to say how grave that is.
    yield Hazard(row.drugs - excused, row.effect, reason, row.trend == "kidney_injury")
    # The first result past a limit raises an alert, even where the drug is kept.
    earlier = patient.record.series(row.variable).value[:-1]
    is_known = earlier.size and row.is_passed(result._replace(number=earlier[-1]), sex)
    yield Hazard(excused, "caution" if is_known else "watch", reason)


def _not_worse_on(
    situation: Situation, variable: str, drugs: frozenset[str], is_high: bool
) -> frozenset[str]:
    """The running drugs on which a result is known to be steady, or to be recovering."""
    times, _, values = situation.record.series(variable)
    badness = values if is_high else -values
    excused = set()
    for course in (course for course in situation.treatment.running if course.drug in drugs):
        first = max(int(times.searchsorted(np.datetime64(course.start), "right")) - 1, 0)
        is_new = times[-1] <= np.datetime64(course.start)
        if is_new or times[first] < times[-1]:
            slack = _SAME_RESULT * abs(badness[-1])
            is_steady = badness[-1] <= badness[first:-1].min(initial=np.inf) + slack
            if is_steady or badness[-1] < badness[first:].max() - slack:
                excused.add(course.drug)
    return frozenset(excused)


def _of_states(situation: Situation) -> Iterator[Hazard]:
    states = situation.snapshot.states
    for row in precautions(situation.site) if states else ():
        if row.effect != "none" and row.state in states:
            message = f"{states[row.state]} is on record. {row.note}".strip()
            yield Hazard(row.drugs, row.effect, Reason(row.rule, message, row.source, row.state))


def _of_chart(situation: Situation) -> Iterator[Hazard]:
    """Interactions with the other drugs that the patient is given."""
    known, given = medications(situation.site), situation.snapshot.medications
    for row in interactions(situation.site) if given else ():
        named = row.medications.intersection(given)
        if others := sorted(c for c in named if situation.hours_since(given[c]) <= row.hours):
            names = listing(in_sentence(known[code].label) for code in others)
            message = f"It interacts with {names}. {row.note}".strip()
            reason = Reason(INTERACTION + row.rule, message, row.source, "+".join(others))
            yield Hazard(row.drugs, "limit" if row.effect == "avoid" else "caution", reason)


def _is_on(situation: Situation, threshold: Threshold) -> bool:
    """End-stage kidneys have no function left to protect."""
    is_moot = threshold.variable == _CREATININE and situation.snapshot.has_end_stage_kidneys
    return threshold.is_on(situation.statics.sex) and not is_moot


def _can_injure_kidneys(situation: Situation, drug: str) -> bool:
    return drug in situation.formulary.nephrotoxic and not situation.snapshot.has_end_stage_kidneys


def _limits(situation: Situation, drug: str) -> Iterator[Threshold]:
    rows = thresholds_of(drug, situation.site)
    return (row for row in rows if row.effect == "limit" and _is_on(situation, row))


@lru_cache(maxsize=64)
def _kdigo_source(site: Site, rule: str) -> str:
    sources = {row["name"]: row["source"] for row in site.rows("definitions")}
    return sources.get(rule, "KDIGO 2012: renal replacement is stage 3")


def foreseen_injuries(
    situation: Situation, drugs: Regimen, chances: Mapping[str, float]
) -> Iterator[Reason]:
    """For each drug that can cause an injury whose chance is high: a limit if the injury is likely,
    and otherwise a caution. `chances` holds only the risks that are shown to discriminate."""
    patient, policy = situation.snapshot, situation.policy
    for injury, chance in chances.items():
        outcomes = [one.outcome for one in INJURY_RISES[injury] if patient.current(one.outcome)]
        if not (outcomes and chance >= min(policy.possible_injury, policy.likely_injury)):
            continue
        if injury == KIDNEY_INJURY and patient.is_dialysed:
            continue  # Creatinine then follows the dialysis.
        rule, words = _FORESEEN[injury]
        message = f"The chance of {words} within {HORIZON} h is forecast at {percent(chance)}."
        for drug in drugs:
            limits = [row for row in _limits(situation, drug) if row.variable in outcomes]
            if _can_injure_kidneys(situation, drug) if injury == KIDNEY_INJURY else limits:
                # High values swing by themselves, and what was observed has judged them already.
                is_judged = not situation.is_held and any(_is_past(situation, r) for r in limits)
                prefix = FORECAST if chance >= policy.likely_injury and not is_judged else POSSIBLE
                yield Reason(prefix + rule, message, "The model's risk", round(chance, 2), drug)


def _is_past(situation: Situation, row: Threshold) -> bool:
    result = situation.snapshot.current(row.variable)
    return bool(result and row.is_passed(result, situation.statics.sex))


def missing_results(situation: Situation, drugs: Iterable[str]) -> str:
    """All that keeps the limits of these drugs from being checked, in words."""
    patient, drugs = situation.snapshot, list(drugs)
    gaps = [
        (gap, situation.formulary.name([drug], capital=False))
        for drug in drugs
        for threshold in _limits(situation, drug)
        if threshold.required and (gap := _gap(situation, threshold))
    ]
    sentences = list(dict.fromkeys(gap for gap, _ in gaps))
    if gaps:
        names = listing(name for _, name in gaps)
        sentences.append(f"Test now: the safety of {names} cannot be confirmed.")
    needs_weight = patient.statics.weight is None and patient.current("urine_output")
    if needs_weight and any(_can_injure_kidneys(situation, drug) for drug in drugs):
        sentences.append(
            "No weight is recorded, so only a very low urine output can be recognised."
        )
    return " ".join(sentences)


def _gap(situation: Situation, threshold: Threshold) -> str | None:
    patient, label = situation.snapshot, in_sentence(threshold.label)
    if patient.unusable(threshold.variable):
        return f"The newest {label} cannot be used."
    if (result := patient.latest(threshold.variable)) is None:
        return f"There is no {label} result."
    age, unit = situation.at - result.time, threshold.unit
    if age / _HOUR > threshold.stale_hours or result.time < patient.since:
        return f"The last {label} ({result.written(unit)}) is {duration(age)} old."
    if threshold.is_passed(result, situation.statics.sex) is None:
        shown = result.written(unit)
        return f"The last {label} ({shown}) is only a bound, and may be past its limit."
    return None
