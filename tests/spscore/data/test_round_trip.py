"""Any texts, written by a standard writer, read back the same."""

import csv
import gzip
import io
import json
import logging
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.spscore.data.reading import examples, json_lines

TRICKY = [*'""\',;|\t\n\r \\=-#é好🙂\x85\u2028', "NA", "null", "007", "1e5", "true", "label", "{", "[", "b'"]
texts = st.lists(st.sampled_from(TRICKY) | st.text(max_size=4), max_size=6).map("".join)
tables = st.lists(
    st.fixed_dictionaries({"id": texts, "text": texts, "label": st.sampled_from("01")}), min_size=1, max_size=6
)


def delimited(delimiter, quoting=csv.QUOTE_MINIMAL):
    def write(path, rows):
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=delimiter, quoting=quoting)
            writer.writeheader()
            writer.writerows(rows)

    return write


def arrow_stream(path, rows):
    table = pa.Table.from_pylist(rows)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def zipped(path, rows):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("set/README.txt", "About this set")
        archive.writestr("__MACOSX/set/._data.jsonl", "resource fork")
        archive.writestr("set/data.jsonl", json_lines(rows))


def xlsx(path, rows):
    book = openpyxl.Workbook()
    try:
        for row in [list(rows[0]), *([row[name] for name in rows[0]] for row in rows)]:
            book.active.append(row)
    except openpyxl.utils.exceptions.IllegalCharacterError:
        assume(False)
    # XML cannot hold these two, and openpyxl writes a carriage return in a way that no reader can recover.
    assume(not set("".join(str(cell) for row in rows for cell in row.values())) & set("\r\ufffe\uffff"))
    content = io.BytesIO()
    book.save(content)
    path.write_bytes(content.getvalue())


WRITERS = {
    "jsonl": lambda path, rows: path.write_bytes(json_lines(rows)),
    "json": lambda path, rows: path.write_text(json.dumps(rows, indent=2)),
    **{
        f"json-{orient}": lambda path, rows, orient=orient: pd.DataFrame(rows).to_json(path, orient=orient)
        for orient in ("columns", "index", "split", "table")
    },
    "csv": delimited(","),
    "csv-quoted": delimited(",", csv.QUOTE_ALL),
    "semicolons": delimited(";"),
    "bars": delimited("|"),
    "tsv": delimited("\t"),
    "tsv-quoted": delimited("\t", csv.QUOTE_ALL),
    "parquet": lambda path, rows: pd.DataFrame(rows).to_parquet(path),
    "arrow-file": lambda path, rows: pd.DataFrame(rows).to_feather(path),
    "arrow-stream": arrow_stream,
    "xlsx": xlsx,
    "gzip": lambda path, rows: path.write_bytes(gzip.compress(json_lines(rows))),
    "zip": zipped,
}


def read_back(write, rows):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(logging.Logger, "warning") as warning:
        write(Path(folder) / "data", rows)
        found = examples(Path(folder) / "data")
    # Where a file is valid under both quotings, the reader's duty is to say so.
    assume(not any("--quoting" in call.args[0] for call in warning.call_args_list) or len(found) == len(rows))
    return found


def is_wrapped(cells):
    return all(cell.strip().startswith("b'") or not cell.strip() for cell in cells) and any(map(str.strip, cells))


@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=60)
@given(tables)
def test_texts_and_ids_come_back_as_they_were_written(form, rows):
    assume(not is_wrapped([row["text"] for row in rows]) and not is_wrapped([row["id"] for row in rows]))
    found = [(e.id, *e.texts, e.gold) for e in read_back(WRITERS[form], rows)]
    assert found == [(r["id"], r["text"], (["NEGATIVE", "POSITIVE"][int(r["label"])],)) for r in rows]


@pytest.mark.parametrize("form", ["csv", "tsv", "semicolons"])
@given(st.lists(texts.filter(str.strip), min_size=1, max_size=5).filter(lambda cells: not is_wrapped(cells)))
def test_a_single_column_comes_back_as_it_was_written(form, cells):
    assert [e.texts[0] for e in read_back(WRITERS[form], [{"text": cell} for cell in cells])] == cells
