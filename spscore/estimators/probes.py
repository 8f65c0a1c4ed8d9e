"""Linear probes: for each hidden state, a discriminant whose covariance is shrunk towards its diagonal.

They have a closed form in sums over rows, so the probes without each fold cost little more than one fit.
"""

from dataclasses import dataclass

import numpy as np

from spscore.arrays import Floats, Floats32, Ints
from spscore.tasks.probabilities import log_odds, one_hot, softmax

SHRINKAGE = 2.0
"""The diagonal's weight, where the covariance's is 1."""


@dataclass(frozen=True)
class Probes:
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
