"""What `auto` learns of the hidden states: linear probes, the held-out rows' subspace, and the classes' centres.

The probes have a closed form in sums over rows, so those without each fold cost little more than one fit.
"""

from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.tasks.probabilities import log_odds, one_hot, softmax

SHRINKAGE = 2.0
"""The diagonal's weight, where the covariance's is 1."""

DIRECTIONS = 16
MAX_ROWS = 2_000
"""So few directions are found as well on this many rows as on more."""
LEAST_SQUARE = 1e-6
"""The floor of a variance and of a squared distance, for states that do not vary."""


@dataclass(frozen=True)
class Probes:
    """For each hidden state, a linear discriminant whose covariance is shrunk towards its diagonal."""

    weights: Floats
    """[states, width, classes]"""
    biases: Floats
    """[states, 1, classes]"""

    def support(self, states: Floats32, chosen: Ints) -> Floats:
        """Return the probes' mean log-odds for each row's `chosen` class."""
        probabilities = softmax(states.swapaxes(0, 1) @ self.weights + self.biases)
        is_chosen = one_hot(chosen, self.weights.shape[-1])
        return np.asarray(log_odds(probabilities, is_chosen).mean(axis=0))


def fit_probes(states: Floats32, targets: Ints, classes: int, fold: Ints) -> list[Probes]:
    """Return the probes fitted without each fold in turn, then those fitted on all rows. Targets of -1 are skipped."""
    members = one_hot(targets, classes).astype(np.float64)
    parts = [np.flatnonzero((fold == number) & (targets >= 0)) for number in range(fold.max() + 1)]
    by_state = []
    for number in range(states.shape[1]):
        origin = states[:, number].mean(axis=0, dtype=np.float64)
        sums = [_sums(states[rows, number] - origin, members[rows]) for rows in parts]
        whole = [np.sum(terms, axis=0) for terms in zip(*sums, strict=True)]
        without = [[a - b for a, b in zip(whole, part, strict=True)] for part in sums]
        by_state.append([_discriminant(origin, *totals) for totals in (*without, whole)])
    return [Probes(*map(np.stack, zip(*fit, strict=True))) for fit in zip(*by_state, strict=True)]


def _sums(state: Floats, members: Floats) -> tuple[Floats, Floats, Floats]:
    return state.T @ state, state.T @ members, members.sum(axis=0)


def _discriminant(origin: Floats, products: Floats, totals: Floats, counts: Floats) -> tuple[Floats, Floats]:
    from scipy.linalg import cho_factor, cho_solve

    rows = max(counts.sum(), 1)
    centre = totals.sum(axis=1) / rows
    # A class without rows lies at the centre, so only its prior counts against it.
    means = (totals - np.outer(centre, counts)) / np.maximum(counts, 1)
    covariance = products / rows - np.outer(centre, centre)
    variances = covariance.diagonal().clip(0) + 1e-8
    covariance -= means * counts @ means.T / rows
    share = max(float(np.mean(covariance.diagonal() / variances)), 1e-3)
    covariance[np.diag_indices_from(covariance)] += SHRINKAGE * share * variances
    weights = cho_solve(cho_factor(covariance, overwrite_a=True, check_finite=False), means)
    biases = np.log(counts + 1) - (means * weights).sum(axis=0) / 2 - (origin + centre) @ weights
    return weights, biases[None]


@dataclass(frozen=True)
class Subspaces:
    """Rows of one domain vary mostly along a few directions. What is left outside them grows in another domain."""

    centres: Floats
    scales: Floats
    """Both are [states, 1, width]."""
    directions: Floats
    """[states, width, directions]"""

    def distances(self, states: Floats32) -> Floats:
        """Return the logarithm of each standardised state's squared distance from its subspace: [rows, states]."""
        standard = (states.swapaxes(0, 1) - self.centres) / self.scales
        outside = np.square(standard).sum(axis=-1) - np.square(standard @ self.directions).sum(axis=-1)
        return np.asarray(np.log(np.maximum(outside, LEAST_SQUARE)).T)


def fit_subspaces(states: Floats32) -> Subspaces:
    """Find the principal directions of each standardised state. `states` is [rows, states, width]."""
    from sklearn.utils.extmath import randomized_svd

    rows = np.linspace(0, len(states) - 1, min(len(states), MAX_ROWS)).astype(np.int64)
    by_state = states[rows].swapaxes(0, 1).astype(np.float64)
    centres, scales = by_state.mean(axis=1, keepdims=True), np.sqrt(by_state.var(axis=1, keepdims=True) + LEAST_SQUARE)
    count = max(1, min(DIRECTIONS, len(rows) // 2, states.shape[2] // 2))
    standard = (by_state - centres) / scales
    directions = [randomized_svd(state, count, n_iter=2, random_state=0)[2].T for state in standard]
    return Subspaces(centres, scales, np.stack(directions))


@dataclass(frozen=True)
class ClassCentres:
    """One Gaussian for each class, with a shared covariance."""

    means: Floats
    """[classes, width]"""
    present: Bools
    """Which classes had rows. The others' means are 0."""
    whitening: Floats
    """[width, width]. Times this, the covariance is the identity."""

    def distances(self, state: Floats, classes: Ints) -> Floats:
        """Return the logarithm of each row's squared distance from its class's centre, or NaN if that has none."""
        squares = np.square((state - self.means[classes]) @ self.whitening).sum(axis=1)
        return np.where(self.present[classes], np.log(np.maximum(squares, LEAST_SQUARE)), np.nan)


def fit_class_centres(state: Floats, classes: Ints, ridge: float, count: int) -> ClassCentres:
    """`ridge` is the share of the mean variance that is added in every direction."""
    members = one_hot(classes, count)
    means = members.T @ state / np.maximum(members.sum(axis=0), 1)[:, None]
    within = state - means[classes]
    variances, axes = np.linalg.eigh(within.T @ within / len(within))
    return ClassCentres(means, members.sum(axis=0) > 0, axes / np.sqrt(variances + ridge * variances.mean() + 1e-12))
