"""Stages 4 and 6. The smallest edits of what is running that meet the needs, and their order."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from febris.sepsis.advice.changes import Plan
from febris.sepsis.advice.options import CoverageOption, option_in
from febris.sepsis.advice.safety import Safety
from febris.sepsis.forecaster import Regimen
from febris.sepsis.formulary.drugs import Formulary

DrugSet = frozenset[str]
Options = tuple[tuple[CoverageOption, ...], ...]  # for each need, its usable options
_USUAL_MOST, _MOST = 4, 6  # new drugs; past four only if the needs leave no other way
_DRUG_FOR_A_PATHOGEN = 2  # A further drug has to gain two ranks to be worth giving.
_PLACE_IN_ROW = 1000  # The order in a row of the drugs of choice outweighs the site's preference.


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
