"""The CPU time that a run on CUDA spends outside the model: python -m benchmarks.host

The model is replaced by stored random logits, so no GPU is needed. What is left bounds the rate of any GPU. It is
compared with just reading and tokenising the rows. Exits 1 where a target is missed.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from tokenizers import Tokenizer

import spscore
from benchmarks import generated, machine
from benchmarks.generated import Shape
from benchmarks.results import Target
from benchmarks.work import write_rows
from spscore.arrays import Floats32, Ints
from spscore.engine.batching import ROWS_INPUT
from spscore.engine.engine import LoadedGraphs, RunBatch
from spscore.store.bundle import TOKENIZER, Graph

CLASSIFIER, READER = Shape("classifier", 1), Shape("reader", 1, "QuestionAnswering")
CASES = (
    ("short pairs", CLASSIFIER, generated.short_pairs, 100_000, "maxprob", 1.3),
    ("short pairs, MCD-30", CLASSIFIER, generated.short_pairs, 100_000, "mcd", 2),
    ("QA", READER, generated.questions, 10_000, "maxprob", None),
    ("QA, MCD-30", READER, generated.questions, 500, "mcd", 3),
)
LOGITS = np.random.default_rng(0).normal(0, 3, (2, 2**20)).astype(np.float32)
LINES_AT_ONCE = 8192


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each case (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    given, targets = parser.parse_args(), []
    print(machine.description(), "", sep="\n")
    print("| work | reading and tokenising, µs per row | `score`, µs per row | ratio |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as name:
        for shape in (CLASSIFIER, READER):
            generated.export_model(shape, Path(name, shape.name))
        for title, shape, make_rows, count, method, most in CASES:
            folder, count = Path(name, shape.name), max(1, round(count * given.scale))
            file = write_rows(folder / "rows.jsonl", make_rows(count, random.Random(0)))
            jobs = (
                partial(_read_and_tokenise, file, folder / "bundle"),
                partial(_score, file, folder / "bundle", method),
            )
            rounds = [[1e6 * _cpu_seconds(job) / count for job in jobs] for _ in range(given.rounds)]
            floor, whole = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {title} | {floor:,.0f} | {whole:,.0f} | {whole / floor:.2f} |", flush=True)
            targets += [Target(f"{title}, over reading and tokenising", whole / floor, most=most)] if most else []
    print("", *(f"- {target}" for target in targets), sep="\n")
    return int(not all(target.met for target in targets))


def _read_and_tokenise(file: Path, bundle: Path) -> None:
    tokenizer, lines = Tokenizer.from_file(str(bundle / TOKENIZER)), file.read_bytes().splitlines()
    for start in range(0, len(lines), LINES_AT_ONCE):
        pairs = [tuple(json.loads(line).values())[:2] for line in lines[start : start + LINES_AT_ONCE]]
        _ = [encoding.ids for encoding in tokenizer.encode_batch_fast(pairs)]


def _score(file: Path, bundle: Path, method: str) -> None:
    """Run all of `score`, from opening the bundle to the written dump and its measures."""
    with patch("spscore.engine.devices.cuda_failure", lambda gpu: None), patch.object(LoadedGraphs, "get", _no_model):
        spscore.score(
            file, model=bundle, method=method, device="cuda", precision="fp16", out=file.with_suffix(".parquet")
        )


def _no_model(self: LoadedGraphs, graph: Graph, *_: object) -> RunBatch:
    def run(inputs: dict[str, Ints]) -> list[Floats32]:
        rows, tokens = len(inputs.get(ROWS_INPUT, inputs["input_ids"])), inputs["input_ids"].shape[1]
        width = tokens if len(graph.outputs) == 2 else len(generated.LABELS)
        return [logits[: rows * width].reshape(rows, width) for logits in LOGITS[: len(graph.outputs)]]

    return run


def _cpu_seconds(job: Callable[[], object]) -> float:
    started = time.process_time()
    job()
    return time.process_time() - started


if __name__ == "__main__":
    sys.exit(main())
