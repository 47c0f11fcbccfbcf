"""The codes that febris knows, other than antibiotics and diagnoses."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf

from febris.events.schema import Kind
from febris.site import SHIPPED, Site


@dataclass(frozen=True)
class Variable:
    code: str
    label: str = ""
    kind: Kind = Kind.MEASUREMENT
    unit: str = ""  # empty where the code takes no number
    # Outside these a value is taken for a slip, most often of the unit.
    low: float = -inf
    high: float = inf
    decimals: int = 3  # kept after a conversion
    fluid: str = ""  # A result of any other fluid is left out.
    loinc: tuple[str, ...] = ()
    loinc_percent: tuple[str, ...] = ()  # those of them that are a percentage
    aliases: tuple[str, ...] = ()
    in_words: bool = False  # Laboratories also report it as "abnormal", "protective" and the like.


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """A name without what varies between writers: letter case, spaces and punctuation.

    `%` stays, since `neutrophils %` is not a count.
    """
    return re.sub(r"[^\w%]+|_", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache
def variables(site: Site = SHIPPED) -> Mapping[str, Variable]:
    rows = site.table("variables", Variable)
    return {row.code: row if row.label else replace(row, label=row.code) for row in rows}


@lru_cache
def variables_by_name(site: Site) -> Mapping[str, Variable]:
    """Each variable under the folded form of its code, label, aliases and LOINC codes."""
    by_name: dict[str, Variable] = {}
    for variable in variables(site).values():
        names = [variable.label, *variable.aliases, *(f"loinc{code}" for code in variable.loinc)]
        by_name |= dict.fromkeys(map(folded, names), variable)
    return by_name | {folded(code): variable for code, variable in variables(site).items()}


def find_variable(name: str, site: Site = SHIPPED) -> Variable | None:
    is_bare_loinc = re.fullmatch(r"\d+-\d", name)
    return variables_by_name(site).get(folded(f"loinc{name}" if is_bare_loinc else name))


@dataclass(frozen=True)
class Usual:
    """What a value with no unit is likely to be, for the codes where units are mixed up."""

    code: str
    low: float = 0.0  # Under it, an immunoglobulin may be in g/L.
    high: float = inf
    infant_high: float | None = None  # in its place under two years of age
    # Over this it is a count in a microlitre. From `high` to here it cannot be told.
    per_microlitre_over: float | None = None
    part_of: str | None = None  # the count of which it may be given as a percentage
    most_share: float = 1.1  # of that count, with room for rounding

    def high_at(self, age: float | None) -> float:
        if self.infant_high is None:
            return self.high
        if age is None:
            return max(self.high, self.infant_high)
        return self.infant_high if age < 2 else self.high


@lru_cache
def usual_values(site: Site) -> Mapping[str, Usual]:
    """A whole comes before its parts."""
    return {row.code: row for row in site.table("usual_values", Usual)}
