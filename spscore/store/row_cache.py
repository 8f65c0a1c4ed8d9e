"""A folder of rows already scored, looked up by key. It is a cache, so its format may change between releases."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spscore.errors import InputError, first_line
from spscore.store.atomic import replacing_file
from spscore.store.hashes import record_hash

KEY = "row_key"


class RowCache:
    def __init__(self, folder: Path, richer: Mapping[Path, Collection[str]] = {}) -> None:
        """The folders in `richer` hold the same kind of rows with these further columns, and are read too."""
        self._folder, self._richer = folder, richer
        paths = [path for place in (folder, *richer) for path in sorted(place.glob("*.parquet"))]
        self._paths = {key: path for path in paths for key in _read(path, [KEY])[KEY].to_pylist()}

    def held(self) -> Collection[int]:
        return self._paths.keys()

    def add(self, keys: Sequence[int], rows: pa.Table) -> None:
        path = self._folder / f"{record_hash(keys)}.parquet"
        with replacing_file(path) as draft, draft.open("wb") as file:
            pq.write_table(rows.append_column(KEY, pa.array(keys, pa.int64())), file, write_page_checksum=True)
        self._paths |= dict.fromkeys(keys, path)

    def take(self, keys: Sequence[int]) -> pa.Table:
        paths = dict.fromkeys(self._paths[key] for key in keys)
        parts = [_read(path).drop_columns(list(self._richer.get(path.parent, ()))) for path in paths]
        rows = pa.concat_tables(parts, promote_options="permissive")
        return rows.take(pc.index_in(pa.array(keys, pa.int64()), rows[KEY].combine_chunks())).drop_columns(KEY)


def _read(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        with path.open("rb") as file:
            return pq.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path}: is damaged: {first_line(error)}\nDelete it, and its rows are scored again."
        ) from error
