"""Which of two models to ship. docs/compare.md gives the rule in words."""

from collections.abc import Mapping

from spscore.gate.comparison import A, B, PairedChange, Side
from spscore.metrics import paired
from spscore.metrics.figures import is_flattered
from spscore.metrics.intervals import FEWEST_GROUPS
from spscore.render.formatting import joined_with_and, share

OTHER = {A: B, B: A}
_MERITS = {
    "auc": "has the lower AUC",
    "accuracy": "is more accurate",
    "recall": "finds more of the gold entities",
    "coverage": "answers more rows",
    "risk": "has the lower risk",
    "cost": "costs less per row",
}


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
