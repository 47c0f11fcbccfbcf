"""What became of a table's rows, in counts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from febris.events.checking.cells import cleaned
from febris.events.checking.content import Content, Flaw, Meaning
from febris.events.schema import Kind
from febris.events.unread import (
    COULD_REVERSE,
    LEFT_OUT,
    OUT_OF_RANGE,
    PREFIXES,
    UNKNOWN_CODE,
    UNREAD,
    UNUSABLE,
)
from febris.events.vocabulary.dictionary import told_kind
from febris.io.database import Connection, literal, one_of


class Group(NamedTuple):
    """The rows that share a content, with the extremes of their plain numbers."""

    content: Content
    meaning: Meaning
    rows: int
    least: float | None
    most: float | None


@dataclass
class Tally:
    codes: Counter[str] = field(default_factory=Counter)  # by checked code
    kinds: dict[str, Kind] = field(default_factory=dict)
    # By checked code: the other names it was written under, and the rows of each converted unit.
    names: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    converted: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    out_of_range: Counter[str] = field(default_factory=Counter)
    empty: Counter[str] = field(default_factory=Counter)  # measurements with no value
    doubtful: Counter[str] = field(default_factory=Counter)  # used, and named in the answer
    left_out: Counter[str] = field(default_factory=Counter)  # understood, by the reason
    passed_on: Counter[str] = field(default_factory=Counter)  # what the source could not read
    without_id: int = 0  # rows with no subject_id
    # By code as written.
    unrecognised: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    # For each code of `doubtful` and of `unreadable`, what was wrong with one of its rows.
    why_doubtful: dict[str, str] = field(default_factory=dict)
    why_unreadable: dict[str, str] = field(default_factory=dict)

    def rows_of(self, *kinds: Kind) -> int:
        return sum(rows for code, rows in self.codes.items() if self.kinds[code] in kinds)


def commonest(counts: Counter[str]) -> list[tuple[str, int]]:
    """As `most_common`, but ties go by name and not by the order of the rows."""
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def tally(connection: Connection, checked: str, is_settled: bool, groups: Sequence[Group]) -> Tally:
    """`is_settled` says that some rows were changed by their neighbours."""
    counts = Tally()
    for group in groups:
        _add(counts, group)
    codes = {str(group.meaning.code) for group in groups if _may_have_fault(group)}
    changed = set[str]()
    if is_settled:
        changed = {str(group.meaning.code) for group in groups if group.meaning.needs}
        changed |= {f"{code}_share" for code in changed}  # a percentage that found no whole
        changed |= {LEFT_OUT, UNREAD, "drug_stopped"}
    if codes := (codes - {UNREAD}) | changed | ({LEFT_OUT} & counts.codes.keys()):
        _add_checked(connection, f"{checked} WHERE {one_of('code', codes)}", counts, changed)
    return counts


def _add(counts: Tally, group: Group) -> None:
    content, meaning, rows, *_ = group
    code, text = meaning.code, meaning.text_value or ""
    written = told_kind(cleaned(content.code) or "")[1]
    if code == UNREAD and text.startswith(UNKNOWN_CODE):
        counts.unrecognised[text.removeprefix(UNKNOWN_CODE)] += rows
    elif written == UNREAD:
        counts.passed_on[text.removeprefix(COULD_REVERSE)] += rows
    elif code == UNREAD or (meaning.problem and not text.startswith(UNUSABLE)):
        counts.unreadable[written] += rows
        counts.why_unreadable[written] = meaning.problem or text.removeprefix(COULD_REVERSE)
    if code is None:
        counts.without_id += rows if meaning.problem and content.flaw == Flaw.NO_SUBJECT else 0
        return
    counts.codes[code] += rows
    counts.kinds[code] = Kind(meaning.kind)
    if written.lower() != code and meaning.kind != Kind.DIAGNOSIS:
        counts.names[code].add(written)
    if meaning.factor != 1 or meaning.needs in ("whole", "weight"):
        counts.converted[code][meaning.unit] += rows
    if meaning.kind == Kind.MEASUREMENT and not text and meaning.given(0.0) is None:
        counts.empty[code] += rows


def _may_have_fault(group: Group) -> bool:
    """Most tables show by their extremes that they have none, and need no further scan."""
    _, meaning, _, least, most = group
    if (meaning.text_value or "").startswith(PREFIXES) or meaning.echo is not None:
        return True
    if meaning.may_be_fraction and least != most:
        return True  # 0.5 and 50 are both in range, but 5 is not
    given = [meaning.given(plain) for plain in (least, most)]
    return any(
        n is not None and not meaning.low <= meaning.converted(n) <= meaning.high for n in given
    )


def _add_checked(
    connection: Connection, rows_of_codes: str, counts: Tally, changed: set[str]
) -> None:
    """What only the checked rows show: their faults, and how many the `changed` codes now have."""
    for code in changed:
        counts.codes.pop(code, None)
        counts.kinds.pop(code, None)
    range_wording = literal(OUT_OF_RANGE.replace("%s %g %s", "%"))
    faults = connection.sql(
        f"SELECT code, kind, CASE WHEN code = '{LEFT_OUT}' THEN text_value "
        f"WHEN code = '{UNREAD}' THEN NULL WHEN text_value LIKE {range_wording} THEN 'range' "
        "ELSE split_part(text_value, ': ', 1) || ': ' END, count(*), min(text_value) "
        f"FROM {rows_of_codes} GROUP BY ALL ORDER BY ALL"
    ).fetchall()
    for code, kind, fault, rows, example in faults:
        if code in changed:
            counts.codes[code] += rows
            counts.kinds[code] = Kind(kind)
        if fault and code == LEFT_OUT:
            counts.left_out[fault] += rows
        elif fault == "range":
            counts.out_of_range[code] += rows
        elif fault == UNUSABLE:
            counts.unreadable[code] += rows
            counts.why_unreadable[code] = example.removeprefix(fault)
        elif fault in PREFIXES:
            counts.doubtful[code] += rows
            counts.why_doubtful[code] = example.removeprefix(fault)
