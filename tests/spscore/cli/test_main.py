import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from spscore import progress
from tests import tiny
from tests.released.replay import FIXTURES

pytestmark = pytest.mark.usefixtures("own_bundle", "small_forests")


@pytest.fixture
def earlier():
    """An output that a failed run must leave as it was."""
    path = Path(shutil.copy(FIXTURES / "dump.parquet", "out.parquet"))
    yield path
    assert path.read_bytes() == (FIXTURES / "dump.parquet").read_bytes()


def test_json_is_one_object_a_file_and_all_that_standard_output_holds(cli, data, heldout):
    run = cli("score", data, heldout, "--json", "--limit", 30)
    first, second = map(json.loads, run.out.splitlines())
    assert (first["source"], second["source"], first["rows"]) == ("test.jsonl", "heldout.jsonl", 30)
    assert first.keys() >= {"rows", "labelled", "accuracy", "methods", "signature"}
    low, high = first["methods"]["maxprob"]["auc_interval"]
    assert low < first["methods"]["maxprob"]["auc"] < high
    assert all(role in run.err for role in ("text=premise", "text2=hypothesis", "label=label"))


def test_one_row_gives_strict_json(cli, data):
    printed = json.loads(cli("score", data, "--json", "--limit", 1).out, parse_constant=pytest.fail)
    assert printed["methods"]["maxprob"]["auroc"] is None


def test_the_bundle_can_be_moved_and_named_in_the_environment(cli, data, monkeypatch):
    before = cli("score", data).out
    monkeypatch.setenv("SPSCORE_MODEL", shutil.move("artifacts/model", "elsewhere"))
    assert cli("score", data).out == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.jsonl"], ["missing.jsonl"]),
        (["test.jsonl", "--model", "nowhere"], ["nowhere", "spscore export"]),
        (["test.jsonl", "--method", "magic"], ["magic", "calib_c"]),
        (["test.jsonl", "--columns", "text=nope"], ["nope", "premise"]),
        (["test.jsonl", "--columns", "premise,hypothesis"], ["text=Body"]),
        (["test.jsonl", "--keep", "nope"], ["nope", "--keep"]),
        (["test.jsonl", "--label-map", "neutral=maybe"], ["maybe", "entailment"]),
        (["test.jsonl", "--precision", "int8", "--device", "cuda"], ["--precision", "int8", "CPU"]),
        (["test.jsonl", "--store", "hidden,minimal"], ["--store minimal"]),
        (["test.jsonl", "--limit", "0"], ["--limit"]),
        (["test.jsonl", "--samples", "0"], ["--samples"]),
        (["test.jsonl", "--max-length", "97"], ["--max-length", "96"]),
        (["test.jsonl", "--at-risk", "5"], ["--at-risk", "0.05", "5%"]),
        (["test.jsonl", "--encoding", "klingon"], ["--encoding"]),
        (["test.jsonl", "--heldout", "test.jsonl"], ["--heldout", "calib_c"]),
        (["test.jsonl", "--threads", "many"], ["--threads"]),
    ],
)
@pytest.mark.usefixtures("data")
def test_bad_usage_is_one_error_and_leaves_the_output(cli, earlier, arguments, words):
    assert cli("score", *arguments, "--out", earlier).refused(*words)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"label": "maybe"}, ["bad.jsonl, line 3", '"maybe"', "--label-map maybe=CLASS"]),
        ({"premise": None}, ["bad.jsonl, line 3", "premise"]),
        ({"premise": ["a", "b"]}, ["bad.jsonl, line 3", "list"]),
        ({"premise": "\ud800"}, ["bad.jsonl, line 3", "Unicode"]),
    ],
)
def test_a_bad_row_is_one_error_with_its_line_and_leaves_the_output(cli, rows, earlier, change, words):
    bad = tiny.write_jsonl(Path("bad.jsonl"), [*rows[:2], rows[2] | change, *rows[3:]])
    assert cli("score", bad, "--out", earlier).refused(*words)
    skipping = cli("score", bad, "--skip-bad-rows", "--json")
    assert [json.loads(skipping.out)[key] for key in ("rows", "skipped", "skipped_lines")] == [299, 1, [3]]
    assert skipping.warned("bad.jsonl, line 3")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [Path.unlink, flip_a_byte, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("name", ["manifest.json", "model.onnx", "dropout.onnx", "weights.bin", "tokenizer.json"])
def test_a_damaged_bundle_is_one_error_and_leaves_the_output(cli, own_bundle, data, earlier, name, damage):
    damage(own_bundle / name)
    assert cli("score", data, "--out", earlier).refused(name)


@pytest.mark.parametrize("pattern", ["*.json", "*.onnx"])
def test_a_damaged_calibrator_is_one_error(cli, own_bundle, data, pattern):
    cli("calibrate", data, "--method", "calib_c")
    flip_a_byte(*(own_bundle / "calibrators").glob(pattern))
    assert cli("score", data, "--method", "calib_c").refused("damaged", "spscore calibrate")


def test_a_damaged_dump_is_one_error(cli, data):
    cli("score", data, "--store", "samples")
    flip_a_byte(Path("artifacts/test.parquet"))
    assert cli("eval", "artifacts/test.parquet").refused("damaged")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_never_overwrites_an_input(cli, data, heldout, link):
    link(data, "alias.jsonl")
    before = data.read_bytes()
    assert cli("score", data, "--out", "alias.jsonl").refused("alias.jsonl", "input")
    assert cli("score", heldout, "--heldout", data, "--method", "calib_c", "--out", data).refused("test.jsonl", "input")
    assert data.read_bytes() == before


def test_a_terminal_shows_a_bar(data):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "spscore", "score", data]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert all(part in shown.decode() for part in ("━", "300/300 rows", "rows/s"))


