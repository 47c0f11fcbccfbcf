"""A row of each clinical table in `data`. docs/immune-network.md explains their columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from math import inf
from typing import Annotated, Literal, get_args

from msgspec import Meta

from febris.events.vocabulary.diagnoses import diagnosis_code
from febris.io.typed import Amount, Unwanted, Words, listed
from febris.site import Site

GROUPS = {
    "history": "History and examination",
    "laboratory": "Blood count",
    "infection": "General infections",
    "informative": "Highly informative",
    "immunology": "First-line immunology",
}
_LONG_TERM_DAYS = 180
Group = Literal["history", "laboratory", "infection", "informative", "immunology"]
Chance = Annotated[float, Meta(gt=0, lt=1)]
# The words in which a laboratory may give a result, as `words.csv` spells them.
Verdict = Literal["normal", "abnormal", "low", "high", "positive", "negative"]
VERDICTS = get_args(Verdict)


@cache
def _column(table: str, column: str, site: Site) -> set[str]:
    return {row[column] for row in site.rows(table)}


def _known(table: str, column: str, name: str, site: Site) -> str:
    if name not in _column(table, column, site):
        raise Unwanted(f"in the column {column} of {table}, which {name!r} is not")
    return name


_finding = partial(_known, "immune_findings", "finding")


def _alternatives(cell: str, site: Site) -> frozenset[str]:
    return frozenset(_finding(name.strip(), site) for name in cell.split("|"))


def _combinations(cell: str, site: Site) -> list[list[str]]:
    ways = sorted({way.strip() for way in cell.split("|")})
    return [[_finding(name, site) for name in way.split("+")] for way in ways]


def _finding_or_group(name: str, site: Site) -> str:
    return name if name in GROUPS else _finding(name, site)


# A cell that names a row of another table.
FindingName = Annotated[str, _finding]
MarkName = Annotated[str, partial(_known, "immune_marks", "mark")]
CategoryName = Annotated[str, partial(_known, "immune_categories", "category")]
AlertName = Annotated[str, partial(_known, "immune_alerts", "alert")]
TestCode = Annotated[str, partial(_known, "variables", "code")]
JudgedTest = Annotated[str, partial(_known, "immune_limits", "code")]
Findings = tuple[FindingName, ...]
Signs = tuple[Annotated[frozenset[str], _alternatives], ...]  # `a|b;c`: either a or b, and c


def _identifier(name: str, _site: object) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise Unwanted("in lower-case letters, digits and underscores")
    return name


def weights_of(cell: str | Mapping[str, float], site: Site | None = None) -> dict[str, float]:
    """`PAD:4;T/CID:2` as the weights of categories."""
    try:
        pairs = [w.split(":") for w in listed(cell)] if isinstance(cell, str) else cell.items()
        weights = {name.strip(): float(weight) for name, weight in pairs}
        is_known = (
            weights.keys() <= _column("immune_categories", "category", site) if site else True
        )
        if is_known and all(0 < weight < inf for weight in weights.values()):
            return weights
    except ValueError:
        pass
    raise Unwanted("categories with weights above 0, as in PAD:4;T/CID:2")


def _listed_code(system: str, cell: str, site: Site) -> str:
    """A table's code as a checked one, keeping any minus."""
    if not site.changes:  # The tests check the shipped codes, which would cost each command 20 ms.
        return "-" * cell.startswith("-") + system + cell.removeprefix("-").replace(".", "")
    if (code := diagnosis_code(system + cell.removeprefix("-"))) is None:
        raise Unwanted(f"a list of codes, which {cell!r} is not")
    return f"-{code}" if cell.startswith("-") else code


@dataclass(frozen=True, kw_only=True)
class CodedRow:
    """What findings and marks share. A code includes its descendants; a minus takes some out."""

    label: str = ""
    icd10cm: tuple[Annotated[str, partial(_listed_code, "ICD10CM:")], ...] = ()
    icd10: tuple[Annotated[str, partial(_listed_code, "ICD10:")], ...] = ()  # where WHO differs
    icd9cm: tuple[Annotated[str, partial(_listed_code, "ICD9CM:")], ...] = ()
    hpo: tuple[Annotated[str, partial(_listed_code, "")], ...] = ()
    lasting: bool = False  # congenital, chronic or a sentinel infection: it never expires
    from_age: Amount = 0
    to_age: Amount = inf
    scid_points: int = 0

    @cached_property
    def included(self) -> list[str]:
        cells = self.icd10cm + self.icd10 + self.icd9cm + self.hpo
        return [code for code in cells if not code.startswith("-")]

    @cached_property
    def excluded(self) -> list[str]:
        cells = self.icd10cm + self.icd10 + self.icd9cm + self.hpo
        return [code.removeprefix("-") for code in cells if code.startswith("-")]

    @property
    def is_ageless(self) -> bool:
        return self.from_age == 0 and self.to_age == inf

    def applies_at(self, age: float | None) -> bool:
        return self.is_ageless if age is None else self.from_age <= age < self.to_age


