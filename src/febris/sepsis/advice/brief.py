"""What is asked of the advice, beside the patient and the time. It is checked once for them all."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from febris.errors import InputError
from febris.sepsis.advice.alerts import AlertRow
from febris.sepsis.advice.changes import ChangeRow
from febris.sepsis.advice.needs import Indication
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.forecaster import Forecaster, Regimen
from febris.sepsis.formulary.allergy_text import allergens
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.formulary.spectrum import traits_of
from febris.sepsis.formulary.thresholds import interactions, precautions, thresholds
from febris.sepsis.formulary.treatments import treatment_rows
from febris.sepsis.microbiology.organisms import specimens
from febris.sepsis.patient.infection import syndromes
from febris.sepsis.situation.allergies import CrossReaction
from febris.sepsis.situation.conditions import conditions
from febris.sepsis.situation.facts import FactRow, ProphylaxisRow
from febris.sepsis.situation.pathogens import UsualCourse
from febris.site import Site

Drugs = str | Sequence[str]  # names, or one text such as "vancomycin+cefepime"
_MOST_ASKED = 50
_ROW_KINDS: dict[str, type] = {
    "cross_reactions": CrossReaction,
    "indications": Indication,
    "durations": UsualCourse,
    "facts": FactRow,
    "prophylaxis": ProphylaxisRow,
    "changes": ChangeRow,
    "alerts": AlertRow,
}


@dataclass(frozen=True, eq=False)
class Brief:
    model: Forecaster | None = None
    antibiogram: Antibiogram | None = None
    drugs: Drugs | None = None  # the only ones to advise
    regimens: Sequence[Drugs] = ()  # to assess as well

    @staticmethod
    def opened(
        model: Forecaster | str | Path | None,
        antibiogram: Antibiogram | str | Path | None,
        drugs: Drugs | None = None,
        regimens: Sequence[Drugs] = (),
    ) -> "Brief":
        if isinstance(model, str | Path):
            from febris.sepsis.forecast import Model

            model = Model.load(model)
        if isinstance(antibiogram, str | Path):
            antibiogram = Antibiogram.load(antibiogram)
        return Brief(model, antibiogram, drugs, regimens)

    def formulary(self, site: Site) -> Formulary:
        _check_tables(site)
        stocked = Formulary.of(site)
        return stocked if self.drugs is None else stocked.offering(_names(self.drugs))

    def asked(self, site: Site) -> list[Regimen]:
        formulary = Formulary.of(site)
        regimens = [self.regimens] if isinstance(self.regimens, str) else self.regimens
        if len(regimens) > _MOST_ASKED:
            raise InputError(f"Ask about at most {_MOST_ASKED} regimens at a time.")
        return [formulary.in_order(map(formulary.code_of, _names(one))) for one in regimens]


def _names(drugs: Drugs) -> list[str]:
    parts: Iterable[str] = re.split(r"[+,;]", drugs) if isinstance(drugs, str) else drugs
    if not (names := [name.strip() for name in parts if name.strip()]):
        raise InputError("Name at least one drug.")
    return names


@lru_cache(maxsize=16)
def _check_tables(site: Site) -> None:
    """So that a wrong cell is refused for every patient, and not only for some."""
    if site.changes:
        traits_of("MRSA", site)  # It reads the tables that the needs are written in.
        for read in (specimens, allergens, syndromes, treatment_rows, conditions):
            read(site)
        for limits in (thresholds, precautions, interactions):
            limits(site)
        for table, kind in _ROW_KINDS.items():
            site.table(table, kind)
