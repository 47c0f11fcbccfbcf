"""When a drug is avoided: its laboratory limits, the states of a patient, and other drugs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf
from typing import Annotated, Literal

from febris.display.prose import listing, number
from febris.errors import InputError
from febris.events.vocabulary.drugs import medications
from febris.events.vocabulary.units import accepted_units, conversion
from febris.events.vocabulary.variables import variables
from febris.io.typed import Amount, Unwanted, among, listed
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses
from febris.sepsis.patient.code_lists import patient_states
from febris.sepsis.patient.values import Value
from febris.site import SHIPPED, Site

_BOUNDS = ("above", "above_male", "below")
# A limit this many times over or under the shipped one is far more likely in another unit.
_TIMES_OVER, _TIMES_UNDER = 10, 30


@dataclass(frozen=True)
class Threshold:
    rule: str
    drugs: DrugsOrClasses
    variable: Annotated[str, among(variables, "a code from the variables table")]
    above: Amount = inf  # for women, and when the sex is unknown
    above_male: Amount | None = None
    below: Amount = 0.0
    unit: str = ""  # `thresholds` converts to the variable's own
    effect: Literal["limit", "caution", "level"] = "limit"
    stale_hours: Amount = inf
    unusable_passes: bool = True  # whether a newest result that cannot be used counts as past it
    required: bool = True  # whether a missing or stale result is asked for
    # `not_improving` lets a running drug stay while the result is steady or recovering.
    trend: Literal["any", "not_improving", "kidney_injury"] = "any"
    note: str = ""
    source: str = ""
    label: str = ""  # the variable's

    def limit(self, sex: str | None) -> float:
        return self.above_male if sex == "male" and self.above_male is not None else self.above

    def is_on(self, sex: str | None) -> bool:
        return self.limit(sex) < inf or self.below > 0

    def is_passed(self, result: Value, sex: str | None) -> bool | None:
        """None when the result is a bound that leaves it open."""
        sides = [result.is_above(self.limit(sex)), self.below > 0 and result.is_below(self.below)]
        return any(sides) or (None if None in sides else False)

    def in_words(self, value: float, sex: str | None) -> str:
        """Such as "above the limit of 2.4 for men"."""
        if value <= self.below:
            return f"below the limit of {number(self.below)}"
        words = f"above the limit of {number(self.limit(sex))}"
        if self.above_male is None:
            return words
        return words + {"male": " for men", "female": " for women", None: " for unknown sex"}[sex]


@dataclass(frozen=True)
class Precaution:
    rule: str
    state: Annotated[str, among(patient_states, "a state from the states table")]
    drugs: DrugsOrClasses
    effect: Literal["limit", "caution", "none"] = "limit"
    note: str = ""
    source: str = ""


def _medications(cell: str, site: Site) -> frozenset[str]:
    drugs, codes = medications(site).values(), set()
    for name in listed(cell):
        if not (named := {drug.code for drug in drugs if name in (drug.code, drug.drug_class)}):
            raise Unwanted("codes or classes from the medications table")
        codes |= named
    return frozenset(codes)


@dataclass(frozen=True)
class Interaction:
    rule: str
    drugs: DrugsOrClasses
    medications: Annotated[frozenset[str], _medications]
    effect: Literal["avoid", "monitor", "none"] = "monitor"
    hours: Amount = 24  # how long after its last dose the other drug still matters
    note: str = ""
    source: str = ""


@lru_cache(maxsize=16)
def interactions(site: Site) -> list[Interaction]:
    return [row for row in site.table("interactions", Interaction) if row.effect != "none"]


def precautions(site: Site) -> list[Precaution]:
    return site.table("precautions", Precaution)


@lru_cache(maxsize=16)
def thresholds(site: Site = SHIPPED) -> list[Threshold]:
    changes: dict[str, dict[str, str]] = {}
    for cells in site.as_tables().get("thresholds", []):
        own = changes.setdefault(cells["rule"], {})
        if "above" in cells:
            own.pop("above_male", None)
        own |= cells
    return [
        _settled(row, changes.get(row.rule, {}), site)
        for row in site.table("thresholds", Threshold)
    ]


@lru_cache(maxsize=1024)
def thresholds_of(drug: str, site: Site) -> list[Threshold]:
    return [row for row in thresholds(site) if drug in row.drugs]


def _settled(row: Threshold, own: Mapping[str, str], site: Site) -> Threshold:
    """A row in its variable's unit. `own` holds the cells that the site has set."""
    variable, place = variables(site)[row.variable], f"{site.origin}: [[thresholds]] {row.rule}"
    if "above" in own and "above_male" not in own:
        row = replace(row, above_male=None)  # A site's one limit holds for both sexes.
    if own and not row.is_on(None) and not any(own.get(name) for name in _BOUNDS):
        raise InputError(f"{place} needs a limit: above or below.")
    units = listing(accepted_units(variable, site), "or") if own else ""
    change = conversion(variable, row.unit or variable.unit, site)
    if change is None:
        raise InputError(f"{place}: unit is {row.unit!r}, and must be {units}.")
    for name in filter(own.get, _BOUNDS):
        value = getattr(row, name) * change.factor + change.offset
        is_possible = variable.low <= value <= variable.high
        if 0 < value < inf and not (is_possible and (row.unit or _is_near_shipped(row, value))):
            raise InputError(
                f"{place}: {name} is {number(value)} {variable.unit}, which is no likely limit of "
                f"{variable.code}. Check the number, and give its unit: {units}."
            )
        row = replace(row, **{name: value})
    men = row.above_male or inf
    if max(men, row.above) < inf and not row.above / 5 <= men <= row.above * 5:
        raise InputError(f"{place}: above_male is far from above. Give both in one unit.")
    return replace(row, label=variable.label, unit=variable.unit)


def _is_near_shipped(row: Threshold, value: float) -> bool:
    shipped = [one.below or one.above for one in thresholds() if one.variable == row.variable]
    return not shipped or min(shipped) / _TIMES_UNDER <= value <= max(shipped) * _TIMES_OVER
