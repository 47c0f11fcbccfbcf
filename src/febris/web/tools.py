"""What the server was started with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request

from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.immune import Network
from febris.sepsis.advice import Advice, advise
from febris.sepsis.advice.decision import Brief
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.cohort import Cohort, SepsisStay
from febris.sepsis.forecast import Model
from febris.sepsis.forecaster import Forecaster
from febris.sepsis.unit.log import AdviceLog
from febris.site import Site
from febris.web.examples import SepsisExample, sepsis_examples
from febris.web.live_ward import LiveWard
from febris.web.population import Population
from febris.web.records import KEY


@dataclass(frozen=True, eq=False)
class Tools:
    model: Forecaster | None = None
    network: Network = field(default_factory=Network.load)
    options: ReadOptions = field(default_factory=ReadOptions)
    cohort: Cohort | None = None
    population_source: Path | None = None
    antibiogram: Antibiogram | None = None
    reviews: Path | None = None
    ward_source: Path | None = None
    ward_time: str | None = None  # by default the source's last
    log: AdviceLog | None = None
    key: bytes = field(default=KEY, repr=False)  # A helper must use the server's, not its own.

    @property
    def site(self) -> Site:
        return self.options.site

    @property
    def brief(self) -> Brief:
        return Brief(self.model, self.antibiogram)

    @cached_property
    def ward(self) -> LiveWard:
        return LiveWard(self.ward_source, self.ward_time, self.brief, self.options, self.log)

    @cached_property
    def examples(self) -> list[SepsisExample]:
        return sepsis_examples(self.site)

    @cached_property
    def stays(self) -> dict[str, SepsisStay]:
        return {stay.stay_id: stay for stay in self.cohort.stays()} if self.cohort else {}

    @cached_property
    def population(self) -> Population:
        return Population(self.population_source, self.network, self.options, self.reviews)

    def advise(
        self, record: Record, at: datetime | None, site: Site | None = None, **asked: Any
    ) -> Advice:
        """With the model, the antibiogram and, unless another is given, the site."""
        site = site or self.site
        return advise(record, self.model, at, site, antibiogram=self.antibiogram, **asked)

    def for_helpers(self) -> "Tools":
        """What a decision needs, without caches or the records that the server was given."""
        model = replace(self.model) if isinstance(self.model, Model) else self.model
        no_records: Any = dict.fromkeys(("cohort", "population_source", "ward_source"))
        return replace(self, model=model, network=replace(self.network), **no_records)

    def warm_up(self, examples: Sequence[SepsisExample] = ()) -> None:
        """Fill the caches and read what was named, so that a fault shows at once."""
        for example in examples or self.examples:
            for at in (example.at, example.record.last_time):
                self.advise(example.record, at)
        _ = self.stays, self.population_source and self.population, self.ward_source and self.ward


async def _tools(request: Request) -> Tools:
    tools: Tools = request.app.state.tools
    return tools


Loaded = Annotated[Tools, Depends(_tools)]
