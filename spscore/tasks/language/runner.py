"""What the runners of a language model's tasks share. Any language model's bundle can do each of them."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Floats32, Ints
from spscore.data.example import Chunk
from spscore.engine.language.engine import LanguageEngine
from spscore.errors import InputError, quoted
from spscore.store.bundle import Manifest
from spscore.store.conditions import OWN_TASK, Variant
from spscore.tasks.language.prompts import PromptEncoder
from spscore.tasks.prompt import Prompt
from spscore.tasks.protocol import Exported, Model, Runner

log = logging.getLogger(__name__)


GENERATION, CHOICE, CLASSIFICATION = "text-generation", "prompted-multiple-choice", "prompted-classification"
_ENCODER_NAMES = {
    "multiple-choice": CHOICE,
    "text-classification": CLASSIFICATION,
    "zero-shot-classification": CLASSIFICATION,
}


def prompted_task(name: str, has_labels: bool) -> str:
    """Return the task that a language model does when --task gives `name`."""
    name = _ENCODER_NAMES.get(name, name)
    return CLASSIFICATION if has_labels and name == CHOICE else name


class PromptedRunner(Runner):
    runs_on: ClassVar[Sequence[str]] = (GENERATION, CHOICE, CLASSIFICATION)
    model_kind = "a language model"
    takes_prompt = True
    example_prompt: ClassVar[str]

    asked = OWN_TASK
    """The resolved variant, once the runner is bound."""

    def task_meant(self, name: str | None, asked: Variant) -> str:
        if name is None:
            return CLASSIFICATION if asked.labels else self.name
        return prompted_task(name, bool(asked.labels) or (self.name == CLASSIFICATION and name != CHOICE))

    def checked_prompt(self, model: Exported, prompt: str | None) -> str:
        example = f"such as --prompt '{self.example_prompt}'"
        if prompt is None:
            raise InputError(f"{model.name}: is a language model, and needs a prompt.\nGive one, {example}")
        template = Prompt.parse(prompt)
        if not set(template.fields) - {"labels"}:
            raise InputError(
                f"--prompt {quoted(prompt, 200)} names no column in braces, so every row would get the same prompt.\n"
                f"Write one {example}"
            )
        _warn_of_slips(prompt)
        return template.template

    def variant(self, model: Exported, labels: tuple[str, ...], prompt: str | None) -> Variant:
        if labels:
            raise InputError(
                f"--labels does not apply to {self.name}.\nTo choose among them, use --task multiple-choice."
            )
        return Variant(task=self.name, prompt=self.checked_prompt(model, prompt))

    def with_prompting(self, model: Exported, variant: Variant, asked: Variant) -> Variant:
        super().with_prompting(model, variant, replace(asked, chat=None))
        chat = model.prompting.chat if asked.chat is None else asked.chat
        if chat and not model.has_chat_template:
            raise InputError(f"{model.name}: has no chat template that takes one message.\nLeave out --chat.")
        # --no-chat is recorded only where it overrides the bundle's default.
        return replace(variant, chat=True if chat else False if model.prompting.chat else None)

    def bound(self, variant: Variant) -> Self:
        runner = copy(self)
        runner.asked = variant
        return runner

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        has_template = manifest.language_model is not None and manifest.language_model.chat_template is not None
        use = (
            "the prompt is wrapped in its template"
            if manifest.prompting.chat
            else "--chat wraps the prompt in its template"
        )
        return {"chat": use if has_template else ""}

    @property
    def prompt(self) -> Prompt:
        return Prompt.parse(self.asked.prompt or "")

    @property
    def fields(self) -> list[str]:
        """The prompt's fields that are read from the file, in the order of a row's first texts."""
        return list(dict.fromkeys(self.prompt.fields))

    def field_values(self, chunk: Chunk) -> dict[str, pa.StringArray]:
        """Return each row's text for each of `fields`."""
        return {field: pc.list_element(chunk["texts"], number) for number, field in enumerate(self.fields)}

    def loaded(self, model: Model) -> tuple[LanguageEngine, PromptEncoder]:
        engine = model.engine
        if not isinstance(engine, LanguageEngine):
            raise InputError(f"{model.engine.bundle.path}: is damaged: its manifest describes no language model.")
        return engine, PromptEncoder(model.encoder, engine.model, self.prompt, bool(self.asked.chat), model.place)


def require_finite(values: Floats | Floats32, rows: Ints, model: Model) -> None:
    """`rows` gives the row of the chunk that each of `values` comes from."""
    if not (finite := np.isfinite(values).reshape(len(values), -1).all(axis=1)).all():
        place = model.place(rows[finite.argmin()])
        raise InputError(f"{place}: the model gave a logit that is not finite, so the row has no score.")


@cache
def _warn_of_slips(prompt: str) -> None:
    """A run checks its prompt several times, and warns once."""
    if "\\n" in prompt and "\n" not in prompt:
        log.warning(
            "--prompt is used as typed, so its \\n is a backslash and an n.\n"
            "For a line break in bash or zsh, write --prompt $'one line\\nanother'"
        )
    if prompt.endswith(" "):
        log.warning(
            "--prompt ends in a space, but most models' tokens begin with theirs.\nAnswers are better without it."
        )
