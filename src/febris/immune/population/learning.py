"""A network's probabilities, links, calibration and threshold, learned from labelled children."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import exp, log
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize
from scipy.special import expit

from febris.immune.network import INTERCEPT, LINK, Network
from febris.immune.population.accuracy import Floats, KnownTruth
from febris.immune.population.cohort import LabelledChild
from febris.immune.rows import Finding

_PAPER_ZERO = 1e-6
# Before any data, a site's log odds of a finding is taken to lie this far from the shipped one.
# A normal prior holds a rare finding's zero count in place, yet gives way to a few dozen patients.
_RATE_SPREAD = 1.0
_LINE_SPREADS = np.array([2.0, 0.3])  # likewise, of the intercept and the slope
_LEAST_SLOPE = 0.1
_SHARE_PSEUDO_CASES = 20
_MOST_EXPECTED = 0.9


class Counts:
    """How many children there are, and how many have each finding, by their weights."""

    def __init__(self, members: Sequence[LabelledChild]) -> None:
        self.patients = sum(member.weight for member in members)
        self.with_finding: dict[str, float] = defaultdict(float)
        for member in members:
            for name in member.present:
                self.with_finding[name] += member.weight

    def rate(self, name: str, expected: float, shrink: bool = True) -> float:
        """Without `shrink` it is the plain share, as in the paper."""
        if shrink:
            return shrunk(self.with_finding[name], self.patients, expected)
        return min(max(self.with_finding[name] / self.patients, _PAPER_ZERO), 1 - _PAPER_ZERO)


def shrunk(count: float, patients: float, expected: float) -> float:
    """The most probable rate, given a count and a normal prior on its log odds."""
    centre = log(expected / (1 - expected))

    def slope(log_odds: float) -> float:
        return count - patients / (1 + exp(-log_odds)) - (log_odds - centre) / _RATE_SPREAD**2

    return 1 / (1 + exp(-brentq(slope, -50, 50)))


def fitted_network(
    base: Network,
    members: Sequence[LabelledChild],
    shrink: bool = True,
    workload: float | None = None,
    sensitivity: float | None = None,
) -> tuple[Network, dict[str, Any]]:
    """`base` refitted and calibrated at its prior, and what its threshold does.

    The calibration and the threshold come from the scores of children that a fit did not see.
    """
    truth, network = KnownTruth(members, base.prior), _with_rates(base, members, shrink)
    held_out = truth.held_out(lambda others: _with_rates(base, others, shrink))
    fits = zip(held_out or [network] * len(members), members, strict=True)
    scores = np.array([fit.log_ratio(member.profile) for fit, member in fits])
    network = _with_links(network, base, members)
    dated = np.array([member.profile.is_observed for member in members])
    if not network.plain and len(set(truth.is_case[dated])) == 2:
        network = _calibrated(network, scores[dated], truth.is_case[dated], truth.weights[dated])
    risks = np.array(list(map(network.calibrated, scores, dated)))
    name = "threshold" if dated.mean() >= 0.5 else "undated_threshold"
    if workload or sensitivity:
        threshold: dict[str, Any] = {name: _threshold(risks, truth, workload, sensitivity)}
        network = replace(network, **threshold)
    summary = {"prevalence": base.prior, "intercept": network.intercept, "slope": network.slope}
    summary["cross_validated"] = bool(held_out)
    return network, summary | truth.flagging(risks, getattr(network, name))


def _with_rates(base: Network, members: Sequence[LabelledChild], shrink: bool) -> Network:
    cases, controls = (Counts([m for m in members if m.is_case == side]) for side in (True, False))
    findings = dict(base.findings)
    for name, finding in base.findings.items():
        is_seen = cases.with_finding[name] or controls.with_finding[name]
        # A finding with no ICD code is missing from coded records, whoever has it.
        has_icd = any(code.startswith("ICD") for code in finding.included)
        if not finding.fixed and (is_seen or (has_icd and not shrink)):
            findings[name] = replace(
                finding,
                with_disease=cases.rate(name, finding.with_disease, shrink),
                without_disease=controls.rate(name, finding.without_disease, shrink),
                source="fitted",
            )
    return replace(base, findings=findings)


def _with_links(network: Network, base: Network, members: Sequence[LabelledChild]) -> Network:
    """A category with no case keeps its share: innate defects have no code to be found by."""
    categories = {c: Counts([m for m in members if m.category == c]) for c in base.shares}
    sizes = {c: counts.patients for c, counts in categories.items() if counts.patients}
    sizes = {c: patients + _SHARE_PSEUDO_CASES * base.shares[c] for c, patients in sizes.items()}
    room = sum(base.shares[c] for c in sizes)
    shares = dict(base.shares) | {c: room * sizes[c] / sum(sizes.values()) for c in sizes}
    findings = dict(network.findings)
    for name, finding in findings.items():
        if finding is not base.findings[name]:
            findings[name] = replace(finding, categories=_links(finding, shares, categories))
    return replace(network, findings=findings, shares=shares)


def _links(
    finding: Finding, shares: Mapping[str, float], categories: Mapping[str, Counts]
) -> dict[str, float]:
    """Move each weight by how far its category's rate lies from what the weights would predict."""
    weights = {name: finding.categories.get(name, 1.0) for name in shares}
    usual = sum(shares[name] * weights[name] for name in shares) / sum(shares.values())
    for name, counts in categories.items():
        expected = min(finding.with_disease * weights[name] / usual, _MOST_EXPECTED)
        weights[name] *= counts.rate(finding.name, expected) / expected
    return {name: float(f"{w:.3g}") for name, w in weights.items() if exp(abs(log(w))) >= LINK}


def _calibrated(
    network: Network, scores: Floats, is_case: NDArray[np.bool_], weights: Floats
) -> Network:
    """A logistic regression on the score, in which the cases weigh one each."""
    weights = weights / weights[is_case].mean()
    inputs, shipped = np.stack([np.ones_like(scores), scores], axis=1), np.array([INTERCEPT, 1.0])

    def loss(line: Floats) -> tuple[float, Floats]:
        log_odds = network.prior_log_odds + inputs @ line
        away = (line - shipped) / _LINE_SPREADS
        value = weights @ (np.logaddexp(0, log_odds) - is_case * log_odds) + away @ away / 2
        return value, (weights * (expit(log_odds) - is_case)) @ inputs + away / _LINE_SPREADS

    best = minimize(loss, shipped, jac=True, bounds=[(None, None), (_LEAST_SLOPE, None)])
    intercept, slope = (round(float(value), 4) for value in best.x)
    return replace(network, intercept=intercept, slope=slope)


def _threshold(
    risks: Floats, truth: KnownTruth, workload: float | None, sensitivity: float | None
) -> float:
    """Halfway between two risks, so that rounding moves nobody across it."""
    levels, level = np.unique(risks, return_inverse=True)
    cuts = (np.append(0, levels) + np.append(levels, 1)) / 2
    weights = truth.weights * truth.is_case if sensitivity else truth.weights
    # The share of the weight that lies above each cut.
    above = np.append(np.bincount(level, weights)[::-1].cumsum()[::-1], 0) / weights.sum()
    cut = cuts[above >= sensitivity][-1] if sensitivity else cuts[above <= workload][0]
    return float(np.clip(cut, 1e-9, 1 - 1e-9))
