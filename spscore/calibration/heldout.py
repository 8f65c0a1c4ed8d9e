"""Held-out rows, which may be files that are still to be scored or dumps that are already made."""

import logging
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace

import pyarrow as pa

from spscore.arguments import each
from spscore.calibration.dumps import as_dump, require_labelled
from spscore.calibration.estimate import require_passes, require_signals
from spscore.calibration.in_run import recording_for
from spscore.data.dataset import Dataset
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed
from spscore.estimators.protocol import Estimator
from spscore.external.identity import told_apart
from spscore.render.result import Result
from spscore.scoring.scorer import Scorer
from spscore.store.conditions import Conditions
from spscore.store.dump import Dump
from spscore.store.journal import Journal
from spscore.tasks.guess import open_any_table
from spscore.tasks.units import ROW, in_unit

log = logging.getLogger(__name__)


def require_use_for_heldout(fitted: Collection[Estimator]) -> None:
    if not fitted:
        raise InputError("--heldout is for fitted methods, and none was asked for.\nAdd one, such as --method calib_c.")


def open_heldout(data: object, options: ReadOptions, resources: ExitStack) -> list[Table | Dump]:
    sources = each(data, Result)
    return [
        open_any_table(source, options, resources) if dump is None else replace(dump, table=dump.table[: options.limit])
        for source, dump in zip(sources, map(as_dump, sources), strict=True)
    ]


def read_heldout(
    scorer: Scorer, opened: Sequence[Table | Dump], options: ReadOptions, methods: Sequence[Estimator], labelled: bool
) -> list[Dataset | Dump]:
    """Check every part, without running the model. With `labelled`, each part must have labels."""
    unit = scorer.conditions.unit or ROW
    parts = [in_unit(part, unit) if isinstance(part, Dump) else scorer.check(part, options) for part in opened]
    text_readers = listed(estimator.name for estimator in methods if estimator.reads_texts)
    for part in parts:
        if isinstance(part, Dump) and text_readers:
            raise InputError(
                f"{part.name}: {text_readers} reads the texts, which a dump does not hold.\nName the file."
            )
        if isinstance(part, Dump) and labelled:
            require_labelled(part)
        elif isinstance(part, Dataset) and labelled and not part.labelled_groups:
            raise InputError(f"{part.name}: has no labels, and held-out rows need them.")
    return parts


def score_heldout(
    scorer: Scorer, parts: Sequence[Dataset | Dump], estimators: Sequence[Estimator], journal: Journal
) -> Dump:
    """Return all the parts as one dump, under the scorer's conditions."""
    recording = recording_for(estimators, scorer)
    for dump in (part for part in parts if isinstance(part, Dump)):
        made, now = (c.for_method(recording.is_random) for c in (dump.provenance.conditions, scorer.conditions))
        if differences := made.differences(now):
            remedy = "Name the file itself, not its dump."
            if made.holds_for(scorer.bundle):
                remedy += f" To use the dump's settings instead, add {_flags_for(made, now)}"
            raise InputError(f"{dump.name}: was scored with {differences}.\n{remedy}")
        require_passes(dump, recording.passes, "calibration")
        for estimator in estimators:
            require_signals(dump, estimator)
            if estimator.optional_states and recording.states and not dump.has("hidden"):
                note = "%s: has no hidden states, so %s goes without. Name the file itself to use them"
                log.info(note, dump.name, estimator.name)
    dumps = [part if isinstance(part, Dump) else scorer.score(part, recording, journal).whole() for part in parts]
    return join_dumps([replace(d, provenance=replace(d.provenance, conditions=scorer.conditions)) for d in dumps])


def join_dumps(dumps: Sequence[Dump]) -> Dump:
    first = dumps[0]
    for dump in dumps:
        dump.column("content_hash")
        if differences := dump.provenance.conditions.differences(first.provenance.conditions):
            problem = f"{dump.name}: does not go with {first.name}: it was scored with {differences}."
            if not first.provenance.scored_by or not dump.provenance.scored_by:
                raise InputError(f"{problem}\nJoin only tables with the same classes in the same order, or only dumps.")
            flags = _flags_for(first.provenance.conditions, dump.provenance.conditions)
            raise InputError(f"{problem}\nScore it again with the model of {first.name}{flags and ', and add '}{flags}")
        if dump.provenance.merged_classes != first.provenance.merged_classes:
            raise InputError(f"{dump.name}: does not go with {first.name}: only one has two-way labels.")
    if not first.provenance.scored_by and len(dumps) > 1:
        _comment_on_lost_methods(dumps)
        dumps = told_apart(dumps)
        if any(dump.is_graded for dump in dumps):
            dumps = [dump.as_graded() for dump in dumps]
    common = set.intersection(*(set(dump.table.column_names) for dump in dumps))
    shared = [name for name in first.table.column_names if name in common]
    table = pa.concat_tables([dump.table.select(shared) for dump in dumps], promote_options="permissive")
    run = replace(dumps[0].provenance, passes=min(dump.provenance.passes for dump in dumps))
    return Dump(" + ".join(dump.name for dump in dumps), table, run)


def _flags_for(wanted: Conditions, now: Conditions) -> str:
    """Return the flags that turn the settings `now` into those wanted. A default is named too, as it was overridden."""
    changed = {name: value for name, value in wanted.settings.items() if value != now.settings.get(name)}
    return " ".join(f"--{name.replace('_', '-')}={value}" for name, value in changed.items())


def _comment_on_lost_methods(tables: Sequence[Dump]) -> None:
    methods, names = [set(table.methods) for table in tables], listed(table.name for table in tables)
    common = set.intersection(*methods)
    lost = listed(sorted(set.union(*methods) - common))
    if not common:
        raise InputError(f"{names}: have no method in common among: {lost}.\nGive their columns the same names.")
    if lost:
        log.warning("%s: left out, because not every table has them: %s", names, lost)
