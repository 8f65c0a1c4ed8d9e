"""A dump's rows as CSV or JSON Lines, for people and for other programs."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.render.spreadsheet import for_spreadsheet
from spscore.store.atomic import replacing_file
from spscore.store.dictionaries import decoded_batches
from spscore.store.dump import EMPTY_TEXT, FIT, LOG_MODEL, NEARNESS, Dump
from spscore.store.dump_stream import DumpStream


def write_csv(path: Path, dump: DumpStream) -> None:
    rows = (row for block in dump.blocks() for row in _rows(_with_metadata(block)))
    _write_csv(path, dump.tables(), rows, _columns(_with_metadata(next(dump.blocks()))))


def write_table_as_csv(path: Path, table: pa.Table) -> None:
    _write_csv(
        path, [table], (row for batch in table.to_batches(4096) for row in batch.to_pylist()), table.column_names
    )


def _write_csv(path: Path, tables: Iterable[pa.Table], rows: Iterable[dict[str, Any]], header: Sequence[str]) -> None:
    # Without a byte-order mark Excel garbles accents; with one, a program that does not expect it fails.
    chunks = (chunk for table in tables for column in table.columns for chunk in column.chunks)
    values = (chunk.dictionary if pa.types.is_dictionary(chunk.type) else chunk for chunk in chunks)
    texts = (array for array in values if pa.types.is_string(array.type))
    encoding = "utf-8" if all(pc.all(pc.string_is_ascii(text), min_count=0).as_py() for text in texts) else "utf-8-sig"
    with replacing_file(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        # Every text is quoted, so that a spreadsheet that splits at semicolons finds no new cell in one.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row.values()) for row in rows)


def write_json_lines(path: Path, dump: DumpStream) -> None:
    with replacing_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(row) + "\n" for block in dump.blocks() for row in _rows(_with_metadata(block)))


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


def _rows(dump: Dump) -> Iterator[dict[str, Any]]:
    for batch in decoded_batches(dump.table.select(_columns(dump)), 4096):
        for row in batch.to_pylist():
            # Spreadsheets and JavaScript round a 64-bit integer.
            yield row | {name: f"0x{row[name] % 2**64:016x}" for name in ("content_hash", "group_hash") if name in row}


def _cell(value: object) -> object:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return for_spreadsheet(value) if isinstance(value, str) else value
