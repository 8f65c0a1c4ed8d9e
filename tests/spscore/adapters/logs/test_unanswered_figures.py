"""The figures that must not take an unanswered row's confidence at its word."""

import math

import pytest

import spscore
from tests.spscore.adapters.logs.made_logs import GOLD, batch, sample


def test_lost_requests_change_neither_ece_nor_the_coverage_that_a_threshold_can_give():
    whole, partial = (
        spscore.eval(batch(), gold=gold, at_risk=0.9).methods["maxprob"] for gold in (GOLD, GOLD | {"lost": "Rome"})
    )
    assert (partial.ece, partial.brier) == (whole.ece, whole.brier)
    assert partial.coverage_at_risk[0].coverage == pytest.approx(4 / 5)


def test_an_unanswered_question_ranks_last_by_every_estimator():
    lines = [sample(0, [-1.0, math.nan], 0), sample(1, [-1.0, -1.0, -1.0], 0), sample(2, [-1.0, -3.0, -2.0], 0)]
    found = spscore.eval(lines, method="margin,entropy").table
    for method in ("maxprob", "margin", "entropy"):
        first, *others = found[f"conf_{method}"].to_pylist()
        assert first < min(others)
