"""The parts of the estimators' formulas, which no result shows, against worked examples."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from spscore.estimators import auto, auto_evidence
from spscore.estimators.auto_validation import Validation, fit_logistic
from spscore.estimators.calib_r import regression_target
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.folds import assign_folds
from spscore.estimators.pnorm import normalised_maximum
from spscore.estimators.probes import SHRINKAGE, fit_probes, fit_subspaces
from spscore.estimators.signals import Signals
from spscore.store.dump_file import read_dump
from tests.spscore.estimators.made import confidence, dump, log
from tests.spscore.estimators.test_auto import answered, auc, echoing, shifted, simulated


def signals_of(made):
    return Signals(read_dump(Path(made.save())))


def auto_confidence(heldout, signals):
    return ESTIMATORS["auto"].confidence(signals, ESTIMATORS["auto"].fit(heldout))


def answer_features(made):
    """Return those that the task adds to MaxProb's log-odds."""
    return auto_evidence.features(signals_of(made))[:, 1:]


def form(heldout):
    return ESTIMATORS["auto"].choice(ESTIMATORS["auto"].fit(signals_of(heldout))).form


def test_with_too_few_rows_for_a_regression_probes_at_a_fixed_weight_lower_the_auc():
    made = echoing(5000, seed=99)
    heldouts = [heldout for seed in range(12) if form(heldout := echoing(120, seed)) == "probes at a fixed weight"]
    assert len(heldouts) >= 4
    aucs = [auc(auto_confidence(signals_of(heldout), signals_of(made)), made) for heldout in heldouts]
    assert max(aucs) < auc(confidence("maxprob", made), made)


def test_probes_that_only_repeat_the_logits_with_noise_are_left_out_once_there_are_rows_enough_to_show_it():
    made, directions = simulated(20_000, telling=0), np.random.default_rng(0).normal(size=(3, 2, 16)) / 16
    made = made.with_columns(hidden=made["hidden"] + np.einsum("rc,csw->rsw", made["logits"], directions))
    heldout = signals_of(made)
    fold = assign_folds(heldout.dump)
    assert Validation(heldout, fold).predicts_correctness(auto_evidence._probing(heldout, fold).column.values)
    assert form(made) == "maxprob"


def test_the_fixed_weight_is_a_third_of_maxprobs_spread_for_near_rows_and_nothing_for_far_ones(monkeypatch):
    monkeypatch.setattr(Validation, "gains", lambda *_: (False, ""))
    heldout, made = signals_of(echoing(500, seed=0)), signals_of(shifted(echoing(200, seed=1), by=3))
    fold = assign_folds(heldout.dump)
    probing, distances = auto_evidence._probing(heldout, fold), auto_evidence._distances(heldout.states, fold)
    weight = heldout.prediction_log_odds.std() / probing.column.unscaled.std() / 3

    def rescaled(old, new):
        intercept, slopes = fit_logistic(old[:, None], heldout.correct)
        return intercept + slopes[0] * new

    plain = rescaled(heldout.prediction_log_odds, made.prediction_log_odds)
    corrected = rescaled(
        heldout.prediction_log_odds + weight * probing.column.unscaled,
        made.prediction_log_odds + weight * probing.probes.support(made.states, made.predicted),
    )
    far = distances.subspaces.distances(made.states).mean(axis=1)
    strength = np.interp(far, np.percentile(distances.means, [50, 95]), [1, 0])
    assert {0, 1} < set(strength)
    expected = expit(plain + strength * (corrected - plain))
    np.testing.assert_allclose(auto_confidence(heldout, made), expected, atol=1e-9)


def test_a_probe_is_the_shrunken_discriminant_of_the_rows_outside_its_fold():
    generator = np.random.default_rng(0)
    states, targets = generator.normal(3, 2, (60, 1, 4)).astype(np.float32), generator.integers(-1, 3, 60)
    fold = np.arange(60) % 3
    x, y = states[(fold != 1) & (targets >= 0), 0].astype(float), targets[(fold != 1) & (targets >= 0)]
    z, new = (x - x.mean(0)) / x.std(0), (states[:, 0] - x.mean(0)) / x.std(0)
    means = np.stack([z[y == label].mean(0) for label in range(3)])
    within = np.cov((z - means[y]).T, bias=True)
    precision = np.linalg.inv(within + SHRINKAGE * within.diagonal().mean() * np.eye(4))
    distances = np.einsum("rcd,de,rce->rc", new[:, None] - means, precision, new[:, None] - means)
    expected = softmax(np.log(np.bincount(y) + 1) - distances / 2, axis=1)[:, 2]
    support = fit_probes(states, targets, 3, fold)[1].support(states, np.full(60, 2))
    np.testing.assert_allclose(expit(support), expected, atol=1e-6)


