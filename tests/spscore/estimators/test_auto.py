"""`auto` on simulated dumps. A few tests force the verdict of its cross-validation, to reach each of its forms."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import spscore
from spscore.estimators import auto
from spscore.estimators.auto_validation import Validation
from tests import tiny
from tests.spscore.estimators.made import confidence, dump, fitted
from tests.spscore.tasks.test_extractive_qa import questions

NEARNESS = "answer_nearness"


def simulated(rows, classes=3, telling=1.0, seed=0, task="text-classification"):
    """The logits are honest. The states hold a second, independent view of the true class, `telling` strong."""
    generator = np.random.default_rng(seed)
    logits = generator.normal(size=(rows, classes)) * (2 + classes / 20)
    truth = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    correct, names = logits.argmax(axis=1) == truth, tiny.NLI if classes == 3 else tuple(map(str, range(classes)))
    places = np.random.default_rng(99).normal(size=(classes, 2, 16)) / 3
    shown = truth if task == "text-classification" else correct.astype(int)
    states = telling * places[shown] + generator.normal(size=(rows, 2, 16)) + 5
    return dump(
        logits,
        task=task,
        labels=names,
        label=[names[number] for number in truth],
        correct=correct,
        hidden=states,
        content_hash=generator.permutation(rows),
        group_hash=np.arange(rows),
    )


def auc(confidences, made):
    wrong = ~made["correct"][np.argsort(-confidences)]
    return 100 * np.mean(wrong.cumsum() / np.arange(1, len(wrong) + 1))


@pytest.mark.parametrize(
    ("classes", "task"), [(2, "text-classification"), (77, "text-classification"), (4, "multiple-choice")]
)
def test_states_that_know_more_than_the_logits_lower_the_auc_on_new_rows(classes, task):
    heldout, made = (simulated(2000, classes, seed=seed, task=task) for seed in (0, 1))
    confidences = fitted("auto", heldout, made)
    assert auc(confidences, made) < 0.8 * auc(confidence("maxprob", made), made)
    assert confidences.mean() == pytest.approx(made["correct"].mean(), abs=0.03)


def test_states_of_noise_nearly_always_leave_maxprob_exactly_as_it_is():
    made = simulated(50, seed=99)
    maxprob = confidence("maxprob", made).tolist()
    kept = [fitted("auto", simulated(600, telling=0, seed=seed), made).tolist() == maxprob for seed in range(20)]
    assert sum(kept) >= 17


def echoing(rows, seed):
    """The states repeat the logits, with noise and a faint second view of the true class, as a real model's do."""
    made = simulated(rows, telling=0.7, seed=seed)
    directions = np.random.default_rng(98).normal(size=(3, 2, 16)) / 4
    states = made["hidden"] + np.einsum("rc,csw->rsw", made["logits"], directions)
    return made.with_columns(hidden=states)


@settings(max_examples=25)
@given(st.integers(1, 80), st.integers(2, 9), st.sampled_from([0, 5]), st.integers(0, 99))
def test_however_few_the_heldout_rows_every_confidence_is_a_probability(rows, classes, telling, seed):
    confidences = fitted("auto", simulated(rows, classes, telling, seed), simulated(20, classes, telling))
    assert ((confidences >= 0) & (confidences <= 1)).all()


def test_without_states_it_learns_which_label_is_overconfident():
    def biased(seed):
        made = simulated(3000, seed=seed).without("hidden")
        fooled = (made["logits"].argmax(axis=1) == 0) & (np.random.default_rng(seed).random(len(made)) < 0.3)
        return made.with_columns(correct=made["correct"] & ~fooled)

    made = biased(1)
    assert auc(fitted("auto", biased(0), made), made) < auc(confidence("maxprob", made), made) - 2


def shifted(made, by):
    """Add noise to the states, more for each later row."""
    states = made["hidden"]
    noise = np.random.default_rng(5).normal(size=states.shape) * np.linspace(0, by, len(made))[:, None, None]
    return made.with_columns(hidden=states + noise)


