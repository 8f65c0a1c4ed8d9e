"""A multi-label model's scores, made elsewhere."""

import itertools

import numpy as np
import pytest
from sklearn.metrics import f1_score

import spscore

LABELS = ("joy", "anger", "love")
LOGITS = np.random.default_rng(0).normal(0, 2, (200, 3))
PROBABILITIES = 1 / (1 + np.exp(-LOGITS))
GOLD, CHOSEN = np.random.default_rng(1).random((200, 3)) < PROBABILITIES, PROBABILITIES >= 0.5


def names(marks):
    return list(itertools.compress(LABELS, marks))


def by_label(values, prefix=""):
    return {prefix + label: value for label, value in zip(LABELS, values.tolist(), strict=True)}


def maxprob(row):
    return float(np.maximum(PROBABILITIES[row], 1 - PROBABILITIES[row]).prod())


FORMS = {
    "pipeline": lambda row: {
        "labels": names(GOLD[row]),
        "probabilities": [{"label": label, "score": p} for label, p in by_label(PROBABILITIES[row]).items()],
    },
    "columns and a string": lambda row: {"label": ";".join(names(GOLD[row])), **by_label(PROBABILITIES[row], "p_")},
    "columns and marks": lambda row: by_label(GOLD[row].astype(int)) | by_label(PROBABILITIES[row], "prob_"),
    "marks in other words": lambda row: by_label(GOLD[row], "True ") | by_label(LOGITS[row], "logit_"),
    "logits and a vector": lambda row: {"labels": GOLD[row].astype(int).tolist(), "logits": LOGITS[row].tolist()},
    "two lists": lambda row: {"label": names(GOLD[row]), "prediction": names(CHOSEN[row]), "confidence": maxprob(row)},
    "two vectors": lambda row: {
        "y_true": GOLD[row].astype(int).tolist(),
        "y_pred": CHOSEN[row].astype(int).tolist(),
        "confidence": maxprob(row),
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_exact_match_the_micro_f1_and_the_auc_with_partial_credit(form):
    result = spscore.eval(list(map(FORMS[form], range(200))), loss="f1")
    assert result.accuracy == pytest.approx((GOLD == CHOSEN).all(axis=1).mean())
    assert result.f1 == pytest.approx(f1_score(GOLD, CHOSEN, average="micro"))
    sizes = GOLD.sum(axis=1) + CHOSEN.sum(axis=1)
    losses = ((GOLD != CHOSEN).sum(axis=1) / np.maximum(sizes, 1))[sorted(range(200), key=maxprob, reverse=True)]
    (method,) = result.methods.values()
    assert method.auc == pytest.approx(100 * (losses.cumsum() / np.arange(1, 201)).mean())


def test_a_tables_own_cut_offs_are_judged_and_the_estimators_apply():
    rows = [FORMS["pipeline"](row) | {"prediction": names(PROBABILITIES[row] >= 0.3)} for row in range(200)]
    result = spscore.eval(rows, method="entropy")
    assert result.f1 == pytest.approx(f1_score(GOLD, PROBABILITIES >= 0.3, average="micro"))
    expected = np.where(PROBABILITIES >= 0.3, PROBABILITIES, 1 - PROBABILITIES).prod(axis=1)
    assert result.table["conf_maxprob"].to_numpy() == pytest.approx(expected)
    entropy = -(PROBABILITIES * np.log(PROBABILITIES) + (1 - PROBABILITIES) * np.log(1 - PROBABILITIES)).sum(axis=1)
    assert result.table["conf_entropy"].to_numpy() == pytest.approx(np.exp(-entropy), abs=1e-6)


@pytest.mark.parametrize("form", ["pipeline", "columns and marks"])
def test_a_table_is_split_into_single_labels_to_measure_and_to_calibrate(form):
    rows = list(map(FORMS[form], range(200)))
    result = spscore.eval(rows, unit="label")
    assert (result.rows, result.groups, result.accuracy) == (600, 200, pytest.approx((GOLD == CHOSEN).mean()))
    sure = np.maximum(PROBABILITIES, 1 - PROBABILITIES).ravel()
    assert result.table["conf_maxprob"].to_numpy() == pytest.approx(sure, abs=1e-6)
    threshold = spscore.calibrate(rows, unit="label", target_coverage=0.5).threshold
    assert threshold == pytest.approx(np.median(sure), abs=0.005)


def test_a_classifiers_logits_with_a_stray_second_label_are_not_taken_for_sigmoids():
    rows = [{"label": [0, 2] if row == 7 else 1, "logits": LOGITS[row].tolist()} for row in range(200)]
    with pytest.raises(spscore.InputError, match=r"(?s)row 8.*use --columns label_set=label"):
        spscore.eval(rows)
    result = spscore.eval(rows, columns="label_set=label")
    assert result.table["prediction"].to_pylist() == [list(map(str, np.flatnonzero(row))) for row in CHOSEN]


def test_a_table_without_labels_is_told_the_flag_that_reads_it():
    rows = [by_label(row, "p_") for row in PROBABILITIES]
    with pytest.raises(spscore.InputError, match=r"multi-label model's, use --columns label_set=$"):
        spscore.eval(rows)
    result = spscore.eval(rows, columns="label_set=", threshold=0.5)
    assert result.table["abstain"].to_pylist() == [maxprob(row) < 0.5 for row in range(200)]


def test_a_sure_model_whose_probabilities_mostly_add_up_to_one_is_still_multi_label():
    rows = [{"labels": ["joy"], "p_joy": 0.99, "p_love": 0.01}] * 80
    rows += [{"labels": ["joy", "love"], "p_joy": 0.9, "p_love": 0.8}] * 20
    assert spscore.eval(rows).table["conf_maxprob"].to_pylist()[79:81] == pytest.approx([0.9801, 0.72])


def test_names_beside_a_bare_list_of_logits_need_their_positions():
    rows = [FORMS["two lists"](row) | {"logits": LOGITS[row].tolist()} for row in range(200)]
    for row in rows:
        del row["confidence"]
    with pytest.raises(spscore.InputError, match="--label-map"):
        spscore.eval(rows)
    result = spscore.eval(rows, label_map="joy=0,anger=1,love=2")
    assert result.f1 == pytest.approx(f1_score(GOLD, CHOSEN, average="micro"))


def test_a_classifiers_empty_label_may_still_be_mapped_to_a_class():
    rows = [{"label": "" if row % 2 else "joy", **by_label(LOGITS[row], "logit_")} for row in range(200)]
    assert spscore.eval(rows, label_map={"": "love"}).table["label"].to_pylist()[:2] == ["joy", "love"]


def test_a_predicted_label_that_has_no_score_is_refused():
    rows = [FORMS["pipeline"](row) | {"prediction": ["fear"] if row == 2 else []} for row in range(200)]
    with pytest.raises(spscore.InputError, match=r"(?s)row 3: the prediction .*fear.*--columns prediction="):
        spscore.eval(rows, out_of_scope="fear")


def test_a_probability_above_one_is_refused():
    rows = list(map(FORMS["columns and a string"], range(200)))
    rows[4]["p_joy"] = 1.5
    with pytest.raises(spscore.InputError, match="row 5: a label's probability must be from 0 to 1"):
        spscore.eval(rows)
