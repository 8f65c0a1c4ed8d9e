"""`check`: the changes from a baseline, held to tolerances, with the bounds and the drift test.

To gate another measure, yield its change from `_tests`, and describe its finding in a field of the `Verdict`.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypedDict

from spscore.errors import InputError, listed
from spscore.estimators.methods import asked_methods
from spscore.gate.baselines import pair_with_baseline, update_baseline
from spscore.gate.changes import Changes
from spscore.gate.monitoring import check_bounds, check_drift, check_targets
from spscore.gate.verdict import (
    INCONCLUSIVE,
    PASSED,
    AucCheck,
    CoverageCheck,
    RecallCheck,
    RowsCheck,
    ShareCheck,
    Unchecked,
    Verdict,
    fitted_on,
    outcome_of,
    passes,
    worst,
)
from spscore.metrics import paired
from spscore.metrics.intervals import FEWEST_GROUPS
from spscore.metrics.paired import ROUNDING, Change, Finding
from spscore.options.forms import names
from spscore.options.verbs import CheckOptions
from spscore.scoring.dumps import set_names
from spscore.store.dump import UNANSWERED, Dump

log = logging.getLogger(__name__)

MAX_MISSING = 0.01
"""The share of the baseline's labelled rows that a dump may lack. The missing ones could be its mistakes."""
AUC, ACCURACY, COVERAGE, RISK, RECALL = "auc", "accuracy", "coverage", "risk", "recall"


@dataclass(frozen=True)
class _Set:
    """A dump that is paired with its baseline."""

    name: str
    dump: Dump
    changes: Changes

    @cached_property
    def curves(self) -> dict[str, paired.Comparison]:
        return {method: curve for method in self.changes.methods if (curve := self.changes.curve(method, method))}


class _Judgement(TypedDict):
    """The fields that every check against a baseline has."""

    set: str
    passed: bool
    outcome: str
    rows_needed: int | None
    p_value: float


@dataclass(frozen=True)
class _Test:
    """One measure of one set, and how much worse it may get."""

    set: _Set
    measure: str
    change: Change
    tolerance: float
    higher_is_better: bool = False
    fails_within_tolerance: bool = False
    """Whether any confirmed worsening fails. The tolerance then only says when an unconfirmed one is inconclusive."""
    method: str = ""

    def judgement(self, found: Finding, strict: bool) -> _Judgement:
        failed = found.is_confirmed if self.fails_within_tolerance else found.is_regression
        outcome = outcome_of(self.set.dump, self.method, failed, unconfirmed=found.is_past_tolerance)
        return _Judgement(
            set=self.set.name,
            passed=passes(outcome, strict),
            outcome=outcome,
            rows_needed=self.rows_needed(found),
            p_value=found.p_value,
        )

    def rows_needed(self, found: Finding) -> int | None:
        """Return about how many rows would confirm a change of this size four times in five, if these do not."""
        if found.is_confirmed or not found.is_past_tolerance:
            return None
        growth = max(1.5, (self.change.visible_rise(found.tests) / self.change.rise) ** 2)
        return int(float(f"{growth * self.set.changes.pairing.labelled_rows:.2g}"))


def check_dumps(
    dumps: Sequence[Dump], baseline: Path | Dump | None, heldout: Dump | None, options: CheckOptions
) -> Verdict:
    """Check the dumps. With `update`, they are written to the stored baseline if they pass the other checks."""
    strict, whole = options.strict, dict(zip(set_names(dumps), dumps, strict=True))
    sets = {name: _with_only(dump, names(options.method)) for name, dump in whole.items()}
    bounds = tuple(bound for name, dump in sets.items() for bound in check_bounds(name, dump, options))
    watched = whole if options.fail_on_drift else {}
    drift = tuple(check_drift(name, dump, heldout, names(options.method), strict) for name, dump in watched.items())
    targets = check_targets(whole, strict)
    compared, tests, unchecked = (
        ([], [], []) if baseline is None or options.update else _compared(sets, baseline, options)
    )
    findings = _findings(tests, with_targets=bool(targets))
    verdict = Verdict(
        passed=True,
        outcome=PASSED,
        tolerance=options.tolerance,
        comparisons=tuple(_auc_check(test, found, strict) for test, found in findings[AUC]),
        coverage=tuple(_coverage_check(test, found, strict) for test, found in findings[COVERAGE]),
        recall=tuple(_recall_check(test, found, strict) for test, found in findings[RECALL]),
        accuracy=tuple(_share_check(test, found, strict) for test, found in findings[ACCURACY]),
        risk=tuple(_share_check(test, found, strict) for test, found in findings[RISK]),
        missing=tuple(_rows_check(one, strict) for one in compared if one.changes.pairing.lost_rows),
        targets=targets,
        bounds=bounds,
        drift=drift,
        unchecked=tuple(unchecked),
        updated=None,
    )
    if baseline is None and not (targets or bounds or drift):
        raise InputError(
            f"{listed(whole)}: --gold alone checks a threshold's target risk, and no labelled row is answered by one.\n"
            "Give --threshold the file from `calibrate --json`, or set a bound with --max-risk R."
        )
    outcome = worst(verdict.outcomes())
    verdict = replace(verdict, passed=passes(outcome, strict), outcome=outcome)
    if options.update and verdict.passed and isinstance(baseline, Path):
        return replace(verdict, updated=str(baseline), changes=update_baseline(sets, baseline, strict))
    return verdict


