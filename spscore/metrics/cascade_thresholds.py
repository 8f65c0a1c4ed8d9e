"""Choosing a cascade's thresholds: one for agreement with the large model, or a pair for a risk or a cost.

For agreement, a row's loss is 1 if the small model keeps it and differs from the large one. The mean is over all rows,
so it can only rise as the threshold falls. The thresholds are therefore tested in one sequence, from the highest down,
each with all of delta (Bates et al. 2021). A row that is handed on has no loss whatever the large model says, so the
large model need not see any row below the first threshold that fails.

For a risk, the share that is handed on takes one of a few values that are fixed beforehand. Under each, the cascade is
a single model whose most confident rows are those that the small model keeps, and `Candidates` finds its threshold on
all the rows together. The shares divide delta, so all their results hold at once, and any may be chosen.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.grouped_risk import GroupTally, added_size_for
from spscore.metrics.thresholds import Candidates, Cut, binomial_p_value

ALLOWED_DISAGREEMENTS = 75
"""The proof's sample is so large that the target allows this many. Its margin is then a fifth of what is allowed."""
ROWS_PER_GROUP = 4
"""A group counts as this many rows at most towards that size, since its rows may all disagree together."""
HANDED_SHARES = (0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1)
COVERAGE_TOLERANCE = 0.02
"""This much coverage is given up, if that lets fewer rows be handed on."""
COST_STEPS = 40
_KEPT = 3.0
"""The rank of the rows that the small model keeps. Halfway to it is still above every probability."""


def proof_rows(groups: Ints, agreement: float) -> Ints:
    """Return a random sample of whole groups, by the order of their hashes, that is as large as a proof needs."""
    hashes = np.unique(groups)
    count = math.ceil(ALLOWED_DISAGREEMENTS / (1 - agreement) / min(len(groups) / len(hashes), ROWS_PER_GROUP))
    return np.flatnonzero(groups <= hashes[:count][-1])


