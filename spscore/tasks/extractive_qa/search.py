"""The search for each question's best answers, over every window of every passage.

A span's score is its start logit plus its end logit, which is one scale for all windows. The passage tokens of all
windows are laid end to end, and each is a *place* where a span can start. A span is numbered
`place * LONGEST_ANSWER + further`, where `further` counts its tokens after the first.
"""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.list_arrays import offsets_of
from spscore.engine.sequences import spans as ranges
from spscore.tasks.extractive_qa.windows import Windows
from spscore.tasks.kinds.squad import character_sums, normalised_column
from spscore.tasks.kinds.text import APART, OVERLAPPING, SAME_SENTENCE
from spscore.tasks.probabilities import one_hot
from spscore.tasks.spreads import log_odds_gradient

LONGEST_ANSWER = 30
GAP = LONGEST_ANSWER - 1
CANDIDATES = 20
EMPTY = -1
"""The span number of the empty answer."""
SPANS_AT_ONCE = 200_000
_SENTENCE_END = re.compile(r"""[.!?]["'”’)]?(?=\s)|[。！？]|\n(?=\n)""")


class Answers(NamedTuple):
    """Answers that differ after normalisation, best first: [..., CANDIDATES]. Unused entries score minus infinity."""

    spans: Ints
    keys: Ints
    """A number for each normalised text. That of the empty answer is 0."""
    scores: Floats32


