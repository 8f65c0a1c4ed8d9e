"""NumPy's arrays, in files and in memory."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.spscore.adapters.tables import advised, table

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
PROBABILITIES = np.array([[0.9, 0.1], [0.2, 0.8], [0.7, 0.3], [0.4, 0.6]])
LABELS, CLASSES = np.array([0, 1, 1, 1]), np.array(["dog", "cat"])
RIGHT = [True, True, False, True]


def verdicts(*arguments, **keywords):
    return spscore.eval(*arguments, **keywords).table["correct"].to_pylist()


def test_arrays_in_one_file_or_two_have_their_figures():
    np.save("labels.npy", np.load(CASES / "arrays.npz")["labels"])
    for result in spscore.eval(CASES / "arrays.npz"), spscore.eval(CASES / "probabilities.npy", gold="labels.npy"):
        assert (result.accuracy, result.methods["maxprob"].auc) == pytest.approx((0.8, 7.34), abs=0.005)


@pytest.mark.parametrize("scores", [PROBABILITIES, PROBABILITIES.tolist()])
@pytest.mark.parametrize(
    "gold", [CLASSES[LABELS], CLASSES[LABELS].tolist(), pd.Series(CLASSES[LABELS], [9, 2, 5, 1]), LABELS.tolist()]
)
def test_predict_probas_array_is_read_with_its_classes(scores, gold):
    assert verdicts(scores, classes=CLASSES, gold=gold) == RIGHT


def test_classes_that_are_numbers_are_names_and_not_positions():
    assert verdicts({"probabilities": PROBABILITIES, "label": 1 - LABELS}, classes=[1, 0]) == RIGHT


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8"])
def test_a_file_may_name_its_classes_in_any_memory_layout(dtype):
    scores = np.asfortranarray(PROBABILITIES.astype(dtype))
    np.savez_compressed("run.npz", probs=scores, y_true=CLASSES[LABELS], classes=CLASSES, seed=3)
    assert verdicts("run.npz") == verdicts(np.load("run.npz")) == RIGHT


def test_a_gold_table_gives_its_labels_and_ids_in_order():
    gold = table("id,text,label", *zip("wxyz", "abcd", CLASSES[LABELS], strict=True))
    result = spscore.eval(PROBABILITIES, gold=gold, classes=CLASSES)
    assert (result.table["id"].to_pylist(), result.table["correct"].to_pylist()) == (list("wxyz"), RIGHT)


@pytest.mark.parametrize(
    ("header", "rows", "words", "accuracy"),
    [
        ("id,label", [(3, 1), (2, 1), (1, 1), (0, 0)], "from 0", 0.75),
        ("id,label", [(3, 0), (2, 1), (1, 1), (0, 1)], "array's order", 0.75),
        ("id,label", [(2, 1), (0, 0)], "from 0", 0.5),
        ("0", [(1,), (1,), (1,)], "no header", 0.75),
    ],
)
def test_gold_whose_order_is_in_doubt_is_refused_with_the_flag_that_settles_it(cli, header, rows, words, accuracy):
    np.save("scores.npy", PROBABILITIES)
    command = "eval", "scores.npy", "--json", "--gold", table(header, *rows)
    assert json.loads(cli(*command, *advised(cli(*command).err, words)).out)["accuracy"] == accuracy


def test_logits_are_told_by_the_files_name_or_a_flag(cli):
    for name in ("logits.npy", "out.npy"):
        np.save(name, np.log(PROBABILITIES) + 1)
    _, columns = advised(cli("eval", "out.npy").err, "are logits")
    for result in spscore.eval("logits.npy"), spscore.eval("out.npy", columns=columns):
        assert result.table["conf_maxprob"].to_pylist() == pytest.approx([0.9, 0.8, 0.7, 0.6])


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(cli):
    np.save("objects.npy", np.array([Touches()]))
    np.savez("objects.npz", probs=PROBABILITIES, label=np.array([Touches()] * 4))
    assert cli("eval", "objects.npy").refused("pickle")
    assert cli("eval", "objects.npz").refused("pickle", '"label"')
    assert not Path("unpickled").exists()


def test_a_shape_that_the_file_does_not_hold_is_refused(cli):
    with Path("huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)})
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.write("huge.npy")
    Path("cut.npy").write_bytes(Path("huge.npy").read_bytes()[:30])
    for name in ("huge.npy", "huge.npz", "cut.npy"):
        assert cli("eval", name).refused(name, "damaged")


@pytest.mark.parametrize(
    ("arrays", "flags", "words"),
    [
        ({"probs": PROBABILITIES, "label": LABELS[:3]}, [], "differ in length"),
        ({"probs": PROBABILITIES * [[1], [np.nan], [1], [1]]}, [], "row 2"),
        ({"probs": np.ones((2, 2, 2))}, [], "3 dimensions"),
        ({"probs": np.empty((0, 2))}, [], "no rows"),
        ({"probs": PROBABILITIES}, ["--classes", "a,b,c"], "--classes"),
        ({"probs": PROBABILITIES}, ["--classes", "a,a"], "different"),
        ({"confidence": PROBABILITIES[:, 0], "correct": RIGHT}, ["--classes", "a,b"], "--classes"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(cli, arrays, flags, words):
    np.savez("run.npz", **arrays)
    assert cli("eval", "run.npz", *flags).refused(words)


def test_classes_is_refused_for_a_dump(cli):
    spscore.eval(PROBABILITIES, gold=LABELS, out="dump.parquet")
    assert cli("eval", "dump.parquet", "--classes", "a,b").refused("--classes")


def test_gold_may_map_positions_to_labels_and_a_frame_may_number_its_columns():
    assert verdicts(PROBABILITIES, gold={3: 1, 2: 1, 1: 1, 0: 0}) == RIGHT
    assert verdicts(pd.DataFrame(PROBABILITIES).assign(label=CLASSES[LABELS]), classes=CLASSES) == RIGHT


ANIMALS, TRUTH = np.array(["cat", "dog", "eel"]), np.arange(60) % 3
# The first 12 of the 60 rows are wrong.
SCORES = 0.1 + 0.7 * np.eye(3)[(TRUTH + (np.arange(60) < 12)) % 3]


@pytest.mark.parametrize(("order", "accuracy"), [("dog,eel,cat", 0), ("eel,dog,cat", 20 / 60)])
def test_classes_in_the_wrong_order_are_refused_with_the_right_one(cli, order, accuracy):
    np.savez("run.npz", probs=SCORES, labels=ANIMALS[TRUTH])
    command = "eval", "run.npz", "--json", "--classes"
    run = cli(*command, order)
    assert run.refused("--classes cat,dog,eel")
    assert json.loads(cli(*command, "cat,dog,eel").out)["accuracy"] == 0.8
    assert json.loads(cli(*command, order, *advised(run.err)).out)["accuracy"] == pytest.approx(accuracy)


def test_the_order_is_checked_for_numbered_columns_and_for_sets_of_labels():
    frames = [pd.DataFrame(SCORES, columns=names) for names in (["p0", "p1", "p2"], [0, 1, 2])]
    sets = [[name, "dog"] if name == "cat" else [name] for name in ANIMALS[TRUTH].tolist()]
    sigmoids = [[0.9 if name in row else 0.2 for name in ANIMALS] for row in sets]
    for data in (*(frame.assign(label=ANIMALS[TRUTH]) for frame in frames), {"probs": sigmoids, "labels": sets}):
        with pytest.raises(spscore.InputError, match="--classes cat,dog,eel"):
            spscore.eval(data, classes="dog,eel,cat")


def test_a_model_that_is_merely_bad_keeps_its_order():
    random = np.random.default_rng(0)
    always_dog = np.tile([0.2, 0.7, 0.1], (60, 1))
    assert spscore.eval(always_dog, gold=np.repeat(ANIMALS, [48, 6, 6]), classes=ANIMALS).accuracy == 0.1
    for count in (3, 60):
        names, gold = np.array([f"c{n}" for n in range(count)]), random.integers(count, size=300)
        scores = random.dirichlet(np.ones(count), 300)
        assert verdicts(scores, gold=names[gold], classes=names) == (scores.argmax(axis=1) == gold).tolist()


def test_one_gold_labels_two_models_arrays_but_not_two_sets(cli):
    for name, array in {"test.npy": SCORES, "dev.npy": SCORES[::-1], "y.npy": TRUTH}.items():
        np.save(name, array)
    for command in ("eval test.npy --heldout dev.npy", "eval test.npy dev.npy", "calibrate test.npy dev.npy"):
        assert cli(*command.split(), "--gold", "y.npy").refused("test.npy", "dev.npy", "np.savez")
    with pytest.raises(spscore.InputError, match="savez"):
        spscore.eval(SCORES, heldout=SCORES[::-1], gold=TRUTH)
    np.savez("test.npz", probs=SCORES, labels=TRUTH)
    np.savez("dev.npz", probs=SCORES[::-1], labels=TRUTH[::-1])
    assert spscore.eval("test.npz", heldout="dev.npz", method="pnorm").accuracy == 0.8
    np.save("other.npy", SCORES)
    assert spscore.compare("test.npy", "other.npy", gold="y.npy").rows == 60
    assert spscore.check("test.npy", baseline="other.npy", gold="y.npy").comparisons


def test_gold_without_ids_is_refused_where_only_dumps_could_take_it(cli):
    np.save("scores.npy", SCORES)
    np.save("y.npy", TRUTH)
    spscore.eval(SCORES, gold=TRUTH, out="dump.parquet")
    for command in ("eval", "report", "compare dump.parquet", "check --baseline dump.parquet"):
        assert cli(*command.split(), "dump.parquet", "--gold", "y.npy").refused("y.npy", "no id")
    for command in ("compare dump.parquet scores.npy", "check dump.parquet --baseline scores.npy"):
        assert cli(*command.split(), "--gold", "y.npy").status == 0
