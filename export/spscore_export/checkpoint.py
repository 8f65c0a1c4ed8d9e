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
from spscore_export.classes import check_class, other_class_error, saved_class
from spscore_export.labels import are_placeholders, check_label_count, class_names, naming, yes_or_no_names
from spscore_export.loading import (
    has_file,
    is_custom_class,
    is_optimum_folder,
    load_config,
    require_checkpoint,
    saved_settings,
)
from spscore_export.tokenizer import load_tokenizer, unused_pad_id
from spscore_export.weights import fine_tune_first, load_model

log = logging.getLogger("spscore.export")
CLASSIFICATION, QUESTION_ANSWERING, MULTIPLE_CHOICE = "text-classification", "question-answering", "multiple-choice"
TOKEN_CLASSIFICATION, MULTI_LABEL = "token-classification", "multi-label-classification"
SETFIT_FILES = ("config_setfit.json", "model_head.pkl")
NO_TOKEN = -1


class Network(torch.nn.Module):
    """A model as a bundle's graph runs it."""

    def __init__(
        self,
        model: PreTrainedModel,
        uses_types: bool,
        output_names: tuple[str, ...],
        option_axis: bool,
        is_yes_or_no: bool,
    ) -> None:
        super().__init__()
        self.model = model
        self.output_names = output_names
        self._option_axis, self._is_yes_or_no, self._marks_padding = option_axis, is_yes_or_no, False
        takes_types = uses_types and "token_type_ids" in inspect.signature(model.forward).parameters
        self.input_names = ("input_ids", "attention_mask", "token_type_ids")[: 2 + takes_types]

    def find_padding_by_mask(self) -> None:
        """A decoder classifies from the last token that is not its padding id, and a text may end with any token.

        So the padding is given an id that no token has, and only the embeddings see a valid one in its place.
        """
        self._marks_padding, self.model.config.pad_token_id = True, NO_TOKEN
        self.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: (ids[0].clamp(min=0),))

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, ...]:
        if self._marks_padding:
            input_ids = input_ids.masked_fill(attention_mask == 0, NO_TOKEN)
        inputs = dict(zip(self.input_names, (input_ids, attention_mask, token_type_ids), strict=False))
        if self._option_axis:
            # Each option runs as a row of its own, so that questions may have any number of them.
            inputs = {name: value.unsqueeze(1) for name, value in inputs.items() if value is not None}
        output = self.model(**inputs, return_dict=True)
        if self._is_yes_or_no:
            # The softmax of 0 and a logit is the sigmoid of that logit.
            return (torch.nn.functional.pad(output["logits"], (1, 0)),)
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
    commit: str | None
    """Its commit on the hub. A folder has none."""
    config: PreTrainedConfig
    task: str
    labels: tuple[str, ...]
    tokenizer: PreTrainedTokenizerFast
    adapter: Adapter | None

    @cached_property
    def network(self) -> Network:
        """The model, which is loaded on first use because a wrapped graph has no PyTorch weights."""
        network = self._load(self.config, merge=True)
        check_class(self.source, self.config, self.adapter, network.model)
        has_no_padding = getattr(self.saved_config(), "pad_token_id", None) is None
        if has_no_padding and not self.head.per_token and not self.config.is_encoder_decoder:
            network.find_padding_by_mask()
        return network

    def as_saved(self) -> Network:
        """Load the model afresh, with none of the export's changes to its configuration, and its adapter unmerged."""
        return self._load(self.saved_config(), merge=False)

    def saved_config(self) -> PreTrainedConfig:
        return saved_config(self.source, self.commit, self.adapter)

    def _load(self, config: PreTrainedConfig, merge: bool) -> Network:
        # A cross-encoder with one logit per pair can score options unchanged.
        scores_pairs = self.task == MULTIPLE_CHOICE and _is_pair_scorer(config, self.adapter)
        loaded_for = CLASSIFICATION if scores_pairs else self.task
        model = load_model(self.source, self.commit, config, loaded_for, self.adapter, merge)
        return Network(model, self.uses_types, self.head.outputs, loaded_for == MULTIPLE_CHOICE, self.is_yes_or_no)

    @property
    def is_yes_or_no(self) -> bool:
        """Whether it has one logit, whose sigmoid is the probability of the second of two classes."""
        return _is_yes_or_no(self.config, self.task)

    @property
    def head(self) -> Head:
        return HEADS[self.task]

    @property
    def uses_types(self) -> bool:
        return "token_type_ids" in self.tokenizer.model_input_names

    @property
    def withholds_types(self) -> bool:
        """Whether its tokenizer gives a second text another token type, which it does not pass on to the model."""
        return not self.uses_types and any(self.tokenizer.backend_tokenizer.encode("a", "a").type_ids)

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


