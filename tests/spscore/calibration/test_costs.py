"""Choosing a threshold by what a mistake and a review cost."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spscore


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1, max_size=30), st.integers(1, 12))
def test_no_threshold_is_cheaper_than_the_one_that_is_taken(rows, cost_wrong):
    confidence, wrong = np.array([row[0] for row in rows], float), np.array([row[1] for row in rows])

    def cost(threshold):
        return np.where(confidence >= threshold, cost_wrong * wrong, 1).sum()

    table = {"confidence": confidence, "correct": ~wrong}
    done = spscore.calibrate(table, cost_wrong=cost_wrong, cost_review=1, force=True)
    assert cost(done.threshold if done else np.inf) == min(map(cost, range(8)))


def test_true_probabilities_are_answered_where_the_expected_cost_is_below_a_reviews():
    generator = np.random.default_rng(0)
    probability = generator.uniform(0.6, 1, 20_000)
    table = pd.DataFrame({"confidence": probability, "correct": generator.random(20_000) < probability})
    done = spscore.calibrate(table, cost_wrong=10, cost_review=1)
    # A quarter of the rows are above 0.9, where a row costs 0.5 on average.
    assert (done.threshold, done.cost) == pytest.approx((0.9, 0.75 + 0.25 * 0.5), abs=0.025)
    assert (done.cost_answering_all, done.cost_reviewing_all) == pytest.approx((10 * (1 - table.correct.mean()), 1))


def test_the_cost_is_not_flattered_by_the_rows_that_chose_the_threshold():
    generator, estimated, on_own_rows = np.random.default_rng(0), [], []
    for _ in range(40):
        # Every threshold truly costs 1 per row.
        table = pd.DataFrame({"confidence": generator.random(100), "correct": generator.random(100) < 0.8})
        if done := spscore.calibrate(table, cost_wrong=5, cost_review=1, force=True):
            estimated.append(done.cost)
            on_own_rows.append(np.where(table.confidence >= done.threshold, 5 * ~table.correct, 1).mean())
    assert np.mean(on_own_rows) < 0.9
    assert np.mean(estimated) > np.mean(on_own_rows) + 0.05


def test_a_bundle_deploys_the_cheapest_threshold_and_score_gives_its_cost(cli, own_bundle, heldout, data):
    done = spscore.calibrate(heldout, cost_wrong=5, cost_review=1)
    printed = cli("calibrate", heldout, "--cost-wrong", 5, "--cost-review", 1).out
    assert all(f"{cost:.3g}" in printed for cost in (done.cost, done.cost_answering_all))
    assert re.search(r"review.* 1\b(?!\.\d)", printed)
    assert "fold" in printed
    result = spscore.score(data)
    frame = result.table.to_pandas()
    assert result.answered.cost == pytest.approx(np.where(frame.abstain, 1, 5 * ~frame.correct).mean())


def test_where_reviewing_everything_is_cheapest_it_exits_1_and_says_so(cli):
    pd.DataFrame({"confidence": np.linspace(0.5, 1, 200), "correct": [True, False] * 100}).to_csv("a.csv", index=False)
    run = cli("calibrate", "a.csv", "--cost-wrong", 10, "--cost-review", 1)
    assert (run.status, "reviewing" in run.out) == (1, True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--cost-wrong", 10], ["--cost-wrong", "--cost-review"]),
        (["--cost-wrong", 0, "--cost-review", 1], ["--cost-wrong", "0"]),
        (["--cost-wrong", 10, "--cost-review", 1, "--target-risk", 0.1], ["cost", "target"]),
        (["--per", "prediction"], ["--per", "--target-risk"]),
    ],
)
def test_flags_that_do_not_make_one_target_are_refused(cli, own_bundle, heldout, flags, words):
    assert cli("calibrate", heldout, *flags).refused(*words)


@pytest.mark.parametrize(("cost_wrong", "rejected"), [(10, False), (100_000, True)])
def test_a_threshold_that_costs_more_out_of_fold_than_reviewing_all_is_rejected(cli, cost_wrong, rejected):
    # The fold that holds the most confident mistake does not know of it, and answers it.
    table = pd.DataFrame({"confidence": np.arange(200) / 200, "correct": [n >= 50 and n != 120 for n in range(200)]})
    table.to_csv("dev.csv", index=False)
    run = cli("calibrate", "dev.csv", "--cost-wrong", cost_wrong, "--cost-review", 1)
    assert (run.status, "--force" in run.out) == (rejected, rejected)
    assert ("reviewing" if rejected else "2.55") in run.out
