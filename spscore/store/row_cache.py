"""A folder of rows already scored, found again by key. It is a cache: no release need read another's."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spscore.errors import InputError, first_line
from spscore.store.atomic import replacing_file
from spscore.store.hashes import record_hash

KEY = "row_key"


class RowCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parts = [_read(path) for path in sorted(folder.glob("*.parquet"))]

    def held(self) -> set[int]:
        return {key for part in self._parts for key in part[KEY].to_pylist()}

    def add(self, keys: Sequence[int], rows: pa.Table) -> None:
        part = rows.append_column(KEY, pa.array(keys, pa.int64()))
        with replacing_file(self._folder / f"{record_hash(keys)}.parquet") as draft, draft.open("wb") as file:
            pq.write_table(part, file, write_page_checksum=True)
        self._parts.append(part)

    def take(self, keys: Sequence[int]) -> pa.Table:
        rows = pa.concat_tables(self._parts, promote_options="permissive")
        return rows.take(pc.index_in(pa.array(keys, pa.int64()), rows[KEY].combine_chunks())).drop_columns(KEY)


def _read(path: Path) -> pa.Table:
    try:
        with path.open("rb") as file:
            return pq.ParquetFile(file, page_checksum_verification=True).read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path}: is damaged: {first_line(error)}\nDelete it, and its rows are scored again."
        ) from error
