"""A network measured on patients whose truth is known, beside a refit and the warning signs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.immune.network import DECIMALS, RULES, Network, check_shares
from febris.immune.population.accuracy import KnownTruth
from febris.immune.population.cohort import WINDOWS, Cohort, LabelledChild
from febris.immune.population.learning import fitted_network
from febris.immune.population.profiles import open_population
from febris.immune.population.programme import programme
from febris.immune.population.validation_page import validation_page
from febris.io.database import rolled_back, spooled
from febris.io.outputs import FolderFormat
from febris.sources import Records, path_of

_UPGRADES = [lambda metrics: metrics | {"programme": None}]
FOLDER = FolderFormat("immune-validation", "metrics.json", _UPGRADES, is_private=False)
_MOST_MONTHS = 120
_SIGNS_TO_FLAG = 2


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
