import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import spscore
from spscore.store.bundle import open_bundle
from spscore.store.hashes import model_hash
from tests import tiny

ROUTES = {family: "traced" if family == "bart" else "tuned" for family in tiny.CONFIGS}
AWKWARD = [
    {"premise": "the cat [SEP] sleeps [PAD] in the park", "hypothesis": "a cat"},
    {"premise": "old dog " * 80, "hypothesis": "the red bird " * 20},
]


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ROUTES])
def exported(request, tmp_path_factory):
    """A checkpoint and its bundle. ModernBERT's dropout is 0, so it is given one."""
    source = tiny.checkpoint(tmp_path_factory.mktemp("source"), request.param)
    dropout = 0.1 if request.param == "modernbert" else None
    return source, spscore.export(source, out=tmp_path_factory.mktemp("bundle"), dropout=dropout)


def test_each_family_takes_its_route_and_records_its_proof(exported):
    manifest = open_bundle(exported[1]).manifest
    assert manifest.route == ROUTES[manifest.architecture]
    assert manifest.max_length == (94 if "roberta" in manifest.architecture else 96)
    assert max(manifest.proof.logit_error, manifest.proof.sample_error) < 1e-4


def test_logits_are_pytorchs(exported):
    source, bundle = exported
    rows = tiny.pairs(20) + AWKWARD
    expected = tiny.pytorch_logits(source, rows, truncation=True, max_length=open_bundle(bundle).manifest.max_length)
    np.testing.assert_allclose(spscore.score(rows, model=bundle).table["logits"].to_pylist(), expected, atol=1e-4)


def test_samples_do_not_depend_on_the_batch(exported):
    rows = tiny.pairs(20) + AWKWARD
    alone, together = (
        spscore.score(rows, model=exported[1], method="mcd", samples=4, batch_tokens=tokens).table["conf_mcd"]
        for tokens in (1, 5000)
    )
    np.testing.assert_allclose(together, alone, atol=1e-5, rtol=0)


def test_samples_spread_within_a_twentieth_of_pytorchs_over_100_rows(exported):
    source, bundle = exported
    config = json.loads((source / "config.json").read_text())
    rates = {name: 0.1 for name in config if "dropout" in name} if config["model_type"] == "modernbert" else {}
    rates |= {name: 0.0 for name in config if "layerdrop" in name}
    network = transformers.AutoModelForSequenceClassification.from_pretrained(source, **rates).train()
    rows = tiny.pairs(100)
    batch = transformers.AutoTokenizer.from_pretrained(source)(
        *([row[name] for row in rows] for name in rows[0]), padding=True, return_tensors="pt"
    )
    torch.manual_seed(0)
    with torch.no_grad():
        theirs = torch.stack([network(**batch).logits for _ in range(60)]).std(0).mean().item()
    samples = spscore.score(rows, model=bundle, store="samples", samples=60).table["samples"].to_pylist()
    assert np.std(samples, axis=1, ddof=1).mean() == pytest.approx(theirs, rel=0.05)


def test_a_bundle_holds_no_path_of_the_machine_that_made_it(exported):
    for graph in Path(exported[1]).glob("*.onnx"):
        assert b"site-packages" not in graph.read_bytes()


def test_a_bert_that_the_tuned_graph_cannot_express_is_traced():
    source = tiny.checkpoint(Path("source"), hidden_act="silu", num_hidden_layers=1)
    assert open_bundle(spscore.export(source, precision="fp32")).manifest.route == "traced"


@pytest.mark.parametrize(
    ("head", "task"), [("QuestionAnswering", "question-answering"), ("MultipleChoice", "multiple-choice")]
)
@pytest.mark.parametrize("family", ["bert", "roberta", "electra", "distilbert", "deberta-v2", "modernbert"])
def test_question_answering_heads_take_the_same_routes_and_pass_the_same_proof(family, head, task):
    source = tiny.checkpoint(Path("source"), family, head=head)
    manifest = open_bundle(spscore.export(source, dropout=0.1, precision="fp32")).manifest
    assert (manifest.task, manifest.route) == (task, ROUTES[family])
    assert max(manifest.proof.logit_error, manifest.proof.sample_error) < 1e-4


def test_hidden_states_leave_the_logits_as_they_are_and_do_not_depend_on_the_batch(exported):
    rows, bundle = tiny.pairs(20) + AWKWARD, exported[1]
    alone, together = (spscore.score(rows, model=bundle, store="hidden", batch_tokens=n).table for n in (1, 5000))
    assert together["logits"] == spscore.score(rows, model=bundle, batch_tokens=5000).table["logits"]
    states = np.array(together["hidden"].to_pylist())
    np.testing.assert_allclose(alone["hidden"].to_pylist(), states, atol=1e-4)
    assert (states.shape[2], len(np.unique(states[:, 0], axis=0))) == (32, len(rows))


def test_the_first_hidden_state_is_pytorchs_first_layer_where_that_is_defined(exported):
    source, bundle = exported
    if open_bundle(bundle).manifest.architecture in ("modernbert", "bart"):
        pytest.skip("its layers do not end in the second of two norms")
    row = tiny.pairs(1)[0]
    inputs = transformers.AutoTokenizer.from_pretrained(source)(*([text] for text in row.values()), return_tensors="pt")
    outputs = transformers.AutoModelForSequenceClassification.from_pretrained(source)(
        **inputs, output_hidden_states=True
    )
    states = spscore.score([row], model=bundle, store="hidden").table["hidden"][0].as_py()
    np.testing.assert_allclose(states[0], outputs.hidden_states[1][0].mean(0).detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "head", "released"),
    [
        ("bert", "SequenceClassification", "34da5c98c5f74f8b"),
        ("distilbert", "QuestionAnswering", "2c623c9ba635f1bf"),
        ("roberta", "MultipleChoice", "0977a0639155bbf3"),
    ],
)
def test_exporting_again_writes_the_fp32_files_that_the_first_releases_calibrators_are_bound_to(family, head, released):
    source, network = tiny.checkpoint(Path("source"), family, head=head), tiny.model(family, head)
    generator = np.random.default_rng(0)
    for _, parameter in sorted(network.named_parameters()):
        parameter.data = torch.from_numpy(generator.integers(-64, 64, parameter.shape) / 128).float()
    network.save_pretrained(source)
    files = open_bundle(spscore.export(source, precision="fp32")).manifest.files
    assert model_hash({name: files[name] for name in files if name != "tokenizer.json"}).startswith(released)