class AgreementProof:
    """The test that a cascade gives the large model's prediction on at least a share `agreement` of the rows."""

    def __init__(self, groups: Ints, agreement: float, delta: float) -> None:
        self._groups, self._risk, self._delta = groups, 1 - agreement, delta
        self._added_size = added_size_for(groups, self._risk)

    @property
    def fewest_rows(self) -> int:
        """The number of rows that a proof takes if the models agree on them all."""
        return math.ceil(self._added_size * math.log(self._delta) / math.log1p(-self._risk))

    def holds(self, differing: Ints) -> bool:
        """`differing` are the rows that the small model keeps, and on which it differs from the large one."""
        rows = len(self._groups)
        if binomial_p_value(np.array(float(len(differing))), np.array(float(rows)), self._risk) > self._delta:
            return False
        if self._added_size == 1:
            return True
        loss = np.bincount(differing, minlength=rows).astype(np.float64)
        return bool(GroupTally.of(self._groups, loss).p_values(self._risk, self._added_size)[0] <= self._delta)

    def lowest_threshold(self, confidence: Floats, offered: Bools, differs: Callable[[Ints], Bools]) -> float | None:
        """Return the threshold that hands on the fewest rows, or None if the rows are too few for any.

        Only the `offered` rows can be kept. `differs` runs the large model on some rows, and says where it differs.
        """
        differing = np.empty(0, np.int64)
        if not self.holds(differing):
            return None
        waiting = np.flatnonzero(offered)[np.argsort(-confidence[offered], kind="stable")]
        while len(waiting) and self.holds(differing):
            # The rounds shrink as the disagreements grow denser, so that the last one overshoots by little.
            rows, waiting = np.split(waiting, [max(len(waiting) // 3, len(confidence) // 20, 32)])
            differing = np.append(differing, rows[differs(rows)])
        failing = bisect_left(range(len(differing)), True, key=lambda last: not self.holds(differing[: last + 1]))
        if failing == len(differing):
            return float(confidence.min())
        return threshold_above(confidence, float(confidence[differing[failing]]))


def threshold_above(confidence: Floats, level: float) -> float:
    """Return a threshold halfway to the next level, so that rounding noise cannot move tied rows across it."""
    higher = confidence[confidence > level]
    return max(level / 2 + float(higher.min()) / 2 if len(higher) else level, math.nextafter(level, math.inf))


@dataclass(frozen=True)
class Stage:
    """What one model makes of the held-out rows."""

    confidence: Floats
    wrong: Bools
    offered: Bools
    """The rows that it can answer at all."""

    def take(self, rows: Ints) -> "Stage":
        return Stage(self.confidence[rows], self.wrong[rows], self.offered[rows])

    def threshold(self, groups: Ints, choose: Callable[[Candidates], Cut | None]) -> float | None:
        """Return the threshold that `choose` takes among this model's own, if any."""
        rows = self.offered
        cut = choose(Candidates(self.confidence[rows], self.wrong[rows], groups[rows])) if rows.any() else None
        return cut.threshold if cut else None

    def answers(self, threshold: float | None) -> Bools:
        return self.offered & (self.confidence >= (math.inf if threshold is None else threshold))


@dataclass(frozen=True)
class Pair:
    """The least confidence at which each model answers. None means that it answers no row.

    A large model that would answer no row is not run, so the small model alone is one of the pairs.
    """

    first: float | None
    second: float | None

    def hands_on(self, first: Stage) -> Bools:
        return ~first.answers(self.first) & (self.second is not None)


@dataclass(frozen=True)
class Stages:
    """Both models on the same labelled rows. The second one's confidences are from 0 to 1."""

    first: Stage
    second: Stage
    groups: Ints

    def take(self, rows: Ints) -> "Stages":
        return Stages(self.first.take(rows), self.second.take(rows), self.groups[rows])

    def outcome(self, pair: Pair) -> tuple[Bools, Bools, Bools]:
        """Return which rows are handed on, which are answered, and which are answered wrongly."""
        kept = self.first.answers(pair.first)
        answered = kept | self.second.answers(pair.second)
        return pair.hands_on(self.first), answered, answered & np.where(kept, self.first.wrong, self.second.wrong)

    def guaranteed(self, risk: float, delta: float) -> Pair | None:
        """Return the pair that hands on the fewest rows, among those that answer nearly the most at this risk."""
        pairs = [
            self._pair(share, lambda one: one.guaranteed(risk, delta / len(HANDED_SHARES))) for share in HANDED_SHARES
        ]
        coverages = {pair: self.outcome(pair)[1].mean() for pair in pairs if pair}
        best = max(coverages.values(), default=0)
        near_best = [pair for pair, coverage in coverages.items() if coverage >= best - COVERAGE_TOLERANCE]
        return min(near_best, key=lambda pair: (self.outcome(pair)[0].sum(), -coverages[pair]), default=None)

    def cheapest(self, cost_wrong: float, cost_review: float, cost_then: float) -> Pair:
        """Return the pair that costs the least on these rows."""

        def cost(pair: Pair) -> float:
            handed, answered, wrong = self.outcome(pair)
            return float(cost_then * handed.sum() + cost_review * (~answered).sum() + cost_wrong * wrong.sum())

        def choose(candidates: Candidates) -> Cut | None:
            return candidates.cheapest(cost_wrong, cost_review)

        def cheapest_at(share: float) -> Pair:
            first = self._first_threshold(share)
            handed = replace(self.second, offered=self.second.offered & ~self.first.answers(first))
            return Pair(first, handed.threshold(self.groups, choose))

        alone = Pair(self.first.threshold(self.groups, choose), None)
        return min(alone, *map(cheapest_at, np.linspace(0, 1, COST_STEPS + 1).tolist()), key=cost)

    def _first_threshold(self, share: float) -> float | None:
        """Return the threshold that hands on about this share of the rows. It does not depend on the labels."""
        confidence = self.first.confidence
        if (handed := round(share * len(confidence))) == len(confidence):
            return None
        return (
            threshold_above(confidence, float(np.sort(confidence)[handed - 1])) if handed else float(confidence.min())
        )

    def _pair(self, share: float, choose: Callable[[Candidates], Cut | None]) -> Pair | None:
        kept = self.first.answers(first := self._first_threshold(share))
        confidence = np.where(kept, _KEPT, self.second.confidence)
        both = Stage(confidence, np.where(kept, self.first.wrong, self.second.wrong), kept | self.second.offered)
        if (second := both.threshold(self.groups, choose)) is None:
            return None
        return Pair(first, second if second <= 1 else None)
