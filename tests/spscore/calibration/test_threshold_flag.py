"""`--threshold`: a number or a file, applied to a dump or a table of scores."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore


@pytest.fixture
def scores():
    generator = np.random.default_rng(0)
    confidence = generator.uniform(0.5, 1, 600)
    table = pd.DataFrame({"confidence": confidence, "correct": generator.random(600) < confidence})
    table.to_csv("dev.csv", index=False)
    return table


@pytest.mark.parametrize("threshold", [0.1, 0.7, 0.9, 0.95])
def test_a_float32_confidence_that_equals_the_threshold_is_answered(threshold):
    confidence = np.array([threshold - 1e-6, threshold, threshold, 1], np.float32)
    assert spscore.eval({"confidence": confidence}, threshold=threshold).answered.rows == 3


def test_a_threshold_in_per_cent_gets_a_warning_only_where_the_confidences_are_shares(scores, warned):
    spscore.eval(scores.assign(confidence=100 * scores.confidence), threshold=90)
    assert not warned("--threshold")
    spscore.eval(scores, threshold=90)
    assert warned("--threshold", "0.9")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_thresholds_file_is_read_as_any_shell_saves_it(cli, scores, encoding):
    printed = cli("calibrate", "dev.csv", "--target-coverage", 0.5, "--json").out
    Path("rule.json").write_text(printed, encoding=encoding)
    assert spscore.eval(scores, threshold="rule.json").answered.threshold == json.loads(printed)["threshold"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("rule.jsn", r"rule\.jsn.*file"),
        ("dev.csv", r"calibrate --json.*dev\.csv"),
        ("threshold.json", "--model"),
        (True, "--threshold.*True"),
    ],
)
def test_a_threshold_that_cannot_be_read_is_refused_with_the_cause(scores, given, cause):
    Path("threshold.json").write_text('{"threshold": 0.9}')
    with pytest.raises(spscore.InputError, match=cause):
        spscore.eval(scores, threshold=given)


def test_a_thresholds_file_is_enough_to_find_drift_and_to_mark_its_own_rows(cli, scores):
    Path("rule.json").write_text(cli("calibrate", "dev.csv", "--target-risk", 0.2, "--json").out)
    week = scores[["confidence"]][:300]
    assert spscore.check(week, threshold="rule.json", fail_on_drift=True)
    assert not spscore.check(week**3, threshold="rule.json", fail_on_drift=True)
    scores[:300].to_csv("week.csv", index=False)
    own, other = (cli("report", name, "--threshold", "rule.json").out for name in ("dev.csv", "week.csv"))
    assert own.count("calibrated") > other.count("calibrated")


def test_trying_another_threshold_keeps_the_rows_to_test_for_drift_against(scores):
    week = spscore.eval(
        scores.assign(confidence=scores.confidence**3), threshold=spscore.calibrate(scores, target_coverage=0.5)
    )
    (check,) = spscore.check(week, threshold=0.6, fail_on_drift=True).drift
    assert (check.drifted, check.heldout_coverage) == (True, None)
    assert check.coverage == pytest.approx((scores.confidence**3 >= 0.6).mean())


def test_a_flipped_row_below_the_threshold_is_not_shown_as_reaching_it(cli):
    for name, confidence in (("a.csv", 0.95), ("b.csv", 0.8999)):
        pd.DataFrame({"confidence": [confidence, 0.5], "correct": [True, False]}).to_csv(name, index=False)
    assert "(0.8999)" in cli("compare", "a.csv", "b.csv", "--threshold", 0.9).out
