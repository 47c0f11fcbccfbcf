"""One decision for one patient: the stages, then the forecast, then the answer."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice

from febris.errors import InputError
from febris.events.record import Record
from febris.sepsis.advice.answer import Advice
from febris.sepsis.advice.brief import Brief, Drugs
from febris.sepsis.advice.forecasts import Outlook
from febris.sepsis.advice.needs import needs_of
from febris.sepsis.advice.outcome import Outcome
from febris.sepsis.advice.stages import Stages
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.forecaster import Forecaster
from febris.sepsis.patient.history import Snapshot
from febris.sepsis.situation.facts import Facts
from febris.site import SHIPPED, Site

_BATCH = 64  # patients whose forecasts are made together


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
