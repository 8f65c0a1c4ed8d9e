"""The tasks, by name."""

from spscore.errors import InputError, quoted
from spscore.tasks.classification.task import CLASSIFICATION_TASK
from spscore.tasks.extractive_qa.task import EXTRACTIVE_QA_TASK
from spscore.tasks.language.choice import PROMPTED_CHOICE_TASK, PROMPTED_CLASSIFICATION_TASK
from spscore.tasks.language.generation import GENERATION_TASK
from spscore.tasks.multi_label.task import MULTI_LABEL_TASK
from spscore.tasks.multiple_choice.task import MULTIPLE_CHOICE_TASK
from spscore.tasks.protocol import Task
from spscore.tasks.token_classification.task import TAGGING_TASK
from spscore.tasks.zero_shot import ZERO_SHOT_TASK

TASKS: tuple[Task, ...] = (
    PROMPTED_CLASSIFICATION_TASK,
    PROMPTED_CHOICE_TASK,
    GENERATION_TASK,
    MULTIPLE_CHOICE_TASK,
    EXTRACTIVE_QA_TASK,
    TAGGING_TASK,
    ZERO_SHOT_TASK,
    MULTI_LABEL_TASK,
    CLASSIFICATION_TASK,
)
"""A file is taken to be for the first task that recognises it, so the more particular layouts come first."""

DEFAULT_TASK = TASKS[-1]
"""The task of a table of scores, and of a training file that no task recognises."""

_SHORT_NAMES = {
    "classification": "text-classification",
    "qa": "question-answering",
    "extractive-qa": "question-answering",
    "multi-label": "multi-label-classification",
    "multilabel": "multi-label-classification",
    "zero-shot": "zero-shot-classification",
    "generation": "text-generation",
    "text2text-generation": "text-generation",
    "ner": "token-classification",
    "tagging": "token-classification",
}


def full_name(typed: str) -> str:
    """Return the name that --task stands for, such as "multi-label-classification" for "multi_label"."""
    name = typed.replace("_", "-")
    return _SHORT_NAMES.get(name, name)


def task_named(name: str) -> Task:
    for task in TASKS:
        if task.name == name:
            return task
    raise InputError(f"this spscore does not know the task {quoted(name)}.\nUpgrade spscore.")
