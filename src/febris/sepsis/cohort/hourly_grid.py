"""A stay on the hourly grid. Training and advice build it with the same code."""

from datetime import datetime

import numpy as np

from febris.events.record import Record
from febris.events.vocabulary.drugs import is_antibacterial
from febris.sepsis.cohort.infection_inputs import cover_by_time, facts_by_time, with_chance
from febris.sepsis.patient.chart import HOUR, Rows, Ticks, moment_of, times_of
from febris.sepsis.patient.history import History, Snapshot
from febris.sepsis.patient.organs import ORGANS
from febris.sepsis.patient.sofa import Clock
from febris.sepsis.patient.statics import statics
from febris.sepsis.patient.stays import Period
from febris.sepsis.timeline import HORIZON, OUTCOMES, Ending, Floats, Layout, Timeline
from febris.site import SHIPPED, Site

LONGEST_HOURS = 168
ORGAN_SCORES = tuple(f"sofa_{organ}" for organ in ORGANS)  # variables, where SOFA is derived
_LOOK_BACK = 168 * HOUR  # How far before time zero row 0 finds its values.


def timeline_at(
    record: Record, at: datetime, layout: Layout, site: Site = SHIPPED
) -> Timeline | None:
    """The timeline whose last row is `at`, from what was known then. None if it has no SOFA."""
    return timeline_of(Snapshot.of(record, at, site), layout)


def timeline_of(patient: Snapshot, layout: Layout) -> Timeline | None:
    (stay, onset, start), now = patient.stay_ticks, patient.now
    if now - start > LONGEST_HOURS * HOUR:
        # Past the longest timeline, keep as many hours as a trained decision can have behind it.
        start += ((now - start) // HOUR - (LONGEST_HOURS - HORIZON)) * HOUR
    timeline = timeline_over(
        patient, stay, onset, np.append(np.arange(start, now, HOUR), now), layout
    )
    return None if np.isnan(timeline.inputs[:, 0]).all() else timeline


def timeline_over(
    patient: History, stay: Period, onset: int | None, moments: Ticks, layout: Layout
) -> Timeline:
    """Each row is built from what was available at its own moment, outcomes aside."""
    start = moment_of(moments[0])
    sex, *sizes = statics(patient.record, start)
    treatment = np.zeros((len(moments), len(layout.drugs)), bool)
    unmodelled = []
    for drug, exposure in patient.exposures.items():
        running = exposure.running(moments)
        if drug in layout.column_of:
            treatment[:, layout.column_of[drug]] |= running
        elif running.any() and is_antibacterial(drug, patient.site):
            unmodelled.append(drug)
    since = moment_of(stay.admission if onset is None else min(stay.admission, onset))
    times, drugs = times_of(moments), layout.stand_ins
    cover, earlier = cover_by_time(patient.record, times, drugs, patient.site, since)
    facts, backgrounds = facts_by_time(patient, moments, layout.facts, cover, earlier)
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
