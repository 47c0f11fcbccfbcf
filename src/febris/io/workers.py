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
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from typing import Any, TypeVar

from febris.errors import InputError

Shard = TypeVar("Shard")
Result = TypeVar("Result")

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
    """As `map`. The job must print nothing and change nothing, and should be picklable.

    A shard that fails in a helper is done again here, so errors are those of `map` too.
    """
    workers, shards = worker_count(), iter(shards)
    first = list(islice(shards, _FEW_SHARDS + 1))
    if workers == 1 or len(first) <= _FEW_SHARDS:
        yield from map(job, chain(first, shards))
        return
    with _helpers(job, workers - 1) as submit:
        window = deque[tuple[Shard, Future[Result]]]()
        for shard in chain(first, shards):
            window.append((shard, submit(shard)))
            if len(window) >= _AHEAD * workers:
                yield _next_result(job, window)
        while window:
            yield _next_result(job, window)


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
def _helpers(job: Callable[[Any], Any], count: int) -> Iterator[Callable[[Any], Future[Any]]]:
    """Gives the function that submits a shard. However the block ends, the helpers end with it."""
    own = threading.local()

    def connect() -> None:
        own.exchange = idle.pop()
        with suppress(Exception):  # Its shards will then fail, and be done here.
            own.exchange(pickled_job)

    with ExitStack() as stack:
        try:
            pickled_job = pickle.dumps(job)
            idle = [stack.enter_context(helper_process()) for _ in range(count)]
        except (pickle.PicklingError, AttributeError, TypeError, OSError):
            yield lambda _: Future()  # Nobody begins it.
            return
        threads = ThreadPoolExecutor(count, initializer=connect)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        yield lambda shard: threads.submit(lambda: own.exchange(pickle.dumps(shard, protocol=5)))


@contextmanager
def helper_process() -> Iterator[Callable[[bytes], Any]]:
    """Gives the function that sends it a pickle and waits: first the job, and then each shard."""
    helper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "FEBRIS_WORKERS": "1"},
        start_new_session=True,  # Ctrl+C is for this process, which then ends the helpers.
        pipesize=_PIPE_BYTES,
    )

    def exchange(message: bytes) -> Any:
        assert helper.stdin and helper.stdout
        helper.stdin.write(message)
        helper.stdin.flush()
        return pickle.load(helper.stdout)

    try:
        yield exchange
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
        job, result = pickle.load(requests), None
        while True:
            pickle.dump(result, replies, protocol=5)
            replies.flush()
            result = job(pickle.load(requests))
    os._exit(0)


if __name__ == "__main__":
    _serve()
