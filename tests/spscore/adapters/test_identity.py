"""Which rows of tables are the same row."""

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.simulation import heldout_draw
from tests.spscore.adapters.tables import table


@pytest.fixture
def scores():
    confidence, wrong = heldout_draw("rising", 900, np.random.default_rng(0))
    label = np.random.default_rng(1).integers(3, size=900)
    return pd.DataFrame({"confidence": confidence, "correct": ~wrong, "label": label})


def threshold_of(*frames):
    paths = [f"part{number}.csv" for number in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        frame.to_csv(path, index=False)
    return spscore.calibrate(paths, target_risk=0.1).thresholds


def test_tables_without_ids_join_as_if_they_were_one_file(scores):
    assert threshold_of(scores[:300], scores[300:600], scores[600:]) == threshold_of(scores)


def test_tables_that_each_number_their_rows_from_zero_share_no_groups(scores):
    parts = [part.assign(id=range(450)) for part in (scores[:450], scores[450:])]
    assert threshold_of(*parts) == threshold_of(scores)


def test_a_table_given_twice_is_no_more_evidence(scores, caplog):
    assert threshold_of(scores, scores)[0].threshold == threshold_of(scores)[0].threshold
    assert "has the same rows as part0.csv" in caplog.text


def test_a_method_that_only_some_tables_have_is_named(scores, caplog):
    threshold_of(scores[:450].assign(conf_judge=0.5), scores[450:])
    assert "not every table has them: judge" in caplog.text


def test_a_dataframe_keeps_its_index_and_still_pairs_by_position(scores):
    spscore.check(scores, baseline="baseline.json", update=True)
    indexed = scores.set_axis([f"row {number % 450}" for number in range(900)])
    assert spscore.eval(indexed).table["id"].to_pylist() == indexed.index.tolist()
    assert spscore.check(indexed, baseline="baseline.json").passed


def test_rows_keep_their_positions_when_one_is_skipped():
    path = table("confidence,correct", (0.9, 1), ("NaN", 1), (0.7, 0))
    assert spscore.eval(path, skip_bad_rows=True).table["id"].to_pylist() == ["0", "2"]
