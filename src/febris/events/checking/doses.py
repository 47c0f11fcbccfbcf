"""A row of a drug or of organ support. Only a dose is a dose."""

import re
from datetime import timedelta

from febris.display.prose import quoted
from febris.events.checking.cells import cleaned
from febris.events.checking.content import (
    Content,
    Habits,
    Meaning,
    Needs,
    joined,
    left_out,
    not_read,
)
from febris.events.checking.measured import measured
from febris.events.checking.numbers import read_quantity
from febris.events.schema import Kind
from febris.events.unread import COULD_REVERSE, DOUBTFUL, PREFIXES, UNUSABLE
from febris.events.vocabulary import orders
from febris.events.vocabulary.drugs import split_names
from febris.events.vocabulary.lookup import DOSE_WORDS, Found, level_of
from febris.events.vocabulary.text_values import (
    leftover,
    mentions,
    reports,
    route_of,
    states,
    word_for,
    words,
)
from febris.events.vocabulary.variables import Variable, folded
from febris.site import Site

_MOST_MILLIGRAMS = 50_000
_NO_SOURCE = (None, "unknown_source")
_CONCENTRATION = re.compile(r"(mg ?/ ?d?l|(mc|[uµμn])g ?/ ?m?l|[uµμ]mol ?/ ?l)\b", re.IGNORECASE)
_AMOUNT = re.compile(r"(?i)[\d.,; -]*(mg|mcg|[uµ]g|ml|units?|unit\(s\))")
_AMOUNT_IN_NAME = re.compile(r"(?i)\d ?(mg|units?)\b")
_STARTED = re.compile(r"(?i)\b(given|administered|(re)?start(ed)?|new bag|running|infusing|rate)\b")
_INFUSION_ENDED = re.compile(r"(?i)\b(infusion (completed?|finished)|finished)$")
_COMPLETED = re.compile(r"(?i)(^|; )(completed?|finished)($|;)")
_INJECTED = re.compile(
    r"(?i)\b(im|intramuscular\w*|sc|subcut\w*|epi.?pen|auto.?injector|push|ivp|bolus)\b"
)


def treatment(content: Content, found: Found, habits: Habits) -> Meaning:
    variable, site = found.variable, habits.site
    if (content.text_value or "").startswith(PREFIXES):  # It was checked before.
        given = _given(content._replace(text_value=None), found, habits)
        return given._replace(text_value=cleaned(content.text_value), needs=None)
    is_support = variable.kind == Kind.SUPPORT
    if not is_support and (other := _not_treatment(content, variable, habits)):
        return other
    if is_support and variable.unit and _is_no_infusion(content, site):
        return left_out(f"{variable.code} that is no infusion")
    # A pump's rate of zero is kept as a rate.
    is_no = not variable.unit if _is_zero(content, habits) else states("no", content.value, site)
    if is_no or reports("not_given", content.words, site):
        # A machine or a pump that is not running has stopped. A missed dose leaves its course on.
        return Meaning(variable.code, variable.kind, needs=Needs.OFF if is_support else Needs.HOLD)
    is_over = is_support and _INFUSION_ENDED.search(content.words)
    if is_over or reports("stopped", content.words, site):
        return _stopped(content, found, habits)
    given = _given(content, found, habits)
    is_used = given.code == variable.code and not (given.text_value or "").startswith(UNUSABLE)
    if is_used and _may_not_be_given(content, variable.code, site):
        doubt = f"{variable.code} counts as given, though it is marked {quoted(content.words)}."
        is_conditional = re.search(r"(?i)\b(if|unless|when)\b", content.words)
        given = given._replace(text_value=(DOUBTFUL if is_conditional else COULD_REVERSE) + doubt)
    return _with_needs(given, content) if is_used and not is_support else given


def is_a_bag(content: Content) -> bool:
    """Whether a vasopressor's row says only what its bag holds, which tells nothing of the rate."""
    if value := joined(content.value, content.unit):
        return bool(_AMOUNT.fullmatch(value))
    return not content.has_plain_number and bool(_AMOUNT_IN_NAME.search(content.code or ""))


