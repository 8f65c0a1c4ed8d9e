"""The same rows give the same examples in every layout, and each keeps its place."""

import datetime
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spscore
from spscore import InputError
from tests.spscore.data.reading import SENTIMENT, examples, json_lines, read, saved
from tests.spscore.data.test_round_trip import WRITERS

IN_MEMORY = {
    "dicts": list,
    "generator": iter,
    "columns": lambda rows: {name: [row[name] for row in rows] for name in rows[0]},
    "DataFrame": pd.DataFrame,
    "nullable DataFrame": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "Arrow": pa.Table.from_pylist,
}
RESHAPED = {
    "lists": (lambda text, label: {"text": [text], "label": [] if label is None else [label]}, None),
    "nested": (lambda text, label: {"a": {"b": text}, "c": [{"d": label}]}, "text=a.b,label=c.0.d"),
    "names": (lambda text, label: {"Label": "NA" if label is None else SENTIMENT[label], "Sentence": text}, None),
    "Label Studio": (
        lambda text, label: {
            "data": {"text": text},
            "annotations": [] if label is None else [{"result": [{"value": {"choices": [SENTIMENT[label]]}}]}],
        },
        None,
    ),
    "Prodigy": (
        lambda text, label: {"text": text, "label": "pos", "answer": {None: "ignore", 0: "reject", 1: "accept"}[label]},
        None,
    ),
}
texts = st.sampled_from(["good", "NA", "007", "a, b; c", 'say "no"', "好", "two\nlines", "[1]", "label", ""])
labelled_texts = st.tuples(texts, st.sampled_from([0, 1, None])).filter(lambda row: row != ("", None))


def in_every_layout(rows, folder):
    for name, convert in IN_MEMORY.items():
        yield name, convert(rows)
    for name, write in WRITERS.items():
        write(Path(folder) / name, rows)
        yield name, Path(folder) / name


def summary(data, **options):
    return [(e.id, e.texts, e.gold, e.content_hash, e.group_hash) for e in examples(data, **options)]


