"""Whole commands, timed beside a checkout of another commit, on the same inputs and cap on memory.

    git worktree add ../earlier COMMIT
    python -m benchmarks.against ../earlier

Each checkout prepares its own cohort and barely trains its own model. Run nothing else meanwhile.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.__main__ import machine
from benchmarks.capped import MEMORY_CAP
from benchmarks.laboratory_exports import write_large_export
from benchmarks.prepare import DEMO, replicate
from benchmarks.tables import table

HERE = Path(__file__).parents[1]
# By name, the words after `febris sepsis`.
COMMANDS = {
    "prepare": "prepare ../many.parquet --out cohort",
    "prepare-mimic": "prepare ../mimic --out mimic-cohort",
    "recommend": "recommend ../many.parquet --json",
    "recommend-model": "recommend ../many.parquet --json --model model",
    "replay": "replay ../some.parquet --json",
    "evaluate": "evaluate cohort --out report",
    "evaluate-model": "evaluate cohort --model model --out report",
    "antibiogram": "antibiogram ../many.parquet --out rates.json",
    "antibiogram-export": "antibiogram ../export.csv --out export-rates.json",
    "one-patient": "recommend ../one.csv",
}
_BY_DEFAULT = [name for name in COMMANDS if name != "evaluate-model"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of every process


def checkout_at(text: str) -> Path:
    if not (Path(text) / "src" / "febris").is_dir():
        raise argparse.ArgumentTypeError(f"{text} has no src/febris")
    return Path(text).resolve()


def environment_of(checkout: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(checkout / "src")}


def cost_of(checkout: Path, folder: Path, words: str) -> Cost:
    # JAX reserves more address space than the cap, and uses little of it.
    cap = resource.RLIM_INFINITY if "model" in words or "evaluate" in words else MEMORY_CAP
    before, start = os.times(), time.perf_counter()
    run = subprocess.run(
        [sys.executable, "-m", "febris", "sepsis", *words.split()],
        cwd=folder,
        env=environment_of(checkout),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
    )
    if run.returncode:
        sys.exit(f"{checkout}: febris sepsis {words}\n{run.stderr.decode()[-2000:]}")
    seconds, after = time.perf_counter() - start, os.times()
    return Cost(seconds, sum(after[2:4]) - sum(before[2:4]))


def compare(
    other: Path,
    names: list[str],
    runs: int,
    patients: int,
    copies: int,
    results: int,
    scratch: Path,
) -> str:
    sizes = {"many.parquet": patients, "some.parquet": max(patients // 8, 1), "one.csv": 1}
    for file, size in sizes.items():
        cost_of(other, scratch, f"simulate --world hospital --patients {size} --out {file}")
    inputs = f"{patients:,} simulated patients, {sizes['some.parquet']:,} for replay"
    if "prepare-mimic" in names:
        inputs += f"; {replicate(scratch / 'mimic', copies):,} chart rows of the MIMIC-IV demo"
    if "antibiogram-export" in names:
        written = write_large_export(scratch / "export.csv", results)
        inputs += f"; a simulated laboratory export of {written:,} rows"
    sides = [(other, scratch / "other"), (HERE, scratch / "here")]
    for checkout, folder in sides:
        folder.mkdir()
        if any("model" in name for name in names):
            cost_of(checkout, folder, "prepare ../some.parquet --out small")
            cost_of(checkout, folder, "train small --out model --epochs 1")
        if "prepare" not in names and any("evaluate" in name for name in names):
            cost_of(checkout, folder, COMMANDS["prepare"])
    rows = []
    for name, words in ((name, one) for name, one in COMMANDS.items() if name in names):
        turns = [[cost_of(*side, words) for side in sides] for _ in range(runs)]
        then, now = map(min, zip(*turns, strict=True))
        times = (then.seconds, now.seconds, then.seconds / now.seconds)
        rows.append([name, *(f"{one:.2f}" for one in (*times, then.cpu_seconds, now.cpu_seconds))])
        print(*rows[-1], file=sys.stderr)
    header = ["command", "other, s", "here, s", "times faster", "other, CPU s", "here, CPU s"]
    return f"{machine()}\n\nBeside {other}: {inputs}.\n\n{table(header, rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against", description=__doc__)
    parser.add_argument(
        "checkout", type=checkout_at, help="a folder with another commit's src/febris"
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(COMMANDS)}")
    parser.add_argument("--patients", type=int, default=2000, help="simulated (%(default)s)")
    parser.add_argument("--copies", type=int, default=11, help="of the demo; 110 is 74M chart rows")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the export (%(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="to take the best of (%(default)s)")
    options = parser.parse_args()
    if unknown := set(options.names) - set(COMMANDS):
        parser.error(f"no command {', '.join(sorted(unknown))}")
    names = options.names or [n for n in _BY_DEFAULT if DEMO.is_dir() or "mimic" not in n]
    with tempfile.TemporaryDirectory() as scratch:
        other = options.checkout
        sizes = options.patients, options.copies, options.rows
        print(compare(other, names, options.runs, *sizes, Path(scratch)))


if __name__ == "__main__":
    main()
