"""What a command does only in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spscore
from spscore.store import hashes


def test_eval_reads_nanoseconds_and_imports_no_slow_library_that_it_does_not_need():
    moments = pa.array([1_700_000_000_123_456_789] * 400, pa.timestamp("ns"))
    nested = pa.StructArray.from_arrays([pa.ListArray.from_arrays(range(401), moments)], ["retries"])
    scores = {"confidence": [n / 400 for n in range(400)], "correct": [n > 40 for n in range(400)]}
    pq.write_table(pa.table(scores | {"at": moments, "trace": nested}), "scores.parquet")
    code = "import sys; from spscore.cli.main import main; status = main(); print(*sys.modules); sys.exit(status)"

    def modules(*flags):
        command = [sys.executable, "-c", code, "eval", "scores.parquet", *flags]
        return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())

    assert not {"pandas", "onnxruntime", "rich.progress", "scipy.special"} & modules()
    modules("--out", "rows.csv")
    assert "2023-11-14T22:13:20.123456" in Path("rows.csv").read_text()


def test_a_large_file_that_changes_after_it_was_hashed_is_refused(own_bundle, rows, monkeypatch):
    monkeypatch.setattr(hashes, "LARGE_FILE_BYTES", 1024)
    spscore.score(rows[:2])
    weights = own_bundle / "weights.bin"
    weights.write_bytes(weights.read_bytes()[::-1])
    with pytest.raises(spscore.InputError, match=r"weights\.bin has changed"):
        spscore.score(rows[:2])
