"""Which stays are trained on, and a stay on the hourly grid, for training and advice alike."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from febris.events.record import Record
from febris.events.vocabulary.drugs import is_antibacterial
from febris.sepsis.cohort.infection_inputs import cover_by_time, facts_by_time, with_chance
from febris.sepsis.patient.chart import HOUR, NEVER, Rows, Ticks, moment_of, times_of
from febris.sepsis.patient.history import History, Snapshot
from febris.sepsis.patient.sofa import ORGANS, Clock
from febris.sepsis.patient.stays import Period
from febris.sepsis.patient.values import statics
from febris.sepsis.timeline import HORIZON, OUTCOMES, Ending, Floats, Layout, Timeline
from febris.site import SHIPPED, Site

_LONGEST_HOURS = 168
ORGAN_SCORES = tuple(f"sofa_{organ}" for organ in ORGANS)  # variables, where SOFA is derived
_LOOK_BACK = 168 * HOUR  # How far before time zero row 0 finds its values.


class Exclusion(StrEnum):
    """Why a stay is not trained on, in the order in which the reasons are tried."""

    NO_SUSPICION = "no_suspicion"
    NO_SEPSIS = "no_sepsis"
    CHILD = "child"
    NO_HOURS = "no_hours"
    UNTREATED = "untreated"
    OTHER_ANTIBIOTIC = "other_antibiotic"


@dataclass(frozen=True)
class Criteria:
    """Which stays are trained on."""

    # The paper's rule: leave out a stay with another antibiotic, instead of cutting it short.
    drop_other_antibiotics: bool = False
    keep_untreated: bool = False


class Screened(NamedTuple):
    """A stay, and either its timeline or the reason why it has none."""

    period: Period
    onset: int | None
    time_zero: int | None
    result: Timeline | Exclusion


def screen(patient: History, layout: Layout, criteria: Criteria) -> list[Screened]:
    found = []
    for place, stay in enumerate(patient.periods):
        is_suspected, onset = patient.diagnosis(place)
        if onset is None:
            reason = Exclusion.NO_SEPSIS if is_suspected else Exclusion.NO_SUSPICION
            found.append(Screened(stay, None, None, reason))
            continue
        start = max(onset, patient.sofa.first_seen(stay.admission))
        time_zero = start if start <= stay.end else max(onset, stay.admission)
        result = _for_training(patient, stay, onset, start, layout, criteria)
        found.append(Screened(stay, onset, time_zero, result))
    return found


def _for_training(
    patient: History, stay: Period, onset: int, start: int, layout: Layout, criteria: Criteria
) -> Timeline | Exclusion:
    age = statics(patient.record, moment_of(min(start, stay.end))).age
    if age is not None and age < patient.rules.adult_age:
        return Exclusion.CHILD
    if start + (HOUR if stay.ending == Ending.CENSORED else 0) > stay.end:
        return Exclusion.NO_HOURS
    drugs = patient.drugs_between(start, stay.end + (start == stay.end))
    modelled = layout.column_of.keys()
    first_modelled = min((drugs[drug] for drug in drugs.keys() & modelled), default=NEVER)
    if first_modelled == NEVER and not criteria.keep_untreated:
        return Exclusion.UNTREATED
    whole_stay = patient.drugs_between(stay.admission, stay.end)
    if criteria.drop_other_antibiotics and whole_stay.keys() - modelled:
        return Exclusion.OTHER_ANTIBIOTIC
    other = min((drugs[drug] for drug in drugs.keys() - modelled), default=NEVER)
    last_row, ending = _last_row(stay, start, other)
    moments = start + np.arange(last_row + 1) * HOUR
    if first_modelled >= start + last_row * HOUR and not criteria.keep_untreated:
        is_cut = ending == Ending.OTHER_ANTIBIOTIC
        return Exclusion.OTHER_ANTIBIOTIC if is_cut else Exclusion.UNTREATED
    if last_row < 1:
        return Exclusion.OTHER_ANTIBIOTIC
    timeline = _timeline_over(patient, stay, onset, np.minimum(moments, stay.end), layout)
    return replace(timeline, ending=ending, hours=np.arange(last_row + 1, dtype=np.float32))


def _last_row(stay: Period, start: int, other_antibiotic: int) -> tuple[int, Ending]:
    if other_antibiotic < stay.end:
        row, ending = (other_antibiotic - start) // HOUR, Ending.OTHER_ANTIBIOTIC
    elif stay.ending == Ending.CENSORED:
        row, ending = (stay.end - start) // HOUR, stay.ending
    else:
        row, ending = max(1, -((start - stay.end) // HOUR)), stay.ending
    return (row, ending) if row <= _LONGEST_HOURS else (_LONGEST_HOURS, Ending.CENSORED)


def stay_timelines(
    record: Record,
    layout: Layout,
    site: Site = SHIPPED,
    *,
    drop_other_antibiotics: bool = False,
    keep_untreated: bool = False,
) -> list[Timeline]:
    """A patient's timelines for training: one for each sepsis stay that qualifies."""
    stays = screen(History(record, site), layout, Criteria(drop_other_antibiotics, keep_untreated))
    return [stay.result for stay in stays if isinstance(stay.result, Timeline)]


