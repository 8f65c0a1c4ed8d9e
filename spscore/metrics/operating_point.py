"""A method's threshold for a target, and what would help where there is none."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools
from spscore.errors import InputError, require_share
from spscore.metrics.intervals import Groups
from spscore.metrics.summary import confidence_of
from spscore.metrics.thresholds import Candidates, Cut
from spscore.store.dump import Dump

log = logging.getLogger(__name__)

NOTABLE_DESIGN_EFFECT = 1.5


@dataclass(frozen=True)
class Target:
    risk: float | None
    coverage: float | None
    delta: float

    def __post_init__(self) -> None:
        if self.risk is not None and self.coverage is not None:
            raise InputError("give --target-risk or --target-coverage, not both.")
        require_share("--target-coverage", self.coverage)
        for flag, share in (("--target-risk", self.risk), ("--delta", self.delta)):
            if share is not None and not 0 < share < 1:
                raise InputError(f"{flag} is a share between 0 and 1 (0.05 is 5%), not {share}.")

    def __bool__(self) -> bool:
        return self.risk is not None or self.coverage is not None


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """The field names are keys of `calibrate`'s JSON."""

    method: str
    met: bool
    guaranteed: bool
    threshold: float | None
    """Where a risk target was not met, the empirical one, which promises nothing."""
    rows: int
    coverage: float
    risk: float | None
    risk_bound: float | None
    """What the true risk is under, with probability 1 − delta."""
    rows_needed: int | None = None
    reachable_risk: float | None = None


def answerable_rows(dump: Dump) -> Bools:
    """An empty answer to a question is an abstention, whatever its confidence."""
    if not dump.has("best_answers"):
        return np.ones(len(dump), dtype=bool)
    return np.asarray(dump.array("prediction") != "")


def operating_point(dump: Dump, method: str, target: Target) -> OperatingPoint:
    """`dump` holds rows that the method was not fitted on, all labelled if the target is a risk."""
    offered = answerable_rows(dump)
    if not offered.any():
        raise InputError(
            f"{dump.name}: the model gave no answer to any row, so there is nothing to set a threshold on."
        )
    confidence, wrong = confidence_of(dump, method)[offered], (dump.labelled & ~dump.correct)[offered]
    candidates, labelled = Candidates(confidence, wrong), dump.labelled[offered]

    def point(cut: Cut | None, met: bool, **advice: float | None) -> OperatingPoint:
        judged = Cut(cut.threshold, int(labelled[confidence >= cut.threshold].sum()), cut.mistakes) if cut else None
        bound = judged.risk_bound(target.delta) if judged and judged.answered and target.coverage else None
        return OperatingPoint(
            method=method,
            met=met,
            guaranteed=met and target.risk is not None,
            threshold=cut.threshold if cut else None,
            rows=len(dump),
            coverage=cut.answered / len(dump) if cut else 0.0,
            risk=judged.mistakes / judged.answered if judged and judged.answered else None,
            risk_bound=target.risk if met and target.risk else bound,
            **advice,  # type: ignore[arg-type]
        )

    if target.risk is None:
        wanted = math.ceil(round((target.coverage or 1) * len(dump), 6))
        return point(candidates.answering(wanted), met=wanted <= len(confidence))
    if cut := candidates.guaranteed(target.risk, target.delta):
        answered = confidence >= cut.threshold
        _warn_of_dependence(dump.name, wrong[answered], Groups(dump.array("group_hash")[offered][answered]))
        return point(cut, met=True)
    growth = candidates.growth_needed(target.risk, target.delta)
    looser = (_two_digits(target.risk * 1.1**step) for step in range(1, math.ceil(-math.log(target.risk, 1.1))))
    return point(
        candidates.empirical(target.risk),
        met=False,
        rows_needed=None if growth is None else int(_two_digits(max(growth, 1.5) * len(dump))),
        reachable_risk=next((risk for risk in looser if risk < 1 and candidates.guaranteed(risk, target.delta)), None),
    )


def _warn_of_dependence(name: str, wrong: Bools, groups: Groups) -> None:
    if groups.design_effect(wrong) > NOTABLE_DESIGN_EFFECT:
        log.warning(
            "%s: mistakes cluster in rows that share a text, and the guarantee takes rows to be independent.\n"
            "It is weaker than stated here. Keep one row of each group to restore it.",
            name,
        )


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
