"""Where a question's gold answer lies in each of its windows."""

import re
from collections.abc import Iterator

from spscore.data.example import Example
from spscore.tasks.extractive_qa.layout import UNANSWERABLE
from spscore.tasks.extractive_qa.passages import Question, Window

NO_ANSWER = (0, 0)
"""The first token stands for a window without the answer."""


def window_targets(example: Example, question: Question) -> list[tuple[int, int]] | None:
    """The positions of the answer's first and last tokens, for each window. None where no window holds it."""
    if example.gold == UNANSWERABLE:
        return [NO_ANSWER] * len(question.windows)
    for _, passage, start, end in sorted(_occurrences(example)):
        offsets = question.passages[passage].offsets
        tokens = [i for i, (begins, ends) in enumerate(offsets) if begins < end and ends > start]
        targets = [_within(window, tokens) if window.passage == passage else NO_ANSWER for window in question.windows]
        if set(targets) != {NO_ANSWER}:
            return targets
    return None


def _occurrences(example: Example) -> Iterator[tuple[tuple[bool, bool, int], int, int, int]]:
    """Each with its rank: where the file marks it, then as whole words, then the first answer, then the first place."""
    for rank, answer in enumerate(example.gold or ()):
        pattern = re.compile(r"\s+".join(map(re.escape, answer.split())), re.IGNORECASE)
        for number, text in enumerate(example.texts[1:]):
            for start, end in (found.span() for found in pattern.finditer(text)):
                unmarked = not {start, start - 1} & set(example.answer_starts)
                inside_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                yield (unmarked, inside_word, rank), number, start, end


def _within(window: Window, tokens: list[int]) -> tuple[int, int]:
    if not tokens or tokens[0] not in window.stretch or tokens[-1] not in window.stretch:
        return NO_ANSWER
    shift = window.position - window.stretch.start
    return tokens[0] + shift, tokens[-1] + shift
