"""Reading without a model."""

import json
import logging
from contextlib import ExitStack
from pathlib import Path

from spscore.data.dataset import check_dataset
from spscore.data.options import ReadOptions
from spscore.options.verbs import ScoreOptions
from spscore.tasks.catalog import task_named
from spscore.tasks.files import open_any_table

SENTIMENT = ("NEGATIVE", "POSITIVE")


def examples(data, classes=SENTIMENT, task="text-classification", keep=None, **options):
    reading = ReadOptions.of(ScoreOptions(None, keep=keep, **options))
    task = task_named(task)
    with ExitStack() as resources:
        table = open_any_table(data, reading, resources, task)
        return list(check_dataset(*task.layout(table, reading, classes), reading).examples())


def read(data, classes=SENTIMENT, **options):
    """Each row as its texts and then its label."""
    return [(*e.texts, e.gold and e.gold[0]) for e in examples(data, classes, **options)]


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def saved(content, name="data.txt"):
    path = Path(name)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
