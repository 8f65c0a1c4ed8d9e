"""`--gold`: gold answers, labels or verdicts from another file, joined to a table's rows by id."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.answers import gold_in, id_column
from spscore.adapters.roles import LABEL_SET
from spscore.adapters.rows import ABSENT, named_rows
from spscore.data import score_columns as usual
from spscore.data.cells import RowError, cell_text, is_blank
from spscore.data.columns import (
    ID,
    Columns,
    Derived,
    Ranks,
    find_columns,
    header_score,
    names_in,
    plain,
    with_derived,
    with_nested_fields,
)
from spscore.data.formats.detect import open_table
from spscore.data.options import ReadOptions
from spscore.data.source import row_place
from spscore.data.table import BadRow, BadRows, Block, Record, Table, table_of
from spscore.errors import InputError, counted, listed, quoted, storable
from spscore.store.dump import Dump, kept_name
from spscore.tasks.extractive_qa.layout import flatten_questions, is_nested

log = logging.getLogger(__name__)

GOLD_ID = "gold_id"
COUNTED, IGNORED = "unanswered", "ignored"
"""The values of the role "absent", which says what becomes of an id that only a gold file has."""
PREFIX = "gold:"
"""What a column of the gold file is called in the joined table, where the model's answer may have the same name."""

_ROLES = ("correct", "answers", "label", LABEL_SET)
_ANSWER_NAMES = names_in([*usual.ANSWERS, *usual.ANSWER])
_GOLD: Ranks = (*usual.ANSWERS, *usual.LABEL, *usual.ANSWER, *usual.RARER_LABEL, ("output", "completion", "response"))
_HEADER_ROLES = tuple(map(names_in, ([*usual.CUSTOM_ID, *ID], [*_GOLD, *usual.CORRECT])))
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0")


@dataclass(frozen=True)
class _Row:
    file: str
    place: str
    roles: Mapping[str, object]
    others: Mapping[str, str | None]


