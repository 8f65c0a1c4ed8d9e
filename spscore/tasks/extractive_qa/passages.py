"""Questions and passages to overlapping model inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Ints
from spscore.engine.batching import Tokens
from spscore.tasks.encoder import Encoder

OVERLAP = 128


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    ids: Ints
    offsets: Sequence[tuple[int, int]]
    """Each token's characters in `text`."""


@dataclass(frozen=True, slots=True)
class Window:
    """One model input: the question, and a stretch of one passage."""

    tokens: Tokens
    passage: int
    stretch: range
    """The passage's tokens that it holds."""
    position: int
    """Where they begin in `tokens`."""


@dataclass(frozen=True, slots=True)
class Question:
    passages: Sequence[Passage]
    windows: Sequence[Window]
    length: int
    truncated: bool


def encode_questions(encoder: Encoder, rows: Sequence[Sequence[str]]) -> list[Question]:
    """Each row is a question and its passages. A passage that several questions share is tokenised once."""
    texts = list(dict.fromkeys(text for row in rows for text in row[1:]))
    encodings = encoder.tokenizer.encode_batch(texts, add_special_tokens=False)
    passages = {t: Passage(t, np.array(e.ids, np.int64), e.offsets) for t, e in zip(texts, encodings, strict=True)}
    questions = encoder.tokenizer.encode_batch_fast([row[0].strip() for row in rows], add_special_tokens=False)
    return [
        _question(encoder, np.array(question.ids, np.int64), [passages[text] for text in row[1:]])
        for question, row in zip(questions, rows, strict=True)
    ]


def _question(encoder: Encoder, ids: Ints, passages: list[Passage]) -> Question:
    template = encoder.templates[2]
    room = encoder.max_length - template.overhead
    # A question gets at most a third of the input, so that the windows always move on.
    longest = max(1, room // 3)
    # What is asked often comes last, and what it is asked about first.
    kept = ids if len(ids) <= longest else np.concatenate([ids[: longest // 2], ids[longest // 2 - longest :]])
    width = room - len(kept)
    overlap = min(OVERLAP, encoder.max_length // 3, width - 1)
    position = len(template.specials[0]) + len(kept) + len(template.specials[1])
    windows = [
        Window(template.join([kept, passage.ids[stretch.start : stretch.stop]]), number, stretch, position)
        for number, passage in enumerate(passages)
        for stretch in _stretches(len(passage.ids), width, overlap)
    ]
    return Question(passages, windows, len(kept), len(kept) < len(ids))


def _stretches(length: int, width: int, overlap: int) -> Iterator[range]:
    for start in range(0, max(1, length - overlap), width - overlap):
        yield range(start, min(start + width, length))
