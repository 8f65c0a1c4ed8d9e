"""A bundle's backward graphs: saving them, and proving each against PyTorch's autograd."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch

from spscore.arrays import Floats, Floats32, Ints
from spscore.engine.batching import pad
from spscore.engine.engine import Engine, Outputs
from spscore.engine.sequences import Sequences, Tokens
from spscore.errors import first_line
from spscore.store.bundle import Bundle, Graph, Manifest, backward_files_of
from spscore.store.hashes import file_hash
from spscore_export.architectures.description import Description, RelativePositions
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.backward.writer import assumed_rate
from spscore_export.graphs.pair import GraphPair, Places, save_models
from spscore_export.proof import short_probes

TOLERANCE = 0.01
"""In fp32, the relative error that any input's standard deviation from any layer may have."""
ROUNDED_TOLERANCE = 0.25
"""In a lower precision, the relative error that half of them may have. Rounding moves the gradients themselves."""


class BackwardGraphs:
    """A backward graph that fails its proof is left out, with the reason. The bundle's other graphs are still kept."""

    def __init__(self, bundle: Bundle, checkpoint: Checkpoint, parts: Description | None) -> None:
        self._bundle, self._checkpoint, self._parts = bundle, checkpoint, parts
        self._graphs: dict[Graph, Graph] = {}

    def add(self, pair: GraphPair, forward: Graph, places: Places) -> None:
        """Save the pair's backward graph, if it has one. Its weights are those in `places`, and a few small ones."""
        if pair.backward is not None:
            graph, prefix = Graph(f"backward-{forward.file}", pair.precision, padded=pair.padded), _prefix(forward)
            (self._graphs[forward],) = save_models({graph: pair.backward}, self._bundle.path, dict(places), prefix)

    def proved(self, manifest: Manifest) -> Manifest:
        """Return the manifest with those of the graphs that pass."""
        if self._parts is None or (proof := manifest.proof) is None:
            return manifest
        checkpoint, folder, sequences = self._checkpoint, self._bundle.path, short_probes(self._bundle)
        runs = [autograd_variances(checkpoint, self._parts, sequences[row]) for row in range(len(sequences))]
        gradients, expected = [gradient for gradient, _ in runs], np.stack([variances for _, variances in runs])
        manifest = replace(manifest, backward_layers=expected.shape[1])
        graphs, files, missing, errors = {}, dict[str, str](), {}, []
        for forward, backward in self._graphs.items():
            paths = [folder / name for name in backward_files_of(backward)]
            if forward in manifest.all_graphs:
                trial = Bundle(folder, replace(manifest, backward_graphs={forward.file: backward}))
                try:
                    errors.append(_checked_error(trial, forward, sequences, gradients, expected))
                except Exception as error:  # ONNX Runtime's errors share no base class.
                    missing[forward.file] = f"It failed its proof: {first_line(error)}"
                else:
                    graphs[forward.file] = backward
                    files |= {path.name: file_hash(path) for path in paths}
                    continue
            for path in paths:
                path.unlink()
        proof = replace(proof, backward_error=errors[0] if manifest.graphs[0].file in graphs else None)
        return replace(
            manifest, proof=proof, backward_graphs=graphs, backward_files=files, missing_backward_graphs=missing
        )


def _prefix(forward: Graph) -> str:
    return f"backward-{forward.file.removesuffix('model.onnx')}"


def _checked_error(
    bundle: Bundle, forward: Graph, sequences: Sequences, gradients: Sequence[Floats32], expected: Floats
) -> float:
    def gradient(rows: Ints, _: Outputs) -> Floats:
        return np.vstack([gradients[row] for row in rows]).astype(np.float64)

    engine = Engine(bundle, precision=forward.precision, cuda_graphs=forward in bundle.manifest.cuda_graphs)
    variances = engine.score(sequences, gradient=gradient).variances
    assert variances is not None
    # A layer that adds next to nothing is held to a share of the whole, and not of itself.
    scales = np.sqrt(np.maximum(expected, 1e-4 * expected.sum(axis=1, keepdims=True)) + 1e-30)
    errors, is_exact = np.abs(np.sqrt(variances) - np.sqrt(expected)) / scales, forward.precision == "fp32"
    error = float(errors.max() if is_exact else np.median(errors))
    if not error <= (TOLERANCE if is_exact else ROUNDED_TOLERANCE):
        raise ArithmeticError(f"its standard deviations differ from those of PyTorch's autograd by {error:.1%}.")
    return error


def autograd_variances(checkpoint: Checkpoint, parts: Description, tokens: Tokens) -> tuple[Floats32, Floats]:
    """Return a seeded random gradient at one input's logits, and the variance that each layer then causes.

    The sites are the calls that PyTorch itself makes. Each multiplies by a mask of ones, whose gradient is the site's
    gradient times its input.
    """
    network, layers, assumed = checkpoint.network, parts.layers, assumed_rate(parts)
    begun: set[int] = set()
    sites: list[tuple[int, float, torch.Tensor]] = []

    def dropout(x: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
        # The sites before the first layer are not counted. Nor is DeBERTa's table of distances, which a batch shares.
        positions = layers[0].positions
        if not begun or (isinstance(positions, RelativePositions) and x.shape == positions.table.shape):
            return x
        sites.append((max(begun), assumed or p, mask := torch.ones_like(x, requires_grad=True)))
        return x * mask

    with ExitStack() as hooks, patch("torch.nn.functional.dropout", dropout), torch.enable_grad():
        for number, layer in enumerate(layers):
            hooks.enter_context(layer.projections[0].register_forward_hook(lambda *_, n=number: begun.add(n)))
        inputs = pad([tokens], checkpoint.pad_id)
        outputs = network.train()(*(torch.from_numpy(inputs[name]) for name in network.input_names))
        logits = (outputs[0] if len(outputs) == 1 else torch.stack(outputs, -1))[0]
        gradient = torch.randn(logits.shape, generator=torch.Generator().manual_seed(len(tokens)))
        effects = torch.autograd.grad(logits, [mask for *_, mask in sites], gradient)
    variances = np.zeros(len(layers))
    for (number, rate, _), effect in zip(sites, effects, strict=True):
        variances[number] += float(effect.double().square().sum()) * rate / (1 - rate)
    return gradient.numpy(), variances
