"""How well scores and categories agree with the truth."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import roc_curve

from febris.immune.network import Network
from febris.immune.population.cohort import LabelledChild

Floats = NDArray[np.float64]
_RESAMPLES, _FOLDS = 1000, 5
_RISK_BANDS = (0, 0.005, 0.01, 0.02, 0.055, 0.15, 0.5, 1)


class KnownTruth:
    """The labels of a cohort, against which any number of scores can be measured."""

    def __init__(self, members: Sequence[LabelledChild], prevalence: float) -> None:
        self.members, self.prevalence = members, prevalence
        self.is_case = np.array([member.is_case for member in members])
        self.clusters = np.unique([member.cluster for member in members], return_inverse=True)[1]
        self.categories = Counter(member.category for member in members if member.category)
        self._sampled = np.array([member.weight for member in members])
        # Weights under which the cohort is a population with this prevalence.
        cases, controls = (self._sampled[side].sum() for side in (self.is_case, ~self.is_case))
        by_side = np.where(self.is_case, prevalence / cases, (1 - prevalence) / controls)
        self.weights = self._sampled * by_side

    def held_out(self, fit: Callable[[list[LabelledChild]], Network]) -> list[Network]:
        """For each member, a fit to the other folds of whole clusters; none if they are too few."""
        # Dealing out the clusters that hold cases first spreads them evenly over the folds.
        has_case = np.bincount(self.clusters, self.is_case) > 0
        order = np.lexsort((np.random.default_rng(0).random(len(has_case)), ~has_case))
        folds = (np.argsort(order) % _FOLDS)[self.clusters]
        if min(len(set(folds[side])) for side in (self.is_case, ~self.is_case)) < 2:
            return []
        fits = [fit(list(compress(self.members, folds != fold))) for fold in range(_FOLDS)]
        return [fits[fold] for fold in folds]

    def discrimination(self, scores: ArrayLike, threshold: ArrayLike) -> dict[str, Any]:
        """The ROC curve, and what flagging above the threshold, or above the best one, does."""
        values = np.asarray(scores, float)
        false, true, cuts = roc_curve(self.is_case, values, drop_intermediate=False)
        best = 1 + int(np.argmax((true - false)[1:]))  # Youden's index
        best_threshold = (cuts[best] + (cuts[best + 1] if best + 1 < len(cuts) else 0)) / 2
        corners = roc_curve(self.is_case, values)
        return self._auroc(values) | {
            "at_threshold": self.flagging(values, threshold),
            "at_best_threshold": self.flagging(values, float(best_threshold)),
            "roc": {"false_positive": corners[0].tolist(), "true_positive": corners[1].tolist()},
        }

    def _auroc(self, scores: Floats) -> dict[str, Any]:
        """With a 95% interval from resampling whole clusters."""
        levels = np.unique(scores, return_inverse=True)[1]

        def area(weights: NDArray[Any]) -> float:
            cases = np.bincount(levels, weights * self.is_case)
            controls = np.bincount(levels, weights * ~self.is_case)
            pairs = cases.sum() * controls.sum()
            return float(cases @ (controls.cumsum() - controls / 2) / pairs) if pairs else np.nan

        random, count = np.random.default_rng(0), self.clusters.max() + 1
        draws = (random.integers(count, size=count) for _ in range(_RESAMPLES))
        areas = [area(np.bincount(draw, minlength=count)[self.clusters]) for draw in draws]
        interval = np.nanpercentile(areas, [2.5, 97.5]).tolist()
        return {"auroc": area(np.ones(len(scores))), "auroc_interval": interval}

    def flagging(self, scores: Floats, threshold: ArrayLike) -> dict[str, float | None]:
        """The threshold may be each patient's own, and the middle one is then reported."""
        flagged, prevalence = scores > np.asarray(threshold), self.prevalence
        sensitivity = float(flagged[self.is_case].mean())
        specificity = 1 - float(np.average(flagged, weights=self._sampled * ~self.is_case))
        positive = prevalence * sensitivity + (1 - prevalence) * (1 - specificity)
        negative = prevalence * (1 - sensitivity) + (1 - prevalence) * specificity
        return {
            "threshold": float(np.median(np.asarray(threshold))),
            "workload": positive,
            "sensitivity": sensitivity,
            "specificity": specificity,
            "ppv": prevalence * sensitivity / positive if positive else None,
            "npv": (1 - prevalence) * specificity / negative if negative else None,
        }

    def calibration(self, risks: ArrayLike) -> list[dict[str, Any]]:
        """By band of risk, with cases and controls weighted to the stated prevalence."""
        values, weights = np.asarray(risks, float), self.weights
        return [
            {
                "band": [low, high],
                "cases": int((inside & self.is_case).sum()),
                "controls": int((inside & ~self.is_case).sum()),
                "predicted": float(np.average(values[inside], weights=weights[inside])),
                "observed": float(np.average(self.is_case[inside], weights=weights[inside])),
            }
            for low, high in pairwise(_RISK_BANDS)
            if (inside := (values > low) & (values <= high)).any()
        ]

    def top_two(self, answers: Sequence[Sequence[str]]) -> dict[str, Any] | None:
        """How often a case's category is among those named. No guidance counts as a miss."""
        if not (cases := self.categories):
            return None
        pairs = zip(self.members, answers, strict=True)
        right = Counter(member.category for member, top in pairs if member.category in top)
        each = {name: right[name] / count for name, count in cases.most_common()}
        return {
            "by_category": each,
            "mean": sum(each.values()) / len(each),
            "overall": right.total() / cases.total(),
        }
