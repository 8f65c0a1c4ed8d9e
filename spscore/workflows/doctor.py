"""`doctor`: versions, devices and wheel clashes."""

import platform
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from spscore.errors import first_line
from spscore.version import __version__

RUNTIME_WHEELS = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino")
SCORING = ("numpy", "onnx", "pyarrow", "scikit-learn", "tokenizers")
EXPORTING = ("torch", "transformers", "optimum", "onnxscript", "peft")


@dataclass(frozen=True)
class Diagnosis:
    platform: str
    versions: dict[str, str]
    can_export: bool
    cores: int | None
    device: str | None
    """What `--device auto` would run on; None where ONNX Runtime does not import."""
    cuda_failure: str | None
    problems: tuple[str, ...]


def doctor() -> Diagnosis:
    """Report what is installed, which device would run, and what is wrong with the installation.

    Returns:
        The diagnosis. Its `problems` are empty where all is well, as on a machine that has no NVIDIA GPU.

    Example:
        >>> spscore.doctor().device
        'cuda'
    """
    installed = {name: version for name in (*RUNTIME_WHEELS, *SCORING, *EXPORTING) if (version := _version(name))}
    problems = []
    if wheels := _clashing_wheels():
        problems.append(
            f"{' and '.join(wheels)} are both installed, and overwrite each other's files.\n"
            f"Run `pip uninstall {' '.join(wheels)}`, then install spscore again."
        )
    cores = device = failure = None
    try:
        from spscore.engine.devices import ABSENT, cuda_failure
        from spscore.engine.sessions import available_cores

        cores, failure = available_cores(), cuda_failure()
        device = "cpu" if failure else "cuda"
        if failure and failure not in ABSENT:
            problems.append(f"CUDA cannot be used: {failure}")
    except (ImportError, AttributeError) as error:
        # Uninstalling one of two clashing wheels leaves the other's record, and an empty package.
        problems.append(f"ONNX Runtime does not work: {first_line(error)}\nUninstall it, then install spscore again.")
    versions = {"spscore": __version__, "python": platform.python_version(), **installed}
    can_export = installed.keys() >= set(EXPORTING)
    return Diagnosis(platform.platform(), versions, can_export, cores, device, failure, tuple(problems))


def _clashing_wheels() -> list[str]:
    """Return the wheels of ONNX Runtime that share a folder. Of those in different folders, Python takes the first."""
    by_folder: dict[Path, set[str]] = {}
    for name in RUNTIME_WHEELS:
        for distribution in metadata.distributions(name=name):
            by_folder.setdefault(Path(str(distribution.locate_file(""))).resolve(), set()).add(name)
    return next((sorted(names) for names in by_folder.values() if len(names) > 1), [])


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
