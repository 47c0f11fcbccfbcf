"""What `prepare` found, as it is printed and stored in the cohort's manifest."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from febris.sepsis.cohort.hourly_grid import ORGAN_SCORES, Criteria, Exclusion, Screened
from febris.sepsis.cohort.layouts import regimens_given
from febris.sepsis.cohort.selection import Selection
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.patient.chart import DAY, NEVER, Numbers
from febris.sepsis.patient.definitions import definitions
from febris.sepsis.patient.history import History
from febris.sepsis.patient.sofa import ORGAN_CODES, ORGANS
from febris.sepsis.patient.stays import SEPSIS_DEFINITIONS
from febris.sepsis.timeline import Layout, Timeline
from febris.site import Site
from febris.sources import Reading

_FOLLOW_UP = 90 * DAY
_FEW_PATIENTS = 100  # With this many, a correlation of 0.3 is three standard errors.
_STEPS = {
    Exclusion.NO_SUSPICION: ("Suspected infection", "no antibiotic with a culture near it"),
    Exclusion.NO_SEPSIS: ("Sepsis", "SOFA did not meet the definition"),
    Exclusion.CHILD: ("Adults", "a child at time zero"),
    Exclusion.NO_HOURS: ("Followed from time zero", "no SOFA, or no hour after time zero"),
    Exclusion.UNTREATED: ("Given an antibiotic", "no antibiotic after time zero"),
    Exclusion.OTHER_ANTIBIOTIC: (
        "Given no other antibiotic",
        "another antibiotic during the stay",
    ),
}


@dataclass(frozen=True)
class Step:
    label: str
    stays: int  # still kept after this step
    removed: int
    reason: str


@dataclass(frozen=True)
class DrugUse:
    """The sepsis stays in which a systemic antibiotic ran between onset and the stay's end."""

    drug: str
    label: str
    modelled: bool
    stays: int
    share: float
    deaths: int  # within 90 days of onset, as far as the source records them
    pool: str = ""  # where it is too rare to be modelled by name


@dataclass(frozen=True)
class Summary:
    sepsis_definition: str
    steps: tuple[Step, ...]
    drugs: tuple[DrugUse, ...]
    patients: int  # those with a timeline
    hours: int
    endings: dict[str, int]
    organs_measured: dict[str, float]  # the share of hours with a derived SOFA that have each organ
    selection: Selection
    notes: tuple[str, ...]


