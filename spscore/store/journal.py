"""The journal: the chunks that unfinished runs have scored, kept beside their output.

It is an SQLite file, which stays whole through a kill or a full disk. Its lock keeps a second process away
from the output, and goes with the process that held it. No release need read another's journal.
"""

import logging
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from spscore.errors import InputError
from spscore.store.atomic import hidden_beside, remove_drafts

log = logging.getLogger(__name__)

TEMPORARY_KIB = 65_536
"""A temporary journal stays in memory up to this size, so a small run needs no disk at all."""
_SETUP = """
PRAGMA locking_mode = EXCLUSIVE; PRAGMA secure_delete = OFF; BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS scored (run, first_row, rows, work, crc, scores, UNIQUE (run, first_row));
COMMIT;
"""


class Journal:
    def __init__(self, database: sqlite3.Connection, output: Path | None) -> None:
        self._database, self.output = database, output
        self._begun: set[str] = set()

    def begin(self, run: str) -> int:
        """Begin or resume a run, and return how many of its rows are already scored."""
        self._begun.add(run)
        return int(self._query("SELECT total(rows) FROM scored WHERE run = ?", run)[0][0])

    def holds(self, run: str, first_row: int, rows: int) -> bool:
        """Return whether a chunk is stored. One that was damaged on the disk does not count, and is scored again."""
        query = "SELECT crc, scores FROM scored WHERE run = ? AND first_row = ? AND rows = ?"
        return any(crc == zlib.crc32(scores) for crc, scores in self._query(query, run, first_row, rows))

    def add(self, run: str, first_row: int, scores: pa.Table, work_per_row: float) -> None:
        content = packed(scores)
        values = len(scores), len(scores) * work_per_row, zlib.crc32(content), content
        self._query("REPLACE INTO scored VALUES (?, ?, ?, ?, ?, ?)", run, first_row, *values)

    def chunks(self, run: str, first_rows: Iterable[int]) -> Iterator[pa.Table]:
        query = "SELECT scores FROM scored WHERE run = ? AND first_row = ?"
        return (unpacked(self._query(query, run, first_row)[0][0]) for first_row in first_rows)

    def forget(self) -> None:
        """Delete the runs that were begun here, and any that took less work. A short trial must not undo a long run."""
        work = dict(self._query("SELECT run, total(work) FROM scored GROUP BY run"))
        work_here = sum(work.get(run, 0) for run in self._begun)
        for run in (run for run in work if work[run] <= work_here):
            if run not in self._begun:
                log.info("%s: a shorter, unfinished run with another model, file or setting is dropped", self.output)
            self._query("DELETE FROM scored WHERE run = ?", run)

    @property
    def is_empty(self) -> bool:
        return not self._query("SELECT 1 FROM scored LIMIT 1")

    def _query(self, query: str, *values: object) -> list[Any]:
        with _explaining(self.output):
            return self._database.execute(query, values).fetchall()


def journal_path(output: Path) -> Path:
    return hidden_beside(output, "progress")


def holds_a_running_journal(folder: Path) -> bool:
    """Return whether a run is now writing any output in `folder`."""
    for path in folder.glob(".*.progress"):
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout=0, uri=True)) as database:
                database.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                return True
    return False


@contextmanager
def open_journal(output: Path | None) -> Iterator[Journal]:
    """Open the journal of `output`, or a temporary one if that is None. A journal that is left empty is removed."""
    path = journal_path(output).absolute() if output else None
    with _explaining(output), closing(sqlite3.connect(path or "", timeout=0, isolation_level=None)) as database:
        database.executescript(_SETUP if output else f"PRAGMA cache_size = -{TEMPORARY_KIB}; {_SETUP}")
        if output:
            remove_drafts(output)
        journal = Journal(database, output)
        try:
            yield journal
        finally:
            if path and journal.is_empty:
                _remove(path, database)


def _remove(path: Path, database: sqlite3.Connection) -> None:
    try:
        # The file is removed while it is still locked, so that no other run can have begun to use it.
        path.unlink()
    except PermissionError:
        # Windows removes no open file, whoever has it open.
        database.close()
        path.unlink()


@contextmanager
def _explaining(output: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        kind = getattr(error, "sqlite_errorname", "")
        if kind in ("SQLITE_BUSY", "SQLITE_READONLY_DBMOVED"):
            raise InputError(f"{output}: another run is writing it.\nWait for that run to finish.") from error
        if output and kind in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            problem = f"{journal_path(output)}: an earlier run's progress is damaged"
            raise InputError(f"{problem}.\nDelete it, and the run starts afresh.") from error
        raise InputError(f"{output or 'the temporary folder'}: cannot be written: {error}.") from error


def packed(table: pa.Table, compression: str = "zstd") -> bytes:
    """Return a table as a compressed Arrow stream."""
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpacked(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
