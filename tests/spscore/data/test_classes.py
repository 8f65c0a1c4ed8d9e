import pytest
from hypothesis import given
from hypothesis import strategies as st

from spscore.data.labels.classes import ClassFinder
from spscore.data.options import ReadOptions


def classes(labels, names=(), **options):
    finder = ClassFinder(ReadOptions(**options), names)
    for label in labels:
        finder.match(label)
    return finder.conclude("file").classes


@pytest.mark.parametrize(
    ("labels", "given_as", "expected"),
    [
        (["spam", "Ham", "ham ", "-", ""], {}, ("Ham", "spam")),
        (["Dog", "dog", "cat", "dog"], {}, ("cat", "dog")),
        (["B", "B-", "B+", "b-", "B-"], {}, ("B", "B+", "B-")),
        (["10", "2.0", "1", "2"], {}, ("1", "2", "10")),
        (["true", "FALSE"], {}, ("0", "1")),
        (["1", "0"], {"label_map": {"0": "sour", "1": "good"}}, ("sour", "good")),
        (["1", "-1", "0"], {"names": ("neg", "abs")}, ("neg", "abs")),
        (["a", "a", "b", "c"], {"label_map": {"c": "A"}}, ("a", "b")),
        (["a", "b", "other"], {"out_of_scope": ("Other",)}, ("a", "b")),
    ],
)
def test_a_files_labels_become_classes(labels, given_as, expected):
    assert classes(labels, **given_as) == expected


@given(st.permutations(["card_arrival", "3", "12", "Refund", "Card arrival", "card_arrival", "-"]))
def test_the_order_of_classes_does_not_depend_on_the_order_of_rows(labels):
    assert classes(labels) == ("3", "12", "card_arrival", "Refund")


@pytest.mark.parametrize(
    ("labels", "warning"), [(["-1", "0", "1"], "-1 means unlabelled"), (["0.2", "1"], "not as scores")]
)
def test_labels_that_may_not_be_meant_as_they_are_read_get_a_warning(caplog, labels, warning):
    classes(labels)
    assert [record.levelname for record in caplog.records if warning in record.message] == ["WARNING"]
