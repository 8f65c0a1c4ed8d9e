"""What was stored in format version 2 must open, whole, and give the same numbers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.released.replay import differences, plain


@pytest.fixture
def stored():
    return Path(__file__).parents[2] / "fixtures" / "v2"


def test_a_bundle_with_a_threshold_for_each_group_gives_the_stored_dump(stored):
    expected = pd.read_parquet(stored / "dump.parquet")
    frame = spscore.score(stored / "rows.jsonl", model=stored / "bundle").table.to_pandas()
    for column in ("prediction", "tier", "abstain", "content_hash"):
        assert frame[column].tolist() == expected[column].tolist()
    for column in ("conf_maxprob", "conf_temperature", "p_correct"):
        np.testing.assert_allclose(frame[column], expected[column], atol=1e-4)


def test_a_dump_with_a_threshold_for_each_group_gives_its_stored_figures(stored):
    expected = plain(json.loads((stored / "dump.json").read_text()))
    result = plain(spscore.eval(stored / "dump.parquet").to_dict())
    assert list(differences(result, expected | {"source": result["source"]}, 1e-7)) == []
