"""SQL that turns a site's long or wide table into the columns of the events table."""

import re
from collections.abc import Mapping
from dataclasses import replace

from febris.events.checking.cells import ASIDE, BLANKS, NO, STATUS
from febris.events.checking.meaning import CANCELLING_WORDS, RESISTANCE
from febris.events.checking.staging import is_filled, looked_up, lowered
from febris.events.schema import COURSES, Kind
from febris.events.vocabulary.dictionary import DIAGNOSIS, DRUG, IGNORE, TEST
from febris.events.vocabulary.drugs import names_an_antibiotic
from febris.events.vocabulary.lookup import read_code
from febris.events.vocabulary.text_values import spaced, spellings
from febris.io.database import Connection, column_types, define, literal, select, spooled
from febris.site import Site
from febris.sources.events_file.layout import CodeColumn, SheetLayout
from febris.sources.events_file.mapping import HOLDS_CODES, OTHERS, SiteMapping

_KINDS: dict[str | None, str] = {"tests": TEST, "drugs": DRUG, "diagnoses": DIAGNOSIS}
_MANY_WORDS = 200
_IDS = ("subject_id", "stay_id")
_IS_A_DATE = r"\d[-./:]\d.*\d[-./:]\d|^\d{8}|\d{4}.*[A-Za-z]{3}|[A-Za-z]{3}.*\d{4}"
# A column `unit` may as well name the ward.
_IS_A_UNIT = r"[/%°]|^(k?g|lbs?|cm|m|in|ml|l|mmhg|kpa|[cf]|fl|years?|months?|days?)$"
# The words for which a remark is read, unless it is on an allergy or on microbiology.
_RELEVANT = ("not_given", "stopped", "failed", "interfered", "void", "no", "denied", "suspected")
_MORE_RELEVANT = ("uncertain", "family", "relative", "peak", "denies", "sought")
_OF_A_LENGTH = r"duration|once|one time|single dose|(for|x) ?\d+"
_OF_A_CULTURE = ("text_value", "specimen", "organism", "antibiotic")
_PER_EVENT = ("time", "end_time", "unit", "numeric_value", "remark", *_OF_A_CULTURE)


def events_of(
    connection: Connection, scan: str, layout: SheetLayout, mapping: SiteMapping, site: Site
) -> str:
    """A query for the events of one sheet."""
    layout.cells.setdefault("time", "NULL::VARCHAR")
    is_long, parts = "code" in layout.cells, []
    if is_long:
        remarks = layout.remarks | _asides_of(connection, scan, layout, site)
        parts.append(
            select(layout.cells | ({"remark": _remark_of(remarks)} if remarks else {}), scan)
        )
        if layout.coded:
            parts.append(f"FROM {spooled(connection, _of_the_patient(scan, layout))}")
        if layout.tested:
            parts.append(_unpivoted(scan, replace(layout, coded=[]), mapping, site))
    elif layout.coded or layout.has_cultures:
        parts.append(_unpivoted(scan, layout, mapping, site))
    parts += [_further_rows(scan, layout, *further) for further in layout.further]
    relation = united(connection, parts)
    if mapping == SiteMapping():
        return f"FROM {relation}"
    return _renamed(relation, column_types(connection, relation), mapping, is_long)


def united(connection: Connection, parts: list[str]) -> str:
    return define(connection, " UNION ALL BY NAME ".join(f"({part})" for part in parts))


def _remark_of(remarks: Mapping[str, str]) -> str:
    cells = (f"{literal(word)} || {cell}::VARCHAR" for cell, word in remarks.items())
    return f"nullif(concat_ws('; ', {', '.join(cells)}), '')" if remarks else "NULL::VARCHAR"


def _asides_of(
    connection: Connection, scan: str, layout: SheetLayout, site: Site
) -> dict[str, str]:
    """As further remarks of a long table: the cells under unknown headers that could matter."""
    words = dict.fromkeys(word for words in CANCELLING_WORDS.values() for word in words)
    relevant = rf"^ *(?:{'|'.join(spellings(site)[word].pattern for word in words)})\b|{RESISTANCE}"

    def may_matter(cell: str) -> bool:
        """A column of many different words is taken to."""
        query = f"SELECT DISTINCT {cell}::VARCHAR AS word FROM {scan} WHERE trim(word) >= 'A'"
        found = [word for (word,) in connection.sql(f"{query} LIMIT {_MANY_WORDS}").fetchall()]
        return len(found) == _MANY_WORDS or any(
            re.search(relevant, spaced(word)) or names_an_antibiotic(word, site) for word in found
        )

    # Parquet is scanned often, and is quickly asked whether a column has such a cell at all.
    cells = filter(may_matter if scan.startswith("read_parquet") else None, layout.asides)
    pattern, code = literal("(?i)" + relevant.replace(" ", "[ _-]")), layout.cells["code"]
    return {
        f"(CASE WHEN {text} NOT BETWEEN '0' AND '9~' AND (regexp_matches({text}, {pattern}) "
        f"OR {code}::VARCHAR ILIKE '%allerg%') THEN replace({text}, ';', ',') END)": ASIDE
        for text in (f"{cell}::VARCHAR" for cell in cells)
    }


