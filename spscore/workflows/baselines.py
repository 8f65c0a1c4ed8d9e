"""Writing a baseline, and comparing dumps with one."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spscore.errors import InputError, listed, quoted
from spscore.metrics import paired
from spscore.metrics.gate import AucCheck
from spscore.metrics.intervals import Groups
from spscore.metrics.pairing import Pairing, baseline_set, matching_sets, pair, row_keys
from spscore.metrics.summary import judged_rows
from spscore.store.baseline import UPDATE, read_baseline, write_baseline
from spscore.store.dump import Dump
from spscore.workflows.dumps import require_labelled

log = logging.getLogger(__name__)


def require_methods(dump: Dump, methods: Sequence[str], who: str) -> None:
    if missing := [name for name in methods if name not in dump.methods]:
        raise InputError(
            f"{dump.name}: has {listed(dump.methods)} but not {listed(missing)}, which {who}.\n"
            "Score with that method, or check the others alone with --method."
        )


def update_baseline(sets: dict[str, Dump], path: Path) -> str:
    """Each dump replaces the set that it would be compared with. The baseline's other sets stay."""
    earlier = read_baseline(path) if path.exists() and path.stat().st_size else []
    written = [baseline_set(name, dump, row_keys(require_labelled(dump))) for name, dump in sets.items()]
    matches = (matching_sets(new.name, new.keys, earlier) for new in written)
    replaced = {*sets, *(found[0].baseline.name for found in matches if len(found) == 1)}
    if others := [stored for stored in earlier if stored.name not in replaced]:
        log.info("%s: its other sets were kept: %s", path, listed(stored.name for stored in others))
    write_baseline(path, [*written, *others])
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
) -> tuple[AucCheck, ...]:
    stored = read_baseline(path)
    if not stored:
        raise InputError(f"{path}: holds no sets.\n{UPDATE}")
    tests = [
        test
        for name, dump in sets.items()
        for test in _tests(name, dump, pair(name, dump, row_keys(require_labelled(dump)), stored), every_method)
    ]
    if unchecked := {s.name for s in stored} - {test.pairing.baseline.name for test in tests}:
        log.warning("%s: no dump was given for %s, which went unchecked.", path, listed(sorted(unchecked)))
    outcomes = paired.regressions([test.comparison.auc for test in tests], tolerance)
    return tuple(_outcome(test, *outcome, tolerance, len(tests)) for test, outcome in zip(tests, outcomes, strict=True))


def _tests(name: str, dump: Dump, pairing: Pairing, every_method: bool) -> Iterator[_Test]:
    stored = pairing.baseline
    if every_method:
        require_methods(dump, list(stored.ranks), "the baseline has")
    if new := [method for method in dump.methods if method not in stored.ranks]:
        problem = f"{dump.name}: the baseline's {quoted(stored.name)} has no {listed(new)} to compare with"
        if not every_method:
            raise InputError(f"{problem}.\n{UPDATE}")
        log.warning("%s, so that went unchecked.", problem)
    if stored.paired_by == "position":
        log.warning("%s: has no id column, so rows are paired by their position.", dump.name)
    rows = judged_rows(dump, stored.loss)
    groups = Groups(rows.groups[pairing.dump_rows])
    if groups.count < 2:
        raise InputError(f"{dump.name}: cannot be compared: a test needs rows from two groups or more.")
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
