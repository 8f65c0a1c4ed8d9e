from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from spscore.store.bundle import open_bundle
from spscore.tasks.encoder import Encoder
from tests import tiny

texts = st.lists(st.sampled_from([*tiny.WORDS, "[SEP]", "zebra", "é", " " * 200]), max_size=25).map(" ".join)


@pytest.fixture(scope="module")
def encoders(bundle):
    opened = open_bundle(bundle)
    sided = {
        side: replace(opened, manifest=replace(opened.manifest, truncation_side=side)) for side in ("left", "right")
    }
    return {
        (side, limit): (Encoder.of(sided[side], limit), tiny.tokenizer(truncation_side=side))
        for side in sided
        for limit in (20, 21)
    }


@given(
    st.lists(st.tuples(texts), min_size=1) | st.lists(st.tuples(texts, texts), min_size=1),
    st.sampled_from(["left", "right"]),
    st.sampled_from([20, 21]),
)
def test_inputs_are_those_of_transformers_at_any_length(encoders, rows, side, limit):
    encoder, reference = encoders[side, limit]
    encoded, columns = encoder.encode_rows(rows), [list(column) for column in zip(*rows, strict=True)]
    expected = reference(*columns, truncation=True, max_length=limit)
    inputs = [encoded.sequences[row] for row in range(len(rows))]
    assert [tokens.ids.tolist() for tokens in inputs] == expected["input_ids"]
    assert [tokens.types.tolist() for tokens in inputs] == expected["token_type_ids"]
    assert encoded.truncated.tolist() == [len(ids) > limit for ids in reference(*columns)["input_ids"]]


def test_words_behind_a_long_run_of_spaces_are_not_lost(encoders):
    assert encoders["right", 20][0].encode_rows([[" " * 100_000 + "red cat"]]).text_lengths.tolist() == [[2]]


def test_an_empty_text_gets_one_token_from_a_tokenizer_without_special_tokens():
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    sequences = Encoder(tokenizer, 8, "right").encode_rows([["b"], [""], ["a"]]).sequences
    assert (sequences.ids.tolist(), sequences.offsets.tolist()) == ([2, 0, 1], [0, 1, 2, 3])
