"""Each row's gold class, from its label and from whatever its annotators said of it."""

import logging
from collections.abc import Sequence

import pyarrow as pa

from spscore.data.bad_rows import warn_of_rows
from spscore.data.block import Block
from spscore.data.cells import cell_text
from spscore.data.labels.classes import ClassFinder
from spscore.data.labels.label_cells import Marks, Votes, marks_of, several_labels
from spscore.data.labels.matching import LabelMatcher, LabelReading
from spscore.data.table import Table
from spscore.errors import listed
from spscore.tasks.classification.verdicts import ACCEPT, REJECT, verdict_of

DISAGREE = "left unlabelled because their annotators disagree"
NO_CLASS = "left unlabelled because their label was rejected or ignored"
OTHER_CLASS = "given the one class that their annotator did not reject"
REPEATED = "judged as they stand, although another annotator gave the same text another label"


class GoldReader:
    """`verdict` is the column that accepts or rejects each label. `per_annotator` says that a text may be repeated."""

    def __init__(
        self,
        table: Table,
        label: str,
        verdict: str | None,
        labels: LabelMatcher | ClassFinder,
        classes: Sequence[str],
        per_annotator: bool,
    ) -> None:
        self._table, self._label, self._verdict, self._labels, self._classes = table, label, verdict, labels, classes
        self._first_gold: dict[int, str] | None = {} if per_annotator else None
        self._lines: dict[str, list[int]] = {what: [] for what in (DISAGREE, NO_CLASS, OTHER_CLASS, REPEATED)}

    def read(self, block: Block, texts: Sequence[pa.StringArray]) -> pa.StringArray:
        lines, cells = block.lines.tolist(), block.cells(self._label)
        if self._verdict:
            gold = block.convert(self._judged, zip(lines, cells, block.cells(self._verdict), strict=True))
        else:
            gold = block.convert(self._gold, zip(lines, cells, strict=True))
        if self._first_gold is not None:
            for line, name, *row in zip(lines, gold, *(column.to_pylist() for column in texts), strict=True):
                if name is not None and self._first_gold.setdefault(hash(tuple(row)), name) != name:
                    self._lines[REPEATED].append(line)
        return block.array(gold, pa.string())

    def conclude(self) -> LabelReading:
        for what, lines in self._lines.items():
            warn_of_rows(self._table, lines, what, logging.INFO if what == OTHER_CLASS else logging.WARNING)
        return self._labels.conclude(self._table.name)

    def _gold(self, row: tuple[int, object]) -> str | None:
        line, cell = row
        text = cell_text(cell) or ""
        if not text.startswith(("[", "{")) or (not isinstance(cell, Votes) and self._labels.is_named(text)):
            return self._labels.match(text)
        votes = [self._class_of(marks_of(vote), line) for vote in (cell if isinstance(cell, Votes) else [cell])]
        chosen = set(votes) - {None}
        if len(chosen) > 1:
            self._lines[DISAGREE].append(line)
        return chosen.pop() if len(chosen) == 1 else None

    def _judged(self, row: tuple[int, object, object]) -> str | None:
        line, cell, answer = row
        verdict = verdict_of(answer, self._verdict or "")
        if verdict == ACCEPT:
            return self._gold((line, cell))
        # To reject one's own choice among options is to reject the example.
        if verdict == REJECT and not isinstance(cell, Votes):
            return self._class_of(Marks((), marks_of(cell).chosen), line)
        self._lines[NO_CLASS].append(line)
        return None

    def _class_of(self, marks: Marks, line: int) -> str | None:
        chosen = {self._labels.match(label) for label in marks.chosen} - {None}
        if len(chosen) > 1:
            raise several_labels(listed(marks.chosen), is_training=not self._classes)
        if chosen or not marks.rejected:
            return next(iter(chosen), None)
        left = set(self._classes) - {self._labels.match(label) for label in marks.rejected if self._classes}
        self._lines[OTHER_CLASS if len(left) == 1 else NO_CLASS].append(line)
        return left.pop() if len(left) == 1 else None
