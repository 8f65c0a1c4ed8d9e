"""Running a bundle's graphs over token sequences."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.engine.batching import (
    GRADIENT_INPUT,
    MOST_TOKENS,
    ROWS_INPUT,
    aligned_for_cuda,
    plan_batches,
    require_length_for_cuda,
)
from spscore.engine.failures import load_failure, run_failure
from spscore.engine.gpu_memory import Session, release_unused, upload
from spscore.engine.keys import KEY_INPUT, dropout_keys
from spscore.engine.sequences import TOKEN_INPUTS, Sequences, Tokens, real_places
from spscore.engine.sessions import available_cores, gpu_number, open_session
from spscore.engine.streams import Job, Streams
from spscore.store.bundle import Bundle, Graph

if TYPE_CHECKING:
    import onnxruntime as ort

    from spscore.engine.rewrites.loading import Rewritten
    from spscore.engine.rewrites.shared_weights import SharedWeights

RunBatch = Callable[[dict[str, Any]], list[Any]]
"""Takes the padded inputs and, with dropout, `KEY_INPUT` and `ROWS_INPUT`. Returns the graph's outputs, and then any
values that are saved for a backward pass, which stay on the device."""

CPU_BATCH_TOKENS, CUDA_BATCH_TOKENS = 512, 16384
CUDA_DROPOUT_BATCH_TOKENS = 65536
"""A dropout batch launches more kernels than a plain one, and its repeated rows leave little padding."""
CUDA_STREAMS = 2
"""While one batch runs on the GPU, another is padded and launched."""
UNPADDED_PASSES = 10
OnTokens = Callable[[int], None]


class LoadedGraphs:
    def __init__(
        self, bundle: Bundle, device: str, tf32: bool, streams: int, threads: int, prepack: bool = True
    ) -> None:
        """`streams` batches may run at once on a GPU. A batch on a CPU takes `threads`."""
        self._bundle, self._device, self._tf32, self._streams, self._threads = bundle, device, tf32, streams, threads
        self._prepack = prepack
        self._loaded: dict[tuple[Graph, bool, tuple[str, ...]], RunBatch] = {}
        self._shared: SharedWeights | None = None
        self._lock = threading.Lock()

    def get(self, graph: Graph, states: bool = False, saved: tuple[str, ...] = ()) -> RunBatch:
        with self._lock:
            if (graph, states, saved) not in self._loaded:
                try:
                    self._loaded[graph, states, saved] = self._load(graph, states, saved)
                except Exception as error:  # ONNX Runtime's errors share no base class.
                    raise load_failure(error, self._bundle, graph, self._device) from error
            return self._loaded[graph, states, saved]

    @cached_property
    def scores_per_token_pair(self) -> int | None:
        """The manifest's number. Where it has none, the heads that the graph's operators or recorded shapes show."""
        if self._bundle.manifest.scores_per_token_pair:
            return self._bundle.manifest.scores_per_token_pair
        import onnx_ir as ir

        precision = self._bundle.manifest.held_precisions[0]
        nodes = ir.load(self._bundle.path / self._bundle.graph(precision, for_cuda=True).file).graph
        named = [node.attributes.get_int("num_heads") for node in nodes]
        shapes = [node.outputs[0].shape for node in nodes if node.op_type == "Softmax"]
        recorded = [shape[1] for shape in shapes if shape is not None and shape.rank() == 4]
        return max((heads for heads in (*named, *recorded) if isinstance(heads, int)), default=None)

    def _load(self, graph: Graph, states: bool, saved: tuple[str, ...]) -> RunBatch:
        folder, gpu = self._bundle.path, gpu_number(self._device)
        if gpu is None and not states and not saved:
            return _on_cpu(open_session(folder / graph.file, threads=self._threads, prepack=self._prepack))
        # These import onnx_ir, which a plain run on a CPU need not wait for.
        from spscore.engine.rewrites.loading import rewritten
        from spscore.engine.rewrites.shared_weights import SharedWeights

        if gpu is not None:
            self._shared = self._shared or SharedWeights(partial(upload, gpu))
        loaded = rewritten(folder / graph.file, self._bundle.manifest.route == "tuned", states, self._shared, saved)
        if gpu is None:
            return _on_cpu(open_session(loaded.model, threads=self._threads, weights=folder, prepack=self._prepack))
        sessions = [open_session(loaded.model, self._device, 1, folder, self._tf32) for _ in range(self._streams)]
        return _on_gpu(sessions, loaded, gpu, len(saved))


def _on_cpu(session: "ort.InferenceSession") -> RunBatch:
    names = [value.name for value in session.get_inputs()]

    def run(inputs: dict[str, Any]) -> list[Any]:
        rows = inputs.get(ROWS_INPUT, slice(None))
        return list(
            session.run(None, {name: inputs[name] if name == KEY_INPUT else inputs[name][rows] for name in names})
        )

    return run


def _on_gpu(sessions: list["ort.InferenceSession"], graph: "Rewritten", gpu: int, saved: int) -> RunBatch:
    idle = SimpleQueue["ort.InferenceSession"]()
    for session in sessions:
        idle.put(session)

    def run(inputs: dict[str, Any]) -> list[Any]:
        feed, session = graph.feed(inputs), idle.get()
        try:
            if saved:
                return Session(session, gpu, {})(feed, to_host=len(session.get_outputs()) - saved)
            return list(session.run(None, feed))
        finally:
            idle.put(session)

    return run


@dataclass(frozen=True)
class Outputs:
    """What a model gave. A head that scores every token has one entry per token where others have one per input."""

    logits: Floats32
    """Without dropout: [inputs, classes], [tokens, tags], or [tokens, 2] for a span's start and end."""
    samples: Floats32 | None = None
    """With dropout: [inputs, passes, classes], or [tokens, passes, 2]."""
    states: Floats32 | None = None
    """[inputs, vectors, width], or [tokens, vectors, width] for a tagger."""
    variances: Floats | None = None
    """[inputs, layers]: how much each layer's dropout makes a function of an input's logits vary, to first order."""


