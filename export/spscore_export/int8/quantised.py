"""One matrix product in 8 bits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky

from spscore.arrays import Floats32, Ints

ACTIVATION_FLOOR = 0.17
"""GELU never falls further below zero than this."""
ACTIVATION_ZERO = 24
SMOOTHING = 0.5
MEAN_DRIFT = 0.5
"""How far the mean input of other texts is taken to be from that of the observed ones, as a share of it."""
MOST_OUTLIERS = 16
OUTLIER_RATIO = 2
"""An outlying channel reaches this many times as far as 99 in 100 channels do."""

PAIR_LIMIT = 128
"""An x86 CPU without VNNI adds two neighbouring products in 16 bits, and saturates.

It cannot with two codes that add up to at most this on each side of zero, which loses less than halving every weight.
"""
DAMPING = 1.0
"""Added to each channel's variance, in units of the median one. It stands for all the inputs that were not seen."""
BLOCK = 64


@dataclass(frozen=True)
class Quantised:
    """x @ weight + bias, as round((x − centre) × gain / step) @ codes × step × steps + bias, and the outliers' part."""

    centre: Floats32 | None
    """None for an activation function's output, which is nearly all on one side of zero, and is left as it is."""
    gain: Floats32
    zero: int
    """The input code that stands for 0."""
    least_step: float
    codes: NDArray[np.int8]
    steps: Floats32
    bias: Floats32
    outliers: Ints
    """The input channels that stay in fp32. Their gain is 0."""
    outlier_weight: Floats32

    def __call__(self, x: Floats32) -> Floats32:
        """Compute in NumPy what the graph computes."""
        rows = (x if self.centre is None else x - self.centre) * self.gain
        reach = (rows if self.centre is None else np.abs(rows)).max(axis=-1, keepdims=True)
        step = np.maximum(reach / np.float32(255 - self.zero), np.float32(self.least_step))
        product = np.rint(rows / step) @ self.codes.astype(np.float32) * step * self.steps
        return np.asarray(product + x[:, self.outliers] @ self.outlier_weight + self.bias)


def quantise(
    weight: Floats32, bias: Floats32, inputs: Floats32, after_activation: bool, outliers: Ints | None = None
) -> Quantised:
    """Quantise a layer for inputs like `inputs`, which are [tokens, channels]."""
    mean, outliers = inputs.mean(axis=0), np.zeros(0, np.int64) if outliers is None else outliers
    gain = _gain(weight, inputs, after_activation)
    centre, zero, least_step = (
        (None, ACTIVATION_ZERO, ACTIVATION_FLOOR / ACTIVATION_ZERO) if after_activation else (mean, 128, 1e-12)
    )
    scaled, outlier_weight = weight / gain[:, None], weight[outliers]
    scaled[outliers], gain[outliers] = 0, 0
    steps = steps_of(scaled)
    drift = np.float32(MEAN_DRIFT * len(inputs) ** 0.5) * mean
    codes = rounded(scaled / steps, np.vstack([inputs - mean, drift]) * gain)
    # What rounding the weights does to the mean input is known, and is taken out.
    shift = (mean * gain) @ (scaled - codes * steps if centre is None else scaled)
    return Quantised(
        centre, gain, zero, least_step, codes, steps, (bias + shift).astype(np.float32), outliers, outlier_weight
    )


def is_activation_output(inputs: Floats32) -> bool:
    """Only GELU and ReLU give values that rise so far above zero, and fall so little below it."""
    return bool(inputs.min() >= -1.01 * ACTIVATION_FLOOR and inputs.max() > 8 * ACTIVATION_FLOOR)


def outlying_channels(weight: Floats32, inputs: Floats32, after_activation: bool) -> Ints:
    """Return the few channels that, even after smoothing, would take most of a token's 8 bits."""
    rows = inputs if after_activation else inputs - inputs.mean(axis=0)
    reach = np.abs(rows).max(axis=0) * _gain(weight, inputs, after_activation)
    largest = np.argsort(-reach, kind="stable")[:MOST_OUTLIERS]
    return np.sort(largest[reach[largest] > OUTLIER_RATIO * np.quantile(reach, 0.99)])


def _gain(weight: Floats32, inputs: Floats32, after_activation: bool) -> Floats32:
    """A few channels of a transformer are tens of times the rest, and would take all of a token's 8 bits.

    Their mean goes into the bias, and this moves part of their reach into the weights (Xiao et al. 2023).
    """
    if after_activation:
        return np.ones(len(weight), np.float32)
    reach, size = np.abs(inputs - inputs.mean(axis=0)).max(axis=0), np.abs(weight).max(axis=1)
    return np.asarray((_floored(size) / _floored(reach)) ** SMOOTHING)


def _floored(values: Floats32) -> Floats32:
    """A channel that was quiet on a few texts may not be on others."""
    return np.asarray(np.maximum(values, max(float(np.median(values)) / 2, 1e-10)), np.float32)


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
