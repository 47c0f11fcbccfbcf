"""The report's figures, drawn from the metrics alone."""

from collections.abc import Iterable, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from febris.sepsis.evaluation.accuracy import METHODS, MODEL
from febris.sepsis.evaluation.bootstrap import Json, Numbers
from febris.sepsis.evaluation.seen_cover import ADVICE, GIVEN
from febris.sepsis.evaluation.windows import STEP
from febris.sepsis.timeline import HORIZON

ACCENT, GREY, ORANGE, INK = "#0b6470", "#8795a0", "#c46a10", "#17242d"
_MARKS = {MODEL: (ACCENT, "o"), "carry_forward": (GREY, "s"), "boosted_trees": (ORANGE, "^")}
_STRATEGY_MARKS = {ADVICE: (ACCENT, "o"), GIVEN: (ORANGE, "s"), "given_in_a_day": (ORANGE, "s")}
_STRATEGY_MARKS |= {"advice_published": (ACCENT, "^"), "advice_forecast": (ACCENT, "D")}
MOST_CANDIDATES = 40
_WIDTH = 12
_NO_DATA = {"hatch": "////", "edgecolor": "#d9e0e5"}


def _grid(rows: int, columns: int, height: float, width: float = _WIDTH) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.subplots(rows, columns)
    return figure


def _bounds(estimates: Iterable[Json | None]) -> Numbers:
    """Rows of values, lower bounds and upper bounds, with NaN for none."""
    keys = ("value", "low", "high")
    return np.array([[(each or {}).get(key) for key in keys] for each in estimates], float).T


def heat_maps(outcome: Json) -> Figure:
    grid = outcome["heat_map"]
    rmse = {method: np.array(cells, float).T for method, cells in grid["rmse"].items()}
    edges = (
        np.append(grid["hours_observed"], grid["hours_observed"][-1] + STEP) - STEP / 2,
        np.arange(0, HORIZON + 1, STEP),
    )
    rival = list(rmse)[-1]
    figure = _grid(1, 1 if rival == MODEL else len(rmse) + 1, 2.7, 12.5)
    panels = list(figure.axes)
    # One wild laboratory value would otherwise wash out every other cell.
    top = np.nanquantile(list(rmse.values()), 0.98)
    for axes, (method, cells) in zip(panels, rmse.items(), strict=False):
        mesh = axes.pcolormesh(*edges, cells, cmap="YlGnBu", vmin=0, vmax=top)
        axes.set_title(METHODS[method])
    label = f"RMSE, {outcome['unit']}"
    figure.colorbar(mesh, ax=panels[: len(rmse)], label=label, extend="max", pad=0.015)
    if rival != MODEL:
        change = rmse[MODEL] / np.where(rmse[rival] > 0, rmse[rival], np.nan) - 1
        mesh = panels[-1].pcolormesh(*edges, change, cmap="PuOr_r", vmin=-0.4, vmax=0.4)
        panels[-1].set_title(f"Model against {METHODS[rival].lower()}")
        figure.colorbar(mesh, label="change in RMSE", format=PercentFormatter(1), extend="both")
    for axes in panels:
        axes.set(xlabel="hours observed", xticks=grid["hours_observed"][::2], yticks=edges[1][::2])
        axes.patch.set(**_NO_DATA)
    panels[0].set_ylabel("hours ahead")
    return figure


def coverage(outcomes: Sequence[Json]) -> Figure:
    figure = _grid(1, len(outcomes), 2.5, 3 * len(outcomes))
    for axes, outcome in zip(figure.axes, outcomes, strict=True):
        spans = outcome["by_hours_ahead"]
        hours = [np.mean(span["hours_ahead"]) for span in spans]
        value, low, high = _bounds(
            span["interval"] and span["interval"]["coverage"] for span in spans
        )
        axes.axhline(0.9, color=INK, linestyle="--", linewidth=0.8)
        axes.vlines(hours, low, high, color=ACCENT)
        axes.plot(hours, value, "o", color=ACCENT, markersize=4)
        axes.set(title=outcome["label"], xlabel="hours ahead", xticks=range(0, HORIZON + 1, 12))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    lowest = min(0.7, *(axes.get_ylim()[0] for axes in figure.axes))
    for axes in figure.axes:
        axes.set_ylim(lowest, 1.01)
    figure.axes[0].set_ylabel("inside the 90% interval")
    return figure


