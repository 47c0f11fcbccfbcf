"""What is decided: the regimen, whether that is a change, what stops, and the alternatives."""

from enum import StrEnum
from itertools import islice

from febris.sepsis.advice.forecasts import Basis, Choice, Outlook, choose
from febris.sepsis.advice.needs import other_treatments
from febris.sepsis.advice.stages import Appraisal, Stages
from febris.sepsis.forecaster import Regimen
from febris.sepsis.timeline import Ending

_MOST_ALTERNATIVES = 3


class Action(StrEnum):
    START = "start"
    CONTINUE = "continue"
    CHANGE = "change"
    REVIEW = "review"  # Treatment may be complete.


class Outcome:
    """With no `action` there is no advice: nothing is adequate, or the patient is out of scope."""

    action: Action | None = None
    choice: Choice | None = None
    stop: Regimen = ()  # A running drug that is neither here nor advised is left alone.
    also_give: tuple[str, ...] = ()  # from outside the formulary, such as "IV aciclovir"

    def __init__(self, stages: Stages, outlook: Outlook | None) -> None:
        facts = stages.facts
        self.stages, self.facts, self.outlook = stages, facts, outlook
        self.forecast = outlook.forecast if outlook else None
        self._with_forecast = outlook.appraisals(stages) if outlook else {}
        in_use = facts.treating or facts.prophylaxis
        self.running = self.appraisal(in_use) if in_use else None
        self.has_left = facts.stay.ending is not Ending.CENSORED
        self.has_died = "death" in facts.snapshot.codes
        self.is_in_scope = not (self.has_died or self.has_left or facts.is_child)

        if self.is_in_scope:
            self._decide()
        self.advised = self.choice.regimen if self.choice else None
        self.recommended = self.advised.drugs if self.advised else None

    def appraisal(self, drugs: Regimen) -> Appraisal:
        return self._with_forecast.get(drugs) or self.stages.checked(drugs)

    def _decide(self) -> None:
        facts, stages, plan = self.facts, self.stages, self.stages.plan
        # With no forecast the first candidate is chosen, and a second shows that it had a rival.
        is_settled = not self.forecast and len(stages.candidates) > 1
        choices = map(self.appraisal, stages.candidates if is_settled else stages.choices)
        allowed = [one for one in choices if one.is_allowed]
        self._allergic = tuple(drug for drug in facts.running if drug in stages.safety.allergies)
        also_give = other_treatments(facts, () if facts.is_held else plan.unmet)
        is_owed = plan.needs or (any(need.is_binding for need in plan.unmet) and not also_give)
        if is_owed and not allowed:
            return
        self.also_give = also_give
        if allowed and "no_treatment_needed" not in facts:
            self._treat(choose(stages, allowed[0], allowed[1:], self.forecast))
        else:
            self._keep_or_review()

    def _treat(self, choice: Choice) -> None:
        facts, plan, self.choice = self.facts, self.stages.plan, choice
        advised = frozenset(choice.regimen.drugs)
        accounted_for = {*plan.running, *self._allergic, *(one.drug for one in plan.reasons)}
        self.stop = facts.formulary.in_order(
            drug
            for drug in {*facts.treating, *self._allergic} - advised
            if drug in accounted_for
            or any(facts.formulary.clashes(frozenset((drug, d))) for d in advised - plan.running)
        )
        if advised == plan.running and not self.stop and not self.also_give:
            self.action = Action.CONTINUE
        else:
            self.action = Action.CHANGE if facts.treating else Action.START

    def _keep_or_review(self) -> None:
        """Where no drug of the formulary is called for."""
        facts, running = self.facts, self.running
        if running and running.is_allowed and (not facts.is_held or facts.pool >= {*running.drugs}):
            self.choice = Choice(running, Basis.KEPT)
        self.stop = self._allergic
        if self.also_give or self.stop:
            self.action = Action.CHANGE if facts.treating or self.stop else Action.START
        elif self.choice and "keep_prophylaxis" in facts:
            self.action = Action.CONTINUE
        else:
            self.action = Action.REVIEW

    def alternatives(self) -> tuple[Regimen, ...]:
        """Only those that a prescriber could take instead: as sound, and with nothing to spare."""
        if self.recommended is None or self.action is Action.REVIEW:
            return ()
        stages, key = self.stages, self.stages.ranker.key
        lean, known = [*stages.candidates, *stages.fresh], (self.recommended, self.facts.treating)
        others = (d for d in dict.fromkeys(lean) if d not in known and self.appraisal(d).is_allowed)
        as_sound = (drugs for drugs in others if key(drugs).doubts <= key(self.recommended).doubts)
        return tuple(islice(as_sound, _MOST_ALTERNATIVES))
