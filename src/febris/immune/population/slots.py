"""A number for each signal that the records can show, and the rules as tables of those numbers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from febris.immune.catalogue import GLOBULIN, GLOBULIN_PARTS, MARK
from febris.immune.child import alerts
from febris.immune.child.alerts import Cue, Signal
from febris.immune.child.file import DAY
from febris.immune.child.record import DEATH
from febris.immune.network import Network
from febris.immune.overlap import Fact
from febris.io.database import literal

WORD = 62  # bits in use in each integer
_RUN = 5  # bits whose names are looked up at once
ANYONE = Cue("anyone")
Lookup = tuple[str, str, Sequence[Sequence[Any]]]  # a table's name, columns and rows


class Slots:
    def __init__(self, network: Network, codes: Sequence[str], others: Collection[str]) -> None:
        """`codes` are those of diagnoses and implied ones, and `others` any that the source has."""
        self._tables = tables = network.catalogue
        self.has_globulin = all(code in others for code in GLOBULIN_PARTS)
        tests = {*others, GLOBULIN} if self.has_globulin else others
        self.limits = [limit for limit in tables.limits if limit.code in tests]
        seen = {tables.meaning(code)[0] for code in codes} | {row.finding for row in self.limits}
        self._seen = {name: row for name, row in tables.findings.items() if name in seen}
        marks = dict.fromkeys(filter(None, map(tables.cause, codes)))
        # A cause has a negative slot, and another for its drugs.
        self.causes = {mark: -2 * place for place, mark in enumerate(marks, start=1)}
        self._acting = [] if network.plain else [tables.marks[mark] for mark in marks]
        self.has_masks = bool(self.limits) and any(mark.masks for mark in self._acting)
        self.places: dict[Signal, int] = {ANYONE: 0, alerts.EXPLAINED: 1}
        # Those that can be tentative come first, so that one integer most often holds them all.
        self.lookups = [self._spells()]
        self.tentative_words = self.words
        self.meanings = [row for code in codes for row in self._meanings(code)]
        for code in dict.fromkeys(limit.code for limit in self.limits):
            self.meanings.append((code, None, tables.tests[code], True))
        if DEATH in others:
            self.meanings.append((DEATH, self._place(alerts.DIED), True, True))
        columns = "code VARCHAR, slot INT, lasting BOOLEAN, is_kept BOOLEAN"
        self.lookups += [("meanings", columns, self.meanings), self._recents()]
        self.lookups += [*self._recurrences(), *(self._results() if self.limits else ())]
        self.lookups += self._causes() if marks else ()
        self.syndromes = self._syndromes()
        self._by_place = list(self.places)

    @property
    def words(self) -> range:
        return range((len(self.places) - 1) // WORD + 1)

    def columns(self, prefix: str, suffix: str = "") -> str:
        """Those of a mask, as a list in SQL."""
        return ", ".join(f"{prefix}{word} {suffix}" for word in self.words)

    def mask(self, signals: Iterable[Signal]) -> list[int]:
        bits = sum(1 << self.places[signal] for signal in self.places.keys() & signals)
        return [bits >> (WORD * word) & (1 << WORD) - 1 for word in self.words]

    def signals_in(self, mask: Iterable[int]) -> set[Signal]:
        bits, signals = sum(part << (WORD * word) for word, part in enumerate(mask)), set()
        while bits:
            signals.add(self._by_place[place := bits.bit_length() - 1])
            bits ^= 1 << place
        return signals

    def facts_in(self, mask: Iterable[int]) -> frozenset[Fact]:
        return frozenset(signal for signal in self.signals_in(mask) if isinstance(signal, Fact))

    def names_in_sql(self) -> Iterator[str]:
        """Cells that name the findings in `has`. A look-up for a few bits beats a test of each."""
        for word, shift in product(self.words, range(0, WORD, _RUN)):
            run = self._by_place[word * WORD :][:WORD][shift : shift + _RUN]
            facts = {1 << bit: one for bit, one in enumerate(run) if isinstance(one, Fact)}
            names = {bit: fact.finding for bit, fact in facts.items() if fact.present}
            if names:
                joined = (";".join(names[b] for b in names if b & n) for n in range(1, 2**_RUN))
                cells = ", ".join(literal(text) if text else "NULL" for text in joined)
                yield f"[{cells}][(has{word} >> {shift}) & {2**_RUN - 1}]"

    def _place(self, signal: Signal) -> int:
        return self.places.setdefault(signal, len(self.places))

    def _finding(self, name: str) -> int:
        return self._place(Fact(name))

    def _meanings(self, code: str) -> Iterator[tuple[str, int | None, bool, bool]]:
        """A code's slots, whether each lasts, and whether it is kept when it has expired."""
        tables, (finding, mark) = self._tables, self._tables.meaning(code)
        if finding:
            lasting = tables.findings[finding].lasting
            yield code, self._finding(finding), lasting, finding in tables.remembered
        if mark and tables.marks[mark].role != "context":
            lasting = tables.marks[mark].lasting
            yield code, self._place(Cue(alerts.MARKED, mark)), lasting, lasting
        if cause := tables.cause(code):
            yield code, self.causes[cause], True, True
            if code.startswith(MARK):
                yield code, self.causes[cause] + 1, True, True

    def _spells(self) -> Lookup:
        """The findings that can be tentative."""
        tables, ranks, days = self._tables, self._tables.illness_ranks, self._tables.illness_days
        lone = {limit.finding for limit in self.limits if limit.lone_until is not None}
        lone.update(*(mark.softens for mark in self._acting))
        tentative = lone.union(ranks, *(tables.explained_by(mark.mark) for mark in self._acting))
        slots = {name: self._finding(name) for name in self._seen if name in tentative}
        lone_slots = {name: self._place(Cue(alerts.LONE, name)) for name in slots if name in lone}
        rows = [(slot, ranks.get(n), days[n], lone_slots.get(n)) for n, slot in slots.items()]
        return "spells", "slot INT, illness_rank INT, illness_days DOUBLE, lone_slot INT", rows

    def _recents(self) -> Lookup:
        cues = (cue for cue in alerts.recent_cues(self._tables) if cue.name in self._seen)
        rows = [(self._finding(c.name), self._place(c), c.days * DAY, c.normals) for c in cues]
        return "recents", "slot INT, recent_slot INT, span DOUBLE, normals INT", rows

    def _recurrences(self) -> Iterator[Lookup]:
        """Findings that differ only in how many episodes they need share one series."""
        shared: dict[tuple[Any, ...], list[tuple[int, int]]] = defaultdict(list)
        for name, rule in self._tables.findings.items():
            if bases := tuple(base for base in rule.repeats if base in self._seen):
                ages = rule.from_age, rule.to_age, rule.is_ageless
                key = bases, rule.episodes == 1, rule.gap_days, rule.lasting, *ages
                shared[key].append((rule.episodes, self._finding(name)))
        series = [
            (self._finding(base), number, min(grades)[0], *rest)
            for number, ((bases, _, *rest), grades) in enumerate(shared.items())
            for base in bases
        ]
        columns = "base INT, series INT, fewest INT, gap_days DOUBLE, for_life BOOLEAN"
        yield "series", f"{columns}, from_age DOUBLE, to_age DOUBLE, is_ageless BOOLEAN", series
        rows = [(n, *grade) for n, grades in enumerate(shared.values()) for grade in grades]
        yield "grades", "series INT, episodes INT, slot INT", rows

    def _results(self) -> Iterator[Lookup]:
        bands = [
            (
                *(self._place(Fact(limit.finding, state)) for state in (True, False)),
                *(limit.code, limit.from_age, limit.to_age, self._seen[limit.finding].lasting),
                *(limit.sign, limit.value, limit.lone_until, limit.extreme, limit.only_abnormal),
                *(f"<{'><'.join(w)}>" for w in (limit.abnormal_if, ("normal", *limit.normal_if))),
            )
            for limit in self.limits
        ]
        columns = """present_slot INT, absent_slot INT,
            code VARCHAR, from_age DOUBLE, to_age DOUBLE, for_life BOOLEAN,
            side INT, bound DOUBLE, lone_until DOUBLE, extreme DOUBLE, only_abnormal BOOLEAN,
            abnormal_if VARCHAR, normal_if VARCHAR"""
        yield "bands", columns, bands
        tested, seen = {limit.finding for limit in self.limits}, self._seen.items()
        pairs = [(normal, name) for name, row in seen for normal in (name, *row.cleared_by)]
        clearances = [[*map(self._finding, pair)] for pair in pairs if pair[0] in tested]
        yield "clearances", "normal_slot INT, cleared_slot INT", clearances
        settling = [(code, self._finding(name)) for name, row in seen for code in row.settled_by]
        yield "settling", "code VARCHAR, cleared_slot INT", settling

    def _causes(self) -> Iterator[Lookup]:
        tables, causes, confirmers = self._tables, self.causes, []
        for name, slot in causes.items():
            mark = tables.marks[name]
            confirmed = (
                self._place(Cue(alerts.CONFIRMED, name)) if mark.role == "diagnosis" else None
            )
            others = (causes[other] for other in mark.confirmed_by if other in causes)
            confirmers += [(slot, by_slot, confirmed) for by_slot in (slot, slot + 1, *others)]
        yield "confirmers", "cause_slot INT, by_slot INT, confirmed_slot INT", confirmers
        explanations = [
            (
                *(causes[mark.mark], self._finding(name), mark.days_before * DAY),
                *(mark.days_after * DAY, mark.from_age, mark.to_age, mark.is_ageless),
                *(mark.is_long_term, mark.once, name in mark.softens, not finding.lasting),
            )
            for mark in self._acting
            for name, finding in self._seen.items()
            if name in tables.explained_by(mark.mark) or name in mark.softens
        ]
        columns = """cause_slot INT, finding_slot INT, lead_time DOUBLE,
            tail_time DOUBLE, from_age DOUBLE, to_age DOUBLE, is_ageless BOOLEAN,
            is_long_term BOOLEAN, is_once BOOLEAN, softens BOOLEAN, is_passing BOOLEAN"""
        yield "explanations", columns, explanations
        masks = [(causes[m.mark], m.days_after * DAY, c) for m in self._acting for c in m.masks]
        yield "masks", "cause_slot INT, tail_time DOUBLE, masked_code VARCHAR", masks

    def _syndromes(self) -> list[tuple[Any, ...]]:
        """As masks: each one's own slot, its `signs` and its `some_signs`; and its `least`."""
        rules = [rule for rule in self._tables.findings.values() if rule.is_syndrome]
        for rule in rules:
            self._finding(rule.name)

        def masks(signs: Iterable[Iterable[str]]) -> list[list[int]]:
            return [self.mask(map(Fact, sign)) for sign in signs]

        return [(*masks([[r.name]]), masks(r.signs), masks(r.some_signs), r.least) for r in rules]
