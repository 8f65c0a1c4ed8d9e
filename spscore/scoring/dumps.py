"""Dumps that are already made: opening a file, a result or a table of scores as one, and joining several."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from spscore.adapters.identity import told_apart
from spscore.adapters.row_texts import is_called, read_identified
from spscore.data.formats import memory
from spscore.data.formats.shards import is_sharded, shards_of
from spscore.data.kept import ALL
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted, storable
from spscore.metrics.labelling import RATE
from spscore.metrics.measures import MeasureOptions
from spscore.options.forms import Numbers, is_path, numbers
from spscore.outputs.paths import distinct_names
from spscore.render.result import Result, dump_of
from spscore.scoring.gold import GoldLabels
from spscore.store.dictionaries import concatenated
from spscore.store.dump import GRADED, UNANSWERED, Dump, Labelling
from spscore.store.dump_file import is_dump, read_dump
from spscore.store.dump_stream import DumpStream
from spscore.store.hashes import add_to_data_hash
from spscore.tasks.catalog import task_named
from spscore.tasks.files import open_any_table

log = logging.getLogger(__name__)


def as_dump(source: object) -> Dump | None:
    """Return the dump, or None if `source` is not a dump or a result of `score`."""
    if isinstance(source, Dump):
        return source
    if isinstance(source, Result):
        return dump_of(source)
    if not is_path(source) or not (files := _dump_files(path := os.fspath(source))):
        return None
    return _as_one_set(path, list(map(read_dump, files))) if is_sharded(path) else read_dump(files[0])


def _dump_files(path: str) -> Sequence[Path]:
    """Return the file, or a folder's or a glob's files, if they are all dumps."""
    files = shards_of(path) if is_sharded(path) else [Path(path)]
    return files if all(map(is_dump, files)) else ()


def _as_one_set(name: str, shards: Sequence[Dump]) -> Dump:
    """Join the dumps of a folder or a glob, which must have been made in the same way."""
    dump, runs = join_dumps(shards), [shard.provenance for shard in shards]
    for shard, run in zip(shards, runs, strict=True):
        same = ("task", "kept", "threshold", "calibrators", "fits", "log_model")
        differs = any(getattr(run, field) != getattr(runs[0], field) for field in same)
        if differs or run.totals or run.left_out or shard.table.column_names != dump.table.column_names:
            raise InputError(
                f"{name}: {shard.name} cannot be joined to the other dumps: it has its own columns, threshold, "
                "calibrators or counts.\nRun the command that made them on the folder of their inputs, for one dump."
            )
    if all(shard.column("id").to_pylist() == list(map(str, range(len(shard)))) for shard in shards):
        dump = dump.with_column("id", pa.array(map(str, range(len(dump))), pa.string()))
    run = replace(
        dump.provenance,
        source=storable(name),
        data_hash=add_to_data_hash("0", (int(run.data_hash, 16) for run in runs)),
        skipped=tuple(line for run in runs for line in run.skipped),
        fitted_on=dict(sum((Counter(run.fitted_on) for run in runs), Counter[str]())),
    )
    dump = Dump(name, dump.table, run)
    return replace(dump, provenance=task_named(run.task).output.summarised(DumpStream.of(dump)))


def open_dump(source: object, options: ReadOptions) -> Dump:
    """Open one set, without looking at whether its labels stand for all its rows."""
    with ExitStack() as resources:
        dump = _dump_in(source, options)
        return _read_table(source, options, resources, ())[0] if dump is None else dump


def open_sets(sources: Sequence[object], options: ReadOptions, same_rows: bool = False) -> list[Dump]:
    """Open all the sets of a command, each with its labels from `--gold`.

    `same_rows` says that they are several models' scores for one set.
    """
    with ExitStack() as resources:
        return open_with_tables(sources, options, resources, same_rows)[0]


def open_with_tables(
    sources: Sequence[object], options: ReadOptions, resources: ExitStack, same_rows: bool = False
) -> tuple[list[Dump], list[Table | None]]:
    """Return the dumps, and the table of scores that each was read from, if any, which can then be read again."""
    gold, dumps = GoldLabels(options, resources), [_dump_in(source, options) for source in sources]
    opened = [
        _read_table(source, gold.for_tables, resources, () if same_rows else sources) if dump is None else (dump, None)
        for source, dump in zip(sources, dumps, strict=True)
    ]
    sets = gold.joined([dump for dump, _ in opened], [dump is not None for dump in dumps], same_rows)
    return sets, [None if options.gold else table for _, table in opened]


def _dump_in(source: object, options: ReadOptions) -> Dump | None:
    if (dump := as_dump(source)) is not None and options.classes not in ((), dump.provenance.conditions.labels):
        raise InputError(f"{dump.name}: is a dump, which has its own classes, so --classes has no use.\nLeave it out.")
    return dump


def _read_table(
    source: object, options: ReadOptions, resources: ExitStack, among: Sequence[object]
) -> tuple[Dump, Table | None]:
    """`among` are all the sets of the command, which may share a gold file."""
    others = (open_any_table(one, options, resources) for one in among if one is not source and _can_reopen(one))
    return read_identified(open_any_table(source, options, resources), options, others)


def _can_reopen(source: object) -> bool:
    return Path(source).is_file() if is_path(source) else isinstance(source, list | Mapping | np.ndarray)


def set_names(dumps: Sequence[Dump]) -> list[str]:
    """Return a short name for each dump. Rows that were passed in memory have no name, and are numbered."""
    names = [dump.name for dump in dumps]
    return distinct_names(
        [f"{name}{n}" if name == memory.NAME and len(names) > 1 else name for n, name in enumerate(names, 1)]
    )


def with_shown_columns(dumps: Sequence[Dump], keep: Sequence[str], also: Collection[str] = ()) -> list[Dump]:
    """Drop the input's columns that nobody asked to have shown, since they may be private.

    Those of a model's run were named when it was scored, so they all stay unless `keep` names some. A table's were
    not. `also` are further columns to leave in, by their names in the dumps.
    """

    def is_named(column: str, name: str) -> bool:
        return name == ALL or is_called(column, name)

    offered = dict.fromkeys(column for dump in dumps for column in dump.provenance.kept)
    for name in keep:
        if name != ALL and not any(is_named(column, name) for column in offered):
            raise InputError(
                f"--keep {quoted(name)}: no such column. The further ones are: {listed(offered) or 'none'}."
            )
    shown = []
    for dump in dumps:
        run = dump.provenance
        needed = [*also, *([run.threshold.per] if run.threshold else [])]
        wanted = keep or ([ALL] if run.scored_by else [])
        kept = tuple(one for one in run.kept if one in needed or any(is_named(one, name) for name in wanted))
        shown.append(replace(dump.without(*set(run.kept) - set(kept)), provenance=replace(run, kept=kept)))
    return shown


def measure_options(
    dump: Dump, loss: str | None, auc_rule: str | None, at_risk: Numbers, at_coverage: Numbers
) -> MeasureOptions:
    """The loss and the AUC rule default to those that the dump was made with."""
    run = dump.provenance
    if dump.is_graded and loss == "error":
        loss = GRADED
    return MeasureOptions(auc_rule or run.auc_rule, loss or run.loss, numbers(at_risk), numbers(at_coverage))


def join_dumps(dumps: Sequence[Dump]) -> Dump:
    first = dumps[0]
    for dump in dumps:
        dump.column("content_hash")
        if differences := dump.provenance.conditions.differences(first.provenance.conditions):
            problem = f"{dump.name}: does not go with {first.name}: it was scored with {differences}."
            if not (first.provenance.scored_by and dump.provenance.scored_by):
                raise InputError(f"{problem}\nJoin only tables with the same classes in the same order, or only dumps.")
            flags = first.provenance.conditions.flags_in_place_of(dump.provenance.conditions)
            raise InputError(f"{problem}\nScore it again with the model of {first.name}{flags and ', and add '}{flags}")
        if dump.provenance.merged_classes != first.provenance.merged_classes:
            raise InputError(f"{dump.name}: does not go with {first.name}: only one has two-way labels.")
    if len(models := sorted({dump.provenance.log_model or "" for dump in dumps} - {""})) > 1:
        raise InputError(
            f"{listed(dump.name for dump in dumps)}: are the logs of different models: {listed(models)}.\n"
            "To measure them as one system, add --columns model="
        )
    if any(dump.has_recorded(UNANSWERED) for dump in dumps):
        dumps = [dump.with_column(UNANSWERED, dump.unanswered) for dump in dumps]
    if not first.provenance.scored_by and len(dumps) > 1:
        _comment_on_lost_methods(dumps)
        dumps = told_apart(dumps)
        if any(dump.is_graded for dump in dumps):
            dumps = [dump.as_graded() for dump in dumps]
    common = set.intersection(*(set(dump.table.column_names) for dump in dumps))
    shared = [name for name in first.table.column_names if name in common]
    table = concatenated([dump.table.select(shared) for dump in dumps])
    run = replace(dumps[0].provenance, passes=min(dump.provenance.passes for dump in dumps))
    if len(dumps) > 1:
        run = replace(run, labelling=_joined_labelling(dumps))
    return Dump(" + ".join(dump.name for dump in dumps), table, run).with_unanswered_last()


def _joined_labelling(dumps: Sequence[Dump]) -> Labelling | None:
    """Rows that were drawn can be joined only with others that were, since no test holds for a mixture."""
    drawn = [dump for dump in dumps if dump.has_recorded(RATE)]
    if not (parts := [one for dump in drawn if (one := dump.provenance.labelling)]):
        return None
    if other := next((dump.name for dump in dumps if not dump.has_recorded(RATE)), None):
        raise InputError(
            f"{drawn[0].name}: its labelled rows were drawn, and those of {other} were not, so they are not one set.\n"
            "Give one of the two, or label a sheet from `spscore sample` for each."
        )
    counts = {
        name: sum(getattr(one, name) for one in parts)
        for name in ("drawn", "labelled", "even", "unreached", "uncounted")
    }
    blank = tuple(name for one in parts for name in one.blank)
    return Labelling(kind=parts[0].kind, rounds=max(one.rounds for one in parts), blank=blank, **counts)


def _comment_on_lost_methods(tables: Sequence[Dump]) -> None:
    methods, names = [set(table.methods) for table in tables], listed(table.name for table in tables)
    common = set.intersection(*methods)
    lost = listed(sorted(set.union(*methods) - common))
    if not common:
        raise InputError(f"{names}: have no method in common among: {lost}.\nGive their columns the same names.")
    if lost:
        log.warning("%s: left out, because not every table has them: %s", names, lost)
