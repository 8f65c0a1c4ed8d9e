"""Opening what `eval`, `check` and `report` take: a dump, a result of `score`, or a table made elsewhere."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from spscore.arguments import PathLike, Rows, is_path
from spscore.data.formats import memory
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError
from spscore.external.reading import read_scores
from spscore.outputs.paths import distinct_names
from spscore.render.result import Result, dump_of
from spscore.store.dump import Dump
from spscore.store.dump_file import is_dump, read_dump
from spscore.tasks.guess import open_any_table

log = logging.getLogger(__name__)

Dumps = PathLike | Result | Sequence[PathLike | Result] | Rows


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


def open_with_table(source: object, options: ReadOptions, resources: ExitStack) -> tuple[Dump, Table | None]:
    """Return the dump, and the table of scores that it was read from, if any, which can then be read again."""
    if (dump := as_dump(source)) is not None:
        if options.gold and dump is not source:
            log.warning("%s: is a dump, which keeps its own labels, so --gold is not used for it.", dump.name)
        return dump, None
    return read_scores(open_any_table(source, options, resources), options)


def require_rows(dump: Dump) -> Dump:
    if not len(dump):
        raise InputError(f"{dump.name}: has no rows, because no {dump.provenance.conditions.unit} was predicted.")
    return dump


def require_labelled(dump: Dump) -> Dump:
    require_rows(dump).column("correct")
    if not dump.labelled.any():
        raise InputError(f"{dump.name}: has no labelled rows, so nothing says which predictions are right.")
    return dump


def set_names(dumps: Sequence[Dump]) -> list[str]:
    """Return a short name for each dump. Rows that were passed in memory have no name, and are numbered."""
    names = [dump.name for dump in dumps]
    return distinct_names(
        [f"{name}{n}" if name == memory.NAME and len(names) > 1 else name for n, name in enumerate(names, 1)]
    )
