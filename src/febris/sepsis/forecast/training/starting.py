"""Where training starts: a network's design, and its first weights, fresh or another model's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from febris.errors import InputError
from febris.sepsis.cohort.layouts import typical_spectra
from febris.sepsis.forecast.design import Design
from febris.sepsis.forecast.model import Model
from febris.sepsis.forecast.networks import NETWORKS
from febris.sepsis.forecast.networks.layers import Plan, Weights, random_weights
from febris.sepsis.forecast.networks.paper import LATENT, PaperNetwork
from febris.sepsis.forecast.path import EXPOSURES
from febris.sepsis.forecast.scaling import Scaling
from febris.sepsis.forecast.settings import Settings
from febris.sepsis.forecast.training.batches import REPORTED_WITHIN, Stays
from febris.sepsis.forecaster import Regimen
from febris.sepsis.timeline import STATICS, Floats, Indices, Layout, Timeline
from febris.site import Site

_MOST_REGIMENS = 64  # Any other gets the share of patients who had it as its propensity.
_MOST_CLASSES = 24
# How the values have moved is left to the encoder.
_OF_PATIENT = (
    "value",
    "count",
    "recency",
    "regimen_age",
    "stay_age",
    "static",
    "fact",
    "joint_chance",
)
_OF_DRUG = ("running", "covers", "misses", "covered_earlier", "chance", *EXPOSURES, "response")
_PRIOR_C = 0.7
_LOG_ODDS_UNSEEN = -3
_RISKS = ("fact:", "covered_earlier:", "chance:")
# The antibiogram is asked about so many patients, and each answer is worth so many cultures.
_ASKED, _WORTH = 2500, 2
_NEWTON_STEPS, _RIDGE = 20, 0.01


def design_for(settings: Settings, layout: Layout, patients_on: Counter[Regimen]) -> Design:
    regimens = tuple(regimen for regimen, _ in patients_on.most_common(_MOST_REGIMENS))
    if settings.preset == "paper":
        summaries = ("value", "tally", "time", "static"), ("running", "hours_running")
        return Design("paper", layout, *summaries, regimens, LATENT)
    classes = min(_MOST_CLASSES, max(8, 3 * len(layout.drugs)))

    return Design(
        "default", layout, _OF_PATIENT, _OF_DRUG, regimens, settings.memory, settings.width, classes
    )


def adapted(
    start: Model, design: Design, scaling: Scaling, train: Sequence[Timeline], settings: Settings
) -> tuple[Design, Scaling]:
    """The design and scaling under which another model's weights keep their meaning."""
    old = start.design
    if "paper" in (old.network, design.network):
        raise InputError("--from adapts a default model, and the paper's preset has no such step.")
    summaries: dict[str, Any] = {
        name: tuple(dict.fromkeys(getattr(design, name) + getattr(old, name)))
        for name in ("of_patient", "of_drug")
    }
    columns = [(*each.layout.variables, *STATICS) for each in (design, old)]
    scaling = scaling.as_in(start.scaling, *columns).with_neighbours(train, settings.seed)
    return replace(
        design, state=old.state, width=old.width, classes=old.classes, **summaries
    ), scaling


def starting_weights(
    train: Stays, settings: Settings, site: Site, start: Model | None
) -> list[Weights]:
    design, rng = train.design, np.random.default_rng(settings.seed)
    if design.network == "paper":
        return [PaperNetwork.first_weights(design, rng)]
    plan, members = NETWORKS[design.network].plan(design), []
    found = train.cover[np.minimum(train.first + REPORTED_WITHIN, train.last)].astype(np.float32)
    spectra = class_spectra(found, design, site)
    # A channel that never varies here would keep its random weights, and mislead elsewhere.
    is_constant = np.ptp(train.path.values, axis=0) == 0
    for member in range(settings.members):
        own = train.share_of(member, settings)
        first = train.first[own]
        later = np.minimum(first + rng.integers(REPORTED_WITHIN, size=len(own)), train.last[own])
        channels = train.path.values
        prior = class_prior(channels[first], channels[later], found[own], spectra, design)
        weights = random_weights(plan, rng)
        for name, parameter in plan.items():
            if parameter.axes[0] == design.channels:
                weights[name][is_constant] = 0
        weights["effect.spectrum"][: len(spectra)] *= 0.2
        weights["effect.spectrum"][: len(spectra)] += 0.6 * spectra
        weights["effect.prior"], weights["effect.belief.bias"][: design.classes] = prior
        # With an antibiogram, the reports are already in each drug's chance.
        weights["effect.culture_gain"][:] = 0 if design.layout.antibiogram else 1
        weights["effect.delay"][:] = 1  # On the decoder's clock, an effect that grows evenly.
        if start:
            _take_over(weights, plan, start, member)
        members.append(weights)
    return members


