"""What speaks against antibiotics that are about to be ordered."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from febris.display.prose import in_sentence, percent
from febris.sepsis.advice.answer import Advice
from febris.sepsis.advice.needs import broad_needs, needs_of
from febris.sepsis.advice.stages import Appraisal, Stages
from febris.sepsis.dosing import DoseRegimen
from febris.sepsis.forecaster import Regimen
from febris.sepsis.situation.limits import missing_results
from febris.sepsis.situation.warnings import Reason, Urgency


class Objection(NamedTuple):
    summary: str
    urgency: Urgency
    reasons: tuple[Reason, ...] = ()
    remarks: tuple[str, ...] = ()
    removable: str | None = None  # a drug whose order can go, since another would serve


def may_have_infection(advice: Advice) -> bool:
    """Most charts that are opened have nothing to do with sepsis."""
    facts = advice.situation
    in_unit = facts.stay.end is None and "icu_admission" in facts.snapshot.codes
    is_septic = facts.stay.end is None and facts.stay.onset is not None
    has_breach = any(
        reason.drug and not reason.is_allergy
        for regimen in advice.appraisals.values()
        for reason in regimen.reasons
    )
    signs = (in_unit, is_septic, has_breach, facts.running, facts.snapshot.samples)
    return any(signs) and "death" not in facts.snapshot.codes


def dose_objections(advice: Advice, drug: str, drafted: DoseRegimen) -> Iterator[Objection]:
    dosing = advice.situation.dosing
    if problem := dosing.problem_with(drug, drafted):
        remarks = (dosing.kidney.description, f"Source: {problem.source}.")
        yield Objection(f"Dose: {problem.message}", Urgency.WARNING, (), remarks)
    elif cut := dosing.coming_cut(drug):
        yield Objection(f"Dose: {cut}", Urgency.INFO, (), (dosing.kidney.description,))


def objections(advice: Advice, drafts: Collection[str]) -> Iterator[Objection]:
    facts = advice.situation
    drugs = facts.formulary.in_order(drafts)
    if not drugs:
        return
    stages = Stages(facts, needs_of(facts, drugs))
    against = [found for drug in drugs if (found := _to_drug(stages, drug, drugs))]
    yield from against
    # An order may add to what is running or replace it, and the hook does not say which.
    alone = stages.checked(drugs)
    added = stages.checked(facts.formulary.in_order((*drugs, *facts.treating)))
    if any(not reason.drug for reason in alone.reasons) or added.drugs != drugs:
        yield from _to_regimen(advice, alone, added)
    if not any(one.urgency is not Urgency.INFO for one in against):
        yield from _too_broad(stages, advice, drugs, added if added.is_allowed else alone)


def _to_drug(stages: Stages, drug: str, drafts: Regimen) -> Objection | None:
    """What speaks against a drug, whatever it is given with."""
    facts = stages.facts
    name = facts.formulary.label(drug)
    if bars := tuple(stages.safety.bars(drug)):
        urgency = Urgency.CRITICAL if bars[0].is_allergy else Urgency.WARNING
        # One click must not leave a pathogen untreated.
        rest = frozenset({*drafts, *facts.treating} - {drug})
        is_covered = all(need.met_by(rest) for need in stages.needs if need.pathogen)
        removable = drug if is_covered else None
        return Objection(f"{name} is excluded. {bars[0].message}", urgency, bars, (), removable)
    if risks := stages.checked((drug,)).risks:
        return Objection(f"{name} calls for care. {risks[0].message}", Urgency.WARNING, risks)
    if missing := missing_results(facts, [drug]):
        return Objection(f"{name} could not be checked. {missing}", Urgency.INFO)
    return None


def _to_regimen(advice: Advice, alone: Appraisal, added: Appraisal) -> Iterator[Objection]:
    reasons = tuple(reason for reason in added.reasons if not reason.drug)
    if not reasons:
        return
    could_replace = all(reason.drug for reason in alone.reasons)
    # One narrow drug is ordinary treatment outside sepsis.
    facts = advice.situation
    is_septic = facts.stay.onset or any(need.rule == "pathogen" for need in advice.needs)
    remarks = ("This holds only if the order adds to what is running.",) if could_replace else ()
    is_clash = any(row.effect == "exclude" for _, row in facts.formulary.pair_rules(alone.drugs))
    urgency = Urgency.WARNING if is_clash or (is_septic and not could_replace) else Urgency.INFO
    summary = f"{added.name} is excluded as a regimen. {reasons[0].message}"
    yield Objection(summary, urgency, reasons, remarks)


def _too_broad(
    stages: Stages, advice: Advice, drafts: Regimen, ordered: Appraisal
) -> Iterator[Objection]:
    """A broad drug that nothing calls for, where a narrower regimen covers about as well."""
    facts, advised = stages.facts, advice.regimen(advice.recommended)
    if not advised or not ordered.is_allowed or "stable" not in facts:
        return
    broad = {drug for need in broad_needs(facts) for one in need.options for drug in one.drugs}
    needless = [drug for drug in drafts if drug in broad and drug not in advised.drugs]
    wide, narrow = (facts.cover.chance_of(one.drugs) for one in (ordered, advised))
    is_narrower = facts.formulary.breadth(advised.drugs) < facts.formulary.breadth(ordered.drugs)
    if needless and is_narrower and wide - narrow < facts.policy.little_added_cover:
        summary = (
            f"{facts.formulary.label(needless[0])} adds little. "
            f"Consider {in_sentence(advised.name)}: "
            f"its chance of cover is {percent(narrow)}, against {percent(wide)}."
        )
        yield Objection(summary, Urgency.INFO, (), (advice.cover_basis,), needless[0])
