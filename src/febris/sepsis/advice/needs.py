"""Stage 2. What must be covered, and the drugs that would cover it, best first.

Each known pathogen is a need, and the guidelines add others.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Annotated, Literal, NamedTuple

from febris.errors import InputError
from febris.io.typed import Amount, Unwanted, listed
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.formulary.spectrum import covering_sets, traits_of, verdict, verdicts
from febris.sepsis.formulary.treatments import drugs_of_choice, facts_that_matter, treatment_row
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses
from febris.sepsis.microbiology.isolates import grown
from febris.sepsis.microbiology.resistance import Cover, Traits
from febris.sepsis.patient.fact_names import SOURCES, Conditional, holding
from febris.sepsis.situation.facts import UNNAMED, Facts
from febris.sepsis.situation.pathogens import Pathogen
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


class Strength(StrEnum):
    REQUIRED = "required"  # A regimen that misses it is excluded.
    KEPT = "kept"  # Required if what is running meets it, and otherwise not added.
    ADVISED = "advised"  # It goes into a new regimen, and excludes none.


_BY_STRENGTH = tuple(Strength)


def _kinds(cell: str, site: Site) -> tuple[NeedKind, ...]:
    kinds = {row.need: row for row in site.table("needs", NeedKind)}
    if not kinds.keys() >= set(listed(cell)):
        raise Unwanted("keys of the needs table")
    return tuple(kinds[name] for name in listed(cell))


@dataclass(frozen=True)
class Indication(Conditional):
    rule: str
    needs: Annotated[tuple[NeedKind, ...], _kinds] = ()
    give: str = ""  # a treatment from outside the formulary, in words
    strength: Strength = Strength.REQUIRED
    # It lifts once the pathogen is known, or with `cultures` also once they are negative.
    until: Literal["cultures", "pathogen", "end"] = "pathogen"
    days: Amount = float("inf")  # After so many days of treatment it is no longer added.
    reason: str = ""
    source: str = ""


@dataclass(frozen=True)
class StatedNeed:
    """Something that treatment must, or had better, cover."""

    cover: str
    why: str
    strength: str
    rule: str
    source: str


@dataclass(eq=False)
class Need:
    rule: str
    label: str
    why: str
    source: str
    strength: Strength
    target: Target
    options: tuple[CoverageOption, ...]  # the best first, whatever speaks against them
    pathogen: Pathogen | None = None

    @property
    def is_binding(self) -> bool:
        return self.strength is not Strength.ADVISED

    @property
    def description(self) -> str:
        return with_reason(self.label, self.why)

    @property
    def stated(self) -> StatedNeed:
        return StatedNeed(self.label, self.why, self.strength.value, self.rule, self.source)

    def met_by(self, drugs: Iterable[str]) -> CoverageOption | None:
        return option_in(self.options, frozenset(drugs))

    def why_missed(self, drugs: tuple[str, ...]) -> list[Reason]:
        """For a regimen that does not meet it."""
        if self.pathogen is None:
            return [self._missed("is not known to cover") if UNNAMED in drugs else self._unreliable]
        oral, formulary = self.pathogen.situation.treatment.oral, self.pathogen.situation.formulary
        found = [why_uncovered(self.target, self.label, d, d in oral, formulary) for d in drugs]
        # Acquired resistance is what the reader least expects, so it comes first.
        return [one for _, why in sorted(found, key=lambda pair: not pair[0]) for one in why]

    @cached_property
    def _unreliable(self) -> Reason:
        is_kept = self.strength is Strength.KEPT
        return self._missed("drops cover of" if is_kept else "is not reliable against")

    def _missed(self, verb: str) -> Reason:
        return Reason(self.rule, f"It {verb} {self.description}.", self.source, self.label)


def with_reason(label: str, why: str) -> str:
    if "(" in why:
        return f"{label}, {why}"
    return f"{label} ({why})" if why else label


def needs_of(facts: Facts, asked: Iterable[str] = ()) -> list[Need]:
    """The pathogens first. Of two needs for the same thing, the stronger stands."""
    if "no_treatment_needed" in facts:
        return []
    drugs = facts.drugs_to_judge.union(asked)
    found = {need.target: need for need in _of_pathogens(facts, drugs)}
    for need in _indicated(facts, drugs):
        known = found.setdefault(need.target, need)
        if _BY_STRENGTH.index(need.strength) < _BY_STRENGTH.index(known.strength):
            found[need.target] = need
    return list(found.values())


def other_treatments(facts: Facts, unmet: Iterable[Need]) -> tuple[str, ...]:
    """What must be given from outside the formulary, such as an antiviral."""
    rows = _indications(facts.names, facts.site)
    fallbacks = (need.target.kind.otherwise for need in unmet if need.target.kind)
    return tuple(dict.fromkeys(filter(None, (*(row.give for row in rows), *fallbacks))))


def broad_needs(facts: Facts) -> list[Need]:
    """What may be added to reach the target for the chance of cover."""
    why, needs = "for a better chance of cover", []
    for kind in (kind for kind in facts.site.table("needs", NeedKind) if kind.broad):
        target = Target(kind, None, (facts.infection.source,))
        options = options_for(target, facts.drugs_to_judge, frozenset(), facts.site)
        needs.append(
            Need(kind.need, kind.label, why, "estimate", Strength.ADVISED, target, options)
        )
    return needs


def _of_pathogens(facts: Facts, drugs: frozenset[str]) -> Iterator[Need]:
    source, setting = "the laboratory's report", facts_that_matter(facts.names, facts.site)
    for pathogen in facts.pathogens:
        label, traits = grown(pathogen.isolate), pathogen.isolate.traits.at(pathogen.source)
        target = Target(None, traits, pathogen.sites, setting)
        options = options_for(target, drugs, facts.treatment.oral, facts.site)
        yield Need("pathogen", label, "", source, Strength.REQUIRED, target, options, pathogen)


@lru_cache(maxsize=1024)
def _indications(facts: frozenset[str], site: Site) -> list[Indication]:
    return holding(site.table("indications", Indication), facts)


def _indicated(facts: Facts, drugs: frozenset[str]) -> Iterator[Need]:
    running = frozenset(facts.treating)
    for row in _indications(facts.names, facts.site):
        source = min(row.when & SOURCES, default=facts.infection.source)
        earlier = next((facts.evidence[n] for n in sorted(row.when) if n.startswith("had:")), None)
        traits = earlier.isolate.traits if earlier and earlier.isolate else None
        why = row.reason or (f"given {earlier.description}" if earlier else "")
        for kind in row.needs:
            if _has_lifted(facts, row, kind, source):
                continue
            target, strength = Target(kind, traits, (source,)), row.strength
            suitable = drugs - (kind.if_running - running) if kind.if_running else drugs
            options = options_for(target, suitable, facts.treatment.oral, facts.site)
            if strength is Strength.KEPT or _is_too_late_to_add(facts, row, options):
                if not option_in(options, running):
                    continue
                strength = strength if strength is Strength.ADVISED else Strength.KEPT
            yield Need(row.rule, kind.label, why, row.source, strength, target, options)


def _is_too_late_to_add(facts: Facts, row: Indication, options: tuple[CoverageOption, ...]) -> bool:
    if facts.treated_hours >= 24 * row.days:
        return True
    if row.until != "end" and "add_no_empirical_cover" in facts:
        return True
    # Cover that the prescribers tried for this infection and then withdrew is not put back,
    # unless the patient has become much worse.
    is_precaution = row.until == "cultures" or row.strength is Strength.ADVISED
    was_withdrawn = option_in(options, facts.withdrawn) is not None
    return is_precaution and was_withdrawn and "large_sofa_rise" not in facts


def _has_lifted(facts: Facts, row: Indication, kind: NeedKind, source: str) -> bool:
    if row.until == "end":
        return False
    may_trust_cultures = row.until == "cultures" and "may_trust_cultures" in facts
    if may_trust_cultures and facts.cultures.is_negative(source):
        return True
    # The cause is known, and nothing of this need's kind still awaits susceptibility results.
    causes = facts.cultures.cause_of(source)
    if row.strength is Strength.KEPT:
        causes = [one for one in causes if one.is_bacterium]
    untested = [one for one in facts.pathogens if not one.is_worked_up]
    if "stable" in facts and kind.group:
        untested = [one for one in untested if one.is_a(kind.group) or one.isolate.leftover]
    return bool(causes) and not untested
