"""What each column of a sheet holds, by its header and a site's mapping."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from febris.errors import InputError
from febris.events.checking.cells import Unreadable
from febris.events.checking.columns import (
    aside_columns,
    column_named,
    match_columns,
    remark_columns,
)
from febris.events.schema import Kind
from febris.events.vocabulary.dictionary import IGNORE
from febris.events.vocabulary.drugs import antibiotic_code
from febris.events.vocabulary.lookup import read_code
from febris.events.vocabulary.unknown_names import suspicion
from febris.events.vocabulary.variables import folded
from febris.site import Site
from febris.sources.events_file.mapping import HOLDS_CODES, OTHERS, MappedCode, SiteMapping
from febris.sources.events_file.sheets import Sheet

_ADMISSION = re.compile(r"admitted|admi(ssion|t)date|dateof(admission|hospitalisation)|dateadmis")
_MARKERS = re.compile(r"(?i)esbl|mrsa|vre|ampc|carbapenemase|mec[ac]|van[ab]|kpc|ndm|beta.?lact\w*")
_SYSTEM = ("codesystem", "codetype", "icdversion", "vocabulary", "vocabularyid", "system")
# Columns such as dx2 and organism_3.
_FURTHER = {
    "code": re.compile(r"(dx|diag|diagnosis|icd(9|10)?(cm)?)(code)?\d+|code\d+|secondarydiagnosis"),
    "organism": re.compile(r"organism\d+"),
}
_UNIT = "(?:units?|uom)"
# Beside a column of codes, only what holds of the patient is taken from a column of its own.
_OF_THE_PATIENT = (Kind.STATIC, Kind.ALLERGY, "infection_source", "pregnancy", "hospital_admission")


class Column(NamedTuple):
    header: str
    cell: str  # its SQL


@dataclass
class CodeColumn:
    """A column that is named for a code, with the SQL of the columns that belong to it."""

    column: Column
    target: MappedCode
    unit: str | None = None
    remarks: dict[str, str] = field(default_factory=dict)


@dataclass
class SheetLayout:
    cells: dict[str, str]  # SQL for each column of the events table that the sheet has
    remarks: dict[str, str]  # the word to put before each of these cells, by its SQL
    coded: list[CodeColumn]
    tested: list[Column]  # each holds one drug's susceptibility
    further: list[tuple[str, str]]  # another `code` or `organism` of the same row, and its SQL
    unused: list[str]
    asides: list[str]  # the SQL of those unused columns that may still cancel a row

    @property
    def has_cultures(self) -> bool:
        return "code" not in self.cells and "organism" in self.cells


def layout_of(sheet: Sheet, mapping: SiteMapping, site: Site) -> SheetLayout:
    columns = [Column(*column) for column in sheet.columns]
    others = [c for c in columns if mapping.target(c.header) != MappedCode(IGNORE)]
    units = [column for column in others if re.fullmatch(rf"{_UNIT}\d*", folded(column.header))]
    is_long = any(column_named(c.header) == "code" for c in others)
    if OTHERS in mapping.codes and not is_long:
        others = [c for c in others if mapping.target(c.header) or column_named(c.header)]
    free = [c for c in others if is_long or not (c in units or mapping.target(c.header))]
    try:
        found = match_columns(column.header for column in free)
    except Unreadable as error:
        raise InputError(f"{sheet.title}: {error}") from None
    cells, others = _joined_cells({name: dict(free)[h] for name, h in found.items()}, others)
    if mapping.holds == "cultures" and not is_long:
        cells.setdefault("organism", "NULL::VARCHAR")
    further = [
        (name, column.cell)
        for name, form in _FURTHER.items()
        for column in others
        if form.fullmatch(folded(column.header)) and not mapping.target(column.header)
    ]
    if is_long and "unit" in cells:  # Results and doses may each have their column of units.
        more = [c for c in others if column_named(c.header) == "unit" and c.cell != cells["unit"]]
        others = [c for c in others if column_named(c.header) != "unit"] if more else others
        for column in more:
            cells["unit"] = f"coalesce({cells['unit']}::VARCHAR, {column.cell}::VARCHAR)"
    further = [(name, cell) for name, cell in further if cell not in cells.values()]
    taken = {*cells.values(), *(cell for _, cell in further)}
    others = [column for column in others if column.cell not in taken]
    has_isolates = "organism" in cells and (is_long or not is_flowsheet(sheet, mapping, site))
    tested = [c for c in others if has_isolates and _is_tested(c.header, mapping, site)]
    others = [column for column in others if column not in tested]
    targets = ((c, _target(c.header, mapping, site, is_long, has_isolates)) for c in others)
    coded = [CodeColumn(column, target) for column, target in targets if target]
    others = [column for column in others if column not in [one.column for one in coded]]
    if not is_long:
        others = _attach_units(coded, others, units, columns)
    remarks = remark_columns(column.header for column in others)
    unused = [column for column in others if column.header not in (*remarks, "", "kind")]
    if not (is_long or has_isolates or mapping.file or mapping.sql) and coded:
        # As an unknown code, one that may be a known variable or drug is named in the answers.
        close = [column for column in unused if _may_matter(column.header, site)]
        coded += [CodeColumn(column, MappedCode(column.header)) for column in close]
        unused = [column for column in unused if column not in close]
    asides = aside_columns(column.header for column in unused)
    return SheetLayout(
        cells,
        {column.cell: remarks[column.header] for column in others if column.header in remarks},
        coded,
        tested,
        further,
        [column.header for column in unused],
        [column.cell for column in unused if column.header in asides],
    )


def _joined_cells(
    cells: dict[str, str], columns: list[Column]
) -> tuple[dict[str, str], list[Column]]:
    """With the date of each time and the system of each code, where those stand apart."""
    free = {folded(c.header): c for c in columns if c.cell not in cells.values()}
    cells, taken = dict(cells), list(cells.values())
    if "time" in cells and (date := free.get("date")):
        time = f"{cells['time']}::VARCHAR"
        is_bare = rf"regexp_matches(coalesce({time}, '0:00'), '^\s*\d\d?:\d\d')"
        day = f"regexp_replace({date.cell}::VARCHAR, ' 00:00:00$', '')"
        cells["time"] = f"if({is_bare}, concat_ws(' ', {day}, {time}), {time})"
        taken.append(date.cell)
    if "code" in cells and (system := next((free[h] for h in _SYSTEM if h in free), None)):
        code, named = f"{cells['code']}::VARCHAR", f"{system.cell}::VARCHAR || ' '"
        both = f"{named} || {code}"
        prefix = (
            rf"CASE WHEN regexp_matches({both}, '(?i)^(icd\W?)?9(\W?cm)? [VE]?\d') THEN 'ICD9CM:' "
            rf"WHEN regexp_matches({both}, '(?i)^(icd\W?)?10(\W?cm)? [VE]\d{{3}}') THEN 'ICD10CM:' "
            "ELSE '' END"
        )
        cells["code"] = f"({prefix} || {code})"
        taken.append(system.cell)
    return cells, [column for column in columns if column.cell not in taken]


def _may_matter(header: str, site: Site) -> bool:
    suspected = suspicion(header, site)
    return bool(suspected and suspected.is_grave and aside_columns([header]))


def _is_tested(header: str, mapping: SiteMapping, site: Site) -> bool:
    """WHONET puts the method behind the drug, as in CRO_ND30."""
    name = re.sub(r"_[A-Z][DME][\d._]*$", "", header)
    is_drug = antibiotic_code(name, site) or _MARKERS.fullmatch(name)
    return bool(is_drug) and not mapping.target(header)


def is_flowsheet(sheet: Sheet, mapping: SiteMapping, site: Site) -> bool:
    """Beside results such as creatinine, a drug's column holds doses and no susceptibility."""
    codes = ((mapping.target(header) or MappedCode(header)).code for header, _ in sheet.columns)
    found = filter(None, (read_code(code, site) for code in codes))
    return any(one.variable.kind in (Kind.MEASUREMENT, Kind.SUPPORT) for one in found)


