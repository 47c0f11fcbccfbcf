"""The default network: a neural CDE encoder, and a neural ODE decoder that a regimen drives."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from febris.sepsis.forecast.design import Design
from febris.sepsis.forecast.networks.arrays import Array, fixed, sigmoid, silu
from febris.sepsis.forecast.networks.effect import Drive, RegimenEffect, effect_plan
from febris.sepsis.forecast.networks.layers import Layers, Outlook, Parameter, Plan, linear_plan
from febris.sepsis.forecast.networks.solvers import HOURLY, KNOTS, knots, linear_recurrence
from febris.sepsis.forecast.path import ControlPath
from febris.sepsis.timeline import OUTCOMES

_COURSE = 16
_QUICKENING = 4  # for weights that few patients inform, and that would otherwise learn too slowly
# Where an untrained network starts.
_LOG_HAZARD = -6.5
_LOG_WIDTH = -0.3
_LOG_ODDS_PRESCRIBED = -2
_EARLY_TO_LATE = np.linspace(-1, 1, len(KNOTS), dtype=np.float32)
_CUMULATIVE = HOURLY.cumsum(axis=0).T  # [knot, hour]


def encoder_plan(design: Design) -> Plan:
    channels, state = design.channels, design.state
    return (
        linear_plan("encoder.embed", channels, 2 * state)
        | linear_plan("encoder.field", 2 * state, 3 * state)
        | {"encoder.jump": Parameter((channels, range(state)), 0.6 / len(channels) ** 0.5)}
    )


class Encoder(Layers):
    """A neural CDE that is linear in its state, so each segment solves exactly.

    dz = rate(X) (goal(X) - z) dt + gate(X) W dX, with X taken at the start of each hour.
    """

    def coefficients(self, values: Array) -> tuple[Array, Array, Array]:
        field = self.linear(
            "encoder.field", silu(self.linear("encoder.embed", values * self.design.has_history))
        )
        rate, goal, gate = self.xp.split(field, 3, axis=-1)
        # The state's parts start with memories from two hours to four days.
        usual_rates = np.geomspace(1 / 2, 1 / 100, self.design.state, dtype=np.float32)
        return 2 * sigmoid(rate) * usual_rates, goal, sigmoid(gate)

    def encode(self, path: ControlPath, first_state: Array = None) -> Array:
        """[row, state]. Each stay starts afresh, unless the state at row 0 is given."""
        xp, values, elapsed = self.xp, path.values, path.elapsed[:, None]
        if not self.design.state:
            return values @ self.weights["encoder.jump"]
        before = xp.where(elapsed > 0, xp.roll(values, 1, axis=0), values)
        rate, goal, gate = self.coefficients(before)
        keep = xp.where(elapsed > 0, xp.exp(-rate * elapsed), 0)
        jump = self.weights["encoder.jump"] * self.design.has_history[:, None]
        add = (1 - keep) * goal + gate * ((values - before) @ jump)
        if first_state is not None:
            add[..., 0, :] = first_state
        return linear_recurrence(keep, add)


class DefaultNetwork(Encoder, RegimenEffect):
    @staticmethod
    def plan(design: Design) -> Plan:
        drugs, width = design.layout.drugs, design.width
        pairs = [frozenset(pair) for pair in combinations(drugs, 2)]
        return (
            encoder_plan(design)
            | effect_plan(design)
            | linear_plan("present", design.channels, width)
            | linear_plan("past", design.state, width)
            | linear_plan("deeper", width, width, gain=0.3)
            | linear_plan("shared", width, _COURSE + width)
            | linear_plan("inner", _COURSE, width)
            | linear_plan("outer", width, _COURSE)
            | linear_plan("readout", _COURSE, 3 * len(OUTCOMES), gain=0.06)
            | linear_plan("mortality.lethality", drugs, 2, gain=0.06)
            | linear_plan("mortality.frailty", width, 2, gain=0.06)
            | linear_plan("prescribing", width, [frozenset(each) for each in design.regimens])
            | {
                "mortality.together": Parameter((pairs, range(2))),
                "mortality.severity": Parameter((range(1),)),
                "mortality.selection": Parameter((range(1),)),
            }
        )

    def context(self, state: Array, now: Array) -> Array:
        """[decision, width], from the encoder's state and the channels at each decision."""
        hidden = silu(self.linear("present", now) + self.linear("past", self.xp.tanh(state)))
        return hidden + silu(self.linear("deeper", hidden))

    def decode(self, state: Array, now: Array, decision: Array, regimens: Array) -> Outlook:
        """Choice `i` is the drugs flagged in `regimens[i]`, at the row `decision[i]` of `now`."""
        context = self.context(state, now)
        drive = self.drive(context, now, self.log_belief(context, now), decision, regimens)
        return self.outlook(context[..., decision, :], now[decision], regimens, drive)

    def course(self, context: Array, drive: Drive) -> tuple[Callable[[Array], Array], Array]:
        """The decoder's vector field and its start. The state ends with a clock, from 0 to 1."""
        xp = self.xp
        start, shared = xp.split(self.linear("shared", context), [_COURSE], axis=-1)
        # What is chosen takes hold, while what was given before fades.
        delayed = self.row("effect.delay") * drive.chosen
        first, rise = shared + drive.chosen - delayed + drive.earlier, 2 * delayed - drive.earlier

        def field(state: Array) -> Array:
            course, clock = state[..., :-1], state[..., -1:]
            hidden = xp.tanh(self.linear("inner", course) + first + clock * rise)
            return xp.concatenate([2 * self.linear("outer", hidden), xp.ones_like(clock)], axis=-1)

        return field, xp.concatenate([start, xp.zeros_like(start[..., :1])], axis=-1)

    def outlook(self, context: Array, now: Array, regimens: Array, drive: Drive) -> Outlook:
        xp, course = self.xp, knots(*self.course(context, drive))[..., :-1]
        *members, choices, times, size = course.shape
        read = self.linear("readout", course.reshape(*members, -1, size))
        change, *log_widths = xp.split(read.reshape(*members, choices, times, -1), 3, axis=-1)
        mean = now[:, None, : len(OUTCOMES)] + change
        below, above = (xp.matmul(HOURLY, xp.exp(_LOG_WIDTH + each)) for each in log_widths)
        hazard = self._hazard(context, regimens, fixed(mean[..., 0])) @ _CUMULATIVE
        # Death takes the sickest, so survivors look better, and that is no merit of a regimen.
        selection = _QUICKENING * self.row("mortality.selection") * xp.expm1(-fixed(hazard))
        of_sofa = selection[..., None] * np.eye(len(OUTCOMES), dtype=np.float32)[0]
        return Outlook(xp.matmul(HOURLY, mean) + of_sofa, below, above, hazard)

    def _hazard(self, context: Array, regimens: Array, sofa: Array) -> Array:
        """An hour, at each knot. Deaths are few, so a regimen acts through the forecast SOFA,
        and through two terms for each of its drugs and pairs."""
        xp, (one, other) = self.xp, np.triu_indices(regimens.shape[1], 1)
        together = (regimens[:, one] * regimens[:, other]) @ self.weights["mortality.together"]
        lethality = self.linear("mortality.lethality", regimens) + _QUICKENING * together
        added, added_when_sick = xp.split(lethality, 2, axis=-1)
        level, trend = xp.split(self.linear("mortality.frailty", context), 2, axis=-1)
        log_hazard = _LOG_HAZARD + level + trend * _EARLY_TO_LATE + added
        log_hazard += (1 + self.row("mortality.severity") + added_when_sick) * sofa
        return xp.exp(xp.minimum(log_hazard, 0))

    def propensity(self, state: Array, now: Array) -> Array:
        """[decision, regimen of the design]: the log odds of its use within a day."""
        return self.linear("prescribing", self.context(state, now)) + _LOG_ODDS_PRESCRIBED
