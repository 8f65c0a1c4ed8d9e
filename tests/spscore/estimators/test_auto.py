import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from spscore.calibration import from_dumps
from spscore.calibration.calibrators import cross_fit, fit_calibrators
from spscore.calibration.probabilities import maps_for, probabilities_of
from spscore.errors import InputError
from spscore.estimators import auto, auto_evidence
from spscore.estimators.auto_validation import Validation, fit_logistic
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.estimate import estimate
from spscore.estimators.folds import assign_folds
from spscore.estimators.probes import SHRINKAGE, fit_probes, fit_subspaces
from spscore.estimators.signals import Signals
from spscore.metrics.curve import Ranking
from spscore.store.dump import NEARNESS
from spscore.tasks.extractive_qa.task import ExtractiveQA
from spscore.tasks.model import array_column
from tests.spscore.estimators.made import confidence, dump, fitted, log


def simulated(rows, classes=3, telling=1.0, seed=0, task="text-classification"):
    """The logits are honest. The states hold a second, independent view of the true class, `telling` strong."""
    generator = np.random.default_rng(seed)
    logits = generator.normal(size=(rows, classes)) * (2 + classes / 20)
    truth = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    correct, names = logits.argmax(axis=1) == truth, tuple(map(str, range(classes)))
    places = np.random.default_rng(99).normal(size=(classes, 2, 16)) / 3
    shown = truth if task == "text-classification" else correct.astype(int)
    states = telling * places[shown] + generator.normal(size=(rows, 2, 16)) + 5
    return dump(
        logits,
        task=task,
        labels=names,
        label=[names[number] for number in truth],
        correct=correct,
        hidden=array_column(states.astype(np.float32)),
        content_hash=generator.permutation(rows),
        group_hash=np.arange(rows),
    )


def auc(confidences, made):
    return 100 * Ranking.of(confidences).curve(made.losses("error")).auc("mean")


@pytest.mark.parametrize(
    ("classes", "task"), [(2, "text-classification"), (77, "text-classification"), (4, "multiple-choice")]
)
def test_states_that_know_more_than_the_logits_lower_the_auc_on_new_rows(classes, task):
    heldout, made = (simulated(2000, classes, seed=seed, task=task) for seed in (0, 1))
    confidences = fitted("auto", heldout, made)
    assert auc(confidences, made) < 0.8 * auc(confidence("maxprob", made), made)
    assert confidences.mean() == pytest.approx(made.correct.mean(), abs=0.03)


def test_states_of_noise_nearly_always_leave_maxprob_exactly_as_it_is():
    made = simulated(50, seed=99)
    maxprob = confidence("maxprob", made).tolist()
    kept = [fitted("auto", simulated(600, telling=0, seed=seed), made).tolist() == maxprob for seed in range(20)]
    assert sum(kept) >= 17


def echoing(rows, seed):
    """The states repeat the logits, with noise and a faint second view of the true class, as a real model's do."""
    made = simulated(rows, telling=0.7, seed=seed)
    signals, directions = Signals(made), np.random.default_rng(98).normal(size=(3, 2, 16)) / 4
    states = signals.states + np.einsum("rc,csw->rsw", signals.logits, directions)
    return made.with_column("hidden", array_column(states.astype(np.float32)))


def form(heldout):
    return ESTIMATORS["auto"].choice(ESTIMATORS["auto"].fit(Signals(heldout))).form


def test_with_too_few_rows_for_a_regression_probes_at_a_fixed_weight_lower_the_auc():
    made = echoing(5000, seed=99)
    heldouts = [heldout for seed in range(12) if form(heldout := echoing(120, seed)) == "probes at a fixed weight"]
    assert len(heldouts) >= 4
    aucs = [auc(fitted("auto", heldout, made), made) for heldout in heldouts]
    assert max(aucs) < auc(confidence("maxprob", made), made)


