import re
import shlex
from pathlib import Path

import pytest

import spscore
from spscore.store.calibrators import read_calibrator
from spscore.store.threshold import read_threshold
from tests import tiny

pytestmark = pytest.mark.usefixtures("small_forests")


@pytest.mark.parametrize(("limit", "asked", "after"), [(64, None, 96), (96, 64, 64)])
def test_the_commands_that_an_export_prints_fit_again_what_it_outdated(cli, checkpoint, data, limit, asked, after):
    folder = spscore.export(checkpoint, out="my model", max_length=limit)
    spscore.calibrate(data, model=folder, method="calib_mcd", samples=3, max_length=asked)
    spscore.calibrate(data, model=folder, method="calib_c", target_coverage=0.8, precision="int8", max_length=asked)
    # The weights are the same, and only the graph with dropout changes.
    run = cli("export", checkpoint, "--out", folder, "--dropout", 0.2)
    assert "the calib_c calibrator, the calib_mcd calibrator, the threshold" in run.err
    commands = re.findall("spscore (calibrate .*)", run.err)
    assert [cli(*shlex.split(line.replace("HELDOUT", str(data)))).status for line in commands] == [0, 0]

    threshold, sampled = read_threshold(folder), read_calibrator(folder, "calib_mcd").conditions
    assert (threshold.method, threshold.target_coverage, threshold.conditions.precision) == ("calib_c", 0.8, "int8")
    assert (sampled.samples, sampled.max_length, threshold.conditions.max_length) == (3, after, after)
    assert "were kept" not in cli("export", checkpoint, "--out", folder, "--dropout", 0.2).err


def test_a_damaged_calibrator_is_not_blamed_on_the_export(cli, own_bundle, rows):
    spscore.calibrate(rows, method="calib_c")
    next(own_bundle.glob("calibrators/*.onnx")).write_bytes(b"damaged")
    run = cli("export", tiny.checkpoint(Path("other"), seed=1))
    assert (run.status, "missing or damaged" in run.err, "were kept" in run.err) == (0, True, False)
