"""Stays in hospital and in intensive care, from Encounters and their Locations."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from febris.sources.fhir.links import Links, Row
from febris.sources.fhir.moments import LAST, end_of, instant
from febris.sources.fhir.resources import Concept, Encounter, Location, Period, Reference

_INPATIENT = re.compile(
    r"(?i)^(imp|acute|nonac|obsenc|ss)$|\binpatient|hospital admission|^admission|encounter-hosp$"
)
_LONGEST_EMERGENCY_VISIT = timedelta(days=1)
_LONGEST_OPEN_STAY = timedelta(days=60)  # an estimate
_DEEPEST = 4  # a bed, in a room, on a ward, in a building


class _Spell(NamedTuple):
    start: datetime
    end: datetime
    period: Period
    encounter: str
    parent: str  # the encounter that its own is part of

    @classmethod
    def of(cls, period: Period, encounter: Encounter) -> "_Spell":
        end = instant(end_of(period.end)) if period.end else LAST
        return cls(instant(period.start or ""), end, period, encounter.id, encounter.part_of.id)


class Wards:
    """Encounters overlap and nest, so their rows wait until all have been seen."""

    def __init__(self, links: Links) -> None:
        self._links = links
        self._in_unit: dict[str, list[_Spell]] = defaultdict(list)
        self._in_hospital: dict[str, list[_Spell]] = defaultdict(list)

    def hold(self, encounter: Encounter) -> None:
        links, whole, subject = self._links, encounter.period, encounter.patient_id
        links.keep(Encounter(id=encounter.id, period=whole))
        if encounter.status == "planned":
            return
        concepts = (*encounter.type, encounter.service_type, Concept((encounter.class_,)))
        marks = [mark for concept in concepts for mark in self._marks(concept)]
        marks += [identifier.system for identifier in encounter.identifier]
        is_inpatient = any(map(_INPATIENT.search, marks))
        periods = [
            Period(visit.period.start or whole.start, visit.period.end or whole.end)
            for visit in encounter.location
            if visit.status not in ("planned", "reserved")
            and self._is_unit(visit.location, is_wanted=is_inpatient and not whole.end)
        ]
        # A whole admission may be under the intensivists and yet move between wards.
        is_one_place = encounter.part_of.reference or not periods
        if is_one_place and any(links.meaning("intensive_care", mark) for mark in marks):
            periods = [whole]
        self._in_unit[subject] += [_Spell.of(one, encounter) for one in periods if one.start]
        if whole.start and not encounter.part_of.reference:
            stay = _Spell.of(whole, encounter)
            is_long = bool(whole.end) and stay.end - stay.start > _LONGEST_EMERGENCY_VISIT
            if is_inpatient or periods or (encounter.class_.code == "EMER" and is_long):
                self._in_hospital[subject].append(stay)

    def _marks(self, concept: Concept) -> list[str]:
        return [*self._links.names(concept), *(coding.code for coding in concept.coding)]

    def _is_unit(self, reference: Reference, is_wanted: bool) -> bool:
        """`is_wanted` says that a Location that is not there is worth asking for."""
        for _ in range(_DEEPEST):
            if self._links.meaning("intensive_care", reference.display):
                return True
            location = self._links.find(Location, reference)
            if location is None:
                if is_wanted:
                    self._links.miss(reference)
                break
            kinds = [mark for kind in location.type for mark in self._marks(kind)]
            marks = (location.name, *location.alias, *kinds)
            if any(self._links.meaning("intensive_care", mark) for mark in marks):
                return True
            reference = location.part_of
        return False

    def rows(self) -> Iterator[Row]:
        for subject, spells in self._in_hospital.items():
            for start in (stay.period.start for stay in _joined(spells)):
                yield {"subject_id": subject, "code": "hospital_admission", "time": start}
        for subject, spells in self._in_unit.items():
            # An encounter's parts say more exactly what its locations say.
            divided = {spell.parent for spell in spells} - {""}
            earlier: list[str] = []
            for stay in _joined([spell for spell in spells if spell.encounter not in divided]):
                repeats = earlier.count(stay.encounter)
                earlier.append(stay.encounter)
                name = f"{stay.encounter}#{repeats + 1}" if repeats else stay.encounter
                row: Row = {"subject_id": subject, "stay_id": name}
                yield row | {"code": "icu_admission", "time": stay.period.start}
                if stay.period.end:
                    yield row | {"code": "icu_discharge", "time": end_of(stay.period.end)}


def _joined(spells: list[_Spell]) -> list[_Spell]:
    """A move between beds is no new stay. An old encounter that was never closed holds no other."""
    stays: list[_Spell] = []
    for spell in sorted(spells, key=lambda spell: spell[:2]):
        last = stays[-1] if stays else None
        is_left_open = last and last.end == LAST and last.encounter != spell.encounter
        is_stale = last and is_left_open and spell.start - last.start > _LONGEST_OPEN_STAY
        if last is None or spell.start > last.end or is_stale:
            stays.append(spell)
        elif spell.end > last.end:
            period = Period(last.period.start, spell.period.end)
            stays[-1] = last._replace(end=spell.end, period=period)
    return stays
