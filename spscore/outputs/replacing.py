"""Which files an output may replace: only those that spscore wrote, and never an input.

Such a file is known by its own content, so the answer is the same after it was copied or checked out.
"""

import logging
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from spscore.adapters.gold_file import open_gold
from spscore.adapters.gold_sheet import has_labels, is_drawn
from spscore.data.formats.shards import files_behind
from spscore.data.options import ReadOptions
from spscore.data.source import STDIN
from spscore.errors import InputError, counted, storable
from spscore.options import forms
from spscore.options.declaration import Options
from spscore.options.forms import PathLike, is_path
from spscore.store.draw import DRAW_COLUMN
from spscore.store.dump_file import DumpFile, is_dump
from spscore.store.hashes import record_hash

log = logging.getLogger(__name__)

OUTPUT_OPTIONS = ("out", "junit", "markdown", "figures")
OPENING_BYTES = 2**20
_OWN_OPENINGS = (
    # Rows as CSV. A spreadsheet that saves them again drops the quotes.
    rb'(\xef\xbb\xbf)?"id",("flip",|"(prediction|correct|part|entity|entities)",.*"conf_)',
    rb'(\xef\xbb\xbf)?"(spscore_)*id",.*"(spscore_)+draw"\r\n',
    # Rows as JSON Lines.
    rb'\{"id": .*("flip": .*"confidence_b": |"conf_maxprob": |"group_hash": "0x)',
    # The gate's verdict, as Markdown and as JUnit XML.
    rb"### spscore check: ",
    rb'<\?xml [^>]*>\s*<testsuites [^>]*>\s*<testsuite [^>]*name="spscore check"',
    # The report, and its plots.
    rb"<!DOCTYPE html>(?s:.{,500})default-src 'none'; img-src data:; style-src 'unsafe-inline'",
    rb"\x89PNG(?s:.{,200})Software\x00spscore",
    rb"<\?xml (?s:.{,2000})<dc:title>spscore</dc:title>",
)


def protect_files(outputs: Sequence[PathLike | None], options: Options, force: bool) -> None:
    """Refuse outputs that would replace one of the command's inputs or, without `force`, somebody's own file."""
    refuse_overwriting(outputs, inputs_of(options))
    for output in filter(None, outputs):
        require_replaceable(Path(output), force)


def inputs_of(options: Options, outputs: Sequence[str] = OUTPUT_OPTIONS) -> list[PathLike]:
    """Return the paths in every option but the `outputs`, so that no input can be overlooked."""

    def paths(value: object) -> Iterator[PathLike]:
        return filter(is_path, value if isinstance(value, list | tuple) else [value])

    with_paths = (one.name for one in options.declared() if one.form in (forms.PATH, forms.SEVERAL))
    return [path for name in with_paths if name not in outputs for path in paths(getattr(options, name))]


def refuse_overwriting(outputs: Sequence[PathLike | None], inputs: Sequence[PathLike]) -> None:
    """Refuse an output that is an input, a link to one, the file behind standard input, or another output."""
    read = [file.stat() for path in inputs for file in files_behind(path) if os.access(file, os.F_OK)]
    read += [os.fstat(0)] if STDIN in inputs else []
    written = [Path(path) for path in outputs if path is not None]
    uses = Counter(path.resolve() for path in written)
    for output in written:
        if uses[output.resolve()] > 1 or (output.exists() and any(os.path.samestat(output.stat(), s) for s in read)):
            raise InputError(f"{output}: is an input or another output, and would be overwritten.\nName another file.")


def require_replaceable(path: Path, force: bool) -> None:
    if not path.is_file() or not path.stat().st_size:
        return
    is_own = _is_own(path)
    if (path.suffix.lower() == ".csv" or not is_own) and _is_labelled_sheet(path):
        raise InputError(
            f"{path}: holds labels that somebody has filled in, and is never overwritten.\nName another file."
        )
    if force or is_own:
        return
    raise InputError(
        f"{path}: was not written by spscore, or was changed since, and would be overwritten.\n"
        "Name another file, or add --force to replace it."
    )


def _is_labelled_sheet(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(OPENING_BYTES)
    # A spreadsheet may have saved a CSV in any code page, or in UTF-16.
    if not (opening.startswith(b"PK") or DRAW_COLUMN.encode() in opening.lower().replace(b"\0", b"")):
        return False
    for encoding in ("utf-8", "latin-1"):
        with ExitStack() as resources, suppress(InputError):
            table = open_gold(str(path), ReadOptions(encoding=encoding), None, (), resources)
            return is_drawn(table) and has_labels(table)
    return not opening.startswith(b"PK")


def _is_own(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(OPENING_BYTES)
        try:
            if opening.startswith(b"PAR1"):
                return is_dump(path) or pq.read_schema(file).names[:2] == ["id", "flip"]
            if opening.startswith(b"PK"):
                with zipfile.ZipFile(file) as book:
                    return book.comment == _seal_of(book)
        except (OSError, pa.ArrowException, zipfile.BadZipFile):
            return False
    return any(re.match(pattern, opening) for pattern in _OWN_OPENINGS)


def seal_workbook(path: Path) -> None:
    """Record the checksums of a workbook's parts in its archive's comment, so that any later change shows."""
    with zipfile.ZipFile(path, "a") as book:
        book.comment = _seal_of(book)


def _seal_of(book: zipfile.ZipFile) -> bytes:
    return f"spscore {record_hash([(part.filename, part.CRC) for part in book.infolist()])}".encode()


def note_replaced_dump(path: Path, source: str) -> None:
    """Say so if `path` holds the dump of another source than the one that is about to be written there."""
    if not is_dump(path):
        return
    try:
        earlier = DumpFile(str(path), path.open("rb")).stream()
    except InputError:
        return
    if Path(earlier.provenance.source).absolute() != Path(storable(source)).absolute():
        message = "%s: held the dump of %s, with %s. That of %s replaces it."
        log.warning(message, path, earlier.provenance.source, counted(earlier.rows, "row"), source)
