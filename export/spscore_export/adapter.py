"""PEFT adapters, which are merged into their base model."""

import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedConfig, PreTrainedModel

from spscore.errors import InputError, listed, quoted
from spscore_export.loading import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    CHECK_THE_ID,
    CONFIG,
    CORRECT_THE_FILE,
    SCORE_IT_ELSEWHERE,
    checkpoints_in,
    find_file,
    has_file,
    hub_commit,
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
    commit: str | None
    folder: Path
    """Where its files are on this machine."""
    base_commit: str | None
    """The commit on the hub of the base's revision that it was trained on."""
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

    def own_config(self) -> PreTrainedConfig | None:
        """Return the config.json that was saved beside the adapter, if there is one."""
        return load_config(self.source, self.commit) if has_file(self.source, CONFIG, self.commit) else None

    def model_config(self) -> PreTrainedConfig:
        """Return the adapter's config.json if it has one, or else the base's, with the adapter's sizes."""
        base = load_config(self.base, self.base_commit)
        config = self.own_config() or base
        if self.classes:
            config.num_labels = self.classes
        config.vocab_size = self._rows(EMBEDDINGS) or self._with_trainable_tokens(base.vocab_size)
        return config

    def tokenizer_source(self, config: PreTrainedConfig) -> tuple[str, str | None]:
        """Return the checkpoint that holds its tokenizer, and that checkpoint's commit."""
        if any(has_file(self.source, name, self.commit) for name in ("tokenizer_config.json", "tokenizer.json")):
            return self.source, self.commit
        if config.vocab_size != load_config(self.base, self.base_commit).vocab_size:
            raise InputError(
                f"{self.source}: changes its base's vocabulary, but has no tokenizer.\n"
                f"Save the one that it was trained with: tokenizer.save_pretrained({self.source!r})"
            )
        return self.base, self.base_commit

    def load_into(self, model: PreTrainedModel, merge: bool) -> None:
        """Change `model` in place. Refuse an adapter that has a weight too many or too few."""
        from peft import PeftModel

        parts = {name.partition(".")[0] for name in self.shapes}
        on_encoder = model.base_model is not model and parts <= dict(model.base_model.named_children()).keys()
        # A language model's head is part of its pretraining. Any other is usually trained along with the adapter.
        if on_encoder and not model.can_generate():
            encoder = f"model.{model.base_model_prefix}"
            raise InputError(
                f"{self.source}: adapts only the encoder, and does not hold the head that it was trained with.\n"
                f"Merge it into the model that has that head, and export the new folder: {encoder} = {encoder}"
                ".merge_and_unload(); model.save_pretrained(DIR); tokenizer.save_pretrained(DIR)"
            )
        folder = str(self.folder)
        unfit = f"{self.source}: does not fit its base, {self.base}"
        with loading(self.source, "adapter", _naming_the_base(self.source)):
            try:
                adapted: Any = PeftModel.from_pretrained(model.base_model if on_encoder else model, folder)
            except KeyError as error:
                lacking = str(error.args[0]).removeprefix(PREFIX)
                raise InputError(f"{unfit}: it has no weights for {lacking}.\n{MERGE_IT}") from error
            except RuntimeError as error:
                if not (names := re.findall(r"size mismatch for (\S+):", str(error))):
                    raise
                remedy = _naming_the_base(self.source)
                raise InputError(f"{unfit}: these have another size there: {_listed(names)}.\n{remedy}") from error
            # Only this call says what became of each weight.
            report = adapted.load_adapter(folder, "default", torch_device="cpu")
        if unused := [name for name in report.unexpected_keys if not self._is_second_copy(name)]:
            raise InputError(f"{unfit}: these weights were not loaded: {_listed(unused)}.\n{MERGE_IT}")
        if report.missing_keys:
            raise InputError(f"{unfit}: it has no weights for {_listed(report.missing_keys)}.\n{MERGE_IT}")
        if not merge:
            return
        with loading(self.source, "merged model", SCORE_IT_ELSEWHERE):
            adapted.merge_and_unload()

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


