"""Time and peak memory as a file grows tenfold, and `eval` against a sort: python -m benchmarks.scale

The model is tiny, so that all that is not the model shows. Exits 1 where a target is missed.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import spscore

TIME_RATIO, MEMORY_RATIO, SORTS = 11, 1.5, 20
FOREST_ROWS, FOREST_SECONDS = 30_000, 10
ROUNDS = 5
WORDS = ("a", "the", "cat", "dog", "bird", "man", "runs", "sleeps", "sings", "eats", "in", "on", "park", "red", "old")
LABELS = ("contradiction", "entailment", "neutral")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the larger file")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export_tiny_model(folder)
        (small_time, small_memory), (time_taken, memory) = (score(folder, count) for count in (rows // 10, rows))
        evaluating, ordering, sorting = eval_and_sorts(folder / "dump.parquet")
        fitting = cross_fitting(folder)
    print(f"eval: {evaluating:.3f} s; ordering the rows by confidence: {ordering:.3f} s")
    print(f"sorting the confidences without their rows: {sorting:.4f} s, or 1/{evaluating / sorting:.0f} of eval")
    ratios = {
        "time, for ten times the rows": (time_taken / small_time, TIME_RATIO),
        "peak memory, for ten times the rows": (memory / small_memory, MEMORY_RATIO),
        "eval, in orderings of its rows": (evaluating / ordering, SORTS),
        f"CPU seconds to cross-fit calib_c on {min(rows, FOREST_ROWS):,} rows": (fitting, FOREST_SECONDS),
    }
    for title, (ratio, target) in ratios.items():
        print(f"{title}: {ratio:.2f} (at most {target}){'' if ratio <= target else ' MISSED'}")
    return int(any(ratio > target for ratio, target in ratios.values()))


def export_tiny_model(folder: Path) -> None:
    # A child's peak memory starts at its parent's, so torch is kept out of this process.
    exporter = multiprocessing.get_context("spawn").Process(target=_export, args=[folder])
    exporter.start()
    exporter.join()


def _export(folder: Path) -> None:
    from tests import tiny

    spscore.export(tiny.checkpoint(folder / "checkpoint", num_hidden_layers=1), out=folder / "model")


def score(folder: Path, rows: int) -> tuple[float, float]:
    """Return the whole command's seconds and peak megabytes, on labelled rows with three rows per premise."""
    with (folder / "rows.jsonl").open("w") as file:
        for n in range(rows):
            row = {"premise": sentence(n // 3), "hypothesis": sentence(n * 7919), "label": LABELS[n % 3]}
            file.write(json.dumps(row) + "\n")
    command = ["score", "rows.jsonl", "--model", "model", "--out", "dump.parquet", "--quiet"]
    started = time.perf_counter()
    megabytes = peak_megabytes(["-m", "spscore", *command], folder)
    seconds = time.perf_counter() - started
    row_bytes = (folder / "dump.parquet").stat().st_size / rows
    print(f"{rows:,} rows: {seconds:.1f} s, {megabytes:.0f} MB, a dump of {row_bytes:.0f} bytes a row")
    return seconds, megabytes


def peak_megabytes(arguments: list[str], folder: Path) -> float:
    child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: python {' '.join(arguments)}")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def cross_fitting(folder: Path) -> float:
    """Return the CPU seconds that `calib_c` takes on a dump of `FOREST_ROWS` rows."""
    scored = spscore.score(
        folder / "rows.jsonl", model=folder / "model", limit=FOREST_ROWS, out=folder / "part.parquet"
    )
    started = time.process_time()
    spscore.eval(scored.out, method="calib_c")  # type: ignore[union-attr]
    return time.process_time() - started


def sentence(number: int) -> str:
    return " ".join(WORDS[number // len(WORDS) ** place % len(WORDS)] for place in range(5))


def eval_and_sorts(dump: Path) -> list[float]:
    """Median seconds, in turns: `eval` from the file, NumPy's argsort, and its sort."""
    confidence = spscore.eval(dump).table["conf_maxprob"].to_numpy()  # type: ignore[union-attr]
    jobs: list[Callable[[], object]] = [
        lambda: spscore.eval(dump),
        confidence.argsort,
        lambda: confidence.copy().sort(),
    ]
    rounds = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    sys.exit(main())
