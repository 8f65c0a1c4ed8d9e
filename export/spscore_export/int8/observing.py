"""Watching a model's matrix products over some texts: their inputs, and how much each output bears on the answer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from spscore.arrays import Floats32, Ints
from spscore.engine.batching import pad, plan_batches
from spscore.engine.sequences import Tokens
from spscore_export.checkpoint import Checkpoint

BATCH_TOKENS = 512

Calls = dict[nn.Module, list[tuple[torch.Tensor, torch.Tensor]]]
"""The input and the output of each call of each layer."""


@dataclass(frozen=True)
class Observed:
    """Some layers that share an input. Each array has a row for every real token, in every call of the layers."""

    inputs: Floats32
    gradients: Floats32
    """At the layers' outputs, the gradients of the gap between the two best logits of the token's text."""
    owners: Ints
    """The number of the token's text."""


@contextmanager
def recording(layers: Sequence[nn.Module]) -> Iterator[Calls]:
    calls: Calls = defaultdict(list)
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda called, x, y: calls[called].append((x[0], y))))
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
        with recording(linears) as calls, torch.enable_grad():
            outputs = network.eval().requires_grad_()(*(feed[name] for name in network.input_names))
            # DeBERTa also calls its projections for its table of distances.
            on_tokens = [(linear, x, y) for linear in linears for x, y in calls[linear] if x.shape[:-1] == real.shape]
            gradients = torch.autograd.grad(_gaps(outputs, real), [y for *_, y in on_tokens], materialize_grads=True)
        for (linear, x, _), gradient in zip(on_tokens, gradients, strict=True):
            inputs = np.empty(0, np.float32) if linear in sharing else x.detach()[real].numpy()
            seen[linear].append(Observed(inputs, gradient[real].numpy(), owners))
    for group in groups:
        parts = [seen.pop(linear) for linear in group]
        yield Observed(
            np.vstack([call.inputs for call in parts[0]]),
            np.hstack([np.vstack([call.gradients for call in calls_seen]) for calls_seen in parts]),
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
