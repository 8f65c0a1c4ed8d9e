"""A table of scores gives the same result as the dump that it was made from."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import spscore

CLASSES = ["contradiction", "entailment", "neutral"]
SCORES = {
    "correct": lambda d: {"confidence": d.conf_maxprob, "correct": d.correct},
    "prediction": lambda d: {"score": d.conf_maxprob, "pred_label": d.prediction, "true_label": d.label},
    "one-item lists": lambda d: {"conf": d.conf_maxprob, "preds": [[p] for p in d.prediction], "label": d.label},
    "logits": lambda d: {"logits": [row.tolist() for row in d.logits], "label": positions(d)},
    "logit columns": lambda d: {**by_class("logit_", np.stack(d.logits).astype(float)), "label": d.label},
    "probabilities": lambda d: {"probs": probabilities(d).tolist(), "y_true": positions(d)},
    "probability columns": lambda d: {**by_class("p_", probabilities(d)), "pred": d.prediction, "label": d.label},
    "objects": lambda d: {"probs": pd.DataFrame(by_class("", probabilities(d))).to_dict("records"), "label": d.label},
}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False, na_rep="NA"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, double_precision=15),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def probabilities(dump):
    weights = np.exp(np.stack(dump.logits).astype(float))
    return weights / weights.sum(axis=1, keepdims=True)


def by_class(prefix, values):
    return {prefix + name: column for name, column in zip(CLASSES, values.T, strict=True)}


def positions(dump):
    return dump.label.map({name: place for place, name in enumerate(CLASSES)})


def figures(result):
    (method,) = result.methods.values()
    return [result.rows, result.labelled, result.groups, result.accuracy, method.auc, method.augrc, method.auroc]


@pytest.fixture(scope="module")
def scored(bundle, rows):
    return spscore.score([row | {"label": None} if n % 7 == 3 else row for n, row in enumerate(rows)], model=bundle)


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("form", [*WRITERS, "frame"])
def test_a_table_in_any_layout_format_and_order_measures_like_its_dump(scored, scores, form):
    dump, seed = scored.table.to_pandas(), len(scores + form)
    frame = pd.DataFrame({"id": dump.id, "group": dump.group_hash.astype(str), **SCORES[scores](dump)})
    data = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    if form != "frame":
        WRITERS[form](data, f"scores.{form}")
        data = f"scores.{form}"
    assert figures(spscore.eval(data)) == pytest.approx(figures(scored), rel=1e-4)


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize("task", ["classification", "extractive"])
def test_spscores_own_output_has_every_figure_of_its_dump(bundle, abstaining_qa_bundle, rows, task, out):
    model, data = (bundle, rows) if task == "classification" else (abstaining_qa_bundle, questions())
    scored = spscore.score(data, model=model, method="mcd,margin", samples=2, out=out).to_dict()
    again = spscore.eval(out).to_dict()
    keys = (
        "rows",
        "labelled",
        "groups",
        "accuracy",
        "accuracy_interval",
        "f1",
        "methods",
        "answerable",
        "unanswerable",
    )
    assert {key: again[key] for key in keys} == {key: scored[key] for key in keys}


def questions():
    passages = ["the red bird sings", "a cat", "a bird and a cat", "the red cat sings"]
    answers = [["bird"], [], ["red bird"], ["cat"], ["NA"]]
    return [
        {"question": "who sings", "context": passages[n % 4] + " cat" * (n // 4), "answers": answers[n % 5]}
        for n in range(40)
    ]


@pytest.fixture(scope="module")
def frame(scored):
    return scored.table.to_pandas()


@settings(max_examples=15)
@given(st.lists(st.integers(0, 299), min_size=10, max_size=40, unique=True), st.sampled_from(sorted(SCORES)))
def test_any_of_a_dumps_rows_have_the_same_verdicts_and_confidences_as_a_table(frame, places, scores):
    dump = frame.iloc[places].reset_index(drop=True)
    assume(dump.correct.eq(True).any())
    result = spscore.eval(pd.DataFrame({"id": dump.id, **SCORES[scores](dump)}))
    (method,) = result.methods
    assert result.table["id"].to_pylist() == dump.id.tolist()
    assert result.table["correct"].to_pylist() == dump.correct.tolist()
    assert result.table[f"conf_{method}"].to_pylist() == pytest.approx(dump.conf_maxprob.tolist(), rel=1e-5)
