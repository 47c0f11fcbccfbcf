"""The pathogens that an infection may have, and the chance that a regimen is active against all.

Many regimens are worked out at once, each as a row of the arrays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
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
from febris.site import Site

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


class Regimens(NamedTuple):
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


@lru_cache(maxsize=4096)
def _known_activity(
    isolate: Traits, drugs: tuple[str, ...], site: Site, has_rates: bool
) -> tuple[Vector, list[tuple[str, frozenset[str]]]]:
    """By drug: the chance, or NaN where the rates decide. And each drug that needs a partner."""
    found, tested = verdicts(isolate, site), dict(isolate.results)
    known = np.array([settled_activity(found[drug], drug in tested) for drug in drugs], float)
    if not has_rates:
        known = np.where(np.isnan(known), [expected_activity(found[d]) for d in drugs], known)
    return known, [(drug, one.partners) for drug in drugs if (one := found[drug]) and one.partners]


class PathogenDistribution:
    """What one pathogen may be: weights by [row, strain], which together sum to 1.

    The first row is a new strain, and each further one an `earlier` isolate that has come back.
    `isolate` is what the laboratory has reported of it.
    """

    def __init__(
        self,
        strains: Strains,
        weights: Vector,
        earlier: Sequence[Traits] = (),
        isolate: Traits | None = None,
        has_rates: bool = True,
    ) -> None:
        self.strains, self.isolate, self.has_rates = strains, isolate, has_rates
        self.weights = np.atleast_2d(weights / weights.sum())
        self.by_strain = self.weights.sum(axis=0)
        self.shares = strains.by_organism(self.by_strain)
        self._earlier = [results_of(traits, strains.site) for traits in earlier]

    def _known(self, drugs: tuple[str, ...]) -> Vector:
        if self.isolate is None:
            return np.full(len(drugs), np.nan)
        return _known_activity(self.isolate, drugs, self.strains.site, self.has_rates)[0]

    def _missed(self, regimens: Regimens) -> Vector:
        """By [regimen, row, strain]: the chance that none of its drugs is active."""
        drugs = regimens.drugs
        escapes = np.ones((len(drugs) + 1, *self.weights.shape))  # The last is of no drug.
        escapes[:-1] -= self.strains.activities(drugs)[:, None]
        if self._earlier:
            active, inactive = result_flags(self._earlier, drugs).transpose(0, 2, 1)[..., None]
            returning = escapes[:-1, 1:]
            returning += _KEPT_ON_RETURN * (active + inactive) * (inactive - returning)
        if self.isolate:
            known = self._known(drugs)
            is_settled = ~np.isnan(known)
            escapes[:-1][is_settled] = 1 - known[is_settled, None, None]
        return np.asarray(escapes[regimens.places].prod(axis=0))

    def covered(self, regimens: Regimens) -> Vector:
        """By [regimen, organism]: the chance that it is this one, and covered."""
        return self.strains.by_organism(((1 - self._missed(regimens)) * self.weights).sum(axis=1))

    def variance(self, regimens: Regimens, infections: float) -> Vector:
        """Of its chance of cover, from the counts behind the organisms, patterns and drugs."""
        strains, missed = self.strains, self._missed(regimens)
        first = strains.by_organism((self.weights * missed).sum(axis=1))
        second = strains.by_organism((self.weights * missed**2).sum(axis=1))
        squared = first**2 / self.shares.clip(1e-12)
        counts = np.array([*map(strains.tested, regimens.drugs), np.full(len(self.shares), np.inf)])
        is_shown = np.append(self._known(regimens.drugs) > 0.9, False)[regimens.places, None]
        tested = counts[regimens.places].min(axis=0) + _RESULT_WORTH * is_shown.any(axis=0)
        between_organisms = squared.sum(axis=1) - first.sum(axis=1) ** 2
        between_patterns = (second - squared) / (strains.isolates + PUBLISHED_ISOLATES)
        within_patterns = (first - second) / (tested + PUBLISHED_ISOLATES)
        within_organisms = ((between_patterns + within_patterns) * self.shares).sum(axis=1)
        return np.asarray(
            between_organisms / (infections + PUBLISHED_INFECTIONS) + within_organisms
        )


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
            others = (others / np.maximum(1 - self.companion.shares, 1e-9)).clip(0, 1)
            lead *= 1 - self.polymicrobial * (1 - others**self.further)
        chances = 1 - self.presence * (1 - lead.sum(axis=1))
        if isolate := self.lead.isolate:
            site, has_rates = self.lead.strains.site, self.lead.has_rates
            for drug, partners in _known_activity(isolate, regimens.drugs, site, has_rates)[1]:
                is_pair = [
                    drug in own and bool(own - {drug} & partners) for own in regimens.members
                ]
                chances[is_pair] = chances[is_pair].clip(_TOGETHER)
        return np.asarray(chances)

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
