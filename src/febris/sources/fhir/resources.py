"""The parts of FHIR R4 that febris reads. Every other field is passed over."""

import re
from typing import Any, Literal

from msgspec import Raw, Struct, field

from febris.sources.fhir.moments import DateTime

_PARTIAL_CODES = ("suppressed", "incomplete", "too-costly", "forbidden", "security", "timeout")
_PARTIAL_WORDS = re.compile(
    r"(?i)suppress|withh[eo]ld|not be returned|not authori[sz]ed|truncat|(entire|complete) record"
    r"|filtered|restricted|incomplete|partial"
)


class Element(Struct, frozen=True, rename="camel", gc=False):
    pass


class Coding(Element, frozen=True):
    system: str = ""
    code: str = ""
    display: str = ""


class Concept(Element, frozen=True):
    coding: tuple[Coding, ...] = ()
    text: str = ""

    def __bool__(self) -> bool:
        return bool(self.coding or self.text)

    def has(self, *codes: str) -> bool:
        return any(coding.code in codes for coding in self.coding)

    def is_from(self, system_ending: str) -> bool:
        return any(coding.system.endswith(system_ending) for coding in self.coding)


class Identifier(Element, frozen=True):
    system: str = ""
    value: str = ""


class Reference(Element, frozen=True):
    reference: str = ""
    display: str = ""
    identifier: Identifier | None = None

    @property
    def id(self) -> str:
        """That in `Patient/7`, `https://ehr/fhir/Patient/7/_history/2` or `urn:uuid:7`."""
        return self.reference.partition("/_history/")[0].rpartition("/")[2].rpartition(":")[2]

    @property
    def logical(self) -> Identifier | None:
        """The identifier that it names in place of an id, as `Patient?identifier=mrn|7` does."""
        if searched := self.reference.partition("?identifier=")[2]:
            system, _, value = searched.rpartition("|")
            return Identifier(system, value)
        return None if self.reference else self.identifier


class Period(Element, frozen=True):
    start: DateTime | None = None
    end: DateTime | None = None


class Quantity(Element, frozen=True):
    value: float | None = None
    comparator: Literal["", "<", "<=", ">=", ">", "=", "≤", "≥"] = ""
    unit: str = ""
    code: str = ""


class Ratio(Element, frozen=True):
    numerator: Quantity = Quantity()
    denominator: Quantity = Quantity()


class ValueRange(Element, frozen=True):
    low: Quantity = Quantity()
    high: Quantity = Quantity()


class Annotation(Element, frozen=True):
    text: str = ""


class Attachment(Element, frozen=True):
    content_type: str = ""
    data: str = ""


class Metadata(Element, frozen=True):
    security: tuple[Coding, ...] = ()
    last_updated: DateTime | None = None


class Repeat(Element, frozen=True):
    bounds_period: Period = Period()
    bounds_duration: Quantity = Quantity()
    count: int | None = None
    frequency: int = 1
    period: float | None = None
    period_unit: str = ""


class Timing(Element, frozen=True):
    event: tuple[DateTime, ...] = ()
    repeat: Repeat = Repeat()
    code: Concept = Concept()


class Link(Element, frozen=True):
    """One of a Bundle's links, or an extension."""

    url: str = ""
    relation: str = ""


class Rated(Element, frozen=True):
    dose_quantity: Quantity = Quantity()
    rate_quantity: Quantity = Quantity()
    rate_ratio: Ratio | None = None

    @property
    def rate(self) -> Quantity:
        if self.rate_ratio is None:
            return self.rate_quantity
        amount, per = self.rate_ratio.numerator, self.rate_ratio.denominator
        if amount.value is None or per.value == 0:
            return Quantity()
        unit = f"{amount.code or amount.unit}/{per.code or per.unit}"
        return Quantity(amount.value / (per.value or 1), code=unit)


class Dosage(Rated, frozen=True):
    """That of an order, or of a dose."""

    text: str = ""
    route: Concept = Concept()
    method: Concept = Concept()
    timing: Timing = Timing()
    extension: tuple[Link, ...] = ()  # R5's `asNeededFor` comes as one
    as_needed_boolean: bool = False
    as_needed_codeable_concept: Concept = Concept()
    dose: Quantity = Quantity()
    dose_and_rate: tuple[Rated, ...] = ()


