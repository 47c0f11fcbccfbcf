"""The rates that serve until a site has its own, and that its own are shrunk toward."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, product
from typing import Annotated, Literal

import numpy as np

from febris.errors import InputError
from febris.events.vocabulary.drugs import antibiotics
from febris.io.typed import Amount, Share, Unwanted, listed
from febris.sepsis.antibiogram.activity import Vector, expected_activity
from febris.sepsis.antibiogram.rates import (
    Factor,
    OddsRatio,
    OrganismRates,
    Pattern,
    Rates,
    SyndromeRates,
    syndrome_key,
)
from febris.sepsis.antibiogram.strains import RETURN_TERMS, SAME, Strains
from febris.sepsis.formulary.spectrum import verdicts
from febris.sepsis.microbiology.drug_cells import DrugCode
from febris.sepsis.microbiology.organisms import OrganismKey, OrganismKeys, organisms
from febris.sepsis.microbiology.resistance import Cover, Traits, resistance_markers
from febris.site import Site

_UNLISTED = 0.001  # the share of an organism that a syndrome's row does not name
_RAREST = 2e-4  # of the patterns that are kept
_LEFT_BY_RULE = {Cover.NO: 0.01, Cover.IF_SUSCEPTIBLE: 0.3}


def _numbers(cell: str, most: float) -> dict[str, float]:
    try:
        pairs = [item.split("=") for item in listed(cell)]
        numbers = {name.strip(): float(number) for name, number in pairs}
    except ValueError:
        numbers = {"": -1}
    if not all(0 <= number <= most for number in numbers.values()):
        raise Unwanted(f"a list of name=number, each from 0 to {most:g}")
    return numbers


def _by_organism(cell: str, site: Site) -> dict[str, float]:
    numbers = _numbers(cell, 1e6)
    if not any(numbers.values()) or not numbers.keys() <= _wild_types(site).keys():
        raise Unwanted("shares of organisms from the wild_types table")
    return numbers


def _by_drug(cell: str, site: Site) -> dict[str, float]:
    """A class stands for its drugs, even where a drug has the same name. A drug's own wins."""
    numbers, drugs = _numbers(cell, 1), antibiotics(site)
    if not numbers.keys() <= drugs.keys() | {drug.drug_class for drug in drugs.values()}:
        raise Unwanted("shares for codes or classes from the antibiotics table")
    classes = {c: numbers[d.drug_class] for c, d in drugs.items() if d.drug_class in numbers}
    return classes | numbers


def _favoured(cell: str, _site: Site) -> str:
    known = (*SAME, *RETURN_TERMS, "multiresistant", "resistant", "hospital organism")
    if cell not in known and cell.partition(":")[0] not in (*SAME.values(), "resistant"):
        raise Unwanted(f"one of {', '.join(map(repr, known))}, or such as 'marker:mrsa'")
    return cell


@dataclass(frozen=True)
class _Shares:
    infection: str
    onset: Literal["community", "hospital"]
    pathogens: Annotated[dict[str, float], _by_organism]
    polymicrobial: Share


@dataclass(frozen=True)
class _WildType:
    organism: OrganismKey
    label: str
    susceptible: Annotated[dict[str, float], _by_drug]
    as_companion: Amount = 1


@dataclass(frozen=True)
class _Resistance:
    organisms: OrganismKeys
    resists: DrugCode
    share: Share
    leaves: Annotated[dict[str, float], _by_drug]  # what is left of each drug's activity
    with_first: Share | None = None  # the share among those that have the organism's first row


@dataclass(frozen=True)
class _RiskFactor:
    factor: str
    favours: Annotated[str, _favoured]
    odds_ratio: OddsRatio


@lru_cache(maxsize=16)
def _wild_types(site: Site) -> dict[str, _WildType]:
    return {row.organism: row for row in site.table("wild_types", _WildType)}


