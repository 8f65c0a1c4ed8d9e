"""One matrix product in 8 bits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor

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
        reach = rows.max(axis=-1, keepdims=True)
        reach = reach if self.centre is None else np.maximum(reach, -rows.min(axis=-1, keepdims=True))
        step = np.maximum(reach / np.float32(255 - self.zero), np.float32(self.least_step))
        rows /= step
        np.rint(rows, out=rows)
        rows *= step
        # The outliers' gain is 0, so their places in the product are free.
        weight = self.codes * self.steps
        rows[:, self.outliers], weight[self.outliers] = x[:, self.outliers], self.outlier_weight
        product: Floats32 = rows @ weight
        product += self.bias
        return product


class Quantiser:
    """Rounds one layer for inputs like `inputs`, which are [tokens, channels], with any choice of outliers."""

    def __init__(self, weight: Floats32, bias: Floats32, inputs: Floats32, after_activation: bool) -> None:
        self._weight, self._bias, self._after_activation = weight, bias, after_activation
        self._mean = mean = inputs.mean(axis=0)
        centre = np.float32(0) if after_activation else mean
        self._reach = np.maximum(inputs.max(axis=0) - centre, centre - inputs.min(axis=0))
        self._gain = np.ones(len(weight), np.float32) if after_activation else _smoothing(weight, self._reach)
        rows = np.vstack([inputs, np.float32(MEAN_DRIFT * len(inputs) ** 0.5) * mean])
        rows[:-1] -= mean
        rows *= self._gain
        self._moments = rows.T @ rows

    def quantised(self, outliers: Ints | None = None) -> Quantised:
        outliers = np.zeros(0, np.int64) if outliers is None else outliers
        centre, zero, least_step = (
            (None, ACTIVATION_ZERO, ACTIVATION_FLOOR / ACTIVATION_ZERO)
            if self._after_activation
            else (self._mean, 128, 1e-12)
        )
        gain, moments = self._gain.copy(), self._moments.copy() if len(outliers) else self._moments
        scaled = self._weight / gain[:, None]
        scaled[outliers] = gain[outliers] = moments[outliers] = moments[:, outliers] = 0
        steps, mean = steps_of(scaled), self._mean * gain
        codes = rounded(scaled / steps, moments)
        # What rounding the weights does to the mean input is known, and is taken out.
        shift = mean @ (scaled - codes * steps if centre is None else scaled)
        bias = (self._bias + shift).astype(np.float32)
        return Quantised(centre, gain, zero, least_step, codes, steps, bias, outliers, self._weight[outliers])

    def outlying_channels(self) -> Ints:
        """Return the few channels that, even after smoothing, would take most of a token's 8 bits."""
        reach = self._reach * self._gain
        largest = np.argsort(-reach, kind="stable")[:MOST_OUTLIERS]
        return np.sort(largest[reach[largest] > OUTLIER_RATIO * np.quantile(reach, 0.99)])


def is_activation_output(inputs: Floats32) -> bool:
    """Only GELU and ReLU give values that rise so far above zero, and fall so little below it."""
    return bool(inputs.min() >= -1.01 * ACTIVATION_FLOOR and inputs.max() > 8 * ACTIVATION_FLOOR)


def _smoothing(weight: Floats32, reach: Floats32) -> Floats32:
    """A few channels of a transformer are tens of times the rest, and would take all of a token's 8 bits.

    Their mean goes into the bias, and these gains move part of their reach into the weights (Xiao et al. 2023).
    """
    return np.asarray((_floored(np.abs(weight).max(axis=1)) / _floored(reach)) ** SMOOTHING)


def _floored(values: Floats32) -> Floats32:
    """A channel that was quiet on a few texts may not be on others."""
    return np.asarray(np.maximum(values, max(float(np.median(values)) / 2, 1e-10)), np.float32)


def steps_of(weight: Floats32) -> Floats32:
    """Return the step of each output's codes, at which any two neighbouring weights are within `PAIR_LIMIT`."""
    # The positive weights of a pair add up to the larger of the two, or to their sum. So do the negative ones.
    sums = weight[: len(weight) - 1 : 2] + weight[1::2]
    reach = np.max([np.maximum(one.max(axis=0, initial=0), -one.min(axis=0, initial=0)) for one in (weight, sums)], 0)
    return np.asarray(np.maximum(reach, 1e-20) / (PAIR_LIMIT - 1), np.float32)


def rounded(exact: Floats32, moments: Floats32) -> NDArray[np.int8]:
    """Round the rows of `exact` in turn, letting each make up for the errors of those before it (Frantar et al. 2023).

    `moments` is XᵀX for inputs X of [tokens, rows of `exact`]. Channels that rise and fall together there can stand in
    for each other.
    """
    variances, flipped = np.diag(moments), moments[::-1, ::-1].copy()
    flipped[np.diag_indices_from(flipped)] += DAMPING * max(np.median(variances), 1e-4 * variances.max(), 1e-20)
    # With moments = LᵀL for a lower triangular L, the squared error is a sum with one term for each row in turn.
    lower = cho_factor(flipped.T, lower=True, overwrite_a=True, check_finite=False)[0].T[::-1, ::-1]
    codes, errors = np.empty(exact.shape, np.int8), np.empty_like(exact)
    for start in range(0, len(exact), BLOCK):
        block = slice(start, start + BLOCK)
        shares = np.ascontiguousarray(lower[block, : block.stop]) / np.diag(lower)[block, None]
        wanted = exact[block] + shares[:, :start] @ errors[:start]
        _round_in_place(wanted, exact[block], shares[:, start:], errors[block])
        codes[block] = wanted
    return codes


def _round_in_place(codes: Floats32, exact: Floats32, shares: Floats32, errors: Floats32) -> None:
    """Round one block of rows in turn, and fill in their `errors`. The block begins with the first of a pair."""
    largest = np.full(codes.shape[1], PAIR_LIMIT - 1, np.float32)
    smallest = -largest
    for row, code in enumerate(codes):
        code += shares[row, :row] @ errors[:row]
        least = np.maximum(smallest, -PAIR_LIMIT - codes[row - 1]) if row % 2 else smallest
        most = np.minimum(largest, PAIR_LIMIT - codes[row - 1]) if row % 2 else largest
        # On a row of this size, `clip` takes several times as long.
        np.minimum(np.maximum(np.rint(code, out=code), least, out=code), most, out=code)
        np.subtract(exact[row], code, out=errors[row])
