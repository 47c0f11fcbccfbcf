"""The course so far, the forecasts and vancomycin's level, as shapes for `advice_charts.html`."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from types import SimpleNamespace as Shapes
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from febris.display.prose import excerpt, number
from febris.events.record import HOUR
from febris.events.vocabulary.variables import variables
from febris.sepsis.advice.answer import Advice
from febris.sepsis.dosing.regimens import amount
from febris.sepsis.forecaster import Forecast
from febris.sepsis.microbiology.isolates import grown
from febris.sepsis.patient.history import sofa_hours
from febris.sepsis.situation.limits import thresholds_in_use
from febris.sepsis.timeline import HORIZON, OUTCOMES

Values = NDArray[Any]

_LONGEST_HISTORY, _SHORTEST_HISTORY = timedelta(days=14), timedelta(hours=24)
_HOURS_BEFORE_FORECAST, _HOURS_OF_LEVELS, _HOURS_OF_LEVELS_AHEAD = 24, 120, 24
# In pixels, from the low end to the high.
_HISTORY_X, _LANE_Y = (196.0, 1030.0), (50.0, 6.0)
_PANEL_X, _PANEL_Y = (28.0, 196.0), (78.0, 5.0)
_LEVEL_X, _LEVEL_Y = (50, 1100), (190, 8)


class Scale(NamedTuple):
    """A straight map from values to pixels, which holds what lies outside it to its edges."""

    low: float
    high: float
    start: float
    stop: float

    def __call__(self, value: Any) -> Any:
        return np.interp(value, (self.low, self.high), (self.start, self.stop)).round(1)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        values = step * np.arange(math.ceil(self.low / step), self.high / step + 1e-9)
        return [(y, f"{round(value, 6):g}") for y, value in zip(self(values), values, strict=True)]


def _from_zero(values: Sequence[float], pixels: tuple[float, float]) -> Scale:
    highest = max(values, default=0)
    return Scale(0, highest * 1.12 if highest > 0 else 1, *pixels)


def _points(x: Values, y: Values) -> str:
    """A page has thousands, which a JSON encoder writes many times faster than `format`."""
    return msgspec.json.encode(np.column_stack((x, y)).ravel().tolist()).decode().strip("[]")


def _dots(x: Values, y: Values) -> str:
    """Round line caps, far lighter than a circle for each. Firefox misprints an empty line."""
    places = dict.fromkeys(zip(x.tolist(), y.tolist(), strict=True))
    return "".join(f"M{a:g} {b:g}h.1" for a, b in places)


def _band(x: Values, low: Values, high: Values) -> str:
    return f"{_points(x, high)},{_points(x[::-1], low[::-1])}"


class Charts:
    panel_x = Scale(-_HOURS_BEFORE_FORECAST, HORIZON, *_PANEL_X)

    def __init__(self, advice: Advice) -> None:
        self.advice, self._situation = advice, (situation := advice.situation)
        at, patient = advice.at, situation.snapshot
        first = min([patient.stay_start, *(sample.time for sample in patient.samples[:1])])
        self._start = min(max(first, at - _LONGEST_HISTORY), at - _SHORTEST_HISTORY)
        self.x = Scale(self._hours(self._start), 0, *_HISTORY_X)
        self.outcomes = [variables(situation.site)[code] for code in OUTCOMES]
        self._history = {code: self._series(code) for code in OUTCOMES}
        drugs = [drug for regimen in advice.shortlist for drug in regimen.drugs]
        self._limits = [one for one in thresholds_in_use(situation, drugs) if one.above < np.inf]

    def _hours(self, time: datetime) -> float:
        return (time - self.advice.at) / timedelta(hours=1)

    def _series(self, code: str) -> tuple[Values, Values]:
        """An outcome's hours from the decision, and its values."""
        situation = self._situation
        time, _, value = situation.record.series(code)
        if code == "sofa" and not len(value):
            sofa = sofa_hours(situation.record, self._start, situation.at, situation.site)
            time, value = sofa.time, sofa.total
        hours = (time - np.datetime64(situation.at)) / HOUR
        shown = (hours >= self.x.low) & ~np.isnan(value)
        return hours[shown], value[shown]

    def _scale(
        self, code: str, values: Values, pixels: tuple[float, float]
    ) -> tuple[Scale, list[Shapes]]:
        """One that holds the values and the drugs' limits, and a line for each limit."""
        sex = self._situation.statics.sex
        limits = [(one.limit(sex), one.drugs) for one in self._limits if one.variable == code]
        y = _from_zero([float(values.max(initial=0)), *(limit for limit, _ in limits)], pixels)
        return y, [Shapes(y=y(limit), label=number(limit), drugs=drugs) for limit, drugs in limits]

    def lanes(self) -> Iterator[Shapes]:
        """Each outcome's history."""
        for variable in self.outcomes:
            hours, values = self._history[variable.code]
            y, limits = self._scale(variable.code, values, _LANE_Y)
            yield Shapes(
                variable=variable,
                latest=number(round(float(values[-1]), 2)) if len(values) else None,
                line=_points(self.x(hours), y(values)),
                dots=_dots(self.x(hours), y(values)) if len(values) <= 60 else "",
                ticks=y.ticks(3),
                limits=limits,
            )

    def time_ticks(self) -> Iterator[tuple[float, str]]:
        step = next(hours for hours in (6, 12, 24, 48) if -self.x.low / hours <= 8)
        midnight = self._start.replace(hour=0, minute=0, second=0, microsecond=0)
        for time in (midnight + timedelta(hours=step * n) for n in range(14)):
            if self._start <= time <= self.advice.at:
                label = f"{time:%H:%M}" if time.hour else f"{time.day} {time:%b}"
                yield self.x(self._hours(time)), label

    def drugs(self) -> dict[str, list[Shapes]]:
        """A bar for each course, by the drug's label."""
        situation, bars = self._situation, dict[str, list[Shapes]]()
        for course in situation.therapy.courses:
            end = min(course.end or situation.at, situation.at)
            if end > self._start:
                left, right = self.x([self._hours(course.start), self._hours(end)]).tolist()
                bar = Shapes(x=left, width=max(round(right - left, 1), 2))
                bars.setdefault(situation.formulary.label(course.drug), []).append(bar)
        return bars

    def cultures(self) -> Iterator[Shapes]:
        """Growth comes last, to be drawn on top of whatever was sampled with it."""
        samples = (one for one in self._situation.snapshot.samples if one.time >= self._start)
        for sample in sorted(samples, key=lambda one: bool(one.isolates)):
            state = "growth" if sample.isolates else "pending" if sample.is_pending else "clear"
            result = "pending" if sample.is_pending else "no growth"
            label = "; ".join(map(grown, sample.isolates)) or f"{excerpt(sample.written)}: {result}"
            yield Shapes(x=self.x(self._hours(sample.time)), state=state, label=label)

    def panels(self, forecast: Forecast, rows: Sequence[int]) -> list[tuple[Shapes | None, ...]]:
        """For these rows of the forecast, each outcome. Those of one outcome share their scale."""
        return list(zip(*(self._column(forecast, rows, code) for code in OUTCOMES), strict=True))

    def _column(self, forecast: Forecast, rows: Sequence[int], code: str) -> list[Shapes | None]:
        parts = np.array([forecast.mean, forecast.low, forecast.high])[..., OUTCOMES.index(code)]
        if not np.isfinite(parts).all():
            return [None] * len(rows)
        hours, values = self._history[code]
        is_recent = hours >= -_HOURS_BEFORE_FORECAST
        y, limits = self._scale(code, np.append(parts[2], values[is_recent]), _PANEL_Y)
        x, (mean, low, high) = self.panel_x(np.arange(1, HORIZON + 1)), y(parts)
        past, ticks = _dots(self.panel_x(hours[is_recent]), y(values[is_recent])), y.ticks(3)
        digits = 0 if parts.max() >= 50 else 1
        ends = np.char.mod(f"%.{digits}f", parts[..., self.advice.horizon_hours - 1])
        # The recommended regimen's mean, to compare with.
        chosen = self.advice.regimen(self.advice.recommended)
        rival = chosen.row if chosen and code == "sofa" else None
        return [
            Shapes(
                past=past,
                band=_band(x, low[row], high[row]),
                mean=_points(x, mean[row]),
                rival=None if rival in (None, row) else _points(x, mean[rival]),
                ticks=ticks,
                limits=[one for one in limits if one.drugs & set(forecast.regimens[row])],
                value=ends[0, row],
                interval="–".join(ends[1:, row]),
            )
            for row in rows
        ]

    def levels(self) -> Shapes | None:
        """The fitted curve of vancomycin's level, with the levels that were measured."""
        if (fit := self._situation.dosing.vancomycin.fit) is None:
            return None
        first, last = max(fit.model.doses[0].start, -_HOURS_OF_LEVELS), _HOURS_OF_LEVELS_AHEAD
        doses = [dose for dose in fit.model.doses if dose.start >= first]
        corners = [hour for dose in doses for hour in (dose.start, dose.start + dose.length)]
        hours = np.unique([*np.arange(first, last, 0.25), *corners, 0, last]).clip(max=last)
        mean, low, high = np.array(fit.curve(hours.tolist())).T
        levels = [level for level in fit.levels if level.time >= first]
        x = Scale(first, last, *_LEVEL_X)
        y = _from_zero([1.25 * mean.max(), *(level.value for level in levels)], _LEVEL_Y)
        midnight = fit.at.replace(hour=0, minute=0, second=0, microsecond=0)
        days = {self._hours(day): day for day in (midnight + timedelta(n) for n in range(-5, 2))}
        return Shapes(
            x=x,
            y=y,
            band=_band(x(hours), y(low), y(high)),
            past=_points(x(hours[hours <= 0]), y(mean[hours <= 0])),
            ahead=_points(x(hours[hours >= 0]), y(mean[hours >= 0])),
            levels=[Shapes(x=x(n.time), y=y(n.value), label=f"{n.value:g}") for n in levels],
            doses=[Shapes(x=x(dose.start), label=amount(dose.mg or 0)) for dose in doses],
            days=[Shapes(x=x(h), label=f"{d.day} {d:%b}") for h, d in days.items() if h >= first],
        )
