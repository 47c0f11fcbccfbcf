"""What is treating a patient, for how long, and whether they are getting better on it."""

from collections.abc import Collection
from datetime import datetime, timedelta
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from febris.sepsis.forecaster import Regimen
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.patient.chart import HOUR, moment_of
from febris.sepsis.patient.courses import Course, unbroken_run
from febris.sepsis.patient.history import Snapshot

_WEEK_HOURS = 168
# A derived score is the worst of 24 hours, so it climbs at first merely as results come in.
_FILLING_HOURS = 12


class Therapy:
    """The antimicrobials that treat more than the gut, by any route."""

    def __init__(
        self, patient: Snapshot, formulary: Formulary, without: Collection[str] = ()
    ) -> None:
        at, enteral = patient.moment, patient.enteral_courses
        absorbed = [course for course in enteral if formulary.details[course.drug].absorbed]
        courses = [one for one in (*patient.courses, *absorbed) if one.drug not in without]
        running: dict[str, Course] = {}
        for course in courses:  # If a drug runs by both routes, the IV course stands for it.
            if course.is_running(at):
                running.setdefault(course.drug, course)
        self.courses = sorted(courses, key=lambda course: course.start)
        self.running = [c for c in running.values() if not _is_replaced(c, patient, formulary)]
        self.gut_only = [one for one in enteral if one not in absorbed and one.is_running(at)]
        self.drugs: Regimen = formulary.in_order(course.drug for course in self.running)
        self.oral = frozenset(one.drug for one in self.running if one.route == "enteral")
        # Of the latest unbroken run of treatment, if it reaches into this stay.
        self.began: datetime | None = None
        self.ended: datetime | None = None  # None while it runs
        self.day: int | None = None  # 1 in its first 24 hours; it stops rising when the run ends
        run = unbroken_run(self.courses, at, patient.rules.therapy_gap_hours)
        if run and (self.running or run[1] >= patient.stay_start):
            self.began, self.ended = run[0], None if self.running else run[1]
            self.day = (run[1] - run[0]) // timedelta(days=1) + 1


def _is_replaced(course: Course, patient: Snapshot, formulary: Formulary) -> bool:
    """Whether a drug only seems to run, since its next dose might still come, while one that is
    never given with it has begun since its last."""
    if course.end is None or course.route == "enteral":
        return False
    last_dose = moment_of(patient.given()[course.drug][-1].start)
    return patient.hours_since(last_dose) >= patient.rules.shortest_dose_hours and any(
        other.start > last_dose and formulary.clashes(frozenset((course.drug, other.drug)))
        for other in patient.running_courses
    )


class SofaChange(NamedTuple):
    before: float
    now: float
    hours: int

    @property
    def points(self) -> float:
        return abs(self.now - self.before)


class Trend(NamedTuple):
    rise: SofaChange | None = None
    fall: SofaChange | None = None  # over the last two days, with no rebound
    has_improved: bool = False  # on the worst of this treatment's last week
    is_known: bool = False  # whether there is an earlier score to compare with


def trend_of(patient: Snapshot, began: datetime) -> Trend:
    """By SOFA, for a treatment that began then."""
    policy = patient.policy
    window = min(int(policy.de_escalation_hours), _WEEK_HOURS)
    treated = min(int(patient.hours_since(began)) + 1, _WEEK_HOURS)
    ago = np.arange(max(treated, window), -1, -1)
    scores = patient.sofa.at(patient.now - ago * HOUR, "observed")
    total = scores.total.tolist()
    before, now, filled_for = total, [total[-1]] * len(total), inf
    if patient.sofa.is_derived:
        # Organs that were not measured both times would fake a change.
        both = ~np.isnan(scores.organs + scores.organs[-1])
        before = np.where(both.any(axis=1), scores.organs.sum(axis=1, where=both), np.nan).tolist()
        now = np.where(both, scores.organs[-1], 0).sum(axis=1).tolist()
        filled_for = patient.hours_since(patient.admission) - _FILLING_HOURS
    # By hours ago, the oldest first.
    changes = {
        h: b - a for h, a, b in zip(ago.tolist(), before, now, strict=True) if not isnan(b - a)
    }
    if not (recent := {hours: change for hours, change in changes.items() if hours <= window}):
        return Trend()

    def since(hours: int) -> SofaChange:
        return SofaChange(before[-1 - hours], now[-1 - hours], hours)

    rising, falling = max(policy.failure_points, 1), max(policy.de_escalation_points, 1)
    # A rise counts from two days ago or from yesterday, unless the score has turned down since.
    on_treatment = [hours for hours in recent if hours <= min(treated, filled_for)]
    for hours in on_treatment[:1] + [window // 2] * (window // 2 in on_treatment):
        if recent[hours] >= rising and min(recent.values()) > -falling:
            return Trend(rise=since(hours), is_known=True)
    oldest = max(recent)
    has_fallen = recent[oldest] <= -falling and max(recent.values()) < falling
    best = min((change for hours, change in changes.items() if hours <= treated), default=0)
    is_better = best <= -falling or total[-1] < 2
    return Trend(None, since(oldest) if has_fallen else None, is_better, oldest >= _FILLING_HOURS)
