"""Held-out rows, which may be files still to score or dumps already made."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from spscore.data.dataset import Dataset
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.metrics.result import Result, dump_of
from spscore.store.dump import Dump, is_dump, read_dump
from spscore.workflows.arguments import PathLike, each, is_path
from spscore.workflows.confidence import require_passes
from spscore.workflows.runner import Runner

_FITTED_FROM = ("correct", "logits", "text_lengths", "content_hash", "group_hash")


def open_dump(source: PathLike | Result) -> Dump:
    if isinstance(source, Result):
        return dump_of(source)
    if not is_path(source):
        raise InputError(f"expected a dump's path or a result of `score`, not a {type(source).__name__}.")
    return read_dump(Path(source))


def read_heldout(runner: Runner, data: object, options: ReadOptions, resources: ExitStack) -> list[Dataset | Dump]:
    """Checks every part, and runs none."""
    parts: list[Dataset | Dump] = []
    for source in each(data, Result):
        part: Dataset | Dump
        if isinstance(source, Result) or (is_path(source) and is_dump(Path(source))):
            part = open_dump(source)
            part = replace(part, table=part.table.slice(0, options.limit))
            part.column("correct")
            labelled = int(part.labelled.sum())
        else:
            part = runner.read(source, options, resources)
            labelled = part.labelled
        if not labelled:
            raise InputError(f"{part.name}: has no labels, and held-out rows need them.")
        parts.append(part)
    return parts


def run_heldout(runner: Runner, parts: Sequence[Dataset | Dump], passes: int) -> Dump:
    """All the parts as one dump, under the runner's conditions."""
    for dump in (part for part in parts if isinstance(part, Dump)):
        made, now = (c.for_method(passes > 0) for c in (dump.provenance.conditions, runner.conditions))
        if differences := made.differences(now):
            raise InputError(f"{dump.name}: was scored with {differences}.\nName the file itself, not its dump.")
        require_passes(dump, passes, "calibration")
    dumps = [part if isinstance(part, Dump) else runner.run(part, passes) for part in parts]
    joined = join_dumps(dumps)
    return replace(joined, provenance=replace(joined.provenance, conditions=runner.conditions))


def join_dumps(dumps: Sequence[Dump]) -> Dump:
    if len({dump.provenance.folded for dump in dumps}) > 1:
        raise InputError("some of the held-out files have two-way labels and some three-way.\nUse one kind.")
    for dump in dumps:
        for name in _FITTED_FROM:
            dump.column(name)
    shared = [name for name in dumps[0].table.column_names if all(dump.has(name) for dump in dumps)]
    table = pa.concat_tables([dump.table.select(shared) for dump in dumps], promote_options="permissive")
    run = replace(dumps[0].provenance, passes=min(dump.provenance.passes for dump in dumps))
    return Dump(" + ".join(dump.name for dump in dumps), table, run)
