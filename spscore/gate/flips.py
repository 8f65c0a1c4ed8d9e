"""The rows on which two dumps differ, as a table and as a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spscore.arrays import Bools
from spscore.data.labels.synonyms import meaning
from spscore.errors import InputError, listed
from spscore.gate.comparison import FlipCounts
from spscore.gate.pairing import row_keys
from spscore.metrics.figures import confidence_of
from spscore.outputs.rows import write_csv, write_json_lines
from spscore.store.atomic import replacing_file
from spscore.store.dictionaries import coalesced
from spscore.store.dump import PLACE, Dump
from spscore.store.dump_stream import DumpStream
from spscore.tasks.units import NO_PART

SUFFIXES = (".csv", ".jsonl", ".parquet")
OWN_COLUMNS = (
    *("id", "flip", "decision", "label"),
    *(f"{name}_{side}" for name in ("prediction", "correct", "confidence", "abstain") for side in "ab"),
)


def find_flips(dumps: Sequence[Dump], methods: Sequence[str]) -> tuple[FlipCounts, pa.Table]:
    """The dumps' rows are in the same order. The table starts with the rows on which B does the most harm."""
    a, b = dumps
    right_a, right_b = (dump.correct if dump.has("correct") else dump.labelled for dump in dumps)
    is_decided = a.has("abstain") and b.has("abstain")
    answered_a, answered_b = (~dump.array("abstain") if is_decided else np.zeros(len(a), bool) for dump in dumps)
    flips = {"broken": right_a & ~right_b, "fixed": right_b & ~right_a, "changed": _differ(a, b) & ~right_a & ~right_b}
    decisions = {"now answered": answered_b & ~answered_a, "now reviewed": answered_a & ~answered_b}
    harmful = answered_b & b.labelled & ~right_b & (right_a | ~answered_a)
    counts = FlipCounts(
        **{name: int(rows.sum()) for name, rows in flips.items()},
        now_answered=int(decisions["now answered"].sum()) if is_decided else None,
        now_reviewed=int(decisions["now reviewed"].sum()) if is_decided else None,
        new_answered_mistakes=int(harmful.sum()) if is_decided else None,
    )
    confidences = [confidence_of(dump, method) for dump, method in zip(dumps, methods, strict=True)]
    kinds = [harmful, *flips.values(), *decisions.values()]
    kind = np.select(kinds, range(len(kinds)), len(kinds))
    rows = np.lexsort((-confidences[1], kind))[: int((kind < len(kinds)).sum())]
    a, b = a.take(rows), b.take(rows)
    columns = {"id": b.column("id"), "flip": _named(flips).take(rows)}
    columns |= {"decision": _named(decisions).take(rows)} if is_decided else {}
    columns |= {"label": (b if b.has("label") else a).table["label"]} if a.has("label") or b.has("label") else {}
    for side, dump, confidence in zip("ab", (a, b), confidences, strict=True):
        dump = dump.with_column("confidence", confidence[rows])
        names = filter(dump.has, ("prediction", "correct", "confidence", "abstain"))
        columns |= {f"{name}_{side}": dump.table[name] for name in names}
    table = pa.table({name: columns[name] for name in OWN_COLUMNS if name in columns} | _kept(a) | _kept(b))
    return counts, table


def _differ(a: Dump, b: Dump) -> Bools:
    if not (a.has("prediction") and b.has("prediction")):
        return np.zeros(len(a), bool)
    pairs = zip(a.table["prediction"].to_pylist(), b.table["prediction"].to_pylist(), strict=True)
    return np.array([one != other and _meaning(one) != _meaning(other) for one, other in pairs], bool)


def _meaning(prediction: str | list[str] | None) -> object:
    return [meaning(part) for part in prediction] if isinstance(prediction, list) else meaning(prediction or "")


def _named(kinds: dict[str, Bools]) -> pa.Array:
    return pa.array([*kinds, None], pa.string()).take(np.select(list(kinds.values()), range(len(kinds)), len(kinds)))


def _kept(dump: Dump) -> dict[str, pa.ChunkedArray]:
    names = filter(dump.has, dump.provenance.kept)
    return {f"input_{name}" if name in OWN_COLUMNS else name: dump.table[name] for name in names}


def on_all_rows(dumps: Sequence[Dump]) -> tuple[list[Dump], int]:
    """Return both dumps with a row for each entity that either predicts, and the number that both do.

    Where a model did not predict an entity, it answered "O" with a confidence of 0, and is right if the other is wrong.
    """
    keys = [row_keys(dump.array("content_hash"), [()] * len(dump)) for dump in dumps]
    every = np.union1d(*keys)
    completed = []
    for dump, other, own, others in zip(dumps, dumps[::-1], keys, keys[::-1], strict=True):
        lacking = ~np.isin(others, own)
        added = other.take(np.flatnonzero(lacking)).select(["id", "label", "correct", *PLACE]).table
        added = added.set_column(added.column_names.index("correct"), "correct", pc.invert(added["correct"]))
        filled = {"prediction": NO_PART, "abstain": False} | {f"conf_{name}": 0.0 for name in dump.methods}
        for name in filter(dump.has, filled):
            added = added.append_column(name, pa.repeat(filled[name], len(added)))
        table = pa.concat_tables([dump.table, added], promote_options="permissive")
        table = table.take(np.concatenate([own, others[lacking]]).argsort())
        completed.append(Dump(dump.name, table, replace(dump.provenance, kept=(*PLACE, *dump.provenance.kept))))
    # A kept column comes from the example, so whichever side has the row gives it.
    first, second = completed
    for name in set(dumps[0].provenance.kept) & set(dumps[1].provenance.kept):
        cells = coalesced(second.table[name], first.table[name])
        second = replace(second, table=second.table.drop_columns(name).append_column(name, cells))
    return [first, second], len(keys[0]) + len(keys[1]) - len(every)


def require_format(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out {path}: name a file ending in {listed(SUFFIXES)}.")


def write_flips(path: Path, flipped: pa.Table, source: Dump) -> None:
    if path.suffix.lower() == ".parquet":
        with replacing_file(path) as draft, draft.open("wb") as file:
            pq.write_table(flipped, file)
        return
    # One block even of no rows, so that a CSV file always gets its header.
    rows = DumpStream(source.name, len(flipped), replace(source.provenance, fits={}), lambda: [flipped])
    (write_csv if path.suffix.lower() == ".csv" else write_json_lines)(path, rows)
