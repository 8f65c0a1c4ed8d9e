"""The tasks, by the names that manifests and dumps hold."""

from spscore.errors import InputError, quoted
from spscore.tasks.classification.task import Classification
from spscore.tasks.extractive_qa.task import ExtractiveQA
from spscore.tasks.generation.task import Generation
from spscore.tasks.multi_label.task import MultiLabel
from spscore.tasks.multiple_choice.task import MultipleChoice
from spscore.tasks.prompted_choice.classifier import PromptedClassifier
from spscore.tasks.prompted_choice.task import PromptedChoice
from spscore.tasks.protocol import Task
from spscore.tasks.token_classification.task import TokenClassification
from spscore.tasks.zero_shot.task import ZeroShot

TASKS: tuple[Task, ...] = (
    PromptedClassifier(),
    PromptedChoice(),
    Generation(),
    MultipleChoice(),
    ExtractiveQA(),
    TokenClassification(),
    ZeroShot(),
    MultiLabel(),
    Classification(),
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
