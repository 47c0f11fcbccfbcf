"""What must be said whatever the score.

The rules read only a child's signals and age, so a screen runs them once for each distinct set.
"""

from collections.abc import Iterable, Iterator, Set
from functools import cache
from math import inf
from typing import NamedTuple

from febris.display.prose import listing
from febris.immune.catalogue import Catalogue
from febris.immune.child.evidence import Evidence
from febris.immune.child.file import DAY
from febris.immune.overlap import Fact
from febris.immune.rows import Emergency

INFANT_AGE, ADULT_AGE = 1, 18
SCID, AGE_UNKNOWN, REPEAT = "possible_scid", "age_unknown", "repeat_test"
SECONDARY, DIAGNOSED, SUSPECTED = "secondary_cause", "already_diagnosed", "possible_diagnosis"
DECEASED, ADULT, MISSING_DATA = "deceased", "adult", "missing_data"
_MOST_REASONS = 4
_FOR_THE_FAMILY = "Offer the family genetic counselling, and test any later sibling at birth."


class Cue(NamedTuple):
    """What an alert can rest on, beside the facts."""

    kind: str
    name: str = ""  # of a finding or a mark
    days: float = 0
    normals: int = 0


LONE = "lone"  # the finding rests on one mildly abnormal count
RECENT = "recent"  # it was seen within `days`, with fewer than `normals` normal results since
MARKED, CONFIRMED = "marked", "confirmed"
EXPLAINED, DIED = Cue("something is explained"), Cue("died")
Signal = Fact | Cue


class ChildAlert(NamedTuple):
    kind: str
    message: str
    urgent: bool = False


