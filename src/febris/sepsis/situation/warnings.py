"""The two ways to warn: an alert about the patient, and a reason against a drug or a regimen."""

from dataclasses import dataclass
from enum import StrEnum

FORECAST, INTERACTION = "forecast_", "interaction_"  # Each starts the rule of such a reason.
POSSIBLE = "possible_"  # And this, of a forecast injury that only warns.
# In the order in which alerts of one urgency are shown.
_TITLES = {
    "no_adequate_regimen": "No adequate regimen",
    "uncovered_pathogen": "Pathogen not covered",
    "allergy": "Allergy",
    "specialist": "Ask a specialist",
    "side_effect": "Side effect",
    "interaction": "Interaction",
    "dose": "Dose",
    "treatment_failure": "Treatment may be failing",
    "child": "Child",
    "stay_ended": "Stay has ended",
    "shock": "Possible shock",
    "unmet_need": "Not covered",
    "bloodstream_steps": "Next steps",
    "non_bacterial": "Not bacterial",
    "duration": "Length of treatment",
    "de_escalate": "De-escalate",
    "missing_data": "Missing data",
    "low_support": "Little evidence",
}
_PLACES = {kind: place for place, kind in enumerate(_TITLES)}


class Urgency(StrEnum):
    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


URGENCIES = tuple(Urgency)  # the most urgent first


@dataclass(frozen=True)
class Reason:
    """Why a regimen is excluded, or calls for care."""

    rule: str
    message: str
    source: str
    value: float | str | None = None  # what triggered it
    drug: str | None = None  # set when the reason holds for this drug in any regimen

    @property
    def is_allergy(self) -> bool:
        return self.rule.startswith("allergy")

    @property
    def is_forecast(self) -> bool:
        return self.rule.startswith(FORECAST)

    @property
    def is_interaction(self) -> bool:
        return self.rule.startswith(INTERACTION)


@dataclass(frozen=True)
class Alert:
    kind: str
    urgency: Urgency
    message: str
    source: str | None = None
    rule: str = ""  # the row that raised it and what it is about, for as long as it stands

    @property
    def title(self) -> str:
        return _TITLES.get(self.kind) or self.kind.replace("_", " ").capitalize()

    @property
    def rank(self) -> tuple[int, int]:
        return URGENCIES.index(self.urgency), _PLACES.get(self.kind, _PLACES["unmet_need"])
