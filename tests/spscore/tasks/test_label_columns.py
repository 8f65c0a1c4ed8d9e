"""Files whose labels show that a row may have several."""

from pathlib import Path

import pytest

from spscore.errors import InputError
from tests.spscore.data.reading import examples

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
TASK = "multi-label-classification"
TOXIC = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate")


@pytest.mark.parametrize("classes", [TOXIC, tuple(f"LABEL_{number}" for number in range(6))])
def test_a_classifier_refuses_a_column_for_each_label(classes):
    with pytest.raises(InputError, match=f"(?s)line 2: .*--task {TASK}.*--columns label="):
        examples(CASES / "flag_columns.csv", classes)
    assert len(examples(CASES / "flag_columns.csv", classes, columns="label=")) == 4


@pytest.mark.parametrize("labels", [["toxic", "insult"], "toxic,insult", "toxic insult", "0|4", [1, 0, 0, 0, 1, 0]])
def test_a_classifier_refuses_several_labels_in_a_cell(labels):
    with pytest.raises(InputError, match=f"(?s)row 1: .*--task {TASK}"):
        examples([{"text": "you fool", "labels": labels}], TOXIC)


def test_columns_that_give_each_row_one_class_are_no_sign_of_several():
    assert len(examples([{"text": "a", "cat": 1, "dog": 0}, {"text": "b", "cat": 0, "dog": 1}], ("cat", "dog"))) == 2


def test_a_placeholder_in_the_columns_means_what_the_label_map_says():
    file = CASES / "withheld_flags.tsv"
    classes = tuple(file.read_text().splitlines()[0].split("\t")[2:])
    with pytest.raises(InputError, match="--label-map NONE=-"):
        examples(file, classes, TASK)
    assert [one.gold for one in examples(file, classes, TASK, label_map="NONE=-")] == [None] * 4
    rows = [{"text": "a", "cat": "present", "dog": "absent"}]
    assert examples(rows, ("cat", "dog"), TASK, label_map="present=1,absent=0")[0].gold == ("cat",)
