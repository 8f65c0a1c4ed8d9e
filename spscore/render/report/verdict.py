"""The report's opening, in plain sentences."""

from collections.abc import Sequence

from spscore.render.numbers import figure
from spscore.render.report.sets import ReportedSet, methods_of
from spscore.store.dump import CROSS_FITTED


def headline(sets: Sequence[ReportedSet]) -> str:
    compared = [one for one in sets if one.differences]
    if not compared:
        return "There is no method to compare with MaxProb here."
    winners = [name for name in methods_of(sets) if _sets_where(sets, name, "better")]
    if not winners:
        return "No method beats MaxProb beyond noise."
    if len(compared) > 1 and (always := [n for n in winners if len(_sets_where(sets, n, "better")) == len(compared)]):
        return f"{_beat(always)} MaxProb beyond noise on every set."
    return f"{_beat(winners)} MaxProb beyond noise" + (
        " on some sets, and no method does on all." if len(compared) > 1 else "."
    )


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
        cost = f" It costs {own[0].costs[name]}." if name in own[0].costs else ""
        sentences.append(f"{name}{f' ({CROSS_FITTED})' * crossed} {outcome}.{cost}")
    return sentences


def _sets_where(sets: Sequence[ReportedSet], method: str, verdict: str) -> list[ReportedSet]:
    return [one for one in sets if method in one.differences and one.differences[method].verdict == verdict]


def _beat(methods: Sequence[str]) -> str:
    return f"{_joined(methods)} beat" + "s" * (len(methods) == 1)


def _joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
