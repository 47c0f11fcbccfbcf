"""Vancomycin by exposure: Goti's model (2018), fitted to one patient's doses and levels."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from math import exp, log, sqrt
from typing import NamedTuple, Self

import numpy as np

from febris.sepsis.dosing.kidney_function import Body, KidneyFunction
from febris.sepsis.dosing.kinetics import Fit, fit, levels_after
from febris.sepsis.dosing.regimens import Dose, DoseRegimen
from febris.sepsis.dosing.settings import DosingSettings, dosing_settings
from febris.sepsis.patient.chart import HOUR, Numbers
from febris.sepsis.patient.history import Snapshot

MODEL = "Goti et al., Ther Drug Monit 2018"
# The variances of log clearance, central volume and peripheral volume among patients.
_PRIOR = np.diag([0.1584, 0.6659, 0.326])
_PROPORTIONAL_ERROR, _ADDITIVE_ERROR = 0.197, 1.42  # as in PKPDsim's version of the model
_PERIPHERAL_VOLUME, _FLOW = 38.4, 6.5  # L, L/h
# Another published model gives the same levels a clearance that differs by about this share.
_MODEL_ERROR = 0.1
_Z90 = 1.645
_MISFIT = 2.5  # standard deviations
_OLDEST_LEVEL = 7 * 24  # hours
_WASHOUT = 96  # hours after which a dose of unknown size is taken to be gone
_USUAL_MG_PER_KG = 13
_CHOICES = [DoseRegimen(mg, hours) for hours in (8, 12, 24, 48) for mg in range(250, 2001, 250)]


class Estimate(NamedTuple):
    """With the bounds of its 90% interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, middle: float, log_sd: float) -> Self:
        spread = exp(_Z90 * min(log_sd, 2))
        return cls(middle, middle / spread, middle * spread)

    def as_json(self) -> dict[str, float]:
        return {name: round(value, 1) for name, value in self._asdict().items()}

    def __str__(self) -> str:
        return f"{self.mean:,.0f} ({self.low:,.0f}–{self.high:,.0f})"


class Level(NamedTuple):
    time: float  # hours from now
    value: float


@dataclass(frozen=True)
class VancomycinModel:
    """One patient's doses and covariates. Times are hours from now."""

    doses: list[Dose]  # each with its amount and length
    body: Body
    creatinine: tuple[Numbers, Numbers]  # its times and values
    settings: DosingSettings

    def typical_clearance(self, times: Numbers) -> Numbers:
        """In L/h. Between two creatinines it follows a straight line."""
        floor = 1.0 if self.body.age > 65 else 0.3
        creatinine = np.maximum(np.interp(times, *self.creatinine), floor)
        return 4.5 * (np.minimum(self.body.production / creatinine, 150) / 120) ** 0.8

    def fitted(self, levels: list[Level], times: list[float]) -> Fit:
        """Its predictions are those of the levels, and then those at `times`."""
        starts, amounts, lengths = np.array([dose[:3] for dose in self.doses]).T
        wanted = np.array([*(level.time for level in levels), *times]).clip(starts[0] + 1e-6)
        changes = self.creatinine[0][self.creatinine[0] > starts[0]]
        edges = np.unique(np.concatenate([starts, starts + lengths, changes, wanted]))
        edges = edges[edges <= wanted.max()]
        hours, places = edges[1:] - edges[:-1], edges.searchsorted(wanted) - 1
        middles = edges[:-1] + hours / 2
        rates = (abs(middles[:, None] - starts - lengths / 2) < lengths / 2) @ (amounts / lengths)
        clearance, volume = self.typical_clearance(middles), 58.4 * self.body.weight / 70

        def predict(deviations: Numbers) -> Numbers:
            own = np.exp(deviations).T[:, :, None]
            parameters = clearance * own[0], volume * own[1], _PERIPHERAL_VOLUME * own[2], _FLOW
            return levels_after(hours, rates, parameters)[:, places]

        # The older a level is than the newest, the less it tells of the patient now.
        ages = wanted[: len(levels)].max(initial=-np.inf) - wanted[: len(levels)]
        shares = _PROPORTIONAL_ERROR**2 + self.drift(1) * ages
        measured = np.array([level.value for level in levels])
        return fit(predict, measured, _PRIOR, lambda level: shares * level**2 + _ADDITIVE_ERROR**2)

    def drift(self, hours: float) -> float:
        """The variance that log clearance gains in this time."""
        return self.settings.clearance_drift**2 * hours / 24


