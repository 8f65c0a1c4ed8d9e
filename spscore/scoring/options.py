"""The keyword arguments that the verbs share."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, TypedDict, cast

from spscore.arguments import Names, Pairs, names, pairs
from spscore.data.options import ReadOptions
from spscore.errors import InputError, require_at_least, require_choice, storable
from spscore.tasks.probabilities import PREDICT

MOST_SAMPLES = 1000


class TableOptions(TypedDict, total=False):
    """Each is the command-line flag of the same name."""

    columns: Pairs
    label_map: Pairs
    out_of_scope: Names
    encoding: str
    quoting: str
    sheet: str | None
    skip_bad_rows: bool


class Options(TableOptions, total=False):
    limit: int | None
    device: str
    precision: str
    samples: int
    seed: int
    predict: str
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

    def __post_init__(self) -> None:
        require_choice("--precision", self.precision, ("fp32", "int8", "fp16"))
        if (self.precision, self.device) == ("int8", "cuda"):
            raise InputError("--precision int8 is for a CPU.\nOn CUDA, use fp16.")
        require_choice("--predict", self.predict, PREDICT)
        require_at_least("--threads", self.threads, 1)
        require_at_least("--batch-tokens", self.batch_tokens, 1)
        if not 1 <= self.samples <= MOST_SAMPLES:
            raise InputError(f"--samples must be from 1 to {MOST_SAMPLES:,}, not {self.samples}.")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"--seed must be from 0 to 2**63 - 1, not {self.seed}.")

    @property
    def wanted_device(self) -> str:
        return "cpu" if (self.precision, self.device) == ("int8", "auto") else self.device


def split_options(options: Options, keep: Names | None = None) -> tuple[ReadOptions, RunOptions]:
    _refuse_others(options, Options)
    reading: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name in reading.keys() & {"limit", "samples", "seed", "max_length", "threads", "batch_tokens"}:
        reading[name] = operator.index(reading[name])
    running = {f.name: reading.pop(f.name) for f in fields(RunOptions) if f.name in reading}
    reading |= {
        "columns": pairs("--columns", options.get("columns"), "text=Body,label=Tag"),
        "label_map": pairs("--label-map", options.get("label_map"), "0=entailment,1=neutral"),
        "out_of_scope": names(options.get("out_of_scope")),
        "keep": names(keep),
    }
    return ReadOptions(**reading), RunOptions(**running)


def table_options(options: TableOptions) -> ReadOptions:
    _refuse_others(options, TableOptions)
    return split_options(cast(Options, options))[0]


def _refuse_others(options: Mapping[str, object], known: type) -> None:
    if unknown := sorted(options.keys() - known.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")


def as_flags(reading: ReadOptions, running: RunOptions) -> tuple[str, ...]:
    """The options that bear on a dump's content and are not at their defaults, as a user would type them."""
    flags = []
    defaults = vars(ReadOptions()) | vars(RunOptions())
    for name, value in (vars(reading) | vars(running)).items():
        if value == defaults[name] or name in ("device", "threads", "batch_tokens"):
            continue
        flag = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            flags += [f"{flag}={key}={item}" for key, item in value.items()]
        elif isinstance(value, tuple):
            flags += [f"{flag}={item}" for item in value]
        else:
            flags.append(flag if value is True else f"{flag}={value}")
    return tuple(map(storable, flags))
