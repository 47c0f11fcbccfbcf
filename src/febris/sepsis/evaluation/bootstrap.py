"""Intervals that resample whole patients, since one patient's hours are far from independent."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Json: TypeAlias = dict[str, Any]
Numbers: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int_]

RESAMPLES = 1000
# With fewer, a figure is mostly noise and comes close to describing single patients.
FEWEST_PATIENTS = 10
FOLDS = 5
_NORMAL_95 = 1.96


def shuffled(subjects: Iterable[str], seed: int) -> list[str]:
    distinct = sorted(set(subjects))
    return [distinct[index] for index in np.random.default_rng(seed).permutation(len(distinct))]


def folds_of(subjects: Iterable[str], seed: int) -> dict[str, int]:
    return {subject: place % FOLDS for place, subject in enumerate(shuffled(subjects, seed))}


def plain(values: ArrayLike) -> Any:
    """Numbers as JSON holds them: nested lists, five significant digits, and None for none."""
    array = np.asarray(values, float)
    if array.ndim:
        return [plain(value) for value in array]
    return float(f"{array:.5g}") if np.isfinite(array) else None


@lru_cache(maxsize=16)
def _resamples(patients: int, seed: int) -> Numbers:
    """By [resample, patient]: how often each is drawn. The first is the sample itself."""
    if patients < FEWEST_PATIENTS:
        return np.ones((1, patients))
    draws = np.random.default_rng(seed).integers(patients, size=(RESAMPLES, patients))
    return np.vstack([np.ones(patients), [np.bincount(one, minlength=patients) for one in draws]])


class Bootstrap:
    """Totals over patients, and the same totals over seeded resamples of those patients.

    Every statistic of one instance sees the same resamples, so differences are paired.
    """

    def __init__(self, patient: ArrayLike, columns: Mapping[str, ArrayLike], seed: int) -> None:
        """Row `i` of each column belongs to `patient[i]`, which is a number or an id."""
        distinct, owner = np.unique(patient, return_inverse=True)
        self.patients, weights = len(distinct), _resamples(len(distinct), seed)
        self._totals: dict[str, Numbers] = {}
        for name, cells in {**columns, "rows": np.ones(len(owner))}.items():
            column = np.asarray(cells, float)
            by_patient = np.zeros((self.patients, *column.shape[1:]))
            np.add.at(by_patient, owner, column)
            self._totals[name] = weights @ by_patient

    def estimate(self, statistic: Callable[[dict[str, Numbers]], Numbers]) -> Json:
        """A statistic of the totals (one a resample), with its 95% percentile interval."""
        with np.errstate(divide="ignore", invalid="ignore"):
            value, *resampled = statistic(self._totals)
        # Leaving out the resamples in which it is undefined would narrow the interval.
        is_defined = len(resampled) > 0 and np.isfinite(resampled).all()
        low, high = np.quantile(resampled, [0.025, 0.975]) if is_defined else (np.nan, np.nan)
        if low == high:  # As when an event never happened; it would read as certainty.
            low = high = np.nan
        return {"value": plain(value), "low": plain(low), "high": plain(high)}

    def mean(self, name: str) -> Json:
        return self.estimate(lambda totals: totals[name] / totals["rows"])

    def share(self, name: str) -> Json:
        """The mean of a flag, with Wilson's interval where that is wider, as for few patients."""
        estimate = self.mean(name)
        if (share := estimate["value"]) is None:
            return estimate
        pull = _NORMAL_95**2 / self.patients
        half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
        ends = [(share + pull / 2 + side * half) / (1 + pull) for side in (-1, 1)]
        ends += [estimate[side] for side in ("low", "high") if estimate[side] is not None]
        return {"value": share, "low": plain(max(min(ends), 0)), "high": plain(min(max(ends), 1))}


def share_of(patient: ArrayLike, flags: ArrayLike, seed: int) -> Json:
    return Bootstrap(patient, {"flag": flags}, seed).share("flag")


def mean_of(patient: ArrayLike, values: ArrayLike, seed: int) -> Json:
    return Bootstrap(patient, {"value": values}, seed).mean("value")
