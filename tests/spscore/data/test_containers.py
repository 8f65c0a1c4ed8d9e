import datetime
import gzip
import io
import json
import os
import sys
import threading
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spscore import InputError
from tests.spscore.data.reading import examples, read, saved
from tests.tiny import NLI

GOOD, BAD = '{"text": "good", "label": 1}', '{"text": "bad", "label": 0}'
CLEAN = [("good", "POSITIVE"), ("bad", "NEGATIVE")]


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeff\r\n{GOOD}\r\n\r\n{{}}\r\n{BAD}",
        f"[{GOOD}, {BAD}]",
        f"[\n{GOOD},\n{BAD}\n]\n",
        f'{{"version": 1, "data": [\n{GOOD},\n{BAD}\n]}}',
        '{\n "text": "good",\n "label": true\n}\n{\n "text": "bad",\n "label": 0.0\n}\n',
        '{"text": ["good", "bad"], "label": [1, 0]}',
    ],
)
def test_json_in_any_usual_shape_reads_like_json_lines(content):
    assert read(saved(content, "data.jsonl")) == CLEAN


def test_a_label_that_only_a_late_row_has_is_found():
    assert read(saved('{"text": "a"}\n' * 3000 + GOOD))[-1] == CLEAN[0]


def test_json_numbers_are_kept_as_they_were_written():
    (example,) = examples(saved('{"id": 1.10, "text": 1e5}'))
    assert (example.id, *example.texts) == ("1.10", "1e5")


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f'{GOOD}\n\n{{"text": "cut\n{BAD}\n', 3),
        (f'{{"text": oops}}\n{GOOD}\n{BAD}\n', 1),
        (f"garbage\n{GOOD}\n{BAD}\n", 1),
        (f"{GOOD}\n[1]\n{BAD}\n", 2),
        (f'{GOOD}\n{{"label": 1}}\n{BAD}\n', 2),
        (f'[\n{GOOD},\n{{"text": null, "label": 1}},\n{BAD}\n]', 3),
        (f'{GOOD}\n{{"text": "a", "x": {"[" * 300}{"]" * 300}}}\n{BAD}\n', 2),
        (f'{GOOD}\n{{"text": "a", "x": {"[" * 100_000}}}\n{BAD}\n', 2),
    ],
    ids=range(8),
)
def test_a_bad_json_row_stops_the_run_at_its_line_or_is_skipped(content, line):
    with pytest.raises(InputError, match=f"data.jsonl, line {line}: "):
        read(saved(content, "data.jsonl"))
    assert read("data.jsonl", skip_bad_rows=True) == CLEAN


def test_an_array_that_was_cut_short_is_refused():
    with pytest.raises(InputError, match="line 3: not valid JSON"):
        read(saved(f"[\n{GOOD},\n{BAD}"))


def test_the_limit_leaves_later_rows_unread():
    assert read(saved(f"{GOOD}\n{BAD}\nnonsense"), limit=2) == CLEAN


def test_standard_input_and_a_named_pipe_are_read(monkeypatch):
    content = gzip.compress(b"text,label\ngood,1\nbad,0\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read("-") == CLEAN
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[content], daemon=True).start()
    assert read("pipe") == CLEAN


def zipped(**members):
    with zipfile.ZipFile("data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.jsonl", content)
    return "data.zip"


def test_a_zip_of_two_data_files_lists_them():
    with pytest.raises(InputError, match=r"dev\.jsonl, test\.jsonl"):
        read(zipped(dev=GOOD, test=BAD))


@pytest.mark.parametrize("pack", [lambda content: zipped(data=content), lambda c: saved(gzip.compress(c))])
def test_a_file_that_unpacks_past_the_limit_is_refused(pack, monkeypatch):
    monkeypatch.setattr("spscore.data.source.UNPACKED_ALWAYS", 2**20)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(pack(b"\n" * 8 * 2**20))


