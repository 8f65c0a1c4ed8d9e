import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spscore.engine import engine
from spscore.engine.batching import Tokens, plan_batches
from spscore.store.bundle import open_bundle


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(0, 2)), min_size=1), st.integers(1, 200))
def test_batches_hold_every_sequence_once_of_one_kind_within_the_budget(sequences, budget):
    lengths, kinds = np.array(sequences).T
    batches = list(plan_batches(lengths, kinds, budget))
    assert sorted(np.concatenate(batches)) == list(range(len(sequences)))
    for batch in batches:
        assert len(set(kinds[batch])) == 1
        assert len(batch) == 1 or len(batch) * lengths[batch].max() <= budget


def test_sequences_of_like_length_share_a_batch():
    batches = plan_batches(np.array([2, 10, 2, 9, 3]), np.zeros(5, int), 20)
    assert [batch.tolist() for batch in batches] == [[1, 3], [4, 0, 2]]


def test_dropout_samples_batch_without_padding(bundle, monkeypatch):
    masks, run = [], engine.run_bound
    monkeypatch.setattr(engine, "run_bound", lambda *given: masks.append(given[1]["attention_mask"]) or run(*given))
    inputs = [Tokens(np.arange(5, 5 + length), np.zeros(length, np.int64)) for length in (4, 7, 7)]
    engine.Engine(open_bundle(bundle)).sample(inputs, 10, 0)
    assert sorted(mask.shape for mask in masks) == [(10, 4), (20, 7)]
