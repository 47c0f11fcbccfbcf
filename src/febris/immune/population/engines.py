"""Where the generated SQL runs: in DuckDB, or on Spark."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from febris.errors import InputError
from febris.io.database import Connection, column_types, literal, store
from febris.io.scratch import scratch_folder


class Engine:
    """DuckDB by itself. Every relation that an engine makes can be read from `connection`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def share(self, name: str, query: str) -> None:
        """A view that DuckDB makes, and the engine can read."""
        Engine.view(self, name, query)

    def step(self, name: str, query: str, *, read_once: bool = False) -> None:
        kind = "VIEW" if read_once else "TABLE"
        self.connection.execute(f"CREATE TEMP {kind} {name} AS {query}")

    def view(self, name: str, query: str) -> None:
        """A step so cheap that every engine does it again wherever it is read."""
        Engine.step(self, name, query, read_once=True)

    def forget(self, name: str) -> None:
        """Free the memory of a step that is needed no more."""
        self.connection.execute(f"DROP TABLE {name}")

    def lookup(self, name: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        """A table of Python's rows. Its `columns` are declared as in SQL."""
        types = dict(column.split() for column in columns.split(","))
        table = store(self.connection, types, (dict(zip(types, row, strict=True)) for row in rows))
        self.share(name, f"FROM {table}")


class SparkEngine(Engine):
    """Relations pass between DuckDB and Spark as Parquet, in a folder that every worker sees."""

    def __init__(self, connection: Connection, session: Any, folder: Path) -> None:
        super().__init__(connection)
        self._session, self._folder = session, folder

    def share(self, name: str, query: str) -> None:
        super().share(name, query)
        path = self._folder / f"{name}.parquet"
        self.connection.execute(f"COPY {name} TO {literal(path)}")
        types = column_types(self.connection, name).items()
        self._read(name, path, ", ".join(f"{c} {t.replace('VARCHAR', 'STRING')}" for c, t in types))

    def _read(self, name: str, path: Path, schema: Any) -> None:
        """Without the schema, Spark would start a job to find it."""
        self._session.read.schema(schema).parquet(f"file://{path}").createOrReplaceTempView(name)

    def step(self, name: str, query: str, *, read_once: bool = False) -> None:
        path = self._folder / name
        rows = self._session.sql(query)
        rows.write.parquet(f"file://{path}")
        self._read(name, path, rows.schema)
        super().step(name, f"FROM read_parquet({literal(path / '*.parquet')})", read_once=True)

    def view(self, name: str, query: str) -> None:
        self._session.sql(query).createOrReplaceTempView(name)
        super().view(name, query)

    def forget(self, name: str) -> None:
        """Its steps are on the disk."""


@contextmanager
def engine_for(connection: Connection, master: str | None, beside: Path) -> Iterator[Engine]:
    """DuckDB, or Spark at a master URL, with its working files beside the given output."""
    if master is None:
        yield Engine(connection)
        return
    parent = beside.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    # Spark passes over names that start with a dot or an underscore.
    with scratch_folder(parent, "febris-spark-") as folder, _spark(master) as session:
        yield SparkEngine(connection, session, folder)


@contextmanager
def _spark(master: str) -> Iterator[Any]:
    try:
        from py4j.protocol import Py4JError  # type: ignore[import-untyped]
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession
    except ImportError as error:
        raise InputError("--spark needs PySpark and Java: pip install pyspark.") from error
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    if master.startswith("local") or urlsplit(master).hostname in ("localhost", "127.0.0.1"):
        settings |= dict.fromkeys(["spark.driver.bindAddress", "spark.driver.host"], "127.0.0.1")
    builder = SparkSession.builder.master(master).appName("febris").config(map=dict(settings))
    is_ours = SparkSession.getActiveSession() is None
    try:
        session = builder.getOrCreate()
        try:
            yield session
        finally:
            if is_ours:
                session.stop()
    except (Py4JError, PySparkException) as error:
        cause = " ".join(str(error).splitlines()[:2])[:300]
        raise OSError(f"Spark at {master} failed: {cause}") from error
