"""A language model's graphs, loaded on a device. Their large outputs stay there, and feed the next call."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spscore.engine.failures import load_failure
from spscore.engine.gpu_memory import Session, upload
from spscore.engine.sessions import gpu_number, open_session
from spscore.store.bundle import Bundle

if TYPE_CHECKING:
    import onnxruntime as ort

ENCODER, DECODER = "encoder", "decoder"
LIKELIHOOD, GREEDY, SAMPLE = "likelihood", "greedy", "sample"
"""The three heads. Each turns the decoder's states into logits, and gives only a few numbers for each state."""
JOINED_TABLES = 32


class Sessions:
    """Opens each graph on its first use. On a GPU, only one thread may call the sessions."""

    def __init__(self, bundle: Bundle, device: str, precision: str, threads: int) -> None:
        self._bundle, self._device, self._precision, self._threads = bundle, device, precision, threads
        self._gpu = gpu_number(device)
        self._opened: dict[object, Session] = {}
        self._shared: Any = None
        self._lock = threading.Lock()

    def part(self, part: str, dropout: bool = False) -> Session:
        graph = self._bundle.graph(self._precision, dropout, part=part)
        with self._lock:
            if graph not in self._opened:
                try:
                    self._opened[graph] = self._open(graph.file)
                except Exception as error:  # ONNX Runtime's errors share no base class.
                    raise load_failure(error, self._bundle, graph, self._device) from error
            return self._opened[graph]

    def outputs_of(self, part: str) -> Sequence[str]:
        return self._bundle.graph(self._precision, part=part).outputs

    def gather(self, tables: Sequence[Any], index: Any, width: int) -> "ort.OrtValue":
        """Put the tables' vectors of `width` end to end, and return those at `index`, without leaving the device."""
        if len(tables) > 1:
            # Each session keeps the most memory that it has needed, so one must serve many numbers of tables.
            tables = [*tables, *[np.zeros((0, 1, 1, width), np.float32)] * (-len(tables) % JOINED_TABLES)]
        with self._lock:
            if (key := (len(tables), width)) not in self._opened:
                self._opened[key] = Session(open_session(_gather_graph(*key), self._device), self._gpu, {})
        inputs = {f"table{number}": table for number, table in enumerate(tables)}
        return self._opened[key](inputs | {"index": index}, to_host=0)[0]

    def _open(self, file: str) -> Session:
        folder = self._bundle.path
        if self._gpu is None:
            return Session(open_session(folder / file, threads=self._threads), None, {})
        # These import onnx_ir, which a run on a CPU need not wait for.
        import onnx_ir as ir
        from onnx_ir.passes.common import RemoveUnusedNodesPass

        from spscore.engine.rewrites.shared_weights import SharedWeights

        self._shared, model = self._shared or SharedWeights(partial(upload, self._gpu)), ir.load(folder / file)
        weights = self._shared.take_from(model.graph)
        RemoveUnusedNodesPass()(model)
        content = ir.to_proto(model).SerializeToString()
        return Session(open_session(content, self._device, 1, folder, self._precision == "tf32"), self._gpu, weights)


def _gather_graph(tables: int, width: int) -> bytes:
    from onnx.parser import parse_model

    numbers = range(tables)
    joined = f"Concat<axis=0>({', '.join(f'flat{n}' for n in numbers)})" if tables > 1 else "Identity(flat0)"
    text = f"""<ir_version: 9, opset_import: ["": 20]>
    gather ({"".join(f"float[?, ?, ?, ?] table{n}, " for n in numbers)} int64[?, ?, ?] index)
        => (float[?, ?, ?, ?] gathered) <int64[2] shape = {{-1, {width}}}> {{
        {" ".join(f"flat{n} = Reshape(table{n}, shape)" for n in numbers)}
        joined = {joined}
        gathered = Gather(joined, index)
    }}"""
    return bytes(parse_model(text).SerializeToString())
