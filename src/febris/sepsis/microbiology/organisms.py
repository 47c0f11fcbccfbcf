"""The tree of organisms, and the kinds of specimen that they grow in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from febris.errors import InputError
from febris.io.typed import Words, among
from febris.site import Site
from febris.text import plain

Focus = Literal["lung", "urine", "abdomen", "skin", "cns", "line", "heart", "bone", "unknown"]


class Role(StrEnum):
    PATHOGEN = "pathogen"
    STAIN = "stain"  # a Gram stain, which stands until the organism is named
    SKIN = "skin"  # a contaminant, unless it grows again
    FLORA = "flora"
    NON_BACTERIAL = "non_bacterial"
    SEPARATE = "separate"  # an infection that systemic cover does not treat


class Organism(NamedTuple):
    lineage: tuple[str, ...]  # its key, then each wider group
    role: Role
    note: str
    is_treated: bool = False  # not a bacterium, but an ICU's drugs treat it
    colonises: tuple[str, ...] = ()  # the specimens in which it is no sign of infection

    @property
    def key(self) -> str:
        return self.lineage[0]

    def is_a(self, group: str) -> bool:
        return group in self.lineage

    def explains(self, other: "Organism") -> bool:
        """Whether this is a closer identification of the other."""
        if other.role is Role.STAIN and self.role is not Role.STAIN:
            # A stain tells colour and shape; "in clusters" is only a hint.
            return self.is_a(other.lineage[-2:][0])
        is_guess = self.role is Role.STAIN and other.role is not Role.STAIN
        return not is_guess and other.key in self.lineage[1:]


class SpecimenRole(StrEnum):
    BLOOD = "blood"
    STERILE = "sterile"
    DIAGNOSTIC = "diagnostic"  # not sterile, but sampled to find an infection
    SUPERFICIAL = "superficial"
    SCREEN = "screen"


class Specimen(NamedTuple):
    key: str  # empty when it is not recognised; it then counts, since it may be blood
    role: SpecimenRole
    source: str | None = None  # the source of infection that it points to
    looks_for: str = ""  # the resistance marker that a negative result rules out

    @property
    def counts(self) -> bool:
        return self.role not in (SpecimenRole.SUPERFICIAL, SpecimenRole.SCREEN)

    @property
    def is_sterile(self) -> bool:
        return self.role in (SpecimenRole.BLOOD, SpecimenRole.STERILE)


@dataclass(frozen=True)
class TaxonRow:
    organism: str
    parent: str = ""
    role: Role = Role.PATHOGEN
    names: tuple[str, ...] = ()
    pattern: Words | None = None
    treated: bool | None = None
    colonises: tuple[str, ...] = ()
    note: str = ""


@dataclass(frozen=True)
class _SpecimenRow:
    specimen: str
    role: SpecimenRole | None = None  # A row without one only tells where the infection is.
    pattern: Words | None = None
    infection_source: Focus | None = None
    looks_for: str = ""


@lru_cache(maxsize=16)
def organism_rows(site: Site) -> dict[str, TaxonRow]:
    return {row.organism: row for row in site.table("organisms", TaxonRow)}


@lru_cache(maxsize=16)
def organisms(site: Site) -> Mapping[str, Organism]:
    rows, found = organism_rows(site), {}
    for key, row in rows.items():
        lineage = [key]
        while parent := rows[lineage[-1]].parent:
            if parent not in rows or parent in lineage:
                raise InputError(
                    f"{site.origin}: [[organisms]] {lineage[-1]}: parent is '{parent}', "
                    "and must be a wider group from the organisms table."
                )
            lineage.append(parent)
        # A yeast is treated as its nearest group is.
        group = next((rows[name] for name in lineage if rows[name].treated is not None), row)
        colonises = row.colonises or group.colonises
        found[key] = Organism(tuple(lineage), row.role, row.note, bool(group.treated), colonises)
    return found


OrganismKey = Annotated[str, among(organisms, "a key of the organisms table")]
OrganismKeys = tuple[OrganismKey, ...]


def closest(found: Iterable[Organism]) -> tuple[Organism, ...]:
    """These organisms, less any that another of them identifies more closely."""
    distinct = list(dict.fromkeys(found))
    return tuple(one for one in distinct if not any(other.explains(one) for other in distinct))


def specimens(site: Site) -> list[_SpecimenRow]:
    """Last row first: the table runs from general to particular, and a site's rows come last."""
    return site.table("specimens", _SpecimenRow)[::-1]


@lru_cache(maxsize=1024)
def read_specimen(text: str, site: Site) -> Specimen:
    words = plain(text).replace(",", "")
    rows = [row for row in specimens(site) if row.pattern and row.pattern.search(words)]
    source = next((row.infection_source for row in rows if row.infection_source), None)
    for row in rows:
        if row.role is SpecimenRole.BLOOD:  # Where it was drawn says nothing of the source.
            return Specimen(row.specimen, row.role)
        if row.role is SpecimenRole.SCREEN:
            return Specimen(row.specimen, row.role, looks_for=row.looks_for)
        if row.role:
            return Specimen(row.specimen, row.role, row.infection_source or source)
    return Specimen("", SpecimenRole.DIAGNOSTIC, source)
