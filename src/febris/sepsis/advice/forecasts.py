"""OptAB's part: what the forecast says of each regimen, and when it may make the choice."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from febris.display.prose import in_sentence, listing
from febris.events.vocabulary.variables import variables
from febris.sepsis.advice.stages import Appraisal, Stages
from febris.sepsis.cohort.hourly_grid import timeline_of
from febris.sepsis.forecaster import Forecast, Forecaster, Regimen
from febris.sepsis.injuries import INJURIES
from febris.sepsis.situation import Situation
from febris.sepsis.situation.limits import foreseen_injuries
from febris.sepsis.situation.warnings import Alert, Reason, Urgency

_SOFA_STANDS_HOURS = 24
_MARGIN_IN_ERRORS = 1.645  # A margin is half of a 90% interval.


class Basis(StrEnum):
    """The step that chose the recommended regimen."""

    KEPT = "kept"  # There is no reason to change.
    DRUG_OF_CHOICE = "drug_of_choice"
    LOWEST_FORECAST = "lowest_forecast"
    TIE_BREAK = "tie_break"  # The forecast could not choose.
    GUIDELINE = "guideline"  # There was no forecast to choose by.
    ONLY_ALLOWED = "only_allowed"


class Lead(NamedTuple):
    """How far the chosen regimen's forecast is under another's."""

    over: Appraisal
    points: float
    margin: float


class Choice(NamedTuple):
    regimen: Appraisal
    basis: Basis
    tied: tuple[Regimen, ...] = ()
    lead: Lead | None = None


def score_name(situation: Situation) -> str:
    deaths = "counting a death as the worst" if situation.policy.count_deaths else "among survivors"
    return f"forecast SOFA at {situation.horizon_hours} h, {deaths}"


class Outlook:
    """A model's view of one patient. `forecast` stays None unless a usable one is received."""

    def __init__(self, stages: Stages, model: Forecaster) -> None:
        facts = self._facts = stages.facts
        self._model, is_in_scope = model, facts.stay.end is None and not facts.is_child
        self._is_wanted = is_in_scope and any(map(model.knows, stages.regimens))
        self.timeline = timeline_of(facts.snapshot, model.layout) if self._is_wanted else None
        self.forecast: Forecast | None = None

    def receive(self, forecast: Forecast) -> None:
        is_usable = np.isfinite(forecast.score).all() and np.isfinite(forecast.mean[..., 0]).all()
        self.forecast = forecast if is_usable else None

    def limits(self, stages: Stages) -> list[Reason]:
        """Forecast harm that holds of a drug in any regimen, so that none escapes it by being
        unknown to the model. It is that of the running regimen, or of the rules' first choice."""
        forecast, reasons = self.forecast, dict[str | None, Reason]()
        if forecast is None or self._facts.is_held:  # The paper judges each by its own forecast.
            return []
        for regimen in (self._facts.treating, *stages.candidates[:1]):
            for drug in regimen:
                with_drug = [drugs for drugs in forecast.regimens if drug in drugs]
                # Where the model does not know this regimen, the most similar stands in for it.
                for nearest in sorted(with_drug, key=lambda one: len({*one} ^ {*regimen}))[:1]:
                    found = [r for r in self._injuries(nearest, stages, forecast) if r.is_forecast]
                    reasons = {one.drug: one for one in found[::-1] if one.drug == drug} | reasons
        return list(reasons.values())

    def appraisals(self, stages: Stages) -> dict[Regimen, Appraisal]:
        """Each regimen that was forecast, with its score and the injuries that it risks."""
        facts, forecast, found = self._facts, self.forecast, {}
        if forecast is None:
            return {}
        scores = forecast.score if facts.policy.count_deaths else forecast.mean[..., 0]
        for row, score in enumerate(scores[:, facts.horizon_hours - 1].tolist()):
            one = stages.checked(drugs := forecast.regimens[row])
            is_judged = one.is_allowed or drugs == facts.treating
            injuries = self._injuries(drugs, stages, forecast) if is_judged else []
            reasons = one.reasons + tuple(r for r in injuries if r.is_forecast)
            risks = one.risks + tuple(r for r in injuries if not r.is_forecast)
            found[drugs] = one._replace(reasons=reasons, risks=risks, score=score, row=row)
        # Forecast limits must not leave nothing, since a limit never removes a need.
        if all(drugs in found and found[drugs].reasons for drugs in stages.choices):
            for one in [found[drugs] for drugs in stages.choices]:
                found[one.drugs] = one._replace(reasons=(), risks=one.risks + one.reasons)
        return found

    def _injuries(self, drugs: Regimen, stages: Stages, forecast: Forecast) -> list[Reason]:
        """The injuries that a regimen risks, by drugs that are not past a limit already."""
        risks = zip(INJURIES, forecast.risks[forecast.regimens.index(drugs)].tolist(), strict=True)
        chances = {injury: chance for injury, chance in risks if self._model.discriminates(injury)}
        within = tuple(drug for drug in drugs if drug not in stages.safety.limited)
        return list(foreseen_injuries(self._facts, within, chances))

    def gaps(self) -> Iterator[Alert]:
        """Why there is no forecast, or why its start is unsure."""
        if self.timeline and self.forecast:
            hours, sofa = self.timeline.hours, self.timeline.inputs[:, 0]
            if hours[-1] - hours[~np.isnan(sofa)][-1] > _SOFA_STANDS_HOURS:
                message = "The last SOFA score is over a day old, and the forecast starts from it."
                yield Alert("missing_data", Urgency.WARNING, message)
        elif self.timeline:
            message = "The model gave no usable forecast for this patient."
            yield Alert("low_support", Urgency.WARNING, message)
        elif self._is_wanted:
            message = "There is no SOFA score and nothing to derive one from, so no forecast."
            yield Alert("missing_data", Urgency.WARNING, message)

    def low_support(self, choice: Choice | None) -> Iterator[Alert]:
        """A small model is always told. Other doubts are, where the forecast had a say."""
        facts, model, forecast, grounds = self._facts, self._model, self.forecast, []
        if forecast and model.provenance.patients < facts.policy.few_patients:
            grounds.append(f"The model learned from only {model.provenance.patients} patients.")
        if forecast and choice and choice.basis in (Basis.LOWEST_FORECAST, Basis.TIE_BREAK):
            patients, name = model.patients_on(choice.regimen.drugs), choice.regimen.name
            if patients < facts.policy.few_regimen_patients and not grounds:
                grounds.append(f"Only {patients} of the model's patients had {in_sentence(name)}.")
            share = float(forecast.propensity[choice.regimen.row])
            if share < facts.policy.rare_propensity:
                grounds.append(
                    f"Only {share:.1%} of patients like this one were given this regimen."
                )
            if unusual := forecast.unfamiliar:
                labels = {code: one.label for code, one in variables(facts.site).items()}
                labels |= facts.formulary.labels
                names = listing(in_sentence(labels.get(n, n.replace("_", " "))) for n in unusual)
                grounds.append(f"This patient is unlike the model's in {names}.")
        if grounds:
            message = f"{' '.join(grounds)} Give the forecast little weight."
            yield Alert("low_support", Urgency.WARNING, message)


