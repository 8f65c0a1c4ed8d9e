"""Writing a baseline, and comparing dumps with one."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spscore.calibration.dumps import require_labelled
from spscore.errors import InputError, counted, listed, quoted
from spscore.gate.pairing import Pairing, baseline_set, is_superseded, pair, row_keys
from spscore.gate.verdict import AucCheck, Unchecked
from spscore.metrics import paired
from spscore.metrics.intervals import Groups
from spscore.metrics.summary import judged_rows
from spscore.store.baseline import UPDATE, read_baseline, write_baseline
from spscore.store.dump import Dump

log = logging.getLogger(__name__)

FEWEST_GROUPS = 10


def require_methods(dump: Dump, methods: Sequence[str], wanted_by: str) -> None:
    """Refuse a dump that lacks any of `methods`. `wanted_by` ends the sentence, as in "the baseline has"."""
    if missing := [name for name in methods if name not in dump.methods]:
        raise InputError(
            f"{dump.name}: has {listed(dump.methods)} but not {listed(missing)}, which {wanted_by}.\n"
            "Score with that method, or check only the others with --method."
        )


def update_baseline(sets: dict[str, Dump], path: Path) -> str:
    """Write each dump to the baseline, replacing the set of the same name. The baseline's other sets are kept."""
    earlier = read_baseline(path) if path.exists() and path.stat().st_size else []
    written = {name: baseline_set(name, dump, row_keys(require_labelled(dump))) for name, dump in sorted(sets.items())}
    for stored in earlier:
        if new := written.get(stored.name):
            lost = [counted(rows, "row")] if (rows := len(np.setdiff1d(stored.keys, new.keys))) else []
            lost += [method for method in stored.ranks if method not in new.ranks]
            if lost:
                log.warning(
                    "%s: the earlier %s had what the new one lacks: %s.", path, quoted(stored.name), listed(lost)
                )
    if others := [stored for stored in earlier if stored.name not in written]:
        log.info("%s: its other sets were kept: %s", path, listed(stored.name for stored in others))
    write_baseline(path, [*written.values(), *others])
    return str(path)


@dataclass(frozen=True)
class _Test:
    name: str
    method: str
    labelled: int
    pairing: Pairing
    comparison: paired.Comparison


def compare_with_baseline(
    sets: dict[str, Dump], path: Path, tolerance: float, every_method: bool
) -> tuple[tuple[AucCheck, ...], tuple[Unchecked, ...]]:
    """Test each method of each set. With `every_method`, a dump must have all the methods that its baseline has."""
    stored = read_baseline(path)
    if not stored:
        raise InputError(f"{path}: holds no sets.\n{UPDATE}")
    pairings = {name: pair(name, dump, row_keys(require_labelled(dump)), stored) for name, dump in sets.items()}
    tests = [test for name, dump in sets.items() for test in _tests(name, dump, pairings[name], every_method)]
    used = [pairing.baseline for pairing in pairings.values()]
    unchecked = [
        Unchecked(set=name, method=method, reason="the baseline does not have this method")
        for name, dump in sets.items()
        for method in dump.methods
        if method not in pairings[name].baseline.ranks
    ] + [
        Unchecked(set=entry.name, method=None, reason="no dump was given for this set")
        for entry in stored
        if not any(entry is other or is_superseded(entry, other) for other in used)
    ]
    outcomes = paired.regressions([test.comparison.auc for test in tests], tolerance)
    checks = (_outcome(test, *outcome, tolerance, len(tests)) for test, outcome in zip(tests, outcomes, strict=True))
    return tuple(checks), tuple(unchecked)


def _tests(name: str, dump: Dump, pairing: Pairing, every_method: bool) -> Iterator[_Test]:
    stored = pairing.baseline
    if every_method:
        require_methods(dump, list(stored.ranks), "the baseline has")
    elif new := [method for method in dump.methods if method not in stored.ranks]:
        raise InputError(f"{dump.name}: the baseline's {quoted(stored.name)} has no {listed(new)}.\n{UPDATE}")
    if stored.paired_by == "position":
        log.warning("%s: has no id column, so rows are paired by their position.", dump.name)
    rows = judged_rows(dump, stored.loss)
    groups = Groups(rows.groups[pairing.dump_rows])
    shared = len(pairing.dump_rows)
    if groups.count < 2 or groups.count < min(FEWEST_GROUPS, shared / 4):
        raise InputError(
            f"{dump.name}: cannot be compared: its {counted(shared, 'row')} make "
            f"only {counted(groups.count, 'group')}, and the test counts groups.\n"
            "Add rows on other texts. In a table, --columns group= ignores the column."
        )
    for method in (method for method in dump.methods if method in stored.ranks):
        before = -stored.ranks[method][pairing.baseline_rows].astype(float), stored.losses[pairing.baseline_rows]
        after = rows.confidences[method][pairing.dump_rows], rows.loss[pairing.dump_rows]
        yield _Test(name, method, len(rows.loss), pairing, paired.compare(before, after, groups, stored.auc_rule))


def _outcome(test: _Test, regressed: bool, p_value: float, tolerance: float, tests: int) -> AucCheck:
    comparison, shared = test.comparison, len(test.pairing.dump_rows)
    auc, accuracy, auroc = comparison.auc, comparison.accuracy, comparison.auroc
    return AucCheck(
        set=test.name,
        method=test.method,
        passed=not regressed,
        rows=shared,
        groups=auc.groups,
        new_rows=test.labelled - shared,
        lost_rows=len(test.pairing.baseline.keys) - shared,
        baseline_auc=auc.before,
        auc=auc.after,
        se=auc.se,
        p_value=p_value,
        visible_rise=auc.visible_rise(tests),
        too_small=auc.visible_rise(tests) > tolerance + 1e-9,
        baseline_accuracy=accuracy.before,
        accuracy=accuracy.after,
        baseline_auroc=None if math.isnan(auroc.before) else auroc.before,
        auroc=None if math.isnan(auroc.after) else auroc.after,
        from_accuracy=comparison.from_accuracy,
        from_ranking=auc.rise - comparison.from_accuracy,
        moved=tuple(name for name, change in (("accuracy", accuracy), ("ranking", auroc)) if change.moved),
    )
