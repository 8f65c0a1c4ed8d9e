"""Comparing dumps in which each model has rows of its own, such as the entities that it predicted.

The examples must be the same, and they are what is paired. Each side is measured on all its rows, so a mistake that
only one of them makes is counted. A gold entity that a model never predicts has no row, so recall is compared too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.errors import InputError
from spscore.gate.outcomes import outcome_of, passes
from spscore.gate.pairing import SAME_EXAMPLES, Pairing, examples_key, keys_of
from spscore.gate.verdict import RecallCheck
from spscore.metrics import paired
from spscore.store.dump import PLACE, Dump
from spscore.tasks.units import NO_PART, ROW, has_own_rows


def have_own_rows(first: Dump, second: Dump) -> bool:
    """Refuse two dumps of different units, or with rows of their own from different examples."""
    problem = f"{second.name}: cannot be compared with {first.name}"
    theirs, ours = (dump.provenance.conditions.unit or ROW for dump in (first, second))
    if theirs != ours:
        unit = ours if theirs == ROW else theirs
        raise InputError(f"{problem}: its unit is {ours}, and the other's is {theirs}.\nAdd --unit {unit}.")
    if examples_key(first) != examples_key(second):
        raise InputError(f"{problem}: they are not of the same examples.\n{SAME_EXAMPLES}")
    return has_own_rows(first.provenance)


def gold_count(dump: Dump) -> int:
    totals = dump.provenance.totals
    return totals.true_positives + totals.false_negatives if totals else 0


def compare_recall(
    sets: Mapping[str, Dump], pairings: Mapping[str, Pairing], tolerance: float, strict: bool
) -> tuple[RecallCheck, ...]:
    """Test the recall of each set whose rows are its own. Fewer predictions would otherwise pass as a better AUC."""
    changes = {
        name: paired.count_change(
            pairings[name].baseline.losses == 0, dump.correct[dump.labelled], gold, pairings[name].groups(dump)
        )
        for name, dump in sets.items()
        if has_own_rows(dump.provenance) and (gold := gold_count(dump))
    }
    falls = paired.regressions([change.reversed for change in changes.values()], tolerance + 1e-9)
    checks = []
    for (name, change), (has_fallen, p_value) in zip(changes.items(), falls, strict=True):
        outcome = outcome_of(sets[name], None, has_fallen, unconfirmed=-change.rise > tolerance + 1e-9)
        checks.append(
            RecallCheck(
                set=name,
                passed=passes(outcome, strict),
                outcome=outcome,
                tolerance=tolerance,
                baseline_recall=change.before,
                recall=change.after,
                interval=change.interval(),
                p_value=p_value,
            )
        )
    return tuple(checks)


def on_all_rows(dumps: Sequence[Dump]) -> tuple[list[Dump], int]:
    """Return both dumps with a row for each entity that either predicts, and the number that both do.

    Where a model did not predict an entity, it answered "O" with a confidence of 0, and is right if the other is wrong.
    """
    keys = [keys_of(dump.column("content_hash").to_pylist(), [()] * len(dump)) for dump in dumps]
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
        second = second.with_column(name, pc.coalesce(second.table[name], first.table[name]).to_numpy())
    return [first, second], len(keys[0]) + len(keys[1]) - len(every)
