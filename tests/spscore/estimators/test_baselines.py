import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis

from spscore.calibration.confidences import dumps_by_model
from spscore.errors import InputError
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.pnorm import normalised_maximum
from spscore.estimators.signals import Signals
from tests.spscore.estimators.made import confidence, dump, fitted, log

QA = "question-answering"


def test_entropy_of_a_half_and_two_quarters_is_a_bit_and_a_half():
    assert confidence("entropy", dump(log([[0.5, 0.25, 0.25]]))) == pytest.approx([2**-1.5])


def test_the_margin_is_the_best_probability_less_the_second():
    assert confidence("margin", dump(log([[0.2, 0.5, 0.3]]))) == pytest.approx([0.2])


def test_rows_with_fewer_candidates_than_others_are_not_padded_into_them():
    made = dump([log([0.5, 0.5]), log([0.25] * 4), [3]])
    assert confidence("entropy", made) == pytest.approx([0.5, 0.25, 1])
    assert confidence("margin", made) == pytest.approx([0, 0, 1])
    assert normalised_maximum(np.array([[3, 0, 0, np.nan], [1] * 4]), 1) == pytest.approx([0.5, 0])


def test_mcd_variance_is_that_of_the_predictions_probability():
    made = dump(log([[0.6, 0.3, 0.1]]), samples=log([[[0.9, 0.05, 0.05], [0.5, 0.1, 0.4]]]))
    assert confidence("mcd_variance", made) == pytest.approx([1 - 0.2**2])


def test_bald_is_zero_where_the_passes_agree_and_a_bit_where_they_contradict():
    made = dump([[1, 0], [1, 0], [1, 0]], samples=[[[1, 0], [1, 0]], [[50, 0], [0, 50]], log([[0.9, 0.1], [0.5, 0.5]])])
    worked = 0.610864 - (0.325083 + 0.693147) / 2
    assert -np.log(confidence("bald", made)) == pytest.approx([0, math.log(2), worked], abs=1e-6)


def test_bald_sets_an_answer_against_all_its_rivals_together():
    made = dump([[1, 0, 0]], task=QA, samples=log([[[0.5, 0.4, 0.1], [0.5, 0.25, 0.25]]]))
    assert confidence("bald", made) == pytest.approx([1])


def test_the_p_norm_is_taken_of_centred_logits():
    logits = np.array([[5.0, 1, 0]])  # centred: 3, -1, -2
    assert normalised_maximum(logits, 1) == pytest.approx([3 / 6])
    assert normalised_maximum(logits, 2) == pytest.approx([3 / math.sqrt(14)])


def test_pnorm_is_chosen_where_the_size_of_the_logits_misleads_and_maxprob_where_it_does_not():
    logits = [[2, 0, 0], [1, 0, 0], [9, 6, 0], [8, 5, 0]]
    misled, led = (dump(logits, correct=[right, right, not right, not right]) for right in (True, False))
    assert fitted("pnorm", misled, misled) == pytest.approx(normalised_maximum(np.array(logits, float), 1))
    assert fitted("pnorm", led, led).tolist() == confidence("maxprob", led).tolist()


def test_the_p_norm_ties_rows_that_only_rounding_parts_and_ranks_a_certain_row_first():
    one_above_the_mean = np.random.default_rng(0).random((200, 3)).astype(np.float32) + np.float32([5, 0, 0])
    assert set(normalised_maximum(one_above_the_mean, 1)) == {0.5}
    with np.errstate(divide="ignore"):
        sure, nearly, torn = normalised_maximum(np.log([[1, 0, 0], [0.99, 0.01, 0], [0.51, 0.49, 0]]), 2)
    assert sure > nearly > torn


def test_the_margin_is_that_of_the_prediction_where_the_dropout_passes_make_it():
    made = dump(log([[0.6, 0.4]]), "ensemble", samples=log([[[0.1, 0.9]]]))
    assert confidence("margin", made) == pytest.approx([-0.2])


def test_pnorm_is_maxprob_for_two_classes():
    made = dump([[1, 0], [2, 0], [3, 0]], correct=[True, True, False])
    assert fitted("pnorm", made, made).tolist() == confidence("maxprob", made).tolist()


def with_states(states, **columns):
    return dump([[1, 0]] * len(states), labels=("a", "b"), hidden=[[[0, 0], row] for row in states], **columns)


def test_mahalanobis_distance_is_from_the_nearest_class_under_the_shared_covariance():
    around = np.array([[2, 1], [-2, -1], [0, 1], [0, -1]])
    means, covariance = [np.zeros(2), np.array([10, 0])], [[2, 1], [1, 1]]
    states = [*around, *(around + means[1]), [90, 90]]
    heldout = with_states(np.array(states, float).tolist(), label=[*"aaaabbbb", "out of scope"])
    points = [[0.0, 0], [1, 2], [9, -1]]
    squares = [min(mahalanobis(p, mean, np.linalg.inv(covariance)) ** 2 for mean in means) for p in points]
    assert squares == pytest.approx([0, 5, 1])
    assert fitted("mahalanobis", heldout, with_states(points)) == pytest.approx([1, 2 / 7, 2 / 3], rel=0.01)


def ensemble(made, others):
    return ESTIMATORS["ensemble"].confidence(Signals(made, dumps_by_model(made, others, "ensemble")))


def test_an_ensemble_averages_each_models_probability_of_this_ones_prediction_by_label_and_row():
    first = dump(log([[0.6, 0.4], [0.3, 0.7]]), labels=("no", "yes"), model="1", content_hash=[1, 2])
    second = dump(log([[0.9, 0.1], [0.8, 0.2]]), labels=("YES", "NO"), model="2", content_hash=[2, 1])
    other_rows = dump(log([[0.5, 0.5]] * 2), labels=("no", "yes"), model="3", content_hash=[1, 3])
    others = [first, second, other_rows, second]
    assert ensemble(first, others) == pytest.approx([0.4, 0.8])
    assert ensemble(second, others) == pytest.approx([0.8, 0.6])
    with pytest.raises(InputError, match="no dump of another model"):
        ensemble(other_rows, others)
    with pytest.raises(InputError, match="its labels"):
        ensemble(first, [dump([[1, 0]] * 2, labels=("0", "1"), content_hash=[1, 2])])


def test_an_ensemble_matches_answers_by_their_normalised_text():
    first, second = (
        dump(log([[0.8, 0.2]] * 2), task=QA, model=model, content_hash=[1, 2], best_answers=answers)
        for model, answers in (("1", [["The cat", "x"], ["dog", "x"]]), ("2", [["y", "cat."], ["y", "z"]]))
    )
    assert ensemble(first, [second]) == pytest.approx([0.5, 0.4])


@given(st.lists(st.floats(-80, 80, width=32), min_size=2, max_size=6), st.integers(0, 9))
def test_every_direct_baseline_lies_from_0_to_1(logits, seed):
    made = dump([logits], samples=[(logits + np.random.default_rng(seed).normal(size=(3, len(logits)))).tolist()])
    for method in ("entropy", "margin", "mcd_variance", "bald"):
        assert 0 <= ESTIMATORS[method].confidence(Signals(made))[0] <= 1
