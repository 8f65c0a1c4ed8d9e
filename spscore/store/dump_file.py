"""A dump's Parquet file: written block by block, and read only as far as is asked."""

import shutil
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spscore.errors import InputError, first_line
from spscore.store.atomic import replacing_file
from spscore.store.dump import CONFIDENCE, F1_COUNTS, P_CORRECT, STAGE, UNANSWERED, Dump, Provenance, methods_among
from spscore.store.dump_stream import DumpStream
from spscore.store.records import Fields, decode_record
from spscore.store.upgrades import upgraded_dump

FORMAT_VERSION = 4
PLAIN_VERSION = 3
"""A dump without a cascade needs nothing of version 4, so earlier releases can go on reading it."""
METADATA_KEY = b"spscore"
SCORE_AGAIN = "Score the file again."
_COUNTED = ("correct", "abstain", "truncated")
_MEASURED = ("f1", "answerable", "group_hash", UNANSWERED, *F1_COUNTS)


def _stored_fields(provenance: Provenance) -> Fields:
    """The file has the keys of the model's run at its top level, and calls the merged classes `folded`."""
    fields: Fields = msgspec.to_builtins(provenance)
    run, fields["folded"] = fields.pop("scored_by") or {}, fields.pop("merged_classes")
    version = FORMAT_VERSION if provenance.cascade else PLAIN_VERSION
    return {"format_version": version, **fields, **run, "signature": provenance.signature}


def _provenance_fields(stored: Fields, methods: Sequence[str]) -> Fields:
    fields = upgraded_dump(stored, methods)
    return fields | {"scored_by": fields if fields.get("model") else None, "merged_classes": fields.get("folded", ())}


def write_parquet(file: IO[bytes], dump: DumpStream) -> None:
    tables = iter(dump.tables())
    first = next(tables)
    schema = first.schema.with_metadata({METADATA_KEY: msgspec.json.encode(_stored_fields(dump.provenance))})
    repetitive = ["prediction", "label", *dump.provenance.kept]
    with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True, use_dictionary=repetitive) as out:
        for table in chain([first], tables):
            # Parquet would spell out every cell of a column whose dictionary changes within a row group.
            out.write_table(table.unify_dictionaries())


def write_dump(path: Path, dump: DumpStream) -> None:
    # pyarrow is given open files throughout, since it takes "run:1.parquet" for a URI and expands "~".
    with replacing_file(path) as draft, draft.open("wb") as file:
        write_parquet(file, dump)


def is_dump(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return METADATA_KEY in (pq.read_schema(file).metadata or {})
    except (OSError, pa.ArrowException):
        return False


def read_dump(path: Path) -> Dump:
    """Read a whole dump. The caller has checked `is_dump(path)`."""
    return DumpFile.of(path).read()


class DumpFile:
    def __init__(self, name: str, file: IO[bytes] | pa.BufferReader) -> None:
        """`file` is closed when this object is collected."""
        self.name, self._file = name, file
        weakref.finalize(self, file.close)
        with self._reading():
            self._parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        schema = self._parquet.schema_arrow
        self.columns: list[str] = schema.names
        self.methods = methods_among(self.columns)
        metadata, upgrade = schema.metadata[METADATA_KEY], partial(_provenance_fields, methods=self.methods)
        self.provenance = decode_record(metadata, Provenance, FORMAT_VERSION, name, SCORE_AGAIN, upgrade)

    @classmethod
    def of(cls, path: Path) -> "DumpFile":
        """Read the compressed bytes into memory, so that the rows stay the same if the file is later changed."""
        return cls(str(path), pa.BufferReader(path.read_bytes()))

    def read(self, columns: Sequence[str] | None = None) -> Dump:
        with self._reading():
            # One of Arrow's threads may be the last to let go of a Python buffer, which aborts an exiting process.
            return Dump(self.name, self._parquet.read(columns, use_threads=False), self.provenance)

    def copy_to(self, path: Path) -> None:
        with replacing_file(path) as draft, draft.open("wb") as copy:
            self._file.seek(0)
            shutil.copyfileobj(self._file, copy)

    def verify(self) -> None:
        """Check every page's checksum, one block at a time."""
        with self._reading():
            for _ in self.stream().tables():
                pass

    def stream(self) -> DumpStream:
        groups, read = range(self._parquet.num_row_groups), partial(self._parquet.read_row_group, use_threads=False)
        rows = self._parquet.metadata.num_rows
        return DumpStream(self.name, rows, self.provenance, lambda: map(read, groups))

    def to_measure(self, methods: Sequence[str] | None = None) -> Dump:
        """Read only what a summary needs. Without labels, that is the decisions, `p_correct` and the methods' names."""
        if self.provenance.labelling:
            return self.read()
        confidences = [CONFIDENCE + method for method in methods or self.methods]
        rule = self.provenance.threshold
        counted = [*_COUNTED, *([rule.per] if rule and rule.per else [])]
        counted += [STAGE] if self.provenance.cascade else []
        counted += [P_CORRECT] if self.provenance.p_correct else []
        dump = self.read([name for name in counted if name in self.columns] or confidences[:1])
        table = dump.table.drop_columns([name for name in confidences if dump.has(name)])
        if dump.has("correct") and pc.count(table["correct"]).as_py():
            measured = [*_MEASURED, *confidences, *(["prediction"] if table["correct"].null_count else [])]
            further = self.read([name for name in measured if name in self.columns]).table
        else:
            further = pa.table({name: pa.nulls(len(dump)) for name in confidences})
        columns = {name: part[name] for part in (table, further) for name in part.column_names}
        # Arrow keeps what the run and this reading have freed, and the measures need as much again from NumPy.
        pa.default_memory_pool().release_unused()
        return Dump(self.name, pa.table(columns), self.provenance)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self.name}: is damaged: {first_line(error)}\n{SCORE_AGAIN}") from error
