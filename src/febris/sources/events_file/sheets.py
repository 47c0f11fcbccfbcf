"""A CSV file, workbook or Parquet file as a relation, with its header found and its rows named."""

import csv
import gzip
import re
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb

from febris.display.prose import quoted
from febris.errors import InputError
from febris.events.checking.cells import MAX_CELL_BYTES, PADDING
from febris.events.checking.staging import Place
from febris.io.database import Connection, identifier, literal, occurs, scratch_file
from febris.io.text_files import is_gzipped, open_text
from febris.sources.events_file.workbooks import worksheets
from febris.sources.table_files import Records, file_list, name_of, parts, path_of

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET, *WORKBOOKS)
_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 50
_MAX_ROW_BYTES = 20 * MAX_CELL_BYTES
STRIDE = 2**40  # between the positions of one file's or sheet's rows and the next one's

# How many of the wanted columns a row names. The first row that names the most is the header.
HeaderScore = Callable[[Sequence[str]], int]
SURELY_THE_HEADER = 1000


@dataclass(frozen=True)
class Sheet:
    title: str  # names it in a message
    scan: str
    columns: list[tuple[str, str]]  # each header, and its column in the scan
    place: Place  # names the row at a position in the scan, counted from 0
    position: str | None = None  # SQL for that, where the scan can tell it at no cost
    name: str = ""  # of a worksheet


def open_sheets(connection: Connection, records: Records, score: HeaderScore) -> list[Sheet]:
    """A workbook's sheets, the one with the most of the wanted columns first, or the one table."""
    if (path := path_of(records)) is None:
        return [_parquet(connection, [_copied(connection, records)], Path(name_of(records)))]
    name = path.name.lower().removesuffix(".gz")
    try:
        if path.is_dir():
            return [_parquet(connection, parts(path), path)]
        if name.endswith(PARQUET):
            return [_parquet(connection, [_unpacked(connection, path)], path)]
        if name.endswith(WORKBOOKS):
            return _workbook(connection, path, score)
        return [_text(connection, path, score)]
    except (UnicodeError, EOFError, zlib.error, gzip.BadGzipFile, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {error}.\nSave it as CSV in UTF-8.") from error


def open_sheet(connection: Connection, path: Records, score: HeaderScore) -> Sheet:
    """For a file that holds one table."""
    return open_sheets(connection, path, score)[0]


def _copied(connection: Connection, table: Any) -> Path:
    """A table in memory as a Parquet file."""
    if not any(hasattr(table, name) for name in ("__arrow_c_stream__", "collect", "columns")):
        raise InputError(f"Give a path or a pandas, Polars or Arrow table, not {type(table)}.")
    if any(getattr(getattr(table, "index", None), "names", ())):  # pandas keeps these apart
        table = table.reset_index(drop=set(table.index.names) <= set(table.columns))
    file = scratch_file(connection, ".parquet")
    connection.register("given_table", table).execute(f"COPY given_table TO {literal(file)}")
    return file


def _unpacked(connection: Connection, path: Path) -> Path:
    if not is_gzipped(path):
        return path
    copy = scratch_file(connection, Path(path.stem).suffix)
    with gzip.open(path) as packed, copy.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)
    return copy


def _parquet(connection: Connection, files: list[Path], path: Path) -> Sheet:
    if path.is_dir() and not (files and files[0].suffix.lower() in PARQUET):
        raise InputError(f"{path} holds no Parquet files. Name the events file itself.")
    scan = f"read_parquet({file_list(files)}, union_by_name = true)"

    def place(position: int) -> str:
        index, row = divmod(position, STRIDE)
        return f"{files[index] if path.is_dir() else path}, row {row + 1}"

    columns = [(name, identifier(name)) for name in connection.sql(f"FROM {scan}").columns]
    return Sheet(
        str(path), scan, columns, place, f"file_index::BIGINT * {STRIDE} + file_row_number"
    )


def _workbook(connection: Connection, path: Path, score: HeaderScore) -> list[Sheet]:
    sheets = []
    for name, rows, numbers in worksheets(connection, _unpacked(connection, path), path):
        if filled := [(n, row) for n, row in zip(numbers, rows, strict=False) if _is_filled(row)]:
            title, kept = f"{path}, sheet {quoted(name)}", [number for number, _ in filled]
            sheet = _rewritten(connection, (row for _, row in filled), title, score, kept)
            sheets.append(replace(sheet, name=name))
    if not sheets:
        raise InputError(f"{path} is empty.")
    return sorted(sheets, key=lambda sheet: -score([header for header, _ in sheet.columns]))


