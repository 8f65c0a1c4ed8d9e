"""What `auto` measures on the held-out rows: their features, the probes of their states, and their distances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spscore.arrays import Floats, Floats32, Ints
from spscore.estimators.auto_graph import DistanceTerm, LogOdds, ProbeTerm, Strength, regression
from spscore.estimators.auto_validation import first_feature, fit_logistic
from spscore.estimators.probes import Probes, Subspaces, fit_probes, fit_subspaces
from spscore.estimators.signals import Signals
from spscore.store.dump import NEARNESS, SPREAD

WITH_SPREAD = "features_with_spread"
FAR_PERCENTILE = 95
"""The correction is at its weakest for a row that is further off than this percentage of the held-out rows."""


@dataclass(frozen=True)
class Column:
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
class Probing:
    probes: Probes
    column: Column
    """Each held-out row's log-odds for its prediction, from probes that did not see its fold."""
    of_classes: bool
    """Whether the probes predict the true class. If the task has no classes, they predict correctness."""


@dataclass(frozen=True)
class Distances:
    subspaces: Subspaces
    column: Column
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
class Evidence:
    """The held-out rows with their features, and their probes and distances where the task and the dump allow them."""

    heldout: Signals
    features: Floats
    probing: Probing | None
    distances: Distances | None

    @property
    def feature_count(self) -> int:
        return int(self.features.shape[1])

    @property
    def robust_column_count(self) -> int | None:
        """How many of the first `columns` a distractor cannot imitate, or None if the task has no distractors."""
        imitable = self.heldout.output.imitable_features
        return self.feature_count - imitable if imitable else None

    @cached_property
    def columns(self) -> Floats:
        """The features, followed by the probes' column and the distance's."""
        further = (part.column.values for part in (self.probing, self.distances) if part)
        return np.column_stack([self.features, *further])

    def log_odds(self, intercept: float, slopes: Floats, least_strength: float) -> LogOdds:
        """Return the stored form of a regression that has a slope for each of `columns`."""
        heldout, probing, distances = self.heldout, self.probing, self.distances
        feature_slopes, further_slopes = np.split(slopes, [self.feature_count])
        probe_term = distance_term = None
        if probing:
            probe_term = ProbeTerm(probing.probes, further_slopes[0] / probing.column.scale, probing.of_classes)
        if distances:
            plain_intercept, (plain_slope,) = fit_logistic(self.features[:, :1], heldout.correct)
            distance_term = DistanceTerm(
                distances.subspaces,
                distances.column.centre,
                further_slopes[1] / distances.column.scale,
                distances.strength(least_strength),
                plain_intercept,
                plain_slope,
            )
        return regression(features_name(heldout), intercept, feature_slopes, probe_term, distance_term)


def gather_evidence(heldout: Signals, fold: Ints) -> Evidence:
    probing = _probing(heldout, fold) if heldout.dump.has("hidden") else None
    distances = _distances(heldout.states, fold) if probing and probing.of_classes else None
    return Evidence(heldout, features(heldout), probing, distances)


def features(signals: Signals) -> Floats:
    """Return the `first_feature`, followed by the task's extra features."""
    return np.column_stack([first_feature(signals), signals.output.extra_features(signals.dump)])


def features_name(heldout: Signals) -> str:
    """Return the name of the graph's input that takes `features`."""
    if heldout.dump.has_recorded(SPREAD):
        return WITH_SPREAD
    return "features_with_emptiness" if heldout.dump.has_recorded(NEARNESS) else "features"


def _probing(heldout: Signals, fold: Ints) -> Probing:
    classes, states = heldout.output.classes(heldout.dump), heldout.states
    if classes is None:
        targets, count, chosen = heldout.correct.astype(np.int64), 2, np.ones(len(fold), np.int64)
    else:
        targets, count, chosen = classes, heldout.logits.shape[1], heldout.predicted
    *by_fold, whole = fit_probes(states, targets, count, fold)
    support = np.empty(len(fold))
    for number, probes in enumerate(by_fold):
        support[fold == number] = probes.support(states[fold == number], chosen[fold == number])
    return Probing(whole, Column(support), classes is not None)


def _distances(states: Floats32, fold: Ints) -> Distances:
    distances = np.empty(states.shape[:2])
    for number in np.unique(fold):
        distances[fold == number] = fit_subspaces(states[fold != number]).distances(states[fold == number])
    last = distances[:, -1]
    return Distances(fit_subspaces(states), Column(last, last.mean()), distances.mean(axis=1))
