"""The drugs that meet one need, best first, whoever the patient is."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, NamedTuple

from febris.errors import InputError
from febris.io.typed import Unwanted, listed
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.formulary.spectrum import (
    covering_sets,
    traits_of,
    verdict,
    verdicts,
)
from febris.sepsis.formulary.treatments import drugs_of_choice, treatment_row
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses
from febris.sepsis.microbiology.resistance import Cover, Traits
from febris.sepsis.situation.warnings import Reason
from febris.site import Site

UNLISTED = 3  # the rank of a drug that should work, though no guideline names it for this
_BROADEST = 16  # kinds of bacteria, in the scale of breadth
_EXPECTED, _SHOWN = 2, 3  # a verdict's sureness
# In blood, a drug is judged by its levels there and in these sites, and not by those at the portal.
_SANCTUARIES = ("blood", "cns", "heart")


def _organisms(cell: str, site: Site) -> tuple[Traits, ...]:
    try:
        return tuple(traits_of(name, site) for name in listed(cell))
    except InputError:
        raise Unwanted("names that each mean one organism") from None


@dataclass(frozen=True, eq=False)
class NeedKind:
    """A row of `needs.csv`."""

    need: str
    label: str
    group: str = ""  # It stays while a pathogen of this group awaits susceptibility results.
    first: DrugsOrClasses = frozenset()
    second: DrugsOrClasses = frozenset()
    third: DrugsOrClasses = frozenset()
    if_running: DrugsOrClasses = frozenset()  # These of them count, but are never started for it.
    otherwise: str = ""  # what to give from outside the formulary, where no drug in it can be
    # Any other drug meets it, as a last resort, if it is expected to cover all of these.
    organisms: Annotated[tuple[Traits, ...], _organisms] = ()
    broad: bool = False  # It may be added for a better chance of cover.
    adjunct: bool = False  # It goes beside another drug, so need not reach the site alone.
    source: str = ""


class Target(NamedTuple):
    """A kind of need, an isolate, or a kind as an earlier isolate showed it; and where."""

    kind: NeedKind | None
    traits: Traits | None
    sites: tuple[str, ...]
    facts: frozenset[str] = frozenset()  # those that a drug of choice depends on


@dataclass(frozen=True, eq=False)
class CoverageOption:
    """One drug that meets a need, or several that do so together."""

    drugs: frozenset[str]
    rank: int  # 0 is a first choice
    is_last_resort: bool = False
    doubts: tuple[Reason, ...] = ()
    place: int = 0  # in its row of the drugs of choice

    @cached_property
    def weakness(self) -> int:
        return 2 * bool(self.doubts) + self.is_last_resort


# Isolates that differ often leave the same options, and so share their candidates and ranking.
_option = lru_cache(maxsize=8192)(CoverageOption)


def option_in(options: tuple[CoverageOption, ...], drugs: frozenset[str]) -> CoverageOption | None:
    for option in options:
        if option.drugs <= drugs:
            return option
    return None


@lru_cache(maxsize=4096)
def options_for(
    target: Target, drugs: frozenset[str], by_mouth: frozenset[str], site: Site
) -> tuple[CoverageOption, ...]:
    formulary = Formulary.of(site)
    reaching, poorly = _reach(target.sites, drugs, by_mouth, formulary)
    if target.kind:
        found = _of_kind(target.kind, target, reaching, site)
    else:
        found = _of_isolate(target, reaching, formulary)
    row = target.traits and treatment_row(target.traits, site, target.facts)
    options, is_vouched_for = [], row and (row.specialist or row.only_these)
    for option in found:
        # A companion, such as gentamicin in endocarditis, need not reach the site alone.
        is_listed = is_vouched_for and option.rank < UNLISTED
        if option.drugs <= poorly.keys() and not (
            target.kind.adjunct if target.kind else is_listed
        ):
            doubts = option.doubts + poorly[min(option.drugs)]
            option = _option(option.drugs, option.rank, option.is_last_resort, doubts, option.place)
        options.append(option)
    return tuple(sorted(options, key=lambda one: (one.weakness, one.rank, one.place)))


@lru_cache(maxsize=1024)
def _reach(
    sites: tuple[str, ...], drugs: frozenset[str], by_mouth: frozenset[str], formulary: Formulary
) -> tuple[list[str], dict[str, tuple[Reason, ...]]]:
    """The drugs that reach these sites, and why some of them do so poorly."""
    gaps = {drug: _shortfalls(sites, drug, drug in by_mouth, formulary) for drug in sorted(drugs)}
    reaching = [drug for drug in gaps if not any(is_total for is_total, _ in gaps[drug])]
    return reaching, {d: tuple(reason for _, reason in gaps[d]) for d in reaching if gaps[d]}


@lru_cache(maxsize=4096)
def why_uncovered(
    target: Target, name: str, drug: str, is_by_mouth: bool, formulary: Formulary
) -> tuple[bool, list[Reason]]:
    """Whether an isolate has acquired resistance to a drug, and why the drug does not treat it."""
    found = verdict(target.traits, drug, formulary.site) if target.traits else None
    if found and not found.covers:
        message = f"{formulary.label(drug)} does not cover {name}. {found.why}"
        return found.is_acquired, [Reason(found.rule, message.strip(), found.source, name)]
    return bool(found and found.is_acquired), [
        Reason(gap.rule, f"{name} is not reached. {gap.message}", gap.source, name)
        for is_total, gap in _shortfalls(target.sites, drug, is_by_mouth, formulary)
        if is_total
    ]


def _shortfalls(
    sites: tuple[str, ...], drug: str, is_by_mouth: bool, formulary: Formulary
) -> list[tuple[bool, Reason]]:
    """Where a drug does not reach, or reaches poorly: whether it fails there, and why."""
    found = []
    for place in sites or ("unknown",):
        gap = formulary.shortfall(drug, place, "enteral" if is_by_mouth else None)
        matters = place in _SANCTUARIES if "blood" in sites else bool(sites)
        if gap and (gap.is_total or matters):
            message = f"{formulary.label(drug)}: {gap.note[:1].lower()}{gap.note[1:]}"
            found.append((gap.is_total, Reason(gap.rule, message, gap.source, place, drug)))
    return found


def _of_kind(
    kind: NeedKind, target: Target, drugs: list[str], site: Site
) -> Iterator[CoverageOption]:
    for drug in drugs:
        earlier = verdict(target.traits, drug, site) if target.traits else None
        if earlier and not earlier.covers and (earlier.is_acquired or earlier.cover is Cover.NO):
            continue
        tiers = (kind.first, kind.second, kind.third)
        if ranks := [rank for rank, tier in enumerate(tiers) if drug in tier]:
            yield _option(frozenset([drug]), ranks[0])
            continue
        expected = [verdict(traits, drug, site) for traits in kind.organisms]
        is_expected = expected and all(one and one.sureness >= _EXPECTED for one in expected)
        if is_expected or (kind.organisms and earlier and earlier.sureness == _SHOWN):
            yield _option(frozenset([drug]), UNLISTED, is_last_resort=True)


def _of_isolate(target: Target, drugs: list[str], formulary: Formulary) -> Iterator[CoverageOption]:
    traits, site = target.traits, formulary.site
    assert traits is not None
    row, listed_sets, at_hand = treatment_row(traits, site, target.facts), set(), set(drugs)
    for together, rank, place in drugs_of_choice(traits, None, site, target.facts):
        if at_hand.issuperset(together):
            listed_sets.add(frozenset(together))
            yield _option(frozenset(together), min(rank, UNLISTED - 1), place=place)
    by_drug = verdicts(traits, site)
    for active in map(frozenset, covering_sets(traits, drugs, site)):
        found = [one for drug in sorted(active) if (one := by_drug[drug])]
        if active in listed_sets or not found:
            continue
        sureness = max(one.sureness for one in found)
        doubts: tuple[Reason, ...] = ()
        if row and row.only_these and listed_sets:
            name = formulary.name(sorted(active))
            message = f"{name} alone is not an established treatment of it. {row.note}"
            doubts = (Reason(row.rule, message.strip(), row.source, name),)
        elif sureness < _EXPECTED and len(active) == 1:
            name = formulary.name(sorted(active))
            message = f"{name} may not cover what grew. {found[0].why}"
            doubts = (Reason(found[0].rule, message.strip(), found[0].source, name),)
        is_untested = sureness < _SHOWN
        is_niche = any(formulary.details[drug].targeted_only for drug in active)
        yield _option(active, UNLISTED + is_untested, is_niche and is_untested, doubts)
    for drug in (drug for drug in drugs if by_drug[drug] is None):
        message = f"{formulary.label(drug)} was not tested against an organism of unknown name."
        doubt = Reason("untested", message, "the laboratory's report", drug)
        # With nothing to go by, the broadest of the routine drugs is the best guess.
        details = formulary.details[drug]
        rank = UNLISTED + round(_BROADEST - details.breadth + details.toxicity)
        yield _option(frozenset([drug]), rank, details.targeted_only, (doubt,))
