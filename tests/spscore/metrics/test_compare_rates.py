"""The error rates of `compare`, of the coverage check and of the drift check, by seeded simulation.

In 500 draws, 37 is the 99th percentile of a 5% test's false alarms, and of a 95% interval's misses.
"""

from collections import Counter
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from spscore.gate.compare import choose, measures_of
from spscore.gate.comparison import Side
from spscore.gate.monitoring import check_drift
from spscore.metrics import paired
from spscore.store.dump import Dump
from spscore.store.dump_file import read_dump
from tests.released.replay import FIXTURES
from tests.simulation import HANDICAP, two_models
from tests.spscore.metrics.simulated_changes import simulated_changes

DRAWS, MOST = 500, 37
SIZES = [(200, 1), (1000, 10)]
RUN = read_dump(FIXTURES / "answers.parquet").provenance
SIDE = Side(source="", signature="", method="maxprob", fitted_on=0, rows=1, unpaired=0, answered=None)


def dump(confidence, loss, groups, threshold=0.3):
    columns = {"conf_maxprob": confidence, "correct": loss == 0, "abstain": confidence < threshold}
    return Dump("made", pa.table(columns | {"group_hash": groups}), RUN)


def measures(generator, rows, group_size=1, handicap=0.0, threshold=0.3):
    changes = simulated_changes(generator, rows, group_size, handicap, threshold)
    return {name: change for name, change in measures_of(changes, ["maxprob"] * 2).items() if change}, changes.groups


@cache
def true_changes():
    changes, _ = measures(np.random.default_rng(1), 300_000, handicap=HANDICAP, threshold=0.35)
    return {name: change.change for name, change in changes.items()}


@pytest.mark.parametrize(("rows", "group_size"), SIZES)
def test_each_interval_holds_the_true_change_95_times_in_100(rows, group_size):
    generator, held = np.random.default_rng(0), Counter()
    for _ in range(DRAWS):
        for name, change in measures(generator, rows, group_size, HANDICAP, 0.35)[0].items():
            held[name] += change.interval[0] <= true_changes()[name] <= change.interval[1]
    print(rows, group_size, "held", dict(held))
    assert all(DRAWS - MOST <= count < DRAWS for count in held.values())


@pytest.mark.parametrize(("rows", "group_size"), SIZES)
def test_one_of_two_equal_models_is_shipped_at_most_5_times_in_100(rows, group_size):
    generator = np.random.default_rng(0)
    ships = [choose({"A": SIDE, "B": SIDE}, *measures(generator, rows, group_size))[0] for _ in range(DRAWS)]
    print(rows, group_size, "shipped", Counter(ships))
    assert 0 < DRAWS - ships.count(None) <= MOST


def test_half_a_point_of_auc_on_10000_rows_ships_the_better_model():
    generator = np.random.default_rng(0)
    ships = Counter(choose({"A": SIDE, "B": SIDE}, *measures(generator, 10_000, 1, HANDICAP))[0] for _ in range(100))
    print("shipped", ships)
    assert (ships["A"] >= 90, ships["B"]) == (True, 0)


@pytest.mark.parametrize(
    ("rows", "group_size", "threshold", "least", "most"),
    [*((*size, 0.3, 1, MOST) for size in SIZES), (2000, 1, 0.35, 490, DRAWS)],
)
def test_coverage_is_called_lost_where_it_fell_and_seldom_where_it_did_not(rows, group_size, threshold, least, most):
    generator, lost = np.random.default_rng(0), 0
    for _ in range(DRAWS):
        change = simulated_changes(generator, rows, group_size, threshold=threshold).coverage()
        lost += paired.regressions([change.reversed], [0.01])[0].is_regression
    print(rows, group_size, threshold, "lost", lost)
    assert least <= lost <= most


@pytest.mark.parametrize(
    ("rows", "group_size", "power", "least", "most"),
    [*((*size, 1, 0, 3) for size in SIZES), (2000, 1, 1.3, 475, DRAWS)],
)
def test_drift_is_found_where_confidences_fall_and_seldom_where_they_do_not(rows, group_size, power, least, most):
    generator, failed = np.random.default_rng(0), 0
    for _ in range(DRAWS):
        heldout, (confidence, loss) = (two_models(generator, rows, group_size)[0] for _ in range(2))
        groups = np.arange(rows) // group_size
        week = dump(confidence**power, loss, groups).without("correct")
        failed += not check_drift("week", week, dump(*heldout, groups), [], strict=True).passed
    print(rows, group_size, power, "drifted", failed)
    assert least <= failed <= most
