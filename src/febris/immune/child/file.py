"""What is known of a child, before any of it is weighed. Times are seconds since 1970."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from febris.events.vocabulary.variables import Variable, variables
from febris.immune.catalogue import GLOBULIN, GLOBULIN_PARTS, MARK
from febris.immune.codes import written
from febris.immune.overlap import Fact
from febris.site import Site

if TYPE_CHECKING:
    from febris.events.unread import Doubt

DAY = 86_400.0
YEAR = 365.25 * DAY
WINDOW = 2 * YEAR  # after which a finding expires
ILLNESS_START = 30 * DAY  # acute findings that begin this close together are one illness
CONFIRMED_AFTER = 14 * DAY  # a repeat any sooner is the same dip
TYPED = inf  # the time of a result that was typed in, which is later than any in the record
HIV_TEST, HIV_POSITIVE = "hiv_test", f"{MARK}:positive_hiv_test"


def seconds(time: datetime) -> float:
    return (time - datetime(1970, 1, 1)).total_seconds()


class Coded(NamedTuple):
    code: str
    time: float | None = None  # an undated code does not expire
    name: str | None = None  # if it stands for a drug or a culture
    end: float | None = None  # of a treatment
    is_typed: bool = False  # by a clinician, who vouches for it
    is_suspected: bool = False

    def __str__(self) -> str:
        return self.name or written(self.code)


class LabResult(NamedTuple):
    test: Variable
    time: float
    value: float | None  # None where it could not be used, or is in words
    comparator: str | None = None
    is_doubtful: bool = False  # it may be in another unit
    word: str | None = None  # a `Verdict`

    def __str__(self) -> str:
        return f"{self.test.code} {self.reading}"

    @property
    def reading(self) -> str:
        if self.value is None:
            return self.word or f"? {self.test.unit}"
        return f"{self.comparator or ''}{self.value:g} {self.test.unit}".strip()


@dataclass
class ChildFile:
    at: float  # the time of the assessment
    born: float | None = None
    codes: list[Coded] = field(default_factory=list)
    results: list[LabResult] = field(default_factory=list)
    named: list[Fact] = field(default_factory=list)  # findings given by name
    denied: list[str] = field(default_factory=list)  # codes that were looked for and not found
    doubts: list["Doubt"] = field(default_factory=list)  # what was not read, or may be misread
    is_observed: bool = False  # there is a dated record
    has_died: bool = False
    sex: str | None = None

    def age_at(self, time: float | None = None) -> float | None:
        """In years. What is undated or typed is taken as of the assessment."""
        time = self.at if time is None else min(time, self.at)
        return None if self.born is None else max(time - self.born, 0) / YEAR

    def is_recent(self, time: float | None, span: float = WINDOW) -> bool:
        return time is None or time >= self.at - span

    def add_results(self, results: list[LabResult], site: Site) -> None:
        """With the globulin of each sample that has an exact total protein and albumin."""
        protein, albumin = (defaultdict[float, list[float]](list) for _ in GLOBULIN_PARTS)
        for test, time, value, comparator, is_doubtful, _ in results:
            if test.code in GLOBULIN_PARTS and not (value is None or comparator or is_doubtful):
                (protein if test.code == GLOBULIN_PARTS[0] else albumin)[time].append(value)
        self.results += results
        for time in protein.keys() & albumin.keys():
            if (globulin := round(max(protein[time]) - min(albumin[time]), 6)) > 0:
                self.results.append(LabResult(variables(site)[GLOBULIN], time, globulin))
