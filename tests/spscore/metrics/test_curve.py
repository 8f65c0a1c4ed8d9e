import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.metrics import auc as trapezoid
from sklearn.metrics import roc_auc_score

from spscore.metrics.curve import Ranking, normalised_auc

confidences = st.sampled_from([0.0, -0.0, 0.25, 0.5, 1.0]) | st.floats(-5, 5)
scored = st.lists(st.tuples(confidences, st.sampled_from([0.0, 1.0])), min_size=1, max_size=40)
graded = st.lists(st.tuples(confidences, st.sampled_from([0.0, 0.25, 0.5, 1.0])), min_size=1, max_size=40)


def curve(rows):
    confidence, loss = np.array(rows, dtype=float).T
    return Ranking.of(confidence).curve(loss)


def brute_force_risks(rows):
    def carried(confidence):
        tied = [Fraction(loss) for other, loss in rows if other == confidence]
        return sum(tied) / len(tied)

    losses = [carried(confidence) for confidence, _ in sorted(rows, reverse=True)]
    return [float(sum(losses[:k]) / k) for k in range(1, len(rows) + 1)]


@pytest.mark.parametrize(
    ("rows", "points"),
    [
        ([(4, 0), (3, 0), (2, 1), (1, 0)], 100 * (1 / 3 + 1 / 4) / 4),
        ([(1, 0), (1, 0), (1, 1), (1, 0)], 25),
        ([(2, 0), (1, 0)], 0),
        ([(2, 1), (1, 1)], 100),
        ([(1, 1)], 100),
        ([(1, 0)], 0),
    ],
)
def test_the_auc_of_worked_examples(rows, points):
    assert 100 * curve(rows).auc() == pytest.approx(points)


@given(graded)
@example([(0.5, 1.0)])
def test_the_auc_is_the_mean_of_the_brute_force_risks(rows):
    assert curve(rows).auc() == pytest.approx(np.mean(brute_force_risks(rows)), abs=1e-12)


@given(scored, st.randoms())
def test_tied_confidences_give_the_same_auc_in_any_row_order(rows, generator):
    assert curve(generator.sample(rows, len(rows))).auc() == curve(rows).auc()


@given(graded.filter(lambda rows: len(rows) > 1))
def test_the_trapezoid_rule_is_scikit_learns(rows):
    coverages = np.arange(1, len(rows) + 1) / len(rows)
    assert curve(rows).auc("trapezoid") == pytest.approx(trapezoid(coverages, brute_force_risks(rows)), abs=1e-12)


@given(scored.filter(lambda rows: len({loss for _, loss in rows}) == 2))
def test_auroc_is_scikit_learns_and_augrc_follows_from_it(rows):
    confidence, loss = np.array(rows).T
    auroc, error = roc_auc_score(1 - loss, confidence), loss.mean()
    assert curve(rows).auroc == pytest.approx(auroc)
    assert curve(rows).augrc == pytest.approx((1 - auroc) * error * (1 - error) + error**2 / 2)


@pytest.mark.parametrize("loss", [0, 1])
def test_ranking_measures_are_undefined_where_every_row_has_one_outcome(loss):
    same = curve([(1, loss), (2, loss)])
    assert math.isnan(same.auroc)
    assert math.isnan(normalised_auc(same.auc(), same.auc(), same.error))


@given(graded, st.integers(1, 100))
def test_risk_at_a_coverage_is_that_of_the_fewest_rows_that_reach_it(rows, percent):
    k = math.ceil(Fraction(percent, 100) * len(rows))
    assert curve(rows).risk_at(percent / 100) == pytest.approx(brute_force_risks(rows)[k - 1], abs=1e-12)


@given(scored, st.integers(0, 100))
def test_coverage_at_a_risk_is_the_most_that_any_threshold_gives(rows, percent):
    answered = ([loss for confidence, loss in rows if confidence >= threshold] for threshold, _ in rows)
    best = max((len(losses) for losses in answered if 100 * sum(losses) <= percent * len(losses)), default=0)
    assert curve(rows).coverage_at(percent / 100) == best / len(rows)


@given(graded, st.integers(0, 99), st.sampled_from([0, 0.1, 0.5, 1]), st.booleans())
def test_each_resample_measures_as_if_it_held_its_rows_as_often_as_it_counts_them(rows, seed, share, is_condensed):
    generator, (confidence, loss) = np.random.default_rng(seed), np.array(rows).T
    counts = generator.multinomial(len(rows), np.full(len(rows), 1 / len(rows)), 3)
    ranking = Ranking.of(confidence)
    curves = (ranking.condensed(loss) if is_condensed else ranking).curves(loss, counts)
    for number, drawn in enumerate(counts):
        repeated = [row for row, count in zip(rows, drawn, strict=True) for _ in range(count)]
        one = curve(repeated)
        expected = (np.mean(brute_force_risks(repeated)), one.auc("trapezoid"), one.augrc, one.auroc)
        found = (curves.aucs(), curves.aucs("trapezoid"), curves.augrcs, curves.aurocs)
        expected += (one.risk_at(share), one.coverage_at(share))
        found += (curves.risks_at(share), curves.coverages_at(share))
        assert [values[number] for values in found] == pytest.approx(expected, abs=1e-12, nan_ok=True)
