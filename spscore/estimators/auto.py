"""`auto`: MaxProb's log-odds, corrected by the task's extra features and by probes of the hidden states.

The correction is a penalised logistic regression of correctness, and is kept only where cross-validation shows a gain.
Where it shows none, as with a few hundred rows, a classifier's probes may still be added at a fixed weight.
A classifier's correction is weakened for rows unlike the held-out ones, about which the regression has no evidence.
No distance reveals a crafted passage, so an answer's features that a distractor can imitate are always weakened.
With many classes, a row that lies far from its predicted class is distrusted in every form, since it may be of none.
Where the run has each row's spread, `mcd_linear`'s confidence takes the place of MaxProb's log-odds throughout.

Each kind of output lists its own `extra_features`. The probes together give one more feature, which is their mean
log-odds for the prediction, out of fold. Without hidden states there are no probes and no distances.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Ints
from spscore.estimators.auto_evidence import WITH_SPREAD, Evidence, features, features_name, gather_evidence
from spscore.estimators.auto_graph import LogOdds, maxprob_graph, regression
from spscore.estimators.auto_unknown import distrust_unknowns
from spscore.estimators.auto_validation import MIN_ROWS, Validation, fit_logistic, uncorrected_form
from spscore.estimators.folds import assign_folds
from spscore.estimators.formulas import MAXPROB_FORM, Choice, choice_in, inputs_of, run_formula
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import MissingSignal, Signals
from spscore.store.dump import NEARNESS, SPREAD
from spscore.tasks.probabilities import membership, one_hot, predicted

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
UNKNOWN_FORM = " and the distance from the predicted class"


class _Fit(NamedTuple):
    log_odds: LogOdds
    scores: Floats
    """The held-out rows' log-odds, out of fold, as the stored graph would give them."""


class Auto(FittedEstimator):
    name = "auto"
    is_probability = True
    optional_states = True
    optional_spread = True

    def fit(self, heldout: Signals) -> bytes:
        heldout = _at_most_max_rows(heldout)
        validation = Validation(heldout, assign_folds(heldout.dump))
        choice, fit = _chosen_fit(validation)
        if unknowns := distrust_unknowns(validation, fit.scores):
            return fit.log_odds.with_unknowns(unknowns).graph(Choice(choice.form + UNKNOWN_FORM, choice.reason))
        return maxprob_graph(choice.reason) if choice.form == MAXPROB_FORM else fit.log_odds.graph(choice)

    def refit(self, heldout: Signals, calibrator: bytes) -> bytes:
        heldout, choice = _at_most_max_rows(heldout), choice_in(calibrator)
        if choice.form == MAXPROB_FORM:
            return calibrator
        validation, form = Validation(heldout, assign_folds(heldout.dump)), choice.form.removesuffix(UNKNOWN_FORM)
        if form == uncorrected_form(heldout):
            fit = _uncorrected(heldout)
        else:
            evidence = gather_evidence(heldout, validation.fold)
            fit = (_fixed_weight if form == FIXED_FORM else _regression)(evidence, validation)
        unknowns = None if form == choice.form else distrust_unknowns(validation, fit.scores)
        return (fit.log_odds.with_unknowns(unknowns) if unknowns else fit.log_odds).graph(choice)

    def choice(self, calibrator: bytes) -> Choice:
        return choice_in(calibrator)

    def reads_spread(self, calibrator: bytes) -> bool:
        return WITH_SPREAD in inputs_of(calibrator)

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        plain = Signals(signals.dump.without_recorded(SPREAD)) if signals.dump.has(SPREAD) else signals
        makers: dict[str, Callable[[], NDArray[Any]]] = {
            # If several signals are missing, the states are reported, since the command for them mends the others too.
            "states": lambda: signals.states,
            "maxprob": lambda: signals.prediction_probability,
            "features": lambda: features(Signals(plain.dump.without(NEARNESS))),
            # This input has no column for an empty answer.
            "features_with_nearness": lambda: np.delete(_features_with(NEARNESS, plain), -2, axis=1),
            "features_with_emptiness": lambda: _features_with(NEARNESS, plain),
            WITH_SPREAD: lambda: _features_with(SPREAD, signals),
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


def _chosen_fit(validation: Validation) -> tuple[Choice, _Fit]:
    """Return the first form that cross-validation supports."""
    heldout, correct = validation.heldout, validation.heldout.correct
    if min(correct.sum(), (~correct).sum()) < MIN_ROWS or not validation.fold.any():
        reason = "there are too few mistakes or right answers to learn from"
        return Choice(uncorrected_form(heldout), reason), _uncorrected(heldout)
    evidence = gather_evidence(heldout, validation.fold)
    fit = _regression(evidence, validation)
    gains, reason = validation.gains(fit.scores)
    if gains:
        return Choice(f"a regression {'with probes' if evidence.probing else 'without hidden states'}", reason), fit
    probing = evidence.probing
    if probing and evidence.distances and validation.predicts_correctness(probing.column.values):
        fit = _fixed_weight(evidence, validation)
        if not validation.clearly_loses(fit.scores):
            found = f"on {len(correct):,} rows they tell right from wrong, but a full regression is no gain: {reason}"
            return Choice(FIXED_FORM, found), fit
    return Choice(uncorrected_form(heldout), reason), _uncorrected(heldout)


def _uncorrected(heldout: Signals) -> _Fit:
    columns = features(heldout)
    slopes = one_hot(np.array(0), columns.shape[1]).astype(np.float64)
    return _Fit(regression(features_name(heldout), 0, slopes, None, None), columns[:, 0])


def _regression(evidence: Evidence, validation: Validation) -> _Fit:
    fit = partial(_fit_regression, robust_count=evidence.robust_column_count)
    scores = validation.out_of_fold(evidence.columns, fit)
    if evidence.distances:
        scores = validation.weakened(scores, evidence.distances.strengths(LEAST_STRENGTH))
    return _Fit(evidence.log_odds(*fit(evidence.columns, evidence.heldout.correct), LEAST_STRENGTH), scores)


def _fixed_weight(evidence: Evidence, validation: Validation) -> _Fit:
    """Add a classifier's probes to the first feature, and leave out the other columns."""
    assert evidence.distances is not None
    weights = np.zeros(evidence.columns.shape[1])
    weights[0], weights[evidence.feature_count] = 1, FIXED_WEIGHT * evidence.columns[:, 0].std()
    column = evidence.columns @ weights[:, None]
    scores = validation.weakened(validation.out_of_fold(column), evidence.distances.strengths(LEAST_FIXED_STRENGTH))
    intercept, (slope,) = fit_logistic(column, evidence.heldout.correct)
    return _Fit(evidence.log_odds(intercept, slope * weights, LEAST_FIXED_STRENGTH), scores)


def _features_with(column: str, signals: Signals) -> Floats:
    if not signals.dump.has_recorded(column):
        raise MissingSignal(column)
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
