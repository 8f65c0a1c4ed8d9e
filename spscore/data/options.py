"""What a user can say about how to read a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from spscore.errors import InputError, quoted, require_at_least, require_choice


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    label_map: Mapping[str, str] = field(default_factory=dict)
    out_of_scope: tuple[str, ...] = ()
    encoding: str = "utf-8"
    quoting: str = "auto"
    sheet: str | None = None
    skip_bad_rows: bool = False
    limit: int | None = None
    ignore_gold: bool = False
    gold: tuple[Any, ...] = ()
    """Files or rows of gold answers, to be joined to scores made elsewhere."""
    for_sheet: bool = False
    """Whether the kept columns will be written to a spreadsheet."""

    def __post_init__(self) -> None:
        require_choice("--quoting", self.quoting, ("auto", "csv", "none"))
        require_at_least("--limit", self.limit, 1)
        try:
            "a".encode(self.encoding)
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"--encoding {quoted(self.encoding)} is not a text encoding. Common ones are cp1252 and utf-16."
            ) from error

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