class CohortCounts:
    """Running counts, so that nothing is kept of each patient."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self.excluded: Counter[Exclusion] = Counter()
        self.given: Counter[str] = Counter()  # sepsis stays by drug
        self.died: Counter[str] = Counter()
        self.organ_hours: Counter[str] = Counter()  # of those with a derived SOFA
        # The rest count training stays.
        self.endings: Counter[str] = Counter()
        self.trained_on: Counter[str] = Counter()  # by drug
        self.regimens: Counter[tuple[str, ...]] = Counter()
        self.lacking: Counter[str] = Counter()  # by variable

    def add(self, other: "CohortCounts") -> None:
        for name, counts in vars(other).items():
            vars(self)[name].update(counts)

    def add_patient(self, patient: History, stays: list[Screened], layout: Layout) -> None:
        self.totals["stays"] += len(stays)
        self.totals["patients"] += any(isinstance(stay.result, Timeline) for stay in stays)
        for period, onset, _, result in stays:
            if isinstance(result, Timeline):
                self.totals["hours"] += len(result) - 1
                self.endings[result.ending.value] += 1
                self.trained_on.update(layout.regimen(result.treatment[1:].any(axis=0)))
                self.regimens.update(regimens_given(result, layout))
                is_lacking = np.isnan(result.inputs).all(axis=0)
                self.lacking.update(layout.variables[one] for one in np.flatnonzero(is_lacking))
            else:
                self.excluded[result] += 1
            if onset is not None:
                self.totals["sepsis"] += 1
                self.given.update(drugs := list(patient.drugs_between(onset, period.end)))
                if patient.chart.rows("death").time.min(initial=NEVER) <= onset + _FOLLOW_UP:
                    self.died.update(drugs)

    def add_organ_scores(self, scores: Numbers) -> None:
        """By [hour, organ], of a derived SOFA."""
        self.totals["scored hours"] += len(scores)
        measured = (~np.isnan(scores)).sum(axis=0).tolist()
        self.organ_hours.update(dict(zip(ORGANS, measured, strict=True)))

    def summary(
        self, reading: Reading, criteria: Criteria, selection: Selection, layout: Layout, site: Site
    ) -> Summary:
        definition, scored = definitions(site).sepsis_definition, self.totals["scored hours"]
        organs = {organ: self.organ_hours[organ] / scored for organ in ORGANS if scored}
        notes = self._notes(reading, definition, organs, selection, layout)
        return Summary(
            sepsis_definition=SEPSIS_DEFINITIONS[definition],
            steps=self._steps(criteria, definition),
            drugs=tuple(self._drugs(layout, Formulary.of(site))),
            patients=self.totals["patients"],
            hours=self.totals["hours"],
            endings=dict(sorted(self.endings.items())),
            organs_measured=organs,
            selection=selection,
            notes=(*reading.notes, *notes),
        )

    def _steps(self, criteria: Criteria, definition: str) -> tuple[Step, ...]:
        wording = dict(_STEPS)
        if definition == "antibiotics_only":
            wording[Exclusion.NO_SUSPICION] = ("Suspected infection", "no antibiotic")
        if criteria.drop_other_antibiotics:
            wording[Exclusion.UNTREATED] = ("Given a modelled drug", "none after time zero")
        else:
            del wording[Exclusion.OTHER_ANTIBIOTIC]
        if criteria.keep_untreated:
            del wording[Exclusion.UNTREATED]
        steps = [Step("ICU stays", self.totals["stays"], 0, "")]
        for exclusion, (label, reason) in wording.items():
            removed = self.excluded[exclusion]
            steps.append(Step(label, steps[-1].stays - removed, removed, reason))
        return tuple(steps)

    def _drugs(self, layout: Layout, formulary: Formulary) -> Iterator[DrugUse]:
        pools = {drug: pool.name for pool in layout.pools for drug in pool.drugs}
        modelled, given = set(layout.drugs) - set(pools.values()), self.given
        for drug in sorted({*given, *modelled}, key=lambda drug: (-given[drug], drug)):
            figures = given[drug], given[drug] / max(self.totals["sepsis"], 1), self.died[drug]
            yield DrugUse(
                drug, formulary.label(drug), drug in modelled, *figures, pools.get(drug, "")
            )

    def _notes(
        self,
        reading: Reading,
        definition: str,
        organs: dict[str, float],
        selection: Selection,
        layout: Layout,
    ) -> Iterator[str]:
        """What the source lacks, so that it cannot pass for health."""
        for organ, share in organs.items():
            absent = [code for code in ORGAN_CODES[organ] if code in reading.absent]
            if not share:
                yield f"SOFA is too low: its {organ} score was never measured, and counts as 0."
            elif absent:
                yield f"SOFA may be too low: its {organ} score lacks {', '.join(absent)}."
        needs_cultures = definition != "antibiotics_only" and not self.totals["sepsis"]
        if needs_cultures and "culture" not in reading.codes:
            yield (
                "There are no cultures, which Sepsis-3 needs. Add them or sepsis_onset rows, "
                "or set sepsis_definition to antibiotics_only with --site."
            )
        if not self.totals["patients"]:
            return
        if "death" not in reading.codes:
            yield "No death is recorded, so the model cannot learn which regimens patients die on."
        inputs = (code for code in layout.variables if code not in ORGAN_SCORES)
        if lacking := [code for code in inputs if self.lacking[code] == self.endings.total()]:
            yield f"No training stay has a value of {', '.join(lacking)}. The model does without."
        if selection.applied and selection.patients < _FEW_PATIENTS:
            yield f"Variables were chosen on {selection.patients} patients, so partly by chance."
