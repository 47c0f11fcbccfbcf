"""What was not used, or is in doubt, stays in a patient's record so that their answer can say so.

A row says it in `text_value`, behind one of the prefixes below, so every store of events keeps it.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from febris.display.prose import counted, listing, quoted, some_of
from febris.events.schema import Kind
from febris.events.vocabulary.dictionary import DRUG, told_kind
from febris.events.vocabulary.lookup import find_code
from febris.events.vocabulary.text_values import mentions
from febris.events.vocabulary.unknown_names import suspicion
from febris.events.vocabulary.variables import usual_values
from febris.site import SHIPPED, Site

if TYPE_CHECKING:
    from febris.events.record import Record

# The code of a marker that stands for a whole row. Its text says what was wrong, and starts with
# the code that it concerns where that is known.
UNREAD = "unread"
UNKNOWN_CODE = "unknown code: "
# The row keeps its code and has lost its number.
UNUSABLE = "unusable: "
# The row is used, though something in it was not understood.
DOUBTFUL = "doubtful: "
# The row is used, or is `unread`, and an answer may turn on whether that was right.
COULD_REVERSE = "check: "
PREFIXES = (UNUSABLE, DOUBTFUL, COULD_REVERSE)
UNKNOWN_UNIT = "which febris cannot convert"
# Formats a value, as Python's `%` and as SQL's `printf`.
OUT_OF_RANGE = UNUSABLE + "%s %g %s is not plausible. Check the value and its unit."
TWO_VALUES = COULD_REVERSE + "%s is %g, but its text says %g."

# Markers for rows that were understood and do not count. The text of the first two is the code
# that was denied or is a relative's, and that of the last says why.
ABSENT, FAMILY_HISTORY, LEFT_OUT = "absent", "family_history", "left_out"

# Two of these results at one time clash if they differ by both a factor and an amount.
DECISIVE_RESULTS = ("creatinine", "bilirubin_total", "platelets", "neutrophils", "lymphocytes")
CLASHING_FACTOR, CLASHING_AMOUNT = 2, 0.3
CLASHING_YEARS = 2  # between two undated ages


class Doubt(NamedTuple):
    """Something in a record that was not used, or was used and may have been misread."""

    code: str | None  # what it concerns, where that is known
    time: datetime | None
    message: str
    # Nothing later makes up for it, so an answer that rests on `code` may be wrong.
    could_reverse: bool


def doubts(record: "Record", site: Site = SHIPPED) -> list[Doubt]:
    """Those that could reverse an answer come first. Of one code's values, the newest is told."""
    site = record.site.overlaid(site)
    found = [*_values(record), *_unread_rows(record, site), *_bare_mics(record), *_clashes(record)]
    found += _unlikely_counts(record, site)
    return sorted(found, key=lambda doubt: not doubt.could_reverse)


def _values(record: "Record") -> Iterator[Doubt]:
    columns, texts = record.columns, record.columns["text_value"]
    places: dict[str, list[int]] = {}
    for place in np.flatnonzero(texts.astype(bool)).tolist():
        if texts[place].startswith(PREFIXES) and columns["code"][place] != UNREAD:
            places.setdefault(columns["code"][place], []).append(place)
    for code, (*older, newest) in places.items():
        prefix, _, sentence = texts[newest].partition(": ")
        prefix, time = f"{prefix}: ", columns["time"][newest].item()
        if prefix == UNUSABLE:
            sentence = f"Not used: {sentence}"
        if older:
            sentence += f" {counted(len(older), 'earlier row')} of it had faults too."
        # An infusion still counts as running without its rate.
        is_minor = prefix == DOUBTFUL or columns["kind"][newest] == Kind.SUPPORT
        yield Doubt(code, time, sentence, not is_minor and not _is_outdated(record, code, time))


def _is_outdated(record: "Record", code: str, time: datetime | None) -> bool:
    """Whether a sound value or dose of this code is newer."""
    return time is not None and any(
        row.time and row.time > time and not (row.text_value or "").startswith(PREFIXES)
        for row in record.rows(code)
        if row.numeric_value is not None or row.kind == Kind.ANTIBIOTIC
    )


