"""A chunk's words: where each stands in its text, which token speaks for it, and the window that it is read in."""

import string
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tokenizers import Tokenizer, models

from spscore.arrays import Bools, Floats, Ints
from spscore.data.example import Chunk
from spscore.data.list_arrays import first_items, list_lengths, offsets_of, row_sums
from spscore.engine.engine import Outputs
from spscore.engine.sequences import Sequences, spans
from spscore.tasks.encoder import Encoder, TokenRanges
from spscore.tasks.probabilities import one_hot, softmax
from spscore.tasks.protocol import Model

SPACE, LETTER, MARK, ALONE = range(4)
"""The kinds of character. One that is `ALONE` is a word by itself, unless a token reaches across it."""
_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
OVERLAP = 128
BLOCK_TOKENS, STATES_BLOCK_TOKENS = 1_048_576, 16_384
"""The most tokens whose outputs are held at once. A token's hidden states take some 6 KB."""


@dataclass(frozen=True)
class Words:
    tokens: TokenRanges
    """Each row's tokens."""
    counts: Ints
    """The number of words in each row. The other arrays have one entry per word."""
    first_token: Ints
    """Its position among its row's tokens."""
    start: Ints
    end: Ints

    @property
    def row(self) -> Ints:
        return np.repeat(np.arange(len(self.counts)), self.counts)


def words_of(encoder: Encoder, chunk: Chunk) -> Words:
    if list_lengths(chunk["options"]).any():
        words = given_words(encoder, chunk["options"], spaced=encoder.marks_spaces)
        ignored, counts = chunk["ignored_words"].flatten().to_numpy(), list_lengths(chunk["ignored_words"])
        ignored = ignored + np.repeat(offsets_of(words.counts)[:-1], counts)
        rest = (np.delete(values, ignored) for values in (words.first_token, words.start, words.end))
        return Words(words.tokens, words.counts - counts, *rest)
    return found_words(encoder, first_items(chunk["texts"]).to_pylist())


def joined_places(words: pa.ListArray) -> tuple[Ints, Ints]:
    """Return each word's start and end in its row's text, which is the words with a space between them."""
    counts, sizes = list_lengths(words), pc.utf8_length(words.flatten()).to_numpy().astype(np.int64)
    start = _within_rows(sizes + 1, counts)
    return start, start + sizes


def given_words(encoder: Encoder, words: pa.ListArray, spaced: bool = False) -> Words:
    """Tokenise each distinct word once, into what transformers gives with `is_split_into_words`.

    If `spaced`, each word after a row's first is tokenised with the space that it has before it in the row's text.
    """
    counts, spelt = list_lengths(words), words.flatten()
    if spaced:
        is_first = spans(np.zeros_like(counts), counts) == 0
        spelt = pc.if_else(is_first, spelt, pc.binary_join_element_wise("", spelt, " "))
    distinct = spelt.dictionary_encode()
    found, _ = encoder.tokenize(distinct.dictionary.to_pylist())
    # A word that the tokenizer deletes, such as a zero-width space, still needs a token to carry its tag.
    ids = np.append(found.ids, _unknown_id(encoder.tokenizer))
    found = TokenRanges(ids, np.where(found.lengths, found.starts, len(ids) - 1), np.maximum(found.lengths, 1))
    each = found.take(distinct.indices.to_numpy())
    lengths = row_sums(each.lengths, counts)
    tokens = TokenRanges(ids[spans(each.starts, each.lengths)], offsets_of(lengths)[:-1], lengths)
    return Words(tokens, counts, _within_rows(each.lengths, counts), *joined_places(words))


