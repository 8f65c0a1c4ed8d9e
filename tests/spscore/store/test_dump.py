import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import spscore
from tests.spscore.estimators.made import dump


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.integers(1, 3))
def test_ragged_samples_come_back_padded(widths, passes):
    class Reader:
        needs = ("samples",)

        def confidence(self, signals):
            seen.append(signals.samples)
            return np.zeros(len(signals))

    seen, rows = [], [np.sqrt(np.arange(passes * width)).reshape(passes, width) for width in widths]
    spscore.eval(dump([row[0] for row in rows], samples=rows).save(), method=Reader)
    expected = [np.pad(softmax(row, axis=1), [(0, 0), (0, max(widths) - row.shape[1])]) for row in rows]
    np.testing.assert_allclose(np.concatenate(seen), expected, atol=1e-6)


def test_kept_columns_never_take_a_name_of_the_dumps_or_of_each_other(bundle, rows):
    columns = ["genre", "label", "input_label", "input_input_label", "conf_x", "input_conf_x"]
    row = {name: f"the {name}" for name in columns} | rows[0]
    result = spscore.score([row], model=bundle, keep=columns)
    (stored,) = result.table.to_pylist()
    assert (stored["genre"], stored["input_label"], list(result.methods)) == ("the genre", row["label"], ["maxprob"])
    assert [value for name, value in stored.items() if name == "genre" or name.startswith("input_")] == [
        row[name] for name in columns
    ]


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
    with pytest.raises(spscore.InputError, match="version 99"):
        spscore.eval(rewritten(spscore.score(data, model=bundle).out, format_version=99))