def _unread_rows(record: "Record", site: Site) -> Iterator[Doubt]:
    rows = record.rows(UNREAD)
    for row in {(r.text_value, r.organism, r.antibiotic, r.route): r for r in rows}.values():
        text = row.text_value or "a row that the source could not give."
        written, named = text.removeprefix(UNKNOWN_CODE), row.antibiotic or row.organism
        if text == written:
            sentence = text.removeprefix(COULD_REVERSE)
            found = find_code(sentence.partition(" ")[0].strip("':"), site)
            code, could_reverse = found.variable.code if found else None, sentence != text
        else:
            is_elsewhere = not row.route and mentions("other_fluid", row.specimen, site)
            suspected = None if is_elsewhere else suspicion(written, site, row.route)
            if not (suspected or named):
                continue
            code, could_reverse = suspected if suspected and not named else (None, True)
            kind, name = told_kind(written)
            sentence = f"the {kind or 'code'} {quoted(name)} is unknown."
            if code or could_reverse or row.route or kind == DRUG:
                sentence += f" Is it {code}?" if code else " It may be an antimicrobial."
        sentence += f" Its row names {quoted(named)}." if named else ""
        is_outdated = code is not None and _is_outdated(record, code, row.time)
        yield Doubt(code, row.time, f"Not used: {sentence}", could_reverse and not is_outdated)


def _unlikely_counts(record: "Record", site: Site) -> Iterator[Doubt]:
    """A laboratory may label a count in a microlitre as thousands."""
    for code, usual in usual_values(site).items():
        limit = usual.per_microlitre_over or np.inf
        if usual.part_of and code in record.codes_of(Kind.MEASUREMENT):
            times, _, values = record.series(code)
            wholes = dict(zip(*record.series(usual.part_of)[::2], strict=True))
            if len(values) and values[-1] > max(limit, wholes.get(times[-1], 0)):
                message = f"The {code} of {values[-1]:g} × 10^9/L may be cells/µL. Check the unit."
                yield Doubt(code, times[-1].item(), message, True)


def _bare_mics(record: "Record") -> Iterator[Doubt]:
    if np.isnan(record.columns["numeric_value"][record.span("susceptibility")]).all():
        return
    rows = record.rows("susceptibility")
    judged = {(r.time, r.organism, r.antibiotic) for r in rows if r.text_value != "P"}
    bare = [
        row
        for row in rows
        if row.numeric_value is not None and (row.time, row.organism, row.antibiotic) not in judged
    ]
    if bare:
        drugs = some_of(list(dict.fromkeys(str(row.antibiotic) for row in bare)))
        message = f"Not used: the MIC of {drugs} has no S, I or R. Ask the laboratory for it."
        yield Doubt("susceptibility", bare[-1].time, message, True)


def _clashes(record: "Record") -> Iterator[Doubt]:
    times, values = record.columns["time"], record.columns["numeric_value"]
    for code in DECISIVE_RESULTS:
        span = record.span(code)
        if span.stop - span.start > 1 and times[span.stop - 2] == (time := times[span.stop - 1]):
            newest = values[span][times[span] == time]
            low, high = np.fmin.reduce(newest), np.fmax.reduce(newest)
            if high > CLASHING_FACTOR * low and high - low > CLASHING_AMOUNT:
                message = f"The newest {code} is given as both {low:g} and {high:g}."
                yield Doubt(code, time.item(), message, True)
    span = record.span("age")
    if len(ages := values[span][np.isnat(times[span])]) > 1:
        least, most = np.fmin.reduce(ages), np.fmax.reduce(ages)
        if most - least > CLASHING_YEARS:
            message = f"The record gives age as {least:g} and {most:g}. Is it one patient's?"
            yield Doubt("age", None, message, True)
    for born in set(record.columns["text_value"][record.span("birth_date")]):
        is_dated = record.columns["kind"] != Kind.STATIC
        if born and born[0].isdigit() and (times[is_dated] < np.datetime64(born)).any():
            message = f"The birth_date, {born}, is after the record starts, so the age is wrong."
            yield Doubt("birth_date", None, message, True)
    for code in ("sex", "birth_date"):
        stated = sorted(set(filter(None, record.columns["text_value"][record.span(code)])))
        if len(stated) > 1:
            message = f"The record gives {code} as {listing(stated[:3])}. Is it one patient's?"
            yield Doubt(code, None, message, True)
