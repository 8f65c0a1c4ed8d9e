"""The sentence that opens a labelled result: how often the model is wrong, and how often where it is sure."""

import numpy as np

from spscore.errors import counted
from spscore.metrics.curve import Curve, Ranking
from spscore.metrics.figures import Summary, confidence_of
from spscore.render.document import Document, Headline, Paragraph
from spscore.render.formatting import rough_percent, share
from spscore.store.dump import GRADED, Dump

RISKS = (0.05, 0.02, 0.01, 0.1, 0.2, 0.3, 0.005, 0.002, 0.001)
"""The round risks that a sentence or a next step may name, the most usual first."""
LEAST_COVERAGE, MOST_OF_ERROR = 0.2, 2 / 3
"""A risk is worth naming if it holds for this share of the rows, and is at most this share of the risk on all."""
FEWEST_FOR_SHARES = 100
"""Fewer rows are counted, since one of them is over 1%."""


def opening(result: Summary, dump: Dump, method: str) -> Document:
    """`dump` has the labelled rows that `result` was measured on."""
    labelled = dump.labelled
    curve = Ranking.of(confidence_of(dump, method)[labelled]).curve(dump.losses(result.loss)[labelled])
    if result.answered:
        # With drawn labels, the line on the answered rows gives a risk that rests on more of them.
        part = "" if result.labelling else _answered_clause(dump, curve, result.loss)
    else:
        part = _surest_clause(curve, result.loss)
        part += f" (ranked by {method})" if part and len(result.methods) > 1 else ""
    others = "new ones" if labelled.all() else f"the other {counted(len(dump) - curve.rows, 'row')} or new ones"
    return [
        Headline(f"{_whole_clause(result, dump, curve)}{part}."),
        Paragraph(f"This describes these rows, and promises nothing about {others}."),
    ]


def _whole_clause(result: Summary, dump: Dump, curve: Curve) -> str:
    subject = "The cascade" if dump.provenance.has_two_models else "The model"
    rows = {"entity": "predicted entities", "label": "label decisions"}.get(result.unit, "rows")
    if curve.rows == 1:
        rows = "one labelled row"
    elif not dump.labelled.all():
        rows = f"{curve.rows:,} {'sampled' if result.labelling else 'labelled'} {rows}"
    elif _is_counted(curve):
        rows = f"{curve.rows} {rows}"
    if result.loss != "error":
        measure = "grade" if result.loss == GRADED else "F1"
        return f"{subject} has a mean {measure} of {rough_percent(1 - curve.error)} on the {rows}"
    if curve.rows == 1:
        return f"{subject} is {'wrong' if curve.error else 'right'} on the {rows}"
    is_wrong = "is wrong or has no answer" if dump.unanswered[dump.labelled].any() else "is wrong"
    return f"{subject} {is_wrong} on {_mistakes(curve.covered_loss[-1], curve.rows, curve)} of the {rows}"


def _is_counted(curve: Curve) -> bool:
    return curve.rows < FEWEST_FOR_SHARES


def _mistakes(count: float, rows: int, curve: Curve) -> str:
    if round(count) in (0, rows):
        return "all" if round(count) else "none"
    return f"{count:.0f}" if _is_counted(curve) else rough_percent(count / rows)


def _exact_clause(lost: float, rows: int, curve: Curve, loss: str) -> str:
    size = f"{rows}" if _is_counted(curve) else rough_percent(rows / curve.rows)
    if loss != "error":
        return f", and of {rough_percent(1 - lost / rows)} on the {size}"
    if size == "1":
        return f", and {'wrong' if lost else 'right'} on the one"
    return f", and on {_mistakes(lost, rows, curve)} of the {size}"


def _answered_clause(dump: Dump, curve: Curve, loss: str) -> str:
    losses = dump.losses(loss)[dump.labelled & ~dump.array("abstain")]
    if len(losses) in (0, curve.rows):
        return f", and it answers {'all' if len(losses) else 'none'} of them"
    return f"{_exact_clause(losses.sum(), len(losses), curve, loss)} that it answers"


def _surest_clause(curve: Curve, loss: str) -> str:
    if curve.error in (0, 1) or curve.rows == 1:
        return ""
    if len(curve.sizes) == 1:
        return ", and it is equally sure of all of them"
    level, risk = _surest_part(curve)
    lost, rows = curve.covered_loss[level], curve.covered[level]
    percent = 100 * rows // curve.rows
    if not _is_counted(curve) and lost and risk:
        bound = f"on at most {share(risk)} of" if loss == "error" else f"of at least {share(1 - risk)} on"
        return f", and {bound} the {percent}% that it is surest of"
    if not _is_counted(curve) and not lost and percent and loss == "error":
        return f", and on none of the {percent}% that it is surest of"
    return f"{_exact_clause(lost, rows, curve, loss)} that it is surest of"


def _surest_part(curve: Curve) -> tuple[int, float | None]:
    """Return the level of the curve to speak of, and the round risk that holds there, if any.

    A level is a part that a threshold can give, so it never divides rows of equal confidence.
    """
    covered, lost = curve.covered[:-1], curve.covered_loss[:-1]
    # The sentence rounds the share down, which might leave out only right rows. So the risk must hold on that many.
    named = covered if _is_counted(curve) else (100 * covered // curve.rows) * curve.rows // 100
    for risk in RISKS:
        levels = np.flatnonzero((lost <= risk * named) & (covered >= LEAST_COVERAGE * curve.rows))
        if risk <= MOST_OF_ERROR * curve.error and len(levels):
            return int(levels[-1]), risk
    nearest_half, last_without_loss = np.abs(2 * covered - curve.rows).argmin(), np.count_nonzero(lost == 0) - 1
    return int(max(nearest_half, last_without_loss)), None
