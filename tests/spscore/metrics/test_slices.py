"""`eval --by` and `eval --threshold`: coverage and risk at a threshold, for all rows and for slices."""

import json

import numpy as np
import pandas as pd
import pytest

import spscore


@pytest.fixture
def scores():
    generator = np.random.default_rng(0)
    confidence, label = generator.uniform(0.5, 1, 600).round(3), generator.choice(["spam", "ham"], 600)
    other = np.where(label == "spam", "ham", "spam")
    prediction = np.where(generator.random(600) < confidence, label, other)
    tier = generator.choice(["gold", "free"], 600)
    return pd.DataFrame({"confidence": confidence, "prediction": prediction, "label": label, "tier": tier})


def test_each_slice_has_the_coverage_and_the_risk_that_pandas_gives(scores):
    slices = spscore.eval(scores, threshold=0.8, by="tier,label").slices
    assert {(one.column, one.value) for one in slices} == {
        ("tier", "gold"), ("tier", "free"), ("label", "spam"), ("label", "ham")
    }  # fmt: skip
    for one in slices:
        rows = scores[scores[one.column] == one.value]
        answered = rows[rows.confidence >= 0.8]
        assert one.coverage == pytest.approx(len(answered) / len(rows))
        assert one.risk == pytest.approx((answered.prediction != answered.label).mean())
        assert one.coverage_interval[0] < one.coverage < one.coverage_interval[1]
        assert one.risk_interval[0] < one.risk < one.risk_interval[1]


def test_letter_case_and_spaces_do_not_split_a_slice(scores):
    typed = scores.assign(tier=[f" {tier.upper()}" if row % 3 else tier for row, tier in enumerate(scores.tier)])
    assert sorted(one.rows for one in spscore.eval(typed, by="TIER").slices) == sorted(scores.tier.value_counts())


def test_the_threshold_of_a_working_point_gives_that_point(scores):
    for point in spscore.eval(scores, at_risk=[0.1, 0.2]).methods["confidence"].coverage_at_risk:
        answered = spscore.eval(scores, threshold=point.threshold).answered
        assert (answered.coverage, answered.risk <= point.risk) == (pytest.approx(point.coverage), True)


def test_a_bundles_threshold_is_applied_to_a_dump_that_has_no_decisions(own_bundle, heldout, data):
    earlier = spscore.score(data, out="earlier.parquet")
    spscore.calibrate(heldout, method="calib_c", target_coverage=0.6)
    applied = spscore.eval(earlier.out, model=own_bundle)
    assert applied.table["abstain"] == spscore.score(data).table["abstain"]


def test_score_warns_where_labelled_rows_break_the_target_beyond_noise(cli, own_bundle, heldout, rows, caplog):
    spscore.calibrate(heldout, target_risk=0.15)
    assert spscore.score(rows).answered.target_broken is False
    assert "above the target" not in caplog.text
    shuffled = [row | {"label": other["label"]} for row, other in zip(rows, rows[::-1], strict=True)]
    assert spscore.score(shuffled).answered.target_broken is True
    assert "above the target of 15% beyond noise" in caplog.text


def test_the_command_prints_a_table_for_each_column(cli, scores):
    scores.to_csv("scores.csv", index=False)
    lines = cli("eval", "scores.csv", "--threshold", 0.8, "--by", "tier").out.splitlines()
    assert next(line for line in lines if line.startswith("tier")).split() == [
        "tier",
        "rows",
        "accuracy",
        "coverage",
        "risk",
    ]
    assert len(json.loads(cli("eval", "scores.csv", "--by", "tier", "--json").out)["slices"]) == 2
    assert cli("eval", "scores.csv", "--by", "region").refused("region", "tier")
    assert cli("eval", "scores.csv", "--threshold", "high").refused("takes a number")
