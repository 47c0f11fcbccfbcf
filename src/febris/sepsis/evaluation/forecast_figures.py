"""The patients whom a model has not seen, and every figure about its forecasts of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from febris.display.console import warn
from febris.errors import InputError
from febris.events.vocabulary.variables import variables
from febris.sepsis.cohort import Cohort
from febris.sepsis.cohort.split import split_patients
from febris.sepsis.evaluation.accuracy import MODEL, Errors, accuracy, against_model, subgroups_of
from febris.sepsis.evaluation.baselines import BoostedTrees, CarryForward
from febris.sepsis.evaluation.bootstrap import Indices, Json, shuffled
from febris.sepsis.evaluation.onsets import Kept
from febris.sepsis.evaluation.risk_figures import death_calibration, injury_figures
from febris.sepsis.evaluation.rivals import RivalForecaster, rival_means
from febris.sepsis.evaluation.side_effects import side_effects
from febris.sepsis.evaluation.windows import Windows
from febris.sepsis.forecast import Model
from febris.sepsis.forecaster import ForecastBatch, Regimen
from febris.sepsis.injuries import INJURIES
from febris.sepsis.timeline import OUTCOMES, Floats, Layout, Timeline

_FEW_DRUGS = 3
_MOST_REGIMENS = 24
TREE_FOLDS = 3
_FEWEST_TO_FIT = 3  # one for each side of the trees' own split
_DECISIONS_AT_ONCE = 4096


class ForecastTest:
    def __init__(self, cohort: Cohort, model: Model, most_patients: int, seed: int) -> None:
        self.model, self.seed, self.regimens = model, seed, _regimens(model)
        self.whole = [timeline for timeline in cohort.timelines(model.layout) if len(timeline) > 1]
        self.held_out, self.is_own = model.held_out(self.whole)
        if self.is_own:
            # The trees split the cohort as it is now, which may not be as the model saw it.
            unseen_by_trees = set(split_patients(self.whole, model.settings.seed).test)
            self.held_out = [timeline for timeline in self.held_out if timeline in unseen_by_trees]
        if not self.held_out:
            raise InputError(
                f"{cohort.path} has no stay to evaluate the model on. 'febris sepsis prepare' "
                "prints why stays were left out."
            )
        self.may_overlap = not self.is_own and cohort.source == model.provenance.source
        if self.may_overlap:
            warn(
                f"this is not the cohort that the model was trained on, but both come from "
                f"{cohort.source}. If they share patients, the results flatter the model."
            )
        self.unseen = {timeline.subject_id for timeline in self.held_out}
        self.subjects = set(shuffled(self.unseen, seed)[:most_patients])
        self.evaluated = [one for one in self.held_out if one.subject_id in self.subjects]

    def steps(self) -> list[Kept]:
        return [
            ("With a timeline for this model", len(self.whole), "left out by the steps above"),
            ("Unseen by the model", len(self.held_out), "used to train, stop or calibrate it"),
            ("Forecasts evaluated", len(self.evaluated), "not in the random sample"),
        ]

    def patients(self) -> Json:
        return {
            "is_training_cohort": self.is_own,
            "may_share_patients": self.may_overlap,
            "held_out_patients": len(self.unseen),
            "patients": len(self.subjects),
            "stays": len(self.evaluated),
        } | _lacking(self.whole, self.model)

    def figures(self, rivals: Mapping[str, RivalForecaster]) -> Json:
        model, layout, seed = self.model, self.model.layout, self.seed
        windows = Windows.of(self.evaluated, layout, self.regimens)
        asked = self.evaluated, windows, self.regimens
        forecasts = factual(model, *asked)
        if self.is_own:
            # With the model's seed they are given its very training and validation patients.
            trees = factual(BoostedTrees.fit(self.whole, layout, model.settings.seed), *asked).mean
        else:
            trees = cross_fitted_trees(self.whole, layout, *asked, seed)
        means = {
            MODEL: forecasts.mean,
            "carry_forward": factual(CarryForward(layout), *asked).mean,
            "boosted_trees": trees,
        }
        subgroups, band = subgroups_of(*asked), (forecasts.low, forecasts.high)
        entered = {name: rival_means(name, rival, *asked) for name, rival in rivals.items()}
        return {
            "model": asdict(model.provenance)
            | {"variables": layout.variables, "log_scale": model.settings.log_scale},
            "windows": windows.summary(),
            "outcomes": {
                code: {"label": variables()[code].label, "unit": variables()[code].unit}
                | accuracy(Errors.of(windows, index, means, *band), subgroups, seed)
                | {
                    # Each by itself, so that its gaps leave the other figures as they are.
                    "rivals": {
                        name: against_model(
                            Errors.of(windows, index, {MODEL: forecasts.mean, name: mean}, *band),
                            name,
                            seed,
                        )
                        for name, mean in entered.items()
                    }
                }
                for index, code in enumerate(OUTCOMES)
            },
            "death": death_calibration(windows, forecasts.death, seed),
            "risks": injury_figures(model, self.evaluated, windows, forecasts.risks, seed),
            "side_effects": side_effects(model, self.evaluated, seed),
        }


def _regimens(model: Model) -> list[Regimen]:
    """Each drug and pair of a small formulary; else those that most training patients had."""
    drugs = model.layout.drugs
    if 0 < len(drugs) <= _FEW_DRUGS:
        return [*combinations(drugs, 1), *combinations(drugs, 2)]
    return sorted(model.design.regimens, key=model.patients_on, reverse=True)[:_MOST_REGIMENS]


def _lacking(timelines: Sequence[Timeline], model: Model) -> Json:
    measured = np.any([np.isfinite(each.inputs).any(axis=0) for each in timelines], axis=0)
    given = np.any([each.treatment.any(axis=0) for each in timelines], axis=0)
    return {
        "variables_lacking": np.array(model.layout.variables)[~measured].tolist(),
        "drugs_lacking": np.array(model.layout.drugs)[~given].tolist(),
    }


class Method(Protocol):
    def forecast_many(
        self, timelines: Sequence[Timeline], decisions: Indices, regimens: Sequence[Regimen]
    ) -> ForecastBatch: ...


class Factual(NamedTuple):
    mean: Floats  # [window, hour ahead, outcome]
    low: Floats
    high: Floats
    death: Floats  # [window]: by the horizon
    risks: Floats  # [window, injury]


def factual(
    method: Method, timelines: Sequence[Timeline], windows: Windows, regimens: Sequence[Regimen]
) -> Factual:
    mean, low, high = np.empty((3, *windows.charted.shape), np.float32)
    risks = np.empty((len(windows), len(INJURIES)), np.float32)
    forecasts = Factual(mean, low, high, np.empty(len(windows), np.float32), risks)
    for chosen in _batches(windows):
        regimen = regimens[windows.regimen[chosen[0]]]
        batch = method.forecast_many(*windows[chosen].decisions(timelines), [regimen])
        parts = batch.mean, batch.low, batch.high, batch.death[..., -1], batch.risks
        for whole, part in zip(forecasts, parts, strict=True):
            whole[chosen] = part[:, 0]
    return forecasts


def _batches(windows: Windows) -> Iterator[Indices]:
    for regimen in np.unique(windows.regimen):
        chosen = np.flatnonzero(windows.regimen == regimen)
        yield from np.split(chosen, range(_DECISIONS_AT_ONCE, len(chosen), _DECISIONS_AT_ONCE))


def cross_fitted_trees(
    cohort: Sequence[Timeline],
    layout: Layout,
    evaluated: Sequence[Timeline],
    windows: Windows,
    regimens: Sequence[Regimen],
    seed: int,
) -> Floats:
    """Each patient's mean forecast from trees that were fitted to the cohort without them."""
    mean = np.full_like(windows.charted, np.nan)
    patients = np.random.default_rng(seed).permutation(np.unique(windows.patient))
    for fold in np.array_split(patients, TREE_FOLDS):
        chosen = np.isin(windows.patient, fold)
        left_out = {evaluated[stay].subject_id for stay in windows.stay[chosen]}
        others = [timeline for timeline in cohort if timeline.subject_id not in left_out]
        if len({timeline.subject_id for timeline in others}) < _FEWEST_TO_FIT:
            return np.full_like(mean, np.nan)
        if left_out:
            trees = BoostedTrees.fit(others, layout, seed)
            mean[chosen] = factual(trees, evaluated, windows[chosen], regimens).mean
    return mean
