"""A lock between processes, for everything that is read, changed and written back."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spscore.store.atomic import hidden_beside, remove_drafts, writing

log = logging.getLogger(__name__)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other run holds the file or folder `path`, which need not exist, and hold it.

    The lock goes with its process, and the next holder removes what a killed one left. It is not reentrant.
    """
    # Importing it would add a twentieth of a second to every command.
    from filelock import FileLock, Timeout

    target = path.resolve()
    # A folder that is mounted into a container often has a read-only parent.
    is_mounted = target.is_dir() and not os.access(target.parent, os.W_OK)
    lock = FileLock(hidden_beside(target / "folder" if is_mounted else target, "lock"))
    with writing(path):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("%s: waiting for another run that is writing it", path)
            lock.acquire()
    try:
        remove_drafts(target)
        yield
    finally:
        # A run that had opened the removed file notices, and locks a new one. On Windows, releasing removes it.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
