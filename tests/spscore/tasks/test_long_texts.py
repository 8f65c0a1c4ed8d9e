"""Long texts are handled in pieces, with the results that they would give whole."""

import random
import tracemalloc

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

import spscore
from spscore.tasks import encoder as encoder_module
from spscore.tasks.extractive_qa import task
from tests import tiny

KINDS = {
    "wordpiece": (models.WordPiece, trainers.WordPieceTrainer, pre_tokenizers.BertPreTokenizer),
    "bpe": (models.BPE, trainers.BpeTrainer, pre_tokenizers.ByteLevel),
    "unigram": (models.Unigram, trainers.UnigramTrainer, pre_tokenizers.Metaspace),
}


def trained(kind):
    model, trainer, splitter = KINDS[kind]
    tokenizer, unknown = Tokenizer(model()), {"unk_token": "[UNK]"} if kind == "unigram" else {}
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFKC(), splitter()
    learner = trainer(vocab_size=120, special_tokens=["[UNK]"], show_progress=False, **unknown)
    tokenizer.train_from_iterator([" ".join(tiny.WORDS), "aaaaaaa 北京 é ..."] * 5, learner)
    return tokenizer


@pytest.mark.parametrize("kind", KINDS)
def test_a_text_tokenised_in_pieces_has_the_tokens_and_offsets_of_the_whole(kind, monkeypatch):
    monkeypatch.setattr(encoder_module, "PIECE_CHARACTERS", 1500)
    monkeypatch.setattr(encoder_module, "OVERLAP_CHARACTERS", 600)
    tokenizer, generator = trained(kind), random.Random(0)
    parts = [
        *(f" {word}" for word in tiny.WORDS * 9),
        "北京" * 40,
        "e\u0301",
        "ﬁ😀",
        "\n",
        "." * 90,
        " " * 900,
        "a" * 2001,
    ]
    for _ in range(15):
        text = "".join(generator.choices(parts, k=900))
        whole = tokenizer.encode(text, add_special_tokens=False)
        expected = [[number, *place] for number, place in zip(whole.ids, whole.offsets, strict=True)]
        assert encoder_module.tokenize_long(tokenizer, text).tolist() == expected


@pytest.mark.parametrize("model", ["qa_bundle", "abstaining_qa_bundle"])
def test_a_passage_run_in_blocks_has_the_answers_and_scores_of_the_whole(model, request, monkeypatch):
    generator = random.Random(0)
    passages = [tiny.haystack(generator, words, needle=words > 1000) for words in (30, 1500, 900, 20, 25)]
    passages += ["the red cat. " * 300, [tiny.haystack(generator) for _ in range(30)], "." * 900]
    rows = [{"question": "who sings", "context": passage, "answers": ["bird"]} for passage in passages]
    options = {"method": "mcd", "samples": 3, "store": "hidden", "batch_tokens": 1}
    whole = spscore.score(rows, model=request.getfixturevalue(model), **options).table
    monkeypatch.setattr(task, "LONG_TOKENS", 500)
    monkeypatch.setattr(task, "BLOCK_TOKENS", 300)
    assert spscore.score(rows, model=request.getfixturevalue(model), **options).table.to_pylist() == whole.to_pylist()


def test_a_long_passage_takes_little_memory_per_token(qa_bundle):
    words = 150_000
    row = {"question": "who sings", "context": tiny.haystack(random.Random(0), words, needle=True)}
    tracemalloc.start()
    try:
        prediction = spscore.score([row], model=qa_bundle).table["prediction"][0].as_py()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert prediction == "Bird"
    assert peak < 120 * words
