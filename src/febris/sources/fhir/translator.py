"""From a stream of FHIR documents to rows of the events table.

A resource gives rows, is of something that febris has no use for, or is named in an `unread` row.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from febris.display.prose import quoted, some_of
from febris.errors import InputError
from febris.site import Site
from febris.sources.fhir import documents, problems
from febris.sources.fhir import resources as fhir
from febris.sources.fhir.encounters import Wards
from febris.sources.fhir.laboratory import laboratory_rows
from febris.sources.fhir.links import Links, NotYetSeen, Row, doubt_row
from febris.sources.fhir.measurements import Measurements
from febris.sources.fhir.medications import DraftedOrder, Pharmacy, drafted_antibiotics
from febris.sources.fhir.moments import end_of, is_real, start_of
from febris.sources.fhir.result_trees import Forest

_VOID = ("entered-in-error", "cancelled", "not-done")
_REFERRED_TO = (fhir.Substance, fhir.Medication, fhir.Location, fhir.Specimen)
_NOBODYS = ("Medication", "Substance", "Location")
_NO_PATIENT = re.compile(r"\b(Group|Device|Location)/")
_WITHHELD = "the server says that it held back part of this record."


class Translator:
    """One reading. Given a `patient`, it refuses the resources of anyone else.

    Unless `strict`, a resource that is not valid is named in its patient's answer, and not refused.
    """

    def __init__(self, site: Site, patient: str | None = None, *, strict: bool = True) -> None:
        self._links = links = Links(site)
        self._measurements, self._forest = Measurements(links), Forest(links)
        self._pharmacy, self._wards = Pharmacy(links), Wards(links)
        self._patient, self._is_strict = patient, strict
        self._patients = {patient} if patient else set()
        self._subjects: dict[str, str] = {}  # by each plain reference that has been seen
        self._last_times: dict[str, str] = {}
        self._dead: dict[str, str | None] = {}  # with no date of death: their dates of birth
        self._other_types: Counter[str] = Counter()
        self.missing = links.missing
        # Each gives a resource's rows, or holds it until all have been seen.
        self._readers: dict[type, Callable[[Any], list[Row] | None]] = {
            **{kind: partial(read, links=links) for kind, read in problems.READERS.items()},
            fhir.Patient: self._patient_rows,
            fhir.Observation: self._observation_rows,
            fhir.DiagnosticReport: self._forest.hold_report,
            fhir.Encounter: self._wards.hold,
            fhir.MedicationAdministration: self._pharmacy.dose_rows,
            fhir.MedicationRequest: self._pharmacy.hold_order,
            fhir.MedicationStatement: self._pharmacy.hold_mention,
            fhir.MedicationDispense: self._pharmacy.hold_mention,
            fhir.Malformed: lambda resource: [_invalid(resource, resource.complaint)],
        }

    def parsed(self, document: Any, place: str) -> list[fhir.Resource]:
        """The resources of a Bundle or of a single one. Those of other types are counted."""
        return documents.parsed(document, place, self._other_types)

    def rows(self, parsed: Iterable[list[fhir.Resource]]) -> Iterator[Row]:
        last_times = self._last_times
        for row in self._rows(parsed):
            for name in ("time", "available_time"):
                if moment := row.get(name):
                    row[name] = moment = start_of(moment)
                    if moment > last_times.get(row["subject_id"], "") and is_real(moment):
                        last_times[row["subject_id"]] = moment
            yield row
        for subject, born in self._dead.items():
            # All that is known is that they lived until their last row.
            yield {"subject_id": subject, "code": "death", "time": last_times.get(subject, born)}

    def notes(self) -> tuple[str, ...]:
        notes = [f"Passed over {n:,} {what}." for what, n in self._links.passed_over.items()]
        if types := self._other_types:
            names = some_of([name for name, _ in types.most_common()])
            notes.append(f"Passed over {types.total():,} resources of other types: {names}.")
        return tuple(notes)

    def unused_tests(self) -> Counter[str]:
        """After `rows`: how many numbers were not used, by their name in a site's dictionary."""
        counts: Counter[str] = Counter()
        for concept, count in self._links.unused_tests.items():
            counts[self._measurements.dictionary_name(concept)] += count
        return counts

    def drafted_antibiotics(self, drafted: list[fhir.Resource]) -> Iterator[DraftedOrder]:
        """After `rows`: each systemic antibiotic among these orders."""
        for order in drafted:
            if isinstance(order, fhir.Medication):
                self._links.keep(order)
            elif isinstance(order, fhir.Malformed):
                raise _refusal(order)
            elif isinstance(order, fhir.MedicationRequest):
                self._subject_of(order)
                if order.status not in (*_VOID, "stopped") and not order.do_not_perform:
                    yield from drafted_antibiotics(order, self._links)

    def _subject_of(self, resource: fhir.Resource) -> str:
        """Empty if nothing tells whose it is."""
        reference = resource.subject
        if isinstance(resource, fhir.Patient):
            subject = resource.id or self._patient or "patient"
        elif logical := reference.logical:
            patient = self._links.find(fhir.Patient, reference)
            subject = patient.id if patient else self._patient or logical.value
        elif subject := reference.id:
            self._subjects[reference.reference] = subject
        else:
            self._links.wait()
            return next(iter(self._patients)) if len(self._patients) == 1 else ""
        if self._patient not in (None, subject):
            about = "is about another patient than the one named"
            raise InputError(f"{resource.place}: {resource.key} {about}.")
        self._patients.add(subject)
        return subject

    def _rows(self, parsed: Iterable[list[fhir.Resource]]) -> Iterator[Row]:
        waiting, withheld = [], []
        for document in parsed:
            for resource in document:
                if type(resource) is not fhir.OperationOutcome:
                    try:
                        yield from self._translated(resource)
                    except NotYetSeen:
                        waiting.append(resource)
                elif resource.has_failed or resource.warnings_of_gaps:
                    withheld.append({one.subject.id for one in document} - {""})
        self._links.is_complete = True
        for resource in sorted(waiting, key=lambda one: fhir.ORDER[one.resource_type]):
            yield from self._translated(resource)
        for subject in sorted({one for whose in withheld for one in whose or self._patients}):
            yield doubt_row(_WITHHELD, None, could_reverse=True) | {"subject_id": subject}
        yield from self._wards.rows()
        yield from laboratory_rows(self._forest, self._links)
        yield from self._pharmacy.rows(self._last_times)

    def _translated(self, resource: fhir.Resource) -> list[Row]:
        links, kind, reference = self._links, type(resource), resource.subject.reference
        if kind in _REFERRED_TO:
            links.keep(resource)
            return []
        if kind is fhir.Malformed and self._is_strict:
            raise _refusal(resource)
        if kind is fhir.Patient or not (subject := self._subjects.get(reference)):
            if _NO_PATIENT.search(reference) or resource.resource_type in _NOBODYS:
                return []  # Whatever needs a malformed one is told that it is missing.
            subject = self._subject_of(resource)
        resource.patient_id, status = subject, resource.status
        if status in _VOID and (kind, status) != (fhir.MedicationAdministration, "not-done"):
            self._forest.withdraw(resource)
            links.passed_over["resources that are cancelled, not done or in error"] += 1
            return []
        if not subject:
            links.passed_over["resources that name no patient"] += 1
            return []
        try:
            rows = self._readers[kind](resource) or []
        except InputError:
            raise
        except (ValueError, OverflowError):
            complaint = "has a date, a duration or an attachment that cannot be right"
            rows = [_invalid(resource, complaint)]
        for row in rows:
            row["subject_id"] = subject
        return rows

    def _patient_rows(self, patient: fhir.Patient) -> list[Row]:
        self._links.keep(patient)
        born = patient.birth_date and start_of(patient.birth_date)
        # Every patient has a row, even one of whom nothing is known.
        rows: list[Row] = [{"code": "sex", "text_value": patient.gender}]
        if born:
            rows.append({"code": "birth_date", "text_value": born})
        if patient.deceased_boolean:
            self._dead[patient.patient_id] = born
        if patient.deceased_date_time:
            rows.append({"code": "death", "time": end_of(patient.deceased_date_time)})
        if any(label.code == "HTEST" for label in patient.meta.security):
            rows.append({"code": "simulated"})
        return rows

    def _observation_rows(self, observation: fhir.Observation) -> list[Row] | None:
        rows = self._measurements.rows(observation)
        if rows is None:
            rows = problems.observed_allergy_rows(observation, self._links) or None
        self._forest.see(observation, is_read=rows is not None)
        return rows


def _refusal(resource: fhir.Resource) -> InputError:
    assert isinstance(resource, fhir.Malformed)
    return InputError(f"{resource.place}: the {resource.resource_type} {resource.complaint}.")


def _invalid(resource: fhir.Resource, complaint: str) -> Row:
    return doubt_row(f"the resource {quoted(resource.key)} {complaint}.", None, could_reverse=True)
