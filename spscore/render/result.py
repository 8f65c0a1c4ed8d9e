"""`Result`, which `score` and `eval` return: a dump's figures, with its rows and the means to show them."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from spscore.data.dataset import Dataset
from spscore.data.kept import restore_types
from spscore.errors import InputError, listed, quoted
from spscore.metrics.curve import Ranking
from spscore.metrics.figures import Summary, confidence_of, summary_of
from spscore.metrics.labelling import without_chosen_labels
from spscore.metrics.measures import MeasureOptions
from spscore.options.forms import Names, names
from spscore.render.document import Document, Headline
from spscore.render.opening import opening
from spscore.render.preview import Preview, preview_blocks, preview_of
from spscore.render.summary import decision_blocks, summary_blocks
from spscore.render.text import to_text
from spscore.store.dump import Dump
from spscore.store.dump_stream import DumpStream

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Summary):
    """One file's scores and measures, as `spscore.score` and `spscore.eval` return them.

    `methods` maps each method's name to its measures, as in `result.methods["maxprob"].auc`. `table` holds the rows.
    The other attributes are the JSON keys that docs/reference/commands.md lists. It prints as the command does.
    """

    _dump: Callable[[], Dump] = field(repr=False, compare=False)
    _measured: Dump = field(repr=False, compare=False)
    _preview: Callable[[], Preview] | None = field(default=None, repr=False, compare=False)
    _asked: frozenset[str] = field(default=frozenset(), repr=False, compare=False)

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
        require_methods(self._dump(), names(method))
        if not self.labelled:
            raise InputError(f"{self.source}: has no labelled rows, so there is no risk to plot.")
        from spscore.render.curves import plot_curves

        return plot_curves(self, self._dump(), names(method), ax)

    def to_text(self, *, verbose: bool = False) -> str:
        """Return what the command prints, without its next step.

        Args:
            verbose: Whether to give every measure and the signature, as `--verbose` does.

        Example:
            >>> print(result.to_text(verbose=True))
        """
        return to_text(_document(self, verbose))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        from spscore.render.html import to_html

        return to_html(_document(self, verbose=False))

    def __getstate__(self) -> dict[str, Any]:
        """Include the rows when a result is copied, or sent to another process."""
        preview = self._preview and partial(replace, self._preview())
        return vars(self) | {"_dump": partial(replace, self._dump()), "_preview": preview}

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        public = {f.name: getattr(self, f.name) for f in fields(self) if not f.name.startswith("_")}
        return dict(json.loads(json.dumps(msgspec.to_builtins(public))))


def summarise(
    dump: Dump,
    options: MeasureOptions,
    probabilities: Collection[str] = (),
    whole: Callable[[], Dump] | None = None,
    by: Sequence[str] = (),
) -> Result:
    """Measure a dump, and its slices in the columns `by`. The methods in `probabilities` also get ECE and Brier scores.

    If `dump` has only the columns needed for that, `whole` reads all of them for `Result.table`.
    """
    run = replace(dump.provenance, auc_rule=options.auc_rule, loss=options.loss)
    summary = summary_of(dump, options, probabilities, by)
    rows = cache(lambda: replace(whole() if whole else dump, provenance=run))
    return Result(**vars(summary), _dump=rows, _measured=dump)


def for_showing(result: Result, asked: frozenset[str], rows: DumpStream, dataset: Dataset | None = None) -> Result:
    """Record the keywords that the user gave, and how to preview `rows` if they have no labels.

    A `dataset` gives the texts. Its run's rows are read at once, since they are gone when the run ends.
    """
    if result.labelled:
        return replace(result, _asked=asked)
    preview = cache(lambda: preview_of(rows, _shown_method(result._measured), dataset))
    return replace(result, _asked=asked, _preview=partial(replace, preview()) if dataset else preview)


def _shown_method(dump: Dump) -> str:
    """The last method that was computed leads, as in an output's order. The order of a table's own means nothing."""
    return dump.leading_method(
        [*(name for name in dump.methods[::-1] if name in dump.provenance.origins), "confidence"]
    )


def _document(result: Result, verbose: bool) -> Document:
    measures, decisions = summary_blocks(result, result._asked, verbose), decision_blocks(result, verbose)
    if result.labelled:
        return [*opening(result, result._measured, _shown_method(result._measured)), *measures, *decisions]
    cause = "No labels stand for all these rows" if result.labelling else "These rows have no labels"
    first = [Headline(f"{cause}, so there is no error rate or AUC.")] if result.rows else []
    return [*first, *measures, *(preview_blocks(result._preview(), result.unit) if result._preview else ()), *decisions]


def has_kept_texts(result: Result) -> bool:
    return result._preview is not None and result._preview().has_kept_texts


def measured_rows(result: Result) -> Dump:
    """Return the columns that a result was measured on. Unlike `dump_of`, this reads nothing."""
    return result._measured


def dump_of(result: Result) -> Dump:
    return result._dump()


def require_methods(dump: Dump, methods: Sequence[object]) -> None:
    for method in methods:
        if method not in dump.methods:
            raise InputError(f"{dump.name}: has no method {quoted(method)}. Its methods are: {listed(dump.methods)}.")


def default_method(dump: Dump) -> str:
    """Return the dump's leading method, unless nothing but its place puts it before the others."""
    if not dump.has_clear_leader:
        raise InputError(f"{dump.name}: has several methods. Name one of: {listed(dump.methods)}.")
    return dump.leading_method()


def curve_table(dump: Dump, method: str | None) -> pa.Table:
    """The curve is that of the labelled rows. If there are none, it is that of all rows, and its risks are null."""
    if not len(dump):
        raise InputError(f"{dump.name}: has no rows, so it has no curve.")
    method = default_method(dump) if method is None else method
    require_methods(dump, [method])
    dump = without_chosen_labels(dump)
    is_labelled = dump.labelled.any()
    rows = dump.labelled if is_labelled else slice(None)
    ranking = Ranking.of(confidence_of(dump, method)[rows])
    curve = ranking.curve(dump.losses(dump.provenance.loss)[rows] if is_labelled else np.zeros(len(dump)))
    risk = curve.covered_loss / curve.covered if is_labelled else pa.nulls(len(curve.sizes), pa.float64())
    return pa.table({"threshold": ranking.thresholds, "coverage": curve.covered / curve.rows, "risk": risk})
