"""Whether the advice at time zero would have covered what then grew, beside what was given."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from febris.events.record import Record
from febris.sepsis.advice.decision import Brief, decide, snapshot_of
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.evaluation.bootstrap import (
    FEWEST_PATIENTS,
    Bootstrap,
    Json,
    mean_of,
    plain,
    share_of,
)
from febris.sepsis.evaluation.onsets import Onset
from febris.sepsis.evaluation.rivals import Policy, prescribed
from febris.sepsis.forecaster import Forecaster, Regimen
from febris.sepsis.formulary.drugs import Formulary

GIVEN, ADVICE = "given", "advice"
STRATEGIES = {
    ADVICE: "Advice, with this cohort's rates",
    "advice_published": "Advice, with published rates",
    "advice_forecast": "Advice, with the forecast too",
    GIVEN: "What was given first",
    "given_in_a_day": "All that was given in a day",
}
_CHANCE_EDGES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_COMMONEST_GIVEN = 5


@dataclass(frozen=True, eq=False)
class CoverTrial:
    """One stay whose cultures grew. Each mapping is by strategy; NaN is not known."""

    onset: Onset
    regimens: dict[str, Regimen]  # Empty where advice had no answer; the others then leave it out.
    covered: dict[str, float]
    breadth: dict[str, float]
    chance: dict[str, float]  # by the rates learned from other patients
    published_chance: dict[str, float]


def fixed_regimens(onsets: Sequence[Onset], formulary: Formulary) -> list[Regimen]:
    """The paper's, and those that were given first most often."""
    given = Counter(sorted(onset.given for onset in onsets if onset.given))
    common = [drugs for drugs, _ in given.most_common(_COMMONEST_GIVEN)]
    paper = [*combinations(formulary.paper, 1), *combinations(formulary.paper, 2)]
    return list(dict.fromkeys([*paper, *common]))


def cover_trial(
    record: Record,
    onset: Onset,
    rates: Antibiogram,
    fixed: Sequence[Regimen],
    model: Forecaster | None,
    policies: Mapping[str, Policy],
) -> CoverTrial:
    assert onset.grew
    at = onset.stay.time_zero
    patient = snapshot_of(record, at, None)
    local, published = decide(patient, Brief(antibiogram=rates)), decide(patient, Brief())
    answers = {ADVICE: local, "advice_published": published}
    if model:
        answers["advice_forecast"] = decide(snapshot_of(record, at, model), Brief(model, rates))
    regimens = {name: answer.recommended or () for name, answer in answers.items()}
    regimens |= {name: prescribed(name, policy, record, at) for name, policy in policies.items()}
    unanswered = {name for name, drugs in regimens.items() if not drugs}
    regimens |= {GIVEN: onset.given, "given_in_a_day": onset.given_in_a_day}
    regimens |= {"+".join(drugs): drugs for drugs in fixed}
    judged = {name: drugs for name, drugs in regimens.items() if name not in unanswered}
    covered = {name: onset.grew.was_covered(drugs, record.site) for name, drugs in judged.items()}
    foretold = {name: drugs for name, drugs in regimens.items() if drugs}
    return CoverTrial(
        onset,
        regimens,
        {name: np.nan if answer is None else float(answer) for name, answer in covered.items()},
        {name: local.facts.formulary.breadth(drugs) for name, drugs in judged.items()},
        dict(zip(foretold, local.facts.cover.chances_of(foretold.values()), strict=True)),
        dict(zip(foretold, published.facts.cover.chances_of(foretold.values()), strict=True)),
    )