def open_checkpoint(
    source: str, task: str | None, labels: Sequence[str] | None, dropout: float | None, revision: str | None = None
) -> Checkpoint:
    commit = require_checkpoint(source, revision)
    _refuse_setfit(source, commit)
    adapter = find_adapter(source, commit)
    config = saved_config(source, commit, adapter)
    tokenizer = saved_tokenizer(source, commit, adapter, config)
    is_named, task = task is not None, _task(source, config, adapter, task or (adapter.task if adapter else None))
    if task == CLASSIFICATION and config.problem_type == MULTI_LABEL_PROBLEM and not is_named:
        task = MULTI_LABEL
    _refuse_lookalike_head(source, config, adapter, task)
    names: tuple[str, ...] = ()
    if task in (CLASSIFICATION, TOKEN_CLASSIFICATION, MULTI_LABEL):
        _refuse_other_losses(source, config, task)
        if _is_yes_or_no(config, task):
            names = yes_or_no_names(source, labels)
        else:
            names = class_names(source, config, labels)
            if adapter and not labels:
                _check_adapter_labels(adapter, names)
            elif not labels:
                check_label_count(source, saved_settings(source, commit))
    elif labels:
        raise InputError(f"--labels is for classifiers, and {source} is a {task} model.\nLeave it out.")
    if adapter and not HEADS[task].per_token:
        _refuse_unknown_padding(adapter, config, tokenizer)
    set_for_scoring(config, dropout)
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = unused_pad_id(tokenizer, config.vocab_size)
    return Checkpoint(source, commit, config, task, names, tokenizer, adapter)


def saved_config(source: str, commit: str | None, adapter: Adapter | None) -> PreTrainedConfig:
    return adapter.model_config() if adapter else load_config(source, commit)


def saved_tokenizer(
    source: str, commit: str | None, adapter: Adapter | None, config: PreTrainedConfig
) -> PreTrainedTokenizerFast:
    if adapter:
        source, commit = adapter.tokenizer_source(config)
    return load_tokenizer(source, commit, config)


def _refuse_setfit(source: str, commit: str | None) -> None:
    if any(has_file(source, name, commit) for name in SETFIT_FILES):
        raise InputError(
            f"{source}: is a SetFit model. Its head is a pickle, which spscore never runs.\n"
            "Measure its scores in Python, with `labels` spelt as in its training:\n"
            f"model = setfit.SetFitModel.from_pretrained({source!r})\n"
            'table = {"probabilities": model.predict_proba(texts, as_numpy=True), "label": labels}\n'
            "spscore.eval(table, classes=list(map(str, model.model_head.classes_)))\n"
            "For a differentiable head, give classes=model.labels"
        )


def _task(source: str, config: PreTrainedConfig, adapter: Adapter | None, requested: str | None) -> str:
    if requested is not None:
        task = TasksManager.map_from_synonym(full_name(requested))
        if task not in HEADS:
            raise InputError(f"--task takes one of {listed([*HEADS, 'text-generation'])}, not {quoted(requested)}.")
        return str(task)
    saved = saved_class(config, adapter)
    # An optimum export holds the graph of whatever class it was made from.
    if is_custom_class(saved) and not is_optimum_folder(source):
        raise other_class_error(source, saved, adapter)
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
            'If it does have such a head, correct "architectures" in its config.json.'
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


