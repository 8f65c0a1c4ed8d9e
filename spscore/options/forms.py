"""The forms that an option's value may take, in Python and on the command line."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

from spscore.errors import InputError, printable, quoted

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]
Pairs = str | Sequence[str] | Mapping[Any, Any]
Numbers = float | Sequence[float]
Rows = Any
"""A list of dicts, a dict of columns, a DataFrame, an Arrow table, a `datasets.Dataset`, or an array of texts."""
Gold = PathLike | Sequence[PathLike] | Mapping[Any, Any] | Rows
"""Files of gold answers, their rows, or a dict that gives each id's answers."""

Dumps = Any
"""A dump's path, a result, a table of scores as a path or as rows, or a list of paths or results."""
Threshold = Any
"""A number, what `calibrate` returned, or a file that holds what `calibrate --json` printed."""
MethodArgument = str | type | Sequence[object] | object
"""Names, as "a,b" or a list. A name may be "file.py:Class". A class or an instance may be given alone or in a list."""

_FILE_NAME = re.compile(r"[^\n\0]{1,240}\.[A-Za-z]{2,8}|\S*[/*]\S*")
PASS_TEXTS = 'To score texts from Python, pass rows: [{"text": text} for text in texts].'


def names(value: Names | None) -> tuple[str, ...]:
    """Parse "a,b" or ["a", "b"]. A number is a name too."""
    if isinstance(value, str):
        parts: Iterable[object] = value.split(",")
    else:
        parts = () if value is None else _items(value)
    return tuple(filter(None, (_name(part).strip() for part in parts)))


def pairs(flag: str, value: Pairs | None, example: str) -> dict[str, str]:
    """Parse "a=x,b=y", ["a=x", "b=y"], [("a", "x")] or {"a": "x", "b": "y"}."""
    if value is not None and hasattr(value, "items") and getattr(value, "ndim", 1) == 1:
        return {_side(key): _side(item) for key, item in value.items()}
    found: dict[str, str] = {}
    for entry in () if value is None else _items(value):
        if isinstance(entry, tuple | list) and len(entry) == 2:
            parsed = [(_side(entry[0]), _side(entry[1]))]
        else:
            parsed = [_pair(flag, text, example) for text in _split_pairs(entry)]
        for key, item in parsed:
            if found.setdefault(key, item) != item:
                raise InputError(f"{flag} gives {quoted(key)} twice.")
    return found


def _split_pairs(entry: object) -> list[object]:
    # If an entry has only one pair, a comma is part of a name.
    if not isinstance(entry, str) or entry.count("=") < 2:
        return [entry]
    texts: list[str] = []
    for text in names(entry):
        if "=" not in text and texts and texts[-1].startswith("choices="):
            texts[-1] += f",{text}"
        else:
            texts.append(text)
    return [*texts]


def _pair(flag: str, text: object, example: str) -> tuple[str, str]:
    if not isinstance(text, str) or "=" not in text:
        raise InputError(f"{flag} takes pairs such as {example}, not {quoted(text)}.")
    key, _, item = text.rpartition("=")
    return key.strip(), item.strip()


def _side(value: object) -> str:
    """Return one side of a pair. A missing value is blank, and a list names several columns."""
    if isinstance(value, list | tuple):
        return "+".join(map(_name, value))
    return "" if _is_missing(value) else _name(value)


def _name(value: object) -> str:
    if _is_missing(value) or callable(value) or (isinstance(value, Iterable) and not isinstance(value, str)):
        raise InputError(f"{quoted(repr(value))} is not a name.\nPass a text or a number, or a list of them.")
    return str(value)


def _is_missing(value: object) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))