def unless_only_ordered(bag: Meaning, content: Content) -> Meaning:
    """A pharmacy also sends bags that stand ready, so only one that was started is running."""
    if bag.kind != Kind.SUPPORT or bag.needs or _STARTED.search(content.remarks):
        return bag
    return not_read(f"{bag.code} has an amount and no rate, as an order has. Is it running?")


def _with_needs(dose: Meaning, content: Content) -> Meaning:
    """What only the row's own time or number can tell: when it ends, or whether it is a level."""
    if dose.frequency == orders.AS_NEEDED and dose.kind == Kind.ANTIBIOTIC:
        if re.search(r"(?i)\b(given|administered)\b", content.words):
            return _with_needs(dose._replace(frequency=orders.ONCE), content)
        return not_read(f"{dose.code} is ordered as needed, so it does not count as running.")
    length = orders.stated_length(joined(content.code, content.words, content.frequency))
    if length is None and _COMPLETED.search(content.words):
        length = timedelta()
    if length is not None and dose.frequency != orders.ONCE:
        return dose._replace(needs=f"{Needs.LENGTH}{length / timedelta(hours=1)}")
    if content.has_plain_number and not cleaned(content.unit) and dose.kind == Kind.ANTIBIOTIC:
        is_bare = not joined(content.route, content.value, content.frequency)
        may_be_level = is_bare and folded(content.code or "").isalpha()
        if dose.number is None and not re.search(r"\d", content.code or ""):
            return dose._replace(
                scale=1.0, needs=Needs.DOSE_OR_LEVEL if may_be_level else Needs.DOSE
            )
    return dose


def _with_order_details(drug: Meaning, content: Content, habits: Habits) -> Meaning:
    """With its frequency, indication and dose, each from its own column or else from its words."""
    said, why = joined(content.code, content.words), cleaned(content.indication) or ""
    frequency = orders.stated_frequency(cleaned(content.frequency) or said)
    indication = orders.stated_indication(why or said)
    if not indication and word_for("infection_source", why, habits.site) not in _NO_SOURCE:
        indication = orders.TREATMENT
    drug = drug._replace(frequency=frequency, indication=indication)
    if drug.kind != Kind.ANTIBIOTIC:
        return drug
    digits, unit = cleaned(content.numeric_value), cleaned(content.unit)
    is_in_columns = bool(digits and unit)
    if not is_in_columns:  # A name alone may give the strength of the product.
        in_name = joined(content.code) if frequency else ""
        digits, unit = orders.stated_amount(content.value or in_name) or (None, None)
    amount = read_quantity(digits or "", habits.decimal_marks, strict=False)
    factor = orders.milligrams_in(unit or "")
    if not amount or not factor or amount.comparator or amount.unit:
        return drug
    drug = drug._replace(unit="mg", low=0, high=_MOST_MILLIGRAMS)
    if is_in_columns and content.has_plain_number:  # Its shape reads as 1, or as 1,000.
        return drug._replace(scale=amount.number * factor)
    return drug._replace(number=amount.number * factor)


def _is_no_infusion(content: Content, site: Site) -> bool:
    route = cleaned(content.route) or ""
    is_local = route_of(route, site) in ("local", "enteral")
    is_single = orders.stated_frequency(content.frequency or "") in (orders.ONCE, orders.AS_NEEDED)
    is_injected = is_single or _INJECTED.search(joined(route, content.value))
    # Some charts file a pump's rate under the route "IV push".
    return is_local or bool(is_injected and "/" not in joined(content.unit, content.value))


def _stopped(content: Content, found: Found, habits: Habits) -> Meaning:
    variable = found.variable
    number = content.numeric_value if content.has_plain_number else None
    bare = content._replace(numeric_value=number, text_value=None, remark=None)
    given = _given(bare, found, habits)
    if given.needs == Needs.WEIGHT:  # A row can wait for one thing only.
        text = f"{UNUSABLE}{variable.code} that was stopped needs its rate in {variable.unit}."
        given = Meaning(variable.code, variable.kind, text)
    return given._replace(needs=Needs.STOP, high=variable.high)


