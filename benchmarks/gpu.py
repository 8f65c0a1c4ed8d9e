"""The hardware tests, and spscore against PyTorch on one GPU: python -m benchmarks.gpu

The steps run in order of importance, and each prints its result as it ends. The first three test full batches and
time BERT-base in fp16. The models have random weights, so nothing is downloaded. Exits 1 where a step fails or a target
is missed.
"""

import argparse
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers

import spscore
from benchmarks import generated, machine
from benchmarks.contenders import peer, pytorch, spscore_run
from benchmarks.contenders.serving import Scores, Setup
from benchmarks.generated import Shape
from benchmarks.processes import ROOT
from benchmarks.results import Target
from benchmarks.run_benchmark import timed
from benchmarks.work import Row, calibrate_auto, write_rows
from spscore.engine.devices import cuda_failure
from spscore.engine.engine import Engine
from spscore.engine.sequences import Sequences, Tokens
from spscore.engine.sessions import available_cores
from spscore.store.bundle import open_bundle

SMALL, BASE = Shape("six layers", 6), Shape("BERT-base", 12)
READER, TRACED = Shape("QA", 6, "QuestionAnswering"), Shape("DeBERTa-v2", 4, family="deberta-v2")
PEER_SETTINGS = [(streams, tokens) for streams in (1, 2) for tokens in (16384, 65536)]
SHARE_IN_FP32 = 0.2
"""fp32 is several times slower, so it scores only the start of the file."""
SINGLE_EXAMPLES = 200


@dataclass(frozen=True)
class Tests:
    title: str
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Work:
    title: str
    shape: Shape
    make_rows: Callable[[int, random.Random], list[Row]]
    rows: int
    passes: int = 0
    least_ratio: float | None = None
    least_rate: float | None = None
    every_precision: bool = False
    """Whether fp32, tf32 and `auto` are timed as well as fp16."""


@dataclass(frozen=True)
class SingleExamples:
    title: str
    shape: Shape


