"""A classifier's logits for one ordinary example, without Arrow, whose calls would take as long as a small model.

Whatever is unusual about an example is left to the general route, which reads it or says what is wrong.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spscore.arrays import Floats32
from spscore.data.options import ReadOptions
from spscore.data.table import Record
from spscore.engine.engine import Engine
from spscore.engine.sequences import Tokens
from spscore.errors import InputError
from spscore.store.hashes import text_hash
from spscore.tasks.classification.task import CLASSIFICATION_TASK
from spscore.tasks.encoder import CHARACTERS_PER_TOKEN, Encoder
from spscore.tasks.files import examples_table


class ShortScore(NamedTuple):
    logits: Floats32
    group_hash: int


class ShortExamples:
    def __init__(self, encoder: Encoder, engine: Engine, reading: ReadOptions) -> None:
        self._encoder, self._engine, self._reading = encoder, engine, reading
        self._text_keys = lru_cache(maxsize=64)(self._find_text_keys)

    def score(self, row: Mapping[str, object]) -> ShortScore | None:
        """Return None unless the row holds only the model's texts, none of them is blank, and all of them fit."""
        texts = [text for key in self._text_keys(tuple(row)) if type(text := row[key]) is str and text.strip()]
        if not texts or len(texts) < len(row) or (tokens := self._tokens(texts)) is None:
            return None
        logits = self._engine.logits_of(tokens)
        is_sound = len(logits) == len(self._engine.bundle.manifest.labels) and np.isfinite(logits).all()
        return ShortScore(logits, text_hash(texts[:1])) if is_sound else None

    def _find_text_keys(self, keys: tuple[str, ...]) -> list[str]:
        with suppress(InputError):
            table = examples_table([Record(1, dict.fromkeys(keys, "text"), 0)], self._reading)
            _, layout = CLASSIFICATION_TASK.layout(table, self._reading, self._engine.bundle.manifest.labels)
            found = [key for role in ("text", "text2") if (key := layout.roles.get(role))]
            return found if sorted(found) == sorted(keys) else []
        return []

    def _tokens(self, texts: list[str]) -> Tokens | None:
        encoder = self._encoder
        if sum(map(len, texts)) > CHARACTERS_PER_TOKEN * encoder.max_length:
            return None
        try:
            encoding = encoder.tokenizer.encode(texts[0], texts[1] if len(texts) > 1 else None)
        except (TypeError, UnicodeError):
            return None
        if len(encoding) > encoder.max_length or len({*encoding.sequence_ids} - {None}) < len(texts):
            return None
        return Tokens(np.array(encoding.ids), np.array(encoding.type_ids))
