"""A run's options, and the flags that would repeat the run."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass

from spscore.data.options import ReadOptions
from spscore.engine.devices import require_device
from spscore.errors import storable
from spscore.options.declaration import Options, flag_of
from spscore.options.forms import names
from spscore.options.groups import RunningOptions, TaskOptions
from spscore.store.conditions import OWN_TASK, Variant

_NOT_REPEATED = ("device", "threads", "batch_tokens", "for_sheet", *vars(OWN_TASK))
"""These do not affect a dump, or are among the variant's flags."""


@dataclass(frozen=True, kw_only=True)
class RunOptions(TaskOptions, RunningOptions):
    """The options for running a model, each in the one form that a run takes."""

    labels: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_device(self.device, self.precision)

    @classmethod
    def of(cls, options: Options, earlier: Mapping[str, object] = {}) -> "RunOptions":
        """Take those of a command's options that say how to run. The `earlier` settings replace the defaults."""
        values = options.values_for(cls)
        values.update((name, value) for name, value in earlier.items() if name not in options.given)
        values["labels"], values["stop"] = names(values.get("labels")), values.get("stop") or ()
        return cls(**values)

    @property
    def variant(self) -> Variant:
        """What was asked for. `resolve_variant` checks it against a model, and fills in the defaults."""
        return Variant(**{name: getattr(self, name) for name in vars(OWN_TASK)})


def as_flags(reading: ReadOptions, running: RunOptions) -> tuple[str, ...]:
    """Return the flags that a user would type for the options that affect a dump and are not at their defaults."""
    flags = running.variant.flags
    for options, defaults in ((reading, ReadOptions()), (running, RunOptions(precision="fp32"))):
        keywords = [*inspect.get_annotations(type(options)), *(one.name for one in options.declared())]
        for name in (name for name in keywords if name not in _NOT_REPEATED):
            flag, value = flag_of(name), getattr(options, name)
            if value == getattr(defaults, name):
                continue
            if isinstance(value, Mapping):
                flags += [f"{flag}={key}={item}" for key, item in value.items()]
            elif isinstance(value, tuple):
                flags += [f"{flag}={item}" for item in value]
            else:
                flags.append(flag if value is True else f"{flag}={value}")
    return tuple(map(storable, flags))