def _with_only(dump: Dump, methods: Sequence[str]) -> Dump:
    """Keep only the methods to check. The gate judges a dump's confidences, and computes none itself."""
    asked = asked_methods(dump.methods, methods)
    if missing := [name for name in asked if name not in dump.methods]:
        raise InputError(
            f"{dump.name}: has {listed(dump.methods)} but not {listed(missing)}, which --method names.\n"
            "Score with that method, or check only the others with --method."
        )
    return dump.only_methods(asked)


def _compared(
    sets: Mapping[str, Dump], baseline: Path | Dump, options: CheckOptions
) -> tuple[list[_Set], list[_Test], list[Unchecked]]:
    """Pair each set with the baseline. Also return the sets' tests, and what only one of the two sides has."""
    pairings, absent = pair_with_baseline(sets, baseline)
    compared = [_Set(name, sets[name], Changes(pairing)) for name, pairing in pairings.items()]
    tests: list[_Test] = []
    for one in compared:
        _require_methods(one, names(options.method))
        own = list(_tests(one, options))
        tests += own
        # A few large groups would leave the tests unable to confirm anything, which matters only if something changed.
        if any(abs(test.change.rise) > ROUNDING for test in own):
            one.changes.require_groups(max(2, min(FEWEST_GROUPS, one.changes.pairing.labelled_rows / 4)))
    unchecked = [entry for one in compared for entry in _one_sided(one, options.strict)]
    reason = "no dump was given for this set. Name its dump too, or keep the set in a baseline file of its own"
    return compared, tests, [*unchecked, *(_not_shown(name, None, reason, options.strict) for name in absent)]


def _not_shown(name: str, method: str | None, reason: str, strict: bool) -> Unchecked:
    """Describe something that the baseline holds and the dumps cannot show."""
    return Unchecked(set=name, method=method, reason=reason, passed=passes(INCONCLUSIVE, strict), outcome=INCONCLUSIVE)


def _require_methods(one: _Set, named: Sequence[str]) -> None:
    dump, before = one.dump, one.changes.pairing.before
    if not one.changes.methods and not named:
        raise InputError(
            f"{dump.name}: has {listed(dump.methods)} but not {listed(before.confidences)}, which the baseline has.\n"
            "Use `spscore compare`, or give them a method in common: a table's column conf_NAME is the method NAME."
        )
    if not named and (missing := [method for method in before.confidences if method not in dump.methods]):
        raise InputError(
            f"{dump.name}: has {listed(dump.methods)} but not {listed(missing)}, which the baseline has.\n"
            "Score with that method, or check only the others with --method."
        )
    if named and (new := [method for method in dump.methods if method not in before.confidences]):
        raise InputError(
            f"{dump.name}: {before.source} has no {listed(new)}.\n"
            "Make the baseline from a dump that has it, with --update and without --method."
        )


def _one_sided(one: _Set, strict: bool) -> Iterator[Unchecked]:
    before, after = one.changes.pairing.before, one.changes.pairing.after
    for method in after.confidences:
        if method not in before.confidences:
            yield Unchecked(set=one.name, method=method, reason="the baseline does not have this method")
    if before.answered is not None and after.answered is None:
        reason = (
            "the baseline has a threshold's decisions, and this dump has no abstain column. "
            "Give --threshold, or score with the threshold that `spscore calibrate` stores"
        )
        yield _not_shown(one.name, COVERAGE, reason, strict)
    elif before.answered is None and after.answered is not None:
        log.warning(
            "%s: its coverage is not compared, because the baseline has no decisions.\n"
            "Make the baseline from a dump that has an abstain column.",
            after.source,
        )


