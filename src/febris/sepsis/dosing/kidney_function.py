"""Kidney function for dosing: Cockcroft-Gault, allowing for a changing creatinine, or dialysis."""

from typing import NamedTuple

from febris.display.prose import listing
from febris.sepsis.dosing.settings import DosingSettings, dosing_settings
from febris.sepsis.patient.chart import DAY, HOUR, NEVER, Rows, span_of
from febris.sepsis.patient.history import Snapshot

CONTINUOUS, UNSTATED = "continuous", "unstated"
_LOWEST_CREATININE = 0.3  # mg/dL. Below it the formula runs away.
_FRAIL_AGE, _FRAIL_CREATININE = 65, 0.8
_BODY_WATER = 600  # mL/kg, through which creatinine spreads
_FACTORS = (0.1, 1.5)  # the most that a change in creatinine moves the clearance
_LONGEST_SESSION = 12 * HOUR
_CHRONIC_DISEASE = ("ICD10CM:N18", "ICD10:N18", "ICD9CM:585")


class Body(NamedTuple):
    """What Cockcroft and Gault's formula needs besides a creatinine."""

    age: float
    is_female: bool
    weight: float
    which_weight: str

    @property
    def production(self) -> float:
        """The clearance in mL/min at a steady creatinine of 1 mg/dL."""
        return max(140 - self.age, 20) * self.weight * (0.85 if self.is_female else 1) / 72


class KidneyFunction(NamedTuple):
    """`clearance`, in mL/min, is None where it is unknown and on dialysis."""

    clearance: float | None
    description: str  # the arithmetic, or why there is none
    dialysis: str | None = None  # intermittent, peritoneal, continuous or unstated
    is_changing: bool = False
    body: Body | None = None
    # With no credit for a creatinine that is falling, or is low for want of muscle.
    cautious_clearance: float | None = None

    def as_json(self) -> dict[str, float | str | None]:
        clearance = self.clearance and round(self.clearance, 1)
        return {"clearance": clearance, "dialysis": self.dialysis, "text": self.description}

    @property
    def state(self) -> str:
        """As words to follow a dose."""
        if self.dialysis:
            return f"for {'this' if self.dialysis == UNSTATED else self.dialysis} dialysis"
        if self.clearance is None:
            return "for an unknown kidney function"
        return f"for a clearance of {self.clearance:.0f} mL/min"


def kidney_function(patient: Snapshot) -> KidneyFunction:
    if patient.is_child:
        return KidneyFunction(None, "febris has no doses for children.")
    if dialysis := _dialysis(patient):
        kind = "dialysis of a kind that is not stated" if dialysis == UNSTATED else None
        return KidneyFunction(None, f"On {kind or dialysis + ' dialysis'}.", dialysis)
    settings, (sex, age, height, weight) = dosing_settings(patient.site), patient.statics
    creatinine = patient.current("creatinine")
    if age is None or not (sex and weight and creatinine):
        facts = {"age": age is not None, "sex": sex, "weight": weight, "creatinine": creatinine}
        missing = listing((name for name, fact in facts.items() if not fact), "or")
        return KidneyFunction(None, f"Creatinine clearance is unknown, with no {missing}.")
    body = Body(age, sex == "female", *_dosing_weight(sex, height, weight, settings))
    value = max(creatinine.number, _LOWEST_CREATININE)
    factor, change = _allowance(patient.chart.numbers("creatinine"), body, settings)
    clearance = factor * body.production / value
    text = (
        f"Creatinine clearance {clearance:.0f} mL/min = (140 − {age:.0f}) × {body.weight:.0f} kg "
        f"{body.which_weight} weight{' × 0.85' * body.is_female} ÷ (72 × {value:.3g} mg/dL)"
    )
    text += f" × {factor:.2f}, as {change}." if change else "."
    if is_oliguric(patient):
        text += " Urine output is low, so it may be less."
    elif clearance >= settings.augmented_clearance:
        text += " At so high a clearance a label's dose may be too low: ask pharmacy."
    cautious = min(clearance, body.production / max(value, _FRAIL_CREATININE * (age > _FRAIL_AGE)))
    return KidneyFunction(clearance, text, None, bool(change), body, cautious)


