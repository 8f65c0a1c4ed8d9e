"""What a user can say about how to read a file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from spscore.options.declaration import Options
from spscore.options.forms import each, names, pairs
from spscore.options.groups import DatasetOptions


@dataclass(frozen=True, kw_only=True)
class ReadOptions(DatasetOptions):
    """The options for reading, each in the one form that the readers take."""

    columns: Mapping[str, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    label_map: Mapping[str, str] = field(default_factory=dict)
    out_of_scope: tuple[str, ...] = ()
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
        values["gold"] = () if gold is None else tuple(each(gold))
        values["columns"] = pairs("--columns", values.get("columns"), "text=Body,label=Tag")
        values["label_map"] = pairs("--label-map", values.get("label_map"), "0=entailment,1=neutral")
        values["out_of_scope"], values["keep"] = names(values.get("out_of_scope")), names(values.get("keep"))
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
    return [
        name for role, value in columns.items() for name in (several_columns(value) if role in several else [value])
    ]
