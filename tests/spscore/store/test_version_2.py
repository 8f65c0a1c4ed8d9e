"""What was stored in format version 2 must open, whole, and give the same numbers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from spscore.store.calibrators import read_calibrator, write_calibrator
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


@pytest.mark.parametrize("name", ["answers", "topics"])
def test_an_auto_calibrator_gives_its_stored_confidences_and_is_written_in_the_version_that_it_had(
    stored, tmp_path, name
):
    task = shutil.copytree(stored.parent / "v1" / "tasks" / name, tmp_path / name)
    bundle, record = task / "bundle", task / "bundle" / "calibrators" / "auto.json"
    write_calibrator(bundle, read_calibrator(bundle, "auto"))
    assert json.loads(record.read_text())["format_version"] == 1

    shutil.copytree(stored / "calibrators" / name, bundle / "calibrators", dirs_exist_ok=True)
    found = spscore.score(task / "rows.jsonl", model=bundle, method="auto").table["conf_auto"]
    expected = json.loads((stored / "calibrators" / "confidences.json").read_text())[name]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    write_calibrator(bundle, read_calibrator(bundle, "auto"))
    assert json.loads(record.read_text())["format_version"] == 2
