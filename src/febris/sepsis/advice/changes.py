"""Stage 3. The reasons to change what is running. With none, the advice is to continue.

Each function here finds one thing. The rows of `changes.csv` say when it is a reason.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

from febris.events.vocabulary.drugs import is_antibacterial
from febris.sepsis.advice.needs import UNLISTED, CoverageOption, Need, Strength
from febris.sepsis.advice.safety import Safety
from febris.sepsis.formulary.spectrum import verdict
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses
from febris.sepsis.patient.fact_names import Conditional, holding
from febris.sepsis.situation.facts import Facts
from febris.sepsis.situation.pathogens import DAY

Finding = Literal[
    "uncovered_pathogen",
    "doubtful_cover",
    "unmet_need",
    "unmet_advised_need",
    "inactive_drug",
    "allergy",
    "toxicity",
    "toxic_spare_drug",
    "duplicate",
    "spare_drug",
    "broader_than_needed",
    "forecast_lead",
]


@dataclass(frozen=True)
class ChangeRow(Conditional):
    rule: str
    reason: Literal["gap", "harm", "failure", "narrowing", "forecast", "none"]
    finding: Finding
    drugs: DrugsOrClasses = frozenset()  # the only ones that it may stop; empty is any
    message: str = ""
    source: str = ""


class ReasonToChange(NamedTuple):
    row: ChangeRow
    drug: str | None = None  # the running drug that should go
    need: Need | None = None  # or the need that should be met


class Plan(NamedTuple):
    """What the next regimen has to do."""

    reasons: list[ReasonToChange]
    needs: dict[Need, tuple[CoverageOption, ...]]  # those to meet, each with its usable options
    unmet: list[Need]  # those that no drug on offer can meet
    running: frozenset[str]  # less a drug that a newer one is taking over from
    kept: frozenset[str]  # the running drugs that no reason removes
    narrowable: frozenset[str]  # those of them that may give way to a narrower one
    forecast_row: ChangeRow | None  # lets a clear lead in the forecast change treatment


def plan_of(facts: Facts, needs: Sequence[Need], safety: Safety) -> Plan:
    rows = holding(facts.site.table("changes", ChangeRow), facts.names)
    rows = [row for row in rows if row.reason != "none"]
    reasons: list[ReasonToChange] = []

    def accept(finding: Finding, drug: str | None = None, need: Need | None = None) -> bool:
        fits = (r for r in rows if r.finding == finding and (not r.drugs or drug in r.drugs))
        if row := next(fits, None):
            reasons.append(ReasonToChange(row, drug, need))
        return row is not None

    running = facts.pool.intersection(facts.treating)
    for drug, is_settled in _superseded(facts, needs, safety):
        running -= {drug}
        if is_settled:
            accept("duplicate", drug)

    usable = {need: safety.usable(need) for need in needs}
    unmet = [need for need in needs if not usable[need] and _may_go_unmet(need, facts, safety)]
    wanted = {need: options for need, options in usable.items() if need not in unmet}
    for need, options in list(wanted.items()) if running else ():
        if not (option := need.met_by(running)):
            # The prescriber may give up what a superseded drug covers, but for a pathogen.
            is_given_up = not need.pathogen and need.met_by(facts.treating)
            if is_given_up or not accept(_gap(need), need=need):
                del wanted[need]
            continue
        is_in_doubt = option.doubts and need.strength is Strength.REQUIRED
        surer = tuple(one for one in options if not one.doubts) if is_in_doubt else ()
        finding: Finding = "doubtful_cover" if need.pathogen else "unmet_need"
        if surer and accept(finding, need=need):
            wanted[need] = surer
        else:  # No edit may leave it less surely met.
            wanted[need] = tuple(o for o in options if o.weakness <= option.weakness) or options

    kept, narrowable = running, set()
    # The drug that the site likes least is the first to be called spare.
    for drug in sorted(running, key=facts.formulary.preference, reverse=True):
        if drug in safety.allergies:
            goes = accept("allergy", drug)
        elif drug in facts.policy.left_alone:
            goes = False
        elif _is_spare(drug, kept, wanted):
            is_inactive = any(_fails(drug, need, facts) for need in wanted)
            goes = (
                (is_inactive and accept("inactive_drug", drug))
                or (drug in safety.limited and accept("toxic_spare_drug", drug))
                or accept("spare_drug", drug)
            )
        elif drug in safety.barred:
            goes = accept("toxicity", drug)
        else:
            goes = False
            if _is_broader_than_needed(drug, kept, wanted, facts):
                narrowable |= {drug} if accept("broader_than_needed", drug) else set()
        kept -= {drug} if goes else set()
    forecast_row = next((row for row in rows if row.finding == "forecast_lead"), None)
    return Plan(reasons, wanted, unmet, running, kept, frozenset(narrowable), forecast_row)


def combinations_of(needs: Iterable[Need]) -> list[frozenset[str]]:
    """The sets of drugs that are given together on purpose, so are never redundant."""
    return [one.drugs for need in needs for one in need.options if len(one.drugs) > 1]


def _superseded(facts: Facts, needs: Sequence[Need], safety: Safety) -> Iterator[tuple[str, bool]]:
    """Each running drug that a later one makes redundant, and whether both have run for a day.

    Before that, the older order has most likely just not been closed.
    """
    formulary, running = facts.formulary, facts.treatment.running
    courses = sorted(running, key=lambda c: (c.start, formulary.details[c.drug].breadth, c.drug))
    for older, newer in combinations(courses, 2):
        pair = frozenset((older.drug, newer.drug))
        if formulary.clashes(pair) and not any(pair <= one for one in combinations_of(needs)):
            if newer.drug in safety.barred and older.drug not in safety.barred:
                yield newer.drug, True
            else:
                is_settled = facts.at - newer.start >= DAY or older.start == newer.start
                yield older.drug, is_settled or older.drug in safety.allergies


def _may_go_unmet(need: Need, facts: Facts, safety: Safety) -> bool:
    """Whether to advise without it and say so, as against having no adequate regimen."""
    if need.pathogen:
        # A short list of antibacterials is not expected to treat a fungus.
        is_off_list = facts.is_held and not need.pathogen.is_bacterium
        return is_off_list or need.pathogen.specialist_row is not None
    # With the one drug that would serve past its limit, no regimen here is adequate.
    is_only_limited = need.met_by(facts.pool.difference(safety.allergies))
    return not (is_only_limited and need.strength is Strength.REQUIRED)


def _gap(need: Need) -> Finding:
    if need.pathogen:
        return "uncovered_pathogen"
    return "unmet_need" if need.is_binding else "unmet_advised_need"


def _is_spare(
    drug: str, drugs: frozenset[str], wanted: dict[Need, tuple[CoverageOption, ...]]
) -> bool:
    """Whether every need would be met as well without it."""
    for need in wanted:
        before, after = need.met_by(drugs), need.met_by(drugs - {drug})
        if before is None:
            continue
        if after is None or after.weakness > before.weakness:
            return False
        # A guideline's combination is kept whole, unless the guideline prefers less.
        listed = (one for one in need.options if one.rank < UNLISTED and len(one.drugs) > 1)
        in_combination = any(
            drug in c.drugs and c.drugs <= drugs and c.rank <= after.rank for c in listed
        )
        if need.pathogen and (after.rank > before.rank or in_combination):
            return False
    return True


def _fails(drug: str, need: Need, facts: Facts) -> bool:
    """Whether it is a drug for this kind of pathogen, and does not treat this one."""
    site, traits = facts.site, need.target.traits
    found = verdict(traits, drug, site) if traits else None
    if found is None or need.pathogen is None or need.met_by([drug]):
        return False
    is_antifungal_for_fungus = not (need.pathogen.is_bacterium or is_antibacterial(drug, site))
    reaches = all(facts.formulary.reaches(drug, place) for place in need.target.sites)
    return found.is_acquired or not reaches or is_antifungal_for_fungus


def _is_broader_than_needed(
    drug: str, drugs: frozenset[str], wanted: dict[Need, tuple[CoverageOption, ...]], facts: Facts
) -> bool:
    """Whether it is no pathogen's drug of choice, and meets no need for broad cover."""
    if drug in facts.treatment.oral:
        return False
    for need, options in wanted.items():
        option = need.met_by(drugs)
        if option and drug in option.drugs:
            is_of_choice = need.pathogen and options and option.rank <= options[0].rank
            if is_of_choice or (need.target.kind and need.target.kind.broad):
                return False
    return True
