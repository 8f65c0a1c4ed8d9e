"""When two labels are the same, and how a list that was written as text is read."""

import pytest

from spscore.data.cells import listed_cell
from spscore.data.labels.synonyms import is_missing_marker, meaning, meanings
from spscore.store.baseline import label_key


@pytest.mark.parametrize(
    "spellings",
    [
        ["1", "1.0", "1,0", "1.000", "+1", "01", "１", "1.000000000000000000e+00", "True"],
        ["1000", "1,000", "1,000.00", "1E+03"],
        ["0", "0,000", "-0.0"],
        ["B-", "b−", "B– "],
        ["card arrival", "Card-Arrival", "card_arrival"],
    ],
)
def test_spellings_of_one_label_are_equal(spellings):
    assert len(set(map(meaning, spellings))) == 1


def test_different_labels_stay_different():
    labels = "1 1,000 1,000,000 1e3 -1 1- 1.5 102 10² A A+ A- A-- B B- C C# C++ E N neutral entailment contradiction"
    assert len(set(map(meaning, labels.split()))) == len(labels.split())


def test_letters_stand_for_nli_labels_only_among_nli_labels():
    assert meanings(["C", "E", "N"]) == ["contradiction", "entailment", "neutral"]
    assert meanings(["P", "N"]) == ["p", "n"]


def test_missing_values_are_told_from_classes():
    assert all(
        map(is_missing_marker, ["NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "#N/A", "<NA>", "\\N"])
    )
    assert not any(map(is_missing_marker, ["none", "N", "no", "other", "0"]))


def test_the_label_in_a_baselines_keys_keeps_its_stored_form():
    labels = ["1,000", "B-", "C", "N", "yes", "Not_Entailment", "007", "1e+03", "–", '["joy", "love"]']
    stored = ["1", "b", "contradiction", "neutral", "1", "non entailment", "7", "1e+03", "-", '["joy", "love"]']
    assert list(map(label_key, labels)) == stored


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("[New York, Washington]", ["New York", "Washington"]),
        ("[New York,Washington]", ["New York", "Washington"]),
        ("[New York]", ["New York"]),
        ("[O'Hare, St. John's]", ["O'Hare", "St. John's"]),
        ("[1,000, 2,000]", ["1,000", "2,000"]),
        ("[100,200]", ["100", "200"]),
        ("[0.1  9.e-01\n 0. ]", ["0.1", "9.e-01", "0."]),
        ("[[0.1, 0.9]]", ["0.1", "0.9"]),
        ("[1, 'two, three']", [1, "two, three"]),
        ("['New York' 'Paris']", ["New York", "Paris"]),
        ("[]", []),
    ],
)
def test_a_list_is_split_only_between_its_items(cell, items):
    assert listed_cell(cell, "choices") == items
