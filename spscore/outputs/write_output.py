"""Writing a run's output file a block at a time, and summarising it."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spscore.data.dataset import Dataset
from spscore.data.table import Table
from spscore.errors import InputError
from spscore.estimators.catalog import probability_methods
from spscore.garbage import collection_paused
from spscore.metrics.measures import MeasureOptions
from spscore.outputs.arrangement import RUNNER_UP, sorted_by, with_runners_up
from spscore.outputs.paths import SHEET, WRITERS
from spscore.outputs.review_sheet import (
    dataset_columns,
    dump_columns,
    require_sheet_room,
    with_table_columns,
    write_review_sheet,
)
from spscore.render.result import Result, summarise
from spscore.store.dump import CONFIDENCE, P_CORRECT, PART, PLACE, STAGE, Dump
from spscore.store.dump_file import DumpFile, write_parquet
from spscore.store.dump_stream import DumpStream
from spscore.tasks.catalog import task_named
from spscore.tasks.protocol import Task

MEMORY_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Presentation:
    """How the rows of an output are arranged, and how many of a sheet's are audited."""

    minimal: bool = False
    sort: str | None = None
    top: int | None = None
    audit: int | None = None
    seed: int = 0

    def require_sheet(self, paths: Sequence[Path | None]) -> None:
        if self.audit and not all(map(is_sheet, paths)):
            raise InputError(f"--audit marks rows in a review sheet, so it needs --out FILE{SHEET}.")

    def require_decisions(self, name: object, has_threshold: bool) -> None:
        if self.audit and not has_threshold:
            raise InputError(
                f"{name}: has no threshold, so no row is answered for --audit to draw.\n"
                "Set one with `spscore calibrate`. `spscore sample` draws random rows without one."
            )

    def require_fit(self, task: Task) -> None:
        if self.top and not task.output.has_runners_up:
            raise InputError(f"--top does not apply to {task.name}, whose predictions have too many rivals to list.")


def is_sheet(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == SHEET


def require_room(path: Path | None, dataset: Dataset) -> None:
    """Refuse a file that is too large for its output before the model runs."""
    if path and is_sheet(path):
        require_sheet_room(path, dataset.rows, len(dataset.kept))


def finish(
    dump: DumpStream, dataset: Dataset, path: Path | None, measuring: MeasureOptions, shape: Presentation
) -> Result:
    dump = replace(dump, provenance=replace(dump.provenance, auc_rule=measuring.auc_rule, loss=measuring.loss))
    first = next(dump.blocks())
    method = first.leading_method(first.methods[::-1])
    dump, runners_up = _arranged(dump, shape, method)
    shown: Callable[[Dump], Dump] = partial(_minimal, runners_up=runners_up) if shape.minimal else lambda block: block
    stored = _spooled(dump, path)
    if path and is_sheet(path):
        write_review_sheet(path, stored.stream(), dataset_columns(dataset), method, runners_up, shape.audit, shape.seed)
    elif path and path.suffix.lower() == ".parquet" and not shape.minimal:
        stored.copy_to(path)
    elif path:
        WRITERS[path.suffix.lower()](path, stored.stream().map(shown))
    measured = stored.to_measure()
    result = summarise(measured, measuring, probability_methods(measured), whole=lambda: shown(stored.read()))
    return replace(result, out=str(path) if path else None)


@collection_paused()
def write_measured(dump: Dump, table: Table | None, path: Path, shape: Presentation, typed: Sequence[str]) -> None:
    """Write the rows that `eval` measured.

    `table` is the table of scores that they were read from, if any, and `typed` the methods that the user named.
    """
    shape.require_fit(task_named(dump.provenance.task))
    shape.require_decisions(dump.name, dump.has("abstain"))
    if shape.top and (table or dump.provenance.has_two_models) and not dump.has("logits"):
        raise InputError(f"{dump.name}: has no probabilities or logits for the classes, so --top has no runners-up.")
    dump = dump.without(*_runners_up_in(dump)) if shape.top else dump
    # The last method that was named leads. The order of a table's own columns means nothing.
    named = [name for name in dump.methods if typed or name in dump.provenance.origins]
    method = dump.leading_method([*named[::-1], "confidence"])
    if is_sheet(path):
        own = dump_columns(dump)
        # The parts of --unit are not the table's rows.
        if table and not dump.provenance.conditions.unit:
            dump, own = with_table_columns(dump, table)
        rows, runners_up = _arranged(DumpStream.of(dump), shape, method)
        write_review_sheet(path, rows, own, method, runners_up or _runners_up_in(dump), shape.audit, shape.seed)
    else:
        dump = dump if path.suffix.lower() == ".parquet" else dump.without("hidden")
        rows, _ = _arranged(DumpStream.of(dump), shape, method)
        WRITERS[path.suffix.lower()](path, rows)


def _runners_up_in(dump: Dump) -> list[str]:
    return [name for name in dump.table.column_names if name.startswith(RUNNER_UP) and name not in dump.provenance.kept]


def _arranged(dump: DumpStream, shape: Presentation, method: str) -> tuple[DumpStream, list[str]]:
    """Return the rows in their order with any runners-up, and the names of the runners-up's columns."""
    runners_up: list[str] = []
    if shape.top:
        dump, runners_up = with_runners_up(dump, task_named(dump.provenance.task), shape.top)
    return sorted_by(dump, CONFIDENCE + method) if shape.sort and dump.rows else dump, runners_up


def _spooled(dump: DumpStream, path: Path | None) -> DumpFile:
    """Write a temporary copy with every column for the result to read, whatever later happens to the output."""
    file = tempfile.SpooledTemporaryFile(MEMORY_BYTES, dir=str(path.parent) if path else None)  # noqa: SIM115
    try:
        write_parquet(file, dump)
    except OSError as error:
        raise InputError(f"{path or 'the temporary folder'}: cannot be written: {error.strerror or error}.") from error
    return DumpFile(dump.name, file)


def _minimal(dump: Dump, runners_up: Sequence[str]) -> Dump:
    confidences = [CONFIDENCE + method for method in dump.methods]
    added = [P_CORRECT] if dump.provenance.p_correct else []
    added += [STAGE] if dump.provenance.cascade else []
    # An entity or a label is of no use without its place.
    shown = ["id", PART, *PLACE] if dump.provenance.conditions.unit else ["id", "entities"]
    shown = [name for name in shown if name not in dump.provenance.kept]
    return dump.select([*shown, "prediction", *dump.provenance.kept, *confidences, "abstain", *added, *runners_up])