@pytest.mark.parametrize("write", ["to_parquet", "to_feather", "to_excel", "to_csv"])
def test_a_file_that_was_cut_short_is_refused(write):
    path = Path({"to_excel": "data.xlsx", "to_csv": "data.csv.gz"}.get(write, "data"))
    getattr(pd.DataFrame({"text": [f"text {n}" for n in range(500)]}), write)(path)
    with pytest.raises(InputError, match=path.name):
        read(saved(path.read_bytes()[:-100], path.name))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def test_a_sheet_with_a_title_notes_and_typed_cells_reads_like_the_clean_one():
    rows = [["Reviews"], [], [None, " ID ", "Text", "Label"], [None, 7, "good", True, "note"], [], [None, 8, 1e5, 0.0]]
    book = workbook(About=[["Collected in May"]], Rows=rows)
    book["Rows"]["B4"].number_format = "000"
    book.save("data.xlsx")
    assert [(e.id, e.line, *e.texts, *e.gold) for e in examples("data.xlsx")] == [
        ("007", 4, "good", "POSITIVE"),
        ("8", 6, "100000", "NEGATIVE"),
    ]


def test_two_sheets_of_data_need_the_sheet_flag():
    workbook(Dev=[["text"], ["a"]], Test=[["text"], ["b"]]).save("data.xlsx")
    with pytest.raises(InputError, match=r"(?s)Dev, Test.*--sheet"):
        read("data.xlsx")
    assert read("data.xlsx", sheet="test") == [("b", None)]


FEATURES = {"label": {"names": ["entailment", "neutral", "contradiction"], "_type": "ClassLabel"}}
NUMBERED = pa.table({"premise": ["a", "b", "c"], "hypothesis": ["x", "y", "z"], "label": [0, 2, -1]})
NAMED = [("a", "x", "entailment"), ("b", "y", "contradiction"), ("c", "z", None)]


def test_a_parquet_file_from_datasets_is_read_by_the_names_that_it_carries():
    metadata = {"huggingface": json.dumps({"info": {"features": FEATURES}})}
    pq.write_table(NUMBERED.replace_schema_metadata(metadata), "data.parquet")
    assert read("data.parquet", NLI) == NAMED


def save_split(folder):
    folder.mkdir(parents=True)
    shards = {"data-00000-of-00002.arrow": NUMBERED[:2], "data-00001-of-00002.arrow": NUMBERED[2:]}
    for name, shard in (shards | {"cache-1.arrow": NUMBERED}).items():
        with pa.ipc.new_stream(str(folder / name), shard.schema) as writer:
            writer.write_table(shard)
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in shards]}))
    (folder / "dataset_info.json").write_text(json.dumps({"features": FEATURES}))
    (folder.parent / "dataset_dict.json").write_text("{}")


def test_a_saved_datasets_folder_is_read_shard_by_shard_and_several_splits_are_listed():
    save_split(Path("set/test"))
    assert read("set/test", NLI) == read("set", NLI) == NAMED
    save_split(Path("set/train"))
    with pytest.raises(InputError, match="set/test, set/train"):
        read("set", NLI)


def test_a_data_frame_may_mix_kinds_of_label():
    frame = pd.DataFrame({"text": list("abcde"), "label": [1, "-", True, pd.NA, 0.0]})
    assert [label for _, label in read(frame)] == ["POSITIVE", None, "POSITIVE", None, "NEGATIVE"]


def test_a_parquet_row_is_empty_only_if_all_its_columns_are():
    pq.write_table(pa.table({"text": ["a", "", None, "c"], "other": ["w", "x", None, "z"]}), "data.parquet")
    assert [text for text, _ in read("data.parquet")] == ["a", "", "c"]


def test_a_single_row_that_holds_a_list_is_not_taken_for_a_wrapper():
    assert read(saved('{"text": "good", "label": 1, "items": [{"text": "other"}]}')) == CLEAN[:1]


def test_a_sheets_merged_cells_dates_and_percentages_read_as_they_are_shown():
    rows = [["text", "label"], [0.5, "pos"], [datetime.date(2024, 1, 2)], ["plain", "neg"]]
    book = workbook(Rows=rows, Summary=[["label", "count"], ["pos", 2]])
    book["Rows"].merge_cells("B2:B3")
    book["Rows"]["A2"].number_format = "0%"
    book.save("data.xlsx")
    assert read("data.xlsx") == [("50%", "POSITIVE"), ("2024-01-02", "POSITIVE"), ("plain", "NEGATIVE")]


def test_numbers_whose_names_are_numbers_too_are_read_by_position():
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["1", "0"]}}}})}
    pq.write_table(pa.table({"text": ["good", "bad"], "label": [0, 1]}, metadata=metadata), "data.parquet")
    assert read("data.parquet") == CLEAN