@dataclass(frozen=True)
class VancomycinFit:
    """What the fit says of now, and of the days to come if kidney function stays as it is."""

    model: VancomycinModel
    at: datetime
    regimen: DoseRegimen | None
    levels: list[Level]  # those that were fitted
    level: Estimate  # mg/L, now
    clearance: Estimate  # L/h
    is_misfit: bool
    is_unsteady: bool  # creatinine is changing

    def auc24_on(self, regimen: DoseRegimen) -> Estimate:
        mean, low, high = (regimen.daily / clearance for clearance in self.clearance)
        return Estimate(mean, high, low)

    @property
    def auc24(self) -> Estimate | None:
        """In mg·h/L, at steady state on the present dose."""
        return self.auc24_on(self.regimen) if self.regimen else None

    @property
    def is_on_schedule(self) -> bool:
        """Whether some doses are only assumed, from an order."""
        return any(dose.is_scheduled for dose in self.model.doses)

    @cached_property
    def target_regimen(self) -> DoseRegimen | None:
        """The present one if it is in range. None where the fit is no ground for one."""
        settings, auc24 = self.model.settings, self.auc24
        if self.is_misfit:
            return None
        if auc24 and settings.auc_low <= auc24.mean <= settings.auc_high:
            return self.regimen
        if self.regimen and self.regimen.is_continuous:
            daily = (settings.auc_low + settings.auc_high) / 2 * self.clearance.mean
            return self.regimen._replace(mg=250 * max(round(daily / 250), 1))
        hours = self.regimen.hours if self.regimen else None
        return regimen_for(self.clearance.mean, self.model.body.weight, settings, hours)

    @property
    def next_level(self) -> datetime:
        """A day after the start or a doubtful level, or else three, and just before a dose."""
        is_settled = not (self.is_misfit or self.is_unsteady)
        is_settled &= self.regimen is not None and self.target_regimen == self.regimen
        due = self.model.doses[0].start + 24
        if self.levels:
            due = self.levels[-1].time + (72 if is_settled else 24)
        due = max(due, 0)
        if self.regimen and not self.regimen.is_continuous and self.regimen.hours <= 24:
            due += (self.model.doses[-1].start - 0.5 - due) % self.regimen.hours
        return (self.at + timedelta(hours=due, seconds=1)).replace(second=0, microsecond=0)

    def curve(self, times: list[float]) -> list[Estimate]:
        """The level at these hours from now, if the present regimen goes on."""
        model, regimen = self.model, self.regimen
        if regimen and (ahead := max(times)) > 0:
            first = 0 if regimen.is_continuous else max(model.doses[-1].start + regimen.hours, 0)
            length = regimen.hours if regimen.is_continuous else 0
            starts = np.arange(first, ahead, regimen.hours).tolist()
            coming = [_infused(Dose(t, regimen.mg, length), model.settings) for t in starts]
            model = replace(model, doses=[*model.doses, *coming])
        return _estimates(model, model.fitted(self.levels, times), self.levels, times)


def regimen_for(
    clearance: float, weight: float, settings: DosingSettings, hours: float | None = None
) -> DoseRegimen | None:
    """Of those near the middle of the range, one that keeps the interval or has usual doses."""
    middle, reach = (settings.auc_low + settings.auc_high) / 2, settings.auc_high - settings.auc_low
    misses = {one: abs(one.daily / clearance - middle) for one in _CHOICES}

    def preference(one: DoseRegimen) -> tuple[float, ...]:
        oddness = abs(log(one.mg / (_USUAL_MG_PER_KG * weight)))
        is_kept = one.hours == hours and oddness < log(1.6)
        return max(misses[one], reach / 3), not is_kept, oddness

    return min((one for one in _CHOICES if misses[one] <= reach / 2), key=preference, default=None)


