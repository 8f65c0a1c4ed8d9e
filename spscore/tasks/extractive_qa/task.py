"""Extractive question answering. An example's logits are the scores of its best answers, best first."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Floats32, Ints
from spscore.data.columns import CONTEXT, LABEL, QUESTION, Columns
from spscore.data.dataset import Layout
from spscore.data.example import Chunk, Example
from spscore.data.labels.gold import NOTHING
from spscore.data.list_arrays import lists_of, ragged_column
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.engine import Outputs
from spscore.store.bundle import Manifest
from spscore.store.dump import NEARNESS
from spscore.store.hashes import text_hash
from spscore.tasks.extractive_qa.layout import ANSWERS, HEADER_ROLES, ExtractiveLayout, flatten_questions, is_nested
from spscore.tasks.extractive_qa.search import CANDIDATES, EMPTY, LONGEST_ANSWER, Answers, SpanSearch, nearness
from spscore.tasks.extractive_qa.windows import Windows, encode_windows
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.kinds.squad import normalised_column
from spscore.tasks.kinds.text import ExtractedAnswer
from spscore.tasks.protocol import Model, Reader, Runner, Task, model_columns
from spscore.tasks.spreads import variances_of

SHOWN_ANSWERS = 5
OPENING_CHARACTERS = 150
LONG_TOKENS = 65_536
"""A question with more tokens than this in its windows is run in blocks."""
BLOCK_TOKENS = 16_384
LEAST_WEIGHT = 0.01
"""A window whose gradient adds up to less than this gets no backward pass. That of a question's answer adds up to 2."""


class ExtractiveReader(Reader):
    header_roles = HEADER_ROLES
    training_roles = ("context", "answers")

    def recognises(self, columns: Columns) -> bool:
        passages, answers, labels = columns.has(CONTEXT), columns.has(ANSWERS), columns.has(LABEL)
        fits = passages and answers if labels else passages or answers
        return is_nested(columns.table) or (columns.has(QUESTION) and fits)

    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        table = flatten_questions(table, options.limit) if is_nested(table) else table
        return table, ExtractiveLayout(table, options)

    def related_hashes(self, example: Example) -> set[int]:
        """An adversarial copy of a passage has text appended, so it shares the passage's opening."""
        passages = (text for text in example.texts[1:] if len(text) >= OPENING_CHARACTERS)
        return {text_hash(["opening", text[:OPENING_CHARACTERS]]) for text in passages}

    def is_unanswerable(self, example: Example) -> bool:
        return example.gold == NOTHING

    def training_row(self, example: Example) -> dict[str, object]:
        question, *passages = example.texts
        # Each passage is an object, so that one which looks like JSON is not taken for a list.
        context, answers = [{"text": passage} for passage in passages], list(filter(None, example.gold or ()))
        return {"id": example.id, "question": question, "context": context, "answers": answers}


class ExtractiveRunner(Runner):
    name = "question-answering"

    def run(self, chunk: Chunk, model: Model) -> Arrays:
        windows, outputs = run_windows(encode_windows(model.encoder, chunk["texts"]), model)
        logits, samples, states = outputs.logits, outputs.samples, outputs.states
        search = SpanSearch(windows, model.run.conditions.empty_answer)
        best = search.best(logits)
        spans, found = best.spans[:, 0], np.isfinite(best.scores).sum(axis=1)
        cuts, starts = search.cut(spans)
        # Some tokenizers count the space before a word as part of it.
        starts += [len(cut) - len(cut.lstrip()) for cut in cuts]
        predictions, window, is_empty = list(map(str.strip, cuts)), search.windows_of(spans), spans == EMPTY
        return {
            "prediction": pa.array(predictions, pa.string()),
            "passage": pa.array(windows.passage[window], pa.int32(), mask=is_empty),
            "start": pa.array(starts, pa.int32(), mask=is_empty),
            "end": pa.array(starts + list(map(len, predictions)), pa.int32(), mask=is_empty),
            "answer_length": pa.array(np.where(is_empty, 0, spans % LONGEST_ANSWER + 1), pa.int32()),
            "best_answers": _shown_answers(search, best, found.clip(1, SHOWN_ANSWERS)),
            NEARNESS: _nearness_column(nearness(windows, search, best.spans), found),
            **model_columns(
                _scores_column(best.scores, found),
                None if samples is None else _scores_column(search.rescore(best, samples), found),
                windows.text_lengths,
                windows.truncated,
                None if states is None else states[window],
                _spread(windows, outputs, search.gradient(best, logits), model) if model.spread else None,
            ),
        }

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        if manifest.empty_answer:
            return {"answers": "may be empty, as in SQuAD 2.0 (--no-empty-answer forbids that)"}
        return {"answers": "never empty, as in SQuAD 1.1 (--empty-answer allows it)"}


