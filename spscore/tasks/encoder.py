"""Texts to model inputs.

Texts are tokenised apart and joined here. The tokenizers library would pair every overflowing piece of
one text with every piece of the other, which takes quadratic memory on long pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from spscore.arrays import Ints
from spscore.engine.batching import Tokens
from spscore.errors import InputError
from spscore.store.bundle import TOKENIZER, Bundle

CHARACTERS_A_TOKEN = 16
"""More than any ordinary text has; only a first guess at how much of a long text is worth tokenising."""


@dataclass(frozen=True)
class Template:
    """Where a tokenizer puts its special tokens around one text or two."""

    specials: tuple[Tokens, ...]
    """Those before each text, and those after the last."""
    text_types: tuple[int, ...]

    @classmethod
    def of(cls, tokenizer: Tokenizer, texts: int) -> "Template":
        encoding = tokenizer.encode("a", "a" if texts == 2 else None)
        ids, types = np.array(encoding.ids), np.array(encoding.type_ids)
        spans = [[i for i, owner in enumerate(encoding.sequence_ids) if owner == n] for n in range(texts)]
        starts, ends = [0, *(span[-1] + 1 for span in spans)], [*(span[0] for span in spans), len(ids)]
        specials = tuple(Tokens(ids[a:b], types[a:b]) for a, b in zip(starts, ends, strict=True))
        return cls(specials, tuple(int(types[span[0]]) for span in spans))

    @property
    def overhead(self) -> int:
        return sum(map(len, self.specials))

    def join(self, texts: Sequence[Ints]) -> Tokens:
        ids, types = [self.specials[0].ids], [self.specials[0].types]
        for text, text_type, special in zip(texts, self.text_types, self.specials[1:], strict=True):
            ids += [text, special.ids]
            types += [np.full(len(text), text_type), special.types]
        return Tokens(np.concatenate(ids), np.concatenate(types))


@dataclass(frozen=True, slots=True)
class Encoded:
    tokens: Tokens
    text_lengths: tuple[int, ...]
    truncated: bool


class Encoder:
    def __init__(self, tokenizer: Tokenizer, max_length: int, truncation_side: str) -> None:
        self.tokenizer, self.max_length = tokenizer, max_length
        self.templates = {texts: Template.of(tokenizer, texts) for texts in (1, 2)}
        self._keep_start = truncation_side == "right"

    @classmethod
    def of(cls, bundle: Bundle, max_length: int | None = None) -> "Encoder":
        tokenizer, limit = Tokenizer.from_file(str(bundle.path / TOKENIZER)), bundle.manifest.max_length
        encoder = cls(tokenizer, limit if max_length is None else max_length, bundle.manifest.truncation_side)
        shortest = encoder.templates[2].overhead + 2
        if not shortest <= encoder.max_length <= limit:
            raise InputError(
                f"--max-length must be from {shortest} to the bundle's limit of {limit}, not {encoder.max_length}."
            )
        return encoder

    def encode(self, rows: Sequence[Sequence[str]], first_keeps_end: bool = False) -> list[Encoded]:
        """Each row of one or two texts as one input, cut to the length limit, longest text first."""
        keep_start = (self._keep_start and not first_keeps_end, self._keep_start)
        ids = [self._token_ids([row[i] for row in rows if i < len(row)], keep_start[i]) for i in range(2)]
        return [self._join([ids[i][text] for i, text in enumerate(row)], keep_start) for row in rows]

    def _token_ids(self, texts: list[str], keep_start: bool) -> dict[str, Ints]:
        """Each distinct text's tokens. Of a very long text, only more than can be used."""
        texts = list(dict.fromkeys(texts))
        enough = 2 * self.max_length
        clip = enough * CHARACTERS_A_TOKEN
        clipped = [text[:clip] if keep_start else text[-clip:] for text in texts]
        encodings = self.tokenizer.encode_batch_fast(clipped, add_special_tokens=False)
        ids = {}
        for text, encoding in zip(texts, encodings, strict=True):
            if len(text) > clip and len(encoding) < enough:
                encoding = self.tokenizer.encode(text, add_special_tokens=False)
            ids[text] = np.array(encoding.ids, dtype=np.int64)
        return ids

    def _join(self, texts: list[Ints], keep_start: Sequence[bool]) -> Encoded:
        template = self.templates[len(texts)]
        lengths = tuple(map(len, texts))
        kept = _longest_first(lengths, self.max_length - template.overhead)
        cut = [t[:n] if start else t[len(t) - n :] for t, n, start in zip(texts, kept, keep_start, strict=False)]
        tokens = template.join(cut)
        if not len(tokens):
            # Tokenizers without special tokens make nothing of an empty text, and a graph needs a token.
            tokens = template.join([np.zeros(1, np.int64), *cut[1:]])
        return Encoded(tokens, kept, kept != lengths)


def _longest_first(lengths: tuple[int, ...], room: int) -> tuple[int, ...]:
    """The lengths that transformers' default truncation keeps."""
    if sum(lengths) <= room:
        return lengths
    if len(lengths) == 1:
        return (room,)
    shorter = min(*lengths, room // 2)
    return (room - shorter, shorter) if lengths[0] > lengths[1] else (shorter, room - shorter)
