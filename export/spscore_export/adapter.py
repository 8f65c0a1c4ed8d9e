"""PEFT adapters, which are merged into their base model."""

import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.utils.hub import cached_file

from spscore.errors import InputError, listed, quoted
from spscore_export.loading import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    CHECK_THE_ID,
    CONFIG,
    CORRECT_THE_FILE,
    SCORE_IT_ELSEWHERE,
    checkpoints_in,
    has_file,
    load_config,
    loading,
)

log = logging.getLogger("spscore.export")

TASKS = {"SEQ_CLS": "text-classification", "QUESTION_ANS": "question-answering", "TOKEN_CLS": "token-classification"}
PREFIX = "base_model.model."
HEAD = re.compile(r"(classifier|(classifier|classification_head)\.out_proj|score|logits_proj)\.weight")
EMBEDDINGS = re.compile(r".*\b(word_embeddings?|tok_embeddings|embed_tokens|embed_in|shared|wte)\.weight")
SAVE_MERGED = "model.merge_and_unload().save_pretrained(DIR); tokenizer.save_pretrained(DIR)"
MERGE_IT = f"Merge it where it was trained, and export that new folder: {SAVE_MERGED}"


@dataclass(frozen=True)
class Adapter:
    source: str
    settings: Any
    """Its `PeftConfig`."""
    saved_shapes: dict[str, torch.Size]
    """The shape of each weight, under the name that it was saved with."""

    @property
    def shapes(self) -> dict[str, torch.Size]:
        """The same, under the names that the weights have in a model without adapters."""
        return {_plain(name): shape for name, shape in self.saved_shapes.items()}

    @property
    def base(self) -> str:
        return str(self.settings.base_model_name_or_path)

    @property
    def revision(self) -> str | None:
        """The revision of the base that it was trained on."""
        return self.settings.revision or None

    @property
    def task(self) -> str | None:
        return TASKS.get(self.settings.task_type or "")

    @property
    def trained_class(self) -> str:
        """The class that it was put on. PEFT records that only for an adapter without a task type."""
        return str((self.settings.auto_mapping or {}).get("base_model_class", ""))

    @property
    def classes(self) -> int | None:
        """The number of outputs of its own head."""
        return self._rows(HEAD)

    def model_config(self) -> PreTrainedConfig:
        """Return the adapter's config.json if it has one, or else the base's, with the adapter's sizes."""
        base = load_config(self.base, self.revision)
        config = load_config(self.source) if has_file(self.source, CONFIG) else base
        if self.classes:
            config.num_labels = self.classes
        config.vocab_size = self._rows(EMBEDDINGS) or self._with_trainable_tokens(base.vocab_size)
        return config

    def tokenizer_source(self, config: PreTrainedConfig) -> str:
        if any(has_file(self.source, name) for name in ("tokenizer_config.json", "tokenizer.json")):
            return self.source
        if config.vocab_size != load_config(self.base, self.revision).vocab_size:
            raise InputError(
                f"{self.source}: changes its base's vocabulary, but has no tokenizer.\n"
                f"Save the one that it was trained with: tokenizer.save_pretrained({self.source!r})"
            )
        return self.base

    def load_into(self, model: PreTrainedModel, merge: bool) -> None:
        """Change `model` in place. Refuse an adapter that has a weight too many or too few."""
        from peft import PeftModel

        parts = {name.partition(".")[0] for name in self.shapes}
        on_encoder = model.base_model is not model and parts <= dict(model.base_model.named_children()).keys()
        unfit = f"{self.source}: does not fit its base, {self.base}"
        with loading(self.source, "adapter", _naming_the_base(self.source)):
            try:
                adapted: Any = PeftModel.from_pretrained(model.base_model if on_encoder else model, self.source)
            except KeyError as error:
                lacking = str(error.args[0]).removeprefix(PREFIX)
                raise InputError(f"{unfit}: it has no weights for {lacking}.\n{MERGE_IT}") from error
            except RuntimeError as error:
                if not (names := re.findall(r"size mismatch for (\S+):", str(error))):
                    raise
                remedy = _naming_the_base(self.source)
                raise InputError(f"{unfit}: these have another size there: {_listed(names)}.\n{remedy}") from error
            # Only this call says what became of each weight.
            report = adapted.load_adapter(self.source, "default", torch_device="cpu")
        if unused := [name for name in report.unexpected_keys if not self._is_second_copy(name)]:
            raise InputError(f"{unfit}: these weights were not loaded: {_listed(unused)}.\n{MERGE_IT}")
        if report.missing_keys:
            raise InputError(f"{unfit}: it has no weights for {_listed(report.missing_keys)}.\n{MERGE_IT}")
        if not merge:
            return
        with loading(self.source, "merged model", SCORE_IT_ELSEWHERE):
            adapted.merge_and_unload()
        if on_encoder:
            log.warning(
                "%s: adapts only the encoder, so the head is the one in %s.\n"
                "If the head was trained too, merge the adapter into your model, save the whole, and export that.",
                *(self.source, self.base),
            )

    def _is_second_copy(self, name: str) -> bool:
        """With `bias="all"`, PEFT saves a head's bias under its own name and again under its wrapper's."""
        return ".modules_to_save." in name and PREFIX + _plain(name) in self.saved_shapes

    def _rows(self, pattern: re.Pattern[str]) -> int | None:
        return next((shape[0] for name, shape in self.shapes.items() if pattern.fullmatch(name)), None)

    def _with_trainable_tokens(self, size: int) -> int:
        """Trainable tokens are saved as whole rows, so those just past the base's last row extend its table."""
        named = getattr(self.settings, "trainable_token_indices", None) or getattr(self.settings, "token_indices", [])
        tokens = {token for group in (named.values() if isinstance(named, dict) else [named]) for token in group}
        while size in tokens:
            size += 1
        return size


