"""Vancomycin by exposure: Goti's model (2018), fitted to one patient's doses and levels.

Where there can be no fit, a dose is judged by the last level.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from math import exp, hypot, isnan, log, sqrt
from typing import Any, NamedTuple, Self

import numpy as np

from febris.display.prose import counted, duration
from febris.sepsis.dosing.kidney_function import Body, KidneyFunction
from febris.sepsis.dosing.kinetics import Fit, fit, levels_after
from febris.sepsis.dosing.regimens import (
    Dose,
    DoseProblem,
    DoseRegimen,
    doses_given,
    present_regimen,
    recent_entries,
)
from febris.sepsis.dosing.settings import DosingSettings, dosing_settings
from febris.sepsis.formulary.thresholds import thresholds_of
from febris.sepsis.patient.chart import HOUR, Numbers
from febris.sepsis.patient.courses import Course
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
VANCOMYCIN = "vancomycin"
_BY_LEVEL = "The trough range of vancomycin guidelines"
_FOUR_IN_FIVE = 0.842 / 1.645  # of a 90% bound's distance from the middle
_MARGIN = 1.1  # An AUC that was fitted to levels must be this far outside the range.
_LEVEL_STANDS, _DOSE_STANDS = 36, 72  # hours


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

    @property
    def typical_clearance_now(self) -> float:
        return float(self.typical_clearance(np.zeros(1))[0])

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


class VancomycinFit:
    """What the fit says of now, and of the days to come if kidney function stays as it is."""

    def __init__(
        self,
        model: VancomycinModel,
        levels: list[Level],
        regimen: DoseRegimen | None,
        at: datetime,
        is_unsteady: bool,  # whether creatinine is changing
    ) -> None:
        self.model, self.levels, self.regimen, self.at = model, levels, regimen, at
        self._is_unsteady, result = is_unsteady, model.fitted(levels, [0.0])
        [self.level] = self._estimates(result, [0.0])  # mg/L, now
        drift = model.drift(-levels[-1].time) if levels else 0
        self.clearance = Estimate.of(  # L/h
            model.typical_clearance_now * exp(result.deviations[0]),
            sqrt(result.covariance[0, 0] + _MODEL_ERROR**2 + drift),
        )
        self.auc24 = self.auc24_on(regimen) if regimen else None  # mg·h/L, at steady state
        # The patient is unlike the model's, or the curve misses one of the last two levels.
        is_unusual = (result.deviations**2 > (_MISFIT + 0.5) ** 2 * _PRIOR.diagonal()).any()
        self.is_misfit = bool(is_unusual) or any(
            abs(level.value - fitted)
            > _MISFIT * hypot(_PROPORTIONAL_ERROR * fitted, _ADDITIVE_ERROR)
            for level, fitted in list(zip(levels, result.predicted.tolist(), strict=False))[-2:]
        )

    def auc24_on(self, regimen: DoseRegimen) -> Estimate:
        mean, low, high = (regimen.daily / clearance for clearance in self.clearance)
        return Estimate(mean, high, low)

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
        is_settled = not (self.is_misfit or self._is_unsteady)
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
        return self._estimates(model.fitted(self.levels, times), times)

    def _estimates(self, result: Fit, times: list[float]) -> list[Estimate]:
        last, estimates = self.levels[-1].time if self.levels else np.inf, []
        for row, time in enumerate(times, len(self.levels)):
            level, slopes = float(result.predicted[row]), result.slopes[row]
            drift = slopes[0] ** 2 * self.model.drift(max(time - last, 0))
            variance = slopes @ result.covariance @ slopes + drift
            estimates.append(Estimate.of(level, sqrt(variance) / max(level, 1e-6)))
        return estimates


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


def _infused(dose: Dose, settings: DosingSettings) -> Dose:
    length = dose.length or max((dose.mg or 0) / settings.infusion_mg_per_hour, 1)
    return dose._replace(length=length)


class VancomycinReview:
    def __init__(self, patient: Snapshot, kidney: KidneyFunction, course: Course | None) -> None:
        """`course` is the one that is running."""
        self._patient, self._kidney, self._course = patient, kidney, course
        self._settings = dosing_settings(patient.site)
        rows = recent_entries(patient, VANCOMYCIN)
        self._doses = doses_given(rows) if rows else []
        self.regimen = present_regimen(rows) if course else None

    @cached_property
    def fit(self) -> VancomycinFit | None:
        """None unless it was given lately, in known amounts, to an adult who is not on dialysis."""
        if not self._doses or not (self._course or self._doses[-1].start > -_DOSE_STANDS):
            return None
        return self._fitted(self._doses, self.regimen)

    def _model(self, doses: list[Dose]) -> VancomycinModel | None:
        """None on dialysis, or without what the clearance needs."""
        patient, body, settings = self._patient, self._kidney.body, self._settings
        if body is None:
            return None
        rows, known = (
            patient.chart.numbers("creatinine"),
            [_infused(d, settings) for d in doses if d.mg],
        )
        actual = body._replace(weight=patient.statics.weight or 0)
        return VancomycinModel(
            known, actual, ((rows.time - patient.now) / HOUR, rows.value), settings
        )

    def _fitted(self, doses: list[Dose], regimen: DoseRegimen | None) -> VancomycinFit | None:
        """None where the model does not apply, or the size of a recent dose is unknown."""
        clear = max((dose.start + _WASHOUT for dose in doses if not dose.mg), default=-np.inf)
        if clear > 0 or not (model := self._model(doses)) or not model.doses:
            return None
        levels = [
            level
            for level in sorted(self._levels("vancomycin_level") + self._levels("vancomycin_peak"))
            if level.time > max(clear, model.doses[0].start)
            # One that is timed within an infusion was more likely taken just before it.
            if not any(0 < level.time - d.start < d.length - 1e-6 <= 4 for d in model.doses)
        ]
        return VancomycinFit(model, levels, regimen, self._patient.moment, self._kidney.is_changing)

    def _levels(self, code: str) -> list[Level]:
        """Those of the last week. One below the assay's limit counts as half of the limit."""
        rows = zip(*self._patient.chart.lists(code, "comparator"), strict=True)
        return [
            Level(hours, value / 2 if sign in ("<", "<=") else value)
            for time, _, value, sign in rows
            if (hours := (time - self._patient.now) / HOUR) > -_OLDEST_LEVEL and not isnan(value)
        ]

    @property
    def is_loaded(self) -> bool:
        """Whether enough is left from earlier doses that another first dose would be too much."""
        if self.fit:
            return self.fit.level.mean >= self._settings.level_low
        if self._last_level:
            return self._last_level.value >= self._settings.level_low
        return bool(self._doses) and self._doses[-1].start > -_DOSE_STANDS

    def as_json(self) -> dict[str, Any] | None:
        if not (fit := self.fit):
            return None
        return {
            "auc24": fit.auc24 and fit.auc24.as_json(),
            "level": fit.level.as_json(),
            "levels_used": len(fit.levels),
            "fits": not fit.is_misfit,
            "target_regimen": fit.target_regimen and fit.target_regimen.as_json(),
            "next_level": fit.next_level.isoformat(),
            "text": self.text,
        }

    @property
    def text(self) -> str | None:
        if not (fit := self.fit):
            return None
        text = f"Vancomycin level now {fit.level} mg/L"
        text += f"; AUC24 {fit.auc24} mg·h/L on {fit.regimen}" if fit.auc24 else ""
        text += f", from {counted(len(fit.levels), 'level')}." if fit.levels else ", with no level."
        if any(dose.is_scheduled for dose in fit.model.doses):
            text += " Doses are taken to be given as ordered."
        if fit.is_misfit:
            text += " The levels do not fit the model: check the times of doses and samples."
        if self._course:
            text += f" Next level: {fit.next_level:%Y-%m-%d %H:%M}."
        return text

    @cached_property
    def advised(self) -> tuple[DoseRegimen | None, str]:
        """The regimen for the target, and that in words."""
        settings, fit = self._settings, self.fit
        regimen = fit.target_regimen if fit else None
        # A level that cannot be fitted still says more than the population does.
        if not (fit or self._last_level) and (model := self._model([])):
            regimen = regimen_for(model.typical_clearance_now, model.body.weight, settings)
        if regimen is None:
            why = f": febris has no dose {self._kidney.state}" if not self._kidney.body else ""
            return None, f"by levels. Ask pharmacy{why}."
        text = f"{regimen} for an AUC24 of {settings.auc_low:g} to {settings.auc_high:g}"
        if not (fit and fit.levels):
            text += ", until a level is known"
        elif regimen != fit.regimen and self._is_high_trough(Level(0, fit.level.mean)):
            text += f", once the level is under {self._highest_trough:g} mg/L"
        return regimen, f"{text}."

    def is_peak(self, hours: float, value: float) -> bool:
        """Whether a level, so many hours from now, came too soon after a dose to be a trough."""
        soon = self._settings.peak_hours if value <= self._settings.highest_peak else 0
        timed = (dose for dose in self._doses if dose.mg or not dose.is_scheduled)
        return any(0 < hours - dose.start <= soon for dose in timed if dose.length <= soon)

    def problem(self) -> DoseProblem | None:
        """With the course that is running."""
        fit, level = self.fit, self._last_level
        if fit and fit.regimen and not fit.is_misfit and (level is None or level in fit.levels):
            return self.problem_with(fit.regimen)
        return self._level_problem(level) if level and not self._was_changed(level) else None

    def problem_with(self, regimen: DoseRegimen) -> DoseProblem | None:
        """Without a level, the whole interval must lie outside the range. With one, four fifths of
        the chance must, or the estimate and the last level must agree."""
        settings, fit = self._settings, self.fit
        if not (fit or self._last_level):  # It is drafted, and the population is all that is known.
            fit = self._fitted([Dose(-1e-3, regimen.mg)], regimen)
        if fit is None or fit.is_misfit:
            return None
        mean, low, high = auc24 = fit.auc24_on(regimen)
        if fit.levels:
            spread = max((high / mean) ** _FOUR_IN_FIVE, _MARGIN)
            last = self._last_level if regimen == self.regimen else None
            last = None if last and self._was_changed(last) else last
            low = mean if last and self._is_high_trough(last) else mean / spread
            high = mean if last and last.value < settings.level_low else mean * spread
        if low <= settings.auc_high and high >= settings.auc_low:
            return None
        verdict = "high" if low > settings.auc_high else "low"
        text = f"Vancomycin {regimen} is {verdict}: its AUC24 would be {auc24} mg·h/L."
        better, words = self.advised
        text += f" Consider {words}" if better else " Ask pharmacy."
        return DoseProblem(VANCOMYCIN, f"dose_{verdict}", text, MODEL)

    def _was_changed(self, level: Level) -> bool:
        """Whether the amount has been changed since this level."""
        before = [dose.mg for dose in self._doses if dose.start < level.time]
        if not (before and before[-1] and self.regimen) or self.regimen.is_continuous:
            return False
        return self.regimen.mg != before[-1]

    def _is_high_trough(self, level: Level) -> bool:
        return level.value > self._highest_trough and not self.is_peak(*level)

    @cached_property
    def _highest_trough(self) -> float:
        rows = thresholds_of(VANCOMYCIN, self._patient.site)
        sex = self._patient.statics.sex
        return min((row.limit(sex) for row in rows if row.effect == "level"), default=np.inf)

    @cached_property
    def _last_level(self) -> Level | None:
        levels = self._levels("vancomycin_level")
        return levels[-1] if levels and levels[-1].time > -_LEVEL_STANDS else None

    def _level_problem(self, level: Level) -> DoseProblem | None:
        settings, ago = self._settings, timedelta(hours=-level.time)
        text = f"Vancomycin level was {level.value:g} mg/L {duration(ago)} ago"
        if self.regimen and self._is_high_trough(level):
            text += f": {self.regimen} is probably too high. Ask pharmacy."
            return DoseProblem(VANCOMYCIN, "dose_high", text, _BY_LEVEL)
        # Where each dose is ordered by a level, a later dose is the answer to it.
        is_answered = any(d.start > level.time and not d.is_scheduled for d in self._doses)
        began = self._course.start if self._course else self._patient.moment
        is_early = self._patient.moment - ago - began < timedelta(days=1)
        if level.value < settings.level_low and not is_early and (self.regimen or not is_answered):
            text += f", under {settings.level_low:g}: the dose is probably too low. Ask pharmacy."
            return DoseProblem(VANCOMYCIN, "dose_low", text, _BY_LEVEL)
        return None