class SpanSearch:
    def __init__(self, windows: Windows, empty_answer: bool) -> None:
        self._windows, self._empty_answer = windows, empty_answer
        self._window = np.repeat(np.arange(len(windows.length)), windows.length)
        self._token = ranges(windows.first_token, windows.length)
        self._logit = ranges(windows.sequences.offsets[:-1] + windows.position, windows.length)
        self._first_window = np.flatnonzero(np.diff(windows.question, prepend=-1))
        self._places = np.add.reduceat(windows.length, self._first_window)
        # A gap follows each window's places, so that no span runs out of one. A slot is a place or a part of a gap.
        slots = offsets_of(windows.length + GAP)
        self._first_slot, self._slots = slots[self._first_window], np.add.reduceat(np.diff(slots), self._first_window)
        self._place_in = np.full(slots[-1], -1)
        self._place_in[ranges(slots[:-1], windows.length)] = np.arange(len(self._window))
        self._keys = pa.array([""], pa.large_string())

    def best(self, logits: Floats32) -> Answers:
        """Return each question's best answers, each at its best span. `logits` is [tokens, 2]."""
        return Answers(*(values[0] for values in self._ranked(logits[:, None])))

    def rescore(self, best: Answers, samples: Floats32) -> Floats32:
        """Return, for each pass, the score of each question's best answer and then those of its best rivals there.

        `samples` is [tokens, passes, 2], and the result is [questions, passes, CANDIDATES].
        """
        _, keys, scores = self._ranked(samples, best.spans[:, :1])
        is_own = (keys == best.keys[:, :1]) & np.isfinite(scores)
        # An answer that is not among a pass's best takes the score of its original span.
        original, real = self._empty_scores(samples), best.spans[:, 0] != EMPTY
        place, further = np.divmod(best.spans[real, 0], LONGEST_ANSWER)
        original[:, real] = (samples[self._logit[place], :, 0] + samples[self._logit[place] + further, :, 1]).T
        own = np.where(is_own.any(axis=-1), np.where(is_own, scores, -np.inf).max(axis=-1), original)
        rivals = np.take_along_axis(scores, is_own.argsort(axis=-1, kind="stable")[..., :-1], axis=-1)
        return np.concatenate([own[..., None], rivals], axis=-1).swapaxes(0, 1)

    def gradient(self, best: Answers, logits: Floats32) -> Floats:
        """Return the gradient of each best answer's log-odds against the other `best`, at `logits`: [tokens, 2]."""
        is_first = one_hot(np.zeros(len(best.scores), np.int64), CANDIDATES)
        by_answer, gradient = log_odds_gradient(best.scores, is_first), np.zeros(logits.shape)
        # The empty answer starts and ends at the first token of the window in which that token scores least.
        firsts = self._windows.sequences.offsets[:-1]
        questions = np.searchsorted(self._first_window, np.arange(len(firsts)), side="right")
        least = firsts[np.lexsort((logits[firsts].sum(axis=-1), questions))[self._first_window]]
        starts, real = np.repeat(least[:, None], CANDIDATES, axis=1), best.spans != EMPTY
        starts[real] = self._logit[best.spans[real] // LONGEST_ANSWER]
        for side, tokens in enumerate((starts, starts + np.where(real, best.spans % LONGEST_ANSWER, 0))):
            np.add.at(gradient[:, side], tokens, by_answer)
        return gradient

    def windows_of(self, spans: Ints) -> Ints:
        """Return the window of one span per question. The empty answer is in the question's first."""
        windows, real = self._first_window.copy(), spans != EMPTY
        windows[real] = self.windows_holding(spans[real])
        return windows

    def windows_holding(self, spans: Ints) -> Ints:
        """Return the window of each span. None may be the empty answer."""
        return np.asarray(self._window[spans // LONGEST_ANSWER])

    def cut(self, spans: Ints) -> tuple[list[str], Ints]:
        """Return each span's characters and where they start in its passage. The empty answer has none."""
        (starts, ends), real, text = self.bounds(spans), spans != EMPTY, self._windows.text
        cuts = [text[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
        starts[real] -= self._windows.text_start[self.windows_holding(spans[real])]
        return cuts, starts

    def bounds(self, spans: Ints) -> tuple[Ints, Ints]:
        """Return where each span starts and ends in the windows' `text`. Both are 0 for the empty answer."""
        starts, ends = np.zeros((2, *spans.shape), np.int64)
        real, characters = spans != EMPTY, self._windows.characters
        place, further = np.divmod(spans[real], LONGEST_ANSWER)
        shift = self._windows.text_start[self._window[place]]
        starts[real] = characters[self._token[place], 0] + shift
        ends[real] = characters[self._token[place] + further, 1] + shift
        return starts, ends

    def _ranked(self, logits: Floats32, own: Ints | None = None) -> Answers:
        """Search each pass of `logits`: [tokens, passes, 2]. The result is [passes, questions, CANDIDATES].

        With `own`, which is one span for each question, the keys need only show which answers are the same as that.
        """
        shape = logits.shape[1], len(self._places), CANDIDATES + 1
        ranked = Answers(np.full(shape, EMPTY), np.zeros(shape, np.int64), np.full(shape, -np.inf, np.float32))
        # Some of the best spans are the same answer, so a search is repeated more widely until it has enough.
        pending, count = np.tile(self._places > 0, (shape[0], 1)), 2 * CANDIDATES
        while pending.any():
            questions, passes = np.nonzero(pending.T)
            count = min(count, int(self._places[questions].max()) * LONGEST_ANSWER)
            sizes = np.maximum(self._places[questions], count * LONGEST_ANSWER)
            parts = np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(sizes.cumsum() // SPANS_AT_ONCE)) + 1)
            best = [self._best_spans(logits, passes[part], questions[part], count) for part in parts]
            spans, scores = map(np.concatenate, zip(*best, strict=True))
            keys = self._keys_of(spans) if own is None else self._keys_in_rows(spans, own[questions])
            is_new = _is_first_in_row(keys) & (keys != 0)
            rank = is_new.cumsum(axis=1) - 1
            row, column = np.nonzero(is_new & (rank < CANDIDATES))
            target, source = (passes[row], questions[row], rank[row, column]), (row, column)
            ranked.spans[target], ranked.keys[target] = spans[source], keys[source]
            ranked.scores[target] = scores[source]
            pending[passes, questions] = (rank[:, -1] < CANDIDATES - 1) & (spans[:, -1] != EMPTY)
            count *= 4
        if self._empty_answer:
            ranked.scores[..., -1] = self._empty_scores(logits)
        order = np.argsort(-ranked.scores, axis=-1, kind="stable")[..., :CANDIDATES]
        return Answers._make(np.take_along_axis(values, order, axis=-1) for values in ranked)

    def _best_spans(self, logits: Floats32, passes: Ints, questions: Ints, count: int) -> tuple[Ints, Floats32]:
        """Return the `count` best spans of each search and their scores, the earliest first among equals."""
        columns = np.arange(self._slots[questions].max())
        places = self._place_in.take(self._first_slot[questions, None] + columns, mode="clip")
        is_real = (places >= 0) & (columns < self._slots[questions, None])
        firsts = 2 * (self._logit[places] * logits.shape[1] + passes[:, None])
        starts, ends = (np.where(is_real, logits.take(firsts + side), -np.inf) for side in (0, 1))
        # The best spans all start at the `count` places whose own best spans are best.
        chosen = np.sort(_best_columns(starts[:, :-GAP] + _running_best(ends), count))
        rows = np.arange(len(questions))[:, None]
        scores = starts[rows, chosen, None] + sliding_window_view(ends, LONGEST_ANSWER, axis=1)[rows, chosen]
        scores = scores.reshape(len(questions), -1)
        scores = np.pad(scores, [(0, 0), (0, max(0, count - scores.shape[1]))], constant_values=-np.inf)
        best = _best_columns(scores, count)
        start, further = np.divmod(best, LONGEST_ANSWER)
        spans = places[rows, chosen[rows, start.clip(max=chosen.shape[1] - 1)]] * LONGEST_ANSWER + further
        return np.where(np.isfinite(scores[rows, best]), spans, EMPTY), scores[rows, best]

    def _keys_in_rows(self, spans: Ints, own: Ints) -> Ints:
        """Like `_keys_of`, but a span that is plainly unlike the others in its row and `own` gets a negative key."""
        starts, ends = self.bounds(np.hstack([own, spans]))
        sums = self._character_sums[ends] - self._character_sums[starts]
        order = sums.argsort(axis=1)
        is_same, may_repeat = np.diff(np.take_along_axis(sums, order, axis=1)) == 0, np.empty(sums.shape, bool)
        is_same = np.pad(is_same, [(0, 0), (1, 1)])
        np.put_along_axis(may_repeat, order, is_same[:, 1:] | is_same[:, :-1], axis=1)
        is_doubtful = (may_repeat | (sums == 0))[:, 1:]
        return np.where(is_doubtful, self._keys_of(np.where(is_doubtful, spans, EMPTY)), -2 - spans)

    @cached_property
    def _character_sums(self) -> Ints:
        return character_sums(self._windows.text)

    def _keys_of(self, spans: Ints) -> Ints:
        """Number the spans' normalised texts. A text keeps its number from one call to the next."""
        keys, real = np.zeros_like(spans), spans != EMPTY
        place, further = np.divmod(spans[real], LONGEST_ANSWER)
        # Windows, questions and passes that share a passage also share most of their spans.
        _, first, inverse = np.unique(self._token[place] * LONGEST_ANSWER + further, True, True)
        texts = normalised_column(self.cut(spans[real][first])[0])
        numbered = pa.concat_arrays([self._keys, texts]).dictionary_encode()
        keys[real] = numbered.indices.to_numpy()[len(self._keys) :][inverse]
        self._keys = numbered.dictionary
        return keys

    def _empty_scores(self, logits: Floats32) -> Floats32:
        """Return the first token's score in the window where it is least: the others may rightly lack the answer."""
        firsts = logits[self._windows.sequences.offsets[:-1]].sum(axis=-1)
        return np.asarray(np.minimum.reduceat(firsts, self._first_window).T)


def _running_best(scores: Floats32) -> Floats32:
    """Return the greatest of each `LONGEST_ANSWER` consecutive scores in a row."""
    width = 1
    while width < LONGEST_ANSWER:
        step = min(width, LONGEST_ANSWER - width)
        scores, width = np.maximum(scores[:, :-step], scores[:, step:]), width + step
    return scores


def _best_columns(scores: Floats32, count: int) -> Ints:
    """Return the columns of each row's `count` best scores in order, the earliest first among equals."""
    order = _falling_order(scores).astype(np.int64)
    order <<= 32
    order += np.arange(scores.shape[1])
    order.partition(min(count, scores.shape[1]) - 1)
    return np.asarray(np.sort(order[:, :count]) & 0xFFFFFFFF)


def _falling_order(scores: Floats32) -> Ints:
    """Return 32-bit integers that rise exactly as `scores` fall, so that an index can share a sort key with one."""
    bits = (0 - scores).view(np.int32)
    return np.asarray(bits ^ ((bits >> 31) & 0x7FFFFFFF))


def _is_first_in_row(keys: Ints) -> Bools:
    order = keys.argsort(axis=1, kind="stable")
    is_first = np.empty(keys.shape, bool)
    np.put_along_axis(is_first, order, np.diff(np.take_along_axis(keys, order, axis=1), prepend=-1) != 0, axis=1)
    return is_first


def nearness(windows: Windows, search: SpanSearch, spans: Ints) -> Ints:
    """Return how near each span is to the first of its row. `spans` is [questions, candidates].

    A rival that overlaps the prediction only cuts the same answer differently. One in another sentence means that the
    model is unsure where the answer is, which is what a distracting sentence causes.
    """
    starts, ends = search.bounds(spans)
    breaks = np.union1d(windows.text_start, [end.end() for end in _SENTENCE_END.finditer(windows.text)])
    # Some tokenizers count the space before a word as part of it, so a span's last character gives its sentence.
    sentences = breaks.searchsorted(ends - 1, side="right")
    overlaps = (starts < ends[:, :1]) & (ends > starts[:, :1])
    near = np.select([overlaps, sentences == sentences[:, :1]], [OVERLAPPING, SAME_SENTENCE], APART)
    near[(spans == EMPTY) | (spans[:, :1] == EMPTY)] = APART
    near[:, 0] = OVERLAPPING
    return near