def seen_cover(
    trials: Sequence[CoverTrial], labels: Mapping[str, str], policies: Iterable[str], seed: int
) -> Json | None:
    """`labels` names the fixed regimens. None with too few patients."""
    if _patients(trials) < FEWEST_PATIENTS:
        return None
    named = {**STRATEGIES, **{name: name for name in policies}, **labels}
    groups = {
        "Female": [one for one in trials if one.onset.sex == "female"],
        "Male": [one for one in trials if one.onset.sex == "male"],
        "Under 65": [one for one in trials if one.onset.age and one.onset.age < 65],
        "65 and over": [one for one in trials if one.onset.age and one.onset.age >= 65],
        "Community onset": [one for one in trials if one.onset.is_hospital_onset is False],
        "Hospital onset": [one for one in trials if one.onset.is_hospital_onset],
    }
    for source in sorted({one.onset.source for one in trials}):
        groups[f"Source: {source}"] = [one for one in trials if one.onset.source == source]
    return {
        "stays": len(trials),
        "patients": _patients(trials),
        "strategies": [
            {"strategy": name, "label": label, "is_fixed": name in labels} | figures
            for name, label in named.items()
            if (figures := _of_strategy(trials, name, seed))
        ],
        "subgroups": [
            {"group": group, ADVICE: advice, GIVEN: _of_strategy(members, GIVEN, seed)}
            for group, members in groups.items()
            if (advice := _of_strategy(members, ADVICE, seed))
        ],
        "calibration": _calibration(trials, [ADVICE, GIVEN, *labels], seed),
    }


def _subjects(trials: Iterable[CoverTrial]) -> list[str]:
    return [trial.onset.stay.subject_id for trial in trials]


def _patients(trials: Iterable[CoverTrial]) -> int:
    return len(set(_subjects(trials)))


def _of_strategy(trials: Sequence[CoverTrial], name: str, seed: int) -> Json | None:
    """Cover is of the stays with an answer that is settled; a difference, of those with both."""
    asked = [one for one in trials if name in one.regimens]
    if _patients(asked) < FEWEST_PATIENTS:
        return None
    trials = [one for one in asked if name in one.covered]
    settled = [one for one in trials if not np.isnan(one.covered[name])]
    paired = [one for one in settled if not np.isnan(one.covered[GIVEN])]
    gained = [one.covered[name] - one.covered[GIVEN] for one in paired]
    added = [one.breadth[name] - one.breadth[GIVEN] for one in trials]
    return {
        "stays": len(asked),
        "unanswered": len(asked) - len(trials),
        "unsettled": len(trials) - len(settled),
        "covered": share_of(_subjects(settled), [one.covered[name] for one in settled], seed),
        "breadth": mean_of(_subjects(trials), [one.breadth[name] for one in trials], seed),
        "against_given": {
            "stays": len(paired),
            "only_this_covered": gained.count(1),
            "only_given_covered": gained.count(-1),
            "covered": mean_of(_subjects(paired), gained, seed),
            "breadth": mean_of(_subjects(trials), added, seed),
        },
    }


def _calibration(trials: Sequence[CoverTrial], names: Sequence[str], seed: int) -> Json | None:
    """Over the advised, the given and each fixed regimen of every stay."""
    pairs = [
        (one, name)
        for one in trials
        for name in names
        if name in one.chance and not np.isnan(one.covered[name])
    ]

    def compared(chosen: Sequence[tuple[CoverTrial, str]]) -> Json | None:
        owners = [one for one, _ in chosen]
        if _patients(owners) < FEWEST_PATIENTS:
            return None
        covered = np.array([one.covered[name] for one, name in chosen])
        chance = np.array([one.chance[name] for one, name in chosen])
        published = np.array([one.published_chance[name] for one, name in chosen])
        errors = {"local": (chance - covered) ** 2, "published": (published - covered) ** 2}
        bootstrap = Bootstrap(_subjects(owners), errors | {"yes": covered}, seed)
        return {
            "patients": bootstrap.patients,
            "regimens": len(chosen),
            "forecast": plain(chance.mean()),
            "observed": bootstrap.share("yes"),
            "brier": bootstrap.mean("local"),
            "brier_published": bootstrap.mean("published"),
        }

    if (whole := compared(pairs)) is None:
        return None
    bands = np.digitize([one.chance[name] for one, name in pairs], _CHANCE_EDGES)
    by_band = (
        compared([pair for pair, own in zip(pairs, bands, strict=True) if own == band])
        for band in np.unique(bands)
    )
    return {
        "all": whole,
        "advised": compared([(one, name) for one, name in pairs if name == ADVICE]),
        "groups": list(filter(None, by_band)),
    }
