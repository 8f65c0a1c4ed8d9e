"""Scores made elsewhere."""

import json
import time

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.simulation import heldout_draw
from tests.spscore.adapters.tables import table
from tests.spscore.data.reading import saved

WORKED_AUC = 100 * (1 / 3 + 1 / 4) / 4


@pytest.mark.parametrize(
    "content",
    [
        "id,confidence,correct\na,0.9,1\nb,0.8,1\nc,0.7,0\nd,0.6,1\ne,0.95,\n",
        "Results;\n\nConfidence;Correct\n0,9;TRUE\n0,8;yes\n0,7;FALSE\n0,6;1,0\n",
        "score\tprediction\tlabel\n90%\tCat\tcat\n80%\tdog\tdog\n70%\tcat\tdog\n60%\t1.0\t1\n",
        "confidence,correct\n-1,1\n-2e1,1\n-30,0\n-400,1\n",
        "p_cat,p_dog,label\n0.9,0.1,cat\n0.2,0.8,Dog\n0.7,0.3,dog\n0.4,0.6,dog\n",
        'probs,label\n"[0.9, 0.1]",0\n[0.2 0.8],1\n[0.7 0.3],1\n[0.4 0.6],1\n',
        "".join(
            json.dumps({"probabilities": {"cat": p, "dog": 1 - p}, "label": label}) + "\n"
            for p, label in [(0.9, "cat"), (0.2, "dog"), (0.7, "dog"), (0.4, "dog")]
        ),
    ],
)
def test_every_form_of_the_worked_example_has_its_auc(content):
    result = spscore.eval(saved(content))
    assert (result.labelled, result.accuracy) == (4, 0.75)
    assert [method.auc for method in result.methods.values()] == pytest.approx([WORKED_AUC])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("confidence,correct\n0.9,1\nhigh,0\n", ["line 3", '"high"']),
        ("confidence,correct\n0.9,1\nnan,0\n", ["line 3", "finite"]),
        ("confidence,correct\n0.9,1\n,0\n", ["line 3", "finite"]),
        ("confidence,correct\n0.9,1.5\n", ["line 2", "true, false"]),
        ("confidence;correct\n1,234;1\n999;0\n", ["decimals or thousands"]),
        ("p_a,p_b,label\n2.5,-1.5,a\n", ["line 2", "from 0 to 1"]),
        ("p_a,p_b,label\n0.5,0.5,c\n", ["line 2", 'label "c"']),
        ("probs,label\n[0.5 0.5],0\n[0.2 0.3 0.5],0\n", ["line 3", "each class"]),
        ("text,label\ngood,1\n", ["neither a dump nor a table of scores", "spscore score"]),
    ],
)
def test_a_table_that_cannot_be_read_for_sure_is_refused(cli, content, words):
    assert cli("eval", saved(content)).refused(*words)


def test_columns_can_be_named_and_a_group_column_widens_the_interval():
    confidence, wrong = heldout_draw("rising", 300, np.random.default_rng(0))
    frame = pd.DataFrame({"sure": confidence, "ok": ~wrong, "doc": range(300)}).loc[np.repeat(range(300), 4)]
    by_row, by_group = (spscore.eval(frame, columns=f"confidence=sure,correct=ok{more}") for more in ("", ",group=doc"))
    assert by_group.methods["confidence"].auc_se == pytest.approx(2 * by_row.methods["confidence"].auc_se, rel=0.15)


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
def test_spscores_own_csv_and_json_lines_measure_like_its_dump(bundle, rows, out):
    scored = spscore.score(rows, model=bundle, method="mcd_lite", out=out)
    again = spscore.eval(out)
    assert {name: method.auc for name, method in again.methods.items()} == {n: m.auc for n, m in scored.methods.items()}
    assert again.groups == scored.groups


