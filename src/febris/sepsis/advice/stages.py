"""The stages that need no forecast, run in their order, and every rule applied to one regimen."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations, islice
from typing import NamedTuple

from febris.sepsis.advice.candidates import DrugSet, Ranker, completions, edits
from febris.sepsis.advice.changes import combinations_of, plan_of
from febris.sepsis.advice.needs import Need, Strength, broad_needs
from febris.sepsis.advice.safety import Safety
from febris.sepsis.antibiogram import CoverChance
from febris.sepsis.forecaster import Forecaster, Regimen
from febris.sepsis.situation.facts import Facts
from febris.sepsis.situation.warnings import Reason

_MOST_CANDIDATES, _MOST_FOR_EACH_WIDENING, _MOST_NEW_FOR_COVER = 5, 2, 3


class Appraisal(NamedTuple):
    """One regimen. It is allowed when there is no reason against it."""

    drugs: Regimen
    name: str
    reasons: tuple[Reason, ...]
    gaps: tuple[Reason, ...]  # Its cover is in doubt, or it misses something that is only advised.
    risks: tuple[Reason, ...]  # It may do harm.
    cover: CoverChance | None = None
    score: float | None = None  # what the forecast ranks by, at the horizon
    row: int | None = None  # its place in the forecast

    @property
    def is_allowed(self) -> bool:
        return not self.reasons

    @property
    def cautions(self) -> tuple[Reason, ...]:
        return self.gaps + self.risks


class Stages:
    def __init__(
        self,
        facts: Facts,
        needs: Sequence[Need],
        asked: Sequence[Regimen] = (),
        model: Forecaster | None = None,
        foreseen: Iterable[Reason] = (),
    ) -> None:
        """`asked` are regimens to assess as well, and `foreseen` the limits of a forecast."""
        self.facts, self.needs, self.asked, self.model = facts, needs, asked, model
        self.safety = Safety(facts, needs, foreseen)
        self.plan = plan_of(facts, needs, self.safety)
        self.ranker = Ranker.of(self.plan, self.safety, facts.formulary)
        self.target = self._cover_target()
        self._checked: dict[Regimen, Appraisal] = {}

    @cached_property
    def choices(self) -> list[Regimen]:
        """The regimens to choose among, the rules' own choice first."""
        if not self.plan.needs:
            return self.candidates
        paper = self._allowed(frozenset(map(frozenset, self.facts.formulary.regimens)))
        choices = [*self.candidates, *self.fresh, *paper]
        if self.model and "explained" not in self.facts:
            # The forecast may favour what the rules would not think of first.
            choices += filter(self.model.knows, self._widened(frozenset()))
        return list(dict.fromkeys(choices))

    @cached_property
    def regimens(self) -> list[Regimen]:
        """All that an answer may list or choose."""
        facts = self.facts
        given = (*facts.formulary.regimens, facts.running, facts.treating, *self.asked)
        return list(filter(None, dict.fromkeys([*given, *self.choices])))

    @cached_property
    def fresh(self) -> list[Regimen]:
        """What could be started if nothing were running."""
        found = completions(self.plan, frozenset(), self.facts.formulary)
        return self._allowed(found, _MOST_CANDIDATES)

    @cached_property
    def candidates(self) -> list[Regimen]:
        """The smallest edits of what is running, the best first."""
        facts = self.facts
        found = self._allowed(edits(self.plan, facts.formulary), _MOST_CANDIDATES) or self.fresh
        if not (self.target and found):
            return found
        chance = facts.cover.chances_of(found)[0]  # All cost little more than one.
        is_poor = chance < facts.policy.poor_cover  # It would more likely miss than cover.
        if chance < self.target and (facts.has_local_rates or is_poor):
            wider = (*found, *self._widened(self.plan.kept))
            found = self._allowed(frozenset(map(frozenset, wider)))
        best = self._best_by_cover(found, self.target, is_poor)
        return sorted(found, key=lambda drugs: drugs != best)

    def _allowed(self, found: frozenset[DrugSet], most: int | None = None) -> list[Regimen]:
        """The best of them that no rule excludes."""
        ranked = self.ranker.ranked(found)
        return list(islice((drugs for drugs in ranked if self.checked(drugs).is_allowed), most))

    def _widened(self, kept: DrugSet) -> list[Regimen]:
        """With one or two kinds of broad cover that no need calls for."""
        broad = list(filter(None, map(self.safety.usable, broad_needs(self.facts))))
        return [
            drugs
            for more in (*combinations(broad, 1), *combinations(broad, 2))
            for drugs in self._allowed(
                completions(self.plan, kept, self.facts.formulary, more), _MOST_FOR_EACH_WIDENING
            )
            if len(set(drugs) - kept) <= _MOST_NEW_FOR_COVER
        ]

    def _cover_target(self) -> float | None:
        """The chance of cover to reach. It bears on a new empirical regimen, and on no other."""
        facts, plan, policy = self.facts, self.plan, self.facts.policy
        is_new = not plan.running or any(one.row.reason == "failure" for one in plan.reasons)
        if "explained" in facts or "other_cause" in facts or not (is_new and plan.needs):
            return None
        target = policy.shock_cover_target if "shock" in facts else policy.cover_target
        if facts.has_local_rates:
            return target
        # For a known source the guidelines have weighed the published rates already.
        is_settled = facts.infection.sources and "shock" not in facts
        return None if is_settled else target - policy.published_allowance

    def _best_by_cover(self, ranked: list[Regimen], target: float, is_poor: bool) -> Regimen:
        """The first of the soundest regimens to reach the target, or else to come near the best."""
        facts, first = self.facts, self.ranker.key(ranked[0])

        def is_eligible(drugs: Regimen) -> bool:
            key = self.ranker.key(drugs)
            is_sound = key[:2] <= first[:2] and (key.reserve <= first.reserve or is_poor)
            # Published rates are too far from any one hospital's to leave the first line for.
            is_first_line = key.guideline <= first.guideline and key.edits <= first.edits
            return is_sound and (is_first_line or facts.has_local_rates or is_poor)

        eligible = list(filter(is_eligible, ranked))
        chances = dict(zip(eligible, facts.cover.chances_of(eligible), strict=True))
        highest = max(chances.values())
        enough = target if highest >= target else highest - facts.policy.cover_slack
        return next(drugs for drugs, chance in chances.items() if chance >= enough)

    def checked(self, drugs: Regimen) -> Appraisal:
        """Stage 5: the needs that a regimen misses, and what it risks."""
        if drugs not in self._checked:
            self._checked[drugs] = self._appraisal(drugs)
        return self._checked[drugs]

    def _appraisal(self, drugs: Regimen) -> Appraisal:
        facts, plan, safety, given = self.facts, self.plan, self.safety, frozenset(drugs)
        reasons: list[Reason] = []
        doubts, missed, risks = reasons.copy(), reasons.copy(), reasons.copy()
        for drug in filter(safety.doubtful.__contains__, drugs):
            # A running drug that there is no reason to stop is allowed, with its risks named.
            is_kept = drug in plan.kept or drug in facts.prophylaxis
            is_borne = is_kept and drug not in safety.allergies
            (risks if is_borne else reasons).extend(safety.bars(drug))
            risks += safety.risks(drug)
        for need in plan.needs:
            if option := need.met_by(given):
                doubts += option.doubts
            else:
                (reasons if need.is_binding else missed).extend(need.why_missed(drugs))
        for pair, rule in facts.formulary.pair_rules(drugs):
            reason = Reason(rule.rule, rule.note, rule.source, "+".join(drugs))
            if rule.effect == "warn":
                risks.append(reason)
            elif not any(pair <= intended for intended in combinations_of(plan.needs)):
                reasons.append(reason)
        if len(drugs) == 1:
            reasons += self._too_narrow_alone(drugs[0])
        name, gaps = facts.formulary.name(drugs), _once(doubts) + _once(missed)
        return Appraisal(drugs, name, _once(reasons), gaps, _once(risks))

    def _too_narrow_alone(self, drug: str) -> Iterator[Reason]:
        facts, needs = self.facts, self.plan.needs
        group = facts.formulary.details[drug].alone_only_for
        if not (group and any(n.strength is Strength.REQUIRED and not n.pathogen for n in needs)):
            return
        if not any(one.is_a(group) for one in facts.cultures.cause_of(facts.infection.source)):
            name = group.replace("_", "-").replace("gram", "Gram")
            message = (
                f"{facts.formulary.label(drug)} alone covers only {name} organisms, "
                "and none is yet known to be the only cause."
            )
            yield Reason("narrow_alone", message, "estimate", name)


def _once(reasons: list[Reason]) -> tuple[Reason, ...]:
    return tuple(dict.fromkeys(reasons) if len(reasons) > 1 else reasons)
