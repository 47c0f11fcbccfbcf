"""Units as laboratories and UCUM spell them, and their conversion."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from febris.events.vocabulary.variables import Variable
from febris.io.typed import Unwanted
from febris.site import Site


class Conversion(NamedTuple):
    factor: float = 1.0
    offset: float = 0.0
    needs: str | None = None


SAME = Conversion()


def _fraction(cell: str, _site: object) -> float:
    try:
        return float(Fraction(cell))
    except (ValueError, ZeroDivisionError):
        raise Unwanted("a number such as 0.1 or 10/884") from None


@dataclass(frozen=True)
class OtherUnit:
    """A value in any of `spellings`, times `factor` plus `offset`, is in `unit`."""

    unit: str
    spellings: tuple[str, ...]
    factor: Annotated[float, _fraction]
    offset: Annotated[float, _fraction] = 0.0
    codes: tuple[str, ...] = ()  # empty for every code of that unit
    # It is then still to be multiplied by the count that it is a part of, or divided by the weight.
    needs: Literal["whole", "weight"] | None = None


_RESPELLINGS = (
    (r"\bper ", "/"),
    (r"^\{[^}]*\}$", "1"),  # UCUM: an annotation alone is a plain number
    (r"(?<=10)\((\d+)\)", r"\1"),
    (r"\{[^}]*\}|[\s\[\]*^°]|^[x×#]", ""),
    (r"â?μ|mc(?=g|l|mol)|micro", "u"),
    (r"(?<=^10)e\+?(?=\d)", ""),
    (r"mm3|cumm|cmm", "ul"),
    (r"^1/", "/"),
)


@lru_cache(maxsize=4096)
def _folded(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit).casefold()
    for pattern, replacement in _RESPELLINGS:
        unit = re.sub(pattern, replacement, unit)
    return unit


@lru_cache
def _conversions(variable: Variable, site: Site) -> Mapping[str, tuple[str, Conversion]]:
    return {_folded(variable.unit): (variable.unit, SAME)} | {
        _folded(spelling): (spelling, Conversion(row.factor, row.offset, row.needs))
        for row in site.table("units", OtherUnit)
        if row.unit == variable.unit and (variable.code in row.codes or not row.codes)
        for spelling in row.spellings
    }


def conversion(variable: Variable, unit: str | None, site: Site) -> Conversion | None:
    """How to get from `unit` to the variable's own, or None if that is not known."""
    if unit is None:
        return SAME
    known = _conversions(variable, site).get(_folded(unit))
    return known[1] if known else None


def molar_unit(code: str, site: Site) -> str | None:
    """The unit that a molar LOINC code implies, for a result that comes without one."""
    loinc = code.upper().removeprefix("LOINC").lstrip(":/ ")
    rows = site.rows("molar_loincs") if re.fullmatch(r"\d+-\d", loinc) else ()
    return next((row["unit"] for row in rows if loinc in row["loinc"].split(";")), None)


def accepted_units(variable: Variable, site: Site) -> list[str]:
    """One spelling of each unit that the variable can be given in, its own first."""
    spellings: dict[Conversion, str] = {}
    for spelling, found in _conversions(variable, site).values():
        spellings.setdefault(found, spelling)
    return list(spellings.values())
