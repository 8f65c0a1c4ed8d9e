"""Loading a model's weights, and refusing one whose head did not load."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from optimum.exporters.tasks import TasksManager
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.utils import logging as transformers_logging

from spscore.errors import InputError, first_line, listed
from spscore_export.adapter import Adapter


@contextmanager
def quietly() -> Iterator[None]:
    """Keeps transformers' reports and progress bars off the screen."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    hook = transformers_logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging.set_tqdm_hook(hook)


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Turns transformers' errors into ours."""
    try:
        with quietly():
            yield
    except InputError:
        raise
    except Exception as error:  # The hub, safetensors, tokenizers and torch each raise their own kinds.
        where = "" if Path(source).is_dir() else "is no folder here, and as a hub id "
        raise InputError(f"{source}: {where}cannot be loaded: {first_line(error)}") from error


def untrained_weights(report: Mapping[str, Any]) -> set[str]:
    """`report` is what `from_pretrained` says of a load."""
    return {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}


def load_model(source: str, config: PreTrainedConfig, task: str, adapter: Adapter | None) -> PreTrainedModel:
    with loading(source):
        model, report = TasksManager.get_model_class_for_task(task).from_pretrained(
            adapter.base if adapter else source,
            config=config,
            dtype=torch.float32,
            # Fused attention hides its dropout from the tracer and from the proof.
            attn_implementation="eager",
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        untrained = untrained_weights(report)
        if adapter:
            untrained = {name for name in untrained if not adapter.holds(name)}
        if untrained:
            raise InputError(
                f"{source}: its {task} head did not load: there are no trained weights for "
                f"{listed(sorted(untrained), 4)}, so predictions would be random.\n"
                "Export a checkpoint that was fine-tuned for this task."
            )
        return adapter.merge_into(model) if adapter else model
