"""Opening examples before their task is known, and telling which task they are for."""

from collections.abc import ItemsView, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from spscore.data import score_columns
from spscore.data.columns import Columns, header_score, with_nested_fields
from spscore.data.formats.detect import open_table
from spscore.data.options import ReadOptions
from spscore.data.table import EXAMPLE, Record, Table, table_of
from spscore.errors import InputError, require_choice
from spscore.tasks.catalog import DEFAULT_TASK, TASKS, full_name, task_named
from spscore.tasks.protocol import Task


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
