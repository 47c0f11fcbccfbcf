"""Errors and interval coverage in the factual windows, on the same charted values for everyone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from febris.sepsis.evaluation.bootstrap import (
    FEWEST_PATIENTS,
    Bootstrap,
    Indices,
    Json,
    Numbers,
    plain,
)
from febris.sepsis.evaluation.windows import HOURS_OBSERVED, STEP, Windows
from febris.sepsis.forecaster import Regimen
from febris.sepsis.timeline import HORIZON, STATICS, Floats, Timeline

MODEL = "model"
METHODS = {MODEL: "Model", "carry_forward": "Carried forward", "boosted_trees": "Boosted trees"}
HOURS_AHEAD = tuple((first, first + STEP - 1) for first in range(1, HORIZON, STEP))
_AGE_BANDS = {"under 50": 50, "50 to 64": 65, "65 to 79": 80, "80 and over": np.inf}
_ROUNDING = 1e-4  # so that a whole SOFA on a bound of its interval is inside it

Mask = NDArray[np.bool_]
Subgroups = dict[str, dict[str, Mask]]  # by what, then which group: its windows


@dataclass(frozen=True, eq=False)
class Errors:
    """One outcome: a row for each charted value that every method forecast."""

    window: Indices
    patient: Indices
    observed: Indices
    ahead: Indices
    error: dict[str, Numbers]  # forecast less charted, by method
    interval: dict[str, Numbers]  # the model's: whether covered, below or above it, and its width
    left_out: int  # charted values that some method could not forecast

    @classmethod
    def of(
        cls, windows: Windows, outcome: int, means: Mapping[str, Floats], low: Floats, high: Floats
    ) -> Self:
        charted = windows.charted[..., outcome].astype(float)
        errors = {method: mean[..., outcome] - charted for method, mean in means.items()}
        # A yardstick with nothing to say of this outcome must not take all its values with it.
        errors = {
            method: error
            for method, error in errors.items()
            if method == MODEL or np.isfinite(error).any()
        }
        shared = np.isfinite(list(errors.values())).all(axis=0)
        window, ahead = np.nonzero(shared)
        value, low, high = charted[shared], low[..., outcome][shared], high[..., outcome][shared]
        below, above = value < low - _ROUNDING, value > high + _ROUNDING
        covered = (value >= low - _ROUNDING) & (value <= high + _ROUNDING)
        interval = {"coverage": covered, "below": below, "above": above, "width": high - low}
        return cls(
            window,
            windows.patient[window],
            windows.hour[window],
            ahead + 1,
            {method: error[shared] for method, error in errors.items()},
            {name: column.astype(float) for name, column in interval.items()},
            int(np.isfinite(charted).sum()) - len(window),
        )

    def between(self, first: int, last: int) -> Mask:
        return (self.ahead >= first) & (self.ahead <= last)


def accuracy(errors: Errors, subgroups: Subgroups, seed: int) -> Json:
    """Everything reported of one outcome; `pooled` is None if there is nothing to compare."""
    if not len(errors.window):
        return {"left_out": errors.left_out, "pooled": None}
    return {
        "left_out": errors.left_out,
        "methods": list(errors.error),
        "pooled": _summary(errors, errors.between(1, HORIZON), seed, fewest=1),
        "by_hours_ahead": [
            {"hours_ahead": list(span)} | _summary(errors, errors.between(*span), seed)
            for span in HOURS_AHEAD
        ],
        "heat_map": _heat_map(errors),
        "subgroups": [
            {"by": by, "group": group} | _summary(errors, members[errors.window], seed)
            for by, groups in subgroups.items()
            for group, members in groups.items()
            if members.any()
        ],
    }


def against_model(errors: Errors, rival: str, seed: int) -> Json | None:
    """None if the rival forecast nothing that was charted."""
    if rival not in errors.error or not len(errors.window):
        return None
    return _summary(errors, errors.between(1, HORIZON), seed, fewest=1)


def subgroups_of(
    timelines: Sequence[Timeline], windows: Windows, regimens: Sequence[Regimen]
) -> Subgroups:
    static = np.array([timeline.static for timeline in timelines])[windows.stay]
    male, age = static[:, STATICS.index("male")], static[:, STATICS.index("age")]
    band = np.digitize(age, list(_AGE_BANDS.values()))  # An unknown age falls after the last.
    return {
        "sex": {"female": male == 0, "male": male == 1, "unknown": np.isnan(male)},
        "age": {name: band == index for index, name in enumerate([*_AGE_BANDS, "unknown"])},
        "regimen": {
            "+".join(regimen): windows.regimen == index for index, regimen in enumerate(regimens)
        },
    }


def _summary(errors: Errors, chosen: Mask, seed: int, fewest: int = FEWEST_PATIENTS) -> Json:
    columns = {name: column[chosen] for name, column in errors.interval.items()}
    for method, error in errors.error.items():
        columns[f"{method} error"] = error[chosen]
        columns[f"{method} absolute"] = np.abs(error[chosen])
        columns[f"{method} squared"] = np.square(error[chosen])
    bootstrap = Bootstrap(errors.patient[chosen], columns, seed)
    counts = {"patients": bootstrap.patients, "values": int(chosen.sum())}
    if bootstrap.patients < fewest:
        return counts | {"errors": None, "interval": None}
    return counts | {
        "errors": {method: _errors(bootstrap, method) for method in errors.error},
        "interval": {name: bootstrap.mean(name) for name in errors.interval},
    }


def _errors(bootstrap: Bootstrap, method: str) -> Json:
    def ratio(totals: dict[str, Numbers], kind: str) -> Numbers:
        return totals[f"{MODEL} {kind}"] / totals[f"{method} {kind}"]

    own = {
        "rmse": bootstrap.estimate(lambda sums: np.sqrt(sums[f"{method} squared"] / sums["rows"])),
        "mae": bootstrap.mean(f"{method} absolute"),
        "bias": bootstrap.mean(f"{method} error"),
    }
    if method == MODEL:
        return own
    return own | {
        "model_rmse_change": bootstrap.estimate(lambda sums: np.sqrt(ratio(sums, "squared")) - 1),
        "model_mae_change": bootstrap.estimate(lambda sums: ratio(sums, "absolute") - 1),
    }


def _heat_map(errors: Errors) -> Json:
    shape = len(HOURS_OBSERVED), len(HOURS_AHEAD)
    cells = shape[0] * shape[1]
    cell = np.ravel_multi_index((errors.observed // STEP, (errors.ahead - 1) // STEP), shape)
    patients = np.bincount(np.unique(errors.patient * cells + cell) % cells, minlength=cells)
    values = np.where(patients >= FEWEST_PATIENTS, np.bincount(cell, minlength=cells), np.nan)
    return {
        "hours_observed": list(HOURS_OBSERVED),
        "hours_ahead": [list(span) for span in HOURS_AHEAD],
        "patients": patients.reshape(shape).tolist(),
        "rmse": {
            method: plain(np.sqrt(np.bincount(cell, error**2, cells) / values).reshape(shape))
            for method, error in errors.error.items()
        },
    }
