import ast
import subprocess
import sys
from pathlib import Path

import spscore

ROOT = Path(__file__).parents[1]
STAGES = ("data", "tasks", "engine", "estimators", "metrics", "render")
LAYERS = {"cli": 4, "__main__": 4, "__init__": 4, "workflows": 3, **dict.fromkeys(STAGES, 2), "store": 1}


def imports():
    for path in (ROOT / "spscore").rglob("*.py"):
        part = path.relative_to(ROOT / "spscore").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()


def test_imports_point_from_cli_to_workflows_to_stages_to_store():
    inner = [(part, name.split(".")[1]) for part, name in imports() if name.startswith("spscore.")]
    assert len(inner) > 100
    assert [(a, b) for a, b in inner if LAYERS.get(a, 0) < LAYERS.get(b, 0)] == []


def test_only_workflows_reach_the_export_package_and_nothing_imports_torch():
    roots = {(part, name.split(".")[0]) for part, name in imports()}
    assert {part for part, root in roots if root == "spscore_export"} == {"workflows"}
    assert not {root for _, root in roots} & {"torch", "transformers", "optimum", "peft"}


def test_the_public_names_are_pinned():
    assert spscore.__all__ == [
        *("InputError", "Predictor", "Result", "__version__"),
        *("calibrate", "check", "doctor", "eval", "export", "finetune", "report", "score", "study"),
    ]
    assert all(getattr(spscore, name) for name in spscore.__all__)


def test_scoring_loads_no_torch_opens_no_socket_and_turns_telemetry_off(bundle, data, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    telemetry, *seen = run_python(
        "import os, sys; events = set(); sys.addaudithook(lambda event, _: events.add(event)); import spscore;"
        f"spscore.score({str(data)!r}, model={str(bundle)!r}, method='mcd_lite,calib_c');"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules, *events)"
    )
    assert telemetry == "1"
    assert "onnxruntime" in seen
    assert not set(seen) & {"torch", "transformers", "socket.connect", "pickle.find_class"}
