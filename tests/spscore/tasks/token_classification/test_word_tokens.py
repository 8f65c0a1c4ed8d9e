"""A byte-level tokenizer gives a word other tokens after a space than alone."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import spscore
from spscore.errors import InputError
from spscore.store.bundle import open_bundle
from spscore.tasks.encoder import Encoder
from spscore_export.training.inputs import window_tags
from tests import tiny
from tests.spscore.data.reading import examples
from tests.spscore.tasks.token_classification import tagging

WORDS = [[word for word in row if word != ","] or ["a"] for row in tagging.sentences(100)]
LISTS, TEXTS = [{"tokens": words} for words in WORDS], [{"text": " ".join(words)} for words in WORDS]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    pieces = [*tiny.SPECIALS, "Ġ", *"abcdefghijklmnopqrstuvwxyz"]
    backend = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, [], unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, [("[CLS]", 0), ("[SEP]", 2)])
    folder = tagging.tagger(tmp_path_factory.mktemp("bytes"), "distilbert", lean=0, max_position_embeddings=128)
    names = ["input_ids", "attention_mask"]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="[PAD]", model_input_names=names
    )
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def model(source, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spscore_export.bundling.with_further_graphs", lambda bundle, *_: bundle.manifest)
        return spscore.export(source, out=tmp_path_factory.mktemp("bundle"))


def pytorch_probabilities(source, form):
    if form == "alone":
        return tagging.pytorch_probabilities(source, WORDS)
    batch = transformers.AutoTokenizer.from_pretrained(source)([row["text"] for row in TEXTS], padding=True)
    with torch.no_grad():
        inputs = {name: torch.tensor(values) for name, values in batch.items()}
        found = transformers.AutoModelForTokenClassification.from_pretrained(source)(**inputs).logits.softmax(-1)
    return [found[n, [batch.word_ids(n).index(w) for w in range(len(row))]] for n, row in enumerate(WORDS)]


@pytest.mark.parametrize(("form", "other"), [("text", "alone"), ("alone", "text")])
def test_a_list_and_a_text_both_get_the_tokens_that_the_model_was_trained_on(source, model, form, other):
    expected = pytorch_probabilities(source, form)
    for rows in (LISTS, TEXTS):
        table = spscore.score(rows, model=model, **({} if form == "text" else {"word_tokens": form})).table
        assert table["conf_maxprob"].to_pylist() == pytest.approx([p.amax(1).prod().item() for p in expected], abs=1e-4)
    tags = ([tagging.TAGS[n] for n in p.argmax(1)] for p in expected)
    labelled = [row | {"ner_tags": own} for row, own in zip(LISTS, tags, strict=True)]
    assert spscore.score(labelled, model=model, word_tokens=form).accuracy == 1
    with pytest.raises(InputError, match=f"--word-tokens {form}"):
        spscore.score(labelled, model=model, word_tokens=other)


def test_training_gives_a_list_the_tokens_of_its_text(model):
    encoder = Encoder.of(open_bundle(model))
    expected = [token for row in TEXTS for token in encoder.tokenizer.encode(row["text"]).ids]
    sequences, _ = window_tags(encoder, examples(LISTS, (), tagging.TASK), tagging.TAGS)
    assert sequences.ids.tolist() == expected


def test_a_threshold_keeps_its_form_and_one_that_records_none_is_refused(source, model):
    shutil.copytree(model, "own")
    rows = [{"tokens": row["tokens"], "ner_tags": ["O"] * len(row["tokens"])} for row in LISTS]
    spscore.calibrate(rows, model="own", target_coverage=1, word_tokens="alone")
    expected = pytorch_probabilities(source, "alone")[0].amax(1).prod().item()
    assert spscore.Predictor("own").predict(TEXTS[0]).confidence == pytest.approx(expected, abs=1e-4)
    stored = json.loads((file := Path("own/threshold.json")).read_text())
    del stored["conditions"]["word_tokens"]
    file.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="spscore calibrate"):
        spscore.Predictor("own")
