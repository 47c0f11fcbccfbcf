"""A drug's activity against one isolate, from its results and the spectrum rules' verdict."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from febris.io.typed import listed
from febris.sepsis.formulary.spectrum import Cover, Verdict, verdict
from febris.sepsis.microbiology.organisms import Organism, organisms
from febris.sepsis.microbiology.policy import Policy
from febris.sepsis.microbiology.resistance import Traits
from febris.site import Site

Vector = NDArray[np.float64]

SURE = 0.995  # Even a susceptible result is now and then wrong.
_EXPECTED = {Cover.YES: 0.99, Cover.DOUBTFUL: 0.8, Cover.IF_SUSCEPTIBLE: 0.3, Cover.NO: 0.0}
_UNPROVEN = 0.1  # A laboratory seldom leaves out the drugs that work.
_PROBABLY = 0.6  # for an I, and for a drug that only a precaution rules out


def expected_activity(found: Verdict | None) -> float:
    """A verdict as a chance, where there are no rates to go by."""
    if found is None:
        return _UNPROVEN
    return _PROBABLY if found.is_precaution else _EXPECTED[found.cover]


def settled_activity(found: Verdict | None, is_tested: bool) -> float | None:
    """A verdict that overrules the rates, as a chance. None if it leaves the matter open."""
    if found is None or found.is_precaution:
        return None
    if found.cover is Cover.NO:
        return 0
    if not found.covers or found.is_provisional:
        return None
    if found.rule == "intermediate":
        return _PROBABLY
    return SURE if is_tested or found.cover is Cover.YES else None


def never_works(organism: Organism | None, drug: str, site: Site) -> bool:
    """Whether resistance is intrinsic, so that no result can say otherwise."""
    found = verdict(Traits(organism), drug, site)
    return found is not None and found.rule == "intrinsic_resistance"


def was_active(traits: Traits, drug: str, site: Site) -> bool | None:
    """In hindsight: as reported, and by the rules if it was not tested. None if that is open."""
    if never_works(traits.organism, drug, site):
        return False
    if drug in dict(traits.results):
        return results_of(traits, site).get(drug)
    found = verdict(traits, drug, site)
    return found.covers if found and not found.is_precaution else None


def results_of(traits: Traits, site: Site) -> Mapping[str, bool]:
    """Whether each drug tested active, or is so by a name such as "MRSA". A bare I is neither."""
    found = {
        drug: result != "R"
        for drug, result in traits.results
        if result != "I" or Policy.of(site).intermediate_covers
    }
    if traits.organism and traits.named:
        return _named_results(traits.organism, traits.named, site) | found
    return found


def result_flags(results: Sequence[Mapping[str, bool]], drugs: Sequence[str]) -> Vector:
    """By [active or inactive, isolate, drug]: 1 where that is the result, and else 0."""
    column = {drug: index for index, drug in enumerate(drugs)}
    flags = np.zeros((2, len(results), len(drugs)))
    for row, own in enumerate(results):
        for drug, is_active in own.items():
            if drug in column:
                flags[0 if is_active else 1, row, column[drug]] = 1
    return flags


@lru_cache(maxsize=4096)
def _named_results(organism: Organism, named: frozenset[str], site: Site) -> dict[str, bool]:
    """What a name such as "MRSA" or "MSSA" settles, of the drugs that tell its patterns apart."""
    results = {}
    for row in site.rows("resistance_rates"):
        kin = filter(None, map(organisms(site).get, listed(row["organisms"])))
        if any(one.is_a(organism.key) or organism.is_a(one.key) for one in kin):
            before = expected_activity(verdict(Traits(organism), row["resists"], site))
            after = expected_activity(verdict(Traits(organism, named), row["resists"], site))
            if before != after and after in (_EXPECTED[Cover.YES], _EXPECTED[Cover.NO]):
                results[row["resists"]] = after > before
    return results
