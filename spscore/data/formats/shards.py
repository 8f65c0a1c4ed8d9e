"""A folder or a glob of shards, which is read as one table."""

import glob
import logging
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path, PurePath
from urllib.parse import unquote

from spscore.data.formats.arrow import is_saved_dataset
from spscore.data.formats.json_text import is_json
from spscore.data.options import ReadOptions
from spscore.data.source import (
    NOT_DATA,
    PACKED_SUFFIXES,
    EmptyFileError,
    ShardedUnit,
    allow_open_files,
    is_glob,
    open_source,
)
from spscore.data.table import Block, Table, column_of
from spscore.errors import InputError, counted, listed, quoted

log = logging.getLogger(__name__)

_BESIDE_DATA = re.compile(
    r"_.*|.*~|success|done|thumbs\.db|desktop\.ini|(dataset_infos?|meta|metadata|manifest|schema)\.json|manifest"
    r"|.*\.(crc|md|rst|log|lock|md5|sha1|sha256|py|ipynb|sh|ya?ml|toml|html?|pdf|png|svg|success|done)",
    re.IGNORECASE,
)
"""The markers, checksums and notes that lie beside shards. Any other file is data, so that none is lost in silence."""
_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("eval", "evaluation"), "eval"),
    **dict.fromkeys(("heldout", "holdout", "calib", "calibration"), "heldout"),
}
_NUMBERED = re.compile(r"(.*)[-_]([0-9]{1,9})[-_]of[-_]([0-9]{1,9})\b.*")
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_sharded(path: str) -> bool:
    return is_glob(path) or (os.path.isdir(path) and not is_saved_dataset(Path(path)))  # noqa: PTH112


def files_behind(source: str | os.PathLike[str]) -> list[Path]:
    """Return every file that reading a path may open: the file itself, or those of a folder or a glob."""
    path = os.fspath(source)
    parts = _found(path) if is_sharded(path) else [Path(path)]
    return [file for part in parts for file in (part.rglob("*") if os.path.isdir(part) else [part])]  # noqa: PTH112


def shards_of(path: str) -> list[Path]:
    """Return the shards of a folder or a glob in their order, and refuse files that are not one set."""
    shards = _found(path)
    if not shards:
        problem = "no data file matches it" if is_glob(path) else "is a folder without data files"
        raise InputError(f"{path}: {problem}.")
    _require_one(path, "files of several formats", shards, _format_of, _ending_of)
    _require_one(path, "several splits", shards, _split_of, _start_of)
    if not is_glob(path):
        _require_all(path, shards)
    return shards


def sharded_table(path: str, open_shard: Callable[[str], Table]) -> Table:
    shards, tables = shards_of(path), dict[Path, Table]()
    # A large shard of text is parsed into a temporary file of its own.
    allow_open_files(len(shards))
    for shard in shards:
        try:
            table = open_shard(str(shard))
        except EmptyFileError:
            continue
        # A worker that had no rows may still have written its shard.
        if table.columns:
            tables[shard] = _with_partitions(table, PurePath(os.path.relpath(shard, _root_of(path))))
    if not tables:
        raise InputError(f"{path}: has no rows.")
    first, *others = tables.values()
    # A JSON file has no columns of its own: each row has its keys, and only a failed request may have "error".
    if all(set(other.columns) == set(first.columns) for other in others) or not all(map(_holds_json, tables)):
        for other in others:
            _require_same_columns(path, first, other)
    log.info("%s: %s, read as one set", path, counted(len(shards), "shard"))
    return _joined(path, [first, *others])


def _holds_json(shard: Path) -> bool:
    if _format_of(shard) in (".json", ".jsonl", ".ndjson"):
        return True
    with suppress(InputError), ExitStack() as resources:
        return shard.is_file() and is_json(open_source(str(shard), resources), ReadOptions().encoding)
    return False


def _joined(path: str, tables: Sequence[Table]) -> Table:
    columns = tuple(dict.fromkeys(name for table in tables for name in table.columns))
    unit = ShardedUnit.of(tables[0].unit, [table.name for table in tables])

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        for number, table in enumerate(tables):
            start = last = unit.starts[number]
            for block in filter(len, table.blocks(names)):
                last = start + int(block.lines.max())
                yield replace(block, lines=block.lines + start)
            if len(unit.starts) == number + 1:
                unit.starts.append(last)

    return replace(tables[0], name=path, columns=columns, blocks=blocks, unit=unit)


