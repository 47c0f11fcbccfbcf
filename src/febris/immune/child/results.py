"""What a child's results say of each finding. `sql/results.sql` does the same for many."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from math import inf
from operator import attrgetter
from typing import NamedTuple

from febris.immune.catalogue import Catalogue
from febris.immune.child.file import CONFIRMED_AFTER, DAY, TYPED, ChildFile, LabResult
from febris.immune.rows import LabLimit

_TIME = attrgetter("time")
_Series = list[tuple[LabResult, list[LabLimit], bool | None]]  # each with whether it is abnormal


class Mention(NamedTuple):
    """One time that a finding was coded, measured or named."""

    finding: str
    time: float | None
    source: str
    is_mild_count: bool = False
    cleared_by: str | None = None  # a later normal result. It still counts as an episode.
    normals_since: int = 0  # on different days, and up to two
    is_result: bool = False
    excused_by: str | None = None  # a cause that was coded only once


class Results:
    def __init__(
        self, child: ChildFile, tables: Catalogue, masked_by: Callable[[LabResult], str | None]
    ) -> None:
        """`masked_by` names the treatment, if any, that a result may be due to."""
        self._child, self._tables = child, tables
        self.done: dict[str, LabResult] = {}  # by test: the latest that has not expired
        self.undecided: list[str] = []  # no limit at this age, or no age or value
        self.abnormal: list[Mention] = []
        # By finding: its normal results, and those which nothing has since put in doubt.
        self._normal: dict[str, list[LabResult]] = defaultdict(list)
        self.still_normal: dict[str, list[LabResult]] = defaultdict(list)
        self._wholly_normal: dict[str, LabResult] = {}  # by test: the latest within all its limits
        self._series: dict[tuple[str, str], _Series] = defaultdict(list)  # by finding and test
        for result in sorted(child.results, key=_TIME):
            self._judge(result, masked_by(result))
        for (finding, _), series in self._series.items():
            normals = [result for result, _, verdict in series if verdict is False]
            others = [result.time for result, _, verdict in series if verdict is not False]
            self._normal[finding] = sorted(self._normal[finding] + normals, key=_TIME)
            if (
                normals
                and normals[-1].time > max(others, default=-inf)
                and self._holds(normals[-1])
            ):
                self.still_normal[finding].append(normals[-1])
            self.abnormal += self._abnormal(finding, series, normals)

    def _holds(self, result: LabResult) -> bool:
        return self._tables.tests[result.test.code] or self._child.is_recent(result.time)

    def _judge(self, result: LabResult, treatment: str | None) -> None:
        """By each finding's limit at the age of the sample, or with no age by all of them."""
        code, age, applying = result.test.code, self._child.age_at(result.time), defaultdict(list)
        own = [limit for limit in self._tables.limits if limit.code == code]
        for limit in own:
            if age is None or limit.from_age <= age < limit.to_age:
                applying[limit.finding].append(limit)
        verdicts = {finding: _verdict(result, limits) for finding, limits in applying.items()}
        if set(verdicts.values()) == {False} and not treatment:
            self._wholly_normal[code] = result
        is_open = bool(own) and not applying
        for finding, verdict in verdicts.items():
            if verdict or not applying[finding][0].only_abnormal:
                is_open |= verdict is None and not result.is_doubtful
                verdict = (verdict or None) if treatment else verdict
                self._series[finding, code].append((result, applying[finding], verdict))
        if (result.value is not None or result.word) and self._holds(result):
            self.done[code] = result
            words = f"{result} (during {treatment})" if treatment else str(result)
            if (treatment or is_open) and words not in self.undecided:
                self.undecided.append(words)

    def _abnormal(
        self, finding: str, series: _Series, normals: list[LabResult]
    ) -> Iterator[Mention]:
        """It takes two normal results to clear one that is extreme, or recurred weeks later."""
        child, abnormal = self._child, [row[:2] for row in series if row[2]]
        times = [min(one.time, child.at) for one, _ in abnormal if child.is_recent(one.time)]
        is_repeated = bool(times) and times[-1] - times[0] >= CONFIRMED_AFTER
        for result, limits in abnormal:
            since = _days_of(normal for normal in normals if normal.time > result.time)
            is_firm = is_repeated or all(_reaches(result, one, one.extreme) for one in limits)
            yield Mention(
                finding,
                None if result.time == TYPED else result.time,
                str(result),
                is_mild_count=any(_reaches(result, one, one.lone_until) is False for one in limits),
                cleared_by=str(normals[-1]) if since > is_firm else None,
                normals_since=since,
                is_result=True,
            )

    def against_normals(self, mention: Mention) -> Mention:
        """A later normal result clears a code. Only a typed one is later than an undated code."""
        finding = self._tables.findings[mention.finding]
        since = TYPED if mention.time is None else mention.time
        # A better test, as T cells are than TREC, clears even a firm result at once.
        for code in finding.settled_by:
            if (normal := self._wholly_normal.get(code)) and normal.time >= since:
                return mention._replace(cleared_by=str(normal), normals_since=2)
        normals = (
            one for name in (finding.name, *finding.cleared_by) for one in self._normal[name]
        )
        later = [normal for normal in normals if normal.time > since or normal.time == TYPED]
        if mention.is_result or not later:
            return mention
        return mention._replace(cleared_by=str(later[-1]), normals_since=_days_of(later))


def _days_of(results: Iterable[LabResult]) -> int:
    """On how many days they were taken, up to two."""
    return min(len({r.time if r.time == TYPED else r.time // DAY for r in results}), 2)


def _verdict(result: LabResult, limits: list[LabLimit]) -> bool | None:
    """Whether it is abnormal. A doubtful value may be, but is never taken as normal."""
    verdict, *others = {_is_beyond(result, limit) for limit in limits}
    return None if others or (result.is_doubtful and not verdict) else verdict


def _is_beyond(result: LabResult, limit: LabLimit) -> bool | None:
    """None where the result is only a bound, such as `<5`, that leaves it open."""
    if result.word in (*limit.abnormal_if, "normal", *limit.normal_if):
        return result.word in limit.abnormal_if
    if result.value is None or limit.value is None:
        return None
    excess = limit.sign * (result.value - limit.value)
    if not result.comparator:
        return excess > 0
    if result.comparator.startswith(">") == (limit.side == "above"):
        return True if excess >= 0 else None
    return False if excess <= 0 else None


def _reaches(result: LabResult, limit: LabLimit, bound: float | None) -> bool | None:
    if bound is None or result.value is None:
        return None
    return limit.sign * (result.value - bound) >= 0
