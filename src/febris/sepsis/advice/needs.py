"""Stage 2. What must be covered: each known pathogen, and what the guidelines add."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Annotated, Literal

from febris.io.typed import Amount, Unwanted, listed
from febris.sepsis.advice.options import (
    CoverageOption,
    NeedKind,
    Target,
    option_in,
    options_for,
    why_uncovered,
)
from febris.sepsis.formulary.treatments import facts_that_matter
from febris.sepsis.microbiology.isolates import grown
from febris.sepsis.patient.fact_names import SOURCES, Conditional, holding
from febris.sepsis.situation.facts import UNNAMED, Facts
from febris.sepsis.situation.pathogens import Pathogen
from febris.sepsis.situation.warnings import Reason
from febris.site import Site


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
