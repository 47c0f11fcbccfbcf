"""What a clinician types or pastes: an age, codes, findings, results and a problem list.

The readers of records are imported only for results, which keeps a cold start short.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.vocabulary.diagnoses import diagnosis_code
from febris.events.vocabulary.variables import Variable, find_variable, variables
from febris.immune.catalogue import Catalogue
from febris.immune.child.file import HIV_POSITIVE, HIV_TEST, TYPED, ChildFile, Coded, LabResult
from febris.immune.codes import did_you_mean, typed_code, written
from febris.immune.rows import VERDICTS
from febris.text import Status

if TYPE_CHECKING:
    from febris.events.schema import Event

_YEARS_IN = {"y": 1, "m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}
_AGE_UNIT = r"y(?:ears?|rs?|/?o)?|m(?:onths?|ths?|os?)?|w(?:eeks?|ks?)?|d(?:ays?)?"
_AGE_PART = rf"(\d+(?:[.,]\d+)?|[.,]\d+) ?({_AGE_UNIT})"
# Nobody counts cells in a microlitre, or milligrams in a decilitre, to three decimals.
_IN_THOUSANDS = re.compile(
    r"(?<=\d)([,.](?=\d{3} ?(cells ?)?/ ?(mm3|mm³|[uµμ]l|mcl)$)|,(?=\d{3} ?mg/dl$))", re.I
)
_WHY_NOT = {
    Status.UNKNOWN: "Not counted, since it is not established",
    Status.ABSENT: "Not counted, since it is denied",
    Status.FAMILY: "Not counted, since it is a relative's",
    Status.VOID: "Not counted, since it was entered in error",
}


def years_in(age: float | str) -> float:
    """`3 months`, `2y 6m` or `0,25`. A bare number is years."""
    text = re.sub(r"[ -]old$|^p", "", str(age).strip().lower())
    if re.fullmatch(rf"(?:{_AGE_PART}[ ,]*(?:and )?)+", text):
        parts = re.findall(_AGE_PART, text)
        return sum(float(number.replace(",", ".")) * _YEARS_IN[unit[0]] for number, unit in parts)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(
            f"The age {quoted(str(age))} cannot be read. Write it as 4, 0.25, 3 months or 6 weeks."
        ) from None


def in_range(variable: Variable, value: float) -> float:
    if not variable.low <= value <= variable.high:
        raise InputError(
            f"{variable.code} {value:g} is not between {variable.low:g} and {variable.high:g}. "
            f"Give it in {variable.unit}, or write its unit after it."
        )
    return value


def checked_code(text: str, tables: Catalogue) -> str:
    if code := typed_code(text):
        return code
    if name := tables.find(text):
        raise InputError(f"{text!r} is not a code. Give it as the finding {name}.")
    # The usual slips: stray punctuation, a letter for a digit, and lost zeros in an HPO term.
    bare = re.sub(r"[\W_]", "", text.upper())
    bare = bare[:1] + bare[1:].translate(str.maketrans("OIL", "011"))
    repaired = diagnosis_code(re.sub(r"^HP0*(\d+)", lambda m: f"HP:{m[1]:0>7}", bare))
    known = [repaired] if repaired else [c for f in tables.findings.values() for c in f.included]
    nearest = did_you_mean(text.upper(), sorted(map(written, known)))
    raise InputError(
        f"{quoted(text)} is not a well-formed code.{nearest} Write ICD-10-CM as J18.9, ICD-9-CM "
        "as ICD9CM:486, SNOMED CT as SNOMED:233604007 and HPO as HP:0002090."
    )


def checked_finding(text: str, tables: Catalogue) -> str:
    if name := tables.find(text):
        return name
    nearest = did_you_mean(text.lower().replace(" ", "_"), list(tables.findings))
    raise InputError(
        f"There is no finding {quoted(text)}.{nearest} 'febris immune findings' lists them."
    )


def lab_result(row: "Event", time: float, tables: Catalogue) -> LabResult:
    from febris.events.unread import COULD_REVERSE

    test, text = variables(tables.site)[row.code], row.text_value or ""
    word = text if row.numeric_value is None and text in VERDICTS else None
    is_doubtful = text.startswith(COULD_REVERSE)
    return LabResult(test, time, row.numeric_value, row.comparator, is_doubtful, word)


def add_results(child: ChildFile, results: Mapping[str, float | str], tables: Catalogue) -> None:
    """They are read as one sample of a record is, so a count in another unit is never normal."""
    from febris.events import checked_events
    from febris.events.unread import COULD_REVERSE, PREFIXES, UNUSABLE, Doubt

    rows = [_row(name, value, tables) for name, value in results.items()]
    if (age := child.age_at()) is not None:
        rows.append({"code": "age", "numeric_value": age})
    sample = {"subject_id": "typed", "time": datetime(2000, 1, 1)}
    options, doubts = ReadOptions(site=tables.site, decimal_mark="."), []
    try:
        events = checked_events((sample | row for row in rows), options)
    except InputError as error:
        raise InputError(re.sub(r"^Row \d+: ", "", str(error))) from None
    for event in events:
        text = event.text_value or ""
        if event.code not in (*tables.tests, "age"):
            raise InputError(text)
        if text.startswith(PREFIXES):
            message = "Not used: " * text.startswith(UNUSABLE) + text.partition(": ")[2]
            could_reverse = text.startswith((COULD_REVERSE, UNUSABLE))
            doubts.append(Doubt(event.code, None, message, could_reverse))
        if (event.code, text) == (HIV_TEST, "positive"):
            child.codes.append(Coded(HIV_POSITIVE, name=f"{HIV_TEST} positive"))
    child.add_results(
        [lab_result(e, TYPED, tables) for e in events if e.code != "age"], tables.site
    )
    child.doubts[:0] = doubts


def _row(name: str, value: float | str, tables: Catalogue) -> dict[str, object]:
    from febris.events.checking.numbers import read_quantity

    test, known, text = find_variable(name, tables.site), list(tables.tests), str(value)
    if test is None or test.code not in known:
        nearest = did_you_mean(name.lower(), known)
        raise InputError(f"There is no test {quoted(name)}.{nearest} Tests: {', '.join(known)}.")
    quantity = read_quantity(_IN_THOUSANDS.sub("", text.strip()), frozenset(), strict=False)
    is_words = quantity is None and test.in_words and not re.search(r"\d", text)
    if is_words or (test.unit == "titre" and ":" in text):
        return {"code": test.code, "text_value": text}
    if quantity is None:
        raise InputError(
            f"{test.code}: {quoted(text)} is not a number, or could be either of two. "
            f"Write it in {test.unit} with no comma, as in 1.5 or <7, or write its unit after it."
        )
    number = quantity.number if quantity.unit else in_range(test, quantity.number)
    cell = f"{quantity.comparator or ''}{number!r}"
    return {"code": test.code, "numeric_value": cell, "unit": quantity.unit}


class ProblemList(NamedTuple):
    codes: list[str]
    findings: list[str]
    unread: dict[str, list[str]]  # the lines that were not used, or are in doubt, by the reason


def problem_list(text: str, tables: Catalogue) -> ProblemList:
    """A pasted list, which is read as the text of a `diagnosis` row is."""
    from febris.events.vocabulary.problems import problems_in

    codes, findings, unread = [], [], dict[str, list[str]]()
    for line, status, code, is_named in problems_in(text, tables.site):
        finding, mark = tables.meaning(code) if code else (None, None)
        reason = None
        if status is Status.PRESENT and is_named and finding and not mark:
            findings.append(finding)
        elif code and status is Status.PRESENT:
            codes.append(code)
        elif finding and status is Status.SUSPECTED:
            findings.append(finding)
            reason = "Counted, though only suspected"
        elif status is Status.FAMILY and (inherited := tables.family_finding(code)):
            findings.append(inherited)
        elif (named := tables.find(line)) and (status is Status.PRESENT or "family" in named):
            findings.append(named)  # It has no code.
        else:
            status = Status.UNKNOWN if code and status is Status.SUSPECTED else status
            reason = _WHY_NOT.get(status, "Not known to the network")
        if reason and line not in unread.setdefault(reason, [])[-20:]:
            unread[reason].append(line)
    coded = {tables.meaning(code)[0] for code in codes}
    return ProblemList([*map(written, codes)], [f for f in findings if f not in coded], unread)
