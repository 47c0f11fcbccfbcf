"""What the default network is trained to do: iterated-regression g-computation.

A window follows a patient while the regimen is kept. Dropping its remaining hours would keep only
the patients whom doctors chose not to switch or discharge. So those hours take their target from
the network's own forecast for that same regimen, made at the last hour followed, when all that the
doctors acted on was known. Forecasts from later hours thus correct those from earlier ones.

The pathogen is there from the start, and only named later. So the belief is taught to foresee the
cultures, and the effect of cover is mostly learned in hindsight, from what they went on to show.
"""

from typing import NamedTuple, Self

import numpy as np

from febris.sepsis.forecast.intervals import NORMAL_TAIL
from febris.sepsis.forecast.networks.arrays import Array, fixed, library, log_softmax
from febris.sepsis.forecast.networks.default import DefaultNetwork
from febris.sepsis.forecast.networks.layers import Outlook
from febris.sepsis.forecast.networks.paper import BALANCING_WEIGHT
from febris.sepsis.forecast.settings import Settings
from febris.sepsis.forecast.training.batches import Batch, Stays, TrainingWindows
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.timeline import HORIZON, OUTCOMES, Floats
from febris.site import Site

TAIL = 0.05
_OUTCOME_WEIGHTS = np.array([1, 1, 0.4, 0.4], np.float32)
# Past this many spreads an error counts by its size, not its square. Regimens are ranked by
# mean SOFA, but a laboratory value has wild jumps that would drown what is usual.
_ROBUST_BEYOND = np.array([np.inf, 0.4, 0.2, 0.2], np.float32)
_DEATH_WEIGHT = 0.5
_REPORT_WEIGHT = 0.2
_HINDSIGHT_SHARE = 0.75
# Errors a few hours ahead are small, and with equal weights they would hardly be learned from.
_HOUR_WEIGHTS = (1 + 8 / np.arange(1, HORIZON + 1, dtype=np.float32)) / 1.25
# Small, so that these side tasks do not pull the shared layers away from the mean.
_INTERVAL_WEIGHT = 0.2
_PRESCRIBING_WEIGHT = 0.03
_FULLY_PENALISED = 2400  # stays. The penalties are a prior, so they fade in a larger cohort.
_RISK_LASSO = 0.002
_BELIEF_RIDGE = 0.02
_UNREPORTED_RIDGE = 0.001
# A drug that few patients had is thus judged by its chance of cover, and not by their luck.
# Each is given for few drugs and for many, among which patients are spread more thinly.
_FEW_TO_MANY_DRUGS = (3, 12)
_DRUG_PENALTIES = {
    "lethality": (0.002, 0.006),
    "potency": (0, 0.0002),
    "potency by patient": (0, 0.002),
    "direct": (0, 0.0003),
}


class Targets(NamedTuple):
    mean: Array  # [window, hour, outcome]
    draw: Array  # the same, with the noise of a charted value where `mean` is a forecast
    weight: Array
    dead: Array  # [window, hour]
    dead_weight: Array


def observed_targets(windows: TrainingWindows) -> Targets:
    """Only what was seen."""
    xp = library(windows.outcomes)
    seen = ~xp.isnan(windows.outcomes)
    values = xp.where(seen, windows.outcomes, 0)
    hour = np.arange(1, HORIZON + 1)
    followed, died = windows.followed[:, None], windows.died[:, None]
    flags = seen, died & (hour >= followed), died | (hour <= followed)
    return Targets(values, values, *(each.astype(np.float32) for each in flags))


