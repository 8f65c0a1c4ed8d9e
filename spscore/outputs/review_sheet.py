"""A dump as an Excel sheet for the people who review its rows: their own columns, and then the model's."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from spscore.data.cells import cell_text
from spscore.data.columns import plain
from spscore.data.dataset import Dataset
from spscore.data.kept import GENERAL, Formats, KeptTypes, SheetTypes, sheet_value, usual_formats
from spscore.data.table import Table
from spscore.errors import InputError, counted, listed, quoted, storable
from spscore.estimators.catalog import probability_methods
from spscore.outputs.replacing import seal_workbook
from spscore.render.spreadsheet import for_spreadsheet
from spscore.store.atomic import replacing_file, scratch_folder
from spscore.store.dictionaries import decoded_batches
from spscore.store.dump import CONFIDENCE, P_CORRECT, UNANSWERED, UNANSWERED_CAUSE, Dump, kept_name
from spscore.store.dump_stream import DumpStream

log = logging.getLogger(__name__)


MOST_ROWS, MOST_COLUMNS = 2**20 - 1, 2**14
SHARE, DECIMAL = "0.00%", "0.0000"
SAMPLED_ROWS = 1000

_RESTATED = ("prediction", "confidence", "abstain", "unansweredcause")
"""A sheet has its own version of these columns of a table of scores."""

CELL_CHARACTERS = 32_767
NARROWEST, WIDEST = 9, 60
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_WAS_CUT = -2
"""What XlsxWriter returns for a text that is too long."""

Cell = str | tuple[object, str] | None
"""A text, a value with its number format, or nothing."""


@dataclass(frozen=True)
class OwnColumns:
    formats: Mapping[str, Formats]
    """The heading and the number formats of each of the dump's kept columns, in their order."""
    adds_label: bool
    adds_correct: bool
    adds_id: bool
    """These are true where the sheet needs that column besides the user's own."""
    is_id_a_position: bool


def dataset_columns(dataset: Dataset) -> OwnColumns:
    return OwnColumns(
        formats={name: dataset.sheet_formats[name] for name in dataset.kept},
        adds_label=bool(dataset.labelled_groups) and dataset.roles.get("label") not in dataset.kept,
        adds_correct=bool(dataset.labelled_groups),
        adds_id=dataset.roles.get("id") not in dataset.kept,
        is_id_a_position="id" not in dataset.roles,
    )


def dump_columns(dump: Dump) -> OwnColumns:
    run, is_labelled = dump.provenance, bool(dump.labelled.any())
    headings = {name: bare if kept_name(bare := name.removeprefix("input_")) == name else name for name in run.kept}
    taken = set(map(plain, headings.values()))
    return OwnColumns(
        formats={heading: usual_formats(run.kept_types.get(name)) for name, heading in headings.items()},
        adds_label=is_labelled and dump.has("label") and "label" not in taken,
        adds_correct=is_labelled,
        adds_id="id" not in taken,
        is_id_a_position=False,
    )


def with_table_columns(dump: Dump, table: Table) -> tuple[Dump, OwnColumns]:
    """Replace the kept columns of a dump that was read from `table` with that table's own, in their order."""
    run = dump.provenance
    names = [
        name
        for name in dict.fromkeys(table.columns)
        if table.columns.count(name) == 1
        if kept_name(name) in run.kept or not (plain(name) in _RESTATED or name.startswith(CONFIDENCE))
    ]
    if repeated := [name for name in dict.fromkeys(table.columns) if name and table.columns.count(name) > 1]:
        message = "%s: the sheet leaves out the columns that share a name: %s.\nRename them to keep them."
        log.warning(message, table.name, listed(map(quoted, repeated)))
    types, sheet_types = KeptTypes(names), SheetTypes(names, table.has_types)
    texts: dict[str, list[str | None]] = {name: [] for name in names}
    for whole in table.blocks(tuple(dict.fromkeys(table.columns))):
        block = whole.take(np.flatnonzero(~np.isin(whole.lines, run.skipped)))
        types.add(block)
        sheet_types.add(block)
        for name, cells in texts.items():
            cells += [text and storable(text) for text in map(cell_text, block.cells(name))]
    kept = {f"input_{place}": pa.array(cells, pa.large_string()) for place, cells in enumerate(texts.values())}
    scores = dump.without(*run.kept).table
    columns = dict(zip(scores.column_names, scores.columns, strict=True)) | kept
    own = OwnColumns(
        formats=sheet_types.conclude(types.conclude()),
        adds_label=False,
        adds_correct=bool(dump.labelled.any()) and "correct" not in map(plain, names),
        adds_id=run.paired_by == "position",
        is_id_a_position=True,
    )
    return Dump(dump.name, pa.table(columns), replace(run, kept=tuple(kept))), own


@dataclass(frozen=True)
class _Column:
    heading: str
    source: str
    """Its name in the dump."""
    cell: Callable[[Any], Cell]
    is_added: bool = True


