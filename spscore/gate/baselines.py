"""Writing a baseline, and comparing dumps with one."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spscore.errors import InputError, counted, listed, quoted
from spscore.gate.numbering import may_be_another_set
from spscore.gate.outcomes import fitted_on, outcome_of, passes
from spscore.gate.pairing import Pairing, baseline_set, is_superseded, row_keys, unknown_set
from spscore.gate.verdict import AucCheck, Unchecked
from spscore.metrics import paired
from spscore.metrics.figures import is_flattered, judged_rows
from spscore.metrics.intervals import FEWEST_GROUPS
from spscore.store.atomic import locked
from spscore.store.baseline import BaselineSet, read_baseline, write_baseline
from spscore.store.dump import Dump, require_labelled

log = logging.getLogger(__name__)

UNANSWERED_SHARE = 0.01
"""A pass shows nothing if a log has no whole answer for more than this share of the baseline's rows."""


def require_methods(dump: Dump, methods: Sequence[str], wanted_by: str) -> None:
    """Refuse a dump that lacks any of `methods`. `wanted_by` ends the sentence, as in "the baseline has"."""
    if missing := [name for name in methods if name not in dump.methods]:
        raise InputError(
            f"{dump.name}: has {listed(dump.methods)} but not {listed(missing)}, which {wanted_by}.\n"
            "Score with that method, or check only the others with --method."
        )


def update_baseline(sets: dict[str, Dump], path: Path) -> str:
    """Write each dump to the baseline, replacing the set of the same name. The baseline's other sets are kept."""
    written = {name: baseline_set(name, dump, row_keys(require_labelled(dump))) for name, dump in sorted(sets.items())}
    for dump in sets.values():
        if flattered := [method for method in dump.methods if is_flattered(fitted_on(dump, method), len(dump))]:
            log.warning(
                "%s: %s was fitted on these rows, so its baseline is too good.\nCalibrate on other rows.",
                *(dump.name, listed(flattered)),
            )
    with locked(path):
        earlier = read_baseline(path) if path.exists() and path.stat().st_size else []
        write_baseline(path, [*written.values(), *_kept(earlier, written, path)])
    return str(path)


def _kept(earlier: Sequence[BaselineSet], written: Mapping[str, BaselineSet], path: Path) -> list[BaselineSet]:
    """Return the earlier sets that are not replaced, and warn of what goes with those that are."""
    for stored in earlier:
        if new := written.get(stored.name):
            rows = 0 if new.examples and new.examples == stored.examples else len(np.setdiff1d(stored.keys, new.keys))
            lost = [counted(rows, "row")] if rows else []
            lost += [method for method in stored.ranks if method not in new.ranks]
            if lost:
                log.warning(
                    "%s: the earlier %s had what the new one lacks: %s.", path, quoted(stored.name), listed(lost)
                )
    if others := [stored for stored in earlier if stored.name not in written]:
        log.info("%s: its other sets were kept: %s", path, listed(stored.name for stored in others))
    return others


@dataclass(frozen=True)
class _Test:
    name: str
    method: str
    dump: Dump
    pairing: Pairing
    comparison: paired.Comparison


def compare_with_baseline(
    sets: Mapping[str, Dump],
    pairings: Mapping[str, Pairing],
    stored: Sequence[BaselineSet],
    tolerance: float,
    every_method: bool,
    strict: bool,
) -> tuple[tuple[AucCheck, ...], tuple[Unchecked, ...]]:
    """Test each method of each set. With `every_method`, a dump must have all the methods that its baseline has."""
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
    checks = tuple(
        _check(test, *outcome, tolerance, len(tests), strict) for test, outcome in zip(tests, outcomes, strict=True)
    )
    for name, dump in sets.items():
        if all(check.passed for check in checks if check.set == name):
            _require_no_rise_over_rivals(name, dump, pairings[name], tolerance)
    return checks, tuple(unchecked)


def _require_no_rise_over_rivals(name: str, dump: Dump, pairing: Pairing, tolerance: float) -> None:
    """A table whose set is in doubt may pass only if it would pass as any of the sets that it could be."""
    for rival in pairing.rivals:
        if any(comparison.auc.rise > tolerance for _, comparison in _comparisons(dump, rival)):
            raise unknown_set(name, dump, [pairing, *pairing.rivals])


def _tests(name: str, dump: Dump, pairing: Pairing, every_method: bool) -> Iterator[_Test]:
    stored = pairing.baseline
    if every_method:
        require_methods(dump, list(stored.ranks), "the baseline has")
    elif new := [method for method in dump.methods if method not in stored.ranks]:
        problem = f"{dump.name}: the baseline's {quoted(stored.name)} has no {listed(new)}."
        raise InputError(f"{problem}\nMake the baseline from a dump that has it, with --update and without --method.")
    if dump.provenance.answer_rule == "mlqa" and "|answers:mlqa|" not in stored.signature:
        log.warning(
            "%s: its answers are judged by MLQA's rule and the baseline's by SQuAD's, which alone can move the AUC.\n"
            "Score with the baseline's model again, and write that dump with --update.",
            dump.name,
        )
    elif "|answers:mlqa|" in stored.signature and dump.provenance.answer_rule != "mlqa":
        message = "%s: its answers are judged by SQuAD's rule and the baseline's by MLQA's.\nScore the file again."
        log.warning(message, dump.name)
    for method, comparison in _comparisons(dump, pairing):
        yield _Test(name, method, dump, pairing, comparison)


def _comparisons(dump: Dump, pairing: Pairing) -> Iterator[tuple[str, paired.Comparison]]:
    stored = pairing.baseline
    rows = judged_rows(dump, stored.loss)
    groups = pairing.groups(dump)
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
        yield method, paired.compare(before, after, groups, stored.auc_rule)


def _check(test: _Test, regressed: bool, p_value: float, tolerance: float, tests: int, strict: bool) -> AucCheck:
    comparison, shared = test.comparison, len(test.pairing.dump_rows)
    auc, accuracy, auroc = comparison.auc, comparison.accuracy, comparison.auroc
    in_doubt = may_be_another_set(test.dump, test.pairing)
    lost = len(test.pairing.baseline.keys) - len(test.pairing.baseline_rows)
    unanswered = min(lost, sum(map(len, test.dump.provenance.left_out.values())))
    is_partial = unanswered > UNANSWERED_SHARE * len(test.pairing.baseline.keys)
    outcome = outcome_of(test.dump, test.method, regressed, in_doubt or is_partial or auc.rise > tolerance + 1e-9)
    return AucCheck(
        set=test.name,
        baseline_set=test.pairing.baseline.name,
        set_in_doubt=in_doubt,
        method=test.method,
        passed=passes(outcome, strict),
        outcome=outcome,
        fitted_on=fitted_on(test.dump, test.method),
        rows=shared,
        groups=auc.groups,
        new_rows=int(test.dump.labelled.sum()) - shared,
        lost_rows=lost,
        unanswered_rows=unanswered,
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