def test_probes_that_only_repeat_the_logits_with_noise_are_left_out_once_there_are_rows_enough_to_show_it():
    made = simulated(20_000, telling=0)
    signals = Signals(made)
    states = signals.states + np.einsum(
        "rc,csw->rsw", signals.logits, np.random.default_rng(0).normal(size=(3, 2, 16)) / 16
    )
    heldout = Signals(made.with_column("hidden", array_column(states.astype(np.float32))))
    fold = assign_folds(heldout.dump)
    assert Validation(heldout, fold).predicts_correctness(auto_evidence._probing(heldout, fold).column.values)
    assert form(heldout.dump) == "maxprob"


def test_the_fixed_weight_is_a_third_of_maxprobs_spread_for_near_rows_and_nothing_for_far_ones(monkeypatch):
    monkeypatch.setattr(Validation, "gains", lambda *_: (False, ""))
    heldout, made = Signals(echoing(500, seed=0)), Signals(shifted(echoing(200, seed=1), by=3))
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
    np.testing.assert_allclose(fitted("auto", heldout.dump, made.dump), expected, atol=1e-9)


@settings(max_examples=25)
@given(st.integers(1, 80), st.integers(2, 9), st.sampled_from([0, 5]), st.integers(0, 99))
def test_however_few_the_heldout_rows_every_confidence_is_a_probability(rows, classes, telling, seed):
    confidences = fitted("auto", simulated(rows, classes, telling, seed), simulated(20, classes, telling))
    assert ((confidences >= 0) & (confidences <= 1)).all()


def test_without_states_it_learns_which_label_is_overconfident():
    def biased(seed):
        made = simulated(3000, seed=seed).without("hidden")
        fooled = (Signals(made).predicted == 0) & (np.random.default_rng(seed).random(len(made)) < 0.3)
        return made.with_column("correct", made.correct & ~fooled)

    made = biased(1)
    assert auc(fitted("auto", biased(0), made), made) < auc(confidence("maxprob", made), made) - 2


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


def shifted(made, by):
    """Add noise to the states, more for each later row."""
    states = Signals(made).states
    noise = np.random.default_rng(5).normal(size=states.shape) * np.linspace(0, by, len(made))[:, None, None]
    return made.with_column("hidden", array_column((states + noise).astype(np.float32)))


def test_the_stored_graph_computes_what_was_fitted_for_rows_near_and_far():
    heldout, made = Signals(simulated(500)), Signals(shifted(simulated(200, seed=1), by=3))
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
    np.testing.assert_allclose(fitted("auto", heldout.dump, made.dump), expected, atol=1e-9)


def test_a_distance_is_what_lies_outside_the_principal_directions():
    generator = np.random.default_rng(0)
    mixing = generator.normal(size=(16, 40))
    states = 5 + generator.normal(size=(300, 1, 16)) @ mixing + generator.normal(size=(300, 1, 40)) / 10
    new = generator.normal(5, 3, size=(20, 1, 40))
    scaler = StandardScaler().fit(states[:, 0])
    principal, standard = PCA(16, svd_solver="full").fit(scaler.transform(states[:, 0])), scaler.transform(new[:, 0])
    expected = np.square(standard - principal.inverse_transform(principal.transform(standard))).sum(axis=1)
    np.testing.assert_allclose(fit_subspaces(states).distances(new)[:, 0], np.log(expected), atol=1e-4)


def test_where_the_states_have_moved_far_off_the_correction_costs_less_than_half_as_much(monkeypatch):
    heldout, made = simulated(2000), shifted(simulated(2000, telling=0, seed=1), by=4)
    maxprob, weakened = auc(confidence("maxprob", made), made), auc(fitted("auto", heldout, made), made)
    monkeypatch.setattr(auto, "LEAST_STRENGTH", 1.0)
    assert weakened - maxprob < (auc(fitted("auto", heldout, made), made) - maxprob) / 2


