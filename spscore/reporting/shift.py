"""A set's confidences and predicted labels, beside those of the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spscore.errors import counted, quoted
from spscore.metrics.drift import drift_of, heldout_profile, prediction_shares, profile_of, watched_confidence
from spscore.render.document import Table
from spscore.render.formatting import confidence_text, percent
from spscore.store.dump import Dump
from spscore.store.threshold import ConfidenceProfile

HELD_OUT = "held-out rows"
SHOWN_LABELS = 25
SHOWN_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Shift:
    name: str
    method: str
    now: ConfidenceProfile
    reference: str | None = None
    """What the set is compared with. It is None if there is nothing, as are `before` and `drifted`."""
    before: ConfidenceProfile | None = None
    drifted: bool | None = None

    @property
    def profiles(self) -> list[tuple[str, ConfidenceProfile]]:
        return [*([(self.reference, self.before)] if self.reference and self.before else []), (self.name, self.now)]

    @property
    def label_shares(self) -> list[tuple[str, dict[str, float]]]:
        """The shares of predicted labels, for the sets whose predictions are labels."""
        known = [(name, profile.predictions) for name, profile in self.profiles if profile.predictions]
        return known if self.now.predictions else []

    @property
    def labels(self) -> list[str]:
        """The predicted labels, those whose share changed most first, or else the most frequent."""
        shares = [shares for _, shares in self.label_shares]
        before = shares[0] if len(shares) > 1 else {}
        labels = sorted({label for one in shares for label in one})
        return sorted(labels, key=lambda label: -abs(self.now.predictions.get(label, 0) - before.get(label, 0)))

    @property
    def text(self) -> str:
        if self.reference is None:
            return "There are no held-out rows to compare it with."
        others = f"those of {'the ' if self.reference == HELD_OUT else ''}{self.reference}"
        if self.drifted is None:
            return f"There are too few rows to tell whether its confidences differ from {others}."
        return f"Its confidences {'have drifted' if self.drifted else 'show no drift'} from {others}."

    @property
    def label_text(self) -> str:
        """Name the label whose share changed most. Labels can shift a long way while confidences stay as they were."""
        if len(self.label_shares) < 2:
            return ""
        before, now = (percent(shares.get(self.labels[0], 0)) for _, shares in self.label_shares)
        return f"The largest change in predictions is for {quoted(self.labels[0])}, from {before} to {now}."

    def confidence_table(self) -> Table:
        rows = []
        for name, profile in self.profiles:
            values = np.quantile(profile.quantiles, SHOWN_QUANTILES, method="hazen")
            rows.append([name, *map(confidence_text, values.tolist())])
        return Table([f"percentile of {self.method}", *(f"{100 * share:g}th" for share in SHOWN_QUANTILES)], rows)

    def label_table(self) -> Table:
        sets, labels, rows = self.label_shares, self.labels, []
        for label in labels[:SHOWN_LABELS]:
            shares = [shares.get(label, 0) for _, shares in sets]
            change = [f"{100 * (shares[1] - shares[0]):+.1f}"] if len(sets) > 1 else []
            rows.append([label, *map(percent, shares), *change])
        header = ["prediction", *(name for name, _ in sets), *(["change, in points"] if len(sets) > 1 else [])]
        left_out = len(labels) - len(rows)
        return Table(header, rows, footnote=f"Left out: {counted(left_out, 'further label')}." if left_out else "")


def shift_of(name: str, dump: Dump, method: str, references: Sequence[tuple[str, Dump]]) -> Shift:
    """Compare a set with the rows that its threshold was chosen on, or else with the first reference that fits it."""
    confidence, rule = watched_confidence(dump, method), dump.provenance.threshold
    groups = dump.group_count()
    now = ConfidenceProfile(profile_of(confidence, groups).quantiles, groups, prediction_shares(dump))
    if rule and rule.profile and (rule.method == method or rule.cascade):
        return Shift(name, rule.method, now, HELD_OUT, rule.profile, rule.drifted if rule.drift_tested else None)
    for title, other in references:
        if _is_comparable(dump, other, method):
            before = heldout_profile(other, method)
            return Shift(name, method, now, title, before, drift_of(dump, method, before).drifted)
    return Shift(name, method, now)


def _is_comparable(dump: Dump, other: Dump, method: str) -> bool:
    """Confidences can be compared if they come from the same model and the same calibrator."""
    run, others = dump.provenance, other.provenance
    return (
        method in other.methods
        and other.has("group_hash")
        and run.conditions.model_hash == others.conditions.model_hash
        and run.calibrators.get(method) == others.calibrators.get(method)
    )
