"""Running the model over a chunk's windows, without ever holding the outputs for all of a very long passage."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spscore.arrays import Floats32, Ints
from spscore.engine.engine import Outputs
from spscore.tasks.extractive_qa.answers import normalised_column
from spscore.tasks.extractive_qa.search import CANDIDATES, SpanSearch
from spscore.tasks.extractive_qa.windows import Windows
from spscore.tasks.model import Model

LONG_TOKENS = 65_536
"""A question with more tokens than this in its windows is run in blocks."""
BLOCK_TOKENS = 16_384


class _Answer(NamedTuple):
    score: float
    text: str
    window: int


def run_windows(windows: Windows, model: Model) -> tuple[Windows, Outputs]:
    """Return the windows that the search needs, and the model's outputs for them."""
    is_long = np.bincount(windows.question, windows.length) > LONG_TOKENS
    if not is_long.any():
        return windows, model.score(windows.sequences, windows.question)
    # Each long question is a part of its own, and so is each run of other questions.
    firsts = np.flatnonzero(is_long | np.append(True, is_long[:-1]))
    parts: list[tuple[Ints, Outputs]] = []
    for question, (start, stop) in zip(firsts, pairwise([*windows.question.searchsorted(firsts), None]), strict=True):
        numbers = np.arange(len(windows.question))[start:stop]
        if is_long[question]:
            parts += _deciding_windows(windows, numbers, model)
        else:
            parts.append((numbers, _run(windows.take(numbers), windows, model)))
    kept, outputs = zip(*parts, strict=True)
    return windows.take(np.concatenate(kept)), _joined(outputs)


def _deciding_windows(windows: Windows, numbers: Ints, model: Model) -> list[tuple[Ints, Outputs]]:
    """Run one question's windows, and keep those from which a search gets the same answers as from all.

    They are the first, and for each pass those with its best answers and the one that scores the empty answer.
    """
    passes = 1 + model.run.passes
    best: list[list[_Answer]] = [[] for _ in range(passes)]
    least, where_least = np.full(passes, np.inf), np.zeros(passes, np.int64)
    kept: dict[int, Outputs] = {}
    blocks = windows.length[numbers].cumsum() // BLOCK_TOKENS
    for block in np.split(numbers, np.flatnonzero(np.diff(blocks)) + 1):
        part = windows.take(block)
        outputs = _run(part, windows, model)
        logits = outputs.logits[:, None]
        logits = logits if outputs.samples is None else np.concatenate([logits, outputs.samples], axis=1)
        best = [_best_of([*old, *new]) for old, new in zip(best, _answers(part, block, logits), strict=True)]
        empty = logits[part.sequences.offsets[:-1]].sum(axis=-1)
        where_least = np.where(empty.min(axis=0) < least, block[empty.argmin(axis=0)], where_least)
        least = np.minimum(least, empty.min(axis=0))
        needed = {int(numbers[0]), *where_least.tolist(), *(answer.window for answers in best for answer in answers)}
        kept = {n: kept[n] if n in kept else _of_window(outputs, part, n - block[0]) for n in sorted(needed)}
    return [(np.array([number]), outputs) for number, outputs in kept.items()]


def _run(part: Windows, whole: Windows, model: Model) -> Outputs:
    return model.score(part.sequences, part.question, share=part.length.sum() / whole.length.sum())


def _answers(part: Windows, numbers: Ints, logits: Floats32) -> Iterator[list[_Answer]]:
    """Yield each pass's best answers. `logits` is [tokens, passes, 2]."""
    search = SpanSearch(part, empty_answer=False)
    for number in range(logits.shape[1]):
        answers = search.best(logits[:, number])
        found = np.isfinite(answers.scores)
        spans, scores = answers.spans[found], answers.scores[found]
        texts = normalised_column(search.cut(spans)[0]).to_pylist()
        yield list(map(_Answer, scores.tolist(), texts, numbers[search.windows_holding(spans)].tolist()))


def _best_of(answers: Sequence[_Answer]) -> list[_Answer]:
    """Like the search, keep each text at its best score, and the earliest among equals."""
    distinct: dict[str, _Answer] = {}
    for answer in sorted(answers, key=lambda answer: -answer.score):
        distinct.setdefault(answer.text, answer)
    return list(distinct.values())[:CANDIDATES]


def _of_window(outputs: Outputs, part: Windows, place: int) -> Outputs:
    """Copy one window's outputs, so that those of its block can be freed."""
    tokens = slice(*part.sequences.offsets[place : place + 2])
    return Outputs(
        outputs.logits[tokens].copy(),
        None if outputs.samples is None else outputs.samples[tokens].copy(),
        None if outputs.states is None else outputs.states[[place]],
    )


def _joined(parts: Sequence[Outputs]) -> Outputs:
    samples = [part.samples for part in parts if part.samples is not None]
    states = [part.states for part in parts if part.states is not None]
    return Outputs(
        np.concatenate([part.logits for part in parts]),
        np.concatenate(samples) if samples else None,
        np.concatenate(states) if states else None,
    )
