"""Multi-label classification: one text or a pair, and labels in a list, a separated string, or a column each."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from string import digits

import numpy as np
import pyarrow as pa

from spscore.arrays import Floats, Floats32
from spscore.data.cells import cell_text, is_blank
from spscore.data.columns import LABEL, Columns, Derived, Ranks, find_columns, names_in, plain, with_derived
from spscore.data.dataset import Contents, Layout
from spscore.data.example import TEXTS, Example
from spscore.data.labels.gold import LabelReading
from spscore.data.list_arrays import zip_columns
from spscore.data.options import ReadOptions, pairs_flag, several_columns
from spscore.data.table import Block, Table
from spscore.data.unused_columns import warn_of_column
from spscore.errors import InputError, counted, listed, quoted
from spscore.store.dump import Provenance
from spscore.tasks.classification.annotations import unpack_export
from spscore.tasks.classification.layout import HEADER_ROLES, label_column, text_columns, warn_of_unused_texts
from spscore.tasks.classification.task import CLASSIFICATION_TASK, ClassificationRunner
from spscore.tasks.kinds.label_set import LabelSet, applies, named_labels
from spscore.tasks.multi_label.gold import LabelFlags, LabelLists, columns_named_as_classes, columns_of_marks
from spscore.tasks.probabilities import floored_log, sigmoid_pairs
from spscore.tasks.protocol import Reader, Task
from spscore.tasks.spreads import log_odds_per_logarithm

LABELS: Ranks = (
    ("goldlabels",),
    *LABEL[:2],
    ("tags", "categories", "classes", "topics", "emotions", "genres", "intents", "targets", "cats"),
    ("labelnames", "labelids"),
    *LABEL[2:],
)


class MultiLabelLayout:
    """Without `classes`, the file is one to train on, and its own labels are the classes."""

    def __init__(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> None:
        self.table, questions = unpack_export(table)
        self._options, self._classes = options, classes
        named = options.columns.get("label", "")
        several = [] if named in self.table.columns or options.ignore_gold else several_columns(named)
        several = find_columns(self.table, several, "--columns") if len(several) > 1 else []
        given = {**options.columns, "label": ""} if several or options.ignore_gold else options.columns
        columns = Columns(self.table, given, ("text", "text2", "label", "id"))
        self._texts = text_columns(columns, needs_pair=False)
        self._gold = self._named_gold(several) if several else self._found_gold(columns, questions)
        self.roles: dict[str, str | None] = dict(zip(("text", "text2"), self._texts, strict=False))
        self.roles |= {**(self._gold.roles if self._gold else {}), "id": columns.choose_id()}
        used = {*self.roles.values(), *several, *questions, *options.keep}
        warn_of_unused_texts(columns, self._texts, used)
        if label := self.roles.get("label"):
            _warn_of_further_labels(self.table, label, used)

    def read(self, block: Block) -> Contents:
        texts = [block.texts(column) for column in self._texts]
        return {
            "texts": zip_columns(texts, len(block)),
            "group": zip_columns(texts[:1], len(block)),
            "gold": self._gold.read(block) if self._gold else pa.nulls(len(block), TEXTS),
        }

    def conclude(self) -> LabelReading:
        return self._gold.conclude() if self._gold else LabelReading()

    def _named_gold(self, several: list[str]) -> LabelLists | LabelFlags:
        """Read the columns of --columns label=a+b+c, which hold either marks or one label's name each."""
        options, classes = self._options, self._classes
        if 2 * len(columns_of_marks(self.table, several, options)) <= len(several):
            name = "+".join(several)
            self.table = with_derived(self.table, {name: Derived(tuple(several), _filled_cells)})
            return LabelLists(self.table, name, options, classes)
        labels = {column: column for column in several}
        if classes:
            columns = Columns(replace(self.table, columns=tuple(several)), {}, ())
            labels = columns_named_as_classes(columns, (), options, classes)
            if not labels and len(several) == len(classes):
                labels = dict(zip(several, classes, strict=True))
            if unknown := [column for column in several if column not in labels]:
                raise InputError(
                    f"{self.table.name}: these columns are not among the model's labels ({listed(classes)}): "
                    f"{listed(unknown)}.\nGive each its class with {pairs_flag('--label-map', {unknown[0]: 'CLASS'})}"
                    "\nIf the model has no such class, name the column with --out-of-scope."
                )
        return LabelFlags(self.table, labels, options, classes)

    def _found_gold(self, columns: Columns, questions: list[str]) -> LabelLists | LabelFlags | None:
        options, classes, used = self._options, self._classes, {*self._texts, columns.choose_id()}
        if questions or "label" in columns.given:
            column = label_column(columns, self._texts, questions, options, classes)
            return LabelLists(self.table, column, options, classes) if column else None
        marked = columns_of_marks(self.table, [name for name in columns.free if name and name not in used], options)
        usual = [name for name in columns.candidates(LABELS) if name not in marked or len(marked) < 2]
        if classes:
            labels = columns_named_as_classes(columns, used, options, classes)
            has_all = len(labels) >= len(classes) and not labels.keys().isdisjoint(marked)
            if has_all or (len(labels) > 1 and not usual):
                return LabelFlags(self.table, labels, options, classes)
            if len(marked) >= len(classes) and not usual:
                raise InputError(
                    f"{self.table.name}: has {counted(len(marked), 'column')} of 0 and 1, which are not named as the "
                    f"model's labels ({listed(classes)}).\nName them in the model's order, as in "
                    f"{pairs_flag('--columns', {'label': '+'.join(marked[:2]) + '+…'})}, or ignore them with "
                    "--columns label="
                )
        elif len(marked) > 1 and not usual:
            return LabelFlags(self.table, {column: column for column in marked}, options, classes)
        column = columns.choose_gold("label", LABELS, self._texts, ignore=False)
        return LabelLists(self.table, column, options, classes) if column else None


