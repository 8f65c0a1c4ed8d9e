"""A tagger's entities and confidences, against PyTorch and the definitions."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import spscore
from spscore.store.bundle import open_bundle
from spscore.tasks.encoder import Encoder
from spscore.tasks.kinds.entities import TagSet
from spscore.tasks.token_classification.words import cut_windows, found_words, given_words
from tests import tiny
from tests.spscore.tasks.token_classification.tagging import TAGS, chunks, pytorch_probabilities, sentences
from tests.spscore.tasks.token_classification.tagging import tagger as make_tagger

BIOES = ["O", *(f"{position}-{kind}" for position in "BIES" for kind in "XY")]
BERT = tiny.tokenizer().backend_tokenizer


@given(st.lists(st.lists(st.sampled_from(BIOES), max_size=8), min_size=1, max_size=4))
def test_any_run_of_tags_marks_the_spans_that_conlleval_finds(rows):
    tags, counts = TagSet.of(BIOES), np.array(list(map(len, rows)))
    found = tags.spans(np.array([BIOES.index(tag) for row in rows for tag in row], int), counts)
    origins = (counts.cumsum() - counts)[found.row]
    got = zip(found.row, found.first - origins, found.last - origins, [tags.types[n] for n in found.type], strict=True)
    assert list(got) == [(number, *chunk) for number, row in enumerate(rows) for chunk in chunks(row)]


def test_entities_confidences_and_f1_are_those_of_pytorch(tagger_source, tagger, tagged):
    result = spscore.score(tagged, model=tagger)
    expected = pytorch_probabilities(tagger_source, [row["tokens"] for row in tagged])
    right = total = 0
    for row, got, probabilities in zip(tagged, result.table.to_pylist(), expected, strict=True):
        best, numbers = probabilities.max(-1)
        predicted, gold = chunks([TAGS[n] for n in numbers]), chunks(row["ner_tags"])
        assert [(e["first_word"], e["last_word"], e["type"]) for e in got["entities"]] == predicted
        assert got["conf_maxprob"] == pytest.approx(best.prod().item(), abs=1e-4)
        assert got["correct"] == (predicted == gold)
        for entity, (first, last, _) in zip(got["entities"], predicted, strict=True):
            assert entity["confidence"] == pytest.approx(best[first : last + 1].prod().item(), abs=1e-4)
            text = " ".join(row["tokens"])[entity["start"] : entity["end"]]
            assert entity["text"] == text == " ".join(row["tokens"][first : last + 1])
        right, total = right + len({*predicted} & {*gold}), total + len(predicted) + len(gold)
    assert 0.3 < result.accuracy < 0.9
    assert 0.3 < 2 * right / total < 0.9


def test_a_text_gives_what_its_words_give(tagger, tagged):
    as_words = spscore.score(tagged, model=tagger).table
    rows = [
        {"text": " ".join(row["tokens"]), "label": [[e["start"], e["end"], e["type"]] for e in gold]}
        for row, gold in zip(tagged, as_words["gold_entities"].to_pylist(), strict=True)
    ]
    assert spscore.score(rows, model=tagger).table.equals(as_words)


@pytest.mark.parametrize("family", ["distilbert", "roberta"])
def test_other_families_are_tuned_in_every_precision(family):
    source = make_tagger(Path("source"), family)
    bundle, rows = spscore.export(source), sentences(20)
    assert set(open_bundle(bundle).manifest.precisions) == {"int8", "fp16"}
    expected = [p.max(-1).values.prod().item() for p in pytorch_probabilities(source, rows)]
    for precision, tolerance in (("fp32", 1e-4), ("fp16", 0.02), ("int8", 0.15)):
        result = spscore.score([{"tokens": words} for words in rows], precision=precision, device="cpu")
        assert result.table["conf_maxprob"].to_pylist() == pytest.approx(expected, abs=tolerance)


@given(st.lists(st.text("ab1 \n,.-é€☃語\u0301\u200b", max_size=12), min_size=1, max_size=3))
def test_the_words_of_a_text_are_berts_own(texts):
    words = found_words(Encoder(BERT, 64, "right"), texts)
    owners = [BERT.encode(text, add_special_tokens=False).word_ids for text in texts]
    expected = [[ids.index(word) for word in sorted(set(ids))] for ids in owners]
    assert words.counts.tolist() == list(map(len, expected))
    assert words.first_token.tolist() == [first for row in expected for first in row]


@pytest.mark.parametrize("kind", ["bytes", "trimmed bytes", "sentencepiece"])
def test_a_word_leaves_out_the_space_and_the_comma_that_its_tokenizer_would_keep(kind):
    if kind == "sentencepiece":
        pieces = ["<unk>", "▁", "▁a", "▁to", ",", "Zo", "e", "☃"]
        tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 0))
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    else:
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate([*alphabet, "Ġt"])}, [("Ġ", "t")]))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        tokenizer.post_processor = processors.ByteLevel(trim_offsets=kind == "trimmed bytes")
    encoder, texts = Encoder(tokenizer, 64, "right"), ["Zoe, to  Zoe☃ ", "", " ", "to Zoe"]
    words = found_words(encoder, texts)
    cut = [texts[row][start:end] for row, start, end in zip(words.row, words.start, words.end, strict=True)]
    assert cut == ["Zoe", ",", "to", "Zoe", "☃", "to", "Zoe"]
    assert words.first_token[-2:].tolist() == given_words(encoder, pa.array([["to", "Zoe"]])).first_token.tolist()


@given(
    st.lists(st.lists(st.sampled_from(["a", "cat", "zoe", "x" * 30, "\u200b"]), max_size=30), min_size=1),
    st.integers(5, 40),
)
def test_every_word_is_read_in_a_window_with_text_on_both_sides(rows, max_length):
    encoder = Encoder(BERT, max_length, "right")
    words = given_words(encoder, pa.array(rows, pa.list_(pa.string())))
    cut = cut_windows(encoder, words)
    firsts = [(BERT.encode(word, add_special_tokens=False).ids or [3])[0] for row in rows for word in row]
    assert cut.sequences.ids[cut.word_token].tolist() == firsts
    assert cut.sequences.lengths.max() <= max_length
    window, margin = cut.sequences.offsets.searchsorted(cut.word_token, "right"), (max_length - 2) // 4
    before, after = (
        cut.word_token - cut.sequences.offsets[window - 1] - 1,
        cut.sequences.offsets[window] - 2 - cut.word_token,
    )
    assert (before >= np.minimum(margin, words.first_token)).all()
    assert (after >= np.minimum(margin, words.tokens.lengths[words.row] - 1 - words.first_token)).all()


def test_a_long_text_loses_no_word_and_keeps_its_rank(tagger, monkeypatch):
    words = [word for row in sentences(1500) for word in row]
    rows = [{"tokens": words}, {"tokens": words[:-900]}, {"tokens": []}, {"tokens": words[:5]}]
    table = spscore.score(rows, model=tagger, store="hidden").table
    assert list(map(len, table["logits"])) == [len(row["tokens"]) for row in rows]
    logarithm = sum(-math.log(np.exp(np.array(one) - max(one)).sum()) for one in table["logits"][0].as_py())
    longest, shorter, empty, _ = table["conf_maxprob"].to_pylist()
    assert longest / 1e-300 == pytest.approx(math.log(1e-300) / logarithm)
    assert 0 < longest < shorter < empty == 1
    monkeypatch.setattr("spscore.tasks.token_classification.words.STATES_BLOCK_TOKENS", 500)
    in_blocks = spscore.score(rows, model=tagger, store="hidden").table
    np.testing.assert_allclose(in_blocks["hidden"].to_pylist(), table["hidden"].to_pylist(), atol=1e-4)
    assert in_blocks["prediction"] == table["prediction"]


def test_mcd_averages_the_probability_of_the_dropout_free_tags(tagger, tagged):
    for row in spscore.score(tagged[:10], model=tagger, method="mcd", samples=4).table.to_pylist():
        samples, chosen = np.exp(np.array(row["samples"], float)), np.argmax(row["logits"], axis=1)
        by_word = (samples / samples.sum(axis=-1, keepdims=True))[np.arange(len(chosen)), :, chosen]
        assert row["conf_mcd"] == pytest.approx(by_word.prod(axis=0).mean())
        assert row["conf_mcd"] != pytest.approx(row["conf_maxprob"], abs=1e-9)
