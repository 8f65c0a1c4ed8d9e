"""spscore against its peers, in turns, on the same cores and rows. Exits 1 if a target is missed.

Each is timed from the file to the confidences, with its model loaded.
"""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import gpu, machine
from benchmarks import work as works
from benchmarks.results import Target
from benchmarks.run_benchmark import run_benchmark, timed


def main(argv: Sequence[str] | None = None) -> int:
    known = {work.name: work for work in works.PUBLIC}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cpu", help="cuda runs benchmarks.gpu instead (default: cpu)"
    )
    parser.add_argument("--work", nargs="+", choices=known, help="default: all")
    parser.add_argument("--rounds", type=int, default=2, help="runs of each contender (default: 2)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--cache", type=Path, default=Path("artifacts/benchmark"), help="keeps the models and peers")
    given = parser.parse_args(argv)
    if not (given.rounds > 0 and 0 < given.scale < np.inf):
        parser.error("--rounds and --scale must be above 0")
    if given.device == "cuda":
        return gpu.main(["--no-tests", f"--rounds={given.rounds}", f"--scale={given.scale}"])
    chosen = [known[name] for name in given.work or known]
    for path in (given.data / work.file for work in chosen):
        if not path.is_file():
            parser.error(f"{path} is missing; docs/measurements/estimators.md says where it is published")

    print(machine.description())
    show_help = partial(subprocess.run, [sys.executable, "-m", "spscore", "--help"], capture_output=True, check=True)
    found = [Target("seconds for spscore --help", statistics.median(timed(show_help) for _ in range(10)), most=0.3)]
    print(f"- {found[0]}", flush=True)
    for work in chosen:
        rows, tuning_rows = (max(2, round(count * given.scale)) for count in (work.rows, work.tuning_rows))
        work = replace(work, rows=rows, tuning_rows=tuning_rows)
        found += run_benchmark(work, given.data, given.cache.resolve(), given.rounds)
    return int(not all(target.met for target in found))


if __name__ == "__main__":
    sys.exit(main())
