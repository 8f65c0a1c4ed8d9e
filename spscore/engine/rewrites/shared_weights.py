"""One copy of a model's weights on the device, for all its sessions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
from numpy.typing import NDArray

from spscore.engine.builder import is_weight

SMALLEST_SHARED = 2**16
"""In bytes. Smaller weights are not worth an input of their own."""


class SharedWeights:
    def __init__(self, upload: Callable[[NDArray[Any], np.dtype[Any]], ort.OrtValue]) -> None:
        """`upload` copies an array to the device, in a given type."""
        self._upload = upload
        self._on_device: dict[tuple[object, ...], ort.OrtValue] = {}

    def take_from(self, graph: ir.Graph) -> dict[str, ort.OrtValue]:
        """Turn the graph's large weights into inputs, and return the values to feed them."""
        feed: dict[str, ort.OrtValue] = {}
        for stored in list(graph.initializers.values()):
            tensor = stored.const_value
            if not isinstance(tensor, ir.ExternalTensor) or tensor.nbytes < SMALLEST_SHARED:
                continue
            stored_array = tensor.numpy()
            value, view, dtype = _as_used(stored, stored_array)
            # An operator whose inputs are all constant runs once, at load, so its weight must stay a constant.
            if any(all(map(is_weight, node.inputs)) for node in value.consumers()):
                continue
            start = (tensor.offset or 0) + view.ctypes.data - stored_array.ctypes.data
            key = (tensor.location, start, view.shape, view.strides, dtype)
            if key not in self._on_device:
                self._on_device[key] = self._upload(view, dtype)
            name = f"shared_weight_{len(feed)}"
            graph.inputs.append(ir.val(name, ir.DataType.from_numpy(dtype), view.shape))
            value.replace_all_uses_with(graph.inputs[-1])
            feed[name] = self._on_device[key]
        return feed


def _as_used(value: ir.Value, array: NDArray[Any]) -> tuple[ir.Value, NDArray[Any], np.dtype[Any]]:
    """Follow a weight through the operators that only lay it out. Return their output, a view of it, and its type."""
    dtype = array.dtype
    while len(nodes := value.consumers()) == 1:
        node, last = nodes[0], nodes[0].inputs[-1]
        index = None if last is None or last is value else last.const_value
        if node.op_type == "Cast":
            dtype = ir.DataType(node.attributes["to"].as_int()).numpy()
        elif node.op_type == "Transpose":
            array = array.transpose(node.attributes.get_ints("perm"))
        elif node.op_type == "Gather" and index is not None and index.shape.rank() == 0:
            array = np.moveaxis(array, node.attributes.get_int("axis", 0), 0)[int(index.numpy())]
        else:
            break
        value = node.outputs[0]
    return value, array, dtype