def require_sheet_room(path: Path, rows: int, columns: int) -> None:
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
    require_sheet_room(path, dump.rows, len(columns))
    taken = {plain(column.heading) for column in own}
    headings = [
        _Heading(
            _unused(column.heading, taken) if column.is_added else column.heading,
            _length(first, column),
            column.is_added,
        )
        for column in columns
    ]

    def rows() -> Iterator[list[Cell]]:
        for table in dump.tables():
            for batch in decoded_batches(table.select([column.source for column in columns]), SAMPLED_ROWS):
                for values in zip(*(array.to_pylist() for array in batch.columns), strict=True):
                    yield [
                        None if value is None else one.cell(value) for one, value in zip(columns, values, strict=True)
                    ]

    _write_workbook(path, headings, rows(), dump.rows)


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
    if first.has_recorded(UNANSWERED):
        yield _Column(UNANSWERED_CAUSE, UNANSWERED_CAUSE, _text)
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
    return all(part.min() >= 0 and part.max() <= 1 for part in values)


def _unused(heading: str, taken: set[str]) -> str:
    """The user's own columns keep their names."""
    while plain(heading) in taken:
        heading = f"spscore_{heading}"
    return heading


def _length(block: Dump, column: _Column) -> int:
    batches = decoded_batches(block.table.select([column.source])[:SAMPLED_ROWS], SAMPLED_ROWS)
    cells = (column.cell(value) for batch in batches for value in batch[0].drop_null().to_pylist())
    lengths = [len(cell if isinstance(cell, str) else cell[1]) + 2 * isinstance(cell, tuple) for cell in cells if cell]
    return int(np.quantile(lengths or [0], 0.95, method="higher"))


def _kept_cell(text: str, formats: Formats) -> Cell:
    return sheet_value(text, formats) or text or None


def _text(value: object) -> Cell:
    return (", ".join(map(str, value)) if isinstance(value, list) else cell_text(value)) or None


def _shown_as(number_format: str) -> Callable[[float], Cell]:
    return lambda value: (value, number_format) if math.isfinite(value) else None


@dataclass(frozen=True)
class _Heading:
    name: str
    characters: int
    """The length of the column's longer cells."""
    is_added: bool
    """Whether spscore made the column, which its heading's colour shows."""


def _write_workbook(path: Path, headings: Sequence[_Heading], rows: Iterable[Sequence[Cell]], row_count: int) -> None:
    """Write one row at a time, so that memory does not grow with the rows."""
    # Imported here, so that a run that writes no workbook does not wait for it.
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with replacing_file(path) as draft, scratch_folder(None) as scratch:
        book = Workbook(draft, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        cut = _fill_sheet(book, headings, rows, row_count)
        try:
            book.close()
        except FileCreateError as error:
            # It wraps the OSError, which `replacing_file` reports.
            raise error.args[0] from None
        seal_workbook(draft)
    if cut:
        message = "%s: %s cut to the %s characters that a cell holds."
        log.warning(message, path, counted(cut, "text"), f"{CELL_CHARACTERS:,}")


def _fill_sheet(book: Any, headings: Sequence[_Heading], rows: Iterable[Sequence[Cell]], row_count: int) -> int:
    """Return the number of texts that were cut."""
    sheet, cut = book.add_worksheet("review"), 0
    # XlsxWriter's own escaping misses the second of two sequences that share an underscore, as in _x0041_x0042_.
    sheet._escape_control_characters = lambda text: _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", str(text))
    style = cache(lambda **properties: book.add_format({"valign": "top", **properties}))

    def write_text(row: int, column: int, text: str, **properties: object) -> bool:
        # The quote prefix keeps it text when someone edits the cell.
        shown = style(quote_prefix=for_spreadsheet(text) != text, **properties)
        return bool(sheet.write_string(row, column, text, shown) == _WAS_CUT)

    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, row_count, len(headings) - 1)
    for column, heading in enumerate(headings):
        # The filter's button covers the end of a heading.
        sheet.set_column(column, column, min(max(heading.characters + 2, len(heading.name) + 5, NARROWEST), WIDEST))
        cut += write_text(0, column, heading.name, bold=True, bg_color="#DDEBF7" if heading.is_added else "#EDEDED")
    wraps = [heading.characters > WIDEST for heading in headings]
    for row, cells in enumerate(rows, 1):
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                cut += write_text(row, column, cell, text_wrap=wraps[column])
            elif cell is not None:
                value, number_format = cell
                if isinstance(value, datetime) and value < datetime(1900, 1, 2):
                    # XlsxWriter takes a sheet's first day for a time without a date.
                    value = (value - datetime(1899, 12, 31)) / timedelta(days=1)
                sheet.write(row, column, value, style(num_format=number_format, text_wrap=wraps[column]))
    return cut
