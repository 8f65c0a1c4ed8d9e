"""Judging a dump's predictions by labels that came later, without running the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.answers import gold_in
from spscore.adapters.cells import grades, texts_of
from spscore.adapters.compared_labels import ComparedLabels
from spscore.adapters.gold_sheet import GoldSheet
from spscore.arrays import Bools, Ints
from spscore.data import score_columns as usual
from spscore.data.cells import RowError
from spscore.data.columns import names_in, plain
from spscore.data.example import TEXTS
from spscore.data.labels.gold import NOTHING, Gold, GoldPolicy, LabelReading, marks_of
from spscore.data.labels.matching import LabelMatcher
from spscore.data.table import Block, column_of
from spscore.errors import InputError, listed, quoted
from spscore.metrics.labelling import JUDGED, without_labels
from spscore.store.dump import Dump
from spscore.store.dump_stream import DumpStream
from spscore.tasks.catalog import task_named
from spscore.tasks.checks import check_verdicts
from spscore.tasks.kinds.base import Arrays, OutputKind
from spscore.tasks.kinds.choice import OptionChoice
from spscore.tasks.kinds.label_set import LabelSet
from spscore.tasks.kinds.spans import SpanSet
from spscore.tasks.kinds.text import Answer
from spscore.tasks.multi_label.gold import LabelLists

NO_LABEL = "-"
"""What a person writes for a row to which no label applies."""
VERDICTS = ("right", "wrong")
MOST_CHOICES = 1000
_PREDICTION = "spscore:prediction"


def takes_verdicts(dump: Dump) -> bool:
    """Return whether a person says if each prediction is right, since no label that fits in a cell could judge it."""
    is_tagged = isinstance(task_named(dump.provenance.task).output, SpanSet)
    return is_tagged or bool(dump.provenance.conditions.unit) or not dump.has_recorded("prediction")


def label_choices(dump: Dump) -> list[str]:
    """Return what a sheet's drop-down offers, which is nothing where a label is free text or a set."""
    output = task_named(dump.provenance.task).output
    if takes_verdicts(dump):
        choices = list(VERDICTS)
    elif isinstance(output, Answer | LabelSet):
        return []
    elif isinstance(output, OptionChoice):
        choices = pc.unique(pc.list_flatten(dump.column("option_names"))).to_pylist()
    else:
        choices = list(dump.provenance.conditions.labels) or sorted(
            filter(None, dump.texts("prediction").unique().to_pylist())
        )
    return [*dict.fromkeys([*choices, NO_LABEL])] if len(choices) <= MOST_CHOICES else []


@dataclass(frozen=True)
class Labels:
    """What one sheet says of a dump's rows. Its empty cells are left out."""

    sheet: GoldSheet
    sheet_rows: Ints
    rows: Ints
    columns: Arrays
    """The dump's columns that come from a label, for those rows."""
    are_verdicts: bool
    label_order: str | None


def labels_in(sheet: GoldSheet, dump: Dump, rows: Ints) -> Labels:
    """Judge the predictions. `rows` has the dump's row for each of the sheet's, or -1."""
    column, are_verdicts = sheet.label_column(takes_verdicts(dump))
    if takes_verdicts(dump) and not are_verdicts:
        raise InputError(
            f"{sheet.name}: has labels, and {dump.name} does not hold what they would have to be compared with.\n"
            "Give a column named correct that says right or wrong, or put the labels in the file and score it again."
        )
    sheet.good_rows(sheet.block)
    is_filled = ~replace(sheet.block, columns={column: sheet.block.columns.get(column, [None] * len(rows))}).is_empty()
    is_filled[list(sheet.block.problems)] = False
    sheet_rows = np.flatnonzero(is_filled & (rows >= 0))
    if not len(sheet_rows):
        return Labels(sheet, sheet_rows, sheet_rows, {}, are_verdicts, None)
    block, judged = sheet.block.take(sheet_rows), dump.take(rows[sheet_rows])
    if are_verdicts:
        columns, doubt = {"correct": grades(block, column)}, None
    else:
        columns, doubt = _judged(judged, sheet, block, column)
    good = sheet.good_rows(block)
    # A failed request is wrong, whatever text it holds.
    for name in columns.keys() & {"correct", "f1"}:
        has_failed = pc.and_(pa.array(judged.unanswered), columns[name].is_valid())
        columns[name] = pc.if_else(has_failed, pa.scalar(False).cast(columns[name].type), columns[name])
    columns = {name: cells.take(good) for name, cells in columns.items()}
    return Labels(sheet, sheet_rows[good], rows[sheet_rows[good]], columns, are_verdicts, doubt)


def with_labels(dump: Dump, labels: Sequence[Labels]) -> tuple[Dump, Bools]:
    """Return the dump with these labels in place of its own, and the rows whose cells are filled in."""
    filled, dump = [one for one in labels if one.columns], without_labels(dump)
    if not filled:
        raise InputError(
            f"{listed(one.sheet.name for one in labels)}: no row of {dump.name} has a label yet.\n"
            f"Fill in the column {quoted(labels[0].sheet.label_column(takes_verdicts(dump))[0])}, and save the file."
        )
    rows = np.concatenate([one.rows for one in filled])
    cells = pa.concat_tables([pa.table(one.columns) for one in filled], promote_options="permissive")
    source = np.full(len(dump), -1)
    source[rows] = np.arange(len(rows))
    _require_one_label(dump, filled, cells, rows, source)
    run, renamed = dump.provenance.clear_of(cells.column_names)
    table, joined = dump.table.rename_columns(renamed), cells.take(pa.array(source, mask=source < 0))
    for name in reversed(joined.column_names):
        if name in table.column_names:
            table = table.set_column(table.column_names.index(name), name, joined[name])
        else:
            table = table.add_column(min(2, table.num_columns), name, joined[name])
    doubt = next(filter(None, (one.label_order for one in filled)), None)
    dump = Dump(dump.name, table, replace(run, label_order=doubt))
    if dump.has_recorded("gold_answers"):
        dump = replace(dump, provenance=task_named(run.task).output.summarised(DumpStream.of(dump)))
    return dump.as_graded() if dump.is_graded else dump, source >= 0


