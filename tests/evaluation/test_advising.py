"""An evaluation's advice is the same from a helper process as from this one."""

from pathlib import Path

from febris.io import workers
from febris.sepsis.cohort import Cohort
from febris.sepsis.evaluation import advising, onsets
from febris.sepsis.evaluation.advising import UnseenRates


def test_a_helper_answers_as_this_process_does(monkeypatch):
    cohort = Cohort.open(Path(__file__).parents[1] / "stored" / "cohort-2")

    def answered():
        stays, episodes = onsets.onsets_of(cohort, cohort.stays())
        adviser = advising.Adviser(UnseenRates(cohort, stays, episodes, None, 0), [], None, {})
        questions = {
            one.stay.subject_id: advising.Questions([one], {place: one.given_at}, place)
            for place, one in enumerate([one for one in stays if one.grew][:3])
        }
        answers = adviser.answers(cohort, questions)
        reviews = [(one.advised, one.alerts) for one in answers.reviews]
        return [one.chance for one in answers.trials], answers.advised, reviews

    def in_a_helper(job, shards):
        with workers._helpers(job, 1) as submit:
            return [future.result(timeout=300) for future in list(map(submit, shards))]

    alone = answered()
    for module in (advising, onsets):
        monkeypatch.setattr(module, "map_shards", in_a_helper)
    assert len(alone[0]) == 3
    assert answered() == alone
