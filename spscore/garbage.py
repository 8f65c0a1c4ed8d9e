"""Pausing Python's search for reference cycles while modules load, or many rows are read or written."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """Rows and modules make next to no garbage, yet searching them again and again can take half of the time.

    Reference counting still frees each row as soon as it is dropped.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
