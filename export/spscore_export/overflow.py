"""Whether a model's numbers fit in fp16.

A CPU runs an fp16 graph in fp32 between its casts, and so would not show an overflow. PyTorch is watched instead.
"""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch

from spscore.engine.batching import pad
from spscore.engine.sequences import Tokens
from spscore.errors import InputError
from spscore_export.architectures.description import Description
from spscore_export.network import Network

HEADROOM = 8
WATCHED_TEXTS = 4


def refuse_overflow(network: Network, parts: Description, texts: Sequence[Tokens], pad_id: int) -> None:
    outputs: dict[torch.nn.Module, torch.Tensor] = {}
    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, torch.nn.Linear | torch.nn.LayerNorm):
                hooks.enter_context(module.register_forward_hook(lambda layer, _, y: outputs.update({layer: y})))
        network.logits(pad(texts[:WATCHED_TEXTS], pad_id))
    values = [*(parameter.detach() for parameter in network.parameters()), *outputs.values()]
    for layer in parts.layers:
        query, key = (outputs[linear].unflatten(-1, (parts.heads, -1)) for linear in (layer.query, layer.key))
        values.append(torch.einsum("bihd,bjhd->bhij", query, key) * query.shape[-1] ** -0.5)
    peak, limit = max(float(value.abs().max()) for value in values), float(np.finfo(np.float16).max)
    if peak * HEADROOM > limit:
        raise InputError(f"Its weights or activations reach {peak:,.0f}, too near fp16's limit of {limit:,.0f}.")