def with_relevant_remarks(relation: str, site: Site) -> str:
    """Without the remarks that change nothing, which could make every row's content its own."""
    patterns = "|".join(spellings(site)[word].pattern for word in _RELEVANT + _MORE_RELEVANT)
    plain = r"regexp_replace(lower(remark), '[\s_.-]+', ' ', 'g')"
    words = rf"\b({patterns}|{_OF_A_LENGTH})\b"
    is_relevant = f"regexp_matches({plain}, {literal(words)})"
    is_read_whole = "regexp_matches(lower(code::VARCHAR), 'allerg|cult|suscept|sensit|antibiogram')"
    has_status = f"contains(remark, {literal(STATUS)}) OR contains(remark, {literal(ASIDE)})"
    remark = f"CASE WHEN {has_status} OR {is_read_whole} OR {is_relevant} THEN remark END"
    return f"SELECT * REPLACE ({remark} AS remark) FROM {relation}"


def _renamed(relation: str, columns: Mapping[str, str], mapping: SiteMapping, is_long: bool) -> str:
    """A long table, whose `columns` have our names and these types, in our codes and words."""
    codes = {name: target.code for name, target in mapping.codes.items()}
    units = {name: target.unit for name, target in mapping.codes.items() if target.unit}
    unit = "unit" if "unit" in columns else "NULL"
    written = f"CASE WHEN {is_filled(unit)} THEN {unit}::VARCHAR END"
    other, is_constant = "code::VARCHAR", mapping.columns.get("code", [""])[0] == "constant"
    if is_long and OTHERS in codes:
        other = literal(codes[OTHERS])
    elif is_long and (kind := _KINDS.get(mapping.holds)) and not is_constant:
        # A row with no diagnosis says nothing, but one with no drug's name may be any drug.
        nothing = (IGNORE, *BLANKS) if kind == DIAGNOSIS else (IGNORE,)
        is_kept = is_filled("coalesce(code::VARCHAR, '')", nothing)
        other = f"if({is_kept}, '{kind}: ' || nullif(trim({other}), ''), '{IGNORE}')"
    code = f"coalesce({looked_up('code', codes)}, {other})"
    respelt = looked_up(unit, mapping.units)
    cells = {name: name for name in columns} | {
        "code": code,
        "unit": f"coalesce({respelt}, {written}, {looked_up('code', units)})",
    }
    if mapping.file or mapping.sql:  # Each of a folder's tables may hold ids as text or as numbers.
        cells |= {n: rf"regexp_replace({n}::VARCHAR, '\.0$', '')" for n in _IDS if n in columns}
    for owner, words in mapping.values.items():
        is_column = owner in columns
        is_of_code = f"regexp_replace({lowered(code)}, '^test: ', '') = {literal(owner)}"
        applies = "true" if is_column else is_of_code
        for name in columns.keys() & ({owner} if is_column else {"numeric_value", "text_value"}):
            word = f"CASE WHEN {applies} THEN {looked_up(name, words)} END"
            cells[name] = f"coalesce({word}, {cells[name]}::VARCHAR)"
    return f"FROM ({select(cells, relation)}) WHERE code IS DISTINCT FROM {literal(IGNORE)}"


def _of_the_patient(scan: str, layout: SheetLayout) -> str:
    """The first row of each value in a long table's columns such as `age` and `allergies`.

    It has no position, so a fault in it is named and never refuses the file.
    """
    row = {name: layout.cells[name] for name in ("subject_id", "time", "position")}
    return " UNION ALL ".join(
        f"SELECT subject_id, arg_min_null(time, position) AS time, NULL::BIGINT AS position, "
        f"{literal(one.target.code)} AS code, text_value::VARCHAR AS text_value "
        f"FROM ({select(row | {'text_value': one.column.cell}, scan)}) "
        f"WHERE {is_filled('text_value')} GROUP BY ALL"
        for one in layout.coded
    )


def _further_rows(scan: str, layout: SheetLayout, name: str, cell: str) -> str:
    """A row for each second diagnosis or organism."""
    shared = ["subject_id", "time", "available_time", "stay_id", "position"]
    shared += ["specimen", "specimen_id"] if name == "organism" else []
    cells = {column: layout.cells[column] for column in shared if column in layout.cells}
    cells |= {"code": "'culture'", name: f"{cell}::VARCHAR"}
    return f"FROM ({select(cells, scan)}) WHERE {is_filled(name)}"


