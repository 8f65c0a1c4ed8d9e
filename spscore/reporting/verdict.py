"""The sentences that open the report: whether the target holds, under which rule, and which methods are best."""

from collections.abc import Callable, Sequence
from functools import partial

from spscore.errors import counted
from spscore.metrics.decisions import Decisions
from spscore.metrics.figures import is_flattered
from spscore.render.formatting import Spelling, figure, joined_with_and, percent, share, threshold_text
from spscore.render.summary import condition_text
from spscore.reporting.decision import BROKEN, DRIFTED, HOLDS, IN_DOUBT, NO_TARGET, UNLABELLED, UNUSED, Standing
from spscore.reporting.sets import ReportedSet, labelled_sets, methods_of
from spscore.store.dump import CROSS_FITTED, Dump

OUTCOMES = {
    BROKEN: "is broken on {}",
    DRIFTED: "may not hold on {}, where confidences have drifted",
    IN_DOUBT: "is in doubt on {}",
    HOLDS: "holds on {}",
    UNLABELLED: "cannot be checked on {} without labels",
    UNUSED: "is not tested on {}, where no labelled row is answered",
}
"""What the headline says of a target, the worst outcome first."""


def headline(sets: Sequence[ReportedSet]) -> str:
    """Say whether the target holds. Without a target, say what the threshold does, or else which method is best."""
    targets = dict.fromkeys(_target_name(one.dump) for one in sets if one.standing)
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


def worst_outcome(sets: Sequence[ReportedSet]) -> str:
    found = {one.standing.outcome for one in sets if one.standing}
    return next((outcome for outcome in OUTCOMES if outcome in found), NO_TARGET)


def _target_sentence(target: str, sets: Sequence[ReportedSet]) -> str:
    outcomes = [(one.standing.outcome, one.title) for one in sets if one.standing and _target_name(one.dump) == target]
    first, *others = (
        wording.format(joined_with_and(titles))
        for outcome, wording in OUTCOMES.items()
        if (titles := [title for found, title in outcomes if found == outcome])
    )
    return " ".join([f"{target} {first}.", *(f"It {other}." for other in others)])


def setup(sets: Sequence[ReportedSet], spelled: Spelling = threshold_text) -> list[tuple[str, str]]:
    """Name the model, the target and the rule. Where the sets differ in one, each version names its sets."""
    subjects: dict[str, Callable[[Dump], str]] = {"Model": partial(_model_text, dumps=[one.dump for one in sets])}
    subjects |= {"Target": _target_text} if any(one.standing for one in sets) else {}
    facts = []
    for subject, describe in (subjects | {"Threshold": partial(_rule_text, spelled=spelled)}).items():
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
            sentences.append(_standing_sentence(one.title, one.result.rows, one.standing))
        elif one.shift:
            sentences.append(f"{one.title} has no labels. {one.shift.text} {one.shift.label_text}".strip())
    return sentences


def _model_text(dump: Dump, dumps: Sequence[Dump]) -> str:
    """One model may have been run from several folders, so it is named as in the first of `dumps` that it made."""
    run = dump.provenance
    if run.scored_by is None:
        return "not named; the scores were made elsewhere"
    model_hash = run.conditions.model_hash or ""
    alike = (one.provenance.scored_by for one in dumps if one.provenance.conditions.model_hash == model_hash)
    then = f", then {run.cascade.answered_by}" if run.cascade and run.has_two_models else ""
    return f"{next(filter(None, alike)).model}{then} ({run.conditions.precision}, {model_hash[:12]})"


def _target_name(dump: Dump) -> str:
    rule = dump.provenance.threshold
    if rule and rule.target_coverage:
        return f"The {share(rule.target_coverage)} coverage target"
    if rule and rule.cost_wrong:
        return "The cost target"
    return f"The {share(rule.target_risk)} risk target" if rule and rule.target_risk else ""


def _target_text(dump: Dump) -> str:
    rule = dump.provenance.threshold
    each = f", for each {rule.per}" if rule and rule.per else ""
    if rule and rule.target_coverage:
        return f"answer at least {share(rule.target_coverage)} of the rows{each}"
    if rule and rule.cost_wrong:
        return f"the lowest cost, where a wrong answer costs {rule.cost_wrong:g} and a review {rule.cost_review:g}"
    if rule and rule.target_risk:
        if dump.is_graded:
            return f"the answered rows' mean grade is at least {1 - rule.target_risk:g}{each}"
        return f"at most {share(rule.target_risk)} of the answered rows are wrong{each}"
    if rule and rule.cascade and rule.cascade.target_agreement:
        least = share(rule.cascade.target_agreement)
        return f"at least {least} of the rows get the large model's prediction, which this dump cannot check"
    return "none"


def _rule_text(dump: Dump, spelled: Spelling) -> str:
    rule = dump.provenance.threshold
    if rule is None:
        return "answer where the abstain column is false" if dump.has("abstain") else "none, so every row is answered"
    if dump.provenance.cascade and (answered := Decisions(dump, "error").answered()) and answered.handed_on:
        rest = "review" if answered.handed_on.answered_by and not answered.handed_on.target_agreement else "hand on"
        return f"answer {condition_text(answered, spelled)}, and {rest} the rest"
    least = f"the threshold of the row's {rule.per}" if rule.per else spelled(rule.threshold)
    return f"answer where {rule.method} is at least {least}, and review the rest"


def _standing_sentence(title: str, rows: int, standing: Standing) -> str:
    answered = standing.answered
    risk = "" if answered.risk is None else f", at a risk of {percent(answered.risk, answered.risk_interval, 2)}"
    sentences = [f"{title}: {answered.coverage:.1%} of {counted(rows, 'row')} are answered{risk}.", standing.text]
    if answered.risk is None and answered.expected_risk is not None:
        sentences.append(
            f"The expected risk is {percent(answered.expected_risk, digits=2)}, which is only an estimate."
        )
    return " ".join(filter(None, sentences))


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
