"""The layout that docs/contributing/architecture.md describes, and what the runtime must not load."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import spscore

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "spscore"
# A package may import those on lower lines, and those on its own line if that makes no cycle.
LINES = [
    {"cli"},
    {"workflows"},
    {"studies"},
    {"gate", "reporting"},
    {"calibration"},
    {"scoring", "models"},
    {"outputs", "render"},
    {"estimators", "adapters"},
    {"tasks", "metrics"},
    {"data", "engine"},
    {"store"},
    {"options"},
]
# `__init__` and `__main__` are above every package. The other top-level modules are below them all.
DEPTH = {"__init__": -1, "__main__": -1} | {name: depth for depth, line in enumerate(LINES) for name in line}
VERBS = {"calibrate", "check", "compare", "doctor", "eval", "export", "finetune", "report", "sample", "score", "study"}


def names_imported_by(path):
    """Yield each name that a source file imports, even inside a function."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports():
    """Yield the package of each source file, with each name that it imports."""
    for path in PACKAGE.rglob("*.py"):
        package = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        yield from ((package, name, path) for name in names_imported_by(path))


def inner_imports():
    """Yield each import between two of spscore's packages. `import spscore` reaches the verbs in `workflows`."""
    for package, name, path in imports():
        root, target, *_ = [*name.split("."), "workflows"]
        target = "workflows" if target in spscore.__all__ else target
        if root == "spscore" and target != package:
            yield package, target, f"{path.relative_to(ROOT)} imports {name}"


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()


def test_every_package_has_a_line_and_none_is_named_after_a_verb():
    packages = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.glob("*/**/*.py")}
    assert packages == set().union(*LINES)
    assert not VERBS & {path.stem for path in PACKAGE.iterdir()}


def test_no_package_imports_one_on_a_higher_line():
    found = list(inner_imports())
    assert len(found) > 100
    assert [text for a, b, text in found if DEPTH.get(b, len(LINES)) < DEPTH.get(a, len(LINES))] == []


def test_the_packages_have_no_cycle():
    imported = defaultdict(set)
    for package, target, _ in inner_imports():
        imported[package].add(target)
    # This raises CycleError, which names the cycle.
    assert set(TopologicalSorter(imported).static_order()) >= set().union(*LINES)


def test_no_modules_import_each_other_even_inside_a_function_or_a_package():
    paths = {
        ".".join(path.relative_to(folder.parent).with_suffix("").parts): path
        for folder in (PACKAGE, ROOT / "export" / "spscore_export")
        for path in folder.rglob("*.py")
    }
    imported = {
        module: {part for name in names_imported_by(path) for part in (name, name.rpartition(".")[0]) if part in paths}
        for module, path in paths.items()
    }
    assert sum(map(len, imported.values())) > len(paths)
    # This raises CycleError, which names the cycle.
    assert set(TopologicalSorter(imported).static_order()) == set(paths)


def test_workflows_holds_only_the_verbs_and_the_predictor():
    folder = PACKAGE / "workflows"
    modules = {path.relative_to(folder).with_suffix("").as_posix() for path in folder.rglob("*.py")}
    assert modules == {"__init__", "predictor", *VERBS}


def test_only_models_imports_the_export_package_and_nothing_imports_torch():
    roots = {(package, name.split(".")[0]) for package, name, _ in imports()}
    assert {package for package, root in roots if root == "spscore_export"} == {"models"}
    assert not {root for _, root in roots} & {"torch", "transformers", "optimum", "peft"}


def test_the_public_names_are_pinned():
    assert spscore.__all__ == [
        *("InputError", "Predictor", "Result", "__version__"),
        *(
            "calibrate",
            "check",
            "compare",
            "doctor",
            "eval",
            "export",
            "finetune",
            "report",
            "sample",
            "score",
            "study",
        ),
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


def test_importing_score_leaves_the_slow_libraries_for_when_they_are_needed():
    loaded = run_python("import sys, spscore; spscore.score; print(*sys.modules)")
    assert "spscore.scoring.scorer" in loaded
    slow = {"scipy.special", "sklearn", "matplotlib", "openpyxl", "xlsxwriter", "onnx", "onnxruntime", "rich.progress"}
    assert not set(loaded) & slow
