"""A dump as a sheet for the people who review its rows: their own columns, and then the model's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spscore.data.cells import cell_text
from spscore.data.columns import plain
from spscore.data.sheet_types import GENERAL, Formats, sheet_value
from spscore.errors import InputError
from spscore.estimators.catalog import probability_methods
from spscore.outputs.own_columns import OwnColumns
from spscore.outputs.workbook import Cell, Heading, write_workbook
from spscore.store.dump import CONFIDENCE, P_CORRECT, Dump
from spscore.store.dump_stream import DumpStream

MOST_ROWS, MOST_COLUMNS = 2**20 - 1, 2**14
SHARE, DECIMAL = "0.00%", "0.0000"
SAMPLED_ROWS = 1000


@dataclass(frozen=True)
class _Column:
    heading: str
    source: str
    """Its name in the dump."""
    cell: Callable[[Any], Cell]
    is_added: bool = True


def require_room(path: Path, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise InputError(
            f"{path}: a sheet holds {MOST_ROWS:,} rows of {MOST_COLUMNS:,} columns, and this takes {rows:,} of "
            f"{columns:,}.\nName a .csv or a .parquet file."
        )


def write_review_sheet(path: Path, dump: DumpStream, user: OwnColumns, method: str, runners_up: Sequence[str]) -> None:
    """`method` is the one whose column is headed "confidence"."""
    first = next(dump.blocks())
    own = [
        _Column(name, source, partial(_kept_cell, formats=formats), is_added=False)
        for (name, formats), source in zip(user.formats.items(), dump.provenance.kept, strict=True)
    ]
    columns = [*own, *_added_columns(dump, first, user, method, runners_up)]
    require_room(path, dump.rows, len(columns))
    taken = {plain(column.heading) for column in own}
    headings = [
        Heading(
            _unused(column.heading, taken) if column.is_added else column.heading,
            _length(first, column),
            column.is_added,
        )
        for column in columns
    ]

    def rows() -> Iterator[list[Cell]]:
        for table in dump.tables():
            for batch in table.select([column.source for column in columns]).to_batches(SAMPLED_ROWS):
                for values in zip(*(array.to_pylist() for array in batch.columns), strict=True):
                    yield [
                        None if value is None else one.cell(value) for one, value in zip(columns, values, strict=True)
                    ]

    write_workbook(path, headings, rows(), dump.rows)


def _added_columns(
    dump: DumpStream, first: Dump, user: OwnColumns, method: str, runners_up: Sequence[str]
) -> Iterator[_Column]:
    def confidence(heading: str, name: str) -> _Column:
        return _Column(heading, CONFIDENCE + name, _shown_as(SHARE if _is_share(dump, first, name) else DECIMAL))

    if dump.provenance.conditions.unit and first.has("entity") and "entity" not in dump.provenance.kept:
        yield _Column("entity", "entity", _text)
        yield from (_Column(name, name, _shown_as(GENERAL)) for name in ("start", "end"))
    yield from (_Column(name, name, _text) for name in ("prediction", "choice") if first.has(name))
    yield confidence("confidence", method)
    if dump.provenance.p_correct:
        yield _Column(P_CORRECT, P_CORRECT, _shown_as(SHARE))
    if first.has("abstain"):
        yield _Column("decision", "abstain", lambda abstains: "review" if abstains else "answered")
    for name in runners_up:
        yield _Column(name, name, _shown_as(SHARE) if name.endswith("probability") else _text)
    yield from (confidence(CONFIDENCE + name, name) for name in first.methods if name != method)
    if user.adds_label:
        yield _Column("label", "label", _text)
    if user.adds_correct:
        yield _Column("correct", "correct", _shown_as(GENERAL))
    if first.has("truncated") and any(block.array("truncated").any() for block in dump.blocks()):
        yield _Column("truncated", "truncated", _shown_as(GENERAL))
    if user.adds_id:
        yield _Column("id", "id", partial(_kept_cell, formats={"number": GENERAL} if user.is_id_a_position else {}))


def _is_share(dump: DumpStream, first: Dump, method: str) -> bool:
    """A confidence that was made elsewhere may be on any scale."""
    if method not in probability_methods(first):
        return False
    values = (block.array(CONFIDENCE + method) for block in dump.blocks())
    return bool(dump.provenance.scored_by) or all(part.min() >= 0 and part.max() <= 1 for part in values)


def _unused(heading: str, taken: set[str]) -> str:
    """The user's own columns keep their names."""
    while plain(heading) in taken:
        heading = f"spscore_{heading}"
    return heading


def _length(block: Dump, column: _Column) -> int:
    cells = [column.cell(value) for value in block.table[column.source][:SAMPLED_ROWS].drop_null().to_pylist()]
    lengths = [len(cell if isinstance(cell, str) else cell[1]) + 2 * isinstance(cell, tuple) for cell in cells if cell]
    return int(np.quantile(lengths or [0], 0.95, method="higher"))


def _kept_cell(text: str, formats: Formats) -> Cell:
    return sheet_value(text, formats) or text or None


def _text(value: object) -> Cell:
    return (", ".join(map(str, value)) if isinstance(value, list) else cell_text(value)) or None


def _shown_as(number_format: str) -> Callable[[object], Cell]:
    return lambda value: (value, number_format)
