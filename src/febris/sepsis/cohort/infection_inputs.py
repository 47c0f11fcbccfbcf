"""A timeline's inputs about the infection: what grew, what covers it, and where it is."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from febris.events.record import Record, Times
from febris.events.schema import Kind
from febris.sepsis.antibiogram.background import Background, background_of
from febris.sepsis.antibiogram.patient_cover import Antibiogram
from febris.sepsis.antibiogram.rates import parsed_rates
from febris.sepsis.formulary.spectrum import expected_to_work
from febris.sepsis.microbiology.cultures import (
    Isolate,
    microbiology_rows,
    reported,
    samples_of,
    says_something,
)
from febris.sepsis.microbiology.organisms import Role
from febris.sepsis.microbiology.policy import Policy
from febris.sepsis.microbiology.resistance import Traits
from febris.sepsis.patient.chart import Ticks, moment_of, ticks
from febris.sepsis.patient.history import History, Snapshot
from febris.sepsis.patient.infection import infection_of
from febris.sepsis.timeline import Floats, Layout, Timeline
from febris.site import Site

_SOURCES = ("lung", "urine", "abdomen", "skin", "cns", "line", "heart", "bone")
_OF_INFECTION = (
    *(f"source_{source}" for source in _SOURCES),
    *("hospital_onset", "community_onset", "hospital_days", "ventilator_associated"),
)
_PRESSORS = ("norepinephrine", "epinephrine", "dopamine", "phenylephrine", "vasopressin")
_SUPPORTS = {"vasopressors": _PRESSORS, "ventilation": ("ventilation",), "dialysis": ("dialysis",)}
FACTS = (*_OF_INFECTION, *_SUPPORTS)
# By whether the drug covers some pathogen, and whether it misses some.
_LEVELS = {(False, False): 0.0, (True, False): 1.0, (True, True): 0.5, (False, True): -1.0}
_DOUBT = 0.02  # keeps the log odds of a certainty finite


def cover_by_time(
    record: Record, times: Times, drugs: tuple[str, ...], site: Site, stay_start: datetime
) -> tuple[Floats, Floats]:
    """`Timeline.cover` and `.earlier`: [time, drug], each by the reports available at its time."""
    cover, earlier = np.zeros((2, len(times), len(drugs)), np.float32)
    rows = [row for row in microbiology_rows(record) if says_something(row, site)]
    policy, moments = Policy.of(site), times.tolist() if rows else []
    dates = [(row.time or datetime.min, reported(row)) for row in rows]

    def since(moment: datetime) -> datetime:
        return min(moment - policy.lookback, stay_start)

    @cache
    def isolates_in(chosen: tuple[int, ...]) -> tuple[Isolate, ...]:
        samples = samples_of([rows[place] for place in chosen], site)
        return tuple(isolate for sample in samples for isolate in sample.isolates)

    def isolates(moment: datetime, first: datetime, stop: datetime) -> tuple[Isolate, ...]:
        known = (
            n for n, (time, seen) in enumerate(dates) if first <= time < stop and seen <= moment
        )
        return isolates_in(tuple(known))

    # Cover changes only when a report arrives or a sample lapses.
    arrivals = {bisect_left(moments, seen) for _, seen in set(dates)}
    lapses = {bisect_right(moments, time, key=since) for time, _ in set(dates)}
    for place in sorted((arrivals | lapses) - {len(moments)}):
        moment = moments[place]
        current = isolates(moment, since(moment), datetime.max)
        carried = isolates(moment, moments[0] - policy.history, since(moment))
        carried += tuple(one for one in current if not one.needs_cover)  # as on a screen
        pathogens = frozenset(one.traits for one in current if one.needs_cover)
        cover[place:] = _levels(pathogens, drugs, site)
        pathogens = frozenset(one.traits for one in carried if one.role is Role.PATHOGEN)
        earlier[place:] = _levels(pathogens, drugs, site)
    return cover, earlier


@lru_cache(maxsize=4096)
def _levels(pathogens: frozenset[Traits], drugs: tuple[str, ...], site: Site) -> list[float]:
    by_drug = ({expected_to_work(one, drug, site) for one in pathogens} for drug in drugs)
    return [_LEVELS[True in found, False in found] for found in by_drug]


def facts_by_time(
    patient: History, onset: int | None, moments: Ticks, names: Sequence[str], *cover: Floats
) -> tuple[Floats, tuple[tuple[int, Background], ...]]:
    """`Timeline.facts` and `.backgrounds`, given the grids of `cover_by_time`."""
    facts, backgrounds = np.zeros((len(moments), len(FACTS)), np.float32), []
    for row, known in _snapshots(patient, onset, moments, np.hstack(cover)) if names else ():
        infection = infection_of(known)
        backgrounds.append((row, background_of(known, infection)))
        facts[row:, : len(_OF_INFECTION)] = [
            *(source in infection.sources for source in _SOURCES),
            infection.is_hospital_onset is True,
            infection.is_hospital_onset is False,
            np.log1p(min(infection.hospital_days or 0, 60)) / 2,
            infection.is_ventilator_associated,
        ]
    for column, codes in enumerate(_SUPPORTS.values(), len(_OF_INFECTION)):
        for code in set(codes).intersection(patient.record.codes):
            facts[:, column] += patient.running(code, moments)
    return facts[:, [FACTS.index(name) for name in names]], tuple(backgrounds)


def _snapshots(
    patient: History, onset: int | None, moments: Ticks, cover: Floats
) -> Iterator[tuple[int, Snapshot]]:
    """By row: at time zero, and after each diagnosis or report that could change the infection.

    The network reads these only at the decision's own row, so for advice the latest is enough.
    """
    if isinstance(patient, Snapshot):
        yield 0, patient
        return
    codes = "infection_source", "hospital_admission", *patient.record.codes_of(Kind.DIAGNOSIS)
    rows = (row for row in microbiology_rows(patient.record) if says_something(row, patient.site))
    times = [time for code in codes for time in patient.chart.rows(code).available.tolist()]
    told = moments.searchsorted([*times, *map(ticks, set(map(reported, rows)))]).tolist()
    changed = (np.flatnonzero((cover[1:] != cover[:-1]).any(axis=1)) + 1).tolist()
    known = None
    for row in sorted({0, *told, *changed} - {len(moments)}):
        before, known = known, patient.at(moment_of(moments[row]))
        if before and before.onset and ticks(before.onset) == onset:
            known.keep_stay_of(before)  # The whole record agrees, so no later row changes them.
        yield row, known


def with_chance(timeline: Timeline, layout: Layout, site: Site) -> Timeline:
    """In this layout, with `chance` and `joint_chance` filled in from its backgrounds."""
    timeline = timeline.in_layout(layout)
    if not layout.antibiogram:
        return timeline
    antibiogram, regimens = _antibiogram_and_regimens(layout)
    log_odds = np.zeros((len(timeline), len(regimens)), np.float32)
    for row, background in timeline.backgrounds:
        chance = np.array(antibiogram.for_background(background, site).chances_of(regimens))
        log_odds[row:] = np.log((chance + _DOUBT) / (1 + _DOUBT - chance))
    drugs = len(layout.drugs)
    return replace(
        timeline, chance=log_odds[:, :drugs], joint_chance=log_odds[:, drugs:], backgrounds=()
    )


@lru_cache(maxsize=4)
def _antibiogram_and_regimens(layout: Layout) -> tuple[Antibiogram, list[frozenset[str]]]:
    """Each drug alone, and then each combination."""
    rates = parsed_rates(layout.antibiogram.encode(), Path("the stored antibiogram"))
    columns = [*([drug] for drug in layout.drugs), *layout.combinations]
    regimens = [frozenset(layout.stand_ins[layout.column_of[d]] for d in one) for one in columns]
    return Antibiogram(rates), regimens
