"""Flags for messages to suggest, written so that the shell and the parser read them as they are meant."""

import shlex
from collections.abc import Iterable, Mapping

LONGEST_NAME = 100


def pairs_flag(flag: str, pairs: Mapping[str, str]) -> str:
    """Return `--flag a=x,b=y`, or one flag for each pair if a name holds a comma."""
    # Column names are matched whatever their punctuation, and "=" would end the role.
    entries = [f"{_typed(key)}={_typed(value.replace('=', ' '))}" for key, value in pairs.items()]
    if not any("," in entry for entry in entries):
        entries = [",".join(entries)]
    return " ".join(_flag(flag, entry) for entry in entries)


def names_flag(flag: str, names: Iterable[str]) -> str:
    """Return `--flag a,b`."""
    return _flag(flag, ",".join(map(_typed, names)))


def _flag(flag: str, value: str) -> str:
    return f"{flag}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def _typed(name: str) -> str:
    """Return a name on one line, or a placeholder if nobody could type it."""
    name = " ".join(name.split())
    return name if name.isprintable() and len(name) <= LONGEST_NAME else "NAME"
