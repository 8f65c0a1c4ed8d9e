"""Cutting a file's examples into chunks, which are scored and saved one by one.

The cuts depend on the examples, the model and the kind of device, and never on a clock. A resumed run therefore
makes the same batches as an unbroken one, and the same numbers to the last bit.
"""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.example import Chunk
from spscore.data.list_arrays import list_lengths, row_sums
from spscore.store.bundle import Bundle

CHUNK_ROWS = 8192
CHUNK_BYTES = 4_000_000
"""Rows are sorted by length within a chunk, so it must be large enough to leave little padding, yet fit in memory."""
CPU_OPERATIONS, CUDA_OPERATIONS = 4e12, 4e14
"""The most work in a chunk. On two CPU cores it takes about 20 seconds."""
BYTES_PER_TOKEN = 4


def operations_per_token(bundle: Bundle) -> float:
    """Estimate a pass's work as one multiplication and one addition for each weight of four bytes."""
    return bundle.bytes_for("fp32") / 2


def chunks(batches: Iterable[Chunk], passes: int, operations: float, device: str) -> Iterator[Chunk]:
    """Cut the rows of `batches` anew.

    `passes` counts the runs of a row's text after the first. `operations` is the cost of one token, over all passes
    and models.
    """
    # Dropout passes multiply the size of a chunk's outputs, and fill a batch from fewer rows.
    shrink = max(1, passes // (4 if device == "cpu" else 10))
    most_operations = CPU_OPERATIONS if device == "cpu" else CUDA_OPERATIONS
    most_rows = -(-CHUNK_ROWS // shrink)
    most_bytes = min(CHUNK_BYTES / shrink, BYTES_PER_TOKEN * most_operations / operations)
    waiting: list[Chunk] = []
    rows = size = 0
    for batch in batches:
        texts = batch["texts"]
        ends = row_sums(pc.binary_length(texts.flatten()).to_numpy() + BYTES_PER_TOKEN, list_lengths(texts)).cumsum()
        # `size` and `rows` are negative where a chunk starts inside this batch.
        start = 0
        while (end := min(most_rows - rows, int(ends.searchsorted(most_bytes - size)) + 1)) <= len(batch):
            yield _joined([*waiting, batch[start:end]])
            waiting, start, rows, size = [], end, -end, -ends[end - 1]
        waiting.append(batch[start:])
        rows, size = rows + len(batch), size + ends[-1]
    if rows:
        yield _joined(waiting)


def _joined(parts: list[Chunk]) -> Chunk:
    return pa.Table.from_batches(parts).combine_chunks().to_batches()[0]
