"""Calling transformers and PEFT so that what they print and raise reaches the user in spscore's words."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from pickle import UnpicklingError

from safetensors import SafetensorError
from transformers.utils import logging as transformers_logging

from spscore.errors import InputError, first_line

SCORE_IT_ELSEWHERE = (
    "To measure it without a bundle, run it in PyTorch, save each row's `label` and `probabilities` as JSON lines, "
    "and run: spscore eval FILE"
)
"""The way forward for any model that cannot be exported."""
COPY_IT_AGAIN = "Download it again, or save it again with `save_pretrained`. In a git clone, run `git lfs pull`."
_LIBRARY_ADVICE = re.compile(r"(?<=[.!]) (Please|Make sure|Try|Consider|You (can|need|may|should)|If you|See)\b.*")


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
