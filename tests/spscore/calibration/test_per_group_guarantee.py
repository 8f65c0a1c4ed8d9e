"""A simulation of `calibrate --per`. Reading its tables through the public API would take ten times as long."""

import numpy as np
import pandas as pd

import spscore
from spscore.metrics.operating_point import Target, operating_point, point_per_group
from spscore.render.result import dump_of
from tests import simulation

CURVES = {"a": "rising", "b": "flat", "c": "confident errors", "d": "rising"}


def test_the_guarantee_holds_for_all_groups_at_once_at_little_cost_in_coverage():
    generator, draws, size, target = np.random.default_rng(0), 300, 1500, Target(0.05, None, 0.05)
    truths = {name: simulation.true_risks(curve) for name, curve in CURVES.items()}
    tiers = np.repeat(list(CURVES), size)
    dump = _dump_of(
        {"confidence": generator.random(len(tiers)), "correct": generator.random(len(tiers)) < 0.9, "tier": tiers}
    )
    failures, together, alone = 0, [], []
    for _ in range(draws):
        confidence, wrong = np.concatenate(
            [simulation.heldout_draw(one, size, generator) for one in CURVES.values()], 1
        )
        drawn = dump.with_column("conf_confidence", confidence).with_column("correct", wrong == 0)
        groups = point_per_group(drawn, "confidence", target, "tier").per_group
        coverages = {group.value: 1 - group.threshold for group in groups if group.threshold is not None}
        failures += any(np.interp(coverage, *truths[name]) > 0.05 for name, coverage in coverages.items())
        together.append(sum(coverages.values()) / len(CURVES))
        points = [operating_point(drawn.take(np.flatnonzero(tiers == name)), "confidence", target) for name in CURVES]
        alone.append(sum(1 - point.threshold for point in points if point.met) / len(CURVES))
    print(f"{failures} of {draws} fail; coverage {np.mean(together):.3f} together, {np.mean(alone):.3f} alone")
    assert failures <= 0.05 * draws
    assert np.mean(together) > np.mean(alone) - 0.04 > 0.3


def _dump_of(columns):
    return dump_of(spscore.eval(pd.DataFrame(columns), by="tier"))