class EmergencyRule:
    """A row of `immune_emergencies`, as the signals that it looks for."""

    def __init__(self, row: Emergency, tables: Catalogue) -> None:
        def seen(name: str) -> Signal:
            return Fact(name) if row.days is None else Cue(RECENT, name, row.days, row.normals)

        self.row, self.wording, column = row, tables.alerts[row.alert], row.points or ""
        self.signs = [[seen(name) for name in sorted(names)] for names in row.signs]
        self.unless = {one for name in row.unless for one in (Fact(name, False), Cue(LONE, name))}
        scored: dict[Signal, object] = {seen(name): one for name, one in tables.findings.items()}
        scored |= {Cue(MARKED, name): mark for name, mark in tables.marks.items()}
        self.points = {s: n for s, one in scored.items() if (n := getattr(one, column, 0))}
        # One mildly low count keeps half of its points.
        self._lone = {Cue(LONE, s.finding): s for s in self.points if isinstance(s, Fact)}
        self.signals: set[Signal] = {*self.unless, *self.points, *self._lone}.union(*self.signs)

    def is_met(self, signals: Set[Signal]) -> bool:
        halved = [self._lone[cue] for cue in self._lone if cue in signals]
        points = [self.points[s] // (2 if s in halved else 1) for s in self.points.keys() & signals]
        return (
            sum(points) >= self.row.least
            and max(points, default=0) >= self.row.least_single
            and self.unless.isdisjoint(signals)
            and not any(map(signals.isdisjoint, self.signs))
        )


@cache
def emergency_rules(tables: Catalogue) -> tuple[list[EmergencyRule], list[EmergencyRule]]:
    """Those that hold up to some age, and those that hold for some days."""
    rules = [EmergencyRule(row, tables) for row in tables.emergencies]
    by_age = [rule for rule in rules if rule.row.days is None]
    return by_age, [rule for rule in rules if rule not in by_age]


@cache
def recent_cues(tables: Catalogue) -> list[Cue]:
    signals = {signal for rule in emergency_rules(tables)[1] for signal in rule.signals}
    return sorted(s for s in signals if isinstance(s, Cue) and s.kind == RECENT)


def emergencies(
    rules: Iterable[EmergencyRule], signals: Set[Signal], age: float | None
) -> dict[str, EmergencyRule]:
    """Each kind that is raised, with the first rule that raises it."""
    raised: dict[str, EmergencyRule] = {}
    for rule in rules:
        to_age = rule.row.to_age
        kind = AGE_UNKNOWN if age is None and to_age < inf else rule.row.alert
        is_of_age = rule.wording.urgent or to_age == inf if age is None else age < to_age
        is_said = kind in raised or rule.wording.gives_way_to in raised
        if is_of_age and not is_said and rule.is_met(signals):
            raised[kind] = rule
    return raised


def notices(tables: Catalogue, signals: Set[Signal], age: float | None) -> list[str]:
    """The kinds that are no emergency."""
    cues = [signal for signal in signals if isinstance(signal, Cue)]
    marks = [tables.marks[cue.name] for cue in cues if cue.kind == MARKED]
    roles = {(mark.role, Cue(CONFIRMED, mark.mark) in signals) for mark in marks}
    kinds = {
        REPEAT: any(cue.kind == LONE for cue in cues),
        SECONDARY: any(mark.role == "secondary" for mark in marks) or EXPLAINED in signals,
        DIAGNOSED: ("diagnosis", True) in roles,
        SUSPECTED: ("diagnosis", False) in roles or any(mark.role == "weak" for mark in marks),
        DECEASED: DIED in signals,
        ADULT: age is not None and age >= ADULT_AGE,
    }
    return [kind for kind, is_raised in kinds.items() if is_raised]


def alerts_for(evidence: Evidence, strict: Evidence) -> Iterator[ChildAlert]:
    """In `strict` no typed cause has explained anything: one code silences no emergency."""
    signals = _signals(strict)
    for rules in emergency_rules(strict.tables):
        for kind, rule in emergencies(rules, signals, strict.age).items():
            yield _emergency(kind, rule, signals, strict)
    for kind in notices(evidence.tables, _signals(evidence), evidence.age):
        yield ChildAlert(kind, _NOTICES[kind](evidence))


def _signals(evidence: Evidence) -> set[Signal]:
    named = {LONE: evidence.lone, MARKED: evidence.marks.keys(), CONFIRMED: evidence.confirmed}
    cues = [Cue(kind, name) for kind, names in named.items() for name in names]
    cues += [EXPLAINED] * bool(evidence.explained) + [DIED] * evidence.child.has_died
    cues += [
        cue
        for cue in recent_cues(evidence.tables)
        for one in evidence.history.get(cue.name, [])
        if one.normals_since < cue.normals and evidence.child.is_recent(one.time, cue.days * DAY)
    ]
    return {*evidence.facts, *cues}


def _emergency(
    kind: str, rule: EmergencyRule, signals: Set[Signal], evidence: Evidence
) -> ChildAlert:
    tables, child, wording = evidence.tables, evidence.child, rule.wording
    asked = dict.fromkeys([*rule.points, *(signal for sign in rule.signs for signal in sign)])
    shown = sorted((s for s in asked if s in signals), key=lambda s: -rule.points.get(s, 0))
    marks = [s for s in shown if isinstance(s, Cue) and s.kind == MARKED]
    names = [s.finding if isinstance(s, Fact) else s.name for s in shown if s not in marks]
    labels = [f"a code for {tables.marks[cue.name].label}" for cue in marks]
    # A finding is left out where another says the same more exactly.
    labels += [tables.in_words(n) for n in names if tables.narrower[n] & {*names} == {n}]
    reasons = "; ".join(labels[:_MOST_REASONS])
    if child.has_died and wording.illness:
        message = f"This patient may have had {wording.illness} ({reasons}). {_FOR_THE_FAMILY}"
        return ChildAlert(kind, message)
    message = wording.message.replace("{reasons}", reasons)
    if kind == AGE_UNKNOWN:
        return ChildAlert(kind, f"No age was given. If this is an infant, take care. {message}")
    span = (rule.row.days or inf) * DAY
    done = [code for code, one in evidence.results.done.items() if child.is_recent(one.time, span)]
    if due := [tables.test_label(code) for code in wording.tests if code not in done]:
        message += f" Not yet tested: {listing(due)}."
    return ChildAlert(kind, message, wording.urgent and not child.has_died)


def _repeats(evidence: Evidence) -> str:
    latest = [own[-1].source for name, own in evidence.mentions.items() if name in evidence.lone]
    when = "Repeat it when the child is well."
    if evidence.lone & {"severe_neutropenia", "severe_lymphopenia"}:
        when = "Repeat the blood count this week, and at once if there is fever."
    if evidence.age is not None and evidence.age < INFANT_AGE and "lymphopenia" in evidence.lone:
        when = (
            "Repeat it within two weeks and before any live vaccine; if lymphocytes are still low, "
            "measure T, B and NK cells that day."
        )
    return f"An abnormal result has not been confirmed: {listing(latest)}. {when}"


def _causes(evidence: Evidence) -> str:
    tables, sentences = evidence.tables, []
    acting = [mark for causes in evidence.explained.values() for mark in causes]
    confirmed = _marks(evidence, "secondary", is_confirmed=True)
    causes = _in_words(evidence, confirmed + acting)
    if acting:
        names = sorted(evidence.explained, key=lambda n: -tables.findings[n].likelihood_ratio())
        labels = "; ".join(map(tables.in_words, names[:_MOST_REASONS]))
        if len(names) > _MOST_REASONS:
            labels += f"; and {len(names) - _MOST_REASONS} more"
        opening = "Likely secondary cause" if confirmed else "Another explanation"
        sentences.append(f"{opening}: {causes}. It explains these, which are discounted: {labels}.")
    elif causes:
        sentences.append(f"Possible secondary cause: {causes}. No finding is discounted for it.")
    if unconfirmed := _marks(evidence, "secondary", is_confirmed=False):
        sentences.append(
            f"Unconfirmed cause: {_in_words(evidence, unconfirmed)}. It explains nothing "
            "until it is coded on a second date or treated."
        )
    return " ".join(sentences)


def _diagnosed(evidence: Evidence) -> str:
    return (
        f"Already diagnosed: {_in_words(evidence, _marks(evidence, 'diagnosis', True))}. A code "
        "that defines the diagnosis does not count toward the risk."
    )


def _suspected(evidence: Evidence) -> str:
    once = _marks(evidence, "diagnosis", is_confirmed=False)
    codes = _in_words(evidence, once + _marks(evidence, "weak"))
    return (
        f"Coded with {codes}. {'One such code' if once else 'This'} does not establish a primary "
        "immunodeficiency; check whether it was worked up."
    )


_NOTICES = {
    REPEAT: _repeats,
    SECONDARY: _causes,
    DIAGNOSED: _diagnosed,
    SUSPECTED: _suspected,
    DECEASED: lambda _: "This patient has died.",
    ADULT: lambda _: (
        "This patient is an adult. The network's rates are children's, and many of its findings "
        "are far commoner in adults, so the risk may be too high."
    ),
}


def _marks(evidence: Evidence, role: str, is_confirmed: bool | None = None) -> list[str]:
    names = (name for name in evidence.marks if evidence.tables.marks[name].role == role)
    return [name for name in names if is_confirmed in (None, name in evidence.confirmed)]


def _in_words(evidence: Evidence, marks: Iterable[str]) -> str:
    labels = {name: evidence.tables.marks[name].label for name in marks}
    return "; ".join(f"{label} ({', '.join(evidence.marks[n])})" for n, label in labels.items())
