"""Dumps that are already made: opening a file, a result or a table of scores as one, and joining several."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from spscore.adapters.identity import told_apart
from spscore.adapters.reading import read_scores
from spscore.data.formats import memory
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, listed
from spscore.metrics.measures import MeasureOptions
from spscore.options.forms import Dumps, Numbers, each, is_path, numbers
from spscore.outputs.paths import distinct_names
from spscore.render.result import Result, dump_of
from spscore.store.dictionaries import concatenated
from spscore.store.dump import GRADED, Dump
from spscore.store.dump_file import is_dump, read_dump
from spscore.tasks.catalog import open_any_table

log = logging.getLogger(__name__)


def as_dump(source: object) -> Dump | None:
    """Return the dump, or None if `source` is not a dump or a result of `score`."""
    if isinstance(source, Dump):
        return source
    if isinstance(source, Result):
        return dump_of(source)
    return read_dump(Path(source)) if is_path(source) and is_dump(Path(source)) else None


def open_dump(source: object, options: ReadOptions) -> Dump:
    with ExitStack() as resources:
        return open_with_table(source, options, resources)[0]


def open_dumps(sources: Dumps | None, options: ReadOptions) -> list[Dump]:
    return [] if sources is None else [open_dump(source, options) for source in each(sources, Result)]


def open_with_table(source: object, options: ReadOptions, resources: ExitStack) -> tuple[Dump, Table | None]:
    """Return the dump, and the table of scores that it was read from, if any, which can then be read again."""
    if (dump := as_dump(source)) is not None:
        if options.gold and dump is not source:
            log.warning("%s: is a dump, which keeps its own labels, so --gold is not used for it.", dump.name)
        return dump, None
    return read_scores(open_any_table(source, options, resources), options)


def set_names(dumps: Sequence[Dump]) -> list[str]:
    """Return a short name for each dump. Rows that were passed in memory have no name, and are numbered."""
    names = [dump.name for dump in dumps]
    return distinct_names(
        [f"{name}{n}" if name == memory.NAME and len(names) > 1 else name for n, name in enumerate(names, 1)]
    )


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
    if not first.provenance.identifies_content and len(dumps) > 1:
        _comment_on_lost_methods(dumps)
        dumps = told_apart(dumps)
        if any(dump.is_graded for dump in dumps):
            dumps = [dump.as_graded() for dump in dumps]
    common = set.intersection(*(set(dump.table.column_names) for dump in dumps))
    shared = [name for name in first.table.column_names if name in common]
    table = concatenated([dump.table.select(shared) for dump in dumps])
    run = replace(dumps[0].provenance, passes=min(dump.provenance.passes for dump in dumps))
    return Dump(" + ".join(dump.name for dump in dumps), table, run)


def _comment_on_lost_methods(tables: Sequence[Dump]) -> None:
    methods, names = [set(table.methods) for table in tables], listed(table.name for table in tables)
    common = set.intersection(*methods)
    lost = listed(sorted(set.union(*methods) - common))
    if not common:
        raise InputError(f"{names}: have no method in common among: {lost}.\nGive their columns the same names.")
    if lost:
        log.warning("%s: left out, because not every table has them: %s", names, lost)
