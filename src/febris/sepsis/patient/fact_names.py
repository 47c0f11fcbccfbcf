"""The named facts about a patient that the tables of advice are written in."""

import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Annotated, NamedTuple, TypeVar, get_args

from febris.io.typed import Unwanted, listed
from febris.sepsis.microbiology.isolates import Isolate
from febris.sepsis.microbiology.organisms import Focus
from febris.site import Site

SOURCES = frozenset(get_args(Focus))
# Each goes before an organism or a marker of resistance, as in `had:mrsa`.
_OF_CULTURES = ("found", "csf", "grew", "blood", "untested", "had", "clear", "rare")
_PLACEHOLDER = re.compile(r"\{([\w:]+)\}")


class Evidence(NamedTuple):
    """What shows a fact."""

    description: str
    time: datetime | None = None
    isolate: Isolate | None = None
    row: str = ""  # the table and the rule that established it


NamedFacts = dict[str, Evidence]


@lru_cache(maxsize=16)
def _fact_names(site: Site) -> frozenset[str]:
    keys = {"infections": "syndrome", "states": "state", "organisms": "organism"}
    keys["resistance_markers"] = "marker"
    named = {table: {row[key] for row in site.rows(table)} for table, key in keys.items()}
    growth = named["organisms"] | named["resistance_markers"]
    return SOURCES.union(
        named["infections"],
        named["states"],
        (row["fact"] or row["rule"] for row in site.rows("facts")),
        (row["kind"] or row["rule"] for row in site.rows("conditions")),
        (f"{prefix}:{name}" for prefix in _OF_CULTURES for name in growth),
    )


def _known_facts(cell: str, site: Site) -> frozenset[str]:
    names = frozenset(listed(cell))
    if unknown := names - _fact_names(site):
        raise Unwanted(f"facts such as shock, lung or had:mrsa, which {min(unknown)} is not")
    return names


@dataclass(frozen=True, kw_only=True)
class Conditional:
    """A row that holds given all of some facts, and none of some others."""

    when: Annotated[frozenset[str], _known_facts] = frozenset()
    unless: Annotated[frozenset[str], _known_facts] = frozenset()

    def holds(self, facts: Set[str]) -> bool:
        return self.when <= facts and facts.isdisjoint(self.unless)


_Row = TypeVar("_Row", bound=Conditional)


def holding(rows: Iterable[_Row], facts: Set[str]) -> list[_Row]:
    return [row for row in rows if row.holds(facts)]


def filled(template: str, facts: Mapping[str, Evidence], **values: str) -> str:
    """A row's text, with each `{name}` replaced by its value, or by what shows that fact."""

    def replacement(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        return values.get(name, facts[name].description if name in facts else placeholder[0])

    return _PLACEHOLDER.sub(replacement, template)
