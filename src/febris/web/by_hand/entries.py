"""Each kind of thing that can be entered by hand, and the rows that it stands for.

A fault names its field, so that the page can show it there.
"""

import re
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, NaiveDatetime

from febris.display.prose import day_and_time, in_sentence, listing, number, quoted
from febris.errors import InputError
from febris.events.checking.times import EARLIEST, LATEST
from febris.events.schema import Kind
from febris.events.vocabulary.units import conversion
from febris.events.vocabulary.variables import Variable, variables
from febris.sepsis.formulary.drugs import Formulary
from febris.site import Site
from febris.web.by_hand import choices
from febris.web.schemas import Question

Time = Annotated[NaiveDatetime, Field(ge=EARLIEST, lt=LATEST)]
Cells = dict[str, Any]

JUST_BEFORE = timedelta(minutes=1)  # Advice sees only treatment given before it.
_LONGEST_ROW = timedelta(days=5)  # A long silence would end a course, so it is told in parts.
_UNTIMED = ("sex", "age", "weight")
_NUMBER = re.compile(r"(?P<sign>[<>]=?|[≤≥])? *(?P<digits>\d+(?:[.,]\d+)?|[.,]\d+) *(?P<unit>.*)")
_LIKE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_LONGEST_AGO = timedelta(days=366)
# Estimates, in each variable's own unit. Outside them a value can be true, but a wrong unit is
# likelier, so it has to be confirmed.
_UNREMARKABLE = {
    "creatinine": (0.15, 15),
    "bilirubin_total": (0.1, 15),
    "platelets": (1, 1500),
    "wbc": (0, 100),
    "neutrophils": (0, 40),
    "lactate": (0.2, 17),
    "weight": (25, 250),
    "age": (1, 110),
}


class FieldFault(InputError):
    """`path` leads through an entry to the field. The user may overrule a query."""

    def __init__(self, message: str, *path: str | int, is_query: bool = False) -> None:
        super().__init__(message)
        self.path, self.is_query = path, is_query


def required(text: str, message: str, *path: str | int) -> str:
    if not text:
        raise FieldFault(message, *path)
    return text


def _parts(text: str, field: str) -> tuple[str, float, str]:
    """The comparator, the number and what follows it."""
    if not (match := _NUMBER.fullmatch(required(text, "Enter a number.", field))):
        raise FieldFault(f"{quoted(text)} is not a number of 0 or more.", field)
    digits = match["digits"]
    if _LIKE_THOUSANDS.fullmatch(digits):
        either = f"{digits.replace(',', '')} or {digits.replace(',', '.')}"
        raise FieldFault(f"Is that {either}? Type it without the comma.", field)
    return match["sign"] or "", float(digits.replace(",", ".")), match["unit"]


class Written(NamedTuple):
    """An entry in words, and as rows of the events table."""

    words: str
    rows: list[Cells]


class Dated(Question):
    at: Time  # the decision time when it was entered
    ago: str = ""
    ago_unit: Literal["hours", "days"] = "hours"

    @property
    def time(self) -> datetime:
        sign, amount, rest = _parts(self.ago or "0", "ago")
        if sign or not self.ago_unit.startswith(rest.lower()):
            raise FieldFault("Type only a number, and choose hours or days beside it.", "ago")
        if amount > _LONGEST_AGO / (unit := timedelta(**{self.ago_unit: 1})):
            raise FieldFault("That is over a year ago.", "ago")
        return self.at - amount * unit


