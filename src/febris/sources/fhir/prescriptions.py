"""What an order or a dose says, in the many ways of FHIR: its drugs, route, amount and length."""

import re
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from febris.events.vocabulary import orders
from febris.events.vocabulary.dictionary import DRUG
from febris.events.vocabulary.drugs import antibiotics_in, medication_code
from febris.events.vocabulary.lookup import corrected
from febris.events.vocabulary.text_values import route_in_name, route_of
from febris.events.vocabulary.unknown_names import suspicion
from febris.events.vocabulary.variables import variables
from febris.site import Site
from febris.sources.fhir import resources as fhir
from febris.sources.fhir.links import Links, Row, prefixed
from febris.sources.fhir.moments import end_of, instant, later_by, span_of
from febris.sources.relational.patterns import matched

_DEEPEST_MIXTURE = 3
_LOST = "?"  # stands for an ingredient that the record lacks
_WAY_IN_WORDS = re.compile(r"(?i)\b(?:by mouth|oral|po|iv|intravenous|topical|inhal\w+)(?:ly)?\b")
_route_in_name = lru_cache(maxsize=4096)(route_in_name)

Dosages = tuple[fhir.Dosage, ...]


class Product(NamedTuple):
    codes: tuple[str, ...]
    name: str  # empty if nothing says what it is
    route: str | None
    odd_route: str = ""  # one that is written, is not understood, and nothing else makes up for


def product_of(
    use: fhir.MedicationUse, dosages: Dosages, links: Links, ordered: Product | None = None
) -> Product:
    names, codes = _described(use.medication_codeable_concept, links)
    more_names, more_codes = _referred(use.medication_reference, _DEEPEST_MIXTURE, links)
    names += more_names
    found = _recognised((*codes, *more_codes, *names), links.site)
    if not (found or names):
        if ordered is None:
            links.miss(use.medication_reference)
            return Product((), "", None)
        found, names = ordered.codes, [ordered.name]
    if not found and _LOST in more_codes:
        return Product((), "", None)
    concepts = [dosage.route for dosage in dosages]
    stated = [t for c in concepts for t in (*links.names(c), *(one.code for one in c.coding))]
    if isinstance(use, fhir.MedicationAdministration):
        stated += [links.name(use.category)]
    stated += [way for dosage in dosages for way in _WAY_IN_WORDS.findall(dosage.text)]
    routes = [*(_route_of(text, links.site) for text in stated), ordered and ordered.route]
    implied = [_route_in_name(name, links.site) for name in names]
    # A lock or an irrigation is sometimes ordered as intravenous.
    route = "local" if "local" in implied else next(filter(None, routes + implied), None)
    odd_route = "" if route or not found else next(filter(None, map(links.name, concepts)), "")
    found = found or _unknown(" ".join(dict.fromkeys(names)), route, links.site)
    return Product(found, next(iter(names), "") or found[0], route, odd_route)


def _described(concept: fhir.Concept, links: Links) -> tuple[list[str], list[str]]:
    """A concept's names and codes. A bare local code is named by the Medication with it."""
    names = links.names(concept)
    for coding in concept.coding:
        if coding.system.endswith(("name", "poe-iv")):  # MIMIC-IV uses names as codes.
            names.append(coding.code)
        elif not names:
            mark = fhir.Reference(identifier=fhir.Identifier(coding.system, coding.code))
            known = links.seen(fhir.Medication, mark)
            names += _names_among_identifiers(known) if known else []
    codes = map(prefixed, concept.coding)
    return names, [code for code in codes if code.startswith(("RXNORM:", "ATC:"))]


def _referred(link: fhir.Reference, depth: int, links: Links) -> tuple[list[str], list[str]]:
    names = [link.display] if link.display else []
    kind = fhir.Substance if "Substance/" in link.reference else fhir.Medication
    medication = links.find(kind, link) if depth else None
    if (medication := medication or links.seen(fhir.Substance, link)) is None:
        is_lost = 0 < depth < _DEEPEST_MIXTURE and link.reference and not names
        return names, [_LOST] if is_lost else []
    parts = [_described(medication.code, links), (_names_among_identifiers(medication), [])]
    for ingredient in medication.ingredient:
        parts.append(_described(ingredient.item_codeable_concept, links))
        parts.append(_referred(ingredient.item_reference, depth - 1, links))
    names += [name for part, _ in parts for name in part]
    form = links.names(medication.form) if names else []
    return names + form, [code for _, part in parts for code in part]


def is_grave(code: str, site: Site) -> bool:
    """Whether it is a name that is not known, and may well be an antimicrobial."""
    suspected = code.startswith(f"{DRUG}: ") and suspicion(code, site)
    return bool(suspected and suspected.is_grave)