Gradient = Callable[[Ints, Outputs], Floats]
"""Takes the numbers of some inputs and their outputs. Returns the gradient of that function at their logits."""


@dataclass(frozen=True)
class _Work:
    """One graph to run over every sequence, once per pass. Item `i` is pass `i % passes` of sequence `i // passes`."""

    graph: Graph
    sequences: Sequences
    passes: int = 1
    keys: Ints | None = None
    states: bool = False
    backward: Graph | None = None
    gradient: Callable[[Ints, Floats32], Floats] | None = None

    @cached_property
    def saved(self) -> tuple[str, ...]:
        return _saved_for(self.backward)


def _saved_for(backward: Graph | None) -> tuple[str, ...]:
    """Return the names of the forward graph's values that a backward graph reads."""
    return tuple(name for name in backward.inputs if name not in (*TOKEN_INPUTS, GRADIENT_INPUT)) if backward else ()


class _Results(NamedTuple):
    """Those that the work does not ask for are empty."""

    places: Ints
    """Where each entry of `logits` belongs among those of all the batches."""
    logits: Floats32
    states: Floats32
    variances: Floats


class Engine:
    """Each sequence's output is the same, up to rounding, whatever else is run with it. Threads may share an engine."""

    cuda_streams = CUDA_STREAMS

    def __init__(
        self,
        bundle: Bundle,
        device: str = "cpu",
        precision: str = "fp32",
        threads: int | None = None,
        batch_tokens: int | None = None,
        single_examples: bool = False,
        cuda_graphs: bool | None = None,
        few_batches: bool = False,
    ) -> None:
        """`cuda_graphs` chooses the graphs that are laid out for CUDA. By default, the device decides.

        With `few_batches`, a CPU makes no packed copy of the fp32 weights, which would cost more time than it saves.
        """
        self.bundle, self.device, self.precision = bundle, device, precision
        cores, on_cpu = threads or available_cores(), device == "cpu"
        self._cuda_graphs = not on_cpu if cuda_graphs is None else cuda_graphs
        # A CPU runs one single-threaded batch per core, which spares the cores from waiting on each other.
        # One example makes too few batches for that, so each of its batches takes all the cores.
        self.streams = 1 if single_examples else cores if on_cpu else self.cuda_streams
        batch_tokens = batch_tokens and min(batch_tokens, MOST_TOKENS)
        self.budget = batch_tokens or (CPU_BATCH_TOKENS if on_cpu else CUDA_BATCH_TOKENS)
        self._dropout_budget = batch_tokens or (CPU_BATCH_TOKENS if on_cpu else CUDA_DROPOUT_BATCH_TOKENS)
        self._streams = Streams(None if single_examples else self.streams, partial(release_unused, gpu_number(device)))
        prepack = precision == "int8" or not few_batches
        self._graphs = LoadedGraphs(bundle, device, precision == "tf32", self.streams, cores // self.streams, prepack)

    def load(self, dropout: bool, states: bool = False, backward: bool = False) -> None:
        """Open the sessions now, and not at the first batch."""
        backward_graph = self.backward_graph() if backward else None
        self._graphs.get(self._graph(dropout=False), states, _saved_for(backward_graph))
        if backward_graph:
            self._graphs.get(backward_graph)
        if dropout:
            self._graphs.get(self._graph(dropout=True))

    def score(
        self,
        sequences: Sequences,
        passes: int = 0,
        seed: int = 0,
        states: bool = False,
        on_tokens: OnTokens | None = None,
        gradient: Gradient | None = None,
    ) -> Outputs:
        """Run the model once without dropout, and `passes` times with it. `on_tokens` is told of each batch done.

        With `gradient`, each batch without dropout is followed by its backward pass.
        """
        samples = self.samples(sequences, passes, seed, on_tokens) if passes else None
        work = _Work(self._graph(dropout=False), sequences, states=states)
        if gradient:
            # Samples can make the prediction only where they belong to whole inputs.
            ensemble = samples if samples is not None and len(samples) == len(sequences) else None

            def at_logits(rows: Ints, logits: Floats32) -> Floats:
                return gradient(rows, Outputs(logits, None if ensemble is None else ensemble[rows]))

            work = replace(work, backward=self.backward_graph(), gradient=at_logits)
        outputs = self._run(work, on_tokens)
        return replace(outputs, logits=outputs.logits[:, 0], samples=samples)

    def logits_of(self, tokens: Tokens) -> Floats32:
        """Run a classifier on one input. A CPU needs no batch to be planned for it."""
        if self.device != "cpu":
            return np.asarray(self.score(Sequences.of([tokens])).logits[0])
        graph, arrays = self._graph(dropout=False), (tokens.ids, tokens.types, np.ones_like(tokens.ids))
        run, inputs = self._graphs.get(graph), {name: one[None] for name, one in zip(TOKEN_INPUTS, arrays, strict=True)}
        try:
            return np.asarray(run(inputs)[0][0])
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise run_failure(self.bundle, graph, self.device, error, len(tokens)) from error

    def samples(self, sequences: Sequences, passes: int, seed: int, on_tokens: OnTokens | None = None) -> Floats32:
        """Run the dropout passes alone, and return what `Outputs.samples` would hold."""
        keys = dropout_keys(sequences, seed, passes).reshape(len(sequences) * passes, -1)
        return self._run(_Work(self._graph(dropout=True), sequences, passes, keys), on_tokens).logits

    def backward_graph(self) -> Graph:
        """Return the backward pass of the graph that this engine runs, or refuse a bundle that has none."""
        return self.bundle.backward_graph(self._graph(dropout=False))

    def _graph(self, dropout: bool) -> Graph:
        return self.bundle.graph(self.precision, dropout, self._cuda_graphs)

    def _run(self, work: _Work, on_tokens: OnTokens | None) -> Outputs:
        """The logits are [inputs or tokens, passes, outputs]."""
        lengths = np.repeat(work.sequences.lengths, work.passes)
        if self.device != "cpu":
            require_length_for_cuda(int(lengths.max()), self._graphs.scores_per_token_pair)
        self._graphs.get(work.graph, work.states, work.saved)
        budget = self._dropout_budget if work.graph.batching == "any" and work.graph.dropout else self.budget
        budget = budget if work.graph.batching in ("any", "one_sample") else 1
        padded = lengths
        if self._cuda_graphs and work.graph.padded:
            padded = aligned_for_cuda(lengths, self.bundle.manifest.max_length)
        batches = list(plan_batches(padded, self._kinds(work, lengths), budget))
        failure = partial(run_failure, self.bundle, work.graph, self.device)
        results = []
        for items, result in self._streams.run(Job(partial(self._run_batch, work, padded), padded, failure), batches):
            results.append(result)
            if on_tokens:
                on_tokens(int(lengths[items].sum()))
        places, logits, states, variances = (np.concatenate(parts) for parts in zip(*results, strict=True))
        items = np.concatenate(batches)
        return Outputs(
            _in_order(logits, places).reshape(-1, work.passes, logits.shape[-1]),
            states=_in_order(states, places if len(states) == len(places) else items) if work.states else None,
            variances=_in_order(variances, items) if work.backward else None,
        )

    def _run_batch(self, work: _Work, padded_lengths: Ints, items: Ints) -> _Results:
        rows, numbers = np.divmod(items, work.passes)
        lengths, padded_length = work.sequences.lengths[rows], int(padded_lengths[items].max())
        distinct, repeats = (rows, rows) if work.keys is None else np.unique(rows, return_inverse=True)
        inputs = work.sequences.take(distinct).padded(self.bundle.manifest.pad_id, padded_length)
        if work.keys is not None:
            inputs |= {KEY_INPUT: work.keys[items], ROWS_INPUT: repeats}
        outputs = self._graphs.get(work.graph, work.states, work.saved)(inputs)
        saved = {name: outputs.pop() for name in reversed(work.saved)}
        states = outputs.pop() if work.states else np.empty(0, np.float32)
        places, logits = items, outputs[0] if len(outputs) == 1 else np.stack(outputs, -1)
        real = real_places(lengths, padded_length) if logits.ndim == 3 else None
        if real is not None:
            places = work.sequences.tokens_of(rows) * work.passes + np.repeat(numbers, lengths)
            # `compress` is ten times as fast as a mask for rows as short as a token's logits.
            logits = logits.reshape(real.size, -1).compress(real.ravel(), axis=0)
            states = states[real] if states.ndim == 4 else states
        if not (work.backward and work.gradient):
            return _Results(places, logits, states, np.empty(0))
        # Logits that are not finite are refused later, with their row's line.
        gradient = work.gradient(rows, np.nan_to_num(logits, posinf=0, neginf=0))
        return _Results(places, logits, states, self._variances(work.backward, inputs | saved, gradient, real))

    def _variances(self, backward: Graph, inputs: dict[str, Any], gradient: Floats, real: Bools | None) -> Floats:
        """Run a backward pass. `real` marks the batch's real tokens, if `gradient` has an entry for each."""
        if real is not None:
            by_token, gradient = gradient, np.zeros((*real.shape, gradient.shape[-1]))
            gradient[real] = by_token
        # Each input's gradient is scaled to a largest entry of 1, so that a small one does not vanish in fp16.
        scales = np.abs(gradient).max(axis=tuple(range(1, gradient.ndim)), keepdims=True)
        if not scales.any():
            return np.zeros((len(gradient), self.bundle.manifest.backward_layers))
        scaled = (gradient / np.where(scales > 0, scales, 1)).astype(np.float32)
        (variances,) = self._graphs.get(backward)(inputs | {GRADIENT_INPUT: scaled})
        return np.asarray(variances * np.square(scales).reshape(-1, 1))

    def _kinds(self, work: _Work, lengths: Ints) -> Ints:
        """Return a number for each item. Only items with equal numbers may share a batch."""
        graph, sequences = work.graph, work.sequences
        kinds = np.arange(len(lengths)) % (work.passes if graph.batching == "one_sample" else 1)
        # Enough samples of one input fill a CPU's batch by themselves.
        if not graph.padded or (self.device == "cpu" and graph.batching == "any" and work.passes >= UNPADDED_PASSES):
            kinds = kinds * (int(lengths.max()) + 1) + lengths
        if (pooled_id := self.bundle.manifest.pooled_id) is None:
            return kinds
        counts = np.add.reduceat(sequences.ids == pooled_id, sequences.offsets[:-1], dtype=np.int64)
        return np.asarray(kinds * (int(counts.max()) + 1) + np.repeat(counts, work.passes))


def _in_order(values: NDArray[Any], places: Ints) -> NDArray[Any]:
    # NumPy moves a short row five times as fast if it sees the row as one item.
    rows = values.reshape(len(values), -1).view(f"V{values[0].nbytes}")[:, 0]
    ordered = np.empty_like(rows)
    ordered[places] = rows
    return ordered.view(values.dtype).reshape(values.shape)
