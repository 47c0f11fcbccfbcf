"""Finding diagnoses in a record by their codes, in any of the systems that records use."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import NamedTuple

from febris.events.record import Record
from febris.events.schema import Kind
from febris.io.typed import Amount
from febris.site import Site

END_STAGE, PREGNANCY = "end_stage_kidneys", "pregnancy"
_ENDED_BY = {END_STAGE: "kidney_transplant", PREGNANCY: "end_of_pregnancy"}


class CodedDiagnosis(NamedTuple):
    code: str
    time: datetime | None

    @property
    def written(self) -> str:
        """Such as "J18.9"."""
        system, _, code = self.code.partition(":")
        if not system.startswith("ICD"):
            return self.code
        stem = 4 if system == "ICD9CM" and code.startswith("E") else 3
        return f"{code[:stem]}.{code[stem:]}".rstrip(".")


@dataclass(frozen=True, kw_only=True)
class CodeList:
    """The columns of a table that name diagnoses. An ICD code stands for all those under it."""

    icd10: tuple[str, ...] = ()
    icd9: tuple[str, ...] = ()
    snomed: tuple[str, ...] = ()

    @cached_property
    def prefixes(self) -> tuple[str, ...]:
        systems = {"ICD10CM": self.icd10, "ICD9CM": self.icd9, "SNOMED": self.snomed}
        return tuple(
            f"{system}:{code.replace('.', '').upper()}"
            for system, codes in systems.items()
            for code in codes
        )


@dataclass(frozen=True)
class PatientState(CodeList):
    """Something lasting that bears on the choice of a drug, such as pregnancy."""

    state: str
    label: str
    lasts_days: Amount = float("inf")

    def holds(self, time: datetime | None, at: datetime) -> bool:
        return time is None or (at - time) / timedelta(days=1) <= self.lasts_days


@lru_cache(maxsize=16)
def patient_states(site: Site) -> Mapping[str, PatientState]:
    return {row.state: row for row in site.table("states", PatientState)}


def states_of(
    known: Record, diagnoses: list[CodedDiagnosis], at: datetime, site: Site, is_dialysed: bool
) -> dict[str, str]:
    """Each state that holds at `at`, with its evidence in words."""
    states = patient_states(site)
    latest: dict[str, tuple[datetime, str]] = {}
    for one in diagnoses:
        for row in _states_of_code(one.code, site):
            if row.holds(one.time, at):
                latest[row.state] = one.time or datetime.min, f"{row.label} ({one.written})"
    for stated in known.rows(PREGNANCY):
        is_denied = stated.text_value == "no" or stated.numeric_value == 0 or stated.end_time
        key, time = _ENDED_BY[PREGNANCY] if is_denied else PREGNANCY, stated.time or at
        if states[PREGNANCY].holds(time, at):
            latest[key] = max(latest.get(key, (time, "")), (time, states[key].label))
    for state, ending in _ENDED_BY.items():
        has_ended = state in latest and ending in latest and latest[ending][0] >= latest[state][0]
        # A patient on dialysis after a transplant has lost the graft.
        if has_ended and not (state == END_STAGE and is_dialysed):
            del latest[state]
    return {state: evidence for state, (_, evidence) in latest.items()}


@lru_cache(maxsize=4096)
def _states_of_code(code: str, site: Site) -> list[PatientState]:
    return [row for row in patient_states(site).values() if is_under(code, row.prefixes)]


def standing_diagnoses(known: Record) -> list[CodedDiagnosis]:
    """Those that have not resolved, in a record cut at a moment; undated first, then by time."""
    found, times, ends = [], known.columns["time"], known.columns["end_time"]
    for code in known.codes_of(Kind.DIAGNOSIS):
        rows = zip(times[known.span(code)].tolist(), ends[known.span(code)].tolist(), strict=True)
        found += [CodedDiagnosis(code, time) for time, end in rows if end is None]
    return sorted(found, key=lambda one: one.time or datetime.min)


@lru_cache(maxsize=4096)
def headings(code: str) -> frozenset[str]:
    """A diagnosis and every code that it is under. SNOMED CT's numbers have no hierarchy, and
    WHO's ICD-10 is read as the US modification too."""
    if code.startswith("SNOMED:"):
        return frozenset([code])
    spellings = code, code.replace("ICD10:", "ICD10CM:")
    return frozenset(
        one[:end] for one in spellings for end in range(one.find(":") + 1, len(one) + 1)
    )


def is_under(code: str, prefixes: tuple[str, ...]) -> bool:
    return not headings(code).isdisjoint(prefixes)
