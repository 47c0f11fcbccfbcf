"""What a neural forecast has to beat. Both answer NaN where they have nothing to say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from febris.sepsis.cohort.split import split_patients
from febris.sepsis.evaluation.baselines.boosting import SHAPES, Booster, FitRows, Shape
from febris.sepsis.evaluation.baselines.features import Array, PastDecisions, decision_features
from febris.sepsis.forecaster import ForecastBatch, Regimen, ScoreDoubt
from febris.sepsis.injuries import INJURIES
from febris.sepsis.timeline import HORIZON, OUTCOMES, WORST_SOFA, Layout, Timeline, last_known

_HOURS = np.arange(1, HORIZON + 1)
_PERIOD = 12  # hours over which the risk of death is taken to be steady
_START_WEIGHT = 3.0  # A regimen's first hour is the kind of decision that is asked about.
_SMALLEST_LAB = 0.1
_HAZARD_SHAPE = Shape(4, 300, 0.3, 0.08)  # Small, since deaths are few.


@dataclass(frozen=True)
class CarryForward:
    """Nothing changes, whatever is given, and nobody dies."""

    layout: Layout

    def forecast_many(
        self, timelines: Sequence[Timeline], decisions: Array, regimens: Sequence[Regimen]
    ) -> ForecastBatch:
        last = _last_values(timelines, decisions)[:, None, None]
        mean = np.broadcast_to(last, (len(decisions), len(regimens), HORIZON, len(OUTCOMES)))
        unknown = np.broadcast_to(np.float32(np.nan), mean.shape)
        return _batch(mean, unknown, unknown, np.zeros(mean.shape[:-1], np.float32))


class _Change(NamedTuple):
    """One outcome's change from its last value by one hour, in multiples of `_unit`."""

    booster: Booster
    errors: Array  # the 5th and 95th percentiles on validation patients


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """A model for each outcome and horizon, fitted to windows in which the regimen was kept."""

    layout: Layout
    horizons: tuple[int, ...]
    changes: dict[int, list[_Change]]  # by outcome and horizon
    typical: Array  # [outcome]: stands in for the last value until there is one
    hazard: Booster

    @classmethod
    def fit(
        cls,
        timelines: Sequence[Timeline],
        layout: Layout,
        seed: int = 0,
        *,
        horizons: Sequence[int] = (1, 6, 12, 24, 48),
        outcomes: Sequence[str] = OUTCOMES,
        tuned: Sequence[int] = (),
    ) -> Self:
        """Splits the patients as the neural model does. Between horizons it interpolates.

        At the horizons in `tuned` it searches over the trees' shape, for several times the work.
        """
        split = split_patients(timelines, seed)
        parts = PastDecisions.of(split.train), PastDecisions.of(split.validation)
        typical = np.array([_median(column) for column in parts[0].last.T])
        shapes = {hour: SHAPES if hour in tuned else SHAPES[:1] for hour in horizons}
        changes = {
            column: [_fit_change(parts, column, h, typical, shapes[h], seed) for h in horizons]
            for column in map(OUTCOMES.index, outcomes)
        }
        train, validation = map(_periods_at_risk, parts)
        hazard = Booster.fit(train, validation, [_HAZARD_SHAPE], seed, loss="poisson")
        return cls(layout, tuple(horizons), changes, typical, hazard)

    def forecast_many(
        self, timelines: Sequence[Timeline], decisions: Array, regimens: Sequence[Regimen]
    ) -> ForecastBatch:
        flags = self.layout.flags(regimens)

        def of_stay(timeline: Timeline, rows: Array) -> Array:
            each = rows.repeat(len(flags)), np.tile(flags, (len(rows), 1))
            return decision_features(timeline, *each).reshape(len(rows), len(flags), -1)

        features = np.concatenate(_at(timelines, decisions, of_stay))
        last = np.repeat(_last_values(timelines, decisions), len(regimens), axis=0)
        last = np.where(np.isnan(last), self.typical, last)
        bands = np.full((3, len(features), HORIZON, len(OUTCOMES)), np.nan, np.float32)
        for column, changes in self.changes.items():
            change = np.column_stack([each.booster.predict(features) for each in changes])
            errors = np.array([(0, *each.errors) for each in changes]).T
            change = _hourly(change + errors[:, None], self.horizons)
            start = last[:, column, None]
            bands[..., column] = np.maximum(start + change * _unit(start, column), 0)
        periods = range(HORIZON // _PERIOD)
        hazard = np.column_stack([self.hazard.predict(_in_period(features, p)) for p in periods])
        death = -np.expm1(-np.cumsum(np.repeat(hazard, _PERIOD, axis=1), axis=1, dtype=np.float32))
        shape = (len(decisions), len(regimens), HORIZON)
        mean, low, high = bands.reshape(3, *shape, len(OUTCOMES))
        return _batch(mean, low, high, death.reshape(shape))


def _fit_change(
    parts: Sequence[PastDecisions],
    column: int,
    hour: int,
    typical: Array,
    shapes: Sequence[Shape],
    seed: int,
) -> _Change:
    def rows_of(examples: PastDecisions) -> FitRows:
        last = np.where(np.isnan(examples.last), typical, examples.last)[:, column]
        change = (examples.outcome_near(column, hour) - last) / _unit(last, column)
        weight = np.where(examples.is_start, _START_WEIGHT, 1)
        return FitRows(examples.features, change, weight).known()

    train, validation = map(rows_of, parts)
    booster = Booster.fit(train, validation, shapes, seed)
    errors = validation.target - booster.predict(validation.features)
    return _Change(booster, np.quantile(errors if len(errors) else np.nan, [0.05, 0.95]))


def _unit(last: Array, column: int) -> Array:
    """SOFA moves by points, and a laboratory value by more the higher it is."""
    return np.sqrt(np.maximum(last, _SMALLEST_LAB)) if column else np.ones_like(last)


def _periods_at_risk(examples: PastDecisions) -> FitRows:
    """Deaths per hour followed, so that a switch or a discharge is not taken for survival."""
    parts = []
    for period in range(HORIZON // _PERIOD):
        left = examples.followed - period * _PERIOD
        hours = left.clip(1, _PERIOD)
        rate = (examples.died & (left <= _PERIOD)) / hours
        parts.append(
            FitRows(_in_period(examples.features, period), rate, hours * (left > 0)).known()
        )
    return FitRows(*map(np.concatenate, zip(*parts, strict=True)))


def _in_period(features: Array, period: int) -> Array:
    return np.column_stack([features, np.full(len(features), period, np.float32)])


def _hourly(changes: Array, horizons: Sequence[int]) -> Array:
    """From the last axis by horizon to one by hour, starting from no change."""
    hourly = np.full((*changes.shape[:-1], HORIZON), np.nan)
    before, earlier = 0, np.zeros_like(changes[..., :1])
    for index, hour in enumerate(horizons):
        later = changes[..., index, None]
        share = (_HOURS[before:hour] - before) / (hour - before)
        hourly[..., before:hour] = np.where(share < 1, earlier + share * (later - earlier), later)
        before, earlier = hour, later
    return hourly


def _median(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def _last_values(timelines: Sequence[Timeline], decisions: Array) -> Array:
    def of_stay(timeline: Timeline, rows: Array) -> Array:
        last: Array = last_known(timeline.inputs[:, : len(OUTCOMES)])[rows]
        return last

    return _at(timelines, decisions, of_stay)


def _at(
    timelines: Sequence[Timeline], decisions: Array, of_stay: Callable[[Timeline, Array], Array]
) -> Array:
    """By decision, from a function that is asked once for all of a timeline's rows."""
    order = np.argsort(decisions[:, 0], kind="stable")
    stays, firsts = np.unique(decisions[order, 0], return_index=True)
    groups = np.split(decisions[order, 1], firsts[1:])
    parts = [of_stay(timelines[stay], rows) for stay, rows in zip(stays, groups, strict=True)]
    values: Array = np.concatenate(parts)[np.argsort(order)]
    return values


def _batch(mean: Array, low: Array, high: Array, death: Array) -> ForecastBatch:
    unknown = np.broadcast_to(np.float32(np.nan), death.shape)
    return ForecastBatch(
        mean=mean,
        low=low,
        high=high,
        death=death,
        score=(1 - death) * mean[..., 0] + death * WORST_SOFA,
        doubt=ScoreDoubt(unknown[..., None], unknown),
        propensity=unknown[..., 0],
        risks=unknown[..., : len(INJURIES)],
    )
