"""Made-up scores whose true AUC and risk are known."""

import numpy as np
from scipy import special

from spscore.metrics.curve import Ranking

MARGIN, HANDICAP = 1.964, 0.102

RISK_CURVES = {
    "rising": lambda coverage: 0.3 * coverage**3,
    "flat": lambda coverage: np.full_like(coverage, 0.0505),
    "confident errors": lambda coverage: np.where(coverage < 0.02, 0.3, 0.25 * coverage**3),
}
"""The chance that a row is wrong, by the share of rows that are more confident."""

_GRID = (np.arange(100_000) + 0.5) / 100_000


def true_risks(curve):
    """At each coverage of a fine grid."""
    return _GRID, RISK_CURVES[curve](_GRID).cumsum() / np.arange(1, len(_GRID) + 1)


def heldout_draw(curve, rows, generator):
    """Confidences, of which one less is the true coverage, and which rows are wrong."""
    coverage = generator.random(rows)
    return 1 - coverage, generator.random(rows) < RISK_CURVES[curve](coverage)


def two_models(generator, rows, group_size=1, handicap=0.0):
    """Two models' confidences and losses on the same rows, and the rows' groups.

    Both have an AUC near 3.0 and share about 90% of their predictions. Each has luck of its own with a whole
    group. `HANDICAP` lifts the second's AUC to 3.5.
    """
    groups = np.arange(rows) // group_size

    def draw():
        return generator.normal(size=groups[-1] + 1)[groups] * 0.8 + generator.normal(size=rows) * 0.6

    ease, trap = draw(), draw()
    sides = []
    for penalty in (0, handicap):
        seen = 0.9 * ease + 0.436 * draw()
        margin = MARGIN - penalty + seen + 1.25 * (0.92 * trap + 0.392 * draw())
        sides.append((special.ndtr(seen), (margin < 0).astype(float)))
    return *sides, groups


def auc(confidence, loss):
    return 100 * Ranking.of(confidence).curve(loss).auc()
