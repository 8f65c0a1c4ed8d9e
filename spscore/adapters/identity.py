"""What identifies a row, and which rows share a group.

A row is known by its texts, or else by its id, or else by its position. `content_hash` is the hash of the surest of
these, and `Provenance.identity` says which it is.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.cells import text_column
from spscore.adapters.column_hashes import hashes_of_texts
from spscore.adapters.roles import ScoresLayout
from spscore.adapters.rows import ABSENT
from spscore.arrays import Bools, Ints
from spscore.data.cells import cell_text
from spscore.data.labels.synonyms import meaning
from spscore.data.list_arrays import is_blank_text
from spscore.data.table import Block, Table
from spscore.errors import counted, storable
from spscore.metrics.answering import empty_texts
from spscore.store.dump import EMPTY_TEXT, PART, Dump, RowTexts
from spscore.store.hashes import add_to_data_hash, text_hash
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.units import has_own_rows

log = logging.getLogger(__name__)

MIN_SHARED = 0.5
"""The share of its rows that one set must have in common with another to be taken for the same set."""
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
    numbers = pa.array(np.arange(len(block))).cast(pa.string())
    ids = text_column(block, layout.id).fill_null("") if layout.id else numbers
    hashes = hashes_of_texts(ids)
    group_hashes = hashes.copy()
    if layout.id and (has_no_id := is_blank_text(ids)).any():
        nothing = [""] * int(has_no_id.sum())
        group_hashes[has_no_id] = hashes_of_texts(nothing, nothing, numbers.filter(has_no_id))
    groups = text_column(block, layout.group).fill_null("") if layout.group else pa.repeat("", len(block))
    # spscore's own output keeps its groups' hashes, so that it gets the same intervals as its dump.
    if layout.is_own_output and (stored := stored_hashes(groups.to_pylist())) is not None:
        group_hashes = stored
    elif (has_group := np.asarray(pc.not_equal(groups, ""))).any():
        group_hashes[has_group] = hashes_of_texts([""] * int(has_group.sum()), groups.filter(has_group))
    return {"content_hash": pa.array(hashes), "group_hash": pa.array(group_hashes)}


def stored_hashes(cells: Sequence[str | None]) -> Ints | None:
    """Return the hashes that spscore wrote into a column of a CSV or JSON file, or None if it holds anything else."""
    if not all(_HASH.fullmatch(cell or "") for cell in cells):
        return None
    return np.array([int(cell or "", 16) for cell in cells], np.uint64).view(np.int64)


def hashes_without_texts(dump: Dump) -> Ints:
    """Return the hash that each row would have among rows with texts, if its request were lost along with its text."""
    return hashes_of_texts([""] * len(dump), ["lost"] * len(dump), dump.texts("id"))


def lost_requests(dump: Dump) -> Bools:
    """Mark the unanswered rows whose texts the log does not have, so that only their ids say which they are."""
    if not (dump.provenance.texts and dump.unanswered.any()):
        return np.zeros(len(dump), bool)
    # The gold file may supply a text, but need not word it as the log does.
    absent = set(dump.provenance.left_out.get(ABSENT, ()))
    is_absent = np.array([one in absent for one in dump.column("id").to_pylist()])
    return np.asarray(is_absent | (dump.array("content_hash") == hashes_without_texts(dump)))


def with_texts_of(dump: Dump, other: Dump) -> Dump:
    """Identify each lost request as `other` identifies its row of the same id, unless their texts already pair them."""
    if not (lost := lost_requests(dump)).any():
        return dump
    hashes, theirs = dump.array("content_hash").copy(), other.array("content_hash")
    # Ids are alike in many sets, so the rows that have texts on both sides must show that this is the same one.
    with_texts = ~lost & ~np.isin(hashes_without_texts(dump), hashes_without_texts(other)[lost_requests(other)])
    if not with_texts.any() or np.isin(hashes[with_texts], theirs).mean() < MIN_SHARED:
        return dump
    by_id = dict(zip(other.column("id").to_pylist(), theirs.tolist(), strict=True))
    rows = np.flatnonzero(lost & ~np.isin(hashes, theirs))
    hashes[rows] = list(map(by_id.get, dump.array("id")[rows], hashes[rows]))
    return _with_hashes(dump, "content_hash", hashes)


def known_by_texts(table: Dump, columns: tuple[str, ...], hashes: Ints, groups: Ints | None = None) -> Dump:
    """Identify a table's rows by the `hashes` of their texts. A row takes its one of `groups` if it names none."""
    own = table.array("group_hash")
    has_no_group = np.zeros(len(table), bool)
    if groups is not None:
        has_no_group = (own == table.array("content_hash")) | (table.array("id") == "")
        table = _with_hashes(table, "group_hash", np.where(has_no_group, groups, own))
    data_hash = add_to_data_hash("0", hashes.tolist())
    texts = RowTexts(columns=columns, data_hash=data_hash, give_groups=bool(has_no_group.all()))
    return replace(_with_hashes(table, "content_hash", hashes), provenance=replace(table.provenance, texts=texts))


