"""Scores that are sorted by rank, and columns that are named by their class alone."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.spscore.adapters.tables import advised, table

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
NAMES = np.array(["sport", "food", "travel", "art"])
RANDOM = np.random.default_rng(0)
SCORES = RANDOM.dirichlet([0.7] * 4, 60)
GOLD = np.array([RANDOM.choice(4, p=row) for row in SCORES])
ORDER = np.argsort(-SCORES, axis=1)
SORTED = np.take_along_axis(SCORES, ORDER, axis=1)
RIGHT = (ORDER[:, 0] == GOLD).tolist()


def by_rank(name, score):
    return lambda names, scores: {
        column.format(rank): cell
        for rank, pair in enumerate(zip(names, scores, strict=True), 1)
        for column, cell in zip((name, score), pair, strict=True)
    }


LAYOUTS = {
    "pipeline": lambda names, scores: {"labels": names, "scores": scores},
    "beside probs": lambda names, scores: {"top_k_labels": names, "probs": scores},
    "objects": lambda *row: {"predictions": [{"label": n, "score": s} for n, s in zip(*row, strict=True)]},
    "pairs": lambda *row: {"probabilities": list(map(list, zip(*row, strict=True)))},
    "label_1": by_rank("label_{}", "score_{}"),
    "prob_1": by_rank("pred_{}", "prob_{}"),
    "top1": by_rank("Top{} Label", "Top{} Confidence"),
    "conf_1": by_rank("class_{}", "conf_{}"),
}


def ranked(layout, k=4, names=NAMES, gold=NAMES):
    return [
        LAYOUTS[layout](names[order[:k]].tolist(), scores[:k].tolist()) | {"true_label": gold[label].item()}
        for order, scores, label in zip(ORDER, SORTED, GOLD, strict=True)
    ]


def assert_right(result):
    (method,) = result.methods
    assert result.table["correct"].to_pylist() == RIGHT
    assert result.table[f"conf_{method}"].to_pylist() == pytest.approx(SCORES.max(axis=1))


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_row_names_its_own_scores(layout, k):
    assert_right(spscore.eval(ranked(layout, k)))
    pd.DataFrame(ranked(layout, k)).to_csv("scores.csv", index=False)
    assert_right(spscore.eval("scores.csv"))


@pytest.mark.parametrize("flags", [[], ["--columns", "probabilities=scores"]])
def test_the_zero_shot_pipelines_output_has_its_accuracy(cli, flags):
    result = json.loads(cli("eval", CASES / "zero_shot_pipeline.jsonl", "--json", *flags).out)
    assert result["accuracy"] == pytest.approx(43 / 60)


def test_calibrate_needs_no_model_for_such_tables():
    for name in ("zero_shot_pipeline.jsonl", "class_columns.csv", "arrays.npz"):
        assert spscore.calibrate(CASES / name, target_coverage=0.5).met


def test_sorted_scores_without_names_are_refused_until_their_order_is_stated(cli):
    rows = zip(SORTED.tolist(), NAMES[ORDER].tolist(), NAMES[GOLD], strict=True)
    path = table("probs,ranking,label", *rows)
    assert cli("eval", path, "--label-map", "sport=0,food=1,travel=2,art=3").refused("classes=ranking")
    assert_right(spscore.eval(path, columns="classes=ranking"))
    path = table("probs,label", ([0.9, 0.1], 0), ([0.8, 0.2], 1), times=10)
    flag = advised(cli("eval", path).err, "every row, use")
    assert json.loads(cli("eval", path, "--json", *flag).out)["accuracy"] == 0.5


@pytest.mark.parametrize("header", ["score_1,score_2", "top1_prob,top2_prob", "p_best,p_second"])
def test_columns_that_are_named_by_rank_are_no_classes(cli, header):
    assert cli("eval", table(f"{header},label", (0.9, 0.1, 0), (0.8, 0.2, 1), times=10)).refused("sorted by rank")


@pytest.mark.parametrize("layout", ["pipeline", "objects"])
def test_numbered_labels_are_not_counted_in_the_first_rows_order(layout):
    rows = ranked(layout, gold=np.arange(4))
    with pytest.raises(spscore.InputError, match="--classes"):
        spscore.eval(rows)
    assert_right(spscore.eval(rows, classes=NAMES))
    assert_right(spscore.eval(ranked(layout, names=np.array([f"LABEL_{n}" for n in range(4)]), gold=np.arange(4))))


def test_top_k_indices_are_positions():
    assert_right(spscore.eval(ranked("beside probs", names=np.arange(4), gold=np.arange(4))))
    assert_right(spscore.eval(ranked("beside probs", names=np.arange(4)), classes=NAMES))


def test_a_one_hot_label_names_no_scores():
    rows = [{"labels": [1, 0], "probs": [0.8, 0.2]}, {"labels": [0, 1], "probs": [0.3, 0.7]}] * 5
    assert spscore.eval(rows).accuracy == 1


@pytest.mark.parametrize("last", [[], ["stray"]])
def test_a_row_that_names_too_few_classes_or_a_stray_one_is_a_bad_row(last):
    rows = ranked("pipeline")
    rows[4]["labels"][-1:] = last
    with pytest.raises(spscore.InputError, match="row 5"):
        spscore.eval(rows)


def test_columns_that_are_named_by_their_class_have_their_figures():
    result = spscore.eval(CASES / "class_columns.csv")
    assert (result.accuracy, result.methods["maxprob"].auc) == pytest.approx((0.7333, 8.98), abs=0.005)


def test_other_numbers_are_no_classes_and_a_class_need_not_be_a_label():
    frame = pd.DataFrame(SCORES, columns=NAMES).assign(label=NAMES[GOLD], words=range(60), flag=1)
    assert_right(spscore.eval(frame.assign(share=RANDOM.random(60))))
    assert spscore.eval(frame[GOLD != 3]).table["correct"].to_pylist() == np.array(RIGHT)[GOLD != 3].tolist()
    assert spscore.eval(frame.drop(columns="label")).table["prediction"].to_pylist() == NAMES[ORDER[:, 0]].tolist()


def test_classes_chooses_among_columns_that_are_in_doubt():
    frame = pd.DataFrame(SCORES, columns=NAMES).assign(label=NAMES[GOLD], share=RANDOM.random(60))[GOLD != 3]
    with pytest.raises(spscore.InputError, match="--classes"):
        spscore.eval(frame)
    assert spscore.eval(frame, classes=NAMES).accuracy == pytest.approx(np.mean(np.array(RIGHT)[GOLD != 3]))


@pytest.mark.parametrize("rows", [8, 60])
def test_naming_the_classes_does_not_admit_sorted_scores(cli, rows):
    path = table(
        "scores,candidates,label", *zip(SORTED[:rows].tolist(), NAMES[ORDER].tolist(), NAMES[GOLD], strict=False)
    )
    command = "eval", path, "--json", "--classes", ",".join(NAMES)
    flag = advised(cli(*command).err, "in that order")
    assert json.loads(cli(*command, *flag).out)["accuracy"] == pytest.approx(np.mean(RIGHT[:rows]))
    with pytest.raises(spscore.InputError, match="sorted by rank"):
        spscore.eval(SORTED, gold=NAMES[GOLD], classes=NAMES)


def test_a_rare_class_or_a_few_rows_are_no_sign_of_ranks():
    rare, labels = np.linspace(0.01, 0.45, 30), np.repeat([0, 1], [27, 3])
    assert spscore.eval({"p0": 1 - rare, "p1": rare, "label": labels}).accuracy == 0.9
    assert spscore.eval({"p0": 1 - rare, "p1": rare}).table.num_rows == 30
    assert spscore.eval({"p1": 1 - rare, "p2": rare, "label": labels + 1}).accuracy == 0.9
    assert spscore.eval(np.column_stack([1 - rare, rare]), gold=labels).accuracy == 0.9
    assert spscore.eval(SORTED[:6], gold=[0, 0, 0, 1, 2, 3]).accuracy == 0.5


@pytest.mark.parametrize("further", [{}, {"confidence": SCORES.max(axis=1)}])
@pytest.mark.parametrize("name", ["correct", "score", "true", "group", "prediction"])
def test_a_class_that_is_named_like_a_role_is_only_a_class(name, further):
    names = np.array([name, *NAMES[1:]])
    frame = pd.DataFrame(SCORES, columns=names).assign(label=names[GOLD], **further)
    for classes in (None, names):
        assert spscore.eval(frame, classes=classes).table["correct"].to_pylist() == RIGHT
