"""Testing a risk on rows that come in groups, where the rows of one group may be wrong together in any way.

The group is the unit of sampling. Its excess is its loss minus the loss that the risk allows its rows, so the true
risk is at least that risk just if the mean excess is at least 0. Each group gets an independent exponential weight, as
in the Bayesian bootstrap. One more group is added, which is wholly wrong and stands for the bad groups that were not
drawn. It is as large as the largest, unless such groups are too small and too rare to matter. The p-value is the
chance that the weighted excess is positive.

This is Gaffke's test for a bounded mean. For single rows, and for equal groups that are wholly right or wholly wrong,
it is the exact binomial test on the groups.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from spscore.arrays import Bools, Floats, Ints

BISECTIONS = 26
LOSS_STEPS = 1000
"""A group's graded loss is rounded to this fraction of a row, so that alike groups are tallied together."""


@dataclass(frozen=True)
class GroupTally:
    """For each of several nested sets of rows, how many groups have each size and loss in it.

    The four arrays have an entry for each such kind of group in each set.
    """

    sets: int
    set_number: Ints
    size: Ints
    loss: Floats
    count: Ints

    @classmethod
    def of(cls, groups: Ints, loss: Floats, first_set: Ints | None = None) -> "GroupTally":
        """`first_set` has the first set that holds each row. By default there is one set, of all the rows."""
        first_set = np.zeros(len(groups), np.int64) if first_set is None else first_set
        sets = int(first_set.max()) + 1
        # A group changes in each set that adds rows to it. The changes are sorted by group, and then by set.
        keys = np.unique(groups, return_inverse=True)[1] * sets + first_set
        changes, change_of_row = np.unique(keys, return_inverse=True)
        group, set_number = np.divmod(changes, sets)
        first_change = group.searchsorted(group)

        def running_total(added: Floats | Ints) -> Ints:
            total = added.cumsum()
            return np.asarray((total - (total - added)[first_change]).round(), np.int64)

        sizes = running_total(np.bincount(change_of_row))
        losses = running_total(np.bincount(change_of_row, loss) * LOSS_STEPS)
        width = int(losses.max()) + 1
        kinds, kind = np.unique(sizes * width + losses, return_inverse=True)
        later = np.flatnonzero(first_change != np.arange(len(changes)))
        counts = np.zeros((sets, len(kinds)), np.int32)
        np.add.at(counts, (set_number, kind), 1)
        np.subtract.at(counts, (set_number[later], kind[later - 1]), 1)
        counts.cumsum(axis=0, out=counts)
        number, held = np.nonzero(counts)
        size, total_loss = np.divmod(kinds[held], width)
        return cls(sets, number, size, total_loss / LOSS_STEPS, counts[number, held].astype(np.int64))

    def only(self, wanted: Bools) -> "GroupTally":
        """Return the tally of the sets that are marked."""
        kept, numbers = wanted[self.set_number], wanted.cumsum() - 1
        entries = self.size[kept], self.loss[kept], self.count[kept]
        return GroupTally(int(wanted.sum()), numbers[self.set_number[kept]], *entries)

    def p_values(self, risk: float, least_size: float) -> Floats:
        """Return each set's p-value for the hypothesis that its true risk is at least `risk`.

        The added group has at least `least_size` rows. The tail of the weighted sum is Barndorff-Nielsen's
        saddlepoint approximation.
        """
        excess = self._relative_excess(risk, least_size)
        tilt = self._best_tilt(excess, added_groups=1)
        tilted = tilt[self.set_number] * excess
        evidence = self._summed(np.log1p(-tilted)) + np.log1p(-tilt)
        curvature = self._summed(np.square(tilted / (1 - tilted))) + np.square(tilt / (1 - tilt))
        # The formula is unstable where there is next to no evidence.
        root = np.sqrt(2 * np.maximum(evidence, 1e-4))
        return np.where(evidence > 1e-4, scipy.special.ndtr(np.log(root / np.sqrt(curvature)) / root - root), 1)

    def evidence(self, risk: float, least_size: float) -> Floats:
        """Return how far the log of each p-value would fall with each further sample like this one."""
        excess = self._relative_excess(risk, least_size)
        return self._summed(np.log1p(-self._best_tilt(excess, added_groups=0)[self.set_number] * excess))

    def added_sizes(self, risk: float) -> Floats:
        """Return the size of the added group for each set. It does not depend on the losses.

        Nearly every file has a text twice. The variance that groups can add grows with their size times their share of
        the rows, so where that product is less than the risk, their size counts only in that proportion.
        """
        # The entries of a set are in order of size, so these are the repeated rows in groups at least as large.
        repeated = (self.count * (self.size - 1)).cumsum()
        ends = self.set_number.searchsorted(self.set_number, side="right") - 1
        in_larger = repeated[ends] - repeated + self.count * (self.size - 1)
        weight = np.minimum(self.size * in_larger / self._summed(self.size)[self.set_number] / risk, 1)
        return self._largest(1 + (self.size - 1) * weight)

    def _relative_excess(self, risk: float, least_size: float) -> Floats:
        """Return the excess in units of the added group's, which is at least as high as any that was seen."""
        excess = (self.loss - risk * self.size) / (1 - risk)
        added = np.maximum(np.maximum(self.added_sizes(risk), self._largest(excess)), least_size)
        return np.asarray(excess / added[self.set_number])

    def _largest(self, values: Floats) -> Floats:
        """Return each set's largest value, or 1 if that is more."""
        largest = np.ones(self.sets)
        np.maximum.at(largest, self.set_number, values)
        return largest

    def _best_tilt(self, excess: Floats, added_groups: int) -> Floats:
        """Return, for each set, the t from 0 to 1 that gives the highest sum of log(1 − t × excess)."""
        tilt = np.full(self.sets, 0.5)
        for halvings in range(2, BISECTIONS):
            slope = self._summed(excess / (1 - tilt[self.set_number] * excess)) + added_groups / (1 - tilt)
            tilt -= np.copysign(0.5**halvings, slope)
        return tilt

    def _summed(self, values: Floats | Ints) -> Floats:
        return np.asarray(np.bincount(self.set_number, self.count * values, self.sets), np.float64)


def largest_group_of(groups: Ints) -> int:
    return int(np.unique(groups, return_counts=True)[1].max(initial=1))


def added_size_for(groups: Ints, risk: float) -> float:
    """Return the size of the added group for all these rows together."""
    return float(GroupTally.of(groups, np.zeros(len(groups))).added_sizes(risk)[0])


def grouped_risk_bound(groups: Ints, loss: Floats, delta: float) -> float:
    """Return the lowest risk whose p-value on these rows is at most `delta`."""
    tally, low, high = GroupTally.of(groups, loss), float(loss.mean()), 1.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (low, middle) if tally.p_values(middle, 1)[0] <= delta else (middle, high)
    return high


def p_value_of_excess(groups: Ints, loss: Floats, risk: float) -> float:
    """Return the p-value for the hypothesis that the true risk is at most `risk`. It is the same test, mirrored."""
    mistakes = float(loss.sum())
    if not mistakes:
        return 1.0
    as_independent = float(scipy.special.betainc(mistakes, len(loss) - mistakes + 1, risk))
    if (largest := largest_group_of(groups)) == 1:
        return as_independent
    return max(as_independent, float(GroupTally.of(groups, 1 - loss).p_values(1 - risk, largest)[0]))