@lru_cache(maxsize=4096)
def _unknown(name: str, route: str | None, site: Site) -> tuple[str, ...]:
    """By the site's dictionary, or else as written if an answer may have to name it."""
    if reading := corrected(name, DRUG, site):
        return _recognised((reading,), site)
    suspected = not matched("not_a_dose", name, site) and suspicion(f"{DRUG}: {name}", site, route)
    is_named = suspected and suspected.code not in variables(site)  # A pressor has its own rules.
    return (f"{DRUG}: {name}",) if is_named else ()


def _names_among_identifiers(medication: fhir.Medication) -> list[str]:
    return [mark.value for mark in medication.identifier if mark.system.endswith("name")]


@lru_cache(maxsize=4096)
def _route_of(text: str, site: Site) -> str | None:
    return matched("route", text, site) or route_of(text, site)


@lru_cache(maxsize=16384)
def _recognised(names: tuple[str, ...], site: Site) -> tuple[str, ...]:
    if any(matched("not_a_dose", name, site) for name in names):
        return ()
    # Together, so that two ingredients are known for the combination that they make.
    together = " ".join(names)
    coded = [name for name in names if re.match(r"(RXNORM|ATC):", name)]
    found = [code for text in (together, *coded) for code in antibiotics_in(text, site)]
    if not found:
        others = (medication_code(text, site) for text in (together, *coded))
        found = list(filter(None, (matched("infusion", together, site), *others)))[:1]
    distinct = dict.fromkeys(found)
    return tuple(c for c in distinct if not any(other.startswith(f"{c}_") for other in distinct))


def is_as_needed(dosage: fhir.Dosage) -> bool:
    is_extended = any("asNeeded" in one.url for one in dosage.extension)
    is_marked = dosage.as_needed_boolean or dosage.as_needed_codeable_concept or is_extended
    return bool(is_marked) or orders.stated_frequency(_words(dosage)) == orders.AS_NEEDED


def dose_cells(dosages: Dosages) -> Row:
    """The amount and frequency of the last instruction, since a first dose comes before it."""
    dosage = dosages[-1] if dosages else fhir.Dosage()
    repeat, frequency = dosage.timing.repeat, orders.stated_frequency(_words(dosage))
    if interval := span_of(repeat.period, repeat.period_unit):
        frequency = f"q{interval / timedelta(hours=repeat.frequency or 1):.0f}h"
    cells: Row = {"frequency": None if frequency == orders.AS_NEEDED else frequency}
    for dose in (dosage.dose, *(rated.dose_quantity for rated in dosage.dose_and_rate)):
        factor = orders.milligrams_in(dose.code) or orders.milligrams_in(dose.unit)
        if dose.value and factor:
            return cells | {"numeric_value": dose.value * factor, "unit": "mg"}
    amount = orders.stated_amount(dosage.text)
    if amount and re.fullmatch(r"\d+(\.\d+)?", digits := re.sub(r",(?=\d{3}$)", "", amount[0])):
        mg = float(digits) * (orders.milligrams_in(amount[1]) or 1)
        return cells | {"numeric_value": mg, "unit": "mg"}
    return cells


def _words(dosage: fhir.Dosage) -> str:
    code = dosage.timing.code
    return " ".join([code.text, *(f"{c.code} {c.display}" for c in code.coding), dosage.text])


def ordered_period(request: fhir.MedicationRequest) -> fhir.Period:
    """From the first start to the last end of its instructions. Those without dates follow on."""
    timings = [dosage.timing for dosage in request.dosage_instruction]
    supply, valid = request.dispense_request, request.dispense_request.validity_period
    starts = [t.repeat.bounds_period.start or min(t.event, default=None) for t in timings]
    start = min(filter(None, starts), key=instant, default=valid.start or request.authored_on)
    ends, end = [], start
    for dosage, own_start in zip(request.dosage_instruction, starts, strict=True):
        begin, length = own_start or end, _length(dosage)
        end = dosage.timing.repeat.bounds_period.end
        if not end and begin and length is not None:
            end = later_by(begin, length)
        elif not end and dosage.timing.repeat.period is None:
            end = max(dosage.timing.event, default=None)
        ends.append(end)
    if ends and all(ends):
        return fhir.Period(start, max(map(str, ends), key=lambda end: instant(end_of(end))))
    if start and (length := _span(supply.expected_supply_duration)):
        length *= 1 + supply.number_of_repeats_allowed
        return fhir.Period(start, later_by(start, length))
    return fhir.Period(start, valid.end)


def _length(dosage: fhir.Dosage) -> timedelta | None:
    """How long after its start an instruction has its last dose."""
    repeat = dosage.timing.repeat
    if (length := _span(repeat.bounds_duration)) is not None:
        return length
    interval = span_of(repeat.period, repeat.period_unit)
    if repeat.count and interval:
        return interval * (repeat.count - 1) / (repeat.frequency or 1)
    if repeat.count == 1:
        return timedelta()
    stated = orders.stated_length(_words(dosage))
    return stated if stated or not interval else None


def _span(duration: fhir.Quantity) -> timedelta | None:
    return span_of(duration.value, duration.code) or span_of(duration.value, duration.unit)
