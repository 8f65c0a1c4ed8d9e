"""What `calibrate` does not store, which rows a rule is refused for, and which always go to review."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from spscore.render.result import dump_of
from spscore.store.dump import UNANSWERED
from tests import tiny


def scores(rows=600, seed=0):
    generator = np.random.default_rng(seed)
    confidence = 1 - generator.random(rows) ** 3 / 2
    return pd.DataFrame({"confidence": confidence, "correct": generator.random(rows) < confidence})


def with_provenance(table, **changes):
    dump = dump_of(spscore.eval(table))
    return replace(dump, provenance=replace(dump.provenance, **changes))


@pytest.mark.parametrize(
    "confidence",
    [1 - scores().confidence, (scores().confidence > 0.6).astype(float)],
    ids=["an uncertainty", "ties"],
)
def test_a_threshold_that_its_own_rows_show_to_be_useless_needs_force(cli, confidence):
    scores().assign(confidence=confidence).to_csv("dev.csv", index=False)
    command = "calibrate", "dev.csv", "--columns", "confidence=confidence", "--target-coverage", 0.5
    assert "--force" in cli(*command).out
    Path("rule.json").write_text((run := cli(*command, "--json")).out)
    assert (run.status, json.loads(run.out)["threshold"]) == (1, None)
    assert cli("eval", *command[1:4], "--threshold", "rule.json").refused("no threshold")
    assert cli(*command, "--force").status == 0


def test_a_threshold_per_group_is_rejected_if_many_rows_get_none():
    table = scores().assign(tier=np.where(np.arange(600) < 300, 0, np.arange(600) // 10))
    assert not spscore.calibrate(table, target_coverage=0.8, per="tier")
    assert spscore.calibrate(table[:310], target_coverage=0.8, per="tier")


def test_a_threshold_that_answers_all_is_no_dearer_than_answering_all():
    done = spscore.calibrate(scores().assign(correct=True), cost_wrong=2, cost_review=1)
    assert (done.met, done.cost) == (True, 0)


def test_a_dump_whose_labels_seem_to_be_in_another_order_needs_force(own_bundle, rows):
    dump = dump_of(spscore.score(rows[:60]))
    dump = replace(dump, provenance=replace(dump.provenance, label_order="try --label-map 0=neutral"))
    with pytest.raises(spscore.InputError, match=r"(?s)--label-map 0=neutral.*--force"):
        spscore.calibrate(dump, target_coverage=0.5)
    assert not (own_bundle / "threshold.json").exists()
    assert spscore.calibrate(dump, target_coverage=0.5, force=True)


@pytest.mark.parametrize("rescaled", [lambda p: 100 * p, np.log, lambda p: np.log(p / (1.001 - p))])
def test_a_rule_and_a_map_are_refused_on_another_scale_in_both_directions(rescaled):
    usual, other = scores(), scores(seed=1).assign(confidence=lambda table: rescaled(table.confidence))
    for heldout, new in ((usual, other[:12]), (other, usual[:12])):
        rule = spscore.calibrate(heldout, target_coverage=0.5)
        for given in ({"threshold": rule}, {"heldout": heldout}):
            with pytest.raises(spscore.InputError, match="scale"):
                spscore.eval(new, **given)
            assert spscore.eval(heldout[:1], **given).rows == 1


def test_a_rule_for_labels_is_refused_for_whole_rows_and_the_hint_works(cli):
    chances = np.random.default_rng(0).random((100, 2))
    labels = [json.dumps([name for name, p in zip("ab", row, strict=True) if p > 0.4]) for row in chances]
    pd.DataFrame({"labels": labels, "p_a": chances[:, 0], "p_b": chances[:, 1]}).to_csv("dev.csv", index=False)
    Path("rule.json").write_text(cli("calibrate", "dev.csv", "--unit", "label", "--target-coverage", 0.5, "--json").out)
    assert cli("eval", "dev.csv", "--threshold", "rule.json").refused("--unit label")
    assert spscore.eval("dev.csv", threshold="rule.json", unit="label").answered.coverage == 0.5


def test_a_rule_and_a_map_are_refused_for_another_models_log():
    rule = replace(spscore.calibrate(scores(), target_coverage=0.5), log_model="small")
    small, large = (with_provenance(scores(), log_model=name) for name in ("small", "large"))
    for given in ({"threshold": rule}, {"heldout": small}):
        assert spscore.eval(small, **given).rows == 600
        with pytest.raises(spscore.InputError, match=r"large.*small"):
            spscore.eval(large, **given)


def test_unanswered_rows_get_no_chance_and_do_not_move_the_map():
    plain, failed = scores(), pd.DataFrame({"confidence": np.zeros(300), "correct": False})
    log = with_provenance(pd.concat([plain, failed], ignore_index=True)).with_column(UNANSWERED, np.arange(900) >= 600)
    mapped = spscore.eval(log, heldout=log).table["p_correct"].to_pylist()
    assert mapped == [*spscore.eval(plain, heldout=plain).table["p_correct"].to_pylist(), *[0] * 300]
    answered = spscore.eval(log, threshold=spscore.calibrate(plain, target_coverage=1)).answered
    assert (answered.rows, answered.drifted) == (600, True)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("threshold", [0.6, 0.7, 0.9, 0.95, 0.99, 1])
def test_a_probability_of_exactly_the_threshold_meets_it(threshold, kind):
    chances = np.array([threshold, threshold - 1e-5], kind)
    single = pd.DataFrame({"p_a": chances, "p_b": 1 - chances, "label": "a"})
    assert spscore.eval(single, threshold=threshold).table["abstain"].to_pylist() == [False, True]
    several = pd.DataFrame({"p_a": chances, "p_b": chances, "labels": '["a", "b"]'})
    result = spscore.eval(several, threshold=threshold, unit="label")
    assert (result.table["abstain"].to_pylist(), result.answered.threshold) == ([False, False, True, True], threshold)


def test_codes_with_leading_zeros_get_thresholds_of_their_own():
    table = scores().assign(branch=["007", "7", "7.0"] * 200)
    done = spscore.calibrate(table, target_coverage=0.5, per="branch")
    assert {group.value: group.rows for group in done.per_group} == {"7": 400, "007": 200}


@pytest.mark.parametrize("heldout_is_cut", [False, True])
def test_an_empty_text_goes_to_review_and_so_does_a_kind_of_cut_that_was_not_held_out(own_bundle, heldout_is_cut):
    usual = tiny.pairs(30)
    long, empty = usual[0] | {"premise": "cat " * 200}, usual[0] | {"hypothesis": " "}
    new = [row | {"label": "neutral"} for row in (usual[0], empty, long)]
    earlier = spscore.score(new)
    spscore.calibrate([*usual, *[long] * heldout_is_cut], target_coverage=1)
    predictor, expected = spscore.Predictor(), [False, True, not heldout_is_cut]
    predictor.threshold = 0
    assert [one.abstain for one in predictor.predict_many(new)] == expected
    stored = own_bundle / "threshold.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"threshold": 0}))
    for result in (spscore.score(new), spscore.eval(earlier, model=own_bundle)):
        assert result.table["abstain"].to_pylist() == expected


def test_replacing_a_threshold_says_what_was_replaced(cli, own_bundle, data):
    first = spscore.calibrate(data, target_coverage=0.5, limit=40)
    said = cli("calibrate", data, "--target-coverage", 0.8, "--limit", 40).err
    assert first.replaced is None
    assert all(word in said for word in ("replaced", f"{first.threshold:.6g}", "--target-coverage 0.5"))


def test_eval_refuses_a_bundles_threshold_that_does_not_hold(cli, own_bundle, data):
    dump = spscore.score(data, max_length=20, limit=40).out
    spscore.calibrate(data, target_coverage=0.5, limit=40)
    assert cli("eval", dump, "--model", own_bundle).refused("threshold", "20", "leaving out --model")
    assert cli("eval", dump).status == 0


@pytest.mark.usefixtures("small_forests")
@pytest.mark.parametrize("method", ["maxprob", "calib_r"])
def test_the_order_of_zero_shot_labels_does_not_change_a_decision(own_bundle, method):
    labels, reordered = ["dog", "cat", "old bird"], ["old bird", "dog", "cat"]
    rows = [{"text": row["hypothesis"], "label": labels[n % 3]} for n, row in enumerate(tiny.pairs(80))]
    unjudged = spscore.score(rows, labels=reordered)
    spscore.calibrate(rows, labels=labels, method=method, target_coverage=0.5, force=True)
    expected = spscore.score(rows, labels=labels).table
    for result in (spscore.score(rows, labels=reordered), spscore.eval(unjudged, model=own_bundle)):
        for column in (f"conf_{method}", "p_correct", "abstain"):
            assert result.table[column].to_pylist() == pytest.approx(expected[column].to_pylist(), abs=1e-5)
    again = spscore.calibrate(rows, labels=reordered, target_coverage=0.9, force=True)
    assert again.replaced
    assert math.isclose(spscore.Predictor(labels=labels).threshold, again.threshold)


def test_a_label_map_that_fits_badly_needs_force_for_a_file_and_for_a_table(cli, own_bundle, rows):
    numbered = [row | {"label": (tiny.NLI.index(row["label"]) + 1) % 3 + 1} for row in rows[:150]]
    wrong = ",".join(f"{number}={name}" for number, name in enumerate(tiny.NLI, 1))
    chances = np.random.default_rng(0).dirichlet([1, 1, 1], 150)
    table = pd.DataFrame(chances, columns=[f"p_{name}" for name in tiny.NLI]).assign(
        label=(chances.argmax(axis=1) + 1) % 3 + 1
    )
    table.to_csv("table.csv", index=False)
    for file in (tiny.write_jsonl(Path("dev.jsonl"), numbered), "table.csv"):
        command = "calibrate", file, "--target-coverage", 0.5, "--label-map", wrong
        assert cli(*command).refused("--label-map", "--force")
        assert cli(*command, "--force").status == 0
