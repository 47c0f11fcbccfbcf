"""What was known of one patient at the moment of a decision.

The modules beside this find the facts, pathogens, allergies and limits. None weighs a regimen.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property

from febris.display.prose import listing
from febris.sepsis.antibiogram import Antibiogram, PatientCover
from febris.sepsis.dosing import Dosing
from febris.sepsis.forecaster import Regimen
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.microbiology.isolates import Isolate
from febris.sepsis.patient.history import Snapshot, Stay
from febris.sepsis.patient.infection import Infection, infection_of
from febris.sepsis.situation.therapy import Therapy


class Situation:
    """`therapy` and `running` are all that is given. `treatment` and `treating` leave out
    prophylaxis, once `Facts` has recognised it."""

    def __init__(
        self,
        snapshot: Snapshot,
        formulary: Formulary | None = None,
        antibiogram: Antibiogram | None = None,
    ) -> None:
        self.snapshot, self.antibiogram = snapshot, antibiogram
        self.record, self.site, self.at = snapshot.record, snapshot.site, snapshot.moment
        self.statics, self.policy = snapshot.statics, snapshot.policy
        self.hours_since = snapshot.hours_since
        self.stocked = Formulary.of(self.site)
        self.formulary = formulary or self.stocked
        self.is_held = self.formulary is not self.stocked  # to a list of drugs, as by `--drugs`

    @cached_property
    def therapy(self) -> Therapy:
        return Therapy(self.snapshot, self.formulary)

    @cached_property
    def treatment(self) -> Therapy:
        return self.therapy

    @cached_property
    def treating(self) -> Regimen:
        return self.treatment.drugs

    @property
    def running(self) -> Regimen:
        return self.therapy.drugs

    @property
    def stay(self) -> Stay:
        return self.snapshot.stay

    @property
    def is_child(self) -> bool:
        return self.snapshot.is_child

    @property
    def has_local_rates(self) -> bool:
        return self.antibiogram is not None and self.antibiogram.learned_from is not None

    def named(self, drugs: Iterable[str]) -> str:
        """A regimen in the middle of a sentence."""
        return self.formulary.name(self.formulary.in_order(drugs), capital=False)

    def each_named(self, drugs: Iterable[str], conjunction: str = "and") -> str:
        return listing((self.named([drug]) for drug in self.formulary.in_order(drugs)), conjunction)

    @cached_property
    def infection(self) -> Infection:
        return infection_of(self.snapshot)

    @cached_property
    def source_control(self) -> datetime | None:
        """When the focus of this infection was last drained or removed."""
        times = (row.time for row in self.record.rows("source_control") if row.time)
        earliest = self.infection.began - timedelta(days=2)
        return max((time for time in times if time >= earliest), default=None)

    def hours_on(self, therapy: Therapy) -> float:
        """How long the drugs that are running have been aimed at this infection."""
        if not therapy.running or therapy.began is None:
            return 0.0
        return max(self.hours_since(max(therapy.began, self.infection.began)), 0.0)

    @property
    def horizon_hours(self) -> int:
        """The long one until this sepsis has been treated for that long, and then the short one."""
        is_first = self.hours_on(self.therapy) < self.policy.first_review_hours
        return self.policy.first_review_hours if is_first else self.policy.later_review_hours

    @cached_property
    def dosing(self) -> Dosing:
        replaced = {course.drug for course in self.snapshot.running_courses} - {*self.running}
        return Dosing(self.snapshot, self.infection.source, replaced)

    @cached_property
    def cover(self) -> PatientCover:
        antibiogram = self.antibiogram or Antibiogram.published(self.site)
        return antibiogram.for_snapshot(self.snapshot, self.infection)

    @cached_property
    def isolates(self) -> list[Isolate]:
        """What has grown, the newest first, with repeats of one finding left out."""
        found: dict[object, Isolate] = {}
        for sample in reversed(self.snapshot.samples):
            for isolate in sample.isolates:
                identity = isolate.name.casefold(), isolate.traits, isolate.role, sample.specimen
                found.setdefault(identity, isolate)
        return list(found.values())
