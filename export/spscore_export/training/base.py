"""A pretrained encoder, given a head for a task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers.pre_tokenizers import ByteLevel
from transformers import PreTrainedModel, PreTrainedTokenizerFast

from spscore.data.labels.synonyms import meanings
from spscore.errors import InputError, listed
from spscore.store.training import Recipe
from spscore.tasks.encoder import Encoder
from spscore_export.adapter import SAVE_MERGED
from spscore_export.architectures.catalog import ARCHITECTURES
from spscore_export.checkpoint import HEADS, MULTI_LABEL_PROBLEM, Head, is_dropout_rate
from spscore_export.loading import ADAPTER_CONFIG, has_file, load_config, require_checkpoint
from spscore_export.tokenizer import length_limit, load_tokenizer, plain_tokenizer, unused_pad_id
from spscore_export.weights import SAVE_THE_INNER_MODEL, body_weights, load_weights, untrained_weights


@dataclass(frozen=True)
class Base:
    source: str
    commit: str | None
    task: str
    classes: tuple[str, ...]
    config: Any
    tokenizer: PreTrainedTokenizerFast
    encoder: Encoder
    """The encoder that scoring uses, so that a model is trained on the inputs that it will be given."""
    keeps_head: bool

    @property
    def head(self) -> Head:
        return HEADS[self.task]

    @property
    def abilities(self) -> set[str]:
        """What its bundle will have, as far as the configuration tells: "dropout", "backward" and the precisions."""
        rates = [value for name, value in self.config.to_dict().items() if is_dropout_rate(name, value)]
        is_tuned = self.config.model_type in ARCHITECTURES
        return {"fp32", *["dropout"] * any(rates), *["int8", "fp16", "backward"] * is_tuned}

    def load(self, saved: Path | None = None) -> PreTrainedModel:
        """Load the weights in `saved`, or else the base's. A head for other classes is replaced by a new one."""
        source = str(saved or self.source)
        model, report = load_weights(source, self.config, self.task, revision=None if saved else self.commit)
        body, untrained = f"{model.base_model_prefix}.", untrained_weights(report)
        if lacking := body_weights(model, untrained):
            raise InputError(
                f"{source}: has no weights for {listed(lacking, 3)}, so training would start from noise.\n"
                f"Name a pretrained encoder. {SAVE_THE_INNER_MODEL}"
            )
        if not saved and not untrained and not self.keeps_head:
            for name, module in model.named_modules():
                if isinstance(module, torch.nn.Linear) and not name.startswith(body):
                    module.reset_parameters()
        return model


def open_base(source: str, task: str, classes: tuple[str, ...], recipe: Recipe) -> Base:
    commit = require_checkpoint(source)
    if has_file(source, ADAPTER_CONFIG, commit):
        raise InputError(
            f"{source}: is an adapter, and training needs a full model.\n"
            f"Merge it into a new folder, and name that: {SAVE_MERGED}"
        )
    config = load_config(source, commit)
    # It is transformers' class that is trained, so the new checkpoint must not name the base's own code.
    vars(config).pop("auto_map", None)
    tokenizer = load_tokenizer(source, commit, config)
    if HEADS[task].tags_tokens and isinstance(tokenizer.backend_tokenizer.pre_tokenizer, ByteLevel):
        # Otherwise a word would have other tokens by itself than it has in a text.
        tokenizer = load_tokenizer(source, commit, config, add_prefix_space=True)
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = unused_pad_id(tokenizer, config.vocab_size)
    known = [str(name) for _, name in sorted((config.id2label or {}).items())]
    keeps_head = not classes or meanings(known) == meanings(classes)
    names = classes or ("LABEL_0", "LABEL_1")
    config.id2label, config.label2id = dict(enumerate(names)), {name: i for i, name in enumerate(names)}
    config.problem_type = MULTI_LABEL_PROBLEM if HEADS[task].sigmoids else None
    # Saved with the checkpoint, where `export` finds it.
    tokenizer.model_max_length = length_limit(config, tokenizer, recipe.max_length, HEADS[task].usual_length)
    encoder = Encoder(plain_tokenizer(tokenizer), tokenizer.model_max_length, tokenizer.truncation_side)
    return Base(source, commit, task, classes, config, tokenizer, encoder, keeps_head)
