"""Every factor's weight at once: a multinomial regression over the strains, at its posterior mode.

An infection's likelihood is the chance of the strains that fit what grew, so an untested drug or
an unnamed rod costs nothing. The spread of each pool of coefficients is set by the evidence.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize

from febris.sepsis.antibiogram.activity import Vector
from febris.sepsis.antibiogram.rates import FEWEST_PATIENTS, Factor
from febris.sepsis.antibiogram.strains import (
    RETURN,
    RETURN_TERMS,
    RiskModel,
    Strains,
    attribute_for,
    factor_rows,
)

Cells = NDArray[np.float32]  # by [row, strain]

ENOUGH_PATIENTS = 30  # to learn a factor's weight
# These describe the site and not the patient, and end up in its shares of organisms and patterns.
OF_THE_SITE = ("everyone", "site", "setting", "syndrome", "outside_icu", "outside_icu_site")
_MOST_DRUGS = 14
_COMMON_ISOLATES = 30
_POOL_PRIOR = 3  # A pool's first spread counts for this many well-known coefficients.

# What a factor may favour, each with the spread of its log odds ratio around the published one.
# Here are the rows that all factors of one kind share, as `took:x` and `took:y` share `took`.
SHARED_SPREADS = {
    RETURN: dict(zip(RETURN_TERMS, (1.5, 0.4, 0.7, 0.5, 0.4), strict=True)),
    "took": {"resists the same": 0.8, "escapes the same": 0.8},
    "resisted": {"resists the same": 0.8, "resistant": 0.3},
    **{kind: {"the same organism": 0.8} for kind in ("grew", "carried", "carried_resistant")},
    **{kind: {"the same marker": 0.8} for kind in ("confirmed", "cleared")},
    **{
        kind: {"the same marker": 0.8, "multiresistant": 0.3}
        for kind in ("had", "screen_positive", "screen_negative")
    },
}
# And each factor's own row, by its kind. A name in capitals is a group from `_attribute_groups`.
# Each entry is a pool, over all the factors of its kind.
_OWN_SPREADS = {
    "everyone": {"ORGANISMS": 1.2, "OVERALL": 0.4, "RESISTANCES": 0.3, "PATTERNS": 0.4},
    "site": {"ORGANISMS": 0.8, "organism:gram_negative": 0.4},
    "setting": {"ORGANISMS": 0.4, "organism:gram_negative": 0.2},
    "syndrome": {"ORGANISMS": 0.4, "organism:gram_negative": 0.2},
    "outside_icu": {"ORGANISMS": 0.5, "OVERALL": 0.7, "RESISTANCES": 0.4, "PATTERNS": 0.4},
    "outside_icu_site": {"ORGANISMS": 0.5, "organism:gram_negative": 0.25},
    "source": {"OVERALL": 0.15, "RESISTANCES": 0.1},
    "onset": {"OVERALL": 0.4, "RESISTANCES": 0.2},
    "took_class": {"OVERALL": 0.15, "RESISTANCES": 0.2, "COMMON": 0.15},
    "took": {"resists the same": 0.3},
    **{kind: {"the same organism": 0.4} for kind in ("grew", "carried")},
    **{
        kind: {"OVERALL": 0.4, "RESISTANCES": 0.15, "COMMON": 0.2, "hospital organism": 0.5}
        for kind in ("hospital_days", "antibiotics", "antibiotics_lately", "earlier_infection")
    },
    **{
        kind: {"the same marker": 0.5, "OTHERS": 0.15}
        for kind in ("had", "screen_positive", "screen_negative")
    },
}


class Coefficient(NamedTuple):
    """A log odds ratio with a normal prior. Those of one `pool` learn their spread together."""

    factor: str
    favours: str
    mean: float
    spread: float
    pool: str


def coefficients(
    patients: Mapping[str, int], strains: Strains, published: Mapping[str, Factor]
) -> Iterator[Coefficient]:
    """What may be learned. `patients` is how many had each factor, and each kind of factor."""
    groups = _attribute_groups(strains)
    for factor, count in patients.items():
        kind = factor.partition(":")[0]
        if count < (FEWEST_PATIENTS if kind in OF_THE_SITE else ENOUGH_PATIENTS):
            continue
        ratios = published[factor].odds_ratios if factor in published else {}
        options = {
            favours: (spread, "" if factor in SHARED_SPREADS else f"{kind} {group}")
            for group, spread in (SHARED_SPREADS.get(factor) or _OWN_SPREADS.get(kind, {})).items()
            for favours in groups.get(group, [group])
            if factor != "onset:unknown"
        }
        for favours in {**options, **ratios}:
            mean = log(ratios.get(favours, 1))
            yield Coefficient(factor, favours, mean, *options.get(favours, (0.5, "")))


def _attribute_groups(strains: Strains) -> dict[str, list[str]]:
    common = [key for key, one in strains.rates.items() if one.isolates >= _COMMON_ISOLATES]
    local = {index: one for index, one in enumerate(strains.patterns) if one.isolates}
    markers = sorted({f"marker:{marker}" for one in local.values() for marker in one.markers})
    resisting = Counter[str]()
    for pattern in local.values():
        resisting.update(dict.fromkeys(pattern.resists, pattern.isolates))
    drugs = [f"resists:{drug}" for drug, _ in resisting.most_common(_MOST_DRUGS)]
    return {
        "ORGANISMS": [f"organism:{key}" for key in strains.keys],
        "COMMON": [f"organism:{key}" for key in common],
        "PATTERNS": [f"strain:{index}" for index in local],
        "OVERALL": ["resistant", "multiresistant"],
        "RESISTANCES": [*markers, *drugs, *(f"resistant:{key}" for key in common)],
        "OTHERS": [*markers, *(f"organism:{key}" for key in common)],
    }


@dataclass
class Observations:
    """Infections with the same background share a row. A cell is one strain of one row."""

    factors: Sequence[Mapping[str, float]]  # by row
    offset: Cells  # the log of the published shares
    row_counts: Cells  # [row, 1]
    counts: Vector  # by what grew, in some row
    fits: sparse.csr_array  # [what grew, cell]: its likelihood
    returns: sparse.csr_array  # [earlier isolate, cell]: the likelihood of its name and results
    # These two follow the usual shares, so they are set anew as those are learned.
    return_scale: Vector  # [earlier isolate]: 1 over its likelihood in a patient with no history
    return_terms: Vector  # [earlier isolate, term]


class Regression:
    """The logits are `x @ table @ attributes`, and each coefficient fills places in the table."""

    def __init__(self, seen: Observations, priors: Sequence[Coefficient], prior: RiskModel) -> None:
        self.seen, self.priors, self._published_returns = seen, priors, prior.return_weights
        self.mean = np.array([one.mean for one in priors])
        self.spread = np.array([one.spread for one in priors])
        self.values = self.mean.copy()
        of_factor = defaultdict(list)
        for index, one in enumerate(priors):
            of_factor[one.factor].append(index)
        self._of_returns = of_factor.pop(RETURN, [])
        used = sorted({factor for row in seen.factors for factor in row})
        learned = (name for name in used if any(row in of_factor for row in factor_rows(name)))
        self.column = {name: column for column, name in enumerate(learned)}
        attributes: dict[str, int] = {}
        places = []
        for name, column in self.column.items():
            for index in (index for row in factor_rows(name) for index in of_factor[row]):
                attribute = attribute_for(name, priors[index].favours)
                places.append((index, column, attributes.setdefault(attribute, len(attributes))))
        self._coefficient, *place = np.array(places, int).reshape(-1, 3).T
        self._place = tuple(place)
        by_strain = np.array(list(map(prior.strains.attribute, attributes)), np.float32)
        self._attributes = by_strain.reshape(-1, len(prior.strains))
        x = np.zeros((len(seen.factors), len(self.column)), np.float32)
        for row, factors in zip(x, seen.factors, strict=True):
            for name in factors.keys() & self.column.keys():
                row[self.column[name]] = factors[name]
        self._x = sparse.csr_array(x)

    def log_odds(self, values: Vector) -> Cells:
        """By [column, strain]."""
        table = np.zeros((len(self.column), len(self._attributes)))
        np.add.at(table, self._place, values[self._coefficient])
        return table.astype(np.float32) @ self._attributes

    def _chances(self, values: Vector) -> tuple[Cells, Cells, Vector]:
        """Of each strain, how far returning isolates raise its odds, and their own odds."""
        seen = self.seen
        logits = self._x @ self.log_odds(values)
        logits += seen.offset
        logits -= logits.max(axis=1, keepdims=True)
        chances = np.exp(logits.clip(min=-60, out=logits), out=logits)
        weights = values[self._of_returns] if self._of_returns else self._published_returns
        odds = np.exp((seen.return_terms @ weights).clip(-20, 10)) * seen.return_scale
        boost = (1 + odds.astype(np.float32) @ seen.returns).reshape(chances.shape)
        chances *= boost
        chances /= chances.sum(axis=1, keepdims=True)
        return chances, boost, odds

    def _loss(self, values: Vector) -> tuple[float, Vector]:
        seen = self.seen
        chances, boost, odds = self._chances(values)
        likelihood = (seen.fits @ chances.ravel()).astype(float)
        found = ((seen.counts / likelihood).astype(np.float32) @ seen.fits).reshape(chances.shape)
        excess = np.subtract(seen.row_counts, found, out=found)
        excess *= chances  # what was expected, less what was seen
        slope = self._gathered((self._x.T @ excess) @ self._attributes.T)
        if self._of_returns:
            each = odds * (seen.returns @ np.divide(excess, boost, out=boost).ravel())
            slope[self._of_returns] = each @ seen.return_terms
        away = (values - self.mean) / self.spread
        return away @ away / 2 - seen.counts @ np.log(likelihood), slope + away / self.spread

    def _gathered(self, table: Cells) -> Vector:
        """By coefficient: the sum over its places."""
        return np.bincount(self._coefficient, table[self._place], len(self.priors)).astype(float)

    def _information(self) -> Vector:
        """What the data would say of each coefficient if the others were known."""
        chances, attributes = self._chances(self.values)[0], self._attributes.T
        variance = (chances @ attributes**2 - (chances @ attributes) ** 2) * self.seen.row_counts
        information = self._gathered((self._x * self._x).T @ variance.clip(0))
        if self._of_returns:
            information[self._of_returns] = 0.1 * (self.seen.return_terms**2).sum(axis=0)
        return information

    def descend(self, steps: int) -> None:
        if not self.priors:
            return
        scale = (self._information() + self.spread**-2) ** -0.5

        def scaled(steps: Vector) -> tuple[float, Vector]:
            loss, slope = self._loss(self.values + scale * steps)
            return loss, slope * scale

        options = {"maxiter": steps, "maxfun": 2 * steps, "maxcor": 30, "ftol": 1e-8}
        found = minimize(scaled, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options)
        self.values = self.values + scale * found.x

    def adapt_spreads(self) -> None:
        """MacKay's update: squared deviations over how many coefficients the data determine."""
        information = self._information()
        determined = information / (information + self.spread**-2)
        pools = np.array([one.pool for one in self.priors])
        first = np.array([one.spread for one in self.priors])
        for pool in sorted(set(pools) - {""}):
            members = pools == pool
            squares = (((self.values - self.mean) / first)[members] ** 2).sum()
            ratio = (squares + _POOL_PRIOR) / (determined[members].sum() + _POOL_PRIOR)
            self.spread[members] = first[members] * np.sqrt(ratio)