def _spread(windows: Windows, outputs: Outputs, gradient: Floats, model: Model) -> Floats:
    """Return each question's spread. `gradient` is that of their best answers' log-odds, for every token.

    A question's rivals are known only once all its windows have run. If it has several, those that hold its best
    answers are therefore run again for their backward pass.
    """
    variances, sequences = variances_of(outputs), windows.sequences
    weights = np.add.reduceat(np.abs(gradient).sum(axis=1), sequences.offsets[:-1])
    if len(again := np.flatnonzero(~windows.is_alone & (weights > LEAST_WEIGHT))):

        def of_windows(numbers: Ints, _: Outputs) -> Floats:
            return gradient[sequences.tokens_of(again[numbers])]

        part = model.plain(spread=True).score(sequences.take(again), windows.question[again], gradient=of_windows)
        variances[again] = variances_of(part)
    return np.sqrt(np.bincount(windows.question, variances))


def _gradient_where_alone(windows: Windows, model: Model, numbers: Ints, batch: Outputs) -> Floats:
    """Return the gradient for a batch of windows. It is 0 for those that are not their question's only one."""
    windows, gradient = windows.take(numbers), np.zeros(batch.logits.shape)
    if len(alone := np.flatnonzero(windows.is_alone)):
        tokens = windows.sequences.tokens_of(alone)
        search, logits = SpanSearch(windows.take(alone), model.run.conditions.empty_answer), batch.logits[tokens]
        gradient[tokens] = search.gradient(search.best(logits), logits)
    return gradient


def _shown_answers(search: SpanSearch, best: Answers, counts: Ints) -> pa.Array:
    cuts, _ = search.cut(best.spans[np.arange(CANDIDATES) < counts[:, None]])
    return lists_of(pc.utf8_trim_whitespace(pa.array(cuts, pa.string())), counts)


def _nearness_column(near: Ints, found: Ints) -> pa.Array:
    counts = np.where(found > 0, found, CANDIDATES)
    return lists_of(pa.array(near[np.arange(CANDIDATES) < counts[:, None]], pa.int8()), counts)


def _scores_column(scores: Floats32, found: Ints) -> pa.Array:
    """Keep the first `found` scores of each question. `scores` is [questions, CANDIDATES], or has an axis of passes."""
    passes = scores.shape[1] if scores.ndim == 3 else 1
    rows, counts = scores.reshape(-1, CANDIDATES), np.repeat(found, passes)
    # With nothing to choose from, equal scores give the lowest confidence that there is.
    rows, counts = np.where(counts[:, None] > 0, rows, 0), np.where(counts > 0, counts, CANDIDATES)
    outer = [np.full(len(found), passes)] if scores.ndim == 3 else []
    return ragged_column(rows[np.arange(CANDIDATES) < counts[:, None]], *outer, counts)


class _Answer(NamedTuple):
    score: float
    text: str
    window: int


def run_windows(windows: Windows, model: Model) -> tuple[Windows, Outputs]:
    """Return the windows that the search needs, and the model's outputs. Those of a long passage are not all held."""
    is_long = np.bincount(windows.question, windows.length) > LONG_TOKENS
    if not is_long.any():
        return windows, _run(windows, windows, model)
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
    share = 1 if part is whole else part.length.sum() / whole.length.sum()
    return model.score(part.sequences, part.question, share, partial(_gradient_where_alone, part, model))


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
        None if outputs.variances is None else outputs.variances[[place]],
    )


def _joined(parts: Sequence[Outputs]) -> Outputs:
    recorded = [name for name, values in vars(parts[0]).items() if values is not None]
    return Outputs(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in recorded})


EXTRACTIVE_QA_TASK = Task(ExtractiveReader(), ExtractiveRunner(), ExtractedAnswer())
