"""The pair of graphs that a route makes, with and without dropout, and how it is saved."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import onnx_ir as ir
from onnx_ir.passes import common as passes

from spscore.engine.rewrites.states import layer_outputs
from spscore.store.bundle import WEIGHTS, Batching, Graph
from spscore_export.graphs.masks import Site

NO_DROPOUT = "the model's dropout is 0, so every sample would be the same.\nExport it with --dropout 0.1."
INLINE_BYTES = 1024
"""Shape inference must be able to read small constants, so they stay in the graph."""

Places = dict[bytes, tuple[str, int]]
"""The file and offset of each tensor that has been saved, by its hash."""


@dataclass(frozen=True)
class GraphPair:
    """A model without dropout and, where it has any, with keyed masks."""

    route: str
    plain: ir.Model
    dropout: ir.Model | None = None
    sites: tuple[Site, ...] = ()
    precision: str = "fp32"
    padded: bool = True
    backward: ir.Model | None = None
    """The backward pass of `plain`. It is saved apart, so that no model hash covers it."""

    def copy(self) -> "GraphPair":
        """Return a pair that shares only its weights with this one. Saving a pair moves its own to a file."""
        return replace(self, plain=self.plain.clone(), dropout=self.dropout and self.dropout.clone())

    def save(self, folder: Path, places: Places, prefix: str = "") -> tuple[Graph, ...]:
        """Writes the graphs, and one file of the weights that are not yet in `places`.

        Weights outside the graphs can be shared, and are not under protobuf's 2 GB limit.
        """
        padded = self.padded
        states = self.route != "wrapped" and bool(layer_outputs(self.plain.graph, self.route == "tuned"))
        models = {Graph(f"{prefix}model.onnx", self.precision, hidden_states=states, padded=padded): self.plain}
        if self.dropout is not None:
            graph = Graph(f"{prefix}dropout.onnx", self.precision, dropout=True, batching=self._batching, padded=padded)
            models[graph] = self.dropout
        return save_models(models, folder, places, prefix)

    @property
    def _batching(self) -> Batching:
        needs = {site.batching for site in self.sites}
        return "one_row" if "one_row" in needs else "one_sample" if "one_sample" in needs else "any"


def save_models(models: Mapping[Graph, ir.Model], folder: Path, places: Places, prefix: str) -> tuple[Graph, ...]:
    """Write each model and their shared weights. Return the graphs with the names of their inputs and outputs."""
    for model in models.values():
        passes.RemoveUnusedNodesPass()(model)
        # The exporter's notes hold stack traces, whose paths would make the model hash differ by machine.
        passes.ClearMetadataAndDocStringPass()(model)
    _share_weights(list(models.values()), folder / f"{prefix}{WEIGHTS}", places)
    for graph, model in models.items():
        ir.save(model, folder / graph.file)
    return tuple(
        replace(graph, inputs=_names(model.graph.inputs), outputs=_names(model.graph.outputs))
        for graph, model in models.items()
    )


def _names(values: Iterable[ir.Value]) -> tuple[str, ...]:
    return tuple(str(value.name) for value in values)


def append_weight(file: BinaryIO, content: bytes) -> int:
    """Write a tensor at the end of a file of weights, and return its offset."""
    # ONNX Runtime maps the file, and its kernels want aligned weights.
    file.write(bytes(-file.tell() % 64))
    offset = file.tell()
    file.write(content)
    return offset


def _share_weights(models: list[ir.Model], path: Path, places: Places) -> None:
    with path.open("wb") as file:
        for value in (value for model in models for value in model.graph.initializers.values()):
            tensor = value.const_value
            if tensor is None or tensor.nbytes <= INLINE_BYTES:
                continue
            content = tensor.tobytes()
            digest = hashlib.sha256(content).digest()
            if digest not in places:
                places[digest] = path.name, append_weight(file, content)
            value.const_value = ir.ExternalTensor(
                *places[digest],
                len(content),
                tensor.dtype,
                shape=ir.Shape(tensor.shape.numpy()),
                name=str(value.name),
                base_dir=path.parent,
            )
