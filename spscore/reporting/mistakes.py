"""A set's mistakes, and which of them were answered."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Ints
from spscore.errors import counted
from spscore.metrics.formatting import Rows, threshold_text
from spscore.metrics.summary import confidence_of
from spscore.store.dump import P_CORRECT, Dump

SHOWN_MISTAKES, SHOWN_CONFUSIONS = 15, 8


@dataclass(frozen=True)
class Mistakes:
    text: str
    confusions: Rows
    """The pairs of a label and a prediction that recur most among the answered mistakes. It may be empty."""
    worst: Rows
    """The most confident mistakes, the answered ones first. It is empty if there are no mistakes."""


def mistakes_of(dump: Dump, method: str) -> Mistakes:
    wrong = np.flatnonzero(dump.labelled & ~dump.correct)
    if not len(wrong):
        return Mistakes("There are none.", [], [])
    reviewed = dump.array("abstain") if dump.has("abstain") else np.zeros(len(dump), bool)
    worst = wrong[np.lexsort((-confidence_of(dump, method)[wrong], reviewed[wrong]))[:SHOWN_MISTAKES]]
    text = f"The model made {counted(len(wrong), 'mistake')}."
    if not dump.has("abstain"):
        return Mistakes(text, [], _rows(dump.take(worst), method))
    answered, right = wrong[~reviewed[wrong]], int((reviewed & dump.correct).sum())
    text += (
        f" It answered {len(answered):,} of them ({len(answered) / len(wrong):.1%}), and sent"
        f" {len(wrong) - len(answered):,} to review, along with {counted(right, 'right prediction')}."
    )
    return Mistakes(text, _confusions(dump, answered), _rows(dump.take(worst), method))


def _rows(dump: Dump, method: str) -> Rows:
    """Return the columns that help a person to judge the mistakes."""
    columns = [("confidence", list(map(threshold_text, confidence_of(dump, method).tolist())))]
    if dump.has("abstain"):
        columns += [("decision", ["review" if abstain else "answered" for abstain in dump.array("abstain")])]
    if dump.provenance.p_correct:
        columns += [(P_CORRECT, [f"{value:.3f}" for value in dump.array(P_CORRECT)])]
    names = filter(dump.has, dict.fromkeys(["id", "entity", "prediction", "choice", "label", *dump.provenance.kept]))
    columns += [(name, _texts(dump, name)) for name in names]
    return list(zip(*([name, *cells] for name, cells in columns), strict=True))


def _confusions(dump: Dump, rows: Ints) -> Rows:
    if not (dump.has("label") and dump.has("prediction")):
        return []
    pairs = dump.select(["label", "prediction"]).take(rows)
    counts = Counter(zip(_texts(pairs, "label"), _texts(pairs, "prediction"), strict=True))
    common = [[*pair, f"{count:,}"] for pair, count in counts.most_common(SHOWN_CONFUSIONS) if count > 1]
    return [["label", "prediction", "answered mistakes"], *common] if common else []


def _texts(dump: Dump, column: str) -> list[str]:
    return list(dump.texts(column).fill_null("").to_pylist())
