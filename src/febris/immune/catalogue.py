"""The clinical tables in `data`, with a site's changes: what counts as what, and how much."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import zip_longest
from operator import attrgetter

from febris.display.prose import in_sentence
from febris.events.vocabulary.variables import variables
from febris.immune import rows
from febris.immune.codes import CodeIndex, hpo_terms, terms_by_snomed, typed_code
from febris.site import Site
from febris.text.problem_names import spelling

# The systems of the codes that stand for a drug, a culture or a relative's diagnosis.
FINDING, MARK = "FINDING", "MARK"
SCID_MARK = "scid"
GLOBULIN, GLOBULIN_PARTS = "globulin", ("total_protein", "albumin")  # the first less the second
# Fevers and ear infections are most of any record, and weigh too little to be worth discounting.
_LEAST_SHARED_RATIO = 1.15
_LONGEST_ILLNESS = 60.0  # days
_LONGEST_ABBREVIATION = 3


class Catalogue:
    def __init__(self, site: Site) -> None:
        self.site, table = site, site.table
        self.findings = {row.finding: row for row in table("immune_findings", rows.Finding)}
        self.marks = {row.mark: row for row in table("immune_marks", rows.CodeMark)}
        self.limits = _with_upper_ages(table("immune_limits", rows.LabLimit))
        self.categories = {c.category: c for c in table("immune_categories", rows.IuisCategory)}
        self.signs = table("immune_warning_signs", rows.WarningSign)
        self.organisms = table("immune_organisms", rows.SentinelOrganism)
        self.emergencies = table("immune_emergencies", rows.Emergency)
        self.alerts = {row.alert: row for row in table("immune_alerts", rows.AlertWording)}
        self.diagnoses = table("immune_diagnoses", rows.EsidDiagnosis)
        self.criteria = table("immune_criteria", rows.EsidCriterion)
        self.urgent_alerts = [kind for kind, row in self.alerts.items() if row.urgent]
        strongest_first = sorted(self.findings.values(), key=lambda row: -row.likelihood_ratio())
        self._finding_index = CodeIndex({row.name: row for row in strongest_first})
        self._mark_index = CodeIndex(self.marks)
        self.meaning = lru_cache(maxsize=2**17)(self._meaning)
        # The findings that share the weight of an illness, with 0 for the strongest.
        self.illness_ranks = {
            row.name: rank
            for rank, row in enumerate(strongest_first)
            if row.acute and row.likelihood_ratio() >= _LEAST_SHARED_RATIO
        }
        if site.changes:  # A wrong row is refused at once. The shipped ones are read when needed.
            _ = self.concepts

    @cached_property
    def concepts(self) -> Mapping[str, rows.SnomedConcept]:
        return {row.snomed: row for row in self.site.table("immune_snomed", rows.SnomedConcept)}

    def _meaning(self, code: str) -> tuple[str | None, str | None]:
        """The finding and the mark of a checked code. A diagnosis is never evidence for itself."""
        system, _, body = code.partition(":")
        if system in (FINDING, MARK):
            return (body, None) if system == FINDING else (None, body)
        if system == "SNOMED":
            if concept := self.concepts.get(body):
                return concept.finding, concept.mark
            term = terms_by_snomed().get(body)
            return self.meaning(term) if term else (None, None)
        finding, mark = self._finding_index.owner(code), self._mark_index.owner(code)
        role = self.marks[mark].role if mark else None
        listed = self.findings[finding].included if finding else []
        if role == "diagnosis" or (
            role == "weak" and code.replace("ICD10:", "ICD10CM:") not in listed
        ):
            return None, mark
        return finding, mark

    def cause(self, code: str) -> str | None:
        """The mark by which a code may explain findings.

        An HPO term never does: it lists a lymphoma as one more feature of the child's disease.
        """
        return None if code.startswith("HP:") else self.meaning(code)[1]

    def family_finding(self, code: str | None) -> str | None:
        """The finding that a relative's diagnosis is for the child."""
        mark = self.meaning(code)[1] if code else None
        if not mark or self.marks[mark].role not in ("diagnosis", "weak"):
            return None
        return "family_scid" if mark == SCID_MARK else "family_history"

    @cached_property
    def _broader(self) -> Mapping[str, set[str]]:
        """For each finding: itself and all that it covers or repeats, directly or not."""
        broader = {name: {name} for name in self.findings}
        for names in broader.values():
            waiting = set(names)
            while waiting:
                names.add((row := self.findings[waiting.pop()]).name)
                waiting |= {*row.covers, *row.repeats} - names
        return broader

    @cached_property
    def narrower(self) -> Mapping[str, set[str]]:
        """For each finding: itself and all that cover it."""
        broader = self._broader
        return {name: {other for other in broader if name in broader[other]} for name in broader}

    @cached_property
    def overlaps(self) -> Mapping[str, set[str]]:
        return {name: self.narrower[name] | self._broader[name] for name in self.findings}

    @cached_property
    def tests(self) -> Mapping[str, bool]:
        """The code of each test that is read, and whether one result serves for life."""
        asked = [(*row.first_tests, *row.next_tests) for row in self.categories.values()]
        asked += [row.tests for row in self.criteria] + [row.tests for row in self.alerts.values()]
        asked += [(row.negative,) for row in self.criteria]
        expiring = {limit.code for limit in self.limits if not self.findings[limit.finding].lasting}
        tests = {limit.code: limit.code not in expiring for limit in self.limits}
        others = [code for codes in asked for code in codes if code in variables(self.site)]
        return tests | {code: False for code in (*others, *GLOBULIN_PARTS) if code not in tests}

    def in_words(self, finding: str) -> str:
        return in_sentence(self.findings[finding].label)

    def test_label(self, code: str) -> str:
        variable = variables(self.site).get(code)
        return variable.label if variable else code

    @cached_property
    def remembered(self) -> set[str]:
        """The findings that still matter when they are old: for life, or as part of what is."""
        names: set[str] = set()
        for row in self.findings.values():
            names.update(*row.signs, *row.some_signs, [row.name, *row.repeats] * row.lasting)
        return names

    @cached_property
    def illness_days(self) -> Mapping[str, float]:
        """How long each finding may be recorded in one illness: never into its next episode."""
        days = dict.fromkeys(self.findings, _LONGEST_ILLNESS)
        for rule in self.findings.values():
            for base in rule.repeats if rule.episodes > 1 else ():
                days[base] = min(days[base], rule.gap_days)
        return days

    @cache  # noqa: B019 (a catalogue is kept for good in any case)
    def explained_by(self, mark: str) -> set[str]:
        """A group stands for all its findings but the chronic ones. Repeats follow their base."""
        explains = self.marks[mark].explains
        names = {
            row.name
            for row in self.findings.values()
            if row.name in explains or (row.group in explains and (row.acute or not row.lasting))
        }
        return names | {row.name for row in self.findings.values() if names & {*row.repeats}}

    def terms_of(self, name: str, *, or_broader: bool = False) -> list[str]:
        """A finding's HPO terms, or if it has none those of the nearest one that it implies."""
        row = self.findings[name]
        own = [code for code in row.included if code.startswith("HP:")]
        if own or not or_broader:
            return own
        broader = (self.terms_of(other, or_broader=True) for other in (*row.covers, *row.repeats))
        return next(filter(None, broader), [])

    def find(self, text: str) -> str | None:
        """The finding with this name, label, synonym or HPO name, in British or US spelling."""
        return text if text in self.findings else self._by_spelling.get(spelling(text))

    @cached_property
    def _by_spelling(self) -> Mapping[str, str]:
        found = self.findings.values()
        names = [(term, row) for row in found for term in _term_names(row)]
        names += [(word, row) for row in found for word in row.synonyms if not word.startswith("~")]
        names += [(row.label, row) for row in found] + [(row.name, row) for row in found]
        return {spelling(words): row.name for words, row in names}

    def search(self, text: str) -> list[str]:
        """The findings with this code, or with these words in a name or HPO term; by group."""
        found = sorted(self.findings.values(), key=lambda row: list(rows.GROUPS).index(row.group))
        if code := typed_code(text):
            owner, _ = self.meaning(code)
            beneath = {row.name for row in found for own in row.included if own.startswith(code)}
            return [row.name for row in found if row.name == owner or row.name in beneath]
        words = [spelling(word).removesuffix("s") for word in text.split()]
        return [row.name for row in found if all(_has_word(row, word) for word in words)]


catalogue = cache(Catalogue)


def _with_upper_ages(limits: list[rows.LabLimit]) -> list[rows.LabLimit]:
    """Each age band ends where the next one of the same test starts."""
    limits = sorted(limits, key=attrgetter("finding", "code", "from_age"))
    return [
        replace(limit, to_age=later.from_age)
        if later and (later.finding, later.code) == (limit.finding, limit.code)
        else limit
        for limit, later in zip_longest(limits, limits[1:])
    ]


def _term_names(finding: rows.Finding) -> list[str]:
    return [hpo_terms()[code]["name"] for code in finding.included if code in hpo_terms()]


def _has_word(finding: rows.Finding, word: str) -> bool:
    """A short one, which may be an abbreviation, must start a word."""
    wording = " ".join([finding.name, finding.label, *finding.synonyms, *_term_names(finding)])
    if len(word) > _LONGEST_ABBREVIATION:
        return word in spelling(wording)
    return any(spelling(own).startswith(word) for own in re.split(r"[\W_]+", wording))
