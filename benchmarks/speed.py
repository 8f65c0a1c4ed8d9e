"""spscore against length-sorted PyTorch fp32, in turns, on the same cores and rows.

Each side is timed from the file to the confidences, with its model loaded. Exits 1 if a target is missed.
"""

import argparse
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np

import spscore
from benchmarks import pytorch_peer
from benchmarks.ceiling import gemm_gflops
from spscore.arrays import Floats
from spscore.data.options import ReadOptions
from spscore.engine.devices import available_cores
from spscore.engine.engine import Engine
from spscore.estimators.catalog import estimators_named
from spscore.store.bundle import open_bundle
from spscore.store.journal import open_journal
from spscore.workflows.confidence import add_confidences
from spscore.workflows.options import RunOptions
from spscore.workflows.runner import Recording, Runner
from spscore.workflows.scoring import LocalWorkers, Scorer

NLI_MODEL, SNLI = "cross-encoder/nli-MiniLM2-L6-H768", "snli/snli_1.0_test.jsonl.gz"
QA_MODEL, SQUAD = "distilbert/distilbert-base-cased-distilled-squad", "squad1/dev-v1.1.part2.json"
HELP_SECONDS = 0.3
MOST_OUTSIDE_MODEL = 0.05

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Work:
    model: str
    file: str
    rows: int
    method: str
    target: float
    peer: type[pytorch_peer.Classifier | pytorch_peer.Reader] = pytorch_peer.Classifier
    tuning_rows: int = 256


WORK = {
    "plain": Work(NLI_MODEL, SNLI, 2000, "maxprob", 1.3),
    "mcd": Work(NLI_MODEL, SNLI, 128, "mcd", 1.8),
    "qa": Work(QA_MODEL, SQUAD, 500, "maxprob", 1.2, pytorch_peer.Reader, 64),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help=f"the folder that holds {SNLI}")
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for path in {arguments.data / WORK[name].file for name in arguments.work}:
        if not path.is_file():
            parser.error(f"{path} is missing; docs/benchmarks.md says where it is published")

    print(f"{processor()}, {available_cores()} cores, fp32 GEMM {gemm_gflops():.0f} GFLOP/s")
    start_up = statistics.median(timed(show_help)[0] for _ in range(10))
    met = [start_up < HELP_SECONDS]
    print(f"spscore --help: {start_up:.3f} s (target: under {HELP_SECONDS})")
    with tempfile.TemporaryDirectory() as folder:
        bundles: dict[str, Path] = {}
        for name in arguments.work:
            work = WORK[name]
            if work.model not in bundles:
                bundles[work.model] = spscore.export(work.model, out=Path(folder) / name)
            met.append(compare(name, work, bundles[work.model], arguments.data / work.file, arguments.rounds))
    return 0 if all(met) else 1


def compare(name: str, work: Work, bundle: Path, path: Path, rounds: int) -> bool:
    runner = Runner(open_bundle(bundle), RunOptions(device="cpu"))
    passes = runner.passes(estimators_named([work.method]))
    peer = work.peer(work.model)
    peer.passes = min(passes, 2)
    tune = partial(peer.confidences, path, min(work.rows, work.tuning_rows))
    tune(pytorch_peer.BATCH_SIZES[0])
    batch_size = min(pytorch_peer.BATCH_SIZES, key=lambda size: timed(partial(tune, size))[0])
    peer.passes = passes
    score(runner, path, 8, work.method)

    ours, theirs, outside = [], [], []
    for _ in range(rounds):
        with model_clock() as in_model:
            seconds, our_confidence = timed(partial(score, runner, path, work.rows, work.method))
        ours.append(work.rows / seconds)
        outside.append(1 - sum(in_model) / seconds)
        seconds, their_confidence = timed(partial(peer.confidences, path, work.rows, batch_size))
        theirs.append(work.rows / seconds)
    ratio, overhead = statistics.median(ours) / statistics.median(theirs), statistics.median(outside)
    print(f"{name}, {work.rows:,} rows: spscore {rate(ours)}, PyTorch {rate(theirs)} in batches of {batch_size}")
    print(f"  {ratio:.2f} times PyTorch (target: {work.target}, {'met' if ratio >= work.target else 'MISSED'})")
    print(f"  {overhead:.1%} of the time reading, tokenising and decoding (target: under {MOST_OUTSIDE_MODEL:.0%})")
    if their_confidence is not None:
        print(f"  confidences differ by {np.abs(our_confidence - their_confidence).mean():.1e} on average")
    sys.stdout.flush()
    return ratio >= work.target and overhead < MOST_OUTSIDE_MODEL


@contextmanager
def model_clock() -> Iterator[list[float]]:
    """Collects the seconds that the engine takes."""
    spans, run = [], Engine._run

    def clocked(*arguments: Any) -> Any:
        seconds, outputs = timed(partial(run, *arguments))
        spans.append(seconds)
        return outputs

    with patch.object(Engine, "_run", clocked):
        yield spans


def score(runner: Runner, path: Path, rows: int, method: str) -> Floats:
    estimators = estimators_named([method])
    with ExitStack() as resources:
        scorer = Scorer(runner, resources.enter_context(open_journal(None)), LocalWorkers())
        dataset = runner.read(path, ReadOptions(limit=rows), resources)
        dump = scorer.score(dataset, Recording(runner.passes(estimators))).whole()
    return add_confidences(dump, estimators, {}).array(f"conf_{method}")


def timed(job: Callable[[], Outcome]) -> tuple[float, Outcome]:
    started = time.perf_counter()
    result = job()
    return time.perf_counter() - started, result


def show_help() -> None:
    subprocess.run([sys.executable, "-m", "spscore", "--help"], stdout=subprocess.DEVNULL, check=True)


def rate(rates: list[float]) -> str:
    return f"{statistics.median(rates):.3g} rows/s ({min(rates):.3g} to {max(rates):.3g})"


def processor() -> str:
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", info)
    features = [flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16") if f" {flag} " in info]
    return f"{name[1]} ({', '.join(features)})" if name else platform.processor()


if __name__ == "__main__":
    sys.exit(main())
