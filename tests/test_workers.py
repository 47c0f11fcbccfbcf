"""Work that is spread over processes gives what one process gives, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from febris import InputError
from febris.io.workers import Workers, map_shards

JOBS = """
import os, time
from febris.display.console import warn
from febris.errors import InputError

def square(parent, number, power=2):
    time.sleep(0.01)
    print("stray") if os.getpid() != parent else None
    if number == -1:
        raise InputError("Row -1 is wrong.")
    if number == -2 and os.getpid() != parent:
        os.kill(os.getpid(), 9)
    if number == -3:
        warn(f"from {os.getpid()}")
    return number**power, os.getpid()
"""


@pytest.fixture
def square(tmp_path, monkeypatch):
    (tmp_path / "sharded_jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("FEBRIS_WORKERS", "3")
    return partial(__import__("sharded_jobs").square, os.getpid())


def until_helpers_work(job, then=(), each_shard=map_shards):
    """The results for 0, 1, 2... until both helpers have answered, and then for `then`."""
    workers, numbers = set(), []

    def shards():
        while len(workers) < 3 and len(numbers) < 3000:
            numbers.append(len(numbers))
            yield numbers[-1]
        yield from then

    for value, worker in each_shard(job, shards()):
        workers.add(worker)
        yield value, worker


def is_alive(process):
    try:
        return "State:\tZ" not in Path(f"/proc/{process}/status").read_text()
    except OSError:
        return False


def test_results_come_in_order_from_every_worker_and_the_helpers_end(square):
    values, workers = zip(*until_helpers_work(square), strict=True)
    assert values == tuple(number**2 for number in range(len(values)))
    assert len(set(workers)) == 3
    assert list(filter(is_alive, set(workers))) == [os.getpid()]


def test_a_second_job_goes_to_the_same_helpers(square):
    with Workers() as workers:
        _, first = zip(*until_helpers_work(square, each_shard=workers.map), strict=True)
        cube = partial(square, power=3)
        cubes, second = zip(*until_helpers_work(cube, each_shard=workers.map), strict=True)
    assert cubes == tuple(number**3 for number in range(len(cubes)))
    assert set(first) == set(second)
    assert list(filter(is_alive, set(second))) == [os.getpid()]


def test_an_error_comes_in_its_turn(square):
    values = []
    with pytest.raises(InputError, match="Row -1"):
        values.extend(value for value, _ in until_helpers_work(square, [7000, -1, 8000]))
    assert values[-1] == 7000**2


def test_the_shards_of_a_helper_that_dies_are_still_done(square):
    values = [value for value, _ in until_helpers_work(square, [-2] * 30)]
    assert values[-30:] == [4] * 30


def test_a_helpers_warning_reaches_the_standard_error_of_a_notebook(square, capsys):
    workers = [worker for value, worker in until_helpers_work(square, [-3] * 30)][-30:]
    assert set(workers) - {os.getpid()}
    told = capsys.readouterr().err.splitlines()
    assert sorted(told) == sorted(f"warning: from {worker}" for worker in workers)


def test_a_small_input_starts_no_process_and_a_local_function_needs_none(square, monkeypatch):
    started = []
    monkeypatch.setattr(subprocess, "Popen", lambda *given, **_: started.append(given))
    assert [value for value, _ in map_shards(square, range(4))] == [0, 1, 4, 9]
    assert list(map_shards(lambda number: -number, range(50))) == [-n for n in range(50)]
    assert started == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_helper_outlives_a_run_that_is_stopped(square, tmp_path, stop):
    script = (
        "import functools, itertools, os, sharded_jobs, signal\n"
        "from febris.io.workers import Workers, map_shards\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "job = functools.partial(sharded_jobs.square, os.getpid())\n"
        "for _, worker in map_shards(job, itertools.count()): print(worker, flush=True)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as run:
        helper = next(int(line) for line in run.stdout if int(line) != run.pid)
        run.send_signal(stop)
        run.stdout.read()
    deadline = time.monotonic() + 20
    while is_alive(helper) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(helper)


def test_a_wrong_number_of_workers_is_refused(monkeypatch):
    monkeypatch.setenv("FEBRIS_WORKERS", "two")
    with pytest.raises(InputError, match="FEBRIS_WORKERS"):
        list(map_shards(abs, [1]))
