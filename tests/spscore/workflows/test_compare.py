import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import spscore
from spscore.gate.comparison_text import comparison_text
from spscore.render.result import dump_of
from tests.released.replay import FIXTURES
from tests.simulation import auc, two_models


def tables(rows=1000, handicap=0.0):
    *sides, _ = two_models(np.random.default_rng(0), rows, handicap=handicap)
    return [pd.DataFrame({"id": range(rows), "confidence": c, "correct": loss == 0}) for c, loss in sides]


def saved(frame, name):
    frame.to_csv(name, index=False)
    return name


@pytest.fixture
def worked():
    """One row of each kind, at a threshold of 0.5."""
    shared = {
        "id": ["same", "fixed", "broken", "changed", "answered", "reviewed", "unlabelled"],
        "label": [*"xxxxxx", ""],
    }
    a = {"prediction": [*"xyxyyxx"], "confidence": [0.9, 0.8, 0.7, 0.2, 0.1, 0.6, 0.9]}
    b = {"prediction": [*"Xxyzyxy"], "confidence": [0.9, 0.8, 0.7, 0.2, 0.75, 0.3, 0.9], "text": ["=1+1"] * 7}
    return pd.DataFrame(shared | a), pd.DataFrame(shared | b)[::-1]


def test_the_measures_and_flips_of_a_worked_example(cli, worked):
    command = ["compare", saved(worked[0], "a.csv"), saved(worked[1], "b.csv"), "--threshold", 0.5]
    found = json.loads(cli(*command, "--json", "--out", "flips.csv").out)
    values = [found[name][side] for name in ("accuracy", "coverage", "risk") for side in "ab"]
    assert values == pytest.approx([3 / 6, 3 / 6, 5 / 7, 5 / 7, 1 / 4, 2 / 4])
    assert [(row["id"], row["flip"], row["decision"]) for row in found["flipped"]] == [
        ("answered", None, "now answered"),
        ("broken", "broken", None),
        ("fixed", "fixed", None),
        ("unlabelled", "changed", None),
        ("changed", "changed", None),
        ("reviewed", None, "now reviewed"),
    ]
    assert list(found["flips"].values()) == [1, 1, 2, 1, 1, 2]
    assert list(pd.read_csv("flips.csv").text) == ["'=1+1"] * 6
    assert (found["ship"], "only 6 groups" in found["reason"]) == (None, True)
    assert "cannot tell which to ship" in cli(*command).out


@pytest.mark.parametrize(("name", "read"), [("f.parquet", pd.read_parquet), ("f.csv", pd.read_csv)])
def test_the_flipped_rows_are_written_even_if_there_are_none(worked, name, read):
    assert len(spscore.compare(worked[0], worked[0], out=name).flipped) == 0
    assert (len(read(name)), "prediction_b" in read(name)) == (0, True)


def test_the_better_model_ships_from_either_side_and_equal_models_do_not(cli):
    good, bad = tables(handicap=0.6)
    forward, backward = spscore.compare(good, bad[::-1], threshold=0.3), spscore.compare(bad, good, threshold=0.3)
    assert (forward.ship, backward.ship) == ("A", "B")
    assert forward.auc.b == pytest.approx(auc(bad.confidence.to_numpy(), 1.0 - bad.correct.to_numpy()))
    assert forward.risk.interval == pytest.approx([-bound for bound in backward.risk.interval[::-1]])
    run = cli("compare", saved(bad, "bad.csv"), saved(good, "good.csv"))
    assert (run.status, "ship B (good.csv)" in run.out, "--threshold" in run.err) == (0, True, True)
    assert spscore.compare(*tables(), threshold=0.3).ship is None


def test_a_few_rows_that_are_all_right_do_not_prove_two_models_equal():
    perfect = tables(20)[0].assign(correct=True)
    same = spscore.compare(perfect, perfect, threshold=0.3)
    assert all(change.interval[1] > 0.1 for change in (same.auc, same.accuracy, same.coverage, same.risk))


def test_moving_the_threshold_wins_only_within_a_target_or_by_cost():
    scores = tables(3000)[0]
    assert "trade coverage for risk" in spscore.compare(scores, scores, threshold=(0.5, 0.1)).reason
    tight, loose = (spscore.calibrate(scores, target_risk=risk) for risk in (0.02, 0.05))
    cautious, reckless = replace(loose, threshold=tight.threshold), replace(loose, threshold=0.0)
    assert spscore.compare(scores, scores, threshold=(cautious, loose)).reason.startswith("B answers more rows")
    broken = spscore.compare(scores, scores, threshold=(loose, reckless))
    assert (broken.ship, "B breaks its target of 5%" in broken.reason) == ("A", True)
    cheapest = spscore.calibrate(scores, cost_wrong=10, cost_review=1)
    by_cost = spscore.compare(scores, scores, threshold=(replace(cheapest, threshold=0.0), cheapest))
    assert (by_cost.ship, by_cost.cost.a) == ("B", pytest.approx(10 * (1 - scores.correct.mean())))


