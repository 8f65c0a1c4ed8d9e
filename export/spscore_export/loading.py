"""Finding a checkpoint and its configuration, so that what transformers prints and raises reaches the user plainly."""

import os
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from json import JSONDecodeError
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import transformers
from safetensors import SafetensorError
from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig
from transformers.utils import logging as transformers_logging
from transformers.utils.hub import cached_file, extract_commit_hash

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
OPTIMUM_GRAPH = "model.onnx"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
CORRECT_THE_FILE = "Correct that file, or save the model again."
CHECK_THE_ID = "Check the spelling and the connection. For a private or gated model, run `hf auth login`."
NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
_FOUND_FILES = ContextVar[dict[tuple[str, str, str | None], Path | None]]("found_files")


@contextmanager
def quietly() -> Iterator[None]:
    """Keeps transformers' reports and progress bars off the screen."""
    verbosity = transformers_logging.get_verbosity()
    # Setting a level goes through every logger of the process, and these contexts are many and nested.
    if is_louder := verbosity < transformers_logging.ERROR:
        transformers_logging.set_verbosity_error()
    hook = transformers_logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        if is_louder:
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


@contextmanager
def without_conversion() -> Iterator[None]:
    """For a hub model without safetensors, transformers would ask a service to open a pull request that adds them."""
    before = os.environ.get(NO_CONVERSION)
    os.environ[NO_CONVERSION] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(NO_CONVERSION, None)
        else:
            os.environ[NO_CONVERSION] = before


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


@contextmanager
def remembering_files() -> Iterator[None]:
    """Within this context the hub is asked only once for each file, so a branch stands for one commit throughout."""
    token = _FOUND_FILES.set({})
    try:
        yield
    finally:
        _FOUND_FILES.reset(token)


def find_file(source: str, name: str, revision: str | None = None) -> Path | None:
    """Return the path of a checkpoint's file, which is downloaded if `source` is a hub id."""
    known, key = _FOUND_FILES.get({}), (source, name, revision)
    if key not in known:
        try:
            with quietly():
                found = cached_file(source, name, revision=revision)
        except (OSError, ValueError):
            found = None
        known[key] = None if found is None else Path(found)
    return known[key]


def has_file(source: str, name: str, revision: str | None = None) -> bool:
    return find_file(source, name, revision) is not None


def hub_commit(source: str, revision: str | None) -> str | None:
    """Return the commit that a hub model's `revision` stands for now. A folder has none."""
    if Path(source).is_dir():
        return None
    found = find_file(source, CONFIG, revision) or find_file(source, ADAPTER_CONFIG, revision)
    return extract_commit_hash(str(found), None) if found else None


def require_checkpoint(source: str, revision: str | None = None) -> str | None:
    """Refuse a source that is neither a whole model nor a whole adapter, and say what it is.

    Return its commit on the hub. Every file is read from that commit, since a branch may move in the meantime.
    """
    folder = Path(source)
    if not folder.is_dir() and (folder.exists() or source.startswith((".", "/", "~"))):
        problem = "is a file" if folder.exists() else "no such folder"
        raise InputError(f"{source}: {problem}.\nName a checkpoint's folder, or a model on the hub.")
    if folder.is_dir() and revision is not None:
        raise InputError(f"--revision is for a model on the hub, and {source} is a folder.\nLeave it out.")
    commit = hub_commit(source, revision)
    if not folder.is_dir() and commit is None:
        at = "" if revision is None else f" at --revision {quoted(revision)}"
        raise InputError(
            f"{source}: is no folder here, and as a hub id it cannot be loaded: no {CONFIG} was found{at}.\n"
            f"{CHECK_THE_ID}"
        )
    if has_file(source, ADAPTER_CONFIG, commit):
        return commit
    is_model = has_file(source, CONFIG, commit)
    if weights := next((name for name in ADAPTER_WEIGHTS if has_file(source, name, commit)), None):
        if_merged = f"\nIf the adapter is merged into the other weights already, move {weights} out of the folder."
        raise InputError(
            f"{source}: has an adapter's weights ({weights}), but no {ADAPTER_CONFIG} to apply them with.\n"
            f"Save the adapter again: model.save_pretrained({source!r}){if_merged if is_model else ''}"
        )
    if is_model:
        return commit
    if (folder / MANIFEST).is_file():
        raise InputError(
            f"{source}: is a bundle already.\nScore with it: spscore score FILE --model {shlex.quote(source)}"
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


def is_optimum_folder(source: str) -> bool:
    """Where PyTorch weights lie beside the graph they are preferred, since they allow dropout."""
    folder = Path(source)
    weights = [*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")]
    return (folder / OPTIMUM_GRAPH).is_file() and not weights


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


def is_custom_class(name: str) -> bool:
    """Return whether a class is the user's, whose code may do anything with the weights or the text."""
    return bool(name) and name.casefold() not in _transformers_classes()


@cache
def _transformers_classes() -> frozenset[str]:
    """The names are in lower case, since some were once spelt otherwise, as LLaMAForCausalLM was."""
    # dir() takes half a second on this module, and hasattr() would import the class.
    return frozenset(name.casefold() for name in vars(transformers)["__all__"])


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
