"""`compare`: the changes between two dumps, and the rule that says which model to ship."""

import logging
from collections.abc import Mapping, Sequence

from spscore.calibration.decisions import single_method
from spscore.estimators.methods import asked_methods
from spscore.gate.changes import Changes
from spscore.gate.comparison import BY_EXAMPLE, A, B, Comparison, PairedChange, Side
from spscore.gate.flips import find_flips, on_all_rows
from spscore.gate.pairing import on_common_terms, pair, scored_set
from spscore.gate.verdict import fitted_on
from spscore.metrics import paired
from spscore.metrics.curve import POINTS
from spscore.metrics.decisions import Decisions
from spscore.metrics.figures import is_flattered
from spscore.metrics.intervals import FEWEST_GROUPS
from spscore.metrics.measures import MeasureOptions
from spscore.render.formatting import joined_with_and, share
from spscore.store.dump import REFERENCE, Dump
from spscore.store.threshold import Rule

log = logging.getLogger(__name__)

OTHER = {A: B, B: A}
_MERITS = {
    "auc": "has the lower AUC",
    "accuracy": "is more accurate",
    "recall": "finds more of the gold entities",
    "coverage": "answers more rows",
    "risk": "has the lower risk",
    "cost": "costs less per row",
}


def judged_methods(dumps: Sequence[Dump], thresholds: Sequence[float | Rule | None], typed: Sequence[str]) -> list[str]:
    """Judge each side by its deployed method. If either has none, judge both by a method that they share."""
    rules = [
        given if isinstance(given, Rule) else dump.provenance.threshold
        for dump, given in zip(dumps, thresholds, strict=True)
    ]
    offered = [asked_methods(dump.methods, typed) for dump in dumps]
    own = [rule.method for rule, names in zip(rules, offered, strict=True) if rule and rule.method in names]
    if len(own) == 2:
        return own
    if shared := [name for name in (*own, REFERENCE, *offered[0]) if all(name in names for names in offered)]:
        return [shared[0]] * 2
    return [single_method(dump, typed, "`compare` judges") for dump in dumps]


def compare_dumps(dumps: Sequence[Dump], methods: Sequence[str], measuring: MeasureOptions) -> Comparison:
    """Compare two dumps that have their decisions. `methods` gives the method that each is judged by."""
    if undecided := [dump.name for dump in dumps if not dump.has("abstain")]:
        message = "%s: has no abstain column, so coverage and risk are not compared. --threshold T gives both one"
        log.log(logging.INFO if len(undecided) == 2 else logging.WARNING, message, undecided[0])
    before, after = (
        scored_set(dump.name, dump, measuring.loss, measuring.auc_rule) for dump in on_common_terms(*dumps)
    )
    pairing = pair(before, after)
    changes = Changes(pairing)
    changes.require_groups(2)
    measured = side_by_side = [dumps[0].take(pairing.before_rows), dumps[1].take(pairing.after_rows)]
    shared_rows = len(pairing.after_rows)
    if after.has_own_rows:
        side_by_side, shared_rows = on_all_rows(dumps)
    a, b = (_side(*side, measuring.loss, shared_rows) for side in zip(dumps, measured, methods, strict=True))
    measures = measures_of(changes, methods) | {"cost": _cost(changes, dumps)}
    shared = [method for method in dumps[0].methods if method in changes.methods]
    ship, reason = choose({A: a, B: b}, {name: one for name, one in measures.items() if one}, changes.groups)
    flips, flipped = find_flips(side_by_side, methods)
    return Comparison(
        ship=ship,
        reason=reason,
        a=a,
        b=b,
        paired_by=BY_EXAMPLE if after.has_own_rows else after.paired_by,
        rows=len(side_by_side[0]),
        labelled=int(side_by_side[0].labelled.sum()),
        groups=changes.groups,
        loss=measuring.loss,
        **measures,
        methods={method: auc for method in shared if (auc := _auc(changes, [method, method]))},
        flips=flips,
        out=None,
        flipped=flipped,
    )


def _side(whole: Dump, measured: Dump, method: str, loss: str, shared_rows: int) -> Side:
    return Side(
        source=whole.name,
        signature=whole.provenance.signature,
        method=method,
        fitted_on=fitted_on(whole, method),
        rows=len(whole),
        unpaired=len(whole) - shared_rows,
        answered=Decisions(measured, loss).answered(),
    )


def measures_of(changes: Changes, methods: Sequence[str]) -> dict[str, PairedChange | None]:
    return {
        "auc": _auc(changes, methods),
        "accuracy": _described(changes.accuracy(), higher_is_better=True),
        "recall": _described(changes.recall(), higher_is_better=True),
        "coverage": _described(changes.coverage(), higher_is_better=True),
        "risk": _described(changes.risk(), higher_is_better=False),
    }


