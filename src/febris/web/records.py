"""From what a request carries to one patient's record. Nothing is kept once it is answered."""

import gzip
import io
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from cryptography.fernet import Fernet, InvalidToken
from starlette.exceptions import HTTPException

from febris.errors import InputError
from febris.events import checked_events
from febris.events.options import ReadOptions
from febris.events.record import Record
from febris.events.schema import CheckedEvents
from febris.io.scratch import scratch_folder
from febris.sources import open_source
from febris.sources.fhir.translator import Translator

MOST_LISTED = 1000
KEY = Fernet.generate_key()
_LARGEST_UNPACKED_MB = 200
_MOST_PARQUET_ROWS = 5_000_000
_PAGE_WORDS = (
    (r"Say which with --date-order.*mdy\.", "Choose the order of dates below."),
    (r"Say which with --decimal-mark \. or --decimal-mark ,", "Choose the decimal mark below."),
    (r"Name theirs with --timezone, as in \S+ \S+", "Name their time zone below."),
    (r"Rename them, or describe .*--mapping\.", "Rename them."),
    (r"[^.\n]*(?<!\S)(--[a-z]{2}|'febris [a-z])[^.\n]*\.(?!\S)", ""),
)


def one_record(events: CheckedEvents, subject: str | None = None) -> Record:
    subjects = {event.subject_id for event in events}
    if subject is None and len(subjects) > 1:
        raise InputError(f"There are {len(subjects)} patients here. Name one in subject_id.")
    if subject is not None:
        events[:] = [event for event in events if event.subject_id == subject]
    return Record.from_events(events)


def fhir_events(translator: Translator, bundle: Any, options: ReadOptions) -> CheckedEvents:
    """One result that cannot be read raises an alert, and does not stop the rest."""
    rows = translator.rows([translator.parsed(bundle, "fhir")])
    return checked_events(rows, options, strict=False)


def uploaded_record(
    content: bytes, suffix: str, subject: str | None, options: ReadOptions
) -> tuple[Record, list[str]]:
    """One patient, by default the first, and the ids of the first patients.

    An upload is read as the command line would read it, from a private folder.
    """
    if content.startswith(b"\x1f\x8b"):
        content = _unzipped(content)
    with scratch_folder() as folder:
        path = folder / f"upload.{suffix}"
        path.write_bytes(content)
        try:
            _refuse_huge_parquet(path)
            options = replace(options, format=None, mapping=None)
            with open_source(path, options, quiet=True) as source, suppress(InputError):
                subjects = source.subjects(MOST_LISTED)
                return next(source.records(subject or next(iter(subjects), None))), subjects
        except InputError as error:
            raise InputError(in_page_words(str(error).replace(str(path), "The file"))) from None
    raise InputError("The file holds no rows for that patient.")


def in_page_words(message: str) -> str:
    """A reader's message, without the options and commands that only a terminal has."""
    for pattern, words in _PAGE_WORDS:
        message = re.sub(pattern, words, message)
    return message.strip()


def _unzipped(content: bytes) -> bytes:
    limit = _LARGEST_UNPACKED_MB * 1_000_000
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"The file cannot be unzipped: {error}.") from None
    if len(content) > limit:
        raise HTTPException(413, f"The file unzips to over {_LARGEST_UNPACKED_MB} MB.")
    return content


def _refuse_huge_parquet(path: Path) -> None:
    with suppress(pa.ArrowException, OSError):
        if pq.read_metadata(path).num_rows > _MOST_PARQUET_ROWS:
            raise HTTPException(413, f"The file has over {_MOST_PARQUET_ROWS:,} rows.")


def locked(content: bytes) -> str:
    """Encrypted and signed under a key that ends with this server, for a page to hold."""
    return Fernet(KEY).encrypt(content).decode()


def unlocked(text: str, key: bytes = KEY) -> bytes:
    try:
        return Fernet(key).decrypt(text.encode(errors="replace"))
    except InvalidToken:
        message = "The server has restarted since this patient was opened. Open them again."
        raise InputError(message) from None


def packed(record: Record) -> bytes:
    sink, table = pa.BufferOutputStream(), record.to_table()
    packing = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, table.schema, options=packing) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def sealed(record: Record) -> str:
    """A checked record for the page to hold and send back, locked so that it stays checked."""
    return locked(packed(record))


def unsealed(text: str, key: bytes = KEY) -> Record:
    return Record.from_table(pa.ipc.open_stream(unlocked(text, key)).read_all())
