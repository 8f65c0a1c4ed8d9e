"""Whether confidences still look like the held-out ones that a threshold was chosen on."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from spscore.arrays import Floats
from spscore.metrics.figures import confidence_of
from spscore.metrics.slices import MAX_SLICES
from spscore.store.dump import Dump
from spscore.store.threshold import ConfidenceProfile
from spscore.tasks.units import predicts_labels

QUANTILES = 200
FALSE_ALARM_RATE = 0.001
MIN_DISTANCE = 0.05
"""On millions of rows any difference is significant, so a difference must also be large enough to matter."""
FEWEST_GROUPS = 20
"""With fewer on either side, the test would miss even a shift of half the rows."""


def profile_of(confidence: Floats, groups: int) -> ConfidenceProfile:
    quantiles = np.quantile(confidence, (np.arange(QUANTILES) + 0.5) / QUANTILES, method="inverted_cdf")
    return ConfidenceProfile(tuple(quantiles.tolist()), groups)


def heldout_profile(heldout: Dump, method: str) -> ConfidenceProfile:
    profile = profile_of(confidence_of(heldout, method), heldout.group_count())
    return replace(profile, predictions=prediction_shares(heldout))


def prediction_shares(dump: Dump) -> dict[str, float]:
    """Return the share of the rows that each label was predicted for, or nothing if predictions are free text."""
    if not (dump.has("prediction") and predicts_labels(dump.provenance)):
        return {}
    counts = pc.value_counts(dump.table["prediction"].drop_null()).to_pylist()
    return (
        dict(sorted((one["values"], one["counts"] / len(dump)) for one in counts)) if len(counts) <= MAX_SLICES else {}
    )


@dataclass(frozen=True)
class Drift:
    """The two-sample Kolmogorov-Smirnov test of some rows against held-out ones. A group counts as one observation."""

    distance: float
    """The largest difference that any threshold would show between the two sets' coverages."""
    groups: int
    heldout_groups: int

    @property
    def limit(self) -> float:
        """The largest distance that passes."""
        noise = math.sqrt(math.log(2 / FALSE_ALARM_RATE) / 2 * (1 / self.heldout_groups + 1 / self.groups))
        return min(1.0, max(noise, MIN_DISTANCE))

    @property
    def drifted(self) -> bool | None:
        """It is None if no drift is found, and there are too few groups for that to mean anything."""
        if self.distance > self.limit:
            return True
        return False if min(self.groups, self.heldout_groups) >= FEWEST_GROUPS else None


def drift_of(dump: Dump, method: str, profile: ConfidenceProfile) -> Drift:
    """Test a dump's confidences against the held-out rows' profile."""
    return measure_drift(profile, confidence_of(dump, method), dump.group_count())


def measure_drift(profile: ConfidenceProfile, confidence: Floats, groups: int) -> Drift:
    before, now = np.array(profile.quantiles), np.sort(confidence)
    gaps = (
        before.searchsorted(before, side) / len(before) - now.searchsorted(before, side) / len(now)
        for side in ("left", "right")
    )
    return Drift(max(float(np.abs(gap).max()) for gap in gaps), groups, profile.groups)