def _found(path: str) -> list[Path]:
    matches = list(map(Path, glob.glob(path, recursive=True))) if is_glob(path) else _entries(Path(path))  # noqa: PTH207
    root, seen = _root_of(path), set[Path]()

    def below(entries: Sequence[Path]) -> Iterator[Path]:
        for entry in sorted(entries, key=lambda one: natural_order(str(one))):
            # A link may lead back to a folder above it, and ** matches both a folder and its files.
            if (real := Path(os.path.realpath(entry))) in seen or not _is_data(entry.relative_to(root)):
                continue
            seen.add(real)
            yield from below(_entries(entry)) if entry.is_dir() and not is_saved_dataset(entry) else [entry]

    return list(below(matches))


def natural_order(name: str) -> list[str | int]:
    """A sort key by which part-2 comes before part-10."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split("([0-9]{1,18})", name))]


def _root_of(path: str) -> Path:
    """Return the folder itself, or the one that a glob starts from."""
    root = Path(path)
    while is_glob(str(root)):
        root = root.parent
    return root


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}.") from error


def _is_data(path: PurePath) -> bool:
    return not any(NOT_DATA.fullmatch(part) or _BESIDE_DATA.fullmatch(part) for part in path.parts)


def _format_of(shard: Path) -> str:
    name = PurePath(shard.stem) if shard.suffix.lower() in PACKED_SUFFIXES else shard
    return re.sub("[0-9]", "", name.suffix.lower())


def _split_of(shard: Path) -> Hashable:
    """A split shows as a word of the path, or as what comes before the numbers in name-00000-of-00003."""
    words = re.findall("[a-z]+", str(shard).lower())
    numbered = _NUMBERED.fullmatch(shard.name)
    return tuple(_SPLIT_OF_WORD[word] for word in words if word in _SPLIT_OF_WORD), numbered and numbered[1]


def _start_of(shards: Sequence[Path]) -> str:
    start = os.path.commonprefix(list(map(str, shards)))  # noqa: RUF071  # The start of a file's name counts too.
    return glob.escape(start) + "*"


def _ending_of(shards: Sequence[Path]) -> str:
    if not _format_of(shards[0]):
        return _start_of(shards)
    folder = glob.escape(os.path.commonpath([shard.parent for shard in shards]))
    depth = "" if len({shard.parent for shard in shards}) == 1 else "**"
    return str(Path(folder, depth, f"*{_format_of(shards[0])}*"))


def _require_one(
    path: str,
    problem: str,
    shards: Sequence[Path],
    kind_of: Callable[[Path], Hashable],
    pattern_of: Callable[[Sequence[Path]], str],
) -> None:
    kinds = defaultdict[Hashable, list[Path]](list)
    for shard in shards:
        kinds[kind_of(shard)].append(shard)
    if len(kinds) > 1:
        choices = [shlex.quote(pattern_of(group) if len(group) > 1 else str(group[0])) for group in kinds.values()]
        raise InputError(f"{path}: holds {problem}, which are not one set.\nName one of: {' '.join(choices[:12])}")


def _require_all(path: str, shards: Sequence[Path]) -> None:
    """Refuse a folder whose shards' names say that there are more of them."""
    totals = {int(match[3]) for shard in shards if (match := _NUMBERED.fullmatch(shard.name))}
    if len(totals) > 1 or (totals and len(shards) < max(totals)):
        raise InputError(
            f"{path}: holds {counted(len(shards), 'shard')}, and their names say that there are "
            f"{' or '.join(map(str, sorted(totals)))}.\n"
            f"To read those that are there, name them by a glob: {shlex.quote(str(Path(glob.escape(path), '*')))}"
        )


def _with_partitions(table: Table, shard: PurePath) -> Table:
    """Add the columns that Spark, Hive and pandas leave out of the files and write as folders, as in label=spam/."""
    found = (match for part in shard.parent.parts if (match := _PARTITION.fullmatch(part)))
    values: Mapping[str, str | None] = {
        match[1]: None if match[2] == _NULL_PARTITION else unquote(match[2])
        for match in found
        if match[1] not in table.columns
    }

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        for block in table.blocks([name for name in names if name not in values] or table.columns[:1]):
            constants = {name: column_of([values[name]] * len(block)) for name in names if name in values}
            yield replace(block, columns={**block.columns, **constants})

    return replace(table, columns=(*table.columns, *values), blocks=blocks) if values else table


def _require_same_columns(path: str, first: Table, other: Table) -> None:
    for one, another in ((first, other), (other, first)):
        if extra := sorted(set(one.columns) - set(another.columns)):
            raise InputError(
                f"{path}: its shards' columns differ: {one.name} has {listed(map(quoted, extra))}, and "
                f"{another.name} does not.\nGive them the same columns, or name one set's shards by a glob."
            )
    if first.class_names != other.class_names:
        raise InputError(
            f"{path}: {first.name} and {other.name} give their class numbers different names.\n"
            "Write the labels as names, or name one set's shards by a glob."
        )