def test_states_that_never_vary_give_finite_confidences_for_rows_whose_states_do(monkeypatch):
    monkeypatch.setattr(Validation, "gains", lambda *_: (True, ""))
    heldout = simulated(300).with_column("hidden", array_column(np.ones((300, 2, 16), np.float32)))
    assert np.isfinite(fitted("auto", heldout, simulated(50, seed=1))).all()


def test_with_two_way_labels_the_probes_support_every_class_that_the_prediction_merges():
    made = dump(log([[0.4, 0.25, 0.35], [0.2, 0.7, 0.1]]), folded=("no", "yes", "no"))
    assert auto._predicted_classes(Signals(made)).tolist() == [[True, False, True], [False, True, False]]


def test_where_only_some_folds_fall_back_all_are_put_on_maxprobs_scale(monkeypatch):
    made, verdicts = simulated(1000), iter([True, False, True, True, False])
    monkeypatch.setattr(Validation, "gains", lambda *_: (next(verdicts), ""))
    monkeypatch.setattr(Validation, "predicts_correctness", lambda *_: False)
    confidences, maxprob = cross_fit(ESTIMATORS["auto"], made), confidence("maxprob", made)
    assert sorted(confidences) == sorted(maxprob)
    assert confidences[1::5].tolist() == maxprob[1::5].tolist()
    assert auc(confidences, made) < auc(maxprob, made)


def test_where_the_folds_choose_different_probabilities_they_keep_their_scale(monkeypatch):
    made, verdicts = echoing(1000, seed=0), iter([True, False, True, True, False])
    # The model is far too sure of itself, so its own probabilities have the wrong mean.
    made = made.with_column("logits", array_column(5 * Signals(made).logits))
    monkeypatch.setattr(Validation, "gains", lambda *_: (next(verdicts), ""))
    assert cross_fit(ESTIMATORS["auto"], made).mean() == pytest.approx(made.correct.mean(), abs=0.02)


@pytest.mark.parametrize("whole_gains", [True, False])
def test_p_correct_is_on_the_stored_calibrators_scale_whichever_form_the_folds_would_choose(monkeypatch, whole_gains):
    heldout, made = (echoing(1500, seed) for seed in (0, 1))
    heldout, made = (one.with_column("logits", array_column(5 * Signals(one).logits)) for one in (heldout, made))
    verdicts, estimator = iter([whole_gains, *[not whole_gains] * 5]), ESTIMATORS["auto"]
    monkeypatch.setattr(Validation, "gains", lambda *_: (next(verdicts), ""))
    monkeypatch.setattr(Validation, "predicts_correctness", lambda *_: False)
    calibrators = fit_calibrators([estimator], heldout)
    (fitted_map,) = maps_for(heldout, [estimator], calibrators)
    scored = made.with_column("conf_auto", estimate(estimator, Signals(made), calibrators["auto"]))
    assert probabilities_of(scored, fitted_map).mean() == pytest.approx(made.correct.mean(), abs=0.04)


def test_without_nearness_an_answers_features_are_the_odds_of_rivals_that_share_a_word_and_its_length():
    answers = [["the red barn", "A barn", "blue house"], [""]]
    made = dump(log([[0.5, 0.3, 0.1, 0.1], [0.25] * 4]), best_answers=answers, answer_length=[3, 0])
    expected = [[np.log(0.8 / 0.2) / 2, 1.5 * np.log(3)], [np.log(1 / 3) / 2, 0]]
    np.testing.assert_allclose(ExtractiveQA().extra_features(made), expected, atol=1e-6)


def test_an_answers_features_are_the_odds_of_its_sentence_and_of_its_place_its_emptiness_and_its_length():
    probabilities, nearness = [[0.5, 0.25, 0.15, 0.1]] * 2, [[2, 0, 2, 1], [2, 0, 0, 0]]
    made = dump(log(probabilities), answer_nearness=nearness, answer_length=[3, 0])
    expected = [
        [np.log(0.75 / (0.25 + 0.1)) / 2, np.log(0.65 / (0.35 + 0.1)) / 2, 0, 1.5 * np.log(3)],
        [np.log(0.5 / (0.5 + 0.1)) / 2, np.log(0.5 / (0.5 + 0.1)) / 2, 3, 0],
    ]
    np.testing.assert_allclose(ExtractiveQA().extra_features(made), expected, atol=1e-6)


