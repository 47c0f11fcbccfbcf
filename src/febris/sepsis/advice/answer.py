"""What advice says, for Python and as JSON, and what each stage found on the way."""

from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
from typing_extensions import TypedDict

from febris.display.prose import capital, in_sentence, listing, percent
from febris.sepsis.advice import wording
from febris.sepsis.advice.alerts import Warnings
from febris.sepsis.advice.forecasts import Basis
from febris.sepsis.advice.needs import StatedNeed
from febris.sepsis.advice.outcome import Action, Outcome
from febris.sepsis.advice.stages import Appraisal, Stages
from febris.sepsis.dosing import UsualDose
from febris.sepsis.forecaster import Provenance, Regimen
from febris.sepsis.formulary.treatments import treatment_row
from febris.sepsis.injuries import INJURIES
from febris.sepsis.microbiology.organisms import Role
from febris.sepsis.situation.warnings import Alert, Reason
from febris.sepsis.timeline import OUTCOMES

SCOPE = "Doses are usual IV doses for adults, and no prescription."
_DECIMALS = 3


class AssessedRegimen(TypedDict):
    """`cover` has `chance`, `low` and `high`. Each outcome of `forecast` has `mean`, `low` and
    `high` for hours 1 to 48. Every interval is 90%."""

    drugs: Regimen
    status: Literal["allowed", "excluded"]
    cover: dict[str, float] | None
    reasons: tuple[Reason, ...]
    cautions: tuple[Reason, ...]
    score: float | None
    death: float | None
    risks: dict[str, float | None] | None
    forecast: dict[str, dict[str, list[float | None]]] | None


class SepsisAdvice(TypedDict):
    """If `recommended` is null, an alert says why. A running drug in neither it nor `stop` is
    left alone. `vancomycin` has `auc24` (mg·h/L) and `level` (mg/L)."""

    subject_id: str
    stay_id: str
    at: datetime
    horizon_hours: int
    next_review: datetime
    action: Action | None
    recommended: Regimen | None
    stop: Regimen
    also_give: tuple[str, ...]  # from outside the formulary, such as "IV aciclovir"
    headline: str
    summary: str
    basis: Basis | None
    tied: tuple[Regimen, ...]  # the best allowed regimens, if the forecast cannot tell them apart
    running: Regimen  # every antimicrobial that was given just before `at`
    gut_only: list[str]
    prophylaxis: Regimen
    reasons_to_change: tuple[wording.StatedChange, ...]
    day_of_therapy: int | None
    course_ends: date | None
    infection: dict[str, str | bool | None]
    needs: tuple[StatedNeed, ...]
    doses: list[dict[str, Any]]
    kidney_function: dict[str, float | str | None]
    vancomycin: dict[str, Any] | None
    alternatives: tuple[Regimen, ...]  # a few allowed ones, the best first
    cover_basis: str
    simulated: bool
    trained_on: str
    model: Provenance | None
    tested_risks: tuple[str, ...]  # the injuries whose risk the model was shown to tell
    scope: str
    alerts: list[Alert]  # the most urgent first
    notes: tuple[str, ...]  # worth knowing, and calling for nothing
    regimens: list[AssessedRegimen]


