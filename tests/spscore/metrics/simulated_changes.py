"""The gate's changes between two simulated models, built without files so that many draws are quick."""

from dataclasses import replace
from functools import cache

import numpy as np

from spscore.gate.changes import Changes
from spscore.gate.pairing import Pairing
from spscore.store.baseline import read_baseline
from tests.released.replay import FIXTURES
from tests.simulation import two_models


@cache
def _any_set():
    return read_baseline(FIXTURES / "baseline.json")[1]


def simulated_changes(generator, rows, group_size=1, handicap=0.0, threshold=0.3):
    """The first model answers from a confidence of 0.3, and the second from `threshold`."""
    *models, groups = two_models(generator, rows, group_size, handicap)
    order = np.arange(rows)
    shared = replace(_any_set(), keys=order, labelled=np.ones(rows, bool), groups=groups)
    sides = [
        replace(shared, losses=loss, confidences={"maxprob": confidence}, answered=confidence >= least)
        for (confidence, loss), least in zip(models, (0.3, threshold), strict=True)
    ]
    return Changes(Pairing(*sides, order, order))