def _is_yes_or_no(config: PreTrainedConfig, task: str) -> bool:
    return task == CLASSIFICATION and config.num_labels == 1


def _refuse_other_losses(source: str, config: PreTrainedConfig, task: str) -> None:
    """Refuse logits that were not trained to give the task's probabilities."""
    problem = config.problem_type
    if task == MULTI_LABEL:
        if problem not in (None, MULTI_LABEL_PROBLEM):
            raise InputError(
                f"{source}: its problem_type is {problem}, so its logits are not those of separate labels.\n"
                "Leave out --task. If it was trained with a sigmoid for each label, "
                f'set "problem_type" to "{MULTI_LABEL_PROBLEM}" in config.json.'
            )
    elif problem == MULTI_LABEL_PROBLEM and not _is_yes_or_no(config, task):
        raise InputError(
            f"{source}: is a multi-label classifier.\nExport it with --task {MULTI_LABEL}\n"
            'If each row has exactly one label, set "problem_type" to "single_label_classification" in config.json.'
        )
    elif problem == "regression" or (config.num_labels == 1 and task == TOKEN_CLASSIFICATION):
        advice = "Export a model that was trained as a classifier."
        if _is_yes_or_no(config, task):
            advice = (
                "If it scores a question with an option, export it with --task multiple-choice.\n"
                'If the sigmoid of its score is the probability of yes, delete "problem_type" from config.json.'
            )
        raise InputError(f"{source}: is a regressor: it gives a score, not a probability for each class.\n{advice}")


def _check_adapter_labels(adapter: Adapter, names: Sequence[str]) -> None:
    if not adapter.classes:
        return
    if (own := adapter.own_config()) is None:
        if not are_placeholders(names):
            raise InputError(
                f"{adapter.source}: has a head of its own, but no names for its classes.\n"
                "Name them with --labels, in the order of its outputs.\n"
                f"If they are still its base's, {naming(names)}"
            )
    elif own.num_labels != adapter.classes:
        log.warning(
            "%s: its head has %d outputs, and its config.json %d classes, whose names are not used.\n"
            "Name the outputs with --labels.",
            *(adapter.source, adapter.classes, own.num_labels),
        )


def _refuse_unknown_padding(adapter: Adapter, config: PreTrainedConfig, tokenizer: PreTrainedTokenizerFast) -> None:
    """PEFT does not save a padding id that was set for training, and it decides which token a decoder reads."""
    pad_id = tokenizer.pad_token_id
    is_unknown = getattr(config, "pad_token_id", None) is None and adapter.own_config() is None
    if is_unknown and tokenizer("a")["input_ids"][-1:] == [pad_id]:
        raise InputError(
            f"{adapter.source}: does not record whether the {tokenizer.pad_token} that ends each input was taken for "
            f"padding in training.\nCopy its base's config.json into it. If the model was trained with that "
            f'padding, set "pad_token_id": {pad_id} there.'
        )


def _is_pair_scorer(config: PreTrainedConfig, adapter: Adapter | None) -> bool:
    named = any(name.endswith("ForSequenceClassification") for name in config.architectures or ())
    return config.num_labels == 1 and (named or (adapter is not None and adapter.task == CLASSIFICATION))


def is_dropout_rate(name: str, value: object) -> bool:
    return type(value) in (int, float) and ("dropout" in name or name.endswith("pdrop"))


def set_for_scoring(config: Any, dropout: float | None) -> None:
    for name, value in config.to_dict().items():
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        # LayerDrop skips whole layers at random. It is no part of Monte Carlo dropout.
        if is_number and name.endswith("layerdrop"):
            setattr(config, name, 0.0)
        if dropout is not None and is_dropout_rate(name, value):
            setattr(config, name, dropout)
    config.use_cache = False
