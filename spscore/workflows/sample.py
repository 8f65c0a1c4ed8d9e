"""`sample`: the rows of a pool whose labels best set a threshold."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from spscore.adapters.gold_sheet import GoldSheet
from spscore.calibration.decisions import single_method
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.metrics.drawing import Pool, require_own_ids, row_names
from spscore.metrics.drawn_thresholds import fewest_labels
from spscore.options.declaration import takes
from spscore.options.forms import each, is_several, names
from spscore.options.verbs import SampleOptions
from spscore.outputs.label_sheet import without_leading_columns, write_label_sheet
from spscore.outputs.paths import SHEET, check_writable
from spscore.outputs.replacing import protect_files
from spscore.render.result import Result, require_methods
from spscore.scoring.dumps import open_dump, with_shown_columns
from spscore.scoring.gold import GoldLabels, latest_draw
from spscore.store.draw import SAMPLE, Draw
from spscore.store.dump import Dump, require_rows

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Sample:
    """What `sample` returns. The field names are the keys of its JSON."""

    source: str
    pool_rows: int
    rows: int
    """The number of rows in the sheet."""
    round: int
    method: str
    target_risk: float | None
    favoured_share: float
    """This share of the pool, the most confident, was drawn from more often than the rest."""
    favoured_rows: int
    """How many of the sheet's rows are from it."""
    seed: int
    ids: tuple[str, ...]
    columns: tuple[str, ...]
    out: str


@takes(SampleOptions)
def sample(options: SampleOptions) -> Sample:
    """Draw the rows of a pool that are most worth labelling, and write them as a sheet with an empty `label` column.

    With a target, most rows come from the confident part of the pool, where a threshold is tested. The sheet hides the
    predictions, and records how it was drawn. Give it back, labelled, as `gold` of `calibrate`.

    Returns:
        An object whose attributes are the JSON keys of `spscore sample`, such as `ids` and `out`.

    Example:
        >>> spscore.sample("pool.parquet", budget=300, target_risk=0.03, out="to_label.xlsx")
        >>> spscore.calibrate("pool.parquet", gold="to_label.xlsx", target_risk=0.03)  # once it is labelled
    """
    if is_several(options.pool, Result):
        raise InputError("`sample` draws from one dump or table.\nFor several files, name their folder.")
    if (path := Path(options.out)).suffix.lower() not in (SHEET, ".csv"):
        raise InputError(f"--out {path}: name a file ending in {SHEET} or .csv.")
    protect_files([path], options, options.force)
    check_writable(path)
    reading = ReadOptions.of(options)
    dump = require_rows(open_dump(each(options.pool, Result)[0], replace(reading, gold=(), keep=())))
    if options.target_risk and dump.provenance.has_two_models:
        raise InputError(
            f"{dump.name}: is a cascade's dump, on which no threshold can be set.\n"
            "Draw from the small model's, from `spscore score --ignore-threshold`. To measure the cascade, leave out "
            "--target-risk."
        )
    require_own_ids(dump)
    pool = Pool.of(dump)
    earlier = _earlier_draw(pool, reading) if reading.gold else None
    require_methods(dump, names(options.method))
    method = earlier.method if earlier else single_method(dump, names(options.method), "the rows are drawn by")
    seed = earlier.seed if earlier else options.seed
    draw, rows = pool.sample(method, options.budget, options.target_risk, seed, earlier)
    if not len(rows):
        raise InputError(f"{dump.name}: the earlier rounds have drawn all its rows.")
    if not earlier and options.target_risk and len(rows) < (fewest := fewest_labels(options.target_risk)):
        log.warning("%s labels cannot show this target even if none is a mistake. That takes %s.", len(rows), fewest)

    keep = names(options.keep)
    shown = with_shown_columns([dump], keep)[0] if keep and keep != ("all",) else without_leading_columns(dump)
    share = draw.rounds[-1].share
    return Sample(
        source=dump.name,
        pool_rows=len(dump),
        rows=len(rows),
        round=len(draw.rounds),
        method=method,
        target_risk=options.target_risk,
        favoured_share=share,
        favoured_rows=int(pool.most_confident(method, share)[rows].sum()),
        seed=seed,
        ids=tuple(row_names(dump).take(rows).to_pylist()),
        columns=tuple(write_label_sheet(path, shown, rows, draw)),
        out=str(path),
    )


def _earlier_draw(pool: Pool, reading: ReadOptions) -> Draw:
    """Return the draw that the sheets of --gold record, if another round may add to it."""
    dump = pool.dump
    with ExitStack() as resources:
        gold = GoldLabels(reading, resources)
        for other in gold.for_tables.gold:
            # A file that cannot be read has an error of its own.
            GoldSheet.opened(other, reading, (), resources)
        if gold.for_tables.gold or any(part.draw.kind != SAMPLE for part in gold.parts):
            raise InputError(
                f"--gold takes the sheets that `spscore sample` drew from {dump.name} in earlier rounds.\n"
                "Other labels cannot be added to, since nothing says how their rows were chosen. Leave them out."
            )
        draw = latest_draw(gold.parts)
        if draw.rows != pool.fingerprint or pool.rates(draw) is None:
            raise InputError(
                f"--gold was not drawn from {dump.name}.\nName the dump or the table that it was made from."
            )
        _require_finished(dump, gold)
        return draw


def _require_finished(dump: Dump, gold: GoldLabels) -> None:
    """Only the last round may be unfinished, and its blank rows would be worth more than those of another."""
    labelling = gold.joined([dump], [True])[0].provenance.labelling
    if labelling and labelling.labelled and labelling.unreached:
        raise InputError(
            f"--gold: the last {labelling.unreached:,} rows of the sheet have no label yet.\n"
            "Label those first. Draw another round only if no threshold passes then."
        )
