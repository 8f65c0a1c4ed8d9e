"""`--unit`: a dump with a row for each part of a prediction, such as an entity.

The model always scores whole examples. Their dump is then split, so that estimators, measures and thresholds see
ordinary rows. An example's parts stay in its group.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.data.list_arrays import text_hashes, zip_columns
from spscore.data.spool import Spool
from spscore.errors import InputError, quoted
from spscore.store.dictionaries import copied_bytes, decoded
from spscore.store.dump import CONFIDENCE, EMPTY_TEXT, F1_COUNTS, PART, TEXTS, Dump, Provenance, Totals
from spscore.store.dump_stream import BLOCK_ROWS, DumpStream
from spscore.tasks.catalog import task_named
from spscore.tasks.protocol import Task

ROW = "row"
NO_PART = "O"
"""What stands for a part that a model did not predict."""
REPEATED = ("text_lengths", EMPTY_TEXT, "truncated", "hidden", "group_hash", TEXTS)
"""The columns that a part takes from its example, besides the id and the kept columns."""
PLAIN_BYTES, PLAIN_BYTES_PER_PART = 2**22, 32
"""A kept column is copied for each part only while the copies are within one of these sizes. Beyond both it is a
dictionary column, which holds each example's cell once."""


def checked_unit(task: Task, unit: str | None) -> str | None:
    """Return the unit as a run's conditions hold it, which is None for whole rows."""
    if unit in (None, ROW):
        return None
    if unit != task.output.unit:
        choices = f"{ROW} or {task.output.unit}" if task.output.unit else f"only {ROW}"
        raise InputError(f"--unit takes {choices} for {task.name}, not {quoted(unit)}.")
    return unit


def predicts_labels(run: Provenance) -> bool:
    """Return whether a dump's predictions are names from a short list. Those of parts always are."""
    return run.conditions.unit is not None or task_named(run.task).output.predicts_labels


def has_own_rows(run: Provenance) -> bool:
    """Return whether another model's dump of the same examples may have other rows."""
    return run.conditions.unit is not None and task_named(run.task).output.parts_vary


def in_unit(dump: Dump, unit: str | None) -> Dump:
    """Return a stored dump in the unit that was asked for. A dump that is split loses its confidences."""
    run = dump.provenance
    if unit not in (None, ROW) and task_named(run.task).output.unit is None:
        raise InputError(
            f"{dump.name}: has no scores of single entities or labels, so --unit takes only {ROW} for it.\n"
            "If each row already is one, leave --unit out. For a table that spscore wrote, give its Parquet dump."
        )
    if unit is None or (unit := checked_unit(task_named(run.task), unit)) == run.conditions.unit:
        return dump
    if unit is None:
        raise InputError(f"{dump.name}: has a row for each {run.conditions.unit}.\nScore the file without --unit.")
    conditions = replace(run.conditions, unit=unit)
    scored_by = run.scored_by and replace(run.scored_by, flags=(*run.scored_by.flags, f"--unit={unit}"))
    run = replace(run, conditions=conditions, scored_by=scored_by, threshold=None, p_correct=None, loss="error")
    # What an estimator computed is computed again for the parts. What came with the scores is the kind's to split.
    computed = [CONFIDENCE + method for method in run.origins]
    for method in dump.methods:
        run = run.without_fit(method)
    return split_rows(DumpStream.of(replace(dump.without(*computed), provenance=run))).whole()


def split_rows(examples: DumpStream, step: Callable[[Dump], Dump] | None = None) -> DumpStream:
    """Split a dump of examples whose conditions name a unit. `step` is applied once to each block of parts."""
    spool, rows, sums, empty = Spool(), 0, np.zeros(4, np.int64), []
    copied = Counter[str]()
    for block in _small_blocks(examples):
        counts = (pc.sum(block.column(name), min_count=0).as_py() for name in F1_COUNTS)
        sums += [len(block), *counts]
        if len(parts := _parts(block)):
            spool.add((step(parts) if step else parts).table)
        rows, empty = rows + len(parts), [parts.table.slice(0, 0)]
        copied.update({name: copied_bytes(parts.table[name]) for name in filter(parts.has, block.provenance.kept)})
    run = replace(examples.provenance, totals=Totals(*sums.tolist()))
    small = [name for name, size in copied.items() if size <= max(PLAIN_BYTES, PLAIN_BYTES_PER_PART * rows)]
    return DumpStream(examples.name, rows, run, lambda: (_copied(table, small) for table in (spool if rows else empty)))


def _copied(table: pa.Table, names: Sequence[str]) -> pa.Table:
    for name in names:
        table = table.set_column(table.column_names.index(name), name, decoded(table[name]))
    return table


def _small_blocks(examples: DumpStream) -> Iterator[Dump]:
    """Cut the blocks so that their parts make a block of the usual size, even if every label is a part."""
    size = max(1, BLOCK_ROWS // max(1, len(examples.provenance.conditions.labels)))
    for block in examples.blocks():
        yield from (replace(block, table=block.table.slice(start, size)) for start in range(0, len(block) or 1, size))


def _parts(block: Dump) -> Dump:
    rows, own = task_named(block.provenance.task).output.split(block)
    names = [name for name in ("id", *REPEATED, "content_hash", *block.provenance.kept) if name not in own]
    columns = {}
    for name in filter(block.has, names):
        column = block.table[name]
        is_text = name in block.provenance.kept and pa.types.is_string(column.type)
        columns[name] = (column.dictionary_encode() if is_text else column).take(rows)
    if len(rows):
        hashes = columns["content_hash"].combine_chunks().cast(pa.string())
        columns["content_hash"] = pa.array(text_hashes(zip_columns([hashes, own[PART]], len(rows))))
    first = {"id": columns.pop("id"), **{key: values for key, values in own.items() if values is not None}}
    return replace(block, table=pa.table(first | columns))
