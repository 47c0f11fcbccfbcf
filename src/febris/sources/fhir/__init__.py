"""FHIR R4 as a source of events: Bundles and bulk NDJSON, in a file or a folder, gzipped or not."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa

from febris.display.prose import some_of
from febris.errors import InputError
from febris.events.checking.columns import COLUMNS
from febris.events.options import ReadOptions
from febris.io.database import Connection
from febris.io.text_files import open_text
from febris.sources.translation import Translation

_SUFFIXES = (".json", ".ndjson", ".jsonl")
_TYPE = re.compile(r'"resourceType"\s*:\s*"(\w+)"')
_ROWS_PER_BATCH = 50_000
_SCHEMA = pa.schema(dict.fromkeys(COLUMNS, pa.string()) | {"numeric_value": pa.float64()})


def matches(path: Path) -> bool:
    return any(map(_first_type, islice(_json_files(path), 20)))


def translate(connection: Connection, path: Path, options: ReadOptions) -> Translation:
    # Imported here because every source is asked whether it matches.
    from febris.sources.fhir.documents import parsed_json
    from febris.sources.fhir.resources import ORDER
    from febris.sources.fhir.translator import Translator

    types = {file: _first_type(file) for file in _json_files(path)}
    # An export's folder also holds its log and manifest.
    others = [file.name for file, name in types.items() if name is None and file != path]
    # A resource waits in memory for those that it refers to, so their files are read first.
    files = [file for file, name in types.items() if name or file == path]
    files.sort(key=lambda file: ORDER.get(types[file] or "", 0))
    translator = Translator(options.site, strict=False)
    rows = translator.rows(
        translator.parsed(parsed_json(text, str(file), line), f"{file}{place}")
        for file in files
        for text, line, place in _documents(file)
    )
    connection.from_arrow(_SCHEMA.empty_table()).create("fhir_rows")
    while batch := list(islice(rows, _ROWS_PER_BATCH)):
        connection.from_arrow(pa.Table.from_pylist(batch, _SCHEMA)).insert_into("fhir_rows")
    notes = [f"Passed over files that hold no FHIR resource: {some_of(others)}."] if others else []
    notes += translator.notes()
    return Translation("fhir_rows", tuple(notes), unused_tests=translator.unused_tests())


def _json_files(path: Path) -> Iterator[Path]:
    """The file itself, or a folder's own JSON files and those one folder down."""
    for file in sorted([*path.glob("*"), *path.glob("*/*")]) if path.is_dir() else [path]:
        is_json = file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
        if is_json and file.is_file() and not (path.is_dir() and file.name.startswith(".")):
            yield file


@contextmanager
def _opened(file: Path) -> Iterator[IO[str]]:
    try:
        with open_text(file) as text:
            yield text
    except (UnicodeError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{file} is not whole JSON text: {error}.") from error


def _first_type(file: Path) -> str | None:
    """The first resource type that the start of a file names."""
    with _opened(file) as text:
        match = _TYPE.search(text.read(200_000))
    return match[1] if match else None


def _documents(file: Path) -> Iterator[tuple[str, int, str]]:
    """Each JSON text, with its first line and its place: one a line, or else one in all."""
    with _opened(file) as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        for position, (number, line) in enumerate(lines):
            if position or (line.rstrip()[-1] in "}]" and line.count("{") <= line.count("}")):
                yield line, number, f", line {number}"
            else:
                yield line + text.read(), number, ""
