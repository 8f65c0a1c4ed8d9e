"""A hub id or folder, read into what the export needs to know."""

import inspect
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final

import torch
import transformers
from optimum.exporters.tasks import TasksManager
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerFast

from spscore.arrays import Floats32, Ints
from spscore.errors import InputError, listed, quoted
from spscore.tasks.catalog import full_name
from spscore_export.adapter import Adapter, find_adapter
from spscore_export.labels import are_placeholders, check_label_count, class_names
from spscore_export.loading import CONFIG, has_file, load_config, require_checkpoint, saved_settings
from spscore_export.tokenizer import load_tokenizer, unused_pad_id
from spscore_export.weights import check_class, fine_tune_first, is_custom_class, load_model

log = logging.getLogger("spscore.export")
CLASSIFICATION, QUESTION_ANSWERING, MULTIPLE_CHOICE = "text-classification", "question-answering", "multiple-choice"
TOKEN_CLASSIFICATION, MULTI_LABEL = "token-classification", "multi-label-classification"


class Network(torch.nn.Module):
    def __init__(
        self, model: PreTrainedModel, uses_types: bool, output_names: tuple[str, ...], option_axis: bool
    ) -> None:
        super().__init__()
        self.model = model
        self.output_names = output_names
        self._option_axis = option_axis
        takes_types = uses_types and "token_type_ids" in inspect.signature(model.forward).parameters
        self.input_names = ("input_ids", "attention_mask", "token_type_ids")[: 2 + takes_types]

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, ...]:
        inputs = dict(zip(self.input_names, (input_ids, attention_mask, token_type_ids), strict=False))
        if self._option_axis:
            # Each option runs as a row of its own, so that questions may have any number of them.
            inputs = {name: value.unsqueeze(1) for name, value in inputs.items() if value is not None}
        output = self.model(**inputs, return_dict=True)
        return tuple(output[name] for name in self.output_names)

    def logits(self, inputs: dict[str, Ints], training: bool = False) -> Floats32:
        """Return the logits of one batch: [rows, classes], [rows, tokens, tags], or [rows, tokens, 2] for spans."""
        with torch.inference_mode():
            outputs = self.train(training)(*(torch.from_numpy(inputs[name]) for name in self.input_names))
        logits: Floats32 = (outputs[0] if len(outputs) == 1 else torch.stack(outputs, -1)).numpy()
        return logits


MULTI_LABEL_PROBLEM: Final = "multi_label_classification"


@dataclass(frozen=True)
class Head:
    """What a task's graph gives, and the input length that is usual for it."""

    outputs: tuple[str, ...]
    usual_length: int
    per_token: bool
    """Whether it gives logits for each token, rather than for the input as a whole."""
    sigmoids: bool = False
    """Whether each logit has a probability of its own, rather than a share of one softmax."""

    @property
    def finds_spans(self) -> bool:
        return len(self.outputs) == 2

    @property
    def tags_tokens(self) -> bool:
        return self.per_token and not self.finds_spans


