"""What a file to train on is refused for, and whether the advice works."""

import numpy as np
import pytest

import spscore
from spscore.data.options import ReadOptions
from spscore.models.training import read_training_set
from spscore.options.groups import TableOptions
from tests.spscore.data.test_hints import suggested


def training_set(labels, seed=0, **options):
    rows = [{"text": f"text {n}", "label": label} for n, label in enumerate(labels * 10)]
    return read_training_set(rows, ReadOptions.of(TableOptions(**options)), 0.2, seed)


@pytest.mark.parametrize("other", ["1", "negative"])
def test_the_hint_for_minus_one_makes_it_a_class_of_its_own(other):
    with pytest.raises(spscore.InputError, match="needs two classes") as refusal:
        training_set([-1, other])
    (hint,) = suggested(str(refusal.value))
    assert training_set([-1, other], **hint).classes == ("-1", other)


def test_the_advice_for_several_labels_is_one_that_training_can_follow():
    labels = [["a"], ["b"], ["a", "b"]]
    with pytest.raises(spscore.InputError, match=r"\nLeave such rows out with --skip-bad-rows\. To train"):
        training_set(labels)
    assert training_set(labels, skip_bad_rows=True).classes == ("a", "b")


@pytest.mark.parametrize("keyword", ["seed", "epochs", "batch_size", "max_length"])
@pytest.mark.parametrize("value", [True, 16.5])
def test_a_count_or_a_seed_must_be_a_whole_number(keyword, value):
    with pytest.raises(spscore.InputError, match=f"^--{keyword.replace('_', '-')} takes a whole number"):
        spscore.finetune("unread", "unread.csv", out="out", **{keyword: value})


def test_a_numpy_seed_splits_as_the_same_python_seed():
    assert training_set(["a", "b"], np.int64(3)) == training_set(["a", "b"], 3) != training_set(["a", "b"], 4)