def frontier(strategies: Sequence[Json]) -> Figure:
    """Fixed regimens carry their row's number in the table, since their names would overprint."""
    figure = _grid(1, 1, 4.2, 7.5)
    (axes,) = figure.axes
    fixed, rival_marks = 0, cycle("PX*hp")
    for one in strategies:
        (breadth, narrow, wide), (share, low, high) = _bounds([one["breadth"], one["covered"]]).T
        if one["is_fixed"]:
            fixed += 1
            axes.plot(
                breadth, share, "o", color=GREY, label=None if fixed > 1 else "Fixed regimens"
            )
            axes.annotate(str(fixed), (breadth, share), (5, -3), textcoords="offset points")
            continue
        colour, marker = _STRATEGY_MARKS.get(one["strategy"]) or (INK, next(rival_marks))
        face = colour if one["strategy"] in (ADVICE, GIVEN) else "white"
        axes.vlines(breadth, low, high, color=colour, linewidth=0.8)
        axes.hlines(share, narrow, wide, color=colour, linewidth=0.8)
        axes.plot(breadth, share, marker, color=colour, mfc=face, ms=7, label=one["label"])
    axes.set(xlim=(0, None), ylim=(0, 1.02), xlabel="mean breadth", ylabel="covered what grew")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right")
    return figure


