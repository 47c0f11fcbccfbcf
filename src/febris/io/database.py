"""An embedded DuckDB that never reaches the network, and the one way to load and write its SQL."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, get_args
from uuid import uuid4

from febris.io.memory_cap import address_space_cap
from febris.io.scratch import scratch_folder

# These take a sixth of a second to import, and neither a small file nor a worker needs them.
if TYPE_CHECKING:
    import duckdb
    import jinja2

Connection: TypeAlias = "duckdb.DuckDBPyConnection"
SQL_TYPES = {int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", datetime: "TIMESTAMP"}
_open: set[Connection] = set()


def _memory_limit() -> str:
    limit = 2 * 10**9
    if cap := address_space_cap():
        limit = min(limit, cap * 2 // 5)
    return f"{limit}B"


@contextmanager
def connect() -> Iterator[Connection]:
    import duckdb

    with scratch_folder() as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": os.environ.get("FEBRIS_MEMORY") or _memory_limit(),
            "temp_directory": str(spill),
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=settings) as connection:
            # DuckDB draws its own bar on standard output, where results go.
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            _open.add(connection)
            # Too little memory or a full disk is no fault of the input, and needs no traceback.
            try:
                yield connection
            except duckdb.OutOfMemoryException as error:
                raise OSError("Out of memory. Allow more, as in FEBRIS_MEMORY=8GB") from error
            except duckdb.IOException as error:
                raise OSError(str(error).splitlines()[0]) from error
            finally:
                _open.discard(connection)


@contextmanager
def rolled_back(connection: Connection) -> Iterator[Connection]:
    """The tables and views that are made inside are gone afterwards."""
    connection.begin()
    try:
        yield connection
    finally:
        connection.rollback()


def interrupt_queries() -> None:
    """A KeyboardInterrupt alone waits for DuckDB's other threads to finish their tasks."""
    for connection in list(_open):
        connection.interrupt()


def literal(text: str | Path) -> str:
    """A SQL string literal, for the places where DuckDB takes no parameter, such as views."""
    return "'" + str(text).replace("'", "''") + "'"


def text_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, sorted(texts)))}]"


@cache
def _sql_files() -> "jinja2.Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader("febris", ""), undefined=StrictUndefined, trim_blocks=True
    )


def load_sql(name: str, /, **values: object) -> str:
    """A SQL file by its path in the package, with its `{{ values }}` filled in as they are.

    A user's text must first pass through `literal`.
    """
    return _sql_files().get_template(f"{name}.sql").render(values)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def select(cells: Mapping[str, str], relation: str) -> str:
    return f"SELECT {', '.join(f'{c} AS {name}' for name, c in cells.items())} FROM {relation}"


def one_of(cell: str, texts: Iterable[str]) -> str:
    return f"{cell} IN ({', '.join(map(literal, texts))})"


def column_types(connection: Connection, relation: str) -> dict[str, str]:
    table = connection.sql(f"FROM {relation}")
    return {name.lower(): str(t) for name, t in zip(table.columns, table.types, strict=True)}


def scratch_file(connection: Connection, suffix: str) -> Path:
    """A new path in the connection's private folder, which goes when the connection does."""
    [(folder,)] = connection.sql("SELECT current_setting('temp_directory')").fetchall()
    return Path(folder) / f"{uuid4().hex}{suffix}"


def define(connection: Connection, sql: str, what: str = "VIEW") -> str:
    """Give a query a name that nothing else has."""
    name = f"{what.lower()}_{uuid4().hex}"
    connection.execute(f"CREATE TEMP {what} {name} AS {sql}")
    return name


def spooled(connection: Connection, sql: str) -> str:
    """Run a query into a Parquet file, which takes no memory, and give the scan of that file."""
    path = literal(scratch_file(connection, ".parquet"))
    connection.execute(f"COPY ({sql}) TO {path}")
    return f"read_parquet({path})"


def occurs(connection: Connection, relation: str, condition: str) -> bool:
    return bool(connection.sql(f"SELECT 1 FROM {relation} WHERE {condition} LIMIT 1").fetchall())


def distinct(connection: Connection, cell: str, relation: str) -> list[str]:
    query = f"SELECT DISTINCT {cell} AS written FROM {relation}"
    return [text for (text,) in connection.sql(query).fetchall() if text is not None]


def sql_types(kind: type) -> dict[str, str]:
    """The columns for rows of a class with annotated fields."""
    plain = {name: (*get_args(hint), hint)[0] for name, hint in kind.__annotations__.items()}
    return {name: SQL_TYPES.get(hint, "VARCHAR") for name, hint in plain.items()}


def store(
    connection: Connection, columns: Mapping[str, str], rows: Iterable[Mapping[str, object]]
) -> str:
    """A table of Python's rows. JSON is far quicker than INSERT, and needs no further import."""
    path = scratch_file(connection, ".json")
    with path.open("w", encoding="utf-8") as file:
        encoder = json.JSONEncoder(default=str)
        file.writelines(f"{encoder.encode(row)}\n" for row in rows)
    types = ", ".join(f"{name}: {literal(sql_type)}" for name, sql_type in columns.items())
    scan = f"read_json({literal(path)}, format = 'newline_delimited', columns = {{{types}}})"
    return define(connection, f"FROM {scan}", "TABLE")
