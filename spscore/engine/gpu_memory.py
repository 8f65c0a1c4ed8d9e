"""Values that stay in a GPU's memory between runs, and giving back the memory that none of them holds."""

import threading
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from spscore.engine.sessions import open_session

if TYPE_CHECKING:
    import onnxruntime as ort

_casting = threading.Lock()
"""A session on a GPU runs one call at a time, and every model in the process shares those that cast."""


class Session:
    """A session whose outputs can stay on its device, and be the inputs of another."""

    def __init__(self, session: "ort.InferenceSession", gpu: int | None, weights: Mapping[str, "ort.OrtValue"]) -> None:
        self._session, self._gpu, self._weights = session, gpu, weights
        self._inputs = [value.name for value in session.get_inputs()]
        self._outputs = [value.name for value in session.get_outputs()]

    def __call__(self, inputs: Mapping[str, Any], to_host: int | None = None) -> list[Any]:
        """Return the first `to_host` outputs, or all, as arrays. The others stay on the device."""
        binding, to_host = self._session.io_binding(), len(self._outputs) if to_host is None else to_host
        for name in self._inputs:
            value = self._weights[name] if name in self._weights else inputs[name]
            if isinstance(value, np.ndarray):
                binding.bind_cpu_input(name, value)
            else:
                binding.bind_ortvalue_input(name, value)
        for number, name in enumerate(self._outputs):
            binding.bind_output(name, *(("cpu", 0) if number < to_host or self._gpu is None else ("cuda", self._gpu)))
        self._session.run_with_iobinding(binding)
        # The outputs keep their binding alive, which would otherwise keep an outdated cache.
        binding.clear_binding_inputs()
        outputs = binding.get_outputs()
        return [*(value.numpy().copy() for value in outputs[:to_host]), *outputs[to_host:]]


def upload(gpu: int, array: NDArray[Any], dtype: np.dtype[Any]) -> "ort.OrtValue":
    """Copy an array to the GPU, as `dtype`.

    The copy is a session's output, so it counts towards the limit of the sessions' arena. `ortvalue_from_numpy` would
    put it in a second arena, which has no limit.
    """
    with _casting:
        session = Session(_cast_session(gpu, array.dtype, dtype), gpu, {})
        return session({"x": np.ascontiguousarray(array)}, to_host=0)[0]


def release_unused(gpu: int | None) -> None:
    """Give back each of the arena's regions that holds no value. With None, for a CPU, do nothing."""
    if gpu is None:
        return
    import onnxruntime as ort

    # ONNX Runtime offers this only as the last step of a run.
    options, nothing = ort.RunOptions(), np.empty(0, np.float32)
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", f"gpu:{gpu}")
    with _casting:
        _cast_session(gpu, nothing.dtype, nothing.dtype).run(None, {"x": nothing}, options)


@cache
def _cast_session(gpu: int, source: np.dtype[Any], target: np.dtype[Any]) -> "ort.InferenceSession":
    from onnx import helper

    given, wanted = map(helper.np_dtype_to_tensor_dtype, (source, target))
    graph = helper.make_graph(
        [helper.make_node("Cast", ["x"], ["y"], to=wanted)],
        "cast",
        [helper.make_tensor_value_info("x", given, None)],
        [helper.make_tensor_value_info("y", wanted, None)],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    return open_session(model.SerializeToString(), f"cuda:{gpu}")
