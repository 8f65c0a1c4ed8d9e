"""A table of scores made elsewhere, as a dump."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from spscore.data.bad_rows import BadRows
from spscore.data.block import BadRow, Record
from spscore.data.cells import RowError, cell_text
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import listed, storable
from spscore.external.layout import Scored, ScoresLayout
from spscore.store.conditions import Conditions
from spscore.store.dump import CONFIDENCE, ELSEWHERE, Dump, Provenance, kept_name
from spscore.store.hashes import add_to_data_hash, text_hash
from spscore.tasks.catalog import DEFAULT_TASK
from spscore.tasks.model import array_column
from spscore.version import __version__

log = logging.getLogger(__name__)


def read_score_table(table: Table, options: ReadOptions) -> Dump:
    """Read a table of scores as a dump. Columns that have no role are kept, for the report."""
    layout = ScoresLayout(table, options)
    chosen = {role: column for role, column in layout.roles.items() if column is not None}
    log.info("%s: scores made elsewhere; columns %s", table.name, listed(f"{r}={c}" for r, c in chosen.items()))
    others = [name for name in table.columns if name and name not in chosen.values() and table.columns.count(name) == 1]
    texts: dict[str, list[str | None]] = {
        name: [] for name in [*others, *(chosen[r] for r in ("id", "group") if r in chosen)]
    }
    bad, rows = BadRows(table, options.skip_bad_rows), list[Scored]()
    for record in table.records(tuple(dict.fromkeys([*chosen.values(), *others]))):
        if isinstance(row := _scored(layout, record), BadRow):
            bad.add(row)
            continue
        rows.append(row)
        for name, cells in texts.items():
            cells.append(_storable(record.cells.get(name)))  # type: ignore[union-attr]
        if len(rows) == options.limit:
            break
    bad.conclude(len(rows))
    layout.conclude()

    ids = [text or "" for text in texts[chosen["id"]]] if "id" in chosen else list(map(str, range(len(rows))))
    hashes = [text_hash([identifier]) for identifier in ids]
    groups = texts[chosen["group"]] if "group" in chosen else [None] * len(rows)
    columns = {
        "id": pa.array(ids, pa.string()),
        **_score_columns(rows, layout),
        "content_hash": pa.array(hashes, pa.int64()),
        "group_hash": pa.array(
            [text_hash(["", g]) if g else h for g, h in zip(groups, hashes, strict=True)], pa.int64()
        ),
        **{kept_name(name): pa.array(texts[name], pa.string()) for name in others},
    }
    conditions = Conditions(
        model_hash=ELSEWHERE, labels=layout.classes, precision="", max_length=0, predict="plain", samples=30, seed=0
    )
    run = Provenance(
        spscore_version=__version__,
        task=DEFAULT_TASK.name,
        source=storable(table.name),
        model=ELSEWHERE,
        device=ELSEWHERE,
        conditions=conditions,
        passes=0,
        data_hash=add_to_data_hash("0", hashes),
        kept=tuple(map(kept_name, others)),
        skipped=tuple(bad.lines),
        paired_by="id" if "id" in chosen else "position",
    )
    return Dump(table.name, pa.table(columns), run)


def _scored(layout: ScoresLayout, record: Record | BadRow) -> Scored | BadRow:
    try:
        return layout.scored(record.cells) if isinstance(record, Record) else record
    except RowError as error:
        return BadRow(record.line, str(error))


def _storable(cell: object) -> str | None:
    text = cell_text(cell)
    return text and storable(text)


def _score_columns(rows: Sequence[Scored], layout: ScoresLayout) -> dict[str, pa.Array]:
    columns = {"correct": pa.array([row.correct for row in rows], pa.bool_())}
    for name in ("prediction", "label"):
        if any(getattr(row, name) is not None for row in rows):
            columns[name] = pa.array([_storable(getattr(row, name)) for row in rows], pa.string())
    if layout.roles["abstain"]:
        columns["abstain"] = pa.array([bool(row.abstain) for row in rows])
    if layout.classes:
        with np.errstate(divide="ignore"):
            columns["logits"] = array_column(np.log([row.probabilities for row in rows]))
        columns["text_lengths"] = pa.array([[]] * len(rows), pa.list_(pa.int32()))
    confidences = np.array([row.confidences for row in rows]).T
    return columns | {CONFIDENCE + name: pa.array(c) for name, c in zip(layout.methods, confidences, strict=True)}
