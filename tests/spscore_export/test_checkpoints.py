"""Checkpoints as they come in the wild."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers

import spscore
from spscore.store.bundle import open_bundle
from tests import tiny

pytestmark = pytest.mark.usefixtures("fp32_only")
ROWS = tiny.pairs(12)


def logits(bundle="artifacts/model", rows=ROWS):
    return np.array(spscore.score(rows, model=bundle).table["logits"].to_pylist())


@pytest.fixture
def source(checkpoint):
    return Path(shutil.copytree(checkpoint, "source"))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_same_checkpoint_gives_the_same_model_hash_from_any_folder(source, bundle):
    assert open_bundle(spscore.export(source)).model_hash == open_bundle(bundle).model_hash


def test_a_vocabulary_file_serves_where_there_is_no_tokenizer_json(source, bundle):
    (source / "tokenizer.json").unlink()
    (source / "tokenizer_config.json").unlink()
    (source / "vocab.txt").write_text("\n".join(tiny.VOCABULARY))
    np.testing.assert_allclose(logits(spscore.export(source)), logits(bundle), atol=1e-6)


def test_padding_and_truncation_baked_into_the_tokenizer_are_dropped(source, bundle):
    backend = tiny.tokenizer().backend_tokenizer
    backend.enable_padding(length=64, pad_id=1)
    backend.enable_truncation(8)
    backend.save(str(source / "tokenizer.json"))
    np.testing.assert_allclose(logits(spscore.export(source)), logits(bundle), atol=1e-6)


@pytest.mark.parametrize(("stated", "asked", "limit"), [(1e30, None, 96), (40, None, 40), (40, 90, 90)])
def test_the_length_limit_is_the_least_that_model_and_tokenizer_state(source, stated, asked, limit):
    edit_json(source / "tokenizer_config.json", model_max_length=stated)
    assert open_bundle(spscore.export(source, max_length=asked)).manifest.max_length == limit


def test_half_precision_weights_in_shards_are_exported_as_fp32():
    network = tiny.model().half()
    network.save_pretrained("source", max_shard_size="20KB")
    tiny.tokenizer().save_pretrained("source")
    expected = tiny.pytorch_logits("source", ROWS, network.float())
    np.testing.assert_allclose(logits(spscore.export("source")), expected, atol=1e-4)


def test_weights_lie_outside_the_graphs_once_so_that_protobufs_2_gb_limit_never_applies(checkpoint, bundle):
    stored = (checkpoint / "model.safetensors").stat().st_size
    bank = 4096 * 64
    assert 0.8 * stored < (bundle / "weights.bin").stat().st_size - bank < 1.1 * stored


def test_unnamed_labels_take_numbers_or_are_named_at_export(cli):
    source = tiny.checkpoint(Path("source"), labels=None, num_labels=2)
    spscore.export(source)
    assert spscore.score([{"text": "a cat", "label": 1}]).table["label"].to_pylist() == ["LABEL_1"]
    with pytest.raises(spscore.InputError, match="spscore export --labels"):
        spscore.score([{"text": "a cat", "label": "spam"}])
    assert cli("export", source, "--labels", "ham").refused("1 name", "2 classes")
    assert cli("export", source, "--labels", "ham,spam").status == 0
    assert spscore.score([{"text": "a cat", "label": "Spam"}]).table["label"].to_pylist() == ["spam"]


def test_a_model_without_dropout_refuses_mcd_with_the_reason_until_it_is_given_one():
    source = tiny.checkpoint(Path("source"), hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    plain = logits(spscore.export(source))
    with pytest.raises(spscore.InputError, match=r"(?s)dropout is 0.*--dropout"):
        spscore.score(ROWS, method="mcd")
    assert open_bundle(spscore.export(source, dropout=0.2)).manifest.dropout_rates == (0.2,)
    assert np.std(spscore.score(ROWS, method="mcd").table["samples"].to_pylist(), axis=1).min() > 0
    assert np.array_equal(logits(), plain)


@pytest.mark.parametrize(
    ("settings", "flags", "words"),
    [
        ({"head": ""}, [], ["BertModel", "no trained head"]),
        ({"head": "MaskedLM"}, [], ["BertForMaskedLM", "no trained head"]),
        ({"head": ""}, ["--task", "text-classification"], ["head did not load", "classifier.weight"]),
        ({"problem_type": "multi_label_classification"}, ["--task", "classification"], ["multi-label"]),
        ({"problem_type": "regression"}, [], ["regressor"]),
        ({"labels": ["score"], "problem_type": "regression"}, [], ["regressor"]),
        ({"labels": ["score"]}, ["--labels", "relevant"], ["--labels", "two"]),
        ({}, ["--revision", "v1"], ["--revision", "folder"]),
        ({}, ["--task", "painting"], ["--task", "painting"]),
        ({}, ["--max-length", "97"], ["96 positions"]),
        ({}, ["--dropout", "1"], ["--dropout"]),
        ({}, ["--out", "source"], ["is not a bundle"]),
    ],
)
def test_what_cannot_be_scored_is_refused_by_name(cli, settings, flags, words):
    assert cli("export", tiny.checkpoint(Path("source"), **settings), *flags).refused(*words)
    assert not Path("artifacts/model").exists()


def test_a_head_of_another_size_than_the_config_says_is_refused(cli, source):
    edit_json(source / "config.json", id2label={"0": "a", "1": "b"}, label2id={"a": 0, "b": 1})
    assert cli("export", source).refused("head did not load")


def test_a_missing_folder_tokenizer_or_weights_are_each_one_error(cli, source):
    assert cli("export", "./nowhere").refused("no such folder")
    (source / "model.safetensors").write_bytes(b"damaged")
    assert cli("export", source).refused("cannot be loaded")
    for path in source.glob("tokenizer*"):
        path.unlink()
    assert cli("export", source).refused("tokenizer")


def test_the_task_flag_serves_where_the_config_names_no_class(cli, source):
    edit_json(source / "config.json", architectures=None)
    assert cli("export", source).refused("--task")
    assert cli("export", source, "--task", "classification").status == 0


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_a_peft_adapter_is_merged_into_a_base_that_has_no_head(family):
    base = tiny.checkpoint(Path("base").absolute(), family, head="")
    network = transformers.AutoModelForSequenceClassification.from_pretrained(base, num_labels=3)
    modules = ["q_lin"] if family == "distilbert" else ["query", "value"]
    adapted = peft.get_peft_model(network, peft.LoraConfig(task_type="SEQ_CLS", target_modules=modules))
    with torch.no_grad():
        for parameter in adapted.parameters():
            parameter += 0.3 * torch.randn_like(parameter) * parameter.requires_grad
    adapted.save_pretrained("adapter")
    expected = tiny.pytorch_logits(base, ROWS, adapted)
    np.testing.assert_allclose(logits(spscore.export("adapter")), expected, atol=1e-4)


def test_a_peft_adapter_that_saved_no_head_is_refused(cli):
    base = transformers.AutoModel.from_pretrained(tiny.checkpoint(Path("base").absolute(), head=""))
    peft.get_peft_model(base, peft.LoraConfig(target_modules=["query"])).save_pretrained("adapter")
    assert cli("export", "adapter", "--task", "text-classification").refused("head did not load")


def as_optimum_exports_it(source, head, outputs):
    """The TorchScript exporter, and these names and axes, are what optimum itself uses."""
    network = getattr(transformers, f"AutoModelFor{head}").from_pretrained(source, attn_implementation="eager")
    names = ["input_ids", "attention_mask", "token_type_ids"]
    inputs = tiny.tokenizer()(["a cat", "the old dog runs"], padding=True, return_tensors="pt")
    axes = ["batch_size", *["num_choices"] * (head == "MultipleChoice"), "sequence_length"]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            tuple(inputs[name][None] if head == "MultipleChoice" else inputs[name] for name in names),
            source / "model.onnx",
            input_names=names,
            output_names=outputs,
            dynamic_axes={name: dict(enumerate(axes)) for name in names},
            dynamo=False,
        )
    (source / "model.safetensors").unlink()
    return source


@pytest.mark.parametrize(
    ("head", "outputs", "rows"),
    [
        ("SequenceClassification", ["logits"], ROWS),
        ("QuestionAnswering", ["start_logits", "end_logits"], [{"question": "who?", "context": "the red cat runs"}]),
        ("MultipleChoice", ["logits"], [{"question": "who?", "choices": ["a cat", "the old dog", "two"]}]),
    ],
)
def test_an_optimum_folder_is_wrapped_as_a_bundle_without_mcd(head, outputs, rows):
    source = tiny.checkpoint(Path("source"), head=head)
    expected = logits(spscore.export(source), rows)
    manifest = open_bundle(spscore.export(as_optimum_exports_it(source, head, outputs))).manifest
    assert (manifest.route, manifest.proof.logit_error) == ("wrapped", None)
    np.testing.assert_allclose(logits(rows=rows), expected, atol=1e-4)
    with pytest.raises(spscore.InputError, match="optimum export, which has no dropout"):
        spscore.score(rows, method="mcd_lite")


@pytest.mark.parametrize("route", ["tuned", "wrapped"])
def test_one_logit_says_yes_with_the_probability_of_its_sigmoid(route):
    source = tiny.checkpoint(
        Path("source"), labels=["LABEL_0"], hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0
    )
    yes = tiny.pytorch_logits(source, ROWS).sigmoid().numpy()[:, 0]
    if route == "wrapped":
        as_optimum_exports_it(source, "SequenceClassification", ["logits"])
    manifest = open_bundle(spscore.export(source)).manifest
    assert (manifest.route, manifest.task, manifest.labels) == (route, "text-classification", ("no", "yes"))
    result = spscore.score([row | {"label": 1} for row in ROWS])
    np.testing.assert_allclose(torch.from_numpy(logits()).softmax(-1)[:, 1], yes, atol=1e-5)
    assert result.accuracy == pytest.approx((yes > 0.5).mean())


def test_a_tokenizer_that_returns_no_token_types_gives_a_model_that_is_trained_and_exported_without_them():
    tiny.checkpoint("base", head="", hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    edit_json(Path("base/tokenizer_config.json"), model_input_names=["input_ids", "attention_mask"])
    rows = [row | {"label": tiny.NLI[number % 3]} for number, row in enumerate(ROWS * 2)]
    trained = spscore.finetune("base", rows, out="trained", epochs=1)
    expected = tiny.pytorch_logits(trained, ROWS)
    np.testing.assert_allclose(logits(spscore.export(trained)), expected, atol=1e-4)
    spscore.export(as_optimum_exports_it(trained, "SequenceClassification", ["logits"]))
    np.testing.assert_allclose(logits(), expected, atol=1e-4)


def test_labels_in_another_order_and_tokens_without_embeddings_are_pointed_out(cli, source):
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["covid"])
    tokenizer.save_pretrained(source)
    run = cli("export", source, "--labels", "entailment,neutral,contradiction")
    assert "reorders the model's own" in run.err
    assert "no embedding for it: covid" in run.err
    with pytest.raises(spscore.InputError, match="added to the tokenizer"):
        logits(rows=[{"premise": "covid", "hypothesis": "a"}])


def test_a_folder_with_a_file_named_like_a_bundles_is_not_replaced(cli, source):
    Path("mine").mkdir()
    Path("mine/weights.bin").write_text("mine")
    assert cli("export", source, "--out", "mine").refused("is not a bundle")
