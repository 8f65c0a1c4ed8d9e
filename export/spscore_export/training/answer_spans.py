"""Where a question's gold answer lies in each of its windows."""

import re
from collections.abc import Iterator

import numpy as np

from spscore.data.example import Example
from spscore.data.labels.gold import NOTHING
from spscore.tasks.extractive_qa.windows import Windows

NO_ANSWER = (0, 0)
"""The first token stands for a window without the answer."""


def window_targets(example: Example, windows: Windows, question_windows: range) -> list[tuple[int, int]] | None:
    """Return the positions of the answer's first and last tokens in each of the example's `question_windows` windows.

    Return None if no window holds the answer.
    """
    if example.gold == NOTHING:
        return [NO_ANSWER] * len(question_windows)
    for _, passage, start, end in sorted(_occurrences(example)):
        holding = [window for window in question_windows if windows.passage[window] == passage]
        first, last = windows.first_token[holding[0]], (windows.first_token + windows.length)[holding[-1]]
        begins, ends = windows.characters[first:last].T
        tokens = (first + np.flatnonzero((begins < end) & (ends > start))).tolist()
        targets = [_within(windows, window, tokens) if window in holding else NO_ANSWER for window in question_windows]
        if set(targets) != {NO_ANSWER}:
            return targets
    return None


def _occurrences(example: Example) -> Iterator[tuple[tuple[bool, bool, int], int, int, int]]:
    """Rank the places of the gold answers: first those that the file marks, then whole words, then the earliest."""
    for rank, answer in enumerate(example.gold or ()):
        pattern = re.compile(r"\s+".join(map(re.escape, answer.split())), re.IGNORECASE)
        for number, text in enumerate(example.texts[1:]):
            for start, end in (found.span() for found in pattern.finditer(text)):
                unmarked = not {start, start - 1} & set(example.answer_starts)
                inside_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                yield (unmarked, inside_word, rank), number, start, end


def _within(windows: Windows, window: int, tokens: list[int]) -> tuple[int, int]:
    first = int(windows.first_token[window])
    if not tokens or tokens[0] < first or tokens[-1] >= first + windows.length[window]:
        return NO_ANSWER
    shift = int(windows.position[window]) - first
    return tokens[0] + shift, tokens[-1] + shift
