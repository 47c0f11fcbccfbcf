"""One stay on an hourly grid: what the cohort builds and the forecast reads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int_]

HORIZON = 48
WORST_SOFA = 24.0
OUTCOMES = ("sofa", "creatinine", "bilirubin_total", "alt")
STATICS = ("male", "age", "height", "weight")
PAPER_VARIABLES = (
    *OUTCOMES,
    *("anion_gap", "bicarbonate", "bun", "dbp", "platelets", "rdw", "sbp"),
)


_NONE = np.zeros((0, 0), np.float32)
# The fields of a timeline that have a row for each hour.
_HOURLY = (
    *("hours", "inputs", "outcomes", "treatment"),
    *("cover", "earlier", "chance", "joint_chance", "facts"),
)


class Ending(StrEnum):
    """Why a timeline stops."""

    DEATH = "death"
    DISCHARGE = "discharge"
    OTHER_ANTIBIOTIC = "other_antibiotic"
    CENSORED = "censored"  # The record ends, or the decision time or the longest stay is reached.


@dataclass(frozen=True)
class Pool:
    """Drugs given too rarely for a column each. The commonest is first, and sets the cover."""

    name: str
    drugs: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """The names of a timeline's columns. The variables begin with the outcomes, in their order."""

    drugs: tuple[str, ...]  # the pools' names among them
    variables: tuple[str, ...] = PAPER_VARIABLES
    facts: tuple[str, ...] = ()
    pools: tuple[Pool, ...] = ()
    # As JSON, the one that `Timeline.chance` goes by. It is learned from training patients alone.
    antibiogram: str = field(default="", repr=False)
    # The commonest regimens of several drugs, whose chance of cover their drugs' own do not give.
    combinations: tuple[tuple[str, ...], ...] = ()

    @cached_property
    def column_of(self) -> dict[str, int]:
        """For each drug that has one, its own column or its pool's."""
        own = {drug: column for column, drug in enumerate(self.drugs)}
        return {drug: own[pool.name] for pool in self.pools for drug in pool.drugs} | own

    @cached_property
    def stand_ins(self) -> tuple[str, ...]:
        """For each column, the drug whose spectrum it has."""
        commonest = {pool.name: pool.drugs[0] for pool in self.pools}
        return tuple(commonest.get(drug, drug) for drug in self.drugs)

    @cached_property
    def combination_names(self) -> tuple[str, ...]:
        return tuple("+".join(sorted(drugs)) for drugs in self.combinations)

    def flags(self, regimens: Sequence[Iterable[str]]) -> NDArray[np.bool_]:
        """By [regimen, drug]."""
        flags = np.zeros((len(regimens), len(self.drugs)), bool)
        for row, regimen in enumerate(regimens):
            for drug in regimen:
                flags[row, self.column_of[drug]] = True
        return flags

    def regimen(self, flags: ArrayLike) -> tuple[str, ...]:
        return tuple(compress(self.drugs, np.asarray(flags)))


