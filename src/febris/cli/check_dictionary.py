"""The dictionary that `febris check` writes: each distinct name in the records, and its reading."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from febris.events.checking.cells import cleaned
from febris.events.checking.content import Content
from febris.events.checking.meaning import HOLDS_A_CODE, named
from febris.events.options import ReadOptions
from febris.events.schema import COURSES, Kind
from febris.events.unread import LEFT_OUT, UNREAD
from febris.events.vocabulary.diagnoses import CodeHabits, diagnoses_in
from febris.events.vocabulary.dictionary import CELL_KINDS, DIAGNOSIS, DRUG, KINDS, TEST
from febris.events.vocabulary.dictionary_file import dictionary_rows, is_corrected
from febris.events.vocabulary.lookup import Found, read_name
from febris.events.vocabulary.orders import milligrams_in
from febris.events.vocabulary.text_values import mentions, route_of
from febris.events.vocabulary.units import SAME, accepted_units, conversion
from febris.events.vocabulary.unknown_names import suspicion
from febris.io.database import column_types, connect, literal
from febris.io.outputs import replacing_file
from febris.sepsis.microbiology.organisms import read_specimen
from febris.sepsis.microbiology.reports import named_rules, read_report
from febris.sepsis.microbiology.stated_results import read_test
from febris.site import Site
from febris.sources.outcome import explaining_errors
from febris.sources.translation import translated

_HEADERS = ("kind", "name", "rows", "reading", "suggested", "note")
_UNKNOWN, _NOT_USED = "unknown", "not used"
_EMPTY = Content._make([None] * len(Content._fields))


class Entry(NamedTuple):
    kind: str
    name: str
    reading: str
    note: str = ""


def write_dictionary(source: Path, options: ReadOptions, path: Path, site: Site) -> tuple[int, int]:
    """How many names there are, and how many are unknown. What the file holds already is kept.

    `site` is without the dictionary's corrections, so that febris's own readings stand beside them.
    """
    counts: Counter[tuple[str, str]] = Counter()
    entries: dict[tuple[str, str], Entry] = {}
    groups, unused_tests = _names_in(source, options)
    found = [*_entries(groups, site), *_unused_entries(unused_tests, site)]
    for entry, rows in sorted(found, key=lambda pair: _order(pair[0])):
        key = entry.kind, entry.name.lower()
        counts[key] += rows
        entries.setdefault(key, entry)
    before = dictionary_rows(path) if path.exists() and path.stat().st_size else ()
    table = {(row["kind"], row["name"].lower()): row | {"rows": "0"} for _, row in before}
    for key, entry in entries.items():
        old = table.get(key, {})
        new = entry._asdict() | {"rows": str(counts[key]), "suggested": entry.reading}
        kept = {name: old[name] for name in ("reading", "note") if old.get(name)}
        is_same = old.get("suggested") == entry.reading
        table[key] = old | new | (kept if is_corrected(old) or is_same else {})
    ordered = sorted(
        table.values(),
        key=lambda row: (
            KINDS.index(row["kind"]) if row["kind"] in KINDS else len(KINDS),
            row.get("reading") != _UNKNOWN,
            row.get("reading") == _NOT_USED,
            -int(row["rows"]),
            row["name"],
        ),
    )
    headers = dict.fromkeys([*_HEADERS, *(header for row in ordered for header in row)])
    # The mark in front tells Excel that it is UTF-8, and an apostrophe that a cell is no formula.
    with replacing_file(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(headers)
        for row in ordered:
            writer.writerow(re.sub(r"^(?=[-=+@])", "'", row.get(name, "")) for name in headers)
    return len(ordered), sum(row.get("reading") == _UNKNOWN for row in ordered)


def _order(entry: Entry) -> tuple[bool, bool, Entry]:
    """Of one name's readings in different rows, the one to show comes first."""
    return entry.reading != _UNKNOWN, entry.reading == _NOT_USED, entry


def _names_in(source: Path, options: ReadOptions) -> tuple[list[Any], Mapping[str, int]]:
    """The rows are not checked, since a unit that is yet to be corrected may refuse them."""
    with connect() as connection, explaining_errors(source):
        _, translation = translated(connection, source, options)
        relation = translation.relation
        present = column_types(connection, relation)
        code, text, *cells = (
            f"{name}::VARCHAR" if name in present else "NULL"
            for name in ("code", "text_value", *CELL_KINDS)
        )
        holds_a_code = f"regexp_full_match(trim({code}), {literal(HOLDS_A_CODE.pattern)})"
        inner = f"CASE WHEN {holds_a_code} THEN {text} END"
        query = f"SELECT count(*), {code}, {inner}, {', '.join(cells)} FROM {relation} GROUP BY ALL"
        return connection.sql(query).fetchall(), translation.unused_tests


def _unused_entries(tests: Mapping[str, int], site: Site) -> Iterator[tuple[Entry, int]]:
    for name, rows in tests.items():
        if name and (entry := _name(name, TEST, None, None, None, site)):
            yield entry, rows