def timeline_at(
    record: Record, at: datetime, layout: Layout, site: Site = SHIPPED
) -> Timeline | None:
    """The timeline whose last row is `at`, from what was known then. None if it has no SOFA."""
    return timeline_of(Snapshot.of(record, at, site), layout)


def timeline_of(patient: Snapshot, layout: Layout) -> Timeline | None:
    (stay, onset, start), now = patient.stay_ticks, patient.now
    if now - start > _LONGEST_HOURS * HOUR:
        # Past the longest timeline, keep as many hours as a trained decision can have behind it.
        start += ((now - start) // HOUR - (_LONGEST_HOURS - HORIZON)) * HOUR
    timeline = _timeline_over(
        patient, stay, onset, np.append(np.arange(start, now, HOUR), now), layout
    )
    return None if np.isnan(timeline.inputs[:, 0]).all() else timeline


def _timeline_over(
    patient: History, stay: Period, onset: int | None, moments: Ticks, layout: Layout
) -> Timeline:
    """Each row is built from what was available at its own moment, outcomes aside."""
    start = moment_of(moments[0])
    sex, *sizes = statics(patient.record, start)
    treatment = np.zeros((len(moments), len(layout.drugs)), bool)
    unmodelled = []
    for drug in patient.given():
        running = patient.running(drug, moments)
        if drug in layout.column_of:
            treatment[:, layout.column_of[drug]] |= running
        elif running.any() and is_antibacterial(drug, patient.site):
            unmodelled.append(drug)
    since = moment_of(stay.admission if onset is None else min(stay.admission, onset))
    times, drugs = times_of(moments), layout.stand_ins
    cover, earlier = cover_by_time(patient.record, times, drugs, patient.site, since)
    facts, backgrounds = facts_by_time(patient, onset, moments, layout.facts, cover, earlier)
    timeline = Timeline(
        subject_id=patient.record.subject_id,
        stay_id=stay.stay_id,
        start=start,
        ending=Ending.CENSORED,
        hours=((moments - moments[0]) / HOUR).astype(np.float32),
        static=np.array([sex and sex == "male", *sizes], np.float32),
        inputs=_grid(patient, layout.variables, moments, "available"),
        outcomes=_grid(patient, OUTCOMES, moments, "observed"),
        treatment=treatment,
        cover=cover,
        earlier=earlier,
        facts=facts,
        joint_chance=np.zeros((len(moments), len(layout.combinations)), np.float32),
        layout=layout,
        unmodelled=tuple(unmodelled),
        backgrounds=backgrounds,
    )
    return with_chance(timeline, layout, patient.site)


def _grid(patient: History, codes: tuple[str, ...], moments: Ticks, clock: Clock) -> Floats:
    """The newest value at each row, where it is newer than the one at the row before."""
    parts = [patient.chart.numbers(code) for code in codes]
    rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
    column = np.arange(len(codes)).repeat([part.size for part in parts])
    row = moments.searchsorted(rows.available if clock == "available" else rows.time)
    row[rows.time < moments[0] - _LOOK_BACK] = len(moments)
    newest = np.full((len(moments) + 1, len(codes)), -1)
    np.maximum.at(newest, (row, column), np.arange(rows.size))
    newest = newest[:-1]
    # A result that arrives after a newer one is not news.
    newest[newest < np.maximum.accumulate(newest)] = -1
    grid = rows.values_at(newest).astype(np.float32)
    if patient.sofa.is_derived:
        _, total, organs = patient.sofa.at(moments, clock)
        for code, score in zip(("sofa", *ORGAN_SCORES), (total, *organs.T), strict=True):
            if code in codes:
                grid[:, codes.index(code)] = score
    return grid
