"""The rows of a sample as a sheet for the people who label them. It shows nothing that would lead them."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from spscore.adapters.dump_labels import takes_verdicts
from spscore.arrays import Ints
from spscore.data import score_columns as usual
from spscore.data.columns import names_in, plain
from spscore.metrics.labelling import JUDGED
from spscore.outputs.paths import SHEET
from spscore.outputs.review_sheet import (
    Column,
    dump_columns,
    identifying_columns,
    kept_columns,
    predicted_columns,
    returning_columns,
    with_headings,
    write_sheet,
)
from spscore.outputs.rows import write_table_as_csv
from spscore.store.draw import Draw
from spscore.store.dump import COLUMNS, P_CORRECT, Dump
from spscore.store.dump_stream import DumpStream

log = logging.getLogger(__name__)

_SCORES = (*usual.CONFIDENCE[:2], *usual.PROBABILITIES, *usual.PREDICTION, *usual.RARER_PREDICTION, *usual.GENERATED)
_LEADING = {*names_in(_SCORES), *map(plain, (*COLUMNS, *JUDGED, P_CORRECT, "decision", "option_names"))}
_INPUTS = {"passage", "start", "end", "choice"}
"""A user's own column may have one of these names of a dump's."""
_LEADING_PREFIX = re.compile("runner_up_|conf_|fit_|drawn?_|spscore_")


def without_leading_columns(dump: Dump) -> Dump:
    """Leave out the kept columns that hold a model's output or an earlier label."""
    bare = {name: re.sub("^(input_)*", "", name) for name in dump.provenance.kept}
    hidden = [name for name, own in bare.items() if plain(own) in _LEADING - _INPUTS or _LEADING_PREFIX.match(own)]
    kept = tuple(name for name in bare if name not in hidden)
    return replace(dump.without(*hidden), provenance=replace(dump.provenance, kept=kept))


def write_label_sheet(path: Path, pool: Dump, rows: Ints, draw: Draw) -> list[str]:
    """Write these rows of the pool, and return the sheet's headings."""
    dump = pool.take(rows)
    if not dump.provenance.kept:
        remedy = "Score the file with --keep all" if dump.provenance.scored_by else "Add them to the table"
        log.warning("%s: has no texts, so the sheet shows only ids.\n%s, and draw again.", pool.name, remedy)
    columns = with_headings(
        [
            *identifying_columns(dump),
            *kept_columns(dump.provenance, dump_columns(dump)),
            *(predicted_columns(dump) if takes_verdicts(dump) else ()),
            *returning_columns(pool, draw),
        ]
    )
    if path.suffix.lower() == SHEET:
        write_sheet(path, "labels", DumpStream.of(dump), columns)
    else:
        write_table_as_csv(path, pa.table({column.heading: _texts(dump, column) for column in columns}))
    return [column.heading for column in columns]


def _texts(dump: Dump, column: Column) -> pa.StringArray:
    if column.source is None:
        return pa.array(np.full(len(dump), column.cell(None) or ""))
    return dump.texts(column.source).cast(pa.string())
