"""What speaks against each drug in this patient, and whether a safer one could take its place."""

from collections.abc import Iterable, Sequence

from febris.display.prose import capital
from febris.sepsis.advice.needs import UNLISTED, CoverageOption, Need, Strength
from febris.sepsis.situation.allergies import allergy_reasons
from febris.sepsis.situation.facts import Facts
from febris.sepsis.situation.limits import Hazard
from febris.sepsis.situation.warnings import Reason


class Safety:
    """An allergy bars a drug. A limit bars it only where a safer drug meets the same need."""

    def __init__(self, facts: Facts, needs: Sequence[Need], foreseen: Iterable[Reason]) -> None:
        self._facts, self._running = facts, frozenset(facts.treating)
        self.allergies = allergy_reasons(facts, excluding=True)
        self.related_allergies = allergy_reasons(facts, excluding=False)
        self.hazards = [*facts.hazards, *_of_conditions(facts)]
        self.hazards += (Hazard(frozenset([str(one.drug)]), "limit", one) for one in foreseen)
        self.limited = self._drugs_with("limit")
        self._cautioned = self._drugs_with("caution", "watch")
        # All that anything speaks against. Most drugs are not among them.
        self.doubtful = self.limited.union(self._cautioned, self.allergies, self.related_allergies)
        # Drugs that are past a limit, and that nothing safer and as good could replace.
        self.waived: set[str] = set()
        self._safer: dict[Need, list[CoverageOption]] = {}
        for need in needs if self.limited else ():
            self._seek_replacement(need)
        self.barred = (self.limited - self.waived).union(self.allergies)

    def limits(self, drug: str) -> list[Reason]:
        return self._reasons(drug, "limit")

    def cautions(self, drug: str) -> list[Reason]:
        return self._reasons(drug, "caution", "watch")

    def bars(self, drug: str) -> list[Reason]:
        return self.allergies.get(drug, []) + ([] if drug in self.waived else self.limits(drug))

    def risks(self, drug: str) -> list[Reason]:
        """What calls for care with a drug that is allowed."""
        waived = self.limits(drug) if drug in self.waived else []
        return waived + self.related_allergies.get(drug, []) + self.cautions(drug)

    def usable(self, need: Need) -> tuple[CoverageOption, ...]:
        """The options that could be advised: the surest, and any that is running."""
        free, safer = self._facts.pool - self.barred, self._safer.get(need)
        options = [one for one in need.options if one.drugs <= free]
        kept: list[CoverageOption] = []
        for option in options:
            is_weaker = kept and option.weakness > kept[0].weakness
            if not (is_weaker or (safer and option not in safer)) or option.drugs <= self._running:
                kept.append(option)
        return tuple(kept)

    def _drugs_with(self, *effects: str) -> frozenset[str]:
        return frozenset[str]().union(*(one.drugs for one in self.hazards if one.effect in effects))

    def _reasons(self, drug: str, *effects: str) -> list[Reason]:
        return [h.reason(drug) for h in self.hazards if drug in h.drugs and h.effect in effects]

    def _seek_replacement(self, need: Need) -> None:
        facts = self._facts
        at_hand = (facts.drugs_to_judge if facts.is_held else facts.pool).difference(self.allergies)
        options = [option for option in need.options if option.drugs <= at_hand]
        running = [option for option in options if option.drugs <= self._running]
        usual = next(iter(running or options), None)
        if usual is None or self.limited.isdisjoint(usual.drugs):
            return
        if safer := [option for option in options if self._is_safer(option, usual, need)]:
            self._safer[need] = safer
        elif need.strength is Strength.REQUIRED or not facts.is_held:
            self.waived |= usual.drugs

    def _is_safer(self, option: CoverageOption, usual: CoverageOption, need: Need) -> bool:
        if self.limited & option.drugs or option.weakness > usual.weakness:
            return False
        if self._facts.is_held or option.drugs <= self._running:
            return True
        new = option.drugs - usual.drugs
        if option.rank >= UNLISTED > usual.rank or self._cautioned & new:
            return False
        if not any(self._facts.formulary.details[drug].is_reserve for drug in new):
            return True
        # A Reserve drug takes harm that was seen. If that is slight, it also takes a pathogen.
        is_treating_pathogen = need.pathogen is not None and usual.drugs <= self._running
        return any(
            is_treating_pathogen or not one.is_slight
            for one in self.hazards
            if one.effect == "limit" and one.drugs & usual.drugs and not one.why.is_forecast
        )


def _of_conditions(facts: Facts) -> list[Hazard]:
    """The drugs that a row of the conditions table avoids."""
    found = {}
    for rule, evidence in reversed([sign for sign in facts.signs if sign.condition.avoid]):
        message = f"{capital(evidence.description)}. {rule.note}"
        reason = Reason(rule.rule, message, rule.source, evidence.description)
        found[rule.kind] = Hazard(rule.avoid, "limit", reason)
    return list(found.values())
