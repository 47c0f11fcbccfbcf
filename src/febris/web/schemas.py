"""What the REST API and the pages take, and the answers' main fields for `/openapi.json`."""

from typing import Annotated, Any, Required, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator, with_config
from typing_extensions import TypedDict

from febris.events.checking.columns import COLUMNS

# A misspelt field that was passed over could change the answer unnoticed.
_STRICT = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)
# One row of the events table, whose columns are declared there.
_CELLS: Any = dict.fromkeys(COLUMNS, str | None) | {"numeric_value": float | str | None}
_CELLS |= dict.fromkeys(("subject_id", "code"), Required[str])
_Row = with_config(_STRICT)(TypedDict("EventRow", _CELLS, total=False))  # type: ignore[operator]
_Rows = list[_Row]  # type: ignore[valid-type]


class Question(BaseModel):
    model_config = _STRICT


class RecordQuestion(Question):
    events: _Rows | None = Field(None, description="Rows of the events table.")
    fhir: dict[str, Any] | None = Field(None, description="A FHIR R4 Bundle, instead of events.")
    subject_id: str | None = Field(None, description="Which patient, if there are several.")
    at: str | None = Field(None, description="The time to judge at; by default the record's last.")

    @model_validator(mode="after")
    def _has_one_record(self) -> Self:
        if self.events is not None and self.fhir is not None:
            raise ValueError("send events or fhir, not both")
        return self


class SepsisQuestion(RecordQuestion):
    drugs: list[str] | None = Field(None, max_length=200, description="Advise only these drugs.")
    regimens: list[Annotated[list[str], Field(max_length=10)]] = Field(
        [], max_length=50, description="Regimens to assess and list as well."
    )


class Findings(Question):
    codes: list[str] = Field(
        [], max_length=5000, description="ICD-10, ICD-9-CM, SNOMED CT or HPO codes."
    )
    present: list[str] = Field([], max_length=500, description="Findings that the child has.")
    absent: list[str] = Field([], max_length=500, description="Findings that were ruled out.")
    age: float | None = Field(None, description="In years.")
    results: dict[str, float | str] = Field({}, description="Test results, in febris's units.")


class ImmuneQuestion(Findings, RecordQuestion):
    pass


class Refusal(BaseModel):
    detail: str


class _Answer(BaseModel):
    model_config = ConfigDict(extra="allow")


class AnswerAlert(_Answer):
    kind: str
    message: str


class ScoredCategory(_Answer):
    category: str
    score: float
    baseline: float
    first_tests: list[str]


class WeighedFinding(_Answer):
    finding: str
    label: str
    sources: Annotated[list[str], Field(alias="from")]
    likelihood_ratio: float


class RankedGene(_Answer):
    gene: str
    diseases: list[str]
    score: float


class ImmuneAssessment(_Answer):
    subject_id: str | None
    headline: str
    risk: float = Field(ge=0, le=1)
    flagged: bool
    threshold: float
    categories: list[ScoredCategory]
    top: list[str]
    findings: list[WeighedFinding]
    genes: list[RankedGene]
    alerts: list[AnswerAlert]
    caveat: str


class KnownFinding(_Answer):
    finding: str
    label: str
    group: str
    codes: list[str]
    likelihood_ratio: float
    source: str


class ImmuneNetwork(_Answer):
    origin: str
    prior: float
    threshold: float
    tests: list[str]
    findings: list[KnownFinding]


class Status(BaseModel):
    version: str
    model: dict[str, Any] | None = Field(description="What the sepsis model was trained on.")
    network: str