def find_adapter(source: str, quiet: bool = False) -> Adapter | None:
    """`quiet` is for a first look, which a second call will repeat with its warnings."""
    if not has_file(source, ADAPTER_CONFIG):
        if not quiet and (unused := [name for name in ADAPTER_WEIGHTS if (Path(source) / name).is_file()]):
            log.warning(
                "%s: its %s is not applied, since there is no %s.\n"
                "If the adapter is not merged into the other weights already, put that file back.",
                *(source, unused[0], ADAPTER_CONFIG),
            )
        return None
    from peft import load_peft_weights

    settings = _load_settings(source, quiet)
    if settings.is_prompt_learning:
        raise InputError(
            f"{source}: is a prompt-learning adapter, which cannot be merged into its base.\n{SCORE_IT_ELSEWHERE}"
        )
    _require_base(source, settings.base_model_name_or_path, settings.revision)
    if not any(has_file(source, name) for name in ADAPTER_WEIGHTS):
        raise InputError(
            f"{source}: has no adapter_model.safetensors.\nSave the adapter again: model.save_pretrained({source!r})"
        )
    with loading(source, "weights"):
        shapes = {name: weight.shape for name, weight in load_peft_weights(source, device="cpu").items()}
    others = [path.name for path in checkpoints_in(Path(source)) if not path.name.startswith("checkpoint-")]
    if others and not quiet:
        log.warning("%s: only its own adapter is exported, not those in its subfolders: %s", source, listed(others))
    return Adapter(source, settings, shapes)


def _load_settings(source: str, quiet: bool) -> Any:
    """PEFT passes over a setting that it does not know, although the adapter may have been trained with it."""
    from peft import PEFT_TYPE_TO_CONFIG_MAPPING, PeftConfig, __version__

    upgrade = "Upgrade peft to the release that saved it, or a later one."
    with loading(source, ADAPTER_CONFIG, CORRECT_THE_FILE):
        saved = json.loads(Path(str(cached_file(source, ADAPTER_CONFIG))).read_text(encoding="utf-8"))
        if (kind := saved["peft_type"]) not in PEFT_TYPE_TO_CONFIG_MAPPING:
            raise InputError(
                f"{source}: is a {quoted(kind)} adapter, which peft {__version__} does not have.\n{upgrade}"
            )
        settings = PeftConfig.from_pretrained(source)
    if not quiet and (ignored := [name for name, value in saved.items() if value and not hasattr(settings, name)]):
        log.warning(
            "%s: peft %s does not know these settings, so the adapter is exported and proved without them: %s.\n%s",
            *(source, __version__, listed(ignored), upgrade),
        )
    return settings


def _require_base(source: str, base: str | None, revision: str | None) -> None:
    if not base:
        raise InputError(f"{source}: is an adapter that names no base model.\n{_naming_the_base(source)}")
    if not has_file(base, CONFIG, revision):
        may_be_an_id = not Path(base).exists() and not base.startswith((".", "/", "~"))
        on_the_hub = f"\nIf it is on the hub: {CHECK_THE_ID}" if may_be_an_id else ""
        raise InputError(
            f"{source}: is an adapter, and its base model is missing: there is no model at {base}.\n"
            f"{_naming_the_base(source)}{on_the_hub}"
        )


def _naming_the_base(source: str) -> str:
    return (
        f'Set "base_model_name_or_path" in {Path(source) / ADAPTER_CONFIG} to the full path or the hub id of the '
        "model that it was trained on."
    )


def _plain(name: str) -> str:
    return re.sub(r"\.(base_layer|token_adapter|modules_to_save|default)(?=\.|$)", "", name.removeprefix(PREFIX))


def _listed(names: list[str]) -> str:
    return listed(sorted(map(_plain, names)), 4)
