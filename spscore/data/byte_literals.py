"""Columns that were written through Python's `str(bytes)`, as PAWS-QQP's were."""

import ast
import logging
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from spscore.data.table import Record, Records, Table, is_blank
from spscore.errors import listed

log = logging.getLogger(__name__)

_LITERAL = re.compile(r"""b'(?:[^'\\]|\\.)*+'|b"(?:[^"\\]|\\.)*+["]""")


def unwrap_byte_literals(table: Table, columns: Sequence[str], most_rows: int | None) -> Table:
    """`table` with each of `columns` that is wrapped throughout as b'…' unwrapped."""
    possible, seen = set(columns), set()
    for record in islice((r for r in table.records(columns) if isinstance(r, Record)), most_rows):
        filled = {name for name in possible if not is_blank(record.cells.get(name))}
        possible -= {name for name in filled if _unwrapped(record.cells[name]) is None}
        seen |= filled
        if not possible:
            break
    wrapped = [name for name in columns if name in possible & seen]
    if not wrapped:
        return table
    log.info("%s: every cell of %s is wrapped as b'…', and was unwrapped", table.name, listed(wrapped))

    def records(wanted: Sequence[str]) -> Records:
        for record in table.records(wanted):
            if isinstance(record, Record):
                texts = {name: _unwrapped(record.cells.get(name)) for name in wrapped}
                record = Record(record.line, {**record.cells, **{k: v for k, v in texts.items() if v is not None}})
            yield record

    return replace(table, records=records)


def _unwrapped(cell: object) -> str | None:
    if not isinstance(cell, str) or not _LITERAL.fullmatch(cell.strip()):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(cell.strip()).decode())
    except (SyntaxError, ValueError):
        return None
