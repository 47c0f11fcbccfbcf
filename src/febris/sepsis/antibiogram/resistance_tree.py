"""One organism's isolates, sorted into patterns of resistance, with untested drugs filled in.

A tree splits the isolates on the results that say most about the others, and about which drugs
were tested at all. So a drug tested only when another fails speaks for those isolates alone.
A panel is one distinct set of results. Arrays are by [panel], or end in [panel, drug].
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from febris.sepsis.antibiogram.activity import Vector
from febris.sepsis.antibiogram.rates import FEWEST_PATIENTS
from febris.sepsis.antibiogram.strains import SURPRISE

_MOST_PATTERNS = 24
_LEAST_GAIN = 5  # in log likelihood
_EXPECTATION_WORTH = 3  # tested isolates
_RARELY_TESTED = 0.1  # Below this share, the tested were probably picked for a reason.
_BANDS = (0.1, 0.9)  # Isolates that were expected to resist say nothing of those that were not.


class Leaf(NamedTuple):
    isolates: float
    activity: Vector  # by drug
    tested: Vector  # by drug: how many of its isolates were


def leaves_of(
    results: Vector, isolates: Vector, patients: Vector, shares: Vector, activity: Vector
) -> list[Leaf]:
    """Commonest first. `results` are `result_flags`, and the last two are of published patterns.

    A patient's isolates share one in `patients`, so that a sum is at most the patients in it.
    """
    is_tested = results.sum(axis=(0, 1)) > 0
    results = results[..., is_tested]
    expected = _expected(results, shares, activity, is_tested)
    nodes = [_Node(np.arange(len(expected)), isolates, patients, results, expected[:, is_tested])]
    while len(nodes) < _MOST_PATTERNS and (best := max(nodes, key=lambda one: one.gain)).gain:
        nodes.remove(best)
        nodes += best.children()
    leaves = []
    for node in sorted(nodes, key=lambda one: -one.isolates.sum()):
        size, tested = node.isolates.sum(), np.zeros(len(is_tested))
        own = node.isolates @ expected[node.panels] / size
        own[is_tested] = node.isolates @ node.filled / size
        tested[is_tested] = node.isolates @ node.results.sum(axis=0)
        leaves.append(Leaf(size, own, tested))
    return leaves


def _expected(
    results: Vector, shares: Vector, activity: Vector, is_tested: NDArray[np.bool_]
) -> Vector:
    """What the published patterns expect of each drug, given the isolate's other results."""
    own = activity[:, is_tested].T
    log_chances = np.log(np.clip([own, 1 - own], SURPRISE, None))  # [result, drug, pattern]
    scores = np.log(shares) + (results @ log_chances).sum(axis=0)
    expected: Vector = softmax(scores, axis=1) @ activity
    for place, drug in enumerate(np.flatnonzero(is_tested)):
        from_others = scores - results[..., place].T @ log_chances[:, place]
        expected[:, drug] = softmax(from_others, axis=1) @ activity[:, drug]
    return expected


class _Node:
    """Some isolates. One that was not tested against a split's drug is partly on each side."""

    def __init__(
        self,
        panels: NDArray[np.int_],
        isolates: Vector,
        patients: Vector,
        results: Vector,
        expected: Vector,
    ) -> None:
        self.panels, self.isolates, self.patients = panels, isolates, patients
        self.results, self.expected = results, expected
        self.filled = self._filled()
        gains = np.append(self._gains(), 0)
        self.drug = int(gains.argmax())
        self.gain = gains[self.drug] if gains[self.drug] >= _LEAST_GAIN else 0

    def _filled(self) -> Vector:
        is_active, is_tested = self.results[0], self.results.sum(axis=0)
        guess, band = self.expected.copy(), np.digitize(self.expected, _BANDS)
        for alike in (band == index for index in range(len(_BANDS) + 1)):
            total, tested, active = (
                self.isolates @ (alike * x) for x in (1.0, is_tested, is_active)
            )
            share = tested / total.clip(1e-9)
            trust = share**2 / (share**2 + _RARELY_TESTED**2)
            trust *= tested / (tested + _EXPECTATION_WORTH)
            guess += alike * trust * (active / tested.clip(1e-9) - self.expected)
        return np.where(is_tested, is_active, guess)

    def _gains(self) -> Vector:
        """By drug: how much better its two sides explain every result and every omission."""
        outcomes = np.stack([*self.results, 1 - self.results.sum(axis=0)])
        whole = (self.isolates @ outcomes)[:, None]
        active_side = (self.isolates[:, None] * self.filled).T @ outcomes

        def fit(counts: Vector) -> Vector:
            shares = counts / counts.sum(axis=0).clip(1e-9)
            return np.asarray((counts * np.log(shares.clip(1e-12))).sum(axis=(0, 2)))

        smaller = (self.patients @ self.results).min(axis=0)
        gains = fit(active_side) + fit(whole - active_side) - fit(whole)
        return np.where(smaller >= FEWEST_PATIENTS - 1e-9, gains, 0)

    def children(self) -> list["_Node"]:
        children = []
        for side, part in ((1, self.filled[:, self.drug]), (0, 1 - self.filled[:, self.drug])):
            kept = part > 1e-4
            expected = self.expected[kept]
            expected[:, self.drug] = side
            weights = (self.isolates * part)[kept], (self.patients * part)[kept]
            children.append(_Node(self.panels[kept], *weights, self.results[:, kept], expected))
        return children