def test_a_better_ranking_with_worse_accuracy_is_a_trade_off():
    good, bad = tables(handicap=0.6)
    comparison = spscore.compare(good, bad.assign(confidence=bad.confidence + bad.correct))
    assert (comparison.ship, comparison.auc.better, comparison.accuracy.better) == (None, "B", "A")
    assert "trade-off" in comparison.reason


def test_a_threshold_may_be_the_json_of_calibrate_and_picks_its_method(cli):
    a, b = (frame.assign(conf_other=-frame.id) for frame in tables(200))
    files = saved(a, "a.csv"), saved(b, "b.csv")
    Path("t.json").write_text(cli("calibrate", "a.csv", "--method", "other", "--target-coverage", 0.25, "--json").out)
    found = json.loads(cli("compare", *files, "--threshold", "t.json", "--json").out)
    assert (found["b"]["method"], found["coverage"]["b"], [*found["methods"]]) == (
        "other",
        0.25,
        ["confidence", "other"],
    )
    assert cli("compare", *files, *["--threshold", 0.5] * 3).refused("one for each")


def test_rows_that_are_not_the_same_are_refused(cli, worked):
    a, b = worked
    first = saved(a, "a.csv")
    for other, words in [
        (b.assign(id=b.id + "!"), "0 of its 6"),
        (b.assign(id="one"), "cannot be paired by id"),
        (b.assign(label=b.prediction.str.lower()), "another label"),
        (b.drop(columns="id")[1:], "by position"),
    ]:
        assert cli("compare", first, saved(other, "b.csv")).refused(words)
    assert cli("compare", first, first, "--out", first).refused("overwritten")
    assert cli("compare", first, first, "--out", "flips.txt").refused(".csv")


def test_without_labels_the_coverage_and_the_changed_predictions_are_still_given(cli, worked):
    comparison = spscore.compare(*(frame.drop(columns="label") for frame in worked), threshold=0.72)
    assert (comparison.ship, comparison.auc, comparison.flips.changed) == (None, None, 4)
    assert comparison.coverage.change == pytest.approx(1 / 7)
    files = [saved(frame.drop(columns="label"), name) for frame, name in zip(worked, ("a.csv", "b.csv"), strict=True)]
    assert "no labels" in cli("compare", *files).out


def test_a_dump_is_paired_with_a_table_by_id_whatever_their_methods_are_called():
    dump = spscore.eval(FIXTURES / "dump.parquet")
    table = dump.table.to_pandas()[["id", "label", "prediction", "conf_maxprob"]].rename(
        columns={"conf_maxprob": "confidence"}
    )
    comparison = spscore.compare(dump, table[::-1])
    assert (comparison.paired_by, comparison.rows, comparison.b.method) == ("id", 24, "confidence")
    assert (comparison.accuracy.change, comparison.auc.b) == (0, pytest.approx(dump.methods["maxprob"].auc))


def test_extracted_answers_are_compared_by_f1_and_a_missing_method_is_computed():
    answers, dump = FIXTURES / "answers.parquet", FIXTURES / "dump.parquet"
    assert spscore.compare(answers, answers, loss="f1").auc.a == spscore.eval(answers, loss="f1").methods["maxprob"].auc
    assert (
        spscore.compare(dump, dump, method="margin").auc.a == spscore.eval(dump, method="margin").methods["margin"].auc
    )


def test_predictions_and_labels_may_be_lists(worked):
    def with_lists(frame):
        result = spscore.eval(frame)
        dump = dump_of(result)
        for name in ("prediction", "label"):
            lists = pa.array([[value, "both"] if value else None for value in dump.table[name].to_pylist()])
            dump = replace(dump, table=dump.table.drop_columns(name).append_column(name, lists))
        return replace(result, _dump=lambda: dump)

    comparison = spscore.compare(*map(with_lists, worked), out="flips.jsonl")
    assert (comparison.rows, comparison.flips.changed) == (7, 2)
    assert "[y, both]" in comparison_text(comparison)
    assert json.loads(Path("flips.jsonl").read_text().splitlines()[0])["label"] == ["x", "both"]


def test_a_win_by_a_calibrator_that_saw_the_rows_is_no_verdict():
    good, bad = (spscore.eval(frame) for frame in tables(300, handicap=1.5))
    dump = dump_of(good)
    seen = replace(dump, provenance=replace(dump.provenance, fitted_on={"confidence": 300}))
    assert [spscore.compare(bad, side).ship for side in (good, replace(good, _dump=lambda: seen))] == ["B", None]


def test_graded_tables_are_compared_by_their_mean_grades(cli):
    generator = np.random.default_rng(0)
    grades = generator.uniform(size=(2, 200)).round(2)
    for name, own in zip(("a.csv", "b.csv"), grades, strict=True):
        pd.DataFrame({"id": range(200), "confidence": generator.uniform(size=200), "correct": own}).to_csv(
            name, index=False
        )
    accuracy = spscore.compare("a.csv", "b.csv").accuracy
    assert (accuracy.a, accuracy.b) == pytest.approx(tuple(grades.mean(axis=1)))
    assert "grade 0." in cli("compare", "a.csv", "b.csv").out