def answered(rows, seed):
    """An answer is more often wrong if it is long, or if its rival lies in another sentence."""
    generator = np.random.default_rng(seed)
    levels, lengths = generator.integers(0, 3, rows), generator.integers(1, 9, rows)
    logits = np.column_stack([generator.random(rows), np.zeros(rows), np.full(rows, -3)])
    correct = generator.random(rows) < expit(1 + 2 * levels - lengths / 2)
    return dump(
        logits,
        task="question-answering",
        correct=correct,
        best_answers=[["a", "b", "c"]] * rows,
        answer_length=lengths,
        answer_nearness=[[2, level, 0] for level in levels],
        content_hash=generator.permutation(rows) + rows * seed,
        group_hash=np.arange(rows) + rows * seed,
    )


def test_the_nearness_of_rivals_lowers_the_auc_and_a_calibrator_fitted_without_it_ignores_it():
    heldout, made = answered(1000, 0), answered(1000, 1)
    earlier = fitted("auto", heldout.without(NEARNESS), made)
    assert earlier.tolist() == fitted("auto", heldout.without(NEARNESS), made.without(NEARNESS)).tolist()
    assert (
        auc(fitted("auto", heldout, made), made) < auc(earlier, made) - 2 < auc(confidence("maxprob", made), made) - 4
    )


def test_an_answers_confidence_is_halfway_between_the_regressions_with_and_without_its_length_and_probes():
    def with_states(made):
        states = np.random.default_rng(len(made)).normal(size=(len(made), 2, 8)) + made.correct[:, None, None] / 3
        return Signals(made.with_column("hidden", array_column(states.astype(np.float32))))

    heldout, made = with_states(answered(1000, 0)), with_states(answered(200, 1))
    probing = auto_evidence._probing(heldout, assign_folds(heldout.dump))
    supports = probing.column.unscaled, probing.probes.support(made.states, np.ones(200, int))
    old, new = (
        np.column_stack([auto_evidence.features(signals), support / supports[0].std()])
        for signals, support in zip((heldout, made), supports, strict=True)
    )
    fits = (fit_logistic(old[:, :width], heldout.correct) for width in (4, 6))
    without, whole = (intercept + new[:, : len(slopes)] @ slopes for intercept, slopes in fits)
    np.testing.assert_allclose(fitted("auto", heldout.dump, made.dump), expit((without + whole) / 2), atol=1e-9)


def test_it_learns_that_a_model_which_gives_no_answer_is_wrong():
    def refusing(seed):
        made = answered(1000, seed)
        is_empty = np.arange(1000) % 10 == 0
        made = made.with_column("answer_length", np.where(is_empty, 0, made.array("answer_length")))
        return made.with_column("correct", made.correct & ~is_empty)

    confidences = fitted("auto", refusing(0), refusing(1))
    assert confidences[::10].mean() < 0.1 < 0.5 < confidences[5::10].mean()


def test_a_dump_without_nearness_gets_a_fit_without_it_and_refuses_one_with_it():
    heldout, made, estimator = answered(1000, 0), answered(1000, 1).without(NEARNESS), ESTIMATORS["auto"]
    calibrator = from_dumps._fit([estimator], [heldout], [made])["auto"]
    expected = fitted("auto", heldout.without(NEARNESS), made)
    np.testing.assert_allclose(estimate(estimator, Signals(made), calibrator), expected)
    with pytest.raises(InputError, match=r"answer_nearness.*\nRecord them with: spscore score"):
        estimate(estimator, Signals(made), fit_calibrators([estimator], heldout)["auto"])
