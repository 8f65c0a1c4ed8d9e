"""Columns that are computed from other columns, such as the nested field `data.text`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from spscore.data.block import Block, column_of
from spscore.data.cells import MISSING, RowError
from spscore.data.columns import plain
from spscore.data.lists import structured
from spscore.data.table import Table
from spscore.errors import InputError, quoted


@dataclass(frozen=True)
class Derived:
    sources: tuple[str, ...]
    compute: Callable[..., object]
    """Takes a row's cell of each source, and returns the new cell."""


def with_derived(table: Table, derived: Mapping[str, Derived]) -> Table:
    """Return `table` with more columns, each computed only when it is read."""

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        sources = (source for name in names for source in (derived[name].sources if name in derived else [name]))
        for block in table.blocks(tuple(dict.fromkeys(sources))):
            computed = {
                name: column_of(list(map(derived[name].compute, *map(block.cells, derived[name].sources))))
                for name in names
                if name in derived
            }
            yield replace(block, columns={**block.columns, **computed})

    return replace(table, columns=(*table.columns, *derived), blocks=blocks) if derived else table


def field(column: str, *steps: str) -> Derived:
    """Return the column of what lies at `steps` inside each cell of `column`."""
    return Derived((column,), partial(value_at, steps=steps))


def value_at(cell: object, steps: Sequence[str]) -> object:
    """Follow keys and list positions into a cell. Return `MISSING` if they lead nowhere."""
    if not steps:
        return cell
    cell = parsed(cell)
    if isinstance(cell, list) and re.fullmatch("[0-9]{1,9}", steps[0]) and int(steps[0]) < len(cell):
        return value_at(cell[int(steps[0])], steps[1:])
    if isinstance(cell, Mapping):
        # A key may itself hold dots.
        for end in range(len(steps), 0, -1):
            if (key := ".".join(steps[:end])) in cell:
                return value_at(cell[key], steps[end:])
        alike = [key for key in cell if plain(str(key)) == plain(steps[0])]
        if len(alike) == 1:
            return value_at(cell[alike[0]], steps[1:])
    return MISSING


def parsed(cell: object) -> object:
    """Return the list or object that a cell holds or spells out, and any other cell as it is."""
    try:
        return structured(cell, "")
    except RowError:
        return cell


def with_nested_fields(table: Table, names: Iterable[str]) -> Table:
    """Add a column for each of `names` that is a path into a column, as in `data.text` or `turns[0].text`."""
    present = set(table.columns)
    paths = [name for name in names if ("." in name or "[" in name) and name not in present]
    alike = {plain(column): column for column in table.columns} if paths else {}
    derived = {}
    for path in paths:
        steps = re.sub(r"\[([0-9]+)\]", r".\1", path).split(".")
        for end in range(len(steps) - 1, 0, -1):
            root = ".".join(steps[:end])
            if column := root if root in present else alike.get(plain(root)):
                derived[path] = field(column, *steps[end:])
                break
    trial = with_derived(table, derived)
    for path in list(derived):
        if not any(path in cells for cells in trial.rows([path])):
            if plain(path) not in alike:
                raise InputError(f"{table.name}: no row has the field {quoted(path)}.")
            del derived[path]
    return with_derived(table, derived)
