"""Whether confidences still look like the held-out ones that a threshold was chosen on."""

import math

import numpy as np

from spscore.arrays import Floats
from spscore.store.threshold import ConfidenceProfile

QUANTILES = 200
FALSE_ALARM_RATE = 0.001
MIN_DISTANCE = 0.05
"""On millions of rows any difference is significant, so a difference must also be large enough to matter."""


def profile_of(confidence: Floats, groups: int) -> ConfidenceProfile:
    quantiles = np.quantile(confidence, (np.arange(QUANTILES) + 0.5) / QUANTILES, method="inverted_cdf")
    return ConfidenceProfile(tuple(quantiles.tolist()), groups)


def has_drifted(profile: ConfidenceProfile, confidence: Floats, groups: int) -> bool:
    """Run the two-sample Kolmogorov-Smirnov test, counting each group as one observation."""
    before, now = np.array(profile.quantiles), np.sort(confidence)
    distance = max(
        np.abs(before.searchsorted(before, side) / len(before) - now.searchsorted(before, side) / len(now)).max()
        for side in ("left", "right")
    )
    noise = math.sqrt(math.log(2 / FALSE_ALARM_RATE) / 2 * (1 / profile.groups + 1 / groups))
    return bool(distance > max(noise, MIN_DISTANCE))
