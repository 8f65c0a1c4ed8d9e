"""The search for a question's best answers, over every window of every passage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spscore.arrays import Floats32
from spscore.tasks.extractive_qa.answers import normalised
from spscore.tasks.extractive_qa.passages import Question

LONGEST_ANSWER = 30
CANDIDATES = 20
EMPTY = -1
"""The empty answer's number among spans."""


@dataclass(frozen=True, slots=True)
class Answer:
    text: str = ""
    key: str = ""
    """The normalised text, by which answers are merged."""
    span: int = EMPTY
    tokens: int = 0
    passage: int | None = None
    start: int | None = None
    end: int | None = None


class SpanSearch:
    """A span's score is its start logit plus its end logit, which is one scale for all windows."""

    def __init__(self, question: Question, empty_answer: bool) -> None:
        self._question, self._empty_answer = question, empty_answer
        windows = question.windows
        self._passage = np.repeat([w.passage for w in windows], [len(w.stretch) for w in windows])
        self._token = np.concatenate([np.arange(w.stretch.start, w.stretch.stop) for w in windows])
        self._answers: dict[int, Answer] = {}

    def best(self, logits: Sequence[Floats32]) -> tuple[list[Answer], Floats32]:
        """The best answers that differ after normalisation, each at its best span, and their scores."""
        ranked = self._ranked(logits, self._span_scores(logits))
        return [answer for answer, _ in ranked], self._scores([score for _, score in ranked])

    def rescore(self, answer: Answer, logits: Sequence[Floats32]) -> Floats32:
        """`answer`'s score in another pass, then the scores of its best rivals there."""
        spans = self._span_scores(logits)
        ranked = self._ranked(logits, spans)
        if not ranked:
            return self._scores([])
        fallback = self._empty_score(logits) if answer.span == EMPTY else spans[answer.span]
        own = next((score for other, score in ranked if other.key == answer.key), fallback)
        return self._scores([own, *(score for other, score in ranked if other.key != answer.key)][:CANDIDATES])

    def window_of(self, answer: Answer) -> int:
        """The first, for the empty answer."""
        ends = np.cumsum([len(window.stretch) for window in self._question.windows])
        return int(ends.searchsorted(answer.span // LONGEST_ANSWER, "right"))

    def _ranked(self, logits: Sequence[Floats32], spans: Floats32) -> list[tuple[Answer, float]]:
        best: dict[str, tuple[Answer, float]] = {}
        for span in _falling(spans):
            answer = self._answer(span)
            if answer.key:
                best.setdefault(answer.key, (answer, spans[span]))
            if len(best) == CANDIDATES:
                break
        if self._empty_answer:
            best[""] = (Answer(), self._empty_score(logits))
        return sorted(best.values(), key=lambda found: -found[1])[:CANDIDATES]

    def _span_scores(self, logits: Sequence[Floats32]) -> Floats32:
        """One for each first token and length, and minus infinity where that runs out of the window."""
        bands = [np.empty(0, np.float32)]
        for window, output in zip(self._question.windows, logits, strict=True):
            starts, ends = output[window.position : window.position + len(window.stretch)].T
            ends = np.concatenate([ends, np.full(LONGEST_ANSWER, -np.inf, np.float32)])
            bands.append((starts[:, None] + sliding_window_view(ends, LONGEST_ANSWER)[:-1]).ravel())
        return np.concatenate(bands)

    def _empty_score(self, logits: Sequence[Floats32]) -> float:
        """The first token's, in the window where it is least: the others may rightly say that they lack the answer."""
        return float(min(output[0].sum() for output in logits))

    def _answer(self, span: int) -> Answer:
        if span not in self._answers:
            row, further = divmod(span, LONGEST_ANSWER)
            number, first = int(self._passage[row]), int(self._token[row])
            passage = self._question.passages[number]
            start, end = passage.offsets[first][0], passage.offsets[first + further][1]
            # Some tokenizers count the space before a word as part of it.
            cut = passage.text[start:end]
            text = cut.strip()
            start += len(cut) - len(cut.lstrip())
            self._answers[span] = Answer(text, normalised(text), span, further + 1, number, start, start + len(text))
        return self._answers[span]

    @staticmethod
    def _scores(scores: list[float]) -> Floats32:
        # With nothing to choose from, equal scores give the lowest confidence that there is.
        return np.array(scores or [0] * CANDIDATES, np.float32)


def _falling(scores: Floats32) -> Iterator[int]:
    """The indices of the finite scores, best first and earliest among equals, sorted only as far as is asked."""
    ceiling, count = np.inf, 4 * CANDIDATES
    while len(scores) and ceiling > -np.inf:
        floor = np.partition(scores, -count)[-count] if count < len(scores) else -np.inf
        band = np.flatnonzero((scores >= floor) & (scores < ceiling) & (scores > -np.inf))
        yield from band[np.argsort(-scores[band], kind="stable")].tolist()
        ceiling, count = floor, 8 * count
