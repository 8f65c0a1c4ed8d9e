"""An `auto` calibrator of any format version must give the confidences that it gave when it was stored."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import spscore


def test_a_bundle_with_a_backward_pass_gives_its_stored_spreads_and_confidences(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[2] / "fixtures" / "v4", tmp_path / "v4")
    found = spscore.score(stored / "rows.jsonl", model=stored / "bundle", method="auto,mcd_linear").table
    for name, expected in json.loads((stored / "expected.json").read_text()).items():
        np.testing.assert_allclose(found[name], expected, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(("version", "name"), [(2, "answers"), (2, "topics"), (3, "answers")])
def test_an_auto_calibrator_gives_its_stored_confidences(tmp_path, version, name):
    stored = Path(__file__).parents[2] / "fixtures" / f"v{version}"
    task = shutil.copytree(stored.parent / "v1" / "tasks" / name, tmp_path / name)
    bundle = task / "bundle"
    shutil.copytree(stored / "calibrators" / name, bundle / "calibrators", dirs_exist_ok=True)
    found = spscore.score(task / "rows.jsonl", model=bundle, method="auto").table["conf_auto"]
    expected = json.loads((stored / "calibrators" / "confidences.json").read_text())[name]
    np.testing.assert_allclose(found, expected, atol=1e-3)
