"""The guarantee, the test of a broken target and the test for drift, on rows that come in groups."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spscore
from spscore.metrics.drift import drift_of, heldout_profile
from spscore.metrics.grouped_risk import GroupTally, p_value_of_excess
from spscore.metrics.operating_point import Target, point_per_group
from spscore.metrics.thresholds import Candidates
from spscore.render.result import dump_of


def whole_groups(generator, sizes, chance, confidence=None):
    """Return confidences, mistakes and groups. Each group has one confidence, and is wholly wrong or wholly right."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    confidence = generator.random(len(sizes)) if confidence is None else confidence
    return confidence[group], (generator.random(len(sizes)) < chance)[group], group


def confident_groups(generator):
    confidence = np.r_[0.9 + 0.1 * generator.random(300), 0.3 + 0.3 * generator.random(3000)]
    return whole_groups(generator, np.repeat([10, 1], [300, 3000]), np.repeat([0.051, 0.5], [300, 3000]), confidence)


def a_few_huge_groups(generator):
    return whole_groups(generator, np.repeat([300, 1], [4, 3000]), np.repeat([0.18, 0], [4, 3000]))


def only_large_groups_err(generator):
    sizes = np.where(generator.random(1500) < 0.03, 30, 1)
    return whole_groups(generator, sizes, np.where(sizes > 1, 0.106, 0))


def rare_groups_tip_the_risk(generator):
    sizes = np.repeat([20, 1], [generator.poisson(4.5), 2910])
    return whole_groups(generator, sizes, np.where(sizes > 1, 0.73, 0.03))


def uneven_groups(generator):
    return whole_groups(generator, generator.geometric(0.25, 600), 0.051)


def partly_wrong_groups(generator):
    group = np.arange(3000) // 15
    return generator.random(3000), generator.random(3000) < generator.beta(0.3, 5.58, 200)[group], group


@pytest.mark.parametrize(
    "draw",
    [
        confident_groups,
        a_few_huge_groups,
        only_large_groups_err,
        rare_groups_tip_the_risk,
        uneven_groups,
        partly_wrong_groups,
    ],
)
def test_a_risk_above_the_target_is_guaranteed_in_at_most_5_percent_of_draws(draw):
    generator = np.random.default_rng(0)
    assert sum(Candidates(*draw(generator)).guaranteed(0.05, 0.05) is not None for _ in range(200)) <= 10


def test_the_guarantee_holds_for_every_value_at_once_when_their_rows_err_in_groups():
    generator, false_guarantees = np.random.default_rng(0), 0
    group = confident_groups(generator)[2]
    rows = {"confidence": 1, "correct": True, "group": group, "tier": group % 2}
    template = dump_of(spscore.eval(pd.DataFrame(rows)))
    for _ in range(40):
        confidence, wrong, _ = confident_groups(generator)
        dump = template.with_column("correct", ~wrong).with_column("conf_confidence", confidence)
        false_guarantees += point_per_group(dump, "confidence", Target(0.05, None, 0.05), "tier").met
    assert false_guarantees <= 2


@pytest.mark.parametrize(("groups", "wrong"), [(60, 0), (100, 1), (1000, 35)])
def test_equal_groups_that_err_as_a_whole_get_the_binomial_test_on_groups(groups, wrong):
    group = np.repeat(np.arange(groups), 4)
    (p_value,) = GroupTally.of(group, (group < wrong).astype(float)).p_values(0.05, 4)
    assert p_value == pytest.approx(stats.binom.cdf(wrong, groups, 0.05), rel=0.02)


def test_each_nested_set_has_the_p_value_of_its_randomly_weighted_groups():
    generator = np.random.default_rng(0)
    group, first_set = generator.integers(100, size=400), generator.integers(3, size=400)
    loss = generator.random(400) * (generator.random(400) < 0.1)
    weights = generator.exponential(size=(20_000, 101))
    excesses = (np.bincount(group, (loss - 0.15) * (first_set <= number), 100) for number in range(3))
    expected = [(weights @ np.append(excess, 0.85 * 12) > 0).mean() for excess in excesses]
    assert GroupTally.of(group, loss, first_set).p_values(0.15, 12) == pytest.approx(expected, rel=0.1)


def test_small_groups_of_independent_rows_cost_little_coverage():
    generator = np.random.default_rng(0)
    coverage = generator.random(10_000)
    rows = 1 - coverage, generator.random(10_000) < 0.3 * coverage**3
    alone, singly, in_threes = (
        Candidates(*rows, groups).guaranteed(0.05, 0.05) for groups in (None, np.arange(10_000), np.arange(10_000) // 3)
    )
    assert singly == alone
    assert alone.answered - 150 <= in_threes.answered <= alone.answered


def test_one_repeated_text_among_independent_rows_costs_little_coverage():
    generator, answered, copies = np.random.default_rng(0), np.zeros(2), 2
    for _ in range(100):
        confidence = np.r_[np.full(copies, 0.9), generator.random(1000 - copies)]
        wrong = (generator.random(1000) < 0.4 * (1 - confidence) ** 2) & (np.arange(1000) >= copies)
        groups = np.maximum(np.arange(1000), copies - 1)
        cuts = [Candidates(confidence, wrong, one).guaranteed(0.05, 0.05) for one in (None, groups)]
        answered += [cut.answered if cut else 0 for cut in cuts]
    assert answered[1] >= 0.97 * answered[0] > 0


def test_a_target_that_holds_is_seldom_found_broken_by_a_few_large_groups():
    generator, sizes = np.random.default_rng(0), np.repeat([100, 1], [20, 2000])
    draws = (whole_groups(generator, sizes, 0.05) for _ in range(200))
    assert sum(p_value_of_excess(group, wrong.astype(float), 0.05) <= 0.025 for _, wrong, group in draws) <= 5
    _, wrong, group = whole_groups(generator, sizes, 0.3)
    assert p_value_of_excess(group, wrong.astype(float), 0.05) <= 0.025


def test_uneven_groups_give_no_false_drift_and_hide_no_real_one():
    generator, template = np.random.default_rng(0), dump_of(spscore.eval({"confidence": [0.5], "correct": [True]}))

    def week(power=1):
        sizes = np.minimum(generator.zipf(2, 500), 200)
        confidence, _, group = whole_groups(generator, sizes, 0)
        dump = template.take(np.zeros(len(group), int)).with_column("group_hash", group)
        return dump.with_column("conf_confidence", confidence**power)

    def drifted(power):
        return drift_of(week(power), "confidence", heldout_profile(week(), "confidence")).drifted

    assert [drifted(1) for _ in range(200)].count(False) >= 199
    assert sum(drifted(2) for _ in range(40)) >= 30
