"""The scale of a confidence that was made elsewhere, such as probabilities or percentages."""

import math

import numpy as np

from spscore.arrays import Bools, Floats

SCALES = {
    "from 0 to 1": (0, 1),
    "up to 0": (-math.inf, 0),
    "from 0 to 10": (0, 10),
    "from 0 to 100": (0, 100),
    "from 0 up": (0, math.inf),
    "of either sign": (-math.inf, math.inf),
}
"""The usual ranges, the narrowest first. The names are part of a stored rule."""
ROUNDING = 1e-6
CHANCE = 0.001


def scale_of(confidence: Floats) -> str:
    return next(name for name in SCALES if _within(confidence, name).all())


def are_on_other_scales(heldout: Floats, confidence: Floats) -> bool:
    """Return whether most of one side lies outside the other's range. `heldout` may be quantiles.

    A few rows may fall in a narrow range by chance, and a few may stray from a range that was only nearly reached.
    """
    if not (len(heldout) and len(confidence)):
        return False
    if _within(confidence, scale_of(heldout)).mean() < 0.5:
        return True
    share = float(_within(heldout, scale_of(confidence)).mean())
    return share < 0.5 and share ** len(confidence) < CHANCE


def _within(confidence: Floats, scale: str) -> Bools:
    low, high = SCALES[scale]
    return np.asarray((confidence >= low - ROUNDING) & (confidence <= high + ROUNDING))
