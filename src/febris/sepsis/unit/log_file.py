"""The advice log as a file: SQLite, private, versioned, and only ever added to."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from febris.errors import InputError
from febris.io.outputs import upgraded

_APPLICATION_ID = int.from_bytes(b"febr")
_VERSION = 1
_WAIT_SECONDS = 30  # for another process that is writing


class LogFile:
    """It keeps SQLite's rollback journal, so a copy of the one file is a copy of the whole log."""

    def __init__(self, path: Path, create: bool = False) -> None:
        self.path = path
        # Threads queue here, since SQLite would make them poll, and some could wait long.
        self._turn = threading.Lock()
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file for the log.")
        if create and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
        elif not path.exists():
            raise InputError(f"{path}: there is no such log.")
        with self.transaction(writes=create) as database:
            [(application, version, tables)] = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            )
            if application == _APPLICATION_ID:
                upgraded({"version": version}, (), "log", path)
            elif create and not (tables or path.stat().st_size):
                path.chmod(0o600)
                _create_tables(database)
            else:
                raise self._not_a_log()

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[sqlite3.Connection]:
        """All of the block is written, or none. A file that cannot be written is an `OSError`."""
        address = f"{self.path.resolve().as_uri()}?mode=rw"
        try:
            with self._turn, closing(sqlite3.connect(address, _WAIT_SECONDS, uri=True)) as database:
                database.row_factory = sqlite3.Row
                database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield database
                database.commit()
        except sqlite3.OperationalError as error:
            raise OSError(f"The log {self.path} cannot be used: {error}") from error
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname == "SQLITE_NOTADB":
                raise self._not_a_log() from None
            if error.sqlite_errorname == "SQLITE_CORRUPT":
                raise InputError(f"{self.path} is damaged. Restore it from a copy.") from None
            raise

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self.transaction(writes=False) as database:
            return database.execute(query, values).fetchall()

    def add(self, table: str, **cells: object) -> int:
        with self.transaction() as database:
            return append(database, table, **cells)

    def __reduce__(self) -> tuple[type["LogFile"], tuple[Path]]:
        """Another process opens the file for itself."""
        return LogFile, (self.path,)

    def _not_a_log(self) -> InputError:
        return InputError(f"{self.path} is not a febris advice log. Name another file.")


def append(database: sqlite3.Connection, table: str, **cells: object) -> int:
    """Add a row, and give its number."""
    values = [cell.isoformat() if isinstance(cell, datetime) else cell for cell in cells.values()]
    marks = ", ".join("?" * len(cells))
    statement = f"INSERT INTO {table} ({', '.join(cells)}) VALUES ({marks})"
    return database.execute(statement, values).lastrowid or 0


def utc_now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def _create_tables(database: sqlite3.Connection) -> None:
    # `executescript` would commit first, and let a second writer in.
    for statement in Path(__file__).with_name("log.sql").read_text("utf-8").split(";\n"):
        database.execute(statement)
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    for (table,) in tables:
        for change in ("UPDATE", "DELETE"):
            database.execute(
                f"CREATE TRIGGER {table}_no_{change.lower()} BEFORE {change} ON {table} "
                "BEGIN SELECT RAISE(ABORT, 'The advice log is only added to.'); END"
            )
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {_VERSION}")
