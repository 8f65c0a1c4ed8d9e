"""Each flag that a message about a table gives, typed as it is printed, leads to the right result."""

import json

import pytest

import spscore
from tests.spscore.adapters.tables import advised, table

BINARY = [(0.9, 1, 1), (0.1, 0, 0), (0.8, 1, 1), (0.4, 0, 1)]
NAMED = [(0.9, "ham", "ham"), (0.1, "spam", "spam"), (0.8, "ham", "ham"), (0.4, "spam", "ham")]
PETS = [(0.9, 0.1, "cat", "cat"), (0.2, 0.8, "dog", "dog"), (0.7, 0.3, "cat", "cat"), (0.4, 0.6, "dog", "cat")]
COMPARED = "confidence,prediction,label"

# The header, the rows, the words before the flag, and the number of rows in four that are right once it is followed.
CASES = {
    "a second gold column": ("p_cat,p_dog,label,y_true", PETS, "Choose", 3),
    "a second gold column with a space": ("p_cat,p_dog,label,Ground Truth", PETS, "Choose", 3),
    "gold under an unusual name": ("p_cat,p_dog,label,species", PETS, "is the gold label", 3),
    "a pipeline's label beside the gold one": (
        "score,label,y_true",
        [(0.9, *row[1:]) for row in NAMED],
        "model's answer",
        3,
    ),
    "a second prediction": (
        "confidence,pred_label,label,pred",
        [(0.9, *row[1:], row[2]) for row in NAMED],
        "instead",
        3,
    ),
    "the probability of class 1": ("prob,pred,label", BINARY, "If it is,", 3),
    "the probability of a named class": ("score,pred,label", NAMED, "If it is,", 3),
    "the logit of class 1": ("score,pred,label", [(4 * p - 2, *rest) for p, *rest in BINARY], "If it is,", 3),
    "a probability and no prediction": ("prob,label", [(p, label) for p, _, label in BINARY], "class 1 of two", 3),
    "one number for probabilities": ("proba,label", [(p, label) for p, _, label in BINARY], "class 1 of two", 3),
    "logits as probabilities": ("probs,label", [([-p, p - 1], y) for p, _, y in BINARY], "are logits", 3),
    "names for positions": ("probs,label", [([p, q], y) for p, q, _, y in PETS], "give it", 3),
    "labels that are never predicted": (
        COMPARED,
        [(0.9, "no way", 0), (0.8, "it's ok", 1), (0.7, "it's ok", 1), (0.6, "no way", 0)],
        "give it",
        4,
    ),
    "labels that count from 1": (COMPARED, [(0.9, 0, 1), (0.8, 1, 2), (0.7, 2, 3), (0.6, 2, 3)], "Far more", 4),
    "predictions out of scope": (
        "p_cat,p_dog,prediction,label",
        [*PETS[:2], (0.6, 0.4, "other", "cat"), (0.6, 0.4, "not sure", "cat")],
        "as mistakes",
        2,
    ),
    "predictions to be ignored": (
        "p_cat,p_dog,prediction,label",
        [*PETS[:2], (0.6, 0.4, "other", "cat"), (0.6, 0.4, "other", "dog")],
        "in every row",
        3,
    ),
    "a corrected label": (f"{COMPARED},corrected_label", [(1, p, p, y) for _, p, y in NAMED], "that is the gold", 3),
    "a correct column that is gold": ("confidence,prediction,correct", [(1, *r[1:]) for r in NAMED], "gold label", 3),
    "numbers in another order than the columns": (
        "p_pos,p_neg,label",
        [(p, 1 - p, label) for p, _, label in BINARY],
        "adversarial",
        3,
    ),
    "labels from 1 that lack the last class": (
        "p0,p1,p2,label",
        [(0.7, 0.2, 0.1, 1), (0.2, 0.7, 0.1, 2), (0.2, 0.7, 0.1, 2), (0.2, 0.1, 0.7, 2)],
        "adversarial",
        3,
    ),
    "labels and predictions from 1": (
        "p0,p1,prediction,label",
        [(0.1, 0.9, 2, 1), (0.1, 0.9, 2, 2), (0.8, 0.2, 1, 1), (0.3, 0.7, 2, 2)],
        "error",
        3,
    ),
    "only the predictions from 1": ("p0,p1,pred,label", [(1 - p, p, y + 1, z) for p, y, z in BINARY], "error", 3),
    "NA as a mistake": (COMPARED, [(0.9, "a", "a"), (0.8, "b", "b"), (0.7, "a", "a"), (0.6, "a", "NA")], "add", 3),
    "-1 as a mistake": (COMPARED, [(0.9, 0, 0), (0.8, 1, 1), (0.7, 2, 2), (0.6, 1, -1)], "add", 3),
    "a correct column that is wrong": (f"{COMPARED},correct", [(1, *row[1:], 1) for row in NAMED], "instead", 3),
}


@pytest.mark.parametrize(("header", "rows", "words", "right"), CASES.values(), ids=CASES)
def test_a_hint_followed_to_the_letter_gives_the_right_accuracy(cli, header, rows, words, right):
    path = table(header, *rows, times=10)
    followed = cli("eval", path, "--json", *advised(cli("eval", path).err, words))
    assert followed.status == 0, followed.err
    result = json.loads(followed.out)
    assert (result["labelled"], result["accuracy"]) == (40, right / 4)


def test_the_hint_for_one_classs_probability_ranks_by_the_predicted_classs(cli):
    path = table("prob,pred,label", *BINARY, times=10)
    followed = cli("eval", path, "--json", *advised(cli("eval", path).err, "If it is,"))
    assert json.loads(followed.out)["methods"]["maxprob"]["auroc"] == 1


def test_a_hint_keeps_the_columns_that_were_already_named(cli):
    path = table("sure,guess,label,y_true", *[(0.9, pred, pred, gold) for _, pred, gold in NAMED], times=10)
    flag = advised(cli("eval", path, "--columns", "confidence=sure,prediction=guess").err, "Choose")
    assert json.loads(cli("eval", path, "--json", *flag).out)["accuracy"] == 0.75


def test_the_hint_for_a_predicted_na_makes_its_rows_unlabelled(cli):
    path = table(COMPARED, (0.9, "a", "a"), (0.8, "b", "b"), (0.7, "NA", "a"), (0.6, "a", "NA"))
    result = json.loads(cli("eval", path, "--json", *advised(cli("eval", path).err, "If it means")).out)
    assert (result["labelled"], result["accuracy"]) == (3, pytest.approx(2 / 3))


@pytest.mark.parametrize("placeholder", ["?", ".", "--", -100, "Unlabeled", "NaT", "#VALUE!"])
def test_the_hint_for_a_placeholder_makes_its_rows_unlabelled(cli, placeholder):
    path = table(COMPARED, (0.9, "a", "a"), (0.8, "b", "b"), (0.7, "b", "a"), (0.6, "a", placeholder))
    followed = cli("eval", path, "--json", *advised(cli("eval", path).err, "If it means"))
    result = json.loads(followed.out)
    assert (result["labelled"], result["accuracy"], "warning" in followed.err) == (3, pytest.approx(2 / 3), False)


def test_the_hint_for_logits_that_are_probabilities_leaves_out_the_softmax(cli):
    path = table("logits,label", ([0.1, 0.9], 1), ([0.6, 0.4], 1))
    _, columns = advised(cli("eval", path).err, "are probabilities")
    assert spscore.eval(path, columns=columns).table["conf_maxprob"].to_pylist() == pytest.approx([0.9, 0.6])
