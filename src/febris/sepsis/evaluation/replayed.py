"""The advice at each review of a stay, beside what was given."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from febris.events.record import Record
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.evaluation.bootstrap import FEWEST_PATIENTS, Bootstrap, Json
from febris.sepsis.forecaster import Forecaster
from febris.sepsis.unit.reviews import Review, replay

NONE, OTHER = "none", "other"


class Replayed(NamedTuple):
    """What is kept of a review, which itself holds the patient's record."""

    patient: int
    is_first: bool
    trigger: str
    given: str
    advised: str
    rules_against_given: frozenset[str]
    alerts: frozenset[str]
    gain: float  # NaN unless a regimen was advised and one was given

    @classmethod
    def of(cls, review: Review, patient: int, is_first: bool) -> Self:
        advice = review.advice
        given = advice.appraisals.get(review.given)
        if review.other_given:
            given = None  # The forecast and the rules say nothing of what else is running.
        unlisted = OTHER if review.given or review.other_given else NONE
        return cls(
            patient,
            is_first,
            str(review.trigger),
            "+".join(given.drugs) if given else unlisted,
            "+".join(advice.recommended or [NONE]),
            frozenset(reason.rule for reason in given.reasons) if given else frozenset(),
            frozenset(alert.kind for alert in advice.alerts),
            review.gain if given and review.gain is not None else np.nan,
        )


def replayed(
    record: Record, patient: int, model: Forecaster | None, rates: Antibiogram
) -> Iterator[Replayed]:
    stays = set()
    for review in replay(record, model, antibiogram=rates):
        stay = review.advice.situation.stay.stay_id
        yield Replayed.of(review, patient, is_first=stay not in stays)
        stays.add(stay)


def summarise(reviews: Sequence[Replayed], seed: int) -> Json:
    patients = len({review.patient for review in reviews})
    counts = {"patients": patients, "reviews": len(reviews)}
    if patients < FEWEST_PATIENTS:
        return counts | {"first": None, "later": None}
    return counts | {
        "first": _compare([review for review in reviews if review.is_first], seed),
        "later": _compare([review for review in reviews if not review.is_first], seed),
        "triggers": _tally(review.trigger for review in reviews),
        "alerts": _tally(kind for review in reviews for kind in review.alerts),
        "rules_against_given": _tally(
            rule for review in reviews for rule in review.rules_against_given
        ),
    }


def _tally(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(sorted(names)).most_common())


def _compare(reviews: Sequence[Replayed], seed: int) -> Json | None:
    columns = {
        "agreed": np.array([review.advised == review.given != NONE for review in reviews]),
        "excluded": np.array([bool(review.rules_against_given) for review in reviews]),
        "unanswered": np.array([review.advised == NONE for review in reviews]),
    }
    patient = np.array([review.patient for review in reviews], int)
    bootstrap = Bootstrap(patient, columns, seed)
    if bootstrap.patients < FEWEST_PATIENTS:
        return None
    gain = np.array([review.gain for review in reviews])
    is_known = ~np.isnan(gain)
    gains = Bootstrap(patient[is_known], {"gain": gain[is_known]}, seed)
    return {
        "reviews": len(reviews),
        "given_then_advised": {
            given: _tally(review.advised for review in reviews if review.given == given)
            for given in sorted({review.given for review in reviews})
        },
        "advised_what_was_given": bootstrap.mean("agreed"),
        "given_was_excluded": bootstrap.mean("excluded"),
        "no_recommendation": bootstrap.mean("unanswered"),
        "gain_by_the_models_own_estimate": (
            gains.mean("gain") if gains.patients >= FEWEST_PATIENTS else None
        ),
    }