def test_probabilities_can_be_calibrated_and_mcd_is_refused_by_name(bundle, rows):
    logits = np.array(spscore.score(rows, model=bundle).table["logits"].to_pylist())
    frame = pd.DataFrame(
        np.exp(logits) / np.exp(logits).sum(1, keepdims=True), columns=["p_contradiction", "p_entailment", "p_neutral"]
    )
    frame["label"] = [row["label"] for row in rows]
    assert spscore.eval(frame, method="calib_c").methods["calib_c"].auroc > 0.6
    with pytest.raises(spscore.InputError, match="mcd needs 30 dropout samples"):
        spscore.eval(frame, method="mcd")


def test_a_threshold_is_picked_without_a_model_and_never_stored_in_one(cli, own_bundle):
    confidence, wrong = heldout_draw("rising", 3000, np.random.default_rng(0))
    pd.DataFrame({"text": "an answer", "confidence": confidence, "correct": ~wrong}).to_csv("llm.csv")
    run = cli("calibrate", "llm.csv", "--target-risk", 0.05, "--json")
    done = json.loads(run.out)
    answered = confidence >= done["threshold"]
    assert (run.status, done["model"], done["thresholds"][0]["coverage"]) == (0, None, answered.mean())
    assert wrong[answered].mean() < 0.05 < 0.7 < answered.mean()
    assert not (own_bundle / "threshold.json").exists()
    printed = cli("calibrate", "llm.csv", "--target-risk", 0.05).out.partition("at least ")[2].split()[0]
    assert float(printed) == done["threshold"]


def binary(rows=40):
    """The probability of class 1, and labels of which a quarter are against it."""
    probability = np.linspace(0.01, 0.99, rows)
    return probability, ((probability > 0.5) ^ (np.arange(rows) % 4 == 0)).astype(int)


def test_minus_one_is_a_class_where_the_labels_are_one_and_minus_one():
    result = spscore.eval([{"confidence": 0.9, "prediction": 1, "label": label} for label in (1, -1)])
    assert (result.labelled, result.accuracy) == (2, 0.5)


def test_labels_that_are_never_predicted_are_refused_until_they_are_mapped():
    probability, label = binary()
    frame = pd.DataFrame({"confidence": 1, "prediction": np.where(probability > 0.5, "spam", "ham"), "label": label})
    with pytest.raises(spscore.InputError, match="--label-map"):
        spscore.eval(frame)
    assert spscore.eval(frame, label_map="0=ham,1=spam").accuracy == 0.75


def test_one_classs_probability_is_not_taken_for_a_confidence():
    probability, label = binary()
    with pytest.raises(spscore.InputError, match="one class's probability"):
        spscore.eval(pd.DataFrame({"prob": probability, "y_pred": (probability > 0.5).astype(int), "y_true": label}))
    with pytest.raises(spscore.InputError, match="no prediction"):
        spscore.eval(pd.DataFrame({"prob": probability, "y_true": label}))


def test_a_prediction_beside_the_probabilities_is_the_one_that_is_judged():
    result = spscore.eval([{"p_a": 0.3, "p_b": 0.7, "prediction": "a", "label": "a", "confidence_level": "high"}])
    assert (result.accuracy, result.table["conf_maxprob"].to_pylist(), list(result.methods)) == (1, [0.3], ["maxprob"])


def test_a_review_budget_on_tied_unlabelled_scores_says_how_far_it_overshoots(caplog):
    frame = pd.DataFrame({"model": "llm", "confidence": [0.9] * 9 + [0.5]}).reset_index()
    assert not spscore.calibrate(frame, target_coverage=0.3)
    assert spscore.calibrate(frame, target_coverage=0.3, force=True).threshold == 0.7
    assert "answers 90.0%" in caplog.text


@pytest.mark.parametrize("prefix", ["kept_", "p_"])
def test_time_grows_in_proportion_to_the_columns(prefix):
    def seconds(columns):
        cells = {f"{prefix}{number}": 1 / columns for number in range(columns)}
        path = table(",".join(["confidence", "correct", *cells]), (0.9, 1, *cells.values()), times=2)
        start = time.process_time()
        spscore.eval(path)
        return time.process_time() - start

    # Quadratic time would be 256 times as long.
    assert min(seconds(8000) / seconds(500) for _ in range(2)) < 60
