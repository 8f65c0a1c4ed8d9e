"""The gate's error rates, by seeded simulation. 67 in 1,000 is the 99th percentile of a 5% test."""

import numpy as np
import pytest

from spscore.metrics import paired
from tests.simulation import HANDICAP, auc, two_models
from tests.spscore.metrics.simulated_changes import simulated_changes


def firings(rows, tolerance, group_size=1, handicap=0.0, checks=1):
    generator = np.random.default_rng(0)

    def fires():
        draws = (simulated_changes(generator, rows, group_size, handicap) for _ in range(checks))
        changes = [draw.curve("maxprob", "maxprob").auc for draw in draws]
        return any(found.is_regression for found in paired.regressions(changes, [tolerance] * checks))

    count = sum(fires() for _ in range(1000))
    print(f"fired on {count} of 1,000")
    return count


def test_the_simulated_models_are_those_of_the_requirement():
    before, after, _ = two_models(np.random.default_rng(0), 1_000_000, handicap=HANDICAP)
    assert (auc(*before), auc(*after)) == pytest.approx((3.0, 3.5), abs=0.03)
    assert (before[1] == after[1]).mean() == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize(
    ("rows", "group_size", "checks"),
    [(500, 1, 1), (10_000, 1, 1), (500, 10, 1), (10_000, 10, 1), (500, 1, 6), (2000, 5, 6)],
)
def test_at_no_tolerance_equally_good_models_fail_at_most_67_times_in_1000(rows, group_size, checks):
    assert 10 < firings(rows, 0, group_size, checks=checks) <= 67


def test_at_the_default_tolerance_half_a_point_on_10000_rows_fails_nine_times_in_ten():
    assert firings(10_000, 0.25, handicap=HANDICAP) >= 900


def test_holms_correction_of_a_worked_example():
    assert paired.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.mark.parametrize(
    ("rise", "se", "regressed"), [(0.3, 0.1, True), (0.2, 0.01, False), (3, 2, False), (0, 0, False), (1, 0, True)]
)
def test_a_regression_is_both_above_the_tolerance_and_confirmed(rise, se, regressed):
    assert paired.regressions([paired.Change(2, 2 + rise, se, 1000)], [0.25])[0].is_regression == regressed
