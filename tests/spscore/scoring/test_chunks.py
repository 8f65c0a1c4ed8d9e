from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spscore.scoring import runner

rows = st.lists(st.lists(st.text("aé", max_size=30), min_size=1, max_size=3), min_size=1, max_size=40)


def cut_row_by_row(rows, most_rows, most_bytes):
    found, size = [[]], 0
    for texts in rows:
        found[-1].append(texts)
        size += sum(len(text.encode()) + 4 for text in texts)
        if len(found[-1]) >= most_rows or size >= most_bytes:
            found.append([])
            size = 0
    return list(filter(None, found))


@given(rows, st.sets(st.integers(1, 39)), st.integers(1, 20), st.integers(1, 400), st.sampled_from([0, 8]))
def test_the_cuts_do_not_depend_on_the_batches_that_the_rows_come_in(rows, ends, most_rows, most_bytes, passes):
    whole, bounds = pa.record_batch({"texts": rows}), [0, *sorted(end for end in ends if end < len(rows)), len(rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "CHUNK_ROWS", most_rows)
        patch.setattr(runner, "CHUNK_BYTES", most_bytes)
        found = list(runner.chunks((whole[a:b] for a, b in pairwise(bounds)), passes, 1, "cpu"))
    shrink = 2 if passes else 1
    assert [chunk["texts"].to_pylist() for chunk in found] == cut_row_by_row(
        rows, most_rows / shrink, most_bytes / shrink
    )


@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
def test_a_chunk_for_a_gpu_holds_thousands_of_rows_even_with_dropout(device):
    batch = pa.record_batch({"texts": [["a short premise", "a hypothesis"]] * 10_000})
    assert len(next(runner.chunks([batch], 30, 31 * 2e8, device))) > 2000
