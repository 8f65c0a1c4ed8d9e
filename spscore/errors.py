"""The one error that users are meant to see, and the wording that its messages share."""

import json
import re
import shlex
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InputError(Exception):
    """Bad input or usage. The message says where, what, and what to do next."""

    def __str__(self) -> str:
        return for_terminal(super().__str__())


def quoted(value: object, limit: int = 60) -> str:
    """Quote a user's value for a message. It is shortened, and control characters are escaped."""
    text = str(value)
    shown = json.dumps(text[:limit] + "…" if len(text) > limit else text, ensure_ascii=False)
    return printable(shown)


def printable(text: str) -> str:
    """Escape every character that a terminal would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def for_terminal(text: str) -> str:
    """Escape the control characters that a file's name or a cell may have brought into a whole message."""
    return _CONTROLS.sub(lambda match: printable(match[0]), text)


def shell_words(words: Iterable[str]) -> str:
    """Quote a command's words. A message indents its lines, so a word with a line break is written as $'a\\nb'."""

    def spelled(word: str) -> str:
        escaped = word.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n").replace("\t", "\\t")
        return f"$'{escaped}'" if "\n" in word or "\t" in word else shlex.quote(word)

    return " ".join(map(spelled, words))


def storable(text: str) -> str:
    """Escape the lone surrogates that stand for a file name's undecodable bytes."""
    return text.encode(errors="backslashreplace").decode()


def listed(names: Iterable[object], limit: int = 12) -> str:
    names = list(names)
    shown = ", ".join(printable(str(name)[:80]) for name in islice(names, limit))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_line(error: BaseException) -> str:
    """Return the first statement of a library's error on one line. A long one loses its middle, and keeps its cause."""
    statement = re.split(r"(?<![:\s])[ \t]*\n", str(error).strip(), maxsplit=1)[0] or type(error).__name__
    text = printable(" ".join(statement.split()))
    return text if len(text) <= 400 else f"{text[:150]} … {text[-250:]}"


def require_choice(flag: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{flag} takes one of {', '.join(choices)}, not {quoted(value)}.")


def require_at_least(flag: str, value: int | None, least: int) -> None:
    """Refuse anything but None or a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, Integral | None):
        raise InputError(f"{flag} takes a whole number, not {quoted(repr(value))}.")
    if value is not None and value < least:
        raise InputError(f"{flag} must be at least {least}, not {value}.")
