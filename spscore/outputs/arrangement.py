"""What `--top` and `--sort` do to a dump's rows: adding each one's runners-up, and sorting them on disk."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spscore.data.spool import Spool
from spscore.store.dump import Dump
from spscore.store.dump_stream import BLOCK_BYTES, DumpStream
from spscore.tasks.protocol import Task

Candidate = tuple[str, float]
"""A candidate's name, and the model's probability for it."""
RUNNER_UP = "runner_up_"


MOST_PARTS = 1024
"""Every block is cut into this many pieces at most. A dump of over 8 GB therefore has larger parts."""
_RANK = "spscore:rank"


def ranked_candidates(dump: Dump, task: Task, top: int | None = None) -> list[list[Candidate]]:
    """Return each row's prediction, and then its rivals from the likeliest down: at most `top` in all."""
    probabilities = task.output.probabilities(dump)
    keys = -probabilities
    keys[range(len(dump)), task.output.predicted(dump)] = -2
    orders = keys.argsort(axis=1, kind="stable")[:, :top].tolist()
    return [
        [(names[column], float(of_row[column])) for column in order if column < len(names)]
        for names, of_row, order in zip(task.output.shown_candidates(dump), probabilities, orders, strict=True)
    ]


def runner_up_columns(number: int) -> tuple[str, str]:
    return f"{RUNNER_UP}{number}", f"{RUNNER_UP}{number}_probability"


def with_runners_up(dump: DumpStream, task: Task, top: int) -> tuple[DumpStream, list[str]]:
    """Add the rivals that are among each row's `top` candidates. Return the dump, and the new columns' names."""
    most = max(len(names) for block in dump.blocks() for names in task.output.shown_candidates(block))
    numbers = range(1, min(top, most))
    added = [name for number in numbers for name in runner_up_columns(number)]
    run, renamed = dump.provenance.clear_of(added)

    def with_columns(block: Dump) -> Dump:
        table, ranked = block.table.rename_columns(renamed), ranked_candidates(block, task, top)
        for number in numbers:
            names, probabilities = zip(
                *(row[number] if number < len(row) else (None, None) for row in ranked), strict=True
            )
            name_column, probability_column = runner_up_columns(number)
            table = table.append_column(name_column, pa.array(names, pa.string()))
            table = table.append_column(probability_column, pa.array(probabilities, pa.float64()))
        return replace(block, table=table)

    return dump.map(with_columns, run), added


def sorted_by(dump: DumpStream, column: str) -> DumpStream:
    """Put the rows with the lowest values first. Rows that tie keep their order.

    Only the column is sorted in memory. The rows wait on disk, in parts that each hold a range of ranks.
    """
    keys, sizes = zip(*((block.array(column).copy(), block.table.nbytes) for block in dump.blocks()), strict=True)
    ranks = np.empty(dump.rows, np.int64)
    ranks[np.concatenate(keys).argsort(kind="stable")] = np.arange(dump.rows)
    part_rows = math.ceil(dump.rows / min(math.ceil(sum(sizes) / BLOCK_BYTES), MOST_PARTS))

    spool, pieces, start = Spool(), defaultdict[int, list[int]](list), 0
    for table in dump.tables():
        block_ranks, start = ranks[start : start + len(table)], start + len(table)
        order = block_ranks.argsort()
        ranked = table.append_column(_RANK, pa.array(block_ranks)).combine_chunks()
        parts, firsts = np.unique(block_ranks[order] // part_rows, return_index=True)
        for part, rows in zip(parts.tolist(), np.split(order, firsts[1:]), strict=True):
            pieces[part].append(len(spool))
            spool.add(ranked.take(rows))

    def tables() -> Iterator[pa.Table]:
        for part in sorted(pieces):
            yield pa.concat_tables(spool[number] for number in pieces[part]).sort_by(_RANK).drop_columns(_RANK)

    return replace(dump, tables=tables)
