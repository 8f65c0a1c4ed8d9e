"""The user's own columns in a review sheet, from a dataset file, a dump or a table of scores."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spscore.data.cells import cell_text
from spscore.data.columns import plain
from spscore.data.dataset import Dataset
from spscore.data.kept import KeptTypes
from spscore.data.sheet_types import Formats, SheetTypes, usual_formats
from spscore.data.table import Table
from spscore.errors import listed, quoted, storable
from spscore.store.dump import CONFIDENCE, Dump, kept_name

log = logging.getLogger(__name__)


_RESTATED = ("prediction", "confidence", "abstain")
"""A sheet has its own version of these columns of a table of scores."""


@dataclass(frozen=True)
class OwnColumns:
    formats: Mapping[str, Formats]
    """The heading and the number formats of each of the dump's kept columns, in their order."""
    adds_label: bool
    adds_correct: bool
    adds_id: bool
    """These are true where the sheet needs that column besides the user's own."""
    is_id_a_position: bool


def of_dataset(dataset: Dataset) -> OwnColumns:
    return OwnColumns(
        formats={name: dataset.sheet_formats[name] for name in dataset.kept},
        adds_label=bool(dataset.labelled_groups) and dataset.roles.get("label") not in dataset.kept,
        adds_correct=bool(dataset.labelled_groups),
        adds_id=dataset.roles.get("id") not in dataset.kept,
        is_id_a_position="id" not in dataset.roles,
    )


def of_dump(dump: Dump) -> OwnColumns:
    run, is_labelled = dump.provenance, bool(dump.labelled.any())
    headings = {name: bare if kept_name(bare := name.removeprefix("input_")) == name else name for name in run.kept}
    taken = set(map(plain, headings.values()))
    return OwnColumns(
        formats={heading: usual_formats(run.kept_types.get(name)) for name, heading in headings.items()},
        adds_label=is_labelled and dump.has("label") and "label" not in taken,
        adds_correct=is_labelled,
        adds_id="id" not in taken,
        is_id_a_position=False,
    )


def with_table_columns(dump: Dump, table: Table) -> tuple[Dump, OwnColumns]:
    """Replace the kept columns of a dump that was read from `table` with that table's own, in their order."""
    run = dump.provenance
    names = [
        name
        for name in dict.fromkeys(table.columns)
        if table.columns.count(name) == 1
        if kept_name(name) in run.kept or not (plain(name) in _RESTATED or name.startswith(CONFIDENCE))
    ]
    if repeated := [name for name in dict.fromkeys(table.columns) if name and table.columns.count(name) > 1]:
        message = "%s: the sheet leaves out the columns that share a name: %s.\nRename them to keep them."
        log.warning(message, table.name, listed(map(quoted, repeated)))
    types, sheet_types = KeptTypes(names), SheetTypes(names, table.has_types)
    texts: dict[str, list[str | None]] = {name: [] for name in names}
    for whole in table.blocks(tuple(dict.fromkeys(table.columns))):
        block = whole.take(np.flatnonzero(~np.isin(whole.lines, run.skipped)))
        types.add(block)
        sheet_types.add(block)
        for name, cells in texts.items():
            cells += [text and storable(text) for text in map(cell_text, block.cells(name))]
    kept = {f"input_{place}": pa.array(cells, pa.large_string()) for place, cells in enumerate(texts.values())}
    scores = dump.without(*run.kept).table
    columns = dict(zip(scores.column_names, scores.columns, strict=True)) | kept
    own = OwnColumns(
        formats=sheet_types.conclude(types.conclude()),
        adds_label=False,
        adds_correct=bool(dump.labelled.any()) and "correct" not in map(plain, names),
        adds_id=run.paired_by == "position",
        is_id_a_position=True,
    )
    return Dump(dump.name, pa.table(columns), replace(run, kept=tuple(kept))), own
