"""A culture entered by hand: a new sample, or news of one that is on record."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import Field, Json

from febris.display.prose import day_and_time, in_sentence, listing, quoted
from febris.events.record import Record
from febris.events.schema import Event
from febris.sepsis.formulary.drugs import Formulary
from febris.sepsis.microbiology.cultures import microbiology_rows, samples_of
from febris.sepsis.microbiology.isolates import Sample
from febris.sepsis.microbiology.reports import read_report
from febris.site import Site
from febris.web.by_hand.entries import Cells, Dated, FieldFault, Time, Written, required
from febris.web.schemas import Question

_BETWEEN_NAMES = re.compile(r"\s*(?:[,;+&]|\band\b)\s*")


class SampleKey(NamedTuple):
    time: Time
    specimen: str | None
    specimen_id: str | None


def samples_on_record(record: Record, since: datetime, site: Site) -> dict[SampleKey, Sample]:
    """The newest first."""
    rows = [row for row in microbiology_rows(record) if row.time and row.time >= since]
    ids = {(row.time, row.specimen): row.specimen_id for row in rows if row.specimen_id}
    groups: dict[object, list[Event]] = defaultdict(list)
    for row in rows:
        moment = (row.time, row.specimen)
        groups[row.specimen_id or ids.get(moment) or moment].append(row)
    found = {}
    for name, group in reversed(groups.items()):
        [sample] = samples_of(group, site)
        key = SampleKey(sample.time, group[0].specimen, name if isinstance(name, str) else None)
        found[key] = sample
    return found


class TestedDrug(Question):
    drug: str = ""
    result: Literal["", "S", "I", "SDD", "R"] = ""


class TypedOrganism(Question):
    name: str = ""
    tests: list[TestedDrug] = Field([], max_length=100)


class CultureEntry(Dated):
    kind: Literal["culture"]
    sample: Json[SampleKey] | Literal[""] = ""  # empty for a new one
    specimen: str = ""
    result: Literal["", "pending", "no growth", "growth"] = ""
    organisms: list[TypedOrganism] = Field([], max_length=20)

    @property
    def key(self) -> SampleKey:
        if self.sample:
            return self.sample
        required(self.specimen, "Name the specimen.", "specimen")
        required(self.ago, "Say when it was taken. 0 is now.", "ago")
        return SampleKey(self.time, self.specimen, None)

    def sample_in(self, record: Record, site: Site) -> tuple[SampleKey, Sample] | None:
        """The sample that this reports on. By its id, it is found even at a corrected time."""
        known, wanted = record.known_at(self.at), self.key
        for key, sample in samples_on_record(known, datetime.min, site).items():
            if key == wanted or (wanted.specimen_id and key._replace(time=wanted.time) == wanted):
                return key, sample
        return None

    def written(self, site: Site) -> Written:
        key = self.key
        required(self.result, "Choose the result.", "result")
        found = [Written(self.result, [{"code": "culture", "text_value": self.result}])]
        if self.result == "growth" and not (found := list(self._grown(site))):
            raise FieldFault("Name what grew.", "organisms", 0, "name")
        # Of a sample on record, the earlier reports stand until this one was entered.
        cells = key._asdict() | {"available_time": self.at if self.sample else None}
        sample = f"{key.specimen or 'an unnamed specimen'}, taken {day_and_time(key.time)}"
        words = f"Culture of {sample}: {'; '.join(one.words for one in found)}"
        return Written(words, [cells | row for one in found for row in one.rows])

    def _grown(self, site: Site) -> Iterator[Written]:
        for place, organism in enumerate(self.organisms):
            results, path = _results(organism, place, site), ("organisms", place, "name")
            if not (organism.name or results):
                continue
            names = _names_in(required(organism.name, "Name what was tested.", *path), site)
            report = read_report(organism.name, site)
            if not (report.organisms or report.is_unrecognised):
                message = f"{quoted(organism.name)} is no organism. Choose it under Result."
                raise FieldFault(message, *path)
            if results and len(report.organisms) > 1:
                message = "Give each organism a line of its own, so that results have an owner."
                raise FieldFault(message, *path)
            for name in names:
                yield _isolate(name, results, site)


def _names_in(text: str, site: Site) -> list[str]:
    """Parts "MRSA, E. coli", and leaves "E. coli, ESBL" and "cocci in pairs and chains" whole."""
    parts = list(filter(None, _BETWEEN_NAMES.split(text)))
    is_list = len(read_report(text, site).organisms) == len(parts) and all(
        len(read_report(part, site).organisms) == 1 for part in parts
    )
    return parts if is_list else [text]


def _results(organism: TypedOrganism, place: int, site: Site) -> dict[str, str]:
    results: dict[str, str] = {}
    for line, test in enumerate(organism.tests):
        if not (test.drug or test.result):
            continue
        path = ("organisms", place, "tests", line)
        if test.drug not in Formulary.of(site).labels:
            raise FieldFault("Choose the drug.", *path, "drug")
        required(test.result, "Choose the result.", *path, "result")
        if results.setdefault(test.drug, test.result) != test.result:
            raise FieldFault("This drug has another result above.", *path, "result")
    return results


def _isolate(name: str, results: dict[str, str], site: Site) -> Written:
    rows: list[Cells] = [{"code": "culture", "organism": name}]
    rows += [
        {"code": "susceptibility", "organism": name, "antibiotic": drug, "text_value": result}
        for drug, result in results.items()
    ]
    labels = Formulary.of(site).labels
    told = [f"{in_sentence(labels[drug])} {result}" for drug, result in results.items()]
    return Written(f"{name} ({listing(told)})" if told else name, rows)
