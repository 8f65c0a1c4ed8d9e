"""A pretrained encoder, given a head for a task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from optimum.exporters.tasks import TasksManager
from transformers import AutoConfig, PreTrainedModel, PreTrainedTokenizerFast

from spscore.store.training import Recipe
from spscore.tasks.encoder import Encoder
from spscore_export.checkpoint import HEADS, Head, refuse_other_sources, set_pad_id
from spscore_export.tokenizer import length_limit, load_tokenizer, plain_tokenizer
from spscore_export.weights import loading


@dataclass(frozen=True)
class Base:
    source: str
    task: str
    classes: tuple[str, ...]
    config: Any
    tokenizer: PreTrainedTokenizerFast
    encoder: Encoder
    """The one that scoring uses, so that a model is trained on the inputs that it will be given."""

    @property
    def head(self) -> Head:
        return HEADS[self.task]

    def load(self, saved: Path | None = None) -> PreTrainedModel:
        """The base's weights under a new head, or those that a run saved."""
        source = str(saved or self.source)
        with loading(source):
            model: PreTrainedModel = TasksManager.get_model_class_for_task(self.task).from_pretrained(
                source, config=self.config, dtype=torch.float32, trust_remote_code=False, ignore_mismatched_sizes=True
            )
        return model


def open_base(source: str, task: str, classes: tuple[str, ...], recipe: Recipe) -> Base:
    refuse_other_sources(source)
    with loading(source):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        tokenizer = load_tokenizer(source, config)
    set_pad_id(config, tokenizer)
    names = classes or ("LABEL_0", "LABEL_1")
    config.id2label, config.label2id = dict(enumerate(names)), {name: i for i, name in enumerate(names)}
    config.problem_type = None
    # Saved with the checkpoint, where `export` finds it.
    tokenizer.model_max_length = length_limit(config, tokenizer, recipe.max_length, HEADS[task].usual_length)
    encoder = Encoder(plain_tokenizer(tokenizer), tokenizer.model_max_length, tokenizer.truncation_side)
    return Base(source, task, classes, config, tokenizer, encoder)
