"""Whether a model's numbers fit in fp16.

A CPU runs an fp16 graph in fp32 between its casts, and so would not show an overflow. PyTorch is watched instead.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

from spscore.engine.batching import pad
from spscore.engine.sequences import Tokens
from spscore.errors import InputError
from spscore_export.architectures.description import Description, Layer
from spscore_export.int8.observing import Calls, recording
from spscore_export.network import Network

LIMIT = float(np.finfo(np.float16).max)
HEADROOM = 8
WATCHED_TEXTS = 4


def refuse_overflow(network: Network, texts: Sequence[Tokens], pad_id: int) -> None:
    """For a traced graph, in which only the layers' products are in fp16."""
    _refuse(network, _watched(network, texts, pad_id), [])


def fitted_to_fp16(network: Network, parts: Description, texts: Sequence[Tokens], pad_id: int) -> Description:
    """Return `parts` with each gated block shrunk as far as it needs. Refuse a model with other large values."""
    calls, layers = _watched(network, texts, pad_id), []
    scores = [_scores(layer, parts.heads, calls) for layer in parts.layers]
    for layer in parts.layers:
        if parts.final_norm and layer.gated and layer.down.bias is None:
            excess = _peak(calls.pop(layer.down)[0]) * HEADROOM / LIMIT
            layers.append(replace(layer, shrinkage=2 ** math.ceil(math.log2(max(1, excess)))))
        else:
            layers.append(layer)
    _refuse(network, calls, scores)
    return replace(parts, layers=tuple(layers))


def _watched(network: Network, texts: Sequence[Tokens], pad_id: int) -> Calls:
    with recording([module for module in network.modules() if isinstance(module, torch.nn.Linear | Conv1D)]) as calls:
        network.logits(pad(texts[:WATCHED_TEXTS], pad_id))
    return calls


def _refuse(network: Network, calls: Calls, scores: Sequence[torch.Tensor]) -> None:
    seen = (tensor for layer_calls in calls.values() for call in layer_calls for tensor in call)
    if (peak := _peak([*network.parameters(), *seen, *scores])) * HEADROOM > LIMIT:
        raise InputError(f"Its weights or activations reach {peak:,.0f}, too near fp16's limit of {LIMIT:,.0f}.")


def _peak(tensors: Iterable[torch.Tensor]) -> float:
    return max(float(tensor.detach().abs().max()) for tensor in tensors)


def _scores(layer: Layer, heads: int, calls: Calls) -> torch.Tensor:
    all_three = torch.cat([calls[linear][0][1] for linear in layer.projections], dim=-1)
    query, key, _ = all_three.unflatten(-1, (3, heads, -1)).unbind(2)
    scores: torch.Tensor = torch.einsum("bihd,bjhd->bhij", query, key) * query.shape[-1] ** -0.5
    return scores
