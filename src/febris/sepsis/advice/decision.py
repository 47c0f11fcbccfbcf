"""One decision for one patient: what is asked, the stages, the forecast, and then the answer."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path

from febris.errors import InputError
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.events.vocabulary.lookup import OTHER_MEASUREMENT
from febris.sepsis.advice.alerts import AlertRow
from febris.sepsis.advice.answer import Advice
from febris.sepsis.advice.changes import ChangeRow
from febris.sepsis.advice.forecasts import Outlook
from febris.sepsis.advice.needs import Indication, needs_of
from febris.sepsis.advice.outcome import Outcome
from febris.sepsis.advice.stages import Stages
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.forecaster import Forecaster, Regimen
from febris.sepsis.formulary.allergy_text import allergens
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.formulary.spectrum import traits_of
from febris.sepsis.formulary.thresholds import interactions, precautions, thresholds
from febris.sepsis.formulary.treatments import treatment_rows
from febris.sepsis.microbiology.organisms import specimens
from febris.sepsis.patient.history import Snapshot
from febris.sepsis.patient.infection import syndromes
from febris.sepsis.situation.allergies import CrossReaction
from febris.sepsis.situation.conditions import conditions
from febris.sepsis.situation.facts import FactRow, Facts, ProphylaxisRow
from febris.sepsis.situation.pathogens import UsualCourse
from febris.site import SHIPPED, Site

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
_BATCH = 64  # patients whose forecasts are made together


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

    def reading(self, options: ReadOptions) -> ReadOptions:
        """With the further measurements that the model may have been trained on."""
        codes = self.model.layout.variables if self.model else ()
        is_wide = any(code.startswith(OTHER_MEASUREMENT) for code in codes)
        return replace(options, all_measurements=True) if is_wide else options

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


def advise(
    record: Record,
    model: Forecaster | None = None,
    at: datetime | None = None,
    site: Site = SHIPPED,
    *,
    antibiogram: Antibiogram | None = None,
    drugs: Drugs | None = None,
    regimens: Sequence[Drugs] = (),
) -> Advice:
    """Advice from what was known at `at`, by default from the whole record.

    `drugs` holds it to those drugs, and each of `regimens` is assessed and listed as well.
    """
    brief = Brief(model, antibiogram, drugs, regimens)
    return Advice(decide(snapshot_of(record, at, model, site), brief))


def site_for(record: Record, model: Forecaster | None, site: Site) -> Site:
    """The model's definitions, under the record's, under those given now."""
    return (model.site if model else SHIPPED).overlaid(record.site).overlaid(site)


def snapshot_of(
    record: Record, at: datetime | None, model: Forecaster | None, site: Site = SHIPPED
) -> Snapshot:
    if at and at.tzinfo:
        raise InputError("Give the decision time on the records' own clock, without a time zone.")
    moment = at or record.last_time or datetime.now().replace(microsecond=0)
    return Snapshot(record.known_at(at), moment, site_for(record, model, site))


class Decision:
    """One patient who has been through the rules, and awaits the forecast if there is a model."""

    def __init__(self, snapshot: Snapshot, brief: Brief) -> None:
        facts = Facts(snapshot, brief.formulary(snapshot.site), brief.antibiogram)
        asked = brief.asked(snapshot.site)
        needs = needs_of(facts, [drug for regimen in asked for drug in regimen])
        self.stages = Stages(facts, needs, asked, brief.model)
        self.outlook = Outlook(self.stages, brief.model) if brief.model else None

    def heed_forecast(self) -> bool:
        """Harm that is forecast is a new limit on a drug, which calls for other candidates."""
        stages = self.stages
        if foreseen := self.outlook and self.outlook.limits(stages):
            self.stages = Stages(stages.facts, stages.needs, stages.asked, stages.model, foreseen)
        return bool(foreseen)


def decide(snapshot: Snapshot, brief: Brief) -> Outcome:
    """What is advised, without the words and alerts, for those who only count the drugs."""
    return next(_outcomes([Decision(snapshot, brief)], brief.model))


def advise_batch(decisions: Iterable[Decision], model: Forecaster | None) -> Iterator[Advice]:
    """The advice of each, with the forecasts of many made at once."""
    return map(Advice, _outcomes(decisions, model))


def _outcomes(decisions: Iterable[Decision], model: Forecaster | None) -> Iterator[Outcome]:
    decisions = iter(decisions)
    while batch := list(islice(decisions, _BATCH)):
        if model:
            _forecast(batch, model)
            _forecast([one for one in batch if one.heed_forecast()], model)
        yield from (Outcome(one.stages, one.outlook) for one in batch)


def _forecast(batch: list[Decision], model: Forecaster) -> None:
    stages = {one.outlook: one.stages for one in batch if one.outlook}
    if timelines := {outlook: outlook.timeline for outlook in stages if outlook.timeline}:
        regimens = [list(filter(model.knows, stages[outlook].regimens)) for outlook in timelines]
        made = model.forecast_each(list(timelines.values()), regimens)
        for outlook, forecast in zip(timelines, made, strict=True):
            outlook.receive(forecast)
