"""Which of a response's tokens spell its answer. The others may be reasoning, or the rest of a JSON object."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from spscore.adapters.split_characters import ESCAPED_BYTES, first_token
from spscore.data.cells import RowError
from spscore.errors import quoted

_END_OF_REASONING = re.compile(
    r"</(?:seed:)?think(?:ing)?>|\[/THINK\]|◁/think▷|<\|END_THINKING\|>|<channel\|>"
    r"|<\|channel\|>final\s*(?:<\|constrain\|>\w+)?<\|message\|>"
)
_START_OF_REASONING = re.compile(r"\s*(?:<(?:seed:)?think(?:ing)?>|\[THINK\]|◁think▷|<\|channel\|>analysis)")
_BARE_CHANNELS = re.compile(r"analysis.*assistantfinal", re.DOTALL)
"""What is left of gpt-oss's channels once their special tokens are dropped."""
_SPECIAL_TOKEN = re.compile(r"<[|｜/].*>|<\w+\|>|<(?:eos|pad|end_of_turn)>")
_TOKEN_ID = re.compile(r"\s*token_id:\d+")
_BETWEEN_JSON_VALUES = re.compile(r"[\s:,]*")
_MASK = "\0"
LONGEST_STOP_STRING = 24
"""The tokens may run on by this many characters, because the text leaves out the stop string that ended it."""


@dataclass(frozen=True)
class Tokens:
    texts: Sequence[str] = ()
    """They are empty if the log has only the numbers."""
    logprobs: Sequence[object] = ()


@dataclass(frozen=True)
class Spelled:
    text: str
    logprobs: Sequence[object] | None
    """It is None if some of the answer's tokens have none."""


class NoAnswerError(Exception):
    """The response is whole, and holds no answer."""


def without_reasoning(text: str) -> str:
    bare = _BARE_CHANNELS.match(text)
    answer = text[bare.end() :] if bare else _END_OF_REASONING.split(text)[-1]
    if _START_OF_REASONING.match(answer):
        raise NoAnswerError("its reasoning does not end")
    return answer.removesuffix("<|return|>")


def after_reasoning(tokens: Tokens) -> Tokens:
    """Return the tokens that follow the last mark for the end of reasoning, or all if there is no such mark."""
    marks = list(_END_OF_REASONING.finditer("".join(tokens.texts)))
    if not marks:
        return tokens
    first = bisect_right(list(accumulate(map(len, tokens.texts))), marks[-1].end())
    while first < len(tokens.texts) - 1 and tokens.texts[first].isspace():
        first += 1
    # The mark may end within a token, which then holds the start of the answer too.
    texts = list(tokens.texts[first:])
    if texts and (inside := marks[-1].end() - sum(map(len, tokens.texts[:first]))) > 0:
        texts[0] = texts[0][inside:]
    return Tokens(texts, tokens.logprobs[first:])


def spelled_answer(text: str, tokens: Tokens, field: str | None = None, reasoning: str = "") -> Spelled:
    """Return the answer in a response's text, with the log-probabilities of its tokens and of any that end it.

    With `field`, the answer is that field of a JSON object. `reasoning` is what the response states apart from its
    text. Raise `RowError` if the tokens do not spell the answer.
    """
    text = without_reasoning(text)
    answer, span = _field_in(text, field) if field else (text, None)
    tokens = after_reasoning(tokens)
    if not tokens.logprobs or _ends_early(tokens, text):
        return Spelled(answer, None)
    # A single token has no room for anything but the answer, however the server writes it.
    if len(tokens.logprobs) == 1 and not span and not any(map(_SPECIAL_TOKEN.fullmatch, tokens.texts)):
        return Spelled(answer, tokens.logprobs)
    if (found := _answer_tokens(text, span, tokens.texts, reasoning)) is not None:
        return Spelled(answer, tokens.logprobs[found])
    raise RowError(
        f"the answer {quoted(answer.strip())} cannot be found among the tokens, which spell "
        f"{quoted(''.join(tokens.texts))}, so its log-probabilities cannot be told from those of any reasoning.\n"
        "Have the server return the tokens as text. Or put the answer's own log-probabilities in a column, and name it "
        "with --columns logprobs=NAME."
    )


def _answer_tokens(text: str, span: tuple[int, int] | None, tokens: Sequence[str], reasoning: str) -> slice | None:
    if "".join(tokens) == text and not span:
        return slice(None)
    # An id does not say what its token is, so nothing shows where reasoning ends or which token ends the answer.
    if any(_TOKEN_ID.fullmatch(token) and token not in text for token in tokens):
        return None
    # A short answer, such as "d", must not be found inside <|im_end|>.
    tokens = [_MASK if _SPECIAL_TOKEN.fullmatch(token) and token not in text else token for token in tokens]
    if not span and not text.lstrip()[:1].isascii():
        return _from_split_character(text.lstrip(), tokens, reasoning)
    found = (_tokens_spelling(text, span, tokens, reasoning, form) for form in (_without_spaces, _ascii_only))
    return next(filter(None, found), None)


