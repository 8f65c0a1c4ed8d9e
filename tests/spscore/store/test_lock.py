import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import spscore
from spscore.store.atomic import locked, replacing_folder
from spscore.store.bundle import open_bundle, updating, write_manifest
from spscore.store.journal import open_journal

KILLED = """
import os, pathlib
from spscore.store.atomic import replacing_folder
from spscore.store.atomic import locked
with locked(pathlib.Path("model")), replacing_folder(pathlib.Path("model")):
    os._exit(9)
"""


def test_no_update_is_lost_and_no_lock_file_is_left():
    count = Path("count")
    count.write_text("0")

    def add_one(_):
        with locked(count):
            before = int(count.read_text())
            time.sleep(0.001)
            count.write_text(str(before + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_one, range(100)))
    assert (count.read_text(), list(Path().iterdir())) == ("100", [count])


@pytest.mark.usefixtures("fp32_only")
def test_an_export_removes_a_killed_ones_lock_and_draft(checkpoint):
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == 9
    assert len(list(Path().iterdir())) == 2
    spscore.export(checkpoint, out="model")
    assert list(Path().iterdir()) == [Path("model")]


@pytest.mark.usefixtures("fp32_only")
def test_an_export_waits_for_a_live_one_and_keeps_what_it_wrote(checkpoint, bundle, rows, caplog):
    second = threading.Thread(target=spscore.export, args=[checkpoint], kwargs={"out": "model"})
    with locked(Path("model")), replacing_folder(Path("model")) as draft:
        second.start()
        while second.is_alive() and "waiting" not in caplog.text:
            time.sleep(0.01)
        for name in ("manifest.json", "tokenizer.json", "model.onnx", "notes.txt"):
            (draft / name).write_text("first")
    second.join()
    assert Path("model/notes.txt").read_text() == "first"
    assert spscore.score(rows[:2], model="model").signature == spscore.score(rows[:2], model=bundle).signature


def test_a_bundle_that_is_being_calibrated_is_not_replaced(checkpoint, own_bundle):
    with (
        open_journal(own_bundle / "calib_c calibration"),
        pytest.raises(spscore.InputError, match=r"(?s)artifacts/model.*[Ww]ait"),
    ):
        spscore.export(checkpoint)


def test_nothing_is_stored_in_a_bundle_that_was_replaced_since_it_was_opened(own_bundle):
    opened = open_bundle(own_bundle)
    with updating(opened):
        write_manifest(own_bundle, replace(opened.manifest, labels=("a", "b", "c")))
    with pytest.raises(spscore.InputError, match=r"artifacts/model.*export"), updating(opened):
        pass


def test_a_journal_that_is_open_cannot_be_opened_again():
    with open_journal(Path("x")), pytest.raises(spscore.InputError, match=r"^x: "), open_journal(Path("x")):
        pass
