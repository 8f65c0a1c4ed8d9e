"""Which matrix products go to 8 bits: they are watched over some texts, and the sensitive ones stay in fp32."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from spscore.arrays import Floats, Floats32, Ints
from spscore.engine.batching import pad, plan_batches
from spscore.engine.sequences import Tokens
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.arithmetic import joined
from spscore_export.int8.quantised import Quantised, Quantiser, is_activation_output

BATCH_TOKENS = 512

Calls = dict[nn.Module, list[tuple[torch.Tensor, torch.Tensor]]]
"""The input and the output of each call of each layer."""

TOLERATED_ERROR = 0.1
"""The error allowed in the gap between the two best logits, as a root mean square over rows."""
WORTHWHILE_VARIANCE = TOLERATED_ERROR**2 / 20
"""The least variance that a product's outlying channels must remove, to pay for the passes that they cost."""
MOST_FP32_SHARE = 0.25


@dataclass(frozen=True)
class Observed:
    """Some layers that share an input. Each array has a row for every real token, in every call of the layers."""

    inputs: Floats32
    gradients: Floats32
    """At the layers' outputs, the gradients of the gap between the two best logits of the token's text."""
    effects: Floats32
    """Each token's outputs times their gradients, summed."""
    owners: Ints
    """The number of the token's text."""


@contextmanager
def recording(layers: Sequence[nn.Module]) -> Iterator[Calls]:
    calls: Calls = defaultdict(list)

    def record(layer: nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
        calls[layer].append((inputs[0], output))
        # The model may go on to change its copy in place.
        return output.clone()

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        yield calls


def padded_batches(checkpoint: Checkpoint, texts: Sequence[Tokens]) -> Iterator[tuple[dict[str, Ints], Ints]]:
    """Yield each batch's inputs, and the numbers of its texts."""
    lengths = np.array([len(tokens) for tokens in texts])
    kinds = np.zeros_like(lengths)
    if checkpoint.pooled_id is not None:
        # BART refuses a batch whose texts differ in their number of end tokens, as a single text and a pair do.
        kinds = np.array([np.count_nonzero(tokens.ids == checkpoint.pooled_id) for tokens in texts])
    for members in plan_batches(lengths, kinds, BATCH_TOKENS):
        yield pad([texts[i] for i in members], checkpoint.pad_id), members


def observe(
    checkpoint: Checkpoint, groups: Sequence[Sequence[nn.Linear]], texts: Sequence[Tokens]
) -> Iterator[Observed]:
    """Run the texts, and yield what each group of layers saw."""
    linears, lengths = [linear for group in groups for linear in group], np.array([len(tokens) for tokens in texts])
    seen: dict[nn.Module, list[Observed]] = defaultdict(list)
    sharing = {linear for group in groups for linear in group[1:]}
    network = checkpoint.network
    for batch, members in padded_batches(checkpoint, texts):
        feed = {name: torch.from_numpy(array) for name, array in batch.items()}
        real, owners = feed["attention_mask"] > 0, np.repeat(members, lengths[members])
        is_real = real.numpy()
        with recording(linears) as calls, torch.enable_grad():
            outputs = network.eval().requires_grad_()(*(feed[name] for name in network.input_names))
            # DeBERTa also calls its projections for its table of distances.
            on_tokens = [(linear, x, y) for linear in linears for x, y in calls[linear] if x.shape[:-1] == real.shape]
            gradients = torch.autograd.grad(_gaps(outputs, real), [y for *_, y in on_tokens], materialize_grads=True)
        for (linear, x, y), gradient in zip(on_tokens, gradients, strict=True):
            inputs = np.empty(0, np.float32) if linear in sharing else x.detach().numpy()[is_real]
            effects = np.vecdot(y.detach().numpy(), gradient.numpy())[is_real]
            seen[linear].append(Observed(inputs, gradient.numpy()[is_real], effects, owners))
    for group in groups:
        parts = [seen.pop(linear) for linear in group]
        yield Observed(
            np.vstack([call.inputs for call in parts[0]]),
            np.hstack([np.vstack([call.gradients for call in calls_seen]) for calls_seen in parts]),
            np.sum([np.concatenate([call.effects for call in calls_seen]) for calls_seen in parts], axis=0),
            np.concatenate([call.owners for call in parts[0]]),
        )


def _gaps(outputs: Sequence[torch.Tensor], real: torch.Tensor) -> list[torch.Tensor]:
    if outputs[0].ndim == 3:
        return [_token_gaps(outputs[0], real)]
    return [_gap(logits.masked_fill(~real, -torch.inf) if len(outputs) > 1 else logits) for logits in outputs]


def _gap(logits: torch.Tensor) -> torch.Tensor:
    """Return the gap between the two best logits, summed over the batch. With one logit, return its sum."""
    best = logits.topk(min(2, logits.shape[-1])).values
    return best[..., 0].sum() - best[..., 1:].sum()


def _token_gaps(logits: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
    """Add up a tagger's gaps with random signs, scaled so that a text's sum varies as much as one token's gap."""
    best = logits.topk(2).values
    signs = 2 * torch.randint(2, real.shape, generator=torch.Generator().manual_seed(0)) - 1
    return ((best[..., 0] - best[..., 1]) * signs * real / real.sum(dim=1, keepdim=True).sqrt()).sum()


@dataclass(frozen=True)
class Candidate:
    """A matrix product that may be rounded: one layer, or several that share their input."""

    linears: tuple[nn.Linear, ...]
    after_activation: bool | None = False
    """Whether its input is an activation function's output. With None, that is judged from the input's values."""

    @property
    def size(self) -> int:
        return sum(linear.weight.numel() for linear in self.linears)


Form = tuple[Quantised, float]
"""A product in 8 bits, and the variance of the error that it causes."""


def rounded_forms(
    checkpoint: Checkpoint, products: Sequence[Candidate], texts: Sequence[Tokens], workers: Executor
) -> Iterator[Form]:
    """Run the texts through the model now, and leave the rounding of each product to the workers."""
    observed = observe(checkpoint, [product.linears for product in products], texts) if products else ()
    return workers.map(_best_form, products, observed)


def choose(products: Sequence[Candidate], forms: Sequence[Form]) -> dict[nn.Linear, Quantised]:
    """Return the quantised form of each product that is to be rounded, keyed by its first layer."""
    kept = _kept_in_fp32(np.array([variance for _, variance in forms]), np.array([one.size for one in products]))
    return {product.linears[0]: forms[i][0] for i, product in enumerate(products) if i not in kept}


def _best_form(product: Candidate, seen: Observed) -> Form:
    """Outlying channels stay in fp32 only where that pays."""
    (weight, bias), given = joined(product.linears), product.after_activation
    quantiser = Quantiser(weight, bias, seen.inputs, is_activation_output(seen.inputs) if given is None else given)

    def with_outliers(outliers: Ints | None) -> Form:
        layer = quantiser.quantised(outliers)
        # To first order, rounding moves a text's gap by its error times the gradient, summed over the tokens.
        moved = np.bincount(seen.owners, np.vecdot(layer(seen.inputs), seen.gradients) - seen.effects)
        return layer, float((moved**2).mean())

    layer, variance = with_outliers(None)
    if variance > WORTHWHILE_VARIANCE and len(outliers := quantiser.outlying_channels()):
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
