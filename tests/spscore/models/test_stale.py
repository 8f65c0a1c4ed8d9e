import json
import re
import shlex
from pathlib import Path

import pytest

import spscore
from tests import tiny

pytestmark = pytest.mark.usefixtures("small_forests")


@pytest.mark.parametrize(("limit", "asked", "after"), [(64, None, 96), (96, 64, 64)])
def test_the_commands_that_an_export_prints_fit_again_what_it_outdated(cli, checkpoint, data, limit, asked, after):
    folder = spscore.export(checkpoint, out="my model", max_length=limit)
    spscore.calibrate(data, model=folder, method="calib_mcd", samples=3, max_length=asked)
    spscore.calibrate(data, model=folder, method="calib_c", target_coverage=0.8, precision="int8", max_length=asked)
    # The weights are the same, and only the graph with dropout changes.
    run = cli("export", checkpoint, "--out", folder, "--dropout", 0.2)
    assert run.warned("calib_c", "calib_mcd", "threshold")
    commands = re.findall("spscore (calibrate .*)", run.err)
    assert [cli(*shlex.split(line.replace("HELDOUT", str(data)))).status for line in commands] == [0, 0]

    threshold = json.loads((folder / "threshold.json").read_text())
    deployed, sampled = (
        threshold["conditions"],
        json.loads((folder / "calibrators/calib_mcd.json").read_text())["conditions"],
    )
    assert (threshold["method"], threshold["target_coverage"], deployed["precision"]) == ("calib_c", 0.8, "int8")
    assert (sampled["samples"], sampled["max_length"], deployed["max_length"]) == (3, after, after)
    assert not cli("export", checkpoint, "--out", folder, "--dropout", 0.2).warned("calib")


@pytest.mark.usefixtures("fp32_only")
def test_a_damaged_calibrator_is_not_blamed_on_the_export(cli, own_bundle, rows):
    spscore.calibrate(rows, method="calib_c")
    next(own_bundle.glob("calibrators/*.onnx")).write_bytes(b"damaged")
    run = cli("export", tiny.checkpoint(Path("other"), seed=1), "--force")
    assert (run.status, run.warned("calib_c", "damaged"), run.err.count("warning: ")) == (0, True, 1)
