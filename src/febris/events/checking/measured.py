"""A result: its number, unit and fluid, and the flags and remarks around it."""

import re
from math import inf

from febris.display.prose import quoted
from febris.events.checking.cells import Unreadable, cleaned
from febris.events.checking.content import Content, Habits, Meaning, Needs, joined, left_out
from febris.events.checking.numbers import COMPARATORS, WrittenNumber, read_quantity
from febris.events.schema import Kind
from febris.events.unread import COULD_REVERSE, DOUBTFUL, PREFIXES, UNKNOWN_UNIT, UNUSABLE
from febris.events.vocabulary.lookup import is_of_another_fluid
from febris.events.vocabulary.text_values import leftover, mentions, reports, states, word_for
from febris.events.vocabulary.units import SAME, Conversion, accepted_units, conversion
from febris.events.vocabulary.variables import Variable, usual_values
from febris.site import Site

_PUMP_RATE = re.compile(r"(ml|cc) ?/ ?(h|hr|hour|min)", re.IGNORECASE)


def measured(content: Content, variable: Variable, habits: Habits) -> Meaning:
    """The number may stand in either column of values, or a word such as `intubated` for it."""
    site, code = habits.site, variable.code
    cell, text = cleaned(content.numeric_value), cleaned(content.text_value)
    # A row that was checked before keeps its verdict.
    verdict = text if text and text.startswith(PREFIXES) else None
    sample = "" if verdict else joined(content.fluid, _as_a_fluid(content, site), content.unit)
    if variable.fluid and is_of_another_fluid(variable, sample, site):
        return left_out(f"{code} of a fluid other than {variable.fluid}")
    word = word_for(code, text or cell or "", site)
    written = cell or text
    if written is None or written == verdict or (word and not content.has_plain_number):
        is_failed = not (verdict or word) and mentions("failed", content.remarks, site)
        if is_failed:
            return _unusable(variable, f"has no result: {quoted(content.words)}.")
        return Meaning(code, variable.kind, verdict or word)
    if variable.unit == "titre":
        written = re.sub(r"\b1 ?: ?(?=\d)", "", written)
    quantity = read_quantity(written, habits.decimal_marks)
    if quantity is None and cell and text:
        cell, text = text, cell
        quantity = read_quantity(cell, habits.decimal_marks)
    if quantity is None:
        return _without_number(content, variable, site)
    beside = None if verdict or word or not cell else text
    unit, behind = _unit_and_rest(content, quantity, variable, site)
    if unit and variable.kind == Kind.SUPPORT and _PUMP_RATE.fullmatch(unit):
        return _unusable(variable, f"has a rate in {quoted(unit)}, which does not give the dose.")
    meaning = _number(content, quantity, variable, unit, habits)
    if leftover(behind, site, "flag", "interfered", "failed", "blood"):
        return _unusable(variable, f"{quoted(written)} is not a number alone. Remove the rest.")
    if sign := re.match(r"[<>]=?|[≤≥]", cleaned(content.comparator) or beside or ""):
        meaning = meaning._replace(comparator=meaning.comparator or COMPARATORS[sign[0]])
    if verdict or word:
        return meaning._replace(text_value=verdict or word, needs=None)
    if beside and (again := read_quantity(beside, habits.decimal_marks, strict=False)):
        meaning, beside = _with_echo(meaning, again, variable, habits)
    return _with_words(meaning, content, variable, joined(behind, beside), site)


def _as_a_fluid(content: Content, site: Site) -> str:
    """Its words, unless they are a remark such as "drawn above the IV fluid"."""
    words = re.findall(r"[^\W\d]{2,}", content.value)
    return "" if len(words) > 3 or mentions("failed", content.value, site) else content.value


def _unusable(variable: Variable, why: str) -> Meaning:
    return Meaning(variable.code, variable.kind, f"{UNUSABLE}{variable.code} {why}")


def _without_number(content: Content, variable: Variable, site: Site) -> Meaning:
    if states("awaited", content.value, site):
        return Meaning(variable.code, variable.kind)
    if variable.low == 0 and states("undetectable", content.value, site):
        return Meaning(variable.code, variable.kind, number=0.0)
    if variable.in_words and (word := _in_words(content.value, site)):
        return Meaning(variable.code, variable.kind, word)
    if content.value == "inf":  # So is a database's cell of numbers that held something else.
        return _unusable(variable, "has a value that is no number.")
    if mentions("failed", content.value, site) or mentions("interfered", content.value, site):
        return _unusable(variable, f"has no result: {quoted(content.value)}.")
    return _unusable(variable, f"{quoted(content.value)} is not a number such as 1.2 or <0.1.")