@dataclass(frozen=True, eq=False)
class Timeline:
    """Row `h` is the moment `hours[h]` after time zero. Values are in their own units; NaN is none.

    `hours` is 0, 1, 2, ... For advice the last row is the decision time, which may be a fraction
    of an hour on. A stay that ends in death or discharge has as its last row the first whole hour
    at or after that event (row 1 at the earliest), so the patient is in the unit at all others.
    """

    subject_id: str
    stay_id: str
    start: datetime
    ending: Ending
    hours: Floats  # [row]
    static: Floats  # [static], as known at time zero
    # The newest value that became available since the row before. Row 0 looks further back.
    inputs: Floats  # [row, variable]
    # The last value observed since the row before, however late it was reported.
    outcomes: Floats  # [row, outcome]
    # Whether the drug was running just before the row's moment (or just before the stay's end).
    # So the regimen chosen at row h is `treatment[h + 1]`.
    treatment: NDArray[np.bool_]  # [row, drug]
    # By the microbiology available then: 1 if the drug covers every known pathogen, -1 if it
    # covers none, 0.5 if some, and 0 while no pathogen is known.
    cover: Floats  # [row, drug]
    # The same for what had grown before this infection, or on a screen.
    earlier: Floats = field(default_factory=lambda: _NONE)  # [row, drug]
    # The log odds that the drug covers this infection, by what was known then; 0 if unknown.
    chance: Floats = field(default_factory=lambda: _NONE)  # [row, drug]
    facts: Floats = field(default_factory=lambda: _NONE)  # [row, fact]: about 1 for yes, else 0
    layout: Layout | None = None
    unmodelled: tuple[str, ...] = ()  # antibacterials that were given, and have no column
    # Until there is an antibiogram: the rows at which what it would go by changed, and to what.
    backgrounds: tuple[tuple[int, Any], ...] = ()
    joint_chance: Floats = field(default_factory=lambda: _NONE)  # [row, combination]: as `chance`

    def __post_init__(self) -> None:
        for name in ("earlier", "chance"):
            if getattr(self, name) is _NONE:
                object.__setattr__(self, name, np.zeros_like(self.cover))
        for name in ("facts", "joint_chance"):
            if getattr(self, name) is _NONE:
                object.__setattr__(self, name, np.zeros((len(self), 0), np.float32))

    def __len__(self) -> int:
        return len(self.hours)

    def regimen_ends(self) -> Indices:
        """For each row, the last row to which the regimen chosen there was kept."""
        switches = np.flatnonzero((self.treatment[1:] != self.treatment[:-1]).any(axis=1))
        following = switches.searchsorted(np.arange(len(self)), side="right")
        return np.append(switches, len(self) - 1)[following]

    def until(self, row: int) -> Self:
        """The timeline up to and including a row."""
        if row >= len(self) - 1:
            return self
        kept = {name: getattr(self, name)[: row + 1] for name in _HOURLY}
        return replace(self, ending=Ending.CENSORED, **kept)

    def in_layout(self, layout: Layout) -> Self:
        """With another layout's columns, matched by name. What it lacks is unknown."""
        if (own := self.layout) is None or own == layout:
            return self

        def matched(
            grid: Floats, names: Sequence[str], wanted: Sequence[str], gap: float
        ) -> Floats:
            if names == wanted:
                return grid
            padded = np.column_stack([grid, np.full(len(grid), gap, np.float32)])
            return padded[:, [names.index(name) if name in names else -1 for name in wanted]]

        merged = layout.flags([[drug] if drug in layout.column_of else [] for drug in own.drugs])
        given = own.regimen(self.treatment.any(axis=0) & ~merged.any(axis=1))
        return replace(
            self,
            inputs=matched(self.inputs, own.variables, layout.variables, np.nan),
            facts=matched(self.facts, own.facts, layout.facts, 0),
            cover=matched(self.cover, own.stand_ins, layout.stand_ins, 0),
            earlier=matched(self.earlier, own.stand_ins, layout.stand_ins, 0),
            chance=matched(self.chance, own.stand_ins, layout.stand_ins, 0),
            joint_chance=matched(
                self.joint_chance, own.combination_names, layout.combination_names, 0
            ),
            treatment=self.treatment @ merged,
            layout=layout,
            unmodelled=(*self.unmodelled, *given),
        )


def last_row(flags: NDArray[Any]) -> Indices:
    """By column, the latest flagged row so far, or 0."""
    return np.maximum.accumulate(flags * np.arange(len(flags))[:, None], axis=0)


def last_known(values: NDArray[Any]) -> NDArray[Any]:
    """Each column carried forward; NaN until its first value."""
    return np.take_along_axis(values, last_row(~np.isnan(values)), axis=0)


def kept_windows(outcomes: Floats, rows: Indices, ends: Indices) -> tuple[Indices, Floats]:
    """The hours from each row to its end or the horizon, and what was charted in them.

    That is by [row, hour ahead, outcome], with NaN after those hours.
    """
    hours = np.minimum(ends - rows, HORIZON)
    ahead = np.minimum(rows[:, None] + np.arange(1, HORIZON + 1), ends[:, None])
    is_kept = np.arange(HORIZON) < hours[:, None]
    return hours, np.where(is_kept[..., None], outcomes[ahead], np.nan)
