"""What a programme would have got from the screen: earlier diagnoses, its workload, its yield."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.record import Record
from febris.events.schema import Kind
from febris.events.vocabulary.variables import folded
from febris.immune.network import Network
from febris.immune.patient import assess
from febris.immune.population.cohort import LabelledChild
from febris.immune.population.profiles import CodedPopulation, id_table
from febris.immune.population.reviews import ID_HEADERS, find_columns, id_in
from febris.immune.population.worklist import Worklist
from febris.io.database import Connection, define, literal, occurs, rolled_back, spooled, store
from febris.sources import Records

TOP = (10, 25, 50, 100, 250, 1000)
_UNKNOWN = "unknown"
_MOST_GROUPS = 30  # more would name single children in a report that is made to be shared
_DAYS_IN_MONTH = 365.25 / 12
_AGE_BANDS = """CASE WHEN age < 1 THEN '0 years' WHEN age < 5 THEN '1 to 4'
    WHEN age < 12 THEN '5 to 11' WHEN age < 18 THEN '12 to 17'
    WHEN age >= 18 THEN '18 or more' END"""


def programme(
    population: CodedPopulation,
    members: Sequence[LabelledChild],
    controls: str,
    months: int,
    by: Sequence[str],
    tables: Sequence[Records],
) -> dict[str, Any]:
    """`controls` is a scan of all their ids, and `tables` may hold the columns of `by`."""
    connection, network = population.connection, population.network
    with rolled_back(connection):
        latest = Worklist(population)
        scan = spooled(connection, f"SELECT subject_id, risk, flagged, age FROM {latest.answers}")
    everyone = define(connection, f"SELECT *, 'all' AS value FROM {scan}")
    groupings = {name: _grouping(population, name, everyone, tables) for name in by}
    cases = {member.subject_id: member for member in members if member.is_case}
    # A case is ranked as the cohort has it, which is before the diagnosis.
    rows = (
        {"subject_id": s, "risk": network.risk(one.profile), "flagged": network.flags(one.profile)}
        for s, one in cases.items()
    )
    ill = store(connection, {"subject_id": "VARCHAR", "risk": "DOUBLE", "flagged": "BOOLEAN"}, rows)
    leads = {
        record.subject_id: _months_ahead(record, diagnosed, network)
        for record in population.records(cases)
        if (diagnosed := _diagnosed_on(record, cases[record.subject_id], network))
    }
    new_names = dict(_new_names(population, latest.today, months))
    named = id_table(connection, {*leads}.union(*new_names.values()))

    def figures(groups: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """For each `value` of a table of everyone."""
        ties = population.sql("ties", cases=ill, controls=controls, everyone=scan, groups=groups)
        columns = [np.array(cells) for cells in zip(*connection.sql(ties).fetchall(), strict=True)]
        query = f"SELECT subject_id, value FROM {groups} SEMI JOIN {named} USING (subject_id)"
        group_of = dict(connection.sql(query).fetchall())
        sizes = dict(connection.sql(f"SELECT value, count(*) FROM {groups} GROUP BY 1").fetchall())
        for group in sorted(sizes, key=_reading_order):
            own = {subject for subject, value in group_of.items() if value == group}
            by_month = [len(own & new) for new in new_names.values()]
            mean = _share(sum(by_month), len(by_month))
            per_1000 = None if mean is None else 1000 * mean / sizes[group]
            result = {"patients": sizes[group]} | _ranking(group, *columns)
            result["lead_time"] = _lead_time([leads[subject] for subject in own & leads.keys()])
            result["new_names"] = {"by_month": by_month, "mean": mean, "per_1000": per_1000}
            yield group, result

    return {
        "months": list(new_names),
        "all": dict(figures(everyone))["all"],
        "by": {name: dict(figures(groups)) for name, groups in groupings.items()},
    }


def _reading_order(group: str) -> tuple[bool, str]:
    return group == _UNKNOWN, re.sub(r"\d+", lambda number: number[0].zfill(9), group.casefold())


def _ranking(group: str, *columns: Any) -> dict[str, Any]:
    """The group's part of the top of the whole list. A tie across the cut is shared out evenly."""
    groups, is_case, flagged, patients, above, tied = columns
    own, top = patients * (groups == group), []
    cases, controls = own * is_case, own * ~is_case
    for k in (k for k in TOP if k <= patients.sum()):
        inside = np.clip((k - above) / tied, 0, 1)
        listed, found = float(own @ inside), float(cases @ inside)
        top.append({"k": k, "patients": listed, "cases": found, "precision": _share(found, listed)})
    return {
        "cases": int(cases.sum()),
        "controls": int(controls.sum()),
        "sensitivity": _share(cases[flagged].sum(), cases.sum()),
        "specificity": _share(controls[~flagged].sum(), controls.sum()),
        "top": top,
    }


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _diagnosed_on(record: Record, case: LabelledChild, network: Network) -> date | None:
    """The day of the first code that defines a diagnosis, or of the label if that is earlier."""
    tables = network.catalogue
    marks = {code: tables.meaning(code)[1] for code in record.codes_of(Kind.DIAGNOSIS)}
    codes = [c for c, mark in marks.items() if mark and tables.marks[mark].role == "diagnosis"]
    times = [case.labelled_at, *(row.time for row in record.rows(*codes))]
    return min((when.date() for when in times if when), default=None)


