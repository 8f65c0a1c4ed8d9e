"""A temporary Arrow file, so that a large input is parsed once and never held in memory."""

import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from spscore.errors import InputError
from spscore.store.journal import packed, unpacked

MEMORY_BYTES = 2**20
"""A spool stays in memory up to this size, so a small run needs no disk."""


class Spool:
    """Tables that are written once, and can then be read any number of times by one thread.

    The file has no name, so even a killed run leaves nothing behind.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._extents: list[tuple[int, int]] = []

    def add(self, table: pa.Table) -> bytes:
        """Store `table`, and return the bytes that were written."""
        content = packed(table, "lz4")
        try:
            self._extents.append((self._file.tell(), self._file.write(content)))
            self._file.flush()
        except OSError as error:
            # Closing tries the failed write again.
            with suppress(OSError):
                self._file.close()
            raise InputError(
                f"the temporary folder cannot be written: {error.strerror or error}.\n"
                "Set TMPDIR to a folder with room for two copies of the input."
            ) from error
        return content

    def __len__(self) -> int:
        return len(self._extents)

    def __getitem__(self, number: int) -> pa.Table:
        start, size = self._extents[number]
        self._file.seek(start)
        return unpacked(self._file.read(size))

    def __iter__(self) -> Iterator[pa.Table]:
        return (self[number] for number in range(len(self)))
