"""Rounding a weight matrix to 8 bits, so that its products with the usual inputs change as little as they can."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky

from spscore.arrays import Floats32

PAIR_LIMIT = 128
"""An x86 CPU without VNNI adds two neighbouring products in 16 bits, and saturates.

It cannot with two codes that add up to at most this on each side of zero, which loses less than halving every weight.
"""
DAMPING = 1.0
"""Added to each channel's variance, in units of the median one. It stands for all the inputs that were not seen."""
BLOCK = 64


def steps_of(weight: Floats32) -> Floats32:
    """Return the step of each output's codes, at which any two neighbouring weights are within `PAIR_LIMIT`."""
    pairs = np.pad(weight, [(0, len(weight) % 2), (0, 0)]).reshape(-1, 2, weight.shape[1])
    reach = np.maximum(pairs.clip(0).sum(axis=1), (-pairs).clip(0).sum(axis=1)).max(axis=0)
    return np.asarray(np.maximum(reach, 1e-20) / (PAIR_LIMIT - 1), np.float32)


def rounded(exact: Floats32, inputs: Floats32) -> NDArray[np.int8]:
    """Round the rows of `exact` in turn, letting each make up for the errors of those before it (Frantar et al. 2023).

    `inputs` are [tokens, rows of `exact`]. Channels that rise and fall together there can stand in for each other.
    """
    moments = inputs.T @ inputs
    moments[np.diag_indices_from(moments)] += DAMPING * max(np.median(np.diag(moments)), 1e-4 * moments.max(), 1e-20)
    # With moments = UUᵀ for an upper triangular U, the squared error is a sum with one term for each row in turn.
    upper = cholesky(moments[::-1, ::-1], lower=True)[::-1, ::-1]
    shares = np.ascontiguousarray((upper / np.diag(upper)).T)
    codes, errors = np.zeros_like(exact), np.zeros_like(exact)
    for start in range(0, len(exact), BLOCK):
        block = exact[start : start + BLOCK] + shares[start : start + BLOCK, :start] @ errors[:start]
        for row, wanted in enumerate(block, start):
            neighbour = codes[row - 1] if row % 2 else np.float32(0)
            least, most = -PAIR_LIMIT - np.minimum(neighbour, -1), PAIR_LIMIT - np.maximum(neighbour, 1)
            codes[row] = np.rint(wanted + shares[row, start:row] @ errors[start:row]).clip(least, most)
            errors[row] = exact[row] - codes[row]
    return codes.astype(np.int8)
