"""What the network reads of a record: diagnoses, results, and the codes that other rows imply."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

import numpy as np

from febris.display.prose import counted, excerpt, some_of
from febris.errors import InputError
from febris.events.age import known_age
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.events.schema import Event, Kind
from febris.events.unread import ABSENT, COULD_REVERSE, FAMILY_HISTORY, UNREAD, doubts
from febris.events.vocabulary.diagnoses import diagnosis_code
from febris.events.vocabulary.drugs import is_antibacterial, medications
from febris.immune.catalogue import FINDING, MARK, Catalogue
from febris.immune.child.file import DAY, HIV_POSITIVE, HIV_TEST, YEAR, ChildFile, Coded, seconds
from febris.immune.child.typed import lab_result
from febris.sources import Records, Source, open_source
from febris.text import Status, findings_in
from febris.text.results import Result, result_of

DEATH = "death"
_TREATMENTS, _OTHER = (Kind.ANTIBIOTIC, Kind.MEDICATION), ("culture", FAMILY_HISTORY, HIV_TEST)
# The cells that decide which code a treatment, a culture or a relative's diagnosis implies.
IMPLYING_CELLS = ("code", "kind", "text_value", "organism", "specimen", "route")
# One course that runs for this long is also this finding, from then on.
PROLONGED, PROLONGED_AFTER = f"{FINDING}:prolonged_antibiotics", 60 * DAY
_STERILE = re.compile(
    r"\b(blood|bld|csf|spinal|cerebrospinal|bone|marrow|joint|synovial|pleural|pericardial|"
    r"peritoneal|tissue|biopsy|node|liver|brain|spleen|abscess|empyema)\b",
    re.IGNORECASE,
)
_ON_THE_SURFACE = re.compile(r"\b(swab|tip|skin|wound|tooth|dental|\w*tonsil\w*)\b", re.IGNORECASE)
_CONTAMINANT = re.compile(r"(?i)contamina")


@contextmanager
def open_children(records: Records, options: ReadOptions, quiet: bool = False) -> Iterator[Source]:
    """The source may skip its tables of allergies and organ support."""
    kinds = frozenset(Kind) - {Kind.ALLERGY, Kind.SUPPORT}
    with open_source(records, replace(options, kinds=kinds), quiet=quiet) as source:
        yield source


def refuse_without_diagnoses(source: Source, tables: Catalogue, *, is_screen: bool) -> None:
    """Everyone would look healthy. Results alone are answered, if no unread row could be a code.

    One patient's answer names their unread rows, so it is refused only where there is nothing else.
    """
    kinds, unrecognised = source.reading.tally.kinds, source.reading.unrecognised
    has_others = any(code in tables.tests or may_imply(code, kind) for code, kind in kinds.items())
    unknown = [code for code, _ in unrecognised.most_common()]
    has_diagnoses = Kind.DIAGNOSIS in kinds.values() or ABSENT in kinds
    if has_diagnoses or (has_others and not (is_screen and unknown)):
        return
    rows = counted(unrecognised.total(), "row")
    found = f" The codes of {rows} are unknown: {some_of(unknown, 3)}." if unknown else ""
    raise InputError(
        f"{source.path} has no diagnosis that febris can read, so everyone would look healthy."
        f"{found}\nWrite diagnoses as J18.9, ICD10:J18.9, ICD9CM:486, SNOMED:233604007 or "
        "HP:0002090, or name yours with --mapping."
    )


def read_child(record: Record, at: datetime | None, tables: Catalogue) -> ChildFile:
    """With no time, nothing in the record is dated."""
    child = ChildFile(seconds(at) if at else 0.0, is_observed=record.last_time is not None)
    if stated := known_age(record):
        child.born = (seconds(stated.time) if stated.time else child.at) - stated.years * YEAR
    sexes = {row.text_value for row in record.rows("sex")}
    child.sex = sexes.pop() if sexes in ({"female"}, {"male"}) else None
    # Unlike `known_at`, this keeps a course that starts at that moment, and its planned end.
    known = record.where(~(record.available > np.datetime64(at, "us"))) if at else record
    diagnoses = known.codes_of(Kind.DIAGNOSIS)
    for row in known.rows(*diagnoses):
        is_suspected = (row.text_value or "").startswith(COULD_REVERSE)
        child.codes.append(Coded(row.code, _seconds(row.time), is_suspected=is_suspected))
    for row in known.rows(
        *(code for kind in _TREATMENTS for code in known.codes_of(kind)), *_OTHER
    ):
        child.codes += _implied(row, child.at, tables)
    tested = [(row, row.time) for row in known.rows(*tables.tests) if row.time]
    child.add_results([lab_result(row, seconds(time), tables) for row, time in tested], tables.site)
    child.denied = [row.text_value for row in known.rows(ABSENT) if row.text_value]
    child.has_died = DEATH in known.codes
    matters = np.zeros(len(known), bool)
    for code in (*doubted_codes(tables), *diagnoses):
        matters[known.span(code)] = True
    # An unknown code is judged by its name alone, so that a screen can judge each name once.
    blank = dict.fromkeys(["route", "specimen"], np.full(len(known), None))
    unplaced = replace(known, columns=known.columns | blank)
    child.doubts = doubts(unplaced.where(matters), tables.site)
    return child


def doubted_codes(tables: Catalogue) -> list[str]:
    """The codes whose doubts are told, beside those of diagnoses."""
    return [UNREAD, "age", "birth_date", *tables.tests]


def _seconds(time: datetime | None) -> float | None:
    return seconds(time) if time else None


def may_imply(code: str, kind: str) -> bool:
    return code in _OTHER or kind in _TREATMENTS


def _implied(row: Event, at: float, tables: Catalogue) -> Iterator[Coded]:
    if not (code := implied_code(row, tables)):
        return
    name, start, end = row.code, _seconds(row.time), _seconds(row.end_time)
    if row.code in ("culture", FAMILY_HISTORY):
        cells = (row.organism, row.specimen) if row.organism else (row.text_value, "a relative")
        name = excerpt(" in ".join(filter(None, cells)))
    yield Coded(code, start, name, end)
    is_course = row.kind == Kind.ANTIBIOTIC
    if is_course and start and end and start + PROLONGED_AFTER <= min(end, at):
        yield Coded(PROLONGED, start + PROLONGED_AFTER, name)


def implied_code(row: Event, tables: Catalogue) -> str | None:
    """A code of the catalogue's own, from the `IMPLYING_CELLS` of a row that `may_imply` one."""
    if row.code == "culture":
        return _sentinel_organism(row, tables)
    if row.code == FAMILY_HISTORY:
        finding = tables.family_finding(diagnosis_code(row.text_value or ""))
        return finding and f"{FINDING}:{finding}"
    if row.code == HIV_TEST:
        return HIV_POSITIVE if row.text_value == "positive" else None
    if row.route == "local":
        return None
    if row.kind == Kind.ANTIBIOTIC:
        return f"{FINDING}:antibiotic_course" if is_antibacterial(row.code, tables.site) else None
    names = {row.code, medications(tables.site)[row.code].drug_class}
    return next((f"{MARK}:{n}" for n, mark in tables.marks.items() if names & {*mark.drugs}), None)


def _sentinel_organism(row: Event, tables: Catalogue) -> str | None:
    specimen = (row.specimen or "").replace("_", " ")
    is_invasive = _STERILE.search(specimen) and not _ON_THE_SURFACE.search(specimen)
    site, remark = tables.site, (row.text_value or "").partition(";")[0]
    if result_of(remark, site) in (Result.NEGATIVE, Result.PENDING) or _CONTAMINANT.match(remark):
        return None
    grown = [
        one.words
        for one in findings_in(row.organism or "", site)
        if one.status in (Status.PRESENT, Status.SUSPECTED) and not _CONTAMINANT.search(one.words)
    ]
    for organism in tables.organisms:
        is_named = any(map(organism.pattern.search, grown))
        if is_named and (is_invasive or not organism.is_invasive_only):
            return f"{FINDING}:{organism.finding}"
    return None
