"""A proved bundle's further graphs: fp32 laid out for CUDA, int8 and fp16, and how well they agree with fp32."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from spscore.arrays import Floats32
from spscore.engine.batching import pad
from spscore.engine.engine import Engine
from spscore.engine.sequences import Sequences, Tokens
from spscore.errors import InputError, first_line
from spscore.store.bundle import Agreement, Bundle, Graph, LowerPrecision, Manifest
from spscore.store.hashes import file_hash
from spscore.tasks.probabilities import sigmoid_pairs, softmax
from spscore_export.architectures.description import Description, Layer
from spscore_export.backward import BackwardGraphs
from spscore_export.checkpoint import Checkpoint, Network
from spscore_export.graphs.arithmetic import Fp16, Int8
from spscore_export.graphs.cuda import cuda_layout
from spscore_export.graphs.lowered import in_fp16, in_int8
from spscore_export.graphs.pair import GraphPair, Places
from spscore_export.graphs.tuned import UnpaddedGraph, tuned_graphs
from spscore_export.int8.choice import Calls, Candidate, choose, padded_batches, recording
from spscore_export.int8.quantised import Quantised
from spscore_export.proof import prove_cuda_graphs
from spscore_export.sample import Sample, compared_inputs, observed_inputs
from spscore_export.wanted import Wanted

NO_PRODUCTS = "None of its layers is a plain matrix product over its tokens."

LIMIT = float(np.finfo(np.float16).max)
HEADROOM = 8
Peaks = dict[torch.nn.Module, float]
log = logging.getLogger("spscore.export")
CHECKED_PASSES = 8
WRAPPED = "It wraps an optimum export, which is left as it is. Export the original checkpoint instead."
OF_WRAPPED = dict.fromkeys(("int8", "fp16"), WRAPPED)


@dataclass(frozen=True)
class TunedForms:
    pair: GraphPair
    """The fp32 graphs."""
    parts: Description
    checkpoint: Checkpoint
    max_length: int

    def products(self, texts: Sequence[Tokens]) -> list[Candidate]:
        """Return the products that may be rounded to 8 bits."""
        return list(self._products())

    def int8(self, quantised: Mapping[nn.Linear, Quantised]) -> GraphPair:
        arithmetic = partial(Int8, quantised=quantised, by_blocks=self.parts.first_token_linears)
        return tuned_graphs(self.parts, "int8", arithmetic, UnpaddedGraph)

    def for_cuda(self) -> GraphPair | None:
        return tuned_graphs(self.parts, layout=cuda_layout(self.max_length))

    def fp16(self, texts: Sequence[Tokens]) -> GraphPair:
        parts = fitted_to_fp16(self.checkpoint, self.parts, texts)
        return tuned_graphs(parts, "fp16", Fp16, cuda_layout(self.max_length))

    def _products(self) -> Iterator[Candidate]:
        """What a classifier's last layer computes for one token only is rounded by blocks, and needs no choice."""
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


def refuse_overflow(checkpoint: Checkpoint, texts: Sequence[Tokens]) -> None:
    """For a traced graph, in which only the layers' products are in fp16.

    Refuse a model whose numbers do not fit in fp16.

    A CPU runs an fp16 graph in fp32 between its casts, and so would not show an overflow. PyTorch is watched instead.
    """
    _refuse(checkpoint.network, _peaks(checkpoint, texts))


def fitted_to_fp16(checkpoint: Checkpoint, parts: Description, texts: Sequence[Tokens]) -> Description:
    """Return `parts` with each gated block shrunk as far as it needs. Refuse a model with other large values."""
    peaks, layers = _peaks(checkpoint, texts, parts), []
    for layer in parts.layers:
        if parts.final_norm and layer.gated and layer.down.bias is None:
            excess = peaks.pop(layer.down) * HEADROOM / LIMIT
            layers.append(replace(layer, shrinkage=2 ** math.ceil(math.log2(max(1, excess)))))
        else:
            layers.append(layer)
    _refuse(checkpoint.network, peaks)
    return replace(parts, layers=tuple(layers))


