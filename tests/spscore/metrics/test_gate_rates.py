"""How often the whole gate calls an equally good model worse, by seeded simulation.

In 500 draws, 37 is the 99th percentile of a 5% test's false alarms. Run this module for the longer simulation whose
counts the manual gives.
"""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from spscore.gate.check import check_dumps
from spscore.options.verbs import CheckOptions
from spscore.store.conditions import Conditions
from spscore.store.dump import AppliedThreshold, Dump, Provenance
from tests.simulation import two_models

THRESHOLD = 0.3


def outcomes(rows, group_size, with_target, draws):
    """A target is set to the models' true risk, where it is broken by chance most often."""
    generator, counts = np.random.default_rng(0), Counter()
    confidence, loss = two_models(generator, 300_000)[0]
    target = float(loss[confidence >= THRESHOLD].mean()) if with_target else None
    rule = AppliedThreshold(method="maxprob", threshold=THRESHOLD, target_risk=target, drifted=False)
    run = Provenance(
        spscore_version="", task="text-classification", source="", conditions=Conditions(labels=()), threshold=rule
    )
    options = CheckOptions("new", baseline="old")
    for _ in range(draws):
        *models, groups = two_models(generator, rows, group_size)
        shared = {"content_hash": np.arange(rows), "group_hash": groups}
        old, new = (
            Dump("set", pa.table(shared | {"conf_maxprob": c, "correct": loss == 0, "abstain": c < THRESHOLD}), run)
            for c, loss in models
        )
        counts[check_dumps([new], old, None, options).outcome] += 1
    print(rows, group_size, with_target, dict(counts))
    return counts


@pytest.mark.parametrize(("rows", "group_size", "with_target"), [(200, 1, False), (500, 10, True)])
def test_equally_good_models_are_called_worse_at_most_5_times_in_100(rows, group_size, with_target):
    assert 0 < outcomes(rows, group_size, with_target, draws=500)["failed"] <= 25


if __name__ == "__main__":
    for case in [(200, 1, False, 5000), (500, 10, True, 5000), (2000, 1, True, 500), (10_000, 1, True, 200)]:
        assert outcomes(*case)["failed"] <= 0.05 * case[-1]
