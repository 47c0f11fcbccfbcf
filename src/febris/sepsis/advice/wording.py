"""Stage 7. The decision in words: a headline, and the reasons for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from febris.display.prose import capital, counted, excerpt, in_sentence, listing, percent
from febris.sepsis.advice.changes import ChangeRow, ReasonToChange
from febris.sepsis.advice.forecasts import Choice
from febris.sepsis.advice.needs import Need, Strength, with_reason
from febris.sepsis.advice.outcome import Action, Outcome
from febris.sepsis.advice.stages import Stages
from febris.sepsis.forecaster import Regimen
from febris.sepsis.formulary.spectrum import verdict
from febris.sepsis.patient.fact_names import filled
from febris.sepsis.situation.facts import UNNAMED, Facts


@dataclass(frozen=True)
class StatedChange:
    """One reason to change what is running."""

    reason: str  # gap, harm, failure, narrowing or forecast
    rule: str
    drug: str | None
    message: str
    source: str


def headline(outcome: Outcome, checks: Sequence[str]) -> str:
    """`checks` name what could reverse the advice."""
    if not outcome.is_in_scope:
        return "Outside this tool's scope"
    order = _order(outcome) if outcome.action else "None of these regimens is adequate"
    return f"{order}. Check {listing([*dict.fromkeys(checks)][:3])}" if checks else order


def _order(outcome: Outcome) -> str:
    facts = outcome.facts
    if outcome.action is Action.REVIEW:
        if stoppable := facts.treating or ("prophylaxis_only" in facts and facts.prophylaxis):
            return f"Review whether {facts.named(stoppable)} can stop"
        if oral := [course.drug for course in facts.for_colitis]:
            return f"Continue oral {facts.each_named(oral)}; review the need for more"
        if "colonisation_only" in facts:
            return "Review: there is no sign of infection, and colonisation needs no antibiotic"
        return "Review: treatment has stopped, and may be complete"
    if "keep_prophylaxis" in facts and outcome.action is Action.CONTINUE:
        return f"Continue {facts.each_named(facts.prophylaxis)} as prophylaxis"
    orders = [f"give {listing(outcome.also_give)}"] if outcome.also_give else []
    if outcome.advised and "no_treatment_needed" not in facts:
        orders += _edits(facts, outcome.advised.drugs, outcome.stop)
    elif outcome.stop:
        orders.append(f"stop {facts.named(outcome.stop)}; review the need for another drug")
    order = "; ".join(orders)
    if outcome.action is Action.START and "suspected" not in facts:
        return f"If this is sepsis, {order}"
    return capital(order)


def _edits(facts: Facts, advised: Regimen, stop: Regimen) -> list[str]:
    kept = facts.named(drug for drug in advised if drug in facts.treating)
    if "c_difficile" in facts and facts.policy.colitis_drugs.intersection(advised):
        kept += " IV" if kept else ""
    new = [drug for drug in advised if drug not in facts.treating]
    added, stopped = facts.named(new), facts.named(stop)
    if any(course.drug in new for course in facts.treatment.gut_only):
        added += " IV"
    if any(drug in new for drug in facts.prophylaxis):
        added += " at a treatment dose"
    if not facts.treating:
        return [f"start {added}"]
    if new and not facts.pool.issuperset(facts.treating):
        return [f"of these drugs, {facts.named(advised)}"]
    if not kept:
        return [f"change to {added}" if stop else f"add {added}"]
    if new and not stop:
        return [f"add {added} to {kept}"]
    first = f"change {stopped} to {added}" if new else f"stop {stopped}"
    return [first, f"continue {kept}"] if stop else [f"continue {kept}"]


def stated_changes(outcome: Outcome) -> Iterator[StatedChange]:
    """The reasons that the advice acts on."""
    facts, stages, choice, running = outcome.facts, outcome.stages, outcome.choice, outcome.running
    if outcome.action is not Action.CHANGE or choice is None or running is None:
        return
    acted_on = [
        one
        for one in stages.plan.reasons
        if (one.need.met_by(choice.regimen.drugs) if one.need else one.drug in outcome.stop)
    ]
    # Needs that one row finds, for one cause, are told in one sentence.
    groups: dict[tuple[ChangeRow, str | None, str], list[Need]] = {}
    for one in acted_on:
        needs = groups.setdefault((one.row, one.drug, _why(one, stages)), [])
        needs += [one.need] if one.need else []
    for (row, drug, why), needs in groups.items():
        values = {"treatment": facts.named(facts.treating), "need": _described(needs), "why": why}
        values |= {"drug": facts.named([drug])} if drug else {}
        message = capital(filled(row.message, facts.evidence, **values).strip())
        yield StatedChange(row.reason, row.rule, drug, message, row.source)
    for treatment in outcome.also_give:
        message = f"{capital(treatment)} is not on the chart."
        yield StatedChange("gap", "other_treatment", None, message, "the patient's record")
    if not acted_on and choice.regimen.drugs != running.drugs:
        for reason in running.reasons[:1]:
            yield StatedChange("harm", reason.rule, reason.drug, reason.message, reason.source)
        if (lead := stages.plan.forecast_row) and running.is_allowed and choice.lead:
            yield StatedChange(lead.reason, lead.rule, None, lead.message, lead.source)


def _why(reason: ReasonToChange, stages: Stages) -> str:
    """What speaks against the drug, or why the running drugs do not meet the need."""
    facts, need, drug = stages.facts, reason.need, reason.drug or ""
    if need is None:
        against = stages.safety.allergies.get(drug) or stages.safety.limits(drug)
        return in_sentence(against[0].message) if against else ""
    if (option := need.met_by(facts.treating)) and option.doubts:
        return option.doubts[0].message
    if UNNAMED in facts.treating:
        return "The name of one drug is not known."
    traits = need.target.traits if need.pathogen else None
    verdicts = (verdict(traits, drug, facts.site) for drug in facts.treating if traits)
    failed = [one for one in verdicts if one and not one.covers]
    return max(failed, key=lambda one: one.is_acquired).why if failed else ""


def summary(outcome: Outcome, changes: Sequence[StatedChange]) -> str:
    """The day, why what is running will not do, what the advice is for, and what chose it."""
    facts, stages, choice = outcome.facts, outcome.stages, outcome.choice
    day = facts.treatment.day
    sentences = [f"Day {day}." if day and facts.treating else ""]
    if "no_treatment_needed" in facts:
        sentences.append(f"{capital(facts.evidence['no_treatment_needed'].description)}.")
    elif "other_cause" in facts:
        sentences.append(f"{capital(facts.evidence['other_cause'].description)}.")
    elif choice is None and outcome.also_give:
        sentences.append("Nothing in the formulary can be given for it.")
    elif choice is None or outcome.action is Action.REVIEW:
        sentences.append("There is no recorded indication for an antimicrobial.")
    if outcome.action is Action.REVIEW:
        sentences.append("If an infection may still be active, treat it.")
    elif choice:
        # Beside a gap, that a drug is no longer needed goes without saying.
        is_gap = any(one.reason == "gap" for one in changes)
        told = (one for one in changes if not (is_gap and one.reason == "narrowing"))
        sentences += dict.fromkeys(one.message for one in told)
        sentences += [_what_it_covers(stages, choice), *_passed_over(stages, choice)]
        sentences.append(_why_this_one(stages, choice))
        if outcome.action is Action.CONTINUE and not any(sentences[1:]):
            sentences.append("Nothing on record calls for a change.")
        if facts.prophylaxis and "prophylaxis_only" not in facts:
            sentences.append(
                f"Prophylaxis is left as it is: {facts.each_named(facts.prophylaxis)}."
            )
    return " ".join(filter(None, sentences))


def labelled(needs: Iterable[Need]) -> list[str]:
    """Each organism once, as in "E. coli (blood, urine)"."""
    specimens: dict[str, dict[str, None]] = {}
    for need in needs:
        if need.pathogen is None:
            specimens.setdefault(need.label, {})
            continue
        isolate = need.pathogen.isolate
        where = excerpt(isolate.sample.written) or "specimen not stated"
        specimens.setdefault(excerpt(isolate.name), {})[where] = None
    return [f"{name} ({', '.join(where)})" if where else name for name, where in specimens.items()]


def _what_it_covers(stages: Stages, choice: Choice) -> str:
    facts, regimen = stages.facts, choice.regimen
    met = {need: one for need in stages.needs if (one := need.met_by(regimen.drugs))}
    best_for = [need for need, one in met.items() if need.pathogen and one.rank == 0]
    rest = [need for need in met if need not in best_for]
    particular = [n for n in rest if n.pathogen or (n.why and n.strength is not Strength.KEPT)]
    # What every sepsis needs goes without saying, once there is something particular to say.
    usual = [] if best_for else [need for need in rest if need.is_binding]
    others = _described(particular or usual)
    sentences = []
    if best_for:
        aimed = capital(facts.named(drug for need in best_for for drug in met[need].drugs))
        claim = "a usual treatment" if "specialist" in stages.facts else "a treatment of choice"
        sentences.append(f"{aimed} is {claim} for {listing(labelled(best_for))}.")
    if others:
        sentences.append(f"{'The regimen also' if best_for else regimen.name} covers {others}.")
    labels = {need.label for need in (*met, *stages.plan.unmet)}
    if missed := _described([need for need in stages.needs if need.label not in labels]):
        sentences.append(f"Consider adding cover for {missed}.")
    return " ".join(sentences)


def _passed_over(stages: Stages, choice: Choice) -> Iterator[str]:
    """Why a new drug is advised in place of the one that a reader would expect."""
    facts = stages.facts
    for need in stages.plan.needs:
        met, usual = need.met_by(choice.regimen.drugs), need.met_by(facts.pool)
        if not (met and usual) or met.drugs <= set(facts.treating) or met.rank <= usual.rank:
            continue
        equals = (one for one in need.options if (one.rank, one.place) == (usual.rank, usual.place))
        drugs = (drug for one in equals if one.drugs <= facts.pool for drug in one.drugs)
        drug = min(drugs, key=facts.formulary.preference)
        if drug not in facts.treating and (bars := stages.safety.bars(drug)):
            yield f"Against {facts.named([drug])}: {in_sentence(bars[0].message)}"
            return


def _described(needs: Sequence[Need]) -> str:
    """Such as "MRSA, anaerobes (necrotising infection)". Each has its first reason."""
    by_why: dict[str, list[Need]] = {}
    for label in dict.fromkeys(need.label for need in needs):
        need = next(need for need in needs if need.label == label)
        by_why.setdefault(need.why, []).append(need)
    return "; ".join(with_reason(", ".join(labelled(one)), why) for why, one in by_why.items())


def _why_this_one(stages: Stages, choice: Choice) -> str:
    if choice.lead:
        over, points, margin = choice.lead
        return (
            f"Its forecast SOFA is {points:.2f} (± {margin:.2f}) under that of "
            f"{in_sentence(over.name)}{', which may be chance' if points <= margin else ''}."
        )
    if choice.tied:
        others = counted(len(choice.tied) - 1, "other regimen")
        return f"The forecast cannot tell it apart from {others}."
    if not stages.target:
        return ""
    facts, target = stages.facts, f"{stages.target:.0%}"
    chance = facts.cover.chance_of(choice.regimen.drugs)
    if chance < stages.target:
        return f"Its chance of cover, {percent(chance)}, is short of the target of {target}."
    reaches = f"Its chance of cover, {percent(chance)}, reaches the target of {target}."
    return reaches if facts.has_local_rates else ""
