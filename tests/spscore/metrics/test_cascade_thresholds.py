"""A cascade's thresholds, against the binomial's definition and against populations whose true rates are known."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.cascade_guarantees import agreement_trials, made_up, risk_trials
from spscore.metrics.cascade_thresholds import AgreementProof, Pair, Stage, Stages


def at_most_delta(failed, draws):
    """Whether so many failures could come from a rate of 5%."""
    return stats.binom.sf(round(failed * draws) - 1, draws, 0.05) > 0.01


def test_the_threshold_keeps_as_many_disagreements_as_the_binomial_allows_and_asks_about_few_more_rows():
    confidence, differs, asked = np.linspace(1, 0, 1000), np.arange(1000) % 20 == 19, []
    allowed = max(count for count in range(30) if stats.binom.cdf(count, 1000, 0.03) <= 0.05)

    def run(rows):
        asked.extend(rows)
        return differs[rows]

    threshold = AgreementProof(np.arange(1000), 0.97, 0.05).lowest_threshold(confidence, np.ones(1000, bool), run)
    assert (confidence >= threshold).sum() == 20 * allowed + 19
    assert len(set(asked)) == len(asked) < 600


@pytest.mark.parametrize(("rows", "is_enough"), [(98, False), (99, True)])
def test_97_percent_takes_99_rows_that_all_agree(rows, is_enough):
    proof = AgreementProof(np.arange(rows), 0.97, 0.05)
    threshold = proof.lowest_threshold(np.ones(rows), np.ones(rows, bool), lambda some: np.zeros(len(some), bool))
    assert (threshold is not None) == is_enough


@pytest.mark.parametrize("group_size", [1, 5])
def test_the_agreement_is_below_its_target_in_at_most_delta_of_the_draws(group_size):
    figures = agreement_trials(made_up(group_size, groups=10_000), 0.95, rows=1000, draws=150)
    assert at_most_delta(figures["failed"], 150)
    assert figures["handed on"] < 0.45


@pytest.mark.parametrize("group_size", [1, 5])
def test_a_risk_just_above_the_target_passes_in_at_most_delta_of_the_draws(group_size):
    figures = risk_trials(made_up(group_size, flat_risk=0.102, groups=10_000), 0.1, rows=1000, draws=50)
    assert at_most_delta(figures["found"], 50)


def test_a_pair_for_a_risk_answers_more_rows_than_the_small_model_ever_could():
    figures = risk_trials(made_up(groups=10_000), 0.05, rows=3000, draws=30)
    # The small model's risk at the coverage c is c³ / 8, which is 5% at 74%.
    assert figures["coverage"] > 0.8
    assert at_most_delta(figures["failed"], 30)


def test_the_cheapest_pair_hands_on_just_the_rows_that_the_large_model_mends():
    confidence, everywhere = np.linspace(1, 0.5, 40), np.ones(40, bool)
    first, second = (
        Stage(confidence, np.arange(40) >= 30, everywhere),
        Stage(confidence, np.arange(40) >= 38, everywhere),
    )
    stages = Stages(first, second, np.arange(40))
    handed, answered, wrong = stages.outcome(stages.cheapest(cost_wrong=10, cost_review=2, cost_then=1))
    assert (handed.sum(), answered.sum(), wrong.sum()) == (10, 38, 0)
    assert not stages.outcome(Pair(None, None))[1].any()
