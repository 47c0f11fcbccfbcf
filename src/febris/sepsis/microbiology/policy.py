"""The spans and switches of the advice, from `policy.csv`."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, lru_cache
from typing import Annotated

from msgspec import Meta

from febris.io.typed import Amount, Share
from febris.sepsis.microbiology.drug_cells import DrugsOrClasses
from febris.sepsis.timeline import HORIZON
from febris.site import Site

_Hours = Annotated[float, Meta(ge=0, le=876_600)]  # Spans over a century overflow dates.
_Days = Annotated[float, Meta(ge=0, le=36_525)]
_Horizon = Annotated[int, Meta(ge=1, le=HORIZON)]


@dataclass(frozen=True)
class Policy:
    """The rows of `policy.csv`, which says what each means."""

    first_review_hours: _Horizon
    later_review_hours: _Horizon
    count_deaths: bool
    lookback_hours: _Hours
    same_infection_hours: _Hours
    intermediate_covers: bool
    de_escalation_hours: _Hours
    de_escalation_points: Amount
    pair_hours: _Hours
    few_patients: Amount
    few_regimen_patients: Amount
    rare_propensity: Amount
    cover_target: Share
    shock_cover_target: Share
    published_allowance: Share
    cover_slack: Share
    poor_cover: Share
    little_added_cover: Share
    rare_resistance: Share
    likely_injury: Share
    possible_injury: Share
    least_gain: Amount
    usual_gain: Annotated[float, Meta(gt=0)]
    failure_hours: _Hours
    failure_points: Amount
    failure_alone_points: Amount
    culture_hours: _Hours
    history_days: _Days
    course_days: _Days
    mild_oliguria: Amount
    least_harmful_creatinine: Amount
    colitis_drugs: DrugsOrClasses
    alerting_pairs: frozenset[str]
    left_alone: DrugsOrClasses
    oral_drugs: DrugsOrClasses
    restricted_drugs: DrugsOrClasses

    @staticmethod
    @lru_cache(maxsize=16)
    def of(site: Site) -> "Policy":
        return site.settings("policy", Policy)

    @cached_property
    def first_review(self) -> timedelta:
        return timedelta(hours=self.first_review_hours)

    @cached_property
    def later_review(self) -> timedelta:
        return timedelta(hours=self.later_review_hours)

    @cached_property
    def lookback(self) -> timedelta:
        return timedelta(hours=self.lookback_hours)

    @cached_property
    def same_infection(self) -> timedelta:
        return timedelta(hours=self.same_infection_hours)

    @cached_property
    def history(self) -> timedelta:
        return timedelta(days=self.history_days)
