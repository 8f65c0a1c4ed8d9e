"""What an adapter yields, and the one step that makes a dump of it."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spscore.adapters.cells import text_column, texts_of
from spscore.adapters.identity import own_ids, row_hashes
from spscore.adapters.roles import ScoresLayout
from spscore.adapters.rows import Fault, measured_rows
from spscore.adapters.unanswered import MARKS, marked, stated_faults
from spscore.arrays import Bools, Ints
from spscore.data.labels.gold import GoldReader, LabelReading
from spscore.data.options import ReadOptions
from spscore.data.table import Block, Table
from spscore.errors import quoted, storable
from spscore.store.conditions import Conditions
from spscore.store.dump import F1_COUNTS, Dump, Provenance, kept_name
from spscore.store.dump_stream import DumpStream
from spscore.store.hashes import add_to_data_hash
from spscore.tasks.kinds.base import Arrays, OutputKind
from spscore.tasks.protocol import Task
from spscore.version import __version__

log = logging.getLogger(__name__)


class Adapter(ABC):
    """Reads one kind of table or log. It yields outputs and says where the gold is, and judges nothing.

    Every array has an entry for each row of `block`. A bad row is recorded in `block.problems`, and its entries mean
    nothing.
    """

    def __init__(self, table: Table, block: Block, layout: ScoresLayout, task: Task, options: ReadOptions) -> None:
        self.table, self.block, self.layout, self.task, self.options = table, block, layout, task, options
        self.output: OutputKind | None = task.output
        """What judges the rows. It is None if the file has no predictions, only verdicts."""
        self.classes: tuple[str, ...] = ()
        self.gold: GoldReader | None = None
        self.stated: Arrays = {}
        """The dump's columns that the file states itself. Its `correct` outranks any comparison."""
        self.faults: Mapping[int, Fault] = stated_faults(block)
        """The rows that hold no whole answer. Their outputs only hold their place."""
        self.model: str | None = None
        """The model that the file names."""
        self.also_used: Collection[str] = ()
        """The columns that have a role which `layout` does not know."""
        self.contents: Ints | None = None
        """A hash of each row's question, if the file has them. Otherwise a row is known by its id or position."""

    @abstractmethod
    def outputs(self) -> Arrays:
        """Return what the kind of output judges, and the confidences. It is called after the gold is read."""


@dataclass(frozen=True)
class Judged:
    """A dump with what it was made from, for the checks that run afterwards."""

    adapter: Adapter
    dump: Dump
    rows: Ints
    """The row of the adapter's block that each of the dump's comes from."""
    block: Block
    """Only those rows."""
    compared: pa.BooleanArray
    """The verdicts that come from comparing prediction and gold, even where the file's own outrank them."""
    reading: LabelReading

    def answered(self) -> "Judged":
        """Leave out the unanswered rows, which say nothing of whether the columns were read rightly."""
        if not self.dump.unanswered.any():
            return self
        rows = np.flatnonzero(~self.dump.unanswered)
        dump, block = self.dump.take(rows), self.block.take(rows)
        return replace(self, dump=dump, rows=self.rows[rows], block=block, compared=self.compared.take(rows))


def judge(adapter: Adapter) -> Judged:
    """Read the gold, drop the bad rows, judge the others, and make their dump."""
    table, block, layout, options = adapter.table, adapter.block, adapter.layout, adapter.options
    gold = adapter.gold.read(block) if adapter.gold else pa.nulls(len(block), pa.list_(pa.string()))
    outputs = adapter.outputs()
    ids = [text.strip() for text in texts_of(block, layout.id)] if layout.id and adapter.faults else [""] * len(block)
    rows = measured_rows(table, block, options, ids, adapter.faults)
    reading = adapter.gold.conclude() if adapter.gold else LabelReading()

    block = block.take(rows.good)
    outputs, stated = (
        {name: cells.take(rows.good) for name, cells in one.items()} for one in (outputs, adapter.stated)
    )
    hashes, kept = _hashes(adapter, block, rows.good), _kept_columns(adapter, block)
    run = Provenance(
        spscore_version=__version__,
        task=adapter.task.name,
        source=storable(table.name),
        conditions=Conditions(labels=adapter.classes),
        data_hash=add_to_data_hash("0", hashes["content_hash"].to_pylist()),
        kept=tuple(kept),
        skipped=rows.skipped,
        left_out=rows.left_out,
        log_model=adapter.model,
        paired_by="id" if layout.id else "position",
    )
    if rows.skipped and not layout.id:
        message = "%s: has no ids, so `check` may pair the rows after a skipped one wrongly.\nAdd an id column."
        log.warning(message, table.name)

    columns = adapter.output.judge(outputs, gold.take(rows.good), run) if adapter.output else outputs
    compared = columns.get("correct", pa.nulls(len(block), pa.bool_()))
    columns = {"id": own_ids(table, block, layout, rows.good), **_with_stated(adapter, columns, stated, compared)}
    if rows.left_out:
        columns = marked(columns, rows.causes, _has_gold(adapter, block, rows.good, compared))
    dump = Dump(table.name, pa.table(columns | hashes | kept), run).with_unanswered_last()
    dump = replace(dump, provenance=adapter.task.output.summarised(DumpStream.of(dump)))
    if dump.is_graded:
        log.info("%s: %s holds grades, so the risk is the mean of 1 - grade", table.name, quoted(layout.correct))
        dump = dump.as_graded()
    return Judged(adapter, dump, rows.good, block, compared, reading)


def _has_gold(adapter: Adapter, block: Block, rows: Ints, compared: pa.BooleanArray) -> Bools:
    """Return which rows have gold. Where every answer has a verdict, the unanswered rows would have had one too."""
    has_gold = np.asarray(compared.is_valid())
    if not (column := adapter.layout.correct):
        return has_gold
    has_verdict = np.array([bool(text.strip()) for text in texts_of(block, column)])
    is_judged = has_verdict[~np.isin(rows, list(adapter.faults))].all() and not stated_faults(block)
    return np.asarray(has_gold | has_verdict | is_judged)


def _with_stated(adapter: Adapter, judged: Arrays, stated: Arrays, compared: pa.BooleanArray) -> Arrays:
    """Put the file's own columns in place of the judged ones, and leave out those that would be empty."""
    splits = adapter.task.output.unit is not None
    if "correct" in stated and not splits:
        # These would contradict the verdicts that count.
        judged = {name: cells for name, cells in judged.items() if name not in ("f1", "answerable", *F1_COUNTS)}
    columns = {"correct": compared, **judged, **stated}
    return {
        name: columns[name]
        for name in dict.fromkeys(["correct", "prediction", "label", *columns])
        if name in columns and (name == "correct" or splits or columns[name].null_count < len(compared))
    }


def _hashes(adapter: Adapter, block: Block, rows: Ints) -> Arrays:
    hashes = row_hashes(block, adapter.layout)
    if adapter.contents is None:
        return hashes
    contents = pa.array(adapter.contents[rows])
    return {"content_hash": contents, "group_hash": hashes["group_hash"] if adapter.layout.group else contents}


def _kept_columns(adapter: Adapter, block: Block) -> Arrays:
    """Return the table's columns that have no role."""
    used, repeats = {*adapter.layout.roles.values(), *adapter.also_used}, Counter(adapter.table.columns)
    own = (*adapter.task.columns, *(adapter.output.columns if adapter.output else ()), *adapter.stated, *MARKS)
    used |= set(MARKS) if stated_faults(block) else set()
    return {
        kept_name(name, own): text_column(block, name)
        for name in repeats
        if name and name not in used and repeats[name] == 1
    }