def find_adapter(source: str, commit: str | None, quiet: bool = False) -> Adapter | None:
    """`quiet` is for a first look, which a second call will repeat with its warning."""
    if (settings_file := find_file(source, ADAPTER_CONFIG, commit)) is None:
        return None
    from peft import load_peft_weights

    folder = settings_file.parent
    settings = _load_settings(source, folder)
    if settings.is_prompt_learning:
        raise InputError(
            f"{source}: is a prompt-learning adapter, which cannot be merged into its base.\n{SCORE_IT_ELSEWHERE}"
        )
    base_commit = _require_base(source, settings.base_model_name_or_path, settings.revision or None)
    if not any(has_file(source, name, commit) for name in ADAPTER_WEIGHTS):
        raise InputError(
            f"{source}: has no adapter_model.safetensors.\nSave the adapter again: model.save_pretrained({source!r})"
        )
    with loading(source, "weights"):
        shapes = {name: weight.shape for name, weight in load_peft_weights(str(folder), device="cpu").items()}
    others = [path.name for path in checkpoints_in(Path(source)) if not path.name.startswith("checkpoint-")]
    if others and not quiet:
        log.warning("%s: only its own adapter is exported, not those in its subfolders: %s", source, listed(others))
    return Adapter(source, commit, folder, base_commit, settings, shapes)


def _load_settings(source: str, folder: Path) -> Any:
    """PEFT passes over a setting that it does not know, although the adapter may have been trained with it."""
    from peft import PEFT_TYPE_TO_CONFIG_MAPPING, PeftConfig, __version__

    upgrade = "Upgrade peft to the release that saved it, or a later one."
    with loading(source, ADAPTER_CONFIG, CORRECT_THE_FILE):
        saved = json.loads((folder / ADAPTER_CONFIG).read_text(encoding="utf-8"))
        if (kind := saved["peft_type"]) not in PEFT_TYPE_TO_CONFIG_MAPPING:
            raise InputError(
                f"{source}: is a {quoted(kind)} adapter, which peft {__version__} does not have.\n{upgrade}"
            )
        settings = PeftConfig.from_pretrained(str(folder))
    if unknown := [name for name, value in saved.items() if value and not hasattr(settings, name)]:
        raise InputError(
            f"{source}: peft {__version__} does not know these of its settings, and would leave them out: "
            f"{listed(unknown)}.\n{upgrade} If they play no part in the logits, delete them from {ADAPTER_CONFIG}."
        )
    return settings


def _require_base(source: str, base: str | None, revision: str | None) -> str | None:
    """Return the base's commit on the hub."""
    if not base:
        raise InputError(f"{source}: is an adapter that names no base model.\n{_naming_the_base(source)}")
    if not has_file(base, CONFIG, revision):
        may_be_an_id = not Path(base).exists() and not base.startswith((".", "/", "~"))
        on_the_hub = f"\nIf it is on the hub: {CHECK_THE_ID}" if may_be_an_id else ""
        pinned = f' with the "revision" {quoted(revision)}' if revision and may_be_an_id else ""
        raise InputError(
            f"{source}: is an adapter, and its base model is missing: there is no model at {base}{pinned}.\n"
            f"{_naming_the_base(source)}{on_the_hub}"
        )
    return hub_commit(base, revision)


def _naming_the_base(source: str) -> str:
    return (
        f'Set "base_model_name_or_path" in {Path(source) / ADAPTER_CONFIG} to the full path or the hub id of the '
        "model that it was trained on."
    )


def _plain(name: str) -> str:
    return re.sub(r"\.(base_layer|token_adapter|modules_to_save|default)(?=\.|$)", "", name.removeprefix(PREFIX))


def _listed(names: list[str]) -> str:
    return listed(sorted(map(_plain, names)), 4)
