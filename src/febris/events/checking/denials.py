"""Rows that state something of the patient. `febris.text` says whether their words deny it."""

import re

from febris.display.prose import quoted
from febris.events.checking.cells import cleaned, trimmed
from febris.events.checking.content import Content, Meaning, joined, left_out, not_read
from febris.events.schema import Kind
from febris.events.unread import (
    ABSENT,
    COULD_REVERSE,
    DOUBTFUL,
    FAMILY_HISTORY,
    PREFIXES,
    UNKNOWN_CODE,
    UNREAD,
)
from febris.events.vocabulary.diagnoses import Diagnosed
from febris.events.vocabulary.problems import OF_A_CIRCUMSTANCE, problems_in
from febris.events.vocabulary.text_values import reports, spaced, states, word_for, words
from febris.events.vocabulary.variables import Variable
from febris.site import Site
from febris.text import Finding, Status, findings_in
from febris.text.findings import has_cue

# German codes end in how certain they are.
_CERTAINTY = {"A": "excluded", "V": "suspected"}
# The answers to whether a diagnosis was present on admission.
_OF_ADMISSION = re.compile(r"(?i)unk(nown)?|not (known|applicable)|.* admission")
_DOUBTING = {Status.SUSPECTED, Status.FAMILY}


def may_deny(text: str, site: Site) -> bool:
    """Whether something is denied, which may be another thing: "no fever", "TB ruled out"."""
    return any(finding.status is Status.ABSENT for finding in findings_in(text, site))


def _said(content: Content) -> str:
    """The row's words. Here "none" says something, and is no empty cell."""
    cells = (trimmed(cell or "").lower() for cell in (content.text_value, content.numeric_value))
    return content.words or ("no" if "none" in cells else "")


def _stated(content: Content, beside: str, site: Site) -> Finding:
    """What a row says of its code. A remark such as "no fever" is about something else."""
    first = findings_in(joined(beside, content.value), site)[:1]
    cells = (cell for cell in _said(content).split("; ") if not _OF_ADMISSION.fullmatch(cell))
    alone = (one for cell in cells for one in findings_in(cell, site) if not one.words)
    return next((one for one in (*first, *alone) if one.cue), Finding("", Status.PRESENT, (0, 0)))


def diagnosis(content: Content, one: Diagnosed, beside: str, site: Site) -> list[Meaning]:
    """`beside` is what follows the code in its own cell."""
    text = cleaned(content.text_value)
    if text and text.startswith(PREFIXES):
        return [Meaning(one.code, Kind.DIAGNOSIS, text)]
    beside = _CERTAINTY.get(beside, beside.lower())
    if (said := joined(beside, _said(content))) and has_cue(said, site):
        stated = _stated(content, beside, site)
        status = stated.status
        if OF_A_CIRCUMSTANCE.match(one.code):
            status = Status.PRESENT if status in (Status.FAMILY, Status.UNKNOWN) else status
        elif status is Status.PRESENT and {f.status for f in findings_in(said, site)} & _DOUBTING:
            status = Status.SUSPECTED
        if status is Status.ABSENT and stated.cue != "alone":  # Something else may be denied.
            doubt = not_read(f"{one.code} is marked {quoted(said)}.", could_reverse=False)
            return [_with_status(one.code, status, said), doubt]
        if status is not Status.PRESENT:
            return [_with_status(one.code, status, said)]
    if one.doubt:
        text = f"{DOUBTFUL}The code {quoted(trimmed(content.code or ''))} {one.doubt}."
    return [Meaning(one.code, Kind.DIAGNOSIS, text)]


def problems_in_words(text: str, content: Content, site: Site) -> list[Meaning]:
    """A diagnosis row whose text is a problem's name, or a list of them, as a pasted list is."""
    marked = _stated(content, "", site).status
    meanings = [
        _with_status(one.code, marked if one.status is Status.PRESENT else one.status, one.written)
        if one.code
        else Meaning(UNREAD, text_value=f"{UNKNOWN_CODE}diagnosis: {one.written}")
        for one in problems_in(text, site)
    ]
    return list(dict.fromkeys(meanings))


def _with_status(code: str, status: Status, said: str) -> Meaning:
    marked = f"is marked {quoted(said)}."
    return {
        Status.PRESENT: Meaning(code, Kind.DIAGNOSIS),
        Status.SUSPECTED: Meaning(
            code, Kind.DIAGNOSIS, f"{COULD_REVERSE}{code} counts, though it {marked}"
        ),
        Status.UNKNOWN: not_read(f"{code} {marked}"),
        Status.ABSENT: Meaning(ABSENT, text_value=code),
        Status.FAMILY: Meaning(FAMILY_HISTORY, text_value=code),
        Status.VOID: left_out("entered in error"),
    }[status]


def marker(content: Content, variable: Variable, site: Site) -> Meaning:
    code, said = variable.code, _said(content)
    if said.startswith(PREFIXES):
        return Meaning(code, text_value=said)
    status = _stated(content, "", site).status
    if status is Status.UNKNOWN or (status is Status.SUSPECTED and code == "death"):
        return not_read(f"{code} is {quoted(said)}.", could_reverse=False)
    if status is Status.ABSENT or word_for(code, said, site) or reports("not_given", said, site):
        is_pregnancy = code == "pregnancy"
        return Meaning(ABSENT, text_value=code) if is_pregnancy else left_out(f"{code} denied")
    return Meaning(code, text_value=content.value or None)


def infection_sources(content: Content, site: Site) -> list[Meaning]:
    code, value = "infection_source", content.value
    if word := word_for(code, value, site):
        named = [word]
    else:
        named = [word for word, form in words(code, site).items() if form.search(spaced(value))]
    if "urine" in named and "line" in named and not re.search(r"(?i)line|venous|vasc", value):
        named.remove("line")  # a urinary catheter
    if may_deny(content.words, site) and named != ["unknown_source"]:
        if len(named) <= 1:
            return [left_out(f"{code} denied")]
        named = []  # The words do not show which of them is denied.
    if not named:
        sources = ", ".join(words(code, site)).removesuffix("_source")
        return [not_read(f"{code} {quoted(value)} is none of {sources}.")]
    known = [word for word in named if word != "unknown_source"]
    return [Meaning(code, text_value=word) for word in known or ["unknown"]]


def allergy(content: Content, in_code: str | None, site: Site) -> Meaning:
    """The words of every cell. What they mean is for the formulary to say."""
    value = content.value
    named = [cell for cell in (in_code, content.drug, content.fluid, content.unit) if cleaned(cell)]
    if named and states("no", _said(content._replace(remark=None)), site) and ";" not in value:
        return left_out("allergy denied")
    cells = [cell for cell in named if trimmed(cell or "").lower() not in value.lower()]
    cells += [None if named and states("given", value, site) else value, content.remarks]
    text = ", ".join(dict.fromkeys(filter(None, map(cleaned, cells))))
    return Meaning("allergy", Kind.ALLERGY, text or ("none" if _said(content) == "no" else None))
