"""Where an infection is and where it was caught, from what was known at a moment."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

import numpy as np

from febris.display.prose import excerpt
from febris.events.record import Record
from febris.io.typed import Amount
from febris.sepsis.microbiology.isolates import Isolate, grown
from febris.sepsis.microbiology.reports import read_report
from febris.sepsis.patient.chart import DAY, moment_of, span_of, ticks
from febris.sepsis.patient.code_lists import CodeList, is_under
from febris.sepsis.patient.courses import unbroken_run
from febris.sepsis.patient.history import Snapshot
from febris.site import SHIPPED, Site

# In the order in which one of several is taken for the source: first those that most change a drug.
BodySite = Literal["cns", "heart", "abdomen", "lung", "line", "bone", "skin", "urine"]
_ORDER = get_args(BodySite)
_WEEK = 7.0
_LONGEST_ADMISSION = timedelta(days=365)
# The rows of the `infections` table that tell where it was caught.
_VENTILATOR = "ventilator_pneumonia"
_IN_HOSPITAL = frozenset({_VENTILATOR, "hospital_pneumonia", "hospital_acquired"})


@dataclass(frozen=True)
class Syndrome(CodeList):
    syndrome: str
    label: str
    site: BodySite | None = None
    lasts_days: Amount = _WEEK  # how long it counts once there is word of a later infection


@dataclass(frozen=True)
class Infection:
    source: str  # one of `BodySite`, or "unknown"
    evidence: str  # what shows the source, in words; empty if nothing does
    is_hospital_onset: bool | None
    hospital_days: float | None  # from the hospital admission to the start of this infection
    is_ventilator_associated: bool
    sources: tuple[str, ...]  # every site with a sign of infection, `source` first
    syndromes: frozenset[str]  # keys of the `infections` table, such as "necrotising"
    began: datetime
    is_from_specimen: bool  # no one has named the source, and only a culture points to it
    named_sources: frozenset[str]  # by a clinician or a diagnosis


class _Clue(NamedTuple):
    site: str | None
    time: datetime | None
    evidence: str
    syndrome: str | None = None
    lasts_days: float = _WEEK


def infection_at(record: Record, at: datetime, site: Site = SHIPPED) -> Infection:
    return infection_of(Snapshot.of(record, at, site))


def infection_of(patient: Snapshot) -> Infection:
    """A stated source outranks diagnoses, and they outrank specimens, except the spinal fluid's."""
    admitted = _hospital_admission(patient)
    since = patient.stay_start - timedelta(days=_WEEK)
    if admitted:
        # Earlier codes are those of another admission.
        since = max(since, min(admitted, patient.stay_start) - timedelta(days=1))
    earliest = min(since, patient.treated_since)
    stated, coded = (
        [clue for clue in read(patient, earliest) if _still_counts(clue, since, patient)]
        for read in (_stated, _coded)
    )
    cultured = sorted(_growth(patient), key=lambda clue: _ORDER.index(clue.site))
    clues = _current([*stated, *coded, *cultured])
    sited = [clue for clue in clues if clue.site]
    if any(clue in stated for clue in sited):
        sited = [clue for clue in sited if clue not in coded or clue.site == "cns"]
    sited.sort(key=lambda clue: clue.site != "cns")
    first = sited[0] if sited else _Clue("unknown", None, "")
    sources = tuple(dict.fromkeys(clue.site for clue in sited if clue.site))
    syndromes = frozenset(clue.syndrome for clue in clues if clue.syndrome)

    began = _start(patient, [clue for clue in clues if clue.site == first.site])
    late = timedelta(hours=patient.rules.hospital_onset_hours)
    is_ventilated = _was_ventilated(patient, began)
    is_late_in_unit = began - patient.admission > late and bool(
        patient.chart.times("icu_admission")
    )
    is_in_hospital = is_ventilated or bool(syndromes & _IN_HOSPITAL) or is_late_in_unit
    is_late = began - admitted > late if admitted else None
    return Infection(
        source=first.site or "unknown",
        evidence=first.evidence,
        is_hospital_onset=is_in_hospital or is_late,
        hospital_days=max((began - admitted) / timedelta(days=1), 0.0) if admitted else None,
        is_ventilator_associated=_VENTILATOR in syndromes or (is_ventilated and "lung" in sources),
        sources=sources,
        syndromes=syndromes,
        began=began,
        is_from_specimen=first in cultured,
        named_sources=frozenset(clue.site for clue in clues if clue.site and clue not in cultured),
    )


def _still_counts(clue: _Clue, since: datetime, patient: Snapshot) -> bool:
    """From before `since`, only an infection whose course is long enough to reach the stay."""
    if clue.time is None or clue.time >= since:
        return True
    at_site = (row.lasts_days for row in syndromes(patient.site) if row.site == clue.site)
    days = clue.lasts_days if clue.syndrome else min(at_site, default=_WEEK)
    return patient.stay_start - clue.time <= timedelta(days=days)