def calibration(groups: Sequence[Json], what: str) -> Figure:
    figure = _grid(1, 1, 3.4, 3.9)
    (axes,) = figure.axes
    forecast = [group["forecast"] for group in groups]
    value, low, high = _bounds(group["observed"] for group in groups)
    top = min(1.08 * np.nanmax([*forecast, *value, *high, 0.01]), 1)
    axes.axline((0, 0), slope=1, color=INK, linestyle="--", linewidth=0.8)
    axes.vlines(forecast, low, high, color=ACCENT)
    axes.plot(forecast, value, "o", color=ACCENT, clip_on=False)
    axes.set(xlim=(0, top), ylim=(0, top), xlabel=f"forecast {what}", ylabel=f"observed {what}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def subgroups(outcomes: Sequence[Json], names: Sequence[str]) -> Figure:
    figure = _grid(1, len(outcomes), 1.1 + 0.3 * len(names), 2.5 + 2.4 * len(outcomes))
    rows = np.arange(len(names))
    for axes, outcome in zip(figure.axes, outcomes, strict=True):
        groups = outcome["subgroups"]
        for shift, method in zip((0, -0.22, 0.22), outcome["methods"], strict=False):
            value, low, high = _bounds(
                group["errors"] and group["errors"][method]["rmse"] for group in groups
            )
            colour, marker = _MARKS[method]
            axes.plot(value, rows + shift, marker, color=colour, ms=4, label=METHODS[method])
            if method == MODEL:
                axes.hlines(rows, low, high, color=colour)
        for row in rows[1:]:
            if groups[row]["by"] != groups[row - 1]["by"]:
                axes.axhline(row - 0.5, color=GREY, linewidth=0.5)
        axes.set(title=outcome["label"], xlabel=f"RMSE, {outcome['unit']}", xlim=(0, None))
        axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
    figure.axes[0].set_yticks(rows, names)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def side_effects(contrasts: Sequence[Json], outcomes: Json, labels: Json) -> Figure:
    columns = len({contrast["outcome"] for contrast in contrasts})
    rows = len(contrasts) // columns
    figure = _grid(rows, columns, 0.3 + 2.1 * rows, 4 * columns)
    hours = np.arange(1, HORIZON + 1)
    for index, (axes, contrast) in enumerate(zip(figure.axes, contrasts, strict=True)):
        lowest, lower, median, upper, highest = np.array(contrast["percentiles_by_hour"], float)
        axes.axhline(0, color=INK, linestyle="--", linewidth=0.8)
        axes.fill_between(hours, lowest, highest, color=ACCENT, alpha=0.15, linewidth=0)
        axes.fill_between(hours, lower, upper, color=ACCENT, alpha=0.3, linewidth=0)
        axes.plot(hours, median, color=ACCENT)
        outcome = outcomes[contrast["outcome"]]
        axes.set_title(f"{labels[contrast['drug']]} − {labels[contrast['against']]}")
        axes.set(ylabel=f"{outcome['label']}, {outcome['unit']}", xticks=range(0, HORIZON + 1, 12))
        if index >= columns:
            axes.sharey(figure.axes[index % columns])
            axes.autoscale_view()
        if index >= len(contrasts) - columns:
            axes.set_xlabel("hours after the first dose")
    return figure


def overlap(regimens: Sequence[Json], labels: Json) -> Figure:
    rows = -(-len(regimens) // 3)
    figure = _grid(rows, 3, 0.5 + 1.9 * rows)
    for axes in figure.axes[len(regimens) :]:
        axes.remove()
    for axes, regimen in zip(figure.axes, regimens, strict=True):
        _mirrored(axes, regimen["histogram_given"], +1, ACCENT)
        _mirrored(axes, regimen["histogram_others"], -1, GREY)
        reach = np.abs(axes.get_ylim()).max()
        axes.set(title=labels[regimen["regimen"]], xlim=(0, 1), ylim=(-reach, reach))
        axes.set_yticks([-reach / 2, reach / 2], ["others", "given it"])
        axes.tick_params(axis="y", length=0)
        axes.axhline(0, color=INK, linewidth=0.8)
    figure.supxlabel("propensity for the regimen", fontsize="medium")
    return figure


def _mirrored(axes: Axes, shares: Sequence[float] | None, side: int, colour: str) -> None:
    if shares:
        edges = np.linspace(0, 1, len(shares) + 1)
        axes.stairs(side * np.array(shares), edges, fill=True, color=colour)


def selection(found: Json) -> Figure:
    """The candidates that were measured most often: their share, and correlation by time."""
    ranked = sorted(found["candidates"], key=lambda each: (not each["selected"], -each["share"]))
    shown = ranked[:MOST_CANDIDATES]
    correlation = np.array([each["correlations"] for each in shown], float)
    figure = Figure(figsize=(9.5, 1 + 0.24 * len(shown)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(1, 2.5))
    rows = np.arange(len(shown)) + 0.5
    colours = [ACCENT if each["selected"] else GREY for each in shown]
    left.barh(rows, [each["share"] for each in shown], color=colours, height=0.7)
    left.axvline(found["least_share"], color=INK, linestyle="--", linewidth=0.8)
    left.set(xlim=(0, 1), ylim=(len(shown), 0), xlabel="patients with a value")
    ticks = [" ✓" if each["selected"] else "" for each in shown]
    left.set_yticks(
        rows, [one["label"][:40] + tick for one, tick in zip(shown, ticks, strict=True)]
    )
    left.xaxis.set_major_formatter(PercentFormatter(1))
    hours = found["bin_hours"] * np.arange(correlation.shape[1] + 1)
    mesh = right.pcolormesh(hours, range(len(shown) + 1), correlation, cmap="PuOr_r", clim=(-1, 1))
    for row, column in np.argwhere(np.abs(correlation) > found["least_correlation"]):
        value = correlation[row, column]
        place = hours[column : column + 2].mean(), rows[row]
        colour = "white" if abs(value) > 0.65 else INK
        right.text(*place, f"{value:.2f}", ha="center", va="center", size=7.5, color=colour)
    right.set(xlabel="hours after time zero", xticks=hours)
    right.patch.set(**_NO_DATA)
    figure.colorbar(mesh, label="Spearman with SOFA", aspect=30)
    return figure
