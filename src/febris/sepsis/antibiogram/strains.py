"""Every resistance pattern of every organism as one axis of arrays, and what shifts their odds."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from math import log

import numpy as np
from numpy.typing import NDArray

from febris.events.vocabulary.drugs import antibiotics
from febris.sepsis.antibiogram.activity import Vector, expected_activity, result_flags, results_of
from febris.sepsis.antibiogram.background import Background, Earlier
from febris.sepsis.antibiogram.rates import Factor, OrganismRates, Rates
from febris.sepsis.formulary.spectrum import verdict
from febris.sepsis.microbiology.organisms import Organism, Role, organisms
from febris.sepsis.microbiology.resistance import Traits
from febris.site import Site

SURPRISE = 0.02  # No result is taken to be rarer than this for any strain.
# Attributes that take their key from the factor: `took:x` favours "resists the same", `resists:x`.
SAME = {
    "the same organism": "organism",
    "the same marker": "marker",
    "resists the same": "resists",
    "escapes the same": "escapes",
}
# The factor that gives the odds that an earlier isolate has come back, and its terms.
RETURN, RETURN_TERMS = "return", ("at all", "log days", "years", "same source", "usual here")
# Published odds ratios overlap, so beside the strongest the others count for this much.
_OVERLAP = 1 / 3
_OF_HOSPITALS = ("non_fermenter", "enterobacter", "serratia", "citrobacter", "enterococcus")


class Strains:
    """A strain is one resistance pattern of one organism."""

    def __init__(
        self,
        rates: Mapping[str, OrganismRates],
        site: Site,
        activity: Callable[[str], Vector] | None = None,
    ) -> None:
        self.rates, self.site, self.keys = rates, site, list(rates)
        self.known = [organisms(site).get(key) for key in rates]
        self.isolates = np.array([one.isolates for one in rates.values()])  # by organism
        self.patterns = [pattern for one in rates.values() for pattern in one.patterns]
        sizes = [len(one.patterns) for one in rates.values()]
        self.starts = np.cumsum([0, *sizes[:-1]])
        self.organism = np.repeat(np.arange(len(sizes)), sizes)  # by strain
        shares = np.array([pattern.share for pattern in self.patterns])
        self.share: Vector = shares / self.by_organism(shares)[self.organism]
        self.activity = cache(activity or self._stored_activity)
        self.attribute, self.fitting = cache(self._attribute), cache(self._fitting)
        self.likelihood, self.tested = lru_cache(1024)(self._likelihood), cache(self._tested)

    def __len__(self) -> int:
        return len(self.patterns)

    def by_organism(self, values: Vector) -> Vector:
        """Sums over the last axis."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, shares: Mapping[str, float]) -> Vector:
        """Shares of organisms as shares of strains."""
        weights = np.array([shares.get(key, 0.0) for key in self.keys])
        return np.asarray(weights[self.organism] * self.share / weights.sum())

    def named(self, key: str, organism: Organism | None) -> NDArray[np.bool_]:
        """The strains under this key, or else those that its organism may be."""
        return (
            self.organism == self.keys.index(key) if key in self.rates else self.fitting(organism)
        )

    def has_rates(self, organism: Organism | None) -> bool:
        return bool(self.fitting(organism).any())

    def activities(self, drugs: Sequence[str]) -> Vector:
        """By [drug, strain]: the chance that it is active."""
        return np.array([self.activity(drug) for drug in drugs]).reshape(len(drugs), len(self))

    def _stored_activity(self, drug: str) -> Vector:
        values = []
        for organism, rates in zip(self.known, self.rates.values(), strict=True):
            for pattern in rates.patterns:
                value = pattern.susceptible.get(drug, rates.susceptible.get(drug))
                if value is None:  # The drug was added since.
                    traits = Traits(organism, results=frozenset((d, "R") for d in pattern.resists))
                    value = expected_activity(verdict(traits, drug, self.site))
                values.append(value)
        return np.array(values)

    def _tested(self, drug: str) -> Vector:
        """By organism: how many patients' isolates were tested against the drug."""
        cells = (one.cumulative.get(drug) for one in self.rates.values())
        return np.array([cell.tested if cell else 0 for cell in cells], float)

    def likelihoods(self, isolates: Sequence[Traits], surprise: float = SURPRISE) -> Vector:
        """By [isolate, strain]: that of its results, up to a constant."""
        results = [results_of(traits, self.site) for traits in isolates]
        drugs = sorted({drug for own in results for drug in own})
        (active, inactive), activity = result_flags(results, drugs), self.activities(drugs)
        total = active @ np.log(activity.clip(surprise))
        total += inactive @ np.log((1 - activity).clip(surprise))
        return np.asarray(np.exp((total - total.max(axis=1, keepdims=True)).clip(-300)))

    def _likelihood(self, isolate: Traits) -> Vector:
        """By strain: that of its name and its results."""
        return np.asarray(self.fitting(isolate.organism) * self.likelihoods([isolate])[0])

    def _fitting(self, organism: Organism | None) -> NDArray[np.bool_]:
        """The strains that an organism may be: those of its kind, or else of the nearest wider."""
        fits = [False] * len(self.keys)
        for group in organism.lineage if organism else ():
            if organism and (group == organism.key or organism.role is Role.STAIN):
                fits = [one is not None and one.is_a(group) for one in self.known]
            else:
                fits = [key == group for key in self.keys]
            if any(fits):
                break
        return np.array(fits)[self.organism]

    def _attribute(self, name: str) -> Vector:
        """What a factor may favour, by strain, from 0 to 1."""
        kind, _, key = name.partition(":")
        match kind:
            case "organism":
                pairs = zip(self.keys, self.known, strict=True)
                fits = [own == key or bool(one and one.is_a(key)) for own, one in pairs]
                return np.array(fits, float)[self.organism]
            case "hospital organism":
                each = [self.attribute(f"organism:{one}") for one in _OF_HOSPITALS]
                return np.asarray(np.max(each, axis=0))
            case "marker":
                return self._acquired([key in pattern.markers for pattern in self.patterns])
            case "multiresistant":
                return self._acquired([len(one.markers) for one in self.patterns]).clip(max=1)
            case "strain":
                return np.where(np.arange(len(self)) == int(key), 1.0, 0.0)
            case "escapes":
                return 1 - self.activity(key)
            case "resists":
                return self._acquired(1 - self.activity(key))
            case "resistant" if key:
                return self.attribute("resistant") * self.attribute(f"organism:{key}")
            case "resistant":
                drugs = antibiotics(self.site)
                resisted = (drugs.keys() & pattern.resists for pattern in self.patterns)
                lost = ({drugs[drug].drug_class for drug in own} for own in resisted)
                return np.array([min(len(classes), 3) / 3 for classes in lost])
        return np.zeros(len(self))

    def _acquired(self, values: Vector | Sequence[int]) -> Vector:
        """Less what every strain of the organism has."""
        values = np.array(values, float)
        return np.asarray(values - np.minimum.reduceat(values, self.starts)[self.organism])


