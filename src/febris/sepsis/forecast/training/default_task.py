"""Training the default ensemble, from windows that begin at any hour."""

from collections.abc import Iterator

import numpy as np

from febris.sepsis.forecast.networks.arrays import Array
from febris.sepsis.forecast.networks.default import DefaultNetwork
from febris.sepsis.forecast.networks.layers import Outlook, Weights
from febris.sepsis.forecast.settings import Settings
from febris.sepsis.forecast.training.batches import Batch, Stays
from febris.sepsis.forecast.training.descent import Task
from febris.sepsis.forecast.training.objective import (
    Luck,
    Prior,
    forecast_error,
    observed_targets,
    training_loss,
)
from febris.sepsis.timeline import Indices
from febris.site import Site

_ROWS_PER_WINDOW = 16
_LEAST_STEPS = 20  # in an epoch, so that a small cohort is not stopped before it has learned


def default_task(train: Stays, validation: Stays, settings: Settings, site: Site) -> Task:
    lengths = np.concatenate([stays.last + 1 - stays.first for stays in (train, validation)])
    size = int(max(min(settings.batch_size, len(train)) * lengths.mean(), lengths.max()))
    share, prior = train.measured_share, Prior.of(train, site)

    def batch(stays: Stays, rows: Indices, rng: np.random.Generator) -> tuple[Batch, Luck]:
        count = -(-size // _ROWS_PER_WINDOW)
        decisions = stays.draw(rows, count, settings.start_weight, rng)
        through_switches = settings.adjustment in ("none", "balancing")
        windows = stays.windows(decisions, settings.start_weight, through_switches)
        return stays.batch(rows, size, windows), Luck.draw(count, rng)

    def batches(member: int, rng: np.random.Generator) -> Iterator[tuple[Batch, Luck]]:
        own = train.share_of(member, settings)
        passes = int(np.ceil(_LEAST_STEPS * size / len(train.stay)))
        order = np.concatenate([rng.permutation(own) for _ in range(passes)])
        return (batch(train, rows, rng) for rows in train.packs(order, size))

    def loss(weights: Weights, drawn: tuple[Batch, Luck]) -> Array:
        network = DefaultNetwork(train.design, weights)
        return training_loss(network, *drawn, settings, share, prior)

    rng = np.random.default_rng(settings.seed)
    packs = list(validation.packs(np.arange(len(validation)), size))
    held_out = [batch(validation, rows, rng)[0] for rows in packs]

    def validate(members: Weights) -> float:
        """The error of the members' mean forecast, on what was seen."""
        network, errors = DefaultNetwork(train.design, members), []
        for path, windows in held_out:
            states, now = network.encode(path)[:, windows.row], path.values[windows.row]
            outlooks = network.decode(states, now, np.s_[:], windows.regimen)
            outlook = Outlook(*(part.mean(axis=0) for part in outlooks))
            errors.append(forecast_error(outlook, observed_targets(windows), share))
        return float(np.average(errors, weights=[len(rows) for rows in packs]))

    return Task("model", loss, batches, validate, pace={"effect.prior": 0})
