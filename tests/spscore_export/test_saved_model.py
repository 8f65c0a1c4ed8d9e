"""A bundle is the model that was saved, or the export says why not. Each hint is followed as it is printed."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import processors

import spscore
from spscore.store.bundle import read_manifest
from spscore_export import checkpoint as checkpoints
from spscore_export.checkpoint import open_checkpoint
from tests import tiny

pytestmark = pytest.mark.usefixtures("fp32_only")
ROWS = tiny.pairs(6)


@pytest.fixture
def source(checkpoint):
    """It has no dropout, whose proof is slow and is tested elsewhere."""
    folder = Path(shutil.copytree(checkpoint, "source")).absolute()
    edit(folder / "config.json", hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    return folder


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def rewrite_weights(path, change):
    save_file(change(load_file(path)), path, {"format": "pt"})


def add_weights(folder, *names):
    rewrite_weights(f"{folder}/model.safetensors", lambda saved: saved | {name: torch.ones(3) for name in names})


def assert_exports_as(folder, expected, rows=ROWS, **options):
    logits = spscore.score(rows, model=spscore.export(folder, **options)).table["logits"].to_pylist()
    np.testing.assert_allclose(logits, expected, atol=1e-4)


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


def loaded(folder, **settings):
    return transformers.AutoModelForSequenceClassification.from_pretrained(folder, **settings)


def adapted(network, settings):
    network = peft.get_peft_model(network, settings)
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.2 * torch.randn_like(parameter) * parameter.requires_grad
    return network


def lora(**settings):
    return peft.LoraConfig(**{"task_type": "SEQ_CLS"} | settings)


@pytest.fixture
def adapter(source):
    network = adapted(loaded(source), lora())
    network.save_pretrained("adapter")
    network.config.save_pretrained("adapter")
    return network


@pytest.mark.parametrize("name", ["extra.weight", "pre_classifier.weight", "crf.transitions", "bert.embeddings.tags"])
def test_a_weight_that_would_go_unused_is_named_until_a_copy_leaves_it_out(cli, source, name):
    add_weights(source, name)
    run = cli("export", source)
    assert run.refused("unused", name)
    getattr(transformers, re.search(r"transformers\.(\w+)", run.err)[1]).from_pretrained(source).save_pretrained("copy")
    tiny.tokenizer().save_pretrained("copy")
    assert_exports_as("copy", tiny.pytorch_logits(source, ROWS))


def test_layers_that_the_configuration_leaves_out_are_named(cli, source):
    edit(source / "config.json", num_hidden_layers=1)
    assert cli("export", source).refused("unused", "bert.encoder.layer.1.")


@pytest.mark.parametrize(
    ("family", "head", "names"),
    [
        (
            "bert",
            "QuestionAnswering",
            ["bert.pooler.dense.weight", "cls.seq_relationship.bias", "cls.predictions.bias"],
        ),
        ("roberta", "SequenceClassification", ["roberta.pooler.dense.bias", "lm_head.bias", "loss_fct.weight"]),
        ("distilbert", "SequenceClassification", ["vocab_projector.bias", "distilbert.embeddings.position_ids"]),
    ],
)
def test_the_leftovers_of_pretraining_are_passed_over(caplog, family, head, names):
    add_weights(tiny.checkpoint("source", family, head=head), *names)
    assert read_manifest(spscore.export("source")).proof.logit_error < 1e-4
    assert warnings_in(caplog) == []


class MeanPooled(transformers.BertForSequenceClassification):
    def forward(self, input_ids, attention_mask=None, **_):
        states = self.bert(input_ids, attention_mask=attention_mask).last_hidden_state
        return transformers.modeling_outputs.SequenceClassifierOutput(logits=self.classifier(states.mean(1)))


def rename_class(run, name):
    """Make the edit that the refusal of a class describes."""
    key, file = re.search(r'under "(\w+)" in (\S+)\.$', run.err, re.MULTILINE).groups()
    Path(file).write_text(re.sub(rf'("{key}": \[?\s*)"\w+"', rf'\1"{name}"', Path(file).read_text()))


@pytest.mark.parametrize("flags", [[], ["--task", "text-classification"], ["--force"]])
def test_a_subclass_with_its_own_pooling_is_refused(cli, source, flags):
    MeanPooled.from_pretrained(source).save_pretrained(source)
    assert cli("export", source, *flags).refused("MeanPooled", "spscore eval")
    assert not Path("artifacts/model").exists()


@pytest.mark.parametrize("name", ["WeightedLoss", "BertModel"])
def test_another_class_is_exported_once_it_is_renamed_as_the_error_says(cli, source, name):
    edit(source / "config.json", architectures=[name])
    run = cli("export", source, "--task", "text-classification")
    assert run.refused(name, "BertForSequenceClassification")
    rename_class(run, "BertForSequenceClassification")
    assert_exports_as(source, tiny.pytorch_logits(source, ROWS))


def test_an_adapter_on_a_subclass_is_refused(cli, source):
    adapted(MeanPooled.from_pretrained(source), lora(task_type=None)).save_pretrained("adapter")
    run = cli("export", "adapter")
    assert run.refused("MeanPooled")
    rename_class(run, "BertForSequenceClassification")
    assert cli("export", "adapter").status == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"auto_map": {"AutoTokenizer": ["mine.Segmenter", None]}},
        {"auto_map": [None, "mine.Segmenter"]},
        {"tokenizer_class": "Segmenter"},
    ],
)
def test_a_tokenizer_with_its_own_code_is_refused_before_export_and_before_training(cli, source, settings):
    edit(source / "tokenizer_config.json", **settings)
    assert cli("export", source).refused("Segmenter", *settings, "tokenizer_config.json")
    train = tiny.write_jsonl(Path("train.jsonl"), tiny.animal_rows(20))
    assert cli("finetune", source, train, "--out", "trained").refused("Segmenter")


@pytest.mark.parametrize("name", ["BertTokenizerFast", "ElectraTokenizer", "PreTrainedTokenizerFast"])
def test_the_tokenizer_classes_of_earlier_transformers_are_not_taken_for_the_users(source, name):
    edit(source / "tokenizer_config.json", tokenizer_class=name)
    assert open_checkpoint(str(source), None, (), None).tokenizer.tokenize("A cat") == ["a", "cat"]


def test_a_setfit_model_is_refused_with_the_recipe_for_its_scores(cli, encoder):
    Path(shutil.copytree(encoder, "setfit"), "model_head.pkl").write_bytes(b"never read")
    assert cli("export", "setfit").refused("SetFit", "predict_proba", "spscore.eval(", "classes=")


def test_a_model_with_its_own_code_is_refused_until_auto_map_is_deleted(cli, source):
    saved = (source / "config.json").read_text()
    edit(source / "config.json", auto_map={"AutoModelForSequenceClassification": "mine.MeanPooled"})
    assert cli("export", source).refused("mine.MeanPooled", "delete auto_map")
    edit(source / "config.json", auto_map={"AutoModelForSequenceClassification": "mine.BertForSequenceClassification"})
    assert cli("export", source).refused("mine.BertForSequenceClassification", "delete auto_map")
    edit(source / "config.json", model_type="mine")
    assert cli("export", source).refused("its own code", "spscore eval")
    (source / "config.json").write_text(saved)
    assert cli("export", source).status == 0


def test_a_tagger_whose_head_would_load_as_a_classifiers_is_refused(cli, source):
    edit(source / "config.json", architectures=["BertForTokenClassification"])
    assert cli("export", source, "--task", "text-classification").refused("labels each token", "Leave out --task")


def test_a_classifier_whose_head_would_load_as_a_taggers_is_refused(cli, source):
    assert cli("export", source, "--task", "token-classification").refused("labels whole texts", "Leave out --task")


def test_the_proof_sees_a_change_that_the_export_made_to_the_configuration(cli, source, monkeypatch):
    monkeypatch.setattr(checkpoints, "set_for_scoring", lambda config, _: setattr(config, "hidden_act", "relu"))
    assert cli("export", source).refused("failed its proof", "differ from PyTorch's")


def decoder_without_padding(folder, appends_end):
    config = transformers.GPT2Config(
        vocab_size=len(tiny.VOCABULARY), n_embd=32, n_layer=1, n_head=2, initializer_range=0.25
    )
    config.update(dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0))
    torch.manual_seed(0)
    transformers.GPT2ForSequenceClassification(config).save_pretrained(folder)
    tokenizer = tiny.tokenizer("gpt2", eos_token="[SEP]")
    tokenizer.pad_token = tokenizer.eos_token
    if not appends_end:
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(single="$A", pair="$A $B")
    tokenizer.save_pretrained(folder)
    return Path(folder).absolute()


def test_a_decoder_with_no_padding_id_classifies_from_the_last_token_whatever_it_is():
    source = decoder_without_padding("source", appends_end=False)
    rows = [{"text": f"{'a cat ' * number}{token}"} for number, token in enumerate([*tiny.SPECIALS, "dog"], 1)]
    assert_exports_as(source, tiny.pytorch_logits(source, rows), rows)


@pytest.mark.parametrize("pad_id", [None, 2])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_must_say_whether_its_end_token_was_padding(cli, pad_id):
    source = decoder_without_padding("source", appends_end=True)
    network = adapted(loaded(source, pad_token_id=pad_id), lora())
    network.save_pretrained("adapter")
    assert cli("export", "adapter").refused("config.json", '"pad_token_id": 2')
    edit(shutil.copy(source / "config.json", "adapter"), pad_token_id=pad_id)
    inputs = dict(transformers.AutoTokenizer.from_pretrained(source)(["a cat"], ["a dog"], return_tensors="np"))
    expected = tiny.pytorch_logits(source, [{"premise": "a cat", "hypothesis": "a dog"}], network)
    np.testing.assert_allclose(open_checkpoint("adapter", None, (), None).network.logits(inputs), expected, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        lora(use_dora=True),
        lora(modules_to_save=["pooler"], bias="all"),
        lora(target_modules=["word_embeddings", "query"]),
        lora(trainable_token_indices=[5, 6, 7]),
        lora(task_type=None),
        peft.IA3Config(task_type="SEQ_CLS"),
    ],
    ids=["dora", "modules_to_save", "embeddings", "trainable_tokens", "no_task_type", "ia3"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_kind_of_adapter_gives_pytorchs_logits(source, settings):
    network = adapted(loaded(source), settings)
    network.save_pretrained("adapter")
    assert_exports_as("adapter", tiny.pytorch_logits(source, ROWS, network), labels=tiny.NLI)


def test_an_adapter_on_the_encoder_alone_is_refused_until_it_is_merged_under_its_head(cli, source):
    network = loaded(source)
    network.bert = adapted(network.bert, peft.LoraConfig())
    network.classifier.bias.data += 1
    network.bert.save_pretrained("adapter")
    expected, run = tiny.pytorch_logits(source, ROWS, network), cli("export", "adapter")
    assert run.refused("adapts only the encoder")
    exec(re.search(r"model\.bert = .*", run.err)[0], {"model": network, "tokenizer": tiny.tokenizer(), "DIR": "merged"})
    assert_exports_as("merged", expected)


@pytest.mark.parametrize(
    ("settings", "saves_table"),
    [
        (lora(), True),
        (lora(modules_to_save=["word_embeddings"]), False),
        (lora(target_modules=["word_embeddings"]), True),
        (lora(trainable_token_indices=[len(tiny.VOCABULARY)]), False),
    ],
    ids=["table", "modules_to_save", "targeted", "trainable_tokens"],
)
def test_an_adapter_that_adds_a_token_gives_pytorchs_logits_once_it_has_its_tokenizer(
    cli, caplog, source, settings, saves_table
):
    network, tokenizer = loaded(source), tiny.tokenizer()
    tokenizer.add_tokens(["<order>"])
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    network = adapted(network, settings)
    network.save_pretrained("adapter", save_embedding_layers=saves_table)
    assert cli("export", "adapter").refused("tokenizer.save_pretrained('adapter')")
    tokenizer.save_pretrained("adapter")
    rows = [*ROWS, {"premise": "a <order> cat", "hypothesis": "<order>"}]
    assert_exports_as("adapter", tiny.pytorch_logits("adapter", rows, network), rows, labels=tiny.NLI)
    assert "no embedding" not in caplog.text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda saved: {k.replace(".bert.", ".wrapper.bert."): v for k, v in saved.items()},
            "not loaded: wrapper.bert",
        ),
        (lambda saved: saved | {"base_model.model.extra.weight": torch.ones(2)}, "not loaded: extra.weight"),
        (lambda saved: {k: v for k, v in saved.items() if "layer.1" not in k}, "no weights for bert.encoder.layer.1"),
        (lambda saved: {k: v for k, v in saved.items() if "classifier" not in k}, "no weights for classifier"),
        (lambda saved: {k: v[:4].clone() if "lora_B" in k else v for k, v in saved.items()}, "another size"),
    ],
)
def test_adapter_weights_that_do_not_all_load_are_named(cli, adapter, change, words):
    rewrite_weights("adapter/adapter_model.safetensors", change)
    assert cli("export", "adapter").refused(words)


def test_a_missing_base_is_named_where_the_error_says(cli, source, adapter):
    moved = source.rename("moved").absolute()
    run = cli("export", "adapter")
    assert run.refused("its base model is missing", str(source))
    key, file = re.search(r'Set "(\w+)" in (\S+) to the full path', run.err).groups()
    edit(file, **{key: str(moved)})
    assert_exports_as("adapter", tiny.pytorch_logits(moved, ROWS, adapter))


def test_a_full_model_beside_an_adapter_must_be_its_base_or_the_two_merged(cli, source, adapter):
    expected = tiny.pytorch_logits(source, ROWS, adapter)
    adapter.merge_and_unload().save_pretrained("adapter")
    assert_exports_as("adapter", expected)
    tiny.checkpoint("adapter", seed=1)
    assert cli("export", "adapter").refused("also a full model", "move adapter_config.json")
    for path in Path("adapter").glob("adapter_*"):
        path.unlink()
    assert_exports_as("adapter", tiny.pytorch_logits(source, ROWS, tiny.model(seed=1)))


def test_an_adapter_that_was_saved_into_its_bases_folder_is_applied_once(source, adapter):
    expected = tiny.pytorch_logits(source, ROWS, adapter)
    adapter.save_pretrained(source)
    assert_exports_as(source, expected)


def test_an_adapter_with_a_new_head_does_not_take_its_bases_label_names(cli, source):
    adapted(loaded(source, id2label=dict(enumerate(["billing", "bug", "sales"]))), lora()).save_pretrained("adapter")
    assert cli("export", "adapter").refused("--labels")
    assert read_manifest(spscore.export("adapter", labels="billing,bug,sales")).labels == ("billing", "bug", "sales")


def test_a_trainers_folder_points_to_its_last_checkpoint(cli, source):
    for step in (500, 1000):
        shutil.copytree(source, f"my run/checkpoint-{step}")
    run = cli("export", "my run")
    assert run.refused("checkpoint-500, checkpoint-1000")
    assert shlex.split(run.err.partition("such as")[2]) == ["my run/checkpoint-1000"]
    assert cli("export", "my run/checkpoint-1000").status == 0


def test_a_named_adapters_subfolder_is_pointed_to(cli, source):
    peft.get_peft_model(loaded(source), lora(), adapter_name="topics").save_pretrained("adapters")
    assert cli("export", "adapters").refused("such as adapters/topics")
    assert cli("export", "adapters/topics", "--labels", "x,y,z").status == 0


@pytest.mark.parametrize(
    ("id2label", "label2id", "labels", "warning", "hinted"),
    [
        ({1: "low", 2: "mid", 3: "high"}, {"low": 1, "mid": 2, "high": 3}, "low mid high", "counts from 1", None),
        ({2: "z", 0: "x", 1: "y"}, {"x": "0", "y": "1", "Z": "2"}, "x y z", None, None),
        ({0: "x", 1: "y", 2: "z"}, {"LABEL_0": 0, "LABEL_1": 1}, "x y z", None, None),
        ({0: "x", 1: "y", 2: "z"}, {"ex": 0, "x": 0, "y": 1, "z": 2}, "x y z", None, None),
        ({0: "x", 1: "y", 2: "z"}, ["x", "y", "z"], "x y z", None, None),
        ({0: "x", 1: "y", 2: "z"}, {0: "x", 1: "y", 2: "z"}, "x y z", None, None),
        ({0: "x", 1: "y", 2: "z"}, {"yes": 0, "no": 1}, "x y z", "disagree", None),
        (
            {0: "LABEL_0", 1: "LABEL_1", 2: "LABEL_2"},
            {"-1": 0, "it's ok": 1, "$2": 2},
            "LABEL_0 LABEL_1 LABEL_2",
            "disagree",
            ("-1", "it's ok", "$2"),
        ),
    ],
)
def test_id2label_and_label2id_are_held_against_each_other(
    cli, caplog, source, id2label, label2id, labels, warning, hinted
):
    edit(source / "config.json", id2label=id2label, label2id=label2id)
    assert open_checkpoint(str(source), None, (), None).labels == tuple(labels.split())
    assert [warning in text for text in warnings_in(caplog)] == ([True] if warning else [])
    if hinted:
        run = cli("export", source, *shlex.split(warnings_in(caplog)[0].partition("export with")[2]))
        assert "warning" not in run.err
        assert read_manifest(Path("artifacts/model")).labels == hinted


@pytest.mark.parametrize(
    ("label2id", "order"),
    [({0: "y", 1: "x", 2: "z"}, "yxz"), ({"x": 2, "y": 1, "z": 0}, "zyx"), (["a", "b", "c"], "abc")],
)
def test_two_namings_of_the_outputs_are_refused_with_the_flag_for_each(cli, source, label2id, order):
    edit(source / "config.json", id2label=dict(enumerate("xyz")), label2id=label2id)
    run = cli("export", source)
    assert run.refused("disagree")
    assert re.findall(r"--labels=(\S+)", run.err) == ["x,y,z", ",".join(order)]
    assert open_checkpoint(str(source), None, list(order), None).labels == tuple(order)


def test_a_softmax_head_is_not_exported_as_separate_labels(cli, source):
    edit(source / "config.json", problem_type="single_label_classification")
    assert cli("export", source, "--task", "multi-label-classification").refused("problem_type")


def test_ids_with_gaps_are_refused_with_the_flag_that_names_the_outputs(cli, source):
    edit(source / "config.json", id2label={-1: "bad", 0: "fair", 4: "very good"}, label2id=None)
    run = cli("export", source)
    assert run.refused("-1, 0, 4")
    assert cli("export", source, *shlex.split(run.err.partition("export with")[2])).status == 0
    assert read_manifest(Path("artifacts/model")).labels == ("bad", "fair", "very good")


def test_too_few_names_for_the_head_are_refused_until_each_output_has_one(cli, source):
    edit(source / "config.json", id2label={1: "x", 2: "y"}, label2id=None)
    assert cli("export", source).refused("names 3 classes, counting from 0")
    edit(source / "config.json", id2label={0: "w", 1: "x", 2: "y"})
    assert read_manifest(spscore.export(source)).labels == ("w", "x", "y")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"id2label": {"x": 0, "y": 1, "z": 2}}, "from numbers to names"),
        ({"model_type": None}, "names no architecture"),
        ({"model_type": "future"}, "Upgrade transformers"),
        ({"hidden_size": "wide"}, "expected int"),
        ({"num_attention_heads": 5}, "config.json cannot be loaded (The hidden size (32) is not a multiple"),
        ({"hidden_act": "wavy"}, "config.json cannot be loaded ('wavy' is missing or unknown)"),
        ({"intermediate_size": 8}, "another size"),
        ({"quantization_config": {"quant_method": "bitsandbytes", "load_in_8bit": True}}, "quantised"),
    ],
)
def test_a_bad_configuration_is_explained_with_a_way_forward(cli, source, changes, words):
    edit(source / "config.json", **changes)
    run = cli("export", source)
    assert run.refused(words)
    assert len(run.err.partition("error: ")[2].splitlines()) == 2


def test_a_num_labels_that_contradicts_the_head_or_the_names_is_pointed_out(cli, source):
    saved = (source / "config.json").read_text()
    edit(source / "config.json", num_labels=2)
    assert cli("export", source).refused("3 outputs", "Delete any num_labels")
    edit(source / "config.json", num_labels=3, id2label={0: "x", 1: "y"}, label2id=None)
    assert "its id2label has 2 names, which are not used: x, y" in cli("export", source).err
    (source / "config.json").write_text(saved)
    assert "warning" not in cli("export", source).err


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("config.json", b'{\n"a": 1,\n}', "not valid JSON at line 3"),
        ("config.json", b"\xef\xbb\xbf{}", "byte order mark"),
        ("config.json", b'{"model_type": "vit"}', "other input than text"),
        ("tokenizer_config.json", b"{", "not valid JSON at line 1"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_a_file_that_cannot_be_loaded_is_refused_with_the_cause(cli, source, file, content, words):
    (source / file).write_bytes(content)
    assert cli("export", source).refused(words)


def test_a_missing_tokenizer_is_not_blamed_on_a_missing_package(cli):
    tiny.model("modernbert").save_pretrained("source")
    assert cli("export", "source").refused("has no tokenizer", "tokenizer.save_pretrained('source')")


def test_weights_that_are_not_finite_are_blamed_on_the_training(cli, source):
    rewrite_weights(source / "model.safetensors", lambda saved: saved | {"classifier.bias": torch.ones(3) * torch.nan})
    assert cli("export", source).refused("not finite", "earlier checkpoint")


def run_python_in(message, **names):
    """Run the Python that ends a line of the message."""
    exec(re.search(r"model\.merge_and_unload.*", message)[0], names | {"tokenizer": tiny.tokenizer(), "DIR": "merged"})


@pytest.mark.parametrize("fault", ["saved_with_its_wrapper", "a_weight_too_many"])
def test_an_adapted_model_is_exported_once_it_is_merged_as_the_error_says(cli, source, adapter, fault):
    expected = tiny.pytorch_logits(source, ROWS, adapter)
    if fault == "saved_with_its_wrapper":
        rewrite_weights(source / "model.safetensors", lambda _: adapter.state_dict())
    else:
        rewrite_weights("adapter/adapter_model.safetensors", lambda saved: saved | {"extra.weight": torch.ones(2)})
    run = cli("export", source if fault == "saved_with_its_wrapper" else "adapter")
    assert run.refused()
    run_python_in(run.err, model=adapter)
    assert_exports_as("merged", expected)


@pytest.mark.parametrize("beside_its_base", [False, True])
def test_an_adapter_is_fine_tuned_once_it_is_merged_as_the_error_says(cli, source, adapter, beside_its_base):
    folder = source if beside_its_base else "adapter"
    adapter.save_pretrained(folder)
    train = tiny.write_jsonl(Path("train.jsonl"), tiny.animal_rows(20))
    run = cli("finetune", folder, train, "--out", "trained")
    assert run.refused("is an adapter")
    run_python_in(run.err, model=adapter)
    assert cli("finetune", "merged", train, "--out", "trained", "--epochs", 1).status == 0


@pytest.mark.parametrize("flags", [[], ["--task", "text-classification"]])
def test_an_encoder_is_exported_once_it_is_fine_tuned_as_the_error_says(cli, flags):
    tiny.checkpoint("my encoder", head="", hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    hint = re.search("spscore (finetune .*)", cli("export", "my encoder", *flags).err)[1]
    train = tiny.write_jsonl(Path("train.jsonl"), tiny.animal_rows(20))
    assert cli(*shlex.split(hint.replace("TRAIN", str(train)))).status == 0
    assert read_manifest(spscore.export("DIR")).labels == ("cat", "dog")


def test_what_the_installed_peft_does_not_know_is_refused(cli, adapter):
    edit("adapter/adapter_config.json", newer_and_unset=None)
    assert cli("export", "adapter").status == 0
    edit("adapter/adapter_config.json", use_newer_scaling=True)
    assert cli("export", "adapter").refused("use_newer_scaling", "Upgrade peft")
    edit("adapter/adapter_config.json", peft_type="NEWER")
    assert cli("export", "adapter").refused('"NEWER" adapter', "Upgrade peft")


def test_an_adapters_weights_without_its_settings_are_refused(cli, source, adapter):
    Path("adapter/adapter_config.json").unlink()
    shutil.copy("adapter/adapter_model.safetensors", source)
    assert cli("export", source).refused("adapter_model.safetensors", "no adapter_config.json")
    assert cli("export", "adapter").refused("no adapter_config.json", "model.save_pretrained('adapter')")
    adapter.save_pretrained("adapter")
    assert_exports_as("adapter", tiny.pytorch_logits(source, ROWS, adapter))


def test_the_task_that_a_refusal_names_is_the_heads(cli, source):
    run = cli("export", source, "--task", "multiple-choice")
    assert run.refused("3 outputs")
    assert cli("export", source, *re.search(r"--task [\w-]+", run.err)[0].split()).status == 0


def test_a_multi_label_head_is_exported_once_its_problem_type_is_set_as_the_error_says(cli, source):
    edit(source / "config.json", problem_type="multi_label_classification")
    key, value = re.search(r'set "(\w+)" to "(\w+)"', cli("export", source, "--task", "classification").err).groups()
    edit(source / "config.json", **{key: value})
    assert_exports_as(source, tiny.pytorch_logits(source, ROWS))


def test_a_bundle_is_scored_as_its_refusal_says(cli, bundle):
    shutil.copytree(bundle, "my model")
    hint = cli("export", "my model").err.partition("Score with it: spscore")[2]
    assert cli(*shlex.split(hint.replace("FILE", str(tiny.write_jsonl(Path("rows.jsonl"), ROWS))))).status == 0


def test_a_model_that_cannot_be_traced_can_be_measured_as_the_error_says(cli):
    config = transformers.LongformerConfig(**tiny.CONFIGS["bert"], vocab_size=len(tiny.VOCABULARY), attention_window=8)
    transformers.LongformerForSequenceClassification(config).save_pretrained("source")
    tiny.tokenizer("longformer").save_pretrained("source")
    assert cli("export", "source").refused("branches on the values", "`label` and `probabilities`", "spscore eval FILE")
    probabilities = tiny.pytorch_logits("source", ROWS).softmax(-1)
    rows = [{"label": 1, "probabilities": row} for row in probabilities.tolist()]
    accuracy = (probabilities.argmax(-1) == 1).double().mean().item()
    assert spscore.eval(tiny.write_jsonl(Path("scores.jsonl"), rows)).accuracy == pytest.approx(accuracy)


def test_escape_codes_in_names_do_not_reach_the_summary(cli, source):
    run = cli("export", source.rename("a\x1b[2J"), "--out", "b\x1b[2J", "--labels", "x\x1b[2J,y,z")
    assert run.status == 0
    assert "\x1b" not in run.out
