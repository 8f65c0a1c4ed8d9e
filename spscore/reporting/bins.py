"""Accuracy in bins of confidence, for the plot that shows whether a confidence means what it says."""

from dataclasses import dataclass

import numpy as np

from spscore.arrays import Floats
from spscore.metrics.intervals import Groups, Interval
from spscore.store.dump import Dump

BINS, BIN_ROWS = 10, 20


@dataclass(frozen=True)
class Bin:
    confidence: float
    accuracy: float
    interval: Interval


def bins_of(dump: Dump, confidence: Floats) -> list[Bin]:
    """Split the labelled rows by confidence into bins of about equal size. Tied rows stay in one bin."""
    labelled = dump.labelled
    confidence, correct, groups = confidence[labelled], dump.grades[labelled], dump.array("group_hash")[labelled]
    count = max(1, min(BINS, len(confidence) // BIN_ROWS))
    places = np.quantile(confidence, np.arange(1, count) / count).searchsorted(confidence)
    return [
        Bin(
            float(confidence[rows].mean()),
            float(correct[rows].mean()),
            Groups(groups[rows]).share_interval(correct[rows]),
        )
        for rows in (np.flatnonzero(places == place) for place in np.unique(places))
    ]
