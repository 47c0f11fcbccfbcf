"""From culture and susceptibility rows to samples and their isolates."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from febris.events.record import Record
from febris.events.schema import Event
from febris.sepsis.microbiology.isolates import Isolate as Isolate
from febris.sepsis.microbiology.isolates import Sample as Sample
from febris.sepsis.microbiology.isolates import compare_across_samples
from febris.sepsis.microbiology.isolates import grown as grown
from febris.sepsis.microbiology.organisms import Organism, Role, read_specimen
from febris.sepsis.microbiology.policy import Policy
from febris.sepsis.microbiology.reports import (
    NOT_FOUND,
    absent_rules,
    harmless_words,
    markers_sought,
    named_rules,
    read_report,
)
from febris.sepsis.microbiology.resistance import Traits, inferences
from febris.sepsis.microbiology.stated_results import RESULTS, Breakpoint, read_test
from febris.site import Site
from febris.text import plain
from febris.text.results import (
    NOT_DONE,
    Result,
    is_gene_test,
    names_gene,
    names_organism,
    result_of,
)

_CORRECTION = re.compile(r"\b(correct(ed|ion)|amended|revised|retracted|in error)\b", re.IGNORECASE)
# The events table keeps specimens in lower case.
_INITIALS = re.compile(r"\b(afb|bal|cre|csf|cvc|esbl|ett|mrsa|pcr|picc|vre)\b")
_HIGH_MIC = 32  # mg/L; an estimate of where hardly any systemic drug is still called susceptible
_URINARY_ANTIGEN = re.compile(r"\b(antigen|legionella)\b", re.IGNORECASE)
# Words that make an organism in a specimen's name the one that was sought, and not one that grew.
_OF_A_TEST = re.compile(
    r"(?i)\b(screen\w*|cultur\w+|pcr|dna|antigen|ag|toxin|r/o|for|legionella)\b"
)
# Of two results reported at the same moment, the worse one stands.
_BADNESS: dict[str | None, int] = {result: place for place, result in enumerate(RESULTS)}
_NOT_APPLICABLE = "not applicable"
# A sample's isolates, by what tells them apart: the organism, its name as written, and its id.
_Isolates = dict[tuple[Organism | None, str, str | None], Isolate]


class _Line(NamedTuple):
    """What a row says, without its patient and times, so that like samples are read only once."""

    report: int  # the place of its report among the sample's, in order of time
    code: str
    specimen: str | None
    organism: str | None
    isolate_id: str | None
    antibiotic: str | None
    text_value: str | None
    numeric_value: float | None
    comparator: str | None


_cells_of = attrgetter(*_Line._fields[1:])
_sample_key = attrgetter("time", "specimen", "specimen_id")


def microbiology_rows(record: Record) -> list[Event]:
    return [row for row in record.rows("culture", "susceptibility") if row.time]


def reported(row: Event) -> datetime:
    sampled, seen = row.time or datetime.min, row.available_time
    return seen if seen and seen > sampled else sampled


def _report_text(row: Event | _Line, site: Site) -> str:
    """The organism and, for a culture, whatever was typed beside or instead of it."""
    if row.code != "culture":
        return row.organism or ""
    remark = "; ".join(filter(None, (row.text_value, row.antibiotic)))
    return _culture_text(row.organism or "", remark, row.specimen or "", site)


@lru_cache(maxsize=4096)
def _culture_text(organism: str, remark: str, specimen: str, site: Site) -> str:
    result = result_of(remark.partition(";")[0], site)
    if organism and result is Result.NEGATIVE and not remark.startswith("<"):
        return f"{NOT_FOUND}: {organism}"
    if result in (Result.NOT_DONE, Result.PENDING) and is_gene_test(organism, site):
        return ""  # A panel lists every gene, even those that cannot apply to what it found.
    if remark.lower() == _NOT_APPLICABLE:  # Beside an organism it may only fill an empty cell.
        remark = ""
    if organism and result is Result.NOT_DONE and remark and len(remark.split()) <= 2:
        return remark if NOT_DONE.search(plain(remark)) else ""  # a target that was not tested
    if organism and remark:
        return organism if plain(remark) == plain(organism) else f"{organism}; {remark}"
    if organism or not specimen:
        return organism or remark
    if result_of(remark, site) is Result.POSITIVE:  # "MRSA screen: positive"
        return f"{specimen}: {remark}"
    kind, grew = [*re.split(r" - |: ", specimen, maxsplit=1), ""][:2]  # "Blood - E. coli"
    is_result = names_organism(grew, site) and read_specimen(kind, site).counts
    return grew if is_result and not remark and not _OF_A_TEST.search(grew) else remark


def says_something(row: Event, site: Site) -> bool:
    """Whether a row can change what is known of a pathogen, as "pending" and "no growth" cannot."""
    if row.code != "culture":
        return True
    report = read_report(text := _report_text(row, site), site)
    is_telling = report.organisms or report.named or report.is_unrecognised
    return bool(is_telling or _CORRECTION.search(text))


def samples_of(rows: Sequence[Event], site: Site) -> list[Sample]:
    """The samples in these timed rows, each as its latest reports have it, oldest first."""
    if not rows:
        return []
    samples = []
    for group in _by_sample(rows, site):
        times = list(map(reported, group))
        reports = sorted(set(times))
        sample = _sample(tuple(map(reports.index, times)), tuple(map(_cells_of, group)), site)
        samples.append(sample.dated(min(row.time for row in group if row.time), reports))
    compare_across_samples(samples, Policy.of(site))
    return sorted(samples, key=lambda sample: sample.time)


def _by_sample(rows: Sequence[Event], site: Site) -> Iterable[list[Event]]:
    """Rows with no specimen id are of one sample if they share their time and specimen."""
    runs = [(key, list(run)) for key, run in groupby(rows, _sample_key)]
    ids = {(time, specimen): own for (time, specimen, own), _ in runs if own}
    specimens: dict[datetime, set[str]] = defaultdict(set)
    for (time, specimen, _), _ in runs:
        specimens[time].update(filter(None, [specimen]))
    groups: dict[Hashable, list[Event]] = defaultdict(list)
    for (time, specimen, own), run in runs:
        if own or specimen:
            groups[own or ids.get((time, specimen)) or (time, specimen)] += run
            continue
        for row in run:
            moment = time, _specimen_beside(row, specimens[time], site)
            groups[ids.get(moment) or moment].append(row)
    return groups.values()


def _specimen_beside(row: Event, named: set[str], site: Site) -> str | None:
    """A susceptibility or a gene with no specimen is of the one specimen of its time."""
    if row.code == "culture" and not is_gene_test(row.organism or row.text_value or "", site):
        return None
    return min(named) if len(named) == 1 else None


@lru_cache(maxsize=4096)
def _sample(reports: tuple[int, ...], cells: tuple[tuple[Any, ...], ...], site: Site) -> Sample:
    """Undated, from the two parts of its `_Line`s."""
    rows = [_Line(report, *own) for report, own in zip(reports, cells, strict=True)]
    rows.sort(key=lambda row: (row.report, _BADNESS.get(row.text_value, -1)))
    written = next((row.specimen for row in rows if row.specimen), "")
    texts = [_report_text(row, site) for row in rows if row.code == "culture"]
    specimen = read_specimen(written, site)
    if specimen.source == "urine" and any(map(_URINARY_ANTIGEN.search, texts)):
        specimen = read_specimen(f"{written} antigen", site)
    sample = Sample(
        datetime.min, [], _INITIALS.sub(lambda word: word[0].upper(), written), specimen
    )
    isolates: _Isolates = {}
    tested: dict[tuple[str, str | None], list[Isolate]] = {}  # One isolate has many results.
    for row in rows:
        if row.code == "culture":
            if _CORRECTION.search(_report_text(row, site)):
                isolates, tested = _corrected(isolates, row, site), {}
            _isolates_in(row, sample, isolates, site)
        elif row.organism:
            if (whose := (row.organism, row.isolate_id)) not in tested:
                tested[whose] = _isolates_in(row, sample, isolates, site)
            _record(row, tested[whose], site)
    for row in rows:
        if not row.organism and row.code != "culture":
            if not isolates and row.text_value != "R" and named_rules(row.antibiotic or "", site):
                continue  # A gene that was not found is no sign that anything grew.
            # A result that names no organism can only belong to what grew.
            named = [one for one in isolates.values() if one.role is not Role.STAIN]
            unnamed = Isolate(sample, "an unnamed organism", None, row.report)
            _record(row, named or [isolates.setdefault((None, "", None), unnamed)], site)
    sample.isolates = _without_earlier_names(list(isolates.values()), site)
    _set_outcome(sample, rows, texts, site)
    return sample


def _set_outcome(sample: Sample, rows: list[_Line], texts: list[str], site: Site) -> None:
    """Whether it is pending, rejected or negative, and what its negative tests rule out."""
    negatives = [text for text in texts if read_report(text, site).is_negative]
    for isolate in sample.isolates:  # "mecA not detected" has a row of its own in a panel.
        isolate.named.update(*(read_report(text, site).named for text in negatives))
    is_waiting = all(
        row.code == "culture" and read_report(_report_text(row, site), site).is_pending
        for row in reversed(rows)
        if row.report == rows[-1].report
    )
    # A panel that misses its targets in a positive bottle does not make the bottle sterile.
    is_only_targeted = sample.specimen.is_sterile and all(
        names_organism(text, site) or names_gene(text, site) for text in negatives
    )
    if sample.isolates:
        sample.is_pending = is_waiting or any(one.role is Role.STAIN for one in sample.isolates)
    elif is_waiting or (negatives and is_only_targeted):
        sample.is_pending = True
    elif negatives:
        sought = (markers_sought(text, site) for text in (sample.written, *negatives))
        sample.is_negative = True
        sample.ruled_out = frozenset(filter(None, [sample.specimen.looks_for])).union(*sought)
    else:
        sample.is_rejected = any(read_report(text, site).is_rejected for text in texts)


def _isolates_in(row: _Line, sample: Sample, isolates: _Isolates, site: Site) -> list[Isolate]:
    """The isolates that a row speaks of, added to `isolates` if they are new."""
    text = _report_text(row, site)
    report, name = read_report(text, site), row.organism or text
    found = [*report.organisms, None] if report.is_unrecognised else report.organisms
    spoken_of = []
    for organism in found:
        key = organism, name.casefold(), row.isolate_id
        if key not in isolates:
            isolates[key] = Isolate(sample, name, organism, row.report)
        isolate = isolates[key]
        isolate.named |= report.named
        isolate.stated |= report.results
        isolate.in_doubt |= report.in_doubt
        isolate.leftover = max(isolate.leftover, report.leftover, key=len)
        spoken_of.append(isolate)
    return spoken_of


def _record(row: _Line, isolates: list[Isolate], site: Site) -> None:
    """Add a susceptibility result. Rows come in the order of their reports, so the last stands."""
    name, result = row.antibiotic or "", row.text_value
    if result in RESULTS:
        named, tested, is_unread = _read_result(name, result, site)
        for isolate in isolates:
            isolate.tested.update(tested)
            if named:
                isolate.named |= named
            if is_unread:
                isolate.sample.unread_drugs.append(name)
    elif row.numeric_value is not None:
        drugs = read_test(name, site).drugs
        is_high = (row.comparator or "").startswith(">") or row.numeric_value >= _HIGH_MIC
        for isolate in isolates:
            isolate.ungraded |= drugs
            isolate.in_doubt |= drugs if is_high else set()


@lru_cache(maxsize=4096)
def _read_result(
    name: str, result: str, site: Site
) -> tuple[frozenset[str], dict[tuple[str, Breakpoint | None], str], bool]:
    """The inferences that it calls for, its results, and whether its name was not understood."""
    test, mechanisms = read_test(name, site), named_rules(name, site)  # such as "ESBL" or "mecA"
    is_understood = harmless_words(site).issuperset(test.leftover.split())
    # With a word that is not understood it may be a stronger drug, so only an R is trusted.
    drugs = test.drugs if is_understood or result == "R" else ()
    named = absent_rules(name, site) if mechanisms and result == "S" else mechanisms
    tested = {(drug, test.qualifier): result for drug in drugs}
    return named, tested, not (is_understood or mechanisms)


def _corrected(isolates: _Isolates, row: _Line, site: Site) -> _Isolates:
    """A report that calls itself a correction withdraws the earlier ones, but for their results."""
    still_named = read_report(_report_text(row, site), site).organisms
    kept = {}
    for key, isolate in isolates.items():
        is_other = row.isolate_id and key[-1] != row.isolate_id
        if is_other or isolate.report == row.report:
            kept[key] = isolate
        elif isolate.organism in still_named and isolate.tested:
            isolate.named.clear()
            isolate.stated.clear()
            isolate.in_doubt.clear()
            kept[key] = isolate
    return kept


def _without_earlier_names(isolates: list[Isolate], site: Site) -> list[Isolate]:
    """Fold a stain, a genus, a gene or another spelling into the isolate that says more of it."""
    kept = list(isolates)
    for isolate in isolates:
        if isolate.tested or isolate.organism is None:
            continue
        others = [other for other in kept if other is not isolate]
        fuller = [o for o in others if _says_more(o, isolate) or _may_carry(o, isolate, site)]
        for other in fuller:
            other.named |= isolate.named
            other.stated |= isolate.stated
            other.in_doubt |= isolate.in_doubt
            other.leftover = other.leftover or isolate.leftover
        if fuller:
            kept.remove(isolate)
    return kept


def _may_carry(other: Isolate, gene: Isolate, site: Site) -> bool:
    """A panel gives each gene a row of its own."""
    if not (gene.named and is_gene_test(gene.name, site)) or is_gene_test(other.name, site):
        return False
    traits = Traits(other.organism, frozenset(gene.named))
    return not gene.named.isdisjoint(inferences(traits, site))


def _says_more(other: Isolate, isolate: Isolate) -> bool:
    if other.organism is None or isolate.organism is None:
        return False
    if other.role is Role.FLORA and isolate.role is Role.STAIN:
        return other.report > isolate.report
    is_same = other.organism == isolate.organism and (
        bool(other.tested) or other.name.casefold() == isolate.name.casefold()
    )
    return is_same or other.organism.explains(isolate.organism)
