"""A hub id or folder, read into what the export needs to know."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import transformers
from optimum.exporters.tasks import TasksManager
from transformers import AutoConfig, PreTrainedConfig, PreTrainedTokenizerFast

from spscore.data.labels.synonyms import meaning
from spscore.errors import InputError, counted, listed, quoted
from spscore.store.bundle import MANIFEST
from spscore_export.adapter import Adapter, find_adapter
from spscore_export.network import Network
from spscore_export.tokenizer import load_tokenizer
from spscore_export.weights import load_model, loading

log = logging.getLogger("spscore.export")

CLASSIFICATION, QUESTION_ANSWERING, MULTIPLE_CHOICE = "text-classification", "question-answering", "multiple-choice"
ALIASES = {"classification": CLASSIFICATION, "qa": QUESTION_ANSWERING, "extractive-qa": QUESTION_ANSWERING}


@dataclass(frozen=True)
class Head:
    """What a task's graph gives, and the input length that is usual for it."""

    outputs: tuple[str, ...]
    usual_length: int

    @property
    def per_token(self) -> bool:
        return len(self.outputs) > 1


HEADS = {
    CLASSIFICATION: Head(("logits",), 512),
    QUESTION_ANSWERING: Head(("start_logits", "end_logits"), 384),
    MULTIPLE_CHOICE: Head(("logits",), 512),
}


@dataclass(frozen=True)
class Checkpoint:
    source: str
    config: PreTrainedConfig
    task: str
    labels: tuple[str, ...]
    tokenizer: PreTrainedTokenizerFast
    adapter: Adapter | None

    @cached_property
    def network(self) -> Network:
        """The model, which is loaded on first use because a wrapped graph has no PyTorch weights."""
        # A cross-encoder with one logit per pair can score options unchanged.
        scores_pairs = self.task == MULTIPLE_CHOICE and _is_pair_scorer(self.config, self.adapter)
        loaded_for = CLASSIFICATION if scores_pairs else self.task
        model = load_model(self.source, self.config, loaded_for, self.adapter)
        return Network(model, self.uses_types, self.head.outputs, option_axis=loaded_for == MULTIPLE_CHOICE)

    @property
    def head(self) -> Head:
        return HEADS[self.task]

    @property
    def uses_types(self) -> bool:
        return "token_type_ids" in self.tokenizer.model_input_names

    @property
    def pad_id(self) -> int:
        return int(self.config.pad_token_id)

    @property
    def pooled_id(self) -> int | None:
        """BART and similar models classify from the end-of-sequence tokens, by reshaping them into a rectangle."""
        pools = self.config.is_encoder_decoder and not self.head.per_token
        return int(self.config.eos_token_id) if pools else None


def open_checkpoint(source: str, task: str | None, labels: Sequence[str] | None, dropout: float | None) -> Checkpoint:
    refuse_other_sources(source)
    with loading(source):
        adapter = find_adapter(source)
        config = adapter.model_config() if adapter else AutoConfig.from_pretrained(source, trust_remote_code=False)
        tokenizer = load_tokenizer(adapter.tokenizer_source() if adapter else source, config)
    task = _task(source, config, task or (adapter.task if adapter else None))
    if task == CLASSIFICATION:
        _refuse_other_heads(source, config)
    elif labels:
        raise InputError(f"--labels is for classifiers, and {source} is a {task} model.")
    _set_for_scoring(config, tokenizer, dropout)
    return Checkpoint(
        source, config, task, _labels(source, config, labels) if task == CLASSIFICATION else (), tokenizer, adapter
    )


def refuse_other_sources(source: str) -> None:
    if not Path(source).is_dir() and (Path(source).exists() or source.startswith((".", "/", "~"))):
        raise InputError(f"{source}: no such folder.\nName a checkpoint's folder, or a model on the hub.")
    if (Path(source) / MANIFEST).is_file() and not (Path(source) / "config.json").exists():
        raise InputError(f"{source}: is a bundle already.\nScore with it: spscore score FILE --model DIR")


def _task(source: str, config: PreTrainedConfig, requested: str | None) -> str:
    if requested is not None:
        task = TasksManager.map_from_synonym(ALIASES.get(requested, requested))
        if task not in HEADS:
            raise InputError(f"--task takes one of {listed(HEADS)}, not {quoted(requested)}.")
        return str(task)
    name = next(iter(config.architectures or ()), "")
    try:
        # Given an id, optimum answers with the hub's tags, and given a folder it raises.
        task = TasksManager.infer_task_from_model(getattr(transformers, name))
    except (AttributeError, ValueError) as error:
        raise InputError(
            f"{source}: its config.json does not tell the task.\nName it with --task: {listed(HEADS)}."
        ) from error
    task = TasksManager.map_from_synonym(task)
    if task not in HEADS:
        raise InputError(
            f"{source}: is a {name} ({task}), with no trained head for {listed(HEADS)}.\n"
            "Fine-tune it first. If its config.json is wrong, name the task with --task."
        )
    return str(task)


def _refuse_other_heads(source: str, config: PreTrainedConfig) -> None:
    if config.problem_type == "multi_label_classification":
        raise InputError(f"{source}: is a multi-label classifier. spscore judges one prediction a row.")
    if config.problem_type == "regression" or config.num_labels == 1:
        raise InputError(
            f"{source}: is a regressor: it gives a score, not a probability for each class.\n"
            "If it scores a question with an option, export it with --task multiple-choice."
        )


def _is_pair_scorer(config: PreTrainedConfig, adapter: Adapter | None) -> bool:
    named = any(name.endswith("ForSequenceClassification") for name in config.architectures or ())
    return config.num_labels == 1 and (named or (adapter is not None and adapter.task == CLASSIFICATION))


def is_dropout_rate(name: str, value: object) -> bool:
    return type(value) in (int, float) and ("dropout" in name or name.endswith("pdrop"))


def _set_for_scoring(config: Any, tokenizer: PreTrainedTokenizerFast, dropout: float | None) -> None:
    for name, value in config.to_dict().items():
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        # LayerDrop skips whole layers at random. It is no part of Monte Carlo dropout.
        if is_number and name.endswith("layerdrop"):
            setattr(config, name, 0.0)
        if dropout is not None and is_dropout_rate(name, value):
            setattr(config, name, dropout)
    config.use_cache = False
    set_pad_id(config, tokenizer)


def set_pad_id(config: Any, tokenizer: PreTrainedTokenizerFast) -> None:
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = next(i for i in (tokenizer.pad_token_id, tokenizer.eos_token_id, 0) if i is not None)


def _labels(source: str, config: Any, given: Sequence[str] | None) -> tuple[str, ...]:
    stored = [str(config.id2label.get(i, f"LABEL_{i}")) for i in range(config.num_labels)]
    names = given or stored
    before, after = list(map(meaning, stored)), list(map(meaning, names))
    if before != after and sorted(before) == sorted(after):
        log.warning(
            "--labels reorders the model's own (%s). It takes the order of the outputs, not a file's.", listed(stored)
        )
    if len(names) != config.num_labels:
        raise InputError(
            f"--labels gives {counted(len(names), 'name')}, but {source} has {config.num_labels} classes.\n"
            "Name each class once, in the order of the model's outputs."
        )
    if len(set(names)) < len(names):
        raise InputError(f"{source}: the labels repeat ({listed(names)}).\nGive distinct names with --labels.")
    return tuple(names)