def _warn_of_further_labels(table: Table, label: str, used: Collection[str | None]) -> None:
    """A sheet may continue a row's labels in columns such as `label2` and `label3`."""
    stem = plain(label).rstrip(digits)
    if further := [name for name in table.columns if stem and plain(name).rstrip(digits) == stem and name not in used]:
        warn_of_column(
            table,
            f"the labels were taken from {quoted(label)}, and not from {listed(map(quoted, further))}.\n"
            f"If a row's labels continue there, use {pairs_flag('--columns', {'label': '+'.join([label, *further])})}",
        )


def _filled_cells(*cells: object) -> list[str | None]:
    return [cell_text(cell) for cell in cells if not is_blank(cell)]


class MultiLabelReader(Reader):
    """It recognises no file, since a classifier's may have a stray row with two labels. The model or --task says."""

    header_roles = (*HEADER_ROLES[:2], names_in(LABELS), *HEADER_ROLES[3:])
    training_roles = ("text", "text2")
    reads_files_of = (CLASSIFICATION_TASK.name,)

    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        layout = MultiLabelLayout(table, options, classes)
        return layout.table, layout

    def training_row(self, example: Example) -> dict[str, object]:
        texts = dict(zip(("text", "text2"), example.texts, strict=False))
        return {"id": example.id, **texts, "labels": list(filter(None, example.gold or ()))}


class MultiLabelRunner(ClassificationRunner):
    name = "multi-label-classification"

    def predictions(self, logits: Floats32, ensemble: Floats32 | None, run: Provenance) -> pa.Array:
        return named_labels(applies(logits, ensemble), run.conditions.labels)

    def gradient(self, logits: Floats32, ensemble: Floats32 | None, run: Provenance) -> Floats:
        signs = np.where(applies(logits, ensemble), 1, -1)
        doubts, chances = np.moveaxis(sigmoid_pairs(signs * logits), -1, 0)
        return np.asarray(signs * doubts * log_odds_per_logarithm(floored_log(chances).sum(axis=1, keepdims=True)))


MULTI_LABEL_TASK = Task(MultiLabelReader(), MultiLabelRunner(), LabelSet())
