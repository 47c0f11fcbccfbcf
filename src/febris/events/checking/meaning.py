"""The rules of the events table. Every word of a row is used, or is named as left over."""

import re

from febris.display.prose import quoted
from febris.events.checking import denials
from febris.events.checking.cells import MAX_CELL_BYTES, Unreadable, cleaned, is_huge, trimmed
from febris.events.checking.content import (
    Content,
    Flaw,
    Habits,
    Meaning,
    joined,
    left_out,
    not_read,
)
from febris.events.checking.culture_rows import culture, panel_target, susceptibility
from febris.events.checking.doses import is_a_bag, treatment, unless_only_ordered
from febris.events.checking.measured import measured
from febris.events.checking.numbers import THREE_DECIMALS
from febris.events.checking.times import EARLIEST, LATEST
from febris.events.schema import COURSES, Kind
from febris.events.unread import (
    ABSENT,
    COULD_REVERSE,
    FAMILY_HISTORY,
    LEFT_OUT,
    UNKNOWN_CODE,
    UNREAD,
    UNUSABLE,
)
from febris.events.vocabulary import diagnoses
from febris.events.vocabulary.dictionary import DIAGNOSIS, DRUG, IGNORE, TEST, told_kind
from febris.events.vocabulary.drugs import antibiotic_code, names_an_antibiotic
from febris.events.vocabulary.lookup import Found, corrected, read_code, read_name, variable_named
from febris.events.vocabulary.text_values import (
    form_of,
    mentions,
    reports,
    route_of,
    spaced,
    word_for,
    words,
)
from febris.events.vocabulary.units import conversion, molar_unit
from febris.events.vocabulary.variables import Variable
from febris.site import Site

_OUR_MARKERS = (UNREAD, LEFT_OUT, ABSENT, FAMILY_HISTORY, "simulated")
_MAY_BE_UNTIMED = {Kind.STATIC, Kind.ALLERGY, "infection_source", "pregnancy", *_OUR_MARKERS}
# Codes that only say what sort of code stands in the row's text.
HOLDS_A_CODE = re.compile(
    r"(?i)(?P<diagnosis>diagnosis|dx|condition|icd.?(9|10)?.?(cm)?|hpo)"
    r"|(?P<drug>(other.)?antibiotic|drug|medication)"
)
_BOTH_PRESSURES = re.compile(r"(?i)(ni|a)?bp|blood.pressure")
# The pattern serves SQL too.
RESISTANCE = r"resistan|penemase|\b(?:esbl|mrsa|vre|cre|cpe|kpc|ndm|vim|ampc)\b"
_MAY_BE_MEANT = {
    "culture": re.compile(
        rf"{RESISTANCE}|gram stain|organism|\bisolate\b|cultur|legionella|pneumococc|\bc diff"
    ),
    "pregnancy": re.compile(r"\bb?hcg\b|pregnan"),
}
# No answer can name such a row, so a file with even one is refused.
_OF_NO_PATIENT = (Flaw.NO_SUBJECT, Flaw.ROUNDED_ID, Flaw.HUGE_CELL)
_FLAWS = {
    Flaw.NO_SUBJECT: "has no subject_id. Every row needs one.",
    Flaw.ROUNDED_ID: "has a subject_id that a spreadsheet has rounded, as to 1.00235E+11, which "
    "merges patients. Export the ids as text.",
    Flaw.HUGE_CELL: f"has a cell of over {MAX_CELL_BYTES:,} bytes, the limit. Shorten it.",
    Flaw.BAD_TIME: f"has a time that is no date from {EARLIEST.year} to {LATEST.year - 1}.",
    Flaw.REVERSED: "has an end_time before its time. Correct one of them.",
    Flaw.WITHDRAWN: "has an end_time before its time. Correct one of them.",
    Flaw.UNTIMED: "has no time. Give it one.",
}
# The words with which a cell of an unknown column may cancel a row of each kind.
CANCELLING_WORDS: dict[str, tuple[str, ...]] = {
    Kind.ANTIBIOTIC: ("not_given", "void"),
    Kind.MEDICATION: ("not_given", "void"),
    Kind.SUPPORT: ("not_given", "void"),
    Kind.MEASUREMENT: ("failed", "void", "other_fluid"),
    Kind.DIAGNOSIS: ("denied", "denies", "family", "void"),
}


def with_number(problem: str, plain: float | None) -> str:
    """A problem that quotes the shape of a plain number, with the row's number in its place."""
    return problem if plain is None else problem.replace(quoted(THREE_DECIMALS), f"'{plain:.3f}'")