def test_where_the_states_have_moved_far_off_the_correction_costs_less_than_half_as_much(monkeypatch):
    heldout, made = simulated(2000), shifted(simulated(2000, telling=0, seed=1), by=4)
    maxprob, weakened = auc(confidence("maxprob", made), made), auc(fitted("auto", heldout, made), made)
    monkeypatch.setattr(auto, "LEAST_STRENGTH", 1.0)
    assert weakened - maxprob < (auc(fitted("auto", heldout, made), made) - maxprob) / 2


def test_states_that_never_vary_give_finite_confidences_for_rows_whose_states_do(monkeypatch):
    monkeypatch.setattr(Validation, "gains", lambda *_: (True, ""))
    heldout = simulated(300).with_columns(hidden=np.ones((300, 2, 16)))
    assert np.isfinite(fitted("auto", heldout, simulated(50, seed=1))).all()


def test_where_only_some_folds_fall_back_all_are_put_on_maxprobs_scale(monkeypatch):
    made, verdicts = simulated(1000), iter([True, False, True, True, False])
    monkeypatch.setattr(Validation, "gains", lambda *_: (next(verdicts), ""))
    monkeypatch.setattr(Validation, "predicts_correctness", lambda *_: False)
    confidences, maxprob = confidence("auto", made), confidence("maxprob", made)
    assert sorted(confidences) == sorted(maxprob)
    assert confidences[1::5].tolist() == maxprob[1::5].tolist()
    assert auc(confidences, made) < auc(maxprob, made)


def test_where_the_folds_choose_different_probabilities_they_keep_their_scale(monkeypatch):
    made, verdicts = echoing(1000, seed=0), iter([True, False, True, True, False])
    # The model is far too sure of itself, so its own probabilities have the wrong mean.
    made = made.with_columns(logits=5 * made["logits"])
    monkeypatch.setattr(Validation, "gains", lambda *_: (next(verdicts), ""))
    assert confidence("auto", made).mean() == pytest.approx(made["correct"].mean(), abs=0.02)


@pytest.mark.parametrize("whole_gains", [True, False])
def test_p_correct_is_on_the_stored_calibrators_scale_whichever_form_the_folds_would_choose(
    own_bundle, monkeypatch, whole_gains
):
    run = spscore.score(tiny.pairs(3), store="hidden", out="run.parquet")
    heldout, made = (echoing(1500, seed).like(run) for seed in (0, 1))
    heldout, made = (one.with_columns(logits=5 * one["logits"]) for one in (heldout, made))
    verdicts = iter([whole_gains, *[not whole_gains] * 5])
    monkeypatch.setattr(Validation, "gains", lambda *_: (next(verdicts), ""))
    monkeypatch.setattr(Validation, "predicts_correctness", lambda *_: False)
    spscore.calibrate(heldout.save(), method="auto")
    result = spscore.eval(made.save(), method="auto", model=own_bundle)
    assert result.p_correct.method == "auto"
    assert result.table["p_correct"].to_numpy().mean() == pytest.approx(made["correct"].mean(), abs=0.04)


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


def test_it_learns_that_a_model_which_gives_no_answer_is_wrong():
    def refusing(seed):
        made = answered(1000, seed)
        is_empty = np.arange(1000) % 10 == 0
        made = made.with_columns(answer_length=np.where(is_empty, 0, made["answer_length"]))
        return made.with_columns(correct=made["correct"] & ~is_empty)

    confidences = fitted("auto", refusing(0), refusing(1))
    assert confidences[::10].mean() < 0.1 < 0.5 < confidences[5::10].mean()


def test_a_dump_without_nearness_gets_a_fit_without_it_and_refuses_one_with_it(cli, qa_bundle):
    model = shutil.copytree(qa_bundle, "qa")
    run = spscore.score(questions(2), model=model, out="run.parquet")
    heldout, made = answered(1000, 0).like(run), answered(1000, 1).like(run).without(NEARNESS)
    np.testing.assert_allclose(fitted("auto", heldout, made), fitted("auto", heldout.without(NEARNESS), made))
    spscore.calibrate(heldout.save(), model=model, method="auto")
    assert cli("eval", made.save(), "--method", "auto", "--model", model).refused(NEARNESS, "spscore score")


