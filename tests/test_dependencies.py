"""What pyproject.toml declares."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def installed_on(requirements, platform, machine):
    environment = {"sys_platform": platform, "platform_machine": machine}
    return [r for r in map(Requirement, requirements) if r.marker is None or r.marker.evaluate(environment)]


@pytest.mark.parametrize(
    ("platform", "machine", "wheel"),
    [
        ("linux", "x86_64", "onnxruntime-gpu"),
        ("linux", "aarch64", "onnxruntime-gpu"),
        ("linux", "ppc64le", "onnxruntime"),
        ("win32", "AMD64", "onnxruntime-gpu"),
        ("win32", "ARM64", "onnxruntime"),
        ("darwin", "arm64", "onnxruntime"),
        ("darwin", "x86_64", "onnxruntime"),
        ("freebsd14", "aarch64", "onnxruntime"),
    ],
)
def test_a_platform_gets_one_onnx_runtime_and_the_cuda_extra_goes_with_the_gpu_wheel(platform, machine, wheel):
    names = [r.name for r in installed_on(PROJECT["dependencies"], platform, machine)]
    assert [name for name in names if name.startswith("onnxruntime")] == [wheel]
    cuda = [(r.name, r.extras) for r in installed_on(EXTRAS["cuda"], platform, machine)]
    assert cuda == ([(wheel, {"cuda", "cudnn"})] if wheel == "onnxruntime-gpu" else [])


def imported_by(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("folder", "extras"), [("spscore", ["ray"]), ("export", ["export"]), ("tests", ["export", "ray", "dev"])]
)
def test_every_imported_package_is_declared(folder, extras):
    requirements = [*PROJECT["dependencies"], *(line for extra in extras for line in EXTRAS[extra])]
    declared = {canonicalize_name(Requirement(line).name) for line in requirements}
    modules = set(imported_by(folder)) - sys.stdlib_module_names - {"spscore", "spscore_export", "tests", "benchmarks"}
    providers = packages_distributions()
    assert modules
    assert [name for name in modules if not declared & set(map(canonicalize_name, providers.get(name, [name])))] == []
