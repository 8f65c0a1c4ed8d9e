"""Writes that either finish or leave the earlier file or folder as it was."""

import glob
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spscore.errors import InputError


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block ends without an error."""
    draft = _beside(path, "partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        _flush(draft)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing_file(path) as draft:
        draft.write_bytes(content)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty temporary folder, which takes `path`'s place if the block ends without an error."""
    path = path.resolve()
    draft, earlier = _beside(path, "partial"), _beside(path, "earlier")
    # A kill between the two renames below leaves the earlier folder under another name.
    if not path.exists() and (displaced := _left_beside(path, "earlier")):
        displaced[0].rename(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        for file in draft.iterdir():
            _flush(file)
        if path.exists():
            path.rename(earlier)
        draft.rename(path)
    finally:
        if earlier.exists() and not path.exists():
            earlier.rename(path)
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


def _flush(path: Path) -> None:
    """Without this, a power cut can leave the new name on a file whose content never reached the disk."""
    if path.is_file() and os.access(path, os.W_OK):
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def hidden_beside(path: Path, suffix: str) -> Path:
    """Return a hidden sibling of `path`. Its name is shortened, so that the suffix cannot make it too long."""
    return path.with_name(f".{path.name[:100]}.{suffix}")


def _beside(path: Path, suffix: str) -> Path:
    return hidden_beside(path, f"{uuid.uuid4().hex[:8]}.{suffix}")


def _left_beside(path: Path, suffix: str) -> list[Path]:
    return list(path.parent.glob(f"{glob.escape(hidden_beside(path, '').name)}{'?' * 8}.{suffix}"))
