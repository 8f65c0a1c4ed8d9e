"""A command that a message advises, run as it is printed, mends what the message complains of."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import spscore
from tests import tiny


@pytest.fixture
def model(bundle):
    """Away from the default folder, under a name that needs quoting."""
    return Path(shutil.copytree(bundle, "my model"))


def threshold_of(model):
    return json.loads((model / "threshold.json").read_text())


@pytest.fixture
def follow(cli, heldout):
    def run(message, **blanks):
        command = re.search(r"spscore ((calibrate|check) .*)", str(message))[1]
        words = [({"HELDOUT": heldout, "R": 0.5} | blanks).get(word, word) for word in shlex.split(command)]
        done = cli(*words)
        assert done.status == 0, done

    return run


@pytest.mark.parametrize("flags", [["--precision", "int8"], ["--max-length", "20"], ["--seed", "4", "--samples", "2"]])
def test_a_threshold_under_other_settings_is_set_again_for_those_with_its_method_and_target(
    cli, follow, model, data, heldout, flags
):
    spscore.calibrate(heldout, model=model, method="mcd_lite", samples=3, target_coverage=0.7)
    refusal = cli("score", data, "--model", model, *flags)
    assert refusal.refused("threshold", flags[0])
    follow(refusal.err)
    stored = threshold_of(model)
    assert (stored["method"], stored["target_coverage"]) == ("mcd_lite", 0.7)
    assert json.loads(cli("score", data, "--model", model, *flags, "--json").out)["answered"]


def test_a_threshold_for_an_earlier_graph_is_set_again_in_its_own_precision(cli, follow, model, data, heldout):
    spscore.calibrate(heldout, model=model, precision="int8", target_coverage=0.7)
    stored = threshold_of(model)
    stored["conditions"]["model_hash"] = "0" * 64
    (model / "threshold.json").write_text(json.dumps(stored))
    refusal = cli("score", data, "--model", model)
    assert refusal.refused("threshold", "int8", "export")
    follow(refusal.err)
    assert "precision:int8" in spscore.score(data, model=model).signature


def test_a_missing_or_mismatched_calibrator_is_fitted_for_the_run_that_wanted_it(cli, follow, model):
    unlabelled = tiny.write_jsonl(Path("new.jsonl"), tiny.pairs(10))
    for precision in ("int8", "fp32"):
        command = ["score", unlabelled, "--model", model, "--method", "pnorm", "--precision", precision]
        follow(cli(*command).err)
        assert cli(*command).status == 0


def test_a_refitted_calibrators_threshold_is_set_again(cli, follow, model, data, heldout):
    spscore.calibrate(heldout, model=model, method="mahalanobis", target_coverage=0.5, precision="int8")
    follow(cli("calibrate", data, "--model", model, "--method", "mahalanobis", "--precision", "int8").err)
    result = spscore.score(data, model=model)
    assert (result.answered.method, "precision:int8" in result.signature) == ("mahalanobis", True)


def test_a_dump_is_calibrated_under_its_own_settings(model, data, heldout):
    dump = spscore.score(heldout, model=model, precision="int8", max_length=30).out
    assert spscore.calibrate(dump, model=model, target_coverage=0.5)
    assert "precision:int8|length:30" in spscore.score(data, model=model).signature


def test_a_risk_bound_and_a_predictor_without_a_threshold_say_how_to_set_one(cli, follow, model, data):
    with pytest.raises(spscore.InputError) as refusal:
        spscore.Predictor(model)
    dump = spscore.score(data, model=model, precision="int8").out
    follow(cli("check", dump, "--max-risk", 0.9).err)
    assert spscore.check(spscore.score(data, model=model, precision="int8"), max_risk=0.9)
    follow(refusal.value)
    assert threshold_of(model)["conditions"]["precision"] == "fp32"


def test_a_missing_baseline_is_written_where_it_was_wanted(cli, follow, model, data):
    dump = spscore.score(data, model=model).out
    follow(cli("check", dump, "--baseline", "my base.json").err, DUMP=dump)
    assert spscore.check(dump, baseline="my base.json")