def _peaks(checkpoint: Checkpoint, texts: Sequence[Tokens], parts: Description | None = None) -> Peaks:
    """Return the largest input or output of each linear layer. With `parts`, attention's scores count as queries."""
    network = checkpoint.network
    linears = [module for module in network.modules() if isinstance(module, torch.nn.Linear | Conv1D)]
    peaks: Peaks = defaultdict(float)
    for batch, _ in padded_batches(checkpoint, texts):
        with recording(linears) as calls:
            network.logits(batch)
        seen = {linear: [tensor for call in own for tensor in call] for linear, own in calls.items()}
        if parts:
            for layer in parts.layers:
                seen[layer.projections[0]].append(_scores(layer, parts.heads, calls))
        peaks |= {linear: max(peaks[linear], _peak(tensors)) for linear, tensors in seen.items()}
    return peaks


def _refuse(network: Network, peaks: Peaks) -> None:
    if (peak := max(_peak(network.parameters()), *peaks.values())) * HEADROOM > LIMIT:
        raise InputError(f"Its weights or activations reach {peak:,.0f}, too near fp16's limit of {LIMIT:,.0f}.")


def _peak(tensors: Iterable[torch.Tensor]) -> float:
    return max(float(tensor.detach().abs().max()) for tensor in tensors)


def _scores(layer: Layer, heads: int, calls: Calls) -> torch.Tensor:
    all_three = torch.cat([calls[linear][0][1] for linear in layer.projections], dim=-1)
    query, key, _ = all_three.unflatten(-1, (3, heads, -1)).unbind(2)
    scores: torch.Tensor = torch.einsum("bihd,bjhd->bhij", query, key) * query.shape[-1] ** -0.5
    return scores


def with_further_graphs(
    bundle: Bundle, checkpoint: Checkpoint, forms: Forms | None, places: Places, sample: Sample | None, wanted: Wanted
) -> Manifest:
    """Write the graphs into the bundle's folder. A precision that cannot be made is left out, with the reason."""
    if forms is None:
        return replace(bundle.manifest, missing_precisions=OF_WRAPPED)
    if lower_precisions := [name for name in ("int8", "fp16") if name in wanted]:
        log.info("making the %s graphs", " and ".join(lower_precisions))
    observed, rows = observed_inputs(bundle, checkpoint, sample), compared_inputs(bundle, checkpoint, sample)
    compared = Sequences.of([tokens for row in rows for tokens in row])

    def logits_of(engine: Engine) -> list[Floats32]:
        """Return each row's logits, with the candidates of each softmax on the last axis."""
        by_input = iter(compared.split(engine.score(compared).logits))
        by_row = (np.concatenate(list(islice(by_input, len(row)))) for row in rows)
        return [logits.T if checkpoint.head.finds_spans else logits for logits in by_row]

    exact = Engine(bundle)
    expected, manifest = logits_of(exact) if lower_precisions else [], bundle.manifest
    missing: dict[str, str] = {}

    backward = BackwardGraphs(bundle, checkpoint, forms.parts if isinstance(forms, TunedForms) else None)
    if "fp32" in wanted:
        backward.add(forms.pair, manifest.graphs[0], places)

    def save(pair: GraphPair, name: str) -> tuple[tuple[Graph, ...], dict[str, str]]:
        graphs = pair.save(bundle.path, own_places := dict(places), f"{name}-")
        if pair.precision in wanted:
            backward.add(pair, graphs[0], own_places)
        return graphs, {path.name: file_hash(path) for path in sorted(bundle.path.glob(f"{name}-*"))}

    def add_precision(pair: GraphPair, fp32_share: float = 0) -> Manifest:
        lower = LowerPrecision(*save(pair, pair.precision), Agreement(0, 0, 1, 1), fp32_share)
        trial = Bundle(bundle.path, replace(manifest, precisions={pair.precision: lower}))
        engine = Engine(trial, precision=pair.precision)
        agreement = _agreement(logits_of(engine), expected, checkpoint.head.sigmoids)
        lower = replace(lower, agreement=agreement, sample=sample.name if sample else None)
        if lower.agreement.is_poor and pair.route == "traced" and pair.precision == "int8":
            remedy = "" if sample else " With --sample FILE it is made from your own texts, and may be."
            raise InputError(
                f"It was not faithful: it moved {agreement.mean_change:.1%} of a row's probability.{remedy}"
            )
        if pair.route == "traced" and pair.dropout:
            _check_dropout(engine, exact, Sequences.of(rows[0]))
        return replace(manifest, precisions=manifest.precisions | {pair.precision: lower})

    with _optional(bundle.path, "int8", missing):
        if "int8" in wanted:
            manifest = add_precision(*_int8(checkpoint, forms, observed))
    wanted.require_none_of(missing)
    with _optional(bundle.path, "fp16", missing):
        # A tuned model's fp16 graphs have this layout too, so they are made only once it is proved.
        if ("fp32" in wanted or "fp16" in wanted) and (for_cuda := forms.for_cuda()):
            with _removed_on_failure(bundle.path, "cuda"):
                graphs, files = save(for_cuda, "cuda")
                trial = replace(manifest, cuda_graphs=graphs, cuda_files=files)
                prove_cuda_graphs(Bundle(bundle.path, trial), checkpoint)
            manifest = trial
        if "fp16" in wanted:
            # A sample may lack the texts on which the model's values are largest, such as those with punctuation.
            built_in = observed_inputs(bundle, checkpoint, None) if sample else []
            manifest = add_precision(forms.fp16([*observed, *built_in]))
    wanted.require_none_of(missing)
    return backward.proved(replace(manifest, missing_precisions=missing))


