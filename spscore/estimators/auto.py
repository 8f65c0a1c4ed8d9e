"""`auto`: MaxProb's log-odds, corrected by the task's extra features and by probes of the hidden states.

The correction is a penalised logistic regression of correctness, and is kept only where cross-validation shows a gain.
A classifier's correction is weakened for rows unlike the held-out ones, about which the regression has no evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.estimators.auto_graph import DistanceTerm, ProbeTerm, Strength, maxprob_graph, regression_graph
from spscore.estimators.folds import assign_folds
from spscore.estimators.formulas import Choice, choice_in, inputs_of, run_formula
from spscore.estimators.probes import Probes, fit_probes
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import MissingSignal, Signals
from spscore.estimators.subspaces import Subspaces, fit_subspaces
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.intervals import Groups
from spscore.store.dump import NEARNESS
from spscore.tasks.probabilities import membership, one_hot, predicted

PENALTY = 10.0
LIGHT_PENALTY = 1e-2
"""The penalty on the intercept and on MaxProb, which only keeps them finite."""
MIN_ROWS = 10
"""The fewest right rows, and the fewest wrong ones, that a regression is fitted on."""
MAX_ROWS = 20_000
STANDARD_ERRORS = 1.0
FAR_PERCENTILE = 95
"""The correction is at its weakest for a row that is further off than this percentage of the held-out rows."""


class Auto(FittedEstimator):
    name = "auto"
    is_probability = True
    optional_states = True

    def fit(self, heldout: Signals) -> bytes:
        if len(heldout.dump) > MAX_ROWS:
            heldout = Signals(heldout.dump.take(np.linspace(0, len(heldout.dump) - 1, MAX_ROWS).astype(np.int64)))
        correct, fold = heldout.correct, assign_folds(heldout.dump)
        if min(correct.sum(), (~correct).sum()) < MIN_ROWS or not fold.any():
            return maxprob_graph("there are too few mistakes or right answers to learn from")
        features = _features(heldout)
        probing = _probing(heldout, fold) if heldout.dump.has("hidden") else None
        distances = _distances(heldout.states, fold) if probing and probing.of_classes else None
        columns = np.column_stack([features, *(part.column.values for part in (probing, distances) if part)])
        gains, reason = _cross_validated(heldout, columns, fold, distances.row_strengths if distances else 1.0)
        if not gains:
            return maxprob_graph(reason)

        intercept, slopes = _regression(columns, correct)
        feature_slopes, further_slopes = np.split(slopes, [features.shape[1]])
        probe_term = distance_term = None
        if probing:
            probe_term = ProbeTerm(probing.probes, further_slopes[0] / probing.column.scale, probing.of_classes)
        if distances:
            column, (plain_intercept, plain_slopes) = distances.column, _regression(columns[:, :1], correct)
            slope, plain = further_slopes[1] / column.scale, (plain_intercept, plain_slopes[0])
            distance_term = DistanceTerm(distances.subspaces, column.centre, slope, distances.strength, *plain)
        name = "features_with_nearness" if heldout.dump.has_nearness else "features"
        choice = Choice(f"a regression {'with probes' if probing else 'without hidden states'}", reason)
        return regression_graph(choice, name, intercept, feature_slopes, probe_term, distance_term)

    def choice(self, calibrator: bytes) -> Choice:
        return choice_in(calibrator)

    def confidence(self, signals: Signals, calibrator: bytes) -> Floats:
        makers: dict[str, Callable[[], NDArray[Any]]] = {
            # If several signals are missing, the states are reported, since recording them mends the others too.
            "states": lambda: signals.states,
            "maxprob": lambda: signals.prediction_probability,
            "features": lambda: _features(Signals(signals.dump.without(NEARNESS))),
            "features_with_nearness": lambda: _features_with_nearness(signals),
            "predicted": lambda: _predicted_classes(signals),
            "chosen": lambda: one_hot(_likeliest_class(signals), signals.logits.shape[1]),
        }
        inputs = inputs_of(calibrator)
        return run_formula(calibrator, **{name: make() for name, make in makers.items() if name in inputs})


@dataclass(frozen=True)
class _Column:
    """A feature of the held-out rows, scaled to vary by 1 so that the penalty treats all features alike."""

    unscaled: Floats
    centre: float = 0.0

    @property
    def scale(self) -> float:
        return max(float(self.unscaled.std()), 1e-6)

    @property
    def values(self) -> Floats:
        return (self.unscaled - self.centre) / self.scale


@dataclass(frozen=True)
class _Probing:
    probes: Probes
    column: _Column
    """Each held-out row's log-odds for its prediction, from probes that did not see its fold."""
    of_classes: bool
    """Whether the probes predict the true class. If the task has no classes, they predict correctness."""


@dataclass(frozen=True)
class _Distances:
    subspaces: Subspaces
    column: _Column
    """The distance of each held-out row's last state, from a subspace that did not see its fold."""
    strength: Strength
    row_strengths: Floats


def _features(signals: Signals) -> Floats:
    return np.column_stack([signals.prediction_log_odds, signals.task.extra_features(signals.dump)])


def _features_with_nearness(signals: Signals) -> Floats:
    if not signals.dump.has_nearness:
        raise MissingSignal(NEARNESS)
    return _features(signals)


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


def _probing(heldout: Signals, fold: Ints) -> _Probing:
    classes, states = heldout.task.classes(heldout.dump), heldout.states
    if classes is None:
        targets, count, chosen = heldout.correct.astype(np.int64), 2, np.ones(len(fold), np.int64)
    else:
        targets, count, chosen = classes, heldout.logits.shape[1], heldout.predicted
    *by_fold, whole = fit_probes(states, targets, count, fold)
    support = np.empty(len(fold))
    for number, probes in enumerate(by_fold):
        support[fold == number] = probes.support(states[fold == number], chosen[fold == number])
    return _Probing(whole, _Column(support), classes is not None)


def _distances(states: Floats32, fold: Ints) -> _Distances:
    distances = np.empty(states.shape[:2])
    for number in np.unique(fold):
        distances[fold == number] = fit_subspaces(states[fold != number]).distances(states[fold == number])
    last, mean = distances[:, -1], distances.mean(axis=1)
    near, far = np.percentile(mean, [50, FAR_PERCENTILE])
    strength = Strength(near, max(far, near + 1e-6))
    return _Distances(fit_subspaces(states), _Column(last, last.mean()), strength, strength.at(mean))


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


def _cross_validated(heldout: Signals, columns: Floats, fold: Ints, strength: Floats | float) -> tuple[bool, str]:
    """Return whether the regression gains over MaxProb, and the reason.

    A gain is a lower AUC than MaxProb's, and a log loss clearly below that of a rescaled MaxProb.
    The AUC depends on a few confident mistakes, so it takes the log loss to tell a gain from noise.
    """
    correct, errors = heldout.correct, heldout.dump.losses("error")
    plain, corrected = (_out_of_fold(part, correct, fold) for part in (columns[:, :1], columns))
    corrected = plain + strength * (corrected - plain)
    saved = _log_losses(plain, correct) - _log_losses(corrected, correct)
    noise = Groups(heldout.dump.array("group_hash")).standard_error(saved)
    before, after = (POINTS * Ranking.of(scores).curve(errors).auc("mean") for scores in (columns[:, 0], corrected))
    gains = bool(after < before and saved.mean() > STANDARD_ERRORS * noise)
    reason = f"its cross-validated AUC is {after:.2f} against maxprob's {before:.2f}"
    return gains, f"{reason}, but its log loss is not clearly lower" if after < before and not gains else reason
