"""Each child's risk, categories and alerts, from their slots."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from febris.immune.child import alerts
from febris.immune.child.alerts import Cue, Signal
from febris.immune.network import TENTATIVE_SHARE
from febris.immune.overlap import Fact
from febris.immune.population.engines import Engine
from febris.immune.population.profiles import CodedPopulation, double
from febris.immune.population.slots import ANYONE

MOST_REASONS = 4
_OLDEST = 1e9  # years; SQL has no plain way to write infinity


class _AlertGroup(NamedTuple):
    """Alerts that read the same few slots, of which there are then few distinct sets."""

    name: str
    mask: list[int]
    to_age: float
    kinds: Callable[[set[Signal], float | None], Iterable[str]]


def score(population: CodedPopulation) -> None:
    """Make `immune_answers` from `immune_profiles`."""
    engine, network, slots = population.engine, population.network, population.slots
    categories = range(len(network.shares))
    columns = [slots.columns(name, "BIGINT") for name in ("own", "rival")]
    columns += [f"pull{place} DOUBLE" for place in categories]
    columns += ["weight DOUBLE", "guides BOOLEAN", "reason VARCHAR"]
    engine.lookup("immune_slots", ",".join(columns), [_slot(population, s) for s in slots.places])
    engine.lookup("immune_categories", "place INT, name VARCHAR", enumerate(network.shares))
    population.step("sets")
    # Python settles what drops out of each distinct group of overlapping facts.
    query = f"SELECT DISTINCT {slots.columns('contested')} FROM immune_sets"
    contests = {mask: slots.facts_in(mask) for mask in engine.connection.sql(query).fetchall()}
    rows = [(*m, *slots.mask(facts - {*network.counted(facts)})) for m, facts in contests.items()]
    columns = [slots.columns(name, "BIGINT") for name in ("contested", "dropped")]
    engine.lookup("immune_overlaps", ",".join(columns), rows)
    population.step("scores", categories=categories, most_reasons=MOST_REASONS)
    # The last joins are to small tables, and DuckDB reads every row next in any case.
    local = Engine(engine.connection)
    names = ("prior_log_odds", "intercept", "slope", "threshold", "undated_threshold")
    numbers = {name: double(getattr(network, name)) for name in names}
    groups, share = _raise_alerts(population, local), double(TENTATIVE_SHARE)
    answers = population.sql("answers", alerts=alerts, groups=groups, share=share, **numbers)
    local.view("immune_answers", answers)


def _slot(population: CodedPopulation, signal: Signal) -> list[Any]:
    """Its bit and its rivals', what it adds to each category and to the risk, and its name."""
    network, mask = population.network, population.slots.mask
    if not isinstance(signal, Fact):
        starts = [start * (signal == ANYONE) for start in network.totals().values()]
        return [*mask([signal]), *mask([]), *starts, 0.0, False, None]
    names, weight = population.tables.overlaps[signal.finding], network.weights[signal]
    rivals = {Fact(name, state) for name in names for state in (True, False)} - {signal}
    # The rank in front sorts the reasons, and is cut off again.
    reason = f"{network.overlap.rank(signal):04}{network.findings[signal.finding].label}"
    cells = weight, network.guides(signal), reason if signal.present and weight > 0 else None
    return [*mask([signal]), *mask(rivals), *network.pulls[signal].values(), *cells]


def _raise_alerts(population: CodedPopulation, local: Engine) -> list[_AlertGroup]:
    """Make a table for each group, of the kinds that each distinct situation raises."""
    slots, tables, groups = population.slots, population.tables, []
    for name, rules in zip(["by_age", "by_days"], alerts.emergency_rules(tables), strict=True):
        mask = slots.mask(signal for rule in rules for signal in rule.signals)
        to_age = min(max((rule.row.to_age for rule in rules), default=0), _OLDEST)
        groups.append(_AlertGroup(name, mask, to_age, partial(alerts.emergencies, rules)))
    cues = slots.mask(s for s in slots.places if isinstance(s, Cue) and s.kind != alerts.RECENT)
    groups.append(_AlertGroup("notices", cues, _OLDEST, partial(alerts.notices, tables)))
    # The ages at which an answer can change.
    ages = {
        0,
        alerts.ADULT_AGE,
        *(row.to_age for row in tables.emergencies if row.to_age < _OLDEST),
    }
    situations = population.sql("situations", groups=groups, ages=sorted(ages), double=double)
    local.view("immune_situations", situations)
    columns = f"""{slots.columns("has", "BIGINT")}, age_step DOUBLE, kinds VARCHAR,
        is_urgent BOOLEAN, has_died BOOLEAN, is_diagnosed BOOLEAN"""
    for group in groups:
        query, rows = (
            f"SELECT DISTINCT {slots.columns(group.name)}, age_step FROM immune_situations",
            [],
        )
        for *mask, age in local.connection.sql(query).fetchall():
            kinds = list(group.kinds(slots.signals_in(mask), age if age >= 0 else None))
            is_urgent = any(kind in tables.urgent_alerts for kind in kinds)
            flags = is_urgent, alerts.DECEASED in kinds, alerts.DIAGNOSED in kinds
            rows.append((*mask, age, ";".join(kinds) or None, *flags))
        local.lookup(f"immune_{group.name}", columns, rows)
    return groups
