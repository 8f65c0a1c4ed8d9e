"""A file read for training: its task, its classes, and its rows on either side of the held-out split."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from spscore.data.dataset import check_dataset
from spscore.data.example import Example
from spscore.data.options import ReadOptions
from spscore.data.sampling import heldout_groups, subsample
from spscore.errors import InputError, counted, listed
from spscore.store.hashes import add_to_data_hash, text_hash
from spscore.tasks.catalog import task_named
from spscore.tasks.guess import open_any_table, task_to_train

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    name: str
    task: str
    classes: tuple[str, ...]
    train: Sequence[Example]
    heldout: Sequence[Example]

    @property
    def data_hash(self) -> str:
        return add_to_data_hash(
            "0", (text_hash([str(e.content_hash), *(e.gold or ()), *map(str, e.answer_starts)]) for e in self.train)
        )

    @property
    def out_of_scope(self) -> tuple[str, ...]:
        """The held-out labels that are not among the classes."""
        outside = (task_named(self.task).out_of_scope(example, self.classes) for example in self.heldout)
        return tuple(sorted(set[str]().union(*outside))) if self.classes else ()

    def heldout_rows(self) -> list[dict[str, object]]:
        """Return the held-out rows in a form that can be read without any flags."""
        return list(map(task_named(self.task).training_row, self.heldout))


def read_training_set(
    data: object,
    options: ReadOptions,
    heldout_share: float,
    seed: int,
    sample: tuple[int | None, int] = (None, 0),
    task_name: str | None = None,
) -> TrainingSet:
    """`sample` is the size and the seed of a subsample to use in place of the whole file."""
    with ExitStack() as resources:
        table = open_any_table(data, options, resources)
        task = task_to_train(table, options, task_name)
        dataset = check_dataset(*task.layout(table, options, ()), options)
        labelled = [example for example in dataset.examples() if example.gold]
    if not labelled:
        raise InputError(
            f"{dataset.name}: has no labelled rows to train on.\nName the column with --columns label=NAME."
        )
    if unlabelled := dataset.rows - len(labelled):
        log.info("%s: %s left out", dataset.name, counted(unlabelled, "unlabelled row"))
    labelled = subsample(labelled, *sample)
    classes, held_groups = dataset.labels.classes, heldout_groups(labelled, heldout_share, seed)
    if heldout_share and not held_groups:
        log.warning("%s: nothing is held out: too many rows share a first text or a passage.", dataset.name)
    train = [example for example in labelled if example.group_hash not in held_groups]
    if task.has_classes:
        train = [example for example in train if not task.out_of_scope(example, classes)]
        _check_classes(dataset.name, classes, train)
    return TrainingSet(dataset.name, task.name, classes, train, [e for e in labelled if e.group_hash in held_groups])


def _check_classes(name: str, classes: tuple[str, ...], train: Sequence[Example]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"{name}: has only {listed(classes) or 'out-of-scope labels'}, and a classifier needs two classes.\n"
            "An empty label, - and -1 mean unlabelled. If -1 is a class, use --label-map=-1=-1"
        )
    if len(classes) > max(2, len(train) // 2):
        raise InputError(
            f"{name}: has {len(classes):,} different labels for {counted(len(train), 'row')} to train on "
            f"({listed(classes, 4)}), so they do not look like classes.\nName the column with --columns label=NAME."
        )
    seen = {label for example in train for label in example.gold or ()}
    if missing := [label for label in classes if label not in seen]:
        log.warning("%s: every row of these classes was held out, so they are not learnt: %s", name, listed(missing))
    log.info("%s: %d classes: %s", name, len(classes), listed(classes))