def interpret(content: Content, habits: Habits) -> list[Meaning]:
    """One meaning, or more where a cell holds several diagnoses or sources."""
    kind, content = named(content, habits.site)
    code, flaw = content.code, content.flaw and Flaw(content.flaw)
    is_bare = kind in (None, DIAGNOSIS) and not any(content[1:])
    plain = is_bare and code and diagnoses.plain_icd10(code, habits.codes)
    if plain and not corrected(str(code), kind, habits.site):
        return [Meaning(plain, Kind.DIAGNOSIS)]  # A table of claims has little else.
    if flaw == Flaw.NO_SUBJECT and not any(map(cleaned, content[:4])):
        return [Meaning(None)]
    if flaw not in _OF_NO_PATIENT and any(map(is_huge, filter(None, content))):
        flaw = Flaw.HUGE_CELL
    if flaw and flaw in _OF_NO_PATIENT:
        return [Meaning(None, problem=f"{quoted(code) if code else 'the row'} {_FLAWS[flaw]}")]
    if code is None:
        return [not_read("the row has no code. Every row needs one.", may_refuse=True)]
    if code == IGNORE:
        return [left_out("ignored by the dictionary")]
    if _BOTH_PRESSURES.fullmatch(code) and (
        both := re.fullmatch(r"(\d+) ?/ ?(\d+)", content.value)
    ):
        parts = (
            content._replace(code=name, numeric_value=None, text_value=number)
            for name, number in zip(("sbp", "dbp"), both.groups(), strict=True)
        )
        return [meaning for part in parts for meaning in interpret(part, habits)]
    if kind == DRUG and not content.text_value and re.search("[A-Za-z]{2}", content.value):
        # Among drugs, the row itself says that it was given, whatever stands for its dose.
        content = content._replace(numeric_value=None, text_value=content.value)
    found = _found_or_diagnoses(code, kind, content, habits)
    if isinstance(found, list):
        if not found:
            return [_unknown(code, kind, content, habits.site)]
        meanings, may_be_untimed = found, found[0].kind != Kind.MICROBIOLOGY
    else:
        read = _with_asides_read(content, found.variable.code, habits.site)
        if kind == DRUG and found.variable.kind == Kind.SUPPORT and is_a_bag(content):
            bare = read._replace(numeric_value=None, text_value=None, unit=None)
            meanings = [unless_only_ordered(one, read) for one in _meanings(bare, found, habits)]
        else:
            meanings = _meanings(read, found, habits)
        may_be_untimed = not _MAY_BE_UNTIMED.isdisjoint((found.variable.kind, found.variable.code))
    if content.asides:
        meanings = [_with_asides_named(meaning, content, habits.site) for meaning in meanings]
    if not flaw or (flaw == Flaw.UNTIMED and may_be_untimed):
        return meanings
    if flaw == Flaw.WITHDRAWN and kind == DRUG:
        return [left_out("an order that was stopped before it started")]
    problem = f"{quoted(code)} {_FLAWS[flaw]}"
    if meanings[0].kind == Kind.ALLERGY:  # It holds whenever it was recorded.
        return [meanings[0]._replace(problem=problem)]
    # A list of a patient's usual medicines often has no dates.
    return [not_read(problem, may_refuse=meanings[0].kind != Kind.MEDICATION)]


def _unknown(code: str, kind: str | None, content: Content, site: Site) -> Meaning:
    """Its text, as that of a note, may tell of what an answer turns on."""
    text = content.value
    if mentions("reaction", text, site) and names_an_antibiotic(text, site):
        return not_read(f"allergy may be meant by {quoted(text)}, under the code {quoted(code)}.")
    is_stated = re.search("[a-zA-Z+]", text) and not (
        denials.may_deny(text, site) or reports("awaited", text, site)
    )
    for meant, form in _MAY_BE_MEANT.items() if is_stated and kind != DRUG else ():
        if form.search(spaced(f"{code} {text}")):
            return not_read(
                f"{meant} may be meant by {quoted(text)}, under the code {quoted(code)}."
            )
    written = f"{UNKNOWN_CODE}{kind}: {code}" if kind else UNKNOWN_CODE + code
    return Meaning(UNREAD, text_value=written, route=route_of(content.route or "", site))


def named(content: Content, site: Site) -> tuple[str | None, Content]:
    """The kind of name that a row is said to hold, and the row with that name as its code."""
    kind, code = told_kind(cleaned(content.code) or "")
    if sort := HOLDS_A_CODE.fullmatch(code):
        drug, text = cleaned(content.drug), cleaned(content.text_value)
        inner = (
            content._replace(code=drug) if drug else content._replace(code=text, text_value=None)
        )
        if inner.code and (code[:5].lower() != "other" or read_code(inner.code, site)):
            return sort.lastgroup, inner
    return kind, content if code and code == content.code else content._replace(code=cleaned(code))


def _found_or_diagnoses(
    code: str, kind: str | None, content: Content, habits: Habits
) -> Found | list[Meaning]:
    site = habits.site
    if kind == TEST and word_for("susceptibility", content.value, site) in ("S", "I", "R"):
        kind = None if antibiotic_code(code, site) else kind  # It is no level.
    reading = corrected(code, kind, site)
    if kind in (None, TEST) and not reading and (target := panel_target(code, content, site)):
        return [target]
    if reading and diagnoses.diagnosis_code(reading):
        code = reading
    elif reading or kind in (DRUG, TEST) or variable_named(code, site):
        return read_name(code, kind, site) or []
    known = habits.codes._replace(has_icd9=True) if kind and code[0].isdigit() else habits.codes
    codes, rest = diagnoses.diagnoses_in(code, known)
    if (not codes or rest) and (found := read_name(code, kind, site)):
        return found
    if not codes and kind == DIAGNOSIS:
        return denials.problems_in_words(code, content, site)
    if not codes:
        rest = code
    if rest:
        codes += diagnoses.diagnoses_among_words(rest, habits.codes)
        rest = diagnoses.without_diagnoses(rest)
    meanings = (m for one in codes for m in denials.diagnosis(content, one, rest, habits.site))
    return list(dict.fromkeys(meanings))


