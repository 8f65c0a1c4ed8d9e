"""The project as a user installs it, away from the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]


def run(*command, check=True):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    assert not check or done.returncode == 0, done.stderr
    return done


def install(*requirements):
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", *requirements)


def test_a_bare_wheel_scores_without_torch_and_names_the_extra_for_export(bundle, checkpoint, data):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    install(*Path("dist").glob("*.whl"))
    scored = run("env/bin/spscore", "score", data, "--model", bundle, "--method", "mcd,calib_c", "--json")
    assert json.loads(scored.stdout)["methods"]["calib_c"]["auc"] > 0
    assert run("env/bin/python", "-c", "import torch", check=False).returncode == 1
    refused = run("env/bin/spscore", "export", checkpoint, check=False)
    assert refused.returncode == 2
    assert "[export]" in refused.stderr


def test_a_git_url_with_the_export_extra_exports_and_scores(checkpoint, data):
    install(f"spscore[export] @ git+file://localhost{ROOT.as_posix()}")
    run("env/bin/spscore", "export", checkpoint)
    assert json.loads(run("env/bin/spscore", "score", data, "--method", "calib_c", "--json").stdout)["rows"] == 300
