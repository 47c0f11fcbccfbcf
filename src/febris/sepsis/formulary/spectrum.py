"""Whether one drug covers one isolate: by inference, by its own results, or as expected."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from febris.events.vocabulary.drugs import antibiotics
from febris.sepsis.microbiology.organisms import Organism, Role
from febris.sepsis.microbiology.policy import Policy
from febris.sepsis.microbiology.reports import traits_of as traits_of
from febris.sepsis.microbiology.resistance import Cover as Cover
from febris.sepsis.microbiology.resistance import CoverRule, Inference, cover_rules, inferences
from febris.sepsis.microbiology.resistance import Traits as Traits
from febris.sepsis.microbiology.resistance import resistance_markers as resistance_markers
from febris.site import Site

_RESULTS = {"S": "susceptible", "I": "intermediate", "R": "resistant"}
_LABORATORY = "the laboratory's report"
_INTERMEDIATE = "intermediate"
_NO_ROW = CoverRule("", Cover.IF_SUSCEPTIBLE, source="the spectrum table")
_EXPECTED = {
    Cover.YES: ("expected_spectrum", ""),
    Cover.DOUBTFUL: ("expected_spectrum", ""),
    Cover.IF_SUSCEPTIBLE: ("unproven_cover", "It counts only once it has tested susceptible."),
    Cover.NO: ("intrinsic_resistance", "It is intrinsically resistant."),
}


class Verdict(NamedTuple):
    drug: str
    cover: Cover
    rule: str
    why: str
    source: str
    is_provisional: bool = False  # expected, and not yet tested
    is_acquired: bool = False  # resistance that the species need not have
    is_precaution: bool = False  # The drug may well be active, but is not relied on.
    partners: frozenset[str] = frozenset()  # It covers with any one of these, though not alone.

    @property
    def covers(self) -> bool:
        return self.cover in (Cover.YES, Cover.DOUBTFUL)

    @property
    def sureness(self) -> int:
        """3 if it is shown to cover, 2 if expected to, 1 if doubtful, and 0 if it fails."""
        if self.cover is Cover.YES:
            return 2 if self.is_provisional else 3
        return int(self.covers)


class Verdicts(dict[str, Verdict | None]):
    """One isolate's verdicts by drug, each worked out when it is first asked for.

    It is None when nothing is known: an unrecognised organism that was not tested against the drug.
    """

    def __init__(self, traits: Traits, site: Site) -> None:
        self._traits, self._site, self._results = traits, site, dict(traits.results)
        self._held = list(inferences(traits, site).values())

    def __missing__(self, drug: str) -> Verdict | None:
        self[drug] = self._at_worst(drug) if self._traits.in_doubt else self._judged(drug)
        return self[drug]

    def _judged(self, drug: str) -> Verdict | None:
        traits, site, result = self._traits, self._site, self._results.get(drug)
        tested = _tested(drug, result, site) if result else None
        if traits.organism is None:
            return tested
        expected = _expected(traits.organism, traits.source, traits.is_in_blood, drug, site)
        about_drug, partners = [], frozenset[str]()
        for one in self._held:
            if one.rule.with_:
                partners |= _partners(drug, one.rule, self._results)
            elif drug in one.rule.drugs:
                about_drug.append(one)
        alone = _weighed(expected, tested, about_drug, site)
        return alone._replace(partners=partners) if partners and not alone.covers else alone

    def _at_worst(self, drug: str) -> Verdict | None:
        """A drug is not relied on if it would fail were each unclear result an R."""
        clear = self._traits._replace(in_doubt=frozenset())
        results = self._results | dict.fromkeys(self._traits.in_doubt, "R")
        found = verdict(clear, drug, self._site)
        at_worst = verdict(clear._replace(results=frozenset(results.items())), drug, self._site)
        if at_worst is None or at_worst.covers or (found and not found.covers):
            return found
        why = "Its report is unclear, and may mean that it resists this drug. Ask the laboratory."
        return Verdict(
            drug, Cover.IF_SUSCEPTIBLE, "unclear_report", why, _LABORATORY, is_precaution=True
        )


@lru_cache(maxsize=2048)
def verdicts(traits: Traits, site: Site, source: str | None = None) -> Verdicts:
    return Verdicts(traits.at(source), site)


def verdict(traits: Traits, drug: str, site: Site, source: str | None = None) -> Verdict | None:
    return verdicts(traits, site, source)[drug]


def _weighed(
    expected: Verdict, tested: Verdict | None, held: list[Inference], site: Site
) -> Verdict:
    if expected.cover is Cover.NO:
        return expected
    if not held or (tested and not tested.covers):
        return tested or expected

    def first(among: Iterable[Inference], *covers: Cover) -> Verdict | None:
        found = (_inferred(expected.drug, one, site) for one in among if one.rule.cover in covers)
        return next(found, None)

    # Resistance that is inferred outranks a susceptible result.
    found = (
        first(held, Cover.NO)
        or tested
        or first(reversed(held), Cover.YES, Cover.IF_SUSCEPTIBLE)
        or expected
    )
    if found.cover is not Cover.YES:
        return found
    # So does a doubt, unless it was only a precaution until the drug was tested.
    doubts = [one for one in held if not (tested and one.rule.precaution)]
    return first(doubts, Cover.DOUBTFUL) or found


def _partners(drug: str, rule: CoverRule, results: dict[str, str]) -> frozenset[str]:
    if drug not in rule.drugs and drug not in rule.with_:
        return frozenset()
    partners = rule.with_ if drug in rule.drugs else rule.drugs
    if rule.is_conditional:  # The mechanism explains why each drug tests resistant alone.
        return partners
    return frozenset(one for one in partners if "R" not in (results.get(drug), results.get(one)))


def covering_sets(
    traits: Traits, drugs: Iterable[str], site: Site, source: str | None = None
) -> tuple[tuple[str, ...], ...]:
    """Each of these drugs that covers the isolate, and each pair that does so only together."""
    by_drug = verdicts(traits, site, source)
    found = {drug: by_drug[drug] for drug in drugs}
    # Any drug may cover an unrecognised organism, until some drug is known to.
    is_open = all(result == "R" for _, result in traits.results)
    singles = [(drug,) for drug, one in found.items() if (one.covers if one else is_open)]
    pairs = [
        (drug, other)
        for index, (drug, one) in enumerate(found.items())
        if one and one.partners
        for other in list(found)[index + 1 :]
        if other in one.partners and (other,) not in singles
    ]
    return (*singles, *pairs)


def leaves_uncovered(verdicts: Iterable[Verdict | None]) -> bool:
    """Whether a regimen whose drugs have these verdicts is known to miss the isolate."""
    known = {found.drug: found for found in verdicts if found}
    return bool(known) and not any(
        found.covers or not found.partners.isdisjoint(known) for found in known.values()
    )


def expected_to_work(traits: Traits, drug: str, site: Site) -> bool | None:
    """What a forecast is told of a drug and a bacterium: the likely truth, with no precautions."""
    found = verdict(traits, drug, site)
    if found is None or (traits.organism and traits.organism.role is Role.NON_BACTERIAL):
        return None
    return found.is_precaution or (found.covers and found.rule != _INTERMEDIATE)


@lru_cache(maxsize=1024)
def _tested(drug: str, result: str, site: Site) -> Verdict:
    if result == "SDD" or (result == "I" and Policy.of(site).intermediate_covers):
        return Verdict(drug, Cover.YES, "antibiogram", "It needs increased exposure.", _LABORATORY)
    if result == "I":
        why = "It tested I, which means either a high dose or uncertain effect."
        return Verdict(drug, Cover.DOUBTFUL, _INTERMEDIATE, why, _LABORATORY)
    cover, why = Cover.YES if result == "S" else Cover.NO, f"It tested {_RESULTS[result]}."
    return Verdict(drug, cover, "antibiogram", why, _LABORATORY, is_acquired=result == "R")


@lru_cache(maxsize=512)
def _spectrum_of(organism: Organism, site: Site) -> list[CoverRule]:
    """The rows for the narrowest group first; among those, the last row first."""
    rules = cover_rules(site, "spectrum")[::-1]
    return [rule for group in organism.lineage for rule in rules if group in rule.organisms]


@lru_cache(maxsize=16384)
def _expected(
    organism: Organism, source: str | None, is_in_blood: bool, drug: str, site: Site
) -> Verdict:
    traits = Traits(organism, source=source, is_in_blood=is_in_blood)
    rules = (rule for rule in _spectrum_of(organism, site) if drug in rule.drugs)
    rule = next((one for one in rules if not one.sources or traits.is_at(one.sources)), _NO_ROW)
    name, why = _EXPECTED[rule.cover]
    found = Verdict(drug, rule.cover, name, rule.note or why, rule.source)
    return found._replace(is_provisional=True, is_precaution=rule.precaution)


def _inferred(drug: str, inference: Inference, site: Site) -> Verdict:
    rule, why = inference.rule, inference.rule.note
    if inference.evidence:
        marker, result = inference.evidence
        why = f"It tested {_RESULTS[result]} to {antibiotics(site)[marker].label.lower()}. {why}"
    fails = rule.cover in (Cover.NO, Cover.IF_SUSCEPTIBLE)
    return Verdict(
        drug,
        rule.cover,
        rule.rule,
        why,
        rule.source,
        is_acquired=rule.is_conditional and fails,
        is_precaution=rule.precaution,
    )
