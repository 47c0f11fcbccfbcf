"""Which of a patient's facts count, where several of them say the same."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from febris.immune.catalogue import Catalogue

_LEAST_GAIN = 1e-9  # so that rounding never decides between two equal choices


class Fact(NamedTuple):
    finding: str
    present: bool = True


class OverlapRule:
    def __init__(self, tables: Catalogue, weights: Mapping[Fact, float], *, plain: bool) -> None:
        self._tables, self._weights, self._plain = tables, weights, plain
        # Present before absent, and within each the stronger evidence first.
        facts = sorted(weights, key=lambda f: (0, -weights[f]) if f.present else (1, weights[f]))
        self.rank = {fact: rank for rank, fact in enumerate(facts)}.__getitem__
        self._heaviest = lru_cache(maxsize=2**16)(self._find_heaviest)

    def counted(self, facts: Iterable[Fact]) -> list[Fact]:
        """The facts that are evidence in their own right, in order of rank.

        Of the findings that raise the risk, it takes those that weigh most together and do not
        overlap. One more finding only adds to the choices, so it never lowers the total.
        """
        ranked = sorted(facts, key=self.rank)
        if self._plain:
            return self._strongest(ranked)
        raising = tuple(fact for fact in ranked if fact.present and self._weights[fact] >= 0)
        names, overlaps = {fact.finding for fact in raising}, self._tables.overlaps
        others = [fact for fact in ranked if overlaps[fact.finding].isdisjoint(names)]
        return sorted(self._heaviest(raising), key=self.rank) + self._strongest(others)

    def _find_heaviest(self, ranked: tuple[Fact, ...]) -> tuple[Fact, ...]:
        """The best choice either has the first fact and none of its rivals, or goes without it."""
        if len(ranked) < 2:
            return ranked
        first, others, overlaps = ranked[0], ranked[1:], self._tables.overlaps
        # Groups that share no rival are settled apart, or their choices would multiply.
        apart, group = {fact.finding: fact for fact in others}, [first]
        for fact in group:
            group += map(apart.pop, apart.keys() & overlaps[fact.finding])
        if apart:
            connected = tuple(sorted(group, key=self.rank))
            return self._heaviest(connected) + self._heaviest(tuple(apart.values()))
        rivals = [fact for fact in others if fact.finding in overlaps[first.finding]]
        chosen = (first, *self._heaviest(tuple(fact for fact in others if fact not in rivals)))
        if self._weight(rivals) <= self._weights[first]:
            return chosen
        without = self._heaviest(others)
        return without if self._weight(without) > self._weight(chosen) + _LEAST_GAIN else chosen

    def _weight(self, facts: Iterable[Fact]) -> float:
        return sum(self._weights[fact] for fact in facts)

    def _strongest(self, ranked: list[Fact]) -> list[Fact]:
        """Two rounds, in each of which a fact drops out if a rival comes before it.

        First a broad finding yields to a stronger narrow one, so that it cannot push out other
        narrow ones on its way. Then of any that still overlap only the strongest is left.
        """
        for rivals in (self._tables.narrower, self._tables.overlaps):
            names = [fact.finding for fact in ranked]
            ranked = [f for n, f in enumerate(ranked) if rivals[f.finding].isdisjoint(names[:n])]
        return ranked
