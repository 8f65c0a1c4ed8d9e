"""From a run's raw scores to its output file and its summary, a block at a time."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spscore.metrics.measures import MeasureOptions
from spscore.metrics.result import Result
from spscore.metrics.summary import summarise
from spscore.store.dump import CONFIDENCE, Dump
from spscore.store.dump_file import DumpFile, write_dump, write_parquet
from spscore.store.dump_stream import DumpStream
from spscore.workflows.outputs import WRITERS


def finish(dump: DumpStream, path: Path | None, measuring: MeasureOptions, minimal: bool) -> Result:
    dump = replace(dump, provenance=replace(dump.provenance, auc_rule=measuring.auc_rule, loss=measuring.loss))
    shown: Callable[[Dump], Dump] = _minimal if minimal else lambda block: block
    write = WRITERS[path.suffix.lower()] if path else None
    if path and write is write_dump and not minimal:
        write_dump(path, dump)
        stored = DumpFile(dump.name, path.open("rb"))
    else:
        # The summary and the result read columns that this output lacks.
        file = tempfile.TemporaryFile(dir=path and path.parent)  # noqa: SIM115
        write_parquet(file, dump)
        stored = DumpFile(dump.name, file)
        if path and write:
            write(path, stored.stream().map(shown))
    result = summarise(stored.to_measure(), measuring, whole=lambda: shown(stored.read()))
    return replace(result, out=str(path) if path else None)


def _minimal(dump: Dump) -> Dump:
    confidences = [CONFIDENCE + method for method in dump.methods]
    return dump.select(["id", "prediction", *dump.provenance.kept, *confidences, "abstain"])
