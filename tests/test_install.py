"""The project as a user installs it, away from the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _fresh_environment(_own_folder, monkeypatch):
    # With the checkout on PYTHONPATH, a package that lacked a file would still work.
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", "env")


def run(*command, status=0):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def install(requirement):
    run("env/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", requirement)
    location = run("env/bin/python", "-c", "import spscore; print(spscore.__file__)").stdout.strip()
    assert Path(location).is_relative_to(Path("env").resolve())


def assert_scores_and_checks(data, model="artifacts/model"):
    scored = json.loads(
        run("env/bin/spscore", "score", data, "--model", model, "--method", "mcd,calib_c", "--json").stdout
    )
    assert scored["rows"] == 300
    assert scored["methods"]["calib_c"]["auc"] > 0
    check = ("env/bin/spscore", "check", scored["out"])
    run(*check, "--baseline", "baseline.json", "--update")
    run(*check, "--baseline", "baseline.json")
    run(*check, "--max-auc", scored["oracle_auc"], status=1)


def test_a_bare_wheel_scores_without_torch_and_exports_with_its_extra(bundle, checkpoint, data):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    (wheel,) = Path("dist").glob("*.whl")
    install(wheel)
    run("env/bin/python", "-c", "import torch", status=1)
    assert_scores_and_checks(data, bundle)
    assert "[export]" in run("env/bin/spscore", "export", checkpoint, status=2).stderr

    install(f"{wheel}[export]")
    run("env/bin/spscore", "export", checkpoint)
    assert_scores_and_checks(data)


def test_a_git_url_with_the_export_extra_exports_scores_and_checks(checkpoint, data):
    install(f"spscore[export] @ git+file://localhost{ROOT.as_posix()}")
    run("env/bin/spscore", "export", checkpoint)
    assert_scores_and_checks(data)
