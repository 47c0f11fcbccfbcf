"""From one child's codes and results to findings. `sql/profiles.sql` does the same for many."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from febris.immune.catalogue import MARK
from febris.immune.child.file import (
    CONFIRMED_AFTER,
    DAY,
    ILLNESS_START,
    ChildFile,
    Coded,
    LabResult,
)
from febris.immune.child.results import Mention, Results
from febris.immune.network import Network, Profile
from febris.immune.overlap import Fact
from febris.immune.rows import CodeMark, Finding

_RULED_OUT = "the clinician"


class Evidence:
    def __init__(self, child: ChildFile, network: Network, *, trusts_typed: bool = True) -> None:
        """Without `trusts_typed`, a cause that was typed in is one code like any other."""
        self.child, self.age, self.tables = child, child.age_at(), network.catalogue
        # What each fact and each mark came from, in words that the user would know.
        self.facts: dict[Fact, list[str]] = {}
        self.marks: dict[str, list[str]] = {}
        # What was set aside: by finding and then by cause, the codes and results.
        self.explained: dict[str, dict[str, list[str]]] = {}
        self.overruled: dict[str, dict[str, list[str]]] = {}
        self.unused: list[str] = []
        self.expired: list[str] = []
        self.history: dict[str, list[Mention]] = {}  # with the old and the cleared
        self.mentions: dict[str, list[Mention]] = {}  # of the findings that were seen outright
        self.episodes: dict[str, list[float]] = {}  # of each recurrent finding, their first days
        self.lone: set[str] = set()  # counts that await a repeat
        self._ruled_out = {fact.finding for fact in child.named if not fact.present}
        self._find_causes(trusts_typed, network.plain)
        self.results = Results(child, self.tables, self._masking)
        mentions = [*map(self.results.against_normals, [*self._coded(), *self.results.abnormal])]
        mentions += [Mention(name, None, name) for name, is_present in child.named if is_present]
        for mention in self._unexplained(mentions):
            self.history.setdefault(mention.finding, []).append(mention)
        self._add_findings()
        self._add_recurrences()
        self._add_syndromes()
        for name in sorted(self._ruled_out):
            _note(self.facts, Fact(name, False), name)
        for name, normals in self.results.still_normal.items():
            _note(self.facts, Fact(name, False), *normals)
        used = {source for sources in self.facts.values() for source in sources}
        self.expired = [source for source in self.expired if source not in used]
        self.present = [fact.finding for fact in self.facts if fact.present]
        self.terms = list(dict.fromkeys(c.code for c in child.codes if c.code.startswith("HP:")))
        self.discounts = {} if network.plain else self._discounts()
        tentative = frozenset(map(Fact, self.discounts))
        self.profile = Profile(frozenset(self.facts), tentative, child.is_observed)

    def _is_current(self, mention: Mention) -> bool:
        return self.tables.findings[mention.finding].lasting or self.child.is_recent(mention.time)

    def _set_aside(self, notes: dict[str, Any], mention: Mention, reason: str) -> None:
        if self._is_current(mention):
            _note(notes.setdefault(mention.finding, {}), reason, mention.source)

    def _coded(self) -> Iterator[Mention]:
        """It also notes the marks, and the codes that add nothing or have expired."""
        tables, by_code = self.tables, defaultdict(list)
        for coded in self.child.codes:
            by_code[coded.code].append(coded)
        for code, rows in by_code.items():
            finding, mark = tables.meaning(code)
            recent = [row for row in rows if self.child.is_recent(row.time)]
            if finding:
                kept = rows if finding in tables.remembered else recent
                yield from (Mention(finding, row.time, str(row)) for row in kept)
            if mark and (marking := rows if tables.marks[mark].lasting else recent):
                _note(self.marks, mark, *marking)
            elif not (finding and (recent or tables.findings[finding].lasting)):
                (self.expired if finding or mark else self.unused).append(str(rows[0]))

    def _find_causes(self, trusts_typed: bool, is_plain: bool) -> None:
        """One code may be a rule-out, a slip or a relative's, so it confirms no mark."""
        tables, causes = self.tables, defaultdict[str, list[Coded]](list)
        for coded in dict.fromkeys(self.child.codes):
            if (mark := tables.cause(coded.code)) and not coded.is_suspected:
                causes[mark].append(coded)
        self._causes = {} if is_plain else causes
        self._confirmed_causes = {
            mark
            for mark, rows in causes.items()
            if len({_day(row.time) for row in rows}) > 1
            or any(row.code.startswith(MARK) or (row.is_typed and trusts_typed) for row in rows)
            or not causes.keys().isdisjoint(tables.marks[mark].confirmed_by)
        }
        typed = (tables.meaning(row.code)[1] for row in self.child.codes if row.is_typed)
        self.confirmed = self._confirmed_causes.union(filter(None, typed))

    def _masking(self, result: LabResult) -> str | None:
        """A sample of the day of a first dose was taken before it."""
        time = min(result.time, self.child.at)
        for name, rows in self._causes.items():
            if result.test.code in (mark := self.tables.marks[name]).masks:
                earlier = (row for row in rows if row.time is not None and row.time < time)
                if mark.is_ageless and any(_held(mark, row, time) for row in earlier):
                    return mark.label
        return None

    def _holding(self, mention: Mention) -> Iterator[tuple[CodeMark, Coded]]:
        """Each cause that explains or softens this finding and held at its time."""
        for name, rows in self._causes.items():
            mark, explained = self.tables.marks[name], self.tables.explained_by(name)
            bears_on = mention.finding in explained or mention.finding in mark.softens
            if bears_on and mark.applies_at(self.child.age_at(mention.time)):
                yield from ((mark, row) for row in rows if _held(mark, row, mention.time))

    def _unexplained(self, mentions: Iterable[Mention]) -> Iterator[Mention]:
        """Drop what is ruled out or has a confirmed cause. An old cause explains its own time."""
        for mention in mentions:
            finding = self.tables.findings[mention.finding]
            if not self._ruled_out.isdisjoint({finding.name, *finding.cleared_by}):
                self._set_aside(self.overruled, mention, _RULED_OUT)
                continue
            # A passing finding may be coded with its cause, as in one admission's list of codes.
            day = None if finding.lasting or mention.is_result else _day(mention.time)
            for mark, coded in self._holding(mention):
                is_confirmed = mark.mark in self._confirmed_causes
                if finding.name in mark.softens:
                    if is_confirmed and mention.is_result:
                        mention = mention._replace(is_mild_count=True)
                elif is_confirmed:
                    self._set_aside(self.explained, mention, mark.mark)
                    if self._is_current(mention):
                        _note(self.marks, mark.mark, coded)
                    break
                elif mark.once or (day is not None and day == _day(coded.time)):
                    mention = mention._replace(excused_by=mark.mark)
            else:
                yield mention

    def _add_findings(self) -> None:
        for name, history in self.history.items():
            mentions = list(filter(self._is_current, history))
            for mention in mentions:
                if mention.cleared_by:
                    self._set_aside(self.overruled, mention, mention.cleared_by)
                else:
                    _note(self.facts, Fact(name), mention.source)
            if Fact(name) in self.facts:
                self.mentions[name] = mentions
                times = [self.child.at if one.time is None else one.time for one in mentions]
                is_brief = max(times) - min(times) < CONFIRMED_AFTER
                if is_brief and all(mention.is_mild_count for mention in mentions):
                    self.lone.add(name)

    def _add_recurrences(self) -> None:
        """A finding that lasts counts the episodes of a whole life."""
        tables = self.tables
        for name, rule in tables.findings.items():
            mentions = [one for base in rule.repeats for one in self.history.get(base, [])]
            if not (mentions := [one for one in mentions if rule.lasting or self._is_current(one)]):
                continue
            starts, sources = self._episode_starts(rule, mentions), [m.source for m in mentions]
            # Ruling out a recurrence rules out every more frequent one of the same findings.
            denied = (other for other in self._ruled_out if name in tables.narrower[other])
            if any(tables.findings[other].repeats == rule.repeats for other in denied):
                if len(starts) >= rule.episodes:
                    _note(self.overruled.setdefault(name, {}), _RULED_OUT, *sources)
                continue
            self.episodes[name] = starts
            if len(starts) >= rule.episodes:
                _note(self.facts, Fact(name), *sources)
                # A count that has recovered still counts here, so it is not told as overruled.
                for mention in mentions:
                    self.overruled.get(mention.finding, {}).pop(mention.cleared_by or "", None)

    def _episode_starts(self, rule: Finding, mentions: list[Mention]) -> list[float]:
        """The days on which episodes began, each as early as it can, so that they are the most."""
        # An undated code could belong to any dated episode, so it can never be a second one.
        times = [one.time for one in mentions if one.time is not None or rule.episodes == 1]
        starts: list[float] = []
        for time in sorted(self.child.at if time is None else time for time in times):
            is_new = not starts or time // DAY - starts[-1] > rule.gap_days
            if is_new and rule.applies_at(self.child.age_at(time)):
                starts.append(time // DAY)
        return starts

    def _add_syndromes(self) -> None:
        """Each names the first source of each of its signs, which may be of any age."""
        findings, shown = self.tables.findings, defaultdict[str, list[str]](list)
        for name, mentions in self.history.items():
            shown[name] += [m.source for m in mentions if not (m.cleared_by or m.excused_by)]
        for name, starts in self.episodes.items():
            if len(starts) >= findings[name].episodes:
                shown[name] += self.facts[Fact(name)]
        for rule in (row for row in findings.values() if row.is_syndrome):
            needed, others = (
                [[source for name in sorted(sign) for source in shown[name]] for sign in signs]
                for signs in (rule.signs, rule.some_signs)
            )
            sources = [sources[0] for sources in (*needed, *others) if sources]
            is_met = all(needed) and len(sources) >= max(len(needed) + rule.least, 1)
            if is_met and rule.name not in self._ruled_out:
                _note(self.facts, Fact(rule.name), *sources)

    def _discounts(self) -> dict[str, str]:
        """The tentative findings, and why. What is typed in is never one: the clinician gave it."""
        tables, discounts, starts = self.tables, {}, {}
        for name, mentions in self.mentions.items():
            times = [mention.time for mention in mentions if mention.time is not None]
            if all(causes := [mention.excused_by or "" for mention in mentions]):
                cause = tables.marks[causes[0]].label
                discounts[name] = f"put down to {cause}, which is coded once"
            elif len(times) == len(mentions):
                days = max(times) // DAY - min(times) // DAY
                if name in self.lone:
                    discounts[name] = "one count, not yet repeated"
                elif name in tables.illness_ranks and days <= tables.illness_days[name]:
                    starts[name] = min(times)
        for name, start in starts.items():
            illness = (other for other in starts if abs(starts[other] - start) <= ILLNESS_START)
            if (strongest := min(illness, key=tables.illness_ranks.__getitem__)) != name:
                discounts[name] = f"one illness with {tables.in_words(strongest)}"
        return discounts


def _note(notes: dict[Any, list[str]], key: Fact | str, *sources: object) -> None:
    notes[key] = list(dict.fromkeys([*notes.get(key, []), *map(str, sources)]))


def _day(time: float | None) -> float | None:
    return None if time is None else time // DAY


def _held(mark: CodeMark, cause: Coded, time: float | None) -> bool:
    """Whether a cause held at the time of a finding."""
    if cause.time is None or time is None:
        return mark.is_long_term
    end = cause.time if cause.end is None else cause.end
    return cause.time - mark.days_before * DAY <= time <= end + mark.days_after * DAY
