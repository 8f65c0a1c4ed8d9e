"""How near a prediction's rivals are to it in the passage.

A rival that overlaps the prediction only cuts the same answer differently. One in another sentence means that the model
is unsure where the answer is, which is what a distracting sentence causes.
"""

import re

import numpy as np

from spscore.arrays import Floats, Ints
from spscore.tasks.extractive_qa.search import EMPTY, SpanSearch
from spscore.tasks.extractive_qa.windows import Windows

APART, SAME_SENTENCE, OVERLAPPING = 0, 1, 2

_SENTENCE_END = re.compile(r"""[.!?]["'”’)]?(?=\s)|[。！？]|\n(?=\n)""")


def nearness(windows: Windows, search: SpanSearch, spans: Ints) -> Ints:
    """Return how near each span is to the first of its row. `spans` is [questions, candidates]."""
    starts, ends = search.bounds(spans)
    breaks = np.union1d(windows.text_start, [end.end() for end in _SENTENCE_END.finditer(windows.text)])
    # Some tokenizers count the space before a word as part of it, so a span's last character gives its sentence.
    sentences = breaks.searchsorted(ends - 1, side="right")
    overlaps = (starts < ends[:, :1]) & (ends > starts[:, :1])
    near = np.select([overlaps, sentences == sentences[:, :1]], [OVERLAPPING, SAME_SENTENCE], APART)
    near[(spans == EMPTY) | (spans[:, :1] == EMPTY)] = APART
    near[:, 0] = OVERLAPPING
    return near


def log_odds_within(probabilities: Floats, near: Ints, least: int) -> Floats:
    """Return the log-odds of the candidates whose nearness is `least` or more.

    The answers beyond the listed ones count against it as much as the last listed one. Without that, the odds would be
    infinite wherever all the listed ones are near.
    """
    last = np.where(probabilities > 0, probabilities, 1).min(axis=1)
    inside, outside = (np.sum(probabilities, axis=1, where=side) for side in (near >= least, near < least))
    return np.asarray(np.log(inside) - np.log(outside + last))