class Advice:
    """An outcome put into words. `SepsisAdvice` says what its attributes mean."""

    def __init__(self, outcome: Outcome) -> None:
        facts, stages, choice = outcome.facts, outcome.stages, outcome.choice
        self._outcome, self.situation, self.forecast = outcome, facts, outcome.forecast
        self.subject_id, self.at = facts.record.subject_id, facts.at
        self.running, self.prophylaxis = facts.running, facts.prophylaxis
        self.is_suspected = "suspected" in facts  # Something on record points to an infection now.
        self.needs, self.asked = tuple(need.stated for need in stages.needs), tuple(stages.asked)

        self.action, self.recommended = outcome.action, outcome.recommended
        self.stop, self.also_give = outcome.stop, outcome.also_give
        self.basis, self.tied = choice.basis if choice else None, choice.tied if choice else ()
        self.alternatives = outcome.alternatives()
        self.course_ends = facts.course_ends if choice and self.action != Action.REVIEW else None
        self.horizon_hours = facts.horizon_hours
        due = self.at + timedelta(hours=self.horizon_hours)
        trial_ends = facts.on_trial_until if self.action is Action.CONTINUE else None
        self.next_review = min(due, trial_ends or due)

        warnings = Warnings(outcome)
        self.alerts, self.notes = warnings.in_order(), tuple(warnings.notes)
        self.reasons_to_change = tuple(wording.stated_changes(outcome))
        self.headline = wording.headline(outcome, warnings.checks)
        self.summary = warnings.why_no_advice or wording.summary(outcome, self.reasons_to_change)

        model, formulary = stages.model, facts.formulary
        self.provenance = model.provenance if model else None
        self.tested_risks = tuple(filter(model.discriminates, INJURIES)) if model else ()
        running = () if facts.is_held and formulary.offered == formulary.paper else self.running
        listed = [*formulary.regimens, self.recommended, running, *self.asked, *self.alternatives]
        # As `regimens`, for a caller that needs no chance of cover.
        self.appraisals = {drugs: outcome.appraisal(drugs) for drugs in listed if drugs}

    def __repr__(self) -> str:
        return f"Advice({self.subject_id!r} at {self.at}: {self.headline})"

    @cached_property
    def regimens(self) -> tuple[Appraisal, ...]:
        covers = self.situation.cover.intervals_of(self.appraisals)
        pairs = zip(self.appraisals.values(), covers, strict=True)
        return tuple(regimen._replace(cover=cover) for regimen, cover in pairs)

    def explain(self) -> dict[str, Any]:
        """What each stage found."""
        return explanation(self._outcome)

    @cached_property
    def doses(self) -> list[UsualDose]:
        """Of each recommended drug, unless it is running orally."""
        dosing, oral = self.situation.dosing, self.situation.therapy.oral
        return [dosing.usual(drug) for drug in self.recommended or () if drug not in oral]

    @property
    def dose_notes(self) -> list[str]:
        """What the doses rest on."""
        dosing = self.situation.dosing
        notes = (dosing.vancomycin.text, dosing.kidney.description)
        return list(filter(None, notes)) if self.doses or notes[0] else []

    def regimen(self, drugs: Regimen | None) -> Appraisal | None:
        return next((one for one in self.regimens if one.drugs == drugs), None)

    @property
    def shortlist(self) -> list[Appraisal]:
        """What a reader is shown first: the advice, what runs or was asked, the alternatives."""
        chosen = dict.fromkeys([self.recommended, self.running, *self.asked, *self.alternatives])
        if self.situation.is_held or self.action is None:
            chosen |= dict.fromkeys(one.drugs for one in self.regimens)
        return [one for one in map(self.regimen, chosen) if one]

    @property
    def to_avoid(self) -> list[str]:
        """The listed drugs that are barred for this patient, and not on the shortlist."""
        shown = {drug for regimen in self.shortlist for drug in regimen.drugs}
        barred: dict[str, str] = {}
        for reason in (reason for regimen in self.regimens for reason in regimen.reasons):
            if reason.drug and reason.drug not in shown:
                barred.setdefault(self.situation.formulary.label(reason.drug), reason.message)
        return [f"{name}: {in_sentence(why)}" for name, why in barred.items()]

    def cover_in_words(self, regimen: Appraisal) -> str:
        """Such as "84% (71%-92%)". Beside a fungus alone, cover of bacteria would only mislead."""
        roles = {one.role for one in self.situation.isolates if one.needs_cover}
        if regimen.cover is None or roles == {Role.NON_BACTERIAL}:
            return "n/a"
        chance, low, high = regimen.cover
        if high < 0.005 or chance > 0.99:
            return "none" if high < 0.005 else percent(chance)
        return f"{percent(chance)} ({low:.0%}-{min(high, 0.99):.0%})"

    def risks(self, regimen: Appraisal) -> dict[str, float | None] | None:
        """The chance of each injury within 48 hours. None without a forecast."""
        if self.forecast is None or regimen.row is None:
            return None
        return dict(zip(INJURIES, _rounded(self.forecast.risks[regimen.row]), strict=True))

    def risk_in_words(self, regimen: Appraisal, injury: str) -> str:
        chance = (self.risks(regimen) or {}).get(injury)
        return "–" if chance is None else percent(chance)

    @property
    def risks_legend(self) -> str:
        """What the columns of risks are. One that was not shown to discriminate has no column."""
        organs = [injury.removesuffix("_injury") for injury in self.tested_risks]
        verb = "are the chances" if len(organs) > 1 else "is the chance"
        return f"{capital(listing(organs))} {verb} of injury within 48 h." if organs else ""

    @property
    def cover_basis(self) -> str:
        """Whose rates the chance of cover rests on, and what moved it."""
        return self.situation.cover.explanation

    @property
    def simulated(self) -> bool:
        """Whether the patient, or those behind the model or the antibiogram, are made up."""
        return self.simulation_notice is not None

    @property
    def simulation_notice(self) -> str | None:
        codes, rates = self.situation.snapshot.codes, self.situation.antibiogram
        made_up = ["This patient is made up."] if "simulated" in codes else []
        if self.provenance and self.provenance.simulated:
            made_up.append("The model learned from made-up patients.")
        if rates and rates.learned_from and rates.learned_from.simulated:
            made_up.append("The antibiogram is of made-up patients.")
        return f"SIMULATED. {' '.join(made_up)} Not for patient care." if made_up else None

    @property
    def is_reviewable(self) -> bool:
        """Whether `next_review` is worth telling: with nothing allowed, the time to act is now."""
        return self.action is not None

    @property
    def trained_on(self) -> str:
        if self.provenance is None:
            return "No model is loaded, so there is no forecast."
        whom = "SIMULATED patients" if self.provenance.simulated else "patients"
        patients = f"{self.provenance.patients:,} {whom}"
        return f"The model was trained on {patients} from {self.provenance.source}."

    def to_json(self) -> dict[str, Any]:
        """As `--json` prints it, in plain lists, numbers and text."""
        written = msgspec.json.encode(self.fields(), enc_hook=float)
        return msgspec.json.decode(written, type=dict[str, Any])

    def fields(self) -> dict[str, Any]:
        """Those of `SepsisAdvice`, ready to encode. One that is not made here is an attribute."""
        situation, infection = self.situation, self.situation.infection
        made = {
            "stay_id": situation.stay.stay_id,
            "gut_only": [course.drug for course in situation.therapy.gut_only],
            "day_of_therapy": situation.therapy.day,
            "course_ends": self.course_ends and self.course_ends.date(),
            "infection": {
                "source": infection.source,
                "evidence": infection.evidence,
                "hospital_onset": infection.is_hospital_onset,
            },
            "doses": [dose.as_json() for dose in self.doses],
            "kidney_function": situation.dosing.kidney.as_json(),
            "vancomycin": situation.dosing.vancomycin.as_json(),
            "model": self.provenance,
            "scope": SCOPE,
            "alerts": [vars(one) | {"rule": one.rule or one.kind} for one in self.alerts],
            "regimens": [self._assessed(regimen) for regimen in self.regimens],
        }
        names = SepsisAdvice.__annotations__
        return {name: made[name] if name in made else getattr(self, name) for name in names}

    def _assessed(self, regimen: Appraisal) -> AssessedRegimen:
        cover, forecast, row, death, bands = regimen.cover, self.forecast, regimen.row, None, None
        if forecast and row is not None:
            death = _rounded(forecast.death[row, self.horizon_hours - 1])
            lines = np.stack([forecast.mean[row], forecast.low[row], forecast.high[row]])
            by_outcome = zip(OUTCOMES, _rounded(lines.transpose(2, 0, 1)), strict=True)
            bands = {
                outcome: {"mean": mean, "low": low, "high": high}
                for outcome, (mean, low, high) in by_outcome
            }
        return AssessedRegimen(
            drugs=regimen.drugs,
            status="allowed" if regimen.is_allowed else "excluded",
            cover={k: round(n, _DECIMALS) for k, n in cover._asdict().items()} if cover else None,
            reasons=regimen.reasons,
            cautions=regimen.cautions,
            score=regimen.score and round(regimen.score, _DECIMALS),
            death=death,
            risks=self.risks(regimen),
            forecast=bands,
        )


