"""What `score` and `eval` return. The field names are the keys of their JSON."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from spscore.metrics.intervals import Interval
from spscore.store.dump import Dump


@dataclass(frozen=True)
class WorkingPoint:
    """A risk and a coverage, of which one was given. The interval is the other's."""

    risk: float
    coverage: float
    interval: Interval | None


@dataclass(frozen=True)
class Difference:
    """A method's AUC less MaxProb's on the same rows. Below zero is better."""

    auc: float
    interval: Interval | None
    se: float | None

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return ""
        if self.interval[0] <= 0 <= self.interval[1]:
            return "within noise"
        return "better" if self.auc < 0 else "worse"


@dataclass(frozen=True, kw_only=True)
class MethodResult:
    """The measures are None where there are no labels, or where they are undefined."""

    auc: float | None = None
    auc_interval: Interval | None = None
    auc_se: float | None = None
    vs_maxprob: Difference | None = None
    normalised_auc: float | None = None
    normalised_auc_interval: Interval | None = None
    augrc: float | None = None
    augrc_interval: Interval | None = None
    auroc: float | None = None
    auroc_interval: Interval | None = None
    coverage_at_risk: tuple[WorkingPoint, ...] = ()
    risk_at_coverage: tuple[WorkingPoint, ...] = ()
    fit: str | None = None
    fitted_on: int = 0
    """How many of these very rows its calibrator saw."""


@dataclass(frozen=True, kw_only=True)
class Answered:
    """The rows that were not abstained on, and the threshold that decided it."""

    rows: int
    coverage: float
    risk: float | None
    method: str | None = None
    threshold: float | None = None
    drifted: bool | None = None


@dataclass(frozen=True)
class Part:
    """The measures of some of the labelled rows."""

    rows: int
    accuracy: float
    f1: float | None
    auc: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Result:
    """One file's scores and measures."""

    source: str
    rows: int
    labelled: int
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    f1: float | None = None
    loss: str
    oracle_auc: float | None = None
    oracle_auc_interval: Interval | None = None
    methods: dict[str, MethodResult]
    answerable: Part | None = None
    unanswerable: Part | None = None
    answered: Answered | None
    intervals: str | None = None
    groups: int | None = None
    truncated: int | None
    skipped: int
    skipped_lines: tuple[int, ...]
    device: str
    out: str | None = None
    signature: str
    _dump: Callable[[], Dump] = field(repr=False, compare=False)

    @property
    def table(self) -> pa.Table:
        """The dump's rows, which are read into memory when they are first asked for."""
        return self._dump().table

    def __getstate__(self) -> dict[str, Any]:
        """A result that is copied, or sent to another process, takes its rows along."""
        return vars(self) | {"_dump": partial(replace, self._dump())}

    def to_dict(self) -> dict[str, Any]:
        """What --json prints."""
        public = {f.name: getattr(self, f.name) for f in fields(self) if not f.name.startswith("_")}
        return dict(json.loads(json.dumps(msgspec.to_builtins(public))))


def dump_of(result: Result) -> Dump:
    return result._dump()