def vancomycin_model(
    patient: Snapshot, kidney: KidneyFunction, doses: list[Dose]
) -> VancomycinModel | None:
    """None on dialysis, or without what the clearance needs."""
    if kidney.body is None:
        return None
    settings, rows = dosing_settings(patient.site), patient.chart.numbers("creatinine")
    body = Body(kidney.body.age, kidney.body.is_female, patient.statics.weight or 0)
    known = [_infused(dose, settings) for dose in doses if dose.mg]
    return VancomycinModel(known, body, ((rows.time - patient.now) / HOUR, rows.value), settings)


def measured_levels(patient: Snapshot, code: str = "vancomycin_level") -> list[Level]:
    """Those of the last week. One below the assay's limit counts as half of the limit."""
    if not (rows := patient.chart.numbers(code)).size:
        return []
    values = np.where(patient.chart.beyond(rows) < 0, rows.value / 2, rows.value)
    levels = map(Level, ((rows.time - patient.now) / HOUR).tolist(), values.tolist())
    return [level for level in levels if level.time > -_OLDEST_LEVEL]


def fit_vancomycin(
    patient: Snapshot, kidney: KidneyFunction, doses: list[Dose], regimen: DoseRegimen | None
) -> VancomycinFit | None:
    """None where the model does not apply, or the size of a recent dose is unknown."""
    model = vancomycin_model(patient, kidney, doses)
    clear = max((dose.start + _WASHOUT for dose in doses if not dose.mg), default=-np.inf)
    if model is None or not model.doses or clear > 0:
        return None
    levels = [
        level
        for level in sorted(measured_levels(patient) + measured_levels(patient, "vancomycin_peak"))
        if level.time > max(clear, model.doses[0].start)
        # One that is timed within an infusion was more likely taken just before it.
        if not any(0 < level.time - d.start < d.length - 1e-6 <= 4 for d in model.doses)
    ]
    result = model.fitted(levels, [0.0])
    drift = model.drift(-levels[-1].time) if levels else 0
    clearance = Estimate.of(
        float(model.typical_clearance(np.zeros(1))[0]) * exp(result.deviations[0]),
        sqrt(result.covariance[0, 0] + _MODEL_ERROR**2 + drift),
    )
    [level] = _estimates(model, result, levels, [0.0])
    is_misfit = _is_misfit(result, levels)
    return VancomycinFit(
        model, patient.moment, regimen, levels, level, clearance, is_misfit, kidney.is_changing
    )


def _estimates(
    model: VancomycinModel, result: Fit, levels: list[Level], times: list[float]
) -> list[Estimate]:
    count, last = len(levels), levels[-1].time if levels else np.inf
    cells = (result.predicted, result.variances, result.slopes[:, 0])
    return [
        Estimate.of(
            level, sqrt(variance + slope**2 * model.drift(max(time - last, 0))) / max(level, 1e-6)
        )
        for time, level, variance, slope in zip(
            times, *(cell[count:].tolist() for cell in cells), strict=True
        )
    ]


def _is_misfit(result: Fit, levels: list[Level]) -> bool:
    """Whether the patient is unlike the model's, or the curve misses one of the last levels."""
    misses = (
        abs(level.value - predicted)
        / sqrt((_PROPORTIONAL_ERROR * predicted) ** 2 + _ADDITIVE_ERROR**2)
        for level, predicted in list(zip(levels, result.predicted.tolist(), strict=False))[-2:]
    )
    is_unusual = (result.deviations**2 > (_MISFIT + 0.5) ** 2 * _PRIOR.diagonal()).any()
    return bool(is_unusual) or max(misses, default=0) > _MISFIT


def _infused(dose: Dose, settings: DosingSettings) -> Dose:
    length = dose.length or max((dose.mg or 0) / settings.infusion_mg_per_hour, 1)
    return dose._replace(length=length)
