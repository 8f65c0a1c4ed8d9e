"""`auto`: MaxProb's log-odds, corrected by the task's extra features and by probes of the hidden states.

The correction is a penalised logistic regression of correctness, and is kept only where cross-validation shows a gain.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Ints
from spscore.estimators.folds import assign_folds
from spscore.estimators.formulas import Choice, choice_in, formula, inputs_of, run_formula
from spscore.estimators.probes import Probes, fit_probes
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import Signals
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.intervals import Groups
from spscore.tasks.probabilities import LEAST_PROBABILITY, one_hot, predicted

PENALTY = 10.0
LIGHT_PENALTY = 1e-2
"""The penalty on the intercept and on MaxProb, which only keeps them finite."""
MIN_ROWS = 10
"""The fewest right rows, and the fewest wrong ones, that a regression is fitted on."""
MAX_ROWS = 20_000
STANDARD_ERRORS = 1.0

_MAXPROB = "(double[rows] maxprob) => (double[rows] confidence) { confidence = Identity(maxprob) }"
_REGRESSION = """(double[rows, width] features {inputs}) => (double[rows] confidence) {{
    from_features = MatMul(features, slopes)
    {probes}
    score = Add({terms}, intercept)
    against = Neg(score)
    odds = Exp(against)
    total = Add(one, odds)
    confidence = Div(one, total)
}}"""
_PROBES = """
    first = Constant<value_ints=[0]>()
    last = Constant<value_ints=[2]>()
    by_state = Transpose<perm=[1, 0, 2]>(states)
    products = MatMul(by_state, weights)
    logits = Add(products, biases)
    probabilities = Softmax<axis=-1>(logits)
    others = Sub(one, chosen)
    inside = Mul(probabilities, chosen)
    outside = Mul(probabilities, others)
    for_it = ReduceSum<keepdims=0>(inside, last)
    against_it = ReduceSum<keepdims=0>(outside, last)
    floored_for = Add(for_it, least)
    floored_against = Add(against_it, least)
    ratios = Div(floored_for, floored_against)
    log_odds = Log(ratios)
    support = ReduceMean<keepdims=0>(log_odds, first)
    from_probes = Mul(support, support_slope)
    from_both = Add(from_features, from_probes)
"""


class Auto(FittedEstimator):
    name = "auto"
    is_probability = True
    optional_states = True

    def fit(self, heldout: Signals) -> bytes:
        if len(heldout.dump) > MAX_ROWS:
            heldout = Signals(heldout.dump.take(np.linspace(0, len(heldout.dump) - 1, MAX_ROWS).astype(np.int64)))
        correct, fold = heldout.correct, assign_folds(heldout.dump)
        if min(correct.sum(), (~correct).sum()) < MIN_ROWS or not fold.any():
            return formula(_MAXPROB, Choice("maxprob", "there are too few mistakes or right answers to learn from"))
        features, probing = _features(heldout), _probing(heldout, fold) if heldout.dump.has("hidden") else None
        scale = max(float(probing.support.std()), 1e-6) if probing else 1.0
        columns = np.column_stack([features, probing.support / scale]) if probing else features
        gains, reason = _cross_validated(heldout, columns, fold)
        if not gains:
            return formula(_MAXPROB, Choice("maxprob", reason))
        choice = Choice(f"a regression {'with probes' if probing else 'without hidden states'}", reason)
        intercept, slopes = _regression(columns, correct)
        constants = {"intercept": np.array(intercept), "one": np.array(1.0), "slopes": slopes[: features.shape[1]]}
        if probing is None:
            return formula(_REGRESSION.format(inputs="", probes="", terms="from_features"), choice, **constants)
        constants |= {"weights": probing.probes.weights, "biases": probing.probes.biases}
        constants |= {"support_slope": np.array(slopes[-1] / scale), "least": np.array(LEAST_PROBABILITY)}
        inputs = ", double[rows, vectors, size] states"
        if probing.of_classes:
            inputs += ", double[rows, classes] chosen"
        else:
            constants["chosen"] = np.array([0.0, 1.0])
        return formula(_REGRESSION.format(inputs=inputs, probes=_PROBES, terms="from_both"), choice, **constants)

    def choice(self, calibrator: bytes) -> Choice:
        return choice_in(calibrator)

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        makers: dict[str, Callable[[], NDArray[Any]]] = {
            "maxprob": lambda: signals.prediction_probability,
            "features": lambda: _features(signals),
            "states": lambda: signals.states,
            "chosen": lambda: one_hot(_predicted_class(signals), signals.logits.shape[1]),
        }
        return run_formula(calibrator, **{name: makers[name]() for name in inputs_of(calibrator)})


@dataclass(frozen=True)
class _Probing:
    probes: Probes
    support: Floats
    """Each held-out row's log-odds for its prediction, from probes that did not see its fold."""
    of_classes: bool
    """Whether the probes predict the true class. If the task has no classes, they predict correctness."""


