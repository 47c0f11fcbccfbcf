"""Stages 4 to 6. The smallest edits of what is running that meet the needs, checked and ranked."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import combinations, islice
from typing import NamedTuple

from febris.sepsis.advice.changes import Plan, combinations_of, plan_of
from febris.sepsis.advice.needs import CoverageOption, Need, Strength, broad_needs, option_in
from febris.sepsis.advice.safety import Safety
from febris.sepsis.antibiogram import CoverChance
from febris.sepsis.forecaster import Forecaster, Regimen
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.situation.facts import Facts
from febris.sepsis.situation.warnings import Reason

DrugSet = frozenset[str]
Options = tuple[tuple[CoverageOption, ...], ...]  # for each need, its usable options
_USUAL_MOST, _MOST = 4, 6  # new drugs; past four only if the needs leave no other way
_DRUG_FOR_A_PATHOGEN = 2  # A further drug has to gain two ranks to be worth giving.
_PLACE_IN_ROW = 1000  # The order in a row of the drugs of choice outweighs the site's preference.
_MOST_CANDIDATES, _MOST_FOR_EACH_WIDENING, _MOST_NEW_FOR_COVER = 5, 2, 3


def edits(plan: Plan, formulary: Formulary) -> frozenset[DrugSet]:
    """What is kept, which may be nothing, with drugs added for the needs that it leaves."""
    found = completions(plan, plan.kept, formulary)
    if plan.narrowable:
        narrower = completions(plan, plan.kept - plan.narrowable, formulary)
        found |= {drugs for drugs in narrower if _is_narrower(drugs, plan, found, formulary)}
    return found


def completions(
    plan: Plan, kept: DrugSet, formulary: Formulary, more: Options = ()
) -> frozenset[DrugSet]:
    """If the advised needs cannot all be met, the binding ones still are."""
    every = tuple(plan.needs.values())
    binding = tuple(options for need, options in plan.needs.items() if need.is_binding)
    return _completions(kept, every + more, formulary) or _completions(kept, binding, formulary)


@lru_cache(maxsize=4096)
def _completions(kept: DrugSet, needs: Options, formulary: Formulary) -> frozenset[DrugSet]:
    for most in (_USUAL_MOST, _MOST):
        found = _extended(kept, frozenset(), needs, most, formulary, set())
        lean = frozenset(d for d in found if d and not _has_spare(d - kept, d, needs))
        if lean:
            return lean
    return frozenset()


def _extended(
    kept: DrugSet,
    added: DrugSet,
    needs: Options,
    most: int,
    formulary: Formulary,
    seen: set[DrugSet],
) -> Iterator[DrugSet]:
    """A new drug takes the place of a kept one that is never given with it."""
    drugs = kept | added
    unmet = next((options for options in needs if not option_in(options, drugs)), None)
    if unmet is None:
        yield drugs
    for option in unmet or ():
        new = added | (option.drugs - drugs)
        if new in seen or len(new) > most:
            continue
        others, started = drugs - option.drugs, option.drugs - drugs
        replaced = {
            old for old in others for d in started if formulary.clashes(frozenset((old, d)))
        }
        if replaced.isdisjoint(added):
            seen.add(new)
            yield from _extended(kept - replaced, new, needs, most, formulary, seen)


def _has_spare(new: DrugSet, drugs: DrugSet, needs: Options) -> bool:
    """Whether a new drug could be left out, with no need met by a lower choice."""
    needed: set[str] = set()
    for options in needs:
        met = [option.drugs for option in options if option.drugs <= drugs]
        # A combination that is the best option stays whole.
        needed |= met[0] if len(met[0]) > 1 else met[0].intersection(*met)
    return not new <= needed


def _is_narrower(
    drugs: DrugSet, plan: Plan, otherwise: frozenset[DrugSet], formulary: Formulary
) -> bool:
    """No broader than the alternative, and more drugs only to spare a restricted one."""
    if (drugs - plan.running) & formulary.restricted:
        return False
    spares_restricted = bool((plan.narrowable - drugs) & formulary.restricted)
    return not otherwise or any(
        formulary.breadth(drugs) <= formulary.breadth(other)
        and (len(drugs) <= len(other) or spares_restricted)
        for other in otherwise
    )


class SortKey(NamedTuple):
    """Lower is better, and each counts only where those before it are equal."""

    doubts: int  # doubtful cover, and drugs of last resort
    missed: int  # advised needs that it does not meet
    guideline: int  # how far its drugs are from the first choices
    reserve: int  # new Reserve drugs
    edits: int  # drugs to start or to stop
    cautions: int
    preference: float


class Ranker:
    """All that the order depends on, but for the chance of cover."""

    def __init__(
        self,
        goals: tuple[tuple[tuple[CoverageOption, ...], bool], ...],
        running: DrugSet,
        favoured: DrugSet,
        cautions: frozenset[tuple[str, int]],
        formulary: Formulary,
    ) -> None:
        """A goal is a need's options, and whether it is a pathogen. A `favoured` drug is running,
        and as good as a first choice. `cautions` counts those of each drug."""
        self._goals, self._running, self._favoured = goals, running, favoured
        self._cautions, self._formulary = dict(cautions), formulary
        self._keys: dict[Regimen, SortKey] = {}
        self._orders: dict[frozenset[DrugSet], list[Regimen]] = {}

    @staticmethod
    def of(plan: Plan, safety: Safety, formulary: Formulary) -> "Ranker":
        """Patients who are alike share one, and so its results."""
        goals = tuple((need.options, bool(need.pathogen)) for need in plan.needs)
        usable = (option.drugs for options in plan.needs.values() for option in options)
        risky = safety.doubtful and safety.doubtful & frozenset[str]().union(*usable)
        cautions = frozenset((drug, count) for drug in risky if (count := len(safety.risks(drug))))
        favoured = plan.kept - plan.narrowable
        return _shared_ranker(goals, plan.running, favoured, cautions, formulary)

    def ranked(self, found: frozenset[DrugSet]) -> list[Regimen]:
        if found not in self._orders:
            regimens = map(self._formulary.in_order, found)
            self._orders[found] = sorted(regimens, key=lambda one: (self.key(one), sorted(one)))
        return self._orders[found]

    def key(self, regimen: Regimen) -> SortKey:
        if regimen not in self._keys:
            self._keys[regimen] = self._key(regimen)
        return self._keys[regimen]

    def _key(self, regimen: Regimen) -> SortKey:
        formulary, drugs = self._formulary, frozenset(regimen)
        new, favoured = drugs - self._running, drugs & self._favoured
        doubts = missed = places = 0
        ranks: dict[DrugSet, int] = {}
        for options, is_pathogen in self._goals:
            option, kept = option_in(options, drugs), favoured and option_in(options, favoured)
            if option is None:
                missed += 1
            elif kept and (option.doubts or not kept.doubts):
                doubts += 2 * bool(kept.doubts)
            else:
                doubts, places = doubts + option.weakness, places + option.place
                # A running drug that is not favoured is one that should give way if it can.
                rank = option.rank + (option.drugs <= self._running)
                rank += _DRUG_FOR_A_PATHOGEN if is_pathogen else 0
                ranks[option.drugs] = max(rank, ranks.get(option.drugs, 0))
        cautions = sum(self._cautions.get(drug, 0) for drug in new)
        return SortKey(
            doubts=doubts,
            missed=missed,
            guideline=sum(ranks.values()),
            reserve=sum(formulary.details[drug].is_reserve for drug in new),
            edits=len(drugs ^ self._running),
            cautions=cautions + len(formulary.pair_rules(regimen)),
            preference=_PLACE_IN_ROW * places + sum(map(formulary.preference, new)),
        )


_shared_ranker = lru_cache(maxsize=512)(Ranker)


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
