"""A proved bundle's further graphs: fp32 laid out for CUDA, int8 and fp16, and how well they agree with fp32."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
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
from spscore_export.architectures.description import Description
from spscore_export.backward import BackwardGraphs
from spscore_export.checkpoint import Checkpoint
from spscore_export.fp16 import Peaks
from spscore_export.graphs.arithmetic import Fp16, Int8
from spscore_export.graphs.cuda import cuda_layout
from spscore_export.graphs.lowered import in_fp16, in_int8
from spscore_export.graphs.pair import GraphPair, Places
from spscore_export.graphs.tuned import UnpaddedGraph, tuned_graphs
from spscore_export.int8.choice import Candidate, choose, recording, rounded_forms
from spscore_export.int8.quantised import Quantised
from spscore_export.proof import prove_cuda_graphs
from spscore_export.sample import Sample, compared_inputs, observed_inputs
from spscore_export.wanted import Wanted

NO_PRODUCTS = "None of its layers is a plain matrix product over its tokens."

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

    def peaks(self) -> Peaks:
        return Peaks(self.checkpoint, self.parts)

    def fp16(self, peaks: Peaks) -> GraphPair:
        return tuned_graphs(peaks.fitted_parts(), "fp16", Fp16, cuda_layout(self.max_length))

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

    def peaks(self) -> Peaks:
        return Peaks(self.checkpoint)

    def fp16(self, peaks: Peaks) -> GraphPair:
        if not self._layers:
            raise InputError(NO_PRODUCTS)
        peaks.refuse_overflow()
        return in_fp16(self.pair, self._layers)

    @cached_property
    def _layers(self) -> dict[str, nn.Linear]:
        """The layers below the head by the names of their weights, which the traced graph keeps."""
        network = self.checkpoint.network
        below_head = set(network.model.base_model.modules())
        modules = ((name, module) for name, module in network.named_modules() if module in below_head)
        return {f"{name}.weight": module for name, module in modules if type(module) in (nn.Linear, Conv1D)}


Forms = TunedForms | TracedForms


@dataclass
class Proved:
    """What the proof of the fp32 graphs leaves for the further graphs to use."""

    engine: Engine
    places: Places
    workers: Executor

    def take_engine(self) -> Engine:
        """Give up the engine whose sessions are open, so that their copies of the weights go when its user is done."""
        opened, self.engine = self.engine, Engine(self.engine.bundle)
        return opened


def with_further_graphs(
    bundle: Bundle, checkpoint: Checkpoint, forms: Forms | None, proved: Proved, sample: Sample | None, wanted: Wanted
) -> Manifest:
    """Write the graphs into the bundle's folder. A precision that cannot be made is left out, with the reason.

    This thread runs PyTorch, while the workers write and check each graph as soon as they have what it needs. The
    files of a graph that fails its check stay in the folder, unlisted.
    """
    if forms is None:
        return replace(bundle.manifest, missing_precisions=OF_WRAPPED)
    workers, lower_precisions = proved.workers, [name for name in ("int8", "fp16") if name in wanted]
    if lower_precisions:
        log.info("making the %s graphs", " and ".join(lower_precisions))
    further = _FurtherGraphs(bundle, checkpoint, forms, proved, sample, wanted)
    backward_checks = workers.submit(further.add_fp32_backward) if "fp32" in wanted else None
    observed, peaks = observed_inputs(bundle, checkpoint, sample) if lower_precisions else [], forms.peaks()
    made: dict[str, Future[LowerPrecision]] = {}
    missing: dict[str, str] = {}
    if "int8" in wanted:
        with _optional("int8", missing), peaks.watching() if "fp16" in wanted else nullcontext():
            rounded = _int8(checkpoint, forms, observed, workers)
            made["int8"] = workers.submit(lambda: further.lower_precision(*rounded()))
    if "fp16" in wanted:
        with _optional("fp16", missing):
            peaks.run(observed)
            # A sample may lack the texts on which the model's values are largest, such as those with punctuation.
            peaks.run(observed_inputs(bundle, checkpoint, None) if sample else [])
            made["fp16"] = workers.submit(further.fp16, peaks)

    manifest = bundle.manifest
    with _optional("fp16", missing):
        manifest = further.with_cuda_graphs()
    for name, future in made.items():
        with _optional(name, missing):
            manifest = replace(manifest, precisions=manifest.precisions | {name: future.result()})
    wanted.require_none_of(missing)
    if backward_checks:
        backward_checks.result()
    return further.backward.listed_in(replace(manifest, missing_precisions=missing))


@dataclass(frozen=True)
class _Saved:
    pair: GraphPair
    graphs: tuple[Graph, ...]
    files: dict[str, str]
    places: Places


class _FurtherGraphs:
    """Saving and checking each further pair of graphs. No method runs the PyTorch model, so any thread may call it."""

    def __init__(
        self,
        bundle: Bundle,
        checkpoint: Checkpoint,
        forms: Forms,
        proved: Proved,
        sample: Sample | None,
        wanted: Wanted,
    ) -> None:
        """Set the workers to what needs nothing more of PyTorch, and meanwhile run its backward passes."""
        self._bundle, self._checkpoint, self._forms, self._proved = bundle, checkpoint, forms, proved
        self._sample, self._wanted = sample, wanted
        exact = proved.take_engine()
        self._cuda = proved.workers.submit(self._for_cuda, exact)
        self._rows = compared_inputs(bundle, checkpoint, sample) if "int8" in wanted or "fp16" in wanted else []
        self._expected = proved.workers.submit(self._logits_of, exact)
        self.backward = BackwardGraphs(bundle, checkpoint, forms.parts if isinstance(forms, TunedForms) else None)

    def with_cuda_graphs(self) -> Manifest:
        """Wait for the fp32 graphs for CUDA, and raise the error that they failed with, if they did."""
        return self._listing(self._cuda.result())

    def add_fp32_backward(self) -> None:
        if self._rows:
            # PyTorch is busy too, so opening these sessions beside those for CUDA would only take more memory.
            wait([self._cuda])
        manifest = self._bundle.manifest
        self.backward.add(manifest, self._forms.pair, manifest.graphs[0], self._proved.places)
        if not self._cuda.exception() and (cuda := self._cuda.result()):
            self.backward.add(self._listing(cuda), cuda.pair, cuda.graphs[0], cuda.places)

    def fp16(self, peaks: Peaks) -> LowerPrecision:
        # A tuned model's fp16 graphs have the layout for CUDA, so they are made only once that is proved.
        self._cuda.result()
        return self.lower_precision(self._forms.fp16(peaks))

    def lower_precision(self, pair: GraphPair, fp32_share: float = 0) -> LowerPrecision:
        saved, sample = self._save(pair, pair.precision), self._sample
        lower = LowerPrecision(saved.graphs, saved.files, Agreement(0, 0, 1, 1), fp32_share)
        trial = replace(self._bundle.manifest, precisions={pair.precision: lower})
        agreement = self._measured(
            Engine(Bundle(self._bundle.path, trial), precision=pair.precision, few_batches=True), pair
        )
        self.backward.add(trial, pair, saved.graphs[0], saved.places)
        return replace(lower, agreement=agreement, sample=sample.name if sample else None)

    def _measured(self, engine: Engine, pair: GraphPair) -> Agreement:
        """Return a lower precision's agreement with fp32. Refuse a traced graph that is too far from it."""
        agreement = _agreement(self._logits_of(engine), self._expected.result(), self._checkpoint.head.sigmoids)
        if agreement.is_poor and pair.route == "traced" and pair.precision == "int8":
            remedy = "" if self._sample else " With --sample FILE it is made from your own texts, and may be."
            raise InputError(
                f"It was not faithful: it moved {agreement.mean_change:.1%} of a row's probability.{remedy}"
            )
        if pair.route == "traced" and pair.dropout:
            _check_dropout(engine, self._proved.engine, Sequences.of(self._rows[0]))
        return agreement

    def _for_cuda(self, exact: Engine) -> _Saved | None:
        if not ("fp32" in self._wanted or "fp16" in self._wanted) or (pair := self._forms.for_cuda()) is None:
            return None
        saved = self._save(pair, "cuda")
        prove_cuda_graphs(Bundle(self._bundle.path, self._listing(saved)), self._checkpoint, exact)
        return saved

    def _listing(self, cuda: _Saved | None) -> Manifest:
        manifest = self._bundle.manifest
        return replace(manifest, cuda_graphs=cuda.graphs, cuda_files=cuda.files) if cuda else manifest

    def _logits_of(self, engine: Engine) -> list[Floats32]:
        """Return each compared row's logits, with the candidates of each softmax on the last axis."""
        if not self._rows:
            return []
        compared = Sequences.of([tokens for row in self._rows for tokens in row])
        by_input = iter(compared.split(engine.score(compared).logits))
        by_row = (np.concatenate(list(islice(by_input, len(row)))) for row in self._rows)
        return [logits.T if self._checkpoint.head.finds_spans else logits for logits in by_row]

    def _save(self, pair: GraphPair, name: str) -> _Saved:
        folder, places = self._bundle.path, dict(self._proved.places)
        graphs = pair.save(folder, places, f"{name}-")
        return _Saved(pair, graphs, {path.name: file_hash(path) for path in sorted(folder.glob(f"{name}-*"))}, places)


@contextmanager
def _optional(precision: str, reasons: dict[str, str]) -> Iterator[None]:
    """Whatever torch or ONNX Runtime raises, the proved fp32 graphs are worth keeping."""
    try:
        yield
    except Exception as error:
        reasons[precision] = str(error) if isinstance(error, InputError) else f"Making it failed: {first_line(error)}"


def _int8(
    checkpoint: Checkpoint, forms: Forms, texts: Sequence[Tokens], workers: Executor
) -> Callable[[], tuple[GraphPair, float]]:
    """Watch the model and start the rounding. The result waits for the graphs, and their products' share in fp32."""
    products = forms.products(texts)
    candidates = rounded_forms(checkpoint, products, texts, workers)

    def finished() -> tuple[GraphPair, float]:
        quantised = choose(products, list(candidates))
        kept = sum(product.size for product in products if product.linears[0] not in quantised)
        return forms.int8(quantised), kept / (sum(product.size for product in products) or 1)

    return finished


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
