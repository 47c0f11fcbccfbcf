"""A site's infections as a regression, and the fitted regression as shares and odds ratios."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from math import exp

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike
from scipy import sparse

from febris.sepsis.antibiogram.activity import Vector
from febris.sepsis.antibiogram.episodes import Episode, FirstIsolate, patients_in
from febris.sepsis.antibiogram.organism_rates import OTHER
from febris.sepsis.antibiogram.published import published_rates
from febris.sepsis.antibiogram.rates import (
    FEWEST_PATIENTS,
    ONSETS,
    Factor,
    OrganismRates,
    SyndromeRates,
    rounded,
    sampled_key,
    syndrome_key,
)
from febris.sepsis.antibiogram.regression import (
    ENOUGH_PATIENTS,
    OF_THE_SITE,
    SHARED_SPREADS,
    Observations,
    Regression,
    coefficients,
)
from febris.sepsis.antibiogram.strains import RETURN, RETURN_TERMS, RiskModel, Strains, return_terms

_MOST_HISTORIES = 8000  # Beyond this many, infections with a history are sampled evenly.
_NEGLIGIBLE = 1e-3  # a strain's posterior weight, beside the likeliest
# The patterns came from these very isolates. More room for error would let a common pattern
# claim the isolates of a rare one, and so understate resistance.
_SURPRISE = 2e-4
_SMALLEST_WRITTEN = 0.02  # log odds
_ROUNDS = (15, 10, 10, 30)  # steps of descent; the spreads are learned anew between rounds
_MIXING_ROUNDS = 25
# How many local cases the published figures are worth.
_PRIOR_INFECTIONS, _PRIOR_LEADS, _PRIOR_COMPANIONS, _PRIOR_MIXED = 15, 10, 6, 5
_USUAL_FURTHER = 1.15


class SiteModel:
    def __init__(self, episodes: Sequence[Episode], strains: Strains) -> None:
        self.strains, self.published = strains, published_rates(strains.site)[0]
        self._fit_isolates(episodes)
        self.episodes = [e for e in episodes if all(one in self._organism for one in e.isolates)]
        in_icu = [episode for episode in self.episodes if episode.is_in_icu]
        self._has_icu = patients_in(in_icu) >= ENOUGH_PATIENTS
        # Advice is for the ICU, so what grew elsewhere counts only as far as it proves alike.
        self._typical = in_icu if self._has_icu else self.episodes
        syndromes = self.published.syndromes
        self._sources = list(dict.fromkeys(key.partition(",")[0] for key in syndromes))
        self._prior = {
            key: self._shares(one.pathogens)[strains.organism] * strains.share
            for key, one in syndromes.items()
        }
        self._companions = dict(zip(self._sources, self._companion_shares(), strict=True))
        self._factors = {episode: self._factors_of(episode) for episode in self.episodes}
        self._patients = self._patients_by_factor()
        self._fit()

    def organisms(self) -> dict[str, OrganismRates]:
        """With each pattern's share as it is in a patient with no history."""
        strains = self.strains
        weights = strains.share * np.exp(self._log_odds.get("everyone", 0))
        shares = iter(weights / strains.by_organism(weights)[strains.organism])
        rates = {}
        for key, one in strains.rates.items():
            patterns = [replace(pattern, share=rounded(next(shares))) for pattern in one.patterns]
            rates[key] = replace(one, patterns=patterns)
        return rates

    def factors(self) -> dict[str, Factor]:
        learned: dict[str, Factor] = {}
        for one, value in zip(self._regression.priors, self._regression.values, strict=True):
            if one.factor.partition(":")[0] not in OF_THE_SITE:
                factor = learned.setdefault(one.factor, Factor({}, self._patients[one.factor]))
                if abs(value) >= _SMALLEST_WRITTEN:
                    factor.odds_ratios[one.favours] = rounded(exp(min(max(value, -12), 12)))
        return dict(sorted((self.published.factors | learned).items()))

    def syndromes(self) -> tuple[dict[str, SyndromeRates], dict[str, list[Episode]]]:
        """The rates of each source and onset, and the infections of those that had enough.

        An ICU infection whose source nobody had named counts for the source that its growth
        showed. It also counts as one of unknown source, whose pathogens are a blend of what those
        turned out to be. Where one site was sampled beside the blood, that blend is learned apart.
        """
        seen, sampled = self._by_syndrome()
        published = self.published.syndromes
        leads = {key: self.strains.by_organism(self._usual(key)) for key in published}
        mixed = [len(one.isolates) - 1 for one in self._typical if len(one.isolates) > 1]
        expected = sum(published[self._syndrome_of(one)].polymicrobial for one in self._typical)
        further = (sum(mixed) + _USUAL_FURTHER * _PRIOR_MIXED) / (len(mixed) + _PRIOR_MIXED)
        companions: dict[str, Vector] = {}
        for source in self._sources:  # They lean with the onset as the leading organisms do.
            keys = [syndrome_key(source, onset) for onset in ONSETS]
            sizes = [len(seen.get(key, ())) + 1 for key in keys]
            usual = np.average([leads[key] for key in keys], axis=0, weights=sizes)
            companions |= {k: _normal(self._companions[source] * leads[k] / usual) for k in keys}

        def blend(source: str, onset: str, own: Sequence[Episode], mixed: float) -> SyndromeRates:
            sources = Counter(map(self._source_of, own)) + Counter({source: _PRIOR_INFECTIONS})
            counts, keys = np.array([*sources.values()]), [syndrome_key(s, onset) for s in sources]
            return SyndromeRates(
                pathogens=self._named(counts @ [leads[key] for key in keys]),
                polymicrobial=rounded(_mixed_share(own, mixed, 2 * _PRIOR_INFECTIONS)),
                companions=self._named(counts @ [companions[key] for key in keys]),
                further=round(min(further, 10), 2),
                infections=len(own),
            )

        rates = {}
        for source in self._sources:
            keys = [syndrome_key(source, onset) for onset in ONSETS]
            prior = min((len(mixed) + 2) / (expected + 2) * published[keys[-1]].polymicrobial, 0.9)
            infections = [episode for key in keys for episode in seen.get(key, ())]
            share = _mixed_share(infections, prior, _PRIOR_INFECTIONS)
            for key, onset in zip(keys, ONSETS, strict=True):
                rates[key] = blend(source, onset, seen.get(key, ()), share)
        for site, own in sampled.items():
            for onset in ONSETS:
                share = rates[syndrome_key("unknown", onset)].polymicrobial
                rates[sampled_key(site, onset)] = blend("unknown", onset, own, share)
        return rates, seen

    def _by_syndrome(self) -> list[dict[str, list[Episode]]]:
        """By source and onset, and those of unknown source by the site that was sampled."""
        seen, sampled = defaultdict(list), defaultdict(list)
        for episode in self._typical:
            keys = [self._syndrome_of(episode)]
            if episode.is_in_icu and not episode.is_source_named:
                keys.append(syndrome_key("unknown", episode.background.onset))
                if episode.background.sampled in self._sources:
                    sampled[episode.background.sampled].append(episode)
            for key in dict.fromkeys(keys):
                seen[key].append(episode)
        return [
            {key: own for key, own in found.items() if patients_in(own) >= FEWEST_PATIENTS}
            for found in (seen, sampled)
        ]

    def _named(self, weights: Vector) -> dict[str, float]:
        keys, commonest = self.strains.keys, np.argsort(-weights, kind="stable")
        return {keys[index]: rounded(weights[index] / weights.sum()) for index in commonest}

    def _source_of(self, episode: Episode) -> str:
        source = episode.background.source
        return source if source in self._sources else "unknown"

    def _syndrome_of(self, episode: Episode) -> str:
        return syndrome_key(self._source_of(episode), episode.background.onset)

    def _usual(self, syndrome: str) -> Vector:
        """By strain, for a patient with no history."""
        logits = sum(self._log_odds.get(name, 0) for name in _site_factors(*syndrome.split(", ")))
        return _normal(self._prior[syndrome] * np.exp(logits))

    def _shares(self, published: dict[str, float]) -> Vector:
        """By organism. One that is not published starts at a third of its share here."""
        here = self.strains.isolates / max(self.strains.isolates.sum(), 1)
        pairs = zip(self.strains.keys, here, strict=True)
        return _normal(np.array([published.get(key, own / 3) for key, own in pairs]))

    def _fit_isolates(self, episodes: Sequence[Episode]) -> None:
        """The strains that each distinct isolate may be, with the likelihood of its results."""
        strains, alike = self.strains, defaultdict(list)
        for one in dict.fromkeys(one for episode in episodes for one in episode.isolates):
            alike[one.key, one.traits.organism].append(one)
        self._organism: dict[FirstIsolate, int] = {}  # for each that fits any strain
        blocks = [sparse.csr_array((0, len(strains)))]
        for (key, organism), isolates in alike.items():
            if not (fits := strains.named(key, organism)).any():
                fits = strains.named(OTHER, None)
            if fits.any():
                found = fits * strains.likelihoods([one.traits for one in isolates], _SURPRISE)
                likely = self._likely(found) / (found @ strains.share)[:, None]
                blocks.append(sparse.csr_array(likely))
                organisms = strains.organism[(likely > 0).argmax(axis=1)].tolist()
                self._organism.update(zip(isolates, organisms, strict=True))
        self._fits = sparse.vstack(blocks, format="csr")

    def _likely(self, likelihoods: Vector) -> Vector:
        """By [isolate, strain], with 0 for the strains that it can hardly be."""
        weights = likelihoods * self.strains.share
        return np.where(weights > _NEGLIGIBLE * weights.max(axis=1, keepdims=True), likelihoods, 0)

    def _companion_shares(self) -> Vector:
        """By [source, organism]: which organisms come with another.

        No report says which of two led. An organism that seldom grows alone is taken to be the
        companion, by expectation and maximisation. A companion is never of its lead's organism.
        """
        sets = Counter(
            (self._source_of(episode), frozenset(map(self._organism.get, episode.isolates)))
            for episode in self._typical
        )
        organisms, source = range(len(self.strains.keys)), [self._sources.index(s) for s, _ in sets]
        grown = np.array([[one in own for one in organisms] for _, own in sets], float)
        grown = grown.reshape(len(sets), len(organisms))
        size = grown.sum(axis=1, keepdims=True)
        total = np.eye(len(self._sources))[:, source] * list(sets.values())  # sums sets by source
        published = [self.published.syndromes[syndrome_key(s, "unknown")] for s in self._sources]
        leads = prior_leads = np.array([self._shares(one.pathogens) for one in published])
        companions = prior = np.array([self._shares(one.companions) for one in published])
        for _ in range(_MIXING_ROUNDS):
            led = _normal(grown * leads[source] * _as_lead(companions[source], size))
            # Those that went unseen, for being of the lead's own organism, count too.
            unseen = total @ (led * (size - 1)) * np.minimum(companions / (1 - companions), 4)
            seen = total @ (grown - led) + unseen
            in_all = seen.sum(axis=1, keepdims=True)
            # A site's liking for an organism as a companion carries over from source to source.
            liking = (seen.sum(axis=0) + 1) / ((in_all * prior).sum(axis=0) + 1)
            seen *= in_all >= FEWEST_PATIENTS
            leads = _normal(total @ led + _PRIOR_LEADS * prior_leads)
            companions = _normal(seen + _PRIOR_COMPANIONS * _normal(prior * liking))
        return companions

    def _factors_of(self, episode: Episode) -> dict[str, float]:
        source = self._source_of(episode)
        names = _site_factors(source, episode.background.onset)
        if self._has_icu and not episode.is_in_icu:
            names += ["outside_icu", f"outside_icu_site:{source}"]
        own = {one.name: round(one.strength, 2) for one in episode.background.factors}
        return dict.fromkeys(names, 1.0) | own

    def _patients_by_factor(self) -> dict[str, int]:
        patients: dict[str, set[str]] = defaultdict(set)
        for episode, factors in self._factors.items():
            for name in (*factors, RETURN) if episode.background.earlier else factors:
                patients[name].add(episode.subject_id)
        for name in list(patients):
            if (kind := name.partition(":")[0]) in SHARED_SPREADS:
                patients[kind] |= patients[name]
        return {name: len(patients[name]) for name in sorted(patients)}

    def _rows(self) -> tuple[list[Episode], dict[tuple[int, tuple[FirstIsolate, ...]], float]]:
        """An infection for each distinct background, and how often each row grew what."""
        alike: dict[Hashable, list[Episode]] = defaultdict(list)
        for episode, factors in self._factors.items():
            earlier = episode.background.earlier
            history = ((one.traits, one.source, round(one.cause.days_before)) for one in earlier)
            alike[frozenset(factors.items()), tuple(history)].append(episode)
        single = [group for group in alike.values() if len(group) == 1]
        kept = np.linspace(0, len(single) - 1, min(len(single), _MOST_HISTORIES)).astype(int)
        groups = [single[index] for index in kept] + [g for g in alike.values() if len(g) > 1]
        grown: dict[tuple[int, tuple[FirstIsolate, ...]], float] = defaultdict(float)
        for row, group in enumerate(groups):
            for episode in group:
                grown[row, episode.isolates] += len(single) / len(kept) if row < len(kept) else 1
        return [group[0] for group in groups], grown

    def _fit(self) -> None:
        strains, (rows, grown) = self.strains, self._rows()
        syndromes = [self._syndrome_of(episode) for episode in rows]
        earlier = [(row, one) for row, e in enumerate(rows) for one in e.background.earlier]
        fitting = self._by_strain([strains.fitting(one.traits.organism) for _, one in earlier])
        was = fitting * strains.likelihoods([one.traits for _, one in earlier])
        was /= was.max(axis=1, keepdims=True).clip(1e-300)  # so that it fits in 32 bits
        grown_rows, counts = np.array([row for row, _ in grown], int), np.array([*grown.values()])
        seen = Observations(
            factors=[self._factors[episode] for episode in rows],
            offset=np.log(self._by_strain([self._prior[k] for k in syndromes]) + 1e-12, dtype="f4"),
            row_counts=np.bincount(grown_rows, counts, len(rows)).astype(np.float32)[:, None],
            counts=counts,
            fits=_by_cell(self._leads(rows, list(grown)) @ self._fits, grown_rows, len(rows)),
            returns=_by_cell(self._likely(was), [row for row, _ in earlier], len(rows)),
            return_scale=np.ones(len(earlier)),
            return_terms=np.zeros((len(earlier), len(RETURN_TERMS))),
        )
        priors = list(coefficients(self._patients, strains, self.published.factors))
        self._regression = Regression(seen, priors, RiskModel(strains, self.published))
        for index, steps in enumerate(_ROUNDS):
            self._read_regression()
            usual = {key: self._usual(key) for key in set(syndromes)}
            shares = self._by_strain([usual[syndromes[row]] for row, _ in earlier])
            seen.return_scale = 1 / (shares * was).sum(axis=1).clip(1e-30)
            for at, share in enumerate((shares * fitting).sum(axis=1).tolist()):
                row, one = earlier[at]
                seen.return_terms[at] = return_terms(one, share, rows[row].background.source)
            if index:
                self._regression.adapt_spreads()
            self._regression.descend(steps)
        self._read_regression()

    def _read_regression(self) -> None:
        log_odds = self._regression.log_odds(self._regression.values).astype(float)
        self._log_odds = dict(zip(self._regression.column, log_odds, strict=True))

    def _by_strain(self, rows: ArrayLike) -> Vector:
        return np.array(rows, float).reshape(-1, len(self.strains))

    def _leads(
        self, rows: list[Episode], grown: list[tuple[int, tuple[FirstIsolate, ...]]]
    ) -> sparse.csr_array:
        """By [what grew, distinct isolate]: the weight of that isolate as the lead."""
        place = {one: index for index, one in enumerate(self._organism)}
        weights = []
        for row, isolates in grown:
            if len(isolates) == 1:
                weights.append(1.0)
            else:
                shares = self._companions[self._source_of(rows[row])]
                own = shares[[self._organism[one] for one in isolates]]
                weights += _normal(_as_lead(own, len(own))).tolist()
        columns = [place[one] for _, isolates in grown for one in isolates]
        starts = np.cumsum([0, *(len(isolates) for _, isolates in grown)])
        return sparse.csr_array((weights, columns, starts), (len(grown), len(place)))


def _site_factors(source: str, onset: str) -> list[str]:
    names = ["everyone", f"site:{source}", f"syndrome:{syndrome_key(source, onset)}"]
    return names if onset == "unknown" else [*names, f"setting:{onset}"]


def _by_cell(by_strain: ArrayLike, row_of: ArrayLike, rows: int) -> sparse.csr_array:
    """From [owner, strain] to [owner, cell], given each owner's row."""
    found = sparse.coo_array(by_strain, dtype=np.float32)
    owners, strains = found.shape
    cells = np.array(row_of, int)[found.row] * strains + found.col
    return sparse.csr_array((found.data, (found.row, cells)), (owners, rows * strains))


def _as_lead(companion_shares: Vector, organisms: Vector | int) -> Vector:
    """For each as the lead: the likelihood of the others as its companions, up to a constant."""
    return np.asarray(1 / (companion_shares * (1 - companion_shares) ** (organisms - 1)))


def _normal(values: Vector) -> Vector:
    return np.asarray(values / values.sum(axis=-1, keepdims=True))


def _mixed_share(episodes: Sequence[Episode], prior: float, worth: int) -> float:
    return (sum(len(e.isolates) > 1 for e in episodes) + worth * prior) / (len(episodes) + worth)
