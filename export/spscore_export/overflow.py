"""Whether a model's numbers fit in fp16.

A CPU runs an fp16 graph in fp32 between its casts, and so would not show an overflow. PyTorch is watched instead.
"""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch

from spscore.engine.batching import Tokens, pad
from spscore_export.network import Network

HEADROOM = 8
WATCHED_TEXTS = 4


def fp16_problem(network: Network, texts: Sequence[Tokens], pad_id: int) -> str | None:
    peaks = [float(parameter.detach().abs().max()) for parameter in network.parameters()]
    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, torch.nn.Linear | torch.nn.LayerNorm):
                hooks.enter_context(module.register_forward_hook(lambda _, __, y: peaks.append(float(y.abs().max()))))
        network.logits(pad(texts[:WATCHED_TEXTS], pad_id))
    limit = float(np.finfo(np.float16).max)
    if max(peaks) * HEADROOM <= limit:
        return None
    return f"Its weights or activations reach {max(peaks):,.0f}, too near fp16's limit of {limit:,.0f}."
