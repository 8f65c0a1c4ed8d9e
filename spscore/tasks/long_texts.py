"""Tokenising a long text in pieces. Given it whole, the tokenizers library takes some 200 bytes per character."""

from itertools import chain

import numpy as np
from tokenizers import Tokenizer

from spscore.arrays import Ints

PIECE_CHARACTERS = 50_000
OVERLAP_CHARACTERS = 2_000


def tokenize_long(tokenizer: Tokenizer, text: str) -> Ints:
    """Return the id, first character and end of each token that the whole text would give: [tokens, 3].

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
