"""ONNX Runtime with nothing around it, as the floor of `score` and of `Predictor`."""

import json
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from tokenizers import Tokenizer

from benchmarks.contenders.peer import sorted_batches

BATCH_TOKENS = 512


def score(file: str, model: str) -> list[np.ndarray]:
    """Load the bundle's fp32 graph, and run the file's texts in batches of similar lengths."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = ort.InferenceSession(Path(model, "model.onnx"), options, ["CPUExecutionProvider"])
    encoded = Tokenizer.from_file(f"{model}/tokenizer.json").encode_batch(list(_texts(file)))
    logits = []
    for batch in sorted_batches(list(map(len, encoded)), BATCH_TOKENS):
        rows = [encoded[row] for row in batch]
        for row in rows:
            row.pad(len(rows[0]))
        feed = {"input_ids": [row.ids for row in rows], "attention_mask": [row.attention_mask for row in rows]}
        logits += session.run(["logits"], {name: np.array(ids) for name, ids in feed.items()})
    return logits


def predict_each(file: str, model: str) -> None:
    for text in _texts(file):
        _predictor(model).predict(text)


def predict_together(file: str, model: str) -> None:
    _predictor(model).predict_many(_texts(file))


def replay(predict: str, file: str, model: str) -> None:
    """Make the calls to ONNX Runtime that the function `predict` makes, on the same sessions, and nothing else."""
    from concurrent.futures import ThreadPoolExecutor

    runs = _recorded_runs(predict, file, model)
    if predict == predict_each.__name__:
        for run in runs:
            run()
        return
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as streams:
        list(streams.map(lambda run: run(), runs))


@cache
def _recorded_runs(predict: str, file: str, model: str) -> list[Callable[[], object]]:
    from unittest.mock import patch

    runs, run = list[Callable[[], object]](), ort.InferenceSession.run

    def recording(*arguments: Any, **options: Any) -> object:
        runs.append(partial(run, *arguments, **options))
        return runs[-1]()

    _predictor(model)
    with patch.object(ort.InferenceSession, "run", recording):
        globals()[predict](file, model)
    assert runs, "Predictor did not call InferenceSession.run"
    return runs


@cache
def _predictor(model: str) -> Any:
    import spscore

    return spscore.Predictor(model)


def _texts(file: str) -> list[str]:
    return [json.loads(line)["text"] for line in Path(file).read_text().splitlines()]
