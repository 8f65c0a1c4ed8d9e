"""A column that has no role is named if it may change what the figures mean, and only then."""

import pytest

import spscore
from tests.spscore.data.reading import warnings_in

ROWS = [
    {"id": 1, "confidence": 0.9, "prediction": "a", "label": "a"},
    {"id": 2, "confidence": 0.6, "prediction": "a", "label": "b"},
    {"id": 1, "confidence": 0.8, "prediction": "c", "label": "a"},
]


def warnings_with(column, cells, caplog):
    spscore.eval([row | {column: cell} for row, cell in zip(ROWS, cells, strict=True)])
    return [message for message in warnings_in(caplog) if f'"{column}"' in message]


@pytest.mark.parametrize(
    ("column", "cells", "words"),
    [
        ("human", "abb", "differs on 1 row"),
        ("label.1", "bbb", "differs on 2 rows"),
        ("answer", ["accept", "reject", "accept"], "rejects or ignores"),
        ("calibrated_confidence", [0.7, 0.4, 0.5], "not measured"),
        ("sample_weight", [1, 10, 1], "every row counts once"),
        ("model", ["small", "small", "large"], "measured together"),
    ],
)
def test_a_column_that_may_change_the_figures_is_named(column, cells, words, caplog):
    (message,) = warnings_with(column, cells, caplog)
    assert words in message


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("human", "aba"),
        ("answer", "aac"),
        ("category", "xyz"),
        ("answer", ["accept"] * 3),
        ("annotator_confidence", ["high", "low", "high"]),
        ("weight", [1, 1, 1]),
        ("model", ["small", "large", "small"]),
    ],
)
def test_a_column_that_changes_nothing_is_not(column, cells, caplog):
    assert warnings_with(column, cells, caplog) == []
