"""Judging a value that has no unit by the patient's age and by the rest of its sample.

One that cannot be in our unit is never taken as it stands. It is read in the one other unit that
fits, or else not used, and either way the patient's answer says so.
"""

from febris.events.schema import Event
from febris.events.unread import COULD_REVERSE, OUT_OF_RANGE, UNUSABLE
from febris.events.vocabulary.variables import Usual, usual_values, variables
from febris.site import Site

Sample = dict[str, list[Event]]  # the rows of one time that have a number and no unit, by code

# Under these, in 10^9/L and in mg/dL, a result is low at any age, and so whichever its unit.
_LOW_COUNT = 1.0
_LOW_IMMUNOGLOBULIN = {"igg": 400, "iga": 100, "igm": 100}


def not_usable(event: Event, why: str) -> Event:
    text = f"{UNUSABLE}{event.code} {why}"
    return event._replace(numeric_value=None, comparator=None, text_value=text)


def in_range(event: Event, value: float, site: Site) -> Event:
    variable = variables(site)[event.code]
    if variable.low <= value <= variable.high:
        return event._replace(numeric_value=value)
    text = OUT_OF_RANGE % (event.code, value, variable.unit)
    return event._replace(numeric_value=None, comparator=None, text_value=text)


def with_unit_judged(
    event: Event, sample: Sample, whole: Event | None, age: float | None, site: Site
) -> Event:
    """`whole` is the count, already judged, of which this one is a part."""
    usual, value = usual_values(site)[event.code], event.numeric_value or 0.0
    if usual.low:
        return _immunoglobulin(event, value, sample, site)
    if usual.per_microlitre_over is not None:
        return _count(event, value, sample, whole and whole.numeric_value, age, site)
    if value > usual.high_at(age) or (event.code == "bilirubin_total" and _is_si(sample, site)):
        return _read_as(event, value, variables(site)[event.code].unit, site)
    return in_range(event, value, site)


def _read_as(event: Event, value: float, unit: str, site: Site) -> Event:
    written = f"{event.code} {event.numeric_value:g}"
    text = f"{COULD_REVERSE}{written} has no unit, and was read as {unit}. Check its unit."
    return in_range(event._replace(text_value=text), value, site)


def _unclear(event: Event, units: str) -> Event:
    return not_usable(event, f"{event.numeric_value:g} has no unit, and may be {units}.")


def _is_si(sample: Sample, site: Site) -> bool:
    """Whether the creatinine beside it shows a laboratory that reports in µmol/L."""
    high = usual_values(site)["creatinine"].high
    return any((row.numeric_value or 0) > high for row in sample.get("creatinine", ()))


def _count(
    event: Event, value: float, sample: Sample, whole: float | None, age: float | None, site: Site
) -> Event:
    usual = usual_values(site)[event.code]
    fits_whole = whole is not None and value <= 1.1 * whole
    if value > (usual.per_microlitre_over or 0) and not fits_whole:
        return _read_as(event, round(value / 1000, 3), "cells/µL", site)
    if whole is None or (not fits_whole and value <= usual.most_share * whole):
        if value <= usual.high_at(age):
            return in_range(event, value, site)
        return _unclear(event, "a percentage or cells/µL" if usual.part_of else "in cells/µL")
    parts = _parts(sample, usual, site)
    # With so few, most of the whole would be cells of no kind.
    is_panel = "neutrophils" in sample and len(parts) > 1 and usual.part_of == "wbc"
    if is_panel and whole > 2 and 0.6 <= sum(parts) <= 1.01 and max(parts) < 1:
        return _read_as(event, round(value * whole, 3), f"a fraction of {usual.part_of}", site)
    is_differential = len(parts) > 1 and 60 <= sum(parts) <= 101 and max(parts) > 1.1 * whole
    as_share = round(value * whole / 100, 3)
    if is_differential or (not fits_whole and as_share < _LOW_COUNT):
        return _read_as(event, as_share, f"a percentage of {usual.part_of}", site)
    if not fits_whole:
        return _unclear(event, "a percentage or cells/µL")
    if value > usual.most_share * whole and value >= 1:
        return _read_as(event, value, variables(site)[event.code].unit, site)
    return in_range(event, value, site)


def _parts(sample: Sample, usual: Usual, site: Site) -> list[float]:
    """The sample's parts of the same whole."""
    return [
        max(row.numeric_value or 0 for row in rows)
        for code, rows in sample.items()
        if usual_values(site)[code].part_of == usual.part_of
    ]


def _immunoglobulin(event: Event, value: float, sample: Sample, site: Site) -> Event:
    """Results in g/L are small and have decimals. In mg/dL, small ones are whole or a bound."""
    usual = usual_values(site)
    panel = [row for code, rows in sample.items() if usual[code].low for row in rows]
    shows_our_unit = any(
        (row.numeric_value or 0) >= (2 if row.comparator in ("<", "<=") else usual[row.code].low)
        for row in panel
    )
    if shows_our_unit or value == 0:
        return in_range(event, value, site)
    if not any((row.numeric_value or 0) % 1 for row in panel):
        return _read_as(event, value, "mg/dL", site)
    is_panel = len({row.code for row in panel}) > 1
    if is_panel or 100 * value < _LOW_IMMUNOGLOBULIN.get(event.code, 0):
        return _read_as(event, round(100 * value, 1), "g/L", site)
    return _unclear(event, "in g/L")
