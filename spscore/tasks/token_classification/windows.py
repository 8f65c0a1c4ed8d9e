"""Cutting texts into overlapping windows, and running a tagger over them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spscore.arrays import Ints
from spscore.data.list_arrays import offsets_of
from spscore.engine.engine import Outputs
from spscore.engine.sequences import Sequences, spans
from spscore.tasks.encoder import Encoder
from spscore.tasks.model import Model
from spscore.tasks.token_classification.words import Words

OVERLAP = 128
BLOCK_TOKENS, STATES_BLOCK_TOKENS = 1_048_576, 16_384
"""The most tokens whose outputs are held at once. A token's hidden states take some 6 KB."""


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
    """Run the windows in blocks, and yield the outputs of each block's words."""
    offsets = windows.sequences.offsets
    blocks = offsets[:-1] // (STATES_BLOCK_TOKENS if model.states else BLOCK_TOKENS)
    for first, stop in pairwise([0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(blocks)]):
        numbers, (low, high) = np.arange(first, stop), offsets[[first, stop]]
        outputs = model.score(windows.sequences.take(numbers), windows.row[numbers], (high - low) / offsets[-1])
        tokens = windows.word_token[slice(*windows.word_token.searchsorted([low, high]))] - low
        samples, states = (None if values is None else values[tokens] for values in (outputs.samples, outputs.states))
        yield Outputs(outputs.logits[tokens], samples, states)
