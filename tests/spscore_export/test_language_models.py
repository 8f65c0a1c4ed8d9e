"""Exporting language models. Each export holds its graphs to PyTorch, with and without dropout, or is refused."""

import json
from dataclasses import replace

import peft
import pytest
import torch

import spscore
from spscore.store.bundle import read_manifest
from spscore_export.architectures import catalog, t5
from spscore_export.language import int8, stacks
from tests import tiny_language

QUESTIONS = [row | {"gold": 0} for row in tiny_language.questions(4)]


@pytest.mark.parametrize(
    ("family", "rates", "length"),
    [
        ("gpt2", (0.1,), 128),
        ("mistral", (), 100),
        ("mt5", (0.1,), 128),
        ("bart", (0.1, 0.2), 96),
    ],
)
def test_each_family_gives_pytorchs_log_probabilities(family, rates, length, tmp_path):
    manifest = read_manifest(spscore.export(tiny_language.checkpoint(tmp_path / "saved", family)))
    assert (manifest.task, manifest.dropout_rates, manifest.max_length) == ("text-generation", rates, length)
    assert max(manifest.proof.logit_error, manifest.proof.batch_error) < 2e-4
    assert manifest.proof.sample_error < 5e-3 if rates else manifest.proof.sample_error is None


def test_a_model_without_dropout_says_so_and_refuses_mcd(cli, tmp_path):
    run = cli("export", tiny_language.checkpoint(tmp_path / "saved", attention_dropout=0.0), "--prompt", "{question}?")
    assert "none, so no MCD: the model's dropout is 0" in run.out
    with pytest.raises(spscore.InputError, match=r"cannot run Monte Carlo dropout(.|\n)*--dropout 0\.1"):
        spscore.score([{"question": "who sings"}], method="mcd")


@pytest.mark.parametrize(
    ("family", "kind", "modules"), [("qwen3", "CAUSAL_LM", ["q_proj", "down_proj"]), ("t5", "SEQ_2_SEQ_LM", ["q", "v"])]
)
def test_an_adapter_is_merged_and_gives_its_own_likelihoods(family, kind, modules, tmp_path):
    base = tiny_language.checkpoint(tmp_path / "base", family)
    reference = tiny_language.PyTorch(base)
    before = reference.likelihood(QUESTIONS[0]["question"], "the")
    torch.manual_seed(0)
    settings = peft.LoraConfig(task_type=kind, target_modules=modules, init_lora_weights=False)
    reference.model = peft.get_peft_model(reference.model, settings).eval()
    reference.model.save_pretrained("adapter")
    reference.model = reference.model.get_base_model()
    spscore.export("adapter", task="multiple-choice", prompt="{question}")
    logits = spscore.score(QUESTIONS).table["logits"][0].as_py()
    assert logits == pytest.approx(
        [reference.likelihood(QUESTIONS[0]["question"], one) for one in QUESTIONS[0]["choices"]], abs=1e-3
    )
    assert abs(logits[-2] - before) > 0.01
    # The first release knows the task "multiple-choice", and must not take this bundle for one of its own.
    assert json.loads((tmp_path / "artifacts/model/manifest.json").read_text())["task"] == "prompted-multiple-choice"


def test_a_wrong_description_is_refused(monkeypatch, tmp_path):
    monkeypatch.setitem(catalog.LANGUAGE_MODELS, "t5", lambda model: replace(t5.describe(model), head_scale=1))
    with pytest.raises(spscore.InputError, match=r"failed its proof.*differ from PyTorch's"):
        spscore.export(tiny_language.checkpoint(tmp_path / "saved", "t5"))
    assert not (tmp_path / "artifacts/model").exists()


def test_a_missing_dropout_site_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(stacks.DecoderGraph, "_dropped", lambda _, attention, weights: weights)
    with pytest.raises(spscore.InputError, match="its dropout sites are not PyTorch's"):
        spscore.export(tiny_language.checkpoint(tmp_path / "saved", "gpt2"))


def test_flags_that_do_not_fit_the_model_are_refused(cli, checkpoint, tmp_path):
    saved = tiny_language.checkpoint(tmp_path / "saved", "gpt2")
    assert cli("export", saved, "--chat").refused("has no chat template")
    assert cli("export", saved, "--prompt", "Say something").refused("names no column")
    assert cli("export", saved, "--task", "multiple-choice", "--stop", ".").refused("--stop is for text-generation")
    assert cli("export", saved, "--max-length", 200).refused("128 positions")
    assert cli("export", checkpoint, "--chat").refused("--chat is for a language model")
    assert cli("export", checkpoint, "--task", "text-generation").refused("cannot export a bert model", "llama")


@pytest.mark.parametrize(("chosen", "generated", "moved"), [(98, 97, 0.01), (97, 97, 0.01), (100, 97, 0.02)])
def test_int8_is_offered_for_the_tasks_whose_answers_it_keeps(chosen, generated, moved, monkeypatch, tmp_path):
    measure = int8.agreements

    def with_counts(bundle):
        found = measure(bundle)
        assert all(one.rows == 100 and one.same_predictions > 70 and 0 < one.mean_change < 0.05 for one in found)
        return [
            replace(one, same_predictions=count, mean_change=moved)
            for one, count in zip(found, (chosen, generated), strict=True)
        ]

    monkeypatch.setattr(int8, "agreements", with_counts)
    bundle = spscore.export(tiny_language.checkpoint(tmp_path / "saved", "qwen2"), prompt="{question}")
    with pytest.raises(spscore.InputError, match="kept 97 of 100 generated answers"):
        spscore.score([{"question": "who"}], precision="int8")
    assert "precision:fp32" in spscore.score([{"question": "who"}], precision="fast", device="cpu").signature
    assert bool(list(bundle.glob("int8-*"))) == (chosen == 98)
    if chosen == 98:
        rounded, exact = (
            spscore.score(QUESTIONS, task="multiple-choice", precision=precision).table["logits"][0].as_py()
            for precision in ("int8", "fp32")
        )
        assert rounded == pytest.approx(exact, rel=0.03)
        assert rounded != exact