def _auc(changes: Changes, methods: Sequence[str]) -> PairedChange | None:
    curve = changes.curve(*methods)
    return _described(curve.auc, higher_is_better=False, limit=POINTS) if curve else None


def _cost(changes: Changes, dumps: Sequence[Dump]) -> PairedChange | None:
    """Both thresholds must have been chosen for the same costs. A cascade has a further one, and is not compared."""
    rules = [dump.provenance.threshold for dump in dumps]
    (wrong, review), *others = {(rule.cost_wrong, rule.cost_review) if rule else (None, None) for rule in rules}
    if others or not (wrong and review) or any(rule and rule.cascade for rule in rules):
        return None
    return _described(changes.cost(wrong, review), higher_is_better=False, limit=max(wrong, review))


def _described(change: paired.Change | None, higher_is_better: bool, limit: float = 1) -> PairedChange | None:
    if change is None:
        return None
    return PairedChange(
        a=change.before,
        b=change.after,
        change=change.rise,
        interval=change.interval(limit),
        se=change.se,
        p_value=change.two_sided_p_value,
        better=(B if (change.rise > 0) == higher_is_better else A) if change.moved else None,
    )


def choose(sides: Mapping[str, Side], changes: Mapping[str, PairedChange], groups: int) -> tuple[str | None, str]:
    """Return the side to ship, or None, with the reason. `changes` holds the measures that there are, by name."""
    if "auc" not in changes:
        return None, "the rows have no labels, so nothing says which predictions are right"
    if groups < FEWEST_GROUPS:
        return None, f"the labelled rows make only {groups} groups, and a verdict takes {FEWEST_GROUPS}"
    adjusted = dict(zip(changes, paired.holm([change.p_value for change in changes.values()]), strict=True))
    wins = {name: change.better for name, change in changes.items() if change.better and adjusted[name] <= paired.ALPHA}
    ship, reason = _by_wins(sides, changes, wins)
    if ship and is_flattered(sides[ship].fitted_on, sides[ship].rows):
        return None, f"{reason}, but its calibrator was fitted on {sides[ship].fitted_on:,} of these rows"
    if broken := [name for name in sides if _breaks_target(sides[name]) and name != OTHER.get(ship or "")]:
        reason += f"; {'both break their' if len(broken) == 2 else f'{broken[0]} breaks its'} target risk"
    return ship, reason


def _by_wins(
    sides: Mapping[str, Side], changes: Mapping[str, PairedChange], wins: Mapping[str, str]
) -> tuple[str | None, str]:
    if (safer := wins.get("risk")) and _breaks_target(sides[OTHER[safer]]) and not _breaks_target(sides[safer]):
        target = share(_target(sides[OTHER[safer]]) or 0)
        return safer, f"{safer} {_MERITS['risk']}, and {OTHER[safer]} breaks its target of {target}"
    if cheaper := wins.get("cost"):
        return cheaper, f"{cheaper} {_MERITS['cost']}"
    counted = {name: side for name, side in wins.items() if _counts(name, side, sides, changes)}
    if len(winners := set(counted.values())) == 1:
        ship = winners.pop()
        against = _merits({name: side for name, side in wins.items() if side != ship})
        return ship, _merits(counted) + (f"; at these thresholds {against}" if against else "")
    if winners:
        return None, f"it is a trade-off: {_merits(wins)}"
    if wins:
        return None, f"only the thresholds differ beyond noise, and they trade coverage for risk: {_merits(wins)}"
    if any(change.better for change in changes.values()):
        return None, f"no change is beyond noise, once it is allowed for that {len(changes)} measures were tested"
    return None, "no change is beyond noise"


def _counts(name: str, side: str, sides: Mapping[str, Side], changes: Mapping[str, PairedChange]) -> bool:
    """Any model gains coverage or sheds risk by moving its threshold, so a gain counts only if it is not paid for."""
    if name == "risk":
        return _value(changes["coverage"], side) >= _value(changes["coverage"], OTHER[side])
    if name != "coverage":
        return True
    if "risk" not in changes:
        return False
    # The stricter target is the one that is known to be acceptable.
    target = min(filter(None, map(_target, sides.values())), default=0)
    return _value(changes["risk"], side) <= max(target, _value(changes["risk"], OTHER[side]))


def _value(change: PairedChange, side: str) -> float:
    return change.a if side == A else change.b


def _target(side: Side) -> float | None:
    return side.answered.target_risk if side.answered else None


def _breaks_target(side: Side) -> bool:
    return bool(side.answered and side.answered.target_broken)


def _merits(wins: Mapping[str, str]) -> str:
    merits = {side: [_MERITS[name] for name, winner in wins.items() if winner == side] for side in (A, B)}
    return ", while ".join(f"{side} {joined_with_and(phrases)}" for side, phrases in merits.items() if phrases)
