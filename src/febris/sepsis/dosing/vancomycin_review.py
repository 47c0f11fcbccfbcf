"""What to say of one patient's vancomycin: by the fit where there is one, and else by a level."""

from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from febris.display.prose import counted, duration
from febris.sepsis.dosing.kidney_function import KidneyFunction
from febris.sepsis.dosing.regimens import (
    Dose,
    DoseProblem,
    DoseRegimen,
    doses_given,
    present_regimen,
    recent_entries,
)
from febris.sepsis.dosing.settings import dosing_settings
from febris.sepsis.dosing.vancomycin import (
    MODEL,
    Level,
    VancomycinFit,
    fit_vancomycin,
    measured_levels,
    regimen_for,
    vancomycin_model,
)
from febris.sepsis.formulary.thresholds import thresholds_of
from febris.sepsis.patient.courses import Course
from febris.sepsis.patient.history import Snapshot

VANCOMYCIN = "vancomycin"
_BY_LEVEL = "The trough range of vancomycin guidelines"
_FOUR_IN_FIVE = 0.842 / 1.645  # of a 90% bound's distance from the middle
_MARGIN = 1.1  # An AUC that was fitted to levels must be this far outside the range.
_LEVEL_STANDS, _DOSE_STANDS = 36, 72  # hours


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
        return fit_vancomycin(self._patient, self._kidney, self._doses, self.regimen)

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
        if fit.is_on_schedule:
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
        model = not (fit or self._last_level) and vancomycin_model(self._patient, self._kidney, [])
        if model:
            clearance = float(model.typical_clearance(np.zeros(1))[0])
            regimen = regimen_for(clearance, model.body.weight, settings)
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
        settings = self._settings
        fit = self.fit
        if not (fit or self._last_level):  # It is drafted, and the population is all that is known.
            fit = fit_vancomycin(self._patient, self._kidney, [Dose(-1e-3, regimen.mg)], regimen)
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
        levels = measured_levels(self._patient)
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
