"""Turning a prompt and the answers that follow it into tokens, and generated tokens into text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from spscore.arrays import Bools, Ints
from spscore.engine.language.inputs import Prompts, shared_length
from spscore.errors import InputError, quoted
from spscore.store.bundle import LanguageModel
from spscore.tasks.encoder import Encoder
from spscore.tasks.prompt import Prompt

LEAST_FIELD_TOKENS = 2
ANCHOR = "a"
"""An answer is tokenised after this, since some tokenizers treat the start of a text differently."""


@dataclass(frozen=True)
class EncodedPrompts:
    prompts: Prompts
    truncated: Bools

    @property
    def lengths(self) -> Ints:
        return np.array([len(tokens) for tokens in self.prompts.tokens])


class PromptEncoder:
    def __init__(
        self, encoder: Encoder, model: LanguageModel, prompt: Prompt, chat: bool, place: Callable[[int], str]
    ) -> None:
        """`place` returns a row's file and line."""
        self._encoder, self._model, self._place = encoder, model, place
        literals, template = list(prompt.literals), model.chat_template if chat else None
        self._before, self._after = (special.ids.astype(np.int64) for special in encoder.templates[1].specials)
        self._trimmed_start = self._trimmed_end = False
        if template:
            if template.trims:
                literals[0], literals[-1] = literals[0].lstrip(), literals[-1].rstrip()
                self._trimmed_start, self._trimmed_end = not literals[0], not literals[-1]
            literals[0], literals[-1] = template.before + literals[0], literals[-1] + template.after
            # A chat template spells out its own special tokens.
            self._before = self._before[:0]
        if template or not model.has_encoder:
            self._after = self._after[:0]
        self._prompt = Prompt(tuple(literals), tuple(map(str, range(len(prompt.fields)))))
        self._fields = prompt.fields

    def encode(self, values: Mapping[str, pa.StringArray], answer_tokens: Ints | int) -> EncodedPrompts:
        """Fill in each row's prompt. One that leaves no room for `answer_tokens` loses the middle of a field."""
        columns = [values[name] for name in self._fields]
        columns[0] = pc.utf8_ltrim_whitespace(columns[0]) if self._trimmed_start else columns[0]
        columns[-1] = pc.utf8_rtrim_whitespace(columns[-1]) if self._trimmed_end else columns[-1]
        texts = self._prompt.filled(dict(zip(self._prompt.fields, columns, strict=True))).to_pylist()
        found, _ = self._encoder.tokenize(texts)
        rooms = self._rooms(np.broadcast_to(answer_tokens, len(texts)))
        tokens, truncated = [], found.lengths > rooms
        for row, (start, length) in enumerate(zip(found.starts, found.lengths, strict=True)):
            ids = found.ids[start : start + length]
            if truncated[row]:
                ids = self._shortened(
                    row, texts[row], [len(column[row].as_py()) for column in columns], int(rooms[row])
                )
            tokens.append(self._checked(row, np.concatenate([self._before, ids, self._after])))
        return EncodedPrompts(Prompts(tokens, self._shared(tokens)), truncated)

    def answers(self, texts: pa.StringArray, rows: Ints) -> list[tuple[int, ...]]:
        """Return the tokens of each text, after a space. `rows` gives the row that each belongs to."""
        distinct = texts.dictionary_encode()
        spelled, indices = distinct.dictionary.to_pylist(), distinct.indices.to_numpy()
        found, _ = self._encoder.tokenize([ANCHOR, *(f"{ANCHOR} {text}" for text in spelled)])
        anchor, *anchored = (tuple(ids.tolist()) for ids in np.split(found.ids, found.starts[1:]))
        tokens = [ids[len(anchor) :] for ids in anchored]
        for number, (text, ids) in enumerate(zip(spelled, tokens, strict=True)):
            if anchored[number][: len(anchor)] != anchor:
                tokens[number] = ids = tuple(self._encoder.tokenize([f" {text}"])[0].ids.tolist())
            if not ids or max(ids) >= self._model.vocabulary:
                place = self._place(rows[(indices == number).argmax()])
                raise InputError(
                    f"{place}: the model has no tokens for the answer {quoted(text)}, so it cannot be scored."
                )
        return [tokens[index] for index in indices]

    def _rooms(self, answer_tokens: Ints) -> Ints:
        """Return the most tokens that each row's filled prompt may have."""
        limit, start = self._encoder.max_length, len(self._model.start_ids)
        if (too_long := answer_tokens + max(1, start) > limit).any():
            row = int(too_long.argmax())
            raise InputError(
                f"{self._place(row)}: an answer of {answer_tokens[row]:,} tokens does not fit in {limit:,}.\n"
                "Raise --max-length, or shorten the answers."
            )
        return np.asarray(limit - len(self._before) - len(self._after) - (0 if start else 1) * answer_tokens)

    def _shortened(self, row: int, text: str, field_sizes: Sequence[int], room: int) -> Ints:
        """Cut the middle of the longest field, and of others once it is no longer than they are."""
        found, places = self._encoder.tokenize([text], with_places=True)
        sizes = np.array(field_sizes)
        ends = np.cumsum(sizes + list(map(len, self._prompt.literals[:-1])))
        firsts, lasts = (np.searchsorted(places[:, 1], edges, side="right") for edges in (ends - sizes, ends))
        lengths, excess = lasts - firsts, len(found.ids) - room
        least = len(found.ids) - int((lengths - LEAST_FIELD_TOKENS).clip(0).sum())
        if least > room:
            raise InputError(
                f"{self._place(row)}: even with its fields cut, the prompt takes {least:,} tokens, and only "
                f"{room:,} fit beside the answer.\nShorten --prompt, or raise --max-length."
            )
        caps = np.arange(LEAST_FIELD_TOKENS, min(int(lengths.max()), room) + 1)
        cap = caps[(lengths[:, None] - caps).clip(0).sum(axis=0) >= excess][-1]
        cuts = (lengths - cap).clip(0)
        # The cap may cut up to one token too many from each field.
        cuts[np.flatnonzero(cuts)[: cuts.sum() - excess]] -= 1
        kept = np.ones(len(found.ids), bool)
        for start, cut in zip(firsts + (lengths - cuts + 1) // 2, cuts, strict=True):
            kept[start : start + cut] = False
        return np.asarray(found.ids[kept])

    def _checked(self, row: int, tokens: Ints) -> Ints:
        # CUDA would read zeros for a token that is beyond the table, without a word.
        if len(tokens) and tokens.max() >= self._model.vocabulary:
            raise InputError(f"{self._place(row)}: holds a token that was added to the tokenizer but not to the model.")
        # Models such as GPT-2 begin a text with their end token.
        return tokens if len(tokens) else np.array(self._model.end_ids[:1], np.int64)

    def _shared(self, tokens: list[Ints]) -> int:
        """The template's opening is run once for the file. More is shared only where running it anew saves work."""
        opening = np.concatenate([self._before, self._encoder.tokenize(self._prompt.literals[:1])[0].ids])
        common = min(shared_length(tokens), min(map(len, tokens)) - 1)
        usual = shared_length([tokens[0][:common], opening])
        return common if (common - usual) * len(tokens) > common else usual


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
