"""What a CDS client sends, as CDS Hooks 2.0.1 defines it. Other fields are passed over."""

from typing import Any, Literal, Self, TypedDict

import msgspec
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from febris.errors import InputError

Json = dict[str, Any]


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class CallContext(_Message):
    # The characters of a FHIR id, so that it can stand in a query. Some systems pass 64 of them.
    patient_id: str = Field(pattern=r"^[A-Za-z0-9_-][A-Za-z0-9._-]*$", max_length=256)
    user_id: str | None = None
    draft_orders: Json | None = None


class FhirAuthorization(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")


class Call(_Message):
    hook: str
    hook_instance: str = Field(min_length=1)
    context: CallContext
    prefetch: dict[str, Any] | None = None  # each as JSON text, as `decode` leaves it
    fhir_server: str | None = None
    fhir_authorization: FhirAuthorization | None = None

    @staticmethod
    def decode(body: bytes, name: str) -> Json:
        """A long stay is megabytes, which need not become dictionaries before they are read."""
        try:
            return dict(msgspec.json.decode(body, type=_CallFields))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not a CDS Hooks call in JSON: {error}.") from None

    @model_validator(mode="after")
    def _authorization_has_a_server(self) -> Self:
        if self.fhir_authorization and not self.fhir_server:
            raise ValueError("fhirAuthorization requires fhirServer")
        return self


_FIELDS: Any = dict.fromkeys(map(to_camel, Call.model_fields), Any)
_FIELDS["prefetch"] = dict[str, msgspec.Raw] | None
_CallFields = TypedDict("_CallFields", _FIELDS, total=False)  # type: ignore[misc]


class ReasonCoding(_Message):
    code: str


class OverrideReason(_Message):
    reason: ReasonCoding | None = None
    user_comment: str | None = None  # It may hold a patient's data, so only the log keeps it.


class Feedback(_Message):
    card: str
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: AwareDatetime
    accepted_suggestions: list[Json] | None = None
    override_reason: OverrideReason | None = None

    @model_validator(mode="after")
    def _acceptance_names_a_suggestion(self) -> Self:
        if self.outcome == "accepted" and not self.accepted_suggestions:
            raise ValueError("an accepted outcome requires acceptedSuggestions")
        return self

    @property
    def reason(self) -> str:
        override = self.override_reason
        return override.reason.code if override and override.reason else ""


class FeedbackCall(_Message):
    feedback: list[Feedback]
