"""The keyword arguments that several verbs share: how a file is read, and how the model is run."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ParamSpec, TypedDict, TypeVar, get_args

import msgspec
import numpy as np

from spscore.arguments import Gold, Names, Pairs, each, names, pairs
from spscore.data.options import ReadOptions
from spscore.engine.devices import PRECISIONS, require_device
from spscore.errors import InputError, require_at_least, require_choice, storable
from spscore.store.variant import OWN_TASK, Variant
from spscore.tasks.probabilities import PREDICT

MAX_SAMPLES = 1000

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class FileOptions(TypedDict, total=False):
    """The keywords for reading a file's texts. None means that a keyword was not given."""

    columns: Pairs | None
    encoding: str | None
    quoting: str | None
    sheet: str | None
    skip_bad_rows: bool | None


class TableOptions(FileOptions, total=False):
    """The keywords for reading a file's texts and labels."""

    label_map: Pairs | None
    out_of_scope: Names | None


class Options(TableOptions, total=False):
    """The keywords for reading a file and running the model on it."""

    limit: int | None
    task: str | None
    labels: Names | None
    prompt: str | None
    chat: bool | None
    stop: Names | None
    max_new_tokens: int | None
    unit: str | None
    device: str | None
    precision: str | None
    samples: int | None
    seed: int | None
    predict: str | None
    max_length: int | None
    threads: int | None
    batch_tokens: int | None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    device: str = "auto"
    precision: str = "fp32"
    samples: int = 30
    seed: int = 0
    predict: str = "plain"
    max_length: int | None = None
    threads: int | None = None
    batch_tokens: int | None = None
    task: str | None = None
    labels: tuple[str, ...] = ()
    prompt: str | None = None
    unit: str | None = None
    chat: bool | None = None
    stop: tuple[str, ...] = ()
    max_new_tokens: int | None = None

    @property
    def variant(self) -> Variant:
        """What was asked for. `resolve_variant` checks it against a model, and fills in the defaults."""
        return Variant(**{name: getattr(self, name) for name in vars(OWN_TASK)})

    def __post_init__(self) -> None:
        require_choice("--precision", self.precision, PRECISIONS)
        require_device(self.device, self.precision)
        require_choice("--predict", self.predict, PREDICT)
        require_at_least("--threads", self.threads, 1)
        require_at_least("--batch-tokens", self.batch_tokens, 1)
        if not 1 <= self.samples <= MAX_SAMPLES:
            raise InputError(f"--samples must be from 1 to {MAX_SAMPLES:,}, not {self.samples}.")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"--seed must be from 0 to 2**63 - 1, not {self.seed}.")


def with_shared_options(verb: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Spell out a verb's `**options: Unpack[…]` in its signature, which `help` shows and each call is checked by."""
    signature = inspect.signature(verb)
    *named, packed = signature.parameters.values()
    shared = get_args(packed.annotation)[0].__annotations__
    spelled = [inspect.Parameter(name, packed.KEYWORD_ONLY, default=None, annotation=shared[name]) for name in shared]
    signature = signature.replace(parameters=[*named, *spelled])

    @functools.wraps(verb)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        signature.bind(*arguments, **keywords)
        return verb(*arguments, **keywords)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked


def split_options(options: Mapping[str, Any], keep: Names | None = None) -> tuple[ReadOptions, RunOptions]:
    """Check the shared keywords' values, and fill in the defaults of those that were not given."""
    given = {name: _plain(value) for name, value in options.items() if value is not None} | {
        "columns": pairs("--columns", options.get("columns"), "text=Body,label=Tag"),
        "label_map": pairs("--label-map", options.get("label_map"), "0=entailment,1=neutral"),
        "out_of_scope": names(options.get("out_of_scope")),
        "labels": names(options.get("labels")),
        "keep": names(keep),
    }
    # A stop string may hold commas, or be nothing but spaces.
    if isinstance(given.get("stop"), str):
        given["stop"] = [given["stop"]]
    if type(given.get("skip_bad_rows")) is int:
        given["skip_bad_rows"] = bool(given["skip_bad_rows"])
    try:
        return msgspec.convert(given, ReadOptions), msgspec.convert(given, RunOptions)
    except msgspec.ValidationError as error:
        problem, name = re.split(r" - at `\$\.", str(error).removesuffix("`"))
        raise InputError(f"--{name.replace('_', '-')}: {problem.replace(' | null', '').lower()}.") from None


def table_options(options: Mapping[str, Any], gold: Gold | None = None) -> ReadOptions:
    return with_gold(split_options(options)[0], gold)


def with_gold(reading: ReadOptions, gold: Gold | None) -> ReadOptions:
    # Each log is joined on its own, so rows that can be read only once are kept.
    gold = list(gold) if isinstance(gold, Iterator) else gold
    return reading if gold is None else replace(reading, gold=tuple(each(gold)))


def _plain(value: object) -> object:
    """Convert a NumPy scalar to the Python value that msgspec expects."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def as_flags(reading: ReadOptions, running: RunOptions) -> tuple[str, ...]:
    """Return the flags that a user would type for the options that affect a dump and are not at their defaults."""
    flags = running.variant.flags
    defaults = asdict(ReadOptions()) | asdict(RunOptions())
    for name, value in (asdict(reading) | asdict(running)).items():
        if value == defaults[name] or name in (
            "device",
            "threads",
            "batch_tokens",
            "for_sheet",
            *vars(running.variant),
        ):
            continue
        flag = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            flags += [f"{flag}={key}={item}" for key, item in value.items()]
        elif isinstance(value, tuple):
            flags += [f"{flag}={item}" for item in value]
        else:
            flags.append(flag if value is True else f"{flag}={value}")
    return tuple(map(storable, flags))
