"""Each drug's usual dose (`doses.csv`), and whether what is given or drafted is far from it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from febris.display.prose import capital, in_sentence
from febris.events.vocabulary.drugs import antibiotics, is_antibacterial
from febris.events.vocabulary.orders import PROPHYLAXIS
from febris.io.typed import Amount
from febris.sepsis.dosing.kidney_function import (
    KidneyFunction,
    clearance_at,
    clearance_before_injury,
    is_oliguric,
    kidney_function,
)
from febris.sepsis.dosing.regimens import (
    DoseProblem,
    DoseRegimen,
    amount,
    present_regimen,
    recent_entries,
)
from febris.sepsis.dosing.settings import Positive, dosing_settings
from febris.sepsis.dosing.vancomycin import MODEL, VANCOMYCIN, VancomycinReview
from febris.sepsis.microbiology.drug_cells import DrugCode
from febris.sepsis.patient.chart import DAY, moment_of, span_of, ticks
from febris.sepsis.patient.courses import Course, unbroken_run
from febris.sepsis.patient.history import Snapshot
from febris.site import Site

_Infection = Literal["any", "lung", "urine", "abdomen", "skin", "cns", "line", "heart", "bone"]
_BETA_LACTAMS = ("penicillin", "cephalosporin", "carbapenem", "monobactam")
_NEUTROPENIA = 0.5  # 10^9/L
_MARGIN = 1.1  # A clearance must be this far into a row before that row judges a dose.
_CLEAR_CHANGE = 1.5  # in clearance, since a drug of unknown dose was started


@dataclass(frozen=True)
class DoseRow:
    rule: str
    drug: DrugCode
    infections: tuple[_Infection, ...]
    first_mg: Positive
    source: str = ""
    clearance_from: Amount | None = None
    dialysis: Literal["intermittent", "peritoneal", "continuous"] | None = None
    mg: Positive | None = None
    hours: Positive | None = None
    per_kg: bool = False
    low_below: Amount = 0
    high_from: Amount = float("inf")
    note: str = ""

    def scale(self, weight: float | None) -> float | None:
        """What its amounts are multiplied by. None if that is a weight that is not known."""
        return weight if self.per_kg else 1

    def regimen(self, weight: float | None) -> DoseRegimen | None:
        if not (self.mg and self.hours and (scale := self.scale(weight))):
            return None
        return DoseRegimen(rounded(self.mg * scale) if self.per_kg else self.mg, self.hours)


def rounded(mg: float) -> float:
    """A dose by weight, as it would be drawn up."""
    step = 250 if mg >= 1000 else 50 if mg >= 200 else 10
    return step * max(round(mg / step), 1)


@lru_cache(maxsize=1024)
def rows_for(drug: str, source: str | None, site: Site) -> list[DoseRow]:
    """From the best kidney function down. No general dose is trusted to reach the brain."""
    rows = [row for row in site.table("doses", DoseRow) if row.drug == drug]
    rows.sort(key=lambda row: -(row.clearance_from or 0))
    own = [row for row in rows if source in row.infections]
    return own if own or source == "cns" else [row for row in rows if "any" in row.infections]


def row_for(
    rows: Sequence[DoseRow], clearance: float | None, dialysis: str | None = None
) -> DoseRow | None:
    for row in rows if dialysis else ():
        if row.dialysis == dialysis:
            return row
    for row in rows:
        if row.dialysis:
            continue
        if row.clearance_from is None and dialysis != "continuous":
            return row
        if clearance is not None and round(clearance) >= (row.clearance_from or 0):
            return row
    return None


class UsualDose(NamedTuple):
    drug: str
    text: str
    source: str | None = None
    first_mg: float | None = None  # only for a drug that is not yet running
    regimen: DoseRegimen | None = None
    running: DoseRegimen | None = None  # None too where it is not known

    def as_json(self) -> dict[str, Any]:
        regimens = {"regimen": self.regimen, "running": self.running}
        return self._asdict() | {name: one and one.as_json() for name, one in regimens.items()}


class Dosing:
    """The doses of one patient at one moment. Each part is worked out when first asked for."""

    def __init__(
        self, patient: Snapshot, source: str | None = None, stopped: Collection[str] = ()
    ) -> None:
        """`source` is that of the infection. `stopped` drugs are taken to run no longer."""
        self.patient, self._site, self.source = patient, patient.site, source
        self._settings = dosing_settings(patient.site)
        self._running = {c.drug: c for c in patient.running_courses if c.drug not in stopped}
        self._regimens: dict[str, DoseRegimen | None] = {}

    @cached_property
    def kidney(self) -> KidneyFunction:
        return kidney_function(self.patient)

    @cached_property
    def vancomycin(self) -> VancomycinReview:
        return VancomycinReview(self.patient, self.kidney, self._running.get(VANCOMYCIN))

    def regimen(self, drug: str) -> DoseRegimen | None:
        """What is running, if that is known."""
        if drug == VANCOMYCIN:
            return self.vancomycin.regimen
        if drug in self._running and drug not in self._regimens:
            self._regimens[drug] = present_regimen(recent_entries(self.patient, drug))
        return self._regimens.get(drug)

    def usual(self, drug: str) -> UsualDose:
        rows, weight = self._dose_rows(drug), self.patient.statics.weight
        running, is_running = self.regimen(drug), drug in self._running
        now = f" Running: {running or 'dose not known'}." if is_running else ""
        if not rows:
            why = "a child" if self.patient.is_child else "this drug and infection"
            text = f"febris has no dose for {why}: ask pharmacy.{now}"
            return UsualDose(drug, text, running=running)
        row = self._row(drug, rows)
        regimen, source = row.regimen(weight) if row else None, (row or rows[0]).source
        is_begun = is_running or (drug == VANCOMYCIN and self.vancomycin.is_loaded)
        first = None if is_begun else self._first_mg(row or rows[0])
        if drug == VANCOMYCIN and not regimen:
            regimen, later = self.vancomycin.advised
            if regimen:
                source = f"{source}; {MODEL}" if first else MODEL
        elif row and regimen:
            later = " ".join(filter(None, [f"{regimen}{self._why(rows, row)}.", row.note]))
        elif row and row.per_kg and row.mg:
            later = f"{row.mg:g} mg/kg q{row.hours:g}h. The weight is not known."
        else:
            later = f"ask pharmacy: febris has no dose {self.kidney.state}."
        if first and not (regimen and regimen.mg == first):
            later = f"{amount(first)} first, then {later}"
        elif not (first or is_begun or regimen):
            later = f"{rows[0].first_mg:g} mg/kg first, then {later}"
        return UsualDose(drug, capital(later) + now, source, first, regimen, running)

    def problems(self, drugs: Iterable[str]) -> Iterator[DoseProblem]:
        """Of these drugs, as far as they are running."""
        for drug in drugs:
            course = self._running.get(drug)
            if course is None or self.patient.is_child:
                continue
            if drug == VANCOMYCIN:
                problem = self.vancomycin.problem()
            elif regimen := self.regimen(drug):
                problem = self.problem_with(drug, regimen, course.indication)
            else:
                problem = self._changed_since(course)
            if problem:
                yield problem

    def problem_with(
        self, drug: str, regimen: DoseRegimen, indication: str | None = None
    ) -> DoseProblem | None:
        """Whether a regimen, running or drafted, is clearly too high or too low."""
        if drug == VANCOMYCIN:
            return self.vancomycin.problem_with(regimen)
        rows, weight = self._dose_rows(drug), self.patient.statics.weight
        row = self._row(drug, rows)
        if not (row and (scale := row.scale(weight))) or regimen.is_continuous:
            return None
        clearance, dialysis = self.kidney.cautious_clearance, self.kidney.dialysis
        upper = self._row(drug, rows, _MARGIN)
        lower = row_for(rows, clearance and clearance / _MARGIN, dialysis)
        daily, may_be_low = regimen.daily / scale, indication != PROPHYLAXIS
        if upper and daily >= upper.high_from:
            verdict = "high"
        elif lower and daily < lower.low_below and may_be_low and not self._may_clear_less(lower):
            verdict = "low"
        else:
            return None
        text = f"{self._label(drug)} {regimen} is {verdict}"
        text += f": the usual dose is {row.regimen(weight)}{self._why(rows, row)}."
        return DoseProblem(drug, f"dose_{verdict}", text, row.source)

    def coming_cut(self, drug: str) -> str | None:
        """In words, if the dose is whole only because the injury is early."""
        rows = self._dose_rows(drug)
        row = self._row(drug, rows)
        if row is None or row is row_for(rows, self.kidney.clearance, self.kidney.dialysis):
            return None
        usual = row.regimen(self.patient.statics.weight)
        return f"{self._label(drug)}: {usual}{self._why(rows, row)}."

    def _label(self, drug: str) -> str:
        return antibiotics(self._site)[drug].label

    def _dose_rows(self, drug: str) -> list[DoseRow]:
        if self.patient.is_child:
            return []
        source = self.source
        if source in ("urine", "skin"):  # Their lower doses are not for neutropenia.
            neutrophils = self.patient.current("neutrophils")
            source = None if neutrophils and neutrophils.is_below(_NEUTROPENIA) else source
        return rows_for(drug, source, self._site)

    def _first_mg(self, row: DoseRow) -> float | None:
        if not row.per_kg:
            return row.first_mg
        weight = self.patient.statics.weight
        return weight and min(rounded(row.first_mg * weight), self._settings.largest_first_mg)

    @cached_property
    def _began(self) -> int:
        """When this infection's treatment began, or now if it has not."""
        patient = self.patient
        courses = [one for one in patient.courses if is_antibacterial(one.drug, self._site)]
        run = unbroken_run(courses, patient.moment, patient.rules.therapy_gap_hours)
        if not (run and self._running):
            return patient.now
        return ticks(max(run[0], patient.onset or run[0]))

    @cached_property
    def _early_clearance(self) -> float | None:
        """The clearance before an injury, while it is too early to cut a beta-lactam for that."""
        body = self.kidney.body
        if not body or self.patient.now >= self._began + span_of(self._settings.full_dose_hours):
            return None
        return clearance_before_injury(self.patient, body, self._began)

    def _row(self, drug: str, rows: list[DoseRow], margin: float = 1) -> DoseRow | None:
        clearance = self.kidney.clearance
        row = row_for(rows, clearance and clearance * margin, self.kidney.dialysis)
        if clearance is None or (row and row is row_for(rows, 1000)):
            return row
        if antibiotics(self._site)[drug].drug_class in _BETA_LACTAMS and self._early_clearance:
            return row_for(rows, max(clearance, self._early_clearance) * margin)
        return row

    def _may_clear_less(self, row: DoseRow) -> bool:
        """Whether a low dose may be right, since the creatinine lags behind the urine."""
        return bool(row.clearance_from) and is_oliguric(self.patient)

    def _why(self, rows: list[DoseRow], row: DoseRow) -> str:
        """What chose this row, as words to follow a dose."""
        later = row_for(rows, self.kidney.clearance, self.kidney.dialysis)
        if row is not later:
            cut = later and later.regimen(self.patient.statics.weight)
            until = moment_of(self._began + span_of(self._settings.full_dose_hours))
            then = f"if it stays, {cut or 'ask pharmacy'}"
            return f" until {until:%Y-%m-%d %H:%M}, as early kidney injury may pass; {then}"
        if row.clearance_from is None and not row.dialysis:
            return " for an infection of the nervous system" if self.source == "cns" else ""
        return f" {self.kidney.state}"

    def _changed_since(self, course: Course) -> DoseProblem | None:
        """An unknown dose is not judged. But the usual one may have changed while it ran."""
        rows, kidney = self._dose_rows(course.drug), self.kidney
        if len(rows) < 2 or not kidney.body or kidney.clearance is None:
            return None
        if any(row.mg for row in recent_entries(self.patient, course.drug)[-1:]):
            return None  # It is known, and has no interval yet.
        since = max(ticks(course.start), self.patient.now - 3 * DAY)
        before, now = clearance_at(self.patient, kidney.body, since), kidney.clearance
        if before is None or 1 / _CLEAR_CHANGE < now / before < _CLEAR_CHANGE:
            return None
        row, weight = self._row(course.drug, rows), self.patient.statics.weight
        if row is not row_for(rows, now) or row is row_for(rows, before):
            return None
        usual = row and row.regimen(weight)
        text = (
            f"Check the dose of {in_sentence(self._label(course.drug))}, which is not on record: "
            f"creatinine clearance {'fell' if now < before else 'rose'} from {before:.0f} to "
            f"{now:.0f} mL/min. "
        )
        text += f"The usual dose is now {usual}." if usual else "Ask pharmacy."
        return DoseProblem(course.drug, "dose_unknown", text, rows[0].source)