def completed_targets(
    windows: TrainingWindows, later: Outlook, measured_share: Floats, noise: Array
) -> Targets:
    """What was seen, continued by `later`, the outlook from each window's last hour followed.

    `noise` is standard normal, by [window, 1, outcome].
    """
    xp, seen = library(windows.outcomes), observed_targets(windows)
    beyond = np.arange(HORIZON) - windows.followed[:, None]
    later = Outlook(
        *(part[np.arange(len(beyond))[:, None], xp.maximum(beyond, 0)] for part in later)
    )
    continued = (beyond >= 0) & ~windows.died[:, None]
    survival = xp.exp(-later.hazard)
    draw = later.mean + noise / NORMAL_TAIL * xp.where(noise < 0, later.below, later.above)
    return Targets(
        mean=xp.where(continued[..., None], later.mean, seen.mean),
        draw=xp.where(continued[..., None], draw, seen.draw),
        # A forecast hour weighs what a followed hour does on average, however rare the lab.
        weight=xp.where(continued[..., None], survival[..., None] * measured_share, seen.weight),
        dead=xp.where(continued, 1 - survival, seen.dead),
        dead_weight=xp.ones_like(seen.dead),
    )


def forecast_error(outlook: Outlook, targets: Targets, measured_share: Floats) -> Array:
    xp = library(outlook.mean)
    weight = targets.weight * (_OUTCOME_WEIGHTS / np.maximum(measured_share, 0.01))
    squared = (outlook.mean - targets.mean) ** 2
    error = (weight * 2 * squared / (1 + xp.sqrt(1 + squared / _ROBUST_BEYOND**2))).sum(axis=-1)
    log_dead = xp.log(-xp.expm1(-outlook.hazard) + 1e-9)
    surprise = (1 - targets.dead) * outlook.hazard - targets.dead * log_dead
    return xp.mean(_HOUR_WEIGHTS * (error + _DEATH_WEIGHT * targets.dead_weight * surprise))


def _interval_error(outlook: Outlook, targets: Targets, measured_share: Floats) -> Array:
    xp, residual = library(outlook.mean), targets.draw - fixed(outlook.mean)

    def pinball(miss: Array) -> Array:
        return xp.maximum((1 - TAIL) * miss, -TAIL * miss)

    error = pinball(residual - outlook.above) + pinball(-residual - outlook.below)
    return xp.mean(error * targets.weight / np.maximum(measured_share, 0.01)) / 2


def _with_reports(network: DefaultNetwork, log_belief: Array, cover_found: Array) -> Array:
    """[window, class]: the log chance of the class together with what the cultures showed."""
    xp, log_odds = network.xp, network.reported_log_odds()
    is_known = (cover_found != 0).astype(np.float32)
    by_class = xp.maximum(cover_found, 0) @ log_odds.T - is_known @ xp.logaddexp(log_odds, 0).T
    return log_belief + by_class


def _report_surprise(joint: Array) -> Array:
    """Minus the log of the sum over classes, which any one class's posterior gives away."""
    return (log_softmax(joint) - joint)[:, 0].mean()


def _prescribing_surprise(log_odds: Array, windows: TrainingWindows) -> Array:
    surprise = library(log_odds).logaddexp(log_odds, 0) - windows.given_soon * log_odds
    return (surprise * windows.rarity[:, None]).mean()


class Prior(NamedTuple):
    """What the weights are drawn toward, and how strongly."""

    weight: float
    # [drug, drug]: leaves of each drug's term what its breadth and toxicity do not explain. Only
    # that is shrunk, so a drug that few patients had is taken to be like others of its kind.
    unexplained: Floats

    @classmethod
    def of(cls, train: Stays, site: Site) -> Self:
        details = Formulary.of(site).details
        rows = map(details.get, train.design.layout.stand_ins)
        traits = [(1, row.breadth, row.toxicity) if row else (0, 0, 0) for row in rows]
        by_drug = np.array(traits, float).reshape(-1, 3)
        unexplained = np.eye(len(traits)) - by_drug @ np.linalg.pinv(by_drug)
        return cls(min(1, _FULLY_PENALISED / len(train)), unexplained.astype(np.float32))


