import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure

import spscore

CONFIDENCE, CORRECT = [0.7, 0.9, 0.5, 0.7], [True, True, False, False]
COLUMNS = {"confidence": CONFIDENCE, "correct": CORRECT}


@pytest.mark.parametrize("kind", [list, tuple, np.array, pa.array, lambda cells: pd.Series(cells, [8, 3, 5, 1])])
def test_eval_takes_arrays_and_gives_the_curve_of_a_worked_example(kind, caplog):
    result = spscore.eval({name: kind(cells) for name, cells in COLUMNS.items()})
    assert result.methods["confidence"].auc == pytest.approx(100 * (0 + 1 / 4 + 1 / 3 + 1 / 2) / 4)
    expected = {"threshold": [0.9, 0.7, 0.5], "coverage": [0.25, 0.75, 1], "risk": [0, 1 / 3, 0.5]}
    assert result.curve("confidence").to_pydict() == result.curve().to_pydict() == expected
    assert "paired by position" not in caplog.text


def test_series_in_different_orders_are_refused_with_a_hint_that_pairs_them_by_index():
    columns = {"confidence": pd.Series(CONFIDENCE).sort_values(), "correct": pd.Series(CORRECT)}
    with pytest.raises(spscore.InputError, match="DataFrame"):
        spscore.eval(columns)
    assert spscore.eval(pd.DataFrame(columns)).curve() == spscore.eval(COLUMNS).curve()


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(-3, 3), st.sampled_from([True, False, None])), min_size=1, max_size=9))
def test_each_row_of_a_curve_is_what_its_threshold_gives(rows):
    confidence, correct = zip(*rows, strict=True)
    judged = [row for row in rows if row[1] is not None] or rows
    curve = spscore.eval({"confidence": confidence, "correct": correct}).curve().to_pylist()
    assert [point["threshold"] for point in curve] == sorted({value for value, _ in judged}, reverse=True)
    for point in curve:
        answered = [right for value, right in judged if value >= point["threshold"]]
        assert point["coverage"] == len(answered) / len(judged)
        assert point["risk"] == (None if None in answered else answered.count(False) / len(answered))


def test_a_method_that_is_unknown_or_not_named_is_refused_with_the_choices():
    result = spscore.eval({"conf_a": CONFIDENCE, "conf_b": CONFIDENCE, "correct": CORRECT})
    for call in (result.curve, lambda: result.curve("c"), lambda: result.plot("a,c")):
        with pytest.raises(spscore.InputError, match=": a, b"):
            call()
    with pytest.raises(spscore.InputError, match="no labelled rows"):
        spscore.eval({"confidence": CONFIDENCE}).plot()
    assert pyplot.get_fignums() == []


def test_the_plot_draws_the_curve_and_marks_the_threshold_on_the_labelled_rows():
    axes = spscore.eval({"confidence": [*CONFIDENCE, 0.1], "correct": [*CORRECT, None]}, threshold=0.6).plot()
    pyplot.close(axes.figure)
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines["confidence: AUC 27.08"] == [[0.25, 0], [0.5, 0.25], [0.75, 1 / 3], [1, 0.5]]
    assert lines["threshold 0.6: 75.0% at 33.33%"] == [[0.75, 1 / 3]]


def test_two_results_share_given_axes_and_a_name_is_never_a_formula():
    axes = Figure().add_subplot()
    assert spscore.eval({"conf_$^$": CONFIDENCE, "correct": CORRECT}).plot(ax=axes) is axes
    spscore.eval({"confidence": CONFIDENCE, "correct": [True] * 4}).plot(ax=axes)
    axes.figure.draw_without_rendering()
    assert {"$^$: AUC 27.08", "confidence: AUC 0.00"} <= {text.get_text() for text in axes.get_legend().get_texts()}
    assert axes.get_ylim()[1] > 0.5


@pytest.mark.parametrize("correct", [CORRECT, [None] * 4])
def test_a_result_shows_itself_as_tables_in_which_markup_stays_text(correct):
    columns = COLUMNS | {"correct": correct, "tier": ["<b>&", "<b>&", "x", "x"]}
    shown = ElementTree.fromstring(spscore.eval(columns, threshold=0.8, by="tier")._repr_html_())
    rows = {row[0].text: [cell.text or "" for cell in row[1:]] for row in reversed(list(shown.iter("tr")))}
    assert rows["<b>&"][0] == "2"
    assert any(cell.startswith("50.0%") for cell in rows["<b>&"])
    assert ("27.08" in "".join(shown.itertext())) == (correct is CORRECT)


def test_only_a_plot_imports_matplotlib():
    code = f"import spscore, sys; r = spscore.eval({COLUMNS}); r.curve(); r._repr_html_(); print(*sys.modules)"
    assert "matplotlib" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
