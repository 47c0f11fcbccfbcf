"""The rows that can be settled only beside the same patient's other rows.

A row draws on no row that was observed after it, so a record cut at any time reads the same.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from math import inf

from febris.events.checking.content import Needs
from febris.events.schema import Event, Kind
from febris.events.unread import COULD_REVERSE, LEFT_OUT, OUT_OF_RANGE, UNREAD, UNUSABLE
from febris.events.vocabulary.variables import Usual, usual_values, variables
from febris.site import Site

Unsettled = tuple[Event, str | None]  # a row, and what it `Needs`

# What is drawn on besides the rows of `usual_values`.
FACTS = ("age", "birth_date", "weight")
# A differential may be timed a little after the count that it belongs to.
_SAME_SAMPLE = timedelta(hours=1)
# In mg/L. An adult's dose of vancomycin is less in grams, and more in milligrams.
_LIKE_A_LEVEL = (5, 99)
_SELDOM_UNDER_1_PERCENT = ("neutrophils", "lymphocytes")
# Sooner than this after a dose, "stopped" may only say that its bag ran out.
_LONGEST_INFUSION = timedelta(hours=5)
# Under 1 beside a normal whole count, it may be a fraction. `unsettled_patients.sql` names it too.
_MOST_OF_THE_CELLS = "neutrophils"
_YEAR = timedelta(days=365.25)
Sample = dict[str, list[Event]]  # the rows of one time that have a number and no unit, by code

# Under these, in 10^9/L and in mg/dL, a result is low at any age, and so whichever its unit.
_LOW_COUNT = 1.0
_LOW_IMMUNOGLOBULIN = {"igg": 400, "iga": 100, "igm": 100}


def codes_that_may_change(
    values: Iterable[tuple[str, str | None, float | None]], site: Site
) -> set[str]:
    """Of rows given as code, need and number. Most tables' extremes show that all is in order."""
    usual, codes = usual_values(site), set()
    numbers, unstated = defaultdict(list), set()
    for code, needs, number in values:
        if needs == Needs.UNIT:
            unstated.add(code)
        elif needs:
            codes.add(code)
        if code in usual and number is not None:
            numbers[code].append(number)
    for code in unstated & numbers.keys():
        row = usual[code]
        whole = min(numbers.get(row.part_of or "", [inf]))
        high = min(lowest_ceiling(row, site), min(row.most_share, 1.1) * whole)
        low = 1 if code == _MOST_OF_THE_CELLS and whole < inf else row.low
        if min(numbers[code]) < low or max(numbers[code]) > high:
            codes.add(code)
    return codes


def lowest_ceiling(usual: Usual, site: Site) -> float:
    """Up to this a value with no unit is taken as it stands, at any age."""
    return min(usual.high, usual.infant_high or usual.high, variables(site)[usual.code].high)


def settled(rows: Iterable[Unsettled], site: Site) -> list[Event]:
    """One patient's rows, with nothing left that needs another."""
    by_code: dict[str, list[Unsettled]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: _when(row[0])):
        by_code[row[0].code].append(row)
    usual = usual_values(site)
    samples: dict[datetime | None, Sample] = defaultdict(dict)
    for event, needs in (row for code in usual for row in by_code.get(code, ())):
        if needs == Needs.UNIT and event.numeric_value is not None:
            samples[event.time].setdefault(event.code, []).append(event)
    done: dict[str, list[Event]] = defaultdict(list)
    for code in dict.fromkeys([*FACTS, *usual, *by_code]):
        whole = done[usual[code].part_of or ""] if code in usual else []
        counted = {event.time for event, needs in by_code[code] if needs != Needs.WHOLE}
        for event, needs in by_code[code]:
            if needs in (Needs.STOP, Needs.OFF, Needs.HOLD):
                event = _after_course(event, needs, done[code])
            elif needs and needs.startswith(Needs.LENGTH):
                hours = float(needs.removeprefix(Needs.LENGTH))
                event = _with_its_end(event, timedelta(hours=hours), done[code])
            elif needs is None or event.numeric_value is None:
                pass
            elif needs in (Needs.DOSE, Needs.DOSE_OR_LEVEL):
                event = _dose_or_level(event, needs, site)
            elif needs == Needs.WEIGHT:
                event = _per_kilogram(event, _latest(done["weight"], event), site)
            elif needs == Needs.WHOLE and event.time in counted:
                event = _as_marker(event, LEFT_OUT, f"{code} as a percentage beside its count")
            elif needs == Needs.WHOLE:
                event = _share_of(event, _latest(whole, event, _SAME_SAMPLE), site)
            else:
                beside = _latest(whole, event, timedelta())
                event = _with_unit_judged(
                    event, samples[event.time], beside, _age(done, event), site
                )
            done[code].append(event)
    return [event for events in done.values() for event in events]


