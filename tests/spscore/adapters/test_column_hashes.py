"""Stored files hold these hashes, so whole columns must give what `text_hash` gives for each row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spscore.adapters import column_hashes
from spscore.gate.pairing import row_keys
from spscore.store.hashes import text_hash

identities = st.sampled_from([0, 1, -(2**63), 2**63 - 1])
labels = st.lists(st.sampled_from(["", "a", "é😀"]), max_size=2).map(tuple)


@given(st.lists(st.tuples(st.text(), st.text()), max_size=8))
def test_columns_hash_as_their_rows_do(rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(column_hashes, "BATCH_ROWS", 3)
        found = column_hashes.hashes_of_texts([first for first, _ in rows], [second for _, second in rows])
    assert found.tolist() == list(map(text_hash, rows))


@given(st.lists(st.tuples(identities, labels), max_size=20))
def test_a_rows_key_hashes_its_identity_the_number_of_its_earlier_copies_and_its_label(rows):
    expected = [text_hash([str(row[0]), str(rows[:place].count(row)), *row[1]]) for place, row in enumerate(rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(column_hashes, "BATCH_ROWS", 3)
        found = row_keys(np.array([identity for identity, _ in rows], np.int64), [label for _, label in rows])
    assert found.tolist() == expected
