"""From generated tokens to the text of an answer."""

from collections.abc import Sequence

from tokenizers import Tokenizer


class AnswerText:
    def __init__(self, tokenizer: Tokenizer, end_ids: Sequence[int], stops: Sequence[str]) -> None:
        self._tokenizer, self._end_ids, self.stops = tokenizer, end_ids, list(filter(None, stops))

    def has_stopped(self, answers: list[list[int]]) -> list[bool]:
        texts = self._tokenizer.decode_batch(answers, skip_special_tokens=False)
        return [any(stop in text for stop in self.stops) for text in texts]

    def of(self, answers: list[list[int]]) -> list[str]:
        """Return each answer up to its first stop string, without special tokens or outer spaces."""
        texts = self._tokenizer.decode_batch([ids[:-1] if ids[-1] in self._end_ids else ids for ids in answers])
        ends = (min((text.find(stop) for stop in self.stops if stop in text), default=None) for text in texts)
        return [text[:end].strip() for text, end in zip(texts, ends, strict=True)]
