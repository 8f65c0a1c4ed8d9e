"""Examples to model inputs, each with what the model should give for it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from spscore.data.example import Example
from spscore.engine.sequences import Tokens
from spscore.errors import InputError, counted, listed
from spscore.tasks.extractive_qa.windows import encode_windows
from spscore_export.training.answer_spans import NO_ANSWER, window_targets
from spscore_export.training.base import Base
from spscore_export.training.word_tags import IGNORED, window_tags

log = logging.getLogger("spscore.finetune")

CHUNK_ROWS = 1024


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
