"""Shortening a command's start and end. This changes the whole process, so it is done only in the command's own."""

import atexit
import gc
import importlib
import sys
from collections.abc import Mapping
from typing import Any

from spscore.garbage import collection_paused

RUNS_A_BUNDLE = ("score", "calibrate")


def prepare(command: str, options: Mapping[str, Any]) -> None:
    """Import what a command needs, while its bundle's files are hashed on another core."""
    # The collector would walk the modules' objects again and again as they load, and once more at the end.
    atexit.register(gc.freeze)
    with collection_paused():
        if command in RUNS_A_BUNDLE:
            from spscore.store.bundle import begin_hashing

            begin_hashing(options["model"])
        _keep_arrow_from_importing_pandas()
        importlib.import_module(f"spscore.workflows.{command}")
        gc.freeze()


def _keep_arrow_from_importing_pandas() -> None:
    """Arrow imports pandas, if it is installed, to look at the first list that it converts. No command passes a Series.

    Arrow remembers that the import failed, and tries again only for a function that needs pandas.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, hider := _PandasHider())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(hider)


class _PandasHider:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)