def _features(signals: Signals) -> Floats:
    return np.column_stack([signals.prediction_log_odds, signals.task.extra_features(signals.dump)])


def _predicted_class(signals: Signals) -> Ints:
    """Return the prediction among the model's classes, even if the file's labels merge some of them."""
    return (
        predicted(signals.logits, signals.dump.ensemble)
        if signals.dump.provenance.merged_classes
        else signals.predicted
    )


def _probing(heldout: Signals, fold: Ints) -> _Probing:
    classes, states = heldout.task.classes(heldout.dump), heldout.states
    if classes is None:
        targets, count, chosen = heldout.correct.astype(np.int64), 2, np.ones(len(fold), np.int64)
    else:
        targets, count, chosen = classes, heldout.logits.shape[1], _predicted_class(heldout)
    *by_fold, whole = fit_probes(states, targets, count, fold)
    support = np.empty(len(fold))
    for number, probes in enumerate(by_fold):
        support[fold == number] = probes.support(states[fold == number], chosen[fold == number])
    return _Probing(whole, support, classes is not None)


def _regression(columns: Floats, correct: Bools) -> tuple[float, Floats]:
    """Return the intercept and the slopes. The first column is MaxProb's."""
    from sklearn.linear_model import LogisticRegression

    # scikit-learn has one penalty for all weights. Dividing a column by √p makes the penalty on its weight p.
    scales = np.sqrt([LIGHT_PENALTY, LIGHT_PENALTY, *[PENALTY] * (columns.shape[1] - 1)])
    design = np.column_stack([np.ones(len(columns)), columns]) / scales
    # It also refuses rows with only one outcome, as a fold's can be. Two rows of zeros add both, and move no weight.
    design, outcomes = np.vstack([design, np.zeros((2, len(scales)))]), np.append(correct, [False, True])
    model = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-10).fit(design, outcomes)
    weights = model.coef_[0] / scales
    return float(weights[0]), weights[1:]


def _log_losses(scores: Floats, correct: Bools) -> Floats:
    return np.asarray(np.logaddexp(0, np.where(correct, -scores, scores)))


def _out_of_fold(columns: Floats, correct: Bools, fold: Ints) -> Floats:
    scores = np.empty(len(fold))
    for number in np.unique(fold):
        intercept, slopes = _regression(columns[fold != number], correct[fold != number])
        scores[fold == number] = intercept + columns[fold == number] @ slopes
    return scores


def _cross_validated(heldout: Signals, columns: Floats, fold: Ints) -> tuple[bool, str]:
    """Return whether the regression gains over MaxProb, and the reason.

    A gain is a lower AUC than MaxProb's, and a log loss clearly below that of a rescaled MaxProb.
    The AUC depends on a few confident mistakes, so it takes the log loss to tell a gain from noise.
    """
    correct, errors = heldout.correct, heldout.dump.losses("error")
    plain, corrected = (_out_of_fold(part, correct, fold) for part in (columns[:, :1], columns))
    saved = _log_losses(plain, correct) - _log_losses(corrected, correct)
    noise = Groups(heldout.dump.array("group_hash")).standard_error(saved)
    before, after = (POINTS * Ranking.of(scores).curve(errors).auc("mean") for scores in (columns[:, 0], corrected))
    gains = bool(after < before and saved.mean() > STANDARD_ERRORS * noise)
    reason = f"its cross-validated AUC is {after:.2f} against maxprob's {before:.2f}"
    return gains, f"{reason}, but its log loss is not clearly lower" if after < before and not gains else reason
