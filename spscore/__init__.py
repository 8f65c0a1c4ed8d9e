"""Selective prediction for text models. Only the names in `__all__` are public."""

import importlib
import os
from typing import TYPE_CHECKING

from spscore.errors import InputError
from spscore.version import __version__

# ONNX Runtime's Linux wheel reports usage unless this is set before its first import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from spscore.render.result import Result
    from spscore.workflows.calibrate import calibrate
    from spscore.workflows.check import check
    from spscore.workflows.compare import compare
    from spscore.workflows.doctor import doctor
    from spscore.workflows.eval import eval
    from spscore.workflows.export import export
    from spscore.workflows.finetune import finetune
    from spscore.workflows.predictor import Predictor
    from spscore.workflows.report import report
    from spscore.workflows.sample import sample
    from spscore.workflows.score import score
    from spscore.workflows.study import study

__all__ = [
    "InputError",
    "Predictor",
    "Result",
    "__version__",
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
]

_CLASSES = {"Predictor": "spscore.workflows.predictor", "Result": "spscore.render.result"}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `spscore --help` loads neither NumPy nor ONNX Runtime.
    if name not in __all__:
        raise AttributeError(f"module 'spscore' has no attribute {name!r}")
    return getattr(importlib.import_module(_CLASSES.get(name, f"spscore.workflows.{name}")), name)


def __dir__() -> list[str]:
    return __all__
