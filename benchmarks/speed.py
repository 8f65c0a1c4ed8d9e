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
import torch

from benchmarks import machine
from benchmarks import work as works
from benchmarks.results import Target
from benchmarks.run_benchmark import race, timed
from spscore.engine.cuda_probe import cuda_failure


def main(argv: Sequence[str] | None = None) -> int:
    known = {work.name: work for work in (*works.PUBLIC, *works.GENERATED)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cpu", help="on CUDA, the peer is PyTorch (default: cpu)"
    )
    parser.add_argument("--work", nargs="+", choices=known, help="default: the public sets; on CUDA, the random ones")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--cache", type=Path, default=Path("artifacts/benchmark"), help="keeps the models and peers")
    given = parser.parse_args(argv)
    if not (given.rounds > 0 and 0 < given.scale < np.inf):
        parser.error("--rounds and --scale must be above 0")
    chosen = [known[name] for name in given.work or ()] or (works.GENERATED if given.device == "cuda" else works.PUBLIC)
    for path in (given.data / work.file for work in chosen if work.file):
        if not path.is_file():
            parser.error(f"{path} is missing; docs/benchmarks.md says where it is published")
    if given.device == "cuda" and (failure := cuda_failure()):
        parser.error(f"CUDA cannot be used: {failure}")
    if given.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} has no CUDA, and it is the peer. Install a CUDA build of it")

    print(machine.description(given.device))
    show_help = partial(subprocess.run, [sys.executable, "-m", "spscore", "--help"], capture_output=True, check=True)
    found = [Target("seconds for spscore --help", statistics.median(timed(show_help) for _ in range(10)), most=0.3)]
    print(f"- {found[0]}", flush=True)
    for work in chosen:
        rows, tuning_rows = (max(2, round(count * given.scale)) for count in (work.rows, work.tuning_rows))
        work = replace(work, rows=rows, tuning_rows=tuning_rows)
        found += race(work, given.data, given.cache.resolve(), given.device, given.rounds)
    return int(not all(target.met for target in found))


if __name__ == "__main__":
    sys.exit(main())