@pytest.mark.parametrize("share_right", [0.8, 1])
def test_the_regression_minimises_the_log_loss_with_a_light_penalty_on_maxprob(share_right):
    generator = np.random.default_rng(0)
    columns, correct = generator.normal(size=(300, 4)), generator.random(300) < share_right
    intercept, slopes = fit_logistic(columns, correct)
    design, weights = np.column_stack([np.ones(300), columns]), np.append(intercept, slopes)
    gradient = design.T @ (expit(design @ weights) - correct) + np.array([0.01, 0.01, 10, 10, 10]) * weights
    np.testing.assert_allclose(gradient, 0, atol=1e-6)


def test_the_stored_graph_computes_what_was_fitted_for_rows_near_and_far():
    heldout, made = signals_of(simulated(500)), signals_of(shifted(simulated(200, seed=1), by=3))
    fold = assign_folds(heldout.dump)
    probing, distances = auto_evidence._probing(heldout, fold), auto_evidence._distances(heldout.states, fold)
    support, last = probing.column.unscaled, distances.column.unscaled

    def columns(signals, their_support, their_last):
        scaled = [their_support / support.std(), (their_last - last.mean()) / last.std()]
        return np.column_stack([signals.prediction_log_odds, np.eye(3)[signals.predicted], *scaled])

    far = distances.subspaces.distances(made.states)
    old, new = (
        columns(heldout, support, last),
        columns(made, probing.probes.support(made.states, made.predicted), far[:, -1]),
    )
    fits = (fit_logistic(old[:, :width], heldout.correct) for width in (1, None))
    plain, corrected = (intercept + new[:, : len(slopes)] @ slopes for intercept, slopes in fits)
    strength = np.interp(far.mean(axis=1), np.percentile(distances.means, [50, 95]), [1, 0.3])
    assert {0.3, 1} < set(strength)
    expected = expit(plain + strength * (corrected - plain))
    np.testing.assert_allclose(auto_confidence(heldout, made), expected, atol=1e-9)


def test_a_distance_is_what_lies_outside_the_principal_directions():
    generator = np.random.default_rng(0)
    mixing = generator.normal(size=(16, 40))
    states = 5 + generator.normal(size=(300, 1, 16)) @ mixing + generator.normal(size=(300, 1, 40)) / 10
    new = generator.normal(5, 3, size=(20, 1, 40))
    scaler = StandardScaler().fit(states[:, 0])
    principal, standard = PCA(16, svd_solver="full").fit(scaler.transform(states[:, 0])), scaler.transform(new[:, 0])
    expected = np.square(standard - principal.inverse_transform(principal.transform(standard))).sum(axis=1)
    np.testing.assert_allclose(fit_subspaces(states).distances(new)[:, 0], np.log(expected), atol=1e-4)


def test_with_two_way_labels_the_probes_support_every_class_that_the_prediction_merges():
    made = dump(log([[0.4, 0.25, 0.35], [0.2, 0.7, 0.1]]), folded=("no", "yes", "no"))
    assert auto._predicted_classes(signals_of(made)).tolist() == [[True, False, True], [False, True, False]]


def test_without_nearness_an_answers_features_are_the_odds_of_rivals_that_share_a_word_and_its_length():
    answers = [["the red barn", "A barn", "blue house"], [""]]
    made = dump(
        log([[0.5, 0.3, 0.1, 0.1], [0.25] * 4]), task="question-answering", best_answers=answers, answer_length=[3, 0]
    )
    expected = [[np.log(0.8 / 0.2) / 2, 1.5 * np.log(3)], [np.log(1 / 3) / 2, 0]]
    np.testing.assert_allclose(answer_features(made), expected, atol=1e-6)


