"""PEFT adapters, which are merged into their base model."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel
from transformers.utils.hub import cached_file

from spscore.errors import InputError

TASKS = {"SEQ_CLS": "text-classification", "QUESTION_ANS": "question-answering"}
HEAD_WEIGHTS = ("classifier.weight", "out_proj.weight", "score.weight")
PREFIX = "base_model.model."


@dataclass(frozen=True)
class Adapter:
    source: str
    base: str
    task: str | None
    weights: dict[str, torch.Tensor]

    def model_config(self) -> PreTrainedConfig:
        """Return the adapter's config.json if it has one, or else the base's with the adapter's classes."""
        source = self.source if _has_file(self.source, "config.json") else self.base
        config: PreTrainedConfig = AutoConfig.from_pretrained(source, trust_remote_code=False)
        for name, weight in self.weights.items():
            is_head = name.endswith(HEAD_WEIGHTS) and not name.endswith("pre_classifier.weight")
            if is_head and len(weight) != config.num_labels:
                config.num_labels = len(weight)
        return config

    def tokenizer_source(self) -> str:
        return self.source if _has_file(self.source, "tokenizer_config.json") else self.base

    def holds(self, parameter: str) -> bool:
        return PREFIX + parameter in self.weights

    def merge_into(self, model: PreTrainedModel) -> PreTrainedModel:
        from peft import PeftModel

        adapted: Any = PeftModel.from_pretrained(model, self.source)
        merged: PreTrainedModel = adapted.merge_and_unload()
        return merged


def find_adapter(source: str) -> Adapter | None:
    if not _has_file(source, "adapter_config.json"):
        return None
    from peft import PeftConfig, load_peft_weights

    config = PeftConfig.from_pretrained(source)
    if config.is_prompt_learning:
        raise InputError(f"{source}: is a prompt-learning adapter, which cannot be merged into its base.")
    if not config.base_model_name_or_path:
        raise InputError(f"{source}: its adapter_config.json names no base_model_name_or_path.")
    task = TASKS.get(config.task_type or "")
    return Adapter(source, config.base_model_name_or_path, task, load_peft_weights(source, device="cpu"))


def _has_file(source: str, name: str) -> bool:
    # Offline, a file that was never cached is a connection error, and means only that there is none.
    found = cached_file(
        source, name, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return found is not None
