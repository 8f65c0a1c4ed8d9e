"""The ways in which files give a row several labels."""

import csv
import json
import shlex
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spscore.data.dataset import check_dataset
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.options.groups import TableOptions
from spscore.tasks.files import open_any_table
from spscore.tasks.multi_label.task import MULTI_LABEL_TASK

CLASSES = ("joy", "anger", "deep love")
SETS = [["joy"], ["anger", "deep love"], [], ["anger", "deep love", "joy"]]


def read(data, classes=CLASSES, **flags):
    """Return each row's labels, or None where it is unlabelled."""
    options = ReadOptions.of(TableOptions(**flags))
    with ExitStack() as resources:
        dataset = check_dataset(
            *MULTI_LABEL_TASK.layout(open_any_table(data, options, resources), options, classes), options
        )
        return [example.gold and sorted(filter(None, example.gold)) for example in dataset.examples()]


def as_csv(rows):
    with Path("rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return "rows.csv"


def with_labels(cells):
    return [{"text": f"text {number}", "labels": cell} for number, cell in enumerate(cells)]


def numbers(labels):
    return [CLASSES.index(label) for label in labels]


def vector(labels):
    return [int(name in labels) for name in CLASSES]


NAMED = {
    "list": lambda labels: {"labels": labels},
    "json": lambda labels: {"tags": json.dumps(labels)},
    "set": lambda labels: {"labels": repr(set(labels))},
    "tuple": lambda labels: {"labels": repr(tuple(labels))},
    "marks": lambda labels: {"cats": {name: float(name in labels) for name in CLASSES}},
    **{f"joined by {mark!r}": lambda labels, mark=mark: {"labels": mark.join(labels)} for mark in [*",;|#\n", ", "]},
    "columns": lambda labels: {name: int(name in labels) for name in CLASSES},
    "true and false": lambda labels: {name: name in labels for name in CLASSES},
    "ticks": lambda labels: {name: "x" * (name in labels) for name in CLASSES},
}
FORMS = NAMED | {
    "spellings": lambda labels: {"labels": " ".join(label.upper().replace(" ", "_") for label in labels)},
    "numbers": lambda labels: {"labels": numbers(labels)},
    "joined numbers": lambda labels: {"labels": ",".join(map(str, numbers(labels)))},
    "vector": lambda labels: {"labels": list(map(float, vector(labels)))},
    "numpy vector": lambda labels: {"labels": "[" + " ".join(f"{mark}." for mark in vector(labels)) + "]"},
    "joined vector": lambda labels: {"labels": ",".join(map(str, vector(labels)))},
    "prefixed columns": lambda labels: {f"label_{name}": int(name in labels) for name in CLASSES} | {"unclear": 0},
}


def written(form, sets=SETS):
    return [{"text": f"text {number}", **FORMS[form](labels)} for number, labels in enumerate(sets)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels_in_memory_and_in_a_csv_file(form):
    assert read(written(form)) == read(as_csv(written(form))) == SETS


@pytest.mark.parametrize("form", NAMED)
def test_a_file_to_train_on_gives_them_without_a_model(form):
    assert read(as_csv(written(form)), classes=()) == SETS


@settings(max_examples=40)
@given(st.lists(st.sets(st.sampled_from(CLASSES)).map(sorted), max_size=5), st.sampled_from(list(FORMS)))
def test_any_sets_survive_any_form(sets, form):
    assert read(written(form, [*sets, ["joy"]])) == [*sets, ["joy"]]


def test_a_comma_between_numbers_is_no_decimal_comma():
    assert read(with_labels(["1,0", "2,0", "1"]), classes=("0", "1", "2")) == [["0", "1"], ["0", "2"], ["1"]]


def test_a_name_may_hold_a_separator():
    classes, cells = ("Arts, Culture", "C#", "Sport"), ["Arts, Culture", "Arts, Culture; Sport", "C#;Sport"]
    expected = [["Arts, Culture"], ["Arts, Culture", "Sport"], ["C#", "Sport"]]
    assert read(with_labels(cells), classes) == read(with_labels(cells), classes=()) == expected


def test_with_two_classes_the_other_rows_tell_a_vector_from_two_numbers():
    assert read(with_labels([[0, 1], [0, 0]]), ("a", "b")) == [["b"], []]
    assert read(with_labels([[0, 1], [0]]), ("a", "b")) == [["a", "b"], ["a"]]


def test_an_empty_cell_is_read_with_a_warning_whose_flag_gives_the_other_reading(caplog):
    joined, frame = with_labels(["joy", "", "-"]), pd.DataFrame(with_labels(["joy", None]))
    assert read(joined) == [["joy"], [], None]
    assert "use --label-map =-)" in caplog.text
    assert read(joined, label_map="=-") == [["joy"], None, None]
    assert read(frame) == [["joy"], None]
    assert "use --label-map '=[]')" in caplog.text
    assert read(frame, label_map="=[]") == [["joy"], []]
    assert read(with_labels(["", ""])) == [None, None]


def test_rows_with_marks_of_minus_one_or_a_missing_mark_are_unlabelled(caplog):
    marks = [(1, 0, 0), (-1, -1, -1), (1, None, 0)]
    assert read([{"comment_text": "a", **dict(zip(CLASSES, row, strict=True))} for row in marks]) == [
        ["joy"],
        None,
        None,
    ]
    assert "1 row left unlabelled" in caplog.text


def test_columns_can_be_named_in_the_models_order_or_hold_a_label_each():
    rows = [{"text": "t", "a": 1, "b": 0, "c": 1, "first": "Joy", "second": None}]
    assert read(rows, columns="label=a+b+c") == [["deep love", "joy"]]
    assert read(rows, columns="label=first+second") == [["joy"]]


def test_labels_can_be_mapped_or_out_of_scope():
    flags = {"label_map": "rage=anger", "out_of_scope": "envy"}
    assert read(with_labels(["rage|envy"]), **flags) == [["anger", "envy"]]
    assert read([{"text": "t", "joy": 0, "rage": 1, "deep_love": 0, "envy": 1}], **flags) == [["anger", "envy"]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (with_labels(["joy", "joy,envy"]), r'row 2: label "envy" is not one of'),
        (with_labels([[1, 0, 0], [1, 0, 0, 1]]), "row 2: .*vector of 4 zeros and ones, and there are 3 classes"),
        (with_labels([[1, 0, 0], [0, 1, 0], [2]]), "row 3: .* is not a vector"),
        (with_labels(["joy,-1"]), "mix classes with a mark"),
        (with_labels([[0.2, 0.9, 0.1]]), 'label "0.2" is not one of'),
        ([{"text": "t", "joy": 1, "anger": 0}], "none for deep love"),
        ([{"text": "t", "joy": 1, "anger": 0.4, "deep love": 0}], 'row 1: "anger" is "0.4", not 0 or 1'),
        ([{"text": "t", "a": 1, "b": 0, "c": 0}], "3 columns of 0 and 1, which are not named as"),
    ],
)
def test_labels_that_cannot_be_read_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        read(rows)


def test_goemotions_is_read_as_it_is_downloaded(shared):
    classes = tuple((shared / "goemotions/labels.txt").read_text().split())
    labels = read(shared / "goemotions/dev.tsv", classes, columns="text=1,label=2,id=3")
    assert (len(labels), labels[1], sum(map(len, labels))) == (5426, ["approval", "neutral"], 6380)


@pytest.mark.parametrize("word", ["none", "No label, really"])
def test_a_word_that_stands_for_no_label_can_be_mapped_to_the_empty_set(word):
    rows = with_labels(";".join(labels) or word for labels in SETS)
    assert read(rows, label_map={word: "[]"}) == SETS


def test_the_hint_for_a_word_that_stands_for_no_label_gives_the_empty_set():
    rows = with_labels(" & ".join(labels) or "none" for labels in SETS)
    with pytest.raises(InputError, match="If it means that no label applies") as refusal:
        read(rows)
    assert read(rows, label_map=shlex.split(str(refusal.value).splitlines()[-1])[-1]) == SETS


def test_labels_that_continue_in_numbered_columns_are_not_dropped_in_silence(caplog):
    names = ("label", "label 2", "label 3")
    file = as_csv([{"text": "a", **dict(zip(names, [*labels, "", "", ""], strict=False))} for labels in SETS])
    read(file)
    (hint,) = (message for message in caplog.messages if "labels continue there" in message)
    caplog.clear()
    assert read(file, columns=shlex.split(hint.splitlines()[-1].partition("use ")[2])[1]) == SETS
    assert "labels continue there" not in caplog.text
