"""Whether a model's numbers fit in fp16.

A CPU runs an fp16 graph in fp32 between its casts, and so would not show an overflow. PyTorch is watched instead.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from spscore.engine.sequences import Tokens
from spscore.errors import InputError
from spscore_export.architectures.description import Description, Layer
from spscore_export.checkpoint import Checkpoint
from spscore_export.int8.choice import Calls, padded_batches, recording

LIMIT = float(np.finfo(np.float16).max)
HEADROOM = 8


class Peaks:
    """The largest input or output of each linear layer. With `parts`, attention's scores count as queries."""

    def __init__(self, checkpoint: Checkpoint, parts: Description | None = None) -> None:
        self._checkpoint, self._parts = checkpoint, parts
        self._of_layers: dict[nn.Module, float] = defaultdict(float)
        self._batches: set[bytes] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Take in the passes that are made within this context, whatever they are for."""
        network = self._checkpoint.network
        linears = [module for module in network.modules() if isinstance(module, nn.Linear | Conv1D)]
        with recording(linears) as calls, network.register_forward_hook(lambda _, fed, __: self._add(fed[0], calls)):
            yield

    def run(self, texts: Sequence[Tokens]) -> None:
        """Take in a pass over each batch of the texts that has not been watched yet."""
        with self.watching():
            for batch, _ in padded_batches(self._checkpoint, texts):
                if batch["input_ids"].tobytes() not in self._batches:
                    self._checkpoint.network.logits(batch)

    def refuse_overflow(self) -> None:
        """For a traced graph, in which only the layers' products are in fp16."""
        self._refuse(self._of_layers.values())

    def fitted_parts(self) -> Description:
        """Return the parts with each gated block shrunk as far as it needs. Refuse a model with other large values."""
        parts, peaks, layers = self._parts, dict(self._of_layers), []
        assert parts is not None
        for layer in parts.layers:
            if parts.final_norm and layer.gated and layer.down.bias is None:
                excess = peaks.pop(layer.down) * HEADROOM / LIMIT
                layers.append(replace(layer, shrinkage=2 ** math.ceil(math.log2(max(1, excess)))))
            else:
                layers.append(layer)
        self._refuse(peaks.values())
        return replace(parts, layers=tuple(layers))

    @torch.no_grad()
    def _add(self, input_ids: torch.Tensor, calls: Calls) -> None:
        seen = {linear: [tensor for call in own for tensor in call] for linear, own in calls.items()}
        if parts := self._parts:
            for layer in parts.layers:
                seen[layer.projections[0]].append(_scores(layer, parts.heads, calls))
        for linear, tensors in seen.items():
            self._of_layers[linear] = max(self._of_layers[linear], _peak(tensors))
        self._batches.add(input_ids.numpy().tobytes())
        calls.clear()

    def _refuse(self, peaks: Iterable[float]) -> None:
        if (peak := max(_peak(self._checkpoint.network.parameters()), *peaks)) * HEADROOM > LIMIT:
            raise InputError(f"Its weights or activations reach {peak:,.0f}, too near fp16's limit of {LIMIT:,.0f}.")


def _peak(tensors: Iterable[torch.Tensor]) -> float:
    return max(abs(float(end)) for tensor in tensors for end in tensor.detach().aminmax())


def _scores(layer: Layer, heads: int, calls: Calls) -> torch.Tensor:
    all_three = torch.cat([calls[linear][0][1] for linear in layer.projections], dim=-1)
    query, key, _ = all_three.unflatten(-1, (3, heads, -1)).unbind(2)
    scores: torch.Tensor = torch.einsum("bihd,bjhd->bhij", query, key) * query.shape[-1] ** -0.5
    return scores
