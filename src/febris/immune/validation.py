"""A network measured on patients whose truth is known, beside a refit and the warning signs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from febris.display.pages import inline_svg, render
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.immune.network import DECIMALS, RULES, SHIPPED_ORIGIN, Network, check_shares
from febris.immune.population.accuracy import KnownTruth
from febris.immune.population.cohort import WINDOWS, Cohort, LabelledChild
from febris.immune.population.learning import fitted_network
from febris.immune.population.profiles import open_population
from febris.immune.population.programme import programme
from febris.io.database import rolled_back, spooled
from febris.io.outputs import FolderFormat
from febris.sources import Records, path_of

_UPGRADES = [lambda metrics: metrics | {"programme": None}]
FOLDER = FolderFormat("immune-validation", "metrics.json", _UPGRADES, is_private=False)
_MOST_MONTHS = 120
_SIGNS_TO_FLAG = 2
# Each series has its own line and marker, so that colour is never the only difference.
_SERIES: dict[str, tuple[str, dict[str, Any], str]] = {
    "network": ("This network", {"color": "#0b6470", "linestyle": "-"}, "o"),
    "cross_validated": ("Refitted, cross-validated", {"color": "#b3620a", "linestyle": "--"}, "s"),
    "warning_signs": ("Count of warning signs", {"color": "#52626e", "linestyle": ":"}, "^"),
}


def validate(
    source: Records,
    out: str | Path,
    *,
    labels: str | Path | None = None,
    network: Network | None = None,
    options: ReadOptions | None = None,
    prevalence: float | None = None,
    window: str = WINDOWS[0],
    months: int = 12,
    by: str | Sequence[str] = (),
    groups: str | Path | None = None,
) -> dict[str, Any]:
    """Write `metrics.json` and `report.html`. Without `labels`, the cohort is that of `fit`.

    The screen is replayed for the last `months`. `by` names columns of the source, of `labels` or
    of `groups`, for whose values the programme's figures are given too.
    """
    out, network, options = Path(out), network or Network.load(), options or ReadOptions()
    prevalence = network.prior if prevalence is None else prevalence
    check_shares(prevalence=prevalence)
    if not 0 <= months <= _MOST_MONTHS:
        raise InputError(f"Replay 0 to {_MOST_MONTHS} months, not {months}.")
    if groups and not Path(groups).exists():
        raise InputError(f"{groups}: there is no such file.")
    FOLDER.check_replaceable(out, path_of(source), labels, groups)
    with open_population(source, options, network, None, out) as population:
        with rolled_back(population.connection) as connection:
            cohort = Cohort(population, labels, options)
            members, steps = cohort.labelled() if labels else cohort.matched(window)
            everyone = "immune_matched" if labels else "immune_candidates"
            query = f"SELECT subject_id FROM {everyone} WHERE standing IN ('control', 'dismissed')"
            controls = spooled(connection, query)
        tables: list[Records] = [table for table in (groups, labels) if table]
        tables += [source] if population.reading.format == "events" else []
        columns = [by] if isinstance(by, str) else by
        figures = programme(population, members, controls, months, columns, tables)
    metrics = {"origin": network.origin, "simulated": population.reading.simulated, "steps": steps}
    metrics |= measure(network, members, prevalence) | {"programme": figures}
    with FOLDER.replacing(out) as draft:
        (draft / "report.html").write_text(validation_page(metrics, network), encoding="utf-8")
        FOLDER.write_manifest(draft, metrics)
    return metrics


def measure(
    network: Network, members: Sequence[LabelledChild], prevalence: float
) -> dict[str, Any]:
    truth = KnownTruth(members, prevalence)
    # A refit starts from the shipped values, since the network under test may have seen everyone.
    base = Network.load(site=network.site, prior=network.prior, plain=network.plain)
    base = replace(base, threshold=network.threshold, undated_threshold=network.undated_threshold)
    refits = truth.held_out(lambda others: fitted_network(base, others)[0])
    fixed = [name for name, _ in truth.categories.most_common(2)]
    each = [set(sign.findings) for sign in network.catalogue.signs]
    signs = [sum(not sign.isdisjoint(member.present) for sign in each) for member in members]
    return {
        "prevalence": prevalence,
        "clusters": int(truth.clusters.max()) + 1,
        "categories": dict(truth.categories.most_common()),
        "network": _measured([network] * len(members), truth),
        "cross_validated": _measured(refits, truth) if refits else None,
        "warning_signs": truth.discrimination(signs, _SIGNS_TO_FLAG - 0.5),
        "fixed_answer": {"answer": fixed, "top_two": truth.top_two([fixed] * len(members))},
    }


def _measured(networks: Sequence[Network], truth: KnownTruth) -> dict[str, Any]:
    """The figures when each patient is scored by their own network."""
    scored = list(zip(networks, truth.members, strict=True))
    risks = [round(network.risk(member.profile), DECIMALS + 4) for network, member in scored]
    thresholds = [network.threshold_for(member.profile) for network, member in scored]
    top_two = {}
    for rule in RULES:
        ruled = {network: replace(network, rule=rule) for network in set(networks)}
        top_two[rule] = truth.top_two(
            [ruled[n].top(n.counted(m.profile.facts)) if m.category else [] for n, m in scored]
        )
    return truth.discrimination(risks, thresholds) | {
        "mean_risk": float(np.average(risks, weights=truth.weights)),
        "calibration": truth.calibration(risks),
        "top_two": top_two,
    }


def validation_page(metrics: Mapping[str, Any], network: Network) -> str:
    series = {key: drawing for key, drawing in _SERIES.items() if metrics[key]}
    roc = _axes("Controls flagged", "Cases flagged")
    calibration = _axes("Risk given", "Share who are cases")
    for key, (label, style, marker) in series.items():
        curve, point = metrics[key]["roc"], metrics[key]["at_threshold"]
        roc.plot(curve["false_positive"], curve["true_positive"], label=label, **style)
        roc.plot(1 - point["specificity"], point["sensitivity"], marker, color=style["color"])
        if bands := metrics[key].get("calibration"):
            given, seen = ([band[name] for band in bands] for name in ("predicted", "observed"))
            calibration.plot(given, seen, marker=marker, label=label, clip_on=False, **style)
    # Linear near zero, where a band may hold no case.
    calibration.set_xscale("symlog", linthresh=0.001, linscale=0.3)
    calibration.set_yscale("symlog", linthresh=0.001, linscale=0.3)
    calibration.set(xlim=(0, 1), ylim=(0, 1))
    return render(
        "immune_validation.html",
        metrics=metrics,
        series={key: label for key, (label, *_) in series.items()},
        categories=network.catalogue.categories,
        is_shipped=network.origin.startswith(SHIPPED_ORIGIN),
        roc=_svg(roc, "ROC curves; the table above gives their areas"),
        calibration=_svg(calibration, "Calibration; the table below gives the values"),
    )


def _axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(5, 4.4)).add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.plot([0, 1], [0, 1], color="#d9e0e5", zorder=0)
    return axes


def _svg(axes: Any, description: str) -> Markup:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
        axis.set_minor_formatter(NullFormatter())
    axes.legend(frameon=False, loc="best")
    return inline_svg(axes.figure, description)
