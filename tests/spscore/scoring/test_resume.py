"""Runs that are killed, interrupted or out of disk, against an unbroken one."""

import json
import logging
import os
import pickle
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import spscore
from spscore.outputs import write_output
from spscore.scoring import runner
from spscore.store import dump_stream
from spscore.store.journal import Journal
from tests import tiny
from tests.released.replay import FIXTURES

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

COMMAND = ["score", "test.jsonl", "--method", "mcd", "--samples", "3", "--out", "out/x.parquet"]
CHUNK = 20

# The command in a process of its own, which does `action` at the nth call of `function`.
CHILD = """
import os, pathlib, resource, shutil, signal, sys
import pyarrow.parquet as pq
from spscore.cli.main import main
from spscore.store.journal import Journal
from spscore.scoring import runner
runner.CHUNK_ROWS = {chunk}
signal.signal(signal.SIGINT, signal.default_int_handler)
calls, original = [], {function}
def watched(*arguments):
    calls.append(1)
    if len(calls) == {nth}:
        {action}
    return original(*arguments)
{function} = watched
sys.exit(main({command}))
"""


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch, own_bundle, data, small_forests):
    monkeypatch.setattr(runner, "CHUNK_ROWS", CHUNK)


@pytest.fixture
def scored(batches):
    """The number of rows in each batch that went through the model."""
    return batches.plain


@pytest.fixture
def unbroken(cli):
    assert cli(*COMMAND[:-1], "unbroken.parquet").status == 0
    return Path("unbroken.parquet").read_bytes()


def broken(function, nth, action):
    code = CHILD.format(chunk=CHUNK, function=function, nth=nth, action=action, command=COMMAND)
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def interrupted(cli, *command, after=5):
    add, calls = Journal.add, []

    def watched(*arguments):
        if len(calls) == after:
            raise KeyboardInterrupt
        calls.append(add(*arguments))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "add", watched)
        assert cli(*command).status == 130


@pytest.mark.parametrize(
    ("sent", "function", "nth", "kept"),
    [
        ("SIGKILL", "Journal.add", 1, 0),
        ("SIGKILL", "Journal.add", 8, 7 * CHUNK),
        ("SIGINT", "Journal.add", 4, 3 * CHUNK),
        ("SIGKILL", "pq.ParquetWriter.write_table", 1, 300),
        ("SIGKILL", "shutil.copyfileobj", 1, 300),
        ("SIGTERM", "pathlib.Path.replace", 1, 300),
        ("SIGKILL", "Journal.forget", 1, 300),
    ],
)
def test_a_killed_run_resumes_to_the_same_bytes(cli, unbroken, scored, sent, function, nth, kept):
    run = broken(function, nth, f"os.kill(os.getpid(), signal.{sent})")
    assert run.returncode == (130 if sent == "SIGINT" else -getattr(signal, sent))
    assert Path("out/x.parquet").exists() == (function == "Journal.forget")
    assert cli(*COMMAND).status == 0
    assert sum(scored) == 300 - kept
    assert Path("out/x.parquet").read_bytes() == unbroken
    assert os.listdir("out") == ["x.parquet"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("function", "nth", "room", "most_again"),
    [
        ("Journal.add", 6, "os.stat('out/.x.parquet.progress').st_size", 200),
        ("pq.ParquetWriter.write_table", 1, 2000, 0),
    ],
)
def test_a_full_disk_keeps_the_earlier_output_and_the_work_done(cli, unbroken, scored, function, nth, room, most_again):
    Path("out").mkdir()
    earlier = Path(shutil.copy(FIXTURES / "dump.parquet", "out/x.parquet")).read_bytes()
    run = broken(function, nth, f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))")
    assert run.returncode == 2
    assert re.search(r"error: \S*x\.parquet", run.stderr)
    assert "same command" in run.stderr
    assert "Traceback" not in run.stderr
    assert Path("out/x.parquet").read_bytes() == earlier
    assert cli(*COMMAND).status == 0
    assert sum(scored) <= most_again
    assert Path("out/x.parquet").read_bytes() == unbroken


@pytest.mark.usefixtures("fp32_only")
@pytest.mark.parametrize("change", ["model", "text", "label", "order", "--seed=1", "--max-length=20", "--keep=label"])
def test_a_changed_model_file_or_setting_is_never_resumed_into(cli, scored, rows, data, change):
    interrupted(cli, *COMMAND)
    last = {"text": {"hypothesis": "new"}, "label": {"label": "-"}}.get(change, {})
    tiny.write_jsonl(data, rows[::-1] if change == "order" else [*rows[:-1], rows[-1] | last])
    if change == "model":
        spscore.export(tiny.checkpoint(Path("other"), seed=1))
    scored.clear()
    assert cli(*COMMAND, *[change] * change.startswith("--")).status == 0
    assert sum(scored) == 300