@dataclass
class GoldFiles:
    """The rows of all the gold files, for one table."""

    table: Table
    options: ReadOptions
    files: list[str] = field(default_factory=list)
    rows: dict[str, _Row] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    """The first file's column for each role."""
    class_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        given = self.options.columns
        self._id = self._own_id_column()
        self._ids = {id_key(cells.get(self._id)): None for cells in self.table.rows([self._id])}
        self._gold_id = given.get(GOLD_ID) or (given.get("id") if not _has(self.table, given.get("id")) else None)
        for source in self.options.gold:
            with ExitStack() as resources:
                self._add(open_gold(source, self.options, self._gold_id, self._ids, resources))
        self._require_shared_ids()

    def lost_requests(self, others: Iterable[Table]) -> list[str]:
        """Return the ids that a log should have and lacks.

        `others` are the command's other files. One that shares no id with the log answers another part of the gold.
        """
        if (choice := self.options.columns.get(ABSENT)) not in (None, COUNTED, IGNORED):
            raise InputError(f"--columns {ABSENT}= takes {COUNTED} or {IGNORED}, not {quoted(choice)}.")
        files = {row.file for key, row in self.rows.items() if key in self._ids}
        lost = [key for key, row in self.rows.items() if row.file in files and key not in self._ids]
        if not lost or choice == IGNORED or self.options.limit:
            return []
        for other in (table for table in others if self._id in table.columns):
            theirs = {id_key(cells.get(self._id)) for cells in other.rows([self._id])}
            if self._ids.keys().isdisjoint(theirs):
                lost = [key for key in lost if key not in theirs]
        if choice is None and len(lost) >= len(self._ids):
            raise InputError(
                f"{self.table.name}: has {counted(len(self._ids), 'id')}, and no row for {len(lost):,} more of "
                f"{listed(sorted(files))}: {named_rows(lost)}.\n"
                f"If they were never asked, add --columns {ABSENT}={IGNORED}\n"
                f"If their requests failed, add --columns {ABSENT}={COUNTED}"
            )
        return lost

    def joined(self, has_classes: bool, lost: Sequence[str] = ()) -> tuple[Table, ReadOptions]:
        """Return the table with the gold columns, and options that give them their roles in place of its own.

        The table gets a last row for each of the ids in `lost`.
        """
        given = {role: name for role, name in self.options.columns.items() if role not in (GOLD_ID, *self.columns)}
        given, derived = {"correct": "", **given, "id": self._id}, {}
        for role, column in self.columns.items():
            name = PREFIX + column
            derived[name] = Derived((self._id,), lambda cell, role=role: self._cell(id_key(cell), role))
            if role == "answers":
                given.pop("label", None)
                is_text = "answers" in self.options.columns or plain(column) in _ANSWER_NAMES
                given[LABEL_SET if LABEL_SET in given else "answers" if is_text and not has_classes else "label"] = name
            else:
                given[role] = name
        table = with_derived(_with_rows(self.table, self._id, lost), derived)
        names = {PREFIX + self.columns["answers"]: self.class_names} if self.class_names else {}
        if not Columns(table, {}, ()).has(usual.CORRECT) and not given["correct"]:
            del given["correct"]
        return replace(table, class_names={**table.class_names, **names}), replace(self.options, columns=given)

    def completed(self, dump: Dump) -> Dump:
        """Add the gold files' other columns to the dump, and name the ids that they lack."""
        files, keys = listed(self.files), list(map(id_key, dump.column("id").to_pylist()))
        if lacking := [key for key in keys if key not in self.rows]:
            message = "%s: %s has no row for %s, which count as unlabelled: %s."
            log.warning(message, dump.name, files, counted(len(lacking), "id"), named_rows(lacking))
        run, table = dump.provenance, dump.table
        is_lost = np.array([key not in self._ids for key in keys])
        others = [self.rows[key].others if key in self.rows else {} for key in keys]
        for column in dict.fromkeys(name for cells in others for name in cells):
            name, texts = storable(kept_name(column)), pa.array([cells.get(column) for cells in others], pa.string())
            if name not in table.column_names:
                table, run = table.append_column(name, texts), replace(run, kept=(*run.kept, name))
            elif name in run.kept and is_lost.any():
                # A lost request has no cells of its own, and a reviewer needs its question.
                table = table.set_column(table.column_names.index(name), name, pc.if_else(is_lost, texts, table[name]))
        return Dump(dump.name, table, run)

    def _own_id_column(self) -> str:
        named = self.options.columns.get("id")
        column = id_column(Columns(self.table, {"id": named} if named and _has(self.table, named) else {}, ["id"]))
        if column is None or named == "":
            raise InputError(
                f"{self.table.name}: has no id to join --gold by, among: {listed(self.table.columns, 20)}.\n"
                "Name one with --columns id=NAME."
            )
        return column

    def _add(self, gold: Table) -> None:
        id_name, roles = gold_id_column(gold, self._gold_id, self._id), gold_roles(gold, self.options, self.table)
        aliases = None if self.options.columns.keys() & {"answers", "label"} else _usual(gold, usual.ALIASES)
        others = [name for name in gold.columns if name and name not in (id_name, aliases, *roles.values())]
        log.info("%s: joined by %s; columns %s", gold.name, id_name, listed(f"{r}={c}" for r, c in roles.items()))
        self.files.append(gold.name)
        self.columns = roles | self.columns
        self.class_names = self.class_names or gold.class_names.get(roles.get("answers", ""), ())
        bad = BadRows(gold, self.options.skip_bad_rows)
        for record in gold.records(tuple(dict.fromkeys(gold.columns))):
            if isinstance(record, BadRow):
                bad.add(record)
                continue
            cells = record.cells
            try:
                found = {role: cells.get(name) for role, name in roles.items()}
                if "answers" in found:
                    found["answers"] = _with_aliases(cells, roles["answers"], aliases)
                texts = {name: cell_text(cells[name]) for name in others if _is_plain(cells.get(name))}
                texts = {name: text and storable(text) for name, text in texts.items()}
                place = row_place(gold.name, gold.unit, record.line)
                self._add_row(id_key(cells.get(id_name)), _Row(gold.name, place, found, texts))
            except RowError as error:
                bad.add(BadRow(record.line, str(error)))
        bad.conclude(len(self.rows))

    def _add_row(self, key: str, row: _Row) -> None:
        if not key:
            raise RowError("the row has no id.")
        earlier = self.rows.setdefault(key, row)
        if list(map(cell_text, earlier.roles.values())) != list(map(cell_text, row.roles.values())):
            raise InputError(
                f"{row.place}: the id {quoted(key)} has another gold answer at {earlier.place}.\n"
                "Give each question an id of its own, and several answers to one question as a list."
            )

    def _cell(self, key: str, role: str) -> object:
        return self.rows[key].roles.get(role) if key in self.rows else None

    def _require_shared_ids(self) -> None:
        if self._ids and self.rows.keys().isdisjoint(self._ids):
            raise InputError(
                f"{self.table.name}: none of its ids, such as {quoted(next(iter(self._ids)))}, is among those of "
                f"{listed(self.files)}, such as {quoted(next(iter(self.rows)))}.\n"
                "Save each question's id beside its response, as custom_id, or name the columns to join by with "
                f"--columns id=NAME,{GOLD_ID}=NAME."
            )


