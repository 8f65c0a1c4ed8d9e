"""Finding a checkpoint and its configuration, so that what transformers prints and raises reaches the user plainly."""

import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import transformers
from safetensors import SafetensorError
from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig
from transformers.utils import logging as transformers_logging
from transformers.utils.hub import cached_file

from spscore.errors import InputError, first_line, listed, quoted
from spscore.store.bundle import MANIFEST

SCORE_IT_ELSEWHERE = (
    "To measure it without a bundle, run it in PyTorch, save each row's `label` and `probabilities` as JSON lines, "
    "and run: spscore eval FILE"
)
"""The way forward for any model that cannot be exported."""
COPY_IT_AGAIN = "Download it again, or save it again with `save_pretrained`. In a git clone, run `git lfs pull`."
_LIBRARY_ADVICE = re.compile(r"(?<=[.!]) (Please|Make sure|Try|Consider|You (can|need|may|should)|If you|See)\b.*")

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
CORRECT_THE_FILE = "Correct that file, or save the model again."
CHECK_THE_ID = "Check the spelling and the connection. For a private or gated model, run `hf auth login`."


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
def loading(source: str, part: str, remedy: str = COPY_IT_AGAIN) -> Iterator[None]:
    """Turn a library's error into one that names the `part` of the checkpoint, such as "tokenizer"."""
    try:
        with quietly(), warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # The hub, safetensors, tokenizers and torch each raise their own kinds.
        raise InputError(f"{source}: its {part} cannot be loaded ({cause_of(error)}).\n{remedy}") from error


def cause_of(error: BaseException) -> str:
    """Say what went wrong in one line. The advice in a library's text is for its own callers, and is left out."""
    for link in (error, error.__context__):
        if isinstance(link, JSONDecodeError):
            problem = "it starts with a byte order mark" if link.doc.startswith("\ufeff") else link.msg
            return f"not valid JSON at line {link.lineno}: {problem}"
    if isinstance(error, KeyError):
        return f"{error} is missing or unknown"
    if isinstance(error, SafetensorError | EOFError):
        return "the file is damaged or incomplete"
    if isinstance(error, UnpicklingError):
        return "the file is damaged, or holds a pickled model, which spscore never runs"
    return _LIBRARY_ADVICE.sub("", first_line(error)).rstrip(".,")


def has_file(source: str, name: str, revision: str | None = None) -> bool:
    try:
        with quietly():
            return cached_file(source, name, revision=revision) is not None
    except (OSError, ValueError):
        return False


def require_checkpoint(source: str) -> None:
    """Refuse a source that is neither a model nor an adapter, and say what it is."""
    folder = Path(source)
    if not folder.is_dir() and (folder.exists() or source.startswith((".", "/", "~"))):
        problem = "is a file" if folder.exists() else "no such folder"
        raise InputError(f"{source}: {problem}.\nName a checkpoint's folder, or a model on the hub.")
    if has_file(source, CONFIG) or has_file(source, ADAPTER_CONFIG):
        return
    if not folder.is_dir():
        raise InputError(
            f"{source}: is no folder here, and as a hub id it cannot be loaded: no {CONFIG} was found.\n{CHECK_THE_ID}"
        )
    if (folder / MANIFEST).is_file():
        raise InputError(
            f"{source}: is a bundle already.\nScore with it: spscore score FILE --model {shlex.quote(source)}"
        )
    if any((folder / name).is_file() for name in ADAPTER_WEIGHTS):
        raise InputError(
            f"{source}: has an adapter's weights, but no {ADAPTER_CONFIG}.\n"
            f"Save the adapter again: model.save_pretrained({source!r})"
        )
    if inside := checkpoints_in(folder):
        raise InputError(
            f"{source}: is not a checkpoint itself, but holds {listed(path.name for path in inside)}.\n"
            f"Name one of them in its place, such as {shlex.quote(str(inside[-1]))}"
        )
    raise InputError(
        f"{source}: has no {CONFIG}, so it is not a checkpoint.\n"
        f"Save the model there: model.save_pretrained({source!r})"
    )


def checkpoints_in(folder: Path) -> list[Path]:
    """Return the subfolders that hold a model or an adapter. A Trainer's latest step comes last."""
    found = {path.parent for name in (CONFIG, ADAPTER_CONFIG) for path in folder.glob(f"*/{name}")}
    return sorted(found, key=lambda path: ([*map(int, re.findall("[0-9]+", path.name))], path.name))


def saved_settings(source: str, revision: str | None = None) -> dict[str, Any]:
    """Return config.json as it was saved, before transformers has filled in or dropped anything."""
    with loading(source, CONFIG, CORRECT_THE_FILE):
        return dict(PreTrainedConfig.get_config_dict(source, revision=revision)[0])


def load_config(source: str, revision: str | None = None) -> PreTrainedConfig:
    saved = saved_settings(source, revision)
    with loading(source, CONFIG, CORRECT_THE_FILE):
        _refuse_unknown_type(source, saved.get("model_type"), "auto_map" in saved)
        if not all(re.fullmatch("-?[0-9]+", number.strip()) for number in saved.get("id2label") or {}):
            raise InputError(
                f"{source}: the id2label in its {CONFIG} does not go from numbers to names.\n"
                'Correct it there, as in "id2label": {"0": "negative", "1": "positive"}'
            )
        config: PreTrainedConfig = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
    if not hasattr(config, "vocab_size"):
        raise InputError(
            f"{source}: is a {config.model_type} model, which takes other input than text.\n{SCORE_IT_ELSEWHERE}"
        )
    return config


def _refuse_unknown_type(source: str, model_type: str | None, has_custom_code: bool) -> None:
    if model_type in CONFIG_MAPPING:
        return
    if has_custom_code:
        raise InputError(f"{source}: is defined by its own code, which spscore never runs.\n{SCORE_IT_ELSEWHERE}")
    if model_type is None:
        raise InputError(f'{source}: its {CONFIG} names no architecture.\nAdd it there, as in "model_type": "bert"')
    raise InputError(
        f"{source}: is a {quoted(model_type)} model, which transformers {transformers.__version__} does not have.\n"
        f"Upgrade transformers if the architecture is newer. {SCORE_IT_ELSEWHERE}"
    )