def is_oliguric(patient: Snapshot) -> bool:
    return any(finding.rule == "kdigo_urine" for finding in patient.kidney_findings)


def clearance_before_injury(patient: Snapshot, body: Body, began: int) -> float:
    """At the best creatinine of three months, or a usual one if all are from this illness."""
    rows = patient.chart.numbers("creatinine")
    first = min(int(rows.time.searchsorted(patient.now - 90 * DAY)), rows.size - 1)
    best = float(rows.value[first:].min())
    if rows.time[first] > began - 2 * DAY and not patient.diagnoses(_CHRONIC_DISEASE):
        best = min(best, dosing_settings(patient.site).assumed_creatinine)
    return body.production / max(best, _LOWEST_CREATININE)


def clearance_at(patient: Snapshot, body: Body, moment: int) -> float | None:
    """By the last creatinine of the three days up to a moment."""
    rows = patient.chart.numbers("creatinine")
    row = int(rows.time.searchsorted(moment, "right")) - 1
    if row < 0 or rows.time[row] < moment - 3 * DAY:
        return None
    return body.production / max(float(rows.value[row]), _LOWEST_CREATININE)


def _dosing_weight(
    sex: str, height: float | None, weight: float, settings: DosingSettings
) -> tuple[float, str]:
    """Devine's ideal weight, or the actual one if that is less, or adjusted in obesity."""
    if height is None or height < 140:
        return weight, "actual"
    ideal = (45.5 if sex == "female" else 50) + 2.3 * (height / 2.54 - 60)
    if weight <= ideal:
        return weight, "actual"
    if weight < settings.obese_ratio * ideal:
        return ideal, "ideal"
    return ideal + 0.4 * (weight - ideal), "adjusted"


def _allowance(rows: Rows, body: Body, settings: DosingSettings) -> tuple[float, str]:
    """The share of the creatinine made that is cleared, since the rest builds up in body water."""
    now, value = int(rows.time[-1]), float(rows.value[-1])
    # Over fewer hours, the laboratory's error would pass for a steep change.
    row = int(rows.time.searchsorted(now - 12 * HOUR, "right")) - 1
    if row < 0 or rows.time[row] < now - 2 * DAY - 6 * HOUR:
        return 1.0, ""
    before, hours = float(rows.value[row]), (now - int(rows.time[row])) / HOUR
    if abs(value - before) < max(settings.changing_creatinine, 0.1 * before) - 1e-6:
        return 1.0, ""
    stored = _BODY_WATER * body.weight * (value - before) / (60 * hours)
    factor = min(max(1 - stored / body.production, _FACTORS[0]), _FACTORS[1])
    verb = "rose" if value > before else "fell"
    return factor, f"creatinine {verb} from {before:.3g} in {hours:.0f} h"


def _dialysis(patient: Snapshot) -> str | None:
    """The kind that was last stated, or else what the length of the last session shows."""
    if not patient.is_dialysed:
        return UNSTATED if patient.has_end_stage_kidneys else None
    chart, stands = patient.chart, span_of(patient.rules.dialysis_stands_hours)
    rows, ends = chart.support("dialysis")
    recent = (ends >= patient.now - stands).nonzero()[0]
    kinds = chart.cells(rows, "text_value")
    for row in sorted(recent, key=lambda row: -ends[row]):
        if kinds[row] in ("intermittent", "peritoneal", CONTINUOUS):
            # Once a machine is off, neither its doses nor a creatinine that it lowered hold.
            is_off = kinds[row] == CONTINUOUS and ends[recent].max() < patient.now - DAY
            return UNSTATED if is_off else str(kinds[row])
    last = recent[ends[recent].argmax()]
    is_session = 2 * HOUR <= ends[last] - rows.time[last] <= _LONGEST_SESSION
    return "intermittent" if is_session and ends[last] != NEVER else UNSTATED
