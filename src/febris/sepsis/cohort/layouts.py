"""A cohort's columns: the drugs that it gave often enough, and the inputs that its source has."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.schema import Kind
from febris.events.vocabulary.drugs import antibiotics, is_antibacterial
from febris.events.vocabulary.lookup import find_code
from febris.sepsis import antibiogram
from febris.sepsis.cohort.hourly_grid import ORGAN_SCORES
from febris.sepsis.cohort.infection_inputs import FACTS
from febris.sepsis.cohort.split import split_subjects
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.formulary.spectrum import Traits, expected_to_work, traits_of
from febris.sepsis.timeline import PAPER_VARIABLES, Floats, Layout, Pool, Timeline
from febris.site import Site

MOST_DRUGS = 24
_MOST_COMBINATIONS = 24
_ENOUGH_STAYS = 10  # or a twentieth of a cohort that is too small for that
_LAST_POOL = "other_antibiotic"  # which is also the code for a drug that has no name
_FURTHER_VARIABLES = ("lactate", "temperature", "map", "heart_rate", "resp_rate", "wbc")


@dataclass(frozen=True)
class TypicalPathogen:
    pathogen: str
    pool: str = ""  # A rare drug joins the pool of the first pathogen that it covers.


def paper_layout(site: Site) -> Layout:
    formulary = Formulary.of(site)
    return Layout((*formulary.paper, *formulary.added))


def source_layout(codes: Mapping[str, Kind], site: Site) -> Layout:
    """For a source with these codes, before its rare drugs are pooled."""
    drugs = {code for code, kind in codes.items() if kind == Kind.ANTIBIOTIC}
    first = [drug for drug in paper_layout(site).drugs if drug in drugs]
    further = [code for code in _FURTHER_VARIABLES if code in codes]
    organs = () if "sofa" in codes else ORGAN_SCORES
    return Layout((*first, *sorted(drugs - {*first})), (*PAPER_VARIABLES, *further, *organs), FACTS)


def with_variables(layout: Layout, codes: Iterable[str]) -> Layout:
    return replace(layout, variables=tuple(dict.fromkeys([*layout.variables, *codes])))


def variable_codes(names: Iterable[str], site: Site) -> list[str]:
    """The codes of measurements as a user names them."""
    codes = []
    for name in names:
        found = find_code(name, site)
        if name.startswith("other:"):
            codes.append(name)
        elif found and found.variable.kind == Kind.MEASUREMENT:
            codes.append(found.variable.code)
        else:
            raise InputError(
                f"--variables: {quoted(name)} is no measurement that febris knows. Name a code of "
                "the variables table, or add a [[variables]] row for it with --site."
            )
    return codes


def pooled_layout(layout: Layout, stays_given: Counter[str], stays: int, site: Site) -> Layout:
    """Each drug that enough of the stays had keeps its column, and the others share a few."""
    given = [drug for drug, count in stays_given.most_common() if count]
    least = min(_ENOUGH_STAYS, stays / 20)
    own = {drug for drug in given[:MOST_DRUGS] if stays_given[drug] >= least}
    own |= set(paper_layout(site).drugs).intersection(given)
    own.discard(_LAST_POOL)
    members: dict[str, list[str]] = {_pool_of(drug, site): [] for drug in given if drug not in own}
    # A drug that the cohort never gave joins too, so that a later patient's history is whole.
    for drug in dict.fromkeys([*given, *antibiotics(site)]) if members else ():
        if drug not in own and (pool := _pool_of(drug, site)) in members:
            members[pool].append(drug)
    pools = tuple(Pool(name, tuple(drugs)) for name, drugs in sorted(members.items()))
    drugs = (*(drug for drug in layout.drugs if drug in own), *(pool.name for pool in pools))
    return replace(layout, drugs=drugs, pools=pools)


def with_antibiogram(
    layout: Layout, episodes: Mapping[str, Sequence[antibiogram.Episode]], seed: int, site: Site
) -> Layout:
    """Learned from those of these patients' infections that training with this seed may see."""
    training, _, _ = split_subjects(episodes, seed)
    seen = [episode for subject in sorted(training) for episode in episodes[subject]]
    learned = antibiogram.antibiogram_from(seen, site, "the training patients")
    return replace(layout, antibiogram=learned.to_json() if learned.learned_from else "")


def with_combinations(layout: Layout, stays_given: Counter[tuple[str, ...]]) -> Layout:
    """With the regimens of several drugs that most stays had."""
    if not layout.antibiogram:
        return layout
    pooled: Counter[tuple[str, ...]] = Counter()
    for drugs, stays in sorted(stays_given.items()):
        if len(regimen := layout.regimen(layout.flags([drugs])[0])) > 1:
            pooled[regimen] += stays
    common = pooled.most_common(_MOST_COMBINATIONS)
    return replace(layout, combinations=tuple(regimen for regimen, _ in common))


def regimens_given(timeline: Timeline, layout: Layout) -> set[tuple[str, ...]]:
    return set(map(layout.regimen, timeline.treatment[np.unique(timeline.regimen_ends())]))


def typical_spectra(drugs: Sequence[str], site: Site) -> Floats:
    """By [typical pathogen, drug]: 1 if it is expected to work, and else -1."""
    known = antibiotics(site)
    works = [
        [drug in known and expected_to_work(traits, drug, site) for drug in drugs]
        for traits, _ in _typical(site)
    ]
    return np.where(np.array(works, bool), np.float32(1), np.float32(-1))


def _pool_of(drug: str, site: Site) -> str:
    if not is_antibacterial(drug, site):
        return "other_antifungal"
    pools = (
        pool for traits, pool in _typical(site) if pool and expected_to_work(traits, drug, site)
    )
    return next(pools, _LAST_POOL)


@lru_cache(maxsize=16)
def _typical(site: Site) -> list[tuple[Traits, str]]:
    rows = site.table("typical_pathogens", TypicalPathogen)
    return [(traits_of(row.pathogen, site), row.pool) for row in rows]
