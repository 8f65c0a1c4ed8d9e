"""Which of a model's matrix products go to 8 bits: all but those whose rounding would move its answers most."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from spscore.arrays import Floats, Floats32, Ints
from spscore.engine.batching import pad, plan_batches
from spscore.engine.sequences import Tokens
from spscore_export.architectures.description import Description
from spscore_export.graphs.arithmetic import joined
from spscore_export.int8.quantised import Quantised, quantise
from spscore_export.network import Network

TOLERATED_ERROR = 0.1
"""The error allowed in the gap between the two best logits, as a root mean square over rows."""
MOST_FP32_SHARE = 0.25
BATCH_TOKENS = 512


@dataclass(frozen=True)
class Product:
    linears: tuple[nn.Linear, ...]
    after_activation: bool = False

    @property
    def size(self) -> int:
        return sum(linear.weight.numel() for linear in self.linears)


@dataclass(frozen=True)
class Observed:
    """One product over some texts. Each array has a row for every real token."""

    inputs: Floats32
    outputs: Floats32
    gradients: Floats32
    """The gradients of the gap between the two best logits of the token's text."""


def products_of(parts: Description) -> Iterator[Product]:
    """A classifier's last layer runs for one token only, and is not worth rounding."""
    for layer in parts.layers if parts.head_reads_every_token else parts.layers[:-1]:
        yield Product((layer.query, layer.key, layer.value))
        yield from (Product((layer.mix,)), Product((layer.up,)), Product((layer.down,), after_activation=True))


def choose(network: Network, parts: Description, texts: Sequence[Tokens], pad_id: int) -> dict[nn.Linear, Quantised]:
    """Return the quantised form of each product that is to be rounded, keyed by its first layer."""
    products = list(products_of(parts))
    if not products:
        return {}
    observed, owners = _observe(network, products, texts, pad_id)
    quantised, variances = [], []
    for product, seen in zip(products, observed, strict=True):
        layer = quantise(*joined(product.linears), seen.inputs, product.after_activation)
        # To first order, rounding moves a text's gap by its error times the gradient, summed over the tokens.
        moved = np.bincount(owners, ((layer(seen.inputs) - seen.outputs) * seen.gradients).sum(axis=1))
        quantised.append(layer)
        variances.append(float((moved**2).mean()))
    kept = _kept_in_fp32(np.array(variances), np.array([product.size for product in products]))
    return {
        product.linears[0]: layer
        for i, (product, layer) in enumerate(zip(products, quantised, strict=True))
        if i not in kept
    }


def _kept_in_fp32(variances: Floats, sizes: Ints) -> set[int]:
    """Keep the products with the most error for their size, until the rest are tolerable or the share is used up."""
    kept: list[int] = []
    for number in np.argsort(-variances / sizes, kind="stable").tolist():
        if variances.sum() - variances[kept].sum() <= TOLERATED_ERROR**2:
            break
        if sizes[[*kept, number]].sum() <= MOST_FP32_SHARE * sizes.sum():
            kept.append(number)
    return set(kept)


def _observe(
    network: Network, products: Sequence[Product], texts: Sequence[Tokens], pad_id: int
) -> tuple[Iterator[Observed], Ints]:
    """Run the texts, and return what each product saw, and the number of each token's text."""
    linears = [linear for product in products for linear in product.linears]
    calls: dict[nn.Module, tuple[torch.Tensor, torch.Tensor]] = {}
    batches, owners, lengths = [], [], np.array([len(tokens) for tokens in texts])
    with ExitStack() as hooks, torch.enable_grad():
        for linear in linears:
            hooks.enter_context(linear.register_forward_hook(lambda layer, x, y: calls.update({layer: (x[0], y)})))
        for members in plan_batches(lengths, np.zeros_like(lengths), BATCH_TOKENS):
            feed = {name: torch.from_numpy(a) for name, a in pad([texts[i] for i in members], pad_id).items()}
            real = feed["attention_mask"] > 0
            outputs = network.eval().requires_grad_()(*(feed[name] for name in network.input_names))
            gaps = [_gap(logits.masked_fill(~real, -torch.inf) if len(outputs) > 1 else logits) for logits in outputs]
            gaps = [_token_gaps(outputs[0], real)] if outputs[0].ndim == 3 else gaps
            gradients = torch.autograd.grad(gaps, [calls[linear][1] for linear in linears])
            batches.append(
                {
                    linear: [tensor.detach()[real].numpy() for tensor in (*calls[linear], gradient)]
                    for linear, gradient in zip(linears, gradients, strict=True)
                }
            )
            owners.append(np.repeat(members, lengths[members]))

    def gathered(linears: Sequence[nn.Linear], which: int) -> Floats32:
        return np.block([[batch[linear][which] for linear in linears] for batch in batches])

    # One product at a time, so that only one is ever held twice.
    observed = (Observed(gathered(p.linears[:1], 0), gathered(p.linears, 1), gathered(p.linears, 2)) for p in products)
    return observed, np.concatenate(owners)


def _gap(logits: torch.Tensor) -> torch.Tensor:
    """Return the gap between the two best logits, summed over the batch. With one logit, return its sum."""
    best = logits.topk(min(2, logits.shape[-1])).values
    return best[..., 0].sum() - best[..., 1:].sum()


def _token_gaps(logits: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
    """Add up a tagger's gaps with random signs, scaled so that a text's sum varies as much as one token's gap."""
    best = logits.topk(2).values
    signs = 2 * torch.randint(2, real.shape, generator=torch.Generator().manual_seed(0)) - 1
    return ((best[..., 0] - best[..., 1]) * signs * real / real.sum(dim=1, keepdim=True).sqrt()).sum()
