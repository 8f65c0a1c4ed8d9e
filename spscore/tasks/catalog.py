"""The tasks by name, and which of them a file or a run is for."""

from collections.abc import ItemsView, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from spscore.data import score_columns
from spscore.data.columns import Columns, header_score, with_nested_fields
from spscore.data.formats.detect import open_table
from spscore.data.options import ReadOptions
from spscore.data.table import EXAMPLE, Record, Table, table_of
from spscore.errors import InputError, quoted, require_choice
from spscore.store.bundle import Bundle
from spscore.store.conditions import Variant
from spscore.tasks.classification.task import CLASSIFICATION_TASK
from spscore.tasks.extractive_qa.task import EXTRACTIVE_QA_TASK
from spscore.tasks.language.choice import PROMPTED_CHOICE_TASK, PROMPTED_CLASSIFICATION_TASK
from spscore.tasks.language.generation import GENERATION_TASK
from spscore.tasks.multi_label.task import MULTI_LABEL_TASK
from spscore.tasks.multiple_choice.task import MULTIPLE_CHOICE_TASK
from spscore.tasks.protocol import Exported, Task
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


ROW = "row"


def full_name(typed: str) -> str:
    """Return the name that --task stands for, such as "multi-label-classification" for "multi_label"."""
    name = typed.replace("_", "-")
    return _SHORT_NAMES.get(name, name)


def task_named(name: str) -> Task:
    for task in TASKS:
        if task.name == name:
            return task
    raise InputError(f"this spscore does not know the task {quoted(name)}.\nUpgrade spscore.")


def open_any_table(data: object, options: ReadOptions, resources: ExitStack, task: Task | None = None) -> Table:
    """Open a file of any task's examples or of scores, and find its header. `task` is the model's, if known."""
    layouts = [*(one.reader.header_roles for one in TASKS), score_columns.HEADER_ROLES]
    running_text = task is not None and task.reader.reads_plain_text
    table = open_table(data, options, header_score(layouts, options.columns), resources, running_text)
    if not table.columns:
        raise InputError(f"{table.name}: has no rows.")
    return with_nested_fields(replace(table, limit=options.limit), options.named_columns)


def example_row(example: object, options: ReadOptions) -> Mapping[str, object]:
    """Return an example, which is a text or a row, as a row."""
    example = list(example) if isinstance(example, Iterator | ItemsView) else example
    if isinstance(example, list | tuple) and example and all(map(_is_pair, example)):
        example = dict(example)
    if isinstance(example, str):
        return {options.columns.get("text") or "text": example}
    if hasattr(example, "keys") and getattr(example, "ndim", 1) == 1:
        return {str(key): example[key] for key in example.keys()}  # type: ignore[index]  # noqa: SIM118
    raise InputError(
        f"an example is one text or a dict, not a value of type {type(example).__name__}.\n"
        'Pass a pair as {"text": first, "text2": second}. For many examples, use `predict_many`.'
    )


def examples_table(records: Sequence[Record], options: ReadOptions) -> Table:
    return with_nested_fields(table_of(EXAMPLE, lambda: records, "row"), options.named_columns)


def _is_pair(item: object) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str)


def likely_task(table: Table) -> str | None:
    """Return the name of the task that a file looks made for, if there is one."""
    columns = Columns(table, {}, ())
    return next((task.name for task in TASKS if task.reader.recognises(columns)), None)


def task_to_train(table: Table, options: ReadOptions, asked: str | None = None) -> Task:
    """Return the task of a file to train on: from --task, the roles in --columns, or else the file's columns."""
    if asked is not None:
        require_choice(
            "--task", full_name(asked), [task.name for task in reversed(TASKS) if task.reader.training_roles]
        )
        return task_named(full_name(asked))
    named = (task for task in reversed(TASKS) if options.columns.keys() & set(task.reader.training_roles))
    task = next(named, None) or task_named(likely_task(table) or DEFAULT_TASK.name)
    if not task.reader.training_roles:
        raise InputError(f"{table.name}: looks like a {task.name} file, a task that finetune cannot train.")
    return task


def exported(bundle: Bundle) -> Exported:
    manifest, model = bundle.manifest, bundle.manifest.language_model
    has_template = model is not None and model.chat_template is not None
    return Exported(str(bundle.path), manifest.task, manifest.labels, manifest.prompt, manifest.prompting, has_template)


def resolve_variant(model: Exported, asked: Variant) -> Variant:
    """Check what was asked of a model, and fill in the defaults. Equal runs get equal variants."""
    task = _task_asked(model, asked)
    prompt = model.prompt if asked.prompt is None and task.runner.takes_prompt else asked.prompt
    variant = task.runner.with_prompting(model, task.runner.variant(model, asked.labels, prompt), asked)
    return replace(variant, unit=checked_unit(task, asked.unit))


def checked_unit(task: Task, unit: str | None) -> str | None:
    """Return the unit as a run's conditions hold it, which is None for whole rows."""
    if unit in (None, ROW):
        return None
    if unit != task.output.unit:
        choices = f"{ROW} or {task.output.unit}" if task.output.unit else f"only {ROW}"
        raise InputError(f"--unit takes {choices} for {task.name}, not {quoted(unit)}.")
    return unit


def task_for(model: Exported, variant: Variant) -> Task:
    """Return the task of a resolved variant, ready to read files and to score."""
    return task_named(variant.task or model.task).bound(variant)


def prompt_to_store(model: Exported, prompt: str) -> str:
    """Check the prompt of `export --prompt` against the task that would use it."""
    return _task_asked(model, Variant(prompt=prompt)).runner.checked_prompt(model, prompt)


def _task_asked(model: Exported, asked: Variant) -> Task:
    own = task_named(model.task)
    others = [task for task in TASKS if model.task in task.runner.runs_on]
    name = own.runner.task_meant(asked.task and full_name(asked.task), asked)
    if name is None:
        # Labels or a prompt that the model's own task has no use for mean the task that has.
        is_prompted = bool(asked.labels) or asked.prompt is not None
        return next((task for task in (own, *others) if task.runner.takes_prompt), own) if is_prompted else own
    require_choice("--task", name, [task.name for task in reversed(TASKS)])
    if (task := task_named(name)) not in (own, *others):
        raise InputError(
            f"{model.name}: is a {model.task} model, and cannot do {name}.\n"
            + (
                f"Use {task.runner.model_kind}."
                if task.runner.runs_on
                else "If it was trained for that, give --task to `spscore export`."
            )
        )
    return task