def _rounded(values: Any) -> Any:
    """Null where there is no number, as for a result that the model's hospital never measured."""
    rounded = np.asarray(values, np.float64).round(_DECIMALS)
    is_number = np.isfinite(rounded)
    return (rounded if is_number.all() else np.where(is_number, rounded, np.array(None))).tolist()


def explanation(outcome: Outcome) -> dict[str, Any]:
    facts, stages, choice = outcome.facts, outcome.stages, outcome.choice
    candidates = list(map(outcome.appraisal, stages.choices))
    in_play = {*facts.treating, *(drug for one in candidates for drug in one.drugs)}
    in_play |= {drug for need in stages.needs for one in need.options[:1] for drug in one.drugs}
    return {
        "facts": [
            {"fact": name, "evidence": evidence.description, "row": evidence.row or None}
            for name, evidence in facts.evidence.items()
        ],
        "needs": _needs(stages),
        "reasons_to_change": [
            {
                "reason": one.row.reason,
                "about": one.need.label if one.need else one.drug,
                "row": f"changes: {one.row.rule}",
            }
            for one in stages.plan.reasons
        ],
        "exclusions": [
            {"drug": drug, "effect": effect, "message": reason.message, "row": reason.rule}
            for drug in facts.formulary.in_order(in_play)
            for effect, reasons in (
                ("excluded", stages.safety.bars(drug)),
                ("caution", stages.safety.risks(drug)),
            )
            for reason in reasons
        ],
        "candidates": [
            {"drugs": list(one.drugs), "status": "allowed" if one.is_allowed else "excluded"}
            | stages.ranker.key(one.drugs)._asdict()
            | {"cover": round(facts.cover.chance_of(one.drugs), 3)}
            | {"score": one.score and round(one.score, 3)}
            for one in candidates
        ],
        "choice": {
            "drugs": choice and list(choice.regimen.drugs),
            "basis": choice and choice.basis.value,
            "cover_target": stages.target and round(stages.target, 3),
        },
    }


def _needs(stages: Stages) -> list[dict[str, Any]]:
    facts, needs = stages.facts, []
    for need in stages.needs:
        row: str | None = f"indications: {need.rule}"
        if need.pathogen and need.target.traits:
            treatment = treatment_row(need.target.traits, facts.site, need.target.facts)
            row = f"drugs_of_choice: {treatment.rule}" if treatment else None
        met = need.met_by(facts.treating)
        named: dict[str, Any] = {"need": need.description, "strength": need.strength.value}
        needs.append(named | {"met_by": sorted(met.drugs) if met else [], "row": row})
    return needs