def _require_one_label(dump: Dump, labels: Sequence[Labels], cells: pa.Table, rows: Ints, source: Ints) -> None:
    for repeated in np.flatnonzero(source[rows] != np.arange(len(rows))).tolist():
        last = int(source[rows[repeated]])
        if cells.slice(repeated, 1).to_pylist() != cells.slice(last, 1).to_pylist():
            places = [(one.sheet, row) for one in labels for row in one.sheet_rows.tolist()]
            first, second = (sheet.place(row) for sheet, row in (places[repeated], places[last]))
            name = quoted(dump.column("id")[int(rows[last])])
            raise InputError(f"{second}: the id {name} has another label at {first}.\nKeep one of the two.")


def _judged(dump: Dump, sheet: GoldSheet, block: Block, column: str) -> tuple[Arrays, str | None]:
    """Return the columns that come from the labels, and any doubt about the order of labels that are numbers."""
    run, predictions = dump.provenance, dump.column("prediction").combine_chunks()
    output: OutputKind = task_named(run.task).output
    classes, reading = run.conditions.labels, LabelReading()
    if isinstance(output, Answer):
        gold, predictions = _answers(sheet, block, column, predictions), predictions.fill_null("")
    elif isinstance(output, OptionChoice):
        gold = _options(dump, sheet, block, column)
    elif classes and isinstance(output, LabelSet):
        lists = LabelLists(sheet.table, column, sheet.options, classes)
        gold, reading = lists.read(block), lists.conclude()
    elif classes:
        gold, reading = _classes(sheet, block, column, classes)
    else:
        both = replace(block, columns={**block.columns, _PREDICTION: column_of(predictions.to_pylist())})
        compared = ComparedLabels(sheet.table, both, _PREDICTION, column, sheet.options)
        gold, output, predictions = compared.read(both), compared.output, compared.predictions()
    if reading.merged_classes and not run.merged_classes:
        raise InputError(
            f"{sheet.name}: its labels are two-way, and {dump.name} holds three-way predictions.\n"
            "Put the labels in the file itself, and score it again."
        )
    judged = output.judge({"prediction": predictions}, gold, run)
    columns = {name: judged[name] for name in JUDGED if name in judged}
    if not classes and "label" in columns and not isinstance(output, Answer | OptionChoice):
        # Such a table's labels are shown as they are written.
        written = pa.array(texts_of(block, column), pa.string(), mask=np.asarray(gold.is_null()))
        columns = {"label": written, "correct": columns["correct"]}
    if not reading.by_position or block.problems:
        return columns, None
    own = dict(zip(dump.table.column_names, dump.table.columns, strict=True))
    return columns, check_verdicts(DumpStream.of(replace(dump, table=pa.table(own | columns))), output, reading)


def _classes(sheet: GoldSheet, block: Block, column: str, classes: tuple[str, ...]) -> tuple[pa.Array, LabelReading]:
    names = sheet.table.class_names.get(column, ())
    matcher = LabelMatcher(classes, sheet.options, names, lambda: texts_of(block, column))

    def gold(cell: object) -> Gold:
        return tuple(filter(None, map(matcher.match, marks_of(cell).chosen))) or None

    of_text = cache(gold)
    rows = block.convert(lambda cell: of_text(cell) if isinstance(cell, str) else gold(cell), block.cells(column))
    return block.array(rows, TEXTS), matcher.conclude(sheet.name)


def _answers(sheet: GoldSheet, block: Block, column: str, predictions: pa.StringArray) -> pa.Array:
    policy, holds_lists = GoldPolicy(sheet.options), plain(column) in names_in(usual.ANSWERS)

    def gold(row: tuple[object, str | None]) -> Gold:
        cell, prediction = row
        answers = gold_in(cell, column, holds_lists)
        if answers == (NO_LABEL,) and sheet.draws and prediction != NO_LABEL:
            return None
        return policy.answers(NOTHING if answers == () else answers, lambda answer: answer == prediction)

    return block.array(block.convert(gold, zip(block.cells(column), predictions.to_pylist(), strict=True)), TEXTS)


def _options(dump: Dump, sheet: GoldSheet, block: Block, column: str) -> pa.Array:
    """A dump holds its options' names and not their texts, so only a name can say which is right."""
    policy = GoldPolicy(sheet.options)

    def gold(row: tuple[str, list[str]]) -> Gold:
        label, names = row
        named = tuple(name for name in names if name.casefold() == policy.mapped(label).strip().casefold())
        if not named and not policy.is_unlabelled(label):
            raise RowError(
                f"label {quoted(label)} is not the name of one of the row's options ({listed(names)}).\n"
                "Write one of those, or translate the labels with --label-map."
            )
        return named or None

    rows = zip(texts_of(block, column), dump.column("option_names").to_pylist(), strict=True)
    return block.array(block.convert(gold, rows), TEXTS)
