"""Folds that keep each group whole."""

import numpy as np

from spscore.arrays import Ints
from spscore.store.dump import Dump

FOLDS = 5


def assign_folds(dump: Dump, folds: int = FOLDS) -> Ints:
    """Deals the labelled groups out in the order of their hashes, which is arbitrary yet not the rows' order."""
    groups = dump.array("group_hash")
    return np.searchsorted(np.unique(groups[dump.labelled]), groups) % folds
