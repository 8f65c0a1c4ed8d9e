"""The guarantee for a graded loss, by seeded simulation. 67 in 1,000 is the 99th percentile of a 5% chance."""

import math

import numpy as np
import pytest
from scipy import stats

from spscore.metrics.thresholds import Candidates, graded_p_value, graded_risk_bound
from tests.simulation import RISK_CURVES, true_risks

LOSSES = {
    "beta": lambda mean, generator: generator.beta(mean / 2 + 1e-12, (1 - mean) / 2),
    "all or nothing": lambda mean, generator: (generator.random(len(mean)) < mean).astype(float),
}
"""Losses with a given mean. The last has the largest variance that there can be."""


def cuts(choose, curve, losses, draws):
    generator = np.random.default_rng(0)
    for _ in range(draws):
        coverage = generator.random(2000)
        yield choose(Candidates(1 - coverage, LOSSES[losses](RISK_CURVES[curve](coverage), generator)))


@pytest.mark.parametrize(
    ("curve", "losses"), [("rising", "beta"), ("rising", "all or nothing"), ("flat", "all or nothing")]
)
def test_the_true_risk_passes_the_target_at_most_67_times_in_1000(curve, losses):
    found = filter(None, cuts(lambda candidates: candidates.guaranteed(0.05, 0.05), curve, losses, 1000))
    coverages, (grid, risks) = np.array([1 - cut.threshold for cut in found]), true_risks(curve)
    violations = (np.interp(coverages, grid, risks) > 0.05).sum()
    print(f"{curve}, {losses}: {violations} violations")
    assert violations <= 67
    if curve == "rising":
        mean, best = coverages.sum() / 1000, grid[risks <= 0.05].max()
        print(f"coverage {mean:.3f}, best {best:.3f}")
        assert best - 0.1 <= mean <= best


def test_the_empirical_threshold_would_fail_that_test():
    coverages = [1 - cut.threshold for cut in cuts(lambda one: one.empirical(0.05), "rising", "beta", 100)]
    assert (np.interp(coverages, *true_risks("rising")) > 0.05).mean() > 0.3


@pytest.mark.parametrize(("loss", "rows"), [(0, 100), (0.4, 100), (7.2, 300), (30, 1000), (41.5, 1000), (80, 1000)])
def test_the_p_value_is_the_lesser_of_hoeffdings_and_bentkuss(loss, rows):
    seen = min(loss / rows, 0.05)
    hoeffding = math.exp(-rows * stats.entropy([seen, 1 - seen], [0.05, 0.95]))
    bentkus = math.e * stats.binom.cdf(math.ceil(loss), rows, 0.05)
    assert graded_p_value(np.array(float(loss)), np.array(rows), 0.05) == pytest.approx(min(hoeffding, bentkus))


def test_the_bound_is_the_lowest_risk_that_passes():
    assert graded_risk_bound(0.0, 100, 0.05) == pytest.approx(1 - 0.05**0.01)
    bound = graded_risk_bound(41.5, 1000, 0.05)
    assert math.e * stats.binom.cdf(42, 1000, bound) == pytest.approx(0.05)
    assert graded_risk_bound(10.0, 10, 0.05) == 1
