"""What a route makes, and how it is saved."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes import common as passes

from spscore.store.bundle import Batching, Graph
from spscore_export.graphs.masks import Site

WEIGHTS = "weights.bin"
INLINE_BYTES = 1024
"""Shape inference must be able to read small constants, so they stay in the graph."""


@dataclass(frozen=True)
class GraphPair:
    """A model without dropout and, where it has any, with keyed masks."""

    route: str
    plain: ir.Model
    dropout: ir.Model | None = None
    sites: tuple[Site, ...] = ()

    def save(self, folder: Path) -> tuple[Graph, ...]:
        """Writes the graphs and one file of weights for both, which also lifts protobuf's 2 GB limit."""
        models = {Graph("model.onnx"): self.plain}
        if self.dropout is not None:
            models[Graph("dropout.onnx", dropout=True, batching=self._batching)] = self.dropout
        for model in models.values():
            passes.RemoveUnusedNodesPass()(model)
            # The exporter's notes hold stack traces, whose paths would make the model hash differ by machine.
            passes.ClearMetadataAndDocStringPass()(model)
        _share_weights(list(models.values()), folder)
        for graph, model in models.items():
            ir.save(model, folder / graph.file)
        return tuple(models)

    @property
    def _batching(self) -> Batching:
        needs = {site.batching for site in self.sites}
        return "one_row" if "one_row" in needs else "one_sample" if "one_sample" in needs else "any"


def _share_weights(models: list[ir.Model], folder: Path) -> None:
    places: dict[bytes, int] = {}
    with (folder / WEIGHTS).open("wb") as file:
        for value in (value for model in models for value in model.graph.initializers.values()):
            tensor = value.const_value
            if tensor is None or tensor.nbytes <= INLINE_BYTES:
                continue
            content = tensor.tobytes()
            digest = hashlib.sha256(content).digest()
            if digest not in places:
                # ONNX Runtime maps the file, and its kernels want aligned weights.
                file.write(bytes(-file.tell() % 64))
                places[digest] = file.tell()
                file.write(content)
            value.const_value = ir.ExternalTensor(
                WEIGHTS,
                places[digest],
                len(content),
                tensor.dtype,
                shape=ir.Shape(tensor.shape.numpy()),
                name=str(value.name),
                base_dir=folder,
            )
