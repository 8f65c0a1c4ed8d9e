import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis

import spscore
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


def test_pnorm_is_chosen_where_the_size_of_the_logits_misleads_and_maxprob_where_it_does_not():
    logits = [[2, 0, 0], [1, 0, 0], [9, 6, 0], [8, 5, 0]]
    misled, led = (dump(logits, correct=[right, right, not right, not right]) for right in (True, False))
    assert fitted("pnorm", misled, misled) == pytest.approx([4 / 8, 2 / 4, 4 / 10, 11 / 26])
    assert fitted("pnorm", led, led).tolist() == confidence("maxprob", led).tolist()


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
    heldout = with_states(
        np.array(states, float).tolist(), label=[*"aaaabbbb", "out of scope"], correct=[True] * 4 + [False] * 5
    )
    points = [[0.0, 0], [1, 2], [9, -1]]
    squares = [min(mahalanobis(p, mean, np.linalg.inv(covariance)) ** 2 for mean in means) for p in points]
    assert squares == pytest.approx([0, 5, 1])
    assert fitted("mahalanobis", heldout, with_states(points)) == pytest.approx([1, 2 / 7, 2 / 3], rel=0.01)


def ensemble(made, others):
    return spscore.eval([one.save() for one in (made, *others)], method="ensemble")[0].table["conf_ensemble"].to_numpy()


def test_an_ensemble_averages_each_models_probability_of_this_ones_prediction_by_label_and_row():
    first = dump(log([[0.6, 0.4], [0.3, 0.7]]), labels=("no", "yes"), model="1", content_hash=[1, 2])
    second = dump(log([[0.9, 0.1], [0.8, 0.2]]), labels=("YES", "NO"), model="2", content_hash=[2, 1])
    other_rows = dump(log([[0.5, 0.5]] * 2), labels=("no", "yes"), model="3", content_hash=[1, 3])
    # Every dump that `eval` is given needs a partner.
    partner = dump(log([[0.5, 0.5]] * 2), labels=("no", "yes"), model="4", content_hash=[1, 3])
    others = [first, second, other_rows, second, partner]
    assert ensemble(first, others) == pytest.approx([0.4, 0.8])
    assert ensemble(second, others) == pytest.approx([0.8, 0.6])
    with pytest.raises(spscore.InputError, match=r"spscore eval A\.parquet B\.parquet"):
        ensemble(other_rows, [first, second])
    with pytest.raises(spscore.InputError, match="--labels"):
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
    methods = ["entropy", "margin", "mcd_variance", "bald"]
    (row,) = spscore.eval(made.save(), method=methods).table.to_pylist()
    assert all(0 <= row[f"conf_{method}"] <= 1 for method in methods)