def found_words(encoder: Encoder, texts: Sequence[str]) -> Words:
    """Tokenise whole texts. A word begins at each token that follows a space or punctuation, or is punctuation.

    For BERT these are the tokenizer's own words. SentencePiece's own would keep the comma in "Paris,".
    """
    tokens, places = encoder.tokenize(texts, with_places=True)
    origins = offsets_of(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    # The last character stops each search for the next one that is not a space.
    codes = np.frombuffer(("\n".join(texts) + "\n\n.").encode("utf-32-le"), "<u4")
    kinds, rows = _kinds(codes), np.repeat(np.arange(len(texts)), tokens.lengths)
    begins = (kinds == ALONE) | ((kinds != SPACE) & np.isin(np.append(SPACE, kinds[:-1]), (SPACE, ALONE)))
    begins[origins] = True
    piece, filled = begins.cumsum(), np.flatnonzero(kinds != SPACE)

    start, end = (origins[rows] + side for side in places.T)
    first = filled[filled.searchsorted(start)]
    last = np.maximum(filled[(filled.searchsorted(end) - 1).clip(0)], first)
    # A token that is only the space before a word is that word's first, as it was in training.
    leads = (first == end) & ((start == end) | (codes[end - 1] == ord(" ")))
    kept = np.flatnonzero((first < end) | leads)
    first, last, rows = first[kept], np.maximum.accumulate(last[kept]), rows[kept]
    is_new = (np.append(-1, piece[last])[:-1] < piece[first]) & ~_continues(encoder.tokenizer, tokens.ids[kept])
    heads = np.flatnonzero(is_new | (np.diff(rows, prepend=-1) > 0))
    ends = last[np.append(heads, len(kept))[1:] - 1] + 1
    # An uncased tokenizer leaves a last combining accent out of every token.
    ends += kinds[ends] == MARK
    rows = rows[heads]
    counts = np.bincount(rows, minlength=len(texts))
    return Words(tokens, counts, kept[heads] - tokens.starts[rows], first[heads] - origins[rows], ends - origins[rows])


def _within_rows(sizes: Ints, counts: Ints) -> Ints:
    """Return, for each item, the sum of the sizes before it in its row."""
    before = offsets_of(sizes)
    return np.asarray(before[:-1] - np.repeat(before[offsets_of(counts)[:-1]], counts))


def _kinds(codes: NDArray[np.uint32]) -> NDArray[np.int8]:
    table = np.zeros(codes.max() + 1, np.int8)
    table[codes] = 1
    present = np.flatnonzero(table)
    table[present] = [_kind(chr(code)) for code in present.tolist()]
    return table[codes]


def _kind(character: str) -> int:
    category = unicodedata.category(character)[0]
    if character.isspace():
        return SPACE
    if category == "M":
        return MARK
    is_alone = category in "PS" or character in string.punctuation
    return ALONE if is_alone or unicodedata.name(character, "").startswith(_WITHOUT_SPACES) else LETTER


def _continues(tokenizer: Tokenizer, ids: Ints) -> Bools:
    """Return which tokens are WordPiece's "##" pieces, which never begin a word."""
    if not isinstance(tokenizer.model, models.WordPiece):
        return np.zeros(len(ids), bool)
    prefix = tokenizer.model.continuing_subword_prefix
    pieces = [one for one in np.unique(ids).tolist() if (tokenizer.id_to_token(one) or "").startswith(prefix)]
    return np.isin(ids, pieces)


def _unknown_id(tokenizer: Tokenizer) -> int:
    named = (tokenizer.token_to_id(name) for name in ("[UNK]", "<unk>"))
    return int(next((number for number in named if number is not None), 0))


@dataclass(frozen=True)
class Windows:
    sequences: Sequences
    row: Ints
    """The row of each window. A row without tokens has one window too."""
    word_token: Ints
    """For each word, the token of `sequences` that gives its tag. The tokens are in ascending order."""


def cut_windows(encoder: Encoder, words: Words) -> Windows:
    """Where two windows overlap, a word is read in the one that has more text on its shorter side."""
    template, tokens = encoder.templates[1], words.tokens
    width = encoder.max_length - template.overhead
    overlap = min(OVERLAP, width // 2)
    step = width - overlap
    counts = -(-np.maximum(1, tokens.lengths - overlap) // step)
    row, skipped = np.repeat(np.arange(len(counts)), counts), spans(np.zeros_like(counts), counts) * step
    sequences = template.join([tokens.take(row).cut(skipped, np.minimum(width, tokens.lengths[row] - skipped))])
    owner = words.row
    window = offsets_of(counts)[owner] + ((words.first_token - overlap // 2) // step).clip(0, counts[owner] - 1)
    position = len(template.specials[0]) + words.first_token - skipped[window]
    return Windows(sequences, row, sequences.offsets[window] + position)


def word_outputs(windows: Windows, model: Model) -> Iterator[Outputs]:
    """Run the windows in blocks, and yield the outputs of each block's words.

    Their `variances` have an entry per window: that of the logarithm of its words' tags' probability.
    """
    offsets = windows.sequences.offsets
    blocks = offsets[:-1] // (STATES_BLOCK_TOKENS if model.states else BLOCK_TOKENS)
    for first, stop in pairwise([0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(blocks)]):
        numbers, (low, high) = np.arange(first, stop), offsets[[first, stop]]
        tokens = windows.word_token[slice(*windows.word_token.searchsorted([low, high]))] - low
        block = windows.sequences.take(numbers)
        gradient = partial(_gradient, block, np.bincount(tokens, minlength=high - low))
        outputs = model.score(block, windows.row[numbers], (high - low) / offsets[-1], gradient)
        samples, states = (None if values is None else values[tokens] for values in (outputs.samples, outputs.states))
        yield Outputs(outputs.logits[tokens], samples, states, outputs.variances)


def _gradient(block: Sequences, words_read: Ints, numbers: Ints, batch: Outputs) -> Floats:
    """`words_read` counts, for each token of the block, the words whose tag it gives."""
    by_token = one_hot(batch.logits.argmax(axis=1), batch.logits.shape[1]) - softmax(batch.logits)
    return np.asarray(by_token * words_read[block.tokens_of(numbers), None])
