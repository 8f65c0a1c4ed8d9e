"""Examples to model inputs, each with what the model should give for it."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from spscore.arrays import Ints
from spscore.data.example import Example, chunk_of
from spscore.data.labels.gold import NOTHING
from spscore.data.list_arrays import offsets_of
from spscore.engine.sequences import Sequences, Tokens
from spscore.errors import InputError, counted, listed
from spscore.tasks.encoder import Encoder
from spscore.tasks.extractive_qa.windows import Windows, encode_windows
from spscore.tasks.kinds.entities import OUTSIDE, spans_in
from spscore.tasks.token_classification.words import cut_windows, words_of
from spscore_export.training.base import Base

log = logging.getLogger("spscore.finetune")

CHUNK_ROWS = 1024

NO_ANSWER = (0, 0)
"""The first token stands for a window without the answer."""
IGNORED = -100
"""The target of a token that has no loss. PyTorch's cross-entropy passes over it."""


@dataclass(frozen=True, slots=True)
class Input:
    tokens: Tokens
    targets: tuple[int, ...]
    """The class, 0 or 1 for each of several labels, each token's tag, or an answer's first and last positions."""


def training_inputs(base: Base, name: str, examples: Sequence[Example]) -> list[Input]:
    # The rows are put in a fixed order, so that a file trains the same model however its rows are sorted.
    examples = sorted(examples, key=lambda example: (example.content_hash, example.gold))
    if base.head.finds_spans:
        return _question_inputs(base, name, examples)
    if base.head.tags_tokens:
        return _tagging_inputs(base, name, examples)
    numbers = {label: number for number, label in enumerate(base.classes)}

    @cache
    def targets(gold: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(int(label in gold) for label in base.classes) if base.head.sigmoids else (numbers[gold[0]],)

    inputs, truncated = [], 0
    for chunk in _chunks(examples):
        encoded = base.encoder.encode_rows([example.texts for example in chunk])
        inputs += [Input(encoded.sequences[i], targets(e.gold)) for i, e in enumerate(chunk) if e.gold]
        truncated += int(encoded.truncated.sum())
    if truncated:
        log.warning("%s: %s truncated to fit %d tokens", name, counted(truncated, "row"), base.encoder.max_length)
    return inputs


def _tagging_inputs(base: Base, name: str, examples: Sequence[Example]) -> list[Input]:
    if len(base.classes) < 2:
        raise InputError(
            f"{name}: has no entities to learn.\nName their column with --columns tags=NAME or spans=NAME."
        )
    log.info("%s: %d tags: %s", name, len(base.classes), listed(base.classes))
    inputs = []
    for chunk in _chunks(examples):
        sequences, targets = window_tags(base.encoder, chunk, base.classes)
        for number, tags in enumerate(np.split(targets, sequences.offsets[1:-1])):
            if (tags != IGNORED).any():
                inputs.append(Input(sequences[number], tuple(tags.tolist())))
    return inputs


def _question_inputs(base: Base, name: str, examples: Sequence[Example]) -> list[Input]:
    inputs, lost = list[Input](), []
    for chunk in _chunks(examples):
        windows = encode_windows(base.encoder, pa.array([example.texts for example in chunk]))
        for number, example in enumerate(chunk):
            question_windows = windows.of_question(number)
            targets = window_targets(example, windows, question_windows)
            if targets is None:
                lost.append(example.line)
            else:
                inputs += map(Input, (windows.sequences[window] for window in question_windows), targets)
    if all(row.targets == NO_ANSWER for row in inputs):
        raise InputError(
            f"{name}: no question's answer is found in its passage, so there is nothing to extract.\n"
            "Give each answer in the passage's words. If another column has those, name it with --columns answers=NAME."
        )
    if lost:
        log.warning(
            "%s: %s left out, since the answer is not in the passage or fits in no window. The first is at line %d.",
            *(name, counted(len(lost), "question"), min(lost)),
        )
    return inputs


def _chunks(examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
    """The tokenizer's own output is many times the size of the token ids that are kept."""
    return (examples[start : start + CHUNK_ROWS] for start in range(0, len(examples), CHUNK_ROWS))


def window_targets(example: Example, windows: Windows, question_windows: range) -> list[tuple[int, int]] | None:
    """Return the positions of the answer's first and last tokens in each of the example's `question_windows` windows.

    Return None if no window holds the answer.
    """
    if example.gold == NOTHING:
        return [NO_ANSWER] * len(question_windows)
    for _, passage, start, end in sorted(_occurrences(example)):
        holding = [window for window in question_windows if windows.passage[window] == passage]
        first, last = windows.first_token[holding[0]], (windows.first_token + windows.length)[holding[-1]]
        begins, ends = windows.characters[first:last].T
        tokens = (first + np.flatnonzero((begins < end) & (ends > start))).tolist()
        targets = [_within(windows, window, tokens) if window in holding else NO_ANSWER for window in question_windows]
        if set(targets) != {NO_ANSWER}:
            return targets
    return None


def _occurrences(example: Example) -> Iterator[tuple[tuple[bool, bool, int], int, int, int]]:
    """Rank the places of the gold answers: first those that the file marks, then whole words, then the earliest."""
    for rank, answer in enumerate(example.gold or ()):
        pattern = re.compile(r"\s+".join(map(re.escape, answer.split())), re.IGNORECASE)
        for number, text in enumerate(example.texts[1:]):
            for start, end in (found.span() for found in pattern.finditer(text)):
                unmarked = not {start, start - 1} & set(example.answer_starts)
                inside_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                yield (unmarked, inside_word, rank), number, start, end


def _within(windows: Windows, window: int, tokens: list[int]) -> tuple[int, int]:
    first = int(windows.first_token[window])
    if not tokens or tokens[0] < first or tokens[-1] >= first + windows.length[window]:
        return NO_ANSWER
    shift = int(windows.position[window]) - first
    return tokens[0] + shift, tokens[-1] + shift


def window_tags(encoder: Encoder, examples: Sequence[Example], classes: Sequence[str]) -> tuple[Sequences, Ints]:
    """Return the windows, and a target for each of their tokens. A word is trained only where scoring reads it."""
    numbers, words = {name: number for number, name in enumerate(classes)}, words_of(encoder, chunk_of(examples))
    tags, bounds = np.full(len(words.start), numbers.get(OUTSIDE, IGNORED)), offsets_of(words.counts)
    for example, low, high in zip(examples, bounds[:-1], bounds[1:], strict=True):
        own, is_taken = tags[low:high], np.zeros(high - low, bool)
        # Of entities that overlap, the longest is learnt. One that is out of scope has no loss.
        for start, end, kind in sorted(spans_in(example.gold or ()), key=lambda span: span[0] - span[1]):
            first, stop = words.end[low:high].searchsorted(start, "right"), words.start[low:high].searchsorted(end)
            if first < stop and not is_taken[first:stop].any():
                own[first:stop] = numbers.get(f"I-{kind}", numbers.get(kind, IGNORED))
                own[first], is_taken[first:stop] = numbers.get(f"B-{kind}", own[first]), True
    windows = cut_windows(encoder, words)
    targets = np.full(len(windows.sequences.ids), IGNORED)
    targets[windows.word_token] = tags
    return windows.sequences, targets
