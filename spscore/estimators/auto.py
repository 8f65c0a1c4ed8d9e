"""`auto`: MaxProb's log-odds, corrected by the task's extra features and by probes of the hidden states.

The correction is a penalised logistic regression of correctness, and is kept only where cross-validation shows a gain.
Where it shows none, as with a few hundred rows, a classifier's probes may still be added at a fixed weight.
A classifier's correction is weakened for rows unlike the held-out ones, about which the regression has no evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.estimators.auto_graph import DistanceTerm, ProbeTerm, Strength, maxprob_graph, regression_graph
from spscore.estimators.auto_validation import Validation
from spscore.estimators.folds import assign_folds
from spscore.estimators.formulas import Choice, choice_in, inputs_of, run_formula
from spscore.estimators.logistic import fit_logistic
from spscore.estimators.probes import Probes, fit_probes
from spscore.estimators.protocol import FittedEstimator
from spscore.estimators.signals import MissingSignal, Signals
from spscore.estimators.subspaces import Subspaces, fit_subspaces
from spscore.store.dump import NEARNESS
from spscore.tasks.probabilities import membership, one_hot, predicted

MIN_ROWS = 10
"""The fewest right rows, and the fewest wrong ones, that a regression is fitted on."""
MAX_ROWS = 20_000
FAR_PERCENTILE = 95
"""The correction is at its weakest for a row that is further off than this percentage of the held-out rows."""
LEAST_STRENGTH = 0.3
"""The share of a regression's correction that a row keeps however far it is from the held-out rows."""
FIXED_WEIGHT = 1 / 3
"""The standard deviation of the probes' term at a fixed weight, as a share of that of MaxProb's log-odds."""
FIXED_REASON = "they tell right rows from wrong ones, but a full regression shows no clear gain on these rows"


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
        probing = _probing(heldout, fold) if heldout.dump.has("hidden") else None
        distances = _distances(heldout.states, fold) if probing and probing.of_classes else None
        evidence, validation = _Evidence(heldout, probing, distances), Validation(heldout, fold)
        columns = evidence.columns

        gains, reason = validation.regression_gains(columns, distances.strengths(LEAST_STRENGTH) if distances else 1.0)
        if gains:
            choice = Choice(f"a regression {'with probes' if probing else 'without hidden states'}", reason)
            return evidence.graph(choice, *fit_logistic(columns, correct), LEAST_STRENGTH)

        if probing and distances and validation.predicts_correctness(probing.column.values):
            # No gain was shown for this form, so a far row gets none of its correction.
            weights, least_strength = _fixed_weights(columns), 0.0
            combined = columns @ weights[:, None]
            if not validation.clearly_loses(combined, distances.strengths(least_strength)):
                intercept, (slope,) = fit_logistic(combined, correct)
                choice = Choice("probes at a fixed weight", FIXED_REASON)
                return evidence.graph(choice, intercept, slope * weights, least_strength)
        return maxprob_graph(reason)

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
    means: Floats
    """The same, averaged over the row's states."""

    def strength(self, least: float) -> Strength:
        near, far = np.percentile(self.means, [50, FAR_PERCENTILE])
        return Strength(near, max(far, near + 1e-6), least)

    def strengths(self, least: float) -> Floats:
        """Return the share of the correction that each held-out row gets."""
        return self.strength(least).at(self.means)


@dataclass(frozen=True)
class _Evidence:
    """All that is known of the held-out rows."""

    heldout: Signals
    probing: _Probing | None
    distances: _Distances | None

    @property
    def columns(self) -> Floats:
        """MaxProb's log-odds and the task's features, followed by the probes' column and the distance's."""
        further = (part.column.values for part in (self.probing, self.distances) if part)
        return np.column_stack([_features(self.heldout), *further])

    def graph(self, choice: Choice, intercept: float, slopes: Floats, least_strength: float) -> bytes:
        """Return the stored form of a regression that has a slope for each of `columns`."""
        heldout, probing, distances = self.heldout, self.probing, self.distances
        feature_slopes, further_slopes = np.split(slopes, [_features(heldout).shape[1]])
        probe_term = distance_term = None
        if probing:
            probe_term = ProbeTerm(probing.probes, further_slopes[0] / probing.column.scale, probing.of_classes)
        if distances:
            plain_intercept, (plain_slope,) = fit_logistic(heldout.prediction_log_odds[:, None], heldout.correct)
            distance_term = DistanceTerm(
                distances.subspaces,
                distances.column.centre,
                further_slopes[1] / distances.column.scale,
                distances.strength(least_strength),
                plain_intercept,
                plain_slope,
            )
        name = "features_with_nearness" if heldout.dump.has_nearness else "features"
        return regression_graph(choice, name, intercept, feature_slopes, probe_term, distance_term)


def _fixed_weights(columns: Floats) -> Floats:
    """Return the weights that add a classifier's probes to MaxProb's log-odds, and leave out its other columns."""
    weights = np.zeros(columns.shape[1])
    maxprob, probes = 0, -2
    weights[maxprob], weights[probes] = 1, FIXED_WEIGHT * columns[:, maxprob].std()
    return weights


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
    last = distances[:, -1]
    return _Distances(fit_subspaces(states), _Column(last, last.mean()), distances.mean(axis=1))