def test_a_file_that_changes_during_the_run_is_scored_as_it_was_read(cli, unbroken, rows, data, monkeypatch):
    class Rewriter(logging.Handler):
        """The note on the file's columns comes once it has been read, and before the model runs."""

        def emit(self, record):
            if "text=premise" in record.getMessage():
                tiny.write_jsonl(data, rows[::-1])

    before = data.read_bytes()
    monkeypatch.setattr(logging.getLogger("spscore"), "handlers", [Rewriter()])
    assert cli(*COMMAND).status == 0
    assert data.read_bytes() != before
    assert Path("out/x.parquet").read_bytes() == unbroken


def test_a_short_trial_does_not_cost_a_long_run_its_work(cli, scored):
    interrupted(cli, *COMMAND)
    assert cli(*COMMAND, "--limit", 10).warned(".x.parquet.progress")
    assert cli("score", "test.jsonl", *COMMAND[-2:]).warned(".x.parquet.progress")  # 300 passes, against 400
    scored.clear()
    assert re.search(r"\b100\b.*\b300\b", cli(*COMMAND).err)
    assert sum(scored) == 200


def test_earlier_files_and_held_out_rows_are_not_scored_again(cli, scored, rows, heldout):
    tiny.write_jsonl(Path("second.jsonl"), rows[:100])
    command = ["score", "test.jsonl", "second.jsonl", "--method", "calib_c", "--heldout", heldout, "--out", "out"]
    interrupted(cli, *command, after=(900 + 300 + 40) // CHUNK)
    scored.clear()
    assert cli(*command).status == 0
    assert sum(scored) == 60
    assert sorted(path.name for path in Path("out").iterdir()) == ["second.parquet", "test.parquet"]


def test_calibrate_resumes_too(cli, scored, own_bundle):
    interrupted(cli, "calibrate", "test.jsonl", "--method", "calib_c")
    scored.clear()
    assert cli("calibrate", "test.jsonl", "--method", "calib_c").status == 0
    assert sum(scored) == 200
    assert not list(own_bundle.glob(".*"))


def test_a_second_run_on_one_output_is_refused_and_harms_nothing(cli, unbroken):
    second = f"subprocess.run([sys.executable, '-m', 'spscore', *{COMMAND}])"
    run = broken("Journal.add", 3, f"import subprocess; print({second}.returncode, file=sys.__stdout__)")
    assert (run.returncode, run.stdout[0]) == (0, "2")
    assert "error: out/x.parquet" in run.stderr
    assert Path("out/x.parquet").read_bytes() == unbroken


def test_every_output_stays_locked_until_the_last_is_written(rows, monkeypatch):
    tiny.write_jsonl(Path("second.jsonl"), rows[:CHUNK])
    add, refused = Journal.add, []

    def watched(journal, *arguments):
        if journal.output.name == "second.parquet":
            with pytest.raises(spscore.InputError, match=r"^out/test\.parquet") as error:
                spscore.score("unread.jsonl", out="out/test.parquet")
            refused.append(error)
        add(journal, *arguments)

    monkeypatch.setattr(Journal, "add", watched)
    spscore.score(["test.jsonl", "second.jsonl"], out="out")
    assert refused


def test_a_chunk_with_a_flipped_bit_is_scored_again(cli, unbroken, scored):
    interrupted(cli, *COMMAND)
    with closing(sqlite3.connect("out/.x.parquet.progress")) as database, database:
        content = bytearray(database.execute("SELECT scores FROM scored WHERE first_row = 40").fetchone()[0])
        content[-200] ^= 1
        database.execute("UPDATE scored SET scores = ? WHERE first_row = 40", [bytes(content)])
    scored.clear()
    assert cli(*COMMAND).status == 0
    assert sum(scored) == 200 + CHUNK
    assert Path("out/x.parquet").read_bytes() == unbroken


def test_a_damaged_journal_is_named(cli):
    Path("out").mkdir()
    Path("out/.x.parquet.progress").write_bytes(b"not a database" * 100)
    assert cli(*COMMAND).refused(".x.parquet.progress", "damaged")


@pytest.mark.parametrize(
    ("out", "store"), [("x.parquet", None), ("x.parquet", "minimal"), ("x.csv", None), ("x.jsonl", None)]
)
def test_many_blocks_give_what_one_block_gives(monkeypatch, heldout, out, store):
    spscore.calibrate(heldout, method="calib_c", target_coverage=0.5)

    def run():
        result = spscore.score("test.jsonl", out=out, store=store)
        written = pq.read_table(out).to_pylist() if out.endswith("parquet") else Path(out).read_bytes()
        # The result must not depend on its path.
        Path(out).write_text("")
        return json.dumps(result.to_dict()), pickle.loads(pickle.dumps(result)).table.to_pylist(), written

    expected = run()
    monkeypatch.setattr(dump_stream, "BLOCK_ROWS", 50)
    monkeypatch.setattr(write_output, "MEMORY_BYTES", 1)
    assert run() == expected
