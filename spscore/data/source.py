"""Opening a path as bytes or lines that can be read more than once, whether it is plain, gzipped, zipped or a pipe.

Each limit on input is well above what real datasets reach.
"""

import codecs
import gzip
import io
import logging
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, TextIO, cast

from spscore.errors import InputError, first_line, listed, printable

log = logging.getLogger(__name__)

MIB = 2**20
ROW_CHARACTERS = 16 * MIB
NESTING = 200
JSON_DOCUMENT_CHARACTERS = 1024 * MIB
UNPACKED_ALWAYS = 256 * MIB
UNPACKED_RATIO = 200

ROW_TOO_LONG = f"the row is longer than the limit of {ROW_CHARACTERS:,} characters."
STDIN, STDIN_NAME = "-", "standard input"
DATA_SUFFIXES = {
    *(".arrow", ".csv", ".feather", ".json", ".jsonl", ".ndjson", ".npy", ".npz", ".parquet", ".tsv", ".txt", ".xlsx")
}
PACKED_SUFFIXES = {".gz", ".zip"}
NOT_DATA = re.compile(r"(readme|licen[sc]e|copying|changelog)(\.\w+)?|(\.|~\$).*", re.IGNORECASE)
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError, RuntimeError)
_WILDCARD = re.compile(r"[*?]|\[[^\]]+\]")
_UNDECODED = re.compile("[\udc80-\udcff]")


class EmptyFileError(InputError):
    """A file holds nothing. That is no fault in one shard of many."""


class ShardedUnit(str):
    """A table's unit, such as "line", for lines that run on from one shard to the next. It tells whose each is."""

    __slots__ = ("shards", "starts")
    shards: Sequence[str]
    starts: list[int]
    """The number of lines before each shard that has been reached so far."""

    @classmethod
    def of(cls, word: str, shards: Sequence[str]) -> "ShardedUnit":
        unit = cls(word)
        unit.shards, unit.starts = shards, [0]
        return unit

    def located(self, line: int) -> tuple[str, int]:
        number = max(bisect_left(self.starts, line) - 1, 0)
        return self.shards[number], line - self.starts[number]


def row_place(file: str, unit: str, line: int) -> str:
    """Return how a message starts that is about one row, such as "dev.tsv, line 412"."""
    file, line = unit.located(line) if isinstance(unit, ShardedUnit) else (file, line)
    return f"{file}, {unit} {line}"


def places(unit: str, lines: Sequence[int], limit: int) -> str:
    """List some rows of a table that a message has already named, such as "line 3, 8"."""
    if not isinstance(unit, ShardedUnit):
        return f"{unit} {listed(lines, limit)}"
    shown = [f"{line} of {printable(shard)}" for shard, line in map(unit.located, lines[:limit])]
    return f"{unit} {', '.join(shown)}" + (f" and {len(lines) - limit} more" if len(lines) > limit else "")


def check_unpacked_size(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(UNPACKED_ALWAYS, UNPACKED_RATIO * packed):
        raise InputError(
            f"{name}: unpacks to more than the limit: {UNPACKED_ALWAYS // MIB} MiB, or {UNPACKED_RATIO} "
            "times its own size if that is more.\nIf it is what it should be, unpack it yourself first."
        )


@dataclass(frozen=True)
class Source:
    name: str
    size: int
    """The size in bytes as stored, before any unpacking."""
    open: Callable[[], IO[bytes]]
    member: str | None = None
    """The file's name inside a zip."""

    @classmethod
    def of_file(cls, name: str, path: Path) -> "Source":
        return cls(name, path.stat().st_size, lambda: path.open("rb"))

    def head(self, size: int = 512) -> bytes:
        with self.open() as file:
            return file.read(size)


def open_source(path: str, resources: ExitStack) -> Source:
    """Open `path`. Whatever must stay open while the source is read is added to `resources`."""
    name = STDIN_NAME if path == STDIN else path
    try:
        stored = Path(path) if path != STDIN and Path(path).is_file() else _copy_pipe(path, resources)
        source = Source.of_file(name, stored)
        source.head()
    except FileNotFoundError as error:
        raise InputError(f"{name}: no such file.") from error
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}.") from error
    with unpacking(name):
        if source.head(2) == b"PK" and source.head(4)[2:] in (b"\x03\x04", b"\x05\x06"):
            source = _unzipped(source, stored, resources)
        return _gunzipped(source) if source.head(2) == b"\x1f\x8b" else source


