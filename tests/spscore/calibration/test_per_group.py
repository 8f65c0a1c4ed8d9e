"""A threshold for each group: `calibrate --per`."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from tests import simulation, tiny


def with_tiers(rows, tiers=("gold", "free")):
    return [row | {"Tier": tiers[number % len(tiers)]} for number, row in enumerate(rows)]


def test_each_row_is_held_to_the_threshold_of_its_predicted_label(own_bundle, heldout_rows, rows):
    done = spscore.calibrate(heldout_rows, target_coverage=0.6, per="prediction")
    thresholds = {group.value: group.threshold for group in done.per_group if group.threshold}
    assert (done.threshold, len(set(thresholds.values())) > 1) == (None, True)
    frame = spscore.score(rows).table.to_pandas()
    expected = frame.conf_maxprob < frame.prediction.map(thresholds).fillna(np.inf)
    assert frame.abstain.tolist() == expected.tolist()


def test_a_small_group_and_a_new_one_go_to_review_and_the_output_says_so(cli, own_bundle, heldout_rows, rows):
    heldout = with_tiers(heldout_rows[:890]) + with_tiers(heldout_rows[890:], ["trial"])
    run = cli("calibrate", tiny.write_jsonl(Path("heldout.jsonl"), heldout), "--target-risk", 0.2, "--per", "tier")
    assert run.status == 0
    assert "few" in next(line for line in run.out.splitlines() if line.startswith("trial"))

    new = with_tiers(rows, ["GOLD", "free", "trial", "partner"])
    run = cli("score", tiny.write_jsonl(Path("new.jsonl"), new))
    abstains = pd.read_parquet("artifacts/new.parquet").groupby("Tier").abstain.mean()
    assert abstains["trial"] == abstains["partner"] == 1 > max(abstains["GOLD"], abstains["free"])
    assert run.warned("new.jsonl", "75", "Tier")


def test_a_file_without_the_column_is_refused_and_the_hint_works(cli, own_bundle, heldout_rows, data):
    spscore.calibrate(with_tiers(heldout_rows), target_coverage=0.6, per="Tier")
    assert cli("score", data).refused("Tier", "--ignore-threshold")
    assert cli("score", data, "--ignore-threshold").status == 0


@pytest.mark.parametrize("per", ["label", "Label", "correct", "verdict"])
def test_groups_that_come_from_the_labels_are_refused(own_bundle, heldout_rows, per):
    heldout = [row | {"verdict": f"is {row['label']}"} for row in heldout_rows]
    with pytest.raises(spscore.InputError, match="--per prediction"):
        spscore.calibrate(heldout, target_risk=0.2, per=per)
    assert not (own_bundle / "threshold.json").exists()


def test_a_predictor_decides_as_score_does(own_bundle, heldout_rows, rows):
    spscore.calibrate(with_tiers(heldout_rows), target_coverage=0.6, per="Tier")
    new, predictor = with_tiers(rows[:30], ["gold", "free", "partner"]), spscore.Predictor()
    assert [predictor.predict(row).abstain for row in new] == spscore.score(new).table["abstain"].to_pylist()


def test_thresholds_for_a_table_are_applied_from_their_json(cli):
    generator = np.random.default_rng(0)
    confidence, wrong = simulation.heldout_draw("rising", 4000, generator)
    frame = pd.DataFrame({"confidence": confidence, "correct": ~wrong, "tier": ["gold", "free"] * 2000})
    frame.to_csv("scores.csv", index=False)
    Path("rule.json").write_text(cli("calibrate", "scores.csv", "--target-risk", 0.05, "--per", "tier", "--json").out)
    thresholds = {
        group["value"]: group["threshold"] for group in json.loads(Path("rule.json").read_text())["per_group"]
    }
    answered = frame.confidence >= frame.tier.map(thresholds)
    result = spscore.eval("scores.csv", threshold="rule.json")
    assert result.answered.rows == answered.sum()
    assert {group.value: group.answered for group in result.answered.per_group} == dict(
        answered.groupby(frame.tier).sum()
    )


def test_a_small_slice_that_breaks_the_target_is_printed_among_many(cli):
    queues = [f"queue-{number // 40}" for number in range(1200)] + ["rare"] * 20
    table = pd.DataFrame({"confidence": 0.9, "correct": True, "queue": queues})
    table.to_csv("dev.csv", index=False)
    table.assign(correct=table.queue != "rare").to_csv("week.csv", index=False)
    Path("rule.json").write_text(cli("calibrate", "dev.csv", "--target-risk", 0.05, "--json").out)
    printed = cli("eval", "week.csv", "--threshold", "rule.json", "--by", "queue").out
    assert [line.split()[0] for line in printed.splitlines() if re.match(r"(rare|queue-\d+) .*target", line)] == [
        "rare"
    ]
    assert re.search(r"\b5\b.*--json", printed)


def test_the_columns_that_are_offered_for_groups_leave_out_the_label():
    table = {"confidence": [0.9, 0.8], "label": ["a", "b"], "prediction": ["a", "b"], "tier": ["x", "y"]}
    with pytest.raises(spscore.InputError, match="teir") as refusal:
        spscore.calibrate(table, target_risk=0.1, per="teir")
    assert [name for name in table if name in str(refusal.value)] == ["prediction", "tier"]


def test_a_group_that_always_goes_to_review_has_no_doubt_in_its_coverage():
    table = pd.DataFrame({"confidence": 0.9, "correct": True, "tier": ["free"] * 200 + ["gold"] * 3})
    free, gold = spscore.eval(table, threshold=spscore.calibrate(table, target_risk=0.1, per="tier")).answered.per_group
    assert (free.coverage_interval[0] < 1, gold.coverage_interval) == (True, (0, 0))