def with_unknown_classes(rows, seed, unknown_share=0.0, classes=30):
    """The model is as sure of an unknown class's rows as of any, but their states lie near no class's."""
    generator, names = np.random.default_rng(seed), tuple(map(str, range(classes)))
    logits = generator.normal(size=(rows, classes))
    logits[np.arange(rows), generator.integers(classes, size=rows)] += generator.uniform(4, 12, rows)
    truth, is_unknown = (
        (logits + generator.gumbel(size=logits.shape)).argmax(axis=1),
        generator.random(rows) < unknown_share,
    )
    centres = np.random.default_rng(99).normal(size=(classes, 1, 32))[logits.argmax(axis=1)]
    states = centres + generator.normal(size=(rows, 1, 32)) * np.where(is_unknown, 0.6, 0.3)[:, None, None]
    labels = ["unknown" if unknown else names[number] for number, unknown in zip(truth, is_unknown, strict=True)]
    correct = (logits.argmax(axis=1) == truth) & ~is_unknown
    return dump(logits, labels=names, label=labels, correct=correct, hidden=states)


@pytest.mark.parametrize("heldout_rows", [150, 1500])
def test_rows_of_no_known_class_are_distrusted_though_none_was_held_out(heldout_rows):
    heldout, made = with_unknown_classes(heldout_rows, 0), with_unknown_classes(3000, 1, unknown_share=0.18)
    others = [auc(fitted("mahalanobis", heldout, made), made), auc(confidence("maxprob", made), made)]
    assert auc(fitted("auto", heldout, made), made) < min(others)


def test_a_distance_that_says_nothing_costs_little_on_rows_of_known_classes():
    heldout, made = (simulated(3000, classes=10, telling=0, seed=seed) for seed in (0, 1))
    assert auc(fitted("auto", heldout, made), made) < 1.01 * auc(confidence("maxprob", made), made)


def with_spread(rows, seed):
    """A row's logits are noisier the larger its spread is."""
    generator = np.random.default_rng(seed)
    margins, spread = generator.normal(size=rows) * 3, generator.uniform(0.1, 4, rows)
    correct = generator.random(rows) < expit(2 * np.abs(margins) / (0.5 + spread))
    return dump(np.column_stack([margins, np.zeros(rows)]), labels=("a", "b"), correct=correct, spread=spread)


def test_the_spread_is_used_only_if_both_the_heldout_rows_and_the_new_ones_have_it():
    heldout, made = with_spread(2000, 0), with_spread(4000, 1)
    np.testing.assert_allclose(
        confidence("mcd_linear", made), np.abs(made["logits"][:, 0]) / (0.5 + made["spread"]), 1e-5
    )
    plain = fitted("auto", heldout.without("spread"), made.without("spread"))
    assert auc(fitted("auto", heldout, made), made) < auc(plain, made) - 0.5
    assert fitted("auto", heldout.without("spread"), made).tolist() == plain.tolist()
    assert fitted("auto", heldout, made.without("spread")).tolist() == plain.tolist()


def test_plain_auto_stays_at_one_pass_and_one_that_was_fitted_with_the_spread_records_it(own_bundle, heldout, rows):
    scored = spscore.score(heldout, method="mcd_linear", store="hidden")
    spscore.calibrate(scored, method="auto")
    without = spscore.score(rows, method="auto")
    assert "spread" not in without.table.column_names
    assert spscore.score(rows, method="auto,mcd_linear").table["conf_auto"].equals(without.table["conf_auto"])

    spscore.calibrate(scored, method="auto,mcd_linear")
    stored, refitted = (
        spscore.score(rows, method="auto"),
        spscore.score(rows, method="auto,mcd_linear", heldout=heldout),
    )
    np.testing.assert_allclose(stored.table["conf_auto"], refitted.table["conf_auto"], atol=1e-4)
    assert np.abs(stored.table["conf_auto"].to_numpy() - without.table["conf_auto"].to_numpy()).max() > 0.01
    with pytest.raises(spscore.InputError, match="mcd_linear"):
        spscore.eval(spscore.score(rows, store="hidden"), method="auto", model=own_bundle)


@pytest.mark.parametrize("rows", [90, 120, 600])
def test_the_term_for_unknown_classes_keeps_one_scale_however_few_the_mistakes(rows):
    heldout, made = with_unknown_classes(rows, 2), with_unknown_classes(3000, 3)
    assert fitted("auto", heldout, made).mean() == pytest.approx(heldout["correct"].mean(), abs=0.04)
