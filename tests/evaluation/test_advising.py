"""An evaluation's advice is the same from a helper process as from this one."""

import pickle
from pathlib import Path
from types import SimpleNamespace

from febris.io.workers import helper_process
from febris.sepsis.cohort import Cohort
from febris.sepsis.evaluation import advising, onsets
from febris.sepsis.evaluation.advising import UnseenRates


def test_a_helper_answers_as_this_process_does():
    cohort = Cohort.open(Path(__file__).parents[1] / "stored" / "cohort-2")

    def answered(each_shard):
        workers = SimpleNamespace(map=each_shard)
        stays, episodes = onsets.onsets_of(cohort, cohort.stays(), workers)
        rates = UnseenRates(cohort, stays, episodes, None, 0, workers)
        adviser = advising.Adviser(rates, [], None, {})
        questions = {
            one.stay.subject_id: advising.Questions([one], {place: one.given_at}, place)
            for place, one in enumerate([one for one in stays if one.grew][:3])
        }
        answers = adviser.answers(cohort, questions, workers)
        reviews = [(one.advised, one.alerts) for one in answers.reviews]
        return [one.chance for one in answers.trials], answers.advised, reviews

    alone = answered(map)
    assert len(alone[0]) == 3
    with helper_process() as ask:
        assert answered(lambda job, shards: ask(pickle.dumps(job), list(shards))) == alone
