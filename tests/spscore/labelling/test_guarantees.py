"""Small forms of the simulations in benchmarks/labelling_loop.py."""

import numpy as np
import pytest

from benchmarks import labelling_loop as loop

CONFIDENCE = np.linspace(1, 0, 3000)
RISING = loop.synthetic_pool(np.random.default_rng(0).random(3000) < 0.005 + 0.5 * (1 - CONFIDENCE) ** 5, CONFIDENCE)


def test_a_sample_buys_more_coverage_than_random_labels():
    drawn = loop.judged(RISING, loop.sampled(RISING, 300, 0.03, 40), 0.03)
    random = loop.judged(RISING, loop.at_random(RISING, 300, 0.03, 40), 0.03)
    assert drawn.coverages.mean() > random.coverages.mean() + 0.15


@pytest.mark.parametrize("group_size", [1, 10])
def test_the_guarantee_holds_over_two_rounds_where_every_threshold_is_just_too_risky(group_size):
    assert loop.false_guarantees(60, group_size) <= 3


def test_the_audits_interval_holds_the_true_risk():
    assert loop.audits_that_hold(RISING, 0.8, 100, 200) >= 190


def test_p_correct_from_a_sample_describes_the_whole_pool():
    assert loop.expected_accuracies(RISING, 300, 0.03, 60).mean() == pytest.approx(
        RISING.dump.correct.mean(), abs=0.015
    )
