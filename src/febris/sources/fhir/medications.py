"""Courses and infusions, from the doses given and from orders and other mentions."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import zip_longest
from typing import NamedTuple

from febris.display.prose import quoted
from febris.events.unread import DOUBTFUL, UNREAD
from febris.events.vocabulary.drugs import antibiotics
from febris.events.vocabulary.text_values import mentions
from febris.events.vocabulary.units import conversion
from febris.events.vocabulary.variables import variables
from febris.sources.fhir import prescriptions
from febris.sources.fhir import resources as fhir
from febris.sources.fhir.links import Links, Row, doubt_row, ongoing
from febris.sources.fhir.moments import FIRST, LAST, end_of, instant, later_by, span_of
from febris.sources.fhir.prescriptions import Dosages, Product, dose_cells, product_of
from febris.sources.fhir.resources import Period
from febris.sources.relational import SourceSettings

_ORDERS = ("order", "original-order", "reflex-order", "filler-order", "instance-order")
# These are also given as single injections, which are no sign of shock.
_ALSO_INJECTED = ("epinephrine", "phenylephrine")
_NEAR = timedelta(days=2)  # how close an order or a dose must be to explain a mention


class DraftedOrder(NamedTuple):
    drug: str | None  # None if it has no name, and "drug: " and its name if that is not known
    id: str
    mg: float | None = None
    frequency: str | None = None


def drafted_antibiotics(order: fhir.MedicationRequest, links: Links) -> Iterator[DraftedOrder]:
    product = product_of(order, order.dosage_instruction, links)
    if not product.name:
        yield DraftedOrder(None, order.id)
    cells = dose_cells(order.dosage_instruction) if len(product.codes) == 1 else {}
    for code in product.codes if product.route in (None, "systemic") else ():
        if code in antibiotics(links.site) or prescriptions.is_grave(code, links.site):
            yield DraftedOrder(code, order.id, cells.get("numeric_value"), cells.get("frequency"))


class _Course:
    """One drug of an order or a mention."""

    def __init__(self, use: fhir.MedicationUse, period: Period, row: Row) -> None:
        self.subject, self.status, self.period, self.row = use.patient_id, use.status, period, row
        self.start = instant(period.start) if period.start else FIRST
        self.end = instant(end_of(period.end)) if period.end else LAST
        # When its status was last changed, at the latest.
        changed = use.meta.last_updated if isinstance(use, fhir.MedicationRequest) else None
        self.changed = changed if changed and instant(changed) > self.start else None


class _Rate(NamedTuple):
    time: str
    row: Row | None  # None where the infusion stops
    goes_on: bool = False


class Pharmacy:
    """Orders and mentions are held back until it is known which of them doses were recorded for."""

    def __init__(self, links: Links) -> None:
        self._links = links
        self._ordered: dict[str, Product] = {}
        self._orders: list[_Course] = []
        self._mentions: list[_Course] = []
        self._rates: dict[tuple[str, str], list[_Rate]] = defaultdict(list)
        self._doses: dict[tuple[str, object], list[datetime]] = defaultdict(list)
        self._has_doses: set[str] = set()

    def hold_order(self, request: fhir.MedicationRequest) -> None:
        dosages = request.dosage_instruction
        product = self._ordered[request.id] = product_of(request, dosages, self._links)
        if request.status == "draft" or request.intent not in _ORDERS or request.do_not_perform:
            return
        if product.name and not product.codes:
            return
        if dosages and all(map(prescriptions.is_as_needed, dosages)):
            self._links.passed_over["orders to be given as needed"] += 1
            return
        period = prescriptions.ordered_period(request)
        rates = (rated.rate.value for dosage in dosages for rated in dosage.dose_and_rate)
        is_infused = "infus" in product.name.lower() or any(rates)
        for row in self._rows(product, request, dosages):
            if row["code"] not in _ALSO_INJECTED or is_infused:
                self._orders.append(_Course(request, period, row))

    def hold_mention(self, use: fhir.MedicationStatement | fhir.MedicationDispense) -> None:
        if use.status in ("not-taken", "intended", "declined", "preparation"):
            return
        if isinstance(use, fhir.MedicationStatement):
            dosages, period = use.dosage, use.effective_period
            if not period.start:
                period = Period(use.effective_date_time or use.date_asserted)
        else:
            dosages, start = use.dosage_instruction, use.when_handed_over
            supply = span_of(use.days_supply.value, "d")
            period = Period(start, later_by(start, supply) if start and supply else None)
        product = product_of(use, dosages, self._links)
        if period.start and product.codes and product.codes[0] not in variables(self._links.site):
            rows = self._rows(product, use, dosages)
            self._mentions += [_Course(use, period, row) for row in rows]

    def dose_rows(self, dose: fhir.MedicationAdministration) -> list[Row]:
        links, method, subject = self._links, self._links.name(dose.dosage.method), dose.patient_id
        ordered = self._ordered.get(dose.request.id)
        if ordered is None and dose.request.reference:
            links.wait()
        product = product_of(dose, (dose.dosage,), links, ordered)
        self._has_doses.add(subject)
        period = dose.effective_period
        moment = period.start or dose.effective_date_time or period.end
        is_paused = dose.status == "on-hold" and not period.start
        is_none = dose.dosage.dose.value == 0 and not dose.dosage.rate.value
        is_withheld = dose.status == "not-done" or is_paused or is_none
        is_withheld |= mentions("not_given", method, links.site)
        if is_withheld and product.codes:
            links.passed_over["doses that were not given"] += 1
        if not period.start:
            period = Period(moment, None if dose.status == "in-progress" else moment)
        rows = []
        for row in self._rows(product, dose, (dose.dosage,)):
            code = row["code"]
            if moment:
                # A dose that was withheld also shows that its order is no proof of treatment.
                self._doses[subject, code].append(instant(moment))
            if not self._is_pressor(row):
                rows += [] if is_withheld else [row | ongoing(period, dose.status)]
                continue
            row |= self._rate_cells(code, dose.dosage.rate) | {"subject_id": subject}
            is_instant = not dose.effective_period.start
            is_stop = is_instant and dose.status == "stopped"
            is_stop |= mentions("stopped", method, links.site)
            if moment and (is_withheld or is_stop or row.get("numeric_value") == 0):
                self._rates[subject, code].append(_Rate(moment, None))
            elif period.end and not is_instant:
                rows.append(row | ongoing(period, dose.status))
            elif moment and (not period.end or "unit" in row or code not in _ALSO_INJECTED):
                self._rates[subject, code].append(_Rate(moment, row, dose.status == "in-progress"))
        return rows

    def rows(self, last_times: dict[str, str]) -> Iterator[Row]:
        """`last_times` holds each patient's latest time so far."""
        for entries in self._rates.values():
            yield from self._infusion_rows(entries)
        ordered = defaultdict(list)
        for order in self._orders:
            ordered[order.subject, order.row["code"]].append((order.start, order.end))
            if row := self._order_row(order, last_times.get(order.subject)):
                yield row | {"subject_id": order.subject}
        for mention in self._mentions:
            key, start = (mention.subject, mention.row["code"]), mention.start
            spans = [*ordered[key], *((time, time) for time in self._doses.get(key, ()))]
            if not any(first <= start + _NEAR and start - _NEAR <= last for first, last in spans):
                yield self._mention_row(mention) | {"subject_id": mention.subject}

    def _order_row(self, order: _Course, last_time: str | None) -> Row | None:
        """An order stands while it is active, or if no dose from its time was recorded."""
        start, end, period = order.start, order.end, order.period
        if end < start:
            self._links.passed_over["orders that stop before they start"] += 1
            return None
        if self._is_pressor(order.row):
            # Only where doses cannot be seen: the order stays active while the pump is off.
            if order.status != "active" or order.subject in self._has_doses:
                return None
            remark = f"{DOUBTFUL}{order.row['code']} is on order, and counts as running."
            return order.row | ongoing(period, order.status) | {"text_value": remark}
        doses = self._doses.get((order.subject, order.row["code"]), [])
        if order.status != "active" and any(start <= time <= end for time in doses):
            return None
        # What was stopped before its planned end does not run on to it.
        known_until = order.changed or last_time
        if order.status in ("stopped", "on-hold") and known_until and instant(known_until) < end:
            period = Period(period.start, order.changed if period.end else None)
        return order.row | ongoing(period, order.status)

    def _mention_row(self, mention: _Course) -> Row:
        code, period = mention.row["code"], mention.period
        if period.end or mention.status == "active":
            return mention.row | ongoing(period, mention.status)
        if code not in antibiotics(self._links.site) or mention.row["route"] == "local":
            return mention.row | ongoing(period, "completed")
        name = code.replace("_", "-")
        sentence = f"a list of medicines has {name}, with no order, dose or dates."
        return doubt_row(sentence, period.start)

    def _infusion_rows(self, entries: list[_Rate]) -> Iterator[Row]:
        """A rate seen at one moment holds until the next, and for some hours at most."""
        hours = self._links.site.settings("source_settings", SourceSettings).infusion_entry_hours
        entries.sort(key=lambda entry: instant(entry.time))
        for entry, following in zip_longest(entries, entries[1:]):
            ends = [following.time] if following else []
            if not entry.goes_on:
                ends.append(end_of(later_by(entry.time, timedelta(hours=hours))))
            if entry.row:
                end = min(ends, key=instant, default=None)
                yield entry.row | {"time": entry.time, "end_time": end}

    def _is_pressor(self, row: Row) -> bool:
        return row["code"] != UNREAD and row["code"] in variables(self._links.site)

    def _rows(self, product: Product, use: fhir.MedicationUse, dosages: Dosages) -> list[Row]:
        if not product.name:
            written = self._links.name(use.medication_codeable_concept)
            written = quoted(written or use.medication_reference.reference)
            sentence = f"the drug {written} has no name, and may be an antibiotic."
            is_running = use.status in ("active", "in-progress")
            return [doubt_row(sentence, None, could_reverse=is_running)]
        rows: list[Row] = []
        for code in product.codes:
            if code not in variables(self._links.site):
                route = quoted(product.odd_route)
                remark = f"{DOUBTFUL}The route {route} of {code} counts as intravenous."
                text = remark if product.odd_route else None
                cells = dose_cells(dosages) if len(product.codes) == 1 else {}
                rows.append({"code": code, "route": product.route, "text_value": text} | cells)
            elif product.route in (None, "systemic"):
                rows.append({"code": code})
        return rows

    def _rate_cells(self, code: str, rate: fhir.Quantity) -> Row:
        if rate.value is None:
            return {}
        units, site = [unit for unit in (rate.code, rate.unit) if unit], self._links.site
        known = (unit for unit in units if conversion(variables(site)[code], unit, site))
        return {"numeric_value": rate.value, "unit": next(known, next(iter(units), "none given"))}