def _unpivoted(scan: str, layout: SheetLayout, mapping: SiteMapping, site: Site) -> str:
    """A row for each filled cell of the coded and tested columns, with the rest of its own row."""
    row = {"end_time": "NULL"} | layout.cells
    events = [_event(one, layout, row, mapping, site) for one in layout.coded]
    for header, cell in layout.tested:
        code = f"CASE WHEN {is_filled(cell)} THEN 'susceptibility' END"
        sample = {name: row[name] for name in ("specimen", "organism") if name in row}
        events.append(sample | {"code": code, "antibiotic": literal(header), "numeric_value": cell})
    is_coded = any(one.target.code.lower() == "culture" for one in layout.coded)
    if layout.has_cultures and not is_coded:
        is_tested = is_filled(row.get("antibiotic", "NULL"))
        own = {name: row[name] for name in _PER_EVENT if name in row}
        is_cultured = " OR ".join(is_filled(row[name]) for name in _OF_A_CULTURE if name in row)
        own["code"] = (
            f"CASE WHEN {is_tested} THEN 'susceptibility' WHEN {is_cultured} THEN 'culture' END"
        )
        events.append(own | {"remark": _remark_of(layout.remarks)})
    if layout.has_cultures and layout.tested:
        row.setdefault("isolate_id", f"({row['position']} + 1)::VARCHAR")
    structs = []
    for event in events:
        cells = {"time": row["time"]} | event
        fields = (f"'{n}': ({cells.get(n, 'NULL')})::VARCHAR" for n in ("code", *_PER_EVENT))
        structs.append(f"{{{', '.join(fields)}}}")
    rest = {name: cell for name, cell in row.items() if name not in ("code", *_PER_EVENT)}
    listed = select(rest | {"events": f"[{', '.join(structs)}]"}, scan)
    each = f"SELECT * EXCLUDE (events), unnest(events, recursive := true) FROM ({listed})"
    return f"FROM ({each}) WHERE code IS NOT NULL"


def _event(
    one: CodeColumn, layout: SheetLayout, row: Mapping[str, str], mapping: SiteMapping, site: Site
) -> dict[str, str]:
    cell, target = one.column.cell, one.target
    # A tick says that it was given then, not that it has run ever since.
    end_time = row["time"] if row["end_time"] == "NULL" else row["end_time"]
    if target.code == HOLDS_CODES:
        return {"code": f"CASE WHEN {is_filled(cell)} THEN {cell} END", "end_time": end_time}
    found = read_code(target.code, site)
    kind = found.variable.kind if found else None
    nothing = BLANKS + NO if kind in (*COURSES, Kind.MARKER, Kind.DIAGNOSIS) else BLANKS
    event = {
        "code": f"CASE WHEN {is_filled(cell, nothing)} THEN {literal(target.code)} END",
        "numeric_value": cell,
        "unit": literal(target.unit) if target.unit else "NULL",
        # A remark on the whole row may be on any of its values.
        "remark": _remark_of(one.remarks | (layout.remarks if len(layout.coded) == 1 else {})),
    }
    takes_a_unit = kind in (Kind.MEASUREMENT, Kind.STATIC, *COURSES) and found and not found.unit
    if one.unit and takes_a_unit:
        is_unit = f"regexp_matches({lowered(one.unit)}, {literal(_IS_A_UNIT)})"
        written = f"CASE WHEN {is_unit} THEN {one.unit}::VARCHAR END"
        stated = f"coalesce({looked_up(one.unit, mapping.units)}, {written})"
        is_shared = sum(other.unit == one.unit for other in layout.coded) > 1
        if not is_shared or (kind == Kind.MEASUREMENT and not target.unit):
            event["unit"] = f"coalesce({stated}, {event['unit']})"
    if kind == Kind.MICROBIOLOGY:
        event |= {name: row[name] for name in _OF_A_CULTURE if name in row}
    elif kind == Kind.MEASUREMENT and "organism" not in row:
        event["specimen"] = row.get("specimen", "NULL")
    if kind in (Kind.MARKER, Kind.DIAGNOSIS):
        is_date = f"regexp_matches({cell}::VARCHAR, {literal(_IS_A_DATE)})"
        event["time"] = f"if({is_date}, {cell}::VARCHAR, {row['time']}::VARCHAR)"
        event["numeric_value"] = f"CASE WHEN NOT {is_date} THEN {cell}::VARCHAR END"
    return event | {"end_time": end_time} if kind in COURSES else event
