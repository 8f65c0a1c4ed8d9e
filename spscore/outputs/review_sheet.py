"""A dump as an Excel sheet for the people who review its rows: their own columns, and then the model's."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.dump_labels import label_choices, takes_verdicts
from spscore.data.cells import cell_text
from spscore.data.columns import plain
from spscore.data.dataset import Dataset
from spscore.data.kept import GENERAL, Formats, KeptTypes, SheetTypes, sheet_value, usual_formats
from spscore.data.table import Table
from spscore.errors import InputError, counted, listed, quoted, storable
from spscore.estimators.catalog import probability_methods
from spscore.metrics.drawing import Pool, drawing_columns, require_own_ids, row_names
from spscore.outputs.workbook import Cell, SheetColumn, write_workbook
from spscore.store.dictionaries import decoded_batches
from spscore.store.draw import AUDIT, DRAW_COLUMN, Draw
from spscore.store.dump import (
    CONFIDENCE,
    P_CORRECT,
    PART,
    STAGE,
    UNANSWERED,
    UNANSWERED_CAUSE,
    Dump,
    Provenance,
    kept_name,
)
from spscore.store.dump_stream import DumpStream

log = logging.getLogger(__name__)


MOST_ROWS, MOST_COLUMNS = 2**20 - 1, 2**14
SHARE, DECIMAL = "0.00%", "0.0000"
SAMPLED_ROWS = 1000

_RESTATED = ("prediction", "confidence", "abstain", "unansweredcause")
"""A sheet has its own version of these columns of a table of scores."""

FREE_TEXT_WIDTH = 30
_DECISION = "spscore:decision"


@dataclass(frozen=True)
class OwnColumns:
    formats: Mapping[str, Formats]
    """The heading and the number formats of each of the dump's kept columns, in their order."""
    adds_label: bool
    adds_correct: bool
    adds_id: bool
    """These are true where the sheet needs that column besides the user's own."""
    is_id_a_position: bool
    adds_part: bool = False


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
class Column:
    heading: str
    source: str | None
    """Its name in the dump, or None if every row has the same cell."""
    cell: Callable[[Any], Cell]
    is_added: bool = True
    choices: Sequence[str] | None = None
    """For the column that people fill in, what its drop-down offers."""


