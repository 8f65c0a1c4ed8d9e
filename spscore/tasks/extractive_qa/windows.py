"""Cutting passages into overlapping windows, each of which makes one model input with its question."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Ints
from spscore.data.list_arrays import first_items, list_lengths, offsets_of, row_sums
from spscore.engine.sequences import Sequences, spans
from spscore.tasks.encoder import Encoder, Template, TokenRanges

OVERLAP = 128


@dataclass(frozen=True)
class Windows:
    """The windows of many questions, in order. Each array has one entry per window unless it says otherwise."""

    template: Template
    asked: TokenRanges
    """The question's tokens."""
    held: TokenRanges
    """The passage's tokens that the window holds."""
    question: Ints
    passage: Ints
    """The passage's number among those of its question."""
    is_alone: Bools
    """Whether it is its question's only window."""
    characters: Ints
    """For each token of each distinct passage, its start and end in that passage."""
    text: str
    """The distinct passages, end to end."""
    text_start: Ints
    """Where the window's passage begins in `text`."""
    text_lengths: Ints
    """For each question, the tokens that were kept of it and the tokens of its passages."""
    truncated: Bools
    """For each question, whether it was cut."""

    @cached_property
    def sequences(self) -> Sequences:
        return self.template.join([self.asked, self.held])

    @property
    def position(self) -> Ints:
        """Where the passage's tokens begin in the window's sequence."""
        return len(self.template.specials[0]) + self.asked.lengths + len(self.template.specials[1])

    @property
    def length(self) -> Ints:
        """How many of the passage's tokens the window holds."""
        return self.held.lengths

    @property
    def first_token(self) -> Ints:
        """The first of those tokens, as an index into `characters`."""
        return self.held.starts

    def take(self, windows: Ints) -> "Windows":
        return replace(
            self,
            asked=self.asked.take(windows),
            held=self.held.take(windows),
            question=self.question[windows],
            passage=self.passage[windows],
            is_alone=self.is_alone[windows],
            text_start=self.text_start[windows],
        )

    def of_question(self, number: int) -> range:
        return range(*self.question.searchsorted([number, number + 1]))


def encode_windows(encoder: Encoder, texts: pa.ListArray) -> Windows:
    """Each row of `texts` is a question followed by its passages. A passage that is shared is tokenised once."""
    template = encoder.templates[2]
    room = encoder.max_length - template.overhead
    # A question gets at most a third of the input, so that the windows always move on.
    questions, truncated = _questions(encoder, first_items(texts), longest=max(1, room // 3))

    counts, distinct = list_lengths(texts) - 1, pc.list_slice(texts, 1).flatten().dictionary_encode()
    strings, which = distinct.dictionary.to_pylist(), distinct.indices.to_numpy()
    tokens, characters = encoder.tokenize(strings, with_places=True)
    passages = tokens.take(which)

    # These have one entry for each passage of each question.
    asked = np.repeat(np.arange(len(texts)), counts)
    width = room - questions.lengths[asked]
    overlap = np.minimum(min(OVERLAP, encoder.max_length // 3), width - 1)
    windows = -(-np.maximum(1, passages.lengths - overlap) // (width - overlap))

    source = np.repeat(np.arange(len(asked)), windows)
    skipped = spans(np.zeros_like(windows), windows) * (width - overlap)[source]
    held = passages.take(source).cut(skipped, np.minimum(width[source], passages.lengths[source] - skipped))
    question = asked[source]
    return Windows(
        template=template,
        asked=questions.take(question),
        held=held,
        question=question,
        passage=spans(np.zeros_like(counts), counts)[source],
        is_alone=np.bincount(question)[question] == 1,
        characters=characters,
        text="".join(strings),
        text_start=offsets_of(pc.utf8_length(distinct.dictionary).to_numpy())[which[source]],
        text_lengths=np.column_stack([questions.lengths, row_sums(passages.lengths, counts)]),
        truncated=truncated,
    )


def _questions(encoder: Encoder, texts: pa.StringArray, longest: int) -> tuple[TokenRanges, Bools]:
    """A long question loses its middle: what is asked often comes last, and what it is asked about first."""
    strings = pc.utf8_trim_whitespace(texts).to_pylist()
    whole, _ = encoder.tokenize(strings)
    kept = np.minimum(whole.lengths, longest)
    head, tail = kept // 2, kept - kept // 2
    starts = np.column_stack([whole.starts, whole.starts + whole.lengths - tail])
    ids = whole.ids[spans(starts.ravel(), np.column_stack([head, tail]).ravel())]
    return TokenRanges(ids, offsets_of(kept)[:-1], kept), kept < whole.lengths