def _when(event: Event) -> datetime:
    return event.time or datetime.min


def _latest(events: list[Event], then: Event, within: timedelta = timedelta.max) -> Event | None:
    """The last of these, which are in order of time, that had a number by then."""
    for place in reversed(range(bisect_right(events, _when(then), key=_when))):
        if _when(then) - _when(events[place]) > within:
            break
        if events[place].numeric_value is not None:
            return events[place]
    return None


def _age(done: dict[str, list[Event]], then: Event) -> float | None:
    births = (event.text_value for event in done["birth_date"] if event.code == "birth_date")
    if born := min(filter(None, births), default=None):
        return (_when(then) - datetime.fromisoformat(born)) / _YEAR
    stated = _latest(done["age"], then)
    if stated is None or stated.numeric_value is None:
        return None
    return stated.numeric_value + (_when(then) - (stated.time or _when(then))) / _YEAR


def _known_with(event: Event, other: Event) -> Event:
    reports = filter(None, (event.available_time, other.available_time))
    return event._replace(available_time=max(reports, default=None))


def _per_kilogram(rate: Event, weight: Event | None, site: Site) -> Event:
    if weight is None or not weight.numeric_value:
        return _not_usable(rate, "is not given for each kg, and no weight was known by then.")
    value = (rate.numeric_value or 0) / weight.numeric_value
    return _in_range(rate, round(value, variables(site)[rate.code].decimals), site)


def _share_of(part: Event, whole: Event | None, site: Site) -> Event:
    share = part.numeric_value or 0
    if share > 1:
        return _not_usable(part, f"{100 * share:g}% is over 100%.")
    if whole is None and (as_share := f"{part.code}_share") in variables(site):
        return part._replace(code=as_share, numeric_value=round(100 * share, 2))
    if whole is None:
        usual = usual_values(site).get(part.code)
        needed = usual.part_of if usual else "the whole"
        return _not_usable(part, f"{100 * share:g}% has no count of {needed} beside it.")
    if part.code in _SELDOM_UNDER_1_PERCENT and 0.001 <= share < 0.01:
        # A spreadsheet keeps 60% as 0.6.
        text = f"{part.code} {100 * share:g}% may be a fraction, and mean {10_000 * share:g}%."
        part = part._replace(text_value=COULD_REVERSE + text)
    return _in_range(_known_with(part, whole), round(share * (whole.numeric_value or 0), 3), site)


def _with_its_end(order: Event, length: timedelta, earlier: list[Event]) -> Event:
    """Each dose may repeat its order's words, and does not start the days anew."""
    same = (
        row for row in earlier[-1:] if (row.code, row.text_value) == (order.code, order.text_value)
    )
    ends = (row.end_time for row in same if row.end_time and row.end_time >= _when(order))
    end = order.end_time or next(ends, _when(order) + length)
    return order._replace(end_time=end)


def _dose_or_level(event: Event, needs: str, site: Site) -> Event:
    """A large number is in mg. A small one may be grams, vials, a tick or a level."""
    number = event.numeric_value or 0
    if number > _LIKE_A_LEVEL[1]:
        return event
    is_given = needs == Needs.DOSE or (event.end_time and event.end_time > _when(event))
    is_measured = f"{event.code}_level" in variables(site) or number % 1 != 0
    if is_given or not is_measured or number < _LIKE_A_LEVEL[0]:
        return event._replace(numeric_value=None)
    text = f"{event.code} {number:g} has no unit, and may be a level and not a dose."
    return _as_marker(event, UNREAD, COULD_REVERSE + text)


def _after_course(event: Event, needs: str, earlier: list[Event]) -> Event:
    """A row that says that treatment was not given, or was stopped. This ends `earlier` rows."""
    if needs == Needs.STOP and event.end_time and event.end_time > _when(event):
        return event  # an order that ran until it was stopped
    running = [
        place
        for place, row in enumerate(earlier)
        if row.code == event.code and _when(row) < _when(event)
        if not row.end_time or (needs != Needs.HOLD and row.end_time > _when(event))
    ]
    # To stop an oral drug leaves its infusion on. A row with no route is `systemic` too.
    by_route = [place for place in running if earlier[place].route == event.route]
    if needs != Needs.HOLD:
        is_of_any_route = event.route in (None, "systemic") and not by_route
        for place in running if is_of_any_route else by_route:
            earlier[place] = earlier[place]._replace(end_time=event.time)
        last = next((row for row in reversed(earlier) if row.code == event.code), event)
        if event.kind == Kind.ANTIBIOTIC and _when(event) - _when(last) > _LONGEST_INFUSION:
            return _as_marker(event, "drug_stopped", f"{event.code} {event.route}")
        return _as_marker(event, LEFT_OUT, f"{event.code} stopped")
    if running:
        text = f"{event.code} has a dose that was not given. With no end_time, its course runs on."
        return _as_marker(event, UNREAD, text)
    return _as_marker(event, LEFT_OUT, f"{event.code} not given")


