"""One matrix product in 8 bits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Floats32

ACTIVATION_FLOOR = 0.17
"""GELU never falls further below zero than this."""
ACTIVATION_ZERO = 24
SMOOTHING = 0.5


@dataclass(frozen=True)
class Quantised:
    """x @ weight + bias, as round((x − centre) × gain / step) @ codes × step × steps + bias."""

    centre: Floats32 | None
    """None for an activation function's output, which is nearly all on one side of zero, and is left as it is."""
    gain: Floats32
    zero: int
    """The input code that stands for 0."""
    least_step: float
    codes: NDArray[np.int8]
    steps: Floats32
    bias: Floats32

    def __call__(self, x: Floats32) -> Floats32:
        """Compute in NumPy what the graph computes."""
        rows = x if self.centre is None else (x - self.centre) * self.gain
        reach = (rows if self.centre is None else np.abs(rows)).max(axis=-1, keepdims=True)
        step = np.maximum(reach / np.float32(255 - self.zero), np.float32(self.least_step))
        return np.asarray(np.rint(rows / step) @ self.codes.astype(np.float32) * step * self.steps + self.bias)


def quantise(weight: Floats32, bias: Floats32, inputs: Floats32, after_activation: bool) -> Quantised:
    """Quantise a layer for inputs like `inputs`, which are [tokens, channels]."""
    mean = inputs.mean(axis=0)
    if after_activation:
        centre, gain, zero, least_step = None, np.ones_like(mean), ACTIVATION_ZERO, ACTIVATION_FLOOR / ACTIVATION_ZERO
    else:
        # A few channels of a transformer are tens of times the rest, and would take all of a token's 8 bits.
        # Their mean goes into the bias, and part of their reach into the weights (Xiao et al. 2023).
        reach, size = np.abs(inputs - mean).max(axis=0), np.abs(weight).max(axis=1)
        gain = (_floored(size) / _floored(reach)) ** SMOOTHING
        centre, zero, least_step = mean, 128, 1e-12
    scaled = weight / gain[:, None]
    steps = np.maximum(_reach_of_pairs(scaled), 1e-20) / np.float32(127)
    codes = np.rint(scaled / steps).astype(np.int8)
    # What rounding the weights does to the mean input is known, and is taken out.
    shift = mean @ weight - (mean @ codes * steps if centre is None else 0)
    return Quantised(centre, gain, zero, least_step, codes, steps.astype(np.float32), (bias + shift).astype(np.float32))


def _floored(values: Floats32) -> Floats32:
    """A channel that was quiet on a few texts may not be on others."""
    return np.asarray(np.maximum(values, max(float(np.median(values)) / 2, 1e-10)), np.float32)


def _reach_of_pairs(weight: Floats32) -> Floats32:
    """For each output, the most that two neighbouring weights add up to on one side of zero.

    An x86 CPU without VNNI adds two neighbouring products in 16 bits, and saturates. With two codes
    that add up to at most 128 it cannot, and this loses far less than halving every weight would.
    """
    pairs = np.pad(weight, [(0, len(weight) % 2), (0, 0)]).reshape(-1, 2, weight.shape[1])
    return np.asarray(np.maximum(pairs.clip(0).sum(axis=1), (-pairs).clip(0).sum(axis=1)).max(axis=0))
