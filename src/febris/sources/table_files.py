"""The tables of a database that was downloaded or exported as files."""

import gzip
import re
import shutil
import zipfile
import zlib
from collections.abc import Collection
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from febris.errors import InputError
from febris.io.database import Connection, literal, scratch_file
from febris.io.text_files import is_gzipped

_HEAD_BYTES = 64_000
_SUFFIXES = (".parquet", "", ".csv", ".csv.gz")  # the quickest to read first


class Table(Protocol):
    """A table of pandas, Polars or Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Records = str | Path | Table


def path_of(records: Records) -> Path | None:
    return Path(records) if isinstance(records, str | PathLike) else None


def name_of(records: Records) -> str:
    """For a message."""
    return str(path_of(records) or "The table")


def unzipped(connection: Connection, path: Path) -> Path:
    """A zip file as a folder in the connection's private one. Any other path is itself."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        return path
    folder = scratch_file(connection, "") / path.name
    folder.mkdir(parents=True)
    try:
        with zipfile.ZipFile(path) as archive:
            members = [one for one in archive.infolist() if not one.filename.startswith("__MACOSX")]
            if sum(member.file_size for member in members) > shutil.disk_usage(folder).free // 2:
                raise InputError(f"{path} is too large for the temporary folder. Unzip it first.")
            archive.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError) as error:
        raise InputError(f"{path} cannot be unzipped: {error}.") from error
    inside = list(folder.iterdir())
    return inside[0] if len(inside) == 1 else folder


def find_table(folder: Path, name: str) -> Path | None:
    """The file or folder of parts with this name in any letter case, here or one folder down."""
    if not folder.is_dir():
        return None
    for level in ("*", "*/*"):
        entries = {path.name.lower(): path for path in sorted(folder.glob(level), reverse=True)}
        for suffix in _SUFFIXES:
            path = entries.get(name.lower() + suffix)
            if path and (parts(path) if path.is_dir() else suffix):
                return path
    return None


def parts(path: Path) -> list[Path]:
    """The files that hold a table: itself, or a folder's Parquet files, or else its CSV files."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not file.name.startswith((".", "_"))
    ]
    parquet = [file for file in files if file.name.lower().endswith(".parquet")]
    return parquet or [file for file in files if file.name.lower().endswith((".csv", ".csv.gz"))]


def file_list(files: Collection[Path]) -> str:
    """The files as a SQL list. DuckDB would take `[`, `*` and `?` in a name for wildcards."""
    names = (re.sub(r"[\[*?]", r"[\g<0>]", str(file.absolute())) for file in files)
    return f"[{', '.join(map(literal, names))}]"


def first_lines(file: Path, columns: Collection[str]) -> tuple[int, list[str]]:
    """How many lines, such as a title, stand above the header, and the first lines from it on."""
    lines: list[str] = []
    opened = gzip.open if is_gzipped(file) else open
    # DuckDB says what is wrong with a file that is damaged.
    with suppress(OSError, EOFError, zlib.error), opened(file, "rb") as stream:
        lines = [line.decode("utf-8-sig", "replace") for line in stream.readlines(_HEAD_BYTES)]
    words = (re.findall(r"\w+", line.lower()) for line in lines)
    above = next((n for n, names in enumerate(words) if any(w in columns for w in names)), 0)
    return above, lines[above:]
