"""Stored bundles whose manifest has version 2, against what PyTorch gave for their checkpoints."""

import json
from pathlib import Path

import numpy as np
import pytest

import spscore

STORED = Path(__file__).parents[2] / "fixtures" / "v5"


@pytest.mark.parametrize(("name", "tolerance"), [("int8-only", 0.02), ("encoder-decoder", 1e-4)])
def test_a_stored_bundle_gives_pytorchs_probability_of_each_prediction(name, tolerance):
    expected = json.loads((STORED / "expected.json").read_text())[name]
    table = spscore.score(expected["rows"], model=STORED / name).table
    np.testing.assert_allclose(table["conf_maxprob"].to_pylist(), expected["confidences"], rtol=tolerance)
