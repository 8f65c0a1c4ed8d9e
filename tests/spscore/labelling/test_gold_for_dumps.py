"""`--gold` on a model's own dumps. The expected verdicts are those of scoring the labelled file."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import spscore
from tests.spscore.labelling.people import fill, labelled, read, save

WORKFLOWS = Path(__file__).parents[2] / "fixtures" / "v3" / "workflows"


@pytest.fixture
def scored(own_bundle, heldout_rows):
    """Score the rows without their labels as pool.parquet, and return the result of scoring them with."""
    spscore.score(heldout_rows, columns={"label": ""}, keep="premise", out="pool.parquet")
    return spscore.score(heldout_rows)


def truth_of(result):
    return dict(zip(result.table["id"].to_pylist(), result.table["label"].to_pylist(), strict=True))


def test_labels_join_a_dump_in_every_command(cli, scored):
    gold = pd.Series(truth_of(scored), name="Label").rename_axis("ID")[::-1]
    gold.to_csv("gold.csv")
    for given in ("gold.csv", truth_of(scored)):
        assert spscore.eval("pool.parquet", gold=given).methods == scored.methods
    assert spscore.compare("pool.parquet", scored, gold="gold.csv").accuracy.a == scored.accuracy
    assert spscore.check("pool.parquet", baseline=scored, gold="gold.csv").comparisons[0].accuracy == scored.accuracy
    assert spscore.report("pool.parquet", gold="gold.csv").sets[0].accuracy == scored.accuracy
    thresholds = spscore.calibrate("pool.parquet", gold="gold.csv", target_risk=0.4).thresholds
    assert thresholds == spscore.calibrate(scored, target_risk=0.4).thresholds

    for lines, words in (
        ("id,label\n0,neutral\n1,maybe", ["line 3", "maybe"]),
        ("id,label\n0,neutral\n0,entailment", ["line 2", "line 3"]),
        ("id,label\nx,neutral", ["none of its ids"]),
        ("id,premise,label\n0,another text,neutral", ["premise"]),
    ):
        Path("bad.csv").write_text(lines)
        assert cli("eval", "pool.parquet", "--gold", "bad.csv").refused(*words)


def test_a_small_budget_is_not_halved_and_the_bundle_then_audits_and_estimates(cli, scored, rows):
    spscore.sample("pool.parquet", budget=300, target_risk=0.4, out="sheet.xlsx")
    fill("sheet.xlsx", truth_of(scored))
    plain = spscore.calibrate("pool.parquet", gold="sheet.xlsx", target_risk=0.4)
    done = spscore.calibrate("pool.parquet", gold="sheet.xlsx", target_risk=0.4, method="auto")
    assert (done.method, done.threshold, done.fitted_rows) == ("maxprob", plain.threshold, 300)
    assert cli("calibrate", "sheet.xlsx", "--target-risk", 0.4).refused("--gold sheet.xlsx")

    week = spscore.score(rows, columns={"label": ""}, out="week.parquet")
    assert week.expected_accuracy == pytest.approx(pd.read_parquet("week.parquet").p_correct.mean())
    spscore.score(rows, columns={"label": ""}, keep="premise", audit=30, sort="confidence", out="review.xlsx")
    fill("review.xlsx", truth_of(spscore.score(rows)))
    assert spscore.check("week.parquet", gold="review.xlsx").targets[0].audited == 30


def as_typed(row):
    label = row.get("gold_answers", row["label"])
    return label if label is None or isinstance(label, str) else json.dumps(label)


@pytest.mark.parametrize("task", sorted(path.parent.name for path in WORKFLOWS.glob("*/test.parquet")))
def test_a_sheet_of_any_task_is_judged_as_its_labelled_file_was(task):
    dump = WORKFLOWS / task / "test.parquet"
    rows = {row["id"]: row for row in pq.read_table(dump).to_pylist()}
    column = spscore.sample(dump, budget=1000, out="sheet.xlsx").columns[-2]
    assert (column == "correct") == ("prediction" in read("sheet.xlsx")[0]) == (task == "tagging")
    verdicts = {True: "right", False: "wrong", None: None}
    typed = {
        key: (verdicts[row["correct"]] if task == "tagging" else as_typed(row)) or "-" for key, row in rows.items()
    }
    result = spscore.eval(dump, gold=save("sheet.xlsx", labelled("sheet.xlsx", typed, column)))
    assert result.table["correct"].to_pylist() == [row["correct"] for row in rows.values()]


def test_each_entity_gets_a_verdict_of_its_own():
    entities = spscore.eval(WORKFLOWS / "tagging" / "test.parquet", unit="entity", out="entities.parquet")
    correct = {(row["id"], row["part"]): row["correct"] for row in entities.table.to_pylist()}
    spscore.sample("entities.parquet", budget=40, out="sheet.xlsx")
    rows = [row | {"correct": correct[row["id"], row["part"]]} for row in read("sheet.xlsx")]
    result = spscore.eval("entities.parquet", gold=save("sheet.xlsx", rows))
    assert result.accuracy == pytest.approx(sum(row["correct"] for row in rows) / 40)
