"""The sentences that open the report."""

from collections.abc import Callable, Sequence
from functools import partial

from spscore.metrics.formatting import figure, joined_with_and, percent, share
from spscore.metrics.result import is_flattered
from spscore.reporting import decision
from spscore.reporting.sets import ReportedSet, labelled_sets, methods_of
from spscore.store.dump import CROSS_FITTED, Dump


def headline(sets: Sequence[ReportedSet]) -> str:
    """Say whether the target holds. Without a target, say what the threshold does, or else which method is best."""
    targets = dict.fromkeys(decision.target_name(one.dump) for one in sets if one.standing)
    if sentences := [_target_sentence(target, sets) for target in targets if target]:
        return " ".join(sentences)
    if decided := [(one.standing.answered, one.title) for one in sets if one.standing]:
        answered, title = max(decided, key=lambda pair: -1 if pair[0].risk is None else pair[0].risk)
        risk = "" if answered.risk is None else f", at a risk of {percent(answered.risk, digits=2)}"
        highest = ", the highest of any set" if sum(other.risk is not None for other, _ in decided) > 1 else ""
        return f"The threshold answers {answered.coverage:.1%} of {title}{risk}{highest}."
    if drifted := [one.title for one in sets if one.shift and one.shift.drifted]:
        return f"Confidences have drifted on {joined_with_and(drifted)}."
    if labelled := labelled_sets(sets):
        return methods_headline(labelled)
    return f"Without labels, the risk on {joined_with_and([one.title for one in sets])} is not known."


def _target_sentence(target: str, sets: Sequence[ReportedSet]) -> str:
    outcomes = [
        (one.standing.outcome, one.title) for one in sets if one.standing and decision.target_name(one.dump) == target
    ]
    first, *others = (
        wording.format(joined_with_and(titles))
        for outcome, wording in decision.OUTCOMES.items()
        if (titles := [title for found, title in outcomes if found == outcome])
    )
    return " ".join([f"{target} {first}.", *(f"It {other}." for other in others)])


def setup(sets: Sequence[ReportedSet]) -> list[tuple[str, str]]:
    """Name the model, the target and the rule. Where the sets differ in one, each version names its sets."""
    subjects: dict[str, Callable[[Dump], str]] = {
        "Model": partial(decision.model_text, dumps=[one.dump for one in sets])
    }
    subjects |= {"Target": decision.target_text} if any(one.standing for one in sets) else {}
    facts = []
    for subject, describe in (subjects | {"Threshold": decision.rule_text}).items():
        titles: dict[str, list[str]] = {}
        for one in sets:
            titles.setdefault(describe(one.dump), []).append(one.title)
        facts += [
            (subject, f"{text} (for {joined_with_and(own)})" if len(titles) > 1 else text)
            for text, own in titles.items()
        ]
    return facts


def decisions(sets: Sequence[ReportedSet]) -> list[str]:
    """Return the facts of `setup`, then a sentence for each set that has a threshold or has no labels."""
    sentences = [f"{subject}: {text}." for subject, text in setup(sets)]
    for one in sets:
        if one.standing:
            sentences.append(decision.standing_sentence(one.title, one.result.rows, one.standing))
        elif one.shift:
            sentences.append(f"{one.title} has no labels. {one.shift.text} {one.shift.label_text}".strip())
    return sentences


def methods_headline(sets: Sequence[ReportedSet]) -> str:
    compared = [one for one in sets if one.differences]
    if not compared:
        return _lone_headline(sets[0])
    fair = [name for name in methods_of(sets) if not _fitted_on(sets, name)]
    winners = [name for name in fair if _sets_where(sets, name, "better")]
    if not winners:
        return "No method beats MaxProb beyond noise" + ("." if fair == methods_of(sets) else " on rows new to it.")
    always = [name for name in winners if len(_sets_where(sets, name, "better")) == len(compared)]
    if len(compared) > 1 and always:
        return f"{_beat(always)} MaxProb beyond noise on every set."
    return f"{_beat(winners)} MaxProb beyond noise" + (
        " on some sets, and no method does on all." if len(compared) > 1 else "."
    )


def _lone_headline(one: ReportedSet) -> str:
    """Return the headline of a report that has no methods to compare."""
    method = one.result.methods[one.leading_method]
    points = (f": at {share(p.coverage)} coverage, the risk is {p.risk:.1%}" for p in method.risk_at_coverage)
    return f"{one.leading_method} has an AUC of {figure(method.auc)} on {one.title}{next(points, '')}."


def findings(sets: Sequence[ReportedSet]) -> list[str]:
    """Say, for each method, where it is better than MaxProb, where it is worse, and what it costs."""
    return [_finding(sets, name) for name in methods_of(sets)]


def _finding(sets: Sequence[ReportedSet], name: str) -> str:
    measured = [one for one in sets if name in one.result.methods]
    cross_fitted = any(one.result.methods[name].fit == CROSS_FITTED for one in measured)
    title = f"{name} ({CROSS_FITTED})" if cross_fitted else name
    sentences = [f"{title} {_outcome(measured, name)}."]
    if unmeasured := [one.title for one in sets if name not in one.result.methods]:
        sentences.append(f"It was not measured on {joined_with_and(unmeasured)}.")
    if flattered := _fitted_on(sets, name):
        sentences.append(
            f"It was fitted on some of the very rows of {joined_with_and(flattered)}, which flatters it there."
        )
    if cost := measured[0].costs.get(name):
        sentences.append(f"It costs {cost}.")
    return " ".join(sentences)


def _outcome(sets: Sequence[ReportedSet], name: str) -> str:
    if not any(name in one.differences for one in sets):
        return "has an AUC of " + joined_with_and(
            [f"{figure(one.result.methods[name].auc)} on {one.title}" for one in sets]
        )
    clauses = []
    for verdict in ("better", "worse"):
        if found := _sets_where(sets, name, verdict):
            amounts = [f"{one.title} by {abs(one.differences[name].auc):.2f}" for one in found]
            clauses.append(f"{verdict} than MaxProb on {joined_with_and(amounts)}")
    if clauses and _sets_where(sets, name, "within noise"):
        clauses.append("within noise elsewhere")
    return "is " + ("; ".join(clauses) or "within noise of MaxProb")


def _sets_where(sets: Sequence[ReportedSet], method: str, verdict: str) -> list[ReportedSet]:
    return [one for one in sets if method in one.differences and one.differences[method].verdict == verdict]


def _fitted_on(sets: Sequence[ReportedSet], method: str) -> list[str]:
    """Return the sets that the method's calibrator was fitted on, ignoring a few stray duplicates."""
    measured = (one for one in sets if method in one.result.methods)
    return [one.title for one in measured if is_flattered(one.result.methods[method].fitted_on, one.result.rows)]


def _beat(methods: Sequence[str]) -> str:
    return f"{joined_with_and(methods)} {'beats' if len(methods) == 1 else 'beat'}"