_CONCEPT, _REFERENCE, _PERIOD, _QUANTITY = Concept(), Reference(), Period(), Quantity()


class Resource(Struct, rename="camel", gc=False):
    resource_type: str = ""
    id: str = ""
    status: str = ""
    subject: Reference = _REFERENCE
    contained: Any = None
    # These two are filled in by febris. No field of FHIR has such a name.
    place: str = field(default="", name="#place")  # in the input, for messages
    patient_id: str = field(default="", name="#patient")

    @property
    def key(self) -> str:
        return f"{self.resource_type}/{self.id}"


class Malformed(Resource):
    """Stands for a resource that is not valid."""

    complaint: str = ""


class Identified(Resource):
    identifier: tuple[Identifier, ...] = ()


class Patient(Identified):
    meta: Metadata = Metadata()
    gender: str = ""
    birth_date: DateTime | None = None
    deceased_boolean: bool = False
    deceased_date_time: DateTime | None = None


class Location(Identified):
    name: str = ""
    alias: tuple[str, ...] = ()
    type: tuple[Concept, ...] = ()
    part_of: Reference = _REFERENCE


class Visit(Element, frozen=True):
    location: Reference = _REFERENCE
    status: str = ""
    period: Period = _PERIOD


class Encounter(Identified):
    class_: Coding = field(default=Coding(), name="class")
    type: tuple[Concept, ...] = ()
    service_type: Concept = _CONCEPT
    period: Period = _PERIOD
    location: tuple[Visit, ...] = ()
    part_of: Reference = _REFERENCE


class Condition(Resource):
    code: Concept = _CONCEPT
    clinical_status: Concept = _CONCEPT
    verification_status: Concept = _CONCEPT
    onset_date_time: DateTime | None = None
    onset_period: Period = _PERIOD
    abatement_date_time: DateTime | None = None
    abatement_period: Period = _PERIOD
    recorded_date: DateTime | None = None
    encounter: Reference = _REFERENCE


class FamilyMemberHistory(Resource):
    subject: Reference = field(default=_REFERENCE, name="patient")
    date: DateTime | None = None
    condition: tuple[Condition, ...] = ()


class Flag(Resource):
    code: Concept = _CONCEPT
    period: Period = _PERIOD


class AllergicReaction(Element, frozen=True):
    substance: Concept = _CONCEPT
    manifestation: tuple[Concept, ...] = ()
    description: str = ""
    severity: str = ""
    note: tuple[Annotation, ...] = ()


class AllergyIntolerance(Resource):
    subject: Reference = field(default=_REFERENCE, name="patient")
    code: Concept = _CONCEPT
    type: str = ""
    category: tuple[str, ...] = ()
    criticality: str = ""
    clinical_status: Concept = _CONCEPT
    verification_status: Concept = _CONCEPT
    recorded_date: DateTime | None = None
    reaction: tuple[AllergicReaction, ...] = ()
    note: tuple[Annotation, ...] = ()


class SuspectEntity(Element, frozen=True):
    instance: Reference = _REFERENCE


class AdverseEvent(Resource):
    actuality: str = ""
    event: Concept = _CONCEPT
    date: DateTime | None = None
    suspect_entity: tuple[SuspectEntity, ...] = ()


class Procedure(Resource):
    code: Concept = _CONCEPT
    performed_date_time: DateTime | None = None
    performed_period: Period = _PERIOD


class SpecimenCollection(Element, frozen=True):
    collected_date_time: DateTime | None = None
    collected_period: Period = _PERIOD
    body_site: Concept = _CONCEPT


class Specimen(Resource):
    type: Concept = _CONCEPT
    collection: SpecimenCollection = SpecimenCollection()


class Observation(Resource):
    code: Concept = _CONCEPT
    category: tuple[Concept, ...] = ()
    effective_date_time: DateTime | None = None
    effective_instant: DateTime | None = None
    effective_period: Period = _PERIOD
    issued: DateTime | None = None
    value_quantity: Quantity = _QUANTITY
    value_integer: int | None = None
    value_boolean: bool | None = None
    value_string: str = ""
    value_codeable_concept: Concept = _CONCEPT
    value_range: ValueRange | None = None
    value_ratio: Ratio | None = None
    data_absent_reason: Concept = _CONCEPT
    interpretation: tuple[Concept, ...] = ()
    note: tuple[Annotation, ...] = ()
    body_site: Concept = _CONCEPT
    specimen: Reference = _REFERENCE
    component: tuple["Observation", ...] = ()
    has_member: tuple[Reference, ...] = ()
    derived_from: tuple[Reference, ...] = ()
    focus: tuple[Reference, ...] = ()

    @property
    def effective(self) -> str | None:
        """A volume collected over a period belongs to the period's end."""
        period = self.effective_period
        return self.effective_date_time or self.effective_instant or period.end or period.start