def _as_marker(event: Event, code: str, text: str) -> Event:
    marker = Event(event.subject_id, event.time, code, "marker", text_value=text)
    return marker._replace(available_time=event.available_time, stay_id=event.stay_id)


def _not_usable(event: Event, why: str) -> Event:
    text = f"{UNUSABLE}{event.code} {why}"
    return event._replace(numeric_value=None, comparator=None, text_value=text)


def _in_range(event: Event, value: float, site: Site) -> Event:
    variable = variables(site)[event.code]
    if variable.low <= value <= variable.high:
        return event._replace(numeric_value=value)
    text = OUT_OF_RANGE % (event.code, value, variable.unit)
    return event._replace(numeric_value=None, comparator=None, text_value=text)


def _with_unit_judged(
    event: Event, sample: Sample, whole: Event | None, age: float | None, site: Site
) -> Event:
    """A value that cannot be in our unit is read in the one other that fits, or is not used.

    Either way its answer says so. `whole` is the count, already judged, of which it is a part.
    """
    usual, value = usual_values(site)[event.code], event.numeric_value or 0.0
    if usual.low:
        return _immunoglobulin(event, value, sample, site)
    if usual.per_microlitre_over is not None:
        return _count(event, value, sample, whole and whole.numeric_value, age, site)
    # A creatinine beside it may show a laboratory that reports in µmol/L.
    beside = sample.get("creatinine", []) if event.code == "bilirubin_total" else []
    is_si = any((row.numeric_value or 0) > usual_values(site)["creatinine"].high for row in beside)
    if value > usual.high_at(age) or is_si:
        return _read_as(event, value, variables(site)[event.code].unit, site)
    return _in_range(event, value, site)


def _read_as(event: Event, value: float, unit: str, site: Site) -> Event:
    written = f"{event.code} {event.numeric_value:g}"
    text = f"{COULD_REVERSE}{written} has no unit, and was read as {unit}. Check its unit."
    return _in_range(event._replace(text_value=text), value, site)


def _unclear(event: Event, units: str) -> Event:
    return _not_usable(event, f"{event.numeric_value:g} has no unit, and may be {units}.")


def _count(
    event: Event, value: float, sample: Sample, whole: float | None, age: float | None, site: Site
) -> Event:
    usual = usual_values(site)[event.code]
    fits_whole = whole is not None and value <= 1.1 * whole
    if value > (usual.per_microlitre_over or 0) and not fits_whole:
        return _read_as(event, round(value / 1000, 3), "cells/µL", site)
    if whole is None or (not fits_whole and value <= usual.most_share * whole):
        if value <= usual.high_at(age):
            return _in_range(event, value, site)
        return _unclear(event, "a percentage or cells/µL" if usual.part_of else "in cells/µL")
    siblings = (code for code in sample if usual_values(site)[code].part_of == usual.part_of)
    parts = [max(row.numeric_value or 0 for row in sample[code]) for code in siblings]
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
    return _in_range(event, value, site)


def _immunoglobulin(event: Event, value: float, sample: Sample, site: Site) -> Event:
    """Results in g/L are small and have decimals. In mg/dL, small ones are whole or a bound."""
    usual = usual_values(site)
    panel = [row for code, rows in sample.items() if usual[code].low for row in rows]
    shows_our_unit = any(
        (row.numeric_value or 0) >= (2 if row.comparator in ("<", "<=") else usual[row.code].low)
        for row in panel
    )
    if shows_our_unit or value == 0:
        return _in_range(event, value, site)
    if not any((row.numeric_value or 0) % 1 for row in panel):
        return _read_as(event, value, "mg/dL", site)
    is_panel = len({row.code for row in panel}) > 1
    if is_panel or 100 * value < _LOW_IMMUNOGLOBULIN.get(event.code, 0):
        return _read_as(event, round(100 * value, 1), "g/L", site)
    return _unclear(event, "in g/L")
