"""Whether a model's numbers fit in fp16.

A CPU runs an fp16 graph in fp32 between its casts, and so would not show an overflow. PyTorch is watched instead.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

from spscore.engine.sequences import Tokens
from spscore.errors import InputError
from spscore_export.architectures.description import Description, Layer
from spscore_export.checkpoint import Checkpoint
from spscore_export.int8.observing import Calls, padded_batches, recording
from spscore_export.network import Network

LIMIT = float(np.finfo(np.float16).max)
HEADROOM = 8

Peaks = dict[torch.nn.Module, float]


def refuse_overflow(checkpoint: Checkpoint, texts: Sequence[Tokens]) -> None:
    """For a traced graph, in which only the layers' products are in fp16."""
    _refuse(checkpoint.network, _peaks(checkpoint, texts))


def fitted_to_fp16(checkpoint: Checkpoint, parts: Description, texts: Sequence[Tokens]) -> Description:
    """Return `parts` with each gated block shrunk as far as it needs. Refuse a model with other large values."""
    peaks, layers = _peaks(checkpoint, texts, parts), []
    for layer in parts.layers:
        if parts.final_norm and layer.gated and layer.down.bias is None:
            excess = peaks.pop(layer.down) * HEADROOM / LIMIT
            layers.append(replace(layer, shrinkage=2 ** math.ceil(math.log2(max(1, excess)))))
        else:
            layers.append(layer)
    _refuse(checkpoint.network, peaks)
    return replace(parts, layers=tuple(layers))


def _peaks(checkpoint: Checkpoint, texts: Sequence[Tokens], parts: Description | None = None) -> Peaks:
    """Return the largest input or output of each linear layer. With `parts`, attention's scores count as queries."""
    network = checkpoint.network
    linears = [module for module in network.modules() if isinstance(module, torch.nn.Linear | Conv1D)]
    peaks: Peaks = defaultdict(float)
    for batch, _ in padded_batches(checkpoint, texts):
        with recording(linears) as calls:
            network.logits(batch)
        seen = {linear: [tensor for call in own for tensor in call] for linear, own in calls.items()}
        if parts:
            for layer in parts.layers:
                seen[layer.projections[0]].append(_scores(layer, parts.heads, calls))
        peaks |= {linear: max(peaks[linear], _peak(tensors)) for linear, tensors in seen.items()}
    return peaks


def _refuse(network: Network, peaks: Peaks) -> None:
    if (peak := max(_peak(network.parameters()), *peaks.values())) * HEADROOM > LIMIT:
        raise InputError(f"Its weights or activations reach {peak:,.0f}, too near fp16's limit of {LIMIT:,.0f}.")


def _peak(tensors: Iterable[torch.Tensor]) -> float:
    return max(float(tensor.detach().abs().max()) for tensor in tensors)


def _scores(layer: Layer, heads: int, calls: Calls) -> torch.Tensor:
    all_three = torch.cat([calls[linear][0][1] for linear in layer.projections], dim=-1)
    query, key, _ = all_three.unflatten(-1, (3, heads, -1)).unbind(2)
    scores: torch.Tensor = torch.einsum("bihd,bjhd->bhij", query, key) * query.shape[-1] ** -0.5
    return scores