def _months_ahead(record: Record, diagnosed: date, network: Network) -> float | None:
    """From the first day that ended with the child flagged or urgent. None if none did."""
    is_telling = np.ones(len(record), bool)
    for code in record.codes_of(Kind.DIAGNOSIS):
        is_telling[record.span(code)] = any(network.catalogue.meaning(code))
    days = np.unique(record.available[is_telling].astype("datetime64[D]"))
    for day in days[days < np.datetime64(diagnosed)].tolist():
        answer = assess(record, at=datetime.combine(day, time.max), network=network)
        if answer.flagged or any(alert.urgent for alert in answer.alerts):
            return float((diagnosed - day).days / _DAYS_IN_MONTH)
    return None


def _lead_time(leads: Sequence[float | None]) -> dict[str, Any]:
    ahead = [months for months in leads if months is not None]
    low, median, high = np.percentile(ahead, [25, 50, 75]).tolist() if ahead else [None] * 3
    counts = {"dated_cases": len(leads), "flagged_before": len(ahead)}
    return counts | {"median_months": median, "quartiles": [low, high]}


def _new_names(
    population: CodedPopulation, today: float, months: int
) -> Iterator[tuple[str, set[str]]]:
    """Who is first listed at the end of each of the last whole months, after one run to start."""
    after = np.datetime64(date(1970, 1, 2) + timedelta(seconds=today), "M")
    starts = np.arange(after - months, after + 1).astype("datetime64[us]").tolist()
    earlier: set[str] | None = None
    for start in starts if today and months else ():
        at = start - timedelta(microseconds=1)
        with rolled_back(population.connection) as connection:
            query = Worklist(population, at).query(None)
            if not occurs(connection, "immune_children", "last_seen IS NOT NULL"):
                continue
            rows = connection.sql(f"SELECT subject_id FROM ({query}) WHERE on_list").fetchall()
        listed = {subject for (subject,) in rows}
        if earlier is not None:
            yield f"{at:%Y-%m}", listed - earlier
        earlier = listed | (earlier or set())


def _grouping(
    population: CodedPopulation, name: str, everyone: str, tables: Iterable[Records]
) -> str:
    """A table of each patient's `value`."""
    connection = population.connection
    values = _values(connection, name, everyone, tables)
    query = population.sql("groups", given=values, everyone=everyone, unknown=_UNKNOWN)
    groups = define(connection, query, "TABLE")
    found = connection.sql(f"SELECT DISTINCT value FROM {groups}")
    if len(found) > _MOST_GROUPS:
        raise InputError(f"{quoted(name)} has over {_MOST_GROUPS} values. Join them into fewer.")
    if found.fetchall() == [(_UNKNOWN,)]:
        raise InputError(f"No patient has a value for {quoted(name)}. Check that the ids agree.")
    return groups


def _values(connection: Connection, name: str, everyone: str, tables: Iterable[Records]) -> str:
    """A query of ids and values, from a column or from the rows with that code."""
    if (wanted := folded(name)) == "age":
        return f"SELECT subject_id, {_AGE_BANDS} FROM {everyone}"
    if wanted == "sex" and occurs(connection, "events", "code = 'sex'"):
        return "SELECT subject_id, text_value FROM events WHERE code = 'sex'"
    headers = {"id": ID_HEADERS, "value": (wanted,), "code": ("code",), "text": ("textvalue",)}
    for table in tables:
        scan, cells = find_columns(connection, table, headers)
        if cells.keys() >= {"id", "value"}:
            return f"SELECT {id_in(cells['id'])}, {cells['value']} FROM {scan}"
        is_named = f"lower(trim({cells.get('code')})) = {literal(name.lower())}"
        if cells.keys() >= {"id", "code", "text"} and occurs(connection, scan, is_named):
            return f"SELECT {id_in(cells['id'])}, {cells['text']} FROM {scan} WHERE {is_named}"
    raise InputError(
        f"There is no column or code {quoted(name)} in the records or the labels. Give a table of "
        "subject_id and that column with --groups."
    )