@contextmanager
def _optional(folder: Path, precision: str, reasons: dict[str, str]) -> Iterator[None]:
    """Whatever torch or ONNX Runtime raises, the proved fp32 graphs are worth keeping."""
    try:
        with _removed_on_failure(folder, precision):
            yield
    except Exception as error:
        reasons[precision] = str(error) if isinstance(error, InputError) else f"Making it failed: {first_line(error)}"


@contextmanager
def _removed_on_failure(folder: Path, name: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        for path in folder.glob(f"{name}-*"):
            path.unlink()
        raise


def _int8(checkpoint: Checkpoint, forms: Forms, texts: Sequence[Tokens]) -> tuple[GraphPair, float]:
    """Return the graphs, and the share of their products that stay in fp32."""
    products = forms.products(texts)
    quantised = choose(checkpoint, products, texts)
    kept = sum(product.size for product in products if product.linears[0] not in quantised)
    return forms.int8(quantised), kept / (sum(product.size for product in products) or 1)


def _check_dropout(lower: Engine, exact: Engine, inputs: Sequences) -> None:
    """A traced dropout graph is rewritten apart from the plain one. Its passes must still vary as fp32's do."""
    got, expected = (engine.samples(inputs, CHECKED_PASSES, seed=0) for engine in (lower, exact))
    got, expected = (samples - samples.mean(axis=1, keepdims=True) for samples in (got, expected))
    if not np.abs(got - expected).mean() <= np.abs(expected).mean():
        raise InputError("Its dropout passes do not follow those of fp32.")


def _agreement(got: Sequence[Floats32], expected: Sequence[Floats32], sigmoids: bool) -> Agreement:
    probabilities = (map(sigmoid_pairs if sigmoids else softmax, side) for side in (got, expected))
    pairs = list(zip(*probabilities, strict=True))
    changes = np.nan_to_num([np.abs(a - b).sum(axis=-1).max() / 2 for a, b in pairs], nan=1)
    same = sum(np.array_equal(a.argmax(axis=-1), b.argmax(axis=-1)) for a, b in pairs)
    return Agreement(len(pairs), same, float(changes.mean()), float(changes.max()))
