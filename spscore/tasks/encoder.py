"""Turning columns of texts into model inputs.

Texts are tokenised separately and joined here. The tokenizers library would pair every overflowing piece of
one text with every piece of the other, which takes quadratic memory on long pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tokenizers import Tokenizer, pre_tokenizers

from spscore.arrays import Bools, Ints
from spscore.data.list_arrays import offsets_of
from spscore.engine.sequences import Sequences, Tokens, spans
from spscore.errors import InputError
from spscore.store.bundle import TOKENIZER, Bundle

CHARACTERS_PER_TOKEN = 16
"""More than any ordinary text has. It is only a first guess at how much of a long text is worth tokenising."""
BATCH_CHARACTERS = 1_000_000
"""The most text in one call to the tokenizer, whose own record of a token takes over 100 bytes."""
PIECE_CHARACTERS = 50_000
OVERLAP_CHARACTERS = 2_000


@dataclass(frozen=True)
class TokenRanges:
    """The tokens of many texts, each a range of one flat array. Ranges may overlap or repeat."""

    ids: Ints
    starts: Ints
    lengths: Ints

    def take(self, indices: Ints) -> "TokenRanges":
        return TokenRanges(self.ids, self.starts[indices], self.lengths[indices])

    def cut(self, skipped: Ints | int, lengths: Ints) -> "TokenRanges":
        """Return `lengths` tokens of each text, after its first `skipped`."""
        return TokenRanges(self.ids, self.starts + skipped, lengths)


@dataclass(frozen=True)
class Template:
    """Where a tokenizer puts its special tokens around one text or two."""

    specials: tuple[Tokens, ...]
    """The special tokens before each text, followed by those after the last."""
    text_types: tuple[int, ...]

    @classmethod
    def of(cls, tokenizer: Tokenizer, texts: int) -> "Template":
        encoding = tokenizer.encode("a", "a" if texts == 2 else None)
        ids, types = np.array(encoding.ids), np.array(encoding.type_ids)
        places = [[i for i, owner in enumerate(encoding.sequence_ids) if owner == n] for n in range(texts)]
        starts, ends = [0, *(place[-1] + 1 for place in places)], [*(place[0] for place in places), len(ids)]
        specials = tuple(Tokens(ids[a:b], types[a:b]) for a, b in zip(starts, ends, strict=True))
        return cls(specials, tuple(int(types[place[0]]) for place in places))

    @property
    def overhead(self) -> int:
        return sum(map(len, self.specials))

    def join(self, texts: Sequence[TokenRanges]) -> Sequences:
        """Return one input per row, made of the row's range in each of `texts` and the special tokens."""
        # A graph needs a token, so an input that would be empty is left with one of id 0.
        offsets = offsets_of(np.maximum(self.overhead + sum(text.lengths for text in texts), 1))
        ids, types = np.zeros(offsets[-1], np.int64), np.full(offsets[-1], self.text_types[0], np.int64)
        cursor = offsets[:-1]
        for number, special in enumerate(self.specials):
            places = cursor[:, None] + np.arange(len(special))
            ids[places], types[places] = special.ids, special.types
            if number < len(texts):
                text, cursor = texts[number], cursor + len(special)
                places = spans(cursor, text.lengths)
                ids[places], types[places] = text.ids[spans(text.starts, text.lengths)], self.text_types[number]
                cursor = cursor + text.lengths
        return Sequences(ids, types, offsets)


@dataclass(frozen=True)
class Encoded:
    sequences: Sequences
    text_lengths: Ints
    """The tokens that were kept of each text: [inputs, texts]."""
    truncated: Bools


