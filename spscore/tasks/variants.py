"""What a run asks of a model: its task, labels, prompt and unit."""

from dataclasses import replace

from spscore.errors import InputError, require_choice
from spscore.store.bundle import Bundle
from spscore.store.conditions import Variant
from spscore.tasks.catalog import TASKS, full_name, task_named
from spscore.tasks.protocol import Exported, Task
from spscore.tasks.units import checked_unit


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
