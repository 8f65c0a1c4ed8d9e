"""The tasks, by the names that manifests and dumps hold."""

from spscore.errors import InputError, quoted
from spscore.tasks.classification.task import Classification
from spscore.tasks.extractive_qa.task import ExtractiveQA
from spscore.tasks.multiple_choice.task import MultipleChoice
from spscore.tasks.protocol import Task

_TASKS: tuple[Task, ...] = (Classification(), ExtractiveQA(), MultipleChoice())


def task_named(name: str) -> Task:
    for task in _TASKS:
        if task.name == name:
            return task
    raise InputError(f"this spscore does not know the task {quoted(name)}.\nUpgrade spscore.")
