import itertools

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import spscore
from tests.spscore.estimators.made import confidence, dump, fitted, log


def test_maxprob_keeps_apart_rows_that_a_float32_softmax_would_tie():
    first, second = confidence("maxprob", dump([[20, 0], [21, 0]]))
    assert first < second < 1


def test_mcd_averages_the_probability_of_the_dropout_free_prediction_and_lite_the_first_ten():
    made = dump(log([[0.6, 0.4]]), samples=log([[[0.1, 0.9]] * 10 + [[0.4, 0.6]] * 20]))
    assert confidence("mcd", made) == pytest.approx([0.3])
    assert confidence("mcd_lite", made) == pytest.approx([0.1])


def test_where_the_ensemble_predicts_every_method_judges_its_prediction():
    made = dump(log([[0.6, 0.4]]), "ensemble", samples=log([[[0.1, 0.9], [0.5, 0.5]]]))
    assert confidence("mcd", made) == pytest.approx([0.7])
    assert confidence("maxprob", made) == pytest.approx([0.4])


def test_folded_classes_add_their_probabilities():
    assert confidence("maxprob", dump(log([[0.3, 0.4, 0.3]]), folded=("no", "yes", "no"))) == pytest.approx([0.6])


def grouped_noise(groups, size):
    """Each group is copies of one row, and being right has nothing to do with the features."""
    generator = np.random.default_rng(0)
    group = np.repeat(np.arange(groups), size)
    return dump(
        generator.normal(size=(groups, 3))[group],
        text_lengths=[[1]] * len(group),
        correct=(generator.random(groups) < 0.5)[group],
        content_hash=np.arange(len(group)),
        group_hash=generator.permutation(groups)[group],
    )


@pytest.mark.usefixtures("small_forests")
def test_cross_fitting_learns_nothing_from_a_rows_own_group():
    made = grouped_noise(100, 20)
    assert roc_auc_score(made["correct"], fitted("calib_c", made, made)) > 0.95
    assert roc_auc_score(made["correct"], confidence("calib_c", made)) < 0.65


def test_folds_are_even_and_keep_a_group_together():
    class Counter:
        """Its confidence is the number of the fit that made it."""

        def fit(self, signals, correct):
            self.number = next(numbers)

        def confidence(self, signals):
            return np.full(len(signals), self.number)

    numbers = itertools.count()
    folds = spscore.eval(grouped_noise(50, 3).save(), method=Counter).table["conf_counter"].to_numpy().reshape(50, 3)
    assert (folds == folds[:, :1]).all()
    assert np.unique(folds[:, 0], return_counts=True)[1].tolist() == [10] * 5