def _items(value: Any) -> Iterable[Any]:
    """Return the items of a list, a Series or an array. Any other value is the only item."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def numbers(value: float | str | Iterable[float]) -> tuple[float, ...]:
    try:
        return tuple(dict.fromkeys(map(float, names(value) if isinstance(value, str) else _items(value))))
    except (TypeError, ValueError) as error:
        raise InputError(f"{quoted(repr(value))} is not a number or a list of numbers.") from error


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def is_several(data: object, *kinds: type) -> bool:
    """Return whether `data` is a list of paths or of `kinds`, as opposed to a list of rows."""
    return isinstance(data, list | tuple) and bool(data) and all(is_path(d) or isinstance(d, kinds) for d in data)


def each(data: Any, *kinds: type) -> list[Any]:
    """Return the sources in `data`. Texts that were passed where paths belong are refused before anything uses them."""
    sources = list(data) if is_several(data, *kinds) else [data]
    for text in (source for source in sources if isinstance(source, str)):
        if text != "-" and not _FILE_NAME.fullmatch(text) and not os.path.lexists(text):
            raise InputError(f"{printable(text[:200]) or quoted(text)}: no such file.\n{PASS_TEXTS}")
    return sources


def each_given(data: Any, *kinds: type) -> list[Any]:
    """Return the sources of an option that may be left out."""
    return [] if data is None else each(data, *kinds)


def device_name(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", name):
        raise InputError(f"--device takes one of auto, cpu, cuda, or a GPU such as cuda:1, not {quoted(name)}.")
    return name


def _split_at_commas(words: list[str]) -> list[str]:
    """Turn `--keep a,b --keep c` into ["a", "b", "c"]."""
    return [name for word in words for name in word.split(",")]


def _labels_typed(words: list[str]) -> list[str]:
    """One --labels is split at its commas. If it is repeated, each gives one label, which may hold a comma."""
    return _split_at_commas(words) if len(words) < 2 else words


def _stops_typed(words: list[str]) -> list[str]:
    """A line break is the usual stop string, and is awkward to type, so backslashes escape as in Python."""
    escapes = {"n": "\n", "t": "\t", "\\": "\\"}
    return [re.sub(r"\\([nt\\])", lambda match: escapes[match[1]], word) for word in words]


def _numbers_typed(word: str) -> list[float]:
    try:
        return [float(text) for text in word.split(",")]
    except ValueError:
        raise ValueError(f"it takes shares such as 0.01,0.05, not {word!r}.") from None


def _one_word_each(value: Any) -> list[str]:
    return list(map(str, _items(value)))


def _joined_by_commas(values: Any) -> list[str]:
    return [",".join(_one_word_each(values))]


def _labels_to_type(labels: Any) -> list[str]:
    return list(labels) if any("," in label for label in labels) else _joined_by_commas(labels)


def _stops_to_type(stops: Any) -> list[str]:
    return [stop.replace("\\", "\\\\").replace("\n", "\\n").replace("\t", "\\t") for stop in stops]


@dataclass(frozen=True, eq=False)
class Form:
    """How an option's value is written."""

    typed: Any
    """The type that the command line reads. A list is a flag that may be repeated."""
    item: Any = Any
    """The type that the value, or each of its `items`, is checked against. With `Any`, its user checks it."""
    items: Callable[[Any], Iterable[Any]] | None = None
    """Lists the items of a value that may have several."""
    from_typed: Callable[[Any], Any] | None = None
    """Turns what the command line read into the value for Python. It raises ValueError if it cannot."""
    check: Callable[[Any], Any] | None = None
    offers: Sequence[str] = ()
    """The values that a shell completes."""
    to_typed: Callable[[Any], list[str]] = _one_word_each
    """The inverse of `from_typed`. It gives a word for each time that the flag is typed."""


PATH, SEVERAL = Form(str), Form(list[str])
NAMES = Form(list[str], from_typed=_split_at_commas, to_typed=_joined_by_commas)
CHOSEN_NAMES = replace(NAMES, item=str, items=names)
METHODS, METHODS_OF_DUMPS = replace(NAMES), replace(NAMES)
"""A shell completes them with the methods of one model's run, or with those that need several dumps too."""
LABELS = Form(list[str], from_typed=_labels_typed, to_typed=_labels_to_type)
STOPS = Form(list[str], str, _items, _stops_typed, to_typed=_stops_to_type)
"""A stop string may hold commas, or be nothing but spaces, so it is never split or stripped."""
NUMBERS = Form(str, float, numbers, _numbers_typed, to_typed=_joined_by_commas)
DEVICE = Form(str, str, from_typed=device_name, check=device_name, offers=("auto", "cpu", "cuda"))
SWITCH, YES_OR_NO = Form(bool, bool), Form(bool, bool)
"""A flag alone, and a flag that has a `--no-` form."""

FORM_OF_TYPE: Mapping[Any, Form] = {
    **{plain: Form(plain, plain) for plain in (str, int, float)},
    **{plain | None: Form(plain, plain) for plain in (str, int, float)},
    bool: SWITCH,
    bool | None: YES_OR_NO,
    PathLike: PATH,
    PathLike | None: PATH,
}
