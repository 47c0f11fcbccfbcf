"""Whose advice changes between two sets of rules, as when a pharmacist has edited the tables."""

from typing import Any, NamedTuple

from febris.sepsis.advice.answer import Advice
from febris.sepsis.advice.decision import Brief, Decision, advise_batch, snapshot_of
from febris.sepsis.situation.warnings import Alert
from febris.sepsis.unit.patients import Case
from febris.sepsis.unit.reviews import reviews_of_case

_COMPARED = ("action", "recommended", "stop", "also_give", "course_ends")


class Difference(NamedTuple):
    """One review, under the earlier rules and under the edited ones."""

    before: Advice
    after: Advice

    @property
    def changed(self) -> list[str]:
        """The parts of the answer that differ. A change of wording alone is none."""
        names = [one for one in _COMPARED if getattr(self.before, one) != getattr(self.after, one)]
        if not names and _amounts(self.before) != _amounts(self.after):
            names.append("doses")
        return [*names, "alerts"] if self.new_alerts or self.ended_alerts else names

    @property
    def new_alerts(self) -> list[Alert]:
        return _only_in(self.after, self.before)

    @property
    def ended_alerts(self) -> list[Alert]:
        return _only_in(self.before, self.after)

    def to_json(self) -> dict[str, Any]:
        shown = (*_COMPARED, "doses", "headline", "summary", "alerts")
        before, after = self.before.to_json(), self.after.to_json()
        return {name: after[name] for name in ("subject_id", "stay_id", "at")} | {
            "changed": self.changed,
            "before": {name: before[name] for name in shown},
            "after": {name: after[name] for name in shown},
        }


def compared_reviews(before: Case, after: Case, brief: Brief) -> list[Difference]:
    """One patient as each set of rules reads them, at every review that either calls for."""
    sides = [
        {review.advice.at: review.advice for review in reviews_of_case(case, brief)}
        for case in (before, after)
    ]
    times = sorted({*sides[0], *sides[1]})
    for case, advices in zip((before, after), sides, strict=True):
        missing = [at for at in times if at not in advices]
        decisions = (Decision(snapshot_of(case.record, at, brief.model), brief) for at in missing)
        advices.update(zip(missing, advise_batch(decisions, brief.model), strict=True))
    return [Difference(sides[0][at], sides[1][at]) for at in times]


def _amounts(advice: Advice) -> list[object]:
    return [(dose.first_mg, dose.regimen) for dose in advice.doses]


def _only_in(advice: Advice, other: Advice) -> list[Alert]:
    known = {(alert.kind, alert.rule, alert.urgency) for alert in other.alerts}
    return [one for one in advice.alerts if (one.kind, one.rule, one.urgency) not in known]