@settings(max_examples=15)
@given(st.lists(labelled_texts, min_size=1, max_size=5))
def test_the_same_labelled_rows_give_the_same_examples_in_every_layout(pairs):
    rows = [{"text": text, "label": label} for text, label in pairs]
    expected = summary(rows)
    assert [row[:3] for row in expected] == [
        (str(n), (text,), None if label is None else (SENTIMENT[label],)) for n, (text, label) in enumerate(pairs)
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, data in in_every_layout(rows, folder):
            assert summary(data) == expected, name
        for name, (reshape, columns) in RESHAPED.items():
            data = saved(json_lines(reshape(*pair) for pair in pairs), Path(folder) / "reshaped")
            assert summary(data, columns=columns) == expected, name


@settings(max_examples=15)
@given(st.lists(texts | st.just(""), max_size=4))
def test_an_empty_text_in_one_column_keeps_its_row_in_every_layout(first):
    cells = [*first, "last"]
    with tempfile.TemporaryDirectory() as folder:
        arrays = [(kind.__name__, kind(cells)) for kind in (pd.Series, np.array, pa.array)]
        for name, data in [*arrays, *in_every_layout([{"text": cell} for cell in cells], folder)]:
            assert [(e.id, *e.texts) for e in examples(data)] == [(str(n), cell) for n, cell in enumerate(cells)], name


@pytest.mark.parametrize(
    "content",
    [
        "text\ngood\n\nbad\n\n\n",
        'text\r\r\ngood\r\r\n""\r\r\nbad\r\r\n',
        '{"text":"good"}\n\n{"text":""}\n{"text":"bad"}\n',
        '{"text":"good"}\n{"text":null}\n{"text":"bad"}\n',
    ],
)
@pytest.mark.parametrize("limit", [None, 3])
def test_a_blank_line_is_a_text_only_between_the_rows_of_one_column(content, limit):
    assert [(e.id, *e.texts) for e in examples(saved(content), limit=limit)] == [("0", "good"), ("1", ""), ("2", "bad")]


@pytest.mark.parametrize("form", ["jsonl", "json", "parquet", "dicts", "DataFrame"])
def test_an_empty_text_without_a_label_keeps_its_row_where_null_is_not_an_empty_text(form):
    rows = [{"text": "a", "label": 1}, {"text": ""}, {"text": "", "label": None}, {"text": "d", "label": 0}]
    if form in WRITERS:
        WRITERS[form](Path("data"), rows)
    found = examples("data" if form in WRITERS else IN_MEMORY[form](rows))
    assert [(e.id, *e.texts) for e in found] == [("0", "a"), ("1", ""), ("2", ""), ("3", "d")]


def test_rows_in_memory_keep_their_positions_past_an_empty_or_skipped_row():
    rows = [{"text": "a", "label": 1}, {"text": None, "label": None}, {"text": None, "label": 1}, {"text": "d"}]
    assert [e.id for e in examples(rows, skip_bad_rows=True)] == ["0", "3"]


def test_a_dataframes_index_gives_the_ids_unless_it_has_an_id_column():
    frame = pd.DataFrame({"text": ["a", "b", "c"], "label": [0, 1, 1]}, index=pd.Index([70, 5, 12], name="ticket"))
    assert [e.id for e in examples(frame[frame.label == 1])] == ["5", "12"]
    assert [e.id for e in examples(frame.text)] == ["70", "5", "12"]
    first = examples(frame.assign(id=list("xyz")), keep="ticket")[0]
    assert (first.id, first.kept) == ("x", ("70",))


def test_kept_columns_have_their_types_in_the_result_and_are_text_in_the_dump(bundle):
    kept = {
        "count": [3, None],
        "weight": [0.1, 2.0],
        "seen": [True, False],
        "day": [datetime.date(2024, 1, 2)] * 2,
        "code": ["007", "8"],
        "label": [0, 1],
    }
    table = pa.table({"premise": ["a", "b"], "hypothesis": ["c", "d"], **kept})
    result = spscore.score(table, model=bundle, keep=list(kept), out="dump.parquet")
    kept["input_label"] = kept.pop("label")
    for found in (result, spscore.eval("dump.parquet")):
        assert found.table.select(list(kept)).equals(pa.table(kept))
    assert pd.read_parquet("dump.parquet")["weight"].tolist() == ["0.1", "2.0"]


def test_numbers_in_json_are_kept_as_numbers_and_an_id_as_it_is_written(bundle):
    rows = ['"id":1.10,"w":0.5,"n":1,"big":1', '"id":1.5,"w":1.50,"n":2,"big":99999999999999999999']
    data = saved("".join(f'{{"premise":"a","hypothesis":"b",{row}}}\n' for row in rows))
    found = spscore.score(data, model=bundle, keep="w,n,big").table.select(["id", "w", "n", "big"]).to_pydict()
    assert found == {"id": ["1.10", "1.5"], "w": [0.5, 1.5], "n": [1, 2], "big": ["1", "9" * 20]}


@pytest.mark.parametrize("missing", [None, pd.NA, np.nan, pd.NaT])
def test_every_missing_value_is_no_label_and_no_text(missing):
    assert read([{"text": "a", "label": missing}]) == [("a", None)]
    with pytest.raises(InputError, match='row 1: "text" is null'):
        read([{"text": missing, "label": 1}])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "cannot read rows from None"),
        (pd.NA, "cannot read rows from"),
        (3, "cannot read rows from"),
        (b"text", "cannot read rows from"),
        ([], "has no rows"),
        ([None], "must be a dict"),
        (["a fine film", "a poor one"], "pass rows"),
        (["a fine film", None], "pass rows"),
        ("a fine film " * 99, "pass rows"),
        ("", "no such file"),
        ([("a premise", "a hypothesis")], "must be a dict"),
        ({"premise": "a", "hypothesis": "b"}, r"\[row\]"),
        ({"premise": ["a"], "hypothesis": ["b", "c"]}, "differ in length"),
        ({"train": pd.DataFrame(), "test": pd.DataFrame()}, "several tables"),
        (pd.Series({"premise": "a", "hypothesis": "b"}), "one row"),
        (pd.Series([1, 2]), "holds no texts"),
        (np.zeros((2, 2), int), "2 dimensions"),
        (pd.DataFrame([["a", "b", "c"]], columns=["premise", "hypothesis", "premise"]), "could equally be"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_not_rows_is_refused_with_what_to_pass(data, words, bundle):
    with pytest.raises(InputError, match=words):
        spscore.score(data, model=bundle)


@pytest.mark.parametrize(
    "options",
    [
        {"columns": 3},
        {"columns": ["text", "label"]},
        {"label_map": lambda label: label},
        {"label_map": [None]},
        {"out_of_scope": [pd.NA]},
        {"keep": [None]},
        {"limit": pd.NA},
        {"skip_bad_rows": "no"},
        {"encoding": pd.Series(["utf-8"])},
    ],
)
def test_an_option_of_the_wrong_kind_is_an_input_error(options):
    with pytest.raises(InputError):
        read([{"text": "a", "label": 1}], **options)


def test_options_may_be_given_as_pandas_objects():
    frame = pd.DataFrame({"text": ["a", "b"], "label": [7, 8], "genre": ["x", "y"]})
    found = examples(frame, label_map=pd.Series({7: "pos", 8: pd.NA}), keep=frame.columns[2:], limit=np.int64(2))
    assert [(e.gold, e.kept) for e in found] == [(("POSITIVE",), ("x",)), (None, ("y",))]


@pytest.mark.parametrize("form", ["csv", "jsonl", "json", "parquet", "DataFrame", "sparse"])
def test_ten_times_the_columns_take_nothing_like_a_hundred_times_as_long(form):
    def seconds(width):
        names = [f"label {n}" for n in range(width)]
        data = [{"text": "a", "label": 1, **dict.fromkeys(names, "1")}] * 2
        if form == "sparse":
            data = saved("".join(json.dumps({"text": "a", "label": 1, name: 1}) + "\n" for name in names))
        elif form == "DataFrame":
            data = pd.DataFrame(data)
        else:
            WRITERS[form](Path("wide"), data)
            data = "wide"
        start = time.process_time()
        examples(data, keep=None if form == "sparse" else names)
        return time.process_time() - start

    assert seconds(5000) < 30 * seconds(500)