def _meanings(content: Content, found: Found, habits: Habits) -> list[Meaning]:
    variable, site = found.variable, habits.site
    if variable.code in (ABSENT, FAMILY_HISTORY):
        of = (
            "pregnancy" if content.value == "pregnancy" else diagnoses.diagnosis_code(content.value)
        )
        sentence = f"{variable.code} {quoted(content.value)} is no diagnosis code."
        return [
            Meaning(variable.code, text_value=of) if of else not_read(sentence, could_reverse=False)
        ]
    if variable.code in _OUR_MARKERS:
        route = cleaned(content.route) if variable.code == UNREAD else None
        return [
            Meaning(variable.code, text_value=found.words or content.value or None, route=route)
        ]
    if reports("void", content.words, site) and variable.code != "culture":
        return [left_out("entered in error")]
    if variable.code == "infection_source":
        return denials.infection_sources(content, site)
    try:
        return [_meaning(_with_unit(content, found, site), found, habits)]
    except Unreadable as error:
        problem = f"{variable.code} {error}"
        if variable.unit:
            return [Meaning(variable.code, variable.kind, UNUSABLE + problem, problem=problem)]
        return [not_read(problem, may_refuse=True)]


def _with_unit(content: Content, found: Found, site: Site) -> Content:
    """With the unit that its code gives, or that stands alone in its text."""
    variable, text, unit = found.variable, cleaned(content.text_value), cleaned(content.unit)
    named, may_be_unit = found.unit, variable.unit and re.search("[/%]", text or "")
    if may_be_unit and content.numeric_value and conversion(variable, text, site):
        named, content = text, content._replace(text_value=None)
    if named and unit and conversion(variable, named, site) != conversion(variable, unit, site):
        raise Unreadable(f"has two units, {quoted(named)} and {quoted(unit)}. Remove one.")
    named = named or molar_unit(content.code or "", site)
    return content._replace(unit=unit or named) if named else content


def _meaning(content: Content, found: Found, habits: Habits) -> Meaning:
    variable, site = found.variable, habits.site
    if variable.kind in COURSES:
        return treatment(content, found, habits)
    if variable.unit or variable.kind == Kind.MEASUREMENT:
        return measured(content, variable, habits)
    if variable.kind == Kind.ALLERGY:
        return denials.allergy(content, found.words, site)
    if variable.kind == Kind.MARKER:
        return denials.marker(content, variable, site)
    if variable.code == "culture":
        return culture(content, found.words, habits)
    if variable.code == "susceptibility":
        return susceptibility(content, habits)
    return Meaning(variable.code, variable.kind, _fact(content, variable, habits))


def _fact(content: Content, variable: Variable, habits: Habits) -> str | None:
    text = cleaned(content.text_value) or content.value
    if not text:
        if content.has_plain_number:
            raise Unreadable("is given as a number. Write it out in text_value.")
        return None
    if variable.code == "birth_date":
        born = habits.clock.as_written(trimmed(text))
        if not re.search(rf"{born.year}", text) or not EARLIEST.year <= born.year < LATEST.year:
            raise Unreadable(f"{quoted(text)} has no clear year. Write all four digits.")
        return born.date().isoformat()
    word = word_for(variable.code, text, habits.site)
    if word is None and (allowed := words(variable.code, habits.site)):
        raise Unreadable(f"is {quoted(text)}. Write one of {', '.join(allowed)}.")
    return None if word == "unknown" else word or text


def _with_asides_read(content: Content, code: str, site: Site) -> Content:
    """An allergy's drug and a culture's resistance are read in whichever column they stand."""
    if code == "allergy":
        cells = [cell for cell in content.asides if names_an_antibiotic(cell, site)]
    elif code in ("culture", "susceptibility"):
        cells = [cell for cell in content.asides if re.search(RESISTANCE, spaced(cell))]
    else:
        return content
    return content._replace(remark=joined(content.remark, *cells)) if cells else content


def _with_asides_named(meaning: Meaning, content: Content, site: Site) -> Meaning:
    forms = [form_of(word, site) for word in CANCELLING_WORDS.get(meaning.kind, ())]
    cell = next((c for c in content.asides if any(f.match(spaced(c)) for f in forms)), None)
    if cell is None or (meaning.text_value or "").startswith(UNUSABLE):
        return meaning
    marked = f"another column of its row says {quoted(cell)}."
    if meaning.kind == Kind.ANTIBIOTIC:
        return not_read(f"{meaning.code} may not have been given: {marked}")
    return meaning._replace(text_value=f"{COULD_REVERSE}{meaning.code} is used, though {marked}")
