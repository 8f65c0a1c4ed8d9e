"""`Predictor` with a decision for each label."""

import json
from pathlib import Path

import pytest

import spscore
from tests import tiny


@pytest.mark.usefixtures("fp32_only")
def test_drift_is_watched_over_1000_examples_however_many_parts_they_have(warned):
    bundle = spscore.export(tiny.checkpoint(Path("source"), problem_type="multi_label_classification"))
    texts = [row["hypothesis"] for row in tiny.pairs(100)]
    spscore.calibrate({"text": texts}, unit="label", target_coverage=1)
    (path,) = Path(bundle).glob("variants/*/threshold.json")
    stored = json.loads(path.read_text())
    stored["profile"]["quantiles"] = [0.1] * 200
    path.write_text(json.dumps(stored))
    predictor = spscore.Predictor(unit="label")
    predictor.predict_many((10 * texts)[1:])
    assert not warned("drifted")
    predictor.predict(texts[0])
    assert warned("drifted", "1,000 examples")
