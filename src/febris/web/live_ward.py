"""The ward list of a source, read again whenever its files or the log change."""

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from febris.errors import InputError, explained
from febris.events.options import ReadOptions
from febris.io.scratch import scratch_folder
from febris.io.stamps import Stamp, file_stamp
from febris.sepsis.advice.decision import Brief
from febris.sepsis.unit.log import AdviceLog
from febris.sepsis.unit.losses import Losses
from febris.sepsis.unit.ward import WardList, assessed, ward
from febris.web.examples import write_simulated_ward
from febris.web.records import in_page_words

_SECONDS_BETWEEN_CHECKS = 10
_SECONDS_A_LOG_IS_TRUSTED = 60  # Advice that was put off comes back with no change to the file.


class ShownWard(NamedTuple):
    listed: WardList
    read_at: datetime
    problem: str | None = None  # why the source, as it now is, could not be read

    @property
    def stale_notice(self) -> str | None:
        return self.problem or self.listed.stale_notice


class LiveWard:
    """With no source, a simulated unit, whose log lasts only as long as the server."""

    def __init__(
        self,
        path: Path | None,
        at: str | datetime | None,
        brief: Brief,
        options: ReadOptions,
        log: AdviceLog | None = None,
    ) -> None:
        self.is_simulated = path is None
        if path is None:
            files = ExitStack()
            weakref.finalize(self, files.close)
            folder = files.enter_context(scratch_folder())
            at = write_simulated_ward(path := folder / "ward.parquet")
            options, log = ReadOptions(site=options.site), AdviceLog(folder / "log.sqlite")
        self._path, self._at, self._brief, self._options, self.log = path, at, brief, options, log
        self._lock, self._losses = threading.Lock(), Losses()
        self._log_state: tuple[Stamp, float] | None = None
        self._stamp = file_stamp(path)
        self._shown = ShownWard(self._read(), datetime.now())

    @property
    def is_silent(self) -> bool:
        return bool(self.log and self.log.silent)

    def current(self) -> ShownWard:
        with self._lock:
            # Each is stamped before it is read, so that a change meanwhile is not missed.
            if (stamp := file_stamp(self._path)) != self._stamp:
                self._stamp, self._shown, self._log_state = stamp, self._read_again(), None
            if self.log:
                state = file_stamp(self.log.file.path), time.time() // _SECONDS_A_LOG_IS_TRUSTED
                if state != self._log_state:
                    listed = assessed(self._shown.listed, self._brief, self.log)
                    self._log_state, self._shown = state, self._shown._replace(listed=listed)
            return self._shown

    @contextmanager
    def logging(self) -> Iterator[tuple[AdviceLog, datetime]]:
        """The log, and the time at which to add to it. The next list shows what was added."""
        if self.log is None or self.log.silent:
            raise InputError("This server takes no responses: it has no log, or a silent one.")
        yield self.log, self._shown.listed.at
        with self._lock:
            self._log_state = None

    @contextmanager
    def following(self) -> Iterator[None]:
        """Keep the log up with the source, even while nobody looks at the list."""
        stop = threading.Event()

        def follow() -> None:
            while self.log and not stop.wait(_SECONDS_BETWEEN_CHECKS):
                try:
                    self.current()
                except Exception as error:
                    explained(error)

        (thread := threading.Thread(target=follow, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _read(self) -> WardList:
        model, rates = self._brief.model, self._brief.antibiogram
        listed = ward(self._path, model, self._at, self._options, antibiogram=rates, log=self.log)
        return self._losses.marked(listed)

    def _read_again(self) -> ShownWard:
        before = self._shown.listed
        try:
            listed = self._read()
        except Exception as error:
            told = str(error) if isinstance(error, OSError) else explained(error)
            cause = in_page_words(told.replace(str(self._path), "The source"))
            if self.log:
                with suppress(OSError, InputError):
                    self.log.note_feed(before.at, before.present, "the source cannot be read")
            problem = f"Not up to date: the source has changed and cannot be read. {cause}"
            return self._shown._replace(problem=problem)
        if listed.at == before.at and listed.fed_at and before.fed_at:
            # An export that is written again with nothing newer is no sign of life.
            listed = replace(listed, fed_at=min(listed.fed_at, before.fed_at))
        return ShownWard(listed, datetime.now())