def _from_split_character(answer: str, tokens: Sequence[str], reasoning: str) -> slice | None:
    """Return the tokens of an answer whose first character is not ASCII, and so may be split between tokens."""
    end = len(tokens)
    while end and (tokens[end - 1] == _MASK or tokens[end - 1].isspace()):
        end -= 1
    first = first_token(answer, tokens[:end], LONGEST_STOP_STRING)
    if first is None:
        return None
    spelled, reasoning = _without_spaces("".join(tokens)), _without_spaces(reasoning)
    before = _without_spaces("".join(tokens[:first]))
    is_in_reasoning = before and reasoning in spelled and reasoning not in before
    return None if is_in_reasoning or _START_OF_REASONING.match(spelled) else slice(first, None)


def _ends_early(tokens: Tokens, text: str) -> bool:
    """Return whether the tokens spell only the start of the text. A token that is part of a character may be blank."""
    spelled, whole = "".join(tokens.texts).strip(), text.strip()
    return bool(spelled) and spelled != whole and whole.startswith(spelled) and whole[len(spelled) :].isascii()


def _without_spaces(text: str) -> str:
    """Some servers leave a vocabulary's own signs for a space and a new line in the tokens."""
    return re.sub(r"[\s▁ĠĊ]", "", text)


def _ascii_only(text: str) -> str:
    """A token that holds a part of a character is written as a blank, a replacement character or escaped bytes."""
    return re.sub(r"[\s\x80-\U0010ffff]", "", ESCAPED_BYTES.sub("", text))


def _tokens_spelling(
    text: str, span: tuple[int, int] | None, tokens: Sequence[str], reasoning: str, form: Callable[[str], str]
) -> slice | None:
    """Compare the text and the tokens in `form`. Return the tokens of `span`, or else all from the text's first on."""
    parts = list(map(form, tokens))
    ends = list(accumulate(map(len, parts)))
    start = _start_of(form(text), parts, form(reasoning))
    if start is None:
        return None
    left, right = span or (0, len(text))
    first = bisect_right(ends, start + len(form(text[:left])))
    last = bisect_left(ends, start + len(form(text[:right])))
    answer = text[left:right].strip()
    # The tokens that `form` empties belong to the answer where it has such characters, and where nothing else came.
    if not form(answer[:1]):
        while first and not parts[first - 1]:
            first -= 1
    elif not span and not _without_spaces("".join(tokens[:first])):
        first = 0
    if not form(answer[-1:]):
        while last + 1 < len(parts) and not parts[last + 1]:
            last += 1
    # Every token holds a byte at least, so any more than that are not the answer's.
    if sum(not token.isspace() for token in tokens[first : last + 1]) > len(answer.encode(errors="replace")) + 2:
        return None
    return slice(first, max(first, last) + 1 if span else None)


def _start_of(text: str, parts: Sequence[str], reasoning: str) -> int | None:
    """Return where the text starts in what the tokens spell. It comes last, but for a stop string or end tokens."""
    spelled = "".join(parts).rstrip(_MASK)
    if spelled == text:
        return 0
    if _START_OF_REASONING.match(spelled):
        return None
    earliest = spelled.index(reasoning) + len(reasoning) if reasoning and reasoning in spelled else 0
    last = len(spelled) - len(text)
    if not text:
        return last if earliest or _MASK in spelled else 0 if last <= LONGEST_STOP_STRING else None
    edges = {0, *accumulate(map(len, parts))}

    def is_answer(start: int) -> bool:
        """The 5 or the 15 inside a token such as 151645 is not one. A stop string may start inside a token."""
        end = start + len(text)
        ends_a_word = end in edges or not spelled[end - 1 : end + 1].isalnum()
        return start in edges and spelled.startswith(text, start) and ends_a_word

    starts = list(filter(is_answer, range(max(earliest, last - LONGEST_STOP_STRING), last + 1)))
    return starts[-1] if last in starts or len(starts) == 1 else None


def json_fields(text: str) -> list[str]:
    """Return the keys of an answer that is a JSON object, perhaps in a code block. Any other answer has none."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text.strip().strip("`").removeprefix("json")), dict):
            return list(value)
    return []


def _field_in(text: str, field: str) -> tuple[str, tuple[int, int]]:
    """Return a field of the JSON object in a text, and where it is written. A path such as a.b leads further in."""
    decoder = json.JSONDecoder(strict=False)
    with suppress(ValueError, RecursionError):
        start = text.index("{")
        keys = decoder.raw_decode(text, start)[0]
        for step in [field] if field in keys else field.split("."):
            start = _value_start(decoder, text, start, step)
        value, end = decoder.raw_decode(text, start)
        if isinstance(value, str):
            return value, (start + 1, end - 1) if value.strip() else (start, end)
        if value is not None:
            return text[start:end], (start, end)
    raise NoAnswerError(f"it is not a JSON object with a value for {quoted(field)}")


def _value_start(decoder: json.JSONDecoder, text: str, start: int, key: str) -> int:
    """Return where the value of `key` starts, in the object at `start`. Raise `ValueError` if it has no such key."""

    def next_value(place: int) -> int:
        between = _BETWEEN_JSON_VALUES.match(text, place)
        return between.end() if between else place

    if text[start] != "{":
        raise ValueError(key)
    place = start + 1
    while True:
        name, place = decoder.raw_decode(text, next_value(place))
        if name == key:
            return next_value(place)
        place = decoder.raw_decode(text, next_value(place))[1]
