"""What can be shown without labels: the shares of the predictions, and the least sure rows."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.dataset import Dataset
from spscore.render.document import Block, Document, Paragraph, Table
from spscore.render.formatting import NONE, confidence_text, rough_percent, shortened
from spscore.store.dump import CONFIDENCE, NO_LABELS, PART, Dump
from spscore.store.dump_stream import DumpStream
from spscore.tasks.catalog import task_named
from spscore.tasks.units import predicts_labels

SHOWN_ROWS, SHOWN_PREDICTIONS, TEXT_WIDTH = 5, 8, 60
MOST_PREDICTIONS = 10_000
"""With more distinct predictions they are free text, and counting them would take as much memory as the file."""


@dataclass(frozen=True)
class UnsureRow:
    confidence: float
    position: int
    id: str
    part: str
    prediction: str
    text: str = ""


@dataclass(frozen=True)
class Preview:
    method: str
    rows: int
    """The number of rows that have an answer. The others are neither counted nor listed."""
    counts: Counter[str]
    least_sure: list[UnsureRow]
    has_kept_texts: bool
    """Whether the dump is known to hold a column that the model read."""


def preview_of(dump: DumpStream, method: str, dataset: Dataset | None = None) -> Preview:
    """Read a block at a time. Only the texts that the model read in `dataset` are shown, and no kept column."""
    counts, least_sure, start, rows = Counter[str](), list[UnsureRow](), 0, 0
    is_counted = predicts_labels(dump.provenance) or task_named(dump.provenance.task).output.unit == "label"
    shown_texts = 2
    for block in dump.blocks():
        # A question's further texts are its options, and one of them alone would mislead.
        shown_texts = 1 if block.has_recorded("choice") else shown_texts
        given = np.flatnonzero(~block.unanswered)
        lowest = given[block.array(CONFIDENCE + method)[given].argsort(kind="stable")[:SHOWN_ROWS]]
        least_sure += _unsure_rows(block.take(lowest), method, (start + lowest).tolist())
        least_sure = sorted(least_sure, key=lambda row: row.confidence)[:SHOWN_ROWS]
        if is_counted and block.has_recorded("prediction"):
            counts.update(_predictions_in(block.select(["prediction"]).take(given)))
            is_counted = len(counts) <= MOST_PREDICTIONS
        start, rows = start + len(block), rows + len(given)
    if dataset:
        least_sure = [replace(row, text=_text_of(row, dataset, shown_texts)) for row in least_sure]
    is_kept = dataset and any(name in dataset.kept for role, name in dataset.roles.items() if role != "id")
    return Preview(method, rows, counts if is_counted else Counter(), least_sure, bool(is_kept))


def _predictions_in(block: Dump) -> dict[str, int]:
    """Each label of a set counts on its own."""
    column, without_labels = block.column("prediction"), 0
    if pa.types.is_list(column.type):
        column, without_labels = pc.list_flatten(column), pc.list_value_length(column).to_pylist().count(0)
    counts = {str(one["values"]): one["counts"] for one in pc.value_counts(column.drop_null()).to_pylist()}
    return counts | ({NO_LABELS: without_labels} if without_labels else {})


def _unsure_rows(block: Dump, method: str, positions: list[int]) -> list[UnsureRow]:
    def cells(*names: str) -> list[str]:
        name = next(filter(block.has_recorded, names), None)
        return [str(cell or "") for cell in block.texts(name).to_pylist()] if name else [""] * len(block)

    parts = cells("entity", PART) if block.provenance.conditions.unit else cells()
    confidences = block.array(CONFIDENCE + method).tolist()
    return list(map(UnsureRow, confidences, positions, cells("id"), parts, cells("choice", "prediction")))


def _text_of(row: UnsureRow, dataset: Dataset, shown_texts: int) -> str:
    """A part is found by its example's id, and has no text if several examples have that id."""
    found, start = [], 0
    for batch in dataset.batches():
        if row.part:
            found += batch["texts"].filter(pc.equal(batch["id"], row.id))[:2].to_pylist()
        elif start <= row.position < start + len(batch):
            found = [batch["texts"][row.position - start].as_py()]
        if len(found) > bool(row.part):
            break
        start += len(batch)
    if len(found) != 1:
        return ""
    texts = found[0][:shown_texts]
    return " | ".join(shortened(" ".join(text.split()), TEXT_WIDTH // len(texts)) for text in texts)


def preview_blocks(preview: Preview, unit: str) -> Document:
    blocks: list[Block] = []
    if commonest := preview.counts.most_common(SHOWN_PREDICTIONS):
        shares = [f"{shortened(name) or NONE} ({rough_percent(count / preview.rows)})" for name, count in commonest]
        more = len(preview.counts) - len(commonest)
        blocks.append(Paragraph(f"predictions: {', '.join(shares)}" + (f" and {more:,} more" if more else "")))
    if rows := preview.least_sure:
        columns = {
            "id": [shortened(row.id) for row in rows],
            unit: [shortened(row.part) for row in rows],
            "prediction": [shortened(row.prediction) for row in rows],
            preview.method: [confidence_text(row.confidence) for row in rows],
            "text": [row.text for row in rows],
        }
        shown = {name: cells for name, cells in columns.items() if any(cells)}
        blocks.append(Table(list(shown), list(zip(*shown.values(), strict=True)), caption=["The least sure rows:"]))
    return blocks
