"""One job over many shards of patients, on every core, with the results in order.

This process works too, and helper processes join it once they have started. They are fresh
interpreters, since a fork is not safe beside JAX or DuckDB, and `multiprocessing` would run the
user's script again. Shards and results pass through pipes, never through a file.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from io import StringIO
from itertools import chain, islice
from typing import Any, TypeVar

from febris.errors import InputError

Shard = TypeVar("Shard")
Result = TypeVar("Result")
# Sends a helper a pickled job and shards, and waits for their results.
Ask = Callable[[bytes, list[Any]], list[Any]]

_MOST_BY_DEFAULT = 8  # Each takes memory, and one process reads and writes for them all.
_FEW_SHARDS = 4  # A helper would still be starting when these were done.
_AHEAD = 5  # shards in memory for each worker
_PIPE_BYTES = 2**20


def worker_count() -> int:
    """`FEBRIS_WORKERS`, or else the cores that this process may use."""
    if not (setting := os.environ.get("FEBRIS_WORKERS")):
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        return min(cores or 1, _MOST_BY_DEFAULT)
    if not setting.isdecimal() or not 1 <= int(setting) <= 256:
        raise InputError(f"FEBRIS_WORKERS is {setting!r}, and must be a number from 1 to 256.")
    return int(setting)


def map_shards(job: Callable[[Shard], Result], shards: Iterable[Shard]) -> Iterator[Result]:
    """`Workers.map`, for a command that has only one job."""
    with Workers() as workers:
        yield from workers.map(job, shards)


class Workers(ExitStack):
    """The helpers start when a job first needs them, and end however the block does."""

    def __init__(self) -> None:
        super().__init__()
        self._count, self._own = worker_count(), threading.local()
        self._threads: ThreadPoolExecutor | None = None  # Each talks to one helper.

    def map(self, job: Callable[[Shard], Result], shards: Iterable[Shard]) -> Iterator[Result]:
        """As `map`. The job may warn, must change nothing, and should be picklable.

        A shard that fails in a helper is done again here, so errors are those of `map` too.
        """
        shards, threads = iter(shards), None
        first = list(islice(shards, _FEW_SHARDS + 1))
        if self._count > 1 and len(first) > _FEW_SHARDS:
            with suppress(pickle.PicklingError, AttributeError, TypeError, OSError):
                pickled_job = pickle.dumps(job)
                threads = self._threads = self._threads or self._started(pickled_job)
        if threads is None:
            yield from map(job, chain(first, shards))
            return
        window = deque[tuple[Shard, Future[Result]]]()
        for shard in chain(first, shards):
            window.append((shard, threads.submit(self._in_helper, pickled_job, shard)))
            if len(window) >= _AHEAD * self._count:
                yield _next_result(job, window)
        while window:
            yield _next_result(job, window)

    def _started(self, first_job: bytes) -> ThreadPoolExecutor:
        idle = [self.enter_context(helper_process()) for _ in range(self._count - 1)]

        def connect() -> None:
            """No shard is sent, and waited for, until the helper has loaded the job's code."""
            self._own.ask = idle.pop()
            with suppress(Exception):  # Its shards will then fail, and be done here.
                self._own.ask(first_job, [])

        threads = ThreadPoolExecutor(len(idle), initializer=connect)
        self.callback(threads.shutdown, wait=False, cancel_futures=True)
        return threads

    def _in_helper(self, pickled_job: bytes, shard: object) -> Any:
        return self._own.ask(pickled_job, [shard])[0]


def _next_result(
    job: Callable[[Shard], Result], window: deque[tuple[Shard, Future[Result]]]
) -> Result:
    """Rather than wait for it, do the shards that no helper has begun."""
    for place, (shard, future) in enumerate(list(window)):
        if window[0][1].done():
            break
        if future.cancel():
            window[place] = shard, (own := Future[Result]())
            try:
                own.set_result(job(shard))
            except Exception as error:  # It is raised below, in its turn.
                own.set_exception(error)
    shard, future = window.popleft()
    return job(shard) if future.exception() else future.result()


@contextmanager
def helper_process() -> Iterator[Ask]:
    helper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "FEBRIS_WORKERS": "1"},
        start_new_session=True,  # Ctrl+C is for this process, which then ends the helpers.
        pipesize=_PIPE_BYTES,
    )
    sent = None

    def ask(pickled_job: bytes, shards: list[Any]) -> list[Any]:
        nonlocal sent
        assert helper.stdin and helper.stdout
        news = None if pickled_job is sent else pickled_job
        helper.stdin.write(pickle.dumps((news, shards), protocol=5))
        helper.stdin.flush()
        sent, (results, warnings) = pickled_job, pickle.load(helper.stdout)
        sys.stderr.write(warnings)  # A notebook would not show the helper's own standard error.
        return list(results)

    try:
        yield ask
    finally:
        helper.kill()
        with suppress(BrokenPipeError):  # Closing its input flushes it.
            helper.__exit__(None, None, None)


def _serve() -> None:
    """A helper's life. It ends when its input does, as when its parent is killed."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library's stray print must not enter a reply.
    gc.set_threshold(100_000)  # Collecting at the usual rate takes a tenth of a long run.
    with suppress(Exception):  # The parent does the shard again, and reports the error.
        while True:
            news, shards = pickle.load(requests)
            if news:
                job = pickle.loads(news)
            with redirect_stderr(StringIO()) as warnings:
                results = list(map(job, shards))
            pickle.dump((results, warnings.getvalue()), replies, protocol=5)
            replies.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
