from pathlib import Path

import pytest

from spscore.store.atomic import replacing_folder


def test_a_folder_displaced_by_a_kill_between_the_renames_is_put_back():
    Path(".model.0123abcd.earlier").mkdir()
    Path(".model.0123abcd.earlier/threshold.json").write_text("kept")
    with pytest.raises(ZeroDivisionError), replacing_folder(Path("model")):
        raise ZeroDivisionError
    assert [str(path) for path in Path().rglob("*")] == ["model", "model/threshold.json"]
