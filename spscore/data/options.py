"""What a user can say about how to read a file, and how a message spells out such a flag."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from spscore.options.declaration import Options
from spscore.options.forms import each, is_several, names, pairs
from spscore.options.groups import DatasetOptions

LONGEST_NAME = 100


@dataclass(frozen=True, kw_only=True)
class ReadOptions(DatasetOptions):
    """The options for reading, each in the one form that the readers take."""

    columns: Mapping[str, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    label_map: Mapping[str, str] = field(default_factory=dict)
    out_of_scope: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    ignore_gold: bool = False
    gold: tuple[Any, ...] = ()
    """Files or rows of gold answers, to be joined to scores made elsewhere."""
    for_sheet: bool = False
    """Whether the kept columns will be written to a spreadsheet."""

    @classmethod
    def of(cls, options: Options) -> "ReadOptions":
        """Take those of a command's options that say how to read."""
        values = options.values_for(cls)
        # Each log is joined on its own, so rows that can be read only once are kept.
        gold = list(given) if isinstance(given := values.get("gold"), Iterator) else given
        # A list of texts is a list of paths, unless it holds the names of the classes.
        if is_several(gold) and not set(names(values.get("classes"))).isdisjoint(gold or ()):
            gold = {"label": gold}
        values["gold"] = () if gold is None else tuple(each(gold))
        values["columns"] = pairs("--columns", values.get("columns"), "text=Body,label=Tag")
        values["label_map"] = pairs("--label-map", values.get("label_map"), "0=entailment,1=neutral")
        values["out_of_scope"], values["keep"] = names(values.get("out_of_scope")), names(values.get("keep"))
        values["classes"] = names(values.get("classes"))
        return cls(**values)

    @property
    def named_columns(self) -> list[str]:
        """Every name in --columns and --keep."""
        return [name for name in (*column_names(self.columns), *self.keep) if name]


def several_columns(value: str) -> list[str]:
    """Split a value of --columns that lists columns, as in choices=a+b+c."""
    return [name.strip() for name in re.split("[+,]", value)]


def column_names(columns: Mapping[str, str]) -> list[str]:
    """Return the names that --columns gives. Only the roles "choices" and "label" may have several."""
    several = ("choices", "label")
    # These two roles of a log name no column.
    named = {role: value for role, value in columns.items() if role not in ("answer_field", "absent")}
    return [name for role, value in named.items() for name in (several_columns(value) if role in several else [value])]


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
