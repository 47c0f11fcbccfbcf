"""Advice for the patients of a file, a source's folder or a cohort."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from febris.display.console import warn
from febris.display.prose import quoted
from febris.errors import InputError, explained
from febris.events.checking.times import moment
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.sepsis import cohort as cohorts
from febris.sepsis.advice.answer import Advice
from febris.sepsis.advice.decision import Brief, Decision, Drugs, advise_batch, snapshot_of
from febris.sepsis.antibiogram import Antibiogram
from febris.sepsis.forecaster import Forecaster
from febris.site import Site
from febris.sources import Records, path_of, read_shards

_Result = TypeVar("_Result")
SHARD_PATIENTS = 64  # as many as have their forecasts made at once


class Case(NamedTuple):
    """A patient as read. Only a cohort knows their sepsis stays, and each one's time zero."""

    record: Record
    stays: dict[str, datetime]


@dataclass(frozen=True)
class CaseShard:
    records: Iterable[Record]
    stays: dict[str, dict[str, datetime]]  # by patient

    def __iter__(self) -> Iterator[Case]:
        return (Case(record, self.stays.get(record.subject_id, {})) for record in self.records)


class Failure(NamedTuple):
    """Why one patient has no advice."""

    subject_id: str
    problem: str
    is_refusal: bool  # of their record, and no fault of febris

    @property
    def message(self) -> str:
        return f"Patient {quoted(self.subject_id)} has no advice. {self.problem}"

    def to_json(self) -> dict[str, Any]:
        alert = {"kind": "missing_data", "urgency": "critical", "message": self.problem}
        named = {"subject_id": self.subject_id, "problem": self.problem, "alerts": [alert]}
        return named | {"action": None, "recommended": None, "regimens": []}


def recommend(
    path: Records,
    model: Forecaster | str | Path | None = None,
    at: str | datetime | None = None,
    subject: str | None = None,
    options: ReadOptions | None = None,
    *,
    antibiogram: Antibiogram | str | Path | None = None,
    drugs: Drugs | None = None,
    regimens: Sequence[Drugs] = (),
) -> list[Advice]:
    """Advice for each patient. With no `at`, a cohort gets it for each stay at its time zero.

    A patient for whom none can be given is named on standard error.
    """
    brief = Brief.opened(model, antibiogram, drugs, regimens)
    return list(each_advice(path, brief, at, subject, options or ReadOptions()))


def each_advice(
    path: Records,
    brief: Brief,
    at: str | datetime | None,
    subject: str | None,
    options: ReadOptions,
) -> Iterator[Advice]:
    """As `recommend`, holding a few patients at a time."""
    time, options = moment(at, options)
    job, shards = partial(advise_cases, brief, time), case_shards(path, brief, subject, options)
    for one in unless_all_fail(one for shard in shards for one in isolated(job, shard)):
        if isinstance(one, Failure):
            warn(one.message)
        else:
            yield one


def advise_cases(brief: Brief, at: datetime | None, cases: Sequence[Case]) -> list[Advice]:
    decisions = (
        Decision(snapshot_of(record, time, brief.model), brief)
        for record, stays in cases
        for time in (stays.values() if stays and at is None else [at])
    )
    answers = list(advise_batch(decisions, brief.model))
    for advice in answers:
        _ = advice.regimens  # Worked out now, so that a failure is still this patient's alone.
    return answers


def isolated(
    job: Callable[[Sequence[Any]], list[_Result]],
    shard: Iterable[Case] | Iterable[tuple[Case, Case]],
) -> list[_Result | Failure]:
    """The job's results for these patients together. One patient's failure is theirs alone."""
    cases: list[Any] = list(shard)
    try:
        return [*job(cases)]
    except (MemoryError, OSError):
        raise
    except Exception as error:
        if len(cases) > 1:
            return [one for case in cases for one in isolated(job, [case])]
        record = (cases[0] if isinstance(cases[0], Case) else cases[0][0]).record
        return [Failure(record.subject_id, explained(error), isinstance(error, InputError))]


def unless_all_fail(results: Iterable[_Result | Failure]) -> Iterator[_Result | Failure]:
    """The results, but an error if none is an answer."""
    results, failures = iter(results), list[Failure]()
    for one in results:
        if not isinstance(one, Failure):
            yield from failures
            yield one
            yield from results
            return
        failures.append(one)
    if failures:
        raise (InputError if failures[0].is_refusal else RuntimeError)(failures[0].problem)


def case_shards(
    source: Records,
    brief: Brief,
    subject: str | None,
    options: ReadOptions,
    size: int = SHARD_PATIENTS,
    *,
    quiet: bool = False,
) -> Iterator[CaseShard]:
    if (path := path_of(source)) and path.is_dir() and cohorts.Cohort.matches(path):
        cohort = cohorts.Cohort.open(path)
        site, stays = cohort.site.overlaid(options.site), _stays_in(cohort, subject)
        _check(brief, site)
        for shard in cohort.shards(subject, size):
            own = {one: stays[one] for one in shard.subjects}
            yield CaseShard(replace(shard, site=site), own)
        return
    options = brief.reading(options)
    _check(brief, options.site)
    for records in read_shards(source, options, subject, size, quiet=quiet):
        yield CaseShard(records, {})


def _check(brief: Brief, site: Site) -> None:
    """A wrong drug or table is refused at once, and not patient by patient."""
    site = brief.model.site.overlaid(site) if brief.model else site
    brief.formulary(site), brief.asked(site)


def _stays_in(cohort: "cohorts.Cohort", subject: str | None) -> dict[str, dict[str, datetime]]:
    stays: dict[str, dict[str, datetime]] = defaultdict(dict)
    for stay in cohort.stays():
        stays[stay.subject_id][stay.stay_id] = stay.time_zero
    if not stays or (subject is not None and subject not in stays):
        whom = "patient" if subject is None else f"patient {quoted(subject)}"
        raise InputError(f"{cohort.path} has no {whom} with sepsis.")
    return stays
