from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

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


@given(st.lists(texts, min_size=1, max_size=2), st.sampled_from(["left", "right"]), st.sampled_from([20, 21]))
def test_inputs_are_those_of_transformers_at_any_length(encoders, row, side, limit):
    encoder, reference = encoders[side, limit]
    (encoded,) = encoder.encode([row])
    expected = reference(*([text] for text in row), truncation=True, max_length=limit)
    assert encoded.tokens.ids.tolist() == expected["input_ids"][0]
    assert encoded.tokens.types.tolist() == expected["token_type_ids"][0]
    assert encoded.truncated == (len(reference(*([text] for text in row))["input_ids"][0]) > limit)


def test_words_behind_a_long_run_of_spaces_are_not_lost(encoders):
    (encoded,) = encoders["right", 20][0].encode([[" " * 100_000 + "red cat"]])
    assert encoded.text_lengths == (2,)
