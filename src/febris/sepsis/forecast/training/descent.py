"""Adam with weight averaging and early stopping, for the members of an ensemble side by side.

Progress is kept on disk, so that an interrupted run goes on where it stopped.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy

from febris.display.console import progress, stderr
from febris.io.outputs import replacing_file
from febris.sepsis.forecast.networks.arrays import Array, library
from febris.sepsis.forecast.networks.layers import Weights
from febris.sepsis.forecast.settings import Settings

Tree = TypeVar("Tree")
_LONGEST_GRADIENT = 1.0
_LEAST_GAIN = 1e-4
# Effects are learned last, and hardly move the loss. So of epochs this close, the later is kept.
_AS_GOOD = 0.005


@dataclass(frozen=True)
class Checkpoint:
    """Hidden files beside the model to come. `key` ties them to one cohort and its settings."""

    model: Path
    key: str

    def save(self, stage: str, state: object) -> None:
        with replacing_file(self._path(stage)) as draft:
            leaves = enumerate(jax.tree.leaves(state))
            draft.write_bytes(safetensors.numpy.save({str(n): np.asarray(a) for n, a in leaves}))

    def restore(self, stage: str, fresh: Tree) -> Tree:
        if not self._path(stage).exists():
            return fresh
        stderr.print(f"Resuming the interrupted training of the {stage}.")
        leaves = safetensors.numpy.load(self._path(stage).read_bytes())
        ordered = [leaves[str(place)].copy() for place in range(len(leaves))]
        restored: Tree = jax.tree.unflatten(jax.tree.structure(fresh), ordered)
        return restored

    def _path(self, stage: str) -> Path:
        return self.model.with_name(f"{_prefix(self.model)}{self.key}-{stage}")


def discard_checkpoints(model: Path) -> None:
    for path in model.parent.iterdir():
        if path.name.startswith(_prefix(model)) and path.is_file():
            path.unlink()


def _prefix(model: Path) -> str:
    return f".{model.name}.checkpoint-"


class Learner(NamedTuple):
    """A network in training. Its weights are one vector, so the optimiser compiles to little."""

    weights: Array
    average: Array
    optimiser: Any
    steps: Array


class TrainingProgress(NamedTuple):
    """Everything that training needs in order to go on from the end of an epoch."""

    members: list[Learner]
    best: Weights
    losses: Array  # [epoch]; NaN for those still to come


@dataclass(frozen=True)
class Task:
    name: str
    loss: Callable[[Weights, Any], Array]  # of one member, on a batch
    batches: Callable[[int, np.random.Generator], Iterable[Any]]  # one member's, for one epoch
    validate: Callable[[Weights], float]  # of the stacked members
    # For some weights, a factor on the learning rate. With 0 they stay as they start.
    pace: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    settings: Settings
    quiet: bool = False
    on_epoch: Callable[[int, float], None] | None = None
    checkpoint: Checkpoint | None = None


def stack(members: Sequence[Weights]) -> Weights:
    """Weights with a leading member axis."""
    return {name: np.stack([member[name] for member in members]) for name in members[0]}


def unstack(members: Weights) -> list[Weights]:
    return [dict(zip(members, own, strict=True)) for own in zip(*members.values(), strict=True)]


def _optimiser(settings: Settings) -> Any:
    return optax.chain(
        optax.clip_by_global_norm(_LONGEST_GRADIENT),
        optax.adamw(settings.learning_rate, weight_decay=settings.weight_decay),
    )


def _shaped(like: Weights, vector: Array) -> Weights:
    parts = library(vector).split(vector, np.cumsum([each.size for each in like.values()])[:-1])
    return {name: part.reshape(like[name].shape) for name, part in zip(like, parts, strict=True)}


def new_learner(weights: Weights, settings: Settings) -> Learner:
    vector = np.concatenate([np.ravel(each) for each in weights.values()])
    optimiser = jax.eval_shape(_optimiser(settings).init, vector)
    zeros = jax.tree.map(lambda part: np.zeros(part.shape, part.dtype), optimiser)
    return Learner(vector, vector, zeros, np.zeros((), np.int32))


def stepper(like: Weights, task: Task, settings: Settings) -> Callable[[Learner, Any], Learner]:
    """One compiled step, on a batch, of a member whose weights are shaped like these."""

    paces = [np.full(like[name].size, task.pace.get(name, 1), np.float32) for name in like]
    pace = np.concatenate(paces)

    @jax.jit
    def step(member: Learner, batch: Any) -> Learner:
        gradient = jax.grad(lambda vector: task.loss(_shaped(like, vector), batch))(member.weights)
        change, optimiser = _optimiser(settings).update(gradient, member.optimiser, member.weights)
        weights = member.weights + pace * change
        # The first weights are random, so the average starts with a short memory.
        decay = jnp.minimum(settings.averaging, member.steps / (member.steps + 10))
        return Learner(
            weights, weights + decay * (member.average - weights), optimiser, member.steps + 1
        )

    return step


def descend(networks: Sequence[Weights], task: Task, run: Run) -> tuple[Weights, float]:
    """The stacked members at their best epoch, and their validation loss there."""
    settings = run.settings
    step = stepper(networks[0], task, settings)

    def advance(epoch: int, index: int, member: Learner) -> Learner:
        rng = np.random.default_rng([settings.seed, epoch, index])
        for batch in task.batches(index, rng):
            member = step(member, batch)
            member.steps.block_until_ready()  # Otherwise a whole epoch's batches would queue up.
        return member

    members = [new_learner(network, settings) for network in networks]
    state = TrainingProgress(members, stack(networks), np.full(settings.epochs, np.nan))
    if run.checkpoint:
        state = run.checkpoint.restore(task.name, state)
    first_batch = next(iter(task.batches(0, np.random.default_rng(0))))
    step(state.members[0], first_batch)  # Compiles once, rather than in every thread.
    # A member's steps are too small to keep two cores busy, so members run in threads.
    with ThreadPoolExecutor(_cores()) as pool, progress(run.quiet) as bar:
        done = int(np.sum(~np.isnan(state.losses)))
        line = bar.add_task(f"Training the {task.name}", total=settings.epochs, completed=done)
        while done < settings.epochs and not _has_stalled(state.losses[:done], settings.patience):
            members = list(pool.map(partial(advance, done), range(len(members)), state.members))
            averages = stack([_shaped(networks[0], np.asarray(each.average)) for each in members])
            state.losses[done] = loss = float(np.nan_to_num(task.validate(averages), nan=np.inf))
            is_best = kept_epoch(state.losses[: done + 1]) == done
            state = TrainingProgress(members, averages if is_best else state.best, state.losses)
            done += 1
            bar.update(line, advance=1, description=f"Training the {task.name}, loss {loss:.4f}")
            if run.checkpoint:
                run.checkpoint.save(task.name, state)
            if run.on_epoch:
                run.on_epoch(done, loss)
        bar.update(line, total=done)
    return state.best, float(state.losses[kept_epoch(state.losses[:done])])


def kept_epoch(losses: Array) -> int:
    """The last of those that are as good as the best."""
    least = np.min(losses)
    return int(np.flatnonzero(losses <= least + _AS_GOOD * abs(least))[-1])


def _has_stalled(losses: Any, patience: int) -> bool:
    earlier, recent = losses[:-patience], losses[-patience:]
    return len(earlier) > 0 and bool(recent.min() > earlier.min() - _LEAST_GAIN)


def _cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
