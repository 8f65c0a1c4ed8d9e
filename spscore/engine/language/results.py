"""What a language model is given, and what it returns."""

from dataclasses import dataclass

from spscore.arrays import Floats, Floats32, Ints


@dataclass(frozen=True)
class Prompts:
    tokens: list[Ints]
    """Each row's prompt, with its special tokens. None is empty."""
    shared: int = 0
    """The number of tokens that they all begin with. Each prompt has at least one more."""


@dataclass(frozen=True)
class Likelihoods:
    log_probabilities: Floats32
    """Those of every token of every answer of every row, in order."""
    states: Floats32 | None
    """The states that predict the first and the last token of each row's likeliest answer: [rows, 4, width]."""


@dataclass(frozen=True)
class Generated:
    """One row's greedy answer."""

    tokens: Ints
    """They include the one that ended it."""
    log_probabilities: Floats
    """Those of the likeliest tokens at each step, the chosen one first: [tokens, BEST_TOKENS]."""
    entropies: Floats
    cut_off: bool
    """Whether it reached the limit on its length without ending."""
    states: Floats32 | None
    """The states that predict its first token and its last: [4, width]."""
    samples: list[list[int]]
    """The tokens of each sampled answer."""
