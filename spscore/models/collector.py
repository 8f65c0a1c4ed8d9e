"""Keeping Python's garbage collector off torch and transformers, which it takes a third of a second to walk."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from spscore.extras import extra
from spscore.garbage import collection_paused


@contextmanager
def imported(module: str, activity: str) -> Iterator[None]:
    """Import a module of the [export] extra, which makes a million lasting objects and next to no garbage.

    Until this context ends, only later objects are collected. A program that freezes objects itself keeps them frozen.
    """
    if module in sys.modules:
        yield
        return
    had_frozen = gc.get_freeze_count() > 0
    try:
        with collection_paused(), extra("export", activity):
            importlib.import_module(module)
            gc.freeze()
        yield
    finally:
        if not had_frozen:
            gc.unfreeze()
