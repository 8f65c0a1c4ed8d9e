"""One copy of a model's weights on the device, for all its sessions."""

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

SMALLEST_SHARED = 2**16
"""In bytes. Smaller weights are not worth an input of their own."""


class SharedWeights:
    def __init__(self, gpu: int) -> None:
        self._gpu = gpu
        self._on_device: dict[tuple[object, ...], ort.OrtValue] = {}

    def take_from(self, graph: ir.Graph) -> dict[str, ort.OrtValue]:
        """Turn the graph's large weights into inputs, and return the values to feed them."""
        feed: dict[str, ort.OrtValue] = {}
        for value in list(graph.initializers.values()):
            tensor = value.const_value
            if not isinstance(tensor, ir.ExternalTensor) or tensor.nbytes < SMALLEST_SHARED:
                continue
            array, steps = tensor.numpy(), []
            dtype = array.dtype
            # ONNX Runtime would compute these once at load, but only from a constant.
            while len(nodes := value.consumers()) == 1 and nodes[0].op_type in ("Cast", "Transpose"):
                node, value = nodes[0], nodes[0].outputs[0]
                if node.op_type == "Cast":
                    dtype = ir.DataType(node.attributes["to"].as_int()).numpy()
                else:
                    array = array.transpose(node.attributes.get_ints("perm"))
                steps.append((node.op_type, array.strides, dtype))
            if any(all(map(_is_constant, set(node.inputs) - {value})) for node in nodes):
                continue
            key = (tensor.location, tensor.offset, array.shape, *steps)
            if key not in self._on_device:
                converted = np.ascontiguousarray(array, dtype)
                self._on_device[key] = ort.OrtValue.ortvalue_from_numpy(converted, "cuda", self._gpu)
            name = f"shared_weight_{len(feed)}"
            graph.inputs.append(ir.val(name, ir.DataType.from_numpy(dtype), array.shape))
            value.replace_all_uses_with(graph.inputs[-1])
            feed[name] = self._on_device[key]
        return feed


def _is_constant(value: ir.Value | None) -> bool:
    return value is None or ir.convenience.get_const_tensor(value) is not None
