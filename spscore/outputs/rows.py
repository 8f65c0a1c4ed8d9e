"""A dump's rows as CSV or JSON Lines, for people and for other programs."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.garbage import collection_paused
from spscore.render.spreadsheet import for_spreadsheet
from spscore.store.atomic import replacing_file
from spscore.store.dictionaries import decoded_batches
from spscore.store.dump import EMPTY_TEXT, FIT, LOG_MODEL, NEARNESS, Dump
from spscore.store.dump_stream import DumpStream

BATCH_ROWS = 4096
_JSON = json.JSONEncoder(ensure_ascii=False)


@collection_paused()
def write_csv(path: Path, dump: DumpStream) -> None:
    batches = (batch for block in dump.blocks() for batch in _batches(_with_metadata(block)))
    _write_csv(path, dump.tables(), batches, _columns(_with_metadata(next(dump.blocks()))))


def write_table_as_csv(path: Path, table: pa.Table) -> None:
    _write_csv(path, [table], table.to_batches(BATCH_ROWS), table.column_names)


def _write_csv(
    path: Path, tables: Iterable[pa.Table], batches: Iterable[pa.RecordBatch], header: Sequence[str]
) -> None:
    # Without a byte-order mark Excel garbles accents; with one, a program that does not expect it fails.
    chunks = (chunk for table in tables for column in table.columns for chunk in column.chunks)
    values = (chunk.dictionary if pa.types.is_dictionary(chunk.type) else chunk for chunk in chunks)
    texts = (array for array in values if pa.types.is_string(array.type))
    encoding = "utf-8" if all(pc.all(pc.string_is_ascii(text), min_count=0).as_py() for text in texts) else "utf-8-sig"
    with replacing_file(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        # Every text is quoted, so that a spreadsheet that splits at semicolons finds no new cell in one.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(for_spreadsheet, header))
        for batch in batches:
            writer.writerows(zip(*map(_csv_cells, batch.columns), strict=True))


@collection_paused()
def write_json_lines(path: Path, dump: DumpStream) -> None:
    with replacing_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for batch in (batch for block in dump.blocks() for batch in _batches(_with_metadata(block))):
            file.writelines(json.dumps(row) + "\n" for row in batch.to_pylist())


def _with_metadata(dump: Dump) -> Dump:
    """Add columns for a log's model and for where each calibrator came from, since these formats have no metadata."""
    if model := dump.provenance.log_model:
        dump = dump.with_column(LOG_MODEL, np.full(len(dump), model))
    for method, fit in dump.provenance.fits.items():
        dump = dump.with_column(FIT + method, np.full(len(dump), fit))
    return dump


def _columns(dump: Dump) -> list[str]:
    """Order the columns so that the arrays and the hashes come after those that a person reads."""
    technical = ("logits", "text_lengths", "truncated", "content_hash", "group_hash", EMPTY_TEXT, LOG_MODEL)
    last = [name for name in technical if dump.has(name)]
    left_out = ("samples", "calibrator_logits", NEARNESS)
    return [name for name in dump.table.column_names if name not in (*last, *left_out)] + last


def _batches(dump: Dump) -> Iterator[pa.RecordBatch]:
    for batch in decoded_batches(dump.table.select(_columns(dump)), BATCH_ROWS):
        for name in filter(dump.has, ("content_hash", "group_hash")):
            # Spreadsheets and JavaScript round a 64-bit integer.
            digits = batch[name].to_numpy().astype(">i8").tobytes().hex(" ", 8).split()
            batch = batch.set_column(batch.schema.names.index(name), name, pa.array([f"0x{one}" for one in digits]))
        yield batch


def _csv_cells(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if pa.types.is_nested(column.type):
        return [_JSON.encode(value) if isinstance(value, list) else value for value in values]
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return [text and for_spreadsheet(text) for text in values]
    return values