class ValueEntry(Dated):
    kind: Literal["value"]
    code: str
    value: str
    unit: str = ""
    confirmed: bool = False

    def written(self, site: Site) -> Written:
        variable = {one.code: one for one in choices.results_offered(site)}.get(self.code)
        if variable is None:
            raise FieldFault("Choose the test.", "code")
        value, unit = self._measurement(variable, site)
        if "ago" in self.model_fields_set:
            required(self.ago, "Say when it was taken. 0 is now.", "ago")
        time = None if self.code in _UNTIMED else self.time
        words = f"{variable.label} {value} {unit}".removesuffix(" points")
        row = {"code": self.code, "time": time, "numeric_value": value, "unit": unit}
        return Written(f"{words} on {day_and_time(time)}" if time else words, [row])

    def _measurement(self, variable: Variable, site: Site) -> tuple[str, str]:
        """A value and its unit. A unit that is typed behind the number outranks the chosen one."""
        sign, amount, typed_unit = _parts(self.value, "value")
        unit, units = (
            typed_unit or self.unit or variable.unit,
            choices.units_offered(variable, site),
        )

        def converted(name: str) -> float | None:
            change = conversion(variable, name, site)
            return amount * change.factor + change.offset if change and not change.needs else None

        if (value := converted(unit)) is None:
            raise FieldFault(f"Type only a number, in {listing(units, 'or')}.", "value")
        if variable.unit == "points" and not (amount.is_integer() and value <= variable.high):
            scale = f"{number(variable.low)} to {number(variable.high)}"
            raise FieldFault(f"{variable.label} is a whole number from {scale}.", "value")
        low, high = _UNREMARKABLE.get(variable.code, (variable.low, variable.high))
        is_possible = variable.low <= value <= variable.high
        if not is_possible or not (self.confirmed or low <= value <= high):
            likelier = [name for name in units if low <= (converted(name) or -1) <= high]
            hint = f"Is it in {listing(likelier, 'or')}?" if likelier else "Check it."
            verdict = "would be very unusual" if is_possible else "is not possible"
            message = f"{variable.label} of {number(amount)} {unit} {verdict}. {hint}"
            raise FieldFault(message, "value", is_query=is_possible)
        return f"{sign}{number(amount)}", unit


class TickEntry(Dated):
    kind: Literal["tick"]
    code: str

    def written(self, site: Site) -> Written:
        if (tick := choices.ticks_offered(site).get(self.code)) is None:
            raise FieldFault("Choose one.", "code")
        words, rows = self.code, []
        for code, text in tick.rows:
            variable, time = variables(site).get(code), None if code in _UNTIMED else self.at
            if variable and variable.kind is Kind.SUPPORT:
                time = self.at - JUST_BEFORE
            rows.append({"code": code, "text_value": text, "time": time})
            # The advice's reasons name a diagnosis by its code.
            if (icd := code.partition(":")[2]) and tick.group != choices.SOURCE:
                words += f" (as {icd[:3]}{'.' if icd[3:] else ''}{icd[3:]})"
        return Written(words, rows)


class MarkerEntry(Dated):
    kind: Literal["marker"]
    code: Literal["hospital_admission", "sepsis_onset"]

    def written(self, site: Site) -> Written:
        required(self.ago, "Say how long ago.", "ago")
        words = f"{variables(site)[self.code].label} on {day_and_time(self.time)}"
        return Written(words, [{"code": self.code, "time": self.time}])


class RunningEntry(Dated):
    kind: Literal["running"]
    code: str
    route: Literal["intravenous", "oral"] = "intravenous"

    def written(self, site: Site) -> Written:
        groups = choices.treatments_offered(site).values()
        if not (label := next((group[self.code] for group in groups if self.code in group), None)):
            raise FieldFault("Choose the drug.", "code")
        required(self.ago, "Say how long it has been running.", "ago")
        if self.time == self.at:
            message = "0 could mean that it is not running. Remove it, or type 0.1 for just begun."
            raise FieldFault(message, "ago")
        route = self.route if self.code in Formulary.of(site).labels else None
        rows: list[Cells] = [{"code": self.code, "route": route, "time": self.time}]
        while (end := rows[-1]["time"] + _LONGEST_ROW) < self.at:
            rows[-1:] = [rows[-1] | {"end_time": end}, rows[-1] | {"time": end}]
        name = f"Oral {in_sentence(label)}" if route == "oral" else label
        return Written(f"{name} since {day_and_time(self.time)}", rows)


class StopEntry(Dated):
    kind: Literal["stop"]
    code: str

    def written(self, site: Site) -> Written:
        if not (label := Formulary.of(site).labels.get(self.code)):
            raise FieldFault("Choose the drug.", "code")
        return Written(f"Stopped {in_sentence(label)} on {day_and_time(self.time)}", [])


class AllergyEntry(Dated):
    kind: Literal["allergy"]
    drug: str
    reaction: str = ""

    def written(self, site: Site) -> Written:
        text = required(self.drug, f"Name the drug that caused {quoted(self.reaction)}.", "drug")
        text += f" ({self.reaction})" if self.reaction else ""
        return Written(f"Allergy: {text}", [{"code": "allergy", "text_value": text}])