def attribute_for(factor: str, favours: str) -> str:
    return f"{SAME[favours]}:{factor.partition(':')[2]}" if favours in SAME else favours


def factor_rows(factor: str) -> tuple[str, ...]:
    """A factor such as `took:x` has its own row, and shares that of `took`."""
    kind = factor.partition(":")[0]
    return (factor,) if kind == factor else (factor, kind)


def return_terms(earlier: Earlier, usual_share: float, source: str) -> tuple[float, ...]:
    """Its `RETURN_TERMS`, given its organism's usual share of infections like this one."""
    days, share = max(earlier.cause.days_before, 7), max(usual_share, 1e-4)
    return 1, log(days / 90), days / 365, earlier.source == source, log(share / 0.1)


class RiskModel:
    """How a patient's background shifts the odds of each strain."""

    def __init__(self, strains: Strains, rates: Rates) -> None:
        self.strains, self._syndromes, self._factors = strains, rates.syndromes, rates.factors
        self.usual, self.returning = cache(self._usual), lru_cache(64)(self._returning)
        self._log_odds, self._rows = cache(self._log_odds_of), cache(self._rows_of)
        odds_ratios = next((row.odds_ratios for row in self._rows(RETURN)), {"at all": 1e-6})
        self.return_weights = np.log([odds_ratios.get(term, 1) for term in RETURN_TERMS])

    def _rows_of(self, factor: str) -> list[Factor]:
        return [self._factors[name] for name in factor_rows(factor) if name in self._factors]

    def patients_behind(self, factor: str) -> int:
        """How many of the site's patients a factor was learned from."""
        return max((row.patients for row in self._rows(factor)), default=0)

    def _log_odds_of(self, factor: str) -> tuple[Vector, bool]:
        """By strain, and whether they were learned here."""
        total = np.zeros(len(self.strains))
        for row in self._rows(factor):
            for favours, ratio in row.odds_ratios.items():
                total += log(ratio) * self.strains.attribute(attribute_for(factor, favours))
        return total, bool(self.patients_behind(factor))

    def odds(self, background: Background) -> Vector:
        """By strain. Learned factors were fitted together, so they add up as they are."""
        learned = np.zeros(len(self.strains))
        published: dict[str, Vector] = {}  # by kind
        for factor, strength, _ in background.factors:
            log_odds, is_learned = self._log_odds(factor)
            if is_learned:
                learned += strength * log_odds
            elif self._rows(factor):
                kind = factor.partition(":")[0]
                published[kind] = published.get(kind, 0) + strength * log_odds
        if published:
            terms = np.array(list(published.values()))
            raised = np.maximum(terms, 0)
            beyond = np.maximum(raised.max(axis=0) - np.maximum(learned, 0), 0)
            learned += beyond + _OVERLAP * (raised.sum(axis=0) - beyond)
            learned += (terms - raised).sum(axis=0)
        return np.asarray(np.exp(learned - learned.max()))

    def _usual(self, syndrome: str) -> tuple[Vector, Vector]:
        """By strain, in a patient with no history: the leading pathogen, and a companion."""
        rates = self._syndromes[syndrome]
        return self.strains.spread(rates.pathogens), self.strains.spread(rates.companions)

    def _returning(self, earlier: Earlier, syndrome: str, source: str) -> Vector:
        """By strain: an earlier isolate's weight beside the usual shares."""
        usual, _ = self.usual(syndrome)
        was = usual * self.strains.likelihood(earlier.traits)
        share = float(usual @ self.strains.fitting(earlier.traits.organism))
        terms = return_terms(earlier, share, source)
        return np.asarray(np.exp(terms @ self.return_weights) * was / (was.sum() or 1))