def test_the_time_left_waits_for_a_rate_that_leaves_out_the_loading(monkeypatch, caplog):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([0, 100, 140]).__next__))
    with progress.progress("file", 1000) as advance:
        advance(1)
        advance(400)
    loading, running = caplog.messages
    assert "left" not in loading
    assert "10.0 rows/s, 0:01:00 left" in running


def test_doctor_passes_a_sound_installation(cli):
    sound = cli("doctor", "--json")
    assert (sound.status, json.loads(sound.out)["can_export"]) == (0, True)


@pytest.mark.parametrize(("folders", "status"), [(("one", "one"), 1), (("one", "another"), 0)])
def test_doctor_calls_two_runtimes_a_clash_only_where_they_share_a_folder(cli, monkeypatch, tmp_path, folders, status):
    for name, folder in zip(("onnxruntime", "onnxruntime-gpu"), folders, strict=True):
        record = tmp_path / folder / f"{name.replace('-', '_')}-1.0.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        monkeypatch.syspath_prepend(record.parent)
    run = cli("doctor")
    assert run.status == status
    assert ("pip uninstall onnxruntime onnxruntime-gpu" in run.out) == bool(status)


def test_the_file_behind_standard_input_is_not_overwritten(data):
    before = data.read_bytes()
    with data.open() as file:
        done = subprocess.run([sys.executable, "-m", "spscore", "score", "-", "--out", data], stdin=file, check=False)
    assert (done.returncode, data.read_bytes()) == (2, before)


@pytest.mark.parametrize("name", ["run:1", "~", "caf\udce9"])
def test_any_file_name_can_be_read_and_written(cli, data, name):
    assert cli("score", data.rename(f"{name}.jsonl"), "--out", f"{name}/{name}.parquet", "--limit", 9, "-q").status == 0
    assert json.loads(cli("eval", f"{name}/{name}.parquet", "--json").out)["rows"] == 9


def test_a_manifest_with_the_wrong_number_of_labels_is_one_error(cli, own_bundle):
    manifest = own_bundle / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"labels": ["a", "b"]}))
    assert cli("score", tiny.write_jsonl(Path("new.jsonl"), tiny.pairs(2))).refused("artifacts/model", "2 labels", "3")


def test_eval_says_what_a_minimal_dump_lacks(cli, data):
    cli("score", data, "--store", "minimal", "--limit", 3)
    assert cli("eval", "artifacts/test.parquet").refused("--store minimal")
