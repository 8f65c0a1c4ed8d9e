"""Tables whose `correct` is a grade from 0 to 1."""

import json
from pathlib import Path

import numpy as np
import pytest

import spscore
from spscore.metrics.thresholds import graded_risk_bound
from tests.spscore.adapters.tables import table


def graded(name, grades):
    """The first row is the most confident."""
    rows = ((row, 1 - row / len(grades), grade) for row, grade in enumerate(grades))
    return table("id,confidence,correct", *rows, name=name)


@pytest.mark.parametrize("cells", [(1, 0.5, 0.25, 0), ("true", "0,5", "0,25", "no"), ("100%", "50%", "25%", "0%")])
def test_the_risk_is_the_mean_of_one_minus_the_grade(cells):
    result = spscore.eval(graded("scores.csv", [*cells, ""]), loss="error")
    assert (result.loss, result.labelled, result.accuracy) == ("graded", 4, 1.75 / 4)
    assert result.methods["confidence"].auc == pytest.approx(100 * (0 + 0.5 / 2 + 1.25 / 3 + 2.25 / 4) / 4)
    assert result.table["correct"].to_pylist() == [1, 0.5, 0.25, 0, None]


def test_zeros_and_ones_are_not_grades():
    assert spscore.eval(graded("scores.csv", [1.0, 0.0])).loss == "error"


def test_grades_that_are_all_the_same_have_no_normalised_auc():
    assert spscore.eval(graded("scores.csv", [0.7] * 30)).methods["confidence"].normalised_auc is None


@pytest.mark.parametrize("cells", [(1, 4), (0.5, 4.5)])
def test_a_mark_out_of_five_is_refused_with_its_line(cli, cells):
    assert cli("eval", graded("scores.csv", cells)).refused("line 3", "divide")


def test_a_threshold_is_judged_by_the_graded_loss(cli):
    # Every grade passes, so a threshold that only counted mistakes would answer every row.
    scores = graded("scores.csv", [0.99] * 600 + [0.6] * 400)
    run = cli("calibrate", scores, "--target-risk", 0.1, "--json")
    (point,) = json.loads(run.out)["thresholds"]
    assert point["guaranteed"]
    assert 0.6 < point["coverage"] < 0.77
    assert point["risk"] == pytest.approx((6 + 0.4 * (1000 * point["coverage"] - 600)) / (1000 * point["coverage"]))
    Path("rule.json").write_text(run.out)
    answered = spscore.eval(scores, threshold="rule.json").answered
    assert (answered.risk, answered.target_broken) == (pytest.approx(point["risk"]), False)
    assert spscore.eval(graded("worse.csv", [0.7] * 1000), threshold="rule.json").answered.target_broken
    (half,) = spscore.calibrate(scores, target_coverage=0.5).thresholds
    assert half.risk_bound == pytest.approx(graded_risk_bound(5.0, 500, 0.05))
    assert spscore.calibrate(scores, cost_wrong=10, cost_review=1).cost_answering_all == pytest.approx(1.66)


def test_a_graded_table_is_joined_with_one_of_verdicts():
    tables = [table("confidence,correct", (0.9, grade), times=20, name=f"{grade}.csv") for grade in ("true", 0.6)]
    assert spscore.calibrate(tables, target_coverage=1).mean_grade == pytest.approx(0.8)


@pytest.mark.parametrize("before", [0.9, 1])
def test_the_gate_sees_grades_fall_though_all_still_pass(before):
    spscore.check(graded("set.csv", [before] * 200), baseline="baseline.json", update=True)
    assert spscore.check("set.csv", baseline="baseline.json")
    worse = graded("set.csv", np.tile([0.7, 0.8], 100))
    verdict = spscore.check(worse, baseline="baseline.json")
    assert not verdict
    assert verdict.comparisons[0].accuracy == pytest.approx(0.75)


@pytest.mark.parametrize("header", ["confidence,correct", "id,confidence,correct"])
def test_a_row_of_means_does_not_make_verdicts_into_grades(cli, header):
    rows = [*((row, row / 10, int(row > 1)) for row in range(6)), ("mean", 0.25, 0.667)]
    scores = table(header, *(row[-len(header.split(",")) :] for row in rows))
    assert cli("eval", scores).refused("line 8", "not an example")
    result = spscore.eval(scores, skip_bad_rows=True)
    assert (result.loss, result.rows) == ("error", 6)
