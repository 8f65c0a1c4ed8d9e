from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import TrainingArguments

from spscore.data.options import ReadOptions
from spscore.engine.batching import pad
from spscore.errors import InputError
from spscore.models.training import read_training_set
from spscore.store.training import Recipe
from spscore_export.training import trainer
from spscore_export.training.base import open_base
from spscore_export.training.inputs import training_inputs
from spscore_export.training.trainer import PartsTrainer, split_batch
from tests import tiny


def prepared(encoder, rows, max_length=None):
    data = read_training_set(rows, ReadOptions(), 0, 0)
    base = open_base(str(encoder), data.task, data.classes, Recipe(max_length=max_length))
    return base, training_inputs(base, "rows", data.train)


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_a_batch_run_in_parts_has_the_gradient_of_the_whole_batch(encoder, smoothing):
    base, inputs = prepared(encoder, tiny.animal_rows(32))
    model = base.load().eval()
    whole = {name: torch.from_numpy(array) for name, array in pad([row.tokens for row in inputs], 1).items()}
    labels = torch.tensor([row.targets[0] for row in inputs])
    expected = torch.nn.CrossEntropyLoss(label_smoothing=smoothing)(model(**whole).logits, labels)
    parts = split_batch(inputs, base, budget=60)["parts"]
    stand_in = SimpleNamespace(args=SimpleNamespace(label_smoothing_factor=smoothing))
    loss = sum(PartsTrainer.compute_loss(stand_in, model, part) for part in parts)
    assert len(parts) > 3
    torch.testing.assert_close(*(torch.autograd.grad(one, list(model.parameters())) for one in (loss, expected)))


def marked(base, inputs):
    """Each target, with the token before it."""
    spans = [row.tokens.ids[row.targets[0] - 1 : row.targets[1] + 1] for row in inputs if row.targets != (0, 0)]
    return {base.tokenizer.decode(span) for span in spans}


PASSAGE = "a cats dog and the red cat sees the old cat"


@pytest.mark.parametrize(
    ("answers", "target"),
    [
        ({"answers": {"text": ["cat"], "answer_start": [40]}}, "old cat"),
        ({"answers": [{"text": "cat", "answer_start": 40}]}, "old cat"),
        ({"answer": "cat", "answer_start": "40"}, "old cat"),
        ({"answers": ["cat"], "detected_answers": [{"text": "cat", "char_spans": [[40, 42]]}]}, "old cat"),
        ({"answers": ["Cat"]}, "red cat"),
        ({"answers": {"text": ["cat"], "answer_start": [7]}}, "red cat"),
        ({"answers": ["river", "old  cat"]}, "the old cat"),
    ],
)
def test_the_target_is_the_marked_place_or_else_the_first_whole_words(encoder, answers, target):
    assert marked(*prepared(encoder, [{"question": "who", "context": PASSAGE} | answers])) == {target}


@given(st.integers(0, 60), st.integers(0, 60))
def test_every_window_that_holds_the_answer_points_at_it_and_no_other_does(encoder, before, after):
    context = "dog " * before + "the red bird " + "cat " * after
    base, inputs = prepared(encoder, [{"question": "who", "context": context, "answers": ["red bird"]}], 24)
    for row in inputs:
        first, last = row.targets
        holds = "red bird" in base.tokenizer.decode(row.tokens.ids)
        assert base.tokenizer.decode(row.tokens.ids[first : last + 1]) == ("red bird" if holds else "[CLS]")


def test_several_gpus_do_not_multiply_the_batch(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(trainer, "_has_bf16", lambda gpu: False)
    assert TrainingArguments("usual", per_device_train_batch_size=32).train_batch_size == 128
    assert trainer._arguments(Recipe(batch_size=32), Path("states"), 0).train_batch_size == 32


@pytest.mark.parametrize(("count", "words"), [(0, "no GPU"), (2, "2 GPUs")])
def test_training_refuses_a_gpu_that_is_not_there(monkeypatch, count, words):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    with pytest.raises(InputError, match=words):
        trainer.gpu_for("cuda:2")


def test_a_model_in_training_takes_no_kernels_from_the_hub(encoder):
    assert not prepared(encoder, tiny.animal_rows(8))[0].load().train().use_kernels
