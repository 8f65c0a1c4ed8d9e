import numpy as np
import onnxruntime as ort
from hypothesis import given, settings
from hypothesis import strategies as st

from spscore.engine.batching import aligned_for_cuda, packing_inputs, plan_batches
from spscore.engine.engine import Engine
from spscore.engine.sequences import Sequences, Tokens
from spscore.store.bundle import open_bundle


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(0, 2)), min_size=1), st.integers(1, 200))
def test_batches_hold_every_sequence_once_of_one_kind_within_the_budget(sequences, budget):
    lengths, kinds = np.array(sequences).T
    batches = list(plan_batches(lengths, kinds, budget))
    assert sorted(np.concatenate(batches)) == list(range(len(sequences)))
    for batch in batches:
        assert len(set(kinds[batch])) == 1
        assert len(batch) == 1 or len(batch) * lengths[batch].max() <= budget


@given(
    st.lists(st.sampled_from([1, 2, 128, 512, 513, 2048, 2730, 4096, 8192]), min_size=1, max_size=3),
    st.sampled_from([16_384, 65_536]),
    st.sampled_from([0, 7000]),
)
@settings(max_examples=30)
def test_no_batch_of_several_rows_passes_the_limits_of_cudas_kernels(distinct, budget, context):
    lengths = np.concatenate([np.full(140_000 // length, length) for length in distinct])
    for batch in plan_batches(lengths, np.zeros_like(lengths), budget, context):
        rows, longest = len(batch), int(lengths[batch].max())
        assert rows <= 65_535
        assert rows == 1 or rows * 96 * longest * (context + longest) < 2**31


def test_a_batch_size_is_lowered_to_one_at_which_any_layer_fits_cudas_indices(bundle):
    assert Engine(open_bundle(bundle), batch_tokens=10**7).budget * 32_000 < 2**31


def test_lengths_are_rounded_up_to_eight_but_not_past_the_models_positions():
    assert aligned_for_cuda(np.array([1, 8, 9, 504, 505, 510]), 510).tolist() == [8, 8, 16, 504, 510, 510]


def test_sequences_of_like_length_share_a_batch():
    batches = plan_batches(np.array([2, 10, 2, 9, 3]), np.zeros(5, int), 20)
    assert [batch.tolist() for batch in batches] == [[1, 3], [4, 0, 2]]


def test_dropout_samples_batch_without_padding(bundle, monkeypatch):
    shapes, run = [], ort.InferenceSession.run
    monkeypatch.setattr(
        ort.InferenceSession, "run", lambda *given: shapes.append(given[2]["attention_mask"].shape) or run(*given)
    )
    Engine(open_bundle(bundle)).samples(of_lengths([4, 7, 7]), 10, 0)
    assert sorted(shapes) == [(10, 4), (20, 7)]


def of_lengths(lengths):
    return Sequences.of([Tokens(np.arange(5, 5 + length), np.arange(length) % 2) for length in lengths])


@given(st.lists(st.integers(1, 9), min_size=1), st.data())
def test_taking_and_padding_flat_sequences_is_doing_so_one_by_one(lengths, data):
    chosen = data.draw(st.lists(st.integers(0, len(lengths) - 1), min_size=1))
    padded, longest = of_lengths(lengths).take(np.array(chosen)).padded(1), max(lengths[i] for i in chosen)
    for row, length in enumerate(lengths[i] for i in chosen):
        fill = longest - length
        assert padded["input_ids"][row].tolist() == [*range(5, 5 + length), *[1] * fill]
        assert padded["token_type_ids"][row].tolist() == [*(i % 2 for i in range(length)), *[0] * fill]
        assert padded["attention_mask"][row].tolist() == [1] * length + [0] * fill


def test_packing_inputs_are_laid_out_as_onnx_runtime_documents_them():
    inputs = packing_inputs(of_lengths([1, 2, 4]).padded(0)["attention_mask"])
    # Each row has 16 slots. The real tokens' slots come first, and then all the others.
    assert inputs["token_offset"].ravel().tolist() == [
        *(0, 16, 17, 32, 33, 34, 35),
        *(*range(1, 16), *range(18, 32), *range(36, 48)),
    ]
    assert inputs["cumulative_lengths"].tolist() == [0, 1, 3, 7]
    assert inputs["real_tokens"].tolist() == [0, 4, 5, 8, 9, 10, 11]
    assert inputs["real_positions"].tolist() == [0, 0, 1, 0, 1, 2, 3]
    assert inputs["packed_index"].tolist() == [[0, 0, 0, 0], [1, 2, 2, 2], [3, 4, 5, 6]]