def require_sheet_room(path: Path, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise InputError(
            f"{path}: a sheet holds {MOST_ROWS:,} rows of {MOST_COLUMNS:,} columns, and this takes {rows:,} of "
            f"{columns:,}.\nName a .csv or a .parquet file."
        )


def write_review_sheet(
    path: Path, dump: DumpStream, user: OwnColumns, method: str, runners_up: Sequence[str], audit: int | None, seed: int
) -> None:
    """`method` is the one whose column is headed "confidence". `audit` answered rows go to review too."""
    first, own = next(dump.blocks()), kept_columns(dump.provenance, user)
    returning: list[Column] = []
    if dump.rows and (audit or not all(block.labelled.all() for block in dump.blocks())):
        pool = dump.map(lambda block: block.select([*drawing_columns(method), "option_names"])).whole()
        draw, audited = _audit_of(pool, method, audit, seed)
        returning = returning_columns(pool, draw)
        named = (first.texts(one.source).to_pylist() for one in own if one.source and plain(one.heading) == "id")
        has_id = first.texts("id").to_pylist() in named
        user = replace(user, adds_id=user.adds_id or not has_id, adds_part=True)
    else:
        audited = pa.array([], pa.string())
    if first.has("abstain"):
        dump = dump.map(partial(_with_decisions, audited=audited))
    write_sheet(
        path, "review", dump, with_headings([*own, *_added_columns(dump, first, user, method, runners_up), *returning])
    )


def _audit_of(pool: Dump, method: str, rows: int | None, seed: int) -> tuple[Draw | None, pa.StringArray]:
    """Return the record of which rows go to review, if any do, and the names of the answered ones among them."""
    if not pool.has("abstain"):
        return None, pa.array([], pa.string())
    if rows:
        require_own_ids(pool)
    draw, audited = Pool.of(pool).audit(method, rows or 0, seed)
    if rows:
        log.info(
            "%s: %s sent to review too, with the decision %s",
            pool.name,
            counted(int(audited.sum()), "answered row"),
            AUDIT,
        )
    return draw, row_names(pool).filter(audited)


def _with_decisions(block: Dump, audited: pa.StringArray) -> Dump:
    answered = np.where(np.asarray(pc.is_in(row_names(block), audited)), AUDIT, "answered")
    return block.with_column(_DECISION, np.where(block.array("abstain"), "review", answered))


def kept_columns(run: Provenance, user: OwnColumns) -> list[Column]:
    return [
        Column(name, source, partial(_kept_cell, formats=formats), is_added=False)
        for (name, formats), source in zip(user.formats.items(), run.kept, strict=True)
    ]


def identifying_columns(dump: Dump) -> list[Column]:
    return [Column(name, name, _text) for name in ("id", PART)[: 2 if dump.provenance.conditions.unit else 1]]


def predicted_columns(dump: Dump) -> Iterator[Column]:
    if dump.provenance.conditions.unit and dump.has_recorded("entity"):
        yield Column("entity", "entity", _text)
        yield from (Column(name, name, _shown_as(GENERAL)) for name in ("start", "end"))
    yield from (Column(name, name, _text) for name in ("prediction", "choice") if dump.has(name))


def returning_columns(pool: Dump, draw: Draw | None) -> list[Column]:
    """Return the empty column for a person's labels, and the one that records how the rows were drawn."""
    labels = Column("correct" if takes_verdicts(pool) else "label", None, lambda _: None, choices=label_choices(pool))
    line = draw.text if draw else None
    return [labels, Column(DRAW_COLUMN, None, lambda _: line)] if draw else [labels]


def with_headings(columns: Sequence[Column]) -> list[Column]:
    """Give spscore's columns a prefix where their names are taken. The user's own columns keep theirs."""
    taken, named = {plain(column.heading) for column in columns if not column.is_added}, []
    for column in columns:
        heading = column.heading
        while column.is_added and plain(heading) in taken:
            heading = f"spscore_{heading}"
        taken.add(plain(heading))
        named.append(replace(column, heading=heading))
    return named


def write_sheet(path: Path, title: str, dump: DumpStream, columns: Sequence[Column]) -> None:
    require_sheet_room(path, dump.rows, len(columns))
    first, sources = next(dump.blocks()), list(dict.fromkeys(filter(None, (column.source for column in columns))))
    shown = [SheetColumn(one.heading, one.cell, _length(first, one), one.is_added, one.choices) for one in columns]

    def batches() -> Iterator[list[pa.Array]]:
        for table in dump.tables():
            for batch in decoded_batches(table.select(sources), SAMPLED_ROWS):
                # A column without a source makes the same cell of any value.
                yield [batch[one.source] if one.source else pa.repeat(0, len(batch)) for one in columns]

    write_workbook(path, title, shown, batches())


def _added_columns(
    dump: DumpStream, first: Dump, user: OwnColumns, method: str, runners_up: Sequence[str]
) -> Iterator[Column]:
    def confidence(heading: str, name: str) -> Column:
        return Column(heading, CONFIDENCE + name, _shown_as(SHARE if _is_share(dump, first, name) else DECIMAL))

    yield from predicted_columns(first)
    yield confidence("confidence", method)
    if dump.provenance.p_correct:
        yield Column(P_CORRECT, P_CORRECT, _shown_as(SHARE))
    if first.has("abstain"):
        yield Column("decision", _DECISION, _text)
    if dump.provenance.cascade:
        yield Column(STAGE, STAGE, _shown_as(GENERAL))
    if first.has_recorded(UNANSWERED):
        yield Column(UNANSWERED_CAUSE, UNANSWERED_CAUSE, _text)
    for name in runners_up:
        yield Column(name, name, _shown_as(SHARE) if name.endswith("probability") else _text)
    yield from (confidence(CONFIDENCE + name, name) for name in first.methods if name != method)
    if user.adds_label:
        yield Column("label", "label", _text)
    if user.adds_correct:
        yield Column("correct", "correct", _shown_as(GENERAL))
    if first.has("truncated") and any(block.array("truncated").any() for block in dump.blocks()):
        yield Column("truncated", "truncated", _shown_as(GENERAL))
    if user.adds_id:
        yield Column("id", "id", partial(_kept_cell, formats={"number": GENERAL} if user.is_id_a_position else {}))
    if dump.provenance.conditions.unit and user.adds_part:
        yield Column(PART, PART, _text)


def _is_share(dump: DumpStream, first: Dump, method: str) -> bool:
    """A confidence that was made elsewhere may be on any scale."""
    if method not in probability_methods(first):
        return False
    values = (block.array(CONFIDENCE + method) for block in dump.blocks())
    return all(part.min() >= 0 and part.max() <= 1 for part in values)


def _length(block: Dump, column: Column) -> int:
    if column.source is None:
        return max(map(len, column.choices or [" " * FREE_TEXT_WIDTH])) if column.choices is not None else 0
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