def choose(
    stages: Stages, first: Appraisal, others: Sequence[Appraisal], forecast: Forecast | None
) -> Choice:
    """`first` is the rules' choice. The forecast may prefer another that is as sound."""
    facts = stages.facts
    is_unchanged = set(first.drugs) == stages.plan.running
    if is_unchanged and (facts.on_trial_until or stages.plan.forecast_row is None):
        return Choice(first, Basis.KEPT)
    rivals = [one for one in others if one.score is not None and _is_rival(one, first, stages)]
    if forecast and rivals and first.score is not None and "beyond_forecast" not in facts:
        choice = _by_forecast(stages, first, rivals, forecast)
        is_kept = is_unchanged and choice.basis is Basis.TIE_BREAK
        return choice._replace(basis=Basis.KEPT) if is_kept else choice
    if is_unchanged:
        return Choice(first, Basis.KEPT)
    if "explained" in facts and "specialist" not in facts:
        return Choice(first, Basis.DRUG_OF_CHOICE)
    return Choice(first, Basis.GUIDELINE if others else Basis.ONLY_ALLOWED)


def _is_rival(regimen: Appraisal, first: Appraisal, stages: Stages) -> bool:
    """A forecast from records may overrule a preference, but no trial and no culture."""
    facts, plan, formulary = stages.facts, stages.plan, stages.facts.formulary
    drugs = frozenset(regimen.drugs)
    key, best = stages.ranker.key(regimen.drugs), stages.ranker.key(first.drugs)
    if key.doubts > best.doubts or key.reserve > best.reserve:
        return False
    if "explained" in facts and (key.guideline > best.guideline or len(drugs) > len(first.drugs)):
        return False
    if "may_narrow" in facts and formulary.breadth(drugs) > formulary.breadth(first.drugs):
        return False
    if facts.is_held:
        return True
    # It may not undo or enlarge an edit that has a reason, nor stop what febris cannot account for.
    is_edit = bool(plan.running) and set(first.drugs) != plan.running
    is_larger_edit = key.edits > best.edits or not drugs.isdisjoint(plan.running - plan.kept)
    may_stop = plan.forecast_row.drugs if plan.forecast_row else frozenset()
    stops_unknown = not may_stop.issuperset(plan.running.intersection(first.drugs) - drugs)
    return key.missed <= best.missed and not (is_edit and is_larger_edit) and not stops_unknown


def _by_forecast(
    stages: Stages, first: Appraisal, rivals: list[Appraisal], forecast: Forecast
) -> Choice:
    facts = stages.facts
    policy, margins = facts.policy, forecast.margin[..., facts.horizon_hours - 1]
    is_adequate = set(first.drugs) == stages.plan.running

    def lead(one: Appraisal, over: Appraisal) -> Lead:
        points = (over.score or 0) - (one.score or 0)
        return Lead(over, points, float(margins[one.row, over.row]))

    def believed_gain(one: Appraisal) -> float:
        """The gain over the rules' choice, shrunk by how little the forecast knows of it."""
        _, points, margin = lead(one, first)
        if points > margin:
            return points
        is_restricted = not facts.formulary.restricted.isdisjoint({*one.drugs} - {*first.drugs})
        if is_restricted or (is_adequate and not facts.is_held):
            return 0.0
        return points / (1 + (margin / _MARGIN_IN_ERRORS / policy.usual_gain) ** 2)

    best = max(rivals, key=believed_gain)
    chosen = best if believed_gain(best) > policy.least_gain else first
    leads = [lead(chosen, other) for other in (first, *rivals) if other is not chosen]
    close = [one.over.drugs for one in leads if one.points <= one.margin]
    tied = (chosen.drugs, *close) if close else ()
    if chosen is best:
        return Choice(chosen, Basis.LOWEST_FORECAST, tied, lead(chosen, first))
    if close:
        return Choice(chosen, Basis.TIE_BREAK, tied)
    return Choice(chosen, Basis.LOWEST_FORECAST, (), min(leads, key=lambda one: one.points))
