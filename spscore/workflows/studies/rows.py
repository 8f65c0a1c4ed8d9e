"""The rows of one of a study's files: labelled, unseen, and subsampled as the study asks."""

import logging
from collections.abc import Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass

from spscore.data.dataset import Dataset
from spscore.data.example import Example
from spscore.data.layouts.guess import open_any_table
from spscore.data.options import ReadOptions
from spscore.data.sampling import subsample
from spscore.data.study_file import FileEntry
from spscore.errors import InputError, counted
from spscore.tasks.protocol import Task
from spscore.workflows.options import table_options
from spscore.workflows.runner import check_for_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyRows:
    name: str
    setting: str
    dataset: Dataset
    examples: Sequence[Example]
    dropout_examples: Sequence[Example]
    """Those of `examples` that get dropout passes."""

    def chosen(self, dropout: bool) -> Sequence[Example]:
        return self.dropout_examples if dropout else self.examples


@dataclass(frozen=True)
class RowReader:
    """Reads files for one model."""

    model: str
    task: Task
    labels: tuple[str, ...]
    seed: int

    def read(self, data: object, entry: FileEntry, name: str, setting: str, seen: Set[int]) -> StudyRows:
        """`seen` holds the content hashes of the rows that something is fitted on."""
        options = reading_of(entry)
        with ExitStack() as resources:
            table = open_any_table(data, options, resources)
            dataset = check_for_model(table, options, self.task, self.labels, self.model)
            labelled = [example for example in dataset.examples() if example.gold]
        unseen = [example for example in labelled if example.content_hash not in seen]
        if left_out := len(labelled) - len(unseen):
            log.warning("%s: %s left out, being training or held-out rows too.", name, counted(left_out, "row"))
        examples = subsample(unseen, entry.rows, self.seed)
        dropout_examples = subsample(examples, entry.dropout_rows, self.seed)
        if len({example.group_hash for example in dropout_examples}) < 2:
            lack = "rows that nothing is fitted on" if left_out else "labelled rows"
            raise InputError(f"{dataset.name}: has too few {lack}.")
        return StudyRows(name, setting, dataset, examples, dropout_examples)


def reading_of(entry: FileEntry) -> ReadOptions:
    return table_options(
        {
            "columns": entry.columns,
            "label_map": entry.label_map,
            "out_of_scope": entry.out_of_scope,
            "encoding": entry.encoding,
            "quoting": entry.quoting,
            "sheet": entry.sheet,
            "skip_bad_rows": entry.skip_bad_rows,
        }
    )