def _stated(patient: Snapshot, since: datetime) -> list[_Clue]:
    """The latest word on the source, which may name several."""
    rows = [
        row
        for row in patient.record.rows("infection_source")
        if row.text_value in _ORDER and (row.time or since) >= since
    ]
    clues = [
        _Clue(row.text_value, row.time, "the source on record", lasts_days=np.inf)
        for row in rows
        if row.time == rows[-1].time
    ]
    return sorted(clues, key=lambda clue: _ORDER.index(clue.site))


def _coded(patient: Snapshot, since: datetime) -> list[_Clue]:
    found = [
        (place, row, diagnosis)
        for diagnosis in patient.standing_diagnoses
        if (diagnosis.time or since) >= since
        for place, row in _syndromes_of(diagnosis.code, patient.site)
    ]
    return [
        _Clue(row.site, one.time, f"{row.label} ({one.written})", row.syndrome, row.lasts_days)
        for _, row, one in sorted(found, key=lambda match: match[0])
    ]


def syndromes(site: Site) -> list[Syndrome]:
    return site.table("infections", Syndrome)


@lru_cache(maxsize=4096)
def _syndromes_of(code: str, site: Site) -> list[tuple[int, Syndrome]]:
    return [(n, row) for n, row in enumerate(syndromes(site)) if is_under(code, row.prefixes)]


def _growth(patient: Snapshot) -> Iterator[_Clue]:
    """Sputum and urine are cultured in any fever, so only growth counts. A lumbar puncture is done
    for a reason, so it counts while its culture is awaited."""
    awaited = timedelta(hours=patient.policy.culture_hours)
    for sample in patient.samples:
        if (source := sample.specimen.source) not in _ORDER:
            continue
        growth = (one for one in sample.isolates if one.needs_cover)
        pathogens = [one for one in growth if not is_colonisation(one, patient.record)]
        if pathogens:
            yield _Clue(source, sample.time, grown(pathogens[0]))
        elif source == "cns" and sample.is_pending and patient.moment - sample.time < awaited:
            yield _Clue(source, sample.time, f"a pending culture of {excerpt(sample.written)}")


def is_colonisation(isolate: Isolate, record: Record) -> bool:
    """Whether a clinician has said so since it was sampled. With no organism named, that is never
    taken to hold of a sterile site."""
    for row in record.rows("colonisation"):
        if row.time is None or row.time >= isolate.sample.time:
            name = row.organism or row.text_value
            if not name and not isolate.sample.specimen.is_sterile:
                return True
            if name and _is_named(isolate, name, record.site):
                return True
    return False


def _is_named(isolate: Isolate, name: str, site: Site) -> bool:
    named = read_report(name, site).organisms
    return name.casefold() == isolate.name.casefold() or isolate.organism in named


def _current(clues: list[_Clue]) -> list[_Clue]:
    """Less those that a much later one has overtaken."""
    newest = max((clue.time for clue in clues if clue.time), default=datetime.min)
    return [c for c in clues if (newest - (c.time or newest)) / timedelta(days=1) <= c.lasts_days]


def _start(patient: Snapshot, clues: list[_Clue]) -> datetime:
    """The onset, unless treatment was restarted or the source came to light long after it."""
    onset, rules = moment_of(patient.suspected_at), patient.rules
    later = [min((clue.time or onset for clue in clues), default=onset)]
    if onset == patient.moment and patient.onset is None:
        # With no culture or antibacterial to date it by, as in a fungal infection, its source does.
        return max(later[0], patient.stay_start)
    new_after = onset + timedelta(hours=rules.new_infection_hours)
    courses = patient.courses if patient.moment > new_after else ()
    if run := unbroken_run(courses, patient.moment, rules.therapy_gap_hours):
        later.append(run[0])
    return max((time for time in later if time > new_after), default=onset)


def _hospital_admission(patient: Snapshot) -> datetime | None:
    """The latest, unless it belongs to a stay that ended long before this one."""
    times = patient.chart.times("hospital_admission")
    if not times or patient.stay_start - moment_of(times[-1]) > _LONGEST_ADMISSION:
        return None
    gone_by = ticks(patient.stay_start) - span_of(patient.rules.longest_gap_hours)
    earlier = patient.periods[:-1]
    return None if earlier and times[-1] <= earlier[-1].end < gone_by else moment_of(times[-1])


def _was_ventilated(patient: Snapshot, began: datetime) -> bool:
    """Whether invasive ventilation had run for two days, and had not ended two days before."""
    rows, end = patient.chart.support("ventilation")
    if not rows.size:
        return False
    then, span = ticks(began), span_of(patient.rules.hospital_onset_hours)
    counts = (patient.chart.cells(rows, "text_value") != "non_invasive") & (rows.time < then)
    if not counts.any():
        return False
    start, until = rows.time[counts], np.maximum.accumulate(end[counts])
    first = start[np.append(True, start[1:] > until[:-1] + DAY)][-1]
    return bool(until[-1] >= then - span and min(until[-1], then) - first >= span)
