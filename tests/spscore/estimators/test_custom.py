import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import spscore

DOCUMENTED = re.search(
    r"## Your own method.*?```python\n(.*?)```",
    (Path(__file__).parents[3] / "docs" / "reference" / "methods.md").read_text(encoding="utf-8"),
    re.DOTALL,
)[1]


class TopLogit:
    def confidence(self, signals):
        return signals.logits.max(axis=1)


class Memoriser:
    def fit(self, signals, correct):
        self.seen = dict(zip(signals.column("content_hash"), correct, strict=True))

    def confidence(self, signals):
        return [self.seen.get(row, 0.5) for row in signals.column("content_hash")]


@pytest.fixture
def dump(own_bundle, data):
    return spscore.score(data).out


def method_file(*lines):
    Path("mine.py").write_text("\n".join(["class Mine:", *(f"    {line}" for line in lines)]))
    return "mine.py:Mine"


def test_the_documented_example_runs_on_dumps_with_no_model(cli, dump, heldout, batches):
    Path("mine.py").write_text(DOCUMENTED)
    fitted_on = spscore.score(heldout).out
    batches.plain.clear()
    measured = json.loads(cli("eval", dump, "--method", "mine.py:Temperature", "--heldout", fitted_on, "--json").out)
    assert measured["methods"]["temperature"]["fit"] == "heldout"
    assert measured["methods"]["temperature"]["auc"] == pytest.approx(measured["methods"]["maxprob"]["auc"], abs=2)
    assert batches.plain == batches.dropout == []
    assert len(DOCUMENTED.strip().splitlines()) <= 15


@pytest.mark.parametrize("method", [TopLogit, TopLogit(), ["margin", TopLogit], f"margin,{__file__}:TopLogit"])
def test_a_class_an_object_and_a_file_are_the_same_method(dump, method):
    table = spscore.eval(dump, method=method).table
    assert table["conf_top_logit"].to_pylist() == list(map(max, table["logits"].to_pylist()))


def test_a_fitted_method_is_cross_fitted_on_copies_that_never_see_the_rows_they_score(dump):
    own = Memoriser()
    result = spscore.eval(dump, method=own)
    assert (result.methods["memoriser"].fit, set(result.table["conf_memoriser"].to_pylist())) == ("cross-fitted", {0.5})
    assert not hasattr(own, "seen")
    assert spscore.eval(dump, method=own, heldout=dump).methods["memoriser"].fitted_on == result.rows


def test_score_records_what_it_needs_and_eval_runs_an_edited_class_again(cli, dump, data):
    body = "def confidence(self, signals): return signals.samples[:, 1, 0] + signals.hidden[:, 0, 0]"
    assert cli("eval", dump, "--method", method_file(body)).refused("signals.samples", 'needs = ["samples"]')
    method = method_file('needs = ["samples", "hidden"]', body)
    assert cli("eval", dump, "--method", method).refused("spscore score", "--store=")
    assert len(np.unique(spscore.score(data, method=method, samples=2).table["conf_mine"])) > 250
    edited = method_file("def confidence(self, signals): return [7] * len(signals)")
    assert set(spscore.eval(dump, method=edited).table["conf_mine"].to_pylist()) == {7}


def test_a_method_cannot_change_what_the_next_one_reads(dump):
    spoiler = method_file("def confidence(self, signals):", "    p = signals.probabilities; p[:] = 0; return p[:, 0]")
    assert (
        spscore.eval(dump, method=[spoiler, "margin"]).methods["margin"]
        == spscore.eval(dump, method="margin").methods["margin"]
    )


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["def confidence(self, signals):", "    return 1 / 0"], ["mine.py, line 3", "ZeroDivisionError"]),
        (["def confidence(self, signals) return"], ["mine.py", "line 2", "SyntaxError"]),
        (["def confidence(self, signals): return signals.logits"], ["shape (300, 3)", "300 rows"]),
        (["def confidence(self, signals): pass"], ["shape ()"]),
        (["def confidence(self, s): return s.logits[:, 0] * float('nan')"], ["gave nan", 'row "0"']),
        (["def confidence(self, s): return s.column('correct')"], ["line 2", '"correct"', "logits"]),
        (["def confidence(self, s): raise SystemExit(1)"], ["line 2", "SystemExit"]),
        (["name = property(lambda self: 1 / 0)", "def confidence(self, s): pass"], ["line 2", "ZeroDivisionError"]),
        (["def score(self, signals): pass"], ["mine.py:Mine", "confidence(self, signals)"]),
        (["def __init__(self, k): pass"], ["mine.py:Mine", "TypeError"]),
        (["name = 'MaxProb'", "def confidence(self, s): pass"], ["mine.py:Mine", "maxprob"]),
        (["name = '../x'", "def confidence(self, s): pass"], ["mine.py:Mine", '"../x"']),
        (["needs = ['attention']", "def confidence(self, s): pass"], ["attention", "samples", "hidden"]),
    ],
)
def test_a_broken_method_gets_a_clear_error(cli, dump, lines, words):
    assert cli("eval", dump, "--method", method_file(*lines)).refused(*words)


def test_a_wrong_file_or_class_is_named_and_a_bundle_takes_no_code(cli, dump, heldout):
    method = method_file("def confidence(self, signals): pass")
    assert cli("eval", dump, "--method", "other.py:Mine").refused("other.py")
    for typed in ("mine.py", "mine.py:mine"):
        assert cli("eval", dump, "--method", typed).refused("mine.py:Mine")
    assert cli("calibrate", heldout, "--method", method, "--target-coverage", 0.5).refused("mine", "bundle", "`score`")


def test_a_kept_column_cannot_carry_the_label_to_a_method(cli, own_bundle, data):
    method = method_file("def confidence(self, signals): return signals.column('input_label') == 'neutral'")
    assert cli("score", data, "--keep", "label", "--method", method).refused('"input_label"', "logits")


def test_a_method_may_import_a_file_beside_it_and_drops_the_fit_of_an_earlier_one_of_its_name(dump, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("beside_mine.py").write_text("NAME = 'memoriser'")
    lengths = "def confidence(self, signals): return signals.column('text_lengths')[:, 0]"
    method = method_file("from beside_mine import NAME as name", lengths)
    result = spscore.eval(spscore.eval(dump, method=Memoriser), method=method)
    assert result.methods["memoriser"].fit is None
    assert result.table["conf_memoriser"].to_pylist() == [row[0] for row in result.table["text_lengths"].to_pylist()]
