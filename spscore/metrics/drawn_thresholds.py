"""Choosing a threshold for a pool of which only some rows were drawn to be labelled, at unequal rates.

The candidates and their coverages are the whole pool's. Each is tested on the rows that it answers whose key is below
the lowest rate among all that it answers. Those are a plain random sample of them, so the tests of `thresholds` apply.
A row that was left blank counts as a mistake, since it may have been skipped for being hard.
"""

import math

import numpy as np

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.grouped_risk import GroupTally, added_size_for, largest_group_of
from spscore.metrics.labelling import Drawn
from spscore.metrics.thresholds import STEPS, Candidates, Cut, last_passing, log_likelihood_ratio

FIRST_ROUND_SHARE, LATER_ROUND_SHARE = 0.85, 0.75
"""The share of delta that the first round spends, and the share of what is left that each later one does."""
START_MISTAKES = (1, 4, 12, 36, 108)
"""A sequence starts where the labels first suffice to pass with this many mistakes."""
GROUP_MARGIN = 1.2
UNFINISHED_POWER = 8
"""A sheet may be tried many times as it fills, so it gets its round's delta times its finished share to this power."""


def delta_of_round(delta: float, rounds: int) -> float:
    """Return what a round may spend. All rounds sum to delta, so one may go on until a threshold passes."""
    if rounds == 1:
        return delta * FIRST_ROUND_SHARE
    return delta * (1 - FIRST_ROUND_SHARE) * LATER_ROUND_SHARE * (1 - LATER_ROUND_SHARE) ** (rounds - 2)


def fewest_labels(risk: float, delta: float = 0.05) -> int:
    """Return the number of answered rows that a first round needs, if none of them is wrong."""
    return math.ceil(math.log(delta_of_round(delta, 1)) / math.log1p(-risk))


