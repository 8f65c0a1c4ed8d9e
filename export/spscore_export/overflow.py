"""Whether a model's numbers fit in fp16.

A CPU runs an fp16 graph in fp32 between its casts, and so would not show an overflow. PyTorch is watched instead.
"""

from collections.abc import Sequence

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

from spscore.engine.batching import pad
from spscore.engine.sequences import Tokens
from spscore.errors import InputError
from spscore_export.architectures.description import Description, Layer
from spscore_export.int8.observing import Calls, recording
from spscore_export.network import Network

HEADROOM = 8
WATCHED_TEXTS = 4


def refuse_overflow(network: Network, parts: Description | None, texts: Sequence[Tokens], pad_id: int) -> None:
    """`parts` is None for a traced graph, whose attention stays in fp32."""
    layers = [module for module in network.modules() if isinstance(module, torch.nn.Linear | Conv1D)]
    with recording(layers) as calls:
        network.logits(pad(texts[:WATCHED_TEXTS], pad_id))
    values = [parameter.detach() for parameter in network.parameters()]
    values += [tensor for layer_calls in calls.values() for call in layer_calls for tensor in call]
    values += [_scores(layer, parts.heads, calls) for layer in parts.layers] if parts else []
    peak, limit = max(float(value.abs().max()) for value in values), float(np.finfo(np.float16).max)
    if peak * HEADROOM > limit:
        raise InputError(f"Its weights or activations reach {peak:,.0f}, too near fp16's limit of {limit:,.0f}.")


def _scores(layer: Layer, heads: int, calls: Calls) -> torch.Tensor:
    all_three = torch.cat([calls[linear][0][1] for linear in layer.projections], dim=-1)
    query, key, _ = all_three.unflatten(-1, (3, heads, -1)).unbind(2)
    scores: torch.Tensor = torch.einsum("bihd,bjhd->bhij", query, key) * query.shape[-1] ** -0.5
    return scores
