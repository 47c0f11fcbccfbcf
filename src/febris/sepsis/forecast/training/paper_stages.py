"""The paper's two stages: the encoder forecasts one hour ahead, then the decoder 48 from it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from febris.sepsis.forecast.networks.arrays import Array
from febris.sepsis.forecast.networks.layers import Weights
from febris.sepsis.forecast.networks.paper import BALANCING_WEIGHT, PaperNetwork
from febris.sepsis.forecast.scaling import Scaling
from febris.sepsis.forecast.settings import Settings
from febris.sepsis.forecast.training.batches import Stays
from febris.sepsis.forecast.training.descent import Run, Task, descend, unstack
from febris.sepsis.timeline import HORIZON, OUTCOMES, Indices

_FIELD_PACE = 2  # over the number of a layer's inputs, as a factor on the learning rate
_LONGEST = 120  # rows of a stay that the paper trains on
_DECISIONS_PER_STAY = 15
_MOST_ROWS_KEPT = 16_000  # A larger batch recomputes each hour's activations, to stay under 1 GB.


class Sequences(NamedTuple):
    """Arrays [sequence, hour] of what is to be forecast, and what the forecast starts from."""

    start: Array
    outcomes: Array
    drugs: Array
    in_stay: Array


_Source = tuple[int, Callable[[Indices], Sequences]]  # a count of sequences, and a way to get them


def _sequences(stays: Stays, rows: Indices, hours: int, start: Array) -> Sequences:
    ahead = rows[:, None] + np.arange(1, hours + 1)
    last = stays.last[stays.stay[rows], None]
    within = np.minimum(ahead, last)
    return Sequences(start, stays.outcomes[within], stays.running(within), ahead <= last)


def _balanced_error(forecast: Array, probability: Array, batch: Sequences, labs: float) -> Array:
    """Masked squared errors, each laboratory value's with the weight `labs`, and the balancing."""
    _, outcomes, drugs, in_stay = batch
    seen = ~jnp.isnan(outcomes) & in_stay[..., None]
    squared = jnp.where(seen, forecast - jnp.nan_to_num(outcomes), 0) ** 2
    errors = squared.sum(axis=(0, 1)) / jnp.maximum(seen.sum(axis=(0, 1)), 1)
    return errors[0] + labs * errors[1:].sum() + balancing_loss(probability, drugs, in_stay)


def balancing_loss(probability: Array, drugs: Array, in_stay: Array) -> Array:
    """Lower, the worse the treatment is predicted.

    As in the authors' code, each hour's and drug's cross-entropy takes its softmax across the
    patients of the batch. That sum is large, so the softsign leaves very little gradient.
    """
    present = in_stay[..., None]
    log_share = jax.nn.log_softmax(jnp.where(present, probability, -1e9), axis=0)
    surprise = -jnp.where(present, drugs * log_share, 0).sum(axis=0)
    return BALANCING_WEIGHT * (1 - jax.nn.soft_sign(surprise).mean(where=present.any(axis=0)))


def _encoder_loss(network: PaperNetwork, batch: Sequences) -> Array:
    def hour(state: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        return network.hour(state, *ends)

    step = jax.checkpoint(hour) if batch.in_stay.size > _MOST_ROWS_KEPT else hour
    values = batch.start.swapaxes(0, 1)  # [hour, sequence, channel]
    _, ahead = jax.lax.scan(step, network.start(values[0]), (values[:-1], values[1:]))
    return _balanced_error(*network.read("encoder", ahead.swapaxes(0, 1)), batch, labs=1)


def _decoder_loss(network: PaperNetwork, batch: Sequences) -> Array:
    state, now = batch.start
    return _balanced_error(*network.unroll(state, now, batch.drugs[:, 0]), batch, labs=1 / 3)


def _task(
    name: str,
    network_loss: Callable[[PaperNetwork, Sequences], Array],
    source: Callable[[Stays], _Source],
    parts: tuple[Stays, Stays],
    batch_size: int,
) -> Task:
    (count, take), (held_out_count, take_held_out) = map(source, parts)

    def even_runs(order: Indices) -> Indices:
        runs = -(-len(order) // batch_size)
        return np.resize(order, (runs, -(-len(order) // runs)))

    def batches(_: int, rng: np.random.Generator) -> Iterator[Sequences]:
        return map(take, even_runs(rng.permutation(count)))

    def loss(weights: Weights, batch: Sequences) -> Array:
        return network_loss(PaperNetwork(parts[0].design, weights), batch)

    compiled = jax.jit(loss)

    def validate(members: Weights) -> float:
        error = partial(compiled, *unstack(members))
        return float(
            np.mean([error(take_held_out(r)) for r in even_runs(np.arange(held_out_count))])
        )

    # Adam moves every weight by about the same step, which through 30 wide layers is chaos.
    pace = {
        weight: _FIELD_PACE / parameter.shape[0]
        for weight, parameter in PaperNetwork.plan(parts[0].design).items()
        if ".field." in weight and weight.endswith(".weight")
    }
    return Task(name, loss, batches, validate, pace)


def encoder_task(train: Stays, validation: Stays, settings: Settings) -> Task:
    def source(stays: Stays) -> _Source:
        length = min(_LONGEST, np.max(stays.last - stays.first) + 1)

        def take(chosen: Indices) -> Sequences:
            first = stays.first[chosen]
            rows = np.minimum(first[:, None] + np.arange(length), stays.last[chosen, None])
            return _sequences(stays, first, length - 1, stays.path.values[rows])

        return len(stays), take

    return _task("encoder", _encoder_loss, source, (train, validation), settings.batch_size)


def _decoder_task(encoder: Weights, train: Stays, validation: Stays, settings: Settings) -> Task:
    rng = np.random.default_rng(settings.seed)

    def source(stays: Stays) -> _Source:
        every_row = np.arange(len(stays.stay))
        early = every_row[every_row - stays.first[stays.stay] < _LONGEST]
        rows = stays.draw(early, _DECISIONS_PER_STAY * len(stays), settings.start_weight, rng)
        [states] = stays.states(PaperNetwork(stays.design, encoder), rows)

        def take(chosen: Indices) -> Sequences:
            start = states[chosen], stays.path.values[rows[chosen]]
            return _sequences(stays, rows[chosen], HORIZON, start)

        return len(rows), take

    return _task("decoder", _decoder_loss, source, (train, validation), 2 * settings.batch_size)


def train_paper(
    weights: Weights, train: Stays, validation: Stays, scaling: Scaling, run: Run
) -> tuple[Weights, float]:
    given = np.bincount(train.regimen + 1, minlength=len(train.design.regimens) + 1)[1:] + 0.5
    rates = {
        "zero": np.nan_to_num(scaling.scale(np.zeros(len(OUTCOMES), np.float32))),
        "death_rate": train.died.sum() / len(train.stay),
        "prescribing": np.log(given / (len(train.stay) + 1 - given)),
    }
    weights = weights | {name: np.asarray(rate, np.float32) for name, rate in rates.items()}
    encoder, _ = descend([weights], encoder_task(train, validation, run.settings), run)
    return descend(unstack(encoder), _decoder_task(encoder, train, validation, run.settings), run)
