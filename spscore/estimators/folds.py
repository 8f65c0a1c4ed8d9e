"""Folds that keep each group whole."""

import numpy as np

from spscore.arrays import Ints
from spscore.store.dump import Dump

FOLDS = 5


def assign_folds(dump: Dump, folds: int = FOLDS) -> Ints:
    """Return each row's fold. Groups are assigned in the order of their hashes, so row order does not matter."""
    groups = dump.array("group_hash")
    return np.searchsorted(np.unique(groups[dump.labelled]), groups) % folds
