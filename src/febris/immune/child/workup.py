"""The work-up: the tests that are done, the ESID criteria that they meet, and what to ask next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, compress
from typing import Any

from febris.immune.child.evidence import Evidence
from febris.immune.child.file import DAY
from febris.immune.child.results import Mention
from febris.immune.network import Network, Profile
from febris.immune.overlap import Fact
from febris.immune.rows import EsidCriterion, EsidDiagnosis

MET, NOT_TESTED, UNMET = STATUSES = "met", "not_tested", "unmet"  # the most telling first
_Shown = tuple[str, list[str]]  # a status, and what shows it
_MOST_QUESTIONS = 5


class Workup:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._tables = evidence, evidence.tables
        self._tests: dict[str, set[str]] = defaultdict(set)  # by finding
        for limit in self._tables.limits:
            self._tests[limit.finding].add(limit.code)
        self.done = {code: result.reading for code, result in evidence.results.done.items()}
        # A finding that only one test can show says that the test was done.
        for name, is_present in evidence.facts:
            finding, codes = self._tables.findings[name], self._tests[name]
            if finding.group == "immunology" and len(codes) == 1:
                self.done.setdefault(min(codes), finding.label if is_present else "normal")

    def due(self, tests: Iterable[str]) -> list[str]:
        """The labels of those that are not done."""
        return [self._tables.test_label(code) for code in tests if code not in self.done]

    def questions(self, network: Network) -> list[dict[str, Any]]:
        """The unasked findings whose answer is expected to move the risk and categories most."""
        evidence, tables, profile = self._evidence, self._tables, self._evidence.profile
        known = {fact.finding for fact in profile.facts} | evidence.overruled.keys()
        # An answer that a known cause would explain changes nothing.
        for mark in evidence.marks.keys() & evidence.confirmed:
            if tables.marks[mark].is_long_term and not network.plain:
                known |= tables.explained_by(mark)
        unasked = [name for name in tables.findings if name not in known and self._is_open(name)]
        changes = dict(_expected_changes(unasked, profile, network))
        chosen: list[str] = []
        for name in sorted(unasked, key=lambda name: -changes[name]):
            if len(chosen) < _MOST_QUESTIONS and tables.overlaps[name].isdisjoint(chosen):
                chosen.append(name)
        return [
            {
                "finding": name,
                "label": tables.findings[name].label,
                "risk_if_present": network.risk(_with(profile, Fact(name, True))),
                "risk_if_absent": network.risk(_with(profile, Fact(name, False))),
            }
            for name in chosen
        ]

    def _is_open(self, finding: str) -> bool:
        """No test is done that shows it, or what it follows from, or that is better."""
        row = self._tables.findings[finding]
        bases = row.repeats if row.episodes == 1 else ()
        tests = set(row.settled_by).union(*(self._tests[name] for name in (finding, *bases)))
        return not row.is_syndrome and tests.isdisjoint(self.done)

    def diagnoses(self) -> list[dict[str, Any]]:
        """Those that the findings suggest: the met first, then the nearest, then the unmet."""

        def order(diagnosis: dict[str, Any]) -> tuple[int, float]:
            statuses = [criterion["status"] for criterion in diagnosis["criteria"]]
            return STATUSES.index(diagnosis["status"]), -statuses.count(MET) / (len(statuses) or 1)

        present = set(self._evidence.present)
        suggested = (row for row in self._tables.diagnoses if present & {*row.suggested_by})
        return sorted(map(self._diagnosis, suggested), key=order)

    def _diagnosis(self, row: EsidDiagnosis) -> dict[str, Any]:
        criteria = list(map(self._criterion, self._criteria_of(row.diagnosis)))
        status = _worst(criterion["status"] for criterion in criteria)
        tests = [] if status == UNMET else [test for one in criteria for test in one["tests"]]
        return {
            "diagnosis": row.diagnosis,
            "label": row.label,
            "status": status,
            "next_tests": list(dict.fromkeys(tests)),
            "source": row.source,
            "criteria": criteria,
        }

    def _criteria_of(self, diagnosis: str) -> list[EsidCriterion]:
        return [row for row in self._tables.criteria if row.diagnosis == diagnosis]

    def _criterion(self, row: EsidCriterion) -> dict[str, Any]:
        """With the tests that would decide it."""
        status, sources = _all_of(list(self._parts(row)))
        tests = self.due(row.tests) if status == NOT_TESTED else []
        if status == NOT_TESTED and row.twice and sources:
            tests = [f"{self._tables.test_label(code)}, again" for code in row.tests]
        shown_by = list(dict.fromkeys(sources))
        return {"label": row.label, "status": status, "shown_by": shown_by, "tests": tests}

    def _parts(self, row: EsidCriterion) -> Iterator[_Shown]:
        """One for each thing that a criterion states."""
        evidence, tables, age = self._evidence, self._tables, self._evidence.age
        if row.shows:
            yield self._shows(row)
        for status, sources in map(self._finding, row.lacks):
            yield {MET: UNMET, UNMET: MET}.get(status, status), sources
        if result := evidence.results.done.get(row.negative):
            verdicts = {"negative": MET, "normal": MET, "positive": UNMET}
            yield verdicts.get(str(result.word), NOT_TESTED), [str(result)]
        elif row.negative:
            yield NOT_TESTED, []
        if row.unexplained:
            marks = sorted(evidence.confirmed & evidence.marks.keys())
            causes = [tables.marks[m] for m in marks if row.unexplained in tables.explained_by(m)]
            labels = [cause.label for cause in causes if cause.is_ageless]
            yield UNMET if labels else MET, labels
        if row.from_age:
            yield NOT_TESTED if age is None else MET if age >= row.from_age else UNMET, []
        if row.onset_before is not None:
            yield NOT_TESTED if age is None else self._onset(row, row.onset_before), []

    def _finding(self, name: str) -> _Shown:
        evidence = self._evidence
        if Fact(name) in evidence.facts:
            measured = [one.source for one in evidence.mentions.get(name, []) if one.is_result]
            return MET, measured[-2:] or [self._tables.findings[name].label]
        normals = evidence.facts.get(Fact(name, False), [])
        return UNMET if normals else NOT_TESTED, normals

    def _shows(self, row: EsidCriterion) -> _Shown:
        signs = [self._any_of(ways, row) for ways in row.shows]
        statuses = [status for status, _ in signs]
        if len(signs) - statuses.count(UNMET) < row.least:
            return UNMET, _sources(UNMET, signs)
        days = {one.time and one.time // DAY for one in self._mentions([row])}
        is_met = statuses.count(MET) >= row.least and (len(days) > 1 or not row.twice)
        return MET if is_met else NOT_TESTED, _sources(MET, signs)

    def _any_of(self, ways: list[list[str]], row: EsidCriterion) -> _Shown:
        """One way is enough. It is unmet once a way has failed, and no other is still open."""
        found = [_all_of(list(map(self._finding, way))) for way in ways]
        statuses, due = [status for status, _ in found], {*row.tests} - self.done.keys()
        untested = chain(*compress(ways, (status == NOT_TESTED for status in statuses)))
        is_open = any(not row.tests or due & self._tests[name] for name in untested)
        is_unmet = UNMET in statuses and not is_open
        status = MET if MET in statuses else UNMET if is_unmet else NOT_TESTED
        return status, _sources(status, found)

    def _mentions(self, criteria: Iterable[EsidCriterion]) -> list[Mention]:
        """All that stands behind the findings which these criteria ask for."""
        names = {name for row in criteria for sign in row.shows for name in chain(*sign)}
        history = self._evidence.history
        recurrent = names.intersection(self._evidence.present)
        names.update(*(self._tables.findings[name].repeats for name in recurrent))
        return [one for name in names for one in history.get(name, []) if not one.cleared_by]

    def _onset(self, row: EsidCriterion, before: float) -> str:
        """A record may begin after the infections did, so a late first one proves nothing."""
        mentions = self._mentions([row] if row.shows else self._criteria_of(row.diagnosis))
        first = min((one.time for one in mentions if one.time), default=None)
        is_early = (self._evidence.child.age_at(first) or 0) < before
        return MET if is_early else NOT_TESTED if row.shows else UNMET


def _sources(status: str, parts: Iterable[_Shown]) -> list[str]:
    return [text for own, texts in parts if own == status for text in texts]


def _worst(statuses: Iterable[str]) -> str:
    return max(statuses, key=STATUSES.index, default=NOT_TESTED)


def _all_of(parts: list[_Shown]) -> _Shown:
    status = _worst(status for status, _ in parts)
    return status, _sources(status, parts)


def _with(profile: Profile, fact: Fact) -> Profile:
    return profile._replace(facts=profile.facts | {fact})


def _expected_changes(
    names: Iterable[str], profile: Profile, network: Network
) -> Iterator[tuple[str, float]]:
    """For each: the chance of a yes, times how far it would shift the risk and each category."""

    def scores(profile: Profile) -> tuple[float, dict[str, float]]:
        return network.log_ratio(profile), network.totals(network.counted(profile.facts))

    def chances(log_ratio: float, totals: dict[str, float]) -> dict[str, float]:
        """Of a disease of each category. They add up to the risk."""
        risk = network.calibrated(log_ratio, profile.is_observed)
        return {name: risk * share for name, share in network.as_shares(totals).items()}

    known, (log_ratio, totals) = {fact.finding for fact in profile.facts}, scores(profile)
    risk = sum((now := chances(log_ratio, totals)).values())
    for name in names:
        finding, fact = network.findings[name], Fact(name)
        if network.catalogue.overlaps[name] & known:
            then = chances(*scores(_with(profile, fact)))
        else:  # It only adds to the scores, which is far quicker to work out.
            pulled = {c: total + network.pulls[fact][c] for c, total in totals.items()}
            then = chances(log_ratio + network.weights[fact], pulled)
        links = {category: finding.categories.get(category, 1.0) for category in now}
        usual = sum(network.shares[category] * links[category] for category in now)
        with_disease = finding.with_disease * sum(now[c] * links[c] for c in now) / usual
        chance = min(with_disease, risk) + (1 - risk) * finding.without_disease
        shifts = sum(abs(then[category] - now[category]) for category in now)
        yield name, chance * (abs(sum(then.values()) - risk) + shifts)
