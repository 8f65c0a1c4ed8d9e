"""What `compare` says: which side to ship, the two sides, the changes between them, and the rows that flipped."""

from typing import Any

from spscore.errors import counted
from spscore.gate.comparison import BY_EXAMPLE, A, B, Comparison, PairedChange, Side
from spscore.gate.flips import OWN_COLUMNS
from spscore.render.document import Block, Document, Facts, Headline, Paragraph, Table
from spscore.render.formatting import NONE, confidence_text, figure, share, shortened
from spscore.render.summary import MIXED_CONFIDENCES, condition_text, mixes_confidences
from spscore.render.text import to_text

SHOWN_ROWS, SHOWN_KEPT = 10, 2


def comparison_document(comparison: Comparison) -> Document:
    return [
        Headline(_verdict(comparison)),
        Facts([(A, [_side(comparison.a)]), (B, [_side(comparison.b)])]),
        Paragraph(_pairing(comparison)),
        *_measures(comparison),
        _flips(comparison),
    ]


def comparison_text(comparison: Comparison) -> str:
    return to_text(comparison_document(comparison))


def _pairing(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    rows = f"{counted(comparison.rows, 'row')} paired by {comparison.paired_by}, {comparison.labelled:,} labelled"
    if comparison.paired_by == BY_EXAMPLE:
        rows = f"the same examples; {comparison.rows:,} entities, {a.unpaired:,} only in A and {b.unpaired:,} only in B"
    elif a.unpaired or b.unpaired:
        rows += f"; left over: {a.unpaired:,} in A, {b.unpaired:,} in B"
    return rows


def _side(side: Side) -> str:
    text, answered = side.source, side.answered
    if answered and answered.method:
        text += f": answers {condition_text(answered)}"
        text += f", for a target risk of {share(answered.target_risk)}" if answered.target_risk else ""
        text += "; its confidences have drifted from the held-out set's" if answered.drifted else ""
    return text


def _measures(comparison: Comparison) -> Document:
    leading = " → ".join(dict.fromkeys([comparison.a.method, comparison.b.method]))
    aucs = {leading: comparison.auc} | comparison.methods
    shares = {"precision" if comparison.recall else "accuracy": comparison.accuracy, "recall": comparison.recall}
    shares |= {"coverage": comparison.coverage, "risk": comparison.risk}
    rows = [
        *(_measure(f"AUC, {name}", change, ".2f") for name, change in aucs.items() if change),
        *(_measure(name, change, ".2f", percent=True) for name, change in shares.items() if change),
        *([_measure("cost per row", comparison.cost, ".3g")] if comparison.cost else []),
    ]
    is_mixed = any(aucs.values()) and any(mixes_confidences(side.answered) for side in (comparison.a, comparison.b))
    header = ["", A, B, "change [95% interval]", ""]
    return [Table(header, rows, footnote=MIXED_CONFIDENCES if is_mixed else "")] if rows else []


def _measure(name: str, change: PairedChange, form: str, percent: bool = False) -> list[str]:
    scale, unit = (100, "%") if percent else (1, "")
    low, high = change.interval
    return [
        name,
        *(f"{scale * value:{form}}{unit}" for value in (change.a, change.b)),
        figure(scale * change.change, (scale * low, scale * high), f"+{form}"),
        f"{change.better} is better" if change.better else "within noise",
    ]


def _flips(comparison: Comparison) -> Block:
    flips, flipped = comparison.flips, comparison.flipped
    if not len(flipped):
        return Paragraph("no row flipped")
    counts = {
        "fixed": flips.fixed,
        "broken": flips.broken,
        "otherwise changed" if comparison.labelled else "changed": flips.changed,
        "now answered": flips.now_answered,
        "now reviewed": flips.now_reviewed,
    }
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    caption = [f"{counted(len(flipped), 'row')} flipped: {kinds}"]
    if flips.new_answered_mistakes:
        caption += [f"B answers {counted(flips.new_answered_mistakes, 'row')} wrongly where A was right or abstained"]
    kept = [name for name in flipped.column_names if name not in OWN_COLUMNS][:SHOWN_KEPT]
    labels = ["label"] if comparison.labelled and "label" in flipped.column_names else []
    rows = [
        [
            _cell(row["id"]),
            ", ".join(filter(None, [row["flip"], row.get("decision")])),
            *(_cell(row[name]) for name in labels),
            *(_scored(row, side) for side in "ab"),
            *(_cell(row[name]) for name in kept),
        ]
        for row in flipped.slice(0, SHOWN_ROWS).to_pylist()
    ]
    rest = f"and {len(flipped) - SHOWN_ROWS:,} more; --out FILE writes them all" if len(flipped) > SHOWN_ROWS else ""
    footnote = f"all of them are in {comparison.out}" if comparison.out else rest
    return Table(["id", "flip", *labels, A, B, *map(_cell, kept)], rows, caption=caption, footnote=footnote)


def _scored(row: dict[str, Any], side: str) -> str:
    grade = row.get(f"correct_{side}")
    verdict = f"grade {grade:g}" if isinstance(grade, float) else {True: "right", False: "wrong", None: None}[grade]
    return f"{_cell(row.get(f'prediction_{side}', verdict))} ({confidence_text(row[f'confidence_{side}'])})"


def _cell(value: str | int | list[str] | None) -> str:
    text = f"[{', '.join(value)}]" if isinstance(value, list) else NONE if value in (None, "") else str(value)
    return shortened(text)


def _verdict(comparison: Comparison) -> str:
    if comparison.ship is None:
        return f"cannot tell which to ship: {comparison.reason}"
    side = comparison.a if comparison.ship == A else comparison.b
    return f"ship {comparison.ship} ({side.source}): {comparison.reason}"
