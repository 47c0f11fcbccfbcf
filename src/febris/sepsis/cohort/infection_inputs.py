"""A timeline's inputs about the infection: what grew, what covers it, and where it is."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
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
    if not rows or not len(times):
        return cover, earlier
    sampled = np.array([ticks(row.time) for row in rows if row.time], "datetime64[us]")
    available = np.array([ticks(reported(row)) for row in rows], "datetime64[us]")
    policy = Policy.of(site)
    since = np.minimum(times - np.timedelta64(policy.lookback), np.datetime64(stay_start))
    is_remembered = sampled >= times[0] - np.timedelta64(policy.history)

    def isolates(chosen: np.ndarray) -> list[Isolate]:
        own = [rows[index] for index in np.flatnonzero(chosen)]
        return [one for sample in samples_of(own, site) for one in sample.isolates]

    # Cover changes only when a report arrives or a sample lapses, so each state is judged once.
    arrived = np.searchsorted(np.sort(available), times, side="right")
    states = arrived + np.searchsorted(sampled, since)
    for row in np.flatnonzero(np.diff(states, prepend=-1)):
        is_known, is_current = available <= times[row], sampled >= since[row]
        current = isolates(is_known & is_current)
        carried = isolates(is_known & ~is_current & is_remembered)
        carried += (one for one in current if not one.needs_cover)  # as on a screen
        cover[row:] = _levels((one for one in current if one.needs_cover), drugs, site)
        earlier[row:] = _levels((one for one in carried if one.role is Role.PATHOGEN), drugs, site)
    return cover, earlier


def _levels(isolates: Iterable[Isolate], drugs: tuple[str, ...], site: Site) -> list[float]:
    each = [_expected_to_work(isolate.traits, drugs, site) for isolate in isolates]
    by_drug = zip(*each, strict=True) if each else [()] * len(drugs)
    return [_LEVELS[True in found, False in found] for found in by_drug]


@lru_cache(maxsize=4096)
def _expected_to_work(traits: Traits, drugs: tuple[str, ...], site: Site) -> list[bool | None]:
    return [expected_to_work(traits, drug, site) for drug in drugs]


def facts_by_time(
    patient: History, moments: Ticks, names: Sequence[str], *cover: Floats
) -> tuple[Floats, tuple[tuple[int, Background], ...]]:
    """`Timeline.facts` and `.backgrounds`, given the grids of `cover_by_time`."""
    facts, backgrounds = np.zeros((len(moments), len(FACTS)), np.float32), []
    for row, known in _snapshots(patient, moments, np.hstack(cover)) if names else ():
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


def _snapshots(patient: History, moments: Ticks, cover: Floats) -> list[tuple[int, Snapshot]]:
    """By row: at time zero, and after each diagnosis or report that could change the infection.

    The network reads these only at the decision's own row, so for advice the latest is enough.
    """
    if isinstance(patient, Snapshot):
        return [(0, patient)]
    codes = "infection_source", "hospital_admission", *patient.record.codes_of(Kind.DIAGNOSIS)
    reports = (
        row for row in microbiology_rows(patient.record) if says_something(row, patient.site)
    )
    times = np.concatenate([patient.chart.rows(code).available for code in codes])
    times = np.append(times, np.array([ticks(reported(row)) for row in reports], np.int64))
    told = moments.searchsorted(times[times <= moments[-1]]).tolist()
    changed = (np.flatnonzero(np.diff(cover, axis=0).any(axis=1)) + 1).tolist()
    return [(row, patient.at(moment_of(moments[row]))) for row in sorted({0, *told, *changed})]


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
