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
    noun = {"entity": "predicted entities", "label": "label decisions"}.get(result.unit, "rows")
    rows = noun if labelled.all() else f"{'sampled' if result.labelling else 'labelled'} {noun}"
    if curve.rows < FEWEST_FOR_SHARES or not labelled.all():
        rows = f"{curve.rows:,} {rows}" if curve.rows > 1 else "one labelled row"
    subject = "The cascade" if dump.provenance.has_two_models else "The model"
    if result.loss == "error" and curve.rows == 1:
        whole = f"{subject} is {'wrong' if curve.error else 'right'} on the {rows}"
    elif result.loss == "error":
        is_wrong = "is wrong or has no answer" if dump.unanswered[labelled].any() else "is wrong"
        whole = f"{subject} {is_wrong} on {_part(curve.covered_loss[-1], curve.rows, curve)} of the {rows}"
    else:
        measure = "grade" if result.loss == GRADED else "F1"
        whole = f"{subject} has a mean {measure} of {rough_percent(1 - curve.error)} on the {rows}"
    if result.answered:
        # With drawn labels, the line on the answered rows gives a risk that rests on more of them.
        part = "" if result.labelling else _answered_clause(dump, curve, result.loss)
    else:
        part = _surest_clause(curve, result.loss, f" by {method}" if len(result.methods) > 1 else "")
    others = "new ones" if labelled.all() else f"the other {counted(len(dump) - curve.rows, 'row')} or new ones"
    return [
        Headline(f"{whole}{part}."),
        Paragraph(f"This describes these rows, and promises nothing about {others}."),
    ]


def _part(count: float, rows: int, curve: Curve) -> str:
    if round(count) in (0, rows):
        return "all" if round(count) else "none"
    return f"{count:.0f}" if curve.rows < FEWEST_FOR_SHARES else rough_percent(count / rows)


def _clause(lost: float, rows: int, curve: Curve, loss: str) -> str:
    size = f"{rows}" if curve.rows < FEWEST_FOR_SHARES else rough_percent(rows / curve.rows)
    if loss == "error":
        return f", and on {_part(lost, rows, curve)} of the {size}"
    return f", and of {rough_percent(1 - lost / rows)} on the {size}"


def _answered_clause(dump: Dump, curve: Curve, loss: str) -> str:
    losses = dump.losses(loss)[dump.labelled & ~dump.array("abstain")]
    if len(losses) in (0, curve.rows):
        return f", and it answers {'all' if len(losses) else 'none'} of them"
    return f"{_clause(losses.sum(), len(losses), curve, loss)} that it answers"


def _surest_clause(curve: Curve, loss: str, by: str) -> str:
    """Name a part that a threshold can give, so that it never divides rows of equal confidence."""
    if curve.error in (0, 1) or curve.rows == 1:
        return ""
    if len(curve.sizes) == 1:
        return f", and it is equally sure of all of them{by}"
    covered, lost, is_few = curve.covered[:-1], curve.covered_loss[:-1], curve.rows < FEWEST_FOR_SHARES
    # The share is rounded down, which could leave out right rows only. So the risk is tested on that many rows.
    percents = 100 * covered // curve.rows
    named = covered if is_few else percents * curve.rows // 100
    # Failing a round risk, the part is about half of the rows, or more if those are all right.
    level = max(int(np.abs(2 * covered - curve.rows).argmin()), int(np.count_nonzero(lost == 0)) - 1)
    for risk in (risk for risk in RISKS if risk <= MOST_OF_ERROR * curve.error):
        if len(levels := np.flatnonzero((lost <= risk * named) & (covered >= LEAST_COVERAGE * curve.rows))):
            level = levels[-1]
            if is_few or not lost[level]:
                break
            bound = f"on at most {share(risk)} of" if loss == "error" else f"of at least {share(1 - risk)} on"
            return f", and {bound} the {percents[level]}% that it is surest of{by}"
    if not (is_few or lost[level]) and percents[level] and loss == "error":
        return f", and on none of the {percents[level]}% that it is surest of{by}"
    return f"{_clause(lost[level], covered[level], curve, loss)} that it is surest of{by}"
