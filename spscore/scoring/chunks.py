"""Cutting a stream of examples into chunks, each some seconds of work.

The cuts depend on the examples, the model and the kind of device, never on a clock. So a resumed run makes
the same batches as an unbroken one, and the same numbers to the last bit.
"""

from collections.abc import Iterable, Iterator

from spscore.data.example import Example
from spscore.store.bundle import Bundle

CHUNK_ROWS = 8192
CHUNK_BYTES = 4_000_000
"""Rows are sorted by length within a chunk: large enough to leave little padding, small enough to hold."""
CHUNK_OPERATIONS = {"cpu": 4e12, "cuda": 4e14}
"""About 20 seconds of two cores."""
BYTES_A_TOKEN = 4


def operations_a_token(bundle: Bundle) -> float:
    """Roughly: a multiplication and an addition for each weight of four bytes."""
    return sum((bundle.path / name).stat().st_size for name in bundle.manifest.files) / 2


def chunks(examples: Iterable[Example], passes: int, operations: float, device: str) -> Iterator[list[Example]]:
    """`operations` is what one token costs, over all passes and models."""
    # Dropout passes multiply what a chunk's outputs take, and fill a batch from fewer rows.
    shrink = max(1, passes // 4)
    most_bytes = min(CHUNK_BYTES / shrink, BYTES_A_TOKEN * CHUNK_OPERATIONS[device] / operations)
    chunk: list[Example] = []
    size = 0
    for example in examples:
        chunk.append(example)
        size += sum(len(text.encode()) + BYTES_A_TOKEN for text in example.texts)
        if len(chunk) * shrink >= CHUNK_ROWS or size >= most_bytes:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
