"""The journal: the chunks that unfinished runs have scored, kept beside their output.

It is an SQLite file, which stays whole through a kill or a full disk. Its lock keeps a second process away
from the output, and goes with the process that held it. No release need read another's journal.
"""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from spscore.errors import InputError
from spscore.store.atomic import remove_drafts


class Place(NamedTuple):
    """A chunk's place in its file."""

    number: int
    fingerprint: str
    """Of the file's rows up to its end."""


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.runs: set[str] = set()
        """Those that were asked for since it was opened."""

    def rows_held(self, run: str) -> int:
        self.runs.add(run)
        return int(self._database.execute("SELECT total(rows) FROM chunks WHERE run = ?", [run]).fetchone()[0])

    def holds(self, run: str, place: Place) -> bool:
        query = "SELECT 1 FROM chunks WHERE run = ? AND number = ? AND fingerprint = ?"
        return self._database.execute(query, [run, *place]).fetchone() is not None

    def add(self, run: str, place: Place, scores: pa.Table) -> None:
        self._database.execute("REPLACE INTO chunks VALUES (?, ?, ?, ?, ?)", [run, *place, len(scores), packed(scores)])

    def chunks(self, run: str, count: int) -> Iterator[pa.Table]:
        query = "SELECT scores FROM chunks WHERE run = ? AND number = ?"
        return (unpacked(self._database.execute(query, [run, number]).fetchone()[0]) for number in range(count))

    def forget(self, finished: Collection[str]) -> None:
        """Also the runs that they supersede. A larger one is kept: a trial on ten rows must not cost a night's work."""
        sizes = dict(self._database.execute("SELECT run, total(length(scores)) FROM chunks GROUP BY run"))
        own = sum(sizes.get(run, 0) for run in finished)
        for run, size in sizes.items():
            if size <= own:
                self._database.execute("DELETE FROM chunks WHERE run = ?", [run])

    @property
    def is_empty(self) -> bool:
        return self._database.execute("SELECT 1 FROM chunks").fetchone() is None


def journal_path(output: Path) -> Path:
    return output.with_name(f".{output.name[:100]}.progress")


@contextmanager
def open_journal(output: Path | None) -> Iterator[Journal]:
    """Without an output, a temporary one. A journal that is left empty is removed."""
    path = journal_path(output).absolute() if output else None
    try:
        with closing(sqlite3.connect(path or "", timeout=0, isolation_level=None)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA secure_delete = OFF; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS chunks (run, number, fingerprint, rows, scores, UNIQUE (run, number));"
                "COMMIT;"
            )
            if output:
                remove_drafts(output)
            journal, empty = Journal(database), False
            try:
                yield journal
            finally:
                empty = journal.is_empty
                if path and empty:
                    _remove(path, database)
    except sqlite3.Error as error:
        raise _explained(error, output, path) from error


def _remove(path: Path, database: sqlite3.Connection) -> None:
    try:
        # While it is still locked, so that no other run can have begun to use it.
        path.unlink()
    except PermissionError:
        # Windows removes no open file, whoever has it open.
        database.close()
        path.unlink()


def _explained(error: sqlite3.Error, output: Path | None, path: Path | None) -> InputError:
    kind = getattr(error, "sqlite_errorname", "")
    if kind in ("SQLITE_BUSY", "SQLITE_READONLY_DBMOVED"):
        return InputError(f"{output}: another run is writing it.\nWait for that run, or name another --out.")
    if kind in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
        return InputError(f"{path}: an earlier run's progress is damaged.\nDelete it, and the run starts afresh.")
    return InputError(f"{output or 'the temporary folder'}: cannot be written: {error}.")


def packed(scores: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, scores.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(scores)
    return bytes(sink.getvalue())


def unpacked(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()
