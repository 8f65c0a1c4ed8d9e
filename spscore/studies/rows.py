"""The rows of one of a study's files: labelled, unseen, and subsampled as the study asks."""

import logging
from collections.abc import Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass

from spscore.data.dataset import Dataset
from spscore.data.example import Example, subsample
from spscore.data.options import ReadOptions
from spscore.errors import InputError, counted
from spscore.options.groups import TableOptions
from spscore.scoring.runner import check_for_model
from spscore.store.hashes import text_hash
from spscore.studies.study_file import FileEntry
from spscore.tasks.files import open_any_table
from spscore.tasks.protocol import Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyRows:
    name: str
    setting: str
    dataset: Dataset
    examples: Sequence[Example]
    dropout_examples: Sequence[Example]
    """The subset of `examples` that gets dropout passes."""

    def chosen(self, dropout: bool) -> Sequence[Example]:
        return self.dropout_examples if dropout else self.examples


def sets_in(scope: str, sets: Sequence[StudyRows]) -> list[StudyRows]:
    """Return the sets that have rows in the scope. A set without dropout rows is not in the dropout table."""
    return [rows for rows in sets if rows.chosen(dropout=scope == "dropout")]


@dataclass(frozen=True)
class RowReader:
    """Reads files for one model."""

    model: str
    task: Task
    labels: tuple[str, ...]
    seed: int

    def related_hashes(self, example: Example) -> set[int]:
        """Return the hashes that a row shares with its copies, its group, and its near copies."""
        group = text_hash(["group", str(example.group_hash)])
        return {example.content_hash, group, *self.task.reader.related_hashes(example)}

    def read(self, data: object, entry: FileEntry, name: str, setting: str, seen: Set[int]) -> StudyRows:
        """Read a file's labelled rows, leaving out each row that has a related hash in `seen`."""
        options = reading_of(entry)
        with ExitStack() as resources:
            table = open_any_table(data, options, resources, self.task)
            dataset = check_for_model(table, options, self.task, self.labels, self.model)
            labelled = [example for example in dataset.examples() if example.gold]
        unseen = [example for example in labelled if seen.isdisjoint(self.related_hashes(example))]
        if left_out := len(labelled) - len(unseen):
            log.warning(
                "%s: %s left out, since they repeat or are related to training or held-out rows.",
                name,
                counted(left_out, "row"),
            )
        examples = subsample(unseen, entry.rows, self.seed)
        dropout_examples = subsample(examples, entry.dropout_rows, self.seed)
        if len({example.group_hash for example in dropout_examples or examples}) < 2:
            lack = "rows that nothing is fitted on" if left_out else "labelled rows"
            raise InputError(f"{dataset.name}: has too few {lack}.")
        return StudyRows(name, setting, dataset, examples, dropout_examples)


def reading_of(entry: FileEntry) -> ReadOptions:
    return ReadOptions.of(TableOptions(**{one.name: getattr(entry, one.name) for one in TableOptions.declared()}))
