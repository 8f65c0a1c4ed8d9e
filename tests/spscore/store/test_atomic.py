import os
from pathlib import Path

import pytest

from spscore.store.atomic import replacing_file, replacing_folder
from spscore.store.journal import open_journal


def test_a_folder_displaced_by_a_kill_between_the_renames_is_put_back():
    Path(".model.0123abcd.earlier").mkdir()
    Path(".model.0123abcd.earlier/threshold.json").write_text("kept")
    with pytest.raises(ZeroDivisionError), replacing_folder(Path("model")):
        raise ZeroDivisionError
    assert [str(path) for path in Path().rglob("*")] == ["model", "model/threshold.json"]


def test_an_earlier_folder_that_a_kill_left_beside_its_replacement_is_removed():
    for name in (".model.0123abcd.earlier", "model"):
        Path(name).mkdir()
    with replacing_folder(Path("model")):
        pass
    assert list(Path().iterdir()) == [Path("model")]


def test_every_file_and_folder_of_a_replacement_is_synced_and_then_its_parent(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    with replacing_folder(Path("model")) as draft:
        (draft / "calibrators/calib_t").mkdir(parents=True)
        (draft / "calibrators/calib_t/weights.bin").touch(0o444)
        (draft / "manifest.json").touch()
    assert set(synced[:-1]) == {path.stat().st_ino for path in Path().rglob("*")}
    assert synced[-1] == Path().stat().st_ino


@pytest.mark.parametrize("stem", ["a" * 120, "a" * 246, "語" * 82, "🙂" * 61])
def test_long_names_that_differ_at_the_end_share_no_journal_or_draft(stem):
    one, other = Path(f"{stem}1.parquet"), Path(f"{stem}2.parquet")
    with open_journal(one), replacing_file(one) as draft:
        draft.write_text("whole")
        with open_journal(other):
            pass
    assert list(Path().iterdir()) == [one]


@pytest.mark.parametrize("name", ["out.parquet", "a" * 92 + ".parquet", "語" * 76 + "a.parquet"])
def test_a_short_name_is_kept_in_its_journals(journal_of, bundle, data, name):
    assert journal_of(data, out=name, model=bundle, limit=2)
    assert Path(f".{name}.progress").exists()


@pytest.mark.parametrize("replacing", [replacing_file, replacing_folder])
def test_an_interrupted_write_leaves_what_was_there_and_nothing_else(replacing):
    Path("folder").mkdir()
    Path("folder/file").write_text("earlier")

    def interrupted():
        with replacing(Path("folder/file" if replacing is replacing_file else "folder")) as draft:
            (draft / "file" if draft.is_dir() else draft).write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert sorted(map(str, Path().rglob("*"))) == ["folder", "folder/file"]
    assert Path("folder/file").read_text() == "earlier"
