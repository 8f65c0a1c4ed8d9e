"""What `score` and `eval` return. The field names are the keys of their JSON."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa

from spscore.data.kept import restore_types
from spscore.metrics.intervals import Interval
from spscore.options.forms import Names, names
from spscore.store.dump import Dump

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class WorkingPoint:
    """A risk and a coverage. The user chose one of them, and the interval belongs to the other."""

    risk: float
    coverage: float
    interval: Interval | None
    threshold: float | None = None
    """The lowest confidence that is answered there. It is None if no row is."""


@dataclass(frozen=True)
class Difference:
    """A method's AUC minus MaxProb's on the same rows. A negative difference is better."""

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
    """One method's measures. A measure is None if there are no labels, or if it is undefined."""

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
    ece: float | None = None
    brier: float | None = None
    """Both are None unless the confidence is a probability."""
    coverage_at_risk: tuple[WorkingPoint, ...] = ()
    risk_at_coverage: tuple[WorkingPoint, ...] = ()
    fit: str | None = None
    fitted_on: int = 0
    """The number of the scored rows that the method's calibrator was fitted on."""


@dataclass(frozen=True, kw_only=True)
class Probabilities:
    """The measures of `p_correct`, and the method that it was mapped from."""

    method: str
    fitted_on: int
    ece: float | None = None
    brier: float | None = None


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The rows that have one value in a column. The measures from `threshold` on need an `abstain` column."""

    column: str
    value: str
    rows: int
    labelled: int
    accuracy: float | None
    accuracy_interval: Interval | None
    threshold: float | None = None
    answered: int | None = None
    coverage: float | None = None
    coverage_interval: Interval | None = None
    risk: float | None = None
    risk_interval: Interval | None = None
    target_broken: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Answered:
    """The rows that were answered, and the threshold that chose them."""

    rows: int
    coverage: float
    coverage_interval: Interval | None = None
    risk: float | None
    risk_interval: Interval | None = None
    method: str | None = None
    threshold: float | None = None
    drifted: bool | None = None
    """None if the threshold is not spscore's, or if there were too few rows to tell."""
    heldout_coverage: float | None = None
    """The share of the held-out rows that the threshold answered."""
    target_risk: float | None = None
    target_coverage: float | None = None
    target_broken: bool | None = None
    """Whether the error rate is above `target_risk` beyond noise, overall or in a group. None if it is not known."""
    cost: float | None = None
    """The cost per labelled row, if the threshold was chosen by cost."""
    per: str | None = None
    per_group: tuple[Slice, ...] = ()


@dataclass(frozen=True)
class Part:
    """The measures of some of the labelled rows."""

    rows: int
    accuracy: float
    f1: float | None
    auc: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Result:
    """One file's scores and measures, as `spscore.score` and `spscore.eval` return them.

    `methods` maps each method's name to its measures, as in `result.methods["maxprob"].auc`. `table` holds the rows.
    The other attributes are the JSON keys that docs/commands.md lists.
    """

    source: str
    rows: int
    labelled: int
    unit: str = "row"
    examples: int | None = None
    """With another unit than "row", the number of examples that the rows are parts of."""
    gold: int | None = None
    missed: int | None = None
    """With the unit "entity", the number of gold entities, and of those that were never predicted and have no row."""
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    f1: float | None = None
    answer_rule: str | None = None
    by_squad: dict[str, float] | None = None
    loss: str
    oracle_auc: float | None = None
    oracle_auc_interval: Interval | None = None
    methods: dict[str, MethodResult]
    answerable: Part | None = None
    unanswerable: Part | None = None
    answered: Answered | None
    slices: tuple[Slice, ...] = ()
    p_correct: Probabilities | None = None
    intervals: str | None = None
    groups: int | None = None
    truncated: int | None
    skipped: int
    skipped_lines: tuple[int, ...]
    left_out: dict[str, tuple[str, ...]] = field(default_factory=dict)
    device: str
    out: str | None = None
    signature: str
    _dump: Callable[[], Dump] = field(repr=False, compare=False)

    @property
    def table(self) -> pa.Table:
        """The dump's rows, which are read into memory when they are first asked for.

        A kept column of numbers, booleans or dates has the type that it had in the input.
        """
        dump = self._dump()
        return restore_types(dump.table, dump.provenance.kept_types)

    def curve(self, method: str | None = None) -> pa.Table:
        """Return a method's risk-coverage curve, with a row for each distinct confidence, the highest first.

        Args:
            method: One of `methods`. The default is the deployed method, or else the only one, or else MaxProb.

        Returns:
            An Arrow table. `coverage` is the share of the labelled rows whose confidence is at least `threshold`, and
            `risk` is their mean loss. Without labels, `coverage` is a share of all rows, and `risk` is null.

        Example:
            >>> result.curve("maxprob").to_pandas().query("risk <= 0.02").tail(1)
        """
        from spscore.metrics.curve_table import curve_table

        return curve_table(self._dump(), method)

    def plot(self, method: Names | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the risk-coverage curves. The threshold and its target are marked, if there are any.

        Args:
            method: The methods to draw, as a list or as "a,b". The default is all of them.
            ax: The matplotlib axes to draw on. By default, a new pyplot figure is made.

        Returns:
            The axes.

        Example:
            >>> result.plot().figure.savefig("curves.png")
        """
        from spscore.metrics.curve_plot import plot_result

        return plot_result(self, names(method), ax)

    def _repr_html_(self) -> str:
        from spscore.metrics.result_html import result_html

        return result_html(self)

    def __getstate__(self) -> dict[str, Any]:
        """Include the rows when a result is copied, or sent to another process."""
        return vars(self) | {"_dump": partial(replace, self._dump())}

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        public = {f.name: getattr(self, f.name) for f in fields(self) if not f.name.startswith("_")}
        return dict(json.loads(json.dumps(msgspec.to_builtins(public))))


def is_flattered(fitted_on: int, rows: int) -> bool:
    """Return whether a calibrator was fitted on more of a set's rows than a few stray duplicates."""
    return fitted_on > 0.01 * rows


def dump_of(result: Result) -> Dump:
    return result._dump()