class DrawnCandidates(Candidates):
    def __init__(
        self, confidence: Floats, wrong: Bools | Floats, groups: Ints, least_size: float, drawn: Drawn
    ) -> None:
        super().__init__(confidence, wrong, None, least_size)
        weights, self._rounds, self._finished = drawn.weights, drawn.rounds, drawn.finished
        self._earlier: DrawnCandidates | None = None
        if drawn.rounds > 1:
            self._earlier = DrawnCandidates(confidence, wrong, groups, least_size, drawn.before_last_round())
        weight, loss = (np.bincount(self._level, values).cumsum() for values in (weights, weights * wrong))
        self._mistakes = self._answered * loss / np.maximum(weight, 1)

        lowest = np.ones(len(self._answered))
        np.minimum.at(lowest, self._level, drawn.rates)
        rows = np.flatnonzero(drawn.labelled | drawn.blank)
        self._lowest_rates, self._keys, self._level = np.minimum.accumulate(lowest), drawn.keys[rows], self._level[rows]
        self._wrong, self._groups = np.where(drawn.blank[rows], 1.0, wrong[rows]), groups[rows]
        self.largest_group = largest_group_of(self._groups)

        self._tested, self._tested_loss = np.zeros((2, len(lowest)))
        for rate in np.unique(self._lowest_rates):
            levels, even = self._lowest_rates == rate, self._keys < rate
            for totals, values in ((self._tested, even), (self._tested_loss, even * self._wrong)):
                totals[levels] = np.bincount(self._level, values, len(lowest)).cumsum()[levels]
        # Of the candidates that are tested on the same rows, only the one with the most coverage matters.
        self._widest = np.flatnonzero(np.diff(self._tested, append=-1) != 0)
        falls = np.flatnonzero(np.diff(self._lowest_rates))
        self._grid = np.union1d(self._widened(self._grid), falls)

    def guaranteed(self, risk: float, delta: float) -> Cut | None:
        """Return the best cut that any round passes, so that more labels never give less."""
        best = self._best_level(risk, delta)
        return None if best < 0 else self._cut(best)

    def can_guarantee(self, risk: float, delta: float) -> bool:
        return self.guaranteed(risk, delta) is not None

    def _best_level(self, risk: float, delta: float) -> int:
        earlier = self._earlier._best_level(risk, delta) if self._earlier else -1
        delta = delta_of_round(delta, self._rounds) * self._finished**UNFINISHED_POWER
        starts = self._starts(risk, delta)
        steps = np.union1d(self._grid[self._grid >= starts.min()], starts)
        p_values = self._p_value(self._tested_loss[steps], np.maximum(self._tested[steps], 1e-9), risk)
        for rate in np.unique(self._lowest_rates[steps[p_values <= delta]]):
            hopeful = (p_values <= delta) & (self._lowest_rates[steps] == rate)
            p_values[hopeful] = np.maximum(p_values[hopeful], self._by_group(steps[hopeful], rate, risk))
        best = last_passing(steps, p_values, starts, delta)
        return max(earlier, -1 if best is None else best)

    def growth_needed(self, risk: float, delta: float) -> float | None:
        evidence = float(log_likelihood_ratio(self._tested_loss, self._tested, risk).max())
        return -math.log(delta_of_round(delta, self._rounds + 1)) / evidence if evidence > 0 else None

    def _widened(self, levels: Ints) -> Ints:
        return self._widest[self._widest.searchsorted(levels)]

    def _starts(self, risk: float, delta: float) -> Ints:
        """Return as many starts as the labels can reach with an equal share of delta each. No label is looked at."""
        most = np.maximum.accumulate(self._tested)
        sizes = np.unique(np.geomspace(1, max(most[-1], 1), 5 * STEPS).round())
        added_size = self._added_size_at(self._lowest_rates[0], risk)
        p_values = [self._p_values_with(mistakes, sizes, risk, added_size) for mistakes in START_MISTAKES]
        for count in range(len(p_values), 0, -1):
            if p_values[count - 1][-1] <= delta / count:
                needed = [sizes[(one <= delta / count).argmax()] for one in p_values[:count]]
                return self._widened(most.searchsorted(needed))
        return self._widened(np.array([self._tested.argmax()]))

    def _p_values_with(self, mistakes: int, sizes: Floats, risk: float, added_size: float) -> Floats:
        """Return the p-value that samples of these sizes would have, if this many single rows of each were wrong."""
        wrong = np.minimum(mistakes, sizes)
        p_values = self._p_value(wrong, sizes, risk)
        if added_size == 1 or mistakes >= risk * sizes[-1]:
            return p_values
        counts, count = np.column_stack([sizes - wrong, wrong]).astype(np.int64).ravel(), len(sizes)
        tally = GroupTally(count, np.arange(count).repeat(2), np.ones_like(counts), np.tile([0.0, 1.0], count), counts)
        # Right rows that share a group count for a little less than single ones.
        return np.maximum(p_values, GROUP_MARGIN * tally.p_values(risk, added_size))

    def _added_size_at(self, rate: float, risk: float) -> float:
        """Return the size of the unseen wrong group, for the candidates that have this lowest rate."""
        assert self._groups is not None
        groups = self._groups[(self._keys < rate) & (self._lowest_rates[self._level] >= rate)]
        return max(self._least_size, added_size_for(groups, risk) if len(groups) else 1)

    def _by_group(self, steps: Ints, rate: float, risk: float) -> Floats:
        """Return the p-values of the test on groups, for candidates that have one lowest rate. It may not be needed."""
        assert self._groups is not None
        if (added_size := self._added_size_at(rate, risk)) == 1:
            return np.zeros(len(steps))
        rows = (self._keys < rate) & (self._level <= steps[-1])
        groups, first_set = self._groups[rows], steps.searchsorted(self._level[rows])
        # The last candidates may add no labelled row, and then have the p-value of the one before them.
        p_values = GroupTally.of(groups, self._wrong[rows].astype(np.float64), first_set).p_values(risk, added_size)
        return np.pad(p_values, (0, len(steps) - len(p_values)), mode="edge")
