"""Whether confidences still look like the held-out ones that a threshold was chosen on."""

import math

import numpy as np

from spscore.arrays import Floats
from spscore.store.threshold import ConfidenceProfile

QUANTILES = 200
FALSE_ALARMS = 0.001
LEAST_DISTANCE = 0.05
"""On millions of rows any difference is significant, so one must also be large enough to matter."""


def profile_of(confidence: Floats, groups: int) -> ConfidenceProfile:
    quantiles = np.quantile(confidence, (np.arange(QUANTILES) + 0.5) / QUANTILES, method="inverted_cdf")
    return ConfidenceProfile(tuple(quantiles.tolist()), groups)


def has_drifted(profile: ConfidenceProfile, confidence: Floats, groups: int) -> bool:
    """The two-sample Kolmogorov-Smirnov test, which counts a group as one observation."""
    before, now = np.array(profile.quantiles), np.sort(confidence)
    distance = max(
        np.abs(before.searchsorted(before, side) / len(before) - now.searchsorted(before, side) / len(now)).max()
        for side in ("left", "right")
    )
    noise = math.sqrt(math.log(2 / FALSE_ALARMS) / 2 * (1 / profile.groups + 1 / groups))
    return bool(distance > max(noise, LEAST_DISTANCE))