class DiagnosticReport(Observation):
    """It is read as an Observation whose members are its results."""

    specimen: Reference = field(default=_REFERENCE, name="#specimen")  # the first of them
    specimens: tuple[Reference, ...] = field(default=(), name="specimen")
    has_member: tuple[Reference, ...] = field(default=(), name="result")
    conclusion: str = ""
    conclusion_code: tuple[Concept, ...] = ()
    presented_form: tuple[Attachment, ...] = ()


class Ingredient(Element, frozen=True):
    item_codeable_concept: Concept = _CONCEPT
    item_reference: Reference = _REFERENCE


class Medication(Identified):
    code: Concept = _CONCEPT
    form: Concept = _CONCEPT
    ingredient: tuple[Ingredient, ...] = ()


class Substance(Medication):
    """Only its code is read."""


class MedicationUse(Resource):
    medication_codeable_concept: Concept = _CONCEPT
    medication_reference: Reference = _REFERENCE
    effective_date_time: DateTime | None = None
    effective_period: Period = _PERIOD
    dosage_instruction: tuple[Dosage, ...] = ()


class MedicationAdministration(MedicationUse):
    category: Concept = _CONCEPT
    request: Reference = _REFERENCE
    dosage: Dosage = Dosage()


class DispenseRequest(Element, frozen=True):
    validity_period: Period = _PERIOD
    expected_supply_duration: Quantity = _QUANTITY
    number_of_repeats_allowed: int = 0


class MedicationRequest(MedicationUse):
    meta: Metadata = Metadata()
    intent: str = "order"
    do_not_perform: bool = False
    authored_on: DateTime | None = None
    dispense_request: DispenseRequest = DispenseRequest()


class MedicationStatement(MedicationUse):
    date_asserted: DateTime | None = None
    dosage: tuple[Dosage, ...] = ()


class MedicationDispense(MedicationUse):
    when_handed_over: DateTime | None = None
    days_supply: Quantity = _QUANTITY


class OutcomeIssue(Element, frozen=True):
    severity: str = ""
    code: str = ""
    details: Concept = _CONCEPT
    diagnostics: str = ""


class OperationOutcome(Resource):
    """What a server says of its own answer to a search."""

    issue: tuple[OutcomeIssue, ...] = ()

    @property
    def has_failed(self) -> bool:
        return any(issue.severity not in ("information", "warning") for issue in self.issue)

    @property
    def warnings_of_gaps(self) -> list[str]:
        """The words of each warning that results were held back. "No results" is none."""
        warnings = []
        for issue in self.issue:
            displays = (f"{coding.code} {coding.display}" for coding in issue.details.coding)
            words = " ".join((issue.details.text, issue.diagnostics, *displays))
            if issue.code in _PARTIAL_CODES or _PARTIAL_WORDS.search(words):
                warnings.append(words)
        return warnings


class BundleEntry(Element, frozen=True):
    full_url: str | None = None
    resource: Raw = field(default_factory=Raw)


class Page(Element, frozen=True):
    """The answer to a search. Its resources stay text until their type is known."""

    resource_type: str
    total: int = 0
    link: tuple[Link, ...] = ()
    entry: tuple[BundleEntry, ...] | None = None


# Each kind comes after those that it needs.
MODELS: dict[str, type[Resource]] = {
    model.__name__: model
    for model in (
        *(Patient, Location, Encounter, Specimen),
        *(Substance, Medication, MedicationRequest, MedicationAdministration),
        *(MedicationStatement, MedicationDispense),
        *(Condition, FamilyMemberHistory, Flag, AllergyIntolerance, AdverseEvent, Procedure),
        *(DiagnosticReport, Observation, OperationOutcome),
    )
}
ORDER = {name: place for place, name in enumerate(MODELS)}
