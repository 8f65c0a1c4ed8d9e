"""Parquet, Arrow, and the folders that `datasets` saves."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spscore.arrays import Ints
from spscore.data.formats.grid import leftover_rows, with_empty_texts
from spscore.data.source import Source, check_unpacked_size
from spscore.data.table import BLOCK_CHARACTERS, BLOCK_ROWS, Block, Column, Table
from spscore.errors import InputError, first_line, listed

LEAST_BLOCK_ROWS = 256
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())

Batches = Callable[[Sequence[str]], Iterable[pa.RecordBatch]]


def parquet_table(source: Source) -> Table:
    def batches(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with source.open() as file:
            yield from pq.ParquetFile(file, pre_buffer=False).iter_batches(
                block_rows, columns=list(columns), use_threads=False
            )

    with _reading(source.name), source.open() as file:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        check_unpacked_size(source.name, size, source.size)
        block_rows = _block_rows(parquet.metadata.num_rows, size)
        return arrow_table(source.name, parquet.schema_arrow, batches)


def ipc_table(name: str, parts: Sequence[Source], features: Mapping[str, Any] | None = None) -> Table:
    def batches(_: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for part in parts:
            with part.open() as file:
                reader = _ipc_reader(part, file)
                is_stream = isinstance(reader, pa.RecordBatchReader)
                for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
                    check_unpacked_size(name, batch.nbytes, part.size)
                    batch.validate(full=True)
                    yield batch

    with _reading(name), parts[0].open() as file:
        return arrow_table(name, _ipc_reader(parts[0], file).schema, batches, features)


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or (folder / "state.json").is_file()


def datasets_table(folder: Path) -> Table:
    if (folder / "dataset_dict.json").is_file():
        splits = sorted(state.parent for state in folder.glob("*/state.json"))
        if len(splits) != 1:
            raise InputError(f"{folder}: holds several splits.\nName one of them: {listed(splits)}.")
        folder = splits[0]
    with _reading(str(folder)):
        state = json.loads((folder / "state.json").read_bytes())
        paths = [folder / Path(entry["filename"]).name for entry in state["_data_files"]]
        parts = [Source.of_file(str(path), path) for path in paths]
        if not parts:
            raise InputError(f"{folder}: has no rows.")
        info = folder / "dataset_info.json"
        return ipc_table(str(folder), parts, json.loads(info.read_bytes()).get("features") if info.exists() else None)


def arrow_table(name: str, schema: pa.Schema, batches: Batches, features: Mapping[str, Any] | None = None) -> Table:
    def every_row(columns: Sequence[str]) -> Iterator[Block]:
        first, wanted = 1, set(columns)
        with _reading(name):
            for batch in batches(columns):
                step = _block_rows(len(batch), batch.nbytes)
                for part in (batch.slice(start, step) for start in range(0, len(batch), step)):
                    cells = {key: _column(part[i]) for i, key in enumerate(part.schema.names) if key in wanted}
                    yield Block(np.arange(first, first + len(part)), cells)
                    first += len(part)

    @cache
    def empty_rows() -> Ints:
        return np.concatenate([block.lines[leftover_rows(block)] for block in every_row(schema.names)])

    def blocks(columns: Sequence[str]) -> Iterator[Block]:
        for block in every_row(columns):
            if len(schema) == 1:
                yield with_empty_texts(block, schema.names[0]) if columns else block
            else:
                # The other columns are read only if a row might be empty.
                yield block.without(np.isin(block.lines, empty_rows())) if block.is_empty().any() else block

    if features is None:
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features")
    class_names = {
        column: tuple(map(str, names)) for column, feature in (features or {}).items() if (names := _names(feature))
    }
    return Table(name, tuple(schema.names), blocks, "row", class_names)


def _names(feature: object) -> list[object] | None:
    """Return the names of a `ClassLabel`, or of the items of a list of them."""
    if isinstance(feature, list):
        return _names(feature[0]) if feature else None
    if not isinstance(feature, dict):
        return None
    return names if isinstance(names := feature.get("names"), list) else _names(feature.get("feature"))


def _block_rows(rows: int, size: int) -> int:
    return min(BLOCK_ROWS, max(LEAST_BLOCK_ROWS, BLOCK_CHARACTERS * rows // max(size, 1)))


def _column(cells: pa.Array) -> Column:
    if cells.type not in _TEXT_TYPES or cells.null_count:
        has_nanoseconds = "[ns" in str(cells.type)
        return list((cells.cast(_in_microseconds(cells.type), safe=False) if has_nanoseconds else cells).to_pylist())
    cells.validate(full=True)
    return cells.cast(pa.string())


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    """Python's times hold no nanoseconds, and Arrow refuses to drop them unasked."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _in_microseconds(kind.item_type))
    if hasattr(kind, "value_field"):
        return pa.large_list(_in_microseconds(kind.value_type))
    if pa.types.is_dictionary(kind):
        return _in_microseconds(kind.value_type)
    if getattr(kind, "unit", None) != "ns":
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")


def _ipc_reader(source: Source, file: Any) -> Any:
    open_reader = pa.ipc.open_file if source.head(6) == b"ARROW1" else pa.ipc.open_stream
    return open_reader(file, options=pa.ipc.IpcReadOptions(use_threads=False))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{name}: is damaged: {first_line(error)}") from error
