"""The precisions that an export was asked for, and cutting a proved bundle down to them."""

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
        """Remove the fp32 graphs unless they are wanted, with the weights that only they read."""
        if "fp32" in self:
            return bundle.manifest
        manifest, folder = bundle.manifest.without_fp32(), bundle.path
        for name in bundle.manifest.files_for(None).keys() - manifest.files_for(None).keys():
            (folder / name).unlink()
        _keep_weights_of(folder, (graph.file for graph in (*manifest.all_graphs, *manifest.backward_graphs.values())))

        def hashed(names: Iterable[str]) -> dict[str, str]:
            return {name: file_hash(folder / name) for name in names}

        return replace(
            manifest,
            files=hashed(manifest.files),
            precisions={name: replace(lower, files=hashed(lower.files)) for name, lower in manifest.precisions.items()},
            backward_files=hashed(manifest.backward_files),
        )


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