def _tests(one: _Set, options: CheckOptions) -> Iterator[_Test]:
    for method, curve in one.curves.items():
        yield _Test(one, AUC, curve.auc, options.tolerance, method=method)
    if accuracy := one.changes.accuracy():
        yield _Test(one, ACCURACY, accuracy, options.accuracy_tolerance, higher_is_better=True)
    if risk := one.changes.risk():
        yield _Test(one, RISK, risk, options.accuracy_tolerance, fails_within_tolerance=True)
    if coverage := one.changes.coverage():
        yield _Test(one, COVERAGE, coverage, options.coverage_tolerance, higher_is_better=True)
    # Fewer predicted entities would otherwise pass as a better AUC.
    if recall := one.changes.recall():
        yield _Test(one, RECALL, recall, options.coverage_tolerance, higher_is_better=True)


def _findings(tests: Sequence[_Test], with_targets: bool) -> Mapping[str, list[tuple[_Test, Finding]]]:
    """Make the tests, and return them by measure. They are corrected together, over all sets, measures and methods.

    The test of a target spends half of the 5% of false alarms, and these then get the other half.
    """
    worsenings = [test.change.reversed if test.higher_is_better else test.change for test in tests]
    results = paired.regressions(worsenings, [test.tolerance for test in tests], shares=2 if with_targets else 1)
    findings = defaultdict(list)
    for test, found in zip(tests, results, strict=True):
        findings[test.measure].append((test, found))
    return findings


def _rows_check(one: _Set, strict: bool) -> RowsCheck:
    lost_rows, baseline_rows = one.changes.pairing.lost_rows, len(one.changes.pairing.before)
    outcome = outcome_of(one.dump, None, failed=lost_rows > MAX_MISSING * baseline_rows)
    return RowsCheck(
        set=one.name, passed=passes(outcome, strict), outcome=outcome, baseline_rows=baseline_rows, lost_rows=lost_rows
    )


def _share_check(test: _Test, found: Finding, strict: bool) -> ShareCheck:
    return ShareCheck(
        **test.judgement(found, strict),
        tolerance=test.tolerance,
        baseline=test.change.before,
        value=test.change.after,
        interval=test.change.interval(),
    )


def _auc_check(test: _Test, found: Finding, strict: bool) -> AucCheck:
    dump, pairing, curve = test.set.dump, test.set.changes.pairing, test.set.curves[test.method]
    auc, auroc, accuracy = curve.auc, curve.auroc, test.set.changes.accuracy()
    assert accuracy is not None
    visible_rise = auc.visible_rise(found.tests)
    return AucCheck(
        **test.judgement(found, strict),
        baseline_set=pairing.before.name,
        method=test.method,
        fitted_on=fitted_on(dump, test.method),
        rows=pairing.labelled_rows,
        groups=auc.groups,
        new_rows=pairing.new_rows,
        lost_rows=pairing.lost_rows,
        unanswered_rows=int(dump.array(UNANSWERED).sum()) if dump.has_recorded(UNANSWERED) else 0,
        baseline_auc=auc.before,
        auc=auc.after,
        se=auc.se,
        visible_rise=visible_rise,
        too_small=visible_rise > test.tolerance + ROUNDING,
        baseline_accuracy=accuracy.before,
        accuracy=accuracy.after,
        baseline_auroc=None if math.isnan(auroc.before) else auroc.before,
        auroc=None if math.isnan(auroc.after) else auroc.after,
        from_accuracy=curve.from_accuracy,
        from_ranking=auc.rise - curve.from_accuracy,
        moved=tuple(name for name, change in (("accuracy", accuracy), ("ranking", auroc)) if change.moved),
    )


def _coverage_check(test: _Test, found: Finding, strict: bool) -> CoverageCheck:
    dump, coverage, risk = test.set.dump, test.change, test.set.changes.risk()
    rule = dump.provenance.threshold
    return CoverageCheck(
        **test.judgement(found, strict),
        method=rule.method if rule else None,
        lost=found.is_regression,
        tolerance=test.tolerance,
        rows=test.set.changes.pairing.labelled_rows,
        baseline_coverage=coverage.before,
        coverage=coverage.after,
        interval=coverage.interval(),
        baseline_risk=risk.before if risk else None,
        risk=risk.after if risk else None,
        risk_interval=risk.interval() if risk else None,
    )


def _recall_check(test: _Test, found: Finding, strict: bool) -> RecallCheck:
    return RecallCheck(
        **test.judgement(found, strict),
        tolerance=test.tolerance,
        baseline_recall=test.change.before,
        recall=test.change.after,
        interval=test.change.interval(),
    )
