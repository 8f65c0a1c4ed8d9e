"""The tasks, by the names that manifests and dumps hold."""

from spscore.errors import InputError, quoted
from spscore.tasks.classification.task import Classification
from spscore.tasks.extractive_qa.task import ExtractiveQA
from spscore.tasks.multiple_choice.task import MultipleChoice
from spscore.tasks.protocol import Task
from spscore.tasks.token_classification.task import TokenClassification

TASKS: tuple[Task, ...] = (MultipleChoice(), ExtractiveQA(), TokenClassification(), Classification())
"""A file is taken to be for the first task that recognises it, so the more particular layouts come first."""

DEFAULT_TASK = TASKS[-1]
"""The task of a table of scores, and of a training file that no task recognises."""


def task_named(name: str) -> Task:
    for task in TASKS:
        if task.name == name:
            return task
    raise InputError(f"this spscore does not know the task {quoted(name)}.\nUpgrade spscore.")
