"""Each stay's first regimen: what drove it, how the groups overlap, and what advice would add.

The regressions are its own, apart from any model.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import exp, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, RidgeCV

from febris.sepsis.evaluation.bootstrap import (
    FEWEST_PATIENTS,
    FOLDS,
    Bootstrap,
    Indices,
    Json,
    Numbers,
    folds_of,
    plain,
)
from febris.sepsis.forecaster import Regimen
from febris.sepsis.timeline import (
    HORIZON,
    STATICS,
    WORST_SOFA,
    Ending,
    Layout,
    Timeline,
    last_known,
)

_MOST_REGIMENS = 12
_SHRINKAGE = 0.1  # as scikit-learn's C, on standardised covariates
_MOST_DEVIATIONS = 4
RARE = 0.05
BINS = 20
BALANCED = 0.1  # in standard deviations, by convention
_LEAST_PROPENSITY = 0.01
_LOG_RATIO_PER_DEVIATION = 0.91  # VanderWeele and Ding, Ann Intern Med 2017;167:268


class FirstRegimen(NamedTuple):
    timeline: Timeline
    drugs: Regimen
    at: datetime


@dataclass(frozen=True, eq=False)
class FirstChoices:
    """A row for each treated stay. Estimates for a patient come from the other folds."""

    stays: list[FirstRegimen]
    layout: Layout
    regimens: list[Regimen]  # the commonest, as `arm_of` names them
    given: Indices  # into the regimens; one past them for any other
    names: list[str]
    covariates: Numbers  # [stay, name], standardised; unknown is NaN
    outcome: Numbers  # SOFA 48 hours on: the worst after a death, and the last after a discharge
    propensity: Numbers  # [stay, regimen]
    expected: Numbers  # [stay, regimen]: the outcome, had the stay begun with it


def arm_of(drugs: Iterable[str], layout: Layout) -> Regimen:
    """What was given and what is advised are compared under this name: a rare drug by its pool."""
    drugs = set(drugs)
    named = layout.regimen(layout.flags([drugs & layout.column_of.keys()])[0])
    return (*named, *sorted(drugs - layout.column_of.keys()))


def first_choices(firsts: Sequence[FirstRegimen], layout: Layout, seed: int) -> FirstChoices | None:
    """None unless two regimens were each the first of enough patients."""
    treated = [one for one in firsts if one.drugs and _row_of(one) < len(one.timeline) - 1]
    stays = [(one.timeline, _row_of(one)) for one in treated]
    subjects = [one.timeline.subject_id for one in treated]
    chosen = [arm_of(one.drugs, layout) for one in treated]
    takers = set(zip(chosen, subjects, strict=True))
    counts = Counter(sorted(drugs for drugs, _ in takers)).most_common(_MOST_REGIMENS)
    regimens = [drugs for drugs, patients in counts if patients >= FEWEST_PATIENTS]
    if len(regimens) < 2:
        return None
    given = np.array([[*regimens, drugs].index(drugs) for drugs in chosen])
    covariates = _standardised(np.array([_covariates(one, hour) for one, hour in stays]))
    outcome = np.array([_outcome(one, hour) for one, hour in stays])
    # [stay, regimen, feature]: how well each regimen stands to the cultures and the local rates.
    flags = layout.flags([layout.column_of.keys() & drugs for drugs in regimens])[:, None]
    fits = np.array([np.where(flags, _by_drug(one, hour), -1).max(axis=2) for one, hour in stays])
    known = np.column_stack([np.nan_to_num(covariates), np.isnan(covariates)])
    drivers = np.column_stack([known, np.nan_to_num(_standardised(fits.reshape(len(stays), -1)))])
    fold_of = folds_of(subjects, seed)
    folds = np.array([fold_of[subject] for subject in subjects])
    propensity, expected = np.zeros((2, len(stays), len(regimens) + 1))
    arms = np.eye(len(regimens))
    for is_out in (folds == fold for fold in range(FOLDS)):
        choosing = LogisticRegression(C=_SHRINKAGE, max_iter=1000)
        choosing.fit(drivers[~is_out], given[~is_out])
        propensity[np.ix_(is_out, choosing.classes_)] = choosing.predict_proba(drivers[is_out])
        rows = np.flatnonzero(~is_out & (given < len(regimens)))
        taken = np.column_stack([known[rows], arms[given[rows]], fits[rows, given[rows]]])
        ensuing = RidgeCV(np.logspace(-1, 3, 9)).fit(taken, outcome[rows])
        for arm, marks in enumerate(arms):
            supposed = known[is_out], np.tile(marks, (is_out.sum(), 1)), fits[is_out, arm]
            expected[is_out, arm] = ensuing.predict(np.column_stack(supposed))
    names = [*STATICS, *layout.variables, *layout.facts]
    estimates = propensity[:, :-1], expected[:, :-1]
    return FirstChoices(treated, layout, regimens, given, names, covariates, outcome, *estimates)


def _row_of(first: FirstRegimen) -> int:
    """The last row before the choice."""
    return max((first.at - first.timeline.start) // timedelta(hours=1), 0)


def _covariates(timeline: Timeline, hour: int) -> Numbers:
    latest = last_known(timeline.inputs[: hour + 1])[-1]
    return np.concatenate([timeline.static, latest, timeline.facts[hour]]).astype(float)


def _by_drug(timeline: Timeline, hour: int) -> Numbers:
    return np.array([timeline.cover[hour], timeline.earlier[hour], timeline.chance[hour]], float)


def _outcome(timeline: Timeline, hour: int) -> float:
    last = hour + HORIZON
    if timeline.ending is Ending.DEATH and len(timeline) - 1 <= last:
        return WORST_SOFA
    sofa = np.where(np.isnan(timeline.outcomes), timeline.inputs[:, :1], timeline.outcomes)[:, :1]
    return float(last_known(sofa[: last + 1])[-1, 0])


def _standardised(values: Numbers) -> Numbers:
    masked = np.ma.masked_invalid(values)
    spread = masked.std(axis=0).filled(0)
    scaled = (masked - masked.mean(axis=0)) / np.where(spread > 1e-9, spread, 1)
    clipped: Numbers = scaled.filled(np.nan).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return clipped


def overlap(choices: FirstChoices) -> Json:
    return {
        "stays": len(choices.given),
        "rare_below": RARE,
        "is_the_models": False,
        "regimens": [
            {"regimen": "+".join(regimen)}
            | _of_regimen(choices.propensity[:, index], choices.given == index)
            for index, regimen in enumerate(choices.regimens)
        ],
    }


def balance(choices: FirstChoices) -> Json:
    """How far the stays given each regimen are from all stays, as they are and once weighted.

    In standard deviations, averaged over the regimens by their stays; the worst covariate first.
    """
    taken = choices.given[:, None] == np.arange(len(choices.regimens))
    inverse = taken / np.maximum(choices.propensity, _LEAST_PROPENSITY)
    rows = []
    for name, column in zip(choices.names, choices.covariates.T, strict=True):
        is_known = ~np.isnan(column)
        stays = taken[is_known].sum(axis=0)
        if stays.sum() < FEWEST_PATIENTS or not column[is_known].any():
            continue
        deviations = column[is_known] - column[is_known].mean()
        row = {"covariate": name, "known": plain(is_known.mean())}
        for stage, weights in (("before", taken[is_known]), ("after", inverse[is_known])):
            means = deviations @ weights / np.maximum(weights.sum(axis=0), 1)
            row[stage] = plain(np.average(np.abs(means), weights=stays))
        rows.append(row)
    return {"balanced_below": BALANCED, "covariates": sorted(rows, key=lambda row: -row["before"])}


def _of_regimen(propensity: Numbers, given: NDArray[np.bool_]) -> Json:
    weights = 1 / np.maximum(propensity[given], _LEAST_PROPENSITY)
    return {
        "given": int(given.sum()),
        "mean_propensity": plain(propensity.mean()),
        "share_rare": plain(np.mean(propensity < RARE)),
        # Kish's: what the stays given it are worth once weighted to stand for all stays.
        "effective_stays": plain(weights.sum() ** 2 / (weights**2).sum() if given.any() else 0),
        "histogram_given": _histogram(propensity[given]),
        "histogram_others": _histogram(propensity[~given]),
    }


def _histogram(propensity: Numbers) -> list[float] | None:
    if len(propensity) < FEWEST_PATIENTS:
        return None
    counts, _ = np.histogram(propensity.clip(0, 1), BINS, range=(0, 1))
    return list(plain(counts / len(propensity)))


def advice_value(choices: FirstChoices, advised: Mapping[int, Regimen], seed: int) -> Json:
    """`advised` is by row. No advice, or one that such patients were rarely given, is left out."""
    places = {drugs: index for index, drugs in enumerate(choices.regimens)}
    arms = {row: places.get(arm_of(drugs, choices.layout)) for row, drugs in advised.items()}
    supported = {
        row: arm
        for row, arm in arms.items()
        if arm is not None and choices.propensity[row, arm] >= RARE
    }
    rows, arm = (np.array(list(part), int) for part in (supported, supported.values()))
    observed, expected = choices.outcome[rows], choices.expected[rows, arm]
    agreed = choices.given[rows] == arm
    under_advice = expected + agreed / choices.propensity[rows, arm] * (observed - expected)
    subjects = np.array([choices.stays[row].timeline.subject_id for row in rows])
    counts = {
        "stays": len(advised),
        "unanswered": sum(not drugs for drugs in advised.values()),
        "supported": len(rows),
        "agreed": int(agreed.sum()),
    }
    if min(len(set(subjects[side])) for side in (agreed, ~agreed)) < FEWEST_PATIENTS:
        return counts | {"difference": None}
    columns = {"given": observed, "advice": under_advice, "change": under_advice - observed}
    bootstrap = Bootstrap(subjects, columns, seed)
    difference = bootstrap.mean("change")
    # Only the stays whose regimen would change can be confounded, so the effect is scaled to them.
    scale = float(observed.std() * (1 - agreed.mean()))
    ends = difference["low"], difference["high"]
    nearest = 0 if None in ends or ends[0] <= 0 <= ends[1] else min(ends, key=abs)
    return counts | {
        "given": bootstrap.mean("given"),
        "advice": bootstrap.mean("advice"),
        "difference": difference,
        "e_value": plain(e_value(difference["value"] / scale)) if scale else None,
        "e_value_of_interval": plain(e_value(nearest / scale)) if scale else None,
    }


def e_value(deviations: float) -> float:
    """The risk ratio that a hidden cause needs, with both choice and outcome, to explain this."""
    ratio = exp(_LOG_RATIO_PER_DEVIATION * abs(deviations))
    return ratio + sqrt(ratio * (ratio - 1))
