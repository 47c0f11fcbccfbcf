"""The pathogens that an infection may have, and the chance that a regimen is active against all.

Many regimens are worked out at once, each as a row of the arrays.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from febris.sepsis.antibiogram.activity import (
    SURE,
    Vector,
    expected_activity,
    result_flags,
    results_of,
    settled_activity,
)
from febris.sepsis.antibiogram.strains import Strains
from febris.sepsis.formulary.spectrum import verdicts
from febris.sepsis.microbiology.resistance import Traits

# How many local infections and isolates the published rates are worth.
PUBLISHED_INFECTIONS, PUBLISHED_ISOLATES = 30, 15
_RESULT_WORTH = 300  # and how many an isolate's own result is
_RULE_WORTH = 4  # and a spectrum rule
_KEPT_ON_RETURN = 0.7  # how far a returning strain's own results outweigh its pattern's
_TOGETHER = 0.9  # the chance from two drugs that cover only as a pair
_Z = 1.645  # for a 90% interval
_FEWEST_TRIALS, _MOST_TRIALS = 2, 5000


class CoverChance(NamedTuple):
    """The chance that a regimen is active against every bacterial pathogen, with a 90% interval."""

    chance: float
    low: float
    high: float


def with_interval(chance: float, variance: float) -> CoverChance:
    """With the interval of as many trials as would give this variance."""
    chance, variance = min(max(float(chance), 0.0), 1.0), float(variance)
    trials = chance * (1 - chance) / variance if variance > 1e-12 else _MOST_TRIALS
    return wilson(chance, min(max(trials, _FEWEST_TRIALS), _MOST_TRIALS))


def wilson(chance: float, trials: float) -> CoverChance:
    shrink = _Z**2 / trials
    half = sqrt(shrink * chance * (1 - chance) + shrink**2 / 4)
    low, high = ((chance + shrink / 2 + side * half) / (1 + shrink) for side in (-1, 1))
    return CoverChance(chance, min(max(low, 0.0), chance), max(min(high, 1.0), chance))


@dataclass(frozen=True, eq=False)
class Regimens:
    members: tuple[frozenset[str], ...]
    drugs: tuple[str, ...]  # of them all
    places: NDArray[np.int_]  # [slot, regimen]: its drugs' places in `drugs`, and -1 for no more

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(members: tuple[frozenset[str], ...]) -> "Regimens":
        drugs = tuple(sorted(frozenset().union(*members)))
        places = np.full((max([1, *map(len, members)]), len(members)), -1)
        for column, own in enumerate(members):
            places[: len(own), column] = sorted(map(drugs.index, own))
        return Regimens(members, drugs, places)


class _Outcomes(NamedTuple):
    """What some regimens do to each strain."""

    missed: Vector  # [regimen, row, strain]: the chance that none of its drugs is active
    shown: Vector  # [regimen]: 1 if the isolate's results or name show one of them to be
    together: Vector  # [regimen]: the chance from two drugs that cover only as a pair


@lru_cache(maxsize=256)
def _outcomes(
    strains: Strains, regimens: Regimens, earlier: tuple[Traits, ...], isolate: Traits | None
) -> _Outcomes:
    drugs, places, site = regimens.drugs, regimens.places, strains.site
    escapes = np.ones((len(drugs) + 1, len(earlier) + 1, len(strains)))  # The last is of no drug.
    escapes[:-1] -= strains.activities(drugs)[:, None]
    if earlier:
        flags = result_flags([results_of(traits, site) for traits in earlier], drugs)
        (active, inactive), returning = flags.transpose(0, 2, 1)[..., None], escapes[:-1, 1:]
        returning += _KEPT_ON_RETURN * (active + inactive) * (inactive - returning)
    shown, together = np.zeros(len(escapes)), np.zeros(len(regimens.members))
    if isolate:
        by_drug, tested = verdicts(isolate, site), dict(isolate.results)
        has_rates = strains.has_rates(isolate.organism)
        for place, drug in enumerate(drugs):
            found = by_drug[drug]
            known = settled_activity(found, drug in tested)
            if known is None and not has_rates:
                known = expected_activity(found)
            if known is not None:
                escapes[place], shown[place] = 1 - known, known > 0.9
            if found and found.partners:
                partners = found.partners - {drug}
                is_pair = [drug in own and bool(own & partners) for own in regimens.members]
                together[is_pair] = _TOGETHER
    return _Outcomes(escapes[places].prod(axis=0), shown[places].max(axis=0), together)


class PathogenDistribution:
    """What one pathogen may be: weights by [row, strain], which together sum to 1.

    The first row is a new strain, and each further one an `earlier` isolate that has come back.
    `isolate` is what the laboratory has reported of it.
    """

    def __init__(
        self,
        strains: Strains,
        weights: Vector,
        earlier: tuple[Traits, ...] = (),
        isolate: Traits | None = None,
    ) -> None:
        self.strains, self.earlier, self.isolate = strains, earlier, isolate
        self.weights = weights.reshape(-1, len(strains)) / weights.sum()
        self.by_strain = self.weights.sum(axis=0)

    @cached_property
    def shares(self) -> Vector:
        """By organism."""
        return self.strains.by_organism(self.by_strain)

    @property
    def has_rates(self) -> bool:
        return self.isolate is None or self.strains.has_rates(self.isolate.organism)

    def outcomes(self, regimens: Regimens) -> _Outcomes:
        return _outcomes(self.strains, regimens, self.earlier, self.isolate)

    def covered(self, regimens: Regimens) -> Vector:
        """By [regimen, organism]: the chance that it is this one, and covered."""
        missed = self.outcomes(regimens).missed
        return self.strains.by_organism(((1 - missed) * self.weights).sum(axis=1))

    def variance(self, regimens: Regimens, infections: float) -> Vector:
        """Of its chance of cover, from the counts behind the organisms, patterns and drugs."""
        strains, (missed, shown, _) = self.strains, self.outcomes(regimens)
        weighted = self.weights * missed
        first = strains.by_organism(weighted.sum(axis=1))
        second = strains.by_organism((weighted * missed).sum(axis=1))
        squared = first**2 / np.maximum(self.shares, 1e-12)
        counts = np.array([*map(strains.tested, regimens.drugs), np.full(len(self.shares), np.inf)])
        tested = counts[regimens.places].min(axis=0) + _RESULT_WORTH * shown[:, None]
        between_organisms = squared.sum(axis=1) - first.sum(axis=1) ** 2
        between_organisms /= infections + PUBLISHED_INFECTIONS
        between_patterns = (second - squared) / (strains.isolates + PUBLISHED_ISOLATES)
        within_patterns = (first - second) / (tested + PUBLISHED_ISOLATES)
        within_organisms = ((between_patterns + within_patterns) * self.shares).sum(axis=1)
        return np.asarray(between_organisms + within_organisms)


@dataclass(frozen=True, eq=False)
class InfectionMixture:
    """A leading pathogen, and perhaps further ones of other organisms."""

    lead: PathogenDistribution
    companion: PathogenDistribution | None = None
    polymicrobial: float = 0
    further: float = 1  # how many companions, if it has any
    presence: float = 1  # the chance that it is not just another sample's isolate, seen again

    def chances(self, regimens: Regimens) -> Vector:
        lead = self.lead.covered(regimens)
        if self.companion:
            covered = self.companion.covered(regimens)
            others = covered.sum(axis=1, keepdims=True) - covered
            others = np.minimum(others / np.maximum(1 - self.companion.shares, 1e-9), 1)
            lead *= 1 - self.polymicrobial * (1 - others**self.further)
        chances = 1 - self.presence * (1 - lead.sum(axis=1))
        return np.asarray(np.maximum(chances, self.lead.outcomes(regimens).together))

    def variances(self, regimens: Regimens, chances: Vector, infections: float) -> Vector:
        if not self.lead.has_rates:
            return chances * (1 - chances) * np.where(chances < SURE, 1 / _RULE_WORTH, 1 - SURE)
        # Each further pathogen carries the lead's error again.
        pathogens = 1 + self.polymicrobial * self.further * chances
        return (self.presence * pathogens) ** 2 * self.lead.variance(regimens, infections)

    def risk(self, attribute: Vector) -> float:
        """The chance that any of them has this attribute of strains."""
        lead = float(self.lead.by_strain @ attribute)
        other = float(self.companion.by_strain @ attribute) if self.companion else 0
        return self.presence * min(lead + (1 - lead) * self.polymicrobial * other, 1.0)
