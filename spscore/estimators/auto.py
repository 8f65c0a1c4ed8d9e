"""`auto`: MaxProb's log-odds, corrected by the task's extra features and by probes of the hidden states.

The correction is a penalised logistic regression of correctness, and is kept only where cross-validation shows a gain.
Where it shows none, as with a few hundred rows, a classifier's probes may still be added at a fixed weight.
A classifier's correction is weakened for rows unlike the held-out ones, about which the regression has no evidence.
No distance reveals a crafted passage, so an answer's features that a distractor can imitate are always weakened.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Ints
from spscore.estimators.auto_evidence import Evidence, features, gather_evidence
from spscore.estimators.auto_graph import maxprob_graph
from spscore.estimators.auto_validation import Validation, fit_logistic
from spscore.estimators.folds import assign_folds
from spscore.estimators.formulas import MAXPROB_FORM, Choice, choice_in, inputs_of, run_formula
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import MissingSignal, Signals
from spscore.store.dump import NEARNESS
from spscore.tasks.probabilities import membership, one_hot, predicted

MIN_ROWS = 10
"""The fewest right rows, and the fewest wrong ones, that a regression is fitted on."""
MAX_ROWS = 20_000
LEAST_STRENGTH = 0.3
"""The share of a regression's correction that a row keeps however far it is from the held-out rows."""
LEAST_FIXED_STRENGTH = 0.0
"""The same for the probes at a fixed weight, which have not shown a gain."""
IMITABLE_STRENGTH = 0.5
"""The share of their effect that is kept for the features that a distractor can imitate."""
FIXED_WEIGHT = 1 / 3
"""The standard deviation of the probes' term at a fixed weight, as a share of that of MaxProb's log-odds."""
FIXED_FORM = "probes at a fixed weight"


class Auto(FittedEstimator):
    name = "auto"
    is_probability = True
    optional_states = True

    def fit(self, heldout: Signals) -> bytes:
        heldout = _at_most_max_rows(heldout)
        correct, fold = heldout.correct, assign_folds(heldout.dump)
        if min(correct.sum(), (~correct).sum()) < MIN_ROWS or not fold.any():
            return maxprob_graph("there are too few mistakes or right answers to learn from")
        evidence, validation = gather_evidence(heldout, fold), Validation(heldout, fold)
        gains, reason = validation.gains(_regression_scores(evidence, validation))
        if gains:
            form = f"a regression {'with probes' if evidence.probing else 'without hidden states'}"
            return _regression_graph(evidence, Choice(form, reason))
        if _suits_a_fixed_weight(evidence, validation):
            found = f"on {len(correct):,} rows they tell right from wrong, but a full regression is no gain: {reason}"
            return _fixed_weight_graph(evidence, Choice(FIXED_FORM, found))
        return maxprob_graph(reason)

    def refit(self, heldout: Signals, calibrator: bytes) -> bytes:
        heldout, choice = _at_most_max_rows(heldout), choice_in(calibrator)
        if choice.form == MAXPROB_FORM:
            return calibrator
        evidence = gather_evidence(heldout, assign_folds(heldout.dump))
        return (_fixed_weight_graph if choice.form == FIXED_FORM else _regression_graph)(evidence, choice)

    def choice(self, calibrator: bytes) -> Choice:
        return choice_in(calibrator)

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        makers: dict[str, Callable[[], NDArray[Any]]] = {
            # If several signals are missing, the states are reported, since recording them mends the others too.
            "states": lambda: signals.states,
            "maxprob": lambda: signals.prediction_probability,
            "features": lambda: features(Signals(signals.dump.without(NEARNESS))),
            # This input has no column for an empty answer.
            "features_with_nearness": lambda: np.delete(_features_with_nearness(signals), -2, axis=1),
            "features_with_emptiness": lambda: _features_with_nearness(signals),
            "predicted": lambda: _predicted_classes(signals),
            "chosen": lambda: one_hot(_likeliest_class(signals), signals.logits.shape[1]),
        }
        inputs = inputs_of(calibrator)
        return run_formula(calibrator, **{name: make() for name, make in makers.items() if name in inputs})


def _at_most_max_rows(heldout: Signals) -> Signals:
    if len(heldout.dump) <= MAX_ROWS:
        return heldout
    return Signals(heldout.dump.take(np.linspace(0, len(heldout.dump) - 1, MAX_ROWS).astype(np.int64)))


def _fit_regression(columns: Floats, correct: Bools, robust_count: int | None) -> tuple[float, Floats]:
    """Return the intercept and the slopes. The columns after `robust_count` have only a part of their effect."""
    weights = np.hstack(fit_logistic(columns, correct))
    if robust_count:
        without = np.zeros_like(weights)
        without[: 1 + robust_count] = np.hstack(fit_logistic(columns[:, :robust_count], correct))
        weights = without + IMITABLE_STRENGTH * (weights - without)
    return float(weights[0]), weights[1:]


def _regression_scores(evidence: Evidence, validation: Validation) -> Floats:
    """Return the held-out rows' log-odds, out of fold, as the stored regression would give them."""
    fit = partial(_fit_regression, robust_count=evidence.robust_column_count)
    scores = validation.out_of_fold(evidence.columns, fit)
    return validation.weakened(scores, evidence.distances.strengths(LEAST_STRENGTH)) if evidence.distances else scores


def _regression_graph(evidence: Evidence, choice: Choice) -> bytes:
    intercept, slopes = _fit_regression(evidence.columns, evidence.heldout.correct, evidence.robust_column_count)
    return evidence.graph(choice, intercept, slopes, LEAST_STRENGTH)


def _fixed_weights(evidence: Evidence) -> Floats:
    """Return the weights that add the probes to MaxProb's log-odds, and leave out the other columns."""
    weights = np.zeros(evidence.columns.shape[1])
    weights[0], weights[evidence.feature_count] = 1, FIXED_WEIGHT * evidence.columns[:, 0].std()
    return weights


def _suits_a_fixed_weight(evidence: Evidence, validation: Validation) -> bool:
    """Return whether a classifier's probes predict correctness, and adding them does no clear harm."""
    probing, distances = evidence.probing, evidence.distances
    if not (probing and distances and validation.predicts_correctness(probing.column.values)):
        return False
    scores = validation.out_of_fold(evidence.columns @ _fixed_weights(evidence)[:, None])
    return not validation.clearly_loses(validation.weakened(scores, distances.strengths(LEAST_FIXED_STRENGTH)))


def _fixed_weight_graph(evidence: Evidence, choice: Choice) -> bytes:
    weights = _fixed_weights(evidence)
    intercept, (slope,) = fit_logistic(evidence.columns @ weights[:, None], evidence.heldout.correct)
    return evidence.graph(choice, intercept, slope * weights, LEAST_FIXED_STRENGTH)


def _features_with_nearness(signals: Signals) -> Floats:
    if not signals.dump.has_recorded(NEARNESS):
        raise MissingSignal(NEARNESS)
    return features(signals)


def _likeliest_class(signals: Signals) -> Ints:
    """Return the prediction among the model's classes, even if the file's labels merge some of them."""
    return (
        predicted(signals.logits, signals.dump.ensemble)
        if signals.dump.provenance.merged_classes
        else signals.predicted
    )


def _predicted_classes(signals: Signals) -> Bools:
    """Mark the model's classes that make up each prediction. There are several where the file's labels merge them."""
    merged = signals.dump.provenance.merged_classes
    return np.asarray(signals.is_predicted @ membership(merged).T) if merged else signals.is_predicted
