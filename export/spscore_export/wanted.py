"""The precisions that an export was asked for, and cutting a proved bundle down to them."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import onnx_ir as ir

from spscore.errors import InputError
from spscore.store.bundle import WEIGHTS, Bundle, Manifest
from spscore.store.hashes import file_hash
from spscore_export.graphs.pair import append_weight


@dataclass(frozen=True)
class Wanted:
    source: str
    named: tuple[str, ...] = ()
    """With none, each precision that can be made is wanted, and none is required."""

    def __contains__(self, precision: str) -> bool:
        return not self.named or precision in self.named

    def require_none_of(self, missing: Mapping[str, str]) -> None:
        """Refuse the export if a named precision is among those that cannot be made, which come with their reasons."""
        for precision in self.named:
            if precision in missing:
                raise InputError(
                    f"{self.source}: gets no {precision} graph, so nothing was exported.\n{missing[precision]}\n"
                    f"Take {precision} out of --precision, or leave out the flag to get all that can be made."
                )

    def trimmed(self, bundle: Bundle) -> Manifest:
        """Remove the files of graphs that failed. Unless fp32 is wanted, remove it too, with its layers' weights."""
        manifest, folder = bundle.manifest if "fp32" in self else bundle.manifest.without_fp32(), bundle.path
        for name in {path.name for path in folder.iterdir()} - manifest.files_for(None).keys():
            (folder / name).unlink()
        if "fp32" in self:
            return manifest
        files = [graph.file for graph in (*manifest.all_graphs, *manifest.backward_graphs.values())]
        proved = _checksums(folder, files)
        _keep_weights_of(folder, files)
        if _checksums(folder, files) != proved:
            raise RuntimeError("the weights that were kept are not those that were proved")

        def hashed(names: Iterable[str]) -> dict[str, str]:
            return {name: file_hash(folder / name) for name in names}

        return replace(
            manifest,
            files=hashed(manifest.files),
            precisions={name: replace(lower, files=hashed(lower.files)) for name, lower in manifest.precisions.items()},
            backward_files=hashed(manifest.backward_files),
        )


def _checksums(folder: Path, graph_files: Iterable[str]) -> list[int]:
    """Return a checksum of each fp32 weight as each graph reads it from the disk."""
    graphs = (graph for name in graph_files for graph in ir.load(folder / name).graphs())
    tensors = (value.const_value for graph in graphs for value in graph.initializers.values())
    stored = (tensor for tensor in tensors if isinstance(tensor, ir.ExternalTensor) and tensor.location == WEIGHTS)
    return [zlib.crc32(tensor.tobytes()) for tensor in stored]


def _keep_weights_of(folder: Path, graph_files: Iterable[str]) -> None:
    """Write the fp32 weights anew with only those that these graphs read. Nothing in a graph changes but offsets."""
    whole = (folder / WEIGHTS).rename(folder / f"whole-{WEIGHTS}")
    moved: dict[int, int] = {}
    with whole.open("rb") as earlier, (folder / WEIGHTS).open("wb") as kept:
        for name in graph_files:
            model = ir.load(folder / name)
            for value in (value for graph in model.graphs() for value in graph.initializers.values()):
                tensor = value.const_value
                if not isinstance(tensor, ir.ExternalTensor) or tensor.location != WEIGHTS:
                    continue
                if (offset := tensor.offset or 0) not in moved:
                    earlier.seek(offset)
                    moved[offset] = append_weight(kept, earlier.read(tensor.nbytes))
                value.const_value = ir.ExternalTensor(
                    WEIGHTS, moved[offset], tensor.nbytes, tensor.dtype, shape=tensor.shape, name=str(value.name)
                )
            ir.save(model, folder / name)
    whole.unlink()