@lru_cache(maxsize=16)
def published_rates(site: Site) -> tuple[Rates, Strains]:
    rows = site.table("resistance_rates", _Resistance)
    kinds = [
        _Kind(wild, [row for row in rows if key in row.organisms], site)
        for key, wild in _wild_types(site).items()
    ]
    factors: dict[str, dict[str, float]] = defaultdict(dict)
    for row in site.table("risk_factors", _RiskFactor):
        factors[row.factor][row.favours] = row.odds_ratio
    rates = Rates(
        learned_from=None,
        syndromes=_syndromes(site),
        factors={name: Factor(odds_ratios) for name, odds_ratios in factors.items()},
        organisms={k.wild.organism: OrganismRates(k.wild.label, k.patterns) for k in kinds},
    )

    def activity(drug: str) -> Vector:
        return np.concatenate([kind.activity(drug) for kind in kinds])

    return rates, Strains(rates.organisms, site, activity)


class _Kind:
    """An organism with every combination of its resistances."""

    def __init__(self, wild: _WildType, resistances: list[_Resistance], site: Site) -> None:
        self.wild, self.resistances = wild, resistances
        every = product((False, True), repeat=len(resistances))
        shares = {held: share for held in every if (share := self._share(held)) >= _RAREST}
        self.held = np.array(list(shares), bool)  # [pattern, resistance]
        organism = organisms(site)[wild.organism]
        susceptible = frozenset((row.resists, "S") for row in resistances)
        each = [Traits(organism, results=frozenset({(row.resists, "R")})) for row in resistances]
        self.if_wild = verdicts(Traits(organism, results=susceptible), site)
        self.if_resistant = [verdicts(traits, site) for traits in each]
        markers = [resistance_markers(traits, site) for traits in each]
        self.patterns = [
            Pattern(
                share,
                resists=tuple(row.resists for row in compress(resistances, held)),
                markers=tuple(sorted(frozenset[str]().union(*compress(markers, held)))),
            )
            for held, share in shares.items()
        ]

    def _share(self, held: tuple[bool, ...]) -> float:
        share = 1.0
        for row, has in zip(self.resistances, held, strict=True):
            chance = row.with_first if held[0] and row.with_first is not None else row.share
            share *= chance if has else 1 - chance
        return share

    def activity(self, drug: str) -> Vector:
        """By pattern. The spectrum rules speak where the tables do not."""
        is_marker = any(row.resists == drug for row in self.resistances)
        wild = 1.0 if is_marker else self.wild.susceptible.get(drug)
        if wild is None:
            wild = expected_activity(self.if_wild[drug])
        if not wild or not self.resistances:
            return np.full(len(self.held), wild)
        left = []
        for row, by_rule in zip(self.resistances, self.if_resistant, strict=True):
            share = 0 if drug == row.resists else row.leaves.get(drug)
            if share is None:
                found = by_rule[drug]
                share = _LEFT_BY_RULE.get(found.cover, 1) if found and found.is_acquired else 1
            left.append(share)
        return np.asarray(wild * np.where(self.held, left, 1).prod(axis=1))


def _syndromes(site: Site) -> dict[str, SyndromeRates]:
    """Where the onset is unknown, the two onsets count alike."""
    wild, rows = _wild_types(site), site.table("pathogen_shares", _Shares)
    as_companion = np.array([one.as_companion for one in wild.values()])
    syndromes = {}
    for source in dict.fromkeys(row.infection for row in rows):
        own = {row.onset: row for row in rows if row.infection == source}
        if len(own) < 2:
            raise InputError(f"{site.origin}: [[pathogen_shares]] {source} needs both onsets.")
        groups = {onset: [row] for onset, row in own.items()} | {"unknown": list(own.values())}
        for onset, group in groups.items():
            counts = np.array([[row.pathogens.get(key, 0) for key in wild] for row in group])
            shares = (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0).clip(_UNLISTED)
            pathogens, companions = (
                dict(zip(wild, (each / each.sum()).tolist(), strict=True))
                for each in (shares, (shares * as_companion).clip(_UNLISTED / 10))
            )
            polymicrobial = sum(row.polymicrobial for row in group) / len(group)
            syndromes[syndrome_key(source, onset)] = SyndromeRates(
                pathogens, polymicrobial, companions
            )
    return syndromes
