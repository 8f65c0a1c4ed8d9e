"""A layout says where a task finds its texts and labels among a file's columns."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import pyarrow as pa

from spscore.data.block import Block
from spscore.data.example import SCHEMA, TEXTS
from spscore.data.labels.matching import LabelReading

Contents = Mapping[str, pa.ListArray]
"""A column for each field of `Content`. Those that have a default may be left out."""


class Content(NamedTuple):
    """What a layout finds in one row. `Example` describes the fields."""

    texts: tuple[str, ...]
    group: tuple[str, ...]
    gold: tuple[str, ...] | None
    options: tuple[str, ...] = ()
    answer_starts: tuple[int, ...] = ()


class Layout(Protocol):
    @property
    def roles(self) -> Mapping[str, str | None]:
        """The column that was chosen for each role, including "id"."""

    def read(self, block: Block) -> Contents:
        """Return the block's contents, and record its faulty rows in `block.problems`."""

    def conclude(self) -> LabelReading:
        """Report how the labels were read. It is called once, after the last block."""


def read_by_row(block: Block, content: Callable[[Mapping[str, object]], Content]) -> Contents:
    """Read a block with a function of one row's cells, which raises `RowError` if the row is faulty."""
    found = [row or Content((), (), None) for row in block.convert(content, block.rows())]
    return {
        name: block.array(values, TEXTS if name == "group" else SCHEMA.field(name).type)
        for name, values in zip(Content._fields, zip(*found, strict=True), strict=True)
    }
