"""Decisions as flat rows of numbers, for the boosted trees."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from febris.sepsis.timeline import (
    HORIZON,
    OUTCOMES,
    Ending,
    Floats,
    Timeline,
    kept_windows,
    last_known,
    last_row,
)

Array = NDArray[Any]
_MOST_EXAMPLES = 150_000
_SHORTEST_STRIDE = 4
_NO_DRUG = -9  # below any cover, and any log odds of it


def compressed(values: Array) -> Array:
    """SOFA, in the first column, as it is; the rest on a log scale that also takes negatives."""
    return np.concatenate([values[..., :1], np.arcsinh(10 * values[..., 1:])], axis=-1)


def history_features(timeline: Timeline) -> Floats:
    """By [row, feature]. A row depends on no later row."""
    rows = np.arange(len(timeline))
    switches = np.diff(timeline.treatment, axis=0, prepend=timeline.treatment[:1])
    regimen_began = np.maximum(last_row(switches).max(axis=1, initial=0) - 1, 0)
    inputs = compressed(timeline.inputs)
    is_measured, last = ~np.isnan(inputs), last_known(inputs)
    recent, day = _fading_mean(inputs, 4), _fading_mean(inputs, 24)
    sofa, treatment = recent[:, :1], timeline.treatment.astype(float)
    sofa_step = np.nan_to_num(np.diff(sofa, axis=0, prepend=sofa[:1]))
    with np.errstate(invalid="ignore"):
        response = np.cumsum(sofa_step * treatment, axis=0) / np.cumsum(treatment, axis=0)
    columns: list[Array] = [
        np.broadcast_to(timeline.static, (len(rows), len(timeline.static))),
        rows,
        last,
        np.where(np.isnan(last), np.nan, rows[:, None] - last_row(is_measured)),
        last - recent,
        recent - day,
        recent - _earlier(recent, 24),
        recent - recent[0],
        recent - recent[regimen_began],
        *(last[:, 0] - _earlier(last[:, 0], hours) for hours in (1, 3, 6, 12, 18, 48)),
        last[:, 0] - np.fmax.accumulate(last[:, 0]),
        last[:, 0] - np.fmin.accumulate(last[:, 0]),
        sofa,
        sofa / (sofa[regimen_began] + 1),
        rows - regimen_began,
        treatment,
        np.cumsum(treatment, axis=0),
        _fading_mean(treatment, 24),
        response,
        timeline.cover,
        timeline.earlier,
        timeline.chance,
        timeline.facts,
    ]
    return np.column_stack(columns).astype(np.float32)


def decision_features(timeline: Timeline, rows: Array, chosen: Array) -> Floats:
    """The history at each row, and how `chosen[i]` stands to what ran and grew by `rows[i]`."""
    running, layout = timeline.treatment[rows], timeline.layout
    by_drug = timeline.cover, timeline.earlier, timeline.chance
    combinations = layout.flags(layout.combinations) if layout else chosen[:0]
    is_combination = (chosen[:, None] == combinations).all(axis=2)
    chances = np.hstack([timeline.chance[rows], timeline.joint_chance[rows]])
    columns = [
        history_features(timeline.until(rows.max(initial=0)))[rows],
        chosen,
        chosen.sum(axis=1),
        (chosen == running).all(axis=1),
        (running & ~chosen).sum(axis=1),
        (chosen & ~running).sum(axis=1),
        *(_best(grid[rows], chosen) for grid in by_drug),
        _best(chances, np.hstack([chosen, is_combination])),  # the regimen's own chance of cover
    ]
    return np.column_stack(columns).astype(np.float32)


def _best(values: Array, is_counted: Array) -> Array:
    best: Array = np.where(is_counted, values, _NO_DRUG).max(axis=1, initial=_NO_DRUG)
    return best


def _earlier(values: Array, hours: int) -> Array:
    earlier: Array = values[np.maximum(np.arange(len(values)) - hours, 0)]
    return earlier


def _fading_mean(values: Array, hours: float) -> Array:
    """The mean of the values so far, each counting less as it ages."""
    total, weight = (
        lfilter([1], [1, -np.exp(-1 / hours)], part, axis=0)
        for part in (np.nan_to_num(values), ~np.isnan(values))
    )
    mean: Array = np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0)
    return mean


class PastDecisions(NamedTuple):
    """Decisions that doctors made, each with what followed for as long as they kept to it."""

    features: Array  # [example, feature]
    last: Array  # [example, outcome]: the last known values
    outcomes: Array  # [example, hour, outcome]; NaN where not measured or no longer followed
    followed: Array  # hours until a switch, the stay's end or the horizon
    died: Array  # whether it is death that ends the following
    is_start: Array  # whether the regimen was new

    @classmethod
    def of(cls, timelines: Sequence[Timeline]) -> Self:
        """The first hour of each regimen and every few hours after: neighbours add little."""
        stride = max(_SHORTEST_STRIDE, sum(map(len, timelines)) // _MOST_EXAMPLES)
        parts = [_of_stay(timeline, stride) for timeline in timelines]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def outcome_near(self, column: int, hour: int) -> Array:
        """The value nearest to an hour and within a sixth of it, as laboratory tests are few."""
        distance = np.abs(np.arange(1, HORIZON + 1) - hour)
        hours = np.argsort(distance, kind="stable")[: np.sum(distance <= hour // 6)]
        values = self.outcomes[:, hours, column]
        nearest = values[np.arange(len(values)), np.argmax(~np.isnan(values), axis=1)]
        return np.where(self.followed - self.died >= hour, nearest, np.nan)


def _of_stay(timeline: Timeline, stride: int) -> PastDecisions:
    running, chosen = timeline.treatment[:-1], timeline.treatment[1:]
    is_start = (running != chosen).any(axis=1)
    is_start[:1] = True
    rows = np.flatnonzero(is_start | (np.arange(len(chosen)) % stride == 0))
    followed, outcomes = kept_windows(timeline.outcomes, rows, timeline.regimen_ends()[rows])
    return PastDecisions(
        features=decision_features(timeline, rows, chosen[rows]),
        last=last_known(timeline.inputs[:, : len(OUTCOMES)])[rows],
        outcomes=outcomes,
        followed=followed,
        died=(rows + followed == len(chosen)) & (timeline.ending == Ending.DEATH),
        is_start=is_start[rows],
    )
