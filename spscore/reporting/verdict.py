"""The report's opening, in plain sentences."""

from collections.abc import Sequence

from spscore.metrics.formatting import figure, share
from spscore.reporting.sets import ReportedSet, methods_of
from spscore.store.dump import CROSS_FITTED

STRAY_SHARE = 0.01


def headline(sets: Sequence[ReportedSet]) -> str:
    compared = [one for one in sets if one.differences]
    if not compared:
        return _lone_headline(sets[0])
    fair = [name for name in methods_of(sets) if not _fitted_on(sets, name)]
    winners = [name for name in fair if _sets_where(sets, name, "better")]
    if not winners:
        return "No method beats MaxProb beyond noise" + ("." if fair == methods_of(sets) else " on rows new to it.")
    if len(compared) > 1 and (always := [n for n in winners if len(_sets_where(sets, n, "better")) == len(compared)]):
        return f"{_beat(always)} MaxProb beyond noise on every set."
    return f"{_beat(winners)} MaxProb beyond noise" + (
        " on some sets, and no method does on all." if len(compared) > 1 else "."
    )


def _lone_headline(one: ReportedSet) -> str:
    """Where there is nothing to compare."""
    method = one.result.methods[one.leading_method]
    points = (f": at {share(p.coverage)} coverage, the risk is {p.risk:.1%}" for p in method.risk_at_coverage)
    return f"{one.leading_method} has an AUC of {figure(method.auc)} on {one.title}{next(points, '')}."


def findings(sets: Sequence[ReportedSet]) -> list[str]:
    """One for each method: where it is better, where it is worse, and what it costs."""
    sentences = []
    for name in methods_of(sets):
        own = [one for one in sets if name in one.result.methods]
        crossed = any(one.result.methods[name].fit == CROSS_FITTED for one in own)
        if any(name in one.differences for one in own):
            moves = [
                f"{verdict} than MaxProb on "
                + _joined([f"{one.title} by {abs(one.differences[name].auc):.2f}" for one in found])
                for verdict in ("better", "worse")
                if (found := _sets_where(own, name, verdict))
            ]
            elsewhere = ["within noise elsewhere"] * bool(_sets_where(own, name, "within noise"))
            outcome = "is " + ("; ".join(moves + elsewhere) if moves else "within noise of MaxProb")
        else:
            outcome = "has an AUC of " + _joined(
                [f"{figure(one.result.methods[name].auc)} on {one.title}" for one in own]
            )
        unmeasured = [one.title for one in sets if name not in one.result.methods]
        caveats = f" It was not measured on {_joined(unmeasured)}." if unmeasured else ""
        if flattered := _fitted_on(sets, name):
            caveats += f" It was fitted on some of the very rows of {_joined(flattered)}, which flatters it there."
        cost = f" It costs {own[0].costs[name]}." if name in own[0].costs else ""
        sentences.append(f"{name}{f' ({CROSS_FITTED})' * crossed} {outcome}.{caveats}{cost}")
    return sentences


def _sets_where(sets: Sequence[ReportedSet], method: str, verdict: str) -> list[ReportedSet]:
    return [one for one in sets if method in one.differences and one.differences[method].verdict == verdict]


def _fitted_on(sets: Sequence[ReportedSet], method: str) -> list[str]:
    """The sets of which the method's calibrator saw more than a stray duplicate."""
    measured = (one for one in sets if method in one.result.methods)
    return [one.title for one in measured if one.result.methods[method].fitted_on > STRAY_SHARE * one.result.rows]


def _beat(methods: Sequence[str]) -> str:
    return f"{_joined(methods)} beat" + "s" * (len(methods) == 1)


def _joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
