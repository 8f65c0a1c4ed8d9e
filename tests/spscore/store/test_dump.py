import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spscore
from spscore.store.atomic import replacing_file, replacing_folder
from spscore.store.dump import Dump, kept_name


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.integers(1, 3))
def test_ragged_samples_come_back_padded(widths, passes):
    rows = [np.arange(passes * width, dtype=np.float32).reshape(passes, width) for width in widths]
    padded = Dump("", pa.table({"samples": [row.tolist() for row in rows]}), None).padded("samples", -1)
    expected = [np.pad(row, [(0, 0), (0, max(widths) - row.shape[1])], constant_values=-1) for row in rows]
    assert np.array_equal(padded, expected)


def test_kept_columns_never_take_a_name_of_the_dumps_or_of_each_other():
    columns = ["genre", "label", "input_label", "input_input_label", "conf_x", "input_conf_x"]
    assert [kept_name(name) for name in columns[:2]] == ["genre", "input_label"]
    assert len({kept_name(name) for name in columns}) == len(columns)


def rewritten(path, **changes):
    table = pq.read_table(path)
    metadata = json.loads(table.schema.metadata[b"spscore"]) | changes
    table = table.append_column("from_the_future", table["id"])
    pq.write_table(table.replace_schema_metadata({"spscore": json.dumps(metadata)}), path)
    return path


def test_unknown_keys_and_columns_are_ignored(bundle, data):
    scored = spscore.score(data, model=bundle)
    assert spscore.eval(rewritten(scored.out, new_key=[1])).methods == scored.methods


def test_a_newer_format_is_refused_by_name(bundle, data):
    with pytest.raises(spscore.InputError, match="format version 99"):
        spscore.eval(rewritten(spscore.score(data, model=bundle).out, format_version=99))


@pytest.mark.parametrize("replacing", [replacing_file, replacing_folder])
def test_an_interrupted_write_leaves_what_was_there_and_nothing_else(replacing):
    Path("folder").mkdir()
    Path("folder/file").write_text("earlier")

    def interrupted():
        with replacing(Path("folder/file" if replacing is replacing_file else "folder")) as draft:
            (draft / "file" if draft.is_dir() else draft).write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert sorted(map(str, Path().rglob("*"))) == ["folder", "folder/file"]
    assert Path("folder/file").read_text() == "earlier"
