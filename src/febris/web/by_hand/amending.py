"""Laying entries over a record. What is entered by hand replaces what it contradicts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import filterfalse
from math import isnan
from typing import Annotated

from pydantic import Field

from febris.errors import InputError
from febris.events import checked_events
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.events.schema import Event, Kind
from febris.sepsis.microbiology.isolates import Sample
from febris.sepsis.microbiology.reports import read_report
from febris.sepsis.patient.definitions import definitions
from febris.sepsis.patient.history import Snapshot, sofa_hours
from febris.site import SHIPPED, Site
from febris.web.by_hand import entries as kinds
from febris.web.by_hand.culture_entry import CultureEntry
from febris.web.by_hand.entries import JUST_BEFORE, Cells, FieldFault, MarkerEntry, StopEntry

_Additions = kinds.ValueEntry | kinds.TickEntry | kinds.RunningEntry | kinds.AllergyEntry
Entry = Annotated[_Additions | MarkerEntry | StopEntry | CultureEntry, Field(discriminator="kind")]

# A few typed results are not six organs: a score derived from them would be falsely low.
_TYPED = SHIPPED.changed({"definitions": [{"name": "derive_sofa", "value": False}]})
_ONE_A_STAY = ("hospital_admission", "sepsis_onset")
_SCORE_STANDS = timedelta(hours=24)
_LONGEST_HISTORY = timedelta(days=120)


def typed_patient(name: str, entries: Sequence[Entry], at: datetime, site: Site) -> Record:
    """Whoever types a patient in suspects sepsis, by default since the first drug or culture."""
    if not entries:
        raise InputError("Enter at least one value.")
    onsets = [e.time for e in entries if isinstance(e, MarkerEntry) and e.code == "sepsis_onset"]
    rows = [row for entry in entries for row in entry.written(site).rows]
    drugs = [e.time for e in _checked(name, rows, site) if e.kind == Kind.ANTIBIOTIC and e.time]
    treated = min(drugs, default=at)
    soonest = treated - timedelta(hours=definitions(site).antibiotic_after_culture_hours)
    cultures = [e.time for e in entries if isinstance(e, CultureEntry) and e.time >= soonest]
    onset = min(onsets or [treated, *cultures])
    start = [{"code": code, "time": onset} for code in ("icu_admission", "sepsis_onset")]
    record = Record.from_events(list(_checked(name, start, site)), _TYPED)
    return amended(record, entries, site)[0]


def amended(record: Record, entries: Sequence[Entry], site: Site) -> tuple[Record, list[Entry]]:
    """The record, and the results for a culture that is no longer there."""
    unplaced: list[Entry] = []
    for entry in entries:
        if isinstance(entry, StopEntry):
            record = _stopped(record, entry)
        elif not isinstance(entry, CultureEntry):
            record = _with_results(record, _events(record, entry, site), site)
        elif not entry.sample:
            record = _with_new_sample(record, _events(record, entry, site))
        elif found := entry.sample_in(record, site):
            key, sample = found
            record = _with_report(record, entry.model_copy(update={"sample": key}), sample, site)
        else:
            unplaced.append(entry)
    return record, unplaced


def slots_of(rows: Sequence[Cells]) -> list[str]:
    """Of two entries that share a slot, the later replaces the earlier."""
    return [
        row["code"] if row["code"] in _ONE_A_STAY else f"{row['code']} {row.get('time')}"
        for row in rows
        if row["code"] in (*_ONE_A_STAY, "sex", "infection_source") or "numeric_value" in row
    ]


def _events(record: Record, entry: Entry, site: Site) -> list[Event]:
    return _checked(record.subject_id, entry.written(site).rows, site)


def _checked(subject: str, rows: Sequence[Cells], site: Site) -> list[Event]:
    named = [{"subject_id": subject, "time": None} | row for row in rows]
    return checked_events(named, ReadOptions(site=site)) if rows else []


def _changed(
    record: Record, added: Sequence[Event], is_replaced: Callable[[Event], bool] = lambda _: False
) -> Record:
    kept = filterfalse(is_replaced, record.rows(*record.codes))
    return replace(record, columns=Record.from_events([*kept, *added]).columns)


def _with_results(record: Record, events: list[Event], site: Site) -> Record:
    slots = set(map(_slot, events)) - {None}
    scored = [event.time for event in events if event.code == "sofa" and event.time]
    if scored and not record.series("sofa").time.size:
        events = [*_derived_scores(record, scored[0], site), *events]
    return _changed(record, events, lambda row: _slot(row) in slots)


def _slot(row: Event) -> object:
    """Rows that share one contradict each other. None for a row that contradicts nothing."""
    if row.kind == Kind.STATIC or row.code in _ONE_A_STAY:
        return "age" if row.code == "birth_date" else row.code
    is_result = row.kind == Kind.MEASUREMENT or row.code == "infection_source"
    return (row.code, row.time) if is_result else None


def _derived_scores(record: Record, typed_at: datetime, site: Site) -> list[Event]:
    """A record with a score of its own derives none, so those derived so far become its own."""
    last = min(max(record.last_time or typed_at, typed_at), typed_at + _LONGEST_HISTORY)
    began = max(Snapshot.of(record, typed_at, site).stay_start, typed_at - _LONGEST_HISTORY)
    until = typed_at + (last - typed_at) // timedelta(hours=1) * timedelta(hours=1)
    scores = sofa_hours(record, began, until, site, "available")
    return [
        Event(record.subject_id, time, "sofa", Kind.MEASUREMENT.value, total)
        for time, total in zip(scores.time.tolist(), scores.total.tolist(), strict=True)
        if not isnan(total) and not typed_at <= time < typed_at + _SCORE_STANDS
    ]


def _with_new_sample(record: Record, events: Sequence[Event]) -> Record:
    """It is numbered, since two sets of one time and specimen are two samples."""
    ids = {row.specimen_id for row in record.rows("culture") if row.specimen_id}
    name = f"typed-{sum(one.startswith('typed-') for one in ids)}"
    return _changed(record, [event._replace(specimen_id=name) for event in events])


def _with_report(record: Record, entry: CultureEntry, sample: Sample, site: Site) -> Record:
    key, events = entry.key, _events(record, entry, site)
    if sample.isolates and entry.result != "growth":
        raise FieldFault("Something has already grown in this sample.", "result")
    own = [row for row in record.rows("culture", "susceptibility") if row.time == key.time]
    own = [row for row in own if row.specimen_id in (None, key.specimen_id)]
    own = [row for row in own if row.specimen in (None, key.specimen)]
    names = _corrected_names(sample, {event.organism for event in events if event.organism}, site)
    renamed = [row._replace(organism=names.get(row.organism or "", row.organism)) for row in own]
    record = _changed(record, renamed, own.__contains__)
    ids = {row.organism: row.isolate_id for row in renamed}
    events = [event._replace(isolate_id=ids.get(event.organism)) for event in events]
    tested = {(event.organism, event.antibiotic) for event in events if event.antibiotic}

    def is_tied(row: Event) -> bool:
        """Of two results reported at one moment, the worse would stand."""
        is_same = row in renamed and (row.organism, row.antibiotic) in tested
        return is_same and (row.available_time or row.time) == entry.at

    return _changed(record, events, is_tied)


def _corrected_names(sample: Sample, typed: set[str], site: Site) -> dict[str, str]:
    """A name that gives way to another for its species, as "S. aureus" to "MSSA", is replaced."""
    added = sorted(typed - {isolate.name for isolate in sample.isolates})
    return {
        isolate.name: name
        for isolate in sample.isolates
        for name in added
        if isolate.name not in typed and isolate.organism in read_report(name, site).organisms
    }


def _stopped(record: Record, entry: StopEntry) -> Record:
    """What is charted after the stop stands, and is a new course."""
    end = entry.time - JUST_BEFORE
    marker = Event(record.subject_id, end, "drug_stopped", Kind.MARKER.value)
    stops = [marker._replace(text_value=f"{entry.code} {way}") for way in ("systemic", "enteral")]
    stopped = [row for row in record.rows(entry.code) if end <= (row.time or end) <= entry.at]
    return _changed(record, stops, stopped.__contains__)
