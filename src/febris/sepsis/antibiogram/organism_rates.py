"""Each organism's patterns of resistance: the site's own, beside the published ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from febris.display.prose import capital, excerpt
from febris.events.vocabulary.drugs import antibiotics, is_antibacterial
from febris.sepsis.antibiogram.activity import (
    Vector,
    expected_activity,
    never_works,
    result_flags,
    results_of,
)
from febris.sepsis.antibiogram.episodes import Episode
from febris.sepsis.antibiogram.pathogens import PUBLISHED_ISOLATES
from febris.sepsis.antibiogram.published import published_rates
from febris.sepsis.antibiogram.rates import FEWEST_PATIENTS, OrganismRates, Pattern, Tested, rounded
from febris.sepsis.antibiogram.resistance_tree import Leaf, leaves_of
from febris.sepsis.formulary.spectrum import Cover, verdicts
from febris.sepsis.microbiology.organisms import Organism, Role, organisms
from febris.sepsis.microbiology.resistance import Traits, resistance_markers
from febris.site import Site

OTHER = "other"
_WORTH_WRITING = 0.004  # the least difference from the organism's usual activity
_BY_RULE = 0.02  # how often a rule is wrong
_UNLIKELY = 0.31  # just over the chance of a drug that counts only if it tests susceptible
Seen = list[tuple[str, Traits]]  # each isolate's patient and traits, oldest first


def organism_rates(episodes: Sequence[Episode], site: Site) -> dict[str, OrganismRates]:
    seen: dict[str, Seen] = defaultdict(list)
    for episode in episodes:
        for key, traits in episode.isolates:
            if not traits.organism or traits.organism.role is not Role.STAIN:
                seen[key].append((episode.subject_id, traits))
    learner = _Learner(site)
    common = {key: own for key, own in seen.items() if _patients(own) >= FEWEST_PATIENTS}
    keys = sorted({*common, *learner.published.keys}, key=lambda k: (-len(common.get(k, ())), k))
    rates = {key: learner.rates_of(key, common.get(key, [])) for key in keys}
    rare = [
        one
        for key, own in seen.items()
        if key not in rates and not learner.published.has_rates(own[0][1].organism)
        for one in own
    ]
    return rates | ({OTHER: learner.pooled(rare)} if _patients(rare) >= FEWEST_PATIENTS else {})


def _patients(seen: Seen) -> int:
    return len({patient for patient, _ in seen})


class _Learner:
    def __init__(self, site: Site) -> None:
        self.site, self.published = site, published_rates(site)[1]
        self.drugs = sorted(drug for drug in antibiotics(site) if is_antibacterial(drug, site))
        self.activity = self.published.activities(self.drugs).T

    def rates_of(self, key: str, seen: Seen) -> OrganismRates:
        organism = seen[0][1].organism if seen else organisms(self.site)[key]
        can_work = np.array([not never_works(organism, drug, self.site) for drug in self.drugs])
        shares, activity, patterns = self._prior(key, organism)
        activity = activity * can_work
        local, cumulative = self._local(seen, organism, can_work, shares, activity)
        total = sum(leaf.isolates for leaf, _ in local) + PUBLISHED_ISOLATES
        usual = local[0][0].activity if local else activity[shares.argmax()]
        written = [
            Pattern(
                rounded(leaf.isolates / total),
                round(leaf.isolates),
                tuple(sorted(drug for drug, result in traits.results if result == "R")),
                tuple(sorted(resistance_markers(traits, self.site))),
                self._apart(leaf.activity, usual),
            )
            for leaf, traits in local
        ]
        for share, row, one in zip(shares, activity, patterns, strict=True):
            share = rounded(share * PUBLISHED_ISOLATES / total)
            written.append(Pattern(share, 0, one.resists, one.markers, self._apart(row, usual)))
        published = self.published.rates.get(key)
        label = published.label if published else _label(key, organism)
        return OrganismRates(
            label, written, len(seen), _patients(seen), self._apart(usual), cumulative
        )

    def _local(
        self, seen: Seen, organism: Organism | None, can_work: Vector, *published: Vector
    ) -> tuple[list[tuple[Leaf, Traits]], dict[str, Tested]]:
        """The site's own patterns, and the cumulative antibiogram's cells."""
        distinct = dict.fromkeys(traits for _, traits in seen)
        panels = {one: own for one in distinct if (own := results_of(one, self.site))}
        place = {traits: index for index, traits in enumerate(panels)}
        tested = [(who, traits) for who, traits in seen if traits in place]
        if _patients(tested) < FEWEST_PATIENTS:
            return [], {}
        flags = result_flags(list(panels.values()), self.drugs)
        places, per_patient = [place[one] for _, one in tested], Counter(who for who, _ in tested)
        isolates = np.bincount(places).astype(float)
        patients = np.bincount(places, [1 / per_patient[who] for who, _ in tested]).astype(float)
        leaves = leaves_of(flags * can_work, isolates, patients, *published)
        local = [self._settled(leaf, can_work, organism) for leaf in leaves]
        sizes = [leaf.isolates for leaf in leaves]
        estimate = np.average([leaf.activity for leaf, _ in local], axis=0, weights=sizes)
        # As laboratories count: each patient's first isolate, and only what was tested.
        firsts = {who: place[traits] for who, traits in reversed(tested) if traits.results}
        active, inactive = flags[:, list(firsts.values())].sum(axis=1).astype(int).tolist()
        cells = zip(self.drugs, active, inactive, estimate.tolist(), strict=True)
        return local, {
            drug: Tested(yes + no, yes, round(share, 3))
            for drug, yes, no, share in cells
            if yes + no >= FEWEST_PATIENTS
        }

    def pooled(self, seen: Seen) -> OrganismRates:
        """Rare organisms of different kinds, as one."""
        active, inactive = result_flags([results_of(one, self.site) for _, one in seen], self.drugs)
        rows = np.where(active + inactive, active, [self._by_rules(one) for _, one in seen])
        usual = self._apart(rows.mean(axis=0).round(1))
        return OrganismRates("Other bacteria", [Pattern(1)], len(seen), _patients(seen), usual)

    def _by_rules(self, traits: Traits) -> list[float]:
        found = verdicts(traits, self.site)
        return [expected_activity(found[drug]) for drug in self.drugs]

    def _prior(self, key: str, organism: Organism | None) -> tuple[Vector, Vector, list[Pattern]]:
        """The published patterns of the organism or its nearest kin, or else the rules' one."""
        published, fits = self.published, self.published.named(key, organism)
        if not fits.any():
            return np.ones(1), np.array([self._by_rules(Traits(organism))]), [Pattern(1)]
        usual = published_rates(self.site)[0].syndromes["unknown, unknown"].pathogens
        shares, most = published.spread(usual), np.bincount(published.organism).max()
        kept = np.flatnonzero(fits)[np.sort(np.argsort(-shares[fits])[:most])]
        patterns = [published.patterns[index] for index in kept]
        return shares[kept] / shares[kept].sum(), self.activity[kept], patterns

    def _settled(
        self, leaf: Leaf, can_work: Vector, organism: Organism | None
    ) -> tuple[Leaf, Traits]:
        """With the results that nearly all its isolates share. From those, the spectrum rules
        settle the drugs that they were hardly tested against."""
        activity = leaf.activity * can_work
        is_shared = (leaf.tested >= leaf.isolates / 2) & (np.abs(activity - 0.5) > 0.35)
        results = zip(self.drugs, np.where(activity > 0.5, "S", "R").tolist(), strict=True)
        traits = Traits(organism, results=frozenset(compress(results, is_shared)))
        by_drug = verdicts(traits, self.site)
        for drug in np.flatnonzero((leaf.tested < 2) & (activity > 0) & ~is_shared).tolist():
            found = by_drug[self.drugs[drug]]
            if found and found.cover is Cover.NO:
                activity[drug] = min(activity[drug], _BY_RULE)
            elif found and found.cover is Cover.YES and not found.is_provisional:
                activity[drug] = max(activity[drug], 1 - _BY_RULE)
            elif found and not found.covers and activity[drug] < _UNLIKELY:
                activity[drug] *= _UNLIKELY  # A laboratory seldom leaves out a drug that works.
        return leaf._replace(activity=activity), traits

    def _apart(self, activity: Vector, usual: Vector | float = -1) -> dict[str, float]:
        """By drug, where it differs from the usual."""
        differing = np.flatnonzero(np.abs(activity - usual) > _WORTH_WRITING).tolist()
        return {self.drugs[drug]: round(activity.item(drug), 3) for drug in differing}


def _label(key: str, organism: Organism | None) -> str:
    if organism is None:
        return f"{capital(excerpt(key))} (not recognised)"
    return capital(" ".join(word if word[1:] else word.upper() for word in key.split("_")))
