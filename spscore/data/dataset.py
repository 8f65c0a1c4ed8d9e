"""A file checked from end to end, whose examples can then be streamed.

The check costs a small part of what the model does. It finds a bad row before an hour of scoring, not
after, and it gives the row count and what must be known of the labels as a whole.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from spscore.data.bad_rows import BadRows, warn_of_rows
from spscore.data.byte_literals import unwrap_byte_literals
from spscore.data.columns import find_column
from spscore.data.example import Example, Layout
from spscore.data.labels.matching import LabelReading
from spscore.data.limits import ROW_CHARACTERS, ROW_TOO_LONG
from spscore.data.options import ReadOptions
from spscore.data.table import BadRow, Record, RowError, Table, cell_text
from spscore.errors import listed, quoted
from spscore.store.hashes import add_to_data_hash, text_hash

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    table: Table
    options: ReadOptions
    rows: int
    labelled_groups: int
    """Counted up to two, which is all that is asked of it."""
    skipped: tuple[int, ...]
    """The lines of the bad rows that were passed over."""
    kept: tuple[str, ...]
    labels: LabelReading
    examples: Callable[[], Iterator[Example]]
    data_hash: str
    """Of the texts and labels, in any order."""
    fingerprint: str

    @property
    def name(self) -> str:
        return self.table.name


class Fingerprint:
    """A hash of all that a sequence of examples puts in a dump, in order."""

    def __init__(self) -> None:
        self._hash = hashlib.blake2b(digest_size=16)

    def add(self, *examples: Example) -> "Fingerprint":
        for e in examples:
            self._hash.update(msgspec.msgpack.encode((e.id, e.content_hash, e.gold, e.options, e.kept)))
        return self

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()


def check_dataset(table: Table, layout: Layout, options: ReadOptions) -> Dataset:
    chosen = {role: column for role, column in layout.roles.items() if column is not None}
    log.info("%s: columns %s", table.name, listed(f"{role}={column}" for role, column in chosen.items()))
    kept = tuple(dict.fromkeys(find_column(table, name, "--keep") for name in options.keep))
    columns = tuple(dict.fromkeys([*chosen.values(), *kept]))
    table = unwrap_byte_literals(table, columns, options.limit)
    read = partial(_read, table, layout, columns, kept, options.limit)

    rows, groups, row_hashes, fingerprint = 0, set[int](), 0, Fingerprint()
    bad, empty = BadRows(table, options.skip_bad_rows), []
    for row in read():
        if isinstance(row, BadRow):
            bad.add(row)
            continue
        rows, row_hashes = rows + 1, row_hashes + row.row_hash
        fingerprint.add(row)
        if row.gold is not None and len(groups) < 2:
            groups.add(row.group_hash)
        if not all(map(str.strip, row.texts)):
            empty.append(row.line)
    bad.conclude(rows)
    warn_of_rows(table, empty, "scored with an empty text")

    def examples() -> Iterator[Example]:
        return (row for row in read() if isinstance(row, Example))

    hashes = add_to_data_hash("0", [row_hashes]), fingerprint.digest
    return Dataset(table, options, rows, len(groups), tuple(bad.lines), kept, layout.conclude(), examples, *hashes)


def only_example(table: Table, layout: Layout) -> Example:
    """The example of a table of one row."""
    row = next(_read(table, layout, table.columns, (), 1))
    if isinstance(row, BadRow):
        raise table.error(row)
    return row


def _read(
    table: Table, layout: Layout, columns: Sequence[str], kept: Sequence[str], limit: int | None
) -> Iterator[Example | BadRow]:
    good = 0
    for position, record in enumerate(table.records(columns)):
        row = record if isinstance(record, BadRow) else _example(record, layout, kept, position)
        yield row
        good += isinstance(row, Example)
        if good == limit:
            return


def _example(record: Record, layout: Layout, kept: Sequence[str], position: int) -> Example | BadRow:
    id_column = layout.roles["id"]
    identifier = str(position) if id_column is None else cell_text(record.cells.get(id_column)) or ""
    try:
        content = layout.content(record.cells)
        if sum(map(len, content.texts)) > ROW_CHARACTERS:
            raise RowError(ROW_TOO_LONG)
        cells = tuple(cell_text(record.cells.get(name)) for name in kept)
        # Parquet would refuse these only once the model had run.
        "".join([identifier, *filter(None, cells), *(content.gold or ()), *content.options]).encode()
        hashes = text_hash(content.texts), text_hash(content.group)
        found = content.texts, content.gold, content.options
        return Example(identifier, record.line, *found, *hashes, cells, content.answer_starts)
    except RowError as error:
        problem = str(error)
    except UnicodeError:
        problem = "a text is not valid Unicode: it holds half a surrogate pair, or stray bytes."
    # A line of JSON may hold many examples.
    return BadRow(record.line, f"id {quoted(identifier)}: {problem}" if id_column and identifier else problem)
