"""A figure that is known to be wrong is refused, and each flag in the refusal settles it."""

import json

import numpy as np
import pytest

from tests.spscore.adapters.tables import advised, table

RANDOM = np.random.default_rng(0)
SURE = RANDOM.uniform(0.5, 1, 400)
RIGHT = RANDOM.random(400) < 2 * SURE - 1
PREDICTED = np.arange(400) % 2
GOLD = np.where(RIGHT, PREDICTED, 1 - PREDICTED)
AUROC = (SURE[RIGHT, None] > SURE[~RIGHT]).mean()


def followed(cli, path, words):
    refusal = cli("eval", path)
    assert refusal.status == 2
    return json.loads(cli("eval", path, "--json", *advised(refusal.err, words)).out)


@pytest.mark.parametrize(
    ("column", "words", "auroc"),
    [("score", "If so", AUROC), ("conf_entropy", "If so", AUROC), ("score", "as it is", 1 - AUROC)],
)
def test_an_inverted_confidence_is_refused(cli, column, words, auroc):
    path = table(f"{column},correct", *zip(1 - SURE, RIGHT, strict=True))
    (method,) = followed(cli, path, words)["methods"].values()
    assert method["auroc"] == pytest.approx(auroc)


def test_a_confidence_that_is_only_bad_in_a_few_rows_is_measured_as_it_is(cli):
    path = table("confidence,correct", (0.9, 0), (0.8, 0), (0.7, 1), (0.6, 1))
    assert json.loads(cli("eval", path, "--json").out)["methods"]["confidence"]["auroc"] == 0


def test_one_classs_probability_is_refused_even_if_it_is_called_a_confidence(cli):
    path = table("confidence,prediction,label", *zip(np.where(PREDICTED, SURE, 1 - SURE), PREDICTED, GOLD, strict=True))
    assert followed(cli, path, "If it is,")["methods"]["maxprob"]["auroc"] == pytest.approx(AUROC)


@pytest.mark.parametrize(("words", "accuracy"), [("Far more", 1), ("adversarial", 0)])
def test_permuted_classes_are_refused(cli, words, accuracy):
    path = table("confidence,prediction,label", *zip(SURE, PREDICTED, 1 - PREDICTED, strict=True))
    assert followed(cli, path, words)["accuracy"] == accuracy


def test_predictions_that_are_seldom_the_likeliest_class_are_refused(cli):
    path = table("p_a,p_b,prediction,label", (0.9, 0.1, "b", "b"), (0.2, 0.8, "a", "a"), times=5)
    assert followed(cli, path, "another way")["accuracy"] == 1
