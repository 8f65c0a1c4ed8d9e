"""Pausing Python's search for reference cycles while many rows are read or written."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """Rows hold no cycles, yet searching them for some again and again can take half of a reader's time.

    Reference counting still frees each row as soon as it is dropped.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