def open_gold(
    source: object, options: ReadOptions, gold_id: str | None, ids: Collection[str], resources: ExitStack
) -> Table:
    """`gold_id` is the column of ids if the user named one, and `ids` are those of the rows to be labelled."""
    if isinstance(source, Mapping) and not gold_id and _are_ids(source, ids):
        source = [{"id": key, "answers": answers} for key, answers in source.items()]
    named = {role: name.removeprefix(PREFIX) for role, name in options.columns.items() if role in _ROLES}
    named |= {"id": gold_id} if gold_id else {}
    options = replace(options, columns=named, limit=None)
    table = open_table(source, options, header_score([_HEADER_ROLES], named), resources)
    table = replace(table, name="gold") if not isinstance(source, str) and table.row_ids is not None else table
    if not table.columns:
        raise InputError(f"{table.name}: has no rows.")
    if is_nested(table):
        table = flatten_questions(table, None)
    elif not gold_id and _are_ids(table.columns, ids):
        table = _transposed(table)
    return with_nested_fields(table, options.named_columns)


def _are_ids(keys: Collection[object], ids: Collection[str]) -> bool:
    """Return whether these are the keys of one object that maps each id to its answers, and not column names."""
    names = {plain(str(key)) for key in keys}
    is_header = any(not names.isdisjoint(role) for role in _HEADER_ROLES)
    return not is_header and any(id_key(key) in ids for key in keys)


def gold_id_column(gold: Table, gold_id: str | None, own_id: str) -> str:
    if gold_id:
        return find_columns(gold, [gold_id], "--columns")[0]
    columns = Columns(gold, {}, ())
    candidates = [name for rank in [[plain(own_id)], *usual.CUSTOM_ID, *ID] for name in columns.called(rank)]
    if not candidates:
        raise InputError(
            f"{gold.name}: has no id to join by, among: {listed(gold.columns, 20)}.\n"
            f"Name it with --columns {GOLD_ID}=NAME. A batch keeps no order, so positions will not do."
        )
    return candidates[0]


def gold_roles(gold: Table, options: ReadOptions, table: Table | None) -> dict[str, str]:
    """Return the gold file's column for `answers`, `correct` and `group`, as far as it has them."""
    given = {role: name.removeprefix(PREFIX) for role, name in options.columns.items()}
    given["answers"] = given.get("answers") or given.get("label") or given.get(LABEL_SET) or ""
    wanted = {role: given[role] for role in ("answers", "correct") if given.get(role)}
    if table and given.get("group") and not _has(table, given["group"]):
        wanted["group"] = given["group"]
    columns = Columns(gold, wanted, list(wanted))
    roles = {
        "answers": columns.choose("answers", _GOLD),
        "correct": None if given.get("correct") == "" else columns.choose("correct", usual.CORRECT),
        "group": columns.given.get("group"),
    }
    if table and "group" not in given and not _usual(table, usual.GROUP):
        roles["group"] = _usual(gold, usual.GROUP)
    if not roles["answers"] and not roles["correct"]:
        raise InputError(
            f"{gold.name}: has no gold answers among: {listed(gold.columns, 20)}.\n"
            "Name them with --columns answers=NAME, or verdicts with --columns correct=NAME."
        )
    rivals = [name for name in columns.called(names_in(_GOLD[:-1])) if name != roles["answers"]]
    if rivals and "answers" not in wanted and not roles["correct"]:
        message = "%s: the gold answer is taken from %s, not %s.\nTo use another, add --columns answers=NAME"
        log.warning(message, gold.name, quoted(roles["answers"]), listed(map(quoted, rivals)))
    return {role: name for role, name in roles.items() if name}


def _with_rows(table: Table, id_column: str, ids: Sequence[str]) -> Table:
    """Add rows that have only an id, and no line."""

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        yield from table.blocks(names)
        yield Block(np.zeros(len(ids), np.int64), {id_column: list(ids)} if id_column in names else {})

    return replace(table, blocks=blocks) if ids else table


def id_key(cell: object) -> str:
    """Return an id as text. pandas writes the id 7 as 7.0 in a column that has a gap."""
    text = storable(cell_text(cell) or "").strip()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def _has(table: Table, name: str | None) -> bool:
    return plain(name or "") in set(map(plain, table.columns)) - {""}


def _usual(table: Table, ranks: Ranks) -> str | None:
    return next(iter(Columns(table, {}, ()).candidates(ranks)), None)


def _is_plain(cell: object) -> bool:
    return not isinstance(cell, list | dict) and not is_blank(cell)


def _with_aliases(cells: Mapping[str, object], column: str, aliases: str | None) -> object:
    """Return the gold cell, with any aliases. A cell that cannot be read is refused here, where its line is known."""
    answers = gold_in(cells.get(column), column, plain(column) in names_in(usual.ANSWERS))
    more = gold_in(cells.get(aliases), aliases, holds_lists=True) if aliases else None
    return [*(answers or ()), *more] if more else cells.get(column)


def _transposed(table: Table) -> Table:
    """Read one JSON object that maps ids to answers. The reader takes lists of equal lengths for columns."""

    def records() -> Iterator[Record]:
        rows = list(table.rows(table.columns))
        for number, key in enumerate(table.columns, 1):
            cells = [row[key] for row in rows if key in row]
            yield Record(number, {"id": key, "answers": cells[0] if len(cells) == 1 else cells})

    return table_of(table.name, records, "entry")
