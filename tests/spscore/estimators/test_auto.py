import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from spscore.calibration.fitting import cross_fit
from spscore.estimators import auto
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.probes import SHRINKAGE, fit_probes
from spscore.estimators.signals import Signals
from spscore.metrics.curve import Ranking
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
    intercept, slopes = auto._regression(columns, correct)
    design, weights = np.column_stack([np.ones(300), columns]), np.append(intercept, slopes)
    gradient = design.T @ (expit(design @ weights) - correct) + np.array([0.01, 0.01, 10, 10, 10]) * weights
    np.testing.assert_allclose(gradient, 0, atol=1e-6)


def test_the_stored_graph_computes_what_was_fitted(monkeypatch):
    made, seen, regression, probing = simulated(500), {}, auto._regression, auto._probing
    monkeypatch.setattr(auto, "_regression", lambda *given: seen.update(fit=regression(*given)) or seen["fit"])
    monkeypatch.setattr(auto, "_probing", lambda *given: seen.update(probing=probing(*given)) or seen["probing"])
    confidences, signals = fitted("auto", made, made), Signals(made)
    support = seen["probing"].probes.support(signals.states, signals.predicted) / seen["probing"].support.std()
    columns = np.column_stack([signals.prediction_log_odds, np.eye(3)[signals.predicted], support])
    np.testing.assert_allclose(confidences, expit(seen["fit"][0] + columns @ seen["fit"][1]), atol=1e-9)


def test_where_only_some_folds_fall_back_all_are_put_on_maxprobs_scale(monkeypatch):
    made, verdicts = simulated(1000), iter([True, False, True, True, False])
    monkeypatch.setattr(auto, "_cross_validated", lambda *_: (next(verdicts), ""))
    confidences, maxprob = cross_fit(ESTIMATORS["auto"], made), confidence("maxprob", made)
    assert sorted(confidences) == sorted(maxprob)
    assert confidences[1::5].tolist() == maxprob[1::5].tolist()
    assert auc(confidences, made) < auc(maxprob, made)


def test_an_answers_extra_features_are_the_odds_of_answers_that_overlap_it_and_its_length():
    answers = [["the red barn", "A barn", "blue house"], [""]]
    made = dump(log([[0.5, 0.3, 0.1, 0.1], [0.25] * 4]), best_answers=answers, answer_length=[3, 0])
    expected = [[np.log(0.8 / 0.2) / 2, 1.5 * np.log(3)], [np.log(1 / 3) / 2, 0]]
    np.testing.assert_allclose(ExtractiveQA().extra_features(made), expected, atol=1e-6)
