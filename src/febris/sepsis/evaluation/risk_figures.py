"""Forecast against observed death, kidney injury and liver injury within the horizon."""

from collections.abc import Sequence

import numpy as np

from febris.sepsis.evaluation.bootstrap import (
    FEWEST_PATIENTS,
    Bootstrap,
    Indices,
    Json,
    Numbers,
    plain,
)
from febris.sepsis.evaluation.windows import Windows
from febris.sepsis.forecast.risks import auroc_with_resamples
from febris.sepsis.forecaster import Forecaster
from febris.sepsis.injuries import INJURY_RISES, injuries_after
from febris.sepsis.timeline import HORIZON, OUTCOMES, Floats, Timeline, last_known

RISK_GROUPS = 5
FEWEST_DEATHS = 5  # With fewer, a percentile interval is far too narrow.


def death_calibration(windows: Windows, risk: Floats, seed: int) -> Json:
    """All windows together, and equal groups of them by forecast risk."""
    groups = np.array_split(np.argsort(risk, kind="stable"), RISK_GROUPS)
    compared = [_deaths(windows[group], risk[group], seed) for group in groups]
    return {
        "fewest_deaths": FEWEST_DEATHS,
        "all": _deaths(windows, risk, seed),
        "groups": [group for group in compared if group["patients"] >= FEWEST_PATIENTS],
    }


def _deaths(windows: Windows, risk: Floats, seed: int) -> Json:
    ahead, length = np.arange(1, HORIZON + 1), windows.length[:, None]
    columns = {
        "risk": risk,
        "followed": ahead <= length,
        "died": (ahead == length) & windows.died[:, None],
        "discharged": (ahead == length) & windows.discharged[:, None],
    }
    bootstrap = Bootstrap(windows.patient, columns, seed)
    observed = bootstrap.estimate(_incidence)
    ratio = bootstrap.estimate(lambda totals: _incidence(totals) * totals["rows"] / totals["risk"])
    deaths = len(np.unique(windows.patient[windows.died]))
    if deaths < FEWEST_DEATHS:
        observed["low"] = observed["high"] = ratio["low"] = ratio["high"] = None
    return {
        "patients": bootstrap.patients,
        "deaths": deaths,
        "forecast": plain(risk.mean() if len(risk) else np.nan),
        "observed": observed,
        "observed_over_forecast": ratio,
    }


def _incidence(totals: dict[str, Numbers]) -> Numbers:
    """Aalen-Johansen: discharge competes with death, and any other end of a window censors."""
    followed = np.maximum(totals["followed"], 1)
    dying, leaving = totals["died"] / followed, totals["discharged"] / followed
    still_in_unit = np.cumprod(1 - dying - leaving, axis=1)
    incidence = dying[:, 0] + (still_in_unit[:, :-1] * dying[:, 1:]).sum(axis=1)
    return np.where(totals["rows"] > 0, incidence, np.nan)


def injury_figures(
    model: Forecaster, timelines: Sequence[Timeline], windows: Windows, risks: Floats, seed: int
) -> Json:
    """`risks` is by [window, injury]. An injury counts even if the regimen had been changed."""
    injured, last = np.empty_like(risks), np.empty((len(windows), len(OUTCOMES)))
    for stay in np.unique(windows.stay):
        own, timeline = windows.stay == stay, timelines[stay]
        injured[own] = injuries_after(timeline, windows.hour[own])
        last[own] = last_known(timeline.inputs[:, : len(OUTCOMES)])[windows.hour[own]]
    figures = {}
    for column, (injury, rises) in enumerate(INJURY_RISES.items()):
        known = ~np.isnan(injured[:, column] + risks[:, column])
        # What a glance at the chart gives: the last value, against the level that counts.
        levels = [last[known, OUTCOMES.index(r.outcome)] / (r.at_least or 1) for r in rises]
        patient, risk, had = windows.patient[known], risks[known, column], injured[known, column]
        groups = np.array_split(np.argsort(risk, kind="stable"), RISK_GROUPS)
        compared = [_injuries(patient[group], risk[group], had[group], seed) for group in groups]
        figures[injury] = {
            "may_warn": model.discriminates(injury),
            "auroc": _auroc(risk, had, patient, seed),
            "auroc_of_last_value": _auroc(np.fmax.reduce(levels), had, patient, seed),
            "all": _injuries(patient, risk, had, seed),
            "groups": [group for group in compared if group["patients"] >= FEWEST_PATIENTS],
        }
    return figures


def _auroc(score: Floats, injured: Floats, patient: Indices, seed: int) -> Json | None:
    if min(len(set(patient[injured == side])) for side in (0, 1)) < FEWEST_PATIENTS:
        return None
    value, *resampled = auroc_with_resamples(score, injured, patient, seed)
    low, high = np.quantile(resampled, [0.025, 0.975])
    return {"value": plain(value), "low": plain(low), "high": plain(high)}


def _injuries(patient: Indices, risk: Floats, injured: Floats, seed: int) -> Json:
    bootstrap = Bootstrap(patient, {"risk": risk, "injured": injured}, seed)
    return {
        "patients": bootstrap.patients,
        "injured": len(np.unique(patient[injured == 1])),
        "forecast": bootstrap.mean("risk")["value"],
        "observed": bootstrap.share("injured"),
    }