def _entries(groups: list[tuple[Any, ...]], site: Site) -> Iterator[tuple[Entry, int]]:
    for rows, code, text, *written in groups:
        unit, route, specimen, organism, drug = map(cleaned, written)
        kind, content = named(_EMPTY._replace(code=code, text_value=text, drug=drug), site)
        if not (name := content.code):
            continue
        found = read_name(name, kind, site)
        entries = [
            _name(name, kind, found, route and route_of(route, site), specimen, site),
            unit and _unit(unit, None if mentions("other_fluid", specimen, site) else found, site),
            route and _route(route, found, site),
            specimen and _specimen(specimen, found, site),
            organism and _organism(organism, site),
            drug and drug != name and _tested_drug(drug, site),
        ]
        yield from ((entry, rows) for entry in entries if entry)


def _name(
    name: str,
    kind: str | None,
    found: Found | None,
    route: str | None,
    specimen: str | None,
    site: Site,
) -> Entry | None:
    """None for a diagnosis code, and for one of febris's own that is no drug or test."""
    if kind not in (DRUG, TEST) and diagnoses_in(name, CodeHabits(has_icd9=bool(kind)))[0]:
        return None
    if found is None:
        is_elsewhere = not route and mentions("other_fluid", specimen, site)
        suspected = (
            None if is_elsewhere else suspicion(f"{kind}: {name}" if kind else name, site, route)
        )
        as_drug = suspicion(f"{DRUG}: {name}", site)
        own = kind or (DRUG if route or (as_drug and as_drug.is_grave) else TEST)
        if suspected is None:
            return Entry(own, name, _NOT_USED)
        hint = {DRUG: "It may be an antimicrobial.", DIAGNOSIS: "It is no code."}.get(own, "")
        return Entry(own, name, _UNKNOWN, f"Is it {suspected.code}?" if suspected.code else hint)
    code, is_drug = found.variable.code, route or found.variable.kind in COURSES
    kind = kind or (DRUG if is_drug and not found.variable.fluid else TEST)
    if (name == code and not found.variable.unit and kind == TEST) or code == UNREAD:
        return None
    if code == LEFT_OUT:
        return Entry(kind, name, _NOT_USED, found.words or "")
    return Entry(kind, name, code, found.route or found.unit or "")


def _unit(unit: str, found: Found | None, site: Site) -> Entry:
    if not (found and found.variable.unit):
        is_dose = found and found.variable.kind == Kind.ANTIBIOTIC and milligrams_in(unit)
        return Entry("unit", unit, unit if is_dose else _NOT_USED)
    variable = found.variable
    how, accepted = conversion(variable, unit, site), accepted_units(variable, site)
    if how is None and variable.kind == Kind.SUPPORT and "/" not in unit:
        return Entry("unit", unit, _NOT_USED)  # an amount, where a rate is wanted
    if how is None:
        return Entry("unit", unit, _UNKNOWN, f"{variable.code} takes {' or '.join(accepted)}.")
    reading = next(other for other in accepted if conversion(variable, other, site) == how)
    return Entry("unit", unit, reading, "" if how == SAME else f"converted to {variable.unit}")


def _route(route: str, found: Found | None, site: Site) -> Entry:
    if reading := route_of(route, site):
        return Entry("route", route, reading)
    if found and found.variable.kind in COURSES:
        return Entry("route", route, _UNKNOWN, "Taken as systemic. Is it enteral or local?")
    return Entry("route", route, _NOT_USED)


def _specimen(text: str, found: Found | None, site: Site) -> Entry:
    if found and found.variable.kind == Kind.MICROBIOLOGY:
        specimen = read_specimen(text, site)
        if specimen.key:
            return Entry("specimen", text, specimen.key.replace("_", " "), specimen.role)
        return Entry("specimen", text, _UNKNOWN, "What grows in it counts, as it may be blood.")
    if mentions("other_fluid", text, site) or not (found and found.variable.fluid):
        return Entry("specimen", text, _NOT_USED)
    return Entry("specimen", text, "blood" if mentions("blood", text, site) else _UNKNOWN)


def _organism(text: str, site: Site) -> Entry:
    report = read_report(text, site)
    note = f"Not understood: {report.leftover}" if report.leftover else ""
    if report.is_unrecognised:
        return Entry("organism", text, _UNKNOWN, note)
    grown = ", ".join(one.lineage[0].replace("_", " ") for one in report.organisms)
    reading = grown or ("no growth" if report.is_negative else "pending")
    return Entry("organism", text, reading, note or ", ".join(sorted(report.named)))


def _tested_drug(text: str, site: Site) -> Entry:
    read = [*read_test(text, site).drugs] or sorted(named_rules(text, site))
    return Entry(CELL_KINDS["antibiotic"], text, ", ".join(read) or _UNKNOWN)