Step = Tests | Work | SingleExamples
FULL_BATCHES = "tests/hardware/test_full_batches.py"
STEPS: dict[str, Step] = {
    "full-batch-tests": Tests("Tests of full batches and long inputs", (FULL_BATCHES,)),
    "plain": Work("128 tokens", BASE, generated.texts_of_128_tokens, 40_000, least_ratio=1.5, least_rate=10_000),
    "mcd": Work("MCD-30, 128 tokens", BASE, generated.texts_of_128_tokens, 600, passes=30, least_ratio=1),
    "other-tests": Tests("The other hardware tests", ("tests/hardware", f"--ignore={FULL_BATCHES}")),
    "short": Work("short pairs", SMALL, generated.short_pairs, 100_000, least_ratio=1.5, every_precision=True),
    "short-mcd": Work("MCD-30, short pairs", SMALL, generated.short_pairs, 5000, passes=30, least_ratio=1),
    "qa": Work("QA", READER, generated.questions, 3000, least_ratio=1.5),
    "precisions": Work("128 tokens", BASE, generated.texts_of_128_tokens, 20_000, every_precision=True),
    "traced": Work("traced, short pairs", TRACED, generated.short_pairs, 30_000, every_precision=True),
    "predictor": SingleExamples("One short pair at a time, in fp16", SMALL),
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=STEPS, help="the steps to run, in this order (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument("--no-tests", action="store_true", help="leave out the steps that are tests")
    given, started = parser.parse_args(argv), time.perf_counter()
    if not (given.rounds > 0 and 0 < given.scale < np.inf):
        parser.error("--rounds and --scale must be above 0")
    transformers.logging.disable_progress_bar()
    if failure := cuda_failure():
        parser.error(f"CUDA cannot be used: {failure}")
    # Without a CUDA build of torch there is no peer, and spscore is timed alone.
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "a GPU that torch cannot use"
    print(f"{gpu}; {machine.description()}; ONNX Runtime {onnxruntime.__version__}, torch {torch.__version__}")
    names = [name for name in given.work or STEPS if not (given.no_tests and isinstance(STEPS[name], Tests))]
    steps, failed = [STEPS[name] for name in names], []
    with tempfile.TemporaryDirectory() as folder:
        for number, name in enumerate(names):
            print(f"\n## {steps[number].title} (--work {name}, at {time.perf_counter() - started:.0f} s)\n", flush=True)
            try:
                passed = _run_step(steps[number], steps[number + 1 :], Path(folder), given.rounds, given.scale)
            except Exception:  # Time on a GPU is scarce, so one broken step must not cost the others.
                passed = False
                traceback.print_exc()
            failed += [] if passed else [name]
    verdict = f"These steps failed or missed a target: {' '.join(failed)}" if failed else "Every step passed"
    print(f"\n{verdict}. {time.perf_counter() - started:.0f} s in all.")
    return int(bool(failed))


def _run_step(step: Step, later: Sequence[Step], folder: Path, rounds: int, scale: float) -> bool:
    """Return whether the step passed. Models are exported beside the tests before them, and never beside a timing."""
    if isinstance(step, Tests):
        with _exporting([one.shape for one in takewhile(lambda one: not isinstance(one, Tests), later)], folder):
            workers = f"-n={max(2, available_cores() // 2)}"
            command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *step.arguments, workers, "--dist=loadgroup"]
            return subprocess.call(command, cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"}) == 0
    if not (folder / step.shape.name).exists():
        _export(step.shape, folder)
    if isinstance(step, SingleExamples):
        _single_examples(folder / step.shape.name)
        return True
    targets = _benchmark(replace(step, rows=max(50, round(step.rows * scale))), folder / step.shape.name, rounds)
    print("", *(f"- {target}" for target in targets), sep="\n", flush=True)
    return all(target.met for target in targets)


@contextmanager
def _exporting(shapes: Sequence[Shape], folder: Path) -> Iterator[None]:
    """Export in other processes while the block runs. A step whose model is then missing exports it itself."""
    missing = {shape for shape in shapes if not (folder / shape.name).exists()}
    spawn, threads = multiprocessing.get_context("spawn"), max(1, available_cores() // 5)
    with ProcessPoolExecutor(max(1, len(missing)), spawn, torch.set_num_threads, (threads,)) as pool:
        for shape in missing:
            pool.submit(_export, shape, folder)
        yield


def _export(shape: Shape, folder: Path) -> None:
    draft = Path(tempfile.mkdtemp(dir=folder))
    with generated.without_int8():
        generated.export_model(shape, draft)
    draft.rename(folder / shape.name)


def _benchmark(work: Work, folder: Path, rounds: int) -> list[Target]:
    generator, method = random.Random(0), "mcd" if work.passes else "maxprob"
    rows, spare = work.make_rows(work.rows, generator), work.make_rows(max(128, work.rows // 4), generator)
    whole, other = write_rows(folder / "whole.jsonl", rows), write_rows(folder / "other.jsonl", spare)
    start = write_rows(folder / "start.jsonl", rows[: round(SHARE_IN_FP32 * len(rows))])
    setup = Setup(str(folder), "fp16", method, work.passes, work.shape.answers_questions, "cuda", available_cores(), 1)

    def ours(file: Path, **changes: str) -> Callable[[], Scores]:
        return partial(spscore_run.load(replace(setup, **changes)), file, 0)

    runs, in_fp32, alone = {"spscore fp16": ours(whole)}, {}, {}
    # PyTorch's fp32 is the reference where there is a peer, and then ours is needed only where it is timed.
    if work.every_precision or not torch.cuda.is_available():
        in_fp32["spscore fp32"] = ours(start, precision="fp32")
    if work.every_precision:
        calibrate_auto(folder / "bundle", spare, "fp16", "cuda")
        runs |= {"spscore fp16, auto": ours(whole, method="auto"), "spscore tf32": ours(whole, precision="tf32")}
    if torch.cuda.is_available():
        model = pytorch.load_model(setup)
        streams, tokens = _tuned(setup, model, other)
        runs["PyTorch fp16"] = partial(peer.scorer(replace(setup, streams=streams), model), whole, tokens)
        in_fp32["PyTorch fp32"] = partial(
            pytorch.load(replace(setup, precision="fp32", streams=streams)), start, tokens
        )
        alone = dict(zip(("spscore fp16", "PyTorch fp16"), _models_alone(setup, model, other), strict=True))

    scores = {name: run() for name, run in (runs | in_fp32).items()}
    runs |= in_fp32 if work.every_precision else {}
    seconds = np.array([[timed(run) for run in runs.values()] for _ in range(rounds)])
    rates = {name: len(scores[name][0]) / seconds[:, number] for number, name in enumerate(runs)}
    exact = scores.get("PyTorch fp32") or scores["spscore fp32"]
    print(f"{work.rows:,} rows\n")
    print("| contender | rows/s (range) | model alone | same as fp32 | log-odds from fp32 |\n" + "| --- " * 5 + "|")
    for name, by_round in rates.items():
        same, error = _agreement(scores[name], exact)
        cells = (
            name,
            f"{np.median(by_round):,.0f} ({by_round.min():,.0f} to {by_round.max():,.0f})",
            f"{alone[name]:,.0f}" if name in alone else "",
            f"{same:.2%}",
            "" if "auto" in name else f"{error:.1e}",
        )
        print(f"| {' | '.join(cells)} |")
    torch.cuda.empty_cache()
    return list(_targets(work, {name: float(np.median(by_round)) for name, by_round in rates.items()}, scores))


def _tuned(setup: Setup, model: peer.Model, rows: Path) -> tuple[int, int]:
    """Return the peer's fastest streams and batch size. Each is tried twice, since a new shape may need a plan."""
    runs = {one: partial(peer.scorer(replace(setup, streams=one[0]), model), rows, one[1]) for one in PEER_SETTINGS}
    return min(runs, key=lambda one: min(timed(runs[one]) for _ in range(2)))


def _models_alone(setup: Setup, model: peer.Model, rows: Path) -> tuple[float, float]:
    """Return spscore's and the peer's best rows per second from tokens to logits, which shows the GPU's share."""
    texts = peer.Texts(setup)
    by_row = texts.read(rows.read_bytes().splitlines())[1]
    inputs = [window for windows in by_row for window in windows]
    sequences = Sequences.of([Tokens(np.array(one.ids), np.array(one.type_ids)) for one in inputs])
    ours = partial(Engine(open_bundle(setup.path("bundle")), "cuda", setup.precision).score, sequences, setup.passes)
    theirs = []
    for streams, tokens in PEER_SETTINGS:
        batches = [texts.padded([inputs[i] for i in batch]) for batch in peer.sorted_batches(sequences.lengths, tokens)]
        with ThreadPoolExecutor(streams) as pool:
            theirs += [timed(lambda: list(pool.map(model, batches))) for _ in range(2)]  # noqa: B023
    return len(by_row) / min(timed(ours) for _ in range(len(theirs))), len(by_row) / min(theirs)


def _agreement(got: Scores, exact: Scores) -> tuple[float, float]:
    """Return the share of equal predictions, and their mean change in log-odds: of two classes, the logits' gap."""
    count = min(len(got[0]), len(exact[0]))
    same = np.array(got[0][:count]) == np.array(exact[0][:count])
    ours, theirs = (np.clip(one[1][:count], 1e-12, 1 - 1e-12)[same] for one in (got, exact))
    return float(same.mean()), float(np.abs(np.log(ours / (1 - ours) * (1 - theirs) / theirs)).mean())


def _targets(work: Work, rates: dict[str, float], scores: dict[str, Scores]) -> Iterator[Target]:
    if work.least_rate:
        yield Target(f"{work.title}: fp16's rows per second", rates["spscore fp16"], work.least_rate)
    if work.least_ratio and "PyTorch fp16" in rates:
        yield Target(
            f"{work.title}: fp16 over PyTorch's", rates["spscore fp16"] / rates["PyTorch fp16"], work.least_ratio
        )
    if work.least_ratio and "PyTorch fp16" in rates and not work.passes:
        ours, theirs = (
            _agreement(scores[f"{tool} fp16"], scores["PyTorch fp32"])[1] for tool in ("spscore", "PyTorch")
        )
        yield Target(f"{work.title}: fp16's error over PyTorch's", ours / max(theirs, 1e-12), most=1.25)


def _single_examples(folder: Path) -> None:
    rows, bundle = generated.short_pairs(SINGLE_EXAMPLES, random.Random(1)), folder / "bundle"
    spscore.calibrate(rows, model=bundle, target_coverage=0.5, precision="fp16", device="cuda")
    contenders: dict[str, Callable[[Row], object]] = {"Predictor": spscore.Predictor(bundle, device="cuda").predict}
    if torch.cuda.is_available():
        setup = Setup(str(folder), "fp16", "maxprob", 0, False, "cuda", 1, 1)
        model, texts = pytorch.load_model(setup), peer.Texts(setup)
        contenders["PyTorch"] = lambda row: model(texts.padded(texts.encode([[row["premise"], row["hypothesis"]]])[0]))
    for name, predict in contenders.items():
        seconds = [timed(partial(predict, row)) for row in rows * 2][len(rows) :]
        print(f"- {name}: {1000 * statistics.median(seconds):.2f} ms", flush=True)


if __name__ == "__main__":
    sys.exit(main())
