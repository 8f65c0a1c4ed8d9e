"""Whether confidences still look like the held-out ones that a threshold was chosen on."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from spscore.arrays import Floats, Ints
from spscore.metrics.answering import without_unanswered
from spscore.metrics.figures import confidence_of
from spscore.metrics.intervals import effective_count
from spscore.metrics.slices import MAX_SLICES
from spscore.store.dump import CONFIDENCE, FIRST_CONFIDENCE, UNANSWERED, Dump
from spscore.store.threshold import ConfidenceProfile
from spscore.tasks.units import predicts_labels

QUANTILES = 200
FALSE_ALARM_RATE = 0.001
MIN_DISTANCE = 0.05
"""On millions of rows any difference is significant, so a difference must also be large enough to matter."""
FEWEST_GROUPS = 20
"""With fewer on either side, the test would miss even a shift of half the rows."""

_LEVELS = (np.arange(QUANTILES) + 0.5) / QUANTILES


def profile_of(confidence: Floats, groups: int) -> ConfidenceProfile:
    """Return the quantiles alone. A profile to test for drift against comes from `heldout_profile`."""
    return ConfidenceProfile(tuple(np.quantile(confidence, _LEVELS, method="inverted_cdf").tolist()), groups)


def heldout_profile(heldout: Dump, method: str) -> ConfidenceProfile:
    confidence, groups = _sample(heldout, method)
    if not len(confidence):
        return profile_of(confidence_of(heldout, method), 0)
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    profile = replace(
        profile_of(confidence, len(sizes)),
        predictions=prediction_shares(heldout),
        effective_groups=effective_count(sizes),
        unanswered=float(heldout.unanswered.mean()),
    )
    if sizes.min() == sizes.max():
        return profile
    order = confidence.argsort()
    shares = (1 / sizes[group_of_row[order]]).cumsum() / len(sizes)
    return replace(profile, group_quantiles=tuple(confidence[order][shares.searchsorted(_LEVELS)].tolist()))


def prediction_shares(dump: Dump) -> dict[str, float]:
    """Return the share of the rows that each label was predicted for, or nothing if predictions are free text."""
    if not (dump.has("prediction") and predicts_labels(dump.provenance)):
        return {}
    dump = without_unanswered(dump.select(["prediction", UNANSWERED]))
    counts = pc.value_counts(dump.table["prediction"].drop_null()).to_pylist()
    return (
        dict(sorted((one["values"], one["counts"] / len(dump)) for one in counts)) if len(counts) <= MAX_SLICES else {}
    )


@dataclass(frozen=True)
class Drift:
    """The two-sample Kolmogorov-Smirnov test of some rows against held-out ones. A group counts as one observation."""

    distance: float
    """The largest difference that any threshold would show between the two sets' coverages."""
    limit: float
    """The largest distance that passes."""
    groups: int
    heldout_groups: int

    @property
    def drifted(self) -> bool | None:
        """It is None if no drift is found, and there are too few groups for that to mean anything."""
        if self.distance > self.limit:
            return True
        return False if min(self.groups, self.heldout_groups) >= FEWEST_GROUPS else None


def drift_of(dump: Dump, method: str, profile: ConfidenceProfile) -> Drift:
    """Test a dump's confidences against the held-out rows' profile. More failed requests are a drift too."""
    if dump.unanswered.any() and profile.groups:
        groups, rise = dump.group_count(), float(dump.unanswered.mean()) - profile.unanswered
        if rise > (limit := _limit(groups, profile.groups, FALSE_ALARM_RATE)):
            return Drift(rise, limit, groups, profile.groups)
    return measure_drift(profile, *_sample(dump, method))


def measure_drift(profile: ConfidenceProfile, confidence: Floats, groups: Ints) -> Drift:
    """`groups` has each row's group.

    A few large groups can move the rows' distribution by chance, so groups of uneven size count as fewer. That would
    hide a real shift of the many small ones, so a second test weighs every group equally. The two share the rate of
    false alarms.
    """
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if not (count := len(sizes)) or not profile.groups:
        return Drift(0.0, 1.0, count, profile.groups)
    effective = effective_count(sizes)
    # If the profile does not say how uneven its groups were, they are taken to be as uneven as these.
    heldout_effective = profile.effective_groups or profile.groups * effective / count
    limit = _limit(count, profile.groups, FALSE_ALARM_RATE)
    if sizes.min() < sizes.max() or profile.group_quantiles:
        by_group = _distance(profile.group_quantiles or profile.quantiles, confidence, 1 / sizes[group_of_row])
        if profile.effective_groups is None or by_group <= _limit(count, profile.groups, FALSE_ALARM_RATE / 2):
            limit = _limit(effective, heldout_effective, FALSE_ALARM_RATE / 2)
    return Drift(_distance(profile.quantiles, confidence, np.ones(len(confidence))), limit, count, profile.groups)


def watched_confidence(dump: Dump, method: str) -> Floats:
    """A cascade is watched through its first stage, since only that has a confidence for every row."""
    if dump.provenance.has_two_models and dump.has(FIRST_CONFIDENCE):
        return dump.array(FIRST_CONFIDENCE)
    return confidence_of(dump, method)


def _sample(dump: Dump, method: str) -> tuple[Floats, Ints]:
    """Return each row's confidence and group. A minimal dump records no groups, so each of its rows is one."""
    dump = without_unanswered(dump.select([CONFIDENCE + method, FIRST_CONFIDENCE, "group_hash", UNANSWERED]))
    return watched_confidence(dump, method), dump.array("group_hash") if dump.has("group_hash") else np.arange(
        len(dump)
    )


def _distance(quantiles: tuple[float, ...], confidence: Floats, weights: Floats) -> float:
    before, order = np.array(quantiles), confidence.argsort()
    now, shares = confidence[order], np.append(0, weights[order].cumsum()) / weights.sum()
    gaps = (
        before.searchsorted(before, side) / len(before) - shares[now.searchsorted(before, side)]
        for side in ("left", "right")
    )
    return max(float(np.abs(gap).max()) for gap in gaps)


def _limit(groups: float, heldout_groups: float, false_alarm_rate: float) -> float:
    noise = math.sqrt(math.log(2 / false_alarm_rate) / 2 * (1 / heldout_groups + 1 / groups))
    return min(1.0, max(noise, MIN_DISTANCE))
