"""A file of labels for a dump: its columns, how its rows were drawn, and which of the dump's rows each one is."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.cells import text_column
from spscore.adapters.gold_file import GOLD_ID, gold_id_column, gold_roles, id_key, open_gold
from spscore.adapters.rows import all_rows, good_rows, named_rows
from spscore.arrays import Bools, Ints
from spscore.data.columns import plain
from spscore.data.options import ReadOptions
from spscore.data.source import row_place
from spscore.data.table import Block, Table
from spscore.errors import InputError, counted, listed, quoted
from spscore.metrics.drawing import row_names
from spscore.store.draw import DRAW_COLUMN, Draw, draw_in
from spscore.store.dump import PART, Dump

log = logging.getLogger(__name__)

FILL_IN = "Label them, or write - where no label applies."
_ROUNDED = re.compile(r"[0-9]([.,][0-9]+)?e\+?[0-9]+", re.IGNORECASE)
_NUMBER = re.compile(r"([+-]?)0*([0-9]+)(?:[.,]([0-9]*?)0*)?")


def own_column(columns: Collection[str], name: str) -> str | None:
    """Return the column that spscore added under this name. It has a prefix where the user had one of that name."""
    found = [column for column in columns if re.fullmatch(f"(spscore)*{plain(name)}", plain(column))]
    return max(found, key=lambda column: len(plain(column)), default=None)


def is_drawn(table: Table) -> bool:
    return own_column(table.columns, DRAW_COLUMN) is not None


def _stripped(block: Block, column: str) -> pa.StringArray:
    return pc.utf8_trim_whitespace(text_column(block, column).fill_null(""))


def require_no_drawn_labels(table: Table) -> None:
    """Refuse a labelled sheet as a set of its own, since its labels would pass for a random part of the rows."""
    if is_drawn(table) and has_labels(table):
        raise InputError(
            f"{table.name}: its labelled rows were drawn from a pool, and only the pool says what they stand for.\n"
            f"Name the dump or the table that the sheet was made from, and add --gold {table.name}\n"
            f"If a person labelled every row of the pool in it, delete the columns {DRAW_COLUMN} and decision instead."
        )
    if own_column(table.columns, "prediction"):
        require_no_unaudited_labels(table)


def require_no_unaudited_labels(table: Table) -> None:
    """Refuse a review sheet that records no draw, if its answered rows were labelled after it was written.

    A sheet whose rows had their labels beforehand has spscore's column `correct`.
    """
    decision, label = (own_column(table.columns, name) for name in ("decision", "label"))
    if not (decision and label) or is_drawn(table) or own_column(table.columns, "correct"):
        return
    for block in table.blocks([decision, label]):
        is_answered = pc.equal(pc.utf8_lower(_stripped(block, decision)), "answered")
        if len(lines := block.lines[np.asarray(pc.and_(is_answered, pc.not_equal(_stripped(block, label), "")))]):
            raise InputError(
                f"{row_place(table.name, table.unit, int(lines[0]))}: this row of a review sheet was answered and went "
                "to no reviewer, so its label may have been copied from the prediction.\nTo measure the answered rows' "
                f"risk, write the sheet with --audit N. If a person did label them all, delete the column {decision}."
            )


def has_labels(table: Table) -> bool:
    """Return whether anybody has filled in a cell of the column that a drawn sheet has for its labels."""
    # A sheet that asks for verdicts may have a user's labels before them, and the other way round.
    columns = sorted(
        filter(None, (own_column(table.columns, name) for name in ("label", "correct"))), key=table.columns.index
    )
    return bool(columns) and any(not block.is_empty().all() for block in table.blocks(columns[-1:]))


@dataclass(frozen=True)
class GoldSheet:
    table: Table
    options: ReadOptions

    @classmethod
    def opened(cls, source: object, options: ReadOptions, ids: Collection[str], resources: ExitStack) -> "GoldSheet":
        """`ids` are some of the dump's, which tell an object that maps ids to labels from one of columns."""
        return cls(open_gold(source, options, options.columns.get(GOLD_ID), ids, resources), options)

    @property
    def name(self) -> str:
        return self.table.name

    @cached_property
    def block(self) -> Block:
        block = all_rows(self.table, replace(self.options, limit=None))
        return block.without(block.is_empty())

    def texts(self, column: str) -> pa.StringArray:
        return _stripped(self.block, column)

    def place(self, row: int) -> str:
        return row_place(self.name, self.table.unit, int(self.block.lines[row]))

    def good_rows(self, block: Block) -> Ints:
        """Raise the first bad row's error, or with --skip-bad-rows return the other rows."""
        return good_rows(self.table, block, replace(self.options, limit=None))[0]

    @cached_property
    def draws(self) -> dict[Draw, Bools]:
        """Each draw that the rows record, with its rows. Rows that were typed in later belong to a sheet's only one."""
        if (column := own_column(self.table.columns, DRAW_COLUMN)) is None:
            return {}
        lines, draws = self.texts(column).dictionary_encode(), dict[Draw, Bools]()
        for number, line in enumerate(lines.dictionary.to_pylist()):
            rows = lines.indices.to_numpy() == number
            try:
                if line:
                    draw = draw_in(line)
                    draws[draw] = draws.get(draw, False) | rows
            except ValueError as error:
                raise InputError(
                    f"{self.place(int(rows.argmax()))}: its {DRAW_COLUMN} {error}.\n"
                    "Copy that cell from a row that was not changed."
                ) from error
        return draws if len(draws) != 1 else dict.fromkeys(draws, np.ones(len(self.block), bool))

    def label_column(self, wants_verdicts: bool) -> tuple[str, bool]:
        """Return the column of labels, or else that of verdicts, and whether it is the latter."""
        if self.draws and (own := own_column(self.table.columns, "correct" if wants_verdicts else "label")):
            return own, wants_verdicts
        roles = gold_roles(self.table, self.options, None)
        is_verdict = "correct" in roles and (wants_verdicts or "answers" not in roles)
        return roles["correct" if is_verdict else "answers"], is_verdict

    def rows_in(self, dump: Dump, wanted: Bools) -> Ints:
        """Return the dump's row for each of the `wanted` rows, and -1 for the others and for unknown ids."""
        own = own_column(self.table.columns, "id") if self.draws else None
        column = own or gold_id_column(self.table, self.options.columns.get(GOLD_ID), "id")
        ids, names = self.texts(column), pc.utf8_trim_whitespace(row_names(dump))
        has_id = pc.not_equal(ids, "").to_numpy(zero_copy_only=False)
        if unit := dump.provenance.conditions.unit:
            if (part := own_column(self.table.columns, PART)) is None:
                raise InputError(
                    f"{self.name}: has no column {PART}, and {dump.name} has a row for each {unit}.\n"
                    "Label a sheet from `spscore sample`, or give the labels to a dump that was made without --unit."
                )
            ids = pc.binary_join_element_wise(ids, self.texts(part), " ")
        rows = np.where(wanted & has_id, pc.index_in(ids, names).fill_null(-1).to_numpy(), -1)
        if len(unknown := np.flatnonzero(wanted & has_id & (rows < 0))):
            rows[unknown] = self._rows_of_changed_ids(ids, unknown, names)
        first = pc.index_in(names, names).to_numpy()
        if (is_shared := (rows >= 0) & (np.bincount(first, minlength=len(names))[rows] > 1)).any():
            raise InputError(
                f"{self.place(row := int(is_shared.argmax()))}: {dump.name} has several rows with the id "
                f"{quoted(ids[row])}.\nGive each row an id of its own, or number the rows with --columns id="
            )
        self._report_unknown(dump, ids, np.flatnonzero(wanted & (rows < 0)), has_any=bool((rows >= 0).any()))
        return np.asarray(rows, np.int64)

    def _rows_of_changed_ids(self, ids: pa.StringArray, unknown: Ints, names: pa.StringArray) -> list[int]:
        """Match ids that a spreadsheet has read as numbers, so that 007 became 7, where only one row fits."""
        alike, found = defaultdict(list), []
        for row, name in enumerate(names.to_pylist()):
            alike[_as_a_spreadsheet_has(name)].append(row)
        for row, name in zip(unknown.tolist(), ids.take(unknown).to_pylist(), strict=True):
            rows = alike.get(_as_a_spreadsheet_has(name), [])
            if len(rows) > 1 or (not rows and _ROUNDED.fullmatch(name)):
                could_be = f" It could be {listed(quoted(names[one]) for one in rows)}." if rows else ""
                raise InputError(
                    f"{self.place(row)}: a spreadsheet seems to have turned an id into the number {name}.{could_be}\n"
                    "Copy the ids back in as text. An .xlsx sheet from spscore keeps them so."
                )
            found.append(rows[0] if rows else -1)
        return found

    def _report_unknown(self, dump: Dump, ids: pa.StringArray, unknown: Ints, has_any: bool) -> None:
        """A drawn sheet holds only the pool's rows. Any other file may label further sets too."""
        for row in unknown.tolist():
            name = ids[row].as_py().strip()
            if not name or (self.draws and has_any):
                problem = f"{dump.name} has no row with the id {quoted(name)}." if name else "the row has no id."
                self.block.problems.setdefault(row, problem)
        if has_any and not self.draws and len(unknown):
            names = named_rows(ids.take(unknown).to_pylist())
            log.info("%s: %s lacks %s of it: %s", self.name, dump.name, counted(len(unknown), "id"), names)


def _as_a_spreadsheet_has(name: str) -> str:
    """Return an id without what a spreadsheet may change: the apostrophe of a CSV, a number's zeros, a word's case."""
    name = id_key(name).removeprefix("'")
    if number := _NUMBER.fullmatch(name):
        return f"{number[1].lstrip('+')}{number[2]}.{number[3] or ''}"
    return name.casefold()
