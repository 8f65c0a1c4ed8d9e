"""How unlike the held-out rows a row is: each hidden state's distance from the subspace that their states lie near.

Rows of one domain vary mostly along a few directions. What is left outside them grows when the domain changes.
"""

from dataclasses import dataclass

import numpy as np

from spscore.arrays import Floats, Floats32

DIRECTIONS = 16
MAX_ROWS = 2_000
"""So few directions are found as well on this many rows as on more."""
LEAST_SQUARE = 1e-6
"""The floor of a variance and of a squared distance, for states that do not vary."""


@dataclass(frozen=True)
class Subspaces:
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
