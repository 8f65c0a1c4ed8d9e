"""NumPy's .npy and .npz files, and arrays in memory. Each array is a column, and nothing is unpickled."""

import math
import tokenize
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from spscore.data.cells import cell_text
from spscore.data.columns import plain
from spscore.data.score_columns import CLASS_NAMES, SCORES
from spscore.data.source import MIB, Source, unpacking
from spscore.data.table import BLOCK_ROWS, Block, Table, column_of
from spscore.errors import InputError, first_line, listed, quoted

NPY_MAGIC = b"\x93NUMPY"
ARRAY_UNIT = "array row"
"""What messages call a place in an array. Such a table's rows are known by their order."""

Array = NDArray[Any]


def npy_table(source: Source) -> Table:
    with unpacking(source.name), source.open() as file:
        array = _read_array(file, source.name)
    is_logits = "logit" in PurePath(source.member or source.name).name.lower()
    return array_table(source.name, array, "logits" if is_logits else SCORES)


def is_npz(source: Source) -> bool:
    with unpacking(source.name), source.open() as file, zipfile.ZipFile(file) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def npz_table(source: Source) -> Table:
    arrays = {}
    with unpacking(source.name), source.open() as file, zipfile.ZipFile(file) as archive:
        for member in archive.namelist():
            key = PurePath(member).stem
            with archive.open(member) as stored:
                arrays[key] = _read_array(stored, f"{source.name}, array {quoted(key)}")
    return arrays_table(source.name, arrays)


def loaded_npz_table(name: str, loaded: Mapping[str, Array]) -> Table:
    """Read what `numpy.load` returned, which loads each array only when it is asked for."""
    try:
        arrays = dict(loaded)
    except ValueError as error:
        raise InputError(f"{name}: cannot be read: {first_line(error)}") from error
    return arrays_table(name, arrays)


def array_table(name: str, array: Array, column: str = SCORES) -> Table:
    """Read an array that has no name. It holds scores if its items are fractions, and otherwise labels."""
    if array.dtype.names:
        return arrays_table(name, {field: array[field] for field in array.dtype.names})
    return arrays_table(name, {column if array.dtype.kind == "f" else "label": array})


def arrays_table(name: str, arrays: Mapping[str, Array]) -> Table:
    """An array such as `classes`, with an item for each column of the others, names those columns."""
    lists = {key: array for key, array in arrays.items() if array.ndim == 2}
    naming = [key for key, array in arrays.items() if plain(key) in CLASS_NAMES and _names_columns(array, lists)]
    classes = tuple(cell_text(item) or "" for item in arrays[naming[0]]) if naming else ()
    columns = {key: array for key, array in arrays.items() if array.ndim and key not in naming}
    if not columns or not all(array.size for array in columns.values()):
        raise InputError(f"{name}: has no rows.")
    if len(lengths := Counter(map(len, columns.values()))) > 1:
        found = (f"{key}: {len(array):,}" for key, array in columns.items())
        raise InputError(f"{name}: its arrays differ in length ({listed(found)}).\nSave only those of one set of rows.")
    if len(columns) == 1 and (dimensions := next(iter(columns.values())).ndim) > 2:
        raise InputError(
            f"{name}: has {dimensions} dimensions.\nGive a row for each example and a column for each class."
        )
    (rows,) = lengths

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        for start in range(0, rows, BLOCK_ROWS):
            parts = {key: columns[key][start : start + BLOCK_ROWS] for key in names if key in columns}
            # A row of a matrix stays an array, which takes a fraction of a list's memory.
            cells = {key: list(part) if part.ndim > 1 else column_of(part.tolist()) for key, part in parts.items()}
            yield Block(np.arange(start, min(rows, start + BLOCK_ROWS)) + 1, cells)

    scores = [key for key, array in lists.items() if array.dtype.kind == "f" and array.shape[1] == len(classes)]
    return Table(name, tuple(columns), blocks, ARRAY_UNIT, dict.fromkeys(scores, classes))


def _names_columns(array: Array, lists: Mapping[str, Array]) -> bool:
    return array.ndim == 1 and any(len(array) == other.shape[1] for other in lists.values())


def _read_array(file: IO[bytes], name: str) -> Array:
    """Read no more than the file holds, so that a header cannot ask for memory by the shape that it states."""
    try:
        # Version 3 differs from version 2 only in how the names of a record's fields are encoded.
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):
            shape, is_fortran, dtype = read_header(file)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, tokenize.TokenError) as error:
        raise InputError(f"{name}: is damaged: {first_line(error)}") from error
    if dtype.hasobject:
        raise InputError(
            f"{name}: holds pickled Python objects, which are never loaded, since they can run code.\n"
            "Save it again as numbers or texts, with array.astype(float) or array.astype(str)."
        )
    if not dtype.itemsize or min(shape, default=1) <= 0:
        raise InputError(f"{name}: has no rows.")
    size, content = math.prod(shape) * dtype.itemsize, bytearray()
    while len(content) <= size and (chunk := file.read(MIB)):
        content += chunk
    if len(content) != size:
        held = f"only {len(content):,}" if len(content) < size else "more"
        raise InputError(f"{name}: is damaged: its shape {shape} takes {size:,} bytes, and it holds {held}.")
    try:
        return np.frombuffer(content, dtype).reshape(shape, order="F" if is_fortran else "C")
    except ValueError as error:
        raise InputError(f"{name}: is damaged: {first_line(error)}") from error
