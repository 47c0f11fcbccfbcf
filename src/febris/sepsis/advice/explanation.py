"""What each stage of a decision found, and the row behind it, for `--explain`."""

from typing import Any

from febris.sepsis.advice.outcome import Outcome
from febris.sepsis.advice.stages import Stages
from febris.sepsis.formulary.treatments import treatment_row


def explanation(outcome: Outcome) -> dict[str, Any]:
    facts, stages, choice = outcome.facts, outcome.stages, outcome.choice
    candidates = list(map(outcome.appraisal, stages.choices))
    in_play = {*facts.treating, *(drug for one in candidates for drug in one.drugs)}
    in_play |= {drug for need in stages.needs for one in need.options[:1] for drug in one.drugs}
    return {
        "facts": [
            {"fact": name, "evidence": evidence.description, "row": evidence.row or None}
            for name, evidence in facts.evidence.items()
        ],
        "needs": _needs(stages),
        "reasons_to_change": [
            {
                "reason": one.row.reason,
                "about": one.need.label if one.need else one.drug,
                "row": f"changes: {one.row.rule}",
            }
            for one in stages.plan.reasons
        ],
        "exclusions": [
            {"drug": drug, "effect": effect, "message": reason.message, "row": reason.rule}
            for drug in facts.formulary.in_order(in_play)
            for effect, reasons in (
                ("excluded", stages.safety.bars(drug)),
                ("caution", stages.safety.risks(drug)),
            )
            for reason in reasons
        ],
        "candidates": [
            {"drugs": list(one.drugs), "status": "allowed" if one.is_allowed else "excluded"}
            | stages.ranker.key(one.drugs)._asdict()
            | {"cover": round(facts.cover.chance_of(one.drugs), 3)}
            | {"score": one.score and round(one.score, 3)}
            for one in candidates
        ],
        "choice": {
            "drugs": choice and list(choice.regimen.drugs),
            "basis": choice and choice.basis.value,
            "cover_target": stages.target and round(stages.target, 3),
        },
    }


def _needs(stages: Stages) -> list[dict[str, Any]]:
    facts, needs = stages.facts, []
    for need in stages.needs:
        row: str | None = f"indications: {need.rule}"
        if need.pathogen and need.target.traits:
            treatment = treatment_row(need.target.traits, facts.site, need.target.facts)
            row = f"drugs_of_choice: {treatment.rule}" if treatment else None
        met = need.met_by(facts.treating)
        named: dict[str, Any] = {"need": need.description, "strength": need.strength.value}
        needs.append(named | {"met_by": sorted(met.drugs) if met else [], "row": row})
    return needs
