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
from spscore_export.proof import SHORT_BATCH_TOKENS, short_probes

TOLERANCE = 0.01
"""In fp32, the relative error that any input's standard deviation from any layer may have."""
ROUNDED_TOLERANCE = 0.25
"""In a lower precision, the relative error that half of them may have. Rounding moves the gradients themselves."""


class BackwardGraphs:
    """A backward graph that fails its proof is left out, with the reason. The bundle's other graphs are still kept."""

    def __init__(self, bundle: Bundle, checkpoint: Checkpoint, parts: Description | None) -> None:
        """This runs PyTorch. Any thread may then call `add`."""
        self._folder, self._sequences = bundle.path, short_probes(bundle)
        rows = range(len(self._sequences))
        self._runs = [autograd_variances(checkpoint, parts, self._sequences[row]) for row in rows] if parts else []
        self._proved: dict[str, tuple[Graph, float]] = {}
        self._missing: dict[str, str] = {}

    def add(self, manifest: Manifest, pair: GraphPair, forward: Graph, places: Places) -> None:
        """Save and prove the pair's backward graph, if it has one. `manifest` must list `forward`.

        Its weights are those in `places`, and a few small ones.
        """
        if pair.backward is None:
            return
        graph = Graph(f"backward-{forward.file}", pair.precision, padded=pair.padded)
        (graph,) = save_models({graph: pair.backward}, self._folder, dict(places), _prefix(forward))
        gradients, variances = zip(*self._runs, strict=True)
        trial = replace(manifest, backward_graphs={forward.file: graph}, backward_layers=len(variances[0]))
        try:
            error = _checked_error(
                Bundle(self._folder, trial), forward, self._sequences, gradients, np.stack(variances)
            )
        except Exception as failure:  # ONNX Runtime's errors share no base class.
            self._missing[forward.file] = f"It failed its proof: {first_line(failure)}"
        else:
            self._proved[forward.file] = graph, error

    def listed_in(self, manifest: Manifest) -> Manifest:
        """Return the manifest with the graphs that passed, in an order that does not depend on which finished first."""
        if not self._runs or (proof := manifest.proof) is None:
            return manifest
        graphs = {name: self._proved[name][0] for name in sorted(self._proved)}
        names = [name for graph in graphs.values() for name in backward_files_of(graph)]
        _, error = self._proved.get(manifest.graphs[0].file, (None, None))
        return replace(
            manifest,
            proof=replace(proof, backward_error=error),
            backward_graphs=graphs,
            backward_layers=len(self._runs[0][1]),
            backward_files={name: file_hash(self._folder / name) for name in names},
            missing_backward_graphs=dict(sorted(self._missing.items())),
        )


def _prefix(forward: Graph) -> str:
    return f"backward-{forward.file.removesuffix('model.onnx')}"


def _checked_error(
    bundle: Bundle, forward: Graph, sequences: Sequences, gradients: Sequence[Floats32], expected: Floats
) -> float:
    def gradient(rows: Ints, _: Outputs) -> Floats:
        return np.vstack([gradients[row] for row in rows]).astype(np.float64)

    for_cuda = forward in bundle.manifest.cuda_graphs
    engine = Engine(
        bundle, precision=forward.precision, batch_tokens=SHORT_BATCH_TOKENS, cuda_graphs=for_cuda, few_batches=True
    )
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