def test_an_answers_features_are_the_odds_of_its_sentence_and_of_its_place_its_emptiness_and_its_length():
    probabilities, nearness = [[0.5, 0.25, 0.15, 0.1]] * 2, [[2, 0, 2, 1], [2, 0, 0, 0]]
    made = dump(log(probabilities), task="question-answering", answer_nearness=nearness, answer_length=[3, 0])
    expected = [
        [np.log(0.75 / (0.25 + 0.1)) / 2, np.log(0.65 / (0.35 + 0.1)) / 2, 0, 1.5 * np.log(3)],
        [np.log(0.5 / (0.5 + 0.1)) / 2, np.log(0.5 / (0.5 + 0.1)) / 2, 3, 0],
    ]
    np.testing.assert_allclose(answer_features(made), expected, atol=1e-6)


def test_an_answers_confidence_is_halfway_between_the_regressions_with_and_without_its_length_and_probes():
    def with_states(made):
        states = np.random.default_rng(len(made)).normal(size=(len(made), 2, 8)) + made["correct"][:, None, None] / 3
        return signals_of(made.with_columns(hidden=states))

    heldout, made = with_states(answered(1000, 0)), with_states(answered(200, 1))
    probing = auto_evidence._probing(heldout, assign_folds(heldout.dump))
    supports = probing.column.unscaled, probing.probes.support(made.states, np.ones(200, int))
    old, new = (
        np.column_stack([auto_evidence.features(signals), support / supports[0].std()])
        for signals, support in zip((heldout, made), supports, strict=True)
    )
    fits = (fit_logistic(old[:, :width], heldout.correct) for width in (4, 6))
    without, whole = (intercept + new[:, : len(slopes)] @ slopes for intercept, slopes in fits)
    np.testing.assert_allclose(auto_confidence(heldout, made), expit((without + whole) / 2), atol=1e-9)


def test_calib_rs_target_is_the_papers():
    assert regression_target(np.array([0.8, 0.8]), np.array([True, False])) == pytest.approx([0.9, 0.1])


def test_forest_features_are_lengths_probabilities_and_the_predicted_label():
    made = dump(log([[0.2, 0.5, 0.3]]), text_lengths=[[7, 4]], samples=log([[[0.3, 0.6, 0.1], [0.1, 0.8, 0.1]]]))
    expected = [7, 4, 0.2, 0.5, 0.3, 1]
    assert ESTIMATORS["calib_c"].features(signals_of(made))[0] == pytest.approx(expected)
    assert ESTIMATORS["calib_mcd"].features(signals_of(made))[0] == pytest.approx([*expected, 0.7, 0.01], abs=1e-6)


def test_beyond_three_classes_the_five_best_probabilities_are_features_too():
    made = dump(log([[0.1, 0.2, 0.4, 0.3]]), text_lengths=[[7]])
    assert signals_of(made).features[0] == pytest.approx([7, 0.1, 0.2, 0.4, 0.3, 2, 0.4, 0.3, 0.2, 0.1, 0])


def test_the_p_norm_is_taken_of_centred_logits():
    logits = np.array([[5.0, 1, 0]])  # centred: 3, -1, -2
    assert normalised_maximum(logits, 1) == pytest.approx([3 / 6])
    assert normalised_maximum(logits, 2) == pytest.approx([3 / math.sqrt(14)])


def test_the_p_norm_ties_rows_that_only_rounding_parts_and_ranks_a_certain_row_first():
    one_above_the_mean = np.random.default_rng(0).random((200, 3)).astype(np.float32) + np.float32([5, 0, 0])
    assert set(normalised_maximum(one_above_the_mean, 1)) == {0.5}
    with np.errstate(divide="ignore"):
        sure, nearly, torn = normalised_maximum(np.log([[1, 0, 0], [0.99, 0.01, 0], [0.51, 0.49, 0]]), 2)
    assert sure > nearly > torn


def test_the_p_norm_leaves_out_the_padding_of_a_row_with_fewer_candidates():
    assert normalised_maximum(np.array([[3, 0, 0, np.nan], [1] * 4]), 1) == pytest.approx([0.5, 0])