HEADS = {
    CLASSIFICATION: Head(("logits",), usual_length=512, per_token=False),
    QUESTION_ANSWERING: Head(("start_logits", "end_logits"), usual_length=384, per_token=True),
    MULTI_LABEL: Head(("logits",), usual_length=512, per_token=False, sigmoids=True),
    MULTIPLE_CHOICE: Head(("logits",), usual_length=512, per_token=False),
    TOKEN_CLASSIFICATION: Head(("logits",), usual_length=512, per_token=True),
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
        network = self._load(self.config, merge=True)
        saved, loaded = saved_class(self.config, self.adapter), type(network.model).__name__
        check_class(self.source, saved, loaded, self.config, self.adapter is not None)
        return network

    def as_saved(self) -> Network:
        """Load the model afresh, with none of the export's changes to its configuration, and its adapter unmerged."""
        return self._load(saved_config(self.source, self.adapter), merge=False)

    def _load(self, config: PreTrainedConfig, merge: bool) -> Network:
        # A cross-encoder with one logit per pair can score options unchanged.
        scores_pairs = self.task == MULTIPLE_CHOICE and _is_pair_scorer(config, self.adapter)
        loaded_for = CLASSIFICATION if scores_pairs else self.task
        model = load_model(self.source, config, loaded_for, self.adapter, merge)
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

    @property
    def scores_per_token_pair(self) -> int | None:
        heads = (getattr(self.config, name, None) for name in ("num_attention_heads", "decoder_attention_heads"))
        most = max((count for count in heads if isinstance(count, int)), default=None)
        # DeBERTa scores each token against the distances, and there are twice as many of those as tokens.
        return 2 * most if most and self.config.model_type == "deberta-v2" else most


def open_checkpoint(source: str, task: str | None, labels: Sequence[str] | None, dropout: float | None) -> Checkpoint:
    require_checkpoint(source)
    adapter = find_adapter(source)
    config = saved_config(source, adapter)
    tokenizer = load_tokenizer(adapter.tokenizer_source(config) if adapter else source, config)
    is_named, task = task is not None, _task(source, config, adapter, task or (adapter.task if adapter else None))
    if task == CLASSIFICATION and config.problem_type == MULTI_LABEL_PROBLEM and not is_named:
        task = MULTI_LABEL
    _refuse_lookalike_head(source, config, adapter, task)
    names: tuple[str, ...] = ()
    if task in (CLASSIFICATION, TOKEN_CLASSIFICATION, MULTI_LABEL):
        (_warn_of_other_losses if task == MULTI_LABEL else _refuse_other_heads)(source, config)
        names = class_names(source, config, labels)
        if adapter and not labels:
            _check_adapter_labels(adapter, names)
        elif not labels:
            check_label_count(source, saved_settings(source))
    elif labels:
        raise InputError(f"--labels is for classifiers, and {source} is a {task} model.\nLeave it out.")
    set_for_scoring(source, config, tokenizer, dropout)
    return Checkpoint(source, config, task, names, tokenizer, adapter)


def saved_config(source: str, adapter: Adapter | None) -> PreTrainedConfig:
    return adapter.model_config() if adapter else load_config(source)


def saved_class(config: PreTrainedConfig, adapter: Adapter | None) -> str:
    """Return the name of the class that the model was saved from, or an empty text if that was not recorded."""
    trained = adapter.trained_class if adapter else ""
    # An adapter that was put on the encoder alone leaves the head to its base.
    if "For" in trained or is_custom_class(trained):
        return trained
    return next(iter(config.architectures or ()), "")


def _task(source: str, config: PreTrainedConfig, adapter: Adapter | None, requested: str | None) -> str:
    if requested is not None:
        task = TasksManager.map_from_synonym(full_name(requested))
        if task not in HEADS:
            raise InputError(f"--task takes one of {listed([*HEADS, 'text-generation'])}, not {quoted(requested)}.")
        return str(task)
    saved = saved_class(config, adapter)
    try:
        # Given an id, optimum answers with the hub's tags, and given a folder it raises.
        task = TasksManager.infer_task_from_model(getattr(transformers, saved))
    except (AttributeError, ValueError) as error:
        problem = f"its class, {saved}," if saved else "its config.json"
        raise InputError(
            f"{source}: {problem} does not tell the task.\nName it with --task: {listed(HEADS)}."
        ) from error
    task = TasksManager.map_from_synonym(task)
    if task not in HEADS:
        raise InputError(
            f"{source}: is a {saved} ({task}), with no trained head for {listed(HEADS)}.\n"
            f"{fine_tune_first(adapter.base if adapter else source)}\n"
            "If its config.json is wrong, name the task with --task."
        )
    return str(task)


def _refuse_lookalike_head(source: str, config: PreTrainedConfig, adapter: Adapter | None, task: str) -> None:
    """A tagger's head has the names and shapes of a classifier's, so either would load as the other."""
    saved = saved_class(config, adapter)
    is_tagger, is_classifier = saved.endswith("ForTokenClassification"), saved.endswith("ForSequenceClassification")
    if adapter and adapter.settings.task_type:
        is_tagger, is_classifier = adapter.task == TOKEN_CLASSIFICATION, adapter.task == CLASSIFICATION
    if is_classifier if task == TOKEN_CLASSIFICATION else is_tagger:
        raise InputError(
            f"{source}: labels {'each token' if is_tagger else 'whole texts'}, and has no trained head for {task}.\n"
            "Leave out --task."
        )


def _refuse_other_heads(source: str, config: PreTrainedConfig) -> None:
    if config.problem_type == MULTI_LABEL_PROBLEM:
        raise InputError(
            f"{source}: is a multi-label classifier.\nExport it with --task {MULTI_LABEL}\n"
            'If each row has exactly one label, set "problem_type" to "single_label_classification" in config.json.'
        )
    if config.problem_type == "regression" or config.num_labels == 1:
        scores_options = "If it scores a question with an option, export it with --task multiple-choice."
        raise InputError(
            f"{source}: is a regressor: it gives a score, not a probability for each class.\n"
            + (scores_options if config.num_labels == 1 else "Export a model that was trained as a classifier.")
        )


def _warn_of_other_losses(source: str, config: PreTrainedConfig) -> None:
    if config.problem_type not in (None, MULTI_LABEL_PROBLEM):
        log.warning(
            "%s: its problem_type is %s.\nUnless it was trained with a sigmoid for each label, leave out --task.",
            *(source, config.problem_type),
        )


def _check_adapter_labels(adapter: Adapter, names: Sequence[str]) -> None:
    if not adapter.classes:
        return
    if not has_file(adapter.source, CONFIG):
        if not are_placeholders(names):
            log.warning(
                "%s: has a head of its own but no names for its classes, so they take its base's: %s.\n"
                "If it was trained on other classes, name them with --labels.",
                *(adapter.source, listed(names)),
            )
    elif (stated := load_config(adapter.source).num_labels) != adapter.classes:
        log.warning(
            "%s: its head has %d outputs, and its config.json %d classes, whose names are not used.\n"
            "Name the outputs with --labels.",
            *(adapter.source, adapter.classes, stated),
        )


def _is_pair_scorer(config: PreTrainedConfig, adapter: Adapter | None) -> bool:
    named = any(name.endswith("ForSequenceClassification") for name in config.architectures or ())
    return config.num_labels == 1 and (named or (adapter is not None and adapter.task == CLASSIFICATION))


def is_dropout_rate(name: str, value: object) -> bool:
    return type(value) in (int, float) and ("dropout" in name or name.endswith("pdrop"))


def set_for_scoring(source: str, config: Any, tokenizer: PreTrainedTokenizerFast, dropout: float | None) -> None:
    for name, value in config.to_dict().items():
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        # LayerDrop skips whole layers at random. It is no part of Monte Carlo dropout.
        if is_number and name.endswith("layerdrop"):
            setattr(config, name, 0.0)
        if dropout is not None and is_dropout_rate(name, value):
            setattr(config, name, dropout)
    config.use_cache = False
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = unused_pad_id(tokenizer, config.vocab_size)
        if tokenizer.pad_token_id not in (None, config.pad_token_id) and tokenizer.pad_token_id < config.vocab_size:
            log.warning(
                "%s: its configuration has no pad_token_id, so the %s that ends each input is not taken for padding.\n"
                'If it was in training, set "pad_token_id": %d in its config.json. For an adapter, copy its base\'s.',
                *(source, tokenizer.pad_token, tokenizer.pad_token_id),
            )
