"""Options that each have a column of their own."""

import re
import string
from collections import defaultdict
from collections.abc import Sequence

from spscore.data.cells import cell_text
from spscore.data.columns import find_columns, plain
from spscore.data.hints import pairs_flag
from spscore.data.options import several_columns
from spscore.data.table import Table
from spscore.errors import InputError

_LETTERED = re.compile(r"(choice|option|ending|answer|ans|opt|op|alternative|)([a-j])")
_NUMBERED = re.compile(r"(choices?|options?|endings?|answers?|ans|opt|sol|solution|alternative|candidate)([0-9]{1,2})")


def option_columns(names: Sequence[str]) -> dict[str, str]:
    """Return the largest family of columns such as A, B, C or choice1, choice2, by their options' keys."""
    families: dict[tuple[str, bool], dict[str, str]] = defaultdict(dict)
    for name in names:
        if match := _LETTERED.fullmatch(plain(name)) or _NUMBERED.fullmatch(plain(name)):
            families[match[1], match[2].isdigit()][match[2].upper()] = name
    found = max(families.values(), key=len, default={})
    return dict(sorted(found.items(), key=lambda item: item[0].zfill(2))) if len(found) > 1 else {}


def may_be_answers(options: dict[str, str]) -> bool:
    """Return whether the columns are such as answer1 and answer2, which may as well be a question's gold answers."""
    return all(re.fullmatch(r"(answers?|ans|sol|solution|candidate)[0-9]+", plain(name)) for name in options.values())


def named_option_columns(table: Table, value: str) -> dict[str, str]:
    """Return the columns that `--columns choices=a+b+c` names, by their keys. Return none if it names one column."""
    names = several_columns(value)
    if len(names) < 2 or value in table.columns:
        return {}
    found = find_columns(table, names, "--columns")
    if len(set(found)) < len(found):
        raise InputError("--columns names a column twice among the choices.")
    if list((usual := option_columns(found)).values()) == found:
        return usual
    is_numbered = all(map(str.isdigit, found)) and len(found) <= len(string.ascii_uppercase)
    return dict(zip(string.ascii_uppercase if is_numbered else found, found, strict=False))


def headerless_flag(table: Table) -> str:
    """Return the flag for a file that has a question, its options and a label in that order, if this may be one."""
    width = len(table.columns)
    if not 4 <= width <= 28:
        return ""
    labels = [
        table.columns[-1],
        *(cell_text(cell) or "" for cell in table.sample(table.columns[-1:])[table.columns[-1]]),
    ]
    keys = {*string.ascii_uppercase[: width - 2], *map(str, range(width - 1))}
    if not {label.strip().upper() for label in labels} <= keys or len(table.columns[0].split()) < 2:
        return ""
    choices = "+".join(map(str, range(2, width)))
    return pairs_flag("--columns", {"question": "1", "choices": choices, "label": str(width)})
