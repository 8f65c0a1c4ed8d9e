"""Reading without a model."""

from contextlib import ExitStack
from pathlib import Path

from spscore.data.dataset import check_dataset
from spscore.scoring.options import split_options
from spscore.tasks.catalog import task_named
from spscore.tasks.guess import open_any_table

SENTIMENT = ("NEGATIVE", "POSITIVE")


def examples(data, classes=SENTIMENT, task="text-classification", keep=None, **options):
    reading, _ = split_options(options, keep)
    task = task_named(task)
    with ExitStack() as resources:
        table = open_any_table(data, reading, resources)
        return list(check_dataset(*task.layout(table, reading, classes), reading).examples())


def read(data, classes=SENTIMENT, **options):
    """Each row as its texts and then its label."""
    return [(*e.texts, e.gold and e.gold[0]) for e in examples(data, classes, **options)]


def saved(content, name="data.txt"):
    path = Path(name)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
