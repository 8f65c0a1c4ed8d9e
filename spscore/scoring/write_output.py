"""Writing a run's output file a block at a time, and summarising it."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spscore.errors import InputError
from spscore.estimators.catalog import probability_methods
from spscore.metrics.measures import MeasureOptions
from spscore.metrics.result import Result
from spscore.metrics.summary import summarise
from spscore.scoring.outputs import WRITERS
from spscore.store.dump import CONFIDENCE, P_CORRECT, Dump
from spscore.store.dump_file import DumpFile, write_parquet
from spscore.store.dump_stream import DumpStream

MEMORY_BYTES = 16 * 2**20


def finish(dump: DumpStream, path: Path | None, measuring: MeasureOptions, minimal: bool) -> Result:
    dump = replace(dump, provenance=replace(dump.provenance, auc_rule=measuring.auc_rule, loss=measuring.loss))
    shown: Callable[[Dump], Dump] = _minimal if minimal else lambda block: block
    stored = _spooled(dump, path)
    if path and path.suffix.lower() == ".parquet" and not minimal:
        stored.copy_to(path)
    elif path:
        WRITERS[path.suffix.lower()](path, stored.stream().map(shown))
    measured = stored.to_measure()
    result = summarise(measured, measuring, probability_methods(measured), whole=lambda: shown(stored.read()))
    return replace(result, out=str(path) if path else None)


def _spooled(dump: DumpStream, path: Path | None) -> DumpFile:
    """Write a temporary copy with every column for the result to read, whatever later happens to the output."""
    file = tempfile.SpooledTemporaryFile(MEMORY_BYTES, dir=str(path.parent) if path else None)  # noqa: SIM115
    try:
        write_parquet(file, dump)
    except OSError as error:
        raise InputError(f"{path or 'the temporary folder'}: cannot be written: {error.strerror or error}.") from error
    return DumpFile(dump.name, file)


def _minimal(dump: Dump) -> Dump:
    confidences = [CONFIDENCE + method for method in dump.methods]
    added = [P_CORRECT] if dump.provenance.p_correct else []
    return dump.select(["id", "prediction", *dump.provenance.kept, *confidences, "abstain", *added])
