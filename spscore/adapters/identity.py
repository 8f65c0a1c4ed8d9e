"""Which rows of tables of scores are the same row, and which share a group."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spscore.adapters.cells import text_column
from spscore.adapters.roles import ScoresLayout
from spscore.arrays import Ints
from spscore.data.cells import cell_text
from spscore.data.labels.synonyms import meaning
from spscore.data.table import Block, Table
from spscore.errors import counted, storable
from spscore.store.dump import Dump
from spscore.store.hashes import text_hash
from spscore.tasks.kinds.base import Arrays

log = logging.getLogger(__name__)

_HASH = re.compile("0x[0-9a-f]{16}")


def own_ids(table: Table, block: Block, layout: ScoresLayout, positions: Ints) -> pa.StringArray:
    """Return what the user calls each row: its id, its entry in a DataFrame's index, or its position in the file."""
    if layout.id:
        return text_column(block, layout.id).fill_null("")
    index = table.row_ids
    places = positions.tolist() if index is None else [index[line - 1] for line in block.lines.tolist()]
    return pa.array([storable(cell_text(place) or "") for place in places], pa.string())


def row_hashes(block: Block, layout: ScoresLayout) -> Arrays:
    """Return the hashes of the rows and their groups. A row's id, or else its number, stands for its content."""
    ids = text_column(block, layout.id).fill_null("").to_pylist() if layout.id else list(map(str, range(len(block))))
    groups = text_column(block, layout.group).to_pylist() if layout.group else [None] * len(block)
    hashes = [text_hash([identifier]) for identifier in ids]
    group_hashes = [
        text_hash(["", group]) if group else own if identifier.strip() else text_hash(["", "", str(row)])
        for row, (group, identifier, own) in enumerate(zip(groups, ids, hashes, strict=True))
    ]
    # spscore's own output keeps its groups' hashes, so that it gets the same intervals as its dump.
    if layout.is_own_output and all(_HASH.fullmatch(group or "") for group in groups):
        group_hashes = np.array([int(group or "", 16) for group in groups], np.uint64).view(np.int64).tolist()
    return {"content_hash": pa.array(hashes, pa.int64()), "group_hash": pa.array(group_hashes, pa.int64())}


def told_apart(tables: Sequence[Dump]) -> list[Dump]:
    """Give tables that are to be joined hashes that are equal only for the same row.

    Rows without ids are numbered on from one table to the next, as they would be in one file.
    """
    # The prefix keeps a position from passing for another table's id.
    prefix = ["", "position"] if any(table.provenance.paired_by == "id" for table in tables) else []
    done: list[Dump] = []
    for number, table in enumerate(tables):
        earlier = list(zip(tables[:number], done, strict=True))
        if copy := next((new for old, new in earlier if old.table.equals(table.table)), None):
            log.warning("%s: has the same rows as %s, so each counts once as evidence.", table.name, copy.name)
            done.append(replace(table, table=copy.table))
        elif table.provenance.paired_by == "position":
            first = sum(map(len, done))
            done.append(_rehashed(table, ([*prefix, str(first + row)] for row in range(len(table)))))
        elif any(_reuses_ids(table, new) for new in done):
            done.append(_rehashed(table, ([str(number), one] for one in table.column("id").to_pylist())))
        else:
            done.append(table)
    return done


def _reuses_ids(table: Dump, other: Dump) -> bool:
    """Return whether the same ids stand for other rows, as they do where each file is numbered from 0."""
    _, ours, theirs = np.intersect1d(table.array("content_hash"), other.array("content_hash"), return_indices=True)
    if not len(ours):
        return False
    shared = f"{table.name}: shares {counted(len(ours), 'id')} with {other.name}"
    if table.has("label") and other.has("label"):
        pairs = zip(_labels(table, ours), _labels(other, theirs), strict=True)
        # A few labels may have been corrected between two runs over the same rows.
        if sum(one != another for one, another in pairs) > 0.1 * len(ours):
            log.info("%s, but their labels differ, so they are taken for different rows", shared)
            return True
    log.warning("%s, so those rows count as copies.\nIf they are different rows, give them different ids.", shared)
    return False


def _labels(table: Dump, rows: Ints) -> list[str]:
    return [meaning(label or "") for label in table.texts("label").take(rows).to_pylist()]


def _rehashed(table: Dump, names: Iterable[Sequence[str]]) -> Dump:
    """Replace each row's hash, and its group's where the table names no group for it."""
    old, groups = table.array("content_hash"), table.array("group_hash")
    new = np.array(list(map(text_hash, names)), np.int64)
    return table.with_column("content_hash", new).with_column("group_hash", np.where(groups == old, new, groups))
