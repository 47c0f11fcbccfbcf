"""How a table's cells and a laboratory's reports name antibiotics: by code, class or group."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from febris.errors import InputError
from febris.events.vocabulary.drugs import antibiotics
from febris.io.typed import Unwanted, Words, among, listed
from febris.site import Site

_Names = Mapping[str, frozenset[str]]
DrugCode = Annotated[
    str, among(antibiotics, "a code from the antibiotics table; add an [[antibiotics]] row for it")
]
DrugCodes = tuple[DrugCode, ...]


@dataclass(frozen=True)
class _GroupRow:
    """Drugs that act alike."""

    group: str
    drugs: DrugCodes = ()
    includes: str = ""
    pattern: Words | None = None


@lru_cache(maxsize=16)
def drugs_by_name(site: Site) -> _Names:
    """The drugs behind each code, class and group. `penicillin` is the class."""
    members: dict[str, set[str]] = defaultdict(set)
    for drug in antibiotics(site).values():
        for name in (drug.code, drug.drug_class, "all"):
            members[name].add(drug.code)
    names = {name: frozenset(codes) for name, codes in members.items()}
    for row in site.table("drug_groups", _GroupRow):
        try:
            names[row.group] = _resolved(row.includes, names).union(row.drugs)
        except Unwanted as wanted:
            place = f"{site.origin}: [[drug_groups]] {row.group}"
            raise InputError(f"{place}: includes must be {wanted}.") from None
    return names


def group_patterns(site: Site) -> list[tuple[Words, frozenset[str]]]:
    names, rows = drugs_by_name(site), site.table("drug_groups", _GroupRow)
    return [(row.pattern, names[row.group]) for row in rows if row.pattern]


def _resolved(cell: str, names: _Names) -> frozenset[str]:
    """The drugs that a list names, less those of each name with a minus sign."""
    drugs: frozenset[str] = frozenset()
    for name in listed(cell):
        if (members := names.get(name.removeprefix("-"))) is None:
            raise Unwanted("codes or classes from the antibiotics table, or drug groups")
        drugs = drugs - members if name.startswith("-") else drugs | members
    return drugs


def _drugs(cell: str, site: Site) -> frozenset[str]:
    return _resolved(cell, drugs_by_name(site))


def _tested(cell: str, site: Site) -> frozenset[str]:
    """A laboratory tests drugs, so here `penicillin` is the drug."""
    codes = antibiotics(site).keys() & listed(cell)
    return _drugs(";".join(name for name in listed(cell) if name not in codes), site) | codes


DrugsOrClasses = Annotated[frozenset[str], _drugs]
TestedDrugs = Annotated[frozenset[str], _tested]