def _text(connection: Connection, path: Path, score: HeaderScore) -> Sheet:
    """DuckDB scans a regular file where it lies. Any other is first made regular, row by row."""
    with open_text(path) as text:
        lines = [text.readline(_MAX_ROW_BYTES) for _ in range(_MAX_TITLE_ROWS)]
    if "\0" in lines[0]:
        raise UnicodeError("it is not text")
    top, separator = _header_line(lines, score)

    def place(position: int) -> str:
        # DuckDB passes over empty lines.
        rows = islice(enumerate(_rows(path, separator), 1), top + 1, None)
        return f"{path}, row {next(islice((n for n, row in rows if row), position, None))}"

    is_title_plain = '"' not in "".join(lines[:top])  # so that its lines are its rows
    if text.encoding == "utf_8_sig" and is_title_plain and separator in lines[top]:
        headers = next(islice(_rows(path, separator), top, None))
        sheet = _csv_sheet(str(path), path, headers, separator, place, top)
        header, column = sheet.columns[0]
        with suppress(duckdb.InvalidInputException):
            if not occurs(connection, sheet.scan, f"suffix({column}, {literal(header or '?')})"):
                return sheet
    return _rewritten(connection, _rows(path, separator), str(path), score)


def _rows(path: Path, separator: str) -> Iterator[list[str]]:
    number = 0
    with open_text(path) as text:
        rows = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for number, row in enumerate(rows, 1):  # noqa: B007
                yield row
        except csv.Error as error:
            fault = "a quotation mark is not closed, or has text after it. Correct it."
            if "limit" in str(error):
                fault = f"a cell of over {MAX_CELL_BYTES:,} bytes, the limit. Is a quote open?"
            raise InputError(f"{path}, row {number + 1}: {fault}") from error


def _header_line(lines: list[str], score: HeaderScore) -> tuple[int, str]:
    """Which line is the header, and its separator."""
    each = (score(re.split(f"[{_SEPARATORS}]", line[:_MAX_ROW_BYTES])) for line in lines)
    scores = [first] if (first := next(each)) >= SURELY_THE_HEADER else [first, *each]
    index = scores.index(max(scores))
    line = lines[index][:_MAX_ROW_BYTES]
    if not set(line) & set(_SEPARATORS):
        return index, ","
    return index, csv.Sniffer().sniff(re.sub('"[^"]*"', "x", line), _SEPARATORS).delimiter


def _rewritten(
    connection: Connection,
    rows: Iterator[list[str]],
    title: str,
    score: HeaderScore,
    numbers: Sequence[int] = range(1, STRIDE),
) -> Sheet:
    """The header and the rows below it, all of one width, by way of a file."""
    start = list(islice(rows, _MAX_TITLE_ROWS))
    if not any(map(_is_filled, start)):
        raise InputError(f"{title} is empty.")
    top = max(range(len(start)), key=lambda n: (score(start[n]), _is_filled(start[n])))
    headers, width = start[top], len(start[top])
    # A separator may end every row. On some rows only, it means that a value was split in two.
    widest = max(width, min(map(len, filter(_is_filled, start[top + 1 :])), default=0))
    file = scratch_file(connection, ".csv")
    with file.open("w", encoding="utf-8", newline="") as output:
        writer = csv.writer(output, lineterminator="\n")
        for index, row in enumerate(chain(start[top:], rows), top):
            if row == headers or not _is_filled(row):  # joined files repeat their header
                row = []
            elif len(row) > width and (len(row) > widest or _is_filled(row[width:])):
                raise InputError(
                    f"{title}, row {numbers[index]}: {len(row)} cells under {width} headers. "
                    "Put quotation marks around any value that holds the separator."
                )
            writer.writerow(row[:width] + [""] * (width - len(row)))
    return _csv_sheet(title, file, headers, ",", lambda n: f"{title}, row {numbers[top + 1 + n]}")


def _is_filled(row: list[str]) -> bool:
    return bool("".join(row).strip(PADDING))


def _csv_sheet(
    title: str, file: Path, headers: list[str], separator: str, place: Place, skip: int = 0
) -> Sheet:
    """With `\\N` alone for NULL, DuckDB does not forgive a row its further empty cells."""
    columns = [(h.strip(PADDING), f"nullif(c{index}, '')") for index, h in enumerate(headers)]
    types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(headers)))
    scan = (
        f"read_csv({file_list([file])}, auto_detect = false, header = true, skip = {skip}, "
        f"delim = {literal(separator)}, quote = '\"', escape = '\"', nullstr = '\\N', "
        f"columns = {{{types}}}, compression = '{'gzip' if is_gzipped(file) else 'none'}')"
    )
    return Sheet(title, scan, columns, place)
