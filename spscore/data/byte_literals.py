"""Columns that were written with Python's `str(bytes)`, as those of PAWS-QQP were."""

import ast
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

from spscore.data.block import Block, column_of
from spscore.data.cells import is_blank
from spscore.data.table import Table
from spscore.errors import listed

log = logging.getLogger(__name__)

_LITERAL = re.compile(r"""b'(?:[^'\\]|\\.)*+'|b"(?:[^"\\]|\\.)*+["]""")


def unwrap_byte_literals(table: Table, columns: Sequence[str], limit: int | None) -> Table:
    """Return `table` with the b'…' removed from each of `columns` in which every cell has it."""
    wrapped = _wrapped_columns(table, columns, limit)
    if not wrapped:
        return table
    log.info("%s: every cell of %s is wrapped as b'…', and was unwrapped", table.name, listed(wrapped))

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        for block in table.blocks(names):
            texts = {name: column_of(list(map(_unwrapped, block.cells(name)))) for name in wrapped}
            yield replace(block, columns={**block.columns, **texts})

    return replace(table, blocks=blocks)


def _wrapped_columns(table: Table, columns: Sequence[str], limit: int | None) -> list[str]:
    """Look at all the columns in one reading, which ends as soon as each has shown a plain cell."""
    possible, seen, left = list(columns), set[str](), limit
    for block in table.blocks(columns):
        rows = [row for row in range(len(block)) if row not in block.problems][:left]
        plain = set()
        for name in possible:
            cells = block.cells(name)
            for cell in (cells[row] for row in rows if not is_blank(cells[row])):
                if _unwrapped(cell) is cell:
                    plain.add(name)
                    break
                seen.add(name)
        possible, left = [name for name in possible if name not in plain], left and left - len(rows)
        if not possible or left == 0:
            break
    return [name for name in possible if name in seen]


def _unwrapped(cell: object) -> object:
    """Return the text inside a bytes literal, and any other cell as it is."""
    if not isinstance(cell, str) or not _LITERAL.fullmatch(cell.strip()):
        return cell
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(cell.strip()).decode()
    except (SyntaxError, ValueError):
        return cell
