"""The further forms that a model's graphs can take, by route."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from torch import nn
from transformers.pytorch_utils import Conv1D

from spscore.engine.batching import pad
from spscore.engine.sequences import Tokens
from spscore.errors import InputError
from spscore_export.architectures.description import Description
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.arithmetic import Fp16, Int8
from spscore_export.graphs.cuda import cuda_layout
from spscore_export.graphs.lowered import in_fp16, in_int8
from spscore_export.graphs.pair import GraphPair
from spscore_export.graphs.tuned import UnpaddedGraph, tuned_graphs
from spscore_export.int8.choice import Candidate
from spscore_export.int8.observing import recording
from spscore_export.int8.quantised import Quantised
from spscore_export.overflow import fitted_to_fp16, refuse_overflow

NO_PRODUCTS = "None of its layers is a plain matrix product over its tokens."


@dataclass(frozen=True)
class TunedForms:
    parts: Description
    checkpoint: Checkpoint
    max_length: int

    def products(self, texts: Sequence[Tokens]) -> list[Candidate]:
        """Return the products that may be rounded to 8 bits."""
        return list(self._products())

    def int8(self, quantised: Mapping[nn.Linear, Quantised]) -> GraphPair:
        return tuned_graphs(self.parts, "int8", partial(Int8, quantised=quantised), UnpaddedGraph)

    def for_cuda(self) -> GraphPair | None:
        return tuned_graphs(self.parts, layout=cuda_layout(self.max_length))

    def fp16(self, texts: Sequence[Tokens]) -> GraphPair:
        parts = fitted_to_fp16(self.checkpoint, self.parts, texts)
        return tuned_graphs(parts, "fp16", Fp16, cuda_layout(self.max_length))

    def _products(self) -> Iterator[Candidate]:
        """What a classifier's last layer computes for one token only is not worth rounding."""
        for layer in self.parts.layers:
            is_whole = self.parts.needs_every_token(layer)
            if is_whole or layer.positions is not None:
                yield Candidate(layer.projections)
            if is_whole:
                yield from (Candidate((layer.mix,)), Candidate((layer.up,)), Candidate((layer.down,), not layer.gated))


@dataclass(frozen=True)
class TracedForms:
    pair: GraphPair
    """The fp32 graphs, with their weights still in memory."""
    checkpoint: Checkpoint

    def products(self, texts: Sequence[Tokens]) -> list[Candidate]:
        """Return the products that may be rounded to 8 bits: the layers that are called on tokens alone."""
        batch = pad([texts[0]] * 2, self.checkpoint.pad_id)
        with recording(list(self._layers.values())) as calls:
            self.checkpoint.network.logits(batch)
        shape = batch["input_ids"].shape
        layers = [layer for layer in self._layers.values() if {x.shape[:-1] for x, _ in calls[layer]} == {shape}]
        if not layers:
            raise InputError(NO_PRODUCTS)
        return [Candidate((layer,), after_activation=None) for layer in layers]

    def int8(self, quantised: Mapping[nn.Linear, Quantised]) -> GraphPair:
        return in_int8(self.pair, self._layers, quantised)

    def for_cuda(self) -> GraphPair | None:
        return None

    def fp16(self, texts: Sequence[Tokens]) -> GraphPair:
        if not self._layers:
            raise InputError(NO_PRODUCTS)
        refuse_overflow(self.checkpoint, texts)
        return in_fp16(self.pair, self._layers)

    @cached_property
    def _layers(self) -> dict[str, nn.Linear]:
        """The layers below the head by the names of their weights, which the traced graph keeps."""
        network = self.checkpoint.network
        below_head = set(network.model.base_model.modules())
        modules = ((name, module) for name, module in network.named_modules() if module in below_head)
        return {f"{name}.weight": module for name, module in modules if type(module) in (nn.Linear, Conv1D)}


Forms = TunedForms | TracedForms