@dataclass(frozen=True, kw_only=True)
class Finding(CodedRow):
    finding: Annotated[str, _identifier]
    synonyms: tuple[str, ...] = ()  # everyday words; after a ~, too loose for more than a search
    group: Group = "informative"
    core: bool = False
    with_disease: Chance
    without_disease: Chance
    # How many times commoner it is in a category than in those that are not named.
    categories: Annotated[Mapping[str, float], weights_of] = field(default_factory=dict, hash=False)
    acute: bool = False  # it comes with an illness, and shares that illness's weight
    covers: Findings = ()  # broader findings, which must not be counted beside it
    cleared_by: Findings = ()  # ruling out one of these rules it out too
    settled_by: tuple[JudgedTest, ...] = ()  # one normal result of these always clears it
    repeats: Findings = ()  # it also follows from separate episodes of these
    episodes: Annotated[int, Meta(ge=1)] = 1
    gap_days: Amount = 0  # a new episode starts more than this after the last one did
    # A syndrome follows from all its `signs` and `least` of `some_signs`, however long ago.
    signs: Signs = ()
    some_signs: Signs = ()
    least: int = 0
    hlh_points: int = 0
    genes: tuple[str, ...] = ()  # those that it points to
    fixed: bool = False  # too rare to learn from one site
    source: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", self.label or self.finding)

    @property
    def name(self) -> str:
        return self.finding

    @property
    def is_syndrome(self) -> bool:
        return bool(self.signs or self.some_signs)

    def likelihood_ratio(self, present: bool = True) -> float:
        if present:
            return self.with_disease / self.without_disease
        return (1 - self.with_disease) / (1 - self.without_disease)


@dataclass(frozen=True, kw_only=True)
class CodeMark(CodedRow):
    """Codes and drugs that are no evidence, but name a diagnosis or explain findings."""

    mark: str
    # A `context` is a `secondary` cause that is mentioned only when it explains something.
    role: Literal["diagnosis", "weak", "secondary", "context"]
    category: CategoryName = ""
    drugs: tuple[str, ...] = ()  # codes or classes of the table of medications
    # It takes codes on two dates, one of its drugs, or a code and one of these marks.
    confirmed_by: tuple[MarkName, ...] = ()
    once: bool = False  # it is often coded only once, and then discounts what it would explain
    explains: tuple[Annotated[str, _finding_or_group], ...] = ()
    softens: Findings = ()  # findings whose counts it makes await a repeat
    masks: tuple[JudgedTest, ...] = ()  # their normal results are not the child's own
    days_before: float = 0  # below zero, it begins that long after its code
    days_after: Amount = 0

    @property
    def is_long_term(self) -> bool:
        """It holds for so long that it explains a finding even where one of them has no date."""
        return self.days_after >= _LONG_TERM_DAYS

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", self.label or self.mark)


@dataclass(frozen=True, kw_only=True)
class LabLimit:
    """The value of a test beyond which a finding is present, for `from_age <= age < to_age`."""

    finding: FindingName
    code: str
    from_age: Amount = 0
    to_age: float = inf
    side: Literal["below", "above"]
    value: Amount | None = None  # none for a test that is given only in words
    lone_until: Amount | None = None  # a milder result counts in full only once it is repeated
    extreme: Amount | None = None  # from here on, one normal result does not clear it
    abnormal_if: tuple[Verdict, ...] = ()
    normal_if: tuple[Verdict, ...] = ()  # beside "normal"
    only_abnormal: bool = False  # a normal result, as of a temperature, says nothing

    @property
    def sign(self) -> int:
        return -1 if self.side == "below" else 1


@dataclass(frozen=True)
class IuisCategory:
    category: str
    label: str
    share: Annotated[float, Meta(gt=0, le=1)]
    first_tests: tuple[str, ...] = ()  # codes of tests, or any words for one that is not read
    next_tests: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Emergency:
    """One way to raise an alert. All that it states must hold."""

    rule: str
    alert: AlertName
    points: Literal["scid_points", "hlh_points"] | None = None  # the column that is added up
    least: int = 0
    least_single: int = 0  # the points of the gravest finding
    signs: Signs = ()
    unless: Findings = ()  # findings that were tested for and not confirmed
    to_age: Amount = inf
    days: Amount | None = None  # only findings this recent count,
    normals: Annotated[int, Meta(ge=1, le=2)] = 1  # until this many normal results follow them


@dataclass(frozen=True, kw_only=True)
class AlertWording:
    alert: str
    urgent: bool = False
    gives_way_to: str = ""
    illness: str = ""  # what a child who has died may have had
    headline: str = ""
    message: str  # `{reasons}` stands for the findings
    tests: tuple[str, ...] = ()


@dataclass(frozen=True)
class EsidDiagnosis:
    diagnosis: str
    label: str
    suggested_by: Findings
    source: str = ""


@dataclass(frozen=True, kw_only=True)
class EsidCriterion:
    """All that it states must hold."""

    criterion: str
    diagnosis: str
    label: str
    # `least` of these signs, where `a|b+c` is either a, or b and c together.
    shows: tuple[Annotated[list[list[str]], _combinations], ...] = ()
    least: int = 1
    twice: bool = False
    lacks: Findings = ()  # findings that were tested for and not found
    negative: TestCode = ""
    unexplained: FindingName = ""  # for which no cause may be on record
    from_age: Amount = 0
    onset_before: Amount | None = None
    tests: tuple[TestCode, ...] = ()  # those that decide it, in the order in which to ask


@dataclass(frozen=True)
class WarningSign:
    label: str
    findings: Findings
    per_year: int = 0


@dataclass(frozen=True)
class SnomedConcept:
    """With neither a finding nor a mark, it mutes a loose cross-reference of the HPO's."""

    snomed: str
    name: str = ""
    finding: FindingName | None = None
    mark: MarkName | None = None


@dataclass(frozen=True)
class SentinelOrganism:
    pattern: Words
    finding: FindingName
    is_invasive_only: bool = False  # elsewhere than in a sterile site it may only colonise