def row_names(dump: Dump) -> list[tuple[str, ...]]:
    """Return each row's id. The parts of an example share its id, so each is named by its `part` too."""
    names = ("id", PART) if dump.provenance.conditions.unit else ("id",)
    return list(zip(*(dump.column(name).to_pylist() for name in names), strict=True))


def hashes_of_names(dump: Dump, identity: str) -> Ints:
    """Return the hashes that the rows would have in a table with only their "id", or only their "position"."""
    names = row_names(dump)
    if identity == "position":
        numbers = _example_numbers(dump, names)
        names = [(str(number), *name[1:]) for number, name in zip(numbers, names, strict=True)]
    hashes = hashes_of_texts([name[0] for name in names])
    if not dump.provenance.conditions.unit:
        return hashes
    return hashes_of_texts(list(map(str, hashes.tolist())), [part for _, part in names])


def _example_numbers(dump: Dump, names: Sequence[tuple[str, ...]]) -> Sequence[int]:
    """Return the position of each row's example. An example's parts follow one another."""
    if not dump.provenance.conditions.unit:
        return range(len(dump))
    return [0, *accumulate(int(one[0] != other[0]) for one, other in pairwise(names))][: len(names)]


def identified_by(dump: Dump, identity: str) -> Dump:
    """Return the dump as if it had come from a table that has only ids, or only positions, to identify its rows."""
    run = dump.provenance
    if run.identity == identity:
        return dump
    if has_own_rows(run):
        return _without_texts(dump)
    hashes = hashes_of_names(dump, identity)
    examples = hashes.tolist()
    if run.conditions.unit and identity == "position":
        examples = [text_hash([str(number)]) for number in set(_example_numbers(dump, row_names(dump)))]
    run = replace(run, paired_by=identity, texts=None, data_hash=add_to_data_hash("0", examples))
    return replace(_with_hashes(dump, "content_hash", hashes), provenance=run)


def _without_texts(entities: Dump) -> Dump:
    """An example without entities has no row, so only the hash of a table's own ids or positions covers them all."""
    if (texts := entities.provenance.texts) is None:
        return entities
    if texts.give_groups:
        # The groups are what ties one model's entities to another's.
        entities = _with_hashes(entities, "group_hash", hashes_of_texts(entities.column("id").to_pylist()))
    entities = _with_hashes(entities, "content_hash", hashes_of_names(entities, "id"))
    return replace(entities, provenance=replace(entities.provenance, texts=None))


def identified_with_groups(dump: Dump, identity: str) -> Dump:
    """Identify each row by its id or position together with its group, which stands for one of its texts."""
    dump = identified_by(dump, identity)
    columns = (list(map(str, dump.array(name).tolist())) for name in ("content_hash", "group_hash"))
    return _with_hashes(dump, "content_hash", hashes_of_texts(*columns))


def _with_hashes(dump: Dump, column: str, hashes: Ints) -> Dump:
    dump.column(column)
    position = dump.table.column_names.index(column)
    return replace(dump, table=dump.table.set_column(position, column, pa.array(hashes, pa.int64())))


def told_apart(tables: Sequence[Dump]) -> list[Dump]:
    """Give tables that are to be joined hashes that are equal only for the same row.

    Rows without ids are numbered on from one table to the next, as they would be in one file.
    """
    if any(table.has_recorded(EMPTY_TEXT) for table in tables):
        # Joining keeps only the columns that every table has.
        tables = [table.with_column(EMPTY_TEXT, empty_texts(table)) for table in tables]
    if all(table.provenance.texts for table in tables):
        return list(tables)
    tables = [identified_by(table, table.provenance.paired_by) for table in tables]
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
