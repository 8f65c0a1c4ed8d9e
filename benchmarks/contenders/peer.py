"""What the peers share: reading, tokenising, batches sorted by length on several streams, and decoding."""

import json
import re
import string
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from benchmarks.contenders.serving import Scores, Setup

Inputs = dict[str, NDArray[np.int64]]
Model = Callable[[Inputs], Sequence[NDArray[Any]]]
"""Gives the logits of the plain pass and of any dropout passes; or those of a span's start and end."""

WINDOW, OVERLAP, LONGEST_ANSWER, CANDIDATES = 384, 128, 30, 20
CHUNK_ROWS = 8192


class Texts:
    def __init__(self, setup: Setup) -> None:
        self.config = json.loads(setup.path("checkpoint/config.json").read_bytes())
        self._tokenizer = Tokenizer.from_file(str(setup.path("checkpoint/tokenizer.json")))
        self._tokenizer.no_padding()
        # Only the search for an answer needs the tokens' offsets, which take time.
        self._encode = self._tokenizer.encode_batch if setup.answers_questions else self._tokenizer.encode_batch_fast
        if setup.answers_questions:
            self._tokenizer.enable_truncation(WINDOW, stride=OVERLAP, strategy="only_second")
        else:
            self._tokenizer.enable_truncation(512)

    def read(self, lines: Sequence[bytes]) -> tuple[list[list[str]], list[list[Encoding]]]:
        """Each row's texts, and its model inputs."""
        records = map(json.loads, lines)
        rows = [[text for name, text in record.items() if name not in ("label", "answers")] for record in records]
        return rows, self.encode(rows)

    def encode(self, rows: Sequence[Sequence[str]]) -> list[list[Encoding]]:
        encodings = self._encode([tuple(row) if len(row) > 1 else row[0] for row in rows])
        return [[first, *first.overflowing] for first in encodings]

    def padded(self, batch: Sequence[Encoding]) -> Inputs:
        lengths = np.array([len(one) for one in batch])
        real = np.arange(lengths.max()) < lengths[:, None]

        def stacked(name: str, fill: int) -> NDArray[np.int64]:
            array = np.full(real.shape, fill, np.int64)
            array[real] = np.fromiter(chain.from_iterable(map(attrgetter(name), batch)), np.int64)
            return array

        inputs = {"input_ids": stacked("ids", self.config["pad_token_id"])}
        inputs["attention_mask"] = real.astype(np.int64)
        return inputs | (
            {"token_type_ids": stacked("type_ids", 0)} if self.config.get("type_vocab_size", 0) > 1 else {}
        )


def scorer(setup: Setup, model: Model) -> Callable[[Path, int], Scores]:
    """Three chunks are under way at once, so that the model need not wait for tokenising or decoding."""
    texts, streams, chunks = Texts(setup), ThreadPoolExecutor(setup.streams), ThreadPoolExecutor(3)

    def score_chunk(lines: Sequence[bytes], batch_tokens: int) -> list[tuple[str, float]]:
        rows, by_row = texts.read(lines)
        inputs = [window for windows in by_row for window in windows]
        batches = list(sorted_batches([len(one) for one in inputs], batch_tokens))
        padded = (texts.padded([inputs[i] for i in batch]) for batch in batches)
        by_number = {}
        for batch, logits in zip(batches, streams.map(lambda one: np.stack(model(one), -1), padded), strict=True):
            by_number.update(zip(batch, logits, strict=True))
        outputs = (by_number[i] for i in range(len(inputs)))
        if not setup.answers_questions:
            return _labels(np.stack(list(outputs), 1), texts.config["id2label"])
        return [
            _answer(row[1], [(w, next(outputs)) for w in windows]) for row, windows in zip(rows, by_row, strict=True)
        ]

    def score(file: Path, batch_tokens: int) -> Scores:
        lines = file.read_bytes().splitlines()
        parts = chunks.map(
            lambda at: score_chunk(lines[at : at + CHUNK_ROWS], batch_tokens), range(0, len(lines), CHUNK_ROWS)
        )
        predictions, confidences = zip(*chain.from_iterable(parts), strict=True)
        return list(predictions), list(confidences)

    return score


def sorted_batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
    while order:
        size = max(1, tokens // lengths[order[0]])
        yield order[:size]
        del order[:size]


def _softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=0))
    return weights / weights.sum(axis=0)


def _labels(logits: NDArray[Any], names: dict[str, str]) -> list[tuple[str, float]]:
    """Takes [classes, rows, passes]. The first pass has no dropout and predicts, and any others give the confidence."""
    probabilities = _softmax(logits)
    best = probabilities[..., 0].argmax(axis=0)
    confidences = probabilities[best, np.arange(len(best)), min(1, logits.shape[-1] - 1) :].mean(axis=1)
    return list(zip([names[str(number)] for number in best.tolist()], confidences.tolist(), strict=True))


def _answer(passage: str, windows: Sequence[tuple[Encoding, NDArray[Any]]]) -> tuple[str, float]:
    spans = []
    for window, logits in windows:
        own, offsets = np.flatnonzero(np.array(window.sequence_ids) == 1), window.offsets
        reach = own[None, :] - own[:, None]
        scores = np.where((reach >= 0) & (reach < LONGEST_ANSWER), logits[own, :1] + logits[own, 1], -np.inf).ravel()
        for best in np.argpartition(-scores, min(4 * CANDIDATES, len(scores) - 1))[: 4 * CANDIDATES]:
            first, last = own[list(divmod(best, len(own)))]
            spans.append((scores[best], passage[offsets[first][0] : offsets[last][1]]))
    distinct: dict[str, tuple[float, str]] = {}
    for span in sorted(spans, reverse=True):
        bare = re.sub(r"\b(a|an|the)\b", " ", span[1].lower().translate(str.maketrans("", "", string.punctuation)))
        distinct.setdefault(" ".join(bare.split()), span)
    best_scores, answers = zip(*[span for key, span in distinct.items() if key][:CANDIDATES], strict=True)
    return answers[0], float(_softmax(np.array(best_scores))[0])
