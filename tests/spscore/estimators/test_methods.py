import numpy as np
import pytest

from spscore.calibration.calibrators import cross_fit
from spscore.estimators.calib_r import regression_target
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.folds import assign_folds
from spscore.estimators.signals import Signals
from spscore.metrics.curve import Ranking
from tests.spscore.estimators.made import confidence, dump, log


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


def test_calib_rs_target_is_the_papers():
    assert regression_target(np.array([0.8, 0.8]), np.array([True, False])) == pytest.approx([0.9, 0.1])


def test_forest_features_are_lengths_probabilities_and_the_predicted_label():
    made = dump(log([[0.2, 0.5, 0.3]]), text_lengths=[[7, 4]], samples=log([[[0.3, 0.6, 0.1], [0.1, 0.8, 0.1]]]))
    expected = [7, 4, 0.2, 0.5, 0.3, 1]
    assert ESTIMATORS["calib_c"].features(Signals(made))[0] == pytest.approx(expected)
    assert ESTIMATORS["calib_mcd"].features(Signals(made))[0] == pytest.approx([*expected, 0.7, 0.01], abs=1e-6)


def test_beyond_three_classes_the_five_best_probabilities_are_features_too():
    made = dump(log([[0.1, 0.2, 0.4, 0.3]]), text_lengths=[[7]])
    assert Signals(made).features[0] == pytest.approx([7, 0.1, 0.2, 0.4, 0.3, 2, 0.4, 0.3, 0.2, 0.1, 0])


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


def test_cross_fitting_learns_nothing_from_a_rows_own_group():
    made = grouped_noise(100, 20)
    estimator, loss = ESTIMATORS["calib_c"], 1.0 - made.correct
    fitted_on_itself = estimator.confidence(Signals(made), estimator.fit(Signals(made)))
    assert Ranking.of(fitted_on_itself).curve(loss).auroc > 0.95
    assert Ranking.of(cross_fit(estimator, made)).curve(loss).auroc < 0.65


def test_folds_are_even_and_keep_a_group_together():
    folds = assign_folds(grouped_noise(50, 3)).reshape(50, 3)
    assert (folds == folds[:, :1]).all()
    assert np.bincount(folds[:, 0]).tolist() == [10] * 5
