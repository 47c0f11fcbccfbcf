"""What `febris check` shows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from febris.display.console import plain_table
from febris.display.prose import counted, excerpt, quoted, some_of
from febris.events.checking.tally import Tally, commonest
from febris.events.schema import Kind
from febris.events.unread import ABSENT, FAMILY_HISTORY, LEFT_OUT, UNREAD
from febris.events.vocabulary.dictionary import told_kind
from febris.events.vocabulary.drugs import antibiotics, medications
from febris.events.vocabulary.units import accepted_units
from febris.events.vocabulary.unknown_names import suspicion
from febris.events.vocabulary.variables import variables
from febris.io.database import Connection
from febris.site import Site
from febris.sources.outcome import Reading

_MOST_LISTED = 40
_MOST_COMPARED = 2000
_MOST_READ = 20_000
Rows = Iterator[Sequence[str]]


def report(connection: Connection, reading: Reading, site: Site) -> RenderableType:
    [(patients, rows, first, last)] = connection.sql(
        "SELECT count(DISTINCT subject_id), count(*), min(time), max(time) FROM events"
    ).fetchall()
    tally = reading.tally
    headline = f"Read as {reading.format}: {counted(rows, 'row')} of {counted(patients, 'patient')}"
    headline += f", {first:%Y-%m-%d} to {last:%Y-%m-%d}" if first else ""
    headline += ", simulated" if reading.simulated else ""
    notes = [*reading.source_notes]
    if (repeats := tally.codes.total() - rows) > 0:
        notes.append(f"Left out as exact repeats: {counted(repeats, 'row')}.")
    if reading.absent:
        notes.append(f"This source cannot supply {', '.join(sorted(reading.absent))}.")
    marked = {"denied diagnosis or pregnancy": ABSENT, "a relative's diagnosis": FAMILY_HISTORY}
    left_out = tally.left_out + Counter({what: tally.codes[code] for what, code in marked.items()})
    uncounted = ((excerpt(what), f"{n:,}") for what, n in commonest(left_out)[:_MOST_LISTED])
    converted = (
        (code, f"{rows:,}", quoted(unit), variables(site)[code].unit)
        for code, units in sorted(tally.converted.items())
        for unit, rows in sorted(units.items())
    )
    recognised = _recognised(connection, tally, site)
    sections = (
        _table("Recognised", ("code", "rows", "median", "range", "written as"), recognised),
        _table("Converted", ("code", "rows", "from", "to"), converted),
        _table("Do not count", ("what", "rows"), uncounted),
    )
    doubtful = _listed(commonest(tally.doubtful), lambda code: (code, tally.why_doubtful[code]))
    faults = (
        _table("Used, but in doubt", ("code", "rows", "for example"), doubtful),
        _table("Not used", ("code", "rows", "why"), _not_used(tally, site)),
        _table(
            "Words not understood", ("in", "rows", "text"), _unknown_words(connection, tally, site)
        ),
    )
    is_whole = not (reading.is_partial or any(table.rows for table in faults))
    return Group(
        Text(f"{headline}.", style="bold"),
        *(part for table in (*sections, *faults) if table.rows for part in ("", table)),
        *(["\nEvery row was understood."] if is_whole else []),
        *(["".join(f"\n{note}" for note in notes)] if notes else []),
    )


def _listed(
    ranked: list[tuple[str, int]], describe: Callable[[str], tuple[str, str]], rest_are: str = ""
) -> Rows:
    """The first of these counts, each between the two cells that describe it, and then the rest."""
    for key, rows in ranked[:_MOST_LISTED]:
        name, why = describe(key)
        yield name, f"{rows:,}", "".join(c if c.isprintable() else " " for c in why[:300])
    if rest := ranked[_MOST_LISTED:]:
        yield f"{len(rest):,} more", f"{sum(rows for _, rows in rest):,}", rest_are


def _recognised(connection: Connection, tally: Tally, site: Site) -> Rows:
    spreads = connection.sql(
        "SELECT code, reservoir_quantile(numeric_value, 0.5), min(numeric_value), "
        "max(numeric_value) FROM events WHERE numeric_value IS NOT NULL GROUP BY code"
    ).fetchall()
    spread = {code: [f"{round(n, 2):g}" for n in numbers] for code, *numbers in spreads}
    known = variables(site)
    diagnoses = [code for code, kind in tally.kinds.items() if kind == Kind.DIAGNOSIS]
    codes = tally.codes.keys() - {UNREAD, LEFT_OUT, ABSENT, FAMILY_HISTORY, *diagnoses}
    for code in sorted(codes, key=lambda code: (list(Kind).index(tally.kinds[code]), code)):
        median = span = ""
        if code in spread:
            median = f"{spread[code][0]} {known[code].unit if code in known else ''}"
            span = " to ".join(dict.fromkeys(spread[code][1:]))
        yield code, f"{tally.codes[code]:,}", median, span, some_of(sorted(tally.names[code]), 2)
    if diagnoses:
        rows = tally.rows_of(Kind.DIAGNOSIS)
        yield "diagnoses", f"{rows:,}", "", counted(len(diagnoses), "code"), ""


def _not_used(tally: Tally, site: Site) -> Rows:
    for code, rows in sorted(tally.out_of_range.items()):
        variable = variables(site)[code]
        limits = f"{variable.low:g} to {variable.high:g} {variable.unit}"
        yield code, f"{rows:,}", f"out of range ({limits}); check the unit"
    for code, rows in sorted(tally.empty.items()):
        yield code, f"{rows:,}", "no value"
    yield from _listed(commonest(tally.passed_on), lambda why: ("", why))
    reasons = tally.why_unreadable
    yield from _listed(
        commonest(tally.unreadable), lambda code: (quoted(code), reasons[code]), "unreadable"
    )

    def describe(written: str) -> tuple[str, str]:
        suspected, hint = suspicion(written, site), ""
        if suspected:
            hint = f"; is it {suspected.code}?" if suspected.code else "; it may matter"
        return quoted(told_kind(written)[1]), f"unknown code{hint}"

    # Of a whole pharmacy's names, those that may matter are listed first.
    unknown = commonest(tally.unrecognised)
    first = sorted(unknown[:_MOST_COMPARED], key=lambda pair: not suspicion(pair[0], site))
    yield from _listed(first + unknown[_MOST_COMPARED:], describe, "unknown codes")


def _unknown_words(connection: Connection, tally: Tally, site: Site) -> Rows:
    """Those of cultures, susceptibilities and allergies that the advice would not understand."""
    if not tally.codes.keys() & {"culture", "susceptibility", "allergy"}:
        return
    from febris.sepsis.formulary.allergy_text import read_allergy
    from febris.sepsis.microbiology.reports import harmless_words, named_rules, read_report
    from febris.sepsis.microbiology.stated_results import read_test

    def in_report(text: str) -> str:
        report = read_report(text, site)
        return text if report.is_unrecognised else report.leftover

    def in_test(name: str) -> str:
        is_understood = harmless_words(site).issuperset(read_test(name, site).leftover.split())
        return "" if is_understood or named_rules(name, site) else name

    def in_allergy(text: str) -> str:
        return read_allergy(text, site).leftover if text else "(empty)"

    tested, bare = "code = 'susceptibility'", "text_value = 'P' AND numeric_value IS NOT NULL"
    whole_report = "concat_ws('; ', organism, text_value)"
    readers: list[tuple[str, str, str, Callable[[str], str]]] = [
        ("a culture's report", whole_report, "code = 'culture'", in_report),
        ("the name of a tested drug", "antibiotic", tested, in_test),
        ("an MIC with no S, I or R", "antibiotic", f"{tested} AND {bare}", str),
        ("an allergy", "coalesce(text_value, '')", "code = 'allergy'", in_allergy),
    ]
    for where, cell, condition, left_over in readers:
        texts = connection.sql(
            f"SELECT {cell}, count(*) FROM events WHERE {condition} GROUP BY 1 ORDER BY 2 DESC, 1"
        ).fetchall()
        counts: Counter[str] = Counter()
        for text, rows in texts[:_MOST_READ]:
            counts[left_over(text)] += rows
        del counts[""]
        yield from _listed(commonest(counts), lambda words: (where, quoted(words)), where)  # noqa: B023
        if rest := texts[_MOST_READ:]:
            yield where, f"{sum(rows for _, rows in rest):,}", f"{len(rest):,} not checked"


def code_list(site: Site) -> RenderableType:
    rows = (
        (
            variable.code,
            ", ".join(accepted_units(variable, site)),
            f"{variable.low:g} to {variable.high:g}" if variable.unit else "",
            ", ".join(variable.aliases),
        )
        for variable in variables(site).values()
    )
    return Group(
        _table("Codes", ("code", "units, ours first", "range", "other names"), rows),
        Text("\nAntibiotics and antifungals", style="bold"),
        ", ".join(sorted(antibiotics(site))),
        Text("\nOther drugs", style="bold"),
        ", ".join(sorted(medications(site))),
    )


def _table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    aligned = (">rows" if header == "rows" else header for header in headers)
    table = plain_table(*aligned, rows=rows, title=title)
    table.show_edge = False
    return table
