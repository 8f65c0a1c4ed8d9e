"""Telling a language model from other checkpoints, and reading what its export needs to know."""

import logging
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerFast

from spscore.errors import InputError, listed
from spscore.store.bundle import ChatTemplate
from spscore.tasks.catalog import full_name
from spscore.tasks.language.runner import CHOICE, CLASSIFICATION, GENERATION, prompted_task
from spscore_export.adapter import Adapter, find_adapter
from spscore_export.architectures.catalog import LANGUAGE_MODELS
from spscore_export.checkpoint import Checkpoint, saved_config, saved_tokenizer, set_for_scoring
from spscore_export.classes import check_class, saved_class
from spscore_export.loading import SCORE_IT_ELSEWHERE, has_file, loading, require_checkpoint
from spscore_export.weights import load_model

log = logging.getLogger("spscore.export")

GENERATING_CLASSES = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
GENERATING_ADAPTERS = ("CAUSAL_LM", "SEQ_2_SEQ_LM")
GENERATION_CONFIG = "generation_config.json"
NEUTRAL_SETTINGS = {
    "num_beams": 1,
    "do_sample": False,
    "repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
}
MARKER = "\ue000"


def open_language_model(
    source: str, task: str | None, labels: Sequence[str], dropout: float | None, revision: str | None = None
) -> Checkpoint | None:
    """Return None unless the checkpoint is to be exported as a language model."""
    asked = task and full_name(task)
    if asked not in (None, "multiple-choice", GENERATION, CHOICE, CLASSIFICATION):
        return None
    commit = require_checkpoint(source, revision)
    adapter = find_adapter(source, commit, quiet=True)
    config = saved_config(source, commit, adapter)
    if asked in (None, "multiple-choice") and not _generates(config, adapter):
        return None
    if config.model_type not in LANGUAGE_MODELS:
        raise InputError(
            f"{source}: spscore cannot export a {config.model_type} model as a language model. "
            f"It knows {listed(LANGUAGE_MODELS, 20)}.\n{SCORE_IT_ELSEWHERE}"
        )
    name = prompted_task(asked or (CHOICE if labels else GENERATION), bool(labels))
    adapter = find_adapter(source, commit)
    tokenizer = saved_tokenizer(source, commit, adapter, config)
    # The graphs have no padding token, so any id serves.
    config.pad_token_id = getattr(config, "pad_token_id", None) or 0
    set_for_scoring(config, dropout)
    return Checkpoint(source, commit, config, name, tuple(labels), tokenizer, adapter)


def _generates(config: Any, adapter: Adapter | None) -> bool:
    if adapter and adapter.settings.task_type:
        return adapter.settings.task_type in GENERATING_ADAPTERS
    return saved_class(config, adapter).endswith(GENERATING_CLASSES)


def load_language_model(checkpoint: Checkpoint, as_saved: bool = False) -> PreTrainedModel:
    """`as_saved` leaves out the export's changes to the configuration, and leaves an adapter unmerged."""
    source, adapter = checkpoint.source, checkpoint.adapter
    config = checkpoint.saved_config() if as_saved else checkpoint.config
    head = "text2text-generation" if config.is_encoder_decoder else GENERATION
    model = load_model(source, checkpoint.commit, config, head, adapter, merge=not as_saved)
    if not as_saved:
        check_class(source, config, adapter, model)
    return model


def start_and_end_ids(checkpoint: Checkpoint, model: PreTrainedModel) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the tokens that an encoder-decoder's answers begin with, and those that end an answer."""
    source, config, settings = checkpoint.source, checkpoint.config, model.generation_config
    if checkpoint.adapter and has_file(source, GENERATION_CONFIG, checkpoint.commit):
        with loading(source, GENERATION_CONFIG):
            settings = GenerationConfig.from_pretrained(source, revision=checkpoint.commit or "main")
    if others := [
        name for name, usual in NEUTRAL_SETTINGS.items() if getattr(settings, name, None) not in (None, usual)
    ]:
        log.warning(
            "%s: answers are the plain greedy ones, so these of its settings are not used: %s", source, listed(others)
        )

    def setting(name: str) -> list[int]:
        value: Any = next((found for one in (settings, config) if (found := getattr(one, name, None)) is not None), [])
        return list(value) if isinstance(value, list | tuple) else [value]

    ends = (token for token in [*setting("eos_token_id"), checkpoint.tokenizer.eos_token_id] if token is not None)
    end_ids = tuple(dict.fromkeys(token for token in ends if 0 <= token < config.vocab_size))
    start_ids = setting("decoder_start_token_id") if config.is_encoder_decoder else []
    for name, is_missing in (("eos", not end_ids), ("decoder_start", config.is_encoder_decoder and not start_ids)):
        if is_missing:
            raise InputError(f'{source}: its {name} token is not known.\nSet "{name}_token_id" in its config.json.')
    return tuple(start_ids and start_ids + setting("forced_bos_token_id")), end_ids


def in_chat(tokenizer: PreTrainedTokenizerFast, message: str) -> str:
    conversation = [{"role": "user", "content": message}]
    # Qwen3 would otherwise reason at length before it answers. Other templates ignore the setting.
    return str(
        tokenizer.apply_chat_template(conversation, add_generation_prompt=True, tokenize=False, enable_thinking=False)
    )


def chat_template(tokenizer: PreTrainedTokenizerFast) -> ChatTemplate | None:
    """Return None if the tokenizer has no template, or one that does more than put text around a message."""
    try:
        bare, spaced = (in_chat(tokenizer, message) for message in (MARKER, f" {MARKER} "))
    except (TemplateError, TypeError, ValueError):
        return None
    before, _, after = bare.partition(MARKER)
    fits = bare.count(MARKER) == 1 and spaced in (bare, f"{before} {MARKER} {after}")
    return ChatTemplate(before, after, trims=spaced == bare) if fits else None
