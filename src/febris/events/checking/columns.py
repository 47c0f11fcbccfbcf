"""The columns that a table of events may have, under the names that people give them."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from febris.display.prose import quoted
from febris.events.checking.cells import STATUS, Unreadable
from febris.events.schema import Event
from febris.events.vocabulary.variables import folded

REQUIRED = ("subject_id", "time", "code")
# Passed through as text; febris's other parts read them.
LABELS = ("specimen", "organism", "antibiotic", "stay_id", "specimen_id", "isolate_id")
COLUMNS = (*(name for name in Event._fields if name != "kind"), "unit")

_BY_NAME = {folded(name): name for name in COLUMNS}
_OTHER_NAMES = {
    "subject_id": "patientid",
    "numeric_value": "value valuenum result resultvalue dose",
    "unit": "units uom valueuom resultunit resultunits labunit valueunit unitofmeasure doseunit",
    "end_time": "stoptime stopdate enddate stop end stopdatetime enddatetime discontinuetime",
    "route": "adminroute medroute drugroute routeofadministration",
    "frequency": "freq dosefrequency orderfrequency dosinginterval",
    "available_time": "resulttime storetime",
    "specimen": "specimentype sampletype fluid specimensource specimenname bodyfluid",
}
_BY_NAME |= {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}
# Columns that may cancel or qualify what the rest of a row says.
_REMARKS = re.compile(
    r"status|comment|remark|notes?$|flag|interpretation|^sir$|^sens(itivity)?$|^susceptibility$|^(?:mar|re)?action|severity|allergen"
    r"|certainty|verification|assertion|^eventtxt$"
)
# Columns of yes and no, which are read with their header, as "given no".
_QUESTIONS = re.compile(r"(?:is|was)?(given|administered|present|confirmed|negated)")
# A "planned" admission is no planned dose.
_OF_SOMETHING_ELSE = re.compile(r"id$|time|date|admi(ss|t)|visit|encounter|disch|ward|diet|^kind$")


def column_named(header: str) -> str | None:
    return _BY_NAME.get(folded(header))


def remark_columns(headers: Iterable[str]) -> dict[str, str]:
    """Those that are read together as a row's remark, each with what goes before its cells."""
    remarks = {}
    for header in headers:
        if question := _QUESTIONS.fullmatch(name := folded(header)):
            remarks[header] = f"{question[1]} "
        elif duration := re.fullmatch(r"(?:order)?duration(?:in)?(days|hours)?", name):
            remarks[header] = " ".join(filter(None, ("duration", duration[1]))) + " "
        elif _REMARKS.search(name) and not re.search("marital|vital|disch|time|date|id$", name):
            remarks[header] = STATUS if re.search("status|^(mar)?action|^eventtxt", name) else ""
    return remarks


def aside_columns(headers: Iterable[str]) -> list[str]:
    """Of unknown columns, those whose cells may still cancel a row, as "Not Given" does."""
    return [header for header in headers if not _OF_SOMETHING_ELSE.search(folded(header))]


def match_columns(headers: Iterable[str]) -> dict[str, str]:
    """The header of each of our columns that is there."""
    found: dict[str, str] = {}
    others = []
    # A column under our own name goes before one under another name for it.
    for header in sorted(headers, key=lambda header: folded(header) not in map(folded, COLUMNS)):
        name = column_named(header)
        if name in found and folded(found[name]) == folded(header):
            raise Unreadable(f"two columns are called {name}. Remove one.")
        if name is None or name in found:
            others.append(header)
        else:
            found[name] = header
    # Beside a column of numbers, another of values holds their words.
    if "text_value" not in found and (
        words := [h for h in others if column_named(h) == "numeric_value"]
    ):
        found["text_value"] = words[0]
    absent = [name for name in COLUMNS if name not in found]
    for header in others:
        # Passing over a misspelt `available_time` would let advice see the future.
        if close := get_close_matches(header.lower(), absent, n=1, cutoff=0.86):
            raise Unreadable(f"is the column {quoted(header)} meant to be {close[0]}? Rename it.")
    return found