def allow_open_files(more: int) -> None:
    """A usual limit of 256 or 1,024 is too low for a command over hundreds of files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < 2 * more:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft + more if hard < 0 else min(soft + more, hard), hard))


def is_glob(path: str) -> bool:
    """A file whose own name has such characters is that file."""
    return bool(_WILDCARD.search(path)) and not os.path.lexists(path)


def stem(path: str) -> str:
    """Return a file's name without its format's suffixes: snli_1.0_test for snli_1.0_test.jsonl.gz.

    A glob is named by what comes before its first wildcard: test for data/test-*.csv, and data for data/*.csv.
    """
    if is_glob(path):
        path = _WILDCARD.split(path)[0].rstrip("-_. ")
    name = PurePath("stdin" if path == STDIN else Path(path).absolute().name)
    while name.suffix.lower() in DATA_SUFFIXES | PACKED_SUFFIXES:
        name = PurePath(name.stem)
    return name.name


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{name}: cannot be unpacked: {first_line(error)}.") from error


def _copy_pipe(path: str, resources: ExitStack) -> Path:
    """Copy a pipe to a temporary file, because the top of a file is read more than once."""
    if path == STDIN and sys.stdin.isatty():
        raise InputError("standard input is a terminal.\nPipe a file in, or name one.")
    pipe = sys.stdin.buffer if path == STDIN else resources.enter_context(Path(path).open("rb"))  # noqa: SIM115
    spool = Path(resources.enter_context(tempfile.TemporaryDirectory())) / "input"
    with spool.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return spool


def _gunzipped(source: Source) -> Source:
    def open_unpacked() -> IO[bytes]:
        file = gzip.GzipFile(fileobj=source.open())
        file.myfileobj = file.fileobj  # type: ignore[assignment]  # so that closing it closes the packed file
        return cast(IO[bytes], file)

    return _read_through(Source(source.name, source.size, open_unpacked, source.member))


def _unzipped(source: Source, stored: Path, resources: ExitStack) -> Source:
    """Return the zip's one data file, or the zip itself if it is a workbook or NumPy's arrays."""
    archive = resources.enter_context(zipfile.ZipFile(stored))
    check_unpacked_size(source.name, sum(member.file_size for member in archive.infolist()), source.size)
    if "xl/workbook.xml" in archive.namelist() or {PurePath(name).suffix for name in archive.namelist()} == {".npy"}:
        archive.close()
        return source
    if "mimetype" in archive.namelist():
        raise InputError(f"{source.name}: is an OpenDocument file.\nSave it as xlsx or CSV.")
    files = [
        name for name in archive.namelist() if not name.endswith("/") and not NOT_DATA.fullmatch(PurePath(name).name)
    ]
    data = [name for name in files if PurePath(name).suffix.lower() in DATA_SUFFIXES | {".gz"}] or files
    if len(data) != 1:
        held = f"several data files ({listed(data)})" if data else "no data file"
        raise InputError(f"{source.name}: holds {held}.\nUnpack it, and name the file to read.")
    if data[0].lower().endswith(".zip"):
        raise InputError(f"{source.name}: holds another zip.\nUnpack it, and name the file to read.")
    log.info("%s: reading %s", source.name, listed(data))
    return _read_through(Source(source.name, source.size, lambda: archive.open(data[0]), data[0]))


def _read_through(source: Source) -> Source:
    """Unpack the whole source once to find damage or an excessive size, which is far faster than parsing it."""
    with source.open() as file:
        while file.read(MIB):
            check_unpacked_size(source.name, file.tell(), source.size)
    return source


def open_text(source: Source, encoding: str) -> TextIO:
    # Undecodable bytes are let through and looked for afterwards, because the decoder knows no line numbers.
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    return io.TextIOWrapper(source.open(), encoding, errors="surrogateescape", newline="")


def lines(source: Source, encoding: str) -> Iterator[str]:
    """Yield each line with its line end, which may be LF, CRLF or CR."""
    with open_text(source, encoding) as file:
        number = 0
        try:
            for number, line in enumerate(iter(partial(file.readline, ROW_CHARACTERS + 1), ""), 1):
                if number == 1 or not line.isascii():
                    _check_decoded(line, source, encoding, number)
                if len(line) > ROW_CHARACTERS:
                    raise InputError(f"{source.name}, line {number}: {ROW_TOO_LONG}")
                yield line
        except UnicodeError as error:
            raise _wrong_encoding(source, encoding, number + 1) from error


def read_checked(file: TextIO, source: Source, encoding: str, line: int, size: int, whole: bool) -> str:
    """Read the next line, or with `whole` the rest of the file, up to `size` characters."""
    try:
        text = file.read(size) if whole else file.readline(size)
    except UnicodeError as error:
        raise _wrong_encoding(source, encoding, line) from error
    _check_decoded(text, source, encoding, line)
    return text


def _check_decoded(text: str, source: Source, encoding: str, line: int) -> None:
    if not text.isascii() and (undecoded := _UNDECODED.search(text)):
        raise _wrong_encoding(source, encoding, line + text.count("\n", 0, undecoded.start()))
    # UTF-16 without a byte-order mark is valid UTF-8, with a NUL beside every letter.
    if line == 1 and "\0" in text[:4]:
        raise _wrong_encoding(source, encoding, line)


def _wrong_encoding(source: Source, encoding: str, line: int) -> InputError:
    return InputError(
        f"{source.name}, line {line}: is not {encoding.upper()} text.\n"
        "Name its encoding with --encoding, such as cp1252 (Excel on Windows) or utf-16."
    )