def _penalty(
    network: DefaultNetwork, drive: Array, spread: Array, settings: Settings, prior: Prior
) -> Array:
    xp, weights = network.xp, network.weights
    # A group lasso, which drops a channel from all layers at once.
    entries = ("encoder.embed.weight", "encoder.jump", "present.weight")
    by_channel = sum((weights[name] ** 2).sum(axis=1) for name in entries)
    lethality = ("mortality.lethality.weight", "mortality.together")
    of_drugs = {
        "lethality": sum(xp.abs(weights[name]).sum() for name in lethality),
        "potency": (weights["effect.potency.bias"] ** 2).sum(),
        "potency by patient": (weights["effect.potency.weight"] ** 2).sum(),
        "direct": ((prior.unexplained @ weights["effect.direct.weight"]) ** 2).sum(),
    }
    drugs = len(network.design.layout.drugs)
    return prior.weight * (
        settings.sparsity * xp.sqrt(by_channel + 1e-6).sum()
        + settings.effect_penalty * (drive**2).sum(axis=-1).mean()
        + _RISK_LASSO * xp.sqrt((weights["effect.risk"] ** 2).sum(axis=1) + 1e-6) @ spread
        + _BELIEF_RIDGE * (weights["effect.belief.weight"][:, : network.design.classes] ** 2).sum()
        + _UNREPORTED_RIDGE * (weights["effect.unreported"] ** 2).sum()
        + sum(
            float(np.interp(drugs, _FEW_TO_MANY_DRUGS, _DRUG_PENALTIES[name])) * size
            for name, size in of_drugs.items()
        )
    )


class Luck(NamedTuple):
    """A batch's random draws."""

    noise: Array  # [window, 1, outcome], standard normal
    has_hindsight: Array  # [window]

    @classmethod
    def draw(cls, windows: int, rng: np.random.Generator) -> Self:
        noise = rng.standard_normal((windows, 1, len(OUTCOMES)), np.float32)
        # Not always, or a vague belief would come to mean a culture that stays negative.
        return cls(noise, rng.random(windows) < _HINDSIGHT_SHARE)


def training_loss(
    network: DefaultNetwork,
    batch: Batch,
    luck: Luck,
    settings: Settings,
    measured_share: Floats,
    prior: Prior,
) -> Array:
    path, windows = batch
    xp, states = network.xp, network.encode(path)
    has_hindsight = luck.has_hindsight & (windows.cover_found != 0).any(axis=1)

    def outlook_at(rows: Array) -> tuple[Outlook, Array, Array]:
        now = path.values[rows]
        context = network.context(states[rows], now)
        belief = network.log_belief(context, now)
        # The same culture is met in many windows, so the shared layers would learn it by heart.
        joint = _with_reports(network, network.log_belief(fixed(context), now), windows.cover_found)
        belief = xp.where(has_hindsight[:, None], fixed(log_softmax(joint)), belief)
        drive = network.drive(context, now, belief, np.s_[:], windows.regimen, has_hindsight)
        return network.outlook(context, now, windows.regimen, drive), drive.chosen, joint

    state, now = states[windows.row], path.values[windows.row]
    outlook, drive, joint = outlook_at(windows.row)
    targets = observed_targets(windows)
    if settings.adjustment == "g_computation":
        later = Outlook(*map(fixed, outlook_at(windows.row + windows.followed)[0]))
        targets = completed_targets(windows, later, measured_share, luck.noise)

    prescribing = _prescribing_surprise(network.propensity(state, now), windows)
    if settings.adjustment == "balancing":
        prescribing = -BALANCING_WEIGHT * prescribing / (1 + prescribing)
    else:
        prescribing *= _PRESCRIBING_WEIGHT
    return (
        forecast_error(outlook, targets, measured_share)
        + _INTERVAL_WEIGHT * _interval_error(outlook, targets, measured_share)
        + _REPORT_WEIGHT * _report_surprise(joint)
        + prescribing
        + _penalty(network, drive, now.std(axis=0) + 0.05, settings, prior)
    )
