"""The install without the CUDA provider, and the oldest ONNX Runtime that is allowed."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import spscore
from tests import tiny, tiny_language

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]


def run(*command):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(folder, *requirements):
    """Return the folder of the programs of a fresh environment."""
    run(sys.executable, "-m", "venv", folder)
    constraints = ROOT / "constraints.txt"
    run(folder / "bin/pip", "install", "--no-compile", "--constraint", constraints, ROOT / "cpu-only", *requirements)
    return folder / "bin"


@pytest.fixture(autouse=True)
def _away_from_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    runtimes = [one for one in map(Requirement, declared) if one.name.startswith("onnxruntime")]
    floor = min(Version(bound.version) for one in runtimes for bound in one.specifier if bound.operator == ">=")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        return installed(tmp_path_factory.mktemp("oldest"), f"onnxruntime=={floor}")


def test_the_cpu_install_has_no_cuda_provider_and_scores_an_int8_bundle(checkpoint, data):
    programs = installed(Path("env"))
    names = {one["name"] for one in json.loads(run(programs / "pip", "list", "--format", "json"))}
    assert {name for name in names if name.startswith(("onnxruntime", "torch", "nvidia"))} == {"onnxruntime"}
    assert not list(Path("env").rglob("*providers_cuda*"))
    run(programs / "pip", "check")
    run(programs / "spscore", "doctor")
    spscore.export(checkpoint, precision="int8")
    run(programs / "spscore", "calibrate", data, "--method", "calib_c", "--target-coverage", 0.5)
    assert json.loads(run(programs / "spscore", "score", data, "--json"))["methods"]["calib_c"]["auc"] > 0


def assert_same_scores(programs, bundle, rows, columns, **options):
    """int8 may round an activation the other way where the two releases differ in a sum's last bit."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    data = tiny.write_jsonl(Path("rows.jsonl"), rows)
    run(programs / "spscore", "score", data, "--model", bundle, "--precision", "int8", "--out", "old.parquet", *flags)
    old, new = pq.read_table("old.parquet"), spscore.score(rows, model=bundle, precision="int8", **options).table
    for column in columns:
        got, expected = (np.array(table[column].to_pylist()) for table in (old, new))
        assert np.abs(got - expected).mean() <= 0.01 * np.abs(expected).mean(), column


@pytest.mark.parametrize("family", ["bert", "distilbert", "deberta-v2", "modernbert", "bart"])
def test_an_encoders_int8_graphs_run_on_the_oldest_onnx_runtime(oldest, family, monkeypatch):
    # A traced model gets int8 only if it is faithful, which a random one need not be.
    monkeypatch.setattr("spscore.store.bundle.POOR_CHANGE", 1)
    bundle = spscore.export(tiny.checkpoint(Path("source"), family), dropout=0.1, precision="int8")
    columns, methods = (
        (["logits", "samples"], "mcd")
        if family == "bart"
        else (["logits", "samples", "hidden", "mcd_linear"], "mcd,mcd_linear")
    )
    assert_same_scores(oldest, bundle, tiny.pairs(30), columns, method=methods, samples=2, store="samples,hidden")


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_a_language_models_int8_graphs_run_on_the_oldest_onnx_runtime(oldest, family, monkeypatch):
    monkeypatch.setattr("spscore_export.language.int8.shortfall", lambda *_: None)
    source, rows = tiny_language.checkpoint(Path("source"), family), [{"text": word} for word in tiny.WORDS]
    bundle = spscore.export(source, prompt="{text} is", precision="int8")
    assert_same_scores(oldest, bundle, rows, ["logits"], labels="cat,dog")
    assert_same_scores(oldest, bundle, rows, ["maxprob"], max_new_tokens=3)