def _in_words(text: str, site: Site) -> str | None:
    """One phrase can make it abnormal, as in "Abnormal, repeat", but never normal."""
    alarming = (word for word in ("abnormal", "low") if states(word, text, site))
    return word_for("verdict", text, site) or next(alarming, None)


def _unit_and_rest(
    content: Content, quantity: WrittenNumber, variable: Variable, site: Site
) -> tuple[str | None, str]:
    """The unit, from its own column or from behind the number, and what else stands there."""
    unit, parts = cleaned(content.unit), (quantity.unit or "").split()
    for length in range(len(parts), 0, -1):
        behind = " ".join(parts[:length])
        known = conversion(variable, behind, site) if variable.unit else None
        if known and (not unit or known == conversion(variable, unit, site)):
            return unit or behind, " ".join(parts[length:])
    return unit, " ".join(parts)


def _number(
    content: Content, quantity: WrittenNumber, variable: Variable, unit: str | None, habits: Habits
) -> Meaning:
    how = conversion(variable, unit, habits.site) if variable.unit else SAME
    if how is None:
        raise Unreadable(
            f"has the unit {quoted(unit or '')}, {UNKNOWN_UNIT}. "
            f"Give it in {' or '.join(accepted_units(variable, habits.site))}."
        )
    needs = _needs(variable, unit, how, habits)
    is_plain = content.has_plain_number
    return Meaning(
        variable.code,
        variable.kind,
        comparator=quantity.comparator,
        number=None if is_plain else quantity.number,
        # The shape 1.000 reads as 1, or as 1000 in a table with decimal commas.
        scale=quantity.number if is_plain else None,
        unit=unit or variable.unit,
        factor=how.factor,
        shift=how.offset,
        decimals=6 if needs else variable.decimals,
        may_be_fraction=variable.unit == "%" and variable.low > 1 and how.factor == 1,
        low=variable.low,
        high=inf if needs else variable.high,
        needs=needs,
    )


def _needs(variable: Variable, unit: str | None, how: Conversion, habits: Habits) -> Needs | None:
    if how.needs:
        return Needs(how.needs)
    is_unsure = not (unit or habits.has_our_units) and variable.code in usual_values(habits.site)
    return Needs.UNIT if is_unsure else None


def _with_echo(
    meaning: Meaning, again: WrittenNumber, variable: Variable, habits: Habits
) -> tuple[Meaning, str | None]:
    """The text gives a number too, which must agree. Also gives the words after that number."""
    own = conversion(variable, again.unit, habits.site) if again.unit and variable.unit else None
    how = meaning._replace(factor=own.factor, shift=own.offset) if own else meaning
    # Laboratories store a result under their limit as a half of it, or as zero.
    if not (habits.has_our_units or (again.comparator or "").startswith("<")):
        meaning = meaning._replace(echo=how.converted(again.number))
    return meaning, None if own else again.unit


def _with_words(
    meaning: Meaning, content: Content, variable: Variable, beside: str, site: Site
) -> Meaning:
    """What the words beside a number make of it."""
    code, words = variable.code, joined(beside, content.remarks)
    if mentions("failed", beside, site) or reports("failed", content.remarks, site):
        return _unusable(variable, f"is marked {quoted(words)}.")
    fluid = cleaned(content.fluid) if variable.fluid else None
    if fluid and re.search(r"[^\W\d]", fluid) and not mentions("blood", fluid, site):
        doubt = f"{COULD_REVERSE}{code} of {quoted(fluid)} is taken for that of blood."
    elif mentions("interfered", words, site) or mentions("failed", words, site):
        doubt = f"{DOUBTFUL}{code} is used, though it is marked {quoted(words)}."
    elif beside and variable.kind != Kind.SUPPORT and leftover(beside, site, "flag", "blood"):
        doubt = f"{DOUBTFUL}{code} is used, but {quoted(beside)} beside it was not understood."
    else:
        return meaning
    return meaning._replace(text_value=doubt)
