"""Which of a model's matrix products go to 8 bits: all but those whose rounding would move its answers most."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from spscore.arrays import Floats, Ints
from spscore.engine.sequences import Tokens
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.arithmetic import joined
from spscore_export.int8.observing import Observed, observe
from spscore_export.int8.quantised import Quantised, is_activation_output, outlying_channels, quantise

TOLERATED_ERROR = 0.1
"""The error allowed in the gap between the two best logits, as a root mean square over rows."""
WORTHWHILE_VARIANCE = TOLERATED_ERROR**2 / 20
"""The least variance that a product's outlying channels must remove, to pay for the passes that they cost."""
MOST_FP32_SHARE = 0.25


@dataclass(frozen=True)
class Candidate:
    """A matrix product that may be rounded: one layer, or several that share their input."""

    linears: tuple[nn.Linear, ...]
    after_activation: bool | None = False
    """Whether its input is an activation function's output. With None, that is judged from the input's values."""

    @property
    def size(self) -> int:
        return sum(linear.weight.numel() for linear in self.linears)


def choose(
    checkpoint: Checkpoint, products: Sequence[Candidate], texts: Sequence[Tokens]
) -> dict[nn.Linear, Quantised]:
    """Return the quantised form of each product that is to be rounded, keyed by its first layer."""
    if not products:
        return {}
    observed = observe(checkpoint, [product.linears for product in products], texts)
    quantised, variances = zip(*map(_best_form, products, observed), strict=True)
    kept = _kept_in_fp32(np.array(variances), np.array([product.size for product in products]))
    return {
        product.linears[0]: layer
        for i, (product, layer) in enumerate(zip(products, quantised, strict=True))
        if i not in kept
    }


def _best_form(product: Candidate, seen: Observed) -> tuple[Quantised, float]:
    """Return the product in 8 bits, and its error's variance. Outlying channels stay in fp32 only where that pays."""
    (weight, bias), given = joined(product.linears), product.after_activation
    exact, after_activation = seen.inputs @ weight + bias, is_activation_output(seen.inputs) if given is None else given

    def with_outliers(outliers: Ints | None) -> tuple[Quantised, float]:
        layer = quantise(weight, bias, seen.inputs, after_activation, outliers)
        # To first order, rounding moves a text's gap by its error times the gradient, summed over the tokens.
        moved = np.bincount(seen.owners, ((layer(seen.inputs) - exact) * seen.gradients).sum(axis=1))
        return layer, float((moved**2).mean())

    layer, variance = with_outliers(None)
    outliers = outlying_channels(weight, seen.inputs, after_activation)
    if variance > WORTHWHILE_VARIANCE and len(outliers):
        other, less = with_outliers(outliers)
        if variance - less > WORTHWHILE_VARIANCE:
            return other, less
    return layer, variance


def _kept_in_fp32(variances: Floats, sizes: Ints) -> set[int]:
    """Keep the products with the most error for their size, until the rest are tolerable or the share is used up."""
    kept: list[int] = []
    for number in np.argsort(-variances / sizes, kind="stable").tolist():
        if variances.sum() - variances[kept].sum() <= TOLERATED_ERROR**2:
            break
        if sizes[[*kept, number]].sum() <= MOST_FP32_SHARE * sizes.sum():
            kept.append(number)
    return set(kept)