class Encoder:
    def __init__(self, tokenizer: Tokenizer, max_length: int, truncation_side: str) -> None:
        self.tokenizer, self.max_length = tokenizer, max_length
        self.templates = {texts: Template.of(tokenizer, texts) for texts in (1, 2)}
        self._keep_start = truncation_side == "right"

    @classmethod
    def of(cls, bundle: Bundle, max_length: int | None = None) -> "Encoder":
        tokenizer, limit = Tokenizer.from_file(str(bundle.path / TOKENIZER)), bundle.manifest.max_length
        encoder = cls(tokenizer, limit if max_length is None else max_length, bundle.manifest.truncation_side)
        shortest = encoder.templates[2].overhead + 2
        if not shortest <= encoder.max_length <= limit:
            raise InputError(
                f"--max-length must be from {shortest} to the bundle's limit of {limit}, not {encoder.max_length}."
            )
        return encoder

    @cached_property
    def marks_spaces(self) -> bool:
        """Whether a word has other tokens after a space than it has alone, as with ModernBERT's tokenizer."""
        both, alone = self.tokenizer.encode_batch(["a a", "a"], add_special_tokens=False)
        return bool(both.ids != 2 * alone.ids)

    @cached_property
    def without_spaces(self) -> "Encoder":
        """The encoder that gives each word of a text the tokens that it has alone."""
        tokenizer = Tokenizer.from_str(self.tokenizer.to_str())
        steps = [pre_tokenizers.WhitespaceSplit(), self.tokenizer.pre_tokenizer]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([step for step in steps if step is not None])
        return Encoder(tokenizer, self.max_length, "right" if self._keep_start else "left")

    def encode_one(self, texts: Sequence[str]) -> Tokens:
        """Make one input of one text or two."""
        return self.encode_rows([texts]).sequences[0]

    def encode_rows(self, rows: Sequence[Sequence[str]]) -> Encoded:
        """Like `encode_columns`, for rows that all have one text or all have two."""
        return self.encode_columns([pa.array(column, pa.string()) for column in zip(*rows, strict=True)])

    def encode_columns(self, columns: Sequence[pa.StringArray], first_keeps_end: bool = False) -> Encoded:
        """Make one input of each row of one or two columns. A row over the length limit loses from its longer text."""
        template = self.templates[len(columns)]
        keep_start = (self._keep_start and not first_keeps_end, self._keep_start)
        texts = list(map(self._tokenize_column, columns, keep_start))
        lengths = np.column_stack([text.lengths for text in texts])
        kept = _longest_first(lengths, self.max_length - template.overhead)
        cut = [text.cut(0 if keep_start[i] else text.lengths - kept[:, i], kept[:, i]) for i, text in enumerate(texts)]
        return Encoded(template.join(cut), kept, (kept != lengths).any(axis=1))

    def tokenize(self, texts: Sequence[str], with_places: bool = False) -> tuple[TokenRanges, Ints]:
        """Return all the texts' tokens and, `with_places`, each token's first character and end: [tokens, 2]."""
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        is_long = sizes > PIECE_CHARACTERS
        # A long text is a batch of its own.
        is_first = (np.diff(sizes.cumsum() // BATCH_CHARACTERS) > 0) | is_long[1:] | is_long[:-1]
        bounds = pairwise([0, *(np.flatnonzero(is_first) + 1).tolist(), len(texts)])
        parts = [self._tokenize_batch(texts[start:stop], with_places) for start, stop in bounds]
        ids, lengths, places = map(np.concatenate, zip(*parts, strict=True))
        return TokenRanges(ids, offsets_of(lengths)[:-1], lengths), places

    def _tokenize_batch(self, texts: Sequence[str], with_places: bool) -> tuple[NDArray[np.integer], ...]:
        if len(texts) == 1 and len(texts[0]) > PIECE_CHARACTERS:
            tokens = tokenize_long(self.tokenizer, texts[0])
            return tokens[:, 0], np.array([len(tokens)]), tokens[: None if with_places else 0, 1:]
        encode = self.tokenizer.encode_batch if with_places else self.tokenizer.encode_batch_fast
        encodings = encode(texts, add_special_tokens=False)
        lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
        ids = np.fromiter(chain.from_iterable(map(attrgetter("ids"), encodings)), np.int32, lengths.sum())
        places = chain.from_iterable(map(attrgetter("offsets"), encodings if with_places else ()))
        return ids, lengths, np.fromiter(chain.from_iterable(places), np.int32).reshape(-1, 2)

    def _tokenize_column(self, column: pa.StringArray, keep_start: bool) -> TokenRanges:
        """Each distinct text is tokenised once, and a very long one only somewhat further than can be used."""
        distinct, enough = column.dictionary_encode(), 2 * self.max_length
        texts, clip = distinct.dictionary.to_pylist(), enough * CHARACTERS_PER_TOKEN
        whole = {i: texts[i] for i in np.flatnonzero(pc.utf8_length(distinct.dictionary).to_numpy() > clip).tolist()}
        for i, text in whole.items():
            texts[i] = text[:clip] if keep_start else text[-clip:]
        tokens, _ = self.tokenize(texts)
        if sparse := {i: text for i, text in whole.items() if tokens.lengths[i] < enough}:
            tokens, _ = self.tokenize([sparse.get(i, text) for i, text in enumerate(texts)])
        return tokens.take(distinct.indices.to_numpy())


def _longest_first(lengths: Ints, room: int) -> Ints:
    """Return the lengths that transformers' default truncation keeps: [rows, texts]."""
    if lengths.shape[1] == 1:
        return np.minimum(lengths, room)
    shorter = np.minimum(lengths.min(axis=1), room // 2)
    first = np.where(lengths[:, 0] > lengths[:, 1], room - shorter, shorter)
    return np.where(lengths.sum(axis=1, keepdims=True) <= room, lengths, np.column_stack([first, room - first]))


def tokenize_long(tokenizer: Tokenizer, text: str) -> Ints:
    """Return the id, first character and end of each token that the whole text would give: [tokens, 3].

    Given a whole text, the tokenizers library takes some 200 bytes per character, so it is given pieces.
    A piece's tokens may be wrong near its edges. Pieces therefore overlap, and are joined only where they agree.
    """
    done: list[Ints] = []
    start, joint, end = 0, -1, PIECE_CHARACTERS
    tokens = _tokens(tokenizer, text, start, end)
    while end < len(text):
        middle, reach = end - OVERLAP_CHARACTERS // 2, OVERLAP_CHARACTERS // 4
        # Starting at a token keeps the two pieces in step within a run such as "aaaa…".
        starts = tokens[(tokens[:, 1] >= end - OVERLAP_CHARACTERS) & (tokens[:, 1] < middle - reach), 1]
        next_start = int(starts[0]) if len(starts) else end - OVERLAP_CHARACTERS
        following = _tokens(tokenizer, text, next_start, end + PIECE_CHARACTERS)
        low, high = middle - reach, middle + reach
        ours, theirs = ((side[:, 2] >= low) & (side[:, 1] < high) for side in (tokens, following))
        if np.array_equal(_clipped(tokens[ours], low, high), _clipped(following[theirs], low, high)):
            # One unknown token can stand for a word that is longer than the overlap.
            following[theirs, 1] = tokens[ours, 1]
            done.append(tokens[(tokens[:, 2] > joint) & (tokens[:, 2] <= middle)])
            tokens, start, joint, end = following, next_start, middle, end + PIECE_CHARACTERS
        else:
            end += end - start
            tokens = _tokens(tokenizer, text, start, end)
    return np.concatenate([*done, tokens[tokens[:, 2] > joint]])


def _tokens(tokenizer: Tokenizer, text: str, start: int, end: int) -> Ints:
    encoding = tokenizer.encode(text[start:end], add_special_tokens=False)
    places = np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2) + start
    return np.column_stack([np.array(encoding.ids, np.int32), places])


def _clipped(tokens: Ints, low: int, high: int) -> Ints:
    return np.column_stack([tokens[:, 0], tokens[:, 1:].clip(low, high)])
