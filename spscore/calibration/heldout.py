"""Held-out rows, which may be files still to score or dumps already made."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import pyarrow as pa

from spscore.arguments import each
from spscore.calibration.dumps import as_dump, require_labelled
from spscore.calibration.in_run import recording_for
from spscore.calibration.recorded import require_passes, require_states
from spscore.data.dataset import Dataset
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError
from spscore.estimators.protocol import Estimator
from spscore.metrics.result import Result
from spscore.scoring.scorer import Scorer
from spscore.store.dump import Dump
from spscore.store.journal import Journal
from spscore.tasks.guess import open_any_table

log = logging.getLogger(__name__)


def open_heldout(data: object, options: ReadOptions, resources: ExitStack) -> list[Table | Dump]:
    sources = each(data, Result)
    return [
        open_any_table(source, options, resources) if dump is None else replace(dump, table=dump.table[: options.limit])
        for source, dump in zip(sources, map(as_dump, sources), strict=True)
    ]


def read_heldout(
    scorer: Scorer, opened: Sequence[Table | Dump], options: ReadOptions, labelled: bool = True
) -> list[Dataset | Dump]:
    """Checks every part, and runs none."""
    parts = [part if isinstance(part, Dump) else scorer.check(part, options) for part in opened]
    for part in parts if labelled else ():
        if isinstance(part, Dump):
            require_labelled(part)
        elif not part.labelled_groups:
            raise InputError(f"{part.name}: has no labels, and held-out rows need them.")
    return parts


def run_heldout(
    scorer: Scorer,
    parts: Sequence[Dataset | Dump],
    estimators: Sequence[Estimator],
    journal: Journal,
    texts: bool = False,
) -> Dump:
    """All the parts as one dump, under the runner's conditions."""
    recording = replace(recording_for(estimators, scorer), texts=texts)
    passes = recording.passes
    for dump in (part for part in parts if isinstance(part, Dump)):
        made, now = (c.for_method(passes > 0) for c in (dump.provenance.conditions, scorer.conditions))
        if differences := made.differences(now):
            raise InputError(f"{dump.name}: was scored with {differences}.\nName the file itself, not its dump.")
        require_passes(dump, passes, "calibration")
        require_states(dump, estimators)
        if recording.states and not dump.has("hidden"):
            log.info("%s: has no hidden states, so auto goes without. Name the file itself to use them", dump.name)
    dumps = [part if isinstance(part, Dump) else scorer.score(part, recording, journal).whole() for part in parts]
    return join_dumps([replace(d, provenance=replace(d.provenance, conditions=scorer.conditions)) for d in dumps])


def join_dumps(dumps: Sequence[Dump]) -> Dump:
    first = dumps[0]
    for dump in dumps:
        dump.column("content_hash")
        if differences := dump.provenance.conditions.differences(first.provenance.conditions):
            raise InputError(f"{dump.name}: does not go with {first.name}: it was scored with {differences}.")
        if dump.provenance.folded != first.provenance.folded:
            raise InputError(f"{dump.name}: does not go with {first.name}: only one has two-way labels.")
    shared = [name for name in first.table.column_names if all(dump.has(name) for dump in dumps)]
    table = pa.concat_tables([dump.table.select(shared) for dump in dumps], promote_options="permissive")
    run = replace(first.provenance, passes=min(dump.provenance.passes for dump in dumps))
    return Dump(" + ".join(dump.name for dump in dumps), table, run)
