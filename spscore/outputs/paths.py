"""Where scores are written, and in which format."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from spscore.data.source import stem
from spscore.errors import InputError, listed
from spscore.options.forms import PathLike, is_path
from spscore.outputs.rows import write_csv, write_json_lines
from spscore.store.dump_file import write_dump

DEFAULT_FOLDER = "artifacts"
WRITERS = {".parquet": write_dump, ".csv": write_csv, ".jsonl": write_json_lines}
SHEET = ".xlsx"
SUFFIXES = (*WRITERS, SHEET)


def output_paths(sources: Sequence[object], out: PathLike | None) -> list[Path | None]:
    """Return an output path for each source. Rows that were passed in memory are written only if `out` is given."""
    if out is None and not is_path(sources[0]):
        return [None]
    is_folder = out is None or Path(out).is_dir() or os.fspath(out).endswith(("/", os.sep))
    if out is not None and not is_folder:
        is_file = Path(out).suffix.lower() in SUFFIXES
        if len(sources) == 1 and not is_file:
            raise InputError(
                f"--out {os.fspath(out)}: name a file ending in {listed(SUFFIXES)}, or a folder ending in /."
            )
        if len(sources) > 1 and is_file:
            raise InputError(f"--out {os.fspath(out)}: with several files, --out is a folder.")
        if is_file:
            return [Path(out)]
    paths = [os.fspath(source) if isinstance(source, str | os.PathLike) else "data" for source in sources]
    return [Path(DEFAULT_FOLDER if out is None else out) / f"{name}.parquet" for name in distinct_names(paths)]


def distinct_names(paths: Sequence[str]) -> list[str]:
    """Name each file by its stem. Where stems repeat, add the folder's name, or failing that the suffix."""
    names = [stem(path) for path in paths]
    for longer in zip(*map(longer_names_of, paths), strict=True):
        lowered = [name.casefold() for name in names]
        names = [b if lowered.count(a.casefold()) > 1 else a for a, b in zip(names, longer, strict=True)]
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(f"some of the files have the same name: {listed(paths)}.\nName each once, or rename them.")
    return names


def longer_names_of(path: str) -> tuple[str, str]:
    return f"{Path(path).absolute().parent.name}-{stem(path)}", Path(path).name


def check_writable(path: Path) -> None:
    """Find out before the model runs whether `path` can be written."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder, where a file is to be written.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