def _may_not_be_given(content: Content, code: str, site: Site) -> bool:
    """Whether its words mention holding or stopping, or its status is unknown."""
    if any(mentions(word, content.words, site) for word in ("not_given", "stopped")):
        return True
    return bool(_unknown_words(leftover(content.status, site, "flag", "no"), code, site))


def _is_zero(content: Content, habits: Habits) -> bool:
    amount = read_quantity(content.value.split(";")[-1].strip(), habits.decimal_marks, strict=False)
    return amount is not None and amount.number == 0


def _not_treatment(content: Content, drug: Variable, habits: Habits) -> Meaning | None:
    """A level, an allergy or a laboratory's verdict that was filed under the drug's name."""
    site, value = habits.site, content.value
    is_of_blood = mentions("blood", content.fluid, site) and (value or content.has_plain_number)
    is_level = _CONCENTRATION.search(joined(content.unit, value)) or _is_level(value, site)
    verdict = word_for("susceptibility", value, site)
    if (is_level or is_of_blood) and not verdict:
        level = level_of(drug.code, content.words, site)
        if level.variable.unit:
            number = re.sub(r"(?i)^[a-z :=]+(?=[<>\d]|pending)", "", content.text_value or "")
            return measured(content._replace(text_value=number), level.variable, habits)
        return left_out(str(level.words))
    if reports("reaction", value, site) and drug.kind == Kind.ANTIBIOTIC:
        return Meaning("allergy", Kind.ALLERGY, f"{drug.label.lower()}: {value}")
    is_verdict = verdict in ("S", "I", "R", "SDD")
    if (is_verdict and not states("no", value, site)) or re.match(r"(?i)[<>≤≥]|mic\b", value):
        return not_read(f"{drug.code} has the value {quoted(value)}, which is no dose.")
    return None


def _is_level(value: str, site: Site) -> bool:
    is_all = not re.search(r"[^\W\d]", leftover(value, site, "level", "awaited"))
    return states("level", value, site) or (is_all and mentions("level", value, site))


def _given(content: Content, found: Found, habits: Habits) -> Meaning:
    variable, site = found.variable, habits.site
    code, value = variable.code, content.value
    word = word_for(code, value, site)
    if code == "dialysis":  # Its kind may be in its name, as in "CRRT".
        kinds = (
            kind for kind in words(code, site) if mentions(kind, joined(content.code, value), site)
        )
        word = word or next(kinds, None)
    rest = "" if word and mentions(word, value, site) else _unknown_words(value, code, site)
    if variable.unit:
        has_rate = content.has_plain_number or rest or re.search(r"\d", value)
        return measured(content, variable, habits) if has_rate else Meaning(code, variable.kind)
    # In a wide table the cell is all that says that anything was given.
    if rest and (code == "ventilation" or not cleaned(content.text_value)):
        return not_read(f"{code} has the value {quoted(value)}, which does not say it was given.")
    is_surely_given = re.match(r"(?i)given|administered|\d", value) or content.has_plain_number
    prefix = DOUBTFUL if is_surely_given else COULD_REVERSE
    doubt = f"{prefix}{code} counts as given, but {quoted(value)} was not understood."
    meaning = Meaning(code, variable.kind, doubt if rest else word or value or None)
    if variable.kind == Kind.SUPPORT:
        return meaning
    written = cleaned(content.route)
    route = route_of(written, site) if written else None
    if written and route is None:
        doubt = f"{code} has the unknown route {quoted(written)}, taken as systemic."
        meaning = meaning._replace(text_value=COULD_REVERSE + doubt)
    routes = (route, found.route, None if rest else route_of(value, site))
    meaning = meaning._replace(route=next(filter(None, routes), "systemic"))
    return _with_order_details(meaning, content, habits)


def _unknown_words(value: str, code: str, site: Site) -> str:
    """The words of a value that are no amount, route, name of this drug or way of saying given."""
    if not value:
        return ""
    if not (rest := leftover(value, site, "given", "indication", *DOSE_WORDS)):
        return ""
    drugs, rest = split_names(rest, site)
    return "".join(drug for drug in drugs if drug != code) + re.sub(r"[\d\s%]", "", rest)
