"""Writes that either finish or leave the earlier file or folder as it was, and the lock between their processes."""

import glob
import hashlib
import logging
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spscore.errors import InputError

log = logging.getLogger(__name__)

KEPT_CHARACTERS, KEPT_BYTES = 100, 237
"""A name up to this long leaves room for a hidden sibling's suffix, in a file name and in SQLite's paths."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a full disk or a missing permission as an error about `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from error


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block ends without an error."""
    draft = _beside(path, "partial")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            _flush_file(draft)
            draft.replace(path)
            _flush_entries(path.parent)
    finally:
        if draft.exists():
            draft.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing_file(path) as draft:
        draft.write_bytes(content)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty temporary folder, which takes `path`'s place if the block ends without an error.

    No other process may be writing `path`.
    """
    target = path.resolve()
    draft, earlier = _beside(target, "partial"), _beside(target, "earlier")
    try:
        with writing(path):
            # A kill after the first rename below leaves the earlier folder under another name.
            for displaced in _left_beside(target, "earlier"):
                if target.exists():
                    shutil.rmtree(displaced, ignore_errors=True)
                else:
                    displaced.rename(target)
            draft.mkdir(parents=True)
            yield draft
            flush_folder(draft)
            if target.exists():
                target.rename(earlier)
            draft.rename(target)
            _flush_entries(target.parent)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(earlier, ignore_errors=True)


@contextmanager
def scratch_folder(output: Path | None) -> Iterator[Path]:
    """Yield a temporary folder on `output`'s disk, named so that `remove_drafts` finds it after a kill."""
    prefix, parent = (hidden_beside(output, "").name, output.parent) if output else (None, None)
    with tempfile.TemporaryDirectory(".partial", prefix, parent) as folder:
        yield Path(folder)


def remove_drafts(path: Path) -> None:
    """Remove the temporary files that killed runs left. No other process may be writing `path`."""
    for draft in _left_beside(path, "partial"):
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def flush_folder(folder: Path) -> None:
    """Without this, a power cut can leave a new name on content that never reached the disk."""
    for parent, _, files in os.walk(folder):
        for name in files:
            _flush_file(Path(parent, name))
        _flush_entries(Path(parent))


def _flush_file(path: Path) -> None:
    if path.is_file() and not path.is_symlink():
        # Windows syncs only a file that is open for writing.
        with suppress(PermissionError):
            _sync(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)


def _flush_entries(folder: Path) -> None:
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        _sync(folder, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def hidden_beside(path: Path, suffix: str) -> Path:
    """Return a hidden sibling of `path`. A long name is cut, and a hash of the whole keeps it distinct."""
    name, encoded = path.name, os.fsencode(path.name)
    if len(name) > KEPT_CHARACTERS or len(encoded) > KEPT_BYTES:
        name = f"{name[:40]}-{hashlib.sha256(encoded).hexdigest()[:16]}"
    return path.with_name(f".{name}.{suffix}")


def _beside(path: Path, suffix: str) -> Path:
    return hidden_beside(path, f"{uuid.uuid4().hex[:8]}.{suffix}")


def _left_beside(path: Path, suffix: str) -> list[Path]:
    return list(path.parent.glob(f"{glob.escape(hidden_beside(path, '').name)}{'?' * 8}.{suffix}"))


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
