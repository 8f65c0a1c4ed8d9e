"""The tag that each token of a tagger's windows is trained to give."""

from collections.abc import Sequence

import numpy as np

from spscore.arrays import Ints
from spscore.data.example import Example, chunk_of
from spscore.data.list_arrays import offsets_of
from spscore.engine.sequences import Sequences
from spscore.tasks.encoder import Encoder
from spscore.tasks.kinds.entities import OUTSIDE, spans_in
from spscore.tasks.token_classification.words import cut_windows, words_of

IGNORED = -100
"""The target of a token that has no loss. PyTorch's cross-entropy passes over it."""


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
