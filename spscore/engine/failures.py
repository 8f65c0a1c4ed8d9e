"""Turning ONNX Runtime's errors into messages that give the cause and a cure."""

import re

from spscore.errors import InputError, first_line
from spscore.store.bundle import Bundle, Graph

FREE_THE_GPU = "Stop other programs that hold the GPU's memory (`nvidia-smi` lists them)"

_OUT_OF_MEMORY = re.compile(
    r"out of memory|(failed|unable) to allocate|alloc\w*[ _]failed|bad[ _]alloc|MemoryAllocation|Available memory of",
    re.IGNORECASE,
)
_UNKNOWN_TOKEN = re.compile("out of (data bounds|range)")


def is_out_of_memory(error: Exception) -> bool:
    """ONNX Runtime, CUDA, cuBLAS and C++ each report it in their own words, and none with its own class."""
    return isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)) is not None


def load_failure(error: Exception, bundle: Bundle, graph: Graph, device: str) -> InputError:
    if is_out_of_memory(error):
        cures = _memory_cures(bundle, graph, device)
        return InputError(f"{bundle.path}: memory ran out on {device} while the model was loading.\n{cures}")
    return InputError(f"{bundle.path / graph.file}: does not load on {device}: {first_line(error)}")


def run_failure(bundle: Bundle, graph: Graph, device: str, error: Exception, tokens: int) -> InputError:
    """`tokens` is the length of the batch's longest input. A batch that is out of memory here cannot be halved."""
    if is_out_of_memory(error):
        return InputError(
            f"{bundle.path}: memory ran out on {device} for a single input of {tokens:,} tokens.\n"
            f"{_memory_cures(bundle, graph, device)} A lower --max-length also takes less memory."
        )
    problem = f"{bundle.path / graph.file}: failed on {device}: {first_line(error)}"
    if _UNKNOWN_TOKEN.search(str(error)):
        problem += "\nA text holds a token that was added to the tokenizer but not to the model."
    return InputError(problem)


def _memory_cures(bundle: Bundle, graph: Graph, device: str) -> str:
    if device == "cpu":
        return "Stop other programs that hold memory, or use a machine that has more."
    can_halve = graph.precision == "fp32" and "fp16" in bundle.manifest.precisions
    halve = ", halve the model's size with --precision fp16" if can_halve else ""
    return f"{FREE_THE_GPU}{halve}, or use --device cpu."
