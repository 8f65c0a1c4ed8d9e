"""Choosing a file's reader by what the file holds, and not by its name."""

import os
from contextlib import ExitStack
from pathlib import Path

from spscore.data.columns import HeaderScore
from spscore.data.formats.arrow import datasets_table, ipc_table, parquet_table
from spscore.data.formats.conll import conll_shape, conll_table
from spscore.data.formats.delimited import delimited_table
from spscore.data.formats.json_text import is_json, json_table
from spscore.data.formats.memory import memory_table
from spscore.data.formats.numpy_arrays import NPY_MAGIC, is_npz, npy_table, npz_table
from spscore.data.formats.plain_text import fasttext_table, is_fasttext, is_plain_text, plain_text_table
from spscore.data.formats.shards import is_sharded, sharded_table
from spscore.data.options import ReadOptions
from spscore.data.source import open_source
from spscore.data.table import Table
from spscore.errors import InputError

_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook.\nSave it as xlsx or CSV",
    b"BZh91AY": "packed with bzip2.\nUnpack it, or pack it with gzip",
    b"\xfd7zXZ": "packed with xz.\nUnpack it, or pack it with gzip",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard.\nUnpack it, or pack it with gzip",
    b"\x78\x9c": "packed with zlib, as a .spacy file is.\nWrite each document's `to_json()` on a line of its own",
    b"version https://git-lfs": "a Git LFS pointer, not the data.\nFetch the data with `git lfs pull`",
}


def open_table(
    data: object, options: ReadOptions, score: HeaderScore | None, resources: ExitStack, running_text: bool = False
) -> Table:
    """Open a path or rows in memory. `score` rates a row as a header, and is None if the file has no header.

    With `running_text`, a text file that is no table holds a text or a word on each line.
    """
    if not isinstance(data, str | os.PathLike):
        return memory_table(data, options.named_columns)
    path = os.fspath(data)
    if is_sharded(path):
        return sharded_table(path, lambda shard: open_table(shard, options, score, resources, running_text))
    if os.path.isdir(path):  # noqa: PTH112  # Path.is_dir raises if the name is too long.
        return datasets_table(Path(path))
    source = open_source(path, resources)
    head = source.head()
    if head.startswith(b"PAR1\x15"):
        return parquet_table(source)
    if head.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return ipc_table(source.name, [source])
    if head.startswith(NPY_MAGIC):
        return npy_table(source)
    if head.startswith(b"PK\x03\x04"):
        if is_npz(source):
            return npz_table(source)
        # openpyxl takes a fifth of a second to import.
        from spscore.data.formats.xlsx import xlsx_table

        return xlsx_table(source, options, score)
    for magic, what in _UNREAD.items():
        if head.startswith(magic):
            raise InputError(f"{source.name}: is {what}.")
    if head[257:263] in (b"ustar\0", b"ustar "):
        raise InputError(f"{source.name}: is a tar archive.\nUnpack it, and name the file to read.")
    if is_json(source, options.encoding):
        return json_table(source, options)
    if score and is_fasttext(source, options.encoding, score):
        return fasttext_table(source, options.encoding)
    if shape := conll_shape(source, options, running_text):
        return conll_table(source, options, shape)
    if running_text and score and not options.columns and is_plain_text(source, options.encoding, score):
        return plain_text_table(source, options.encoding)
    return delimited_table(source, options, score)
