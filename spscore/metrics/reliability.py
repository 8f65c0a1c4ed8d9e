"""Whether probabilities mean what they say, and a monotone map that makes any confidence a probability."""

from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools, Floats
from spscore.metrics.curve import Ranking
from spscore.metrics.intervals import Groups, Interval
from spscore.store.dump import Dump

ECE_BINS = 15
PLOT_BINS, BIN_ROWS = 10, 20


def expected_calibration_error(probability: Floats, correct: Bools | Floats) -> float:
    """Return the mean gap between probability and accuracy, over bins that hold equally many rows.

    Rows that tie each count with their mean accuracy, so a bin's edge among them does not depend on row order.
    """
    ranking = Ranking.of(probability)
    curve = ranking.curve(correct.astype(np.float64))
    gaps = np.repeat(ranking.thresholds - curve.mean_losses, curve.sizes)[::-1]
    return float(sum(abs(part.sum()) for part in np.array_split(gaps, ECE_BINS)) / len(gaps))


def brier_score(probability: Floats, correct: Bools | Floats) -> float:
    return float(np.square(probability - correct).mean())


def monotone_points(
    confidence: Floats, correct: Bools | Floats, stands_for: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the confidences and the probabilities of a rising line, by centred isotonic regression.

    Isotonic regression gives steps. A line through their centres (Oron and Flournoy 2017) keeps the rows' order.
    `stands_for` is the number of rows that each one stands for, if they were drawn at unequal rates.
    """
    from scipy.optimize import isotonic_regression

    stands_for = np.ones(len(confidence)) if stands_for is None else stands_for
    levels, level_of_row = np.unique(confidence, return_inverse=True)
    right, sizes = np.bincount(level_of_row, correct * stands_for), np.bincount(level_of_row, stands_for)
    weights = sizes.astype(np.float64)
    # Half a right row at the bottom and half a wrong one at the top keep the ends from claiming certainty.
    bottom, top = stands_for[[confidence.argmin(), confidence.argmax()]] / 2
    right[0] += bottom
    weights[0] += bottom
    weights[-1] += top
    steps = isotonic_regression(right / weights, weights=weights)
    starts = steps.blocks[:-1]
    centres = np.add.reduceat(levels * sizes, starts) / np.add.reduceat(sizes, starts)
    return np.clip(centres, levels[starts], levels[steps.blocks[1:] - 1]), steps.x[starts]


@dataclass(frozen=True)
class Bin:
    confidence: float
    accuracy: float
    interval: Interval


def bins_of(dump: Dump, confidence: Floats) -> list[Bin]:
    """Split the labelled rows by confidence into bins of about equal size. Tied rows stay in one bin."""
    labelled = dump.labelled
    confidence, correct, groups = confidence[labelled], dump.grades[labelled], dump.array("group_hash")[labelled]
    count = max(1, min(PLOT_BINS, len(confidence) // BIN_ROWS))
    places = np.quantile(confidence, np.arange(1, count) / count).searchsorted(confidence)
    return [
        Bin(
            float(confidence[rows].mean()),
            float(correct[rows].mean()),
            Groups(groups[rows]).share_interval(correct[rows]),
        )
        for rows in (np.flatnonzero(places == place) for place in np.unique(places))
    ]
