"""A bundle's graphs, loaded on a device and run on one padded batch at a time."""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from queue import SimpleQueue
from typing import TYPE_CHECKING

import onnxruntime as ort

from spscore.arrays import Floats32, Ints
from spscore.engine.batching import ROWS_INPUT
from spscore.engine.failures import load_failure
from spscore.engine.gpu_memory import upload
from spscore.engine.keys import KEY_INPUT
from spscore.engine.sessions import gpu_number, open_session
from spscore.store.bundle import Bundle, Graph

if TYPE_CHECKING:
    from spscore.engine.rewrites.loading import Rewritten
    from spscore.engine.rewrites.shared_weights import SharedWeights

RunBatch = Callable[[dict[str, Ints]], list[Floats32]]
"""Takes the padded inputs and, with dropout, `KEY_INPUT` and `ROWS_INPUT`. Returns the graph's outputs."""


class LoadedGraphs:
    def __init__(self, bundle: Bundle, device: str, tf32: bool, streams: int, threads: int) -> None:
        """`streams` batches may run at once on a GPU. A batch on a CPU takes `threads`."""
        self._bundle, self._device, self._tf32, self._streams, self._threads = bundle, device, tf32, streams, threads
        self._loaded: dict[tuple[Graph, bool], RunBatch] = {}
        self._shared: SharedWeights | None = None
        self._lock = threading.Lock()

    def get(self, graph: Graph, states: bool) -> RunBatch:
        with self._lock:
            if (graph, states) not in self._loaded:
                try:
                    self._loaded[graph, states] = self._load(graph, states)
                except Exception as error:  # ONNX Runtime's errors share no base class.
                    raise load_failure(error, self._bundle, graph, self._device) from error
            return self._loaded[graph, states]

    @cached_property
    def scores_per_token_pair(self) -> int | None:
        """The manifest's number. Where it has none, the heads that the graph's operators or recorded shapes show."""
        if self._bundle.manifest.scores_per_token_pair:
            return self._bundle.manifest.scores_per_token_pair
        import onnx_ir as ir

        nodes = ir.load(self._bundle.path / self._bundle.graph("fp32", for_cuda=True).file).graph
        named = [node.attributes.get_int("num_heads") for node in nodes]
        shapes = [node.outputs[0].shape for node in nodes if node.op_type == "Softmax"]
        recorded = [shape[1] for shape in shapes if shape is not None and shape.rank() == 4]
        return max((heads for heads in (*named, *recorded) if isinstance(heads, int)), default=None)

    def _load(self, graph: Graph, states: bool) -> RunBatch:
        folder, gpu = self._bundle.path, gpu_number(self._device)
        if gpu is None and not states:
            return _on_cpu(open_session(folder / graph.file, threads=self._threads))
        # These import onnx_ir, which a plain run on a CPU need not wait for.
        from spscore.engine.rewrites.loading import rewritten
        from spscore.engine.rewrites.shared_weights import SharedWeights

        if gpu is not None:
            self._shared = self._shared or SharedWeights(partial(upload, gpu))
        loaded = rewritten(folder / graph.file, self._bundle.manifest.route == "tuned", states, self._shared)
        if gpu is None:
            return _on_cpu(open_session(loaded.model, threads=self._threads, weights=folder))
        sessions = [open_session(loaded.model, self._device, 1, folder, self._tf32) for _ in range(self._streams)]
        return _on_gpu(sessions, loaded)


def _on_cpu(session: ort.InferenceSession) -> RunBatch:
    names = [value.name for value in session.get_inputs()]

    def run(inputs: dict[str, Ints]) -> list[Floats32]:
        rows = inputs.get(ROWS_INPUT, slice(None))
        return list(
            session.run(None, {name: inputs[name] if name == KEY_INPUT else inputs[name][rows] for name in names})
        )

    return run


def _on_gpu(sessions: list[ort.InferenceSession], graph: "Rewritten") -> RunBatch:
    idle = SimpleQueue[ort.InferenceSession]()
    for session in sessions:
        idle.put(session)

    def run(inputs: dict[str, Ints]) -> list[Floats32]:
        feed, session = graph.feed(inputs), idle.get()
        try:
            return list(session.run(None, feed))
        finally:
            idle.put(session)

    return run