def _take_over(weights: Weights, plan: Plan, start: Model, member: int) -> None:
    """Copy every weight whose labels both networks have. An input that is new starts unheard."""
    old_plan = NETWORKS[start.design.network].plan(start.design)
    for name, parameter in plan.items():
        old = start.members[name][member % start.settings.members]
        shared = [
            [
                (place, old_axis.index(label))
                for place, label in enumerate(axis)
                if label in old_axis
            ]
            for axis, old_axis in zip(parameter.axes, old_plan[name].axes, strict=True)
        ]
        if name != "effect.spectrum":
            weights[name][:] = 0
        if all(shared):
            here, there = zip(*(np.transpose(pairs) for pairs in shared), strict=True)
            weights[name][np.ix_(*here)] = old[np.ix_(*there)]


def class_spectra(found: Floats, design: Design, site: Site) -> Floats:
    """By [class, drug], from -1 to 1: the commonest patterns of cover among the training patients'
    cultures, with one more of each typical pathogen."""
    typical = typical_spectra(design.layout.stand_ins, site)
    patterns = np.vstack([np.where(found[found.all(axis=1)] == 1, 1, -1), typical])
    patterns, counts = np.unique(patterns, axis=0, return_counts=True)
    return patterns[np.argsort(-counts, kind="stable")[: design.classes]].astype(np.float32)


def class_prior(
    starts: Floats, later: Floats, found: Floats, spectra: Floats, design: Design
) -> tuple[Floats, Floats]:
    """Each class's log odds from what is known: weights [channel, class], and biases.

    Few cultures inform it, and a regression to convergence uses them better than descent does. It
    learns too from the antibiogram's chances, at `starts` and `later`, as the reports arrive.
    """
    weights = np.zeros((len(design.channels), design.classes), np.float32)
    biases = np.full(design.classes, _LOG_ODDS_UNSEEN, np.float32)
    if (classes := len(spectra)) <= 2:
        return weights, biases
    is_known = found.any(axis=1)
    labels = (np.where(found[is_known] == 1, 1, -1) @ spectra.T).argmax(axis=1)
    # One imagined patient, an average one, has each class.
    rows = np.vstack([starts[is_known], np.tile(starts.mean(axis=0), (classes, 1))])
    labels = np.append(labels, np.arange(classes))
    worth = np.ones(len(rows))
    if design.layout.antibiogram:
        asked = np.vstack([starts[:_ASKED], later[is_known][:_ASKED]])
        chances = expit(asked[:, design.by_drug("chance")])
        shares = shares_with_cover(np.bincount(labels), spectra > 0, chances)
        rows = np.vstack([rows, asked.repeat(classes, axis=0)])
        labels = np.append(labels, np.tile(np.arange(classes), len(asked)))
        worth = np.append(worth, _WORTH * shares)
    inputs = [place for place, name in enumerate(design.channels) if name.startswith(_RISKS)]
    fit = LogisticRegression(C=_PRIOR_C, max_iter=1000, tol=1e-3)
    fit.fit(rows[:, inputs], labels, sample_weight=worth)
    weights[inputs, :classes], biases[:classes] = fit.coef_.T, fit.intercept_
    return weights, biases


def shares_with_cover(counts: Indices, works: NDArray[np.bool_], chances: Floats) -> Floats:
    """By [patient, class]: the shares nearest to `counts` that give each drug its chance."""
    tilt, ridge = np.zeros(chances.shape), _RIDGE * np.eye(chances.shape[1])
    for _ in range(_NEWTON_STEPS):
        shares: Floats = softmax(np.log(counts) + tilt @ works.T, axis=1)
        cover = shares @ works
        together = (shares[:, None] * works.T) @ works
        curvature = together - cover[:, :, None] * cover[:, None] + ridge
        miss = chances - cover - _RIDGE * tilt
        tilt += np.linalg.solve(curvature, miss[..., None])[..., 0].clip(-1, 1)
    return shares
