"""An events file, a laboratory's export, or a site's own table read through a mapping."""

import re
from dataclasses import replace
from pathlib import Path

from febris.display.prose import quoted, some_of
from febris.errors import InputError
from febris.events.checking.columns import REQUIRED, column_named
from febris.events.options import ReadOptions
from febris.events.unread import COULD_REVERSE, UNREAD
from febris.events.vocabulary.dictionary import IGNORE
from febris.events.vocabulary.lookup import find_code
from febris.io.database import Connection, column_types, connect, define, literal, select
from febris.site import Site
from febris.sources.events_file.layout import SheetLayout, is_flowsheet, layout_of
from febris.sources.events_file.mapped_tables import Tables, files_in, header_score, mapped
from febris.sources.events_file.mapping import SiteMapping, shipped_mappings
from febris.sources.events_file.reshape import events_of, united, with_relevant_remarks
from febris.sources.events_file.sheets import STRIDE, SUFFIXES, Sheet, open_sheets
from febris.sources.table_files import Records, name_of
from febris.sources.translation import Translation

_LIKE_AN_ID = re.compile(r"(?i)mrn|patient|subject|person|case|fall|(\b|_)id\b")
_STRIDE = STRIDE * 2**12  # between the positions of one table's rows and the next one's


def matches(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(SUFFIXES) or bool(_shipped_for(path))


def _shipped_for(folder: Path) -> SiteMapping | None:
    """The shipped mapping that names one of the folder's tables, and knows its headers."""
    if not (files := files_in(folder)):
        return None
    for mapping in shipped_mappings(for_folders=True):
        for name in files.keys() & {name for one in mapping.tables for name in one.file.split("|")}:
            with connect() as connection:
                sheet = open_sheets(connection, files[name], header_score(*mapping.tables))[0]
            if mapping.fits(header for header, _ in sheet.columns):
                return mapping
    return None


def translate(connection: Connection, records: Records, options: ReadOptions) -> Translation:
    path, site = Path(name_of(records)), options.site
    mapping = SiteMapping.load(options.mapping, site) if options.mapping else _shipped_for(path)
    mapping = mapping or SiteMapping()
    tables = Tables(connection, path, header_score(mapping, *mapping.tables))
    sheets = (
        [] if path.is_dir() and mapping.tables else open_sheets(connection, records, tables.score)
    )
    tables.opened |= {(sheet.name or path.stem).lower(): sheet for sheet in sheets}
    if mapping.name:
        tables.define_macros()
    if mapping.tables:
        return _of_declared_tables(tables, mapping, options)
    pairs = [
        _with_mappings(sheet, mapping, tables, site, is_main=sheet is sheets[0]) for sheet in sheets
    ]
    is_parquet, sheets = bool(sheets[0].position), [sheet for sheet, _ in pairs]
    layouts = [layout_of(sheet, own, site) for sheet, own in pairs]
    _check_columns(sheets, layouts, mapping)
    parts, unused, passed_over = [], [], []
    patients = f"SELECT {layouts[0].cells['subject_id']} FROM {sheets[0].scan}"
    for index, ((sheet, own), layout) in enumerate(zip(pairs, layouts, strict=True)):
        # A plain table's positions come free when it is copied.
        is_plain = "code" in layout.cells and not (layout.coded or layout.tested or layout.further)
        if sheet.position or options.mapping or len(sheets) > 1 or not is_plain:
            layout.cells["position"] = _position(sheet, index)
        if "subject_id" in layout.cells and _holds_events(layout, mapping):
            parts.append(events_of(connection, sheet.scan, layout, own, site))
            unused += layout.unused
        else:
            passed_over.append(sheet.name)
            parts += _unread_sheet_rows(sheet, layout, patients, site)
    notes = [
        f"{what} not used: {some_of(list(dict.fromkeys(names)))}."
        for what, names in (("Columns", unused), ("Sheets", passed_over))
        if names
    ]
    is_lazy = (
        is_parquet and "code" in layouts[0].cells and not (layouts[0].tested or options.mapping)
    )
    return replace(_translation(connection, sheets, parts, site), notes=tuple(notes), lazy=is_lazy)


def _with_mappings(
    sheet: Sheet, mapping: SiteMapping, tables: Tables, site: Site, *, is_main: bool
) -> tuple[Sheet, SiteMapping]:
    """The sheet through the site's mapping, and then through each shipped one that fits it."""
    sheet = mapped(sheet, mapping, tables, is_lenient=not is_main)
    headers = [header for header, _ in sheet.columns]
    if "code" not in map(column_named, headers) and not is_flowsheet(sheet, mapping, site):
        for shipped in (one for one in shipped_mappings() if one.fits(headers)):
            sheet, mapping = mapped(sheet, shipped, tables, is_lenient=True), mapping.over(shipped)
    return sheet, mapping


def _of_declared_tables(tables: Tables, folder: SiteMapping, options: ReadOptions) -> Translation:
    sheets, parts = list[Sheet](), []
    for mapping in folder.tables:
        if mapping.told_by and not tables.find(mapping.file):
            continue
        table = tables.queried(mapping) if mapping.sql else tables.needed(mapping.file, mapping)
        sheet = mapped(table, mapping, tables, is_lenient=bool(mapping.told_by))
        layout = layout_of(sheet, mapping, options.site)
        own_codes = {name: one for name, one in mapping.codes.items() if name not in folder.codes}
        _check_columns(
            [sheet], [layout], replace(mapping, codes={} if mapping.told_by else own_codes)
        )
        layout.cells["position"] = _position(sheet, len(sheets))
        sheets.append(sheet)
        parts.append(events_of(tables.connection, sheet.scan, layout, mapping, options.site))
    return replace(_translation(tables.connection, sheets, parts, options.site), is_strict=False)


def _position(sheet: Sheet, index: int) -> str:
    return f"{sheet.position or 'row_number() OVER () - 1'} + {index * _STRIDE}"


def _translation(
    connection: Connection, sheets: list[Sheet], parts: list[str], site: Site
) -> Translation:
    relation = united(connection, parts)
    types = column_types(connection, relation)
    zoned = [f"{name}::VARCHAR AS {name}" for name, kind in types.items() if "ZONE" in kind]
    if zoned and types["time"] == "VARCHAR":  # Beside text with offsets, they seem to have none.
        relation = define(connection, f"SELECT * REPLACE ({', '.join(zoned)}) FROM {relation}")
    if "remark" in types:
        relation = define(connection, with_relevant_remarks(relation, site))
    return Translation(relation, place=lambda row: sheets[row // _STRIDE].place(row % _STRIDE))


def _holds_events(layout: SheetLayout, mapping: SiteMapping) -> bool:
    if "code" in layout.cells or layout.has_cultures or "code" in dict(layout.further):
        return True
    # With no mapping, a long table whose column of codes has another name is not taken for wide.
    has_values = bool(layout.cells.keys() & {"numeric_value", "text_value"})
    is_mostly_codes = len(layout.coded) >= len(layout.unused) and not has_values
    return bool(layout.coded) and (mapping != SiteMapping() or is_mostly_codes)


def _check_columns(sheets: list[Sheet], layouts: list[SheetLayout], mapping: SiteMapping) -> None:
    main, layout = sheets[0], layouts[0]
    headers = {header.lower() for sheet in sheets for header, _ in sheet.columns}
    is_wide = all("code" not in other.cells for other in layouts)
    absent = [name for name, t in mapping.codes.items() if name not in headers and t.code != IGNORE]
    if is_wide and absent:
        raise InputError(
            f"{main.title} has no column code, so it is read as wide, but it has no column "
            f"{quoted(absent[0])} either. Correct the mapping's [columns] or [codes]."
        )
    found = {*layout.cells, *(["code"] if _holds_events(layout, mapping) else [])}
    # Facts of the patient need no time, and an admission's column holds its own.
    is_untimed = mapping.holds in ("allergies", "diagnoses") or (
        mapping.name and is_wide and layout.coded
    )
    if missing := [n for n in REQUIRED if n not in found and not (n == "time" and is_untimed)]:
        raise InputError(
            f"{main.title} has no column {' or '.join(missing)}. "
            f"Its columns are {some_of([header for header, _ in main.columns], 30)}.\n"
            "Rename them, or describe your own table, long or wide, with --mapping."
        )


def _unread_sheet_rows(sheet: Sheet, layout: SheetLayout, patients: str, site: Site) -> list[str]:
    """A query that tells each of these patients who is on a sheet that it was not read."""
    headers = [header for header, _ in sheet.columns]
    has_date = any(re.match(r"\d{4}-\d\d-\d\d", header) for header in headers)
    if has_date and any(find_code(header, site) for header in headers):
        raise InputError(f"{sheet.title} has events but no header. Copy the header onto it.")
    like_ids = (cell for header, cell in sheet.columns if _LIKE_AN_ID.search(header))
    if (subject := layout.cells.get("subject_id") or next(like_ids, None)) is None:
        return []
    # A name such as "Allergies" or "Medication" shows that it may hold more than addresses.
    names = " ".join([sheet.name, *layout.unused, *layout.cells]).lower()
    prefix = COULD_REVERSE if re.search("allerg|drug|medic|antibio|lab|result|value", names) else ""
    text = f"{prefix}the sheet {quoted(sheet.name)}, whose columns were not understood."
    cells = {"subject_id": subject, "code": literal(UNREAD), "text_value": literal(text)}
    rows = select(cells | {"position": layout.cells["position"]}, sheet.scan)
    return [f"FROM ({rows}) WHERE subject_id IN ({patients})"]