def _target(
    header: str, mapping: SiteMapping, site: Site, is_long: bool, has_isolates: bool
) -> MappedCode | None:
    if not is_long and (target := mapping.target(header)):
        return target
    if has_isolates and _ADMISSION.fullmatch(folded(header)):
        return MappedCode("hospital_admission")
    found = read_code(header, site) if header and not remark_columns([header]) else None
    if found is None:
        return None
    is_of_the_patient = {found.variable.kind, found.variable.code} & {*_OF_THE_PATIENT}
    return MappedCode(header) if is_of_the_patient or not (is_long or has_isolates) else None


def _attach_units(
    coded: list[CodeColumn], others: list[Column], units: list[Column], columns: list[Column]
) -> list[Column]:
    """Give each code its column of units and its remarks, and return the columns that are left."""
    taken = set()
    for one in (one for one in coded if one.target.code != HOLDS_CODES):
        name = re.escape(folded(one.column.header))
        following = columns[columns.index(one.column) + 1 :][:1]
        # One column of units is for every value. Of several, each is for the value before it.
        own = units if len(units) == 1 else [unit for unit in units if unit in following]
        own = [
            c for c in others if re.fullmatch(f"{name}{_UNIT}|{_UNIT}{name}", folded(c.header))
        ] or own
        one.unit = own[0].cell if own else None
        named = [column for column in others if re.match(name, folded(column.header))]
        remarks = remark_columns(column.header for column in named)
        one.remarks = {c.cell: remarks[c.header] for c in named if c.header in remarks}
        taken |= {one.unit, *one.remarks}
    return [column for column in others if column.cell not in taken]
