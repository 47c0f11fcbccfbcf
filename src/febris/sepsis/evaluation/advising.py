"""All the advice that an evaluation asks for, by rates that have seen nothing of the patient."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from febris.display.console import sparing_the_others
from febris.events.record import Record, RecordShard
from febris.events.vocabulary.drugs import is_antibacterial
from febris.io.workers import Workers
from febris.sepsis.advice.decision import Brief, decide, snapshot_of
from febris.sepsis.antibiogram import Antibiogram, Episode, antibiogram_from
from febris.sepsis.cohort import Cohort
from febris.sepsis.evaluation.bootstrap import FOLDS, Json, folds_of
from febris.sepsis.evaluation.onsets import Onset
from febris.sepsis.evaluation.replayed import Replayed, replayed
from febris.sepsis.evaluation.rivals import Policy
from febris.sepsis.evaluation.seen_cover import ADVICE, CoverTrial, cover_trial
from febris.sepsis.forecaster import Forecaster, Regimen

_SHARD_PATIENTS = 16


class UnseenRates:
    """Learned from the other folds of patients or, with `split`, from before that date."""

    def __init__(
        self,
        cohort: Cohort,
        onsets: Sequence[Onset],
        episodes: Sequence[Episode],
        split: datetime | None,
        seed: int,
        workers: Workers,
    ) -> None:
        self._split = split
        subjects = {onset.stay.subject_id for onset in onsets}
        if split:
            later = {onset.stay.subject_id for onset in onsets if onset.stay.time_zero >= split}
            self._fold_of = dict.fromkeys(subjects, 0)
            lessons = [
                [one for one in episodes if one.time < split and one.subject_id not in later]
            ]
        else:
            self._fold_of = folds_of(subjects, seed)
            lessons = [
                [one for one in episodes if self._fold_of.get(one.subject_id) != fold]
                for fold in range(FOLDS)
            ]
        self._infections = min(map(len, lessons))
        learn = partial(
            antibiogram_from, site=cohort.site, source=cohort.source, simulated=cohort.simulated
        )
        self._rates = list(workers.map(learn, lessons))

    def is_tested(self, time_zero: datetime) -> bool:
        return self._split is None or time_zero >= self._split

    def of(self, subject: str) -> Antibiogram:
        return self._rates[self._fold_of[subject]]

    def summary(self) -> Json:
        return {
            "folds": None if self._split else FOLDS,
            "split_date": self._split.date().isoformat() if self._split else None,
            "infections": self._infections,
        }


@dataclass
class Questions:
    """What is asked about one patient."""

    cultured: list[Onset] = field(default_factory=list)  # stays whose cover is judged
    first_choices: dict[int, datetime] = field(default_factory=dict)  # by row of the choices
    replay_place: int | None = None  # among the patients who are replayed
    has_forecast: bool = False


@dataclass
class Answers:
    trials: list[CoverTrial] = field(default_factory=list)
    advised: dict[int, Regimen] = field(default_factory=dict)  # by row of the first choices
    reviews: list[Replayed] = field(default_factory=list)


@dataclass(frozen=True)
class Adviser:
    rates: UnseenRates
    fixed: Sequence[Regimen]
    model: Forecaster | None
    policies: Mapping[str, Policy]

    def answers(
        self, cohort: Cohort, questions: Mapping[str, Questions], workers: Workers
    ) -> Answers:
        # A user's own policy may keep state, so it stays in this process.
        each_shard = map if self.policies else workers.map
        whole = Answers()
        for part in each_shard(self.of_shard, _asked(cohort, questions)):
            whole.trials += part.trials
            whole.advised |= part.advised
            whole.reviews += part.reviews
        return whole

    def of_shard(self, asked: tuple[RecordShard, Mapping[str, Questions]]) -> Answers:
        (shard, questions), answers = asked, Answers()
        for record in (one for one in shard if one.subject_id in questions):
            own = questions[record.subject_id]
            answers.advised |= dict.fromkeys(own.first_choices, ())  # Counted as missing advice.
            # A fault in a user's own policy is theirs to see.
            with nullcontext() if self.policies else sparing_the_others(record.subject_id):
                self._answer(record, own, answers)
        return answers

    def _answer(self, record: Record, asked: Questions, answers: Answers) -> None:
        rates, model = self.rates.of(record.subject_id), self.model if asked.has_forecast else None
        advised = {}  # by time, since a first choice is often at time zero
        for onset in asked.cultured:
            trial = cover_trial(record, onset, rates, self.fixed, model, self.policies)
            answers.trials.append(trial)
            advised[onset.stay.time_zero] = trial.regimens["advice_forecast" if model else ADVICE]
        for row, at in asked.first_choices.items():
            if at not in advised:
                outcome = decide(snapshot_of(record, at, model), Brief(model, rates))
                advised[at] = outcome.recommended or ()
            answers.advised[row] = tuple(d for d in advised[at] if is_antibacterial(d, record.site))
        if asked.replay_place is not None:
            answers.reviews += replayed(record, asked.replay_place, model, rates)


def _asked(
    cohort: Cohort, questions: Mapping[str, Questions]
) -> Iterator[tuple[RecordShard, Mapping[str, Questions]]]:
    for shard in cohort.shards(size=_SHARD_PATIENTS):
        if own := {one: questions[one] for one in shard.subjects if one in questions}:
            yield shard, own
